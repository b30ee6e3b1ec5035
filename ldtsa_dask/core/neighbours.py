"""Exact nearest neighbours within and outside each sample's class."""

import numpy as np
from scipy.spatial.distance import cdist


def neighbours(X: np.ndarray, codes: np.ndarray, n_same: int, n_other: int) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers (n, n_same) and (n, n_other), nearest first, padded with -1."""
    same, other = np.full((len(X), n_same), -1), np.full((len(X), n_other), -1)
    for start in range(0, len(X), 256):
        rows = np.arange(start, min(start + 256, len(X)))
        distances = cdist(X[rows], X, "sqeuclidean")
        distances[rows - start, rows] = np.inf
        alike = codes[rows, None] == codes
        for found, wanted in ((same, alike), (other, ~alike)):
            masked = np.where(wanted, distances, np.inf)
            order = np.argsort(masked, axis=1, kind="stable")[:, : found.shape[1]]
            found[rows, : order.shape[1]] = np.where(np.take_along_axis(masked, order, 1) < np.inf, order, -1)
    return same, other
