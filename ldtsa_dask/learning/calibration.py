"""Make probabilities mean what they say, near the labels and far from them."""

from __future__ import annotations

import numpy as np
from scipy.optimize import brentq

from ..kernels.scoring import NOVELTY_RANGE
from ..model.model import Calibration

_LIMITS = (0.02, 20.0)
#: How fast sharpness may fall with novelty. It always does, since no label shows what lies beyond them all.
_DECAYS = (0.5, 1.0, 1.5)
#: What suits most scenes. It counts as much as this many held-out fields, a few of which are a poor guide.
USUAL = Calibration(1.15, 0.5)
_USUAL_FIELDS = 10


def calibrated(probabilities: np.ndarray, powers: np.ndarray | float) -> np.ndarray:
    """(n, classes) probabilities to a power, summing to one again. The likeliest class does not change."""
    odds = np.exp(np.maximum(_log_odds(probabilities) * np.reshape(powers, (-1, 1)), -60))
    return odds / odds.sum(axis=1, keepdims=True)


def powers_of(calibration: Calibration, novelty: np.ndarray) -> np.ndarray:
    """The power that a calibration gives each pixel, by its novelty."""
    return calibration.sharpness * novelty.clip(*NOVELTY_RANGE) ** -calibration.decay


def brier(probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> float:
    """The weighted mean squared error of (n, classes) probabilities."""
    squares = (probabilities**2).sum(axis=1) - 2 * probabilities[np.arange(len(codes)), codes] + 1
    return float(np.average(squares, weights=weights))


def likely_accuracy(probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> float:
    """The weighted accuracy with a right and a wrong answer added, since a few pixels prove no certainty."""
    right = np.average(probabilities.argmax(axis=1) == codes, weights=weights)
    return float(right * len(codes) + 1) / (len(codes) + 2)


def fit_sharpness(
    probabilities: np.ndarray, accuracy: float, weights: np.ndarray, factors: np.ndarray | float = 1.0
) -> float:
    """The power, times each pixel's factor, at which the weighted mean confidence equals an accuracy."""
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
    probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray, novelty: np.ndarray, groups: np.ndarray
) -> Calibration:
    """The calibration of held-out pixels with the lowest Brier score, drawn towards the usual one."""
    usual = calibrated(probabilities, powers_of(USUAL, novelty)).max(axis=1)
    by_field = np.bincount(np.unique(groups, return_inverse=True)[1], weights)
    fields = by_field.sum() ** 2 / (by_field**2).sum()  # Kish's number: unequal fields are worth fewer
    accuracies = likely_accuracy(probabilities, codes, weights), np.average(usual, weights=weights)
    accuracy = float(np.average(accuracies, weights=(fields, _USUAL_FIELDS)))
    choices = []
    for decay in _DECAYS:
        factors = powers_of(Calibration(1.0, decay), novelty)
        sharpness = fit_sharpness(probabilities, accuracy, weights, factors)
        score = brier(calibrated(probabilities, sharpness * factors), codes, weights)
        choices.append((score, sharpness, decay))
    _, sharpness, decay = min(choices)
    return Calibration(sharpness, decay)


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Against the likeliest class. The floor is the compiled kernel's."""
    logs = np.log(np.maximum(probabilities, 2.0**-60), dtype=np.float32)
    return logs - logs.max(axis=1, keepdims=True)
