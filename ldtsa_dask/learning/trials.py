"""Cross-validate every candidate once. The blend, its calibration and the estimate all draw on that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ..model.novelty import with_surroundings
from ..parallel.gather import each
from .candidates import Candidate
from .folds import NEVER, Folds
from .neighbourhoods import Neighbourhoods, Spectra
from .pipeline import Learner, Pipeline
from .prototypes import unit_of
from .reducers import UnfittableError


class FoldResult(NamedTuple):
    """For the held-out pixels of a fold: (candidate, pixel, class) probabilities, and raw novelty."""

    probabilities: np.ndarray
    distances: np.ndarray


@dataclass(eq=False)
class Trials:
    """Predictions of held-out pixels. A trial is one pixel, held out in one set of folds.

    Attributes
    ----------
    rows, plan, folds : each trial's row of the table, its place in `plans`, and its fold there.
    probabilities : for each candidate, (trials, classes); NaN where a user's reducer refused the fold.
    distances : for each level, the trials' novelty before it has a unit.
    """

    table: Neighbourhoods
    plans: list[Folds]
    rows: np.ndarray
    plan: np.ndarray
    folds: np.ndarray
    probabilities: dict[Candidate, np.ndarray] = field(default_factory=dict)
    distances: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def planned(cls, table: Neighbourhoods, plans: list[Folds]) -> Trials:
        folds = np.array([plan.folds for plan in plans])
        plan, rows = np.nonzero(folds != NEVER)
        return cls(table, plans, rows, plan, folds[plan, rows])

    @property
    def codes(self) -> np.ndarray:
        return self.table.codes[self.rows]

    @property
    def fields(self) -> np.ndarray:
        """A number for each trial's group, which differs between plans."""
        groups = np.array([plan.groups for plan in self.plans])
        return groups[self.plan, self.rows] * len(self.plans) + self.plan

    @property
    def made(self) -> np.ndarray:
        """Which trials have results at every level."""
        return np.asarray(np.isfinite([*self.distances.values()]).all(axis=0))

    def by_fold(self) -> list[np.ndarray]:
        """The positions of the trials in each fold of each plan."""
        pairs = np.unique(np.column_stack([self.plan, self.folds]), axis=0)
        return [np.flatnonzero((self.plan == plan) & (self.folds == fold)) for plan, fold in pairs]

    def kept(self) -> np.ndarray:
        """For each trial, the share of its class's weight that its fold still trains on."""
        weights = self.table.weights(1)
        totals = np.bincount(self.table.codes, weights)
        kept = np.empty(len(self.rows))
        for fold in self.by_fold():
            codes = self.codes[fold]
            held = np.bincount(codes, weights[self.rows[fold]], len(totals))
            kept[fold] = 1 - held[codes] / totals[codes]
        return kept

    def run(self, table: Neighbourhoods, learner: Learner, candidates: Sequence[Candidate]) -> None:
        """Try more candidates, on the workers. `table` is this one with their levels."""
        self.table = table
        by_level: dict[int, list[Candidate]] = {}
        for candidate in candidates:
            self.probabilities[candidate] = np.full((len(self.rows), table.classes), np.nan, np.float32)
            self.distances[candidate.level] = np.full(len(self.rows), np.nan)
            by_level.setdefault(candidate.level, []).append(candidate)
        work = [(some, trials) for some in by_level.values() for trials in self.by_fold()]
        jobs = [(some, self.rows[trials]) for some, trials in work]
        results = each("Choosing settings", partial(try_fold, table, learner), jobs)
        for (some, trials), result in zip(work, results, strict=True):
            if result is not None:
                self.distances[some[0].level][trials] = result.distances
                for candidate, probabilities in zip(some, result.probabilities, strict=True):
                    self.probabilities[candidate][trials] = probabilities

    def unit(self, level: int) -> float:
        """The distance that counts as novelty 1 at a level, from the far folds."""
        return unit_of(self.distances[level][self.made & (self.plan == 0)])

    def novelty(self, level: int) -> np.ndarray:
        """The trials' novelty, as a map with that level of context would have it."""
        own = self.distances[0] / self.unit(0)
        return with_surroundings(own, self.distances[level] / self.unit(level)) if level else own


def try_fold(
    table: Neighbourhoods, learner: Learner, job: tuple[Sequence[Candidate], np.ndarray]
) -> FoldResult | None:
    """Fit some candidates of one level without the given rows, and predict those."""
    candidates, held = job
    level = candidates[0].level
    training = table.at(level).take(np.setdiff1d(np.arange(len(table)), held))
    spectra = table.levels[level].take(held)
    pipeline = Pipeline(training, learner)
    try:
        found = [pipeline.fit(each).predict_proba(spectra, table.classes) for each in candidates]
        novelty, reduce = pipeline.novelty(level)
    except UnfittableError:
        # A user's estimator may need more samples than a fold leaves. The final fit reports a real fault.
        return None
    own = Spectra.alone(spectra.values)
    return FoldResult(np.array(found, np.float32), novelty.measure((reduce(own) if reduce else own).values))
