"""Estimate the accuracy of a model's map from its training labels."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from .accuracy import Assessment
from .classifier import SceneClassifier
from .errors import listing
from .labels.sampling import Samples
from .learning.pipeline import Learner
from .learning.selection import Selection
from .learning.training import Search, search
from .learning.trials import Trials, try_fold
from .model.novelty import UNKNOWN_ABOVE
from .parallel.gather import each

#: The prediction of a trial that could not be made.
_NONE = -1
#: Where no class has a second field, points are a test only if this much of the map lies near them.
_LEAST_SHARE = 0.25
#: A class's errors fall with about this power of its training fields, of which a fold lacks some.
_LEARNING_RATE = 0.5
#: Labels are no random sample of the map. However many there are, the interval allows this much for that.
_UNSAMPLED = 0.05
#: A random forest keeps every class in every node, so its time and memory grow with their square.
_MOST_FOR_FOREST = 200


def estimate(model: SceneClassifier, scene: xr.DataArray, samples: Samples) -> dict[str, Assessment]:
    """Cross-validate a fitted model, and a plain random forest on all bands, on the same folds.

    Labels are held out at the distances at which the map lies from them, and each fold's blend is chosen from
    the other folds. A class that lies in one field is not scored. Beyond 200 classes there is no forest.

    Parameters
    ----------
    scene, samples : the scene that the model was fitted on, and `model.samples_` or `sample` of that scene.

    Returns
    -------
    An assessment for each by name, the model's own first. Empty if no class can be held out.

    Examples
    --------
    >>> import ldtsa_dask as ld
    >>> labels = np.tile([1, 0, 2, 0], (8, 4)) * (np.arange(8)[:, None] % 2)
    >>> cube = np.random.default_rng(0).normal(5 + labels, 0.1, (3, 8, 16))
    >>> scene = xr.DataArray(cube, dims=("band", "y", "x"))
    >>> model = ld.SceneClassifier(context=0).fit(scene, labels)
    >>> {name: found.overall_accuracy for name, found in estimate(model, scene, model.samples_).items()}
    {'LDTSA': 1.0, 'random forest': 1.0}
    """
    found = model.search_ if samples is model.samples_ else None
    if found is None or found.asked != (model.reducer, model.context, model.random_state):
        found = search(samples, Learner(model.reducer), model.context, model.random_state)
    trials = found.trials
    weights = _weights(trials)
    if not weights.any():
        return {}
    folds = [fold for fold in trials.by_fold() if weights[fold].any()]
    own = "LDTSA" if model.reducer is None else type(model.reducer).__name__
    predictions = {own: _own_predictions(model, found, folds)}
    scored = (weights > 0) & (predictions[own] != _NONE)
    if not scored.any():
        return {}
    if trials.table.classes <= _MOST_FOR_FOREST:
        predictions["random forest"] = _forest_predictions(trials, folds, model.random_state)

    legend = samples.legend.with_unknown()
    codes = np.array([*samples.legend.codes, legend.unknown])
    truth = codes[trials.codes[scored]]
    method = _method(samples, trials, truth)
    discounts = trials.kept()[scored] ** _LEARNING_RATE
    assess = partial(Assessment.from_predictions, groups=trials.fields[scored], weights=weights[scored])
    assessments = {}
    for name, mapped in predictions.items():
        predicted = codes[mapped[scored]]
        errors = np.average(np.where(predicted == truth, 0, discounts), weights=weights[scored])
        assessments[name] = _for_the_map(
            assess(truth, predicted, legend, method), 1 - errors, trials.table.classes
        )
    return assessments


def _for_the_map(plain: Assessment, corrected: float, classes: int) -> Assessment:
    """An assessment of held-out labels, with a corrected overall accuracy and a wider interval around it."""
    # More fields do not help where nothing was learnt, so the lead on chance can at most double.
    lead = max(0.0, plain.overall_accuracy - 1 / classes)
    accuracy = min(corrected, plain.overall_accuracy + lead)
    low, high = plain.overall_interval
    below = np.hypot(plain.overall_accuracy - low, _UNSAMPLED)
    above = np.hypot(high - plain.overall_accuracy, _UNSAMPLED)
    interval = max(0.0, float(accuracy - below)), min(1.0, float(accuracy + above))
    return replace(plain, overall_accuracy=float(accuracy), overall_interval=interval)


def _weights(trials: Trials) -> np.ndarray:
    """Each trial's weight in the estimate; 0 for one that is not scored."""
    codes = trials.table.codes
    shares = np.zeros(len(trials.rows))
    for number, plan in enumerate(trials.plans):
        classes_of_groups = np.unique(np.column_stack([codes, plan.groups]), axis=0)[:, 0]
        testable = np.bincount(classes_of_groups) > 1
        shares[(trials.plan == number) & testable[trials.codes] & trials.made] = plan.share
    if shares.max(initial=0) < _LEAST_SHARE:
        return np.zeros(len(shares))
    return shares * trials.table.weights(1)[trials.rows]


