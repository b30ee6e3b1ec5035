"""LDTSA as a scikit-learn transformer of samples by bands."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .core.patches import blocks_of
from .core.projection import Scaling, solve
from .core.threads import single_threaded
from .errors import LdtsaError

_FLOATS = [np.float64, np.float32]


class LDTSA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Local discriminative tangent space alignment: a supervised, linear reduction of spectra."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "n_same": [Interval(Integral, 1, None, closed="left")],
        "n_other": [Interval(Integral, 1, None, closed="left")],
        "tangent_dim": [Interval(Integral, 0, None, closed="left")],
        "compactness": [Interval(Real, 0, None, closed="left")],
        "margin": [Interval(Real, 0, None, closed="left")],
        "solver": [StrOptions({"ratio", "orthogonal"})],
        "shrinkage": [Interval(Real, 0, None, closed="left")],
        "standardize": ["boolean"],
        "ring_weight": [Interval(Real, 0, None, closed="left")],
    }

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
        """Learn the projection."""
        self._validate_params()
        table, labels = validate_data(self, X, y, dtype=_FLOATS, order="C")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise LdtsaError(f"y holds one class ({self.classes_[0]}); LDTSA needs samples of at least two.")
        scaling = Scaling.of(table, self.standardize)
        with single_threaded():
            blocks = blocks_of(table, codes, scaling, self.n_same, self.n_other, self.tangent_dim)
            self.components_, self.eigenvalues_ = solve(
                blocks,
                scaling,
                n_components=self.n_components,
                compactness=self.compactness,
                shrinkage=self.shrinkage,
                solver=self.solver,
                margin=self.margin,
                ring=None if ring is None else np.asarray(ring),
                ring_weight=self.ring_weight,
            )
        self.mean_ = scaling.mean
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Project spectra."""
        check_is_fitted(self)
        table = validate_data(self, X, dtype=_FLOATS, reset=False)
        return (table - self.mean_) @ self.components_.T

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
