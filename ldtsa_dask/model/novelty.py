"""How unlike all training spectra a pixel is.

Novelty is the distance to the nearest prototype of a class, in a unit that the fit sets: at least 95% of the
labels of held-out fields lie within 1. So the scale means the same for every model.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .projection import Projection

#: Beyond this novelty a pixel is unknown.
UNKNOWN_ABOVE = 2.0


@dataclass(frozen=True, eq=False)
class Novelty:
    """Prototypes of the training pixels, and the space that they lie in.

    A projection is blind to what it drops, such as haze or an offset. So the last coordinate is the
    residual: the length of `(spectrum - centre) * units` that the first `explained` features leave over.

    Attributes
    ----------
    features : gives all coordinates but the last.
    prototypes : (m, features + 1)
    radii : (m,) the distance from each at which novelty is 1.
    """

    features: Projection
    units: np.ndarray
    explained: int
    prototypes: np.ndarray
    radii: np.ndarray

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        """(n, features + 1) places of (n, bands) spectra."""
        features = self.features.transform(X)
        energy = (((X - self.features.centre) * self.units) ** 2).sum(axis=1)
        residual = energy - (features[:, : self.explained] ** 2).sum(axis=1)
        return np.column_stack([features, np.sqrt(residual.clip(0))])

    def distance_matrix(self) -> np.ndarray:
        """What takes [coordinates, 1, their squared length] to the squared novelty from each prototype."""
        lengths = (self.prototypes**2).sum(axis=1)
        terms = np.column_stack([-2 * self.prototypes, lengths, np.ones(len(lengths))])
        return terms / self.radii[:, None] ** 2

    def measure(self, X: np.ndarray) -> np.ndarray:
        """The novelty of (n, bands) spectra."""
        places = self.coordinates(X)
        terms = np.column_stack([places, np.ones(len(X)), (places**2).sum(axis=1)])
        return np.sqrt((terms @ self.distance_matrix().T).min(axis=1).clip(0))


def with_surroundings(own: np.ndarray, smoothed: np.ndarray) -> np.ndarray:
    """The novelty of pixels with context: the geometric mean of their own and that of their smoothed values.

    A pixel's own spectrum alone makes it unknown, so that it can be kept out of the smoothing beforehand.
    """
    combined = np.minimum(np.sqrt(own * smoothed), UNKNOWN_ABOVE)
    return np.where(own > UNKNOWN_ABOVE, own, combined)
