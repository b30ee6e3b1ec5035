"""Spatial context: let similar neighbours weigh in on a pixel's class."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..kernels import buffers
from ..kernels.smoothing import Filter, Smoother
from .kernel import Projection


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
        self,
        guide: np.ndarray,
        features: np.ndarray,
        classify: Callable[[np.ndarray], np.ndarray],
        inner: tuple[slice, slice] = (slice(None), slice(None)),
    ) -> np.ndarray:
        """(class, y, x) probabilities of the `inner` part of (layer, y, x) float32 inputs.

        `classify` turns features into probabilities pixel by pixel. Nodata is NaN in every layer.
        """
        smoother = Smoother(self.filter, guide, np.isfinite(features[0]) & np.isfinite(guide[0]))
        found = smoother.smooth(classify(smoother.smooth(features)))[:, *inner]
        if self.sharpness != 1:
            found = np.divide(found, found.max(axis=0), out=buffers.empty(found.shape, np.float32))
            # The floor keeps the powers clear of slow subnormal numbers.
            np.maximum(found, np.float32(1e-30 ** (1 / max(self.sharpness, 1))), out=found)
            np.power(found, np.float32(self.sharpness), out=found)
            found /= found.sum(axis=0)
        return found