def _own_predictions(model: SceneClassifier, found: Search, folds: list[np.ndarray]) -> np.ndarray:
    """Each trial's class, by the blend that the other folds choose. Unknown comes after the last class."""
    trials = found.trials
    predicted = np.full(len(trials.rows), _NONE)
    blends = []
    for fold in folds:
        others = ~np.isin(trials.rows, trials.rows[fold])
        blends.append(Selection(trials, others).choose(found.levels))
    if model.classifier is None:
        results = [blend.predict(trials)[fold] for blend, fold in zip(blends, folds, strict=True)]
    else:
        fit = partial(try_fold, trials.table, Learner(model.reducer, model.classifier))
        jobs = [([blend.leader], trials.rows[fold]) for blend, fold in zip(blends, folds, strict=True)]
        results = [result and result.probabilities[0] for result in each("Cross-validating", fit, jobs)]
    for fold, probabilities in zip(folds, results, strict=True):
        if probabilities is not None:
            predicted[fold] = probabilities.argmax(axis=1)
    if model.unknown:
        predicted[(predicted != _NONE) & (trials.novelty(0) > UNKNOWN_ABOVE)] = trials.table.classes
    return predicted


def _forest_predictions(trials: Trials, folds: list[np.ndarray], seed: int) -> np.ndarray:
    fit = partial(_forest_fold, trials.table.levels[0].values.astype(np.float32), trials.table.codes, seed)
    predicted = np.full(len(trials.rows), _NONE)
    results = each("Cross-validating a random forest", fit, [trials.rows[fold] for fold in folds])
    for fold, classes in zip(folds, results, strict=True):
        predicted[fold] = classes
    return predicted


def _forest_fold(spectra: np.ndarray, codes: np.ndarray, seed: int, held: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import RandomForestClassifier

    training = np.setdiff1d(np.arange(len(codes)), held)
    forest = RandomForestClassifier(random_state=seed).fit(spectra[training], codes[training])
    return forest.predict(spectra[held])


def _method(samples: Samples, trials: Trials, truth: np.ndarray) -> str:
    method = "cross-validation of the training labels, holding out whole polygons, regions or lone points"
    if len(trials.plans) > 1 and all(plan.share for plan in trials.plans):
        far, near = (plan.share for plan in trials.plans)
        method = (
            f"cross-validation of the training labels, holding out whole fields of points for the "
            f"{far:.0%} of the map that lies far from them, and single points for the other {near:.0%}, "
            "so that each label counts twice"
        )
    method += "; the overall accuracy allows for the fields that a fold lacks"
    if len(trials.table) < len(samples):
        method += f"; on a random {len(trials.table):,} of their {len(samples):,} pixels"
    if not samples.on_scene.any():
        method += "; none lies on this scene, so the map itself may be far worse"
    unscored = [name for code, name in samples.legend.name_of.items() if code not in truth]
    if unscored:
        method += f"; not scored, for lying in a single one: {listing(unscored)}"
    return method
