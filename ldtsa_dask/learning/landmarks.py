"""Fit a kernel machine with a squared hinge loss on a few chosen landmarks, or a linear classifier."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from ..kernels.compiling import compiled
from ..model.ensemble import LandmarkClassifier, similarities
from .neighbourhoods import Spectra

#: A pixel's cost follows the landmarks. More than these a class, or one for so many samples, gain nothing.
_A_CLASS = 8
_SAMPLES_EACH = 10
_FEWEST = 32
#: Landmarks are chosen among this many samples for each, for how well they explain at most this many.
_CANDIDATES_EACH = 4
_MOST_EXPLAINED = 4096
#: The machine is fitted to about this many scores, samples by classes, which bounds its memory.
_MOST_SCORES = 4_000_000
#: Beyond this many classes, the kernel is at least narrow enough to tell the nearest of them apart.
_MANY_CLASSES = 24
_ROUNDS = 12
#: The weight of the linear kernel beside the radial one.
_LINEAR = 0.3
#: Scores of about 0 to 1 times this give probabilities soft enough to be worth averaging.
_LOGITS = 5.0


@dataclass(frozen=True)
class LandmarkParams:
    """Settings of the kernel machine.

    Attributes
    ----------
    landmarks : the most that are chosen. With more classes than that, each class's mean is one.
    narrowness : the kernel's gamma times the mean squared distance between samples.
    ridge : the penalty on rough class scores.
    blend : how far each sample is replaced by the mean of its neighbours.
    """

    landmarks: int
    narrowness: float
    ridge: float
    blend: float = 0.0

    def fit(self, features: Spectra, codes: np.ndarray, weights: np.ndarray) -> LandmarkClassifier:
        """A classifier of centred float32 features into `codes`, which count from 0."""
        values = features.values
        depth = values.shape[1]
        spread = 2 * float(values.var(axis=0).sum()) or 1.0
        gamma = self.narrowness / spread
        means = class_means(values, codes, np.ones(len(codes))).astype(values.dtype)
        if len(codes) * len(means) > _MOST_SCORES:
            kept, weights = _drawn_by_weight(weights, _MOST_SCORES // len(means))
            features = features.take(kept)
            values = features.values
            codes = codes[kept]
        targets = codes[:, None] == np.arange(len(means))
        if len(means) > _MANY_CLASSES:
            gap = float(np.median(np.sort(cdist(means, means, "sqeuclidean"))[:, 1]))
            gamma = max(gamma, 1 / gap) if gap else gamma
        count = min(self.landmarks, max(_FEWEST, _A_CLASS * len(means), len(codes) // _SAMPLES_EACH))
        landmarks = means if len(means) > count else _choose(values, targets, gamma, count)
        linear_scale = np.float32(np.sqrt(_LINEAR / spread))

        def design(rows: np.ndarray) -> np.ndarray:
            ones = np.ones((len(rows), 1), rows.dtype)
            return np.hstack([similarities(rows, landmarks, gamma), rows * linear_scale, ones])

        rows = design(values).astype(np.float64)
        if self.blend and features.steps.size:
            around = design(features.neighbours.reshape(-1, depth)).reshape(len(values), -1, rows.shape[1])
            rows += self.blend * (around.mean(axis=1) - rows)
        exact = landmarks.astype(np.float64)
        roughness = similarities(exact, exact, gamma) + 1e-5 * np.eye(len(exact))
        penalty = self.ridge * linalg.block_diag(roughness, np.eye(depth), 1e-3)
        coefficients = _hinge(rows, targets, weights, penalty) * _LOGITS
        coefficients[len(landmarks) : -1] *= linear_scale
        return LandmarkClassifier(exact, gamma, coefficients)


@dataclass(frozen=True)
class LinearParams:
    """Linear discriminant analysis, whose cost grows least with the classes."""

    shrinkage: float = 0.01

    def fit(self, features: Spectra, codes: np.ndarray, weights: np.ndarray) -> LandmarkClassifier:
        values = features.values.astype(np.float64)
        depth = values.shape[1]
        means = class_means(values, codes, weights)
        gaps = values - means[codes]
        within = (gaps.T * weights) @ gaps / len(gaps)
        # The second term stands in where the classes have no spread.
        floor = self.shrinkage * np.trace(within) + 1e-6 * values.var(axis=0).sum()
        slopes = linalg.solve(within + np.eye(depth) * (floor / depth or 1), means.T, assume_a="pos")
        intercepts = -0.5 * (means * slopes.T).sum(axis=1)
        return LandmarkClassifier(np.empty((0, depth)), 0.0, np.vstack([slopes, intercepts]))


def class_means(values: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(classes, depth) weighted means."""
    sums = [np.bincount(codes, weights * column) for column in values.T]
    return np.column_stack(sums) / np.bincount(codes, weights)[:, None]


