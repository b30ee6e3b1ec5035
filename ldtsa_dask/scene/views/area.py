"""A source within an area of interest. What lies outside is nodata and is not read."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
import shapely

from ..bands import Bands
from ..grid import Grid, Window
from ..source import Source
from .mask import Masked, masked_description

#: Squares of this side are first tested whole, so that only pixels near an edge are tested one by one.
_SQUARE = 16
# GEOS builds a prepared geometry's index when it is first used, which two threads must not do at once.
_geos_lock = threading.Lock()


@dataclass(kw_only=True, eq=False)
class Outside(Source):
    """1 for each pixel whose centre lies outside `area`, in which x counts columns and y rows."""

    area: shapely.Geometry

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        tops = np.arange(window.top, window.bottom, _SQUARE)[:, None]
        lefts = np.arange(window.left, window.right, _SQUARE)
        squares = shapely.box(lefts, tops, lefts + _SQUARE, tops + _SQUARE)
        with _geos_lock:
            shapely.prepare(self.area)
            touched = shapely.intersects(self.area, squares)
            on_edge = touched.copy()
            on_edge[touched] = ~shapely.covers(self.area, squares[touched])
            inside = _by_pixel(touched, window)
            rows, cols = np.nonzero(_by_pixel(on_edge, window))
            inside[rows, cols] = shapely.intersects_xy(
                self.area, cols + window.left + 0.5, rows + window.top + 0.5
            )
        return (~inside[None]).view(np.uint8)

    def covers(self, window: Window) -> bool:
        with _geos_lock:
            shapely.prepare(self.area)
            return not self.area.covers(_centres(window))

    def excludes(self, window: Window) -> bool:
        """Whether every pixel of a window lies outside."""
        with _geos_lock:
            shapely.prepare(self.area)
            return not self.area.intersects(_centres(window))


def _by_pixel(squares: np.ndarray, window: Window) -> np.ndarray:
    height, width = window.shape
    return squares.repeat(_SQUARE, axis=0)[:height].repeat(_SQUARE, axis=1)[:, :width].copy()


def _centres(window: Window) -> shapely.Polygon:
    """A box that holds the centres of a window's pixels."""
    return shapely.box(window.left + 0.4, window.top + 0.4, window.right - 0.4, window.bottom - 0.4)


@dataclass(kw_only=True, eq=False)
class Within(Masked):
    flags: Outside

    def covers(self, window: Window) -> bool:
        return not self.flags.excludes(window) and self.base.covers(window)


def within(source: Source, area: shapely.Geometry, urls: tuple[str, ...] = ()) -> Source:
    """A source in an area that is given in its pixels (x counts columns), and that came from `urls`."""
    outside = _outside(area, source.grid, urls)
    if not outside.covers(source.grid.window) and not urls:
        return source
    return Within(**masked_description(source, outside), base=source, flags=outside)


def _outside(area: shapely.Geometry, grid: Grid, urls: tuple[str, ...]) -> Outside:
    return Outside(
        grid=grid,
        bands=Bands.of(1, nodata=0),
        dtype=np.dtype(np.uint8),
        block=(1, 1),
        urls=urls,
        token=sha256(area.wkb).hexdigest(),
        area=area,
    )
