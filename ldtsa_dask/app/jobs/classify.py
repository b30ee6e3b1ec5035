"""`ldtsa classify`: fit, map the scene and report, into one folder."""

from __future__ import annotations

import xarray as xr

from ...accuracy import Assessment, assess, class_areas
from ...accuracy.compare import require_match
from ...classifier import SceneClassifier
from ...errors import LdtsaError
from ...io.outputs import cog, store
from ...io.outputs.output import write
from ...io.scenes import open_layer
from ...io.storage import token
from ...labels import Labels
from ...labels.sampling import require_overlap, sample
from ...parallel.lazy import raster_of, urls_of
from ...scene.arrays import grid_of
from ...validation import estimate
from ...version import __version__
from .. import folder, recipe
from ..cluster import scheduler_for
from ..console import say, show, show_plan
from ..info import scene_facts
from ..report import render_report
from .assess import write_json, write_text
from .fit import plan_of, train, unfitted
from .inputs import labels_of, scene_of

_NO_ESTIMATE = "Accuracy is unknown: no class has a second polygon or patch to hold out. Add some, or --test."


def classify(job: recipe.Classify) -> None:
    out = folder.Folder(job.output, job.overwrite)
    model = unfitted(job)
    scene = scene_of(job)
    labels = labels_of(job, job.labels)
    test = labels_of(job, job.test) if job.test else None
    if job.probability_sample and (test is None or test.has_polygons):
        raise LdtsaError("--probability-sample needs reference points or pixels. Give them with --test FILE.")
    plan = plan_of(model, scene, labels)
    if job.dry_run:
        show_plan(plan)
        return
    # The test labels shape only the report, so a run may be finished with other ones.
    run_id = token(raster_of(scene).name, labels.fingerprint, model.get_params(), __version__)
    out.check(job.resolved(), run_id, [*urls_of(scene), *labels.urls, *(test.urls if test else ())])

    with scheduler_for(job.cluster, plan):
        plan.require_fit()
        if test is not None:
            require_overlap(test, grid_of(scene))
        fitted = out.resuming and out.has(folder.MODEL)
        if fitted:
            model = SceneClassifier.load(out[folder.MODEL])
            model.samples_ = sample(
                scene, labels, max_per_class=job.max_per_class, random_state=job.random_state
            )
            say(f"Resuming with the saved model.\n{model.summary_}\n")
        else:
            train(model, scene, labels)
        if test is not None:
            require_match(test, model.legend_)
        out.begin(afresh=not fitted)
        if not fitted:
            model.save(out[folder.MODEL], recipe=job.resolved())
        written = store.attributes(out[folder.RESULT])
        if not written or written["ldtsa_status"] != "complete":
            write(model.apply(scene).assign_attrs(ldtsa_recipe=job.resolved()), out[folder.RESULT])
        cog.export(out[folder.RESULT], "classes", out[folder.MAP])
        accuracy = _report(job, out, model, scene, test)
    out.finish()
    show(model.facts())
    say(f"\n{accuracy or _NO_ESTIMATE}\n\nResults are in {job.output}; start with {folder.PAGE}.")


def _report(
    job: recipe.Classify,
    out: folder.Folder,
    model: SceneClassifier,
    scene: xr.DataArray,
    test: Labels | None,
) -> Assessment | None:
    classes = open_layer(out[folder.RESULT], variable="classes")
    confidence = open_layer(out[folder.RESULT], variable="confidence")
    assert model.samples_ is not None
    comparison = estimate(model, scene, model.samples_)
    accuracy = next(iter(comparison.values()), None)
    if test is not None:
        accuracy = assess(classes, test, probability_sample=job.probability_sample)
    report = {
        "accuracy": accuracy and accuracy.to_dict(),
        "comparison": {name: each.to_dict() for name, each in comparison.items()},
        "areas": class_areas(classes),
        "labels": model.summary_.to_dict(),
        "settings": model.settings_,
        "scene": scene_facts(scene),
        "model": model.facts(),
    }
    write_text(out[folder.PAGE], render_report(report, model, scene, classes, confidence))
    write_json(out[folder.REPORT], report)
    return accuracy