def _drawn_by_weight(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """About `count` samples, and weights that make up for the others. A rare class's heavy ones stay."""
    chances = np.minimum(weights * count / weights.sum(), 1)
    kept = np.flatnonzero(np.random.default_rng(0).random(len(weights)) < chances)
    return kept, weights[kept] / chances[kept]


def _choose(values: np.ndarray, targets: np.ndarray, gamma: float, count: int) -> np.ndarray:
    """Forward selection: each landmark is the sample whose kernel explains most of what is left."""
    if len(values) <= count:
        return values
    # Taking the classes in turn keeps rare ones among the candidates.
    shuffled = np.random.default_rng(0).permutation(len(values))
    turns = (targets[shuffled].cumsum(axis=0) * targets[shuffled]).sum(axis=1)
    order = shuffled[np.argsort(turns, kind="stable")][:_MOST_EXPLAINED]
    candidates = np.unique(values[order[: max(_CANDIDATES_EACH * count, 256)]], axis=0)
    if len(candidates) <= count:
        return candidates
    columns = similarities(values[order], candidates, gamma)
    columns -= columns.mean(axis=0)
    exact = candidates.astype(np.float64)
    gram = columns.T @ columns + 0.01 * similarities(exact, exact, gamma)
    # Without a ridge, the gap between two near twins looks useful, and its rounding wrecks later steps.
    gram += 1e-4 * gram.diagonal().max() * np.eye(len(gram))
    gains = (targets[order].T.astype(np.float32) @ columns).astype(np.float64)
    chosen = np.empty(count, np.intp)
    _select(gram, gains, chosen)
    return candidates[chosen]


@compiled
def _select(gram: np.ndarray, gains: np.ndarray, chosen: np.ndarray) -> None:
    """A Cholesky factorisation that pivots on the largest of the (classes, candidates) gains."""
    size = len(gram)
    unexplained = np.empty(size)
    for k in range(size):
        unexplained[k] = gram[k, k]
    basis = np.zeros((len(chosen), size))
    for n in range(len(chosen)):
        merits = np.zeros(size)
        for row in gains:
            for k in range(size):
                merits[k] += row[k] * row[k] / unexplained[k]
        best = merits.argmax()
        length = np.sqrt(unexplained[best])
        vector = basis[n]
        for k in range(size):
            vector[k] = gram[best, k] / length
        for earlier in basis[:n]:
            overlap = earlier[best] / length
            for k in range(size):
                vector[k] -= overlap * earlier[k]
        for row in gains:
            share = row[best] / length
            for k in range(size):
                row[k] -= share * vector[k]
        for k in range(size):
            unexplained[k] -= vector[k] * vector[k]
        unexplained[best] = np.inf
        chosen[n] = best


def _hinge(rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Ridge regression, repeated with momentum on targets that let scores beyond 0 or 1 stand."""
    weighted = rows.T * weights
    hat = linalg.inv(weighted @ rows + penalty, check_finite=False) @ weighted
    lowest = np.where(targets, 1.0, -np.inf)
    highest = np.where(targets, np.inf, 0.0)
    current = previous = hat @ targets
    for n in range(_ROUNDS):
        scores = rows @ (current + n / (n + 3) * (current - previous))
        previous = current
        current = hat @ np.minimum(np.maximum(scores, lowest), highest)
    return current
