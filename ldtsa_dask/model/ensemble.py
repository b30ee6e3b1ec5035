"""The built-in classifier: a weighted mean of a few members, whose cost for a pixel the labels cannot raise.

Each `predict_proba` is the plain NumPy meaning of what the compiled kernel does.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .projection import Projection


def similarities(features: np.ndarray, landmarks: np.ndarray, gamma: float) -> np.ndarray:
    """(n, m) values of `exp(-gamma |feature - landmark|^2)`, in the dtype of the two."""
    exponents = features @ (2 * gamma * landmarks.T)
    exponents -= gamma * (features**2).sum(axis=1, keepdims=True)
    exponents -= gamma * (landmarks**2).sum(axis=1)
    # The floor keeps products clear of slow subnormal numbers.
    exponents.clip(-30, 0, out=exponents)
    return np.exp(exponents, out=exponents)


@dataclass(frozen=True, eq=False)
class LandmarkClassifier:
    """A kernel machine on `landmarks` (m, d), with `weights` (m + d + 1, classes). With none, it is linear.

    The probabilities of features `z` are `softmax([exp(-gamma |z - landmarks|^2), z, 1] @ weights)`.
    """

    landmarks: np.ndarray
    gamma: float
    weights: np.ndarray

    @property
    def classes(self) -> int:
        return self.weights.shape[1]

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        count = len(self.landmarks)
        weights = self.weights.astype(features.dtype)
        scores = similarities(features, self.landmarks.astype(features.dtype), self.gamma) @ weights[:count]
        scores += features @ weights[count:-1] + weights[-1]
        odds = np.exp((scores - scores.max(axis=1, keepdims=True)).clip(-40))
        return odds / odds.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Forest:
    """Small decision trees. Pixels start in leaf 0, and split n moves some of a leaf's to leaf n + 1.

    Attributes
    ----------
    rows, thresholds, leaves : (trees, splits). A pixel in that leaf moves if that feature is greater.
    shares : (trees, classes, splits + 1) each leaf's probabilities.
    """

    rows: np.ndarray
    thresholds: np.ndarray
    leaves: np.ndarray
    shares: np.ndarray

    @property
    def classes(self) -> int:
        return self.shares.shape[1]

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        trees, splits = self.rows.shape
        by_row = np.ascontiguousarray(features.T)
        leaf = np.zeros((trees, len(features)), np.intp)
        for split in range(splits):
            greater = by_row[self.rows[:, split]] > self.thresholds[:, split, None]
            leaf[greater & (leaf == self.leaves[:, split, None])] = split + 1
        return self.shares.transpose(0, 2, 1)[np.arange(trees)[:, None], leaf].mean(axis=0)


@dataclass(frozen=True, eq=False)
class Member:
    """A classifier, the features that it takes, and its share of the probabilities."""

    features: Projection
    classifier: LandmarkClassifier | Forest
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Members on the same input, of which at most one is a forest."""

    members: tuple[Member, ...]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        found = [member.classifier.predict_proba(member.features.transform(X)) for member in self.members]
        return np.tensordot([member.weight for member in self.members], found, 1)
