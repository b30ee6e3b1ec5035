"""The grid of a mosaic, and where each file lies on it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
from affine import Affine
from rasterio.crs import CRS

from ...errors import LdtsaError
from ...scene.grid import Grid, Window, crs_named

Resolution = float | tuple[float, float] | None
#: A shift, in pixels, that is rounding and no displacement.
_SLACK = 1e-3
_EDGE = np.linspace(0, 1, 17)


@lru_cache(256)
def _transformer(source: str, target: str) -> pyproj.Transformer | None:
    same = CRS.from_wkt(source) == CRS.from_wkt(target)
    return None if same else pyproj.Transformer.from_crs(source, target, always_xy=True)


def transformer(source: CRS | None, target: CRS | None) -> pyproj.Transformer | None:
    """What takes x and y from one CRS to another, or None if they are the same."""
    return None if source is target or not source or not target else _transformer(source.wkt, target.wkt)


def _outline(grid: Grid, crs: CRS | None) -> tuple[np.ndarray, np.ndarray]:
    """Points around a grid's edge, in another CRS."""
    warp = transformer(grid.crs, crs)
    edge = _EDGE if warp else _EDGE[::16]
    rows = np.concatenate([edge, edge, 0 * edge, 0 * edge + 1]) * grid.height
    cols = np.concatenate([0 * edge, 0 * edge + 1, edge, edge]) * grid.width
    xs, ys = grid.to_map(rows, cols)
    if warp:
        xs, ys = warp.transform(xs, ys)
        if not np.isfinite([xs, ys]).all():
            raise LdtsaError(f"A file in {grid.crs} lies beyond the reach of {crs}. Choose a wider crs=.")
        if crs and crs.is_geographic and np.ptp(xs) > 180:  # across the antimeridian
            xs, ys = np.append(xs, [-180, 180]), np.append(ys, ys[:2])
    return xs, ys


def footprints(grids: Sequence[Grid], crs: CRS | None) -> np.ndarray:
    """(min x, min y, max x, max y) of each grid in one CRS."""
    outlines = (_outline(grid, crs) for grid in grids)
    return np.array([(xs.min(), ys.min(), xs.max(), ys.max()) for xs, ys in outlines])


def aligned(grid: Grid, on: Grid) -> Window | None:
    """A grid as a window of another, if their pixels coincide."""
    if transformer(grid.crs, on.crs):
        return None
    t = ~on.transform @ grid.transform
    drift = max(abs(t.a - 1), abs(t.e - 1), abs(t.b), abs(t.d)) * max(grid.shape)
    top, left = round(t.f), round(t.c)
    if max(drift, abs(t.f - top), abs(t.c - left)) > _SLACK:
        return None
    return Window(top, left, top + grid.height, left + grid.width)


def reach(grid: Grid, on: Grid) -> Window:
    """The window of `on` that holds a grid, whether or not their pixels coincide."""
    if window := aligned(grid, on):
        return window
    rows, cols = on.to_pixels(*_outline(grid, on.crs))
    low, high = np.min([rows, cols], axis=1) + _SLACK, np.max([rows, cols], axis=1) - _SLACK
    return Window(*map(math.floor, low), *map(math.ceil, high))


def common_grid(grids: Sequence[Grid], crs: Any, resolution: Resolution) -> Grid:
    """The smallest grid that holds all, on the pixels of the finest file in the commonest CRS by default."""
    target = _chosen_crs(grids, crs)
    native = [grid for grid in grids if not transformer(grid.crs, target)]
    finest = min(native or grids, key=lambda grid: float(f"{abs(grid.transform.determinant):.6g}"))
    t = finest.transform
    own = math.hypot(t.a, t.d), math.hypot(t.b, t.e)
    size = (
        _pixel_size(resolution) if resolution is not None else own if native else _warped_size(finest, target)
    )
    upright = not finest.rotated or all(aligned(grid, finest) for grid in grids)
    if not (native and upright and np.allclose(size, own, rtol=1e-9, atol=0)):
        t = Affine.scale(size[0], -size[1])
    lattice = Grid(1, 1, t, target)
    windows = np.array([reach(grid, lattice) for grid in grids])
    whole = Window(*windows[:, :2].min(axis=0).tolist(), *windows[:, 2:].max(axis=0).tolist())
    if max(whole.shape) > 1 << 25 or (
        resolution is not None and whole.shape[0] * whole.shape[1] <= 4 < finest.width
    ):
        raise LdtsaError(
            f"A pixel of {size[0]:g} x {size[1]:g} gives a grid of {whole.shape[0]} x {whole.shape[1]}. "
            f"Check where the files lie, and give resolution= in the units of {target}."
        )
    return lattice.cropped(whole)


def _chosen_crs(grids: Sequence[Grid], crs: Any) -> CRS | None:
    if crs is None:
        counts = Counter(grid.crs.wkt for grid in grids if grid.crs)
        commonest = counts.most_common(1)
        return next((grid.crs for grid in grids if grid.crs and grid.crs.wkt == commonest[0][0]), None)
    return crs_named(crs)


def _pixel_size(resolution: Any) -> tuple[float, float]:
    size = np.ravel(resolution)
    if size.dtype.kind not in "iuf" or len(size) not in (1, 2) or not (np.isfinite(size) & (size > 0)).all():
        raise LdtsaError(f"resolution is {resolution!r}; expected a positive pixel size, or (x, y).")
    return float(size[0]), float(size[-1])


def _warped_size(grid: Grid, crs: CRS | None) -> tuple[float, float]:
    """A square of the area that a grid's middle pixel has in another CRS, to two digits."""
    middle = Window(grid.height // 2, grid.width // 2, grid.height // 2 + 1, grid.width // 2 + 1)
    xs, ys = _outline(grid.cropped(middle), crs)
    down, across = len(_EDGE) - 1, len(_EDGE)
    area = (xs[down] - xs[0]) * (ys[across] - ys[0]) - (xs[across] - xs[0]) * (ys[down] - ys[0])
    side = float(f"{abs(area) ** 0.5:.2g}")
    return side, side
