"""Choose the context level and the other settings by cross-validation on the training labels."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .calibration import fit_sharpness, sharpened
from .folds import NEVER, folds_of, halved
from .landmarks import Shape, fit_head
from .neighbourhoods import Table
from .reducers import LINEAR, Alignments, Transformers

#: The default reducer's, where a recipe says no more.
COMPONENTS = 24

Run = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Recipe:
    """One way to fit.

    Attributes
    ----------
    level : of context.
    shrinkage, ring_weight, n_components : of LDTSA, unless the user gave a reducer.
    flatten : each component is divided by its standard deviation to this power before it is classified.
    shape : of the built-in classifier.
    doubt : a handicap, divided by the root of the number of groups, so that chance picks no bold recipe.
    """

    level: int
    shrinkage: float
    ring_weight: float
    flatten: float
    shape: Shape
    doubt: float = 0.0
    n_components: int = COMPONENTS


#: The first of each level is its most cautious, and is taken where the labels allow no comparison.
RECIPES = (
    # Mixed pixels: the ring holds signal as well as noise, and class borders are nearly flat.
    Recipe(0, 2, 0.5, 0.3, Shape(0.7, 0.2)),
    Recipe(0, 3, 1, 0.25, Shape(2, 0.03), doubt=0.1),
    # Clean pixels of many classes.
    Recipe(0, 0.1, 1, 0.4, Shape(4, 0.01), doubt=0.2),
    # Fields: the ring shares the pixel's class.
    Recipe(0, 0.01, 10, 0.1, Shape(2.5, 0.02, 0.9, 0.3), doubt=0.3),
    Recipe(1, 1, 1, 0.25, Shape(1, 0.3), doubt=0.3),
    Recipe(2, 1, 1, 0.25, Shape(1, 0.5), doubt=0.3),
    Recipe(2, 0.03, 3, 0.25, Shape(3, 0.01, 0.5), doubt=0.4),
    Recipe(3, 1, 1, 0.25, Shape(1, 0.1, 0.5), doubt=0.3),
    Recipe(3, 0.003, 5, 0.4, Shape(3, 0.01, 0.5), doubt=0.4),
    Recipe(4, 0.0003, 10, 0.5, Shape(2, 0.01, 0.7, 0.15), doubt=0.25, n_components=32),
    Recipe(4, 0.0003, 10, 0.5, Shape(3, 0.005, 0.5, 0.03), doubt=0.25, n_components=32),
)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Labelled pixels: their tables by level (spectra less `centre`), classes from 0, groups and places."""

    tables: dict[int, Table]
    centre: np.ndarray
    codes: np.ndarray
    groups: np.ndarray
    rows: np.ndarray
    cols: np.ndarray


@dataclass(frozen=True, eq=False)
class Learner:
    """What is fitted.

    Attributes
    ----------
    reducer : the parameters of LDTSA as a dict, or a scikit-learn transformer.
    free : whether recipes set LDTSA's components, shrinkage and ring weight.
    classifier : a scikit-learn classifier, or None for the built-in one.
    """

    reducer: Any
    free: bool = False
    classifier: Any = None

    @property
    def linear(self) -> bool:
        return isinstance(self.reducer, (dict, *LINEAR))

    def changes(self, recipe: Recipe) -> dict[str, Any]:
        """What a recipe changes of the reducer's parameters."""
        names = ("n_components", "shrinkage", "ring_weight") if self.free else ()
        return {name: getattr(recipe, name) for name in names}

    def scales(self, features: np.ndarray, recipe: Recipe) -> np.ndarray:
        """The factor of each of (n, d) features. A user's classifier gets them as they are."""
        spread = features.std(axis=0)
        power = recipe.flatten if self.linear and self.classifier is None else 0
        return np.where(spread > 0, spread, 1) ** -power

    def fit_classifier(self, table: Table, codes: np.ndarray, recipe: Recipe) -> Any:
        if self.classifier is None:
            return fit_head(table, codes, recipe.shape)
        return clone(self.classifier).fit(table.values.astype(np.float64), codes)


@dataclass(frozen=True)
class Choice:
    """The winning recipe, its calibration, and the cross-validated accuracy of each level's best."""

    recipe: Recipe
    sharpness: float
    accuracies: dict[int, float]


class Trial(NamedTuple):
    """Positions of some held-out pixels, and their (recipe, pixel, class) probabilities."""

    pixels: np.ndarray
    probabilities: np.ndarray


def choose(
    evidence: Evidence, learner: Learner, levels: Collection[int], seed: int, run: Run = map
) -> Choice:
    """The best recipe of some levels. `run` maps a function over the folds.

    The built-in classifier is the judge even where the user's will be fitted, which keeps the time bounded.
    """
    recipes = [recipe for recipe in RECIPES if recipe.level in levels]
    evidence = replace(evidence, groups=halved(evidence.codes, evidence.groups, evidence.rows, evidence.cols))
    folds = folds_of(evidence.codes, evidence.groups, seed)
    jobs = [(recipes, folds == fold) for fold in np.unique(folds[folds != NEVER])]
    return _judge(evidence, recipes, run(partial(_trial, evidence, replace(learner, classifier=None)), jobs))


