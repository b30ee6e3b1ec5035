"""Accuracy measures of a confusion matrix, whose rows are true classes and whose columns are mapped ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

#: Standard errors in half a 95% confidence interval.
Z_95 = 1.959963984540054
#: A point tells of a class's omissions if it stands for this share of the most ground that any does.
_TELLING = 0.25
_NEARLY_ALL = 0.99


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


def adjusted(matrix: np.ndarray, mapped: np.ndarray, unknown: int | None = None) -> Adjusted:
    """The stratified estimators of Olofsson et al. (2014), with the map's classes as strata.

    Parameters
    ----------
    matrix : ndarray of shape (classes, classes)
        Sample counts.
    mapped : ndarray of shape (classes,)
        The area of each class on the map, in any unit. It must be 0 where a class has no sample.
    unknown : int, optional
        The position of a stratum that is no real class. Its own estimates are NaN.
    """
    sizes = matrix.sum(axis=0)
    real = np.arange(len(matrix)) != unknown
    shares = matrix / np.maximum(sizes, 1)
    spread = _variances_of_shares(shares, sizes, mapped, real)
    cells = shares * mapped
    variances = spread * mapped**2
    right = np.diag(variances)
    missed = variances.sum(axis=1) - right

    overall = np.trace(cells) / mapped.sum()
    overall_margin = Z_95 * np.sqrt(right.sum()) / mapped.sum()
    area = np.where(real, cells.sum(axis=1), np.nan)
    area_margin = np.where(real, Z_95 * np.sqrt(right + missed), np.nan)
    found = ratio(np.diag(cells), area)
    found_margin = Z_95 * ratio(np.sqrt((1 - found) ** 2 * right + found**2 * missed), area)
    # Near 100% that linear approximation overshoots what the omitted area could cost.
    omitted = Z_95 * np.sqrt(missed)
    found_margin = np.where(found > _NEARLY_ALL, ratio(omitted, area + omitted), found_margin)
    sampled = real & (sizes > 0)
    return Adjusted(
        Estimate(overall, overall_margin),
        Estimate(area, area_margin),
        Estimate(found, found_margin),
        Estimate(
            np.where(sampled, users(matrix), np.nan),
            np.where(sampled, Z_95 * np.sqrt(np.diag(spread)), np.nan),
        ),
    )


def _variances_of_shares(
    shares: np.ndarray, sizes: np.ndarray, mapped: np.ndarray, real: np.ndarray
) -> np.ndarray:
    """The variance of each true class's share (rows) in each stratum (columns).

    The usual estimate is 0 for a share of 0 or 1, however few the samples. Where that would leave a figure
    without a margin, the variance is that which gives the margin of Wilson's interval.
    """
    variances = shares * (1 - shares) / np.maximum(sizes - 1, 1)
    floor = np.where(sizes > 0, (Z_95 / (sizes + Z_95**2)) ** 2, 0)
    diagonal = np.eye(len(shares), dtype=bool)
    certain = (shares == 1) | (diagonal & (shares == 0))
    variances = np.where(certain, floor, variances)
    # A class that was never seen in another stratum may still be there. The other classes share that doubt.
    # Points in a small stratum, which each stand for little ground, do not lift it.
    weights = np.where(diagonal, 0, mapped / np.maximum(sizes, 1))
    telling = weights > _TELLING * weights.max(axis=1, keepdims=True)
    never_missed = ~(telling & (shares > 0)).any(axis=1, keepdims=True)
    others = max(real.sum() - 1, 1)
    variances = np.where(never_missed & ~diagonal & (shares == 0), floor / others, variances)
    return np.where(real[:, None], variances, 0)
