"""Spatial context: let similar neighbours weigh in on a pixel's class."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .kernel import Projection
from .smoothing import Filter, Smoother


@dataclass(frozen=True, eq=False)
class Context:
    """Smooth the features, classify them, and smooth the probabilities with the same weights.

    Attributes
    ----------
    guide : gives the image whose edges stop the filter. Its scale is fixed by the fit, so tiles agree.
    sharpness : the power that calibrates the smoothed probabilities.
    """

    guide: Projection
    filter: Filter
    sharpness: float

    @property
    def halo(self) -> int:
        """How far a pixel's result reaches. Beyond a block's edge is the same as nodata."""
        return 2 * self.filter.reach

    def probabilities(
        self, guide: np.ndarray, features: np.ndarray, classify: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """(class, y, x) probabilities from (layer, y, x) float32 inputs.

        `classify` turns features into probabilities pixel by pixel. NaN is nodata throughout.
        """
        valid = np.isfinite(features).all(axis=0) & np.isfinite(guide).all(axis=0)
        smoother = Smoother(self.filter, guide, valid)
        found = smoother.smooth(classify(smoother.smooth(features)))
        if self.sharpness != 1:
            found /= found.max(axis=0)
            # The floor keeps the powers clear of slow subnormal numbers.
            np.maximum(found, np.float32(1e-30 ** (1 / max(self.sharpness, 1))), out=found)
            np.power(found, np.float32(self.sharpness), out=found)
            found /= found.sum(axis=0)
        return found
