"""`ldtsa classify`: fit, map the scene and report, into one folder."""

from __future__ import annotations

from functools import partial

import xarray as xr

from ...accuracy import assess
from ...accuracy.matching import require_match
from ...classifier import SceneClassifier
from ...errors import LdtsaError
from ...io.outputs.targets import write_text
from ...io.storage import token
from ...labels import Labels
from ...labels.reading.columns import Absent
from ...labels.sampling import require_overlap, sample
from ...model.layers import DEFAULT_LAYERS
from ...parallel.lazy import raster_of, urls_of
from ...plot.digest import Digest
from ...scene.arrays import grid_of
from ...validation import estimate
from ...version import __version__
from .. import folder, recipe
from ..cluster import scheduler_for
from ..console import say, show, show_plan
from ..report import Report, make_report
from .background import in_background
from .fit import plan_of, train, unfitted
from .inputs import labels_of, scene_of
from .writing import describe_fills

_NO_ESTIMATE = "Accuracy is unknown: no class has a second polygon or patch to hold out. Add some, or --test."
_LAYERS = (*DEFAULT_LAYERS, "novelty")


def classify(job: recipe.Classify) -> None:
    with folder.claimed(job.output, job.overwrite, job.dry_run) as out:
        classify_into(out, job)


def classify_into(out: folder.Folder, job: recipe.Classify) -> None:
    """Run the job in a folder that has been claimed."""
    model = unfitted(job)
    scene = scene_of(job)
    labels = labels_of(job, job.labels, job.colours)
    test = _test_labels(job, job.test) if job.test else None
    if job.probability_sample and (test is None or test.has_polygons):
        raise LdtsaError("--probability-sample needs reference points or pixels. Give them with --test FILE.")
    plan = plan_of(model, scene, labels)
    if job.dry_run:
        show_plan(plan)
        return

    # The test labels shape only the report, so a run may be finished with other ones.
    run_id = token(raster_of(scene).name, labels.fingerprint, model.get_params(), __version__)
    inputs = [*urls_of(scene), *labels.urls, *job.side_files().values()]
    if test is not None:
        inputs += test.urls
    out.check(job.resolved(), run_id, inputs, [*urls_of(scene), *labels.worker_urls])

    with scheduler_for(job.cluster, plan):
        plan.require_fit()
        if test is not None:
            require_overlap(test, grid_of(scene))
        resuming = out.resuming and out.has(folder.MODEL)
        if resuming:
            model = _saved_model(out, scene, labels)
        else:
            train(model, scene, labels)
        if test is not None:
            require_match(test, model.legend_, grid_of(scene))
        out.begin(afresh=not resuming)
        if not resuming:
            model.save(out[folder.MODEL], recipe=job.resolved())
        report, fills = _map_and_report(out, job, model, scene, test)
    write_text(out[folder.PAGE], report.html)
    write_text(out[folder.REPORT], report.json)
    out.finish()

    show(model.facts())
    ending = f"Results are in {job.output}; start with {folder.PAGE}."
    for paragraph in (report.accuracy or _NO_ESTIMATE, describe_fills(fills), report.unknown, ending):
        if paragraph:
            say(f"\n{paragraph}")


def _test_labels(job: recipe.Classify, paths: list[str]) -> Labels:
    try:
        return labels_of(job, paths)
    except Absent as missing:
        # Points from `ldtsa reference` have their own layer and column, whatever the training labels have.
        try:
            return labels_of(job.model_copy(update={"column": "class", "layer": None}), paths)
        except LdtsaError:
            raise missing from None


def _saved_model(out: folder.Folder, scene: xr.DataArray, labels: Labels) -> SceneClassifier:
    """The model of the interrupted run, with the training table that its file leaves out."""
    model = SceneClassifier.load(out[folder.MODEL])
    model.samples_ = sample(scene, labels, max_per_class=model.max_per_class, random_state=model.random_state)
    say(f"Resuming with the saved model.\n{model.summary_}\n")
    return model


def _map_and_report(
    out: folder.Folder, job: recipe.Classify, model: SceneClassifier, scene: xr.DataArray, test: Labels | None
) -> tuple[Report, int]:
    """Write the store and the GeoTIFFs. Returns the report, and the number of undeclared fill pixels."""
    assert model.samples_ is not None
    # The estimate needs only the labels, so it fills the cores that mapping leaves idle.
    estimates = in_background(partial(estimate, model, scene, model.samples_))
    results = model.apply(scene, _LAYERS).assign_attrs(ldtsa_recipe=job.resolved())
    fills = out.write_results(results)["fills"]

    # One read of the store gives the GeoTIFFs, the areas and the pictures.
    digest = Digest(results["classes"], scene)
    for part in out.export(digest.of_tile):
        digest.add(part)
    layers = {name: out.layer(name) for name in folder.GEOTIFFS}
    tested = None
    if test is not None:
        tested = assess(layers["classes"], test, probability_sample=job.probability_sample)
    report = make_report(model, scene, layers, estimates.result(), tested, digest, fills=fills)
    return report, fills
