"""Make a library's pure spectra look as they would in a scene: mixed with its ground, and in other light."""

from __future__ import annotations

import numpy as np

from .neighbourhoods import Neighbourhoods

_MIXTURES = 1000
#: A pixel takes the class of what covers at least this share of it.
_LEAST_COVER = 0.5
#: The standard deviation of the logarithm of brightness, from shade, slope and calibration.
_LIGHT = 0.25


def with_mixtures(
    table: Neighbourhoods, library: np.ndarray, ground: np.ndarray, seed: int
) -> Neighbourhoods:
    """A table of level 0 with mixtures of its `library` rows and some `ground` spectra of the scene."""
    random = np.random.default_rng(seed)
    # Each class is as likely, since a library often has many roofs and two waters.
    chances = 1 / np.bincount(table.codes[library])[table.codes[library]]
    chances /= chances.sum()
    drawn = random.choice(len(library), _MIXTURES, p=chances)
    rows = library[drawn]

    cover = random.uniform(_LEAST_COVER, 1, (_MIXTURES, 1))
    mixed = cover * table.levels[0].values[rows] + (1 - cover) * random.choice(ground, _MIXTURES)
    black = table.columns.transform(np.zeros((1, len(table.columns.centre))))
    lit = black + (mixed - black) * random.lognormal(0, _LIGHT, (_MIXTURES, 1))
    # Together, a spectrum's mixtures weigh about as much as it does.
    weights = table.field_weights[rows] / (_MIXTURES * chances[drawn])
    return table.extended(lit, table.codes[rows], weights)
