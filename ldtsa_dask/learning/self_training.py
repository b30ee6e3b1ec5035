"""Let the scene's unlabelled pixels teach a model that has no spatial context.

A field without a label is a cluster of spectra that the class boundaries may cut through. Probabilities are
spread among alike pixels, so that each cluster follows its majority, and the sure ones join the training set.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ..model.model import Calibration
from ..model.novelty import Novelty
from .calibration import calibrated, powers_of
from .candidates import candidates_at
from .neighbourhoods import Neighbourhoods, Spectra
from .pipeline import Learner, Pipeline
from .selection import Blend, Selection
from .trials import Trials

_ROUNDS = 2
#: Each step mixes a pixel's own probabilities with this share of its nearest neighbours' mean.
_NEIGHBOURS = 6
_NEIGHBOURS_SHARE = 0.9
_STEPS = 8
#: A guess is kept if it is this sure and no more novel than this, so cloud and missing classes stay out.
_LEAST_CONFIDENCE = 0.7
_MOST_NOVELTY = 1.5
_MOST_A_CLASS = 200
#: How far the cautious candidate's accuracy may lie below the flexible one's.
_TOLERANCE = 0.02
#: A class's guesses together weigh this share of its labels, or less while they are fewer than this many.
_WEIGHT = 0.6
_FULL_WEIGHT_PIXELS = 20
#: Fewer pixels than this show no clusters.
_LEAST_PIXELS = 100


def suits_self_training(trials: Trials) -> bool:
    """Whether alike spectra share a class. If the flexible candidate is better, fine differences decide."""
    by_name = {each.name: each for each in candidates_at(0, trials.table.classes)}
    selection = Selection(trials, trials.made)
    if "cautious" not in by_name or not selection.weights.any():
        return False
    cautious = selection.accuracy(Blend(0, {by_name["cautious"]: 1.0}))
    flexible = selection.accuracy(Blend(0, {by_name["flexible"]: 1.0}))
    return cautious >= flexible - _TOLERANCE


def with_guesses(table: Neighbourhoods, spectra: np.ndarray, codes: np.ndarray) -> Neighbourhoods:
    """A table of level 0 with some spectra whose classes are guessed."""
    totals = np.bincount(table.codes, table.field_weights)
    counts = np.maximum(np.bincount(codes, minlength=table.classes), _FULL_WEIGHT_PIXELS)
    return table.extended(spectra, codes, _WEIGHT * totals[codes] / counts[codes])


@dataclass(frozen=True, eq=False)
class SelfTraining:
    """Guesses classes with a blend of level 0. `table` holds a bounded number of labels."""

    table: Neighbourhoods
    blend: Blend
    calibration: Calibration
    novelty: Novelty

    def guesses(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of some unlabelled spectra whose class is sure enough to train on, and their classes."""
        novelty = self.novelty.measure(spectra)
        familiar = novelty <= _MOST_NOVELTY
        spectra = spectra[familiar]
        if len(spectra) < _LEAST_PIXELS:
            return spectra[:0], self.table.codes[:0]
        powers = powers_of(self.calibration, novelty[familiar])

        pipeline = Pipeline(self.table, Learner())
        neighbours = self._neighbours(pipeline, spectra)
        for _ in range(_ROUNDS):
            probabilities = self._spread(self._predict(pipeline, spectra), neighbours)
            codes = probabilities.argmax(axis=1)
            sure = calibrated(probabilities, powers).max(axis=1) >= _LEAST_CONFIDENCE
            by_class = [np.flatnonzero(sure & (codes == code)) for code in range(self.table.classes)]
            kept = np.concatenate([rows[:_MOST_A_CLASS] for rows in by_class])
            pipeline = Pipeline(with_guesses(self.table, spectra[kept], codes[kept]), Learner())
        return spectra[kept], codes[kept]

    def _predict(self, pipeline: Pipeline, spectra: np.ndarray) -> np.ndarray:
        total = np.zeros((len(spectra), self.table.classes))
        for candidate, weight in self.blend.weights.items():
            fitted = pipeline.fit(candidate)
            total += weight * fitted.predict_proba(Spectra.alone(spectra), self.table.classes)
        return total

    def _neighbours(self, pipeline: Pipeline, spectra: np.ndarray) -> np.ndarray:
        """Each spectrum's nearest others in the cautious features. The labels are numbered after them."""
        cautious = candidates_at(0, self.table.classes)[0]
        everything = Spectra.alone(np.vstack([spectra, self.table.levels[0].values]))
        features = pipeline.fit(cautious).features(everything).values
        distances = cdist(features[: len(spectra)], features, "sqeuclidean")
        np.fill_diagonal(distances, np.inf)
        return np.argpartition(distances, _NEIGHBOURS)[:, :_NEIGHBOURS]

    def _spread(self, own: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """Label spreading (Zhou et al., 2004) from the model's own probabilities and the true labels."""
        labels = np.eye(self.table.classes)[self.table.codes]
        spread = own
        for _ in range(_STEPS):
            around = np.vstack([spread, labels])[neighbours].mean(axis=1)
            spread = (1 - _NEIGHBOURS_SHARE) * own + _NEIGHBOURS_SHARE * around
        return spread
