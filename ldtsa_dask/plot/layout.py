"""Which of a raster's rows and columns a screen-sized picture shows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..parallel.lazy import raster_of
from ..scene.grid import Grid, Window

#: Pixels along a picture's longer side.
SIDE = 1000
#: A raster with data in less than this share of it is drawn without its empty stretches.
_SPARSE = 0.1
#: Along each axis, the most stretches that are left out, and the picture's pixels that mark each.
_MOST_BREAKS = 24
BREAK_WIDTH = 5
#: Up to this many tiles are each narrowed to the part of them that has data.
_MOST_NARROWED = 256


class Axis(NamedTuple):
    """The stretches of rows, or of columns, that are shown.

    Attributes
    ----------
    starts, stops : each stretch's ends in the raster.
    counts : each stretch's pixels in the picture.
    """

    starts: np.ndarray
    stops: np.ndarray
    counts: np.ndarray

    @property
    def picks(self) -> np.ndarray:
        """The rising positions in the raster that stand for the picture's pixels."""
        return np.concatenate([spread(*stretch) for stretch in zip(*self, strict=True)])

    @property
    def offsets(self) -> np.ndarray:
        """Where each stretch starts in the picture."""
        return np.r_[0, np.cumsum(self.counts + BREAK_WIDTH)[:-1]]

    @property
    def places(self) -> np.ndarray:
        """Where each of `picks` goes in the picture. What lies between them marks a break."""
        runs = [offset + np.arange(count) for offset, count in zip(self.offsets, self.counts, strict=True)]
        return np.concatenate(runs)

    @property
    def length(self) -> int:
        return int(self.offsets[-1] + self.counts[-1])


class Thinned(NamedTuple):
    """The picked pixels of a block as (layer, y, x), and which of a layout's picks they are."""

    values: np.ndarray
    rows: slice
    cols: slice


@dataclass(frozen=True, eq=False)
class Layout:
    """A picture of a grid, at one scale throughout."""

    grid: Grid
    down: Axis
    across: Axis

    @classmethod
    def whole(cls, grid: Grid) -> Layout:
        return cls._of_stretches(grid, np.array([[0, grid.height]]), np.array([[0, grid.width]]))

    @classmethod
    def around(cls, grid: Grid, windows: np.ndarray) -> Layout:
        """For a grid with data only in some (n, 4) windows. If they are few, the rest is left out."""
        if not len(windows) or grid.rotated or pixels_in(windows) > _SPARSE * grid.height * grid.width:
            return cls.whole(grid)
        return cls._of_stretches(grid, _stretches(windows[:, 0::2]), _stretches(windows[:, 1::2]))

    @classmethod
    def _of_stretches(cls, grid: Grid, down: np.ndarray, across: np.ndarray) -> Layout:
        step = 1.0
        for stretches in (down, across):
            room = SIDE - BREAK_WIDTH * (len(stretches) - 1)
            step = max(step, np.diff(stretches).sum() / room)

        def axis(stretches: np.ndarray) -> Axis:
            starts, stops = stretches.T
            return Axis(starts, stops, np.maximum(np.rint((stops - starts) / step), 1).astype(int))

        return cls(grid, axis(down), axis(across))

    @cached_property
    def rows(self) -> np.ndarray:
        return self.down.picks

    @cached_property
    def cols(self) -> np.ndarray:
        return self.across.picks

    @property
    def shape(self) -> tuple[int, int]:
        """Of the picked pixels, without breaks."""
        return len(self.rows), len(self.cols)

    @property
    def broken(self) -> bool:
        return len(self.down.counts) > 1 or len(self.across.counts) > 1

    def picks_in(self, window: Window) -> tuple[slice, slice]:
        first_row, last_row = np.searchsorted(self.rows, [window.top, window.bottom]).tolist()
        first_col, last_col = np.searchsorted(self.cols, [window.left, window.right]).tolist()
        return slice(first_row, last_row), slice(first_col, last_col)

    def thinned(self, block: np.ndarray, window: Window) -> Thinned:
        """The picked pixels of a (layer, y, x) or (y, x) block."""
        rows, cols = self.picks_in(window)
        block = block.reshape(-1, *window.shape)
        values = block[:, self.rows[rows] - window.top][:, :, self.cols[cols] - window.left]
        return Thinned(values, rows, cols)


def spread(start: int, stop: int, count: int) -> np.ndarray:
    """The middles of `count` equal steps."""
    return start + ((np.arange(count) + 0.5) * (stop - start) / count).astype(int)


def pixels_in(windows: np.ndarray) -> int:
    return int((windows[:, 2:] - windows[:, :2]).prod(axis=1).sum())


def _stretches(spans: np.ndarray) -> np.ndarray:
    """(n, 2) spans along an axis, joined except across the widest gaps between them."""
    spans = spans[np.argsort(spans[:, 0])]
    starts = spans[:, 0]
    reach = np.maximum.accumulate(spans[:, 1])
    gaps = np.maximum(starts[1:] - reach[:-1], 0)
    filled = reach[-1] - starts[0] - gaps.sum()
    widest = np.argsort(-gaps, kind="stable")[:_MOST_BREAKS]
    cuts = np.sort(widest[gaps[widest] > filled / 10])
    return np.column_stack([np.r_[starts[0], starts[cuts + 1]], np.r_[reach[cuts], reach[-1]]])


def data_windows(array: xr.DataArray) -> np.ndarray:
    """(n, 4) windows, one in each tile that may hold data, outside which there is none. Nothing is read."""
    raster = raster_of(array)
    windows = [raster.tiling.window(tile) for tile in raster.tiles()]
    if len(windows) <= min(_MOST_NARROWED, _SPARSE * len(raster.tiling)):
        windows = [_narrowed(window, raster.has_data) for window in windows]
    return np.array(windows, np.int64).reshape(-1, 4)


def _narrowed(window: Window, has_data: Callable[[Window], bool]) -> Window:
    """A window with each edge moved inwards, by halving steps, for as long as it passes no data."""
    for edge, opposite, inwards in (
        ("top", "bottom", 1),
        ("bottom", "top", -1),
        ("left", "right", 1),
        ("right", "left", -1),
    ):
        step = abs(getattr(window, edge) - getattr(window, opposite))
        while step > 1:
            step = (step + 1) // 2
            moved = getattr(window, edge) + inwards * step
            narrower = window._replace(**{edge: moved})
            if not narrower.empty and not has_data(window._replace(**{opposite: moved})):
                window = narrower
    return window
