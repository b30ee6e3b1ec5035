"""The alignment blocks of each sample's patch."""

from __future__ import annotations

import numpy as np

from .neighbours import neighbours
from .projection import Blocks, Scaling


def blocks_of(
    X: np.ndarray, y: np.ndarray, scaling: Scaling, n_same: int, n_other: int, tangent_dim: int
) -> Blocks:
    """The blocks of a whole (n, bands) table, computed in this thread."""
    Z = (X[:, scaling.usable] - scaling.mean[scaling.usable]) * scaling.weights
    same, other = neighbours(Z, np.unique(y, return_inverse=True)[1], n_same, n_other)

    def spread(found: np.ndarray) -> np.ndarray:
        total = np.zeros((Z.shape[1],) * 2)
        root = np.sqrt(np.maximum((found >= 0).sum(1), 1))
        for column in found.T:
            steps = (Z[column] - Z) * ((column >= 0) / root)[:, None]
            total += steps.T @ steps
        return total

    tangent = np.zeros((Z.shape[1],) * 2)
    counts = (same >= 0).sum(1)
    for k in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == k)
        P = Z[np.column_stack([rows, same[rows, :k]])]
        P -= P.mean(1, keepdims=True)
        V = np.linalg.eigh(P @ P.mT)[1][:, :, : k + 1 - min(tangent_dim, k - 1)]
        R = (V.mT @ P).reshape(-1, Z.shape[1])
        tangent += R.T @ R / k
    return Blocks(tangent / len(Z), spread(same) / len(Z), spread(other) / len(Z))
