"""Fit a reducer to the tables of one fold, many times over, sharing what the recipes have in common."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from ..ldtsa.alignment import blocks_of
from ..ldtsa.solve import Blocks, Scaling, solve
from .neighbourhoods import Table

#: Smoothing commutes with these, so they can be fitted to smoothed spectra and run in the compiled kernel.
LINEAR = (PCA, LinearDiscriminantAnalysis)
#: At a level above 0, the raw ring's weight beside the smoothed neighbours'.
_RAW_RING = 0.2

Reduce = Callable[[np.ndarray], np.ndarray]


def ring_of(tables: dict[int, Table], level: int) -> np.ndarray:
    """The (bands, bands) ring block at a level: how spectra vary among pixels that mostly share a class."""
    if level == 0:
        return tables[0].scatter
    variances = tables[0].values.var(axis=0, dtype=np.float64)

    def unit(scatter: np.ndarray) -> np.ndarray:
        return scatter / ((scatter.diagonal()[variances > 0] / variances[variances > 0]).sum() or 1)

    return unit(tables[level].scatter) + _RAW_RING * unit(tables[0].scatter)


def matrix_of(fitted: Any, centre: np.ndarray) -> np.ndarray:
    """The (components, bands) matrix of a fitted linear transformer."""
    images = np.asarray(fitted.transform(np.vstack([centre, centre + np.eye(len(centre))])))
    return (images[1:] - images[0]).T


def linear(matrix: np.ndarray) -> Reduce:
    """A matrix as a function of centred spectra."""
    columns = np.ascontiguousarray(matrix.T, np.float32)
    return lambda spectra: spectra @ columns


class Alignments:
    """LDTSA on the `rows` of some tables. `parameters` are those of the estimator."""

    def __init__(
        self, parameters: dict[str, Any], tables: dict[int, Table], rows: np.ndarray, codes: np.ndarray
    ) -> None:
        # A held-out pixel's ring has no label, yet it would teach the fit to cancel that pixel's noise.
        self.tables = {level: table.take(rows) for level, table in tables.items()}
        self.parameters, self.codes = parameters, codes
        self.blocks: dict[int, tuple[Blocks, Scaling]] = {}

    def __call__(self, level: int, changes: dict[str, Any]) -> Reduce:
        given = self.parameters | changes
        if level not in self.blocks:
            X = self.tables[level].values.astype(np.float64)
            scaling = Scaling.of(X, given["standardize"])
            sizes = given["n_same"], given["n_other"], given["tangent_dim"]
            self.blocks[level] = blocks_of(X, self.codes, scaling, *sizes), scaling
        names = ("n_components", "compactness", "shrinkage", "solver", "margin", "ring_weight")
        options = {name: given[name] for name in names}
        blocks, scaling = self.blocks[level]
        return linear(solve(blocks, scaling, ring=ring_of(self.tables, level), **options)[0])


class Transformers:
    """A scikit-learn reducer on the `rows` of some tables, whose spectra lack their `centre`.

    One that is not `LINEAR` is fitted to raw spectra. Its features of smoothed spectra then stand in for
    its smoothed features, which could only be had by reading the scene again for each fold.
    """

    def __init__(
        self, reducer: Any, centre: np.ndarray, tables: dict[int, Table], rows: np.ndarray, codes: np.ndarray
    ) -> None:
        self.reducer, self.centre, self.tables, self.rows, self.codes = reducer, centre, tables, rows, codes
        self.fitted: dict[int, Any] = {}

    def __call__(self, level: int, changes: dict[str, Any]) -> Reduce:
        is_linear = isinstance(self.reducer, LINEAR)
        level *= is_linear
        if level not in self.fitted:
            X = self.tables[level].values[self.rows] + self.centre
            # Folds often leave a class one sample, which is no fault of the user's.
            warnings.filterwarnings("ignore", "Only one sample available", module="sklearn.covariance")
            self.fitted[level] = clone(self.reducer).fit(X, self.codes)
        fitted = self.fitted[level]
        if is_linear:
            return linear(matrix_of(fitted, self.centre))
        return lambda spectra: fitted.transform(spectra + self.centre)
