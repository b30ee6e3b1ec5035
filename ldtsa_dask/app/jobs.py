"""Run the jobs that the command line and recipes describe."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import dask
import xarray as xr
from dask.utils import format_bytes

from ..accuracy import Assessment, assess, class_areas
from ..accuracy.compare import require_match
from ..classifier import SceneClassifier
from ..errors import LdtsaError, listing, redact
from ..io.outputs import cog, store
from ..io.outputs.output import is_tiff, write
from ..io.outputs.targets import require_apart, require_free_file, require_visible, write_text
from ..io.scenes import open_layer, open_scene
from ..io.storage import absolute, signature, token
from ..labels import Labels, open_labels
from ..labels.raster import RasterLabels
from ..labels.sampling import require_overlap, sample
from ..ldtsa.estimator import LDTSA
from ..parallel.lazy import raster_of, urls_of
from ..parallel.writing import Plan, TileWork
from ..scene.arrays import grid_of
from ..validation import estimate
from ..version import __version__
from . import demo, folder, recipe
from .cluster import connect
from .console import say, show, watching
from .info import scene_facts
from .settings import require_known

_HEADER_THREADS = 32
_NO_ESTIMATE = "Accuracy is unknown: no class has a second polygon or patch to hold out. Add some, or --test."


def run(job: recipe.Recipe) -> None:
    """Run one job. Whatever can be checked without a cluster is checked before one is started."""
    with watching():
        _RUNNERS[job.job](job)


def _scene(job: recipe.OnScene) -> xr.DataArray:
    source = job.scene[0] if len(job.scene) == 1 else job.scene
    # No cluster runs yet, and the headers of remote files cost waiting more than work.
    with dask.config.set(num_workers=_HEADER_THREADS if "://" in job.scene[0] else None):
        return open_scene(
            source, variable=job.variable, crs=job.crs, resolution=job.resolution, chunks=job.chunks
        )


def _labels(job: recipe.WithLabels, path: str) -> Labels:
    return open_labels(
        path, column=job.column, layer=job.layer, crs=job.labels_crs, variable=job.labels_variable
    )


def _unfitted(job: recipe.Fit) -> SceneClassifier:
    require_known(job.reducer or {}, LDTSA().get_params(), "reducer setting")
    reducer = None if job.reducer is None else LDTSA(**job.reducer)
    return SceneClassifier(reducer, None, job.context, job.max_per_class, job.random_state)


def _plan(model: SceneClassifier, scene: xr.DataArray, labels: Labels) -> Plan:
    return model.plan(scene, len(labels.legend.codes)) if labels.legend else model.plan(scene)


def _show_plan(plan: Plan) -> None:
    empty = f" ({plan.empty_tiles:,} more are empty)" * bool(plan.empty_tiles)
    show(
        {
            "tiles": f"{plan.tiles:,} of {plan.tile_shape[0]} x {plan.tile_shape[1]} pixels{empty}",
            "bytes in": f"{format_bytes(plan.bytes_in)} uncompressed",
            "bytes out": f"{format_bytes(plan.bytes_out)} uncompressed",
            "memory per task": format_bytes(plan.task_bytes),
        }
    )


def _train(model: SceneClassifier, scene: xr.DataArray, labels: Labels) -> None:
    require_visible([*urls_of(scene), *labels.urls * isinstance(labels, RasterLabels)])
    model.fit(scene, labels)
    say(f"{model.summary_}\n")


def _fit(job: recipe.Fit) -> None:
    output, model = absolute(job.output), _unfitted(job)
    scene, labels = _scene(job), _labels(job, job.labels)
    require_apart(output, [*urls_of(scene), *labels.urls])
    require_free_file(output, job.overwrite)
    plan = _plan(model, scene, labels)
    if job.dry_run:
        return _show_plan(plan)
    with connect(job.cluster):
        _train(model, scene, labels)
    model.save(output, overwrite=job.overwrite, recipe=job.resolved())
    return show(model.facts() | {"written": job.output})


def _write(job: recipe.OnScene, results: xr.Dataset) -> None:
    results = results.assign_attrs(ldtsa_recipe=job.resolved())
    plan = write(results, job.output, overwrite=job.overwrite, dry_run=True)
    if job.dry_run:
        return _show_plan(plan)
    with connect(job.cluster):
        write(results, job.output, overwrite=job.overwrite)
    size = f"{results.sizes['y']:,} x {results.sizes['x']:,} pixels"
    return say(f"Wrote {listing(results)} to {job.output} ({size}).")


def _apply(job: recipe.Transform, outputs: list[str]) -> None:
    require_apart(absolute(job.output), [job.model])
    _write(job, SceneClassifier.load(job.model).apply(_scene(job), outputs))


def _transform(job: recipe.Transform) -> None:
    _apply(job, ["components"])


def _predict(job: recipe.Predict) -> None:
    if is_tiff(job.output):
        _apply(job, ["probabilities" if job.probabilities else "classes"])
    else:
        _apply(job, ["classes", "confidence", *["probabilities"] * job.probabilities])


def _ingest(job: recipe.Ingest) -> None:
    if is_tiff(job.output):
        raise LdtsaError(
            f"ingest writes zarr, but the output is {redact(job.output)}. End its name in .zarr."
        )
    _write(job, _scene(job).to_dataset(name="scene"))


def _assess(job: recipe.Assess) -> None:
    classes, labels = open_layer(job.map), _labels(job, job.labels)
    if job.output:
        require_apart(absolute(job.output), [*urls_of(classes), *labels.urls])
        require_free_file(absolute(job.output), job.overwrite)
    if job.dry_run:
        return _show_plan(TileWork({"classes": raster_of(classes)}).plan(written=0))
    with connect(job.cluster):
        require_visible(urls_of(classes))
        report = assess(classes, labels, probability_sample=job.probability_sample)
    if job.output:
        write_text(absolute(job.output), _json(report.to_dict()))
    return say(report)


def _classify(job: recipe.Classify) -> None:
    out, model = folder.Folder(job.output, job.overwrite), _unfitted(job)
    scene, labels = _scene(job), _labels(job, job.labels)
    test = _labels(job, job.test) if job.test else None
    if job.probability_sample and (test is None or test.has_polygons):
        raise LdtsaError("--probability-sample needs reference points or pixels. Give them with --test FILE.")
    # The test labels shape only the report, so a run may be finished with other ones.
    options = job.model_dump(include={"column", "layer", "labels_crs", "labels_variable"})
    run_id = token(
        raster_of(scene).name,
        [signature(url) for url in labels.urls],
        options,
        model.get_params(),
        __version__,
    )
    out.check(job.resolved(), run_id, [*urls_of(scene), *labels.urls, *(test.urls if test else ())])
    plan = _plan(model, scene, labels)
    if job.dry_run:
        return _show_plan(plan)

    with connect(job.cluster):
        plan.require_fit()
        if test is not None:
            require_overlap(test, grid_of(scene))
        if fitted := out.resuming and out.has(folder.MODEL):
            model = SceneClassifier.load(out[folder.MODEL])
            model.samples_ = sample(
                scene, labels, max_per_class=job.max_per_class, random_state=job.random_state
            )
            say(f"Resuming with the saved model.\n{model.summary_}\n")
        else:
            _train(model, scene, labels)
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
    return say(f"\n{accuracy or _NO_ESTIMATE}\n\nResults are in {job.output}; start with {folder.PAGE}.")


def _report(
    job: recipe.Classify,
    out: folder.Folder,
    model: SceneClassifier,
    scene: xr.DataArray,
    test: Labels | None,
) -> Assessment | None:
    from .report import render_report

    classes, confidence = (
        open_layer(out[folder.RESULT], variable=name) for name in ("classes", "confidence")
    )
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
    write_text(out[folder.REPORT], _json(report))
    return accuracy


def _json(values: dict[str, Any]) -> str:
    return json.dumps(values, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def _demo(job: recipe.Demo) -> None:
    say(f"{demo.CREDIT}\n")
    if job.dry_run:
        return _show_plan(SceneClassifier(context=job.context).plan(demo.indian_pines()["scene"]))
    files = demo.write_inputs(f"{absolute(job.output)}/inputs")
    classify = recipe.Classify.model_validate(job.model_dump(exclude={"job"}) | files)
    # Running the demo again would write the same results, so replacing them loses nothing.
    again = folder.recipe_in(job.output).startswith(classify.resolved())
    return _classify(classify.model_copy(update={"overwrite": job.overwrite or again}))


_RUNNERS: dict[str, Callable[[Any], None]] = {
    "demo": _demo,
    "classify": _classify,
    "fit": _fit,
    "predict": _predict,
    "transform": _transform,
    "assess": _assess,
    "ingest": _ingest,
}
