"""LDTSA as a scikit-learn transformer of samples by bands."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ..errors import LdtsaError
from ..kernels.threads import single_threaded
from .alignment import alignment_matrix
from .neighbours import Index
from .solve import Blocks, Scaling, solve
from .tasks import map_rows, training_blocks

_FLOATS = [np.float64, np.float32]
_STRIP = 1024
#: For each parameter, a test of its value and what that expects.
_COUNT = (lambda value: isinstance(value, Integral) and int(value) >= 1, "a whole number from 1")
_WEIGHT = (lambda value: isinstance(value, Real) and 0 <= float(value) < math.inf, "a finite number from 0")
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "n_components": _COUNT,
    "n_same": _COUNT,
    "n_other": _COUNT,
    "tangent_dim": (lambda value: isinstance(value, Integral) and int(value) >= 0, "a whole number from 0"),
    "compactness": _WEIGHT,
    "margin": _WEIGHT,
    "solver": (
        lambda value: isinstance(value, str) and value in ("ratio", "orthogonal"),
        "ratio or orthogonal",
    ),
    "shrinkage": _WEIGHT,
    "standardize": (lambda value: isinstance(value, bool | np.bool_), "True or False"),
    "ring_weight": _WEIGHT,
}


class LDTSA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Local discriminative tangent space alignment: a supervised, linear reduction of spectra.

    Each sample forms a patch with its nearest neighbours. The projection keeps the patch's tangent
    plane, pulls its own class together and pushes the others away. The formulas, a reconstruction of
    Shi, Du and Zhang (2012), are in `docs/method.md`.

    Parameters
    ----------
    n_components : int, default=20
        Components to keep; at most the number of bands that vary.
    n_same, n_other : int, default=8 and 16
        Neighbours from a sample's own class and from the others, or as many as there are.
    tangent_dim : int, default=2
        Dimension of the tangent planes; at most one less than a patch's same-class neighbours.
    compactness : float, default=0.1
        Weight of the pull within a class, where the tangent term has weight 1.
    margin : float, default=0.1
        Weight of the push between classes. Only the orthogonal solver uses it.
    solver : {"ratio", "orthogonal"}, default="ratio"
        "ratio" maximises the push over the other terms. "orthogonal" minimises the paper's signed sum.
    shrinkage : float, default=0.1
        Share of the mean within-class spread that the ratio solver adds in every direction.
    standardize : bool, default=True
        Whether to divide each band by its standard deviation first.
    ring_weight : float, default=5.0
        Trace of the `ring` given to `fit`, relative to that of the tangent and compactness terms.

    Attributes
    ----------
    components_ : ndarray of shape (components, bands)
        `transform(X)` is `(X - mean_) @ components_.T`. Constant bands have weight zero.
    eigenvalues_ : ndarray of shape (components,)
        Best first: falling for the ratio solver, rising for the orthogonal one.
    mean_ : ndarray of shape (bands,)
    classes_ : ndarray of shape (classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (bands,)
        Only where `X` had string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> LDTSA(n_components=2).fit_transform(X, y).shape
    (178, 2)
    """

    def __init__(
        self,
        n_components: int = 20,
        n_same: int = 8,
        n_other: int = 16,
        tangent_dim: int = 2,
        compactness: float = 0.1,
        margin: float = 0.1,
        solver: str = "ratio",
        shrinkage: float = 0.1,
        standardize: bool = True,
        ring_weight: float = 5.0,
    ) -> None:
        self.n_components = n_components
        self.n_same = n_same
        self.n_other = n_other
        self.tangent_dim = tangent_dim
        self.compactness = compactness
        self.margin = margin
        self.solver = solver
        self.shrinkage = shrinkage
        self.standardize = standardize
        self.ring_weight = ring_weight

    def fit(self, X: ArrayLike, y: ArrayLike, ring: ArrayLike | None = None) -> LDTSA:
        """Learn the projection. Dask arrays and large tables are fitted under the active scheduler.

        Parameters
        ----------
        X : array-like or Dask array of shape (samples, bands)
        y : array-like or Dask array of shape (samples,)
            Class codes or names.
        ring : array-like of shape (bands, bands), optional
            Sum or mean of `outer(d, d)` over differences `d`, in the units of `X`, that the projection
            should suppress: those between labelled pixels and the pixels around them.
        """
        table, classes, codes = self._training_set(X, y)
        noise = None if ring is None else _checked_ring(ring, table.shape[1])
        scaling, blocks = self.blocks(table, codes)
        self.components_, self.eigenvalues_ = self.solved(scaling, blocks, noise)
        self.mean_ = scaling.mean
        self.classes_ = classes
        return self

    def blocks(self, table: np.ndarray | da.Array, codes: np.ndarray) -> tuple[Scaling, Blocks]:
        """The first, costly step of `fit`: the summed alignment blocks of a checked table."""
        return training_blocks(table, codes, self.standardize, self.n_same, self.n_other, self.tangent_dim)

    def solved(
        self, scaling: Scaling, blocks: Blocks, ring: np.ndarray | None, **changes: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The second step: components and eigenvalues, with `changes` to the solver's parameters."""
        names = ("n_components", "compactness", "shrinkage", "solver", "margin", "ring_weight")
        parameters = {name: getattr(self, name) for name in names} | changes
        with single_threaded():
            return solve(blocks, scaling, ring=ring, **parameters)

    def check_parameters(self) -> None:
        """Refuse a parameter of the wrong type or out of range."""
        for name, (is_valid, expected) in _RULES.items():
            value = getattr(self, name)
            if not is_valid(value):
                raise LdtsaError(
                    f"The {name!r} parameter of LDTSA must be {expected}. Got {value!r} instead."
                )

    def transform(self, X: ArrayLike) -> Any:
        """Project (samples, bands) to float64 (samples, components); lazily if `X` is a Dask array."""
        check_is_fitted(self, "components_")
        project = partial(_project, self.mean_, self.components_)
        lazy = _lazy_table(X)
        if lazy is not None:
            validate_data(self, np.zeros((1, lazy.shape[1])), reset=False)
            return map_rows(project, lazy, len(self.components_))
        return project(validate_data(self, _unmasked(X), dtype=_FLOATS, reset=False, ensure_all_finite=False))

    def alignment_matrix(self, X: ArrayLike, y: ArrayLike) -> sparse.csr_array:
        """The paper's global matrix `L`, sparse and of shape (samples, samples). It needs no fit.

        For the standardised table `Z`, `Z.T @ L @ Z` is the number of samples times the matrix that
        the orthogonal solver decomposes. It is computed in this process.
        """
        table, _, codes = clone(self)._training_set(X, y)
        table = np.asarray(table)
        index = Index.of(table, codes, Scaling.of(table, self.standardize))
        return alignment_matrix(
            index, self.n_same, self.n_other, self.tangent_dim, self.compactness, self.margin
        )

    def _training_set(self, X: Any, y: Any) -> tuple[np.ndarray | da.Array, np.ndarray, np.ndarray]:
        """The checked table, the classes, and each sample's position among them."""
        self.check_parameters()
        lazy = _lazy_table(X)
        if lazy is None:
            table, labels = validate_data(self, _unmasked(X), y, dtype=_FLOATS, order="C")
        else:
            # Labels are small. The table's values are checked where they are computed.
            labels = validate_data(self, y=y if y is None else np.asarray(y))
            validate_data(self, np.zeros((1, lazy.shape[1])), [0])
            table = lazy.compute_chunk_sizes() if math.isnan(lazy.shape[0]) else lazy
            if len(table) != len(labels):
                raise LdtsaError(f"X has {len(table)} samples but y has {len(labels)}; give one label each.")
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            found = f"one class ({classes[0]})" if len(classes) else "no labels"
            raise LdtsaError(f"y holds {found}; LDTSA needs samples of at least two classes.")
        return table, classes, codes

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _lazy_table(X: Any) -> da.Array | None:
    """The Dask array that `X` is, or that a DataArray wraps."""
    data = X.data if hasattr(X, "dims") else X
    if not isinstance(data, da.Array):
        return None
    if data.ndim != 2 or data.dtype.kind not in "biuf" or not data.shape[1] > 0:
        raise LdtsaError(
            f"X is a Dask array of {data.dtype} with shape {data.shape}; "
            "expected real numbers as (samples, bands), with a known number of bands."
        )
    return data.map_blocks(_unmasked, meta=np.empty((0, 0), data.dtype))


def _unmasked(X: Any) -> Any:
    """The table, unless some of it is masked: NumPy would use the values under the mask."""
    if np.ma.isMaskedArray(X) and np.ma.is_masked(X):
        raise LdtsaError(f"X has {np.ma.count_masked(X)} masked values. Leave out those samples or bands.")
    return X


def _checked_ring(ring: ArrayLike, bands: int) -> np.ndarray:
    if np.shape(ring) != (bands, bands):
        raise LdtsaError(f"ring has shape {np.shape(ring)}; expected ({bands}, {bands}), bands by bands.")
    matrix = check_array(ring, dtype=np.float64, input_name="ring")
    if matrix.diagonal().min() < 0 or np.abs(matrix - matrix.T).max() > 1e-4 * np.abs(matrix).max():
        raise LdtsaError("ring is not a sum of outer products; for differences D (n, bands), pass D.T @ D.")
    return matrix


def _project(mean: np.ndarray, components: np.ndarray, X: np.ndarray) -> np.ndarray:
    X = check_array(X, dtype=_FLOATS, ensure_min_samples=0, input_name="X")
    result = np.empty((len(X), len(components)))
    # In strips, so that no centred float64 copy of the whole table is made.
    for start in range(0, len(X), _STRIP):
        np.matmul(X[start : start + _STRIP] - mean, components.T, out=result[start : start + _STRIP])
    return result
