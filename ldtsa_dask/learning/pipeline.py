"""The one fitting pipeline: reduce, scale and classify. Every fold and the final fit go through it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from ..model.mapper import probabilities_of
from ..model.novelty import Novelty
from .candidates import CAUTIOUS, FLEXIBLE, Candidate
from .forests import ForestParams
from .neighbourhoods import Neighbourhoods, Spectra
from .prototypes import pixel_novelty, smoothed_novelty
from .reducers import FeatureMap, LinearMap, NonlinearMap, ReducerParams, reducer_for, users_estimator

#: With context, the mean over this many of a pixel's neighbours stands in for smoothing its probabilities.
_NEIGHBOURS_SCORED = 8
_NOVELTY_FLATTEN = 0.4


@dataclass(frozen=True, eq=False)
class Learner:
    """The user's scikit-learn reducer and classifier. None stands for the built-in one."""

    reducer: Any = None
    classifier: Any = None


@dataclass(frozen=True, eq=False)
class Fitted:
    """A candidate, fitted. `classifier` takes what `features` gives."""

    candidate: Candidate
    features: FeatureMap
    classifier: Any
    built_in: bool

    def predict_proba(self, spectra: Spectra, classes: int) -> np.ndarray:
        """(n, classes) probabilities of pixels at the candidate's level, about as a map would have them."""
        if self.candidate.level:
            around = spectra.neighbours[:, :_NEIGHBOURS_SCORED]
            spectra = Spectra.alone(around.reshape(-1, around.shape[2]))
        else:
            around = spectra.values[:, None]
            spectra = Spectra.alone(spectra.values)
        features = self.features(spectra).values
        if self.built_in:
            found = self.classifier.predict_proba(features)
        else:
            with users_estimator(self.classifier):
                found = probabilities_of(self.classifier, features, classes)
        return found.reshape(*around.shape[:2], classes).mean(axis=1)


class Pipeline:
    """Fits candidates to one table."""

    def __init__(self, table: Neighbourhoods, learner: Learner) -> None:
        self.table = table
        self.learner = learner
        self.reducer = reducer_for(learner.reducer, table)
        self.reduced: dict[tuple[int, FeatureMap], Spectra] = {}

    def fit(self, candidate: Candidate) -> Fitted:
        codes = self.table.codes
        weights = self.table.weights(candidate.balance)
        params = candidate.classifier
        if isinstance(params, ForestParams) and self.learner.reducer is None:
            reduce: FeatureMap = params.useful_bands(self.table.levels[candidate.level], codes, weights)
        else:
            reduce = self.reducer.fit(candidate.level, candidate.reducer)
        features = self._features(candidate.level, reduce)

        if self.learner.classifier is not None:
            with users_estimator(self.learner.classifier):
                classifier = clone(self.learner.classifier).fit(features.values.astype(np.float64), codes)
            return Fitted(candidate, reduce, classifier, built_in=False)
        if isinstance(reduce, LinearMap):
            scales = _scales(features, candidate.flatten)
            reduce = LinearMap(reduce.matrix * scales[:, None])
            features = Spectra(features.values * scales, features.steps * scales)
        return Fitted(candidate, reduce, params.fit(features, codes, weights), built_in=True)

    def novelty(self, level: int) -> tuple[Novelty, NonlinearMap | None]:
        """A measure of novelty at a level, not yet in its unit, and what the spectra go through first."""
        codes = self.table.codes
        reduce = self.reducer.fit(level, FLEXIBLE[level])
        if level and isinstance(reduce, NonlinearMap):
            features = self._features(level, reduce).values.astype(np.float64)
            identity = np.eye(features.shape[1])
            return smoothed_novelty(features, codes, identity, identity[:0]), reduce
        spectra = self.table.levels[level].values.astype(np.float64)
        flexible = self._flattened(level, FLEXIBLE[level])
        if level:
            return smoothed_novelty(spectra, codes, flexible, self._flattened(level, CAUTIOUS)), None
        # The kernel takes the residual over bands, where a table of merged ones has averaged their noise.
        return pixel_novelty(spectra, codes, flexible, residual=not self.table.merged), None

    def _flattened(self, level: int, params: ReducerParams) -> np.ndarray:
        """A linear reducer's matrix with its rows brought nearer in scale; no rows for any other."""
        reduce = self.reducer.fit(level, params)
        if isinstance(reduce, NonlinearMap):
            return np.empty((0, len(reduce.centre)))
        return reduce.matrix * _scales(self._features(level, reduce), _NOVELTY_FLATTEN)[:, None]

    def _features(self, level: int, reduce: FeatureMap) -> Spectra:
        if (level, reduce) not in self.reduced:
            # A map smooths a nonlinear reducer's features. A fold cannot read the scene again for that, so
            # there its features of smoothed spectra stand in.
            if level and isinstance(reduce, NonlinearMap) and self.table.read_reduced:
                self.reduced[level, reduce] = self.table.read_reduced(level, reduce.transform)
            else:
                self.reduced[level, reduce] = reduce(self.table.levels[level])
        return self.reduced[level, reduce]


def _scales(features: Spectra, power: float) -> np.ndarray:
    spread = features.values.std(axis=0)
    return np.where(spread > 0, spread, 1) ** np.float32(-power)
