"""Choose the context level and the other settings by cross-validation on the training labels."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from .calibration import fit_sharpness, sharpened
from .classifier import Shape, fit_head
from .folds import NEVER, folds_of, halved
from .neighbourhoods import Table
from .reducers import LINEAR, Alignments, Transformers

#: The default reducer's, where a recipe says no more.
COMPONENTS = 24


@dataclass(frozen=True)
class Recipe:
    """One way to fit.

    Attributes
    ----------
    level : of context.
    shrinkage, ring_weight, n_components : of LDTSA, unless the user gave a reducer.
    flatten : each component is divided by its standard deviation to this power before it is classified.
    shape : of the built-in classifier.
    doubt : added to the Brier score, over the root of the number of groups, so that chance picks no bold recipe.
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
    Recipe(4, 0.0003, 10, 0.5, Shape(1.5, 0.01, 0.3, 0.03), doubt=0.25, n_components=32),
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

    def take(self, index: np.ndarray) -> Evidence:
        tables = {level: table.take(index) for level, table in self.tables.items()}
        columns = (column[index] for column in (self.codes, self.groups, self.rows, self.cols))
        return Evidence(tables, self.centre, *columns)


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

    def changes(self, recipe: Recipe) -> dict[str, float]:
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


def held_out(evidence: Evidence, learner: Learner, recipes: Sequence[Recipe], held: np.ndarray) -> np.ndarray:
    """(recipe, pixel, class) probabilities of the `held` pixels, from fits to all the others."""
    rows, tables = np.flatnonzero(~held), evidence.tables
    codes, classes = evidence.codes[rows], evidence.codes.max() + 1
    reducers = (
        Alignments(learner.reducer, tables, rows, codes)
        if isinstance(learner.reducer, dict)
        else Transformers(learner.reducer, evidence.centre, tables, rows, codes)
    )
    reduced: dict[tuple[Any, ...], Table] = {}
    results = []
    for recipe in recipes:
        changes = learner.changes(recipe)
        if (key := (recipe.level, *changes.values())) not in reduced:
            reduced[key] = tables[recipe.level].mapped(reducers(recipe.level, changes))
        table = reduced[key].mapped(partial(np.multiply, learner.scales(reduced[key].values[rows], recipe)))
        fitted = learner.fit_classifier(table.take(rows), codes, recipe)
        # With context, probabilities are smoothed too: the mean over a sample of their sources stands in.
        seen = table.neighbours[held] if recipe.level else table.values[held, None]
        Z = seen.reshape(-1, seen.shape[2]).astype(np.float64)
        found = (
            fitted.predict_proba(Z)
            if hasattr(fitted, "predict_proba")
            else np.eye(classes)[fitted.predict(Z)]
        )
        results.append(found.reshape(*seen.shape[:2], classes).mean(axis=1))
    return np.array(results)


def choose(
    evidence: Evidence,
    learner: Learner,
    seed: int,
    levels: Iterable[int],
    run: Callable[..., Iterable[Any]] = map,
) -> Choice:
    """Try every recipe of some levels. `run` maps a function over the folds.

    The built-in classifier is the judge even where the user's will be fitted, which keeps the time bounded.
    """
    recipes = [recipe for recipe in RECIPES if recipe.level in set(levels)]
    groups = halved(evidence.codes, evidence.groups, evidence.rows, evidence.cols)
    folds = folds_of(evidence.codes, groups, seed)
    masks = [folds == fold for fold in np.unique(folds[folds != NEVER])]
    results = run(partial(_attempt, evidence, replace(learner, classifier=None), recipes), masks)
    done = [
        (np.flatnonzero(mask), found) for mask, found in zip(masks, results, strict=True) if found is not None
    ]
    if not done:
        return Choice(recipes[0], 1.0, {})
    scored = np.concatenate([index for index, _ in done])
    probabilities = np.concatenate([found for _, found in done], axis=1)
    return _judge(recipes, probabilities, evidence.codes[scored], groups[scored])


def _attempt(
    evidence: Evidence, learner: Learner, recipes: Sequence[Recipe], held: np.ndarray
) -> np.ndarray | None:
    try:
        return held_out(evidence, learner, recipes, held)
    except ValueError:
        # A reducer may need more samples than a fold leaves. One that cannot fit at all fails the final fit.
        return None


def _judge(
    recipes: Sequence[Recipe], probabilities: np.ndarray, codes: np.ndarray, groups: np.ndarray
) -> Choice:
    sharpness = [fit_sharpness(found, codes) for found in probabilities]
    truth = codes[:, None] == np.arange(probabilities.shape[2])
    losses = np.array(
        [((sharpened(*pair) - truth) ** 2).sum(axis=1) for pair in zip(probabilities, sharpness, strict=True)]
    )
    merits = losses.mean(axis=1) + np.array([recipe.doubt for recipe in recipes]) / np.sqrt(
        len(np.unique(groups))
    )
    ranking = np.argsort(merits, kind="stable")
    right = (probabilities.argmax(axis=2) == codes).mean(axis=1)
    accuracies = {recipes[n].level: float(right[n]) for n in ranking[::-1]}
    return Choice(recipes[ranking[0]], sharpness[ranking[0]], dict(sorted(accuracies.items())))
