"""Find the bands of one scene in another."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..errors import LdtsaError, listing
from .bands import Bands

#: Wavelengths this close, in nm, are one band; a list rounded to whole nanometres still matches.
TOLERANCE = 0.51


def match_bands(needed: Bands, found: Bands, wanted_positions: ArrayLike | None = None) -> np.ndarray:
    """Positions in `found` of some bands of `needed`: by wavelength, else by name, else by position."""
    wanted = np.arange(len(needed)) if wanted_positions is None else np.asarray(wanted_positions, int)
    if _has_wavelengths(needed) and _has_wavelengths(found):
        return _by_wavelength(needed, found, wanted)
    if (needed.named and found.named) or set(needed.labels) == set(found.labels):
        places = {label: place for place, label in enumerate(found.labels)}
        if absent := [needed.labels[n] for n in wanted if needed.labels[n] not in places]:
            raise LdtsaError(
                f"The scene has no band named {listing(absent)}; its bands are {listing(found.labels)}. "
                "Rename its bands, or fit on the bands that both scenes have."
            )
        return np.array([places[needed.labels[n]] for n in wanted])
    if len(found) != len(needed):
        raise LdtsaError(
            f"The scene has {len(found)} bands where {len(needed)} are expected, and there are no "
            "wavelengths or names on both sides to match them by. Give the same bands in the same order."
        )
    return wanted


def _has_wavelengths(bands: Bands) -> bool:
    return bands.wavelengths is not None and bool(np.isfinite(bands.wavelengths).all())


def _by_wavelength(needed: Bands, found: Bands, wanted: np.ndarray) -> np.ndarray:
    assert needed.wavelengths is not None and found.wavelengths is not None
    if np.array_equal(needed.wavelengths, found.wavelengths):
        return wanted
    from scipy.optimize import linear_sum_assignment

    # Overlapping detectors have bands at nearly one wavelength, so the match must be one to one. Unwanted
    # bands take part at a lower stake, so that they keep their own twins; labels settle exact ties.
    gaps = np.abs(needed.wavelengths[:, None] - found.wavelengths)
    renamed = np.array(needed.labels, object)[:, None] != np.array(found.labels, object)
    stake = np.where(np.isin(np.arange(len(needed)), wanted), 10.0, 5.0)[:, None]
    rows, cols = linear_sum_assignment(np.where(gaps <= TOLERANCE, gaps**2 + 1e-9 * renamed - stake, 0))
    places = {row: col for row, col in zip(rows, cols, strict=True) if gaps[row, col] <= TOLERANCE}
    if absent := [n for n in wanted if n not in places]:
        nearest = found.wavelengths[gaps[absent[0]].argmin()]
        raise LdtsaError(
            f"The scene has no band at {listing(f'{needed.wavelengths[n]:g}' for n in absent)} nm (its "
            f"nearest to the first is {nearest:g} nm; expected within {TOLERANCE:.1f} nm). Resample it to "
            "those wavelengths, or fit on the bands that both scenes have."
        )
    return np.array([places[n] for n in wanted])
