"""From labelled pixels to a fitted model: survey, try the candidates, choose a blend, and fit it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from ..kernels.threads import single_threaded
from ..labels.pixels import seed_of
from ..labels.sampling import Samples
from ..model.health import Brightness
from ..model.model import Calibration, Context, Model
from ..model.novelty import UNKNOWN_ABOVE, Novelty
from ..scene.arrays import bands_of
from . import assembly
from .calibration import USUAL, fit_calibration
from .candidates import FLEXIBLE
from .folds import plan_folds
from .importance import importance_of
from .levels import LEVELS, levels_of
from .mixtures import with_mixtures
from .neighbourhoods import Neighbourhoods
from .pipeline import Learner, Pipeline
from .prototypes import in_units
from .reducers import is_linear
from .selection import Blend, Selection, candidates_for
from .self_training import SelfTraining, suits_self_training, with_guesses
from .survey import Survey
from .trials import Trials
from .unlabelled import draw_unlabelled

#: The levels that are tried first. Those on both sides of the middle one follow only if it wins.
_FIRST_LEVELS = [0, 2, 4]


@dataclass(frozen=True, eq=False)
class Search:
    """What was read and tried, and the blend that won among `levels`. `asked` is (reducer, context, seed)."""

    survey: Survey
    trials: Trials
    levels: list[int]
    blend: Blend
    asked: tuple[Any, int | str, int]


def search(samples: Samples, learner: Learner, context: int | str, seed: int) -> Search:
    """Cross-validate the candidates that a `context` setting allows.

    The built-in classifier is the judge even where the user's will be fitted, which keeps the time bounded.
    """
    allowed = levels_of(context)
    with_neighbours = sum(len(origin.index) for origin in samples.origins if origin.scene is not None)
    if len(allowed) > 1 and with_neighbours < len(samples) / 2:
        allowed = [0]
    with single_threaded():
        survey = Survey(samples, learner.reducer is None, seed)
        trials = Trials.planned(survey.table, plan_folds(samples, survey.index, survey.table, seed))

        def best_of(levels: list[int]) -> Blend:
            survey.add(levels)
            wanted = [each for level in levels for each in candidates_for(level, survey.table.classes)]
            untried = [each for each in dict.fromkeys(wanted) if each not in trials.probabilities]
            trials.run(survey.table, Learner(learner.reducer), untried)
            return Selection(trials, trials.made).choose(levels)

        levels = _FIRST_LEVELS if len(allowed) > 1 else allowed
        blend = best_of(levels)
        if len(allowed) > 1 and blend.level == _FIRST_LEVELS[1]:
            levels = allowed
            blend = best_of(levels)
    return Search(survey, trials, levels, blend, (learner.reducer, context, seed))


def train(found: Search, scene: xr.DataArray, learner: Learner, n_components: int | None) -> Model:
    """Fit the blend that a search chose to all the samples. `scene` is the one that they were drawn for."""
    survey = found.survey
    samples = survey.samples
    level = found.blend.level
    weights = found.blend.weights if learner.classifier is None else {found.blend.leader: 1.0}
    with single_threaded():
        table = survey.whole(level, is_linear(learner.reducer))
        pipeline = Pipeline(table, learner)
        novelty = in_units(pipeline.novelty(0)[0], found.trials.unit(0))
        calibration = _calibration(found) if learner.classifier is None else None
        members = pipeline
        if calibration and learner.reducer is None and not level:
            members = Pipeline(_adapted(table, found, scene, calibration, novelty), learner)
        fitted = {members.fit(candidate): weight for candidate, weight in weights.items()}
        added = len(members.table) - len(table)
        own = {each: weight for each, weight in fitted.items() if not each.candidate.level}
        smoothed = {each: weight for each, weight in fitted.items() if each.candidate.level}

        context = None
        if level:
            smoothed_novelty = in_units(pipeline.novelty(level)[0], found.trials.unit(level))
            branch, measure = assembly.context_branch(table, smoothed, smoothed_novelty)
            context = Context(survey.guides[level], LEVELS[level].filter, branch, measure)

        params = replace(FLEXIBLE[0], n_components=n_components or FLEXIBLE[0].n_components)
        reducer = pipeline.reducer.components(params)
        spectra = samples.X[survey.index]
        components = np.asarray(reducer.transform(spectra))
        return Model(
            bands=bands_of(scene),
            band_index=samples.band_index,
            centre=table.columns.centre,
            brightness=Brightness.of(samples.X),
            legend=samples.legend,
            reducer=reducer,
            n_components=components.shape[1],
            per_pixel=assembly.per_pixel_branch(table, own),
            context=context,
            calibration=calibration,
            novelty=assembly.on_spectra(table, novelty),
            importance=importance_of(survey.table, spectra, components),
            settings=_settings(found, weights, components.shape[1], calibration, added),
        )


def _adapted(
    table: Neighbourhoods, found: Search, scene: xr.DataArray, calibration: Calibration, novelty: Novelty
) -> Neighbourhoods:
    """The table of all samples at level 0, with what the scene's unlabelled pixels can add to it."""
    survey = found.survey
    library = np.flatnonzero(survey.samples.rows < 0)
    # Labels from elsewhere do not show how far the model's guesses on this scene can be trusted.
    guess = survey.samples.on_scene.mean() > 0.5 and suits_self_training(found.trials)
    if not guess and not len(library):
        return table
    unlabelled = draw_unlabelled(survey, scene)
    if guess:
        teacher = SelfTraining(survey.table, found.blend, calibration, novelty)
        table = with_guesses(table, *teacher.guesses(unlabelled))
    ground = unlabelled[novelty.measure(unlabelled) <= UNKNOWN_ABOVE]
    if len(library) and len(ground):
        table = with_mixtures(table, library, ground, seed_of(survey.seed))
    return table


def _calibration(found: Search) -> Calibration:
    trials = found.trials
    made = trials.made
    if not made.any():
        return USUAL
    # Novelty tells near pixels from far ones, so both sets of folds have a say whatever their shares.
    shares = np.array([plan.share for plan in trials.plans]) + 0.25
    weights = trials.table.weights(1)[trials.rows] * shares[trials.plan]
    probabilities = found.blend.predict(trials)
    novelty = trials.novelty(found.blend.level)
    columns = probabilities, trials.codes, weights, novelty, trials.fields
    return fit_calibration(*(column[made] for column in columns))


def _settings(
    found: Search, weights: dict[Any, float], n_components: int, calibration: Calibration | None, added: int
) -> dict[str, Any]:
    selection = Selection(found.trials, found.trials.made)
    accuracies = {}
    if selection.weights.any():
        accuracies = {str(n): round(selection.accuracy(selection.blend_at(n)[1]), 4) for n in found.levels}
    settings = {
        "context": found.blend.level,
        "context_chosen": len(accuracies) > 1,
        "n_components": n_components,
        "members": {f"{each.name}, level {each.level}": round(weight, 3) for each, weight in weights.items()},
        "added_spectra": added,
        "tuning_pixels": len(found.survey.index),
        "tuning_accuracy_by_context": accuracies,
    }
    if calibration:
        settings["sharpness"] = round(calibration.sharpness, 3)
    return settings
