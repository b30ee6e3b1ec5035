"""Which pixel of a file lies under each pixel of another grid."""

from __future__ import annotations

import numpy as np

from ...scene.geometry import in_degrees, moved, to_pixels, transformer
from ...scene.grid import Grid, Window

#: Sends centres that fall on a pixel's edge all to the same side, whatever the rounding.
NUDGE = 1e-6
#: Pixels between those whose positions are always projected.
_SPACING = 16
#: Interpolation saves nothing where it may be further off than this, in pixels.
_ROUGH = 0.05


def nearest_pixels(grid: Grid, window: Window, file: Grid, cut: bool) -> tuple[np.ndarray, np.ndarray]:
    """Planes of the rows and columns of `file` that hold the centres of a window of `grid`, or NaN.

    They are those that projecting each centre gives, so tiling cannot change them. `cut` says that the file
    reaches the edge of the grid's CRS, beyond which positions would show the other side a second time.
    """
    rows = np.arange(window.top, window.bottom) + 0.5
    cols = np.arange(window.left, window.right) + 0.5
    places = None
    if transformer(grid.crs, file.crs) and not cut and min(window.shape) > 2 * _SPACING:
        places = _interpolated(grid, rows, cols, file)
    if places is None:
        every_row, every_col = np.meshgrid(rows, cols, indexing="ij")
        places = _projected(grid, every_row, every_col, file)
        if cut:
            places[:, _beyond_edge(grid, every_row, every_col, file)] = np.nan
    np.floor(places, out=places)
    return places[0], places[1]


def _projected(grid: Grid, rows: np.ndarray, cols: np.ndarray, file: Grid) -> np.ndarray:
    return np.array(to_pixels(*grid.to_map(rows, cols), grid.crs, file)) + NUDGE


def _interpolated(grid: Grid, rows: np.ndarray, cols: np.ndarray, file: Grid) -> np.ndarray | None:
    """Positions between those of a lattice, and projected only where the error could change the pixel."""
    lattice_rows, lattice_cols = (
        centres[0] + _SPACING * np.arange(len(centres) // _SPACING + 2) for centres in (rows, cols)
    )
    every_row, every_col = np.meshgrid(lattice_rows, lattice_cols, indexing="ij")
    lattice = _projected(grid, every_row, every_col, file)
    # Linear interpolation errs by an eighth of the second difference; this allows four times as much.
    error = sum(np.abs(np.diff(lattice, 2, axis=axis)).max() for axis in (1, 2)) / 2 + NUDGE
    if not error < _ROUGH:
        return None
    shares = np.arange(_SPACING) / _SPACING
    across = lattice[:, :, :-1, None] + np.diff(lattice, axis=2)[..., None] * shares
    across = across.reshape(2, len(lattice_rows), -1)[:, :, : len(cols)]
    places = np.diff(across, axis=1)[:, :, None] * shares[:, None]
    places += across[:, :-1, None]
    places = places.reshape(2, -1, len(cols))[:, : len(rows)]
    to_edge = np.rint(places)
    to_edge -= places
    near_row, near_col = np.nonzero((np.abs(to_edge, out=to_edge) < error).any(axis=0))
    places[:, near_row, near_col] = _projected(grid, rows[near_row], cols[near_col], file)
    return places


def _beyond_edge(grid: Grid, rows: np.ndarray, cols: np.ndarray, file: Grid) -> np.ndarray:
    xs, ys = grid.to_map(rows, cols)
    if in_degrees(grid.crs):
        west, _, east, _ = grid.bounds
        from_middle = xs - (west + east) / 2
        return (from_middle < -180) | (from_middle >= 180)
    back, _ = moved(*moved(xs, ys, grid.crs, file.crs), file.crs, grid.crs)
    return ~(np.abs(back - xs) < abs(grid.transform.determinant) ** 0.5)
