"""Carry positions and footprints from one CRS or grid to another, across the antimeridian too."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
import pyproj
from rasterio.crs import CRS

from ..errors import LdtsaError
from .grid import Grid, Window

#: A shift, in pixels, that is rounding and no displacement.
SLACK = 1e-3
#: Where a window is probed along each axis.
_PROBES = np.linspace(0, 1, 17)
#: Probes keep this many pixels inside an edge, so that an edge on the antimeridian stays on its own side.
_INSET = 1e-4


def transformer(source: CRS | None, target: CRS | None) -> pyproj.Transformer | None:
    """What takes x and y from one CRS to another, or None if they are the same or one is unknown."""
    if source is target or not source or not target:
        return None
    return _transformer(source.wkt, target.wkt)


@lru_cache(256)
def _transformer(source: str, target: str) -> pyproj.Transformer | None:
    if CRS.from_wkt(source) == CRS.from_wkt(target):
        return None
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        names = " to ".join(pyproj.CRS(wkt).name for wkt in (source, target))
        raise LdtsaError(f"No transformation leads from {names}. Give the true CRS with crs=.") from error


def moved(
    xs: np.ndarray, ys: np.ndarray, source: CRS | None, target: CRS | None
) -> tuple[np.ndarray, np.ndarray]:
    """Map positions in another CRS, NaN where it has none. Without two CRSs they stay as they are."""
    warp = transformer(source, target)
    if warp is None:
        return xs, ys
    xs, ys = warp.transform(xs, ys)
    known = np.isfinite(xs) & np.isfinite(ys)
    return np.where(known, xs, np.nan), np.where(known, ys, np.nan)


def in_degrees(crs: CRS | None) -> bool:
    """Whether x is a longitude in degrees, which repeats every 360."""
    return bool(crs) and crs.is_geographic and math.isclose(crs.units_factor[1], math.pi / 180)  # type: ignore[union-attr]


def near_longitude(xs: np.ndarray, middle: float | np.ndarray) -> np.ndarray:
    """Longitudes, written within 180 degrees of `middle`. Numbers that are no longitudes stay."""
    return np.where(np.abs(xs) <= 540, xs - 360 * np.rint((xs - middle) / 360), xs)


def to_pixels(xs: np.ndarray, ys: np.ndarray, crs: CRS | None, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Fractional (rows, columns) on a grid of map positions in any CRS.

    Longitudes may run from -180 or from 0, and a grid may cross the antimeridian.
    """
    xs, ys = moved(xs, ys, crs, grid.crs)
    if in_degrees(grid.crs):
        west, _, east, _ = grid.bounds
        xs = near_longitude(xs, (west + east) / 2)
    return grid.to_pixels(xs, ys)


def aligned(grid: Grid, on: Grid) -> Window | None:
    """A grid as a window of another, if their pixels coincide."""
    if transformer(grid.crs, on.crs):
        return None
    relative = ~on.transform @ grid.transform
    skew = max(abs(relative.a - 1), abs(relative.e - 1), abs(relative.b), abs(relative.d))
    top = round(relative.f)
    left = round(relative.c)
    if max(skew * max(grid.shape), abs(relative.f - top), abs(relative.c - left)) > SLACK:
        return None
    return Window(top, left, top + grid.height, left + grid.width)


def outlines(grid: Grid, crs: CRS | None, middle: float | None = None) -> list[np.ndarray]:
    """A grid's area in a CRS, as (2, n) x and y of points that reach its edges, NaN where the CRS has none.

    There is one array, or two where the CRS's own edge (usually the antimeridian) cuts the area. With
    `middle`, longitudes are written within 180 degrees of it.
    """
    middle = middle if in_degrees(crs) else None
    if not transformer(grid.crs, crs):
        corners = np.array(grid.to_map(*_probes(grid, np.array([0.0, 1.0]), 0))).reshape(2, -1)
        if middle is None or np.abs(corners[0] - middle).max() <= 180:
            return [corners]

    def project(pixels: np.ndarray) -> np.ndarray:
        xs, ys = moved(*grid.to_map(*pixels), grid.crs, crs)
        return np.array([xs if middle is None else near_longitude(xs, middle), ys])

    pixels = _probes(grid, _PROBES, _INSET)
    points = project(pixels)
    starts, ends = _neighbours(pixels)
    first, second = _neighbours(points)
    steps = np.abs(second[0] - first[0])
    points = points.reshape(2, -1)
    if np.isnan(steps).all():
        return [points]
    # A step across the cut is nearly as long as the whole area is wide, and stays so when it is halved.
    long = steps > np.nanmax(points[0]) / 2 - np.nanmin(points[0]) / 2
    if not long.any():
        return [points]
    starts = starts[:, long]
    ends = ends[:, long]
    for _ in range(40):
        halves = (starts + ends) / 2
        start_x, half_x, end_x = (project(part)[0] for part in (starts, halves, ends))
        in_first_half = np.abs(half_x - start_x) > np.abs(end_x - half_x)
        ends = np.where(in_first_half, halves, ends)
        starts = np.where(in_first_half, starts, halves)
    points = np.hstack([points, project(starts), project(ends), _poles(grid, crs)])
    return _split(points, np.nanmax(steps[~long], initial=0))


