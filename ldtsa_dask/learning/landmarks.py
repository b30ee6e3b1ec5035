"""Fit the built-in classifier: a kernel machine with a squared hinge loss, on a few chosen landmarks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from ..model.kernel import Head
from .neighbourhoods import Table

#: The most landmarks, unless there are more classes: then each class's mean is one.
LANDMARKS = 128
#: Landmarks are chosen among this many samples, for how well they explain this many.
_CANDIDATES, _WITNESSES = 512, 4096
#: Beyond this many classes, the kernel is at least narrow enough to tell the nearest of them apart.
_CROWD = 24
_BALANCE = 0.5
_ROUNDS = 20
_LINEAR = 0.3
#: Scores of about 0 to 1 times this give probabilities soft enough to be worth smoothing.
_LOGITS = 5.0


@dataclass(frozen=True)
class Shape:
    """Settings of the built-in classifier.

    Attributes
    ----------
    narrowness : the kernel's gamma times the mean squared distance between samples.
    ridge : the penalty on rough class scores.
    blend : how far each sample is replaced by the mean of its neighbours.
    growth : the penalty on scores that vary among a sample's neighbours, which lends them its label.
    """

    narrowness: float
    ridge: float
    blend: float = 0.0
    growth: float = 0.0


def fit_head(table: Table, codes: np.ndarray, shape: Shape) -> Head:
    """A classifier of centred features into `codes`, which count from 0, not yet calibrated."""
    Z = table.values
    spread = 2 * float(Z.var(axis=0).sum()) or 1.0
    gamma, targets = shape.narrowness / spread, codes[:, None] == np.arange(codes.max() + 1)
    counts = targets.sum(axis=0)
    means = (targets.T @ Z / counts[:, None]).astype(Z.dtype)
    if len(means) > _CROWD and (gap := np.median(np.sort(cdist(means, means, "sqeuclidean"))[:, 1])):
        gamma = max(gamma, 1 / float(gap))
    landmarks = means if len(means) > LANDMARKS else _choose(Z, targets, gamma)
    # Label counts say little about area, so a class of a few points must not be drowned by polygons.
    shares = counts[codes] ** -_BALANCE
    shares /= shares.mean()

    def design(rows: np.ndarray) -> np.ndarray:
        linear = rows * np.float32(np.sqrt(_LINEAR / spread))
        return np.hstack([_kernel(rows, landmarks, gamma), linear, np.ones((len(rows), 1), rows.dtype)])

    exact = landmarks.astype(np.float64)
    roughness = _kernel(exact, exact, gamma) + 1e-5 * np.eye(len(exact))
    penalty = shape.ridge * linalg.block_diag(roughness, np.eye(Z.shape[1]), 1e-3)
    rows = design(Z).astype(np.float64)
    if (count := table.neighbours.shape[1]) and (shape.blend or shape.growth):
        around = design(table.neighbours.reshape(-1, Z.shape[1])).reshape(len(Z), count, -1)
        mean = around.mean(axis=1)
        rows += shape.blend * (mean - rows)
        if shape.growth:
            gaps = (around - mean[:, None]).reshape(-1, rows.shape[1]).astype(np.float64)
            penalty += shape.growth / count * gaps.T @ gaps
    weights = _hinge(rows, targets, shares, penalty) * _LOGITS
    weights[len(landmarks) : -1] *= np.sqrt(_LINEAR / spread)
    return Head(exact, gamma, weights)


def _kernel(rows: np.ndarray, landmarks: np.ndarray, gamma: float) -> np.ndarray:
    exponents = rows @ (2 * gamma * landmarks.T)
    exponents -= gamma * (rows**2).sum(axis=1, keepdims=True)
    exponents -= gamma * (landmarks**2).sum(axis=1)
    # The floor keeps products clear of slow subnormal numbers.
    return np.exp(exponents.clip(-30, 0, out=exponents), out=exponents)


def _choose(Z: np.ndarray, targets: np.ndarray, gamma: float) -> np.ndarray:
    """Forward selection: each landmark is the sample whose kernel explains most of what is left."""
    if len(Z) <= LANDMARKS:
        return Z
    # Taking the classes in turn keeps rare ones among the candidates.
    shuffled = np.random.default_rng(0).permutation(len(Z))
    turns = (targets[shuffled].cumsum(axis=0) * targets[shuffled]).sum(axis=1)
    order = shuffled[np.argsort(turns, kind="stable")][:_WITNESSES]
    candidates = np.unique(Z[order[:_CANDIDATES]], axis=0)
    if len(candidates) <= LANDMARKS:
        return candidates
    columns, exact = _kernel(Z[order], candidates, gamma), candidates.astype(np.float64)
    columns -= columns.mean(axis=0)
    gram = columns.T @ columns + 0.01 * _kernel(exact, exact, gamma)
    # Without a ridge, the gap between two near twins looks useful, and its rounding wrecks later steps.
    gram += 1e-4 * gram.diagonal().max() * np.eye(len(gram))
    gains = (columns.T @ targets[order].astype(np.float32)).astype(np.float64)
    left, basis = gram.diagonal().copy(), np.zeros((LANDMARKS, len(candidates)))
    chosen = []
    for n in range(LANDMARKS):
        best = (np.einsum("ij,ij->i", gains, gains) / left).argmax()
        length = np.sqrt(left[best])
        basis[n] = (gram[best] - basis[:n, best] @ basis[:n]) / length
        gains -= basis[n, :, None] * (gains[best] / length)
        left -= basis[n] ** 2
        left[best] = np.inf
        chosen.append(best)
    return candidates[chosen]


def _hinge(rows: np.ndarray, targets: np.ndarray, shares: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Ridge regression, repeated with momentum on targets that let scores beyond 0 or 1 stand."""
    weighted = rows.T * shares
    hat = linalg.inv(weighted @ rows + penalty, check_finite=False) @ weighted
    weights = previous = hat @ targets
    for n in range(_ROUNDS):
        scores = rows @ (weights + n / (n + 3) * (weights - previous))
        previous, weights = weights, hat @ np.where(targets, np.maximum(scores, 1), np.minimum(scores, 0))
    return weights
