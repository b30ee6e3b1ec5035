"""`ldtsa fit`, and the steps of it that `classify` shares."""

from __future__ import annotations

import xarray as xr

from ...classifier import SceneClassifier
from ...io.outputs.targets import require_apart, require_free_file, require_visible
from ...io.storage import absolute
from ...labels import Labels
from ...ldtsa.estimator import LDTSA
from ...parallel.lazy import urls_of
from ...parallel.memory import Plan
from .. import recipe
from ..cluster import scheduler_for
from ..console import say, show, show_plan
from ..settings import require_known
from .inputs import labels_of, scene_of


def fit(job: recipe.Fit) -> None:
    output = absolute(job.output)
    require_free_file(output, job.overwrite)
    model = unfitted(job)
    scene = scene_of(job)
    labels = labels_of(job, job.labels, job.colours)
    require_apart(output, [*urls_of(scene), *labels.urls])
    plan = plan_of(model, scene, labels)
    if job.dry_run:
        show_plan(plan)
        return
    with scheduler_for(job.cluster, plan):
        train(model, scene, labels)
    model.save(output, overwrite=job.overwrite, recipe=job.resolved())
    show(model.facts() | {"written": job.output})


def unfitted(job: recipe.Fit) -> SceneClassifier:
    reducer = None
    if job.reducer is not None:
        require_known(job.reducer, LDTSA().get_params(), "reducer setting")
        reducer = LDTSA(**job.reducer)
    return SceneClassifier(
        reducer,
        context=job.context,
        max_per_class=job.max_per_class,
        random_state=job.random_state,
        unknown=job.unknown,
        n_components=job.n_components,
    )


def plan_of(model: SceneClassifier, scene: xr.DataArray, labels: Labels) -> Plan:
    if labels.legend is None:  # a label raster's classes are known once it is read
        return model.plan(scene)
    return model.plan(scene, len(labels.legend.codes))


def train(model: SceneClassifier, scene: xr.DataArray, labels: Labels) -> None:
    require_visible([*urls_of(scene), *labels.worker_urls])
    model.fit(scene, labels)
    say(f"{model.summary_}\n")