def is_cut(grid: Grid, crs: CRS | None) -> bool:
    """Whether the edge of a CRS runs through a grid."""
    # Only then does an outline have points besides the probes.
    return sum(points.shape[1] for points in outlines(grid, crs)) > len(_PROBES) ** 2


def _probes(grid: Grid, shares: np.ndarray, inset: float) -> np.ndarray:
    """Rows and columns of a lattice of points over a grid, as (2, n, n)."""
    rows = inset + shares * (grid.height - 2 * inset)
    cols = inset + shares * (grid.width - 2 * inset)
    return np.array(np.meshgrid(rows, cols, indexing="ij"))


def _neighbours(lattice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both ends of each step down or across a (2, n, n) lattice, as (2, steps)."""
    starts = np.hstack([lattice[:, :-1].reshape(2, -1), lattice[:, :, :-1].reshape(2, -1)])
    ends = np.hstack([lattice[:, 1:].reshape(2, -1), lattice[:, :, 1:].reshape(2, -1)])
    return starts, ends


def _poles(grid: Grid, crs: CRS | None) -> np.ndarray:
    """The poles that lie on a grid, which no probe need come near, as (2, n) in a CRS."""
    lonlat = CRS.from_epsg(4326)
    latitudes = np.array([-90.0, 90.0])
    rows, cols = to_pixels(np.zeros(2), latitudes, lonlat, grid)
    latitudes = latitudes[_within(rows, cols, grid) & (not in_degrees(grid.crs))]
    return np.array(moved(np.zeros_like(latitudes), latitudes, lonlat, crs))


def _within(rows: np.ndarray, cols: np.ndarray, grid: Grid) -> np.ndarray:
    return (rows >= 0) & (rows <= grid.height) & (cols >= 0) & (cols <= grid.width)


def _split(points: np.ndarray, longest_step: float) -> list[np.ndarray]:
    """Points on either side of their widest gap in x, if no step between probes could span it."""
    xs = np.sort(points[0, np.isfinite(points[0])])
    gaps = np.diff(xs)
    if gaps.max() <= 1.01 * longest_step:
        return [points]
    west = points[0] <= xs[gaps.argmax()]
    return [points[:, west], points[:, ~west]]


def enclosing(rows: np.ndarray, cols: np.ndarray, margin: float = 0) -> Window:
    """The smallest window that holds some fractional positions, and a margin around them."""
    return Window(
        math.floor(rows.min() - margin + SLACK),
        math.floor(cols.min() - margin + SLACK),
        math.ceil(rows.max() + margin - SLACK),
        math.ceil(cols.max() + margin - SLACK),
    )


def footprints(source: Grid, target: Grid) -> list[Window]:
    """Windows of `target` that together hold all of `source`: none, one, or one each side of a cut."""
    west, _, east, _ = target.bounds
    parts = [
        np.array(target.to_pixels(*points[:, np.isfinite(points).all(axis=0)]))
        for points in outlines(source, target.crs, middle=(west + east) / 2)
    ]
    warped = transformer(source.crs, target.crs) is not None
    windows = [_with_margin(part, warped).clipped(target.window) for part in parts if part.size]
    if warped and _dwarfs(parts, target):
        # The way back finds a small target that lies between the probes of a far larger source.
        probes = _probes(target, _PROBES, _INSET).reshape(2, -1)
        hit = _within(*to_pixels(*target.to_map(*probes), target.crs, source), source)
        if hit.any():
            windows = [target.window]
    return [window for window in windows if not window.empty]


def _with_margin(pixels: np.ndarray, warped: bool) -> Window:
    # Edges bend between the probes.
    margin = 1 + 0.01 * min(np.ptp(pixels, axis=1).max(), 1e5) if warped else 0
    return enclosing(pixels[0], pixels[1], margin)


def _dwarfs(parts: list[np.ndarray], target: Grid) -> bool:
    """Whether a source is so large that its probes may say nothing of a target."""
    if sum(part.shape[1] for part in parts) < len(_PROBES) ** 2:
        return True  # some lie beyond the reach of the target's CRS
    return any(np.ptp(part, axis=1).max() > 4 * max(target.shape) for part in parts)


def footprint(window: Window, source: Grid, target: Grid) -> Window:
    """One window of `target` that holds all of a window of `source`. It may be empty."""
    windows = footprints(source.cropped(window), target)
    return Window.around(windows) if windows else Window(0, 0, 0, 0)
