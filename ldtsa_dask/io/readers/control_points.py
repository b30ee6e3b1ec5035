"""Rasters that are placed by control points and not by a grid."""

from __future__ import annotations

import numpy as np
from affine import Affine

#: Within this many pixels of a grid, every control point lies in the pixel that it names.
_TOLERANCE = 0.5


def affine_through(pixels: np.ndarray, places: np.ndarray) -> Affine | None:
    """The grid on which each (column, row) of `pixels` lies at its (x, y), or None if there is none.

    Examples
    --------
    >>> corners = np.array([[0, 0], [4, 0], [0, 2]])
    >>> affine_through(corners, corners * [30, -30] + [500, 900])[:6]
    (30.0, 0.0, 500.0, 0.0, -30.0, 900.0)
    """
    design = np.column_stack([pixels, np.ones(len(pixels))])
    if not (np.isfinite(design).all() and np.isfinite(places).all()):
        return None
    origin = places[0]
    solution, _, rank, _ = np.linalg.lstsq(design, places - origin)
    if rank < 3:
        return None
    # Rounding errors would otherwise make a north-up grid a rotated one.
    digits = 9 - int(np.floor(np.log10(np.abs(solution[:2]).max() or 1)))
    solution = solution.round(digits) + 0.0
    solution[2] += origin
    transform = Affine(*solution.T.ravel().tolist())
    if transform.is_degenerate:
        return None
    errors = np.column_stack(~transform @ tuple(places.T)) - pixels
    return transform if np.abs(errors).max() <= _TOLERANCE else None
