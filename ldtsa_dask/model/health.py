"""Notice a scene that the model cannot map: one with a dead band, or with values on another scale.

One tile proves little: it may be dark, cloudy or off one band's footprint. So each tile gives a verdict,
and a scene is refused when some tiles complain and none is healthy.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..errors import LdtsaError, listing
from ..scene.bands import Bands

#: A tile's verdict is one of these, or else a complaint in words.
HEALTHY = "healthy"
EMPTY = "empty"

# Cloud is up to about 30 times as bright as water, and water 100 times darker than land.
_TOO_BRIGHT = 50
_TOO_DARK = 500
#: No sky explains this, so one tile is enough to stop the run.
_IMPOSSIBLE = 1000
_PROBES = 128


@dataclass(frozen=True)
class Brightness:
    """The median and the highest of some spectra's mean absolute values."""

    typical: float
    highest: float

    @classmethod
    def of(cls, spectra: np.ndarray) -> Brightness:
        levels = np.abs(spectra).mean(axis=1)
        return cls(float(np.median(levels)), float(levels.max()))


def verdict(
    block: np.ndarray, valid: np.ndarray, bands: Bands, positions: np.ndarray, trained: Brightness
) -> str:
    """Judge a (band, y, x) tile, given which pixels are valid and which `positions` hold `bands`."""
    count = int(np.count_nonzero(valid))
    step = max(1, count // _PROBES) | 1  # odd, so that the probes do not line up in columns
    # Listing every pixel of a tile without nodata would take a tenth as long as classifying it.
    pixels = np.arange(0, count, step) if count == valid.size else np.flatnonzero(valid)[::step]
    rows, cols = np.divmod(pixels, valid.shape[1])
    probes = block[:, rows, cols][positions]
    suspects = np.flatnonzero(bands.filled(probes).all(axis=1))
    dead = [n for n in suspects if bands.take([n]).filled(block[positions[n]][None]).all()]
    if 0 < len(dead) < len(bands):
        return (
            f"The model needs band {listing(map(bands.describe, dead))}, which is nodata wherever the scene "
            "has data. Fit again without it, or give a scene that has it."
        )
    spectra = bands.physical(probes).T
    if not len(spectra):
        return EMPTY
    found = Brightness.of(spectra)
    if found.typical <= _TOO_BRIGHT * trained.highest and found.highest >= trained.typical / _TOO_DARK:
        return HEALTHY
    complaint = (
        f"The scene's values are about {found.typical:.3g} where the training pixels' were about "
        f"{trained.typical:.3g}, so it is on another scale. Declare its scale factor (and any fill value), "
        "or fit on data stored the same way."
    )
    if found.typical > _IMPOSSIBLE * trained.highest:
        raise LdtsaError(complaint)
    return complaint
