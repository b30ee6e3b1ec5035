"""Make probabilities mean what they say."""

from __future__ import annotations

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

_LIMITS = (0.05, 20.0)


def sharpened(probabilities: np.ndarray, sharpness: float) -> np.ndarray:
    """(n, classes) probabilities to a power, summing to one again. The likeliest class does not change."""
    return softmax(sharpness * np.log(np.maximum(probabilities, 1e-30)), axis=1)


def fit_sharpness(probabilities: np.ndarray, codes: np.ndarray) -> float:
    """The power at which the mean confidence of held-out (n, classes) probabilities equals their accuracy.

    One right and one wrong answer are added, since a few pixels without an error do not prove certainty.
    """
    accuracy = ((probabilities.argmax(axis=1) == codes).sum() + 1) / (len(codes) + 2)

    def excess(sharpness: float) -> float:
        return float(sharpened(probabilities, sharpness).max(axis=1).mean() - accuracy)

    low, high = _LIMITS
    if excess(low) >= 0:
        return low
    return high if excess(high) <= 0 else float(brentq(excess, low, high, rtol=1e-4))
