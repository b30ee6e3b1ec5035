"""The grid of a mosaic."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from ...errors import LdtsaError
from ...scene.geometry import aligned, enclosing, in_degrees, moved, outlines, transformer
from ...scene.grid import Grid, Window, crs_named

Resolution = float | tuple[float, float] | None
_LONGEST_SIDE = 1 << 25


def common_grid(grids: Sequence[Grid], crs: Any, resolution: Resolution) -> Grid:
    """The smallest grid that holds all, on the pixels of the finest file in the commonest CRS by default."""
    target = chosen_crs(grids, crs)
    grids = distinct(grids)
    native = [grid for grid in grids if not transformer(grid.crs, target)]
    finest = min(native or grids, key=lambda grid: float(f"{abs(grid.transform.determinant):.6g}"))
    transform = finest.transform
    own = math.hypot(transform.a, transform.d), math.hypot(transform.b, transform.e)
    if resolution is not None:
        size = _pixel_size(resolution)
    else:
        size = own if native else _warped_size(finest, target)
    upright = not finest.rotated or all(aligned(grid, finest) for grid in grids)
    if not (native and upright and np.allclose(size, own, rtol=1e-9, atol=0)):
        transform = Affine.scale(size[0], -size[1])
    lattice = Grid(1, 1, transform, target)
    middle = _middle_longitude(native, len(grids)) if in_degrees(target) else None
    whole = Window.around(window for grid in grids for window in _reach(grid, lattice, middle))
    too_coarse = resolution is not None and math.prod(whole.shape) <= 4 < finest.width
    if max(whole.shape) > _LONGEST_SIDE or too_coarse:
        raise LdtsaError(
            f"A pixel of {size[0]:g} x {size[1]:g} gives a grid of {whole.shape[0]} x {whole.shape[1]}. "
            f"Check where the files lie, and give resolution= in the units of {target}. Across the "
            "antimeridian, give a crs= that is centred on the Pacific, such as EPSG:8859."
        )
    return lattice.cropped(whole)


def distinct(grids: Sequence[Grid]) -> list[Grid]:
    """Each grid once: a tile's dates share theirs."""
    return list({key_of(grid): grid for grid in grids}.values())


def key_of(grid: Grid) -> tuple:
    """What tells grids apart. Comparing CRSs themselves is slow."""
    return grid.shape, tuple(grid.transform), grid.crs.wkt if grid.crs else None


def chosen_crs(grids: Sequence[Grid], crs: Any) -> CRS | None:
    """The CRS that a user asks for, or else that of most grids."""
    if crs is not None:
        return crs_named(crs)
    placed = [grid.crs for grid in grids if grid.crs]
    if not placed:
        return None
    commonest, _ = Counter(found.wkt for found in placed).most_common(1)[0]
    return next(found for found in placed if found.wkt == commonest)


def _middle_longitude(native: Sequence[Grid], count: int) -> float | None:
    """The middle of the 360 degrees in which all files are placed, or None to leave each as it is."""
    if not native:
        return 0.0
    west = min(grid.bounds[0] for grid in native)
    east = max(grid.bounds[2] for grid in native)
    if len(native) == count and (count == 1 or east - west <= 361):
        return None
    return (west + east) / 2 if east > 180 and east - west <= 360 else 0.0


def _reach(grid: Grid, lattice: Grid, middle: float | None) -> list[Window]:
    """The windows of an endless lattice that hold a grid."""
    parts = outlines(grid, lattice.crs, middle)
    if not all(np.isfinite(points).all() for points in parts):
        raise LdtsaError(f"A file in {grid.crs} lies beyond the reach of {lattice.crs}. Choose a wider crs=.")
    return [enclosing(*lattice.to_pixels(*points)) for points in parts]


def _pixel_size(resolution: Any) -> tuple[float, float]:
    size = np.ravel(resolution)
    if size.dtype.kind not in "iuf" or len(size) not in (1, 2) or not (np.isfinite(size) & (size > 0)).all():
        raise LdtsaError(f"resolution is {resolution!r}; expected a positive pixel size, or (x, y).")
    return float(size[0]), float(size[-1])


def _warped_size(grid: Grid, crs: CRS | None) -> tuple[float, float]:
    """A square of the area that a grid's middle pixel has in another CRS, to two digits."""
    # The median of five along the diagonal, since the antimeridian may tear one or two of them apart.
    offsets = np.arange(-2, 3)
    rows = grid.height // 2 + offsets + np.array([[0], [1], [0]])
    cols = grid.width // 2 + offsets + np.array([[0], [0], [1]])
    xs, ys = moved(*grid.to_map(rows, cols), grid.crs, crs)
    areas = np.abs((xs[1] - xs[0]) * (ys[2] - ys[0]) - (xs[2] - xs[0]) * (ys[1] - ys[0]))
    if np.isnan(areas).all():
        raise LdtsaError(f"A file in {grid.crs} lies beyond the reach of {crs}. Choose a wider crs=.")
    side = float(f"{np.nanmedian(areas) ** 0.5:.2g}")
    return side, side