def nested(
    evidence: Evidence, learner: Learner, levels: Collection[int], seed: int, run: Run = map
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and predicted classes of pixels, each from a choice and a fit that never saw its group.

    A fit without two folds serves the choice for either, so five folds take ten inner fits, not twenty.
    """
    recipes = [recipe for recipe in RECIPES if recipe.level in levels]
    folds = folds_of(evidence.codes, evidence.groups, seed)
    outer = np.unique(folds[folds != NEVER])
    pairs = list(combinations(outer, 2))
    judge = partial(_trial, evidence, replace(learner, classifier=None))
    inner = list(run(judge, [(recipes, np.isin(folds, pair)) for pair in pairs]))
    jobs = []
    for fold in outer:
        trials = []
        for pair, (index, probabilities) in zip(pairs, inner, strict=True):
            if fold in pair:
                others = folds[index] != fold
                trials.append(Trial(index[others], probabilities[:, others]))
        jobs.append(([_judge(evidence, recipes, trials).recipe], folds == fold))
    index, probabilities = _joined(evidence, 1, run(partial(_trial, evidence, learner), jobs))
    return index, probabilities[0].argmax(axis=1)


def _trial(evidence: Evidence, learner: Learner, job: tuple[Sequence[Recipe], np.ndarray]) -> Trial:
    """Fit recipes without the masked pixels, and score those of them whose class is left to learn."""
    recipes, held = job
    present = np.unique(evidence.codes[~held])
    index = np.flatnonzero(held & np.isin(evidence.codes, present))
    probabilities = np.zeros((len(recipes), len(index), evidence.codes.max() + 1), np.float32)
    if len(present) > 1 and len(index):
        # A user's estimator may need more samples than a fold leaves. The final fit reports real faults.
        with suppress(ValueError):
            probabilities[..., present] = list(
                _predict(evidence, learner, recipes, np.flatnonzero(~held), index)
            )
            return Trial(index, probabilities)
    return Trial(index[:0], probabilities[:, :0])


def _predict(
    evidence: Evidence, learner: Learner, recipes: Sequence[Recipe], train: np.ndarray, test: np.ndarray
) -> Iterator[np.ndarray]:
    tables, codes = evidence.tables, np.unique(evidence.codes[train], return_inverse=True)[1]
    reducers = (
        Alignments(learner.reducer, tables, train, codes)
        if isinstance(learner.reducer, dict)
        else Transformers(learner.reducer, evidence.centre, tables, train, codes)
    )
    reduced: dict[tuple[Any, ...], Table] = {}
    for recipe in recipes:
        changes = learner.changes(recipe)
        if (key := (recipe.level, *changes.values())) not in reduced:
            reduced[key] = tables[recipe.level].mapped(reducers(recipe.level, changes))
        table = reduced[key].mapped(partial(np.multiply, learner.scales(reduced[key].values[train], recipe)))
        fitted = learner.fit_classifier(table.take(train), codes, recipe)
        # With context, probabilities are smoothed too: the mean over a sample of their sources stands in.
        seen = table.neighbours[test] if recipe.level else table.values[test, None]
        Z = seen.reshape(-1, seen.shape[2]).astype(np.float64)
        if hasattr(fitted, "predict_proba"):
            found = fitted.predict_proba(Z)
        else:
            found = fitted.predict(Z)[:, None] == np.arange(codes.max() + 1)
        yield found.reshape(*seen.shape[:2], -1).mean(axis=1)


def _joined(evidence: Evidence, recipes: int, trials: Iterable[Trial]) -> Trial:
    empty = Trial(np.empty(0, int), np.empty((recipes, 0, evidence.codes.max() + 1)))
    indexes, probabilities = zip(empty, *trials, strict=True)
    return Trial(np.concatenate(indexes), np.concatenate(probabilities, axis=1))


def _judge(evidence: Evidence, recipes: Sequence[Recipe], trials: Iterable[Trial]) -> Choice:
    """The recipe with the lowest Brier score once calibrated, which is far steadier than accuracy."""
    index, probabilities = _joined(evidence, len(recipes), trials)
    if not len(index):
        return Choice(recipes[0], 1.0, {})
    codes, groups = evidence.codes[index], len(np.unique(evidence.groups[index]))
    truth = codes[:, None] == np.arange(probabilities.shape[2])
    choices = []
    for recipe, found in zip(recipes, probabilities, strict=True):
        sharpness = fit_sharpness(found, codes)
        loss = ((sharpened(found, sharpness) - truth) ** 2).sum(axis=1).mean() + recipe.doubt / np.sqrt(
            groups
        )
        choices.append((loss, recipe, sharpness, float(np.mean(found.argmax(axis=1) == codes))))
    choices.sort(key=lambda choice: choice[0])
    accuracies = {recipe.level: accuracy for _, recipe, _, accuracy in reversed(choices)}
    return Choice(choices[0][1], choices[0][2], dict(sorted(accuracies.items())))
