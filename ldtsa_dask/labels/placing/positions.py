"""Which pixel of a grid a position, or the centre of another grid's pixel, falls in."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyproj

from ...scene.geometry import to_pixels
from ...scene.grid import Grid, Window
from ..pixels import Pixels

if TYPE_CHECKING:
    from rasterio.crs import CRS

#: In pixels. A position on the edge between two pixels goes to the later one, despite rounding.
_NUDGE = 1e-7


def inside(rows: np.ndarray, cols: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which fractional positions lie in a window, and the whole rows and columns of those that do."""
    rows = np.floor(rows + _NUDGE)
    cols = np.floor(cols + _NUDGE)
    hit = (rows >= window.top) & (rows < window.bottom) & (cols >= window.left) & (cols < window.right)
    return hit, rows[hit].astype(np.int64), cols[hit].astype(np.int64)


def centres_in(
    rows: np.ndarray, cols: np.ndarray, source: Grid, target: Grid, window: Window
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`inside` a window of `target`, for the centres of some pixels of `source`."""
    xs, ys = source.to_map(rows + 0.5, cols + 0.5)
    return inside(*to_pixels(xs, ys, source.crs, target), window)


def positions_in(pixels: Pixels, window: Window) -> np.ndarray:
    """The positions, among some pixels in order of row, of those in a window."""
    first, last = np.searchsorted(pixels.rows, [window.top, window.bottom])
    cols = pixels.cols[first:last]
    return first + np.flatnonzero((cols >= window.left) & (cols < window.right))


def describe_extent(bounds: tuple[float, ...], crs: CRS | None) -> str:
    left, bottom, right, top = bounds
    system = "no CRS"
    if crs is not None:
        system = ":".join(crs.to_authority() or ()) or pyproj.CRS(crs.to_wkt()).name
    return f"x {left:.8g} to {right:.8g}, y {bottom:.8g} to {top:.8g} ({system})"
