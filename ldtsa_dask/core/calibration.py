"""Make probabilities mean what they say."""

from __future__ import annotations

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

_LIMITS = (0.05, 20.0)


def sharpened(probabilities: np.ndarray, sharpness: float, axis: int = -1) -> np.ndarray:
    """Probabilities to a power, summing to one again. The likeliest class stays the likeliest."""
    return softmax(sharpness * np.log(np.maximum(probabilities, 1e-30)), axis=axis)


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


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 10) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, over equal bins."""
    which = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(which, confidence - correct, bins)).sum() / len(confidence))
