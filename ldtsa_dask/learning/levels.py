"""The levels of spatial context, and the guide images that their filters follow."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy import linalg

from ..errors import LdtsaError
from ..kernels.smoothing import Filter
from .neighbourhoods import Spectra

GUIDE_CHANNELS = 8
#: From this level on, smoothing makes a whole field look alike.
FIELD_LEVEL = 3


@dataclass(frozen=True)
class Level:
    """A strength of context.

    Attributes
    ----------
    sharp : whether the guide stresses the strong edges of objects, or else the faint borders of fields.
    neighbours : how many of the pixels that smoothing draws on are kept in a table.
    """

    filter: Filter
    sharp: bool
    neighbours: int = 8


#: Level 0 is no context. The others suit small objects, large objects, distinct fields and look-alike fields.
LEVELS = {
    1: Level(Filter((1, 1), (0.5, 0.25), 4), sharp=True),
    2: Level(Filter((1, 1, 2, 2), (1, 0.2, 0.1, 0.1), 4), sharp=True),
    3: Level(Filter((1, 1, 2, 2, 3, 4), (2, 0.5, 0.3, 0.3, 0.2, 0.2), 4), sharp=True),
    4: Level(Filter((1, 1, 2, 2, 3, 3, 4), (4, 1, 1, 1, 1, 1, 1), 2), sharp=False, neighbours=16),
}


def levels_of(context: int | str) -> list[int]:
    """The levels that a `context` setting leaves to choose from."""
    known = [0, *LEVELS]
    if isinstance(context, str) and context == "auto":
        return known
    if isinstance(context, Integral) and not isinstance(context, bool) and context in known:
        return [int(context)]
    raise LdtsaError(
        f"context is {context!r}; expected 'auto' or a level from 0 (none) to {known[-1]} (widest)."
    )


def guide_of(rings: Spectra, sharp: bool) -> np.ndarray:
    """(channels, bands) directions in which the scene varies most against its pixel-to-pixel noise.

    This is a minimum noise fraction transform, scaled so that adjacent pixels typically lie 1 apart.
    """
    size = rings.values.shape[1]
    steps = rings.steps.reshape(-1, size)
    spectra = np.vstack([rings.values, (rings.values[:, None] + rings.steps).reshape(-1, size)])
    spread = spectra.std(axis=0)
    units = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    spectra = (spectra - spectra.mean(axis=0)) * units
    signal = spectra.T @ spectra / len(spectra)
    steps = steps[steps.any(axis=1)] * units
    if not len(steps):
        # With no noise to go by, any difference is an edge.
        return linalg.eigh(signal)[1].T[::-1][:GUIDE_CHANNELS] * units * 1e3
    leading = (max(size - GUIDE_CHANNELS, 0), size - 1)
    weights = np.ones(len(steps))
    for _ in range(4 if sharp else 1):
        weighted = steps * np.sqrt(weights)[:, None]
        noise = weighted.T @ weighted / weights.sum()
        noise += np.eye(size) * 0.003 * np.trace(noise) / size
        ratios, vectors = linalg.eigh(signal, noise, subset_by_index=leading)
        # Steps across edges are signal. Counted as noise, they would hide those very edges.
        squares = ((steps @ vectors) ** 2).sum(axis=1)
        weights = (1 + squares / (2 * np.median(squares))) ** -2
    if sharp:
        vectors = vectors * np.sqrt(ratios.clip(0))
    typical = np.median(((steps @ vectors) ** 2).sum(axis=1))
    return vectors.T * units / np.sqrt(typical)
