"""From a scene's labelled pixels to a fitted model."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from sklearn.base import clone

from ..errors import LdtsaError
from ..kernels.threads import single_threaded
from ..ldtsa.estimator import LDTSA
from ..model.context import Context
from ..model.health import Brightness
from ..model.kernel import Head, Projection
from ..model.model import Model
from ..parallel.gather import each
from ..scene.arrays import bands_of
from .neighbourhoods import LEVELS, Table
from .reducers import linear, matrix_of, ring_of
from .selection import COMPONENTS, Choice, Evidence, Learner, Recipe, choose
from .survey import Survey

if TYPE_CHECKING:
    from ..labels.sampling import Samples


def levels_of(context: int | str) -> list[int]:
    """The levels that a `context` setting leaves to choose from."""
    known = [0, *LEVELS]
    if isinstance(context, str) and context == "auto":
        return known
    if isinstance(context, Integral) and not isinstance(context, bool) and context in known:
        return [int(context)]
    raise LdtsaError(
        f"context is {context!r}; expected 'auto' or a level from 0 (none) to {known[-1]} (widest)."
    )


def learner_of(reducer: Any, classifier: Any) -> Learner:
    """What cross-validation fits, where None stands for the built-in reducer or classifier."""
    if reducer is None:
        return Learner(LDTSA(COMPONENTS, n_same=16).get_params(), True, classifier)
    return Learner(reducer.get_params() if type(reducer) is LDTSA else reducer, False, classifier)


def train(
    scene: xr.DataArray,
    samples: Samples,
    reducer: Any,
    classifier: Any,
    context: int | str,
    random_state: int,
) -> tuple[Model, Evidence]:
    """Fit clones of the reducer and classifier; None stands for the built-in one with automatic settings.

    The evidence on which settings were chosen comes too, so that validation need not read it again.
    """
    levels, learner = levels_of(context), learner_of(reducer, classifier)
    with single_threaded():
        survey = Survey(scene, samples, levels, random_state)
        choice = choose(survey.evidence, learner, levels, random_state, partial(each, "Choosing settings"))
        recipe, centre = choice.recipe, survey.evidence.centre
        # The components that users see are not smoothed, so their reducer is fitted to raw spectra.
        shown = _fit_reducer(survey, learner, samples.X, 0, {} if recipe.level else learner.changes(recipe))
        features, table = _fit_features(survey, learner, recipe, shown)
        fitted = learner.fit_classifier(table, survey.codes, recipe)
    sharpness = choice.sharpness if isinstance(fitted, Head) else 1.0
    if recipe.level:
        spatial = Context(
            Projection(centre, survey.guides[recipe.level]), LEVELS[recipe.level].filter, sharpness
        )
    elif isinstance(fitted, Head):
        fitted = replace(fitted, weights=fitted.weights * sharpness)
    model = Model(
        bands=bands_of(scene),
        band_index=samples.band_index,
        centre=centre,
        brightness=Brightness.of(samples.X),
        legend=samples.legend,
        reducer=shown,
        n_components=np.shape(shown.transform(samples.X[:1]))[1],
        features=features,
        classifier=fitted,
        context=spatial if recipe.level else None,
        settings=_settings(learner, choice, len(levels) > 1, survey),
    )
    return model, survey.evidence


def _fit_reducer(survey: Survey, learner: Learner, X: np.ndarray, level: int, changes: dict[str, Any]) -> Any:
    if not isinstance(learner.reducer, dict):
        return clone(learner.reducer).fit(X, survey.codes)
    ring = ring_of(survey.evidence.tables, level)
    fitted = LDTSA(**learner.reducer | changes).fit(X, survey.codes, ring=ring)
    return Projection(survey.evidence.centre, fitted.components_)


def _fit_features(survey: Survey, learner: Learner, recipe: Recipe, shown: Any) -> tuple[Any, Table]:
    """What turns spectra into the classifier's features, and every sample's features."""
    if not learner.linear:
        return shown, survey.table(recipe.level, shown.transform)
    centre, table, fitted = survey.evidence.centre, survey.table(recipe.level), shown
    if recipe.level:
        fitted = _fit_reducer(survey, learner, table.values + centre, recipe.level, learner.changes(recipe))
    matrix = fitted.matrix if isinstance(fitted, Projection) else matrix_of(fitted, centre)
    matrix = matrix * learner.scales(linear(matrix)(table.values), recipe)[:, None]
    return Projection(centre, matrix), table.mapped(linear(matrix))


def _settings(learner: Learner, choice: Choice, automatic: bool, survey: Survey) -> dict[str, Any]:
    recipe = choice.recipe
    settings: dict[str, Any] = {
        "context": recipe.level,
        "context_chosen": automatic,
        **learner.changes(recipe),
    }
    if learner.free:
        settings["n_components"] = min(recipe.n_components, int(survey.spectra.varying.sum()))
    if learner.classifier is None:
        settings |= {"flatten": recipe.flatten * learner.linear, **asdict(recipe.shape)}
        settings["sharpness"] = round(choice.sharpness, 3)
    scores = {str(level): round(accuracy, 4) for level, accuracy in choice.accuracies.items()}
    return settings | {"tuning_pixels": len(survey.index), "tuning_accuracy_by_context": scores}
