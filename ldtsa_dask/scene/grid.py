"""Pixel grids, windows on them and their division into tiles."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from ..errors import LdtsaError

Tile = tuple[int, int]


def crs_named(given: Any) -> CRS:
    """A CRS as a user gives it. A bare number is an EPSG code, also as text."""
    try:
        return CRS.from_user_input(int(given) if str(given).isdigit() else given)
    except ValueError:
        raise LdtsaError(
            f"crs is {given!r}; expected a code such as 'EPSG:3035', WKT or a PROJ string."
        ) from None


class Window(NamedTuple):
    """Rows `top:bottom` and columns `left:right` of a grid."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, windows: Iterable[Window]) -> Window:
        """The smallest window that holds some others."""
        tops, lefts, bottoms, rights = zip(*windows, strict=True)
        return cls(min(tops), min(lefts), max(bottoms), max(rights))

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def empty(self) -> bool:
        return self.bottom <= self.top or self.right <= self.left

    def padded(self, halo: int) -> Window:
        return Window(self.top - halo, self.left - halo, self.bottom + halo, self.right + halo)

    def shifted(self, down: int, across: int) -> Window:
        return Window(self.top + down, self.left + across, self.bottom + down, self.right + across)

    def clipped(self, other: Window) -> Window:
        """The overlap of two windows, which may be `empty`."""
        return Window(
            max(self.top, other.top),
            max(self.left, other.left),
            min(self.bottom, other.bottom),
            min(self.right, other.right),
        )

    def within(self, outer: Window) -> Window:
        """This window, counted from the corner of `outer`."""
        return self.shifted(-outer.top, -outer.left)


@dataclass(frozen=True)
class Grid:
    """Where pixels lie: `transform` maps (column, row) to map (x, y), from the first pixel's corner."""

    height: int
    width: int
    transform: Affine = field(default_factory=Affine.identity)
    crs: CRS | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def rotated(self) -> bool:
        return self.transform.b != 0 or self.transform.d != 0

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """(min x, min y, max x, max y) of the four corners."""
        xs, ys = self.to_map(np.array([0, 0, 1, 1]) * self.height, np.array([0, 1, 0, 1]) * self.width)
        return float(xs.min()), float(ys.min()), float(xs.max()), float(ys.max())

    def cropped(self, window: Window) -> Grid:
        return Grid(*window.shape, self.transform @ Affine.translation(window.left, window.top), self.crs)

    def to_map(self, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map (x, y) of fractional pixel positions; a pixel's centre is at row + 0.5, column + 0.5."""
        t = self.transform
        return t.a * cols + t.b * rows + t.c, t.d * cols + t.e * rows + t.f

    def to_pixels(self, xs: np.ndarray, ys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fractional (rows, columns) of map positions."""
        t = ~self.transform
        dx = xs - self.transform.c
        dy = ys - self.transform.f
        return t.d * dx + t.e * dy, t.a * dx + t.b * dy


@dataclass(frozen=True)
class Tiling:
    """A grid of `shape` cut into tiles of `size`; only the last row and column may be smaller."""

    shape: tuple[int, int]
    size: tuple[int, int]

    @property
    def counts(self) -> tuple[int, int]:
        return -(-self.shape[0] // self.size[0]), -(-self.shape[1] // self.size[1])

    @property
    def whole(self) -> Window:
        return Window(0, 0, *self.shape)

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        """Tile sizes along each axis, as Dask writes them."""
        return tuple(
            (size,) * (count - 1) + (length - size * (count - 1),)
            for length, size, count in zip(self.shape, self.size, self.counts, strict=True)
        )

    def __len__(self) -> int:
        return self.counts[0] * self.counts[1]

    def __iter__(self) -> Iterator[Tile]:
        """Tiles line by line along the shorter side, which keeps neighbours close in the order."""
        rows, cols = self.counts
        if cols <= rows:
            return product(range(rows), range(cols))
        return ((row, col) for col, row in product(range(cols), range(rows)))

    def window(self, tile: Tile) -> Window:
        top = tile[0] * self.size[0]
        left = tile[1] * self.size[1]
        return Window(top, left, top + self.size[0], left + self.size[1]).clipped(self.whole)

    def touching(self, window: Window) -> list[Tile]:
        """The tiles that overlap a window."""
        window = window.clipped(self.whole)
        if window.empty:
            return []
        rows = range(window.top // self.size[0], (window.bottom - 1) // self.size[0] + 1)
        cols = range(window.left // self.size[1], (window.right - 1) // self.size[1] + 1)
        return list(product(rows, cols))
