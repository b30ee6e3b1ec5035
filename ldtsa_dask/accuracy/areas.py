"""The ground that pixels cover, whatever the projection."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from pyproj import CRS, Transformer

from ..scene.grid import Grid, Window

#: Within this of the true area, as in UTM and national grids, a pixel counts at its nominal size.
_TOLERANCE = 0.005
#: Metres between the places where the area is worked out; between them it is interpolated.
_SPACING = 10_000


@dataclass(frozen=True)
class PixelArea:
    """Square metres a pixel on a grid. `nominal` is that of every pixel, or None where it varies."""

    grid: Grid
    nominal: float | None

    @classmethod
    def of(cls, grid: Grid) -> PixelArea | None:
        """None for a grid that has no CRS, or no unit of length."""
        if grid.crs is None:
            return None
        if grid.crs.is_geographic:
            return cls(grid, None)
        crs = CRS(grid.crs.to_wkt())
        if not crs.axis_info:
            return None
        nominal = abs(grid.transform.determinant) * crs.axis_info[0].unit_conversion_factor ** 2
        if crs.geodetic_crs is None:
            return cls(grid, nominal)
        true = _measured(grid, *(np.linspace(0, length - 1, 9) for length in grid.shape))
        return cls(grid, nominal if np.abs(true / nominal - 1).max() < _TOLERANCE else None)

    def within(self, window: Window) -> np.ndarray:
        """The true area of each pixel of a window, as (y, x)."""
        rows, cols = np.arange(window.top, window.bottom), np.arange(window.left, window.right)
        largest = _measured(self.grid, *(np.linspace(line[0], line[-1], 3) for line in (rows, cols))).max()
        step = max(1, int(_SPACING / np.sqrt(largest))) if largest else 1
        down, across = (np.unique(np.r_[line[::step], line[-1]]) for line in (rows, cols))
        areas = _measured(self.grid, down, across)
        return _spread(_spread(areas.T, across, cols).T, down, rows)


def _spread(values: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Linear interpolation along the first axis."""
    place = np.interp(wanted, known, np.arange(len(known)))
    low = place.astype(int)
    share = (place - low)[:, None]
    return values[low] * (1 - share) + values[np.minimum(low + 1, len(known) - 1)] * share


def _measured(grid: Grid, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Areas on the ellipsoid at some rows and columns; 0 off the globe.

    Sides are measured in three dimensions, where neither poles nor the antimeridian are special.
    """
    assert grid.crs is not None
    crs = CRS(grid.crs.to_wkt())
    geodetic, ellipsoid = crs.geodetic_crs, crs.ellipsoid
    assert geodetic is not None and ellipsoid is not None
    half = 0.05
    down = rows[None, :, None] + 0.5 + np.array([-half, half, 0, 0])[:, None, None]
    across = cols[None, None, :] + 0.5 + np.array([0, 0, -half, half])[:, None, None]
    angles = Transformer.from_crs(crs, geodetic, always_xy=True).transform(*grid.to_map(down, across))
    lon, lat = np.asarray(angles) * geodetic.axis_info[0].unit_conversion_factor
    squash = (ellipsoid.semi_minor_metre / ellipsoid.semi_major_metre) ** 2
    with np.errstate(invalid="ignore"):
        radius = ellipsoid.semi_major_metre / np.sqrt(1 - (1 - squash) * np.sin(lat) ** 2)
        ends = radius[..., None] * np.stack(
            [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), squash * np.sin(lat)], axis=-1
        )
        areas = np.linalg.norm(np.cross(ends[1] - ends[0], ends[3] - ends[2]), axis=-1) / (2 * half) ** 2
    return np.nan_to_num(areas, posinf=0)
