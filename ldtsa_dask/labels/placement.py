"""Carry positions from one CRS or grid to another."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from pyproj import CRS as ProjCRS
from pyproj import Transformer
from pyproj.exceptions import ProjError

from ..errors import LdtsaError
from ..scene.grid import Grid, Window

if TYPE_CHECKING:
    from rasterio.crs import CRS

#: In pixels. A position on the edge between two pixels goes to the later one, despite rounding.
_NUDGE = 1e-7


def moved(xs: np.ndarray, ys: np.ndarray, source: CRS | None, target: CRS | None) -> tuple[np.ndarray, ...]:
    """Map positions in another CRS, NaN where it has none. Without two CRSs they stay as they are."""
    if source is None or target is None or source == target:
        return xs, ys
    new = _transformer(source.to_wkt(), target.to_wkt()).transform(xs, ys)
    return tuple(np.where(np.isfinite(values), values, np.nan) for values in new)


@lru_cache(maxsize=16)
def _transformer(source: str, target: str) -> Transformer:
    try:
        return Transformer.from_crs(source, target, always_xy=True)
    except ProjError as error:
        names = " to ".join(ProjCRS(wkt).name for wkt in (source, target))
        raise LdtsaError(
            f"No transformation leads from {names}. Give the labels' true CRS with crs=."
        ) from error


def to_pixels(xs: np.ndarray, ys: np.ndarray, crs: CRS | None, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Fractional (rows, columns) on a grid of map positions in any CRS."""
    xs, ys = moved(xs, ys, crs, grid.crs)
    if grid.crs is not None and grid.crs.is_geographic:
        # Longitudes may run from -180 or from 0, and a grid may cross the antimeridian.
        middle = (grid.bounds[0] + grid.bounds[2]) / 2
        if grid.bounds[2] > 180 or grid.bounds[0] < -180:
            xs = np.where(np.abs(xs) <= 360, xs - 360 * np.rint((xs - middle) / 360), xs)
    return grid.to_pixels(xs, ys)


def inside(rows: np.ndarray, cols: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which fractional positions lie in a window, and the whole rows and columns of those that do."""
    rows, cols = np.floor(rows + _NUDGE), np.floor(cols + _NUDGE)
    hit = (rows >= window.top) & (rows < window.bottom) & (cols >= window.left) & (cols < window.right)
    return hit, rows[hit].astype(np.int64), cols[hit].astype(np.int64)


def centres_in(
    rows: np.ndarray, cols: np.ndarray, source: Grid, target: Grid, window: Window
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`inside` a window of `target`, for the centres of some pixels of `source`."""
    return inside(*to_pixels(*source.to_map(rows + 0.5, cols + 0.5), source.crs, target), window)


def footprint(window: Window, source: Grid, target: Grid) -> Window:
    """A window of `target` that holds all of a window of `source`. It may be empty."""
    # The way back finds a small target that lies between the probes of a far larger window.
    rows, cols = to_pixels(*source.to_map(*_probes(window)), source.crs, target)
    known = np.isfinite(rows) & np.isfinite(cols)
    rows, cols = rows[known], cols[known]
    if source.crs != target.crs:
        down, across = _probes(target.window)
        hit = inside(*to_pixels(*target.to_map(down, across), target.crs, source), window)[0]
        rows, cols = np.r_[rows, down[hit]], np.r_[cols, across[hit]]
    if not len(rows):
        return Window(0, 0, 0, 0)
    # Edges bend between the probes.
    margin = 0 if source.crs == target.crs else 1 + 0.01 * min(max(np.ptp(rows), np.ptp(cols)), 1e5)
    low = np.floor(np.array([rows.min(), cols.min()]) - margin + _NUDGE)
    high = np.ceil(np.array([rows.max(), cols.max()]) + margin - _NUDGE)
    return Window(*map(int, low), *map(int, high)).clipped(target.window)


def _probes(window: Window) -> tuple[np.ndarray, np.ndarray]:
    rows, cols = np.meshgrid(
        np.linspace(window.top, window.bottom, 17), np.linspace(window.left, window.right, 17)
    )
    return rows.ravel(), cols.ravel()


def describe_extent(bounds: tuple[float, ...], crs: CRS | None) -> str:
    left, bottom, right, top = bounds
    system = "no CRS" if crs is None else ":".join(crs.to_authority() or ()) or ProjCRS(crs.to_wkt()).name
    return f"x {left:.8g} to {right:.8g}, y {bottom:.8g} to {top:.8g} ({system})"
