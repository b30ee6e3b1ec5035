"""Make probabilities mean what they say, near the labels and far from them."""

from __future__ import annotations

import numpy as np
from scipy.optimize import brentq

from ..kernels.scoring import NOVELTY_RANGE
from ..model.model import Calibration

_LIMITS = (0.02, 20.0)
#: How fast sharpness may fall with novelty. It always does, since no label shows what lies beyond them all.
_DECAYS = (0.5, 1.0, 1.5)


def calibrated(probabilities: np.ndarray, powers: np.ndarray | float) -> np.ndarray:
    """(n, classes) probabilities to a power, summing to one again. The likeliest class does not change."""
    odds = np.exp(np.maximum(_log_odds(probabilities) * np.reshape(powers, (-1, 1)), -60))
    return odds / odds.sum(axis=1, keepdims=True)


def brier(probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> float:
    """The weighted mean squared error of (n, classes) probabilities."""
    squares = (probabilities**2).sum(axis=1) - 2 * probabilities[np.arange(len(codes)), codes] + 1
    return float(np.average(squares, weights=weights))


def fit_sharpness(
    probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray, factors: np.ndarray | float = 1.0
) -> float:
    """The power, times each pixel's factor, at which mean confidence equals accuracy.

    One right and one wrong answer are added, since a few pixels without an error do not prove certainty.
    """
    right = np.average(probabilities.argmax(axis=1) == codes, weights=weights)
    accuracy = (right * len(codes) + 1) / (len(codes) + 2)
    logits = _log_odds(probabilities) * np.reshape(factors, (-1, 1)).astype(np.float32)

    def excess(log_sharpness: float) -> float:
        confidence = 1 / np.exp(np.maximum(logits * np.float32(np.exp(log_sharpness)), -60)).sum(axis=1)
        return float(np.average(confidence, weights=weights) - accuracy)

    low, high = np.log(_LIMITS)
    if excess(low) >= 0:
        return _LIMITS[0]
    if excess(high) <= 0:
        return _LIMITS[1]
    return float(np.exp(brentq(excess, low, high, xtol=1e-3)))


def fit_calibration(
    probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray, novelty: np.ndarray
) -> Calibration:
    """The calibration of held-out pixels that gives them the lowest Brier score."""
    choices = []
    for decay in _DECAYS:
        factors = novelty.clip(*NOVELTY_RANGE) ** -decay
        sharpness = fit_sharpness(probabilities, codes, weights, factors)
        score = brier(calibrated(probabilities, sharpness * factors), codes, weights)
        choices.append((score, sharpness, decay))
    _, sharpness, decay = min(choices)
    return Calibration(sharpness, decay)


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Against the likeliest class. The floor is the compiled kernel's."""
    logs = np.log(np.maximum(probabilities, 2.0**-60), dtype=np.float32)
    return logs - logs.max(axis=1, keepdims=True)
