"""Reducers as the pipeline sees them: LDTSA or any scikit-learn transformer, behind one protocol."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any, Protocol

import numpy as np
from sklearn.base import clone

from ..errors import LdtsaError
from ..ldtsa.estimator import LDTSA
from ..ldtsa.solve import Blocks, Scaling
from .landmarks import class_means
from .neighbourhoods import Neighbourhoods, Spectra


class UnfittableError(LdtsaError):
    """A user's estimator refused the samples. That is to be expected of a small fold."""


@contextmanager
def users_estimator(estimator: Any) -> Iterator[None]:
    """Tell an estimator's own refusal apart from a fault in the code around it."""
    try:
        yield
    except ValueError as error:
        raise UnfittableError(
            f"{type(estimator).__name__} cannot be fitted to these labels: {error}"
        ) from error


@dataclass(frozen=True, eq=False)
class LinearMap:
    """A (features, columns) matrix that takes a table's columns."""

    matrix: np.ndarray

    def __call__(self, spectra: Spectra) -> Spectra:
        columns = np.ascontiguousarray(self.matrix.T, np.float32)
        count, neighbours, depth = spectra.steps.shape
        steps = spectra.steps.reshape(-1, depth) @ columns
        values = spectra.values.astype(np.float32) @ columns
        return Spectra(values, steps.reshape(count, neighbours, len(self.matrix)))


@dataclass(frozen=True, eq=False)
class NonlinearMap:
    """A fitted scikit-learn transformer of physical spectra, which a table holds less their `centre`."""

    transformer: Any
    centre: np.ndarray

    def transform(self, centred: np.ndarray) -> np.ndarray:
        return np.asarray(self.transformer.transform(centred + self.centre), np.float32)

    def __call__(self, spectra: Spectra) -> Spectra:
        values = self.transform(spectra.values)
        count, neighbours, depth = spectra.steps.shape
        if not neighbours:
            return Spectra.alone(values)
        around = self.transform(spectra.neighbours.reshape(-1, depth)).reshape(count, neighbours, -1)
        return Spectra(values, around - values[:, None])


FeatureMap = LinearMap | NonlinearMap


@dataclass(frozen=True)
class ReducerParams:
    """What a candidate asks of the default reducer; a reducer of the user's keeps its own settings.

    With `emphasis`, each band is scaled by how well it tells the classes apart alone, so that shrinkage
    leans on the telling ones.
    """

    n_components: int
    shrinkage: float
    ring_weight: float
    emphasis: bool = False


class Reducer(Protocol):
    """A reducer bound to one table. It may keep whatever its fits have in common."""

    def fit(self, level: int, params: ReducerParams) -> FeatureMap: ...

    def components(self, params: ReducerParams) -> Any:
        """The fit to raw spectra, as a transformer of physical ones."""


class LdtsaReducer:
    """The blocks of a level are summed once, and solved for each set of parameters."""

    def __init__(self, estimator: LDTSA, table: Neighbourhoods, adjustable: bool) -> None:
        self.estimator = estimator
        self.table = table
        self.adjustable = adjustable
        self.blocks: dict[int, tuple[Scaling, Blocks, np.ndarray]] = {}
        self.solved: dict[tuple[int, ReducerParams | None], LinearMap] = {}

    def fit(self, level: int, params: ReducerParams) -> LinearMap:
        if level not in self.blocks:
            values = self.table.levels[level].values.astype(np.float64, copy=False)
            with users_estimator(self.estimator):
                self.blocks[level] = *self.estimator.blocks(values, self.table.codes), self.table.ring(level)
        key = level, params if self.adjustable else None
        if key not in self.solved:
            scaling, blocks, ring = self.blocks[level]
            changes = asdict(params) if self.adjustable else {}
            if changes.pop("emphasis", False):
                scaling, blocks = self._emphasised(level, scaling, blocks)
            with users_estimator(self.estimator):
                self.solved[key] = LinearMap(self.estimator.solved(scaling, blocks, ring, **changes)[0])
        return self.solved[key]

    def _emphasised(self, level: int, scaling: Scaling, blocks: Blocks) -> tuple[Scaling, Blocks]:
        values = self.table.levels[level].values[:, scaling.usable]
        codes = self.table.codes
        means = class_means(values, codes, np.ones(len(codes)))
        between = means.var(axis=0) * scaling.weights**2
        within = (values - means[codes]).var(axis=0) * scaling.weights**2
        factors = np.sqrt((between + 1e-6) / (within + 0.01))
        both = np.outer(factors, factors)
        scaled = Blocks(blocks.tangent * both, blocks.compactness * both, blocks.margin * both)
        return replace(scaling, weights=scaling.weights * factors), scaled

    def components(self, params: ReducerParams) -> Any:
        return self.table.projection(self.fit(0, params).matrix)


class SklearnReducer:
    """A linear transformer is fitted to the level's smoothed spectra, and any other to raw ones."""

    def __init__(self, estimator: Any, table: Neighbourhoods) -> None:
        self.estimator = estimator
        self.table = table
        self.fitted: dict[int, Any] = {}
        self.maps: dict[int, FeatureMap] = {}

    def fit(self, level: int, params: ReducerParams) -> FeatureMap:
        linear = is_linear(self.estimator)
        if not linear:
            level = 0
        if level not in self.maps:
            centre = self.table.columns.centre
            with users_estimator(self.estimator), warnings.catch_warnings():
                # Folds often leave a class one sample, which is no fault of the user's.
                warnings.filterwarnings("ignore", "Only one sample available")
                fitted = clone(self.estimator).fit(self.table.levels[level].values + centre, self.table.codes)
            self.fitted[level] = fitted
            self.maps[level] = (
                LinearMap(_matrix_of(fitted, centre)) if linear else NonlinearMap(fitted, centre)
            )
        return self.maps[level]

    def components(self, params: ReducerParams) -> Any:
        self.fit(0, params)
        return self.fitted[0]


def reducer_for(estimator: Any, table: Neighbourhoods) -> Reducer:
    """None stands for LDTSA with the settings that each candidate asks for."""
    if estimator is None:
        return LdtsaReducer(LDTSA(n_same=16), table, adjustable=True)
    if type(estimator) is LDTSA:
        return LdtsaReducer(estimator, table, adjustable=False)
    return SklearnReducer(estimator, table)


def is_linear(estimator: Any) -> bool:
    """Whether smoothing commutes with a reducer, so that it can also run in the compiled kernel."""
    if estimator is None or type(estimator) is LDTSA:
        return True
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    return isinstance(estimator, PCA | LinearDiscriminantAnalysis)


def _matrix_of(fitted: Any, centre: np.ndarray) -> np.ndarray:
    images = np.asarray(fitted.transform(np.vstack([centre, centre + np.eye(len(centre))])))
    return (images[1:] - images[0]).T
