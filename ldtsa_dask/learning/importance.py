"""Which bands and components tell the classes apart."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from ..model.model import Importance
from .landmarks import class_means
from .neighbourhoods import Neighbourhoods

_LEAST_SHRINKAGE = 0.1


def importance_of(table: Neighbourhoods, spectra: np.ndarray, components: np.ndarray) -> Importance:
    """Shares of the Mahalanobis distance between the classes' means, from the table's spectra and components.

    A band's share is its correlation-adjusted t-score (Zuber and Strimmer, 2009), squared: like bands divide
    their common part evenly. A component's share is what it adds to those before it.
    """
    weights = table.weights(0)
    means, correlations = _standardised_classes(spectra, table.codes, weights)
    values, vectors = linalg.eigh(correlations)
    scores = (means @ vectors / np.sqrt(values)) @ vectors.T

    means, correlations = _standardised_classes(components, table.codes, weights)
    added = linalg.solve_triangular(linalg.cholesky(correlations, lower=True), means.T, lower=True).T
    return Importance(_shares(scores, table.codes), _shares(added, table.codes), spectra.std(axis=0))


def _standardised_classes(
    values: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The centred class means in units of the spread within classes, and the shrunk correlations there."""
    means = class_means(values, codes, weights)
    gaps = values - means[codes]
    within = (gaps.T * weights) @ gaps / len(gaps)
    spread = np.sqrt(within.diagonal() + 1e-6 * values.var(axis=0))
    units = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    # With few samples, directions in which they happen to have no spread would pass for telling.
    shrinkage = max(_LEAST_SHRINKAGE, len(units) / (len(units) + len(gaps)))
    correlations = (1 - shrinkage) * within * np.outer(units, units) + shrinkage * np.eye(len(units))
    return (means - means.mean(axis=0)) * units, correlations


def _shares(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each column's share of the squared (class, column) scores, beyond what chance gives any column."""
    squares = (scores**2).sum(axis=0)
    chance = (1 / np.bincount(codes)).sum() * (1 - 1 / len(scores))
    beyond = (squares - chance).clip(0)
    if not beyond.any():
        beyond = squares if squares.any() else np.ones(len(squares))
    return beyond / beyond.sum()
