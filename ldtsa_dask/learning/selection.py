"""Choose the level of context and each candidate's weight, from their trials."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from .calibration import brier, calibrated, fit_sharpness, likely_accuracy
from .candidates import Candidate, candidates_at
from .levels import FIELD_LEVEL
from .trials import Trials

#: The prior weights count as much as this many held-out fields.
_PRIOR_FIELDS = 8
#: A wrong choice costs most far from the labels, so the near folds count for at most this share.
_MOST_NEAR = 0.5
#: A member with less weight than this does not repay its cost.
_LEAST_WEIGHT = 0.06
#: The linear candidate, at a fraction of the cost, serves alone if its Brier score is this near the blend's.
_TOLERANCE = 0.01
#: Against that stands this share of the prior's strength, so that a few easy fields do not decide it.
_LINEAR_HANDICAP = 0.3
#: Where labels lie in most fields, wide smoothing and a flexible classifier know each field by sight. So at
#: those levels, as the map's near share rises between these values, this much of the prior goes to that one.
_NEAR_SHARES = (0.3, 0.5)
_FLEXIBLE_PRIOR = 0.7


@dataclass(frozen=True)
class Blend:
    """Candidates of level 0 and of at most one other, with weights that sum to 1."""

    level: int
    weights: dict[Candidate, float]

    def predict(self, trials: Trials) -> np.ndarray:
        """(trials, classes) probabilities."""
        return np.sum([weight * trials.probabilities[each] for each, weight in self.weights.items()], axis=0)

    @property
    def leader(self) -> Candidate:
        """The member whose features a user's classifier gets: the heaviest at the level, but no forest."""
        options = [each for each in candidates_at(self.level, 2, alone=True) if each.name != "forest"]
        return max(options, key=lambda each: self.weights.get(each, 0))


def candidates_for(level: int, classes: int) -> list[Candidate]:
    """All that a blend with a level of context is made from."""
    if level == 0:
        return candidates_at(0, classes, alone=True)
    return candidates_at(0, classes) + candidates_at(level, classes)


class Selection:
    """Weighs candidates by the trials that the mask `among` leaves."""

    def __init__(self, trials: Trials, among: np.ndarray) -> None:
        self.trials = trials
        self.among = among & trials.made
        self.codes = trials.codes[self.among]
        self.near_share = trials.plans[1].share if len(trials.plans) > 1 else 0.0
        near = min(self.near_share, _MOST_NEAR)
        shares = np.array([1 - near, near])
        self.weights = (trials.table.weights(0.5)[trials.rows] * shares[trials.plan])[self.among]
        counts = [len(np.unique(plan.groups)) for plan in trials.plans]
        self.strength = _PRIOR_FIELDS / float(shares[: len(counts)] @ counts)

    def choose(self, levels: Sequence[int]) -> Blend:
        """The best blend at any of some levels. Without trials, it is the prior one of the first."""
        if not self.weights.any():
            return self.blend_at(levels[0])[1]
        flexible_prior = float(np.interp(self.near_share, _NEAR_SHARES, (0, _FLEXIBLE_PRIOR)))
        blends = [self.blend_at(level, flexible_prior if level >= FIELD_LEVEL else 0) for level in levels]
        best = min(blends, key=lambda pair: pair[0])[1]
        classes = self.trials.table.classes
        handicap = _LINEAR_HANDICAP * self.strength - _TOLERANCE
        limit = self._calibrated_score(best) - handicap
        for level in sorted({min(levels), best.level}):
            linear = Blend(level, {candidates_at(level, classes)[-1]: 1.0})
            if self._calibrated_score(linear) <= limit:
                return linear
        return best

    def blend_at(self, level: int, flexible_prior: float = 0.0) -> tuple[float, Blend]:
        """The lowest sum of the Brier score and a penalty on leaving the prior, and the blend with it."""
        candidates = candidates_for(level, self.trials.table.classes)
        candidates = [each for each in candidates if each.name != "linear"] or candidates
        prior = np.array([each.prior for each in candidates]) + 1e-9
        prior *= (1 - flexible_prior) / prior.sum()
        prior[[(each.name, each.level) == ("flexible", level) for each in candidates]] += flexible_prior
        prior /= prior.sum()
        products = self._error_products(candidates)
        size = len(candidates)
        # Least squares on a root of the products, the prior, and a heavy row that makes the weights sum to 1.
        root = np.linalg.cholesky(products + 1e-6 * np.eye(size)).T
        pull = np.sqrt(self.strength)
        matrix = np.vstack([root, pull * np.eye(size), np.full(size, 100.0)])
        weights = nnls(matrix, np.r_[np.zeros(size), pull * prior, 100.0])[0]

        strongest = np.argmax(np.where([each.level == level for each in candidates], weights, -1))
        weights[weights < _LEAST_WEIGHT] = 0
        weights[strongest] = max(weights[strongest], _LEAST_WEIGHT)  # a level that was asked for stays
        weights /= weights.sum()
        loss = weights @ products @ weights + self.strength * ((weights - prior) ** 2).sum()
        kept = {each: float(weight) for each, weight in zip(candidates, weights, strict=True) if weight}
        return float(loss), Blend(level, kept)

    def accuracy(self, blend: Blend) -> float:
        right = blend.predict(self.trials)[self.among].argmax(axis=1) == self.codes
        return float(np.average(right, weights=self.weights))

    def _error_products(self, candidates: list[Candidate]) -> np.ndarray:
        """The matrix whose quadratic form in the weights is a blend's Brier score."""
        if not self.weights.any():
            return np.zeros((len(candidates), len(candidates)))
        errors = np.array([self.trials.probabilities[each][self.among] for each in candidates], np.float64)
        errors[:, np.arange(len(self.codes)), self.codes] -= 1
        errors *= np.sqrt(self.weights / self.weights.sum())[:, None]
        flat = errors.reshape(len(candidates), -1)
        return flat @ flat.T

    def _calibrated_score(self, blend: Blend) -> float:
        probabilities = blend.predict(self.trials)[self.among]
        accuracy = likely_accuracy(probabilities, self.codes, self.weights)
        sharpness = fit_sharpness(probabilities, accuracy, self.weights)
        return brier(calibrated(probabilities, sharpness), self.codes, self.weights)
