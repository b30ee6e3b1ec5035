"""Estimate a model's accuracy from its training labels, without leaking."""

from __future__ import annotations

from functools import partial

import numpy as np
import xarray as xr
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from .accuracy import Assessment
from .classifier import SceneClassifier
from .errors import listing
from .io.scenes import open_scene
from .kernels.threads import single_threaded
from .labels.sampling import Samples
from .learning.selection import nested
from .learning.survey import Survey
from .learning.training import learner_of, levels_of
from .parallel.gather import each


def estimate(model: SceneClassifier, scene: xr.DataArray, samples: Samples) -> dict[str, Assessment]:
    """Nested cross-validation of a fitted model's settings, and of the same with PCA and LDA as the reducer.

    Whole polygons, patches or clusters are held out, and the automatic choice is made again without them.
    A class that lies in one of those always trains and is never scored.

    Returns
    -------
    An assessment for each reducer by name, the model's own first. Empty if no class can be held out.
    """
    levels, seed = levels_of(model.context), model.random_state
    with single_threaded():
        evidence = model.evidence_ if samples is model.samples_ else None
        evidence = evidence or Survey(open_scene(scene), samples, levels, seed).evidence
        codes = np.array(samples.legend.codes)
        # Inner fits see about three fifths of the pixels, and PCA needs one for each component.
        components = max(min(model.model_.n_components, samples.X.shape[1], len(evidence.codes) // 3), 1)
        rivals = {
            "PCA": PCA(components, svd_solver="covariance_eigh"),
            "LDA": LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto"),
        }
        own = "LDTSA" if model.reducer is None else type(model.reducer).__name__
        reducers = {own: model.reducer} | {name: rival for name, rival in rivals.items() if name != own}
        assessments = {}
        for name, reducer in reducers.items():
            run = partial(each, f"Cross-validating {name}")
            index, predicted = nested(evidence, learner_of(reducer, model.classifier), levels, seed, run)
            if len(index):
                truth = codes[evidence.codes[index]]
                method = _method(samples, truth, len(evidence.codes))
                assessments[name] = Assessment.from_predictions(
                    truth, codes[predicted], samples.legend, method
                )
            elif name == own:
                break
    return assessments


def _method(samples: Samples, truth: np.ndarray, surveyed: int) -> str:
    method = "nested cross-validation of the training labels, holding out whole polygons, patches or clusters"
    if surveyed < len(samples):
        method += f", on a random {surveyed:,} of their {len(samples):,} pixels"
    legend = samples.legend
    if unscored := [name for code, name in zip(legend.codes, legend.names, strict=True) if code not in truth]:
        method += f"; not scored, for lying in a single one: {listing(unscored)}"
    return method
