"""Accuracy measures of a confusion matrix, whose rows are true classes and whose columns are mapped ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

#: Standard errors in half a 95% confidence interval.
Z_95 = 1.959963984540054


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """A quotient that is NaN where there is nothing to divide by."""
    return part / np.where(whole > 0, whole, np.nan)


def producers(matrix: np.ndarray) -> np.ndarray:
    """The share of each true class that is mapped as such."""
    return ratio(np.diag(matrix), matrix.sum(axis=1))


def users(matrix: np.ndarray) -> np.ndarray:
    """The share of each mapped class that truly is such."""
    return ratio(np.diag(matrix), matrix.sum(axis=0))


def kappa(matrix: np.ndarray) -> float:
    """Cohen's kappa; NaN if labels and map hold one and the same class."""
    shares = matrix / matrix.sum()
    chance = shares.sum(axis=0) @ shares.sum(axis=1)
    return float(ratio(np.trace(shares) - chance, 1 - chance))


class Estimate(NamedTuple):
    """Values, and half the width of their 95% confidence intervals."""

    value: np.ndarray
    margin: np.ndarray


class Adjusted(NamedTuple):
    """Estimates for the whole map: its overall accuracy, and the rest for each class."""

    overall: Estimate
    area: Estimate
    producers: Estimate
    users: Estimate


def adjusted(matrix: np.ndarray, mapped: np.ndarray) -> Adjusted:
    """The stratified estimators of Olofsson et al. (2014), with the map's classes as strata.

    Parameters
    ----------
    matrix : ndarray of shape (classes, classes)
        Sample counts. A stratum with one sample has no variance, which makes margins NaN.
    mapped : ndarray of shape (classes,)
        The area of each class on the map, in any unit. It must be 0 where a class has no sample.
    """
    sizes = matrix.sum(axis=0)
    shares = matrix / np.maximum(sizes, 1)
    spread = np.where(mapped > 0, ratio(shares * (1 - shares), sizes - 1), 0)
    cells, variances = shares * mapped, spread * mapped**2
    area, right = cells.sum(axis=1), np.diag(variances)
    found = ratio(np.diag(cells), area)
    missed = np.where(np.eye(len(matrix), dtype=bool), 0, variances).sum(axis=1)
    return Adjusted(
        Estimate(np.trace(cells) / mapped.sum(), Z_95 * np.sqrt(right.sum()) / mapped.sum()),
        Estimate(area, Z_95 * np.sqrt(variances.sum(axis=1))),
        Estimate(found, Z_95 * ratio(np.sqrt((1 - found) ** 2 * right + found**2 * missed), area)),
        Estimate(users(matrix), Z_95 * np.sqrt(np.where(sizes > 0, np.diag(spread), np.nan))),
    )
