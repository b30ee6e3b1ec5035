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
#: Areas that vary are whole numbers of this many parts of a large pixel, so that they add up exactly.
_PARTS = 1 << 24
#: Places along each side of a grid at which its pixels are compared with their nominal size.
_PROBES = 9


@dataclass(frozen=True)
class PixelArea:
    """The area of a grid's pixels, in whole units.

    Attributes
    ----------
    unit : in square metres.
    step : None if every pixel is one unit. Otherwise the spacing, in pixels, of those that are measured.
    """

    grid: Grid
    unit: float
    step: int | None = None

    @classmethod
    def of(cls, grid: Grid) -> PixelArea | None:
        """None for a grid that has no CRS, no unit of length, or no place on the globe."""
        if grid.crs is None:
            return None
        crs = CRS(grid.crs.to_wkt())
        if not crs.axis_info:
            return None
        nominal = abs(grid.transform.determinant) * crs.axis_info[0].unit_conversion_factor ** 2
        if crs.geodetic_crs is None:
            return cls(grid, nominal)
        rows = np.linspace(0, grid.height - 1, _PROBES)
        cols = np.linspace(0, grid.width - 1, _PROBES)
        true = measured(grid, rows, cols)
        if not crs.is_geographic and np.abs(true / nominal - 1).max() < _TOLERANCE:
            return cls(grid, nominal)
        largest = true.max()
        if not largest:
            return None
        return cls(grid, largest / _PARTS, max(1, int(_SPACING / np.sqrt(largest))))

    def within(self, window: Window) -> np.ndarray:
        """The units of each pixel of a window, as (y, x). They do not depend on the window."""
        assert self.step is not None
        rows = np.arange(window.top, window.bottom)
        cols = np.arange(window.left, window.right)
        known_rows = _lattice(rows, self.step, self.grid.height)
        known_cols = _lattice(cols, self.step, self.grid.width)
        known = measured(self.grid, known_rows, known_cols) / self.unit
        along_rows = _interpolated(known.T, known_cols, cols).T
        return np.rint(_interpolated(along_rows, known_rows, rows))

    def hectares(self, units: int) -> float:
        return float(units * self.unit / 1e4)


def _lattice(positions: np.ndarray, step: int, length: int) -> np.ndarray:
    """The multiples of `step` that enclose some rising positions, ending at the grid's last one."""
    multiples = np.arange(positions[0] // step, positions[-1] // step + 2) * step
    return np.unique(np.minimum(multiples, length - 1))


def _interpolated(values: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Linear interpolation along the first axis."""
    low = np.searchsorted(known, wanted, "right") - 1
    high = np.minimum(low + 1, len(known) - 1)
    share = (wanted - known[low]) / np.maximum(known[high] - known[low], 1)
    return values[low] + (values[high] - values[low]) * share[:, None]


def measured(grid: Grid, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Square metres on the ellipsoid of the pixels at some rows and columns; 0 off the globe."""
    down, across = ground_steps(grid, rows, cols)
    with np.errstate(invalid="ignore"):
        areas = np.linalg.norm(np.cross(down, across), axis=-1)
    return np.nan_to_num(areas, posinf=0)


def ground_steps(grid: Grid, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A step of one row and one of a column, in metres as (rows, cols, 3); not finite off the globe.

    They are vectors in three dimensions, where neither poles nor the antimeridian are special.
    """
    assert grid.crs is not None
    crs = CRS(grid.crs.to_wkt())
    geodetic = crs.geodetic_crs
    ellipsoid = crs.ellipsoid
    assert geodetic is not None and ellipsoid is not None
    half = 0.05
    down = rows[None, :, None] + 0.5 + np.array([-half, half, 0, 0])[:, None, None]
    across = cols[None, None, :] + 0.5 + np.array([0, 0, -half, half])[:, None, None]
    angles = Transformer.from_crs(crs, geodetic, always_xy=True).transform(*grid.to_map(down, across))
    lon, lat = np.asarray(angles) * geodetic.axis_info[0].unit_conversion_factor
    axis_ratio = (ellipsoid.semi_minor_metre / ellipsoid.semi_major_metre) ** 2
    with np.errstate(invalid="ignore"):
        radius = ellipsoid.semi_major_metre / np.sqrt(1 - (1 - axis_ratio) * np.sin(lat) ** 2)
        directions = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), axis_ratio * np.sin(lat)]
        above, below, left, right = radius[..., None] * np.stack(directions, axis=-1)
        return (below - above) / (2 * half), (right - left) / (2 * half)
