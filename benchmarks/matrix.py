"""Every layout, shape, job and interface: python -m benchmarks.matrix [layouts] [shapes] [jobs]

Further words pick the layouts whose names hold them, or the shapes with those numbers of bands.
"""

import sys
from functools import partial

import rioxarray  # noqa: F401
import yaml
from sklearn.metrics import confusion_matrix

import ldtsa_dask as ld
from benchmarks import harness, layouts, peers
from benchmarks.harness import classify
from benchmarks.layouts import SHAPE
from ldtsa_dask.io.scenes import open_layer

SMALL = (400, 500)
COLUMNS = ("ldtsa, s", "Bare read, s", "Ratio", "Fastest peer", "s", "Speed-up")


def per_pixel_cells(model, stored, folder):
    ours = harness.seconds_writing(partial(classify, model, stored.path), folder)
    bare = harness.seconds(stored.bare_read)
    jobs = {
        name: lambda output, tool=tool: peers.to_zarr(tool(peers.lda(), model.samples_, stored), output)
        for name, tool in (("sklearn-raster", peers.sklearn_raster), ("dask-ml", peers.dask_ml))
    }
    if stored.path.suffix == ".img":
        jobs["Spectral Python"] = partial(peers.spectral_python, model.samples_, stored)
    theirs, name = min((harness.seconds_writing(job, folder, repeats=1), name) for name, job in jobs.items())
    return ours, bare, f"{ours / bare:.2f}x", name, theirs, f"{theirs / ours:.1f}x"


def fitted(stored, folder, context=0):
    labels = layouts.training_points(*stored.shape[1:], folder / "train.gpkg")
    return ld.SceneClassifier(context=context).fit(ld.open_scene(stored.path), labels)


def by_layout(folder, words):
    cube, model = layouts.generate(*SHAPE, 200), None
    harness.header("Layout", *COLUMNS)
    for name in layouts.LAYOUTS:
        if not words or any(word in name for word in words):
            stored = layouts.store(cube, folder, name)
            model = model or fitted(stored, folder)
            harness.row(name, *per_pixel_cells(model, stored, folder))
            stored.remove()


def by_shape(folder, words):
    harness.header("Bands", "Type", "Size", *COLUMNS)
    large = {6: (8192, 10240), 200: SHAPE, 425: (1536, 1536)}
    for bands, dtype, big in (
        (b, d, big) for b in large for d in ("int16", "float32") for big in (False, True)
    ):
        if words and str(bands) not in words:
            continue
        height, width = large[bands] if big else SMALL
        cube = layouts.generate(height, width, bands, dtype)
        size, stored = f"{cube.nbytes / 1e6:,.0f} MB", layouts.store(cube, folder)
        del cube
        harness.row(bands, dtype, size, *per_pixel_cells(fitted(stored, folder), stored, folder))
        stored.remove()


def by_job(folder, words):
    for shape in (SMALL, SHAPE):
        stored = layouts.store(layouts.generate(*shape, 200), folder)
        print(f"\n{shape[0]} x {shape[1]} x 200; bare read {harness.seconds(stored.bare_read):.2f} s")
        harness.header("Job", "Lazy API, s", "`write`, s", "CLI, s", "Recipe, s", "Peer, s")
        for name, cells in jobs(stored, folder):
            harness.row(name, *(cells.get(key, "") for key in ("lazy", "write", "cli", "recipe", "peer")))
        stored.remove()


def jobs(stored, folder):
    path, labels = stored.path, folder / "train.gpkg"
    models = {"pixel": fitted(stored, folder), "context": fitted(stored, folder, "auto")}
    model, scene, place = models["pixel"], ld.open_scene(path), path.parent
    for name, each in models.items():
        each.save(place / f"{name}.npz")
    timed = partial(harness.seconds_writing, folder=folder, repeats=2)

    def commands(suffix, job, **keys):
        def recipe(output):
            (place / "recipe.yaml").write_text(yaml.safe_dump({"job": job, "output": str(output), **values}))
            harness.command("run", place / "recipe.yaml")

        values = {key: value if value is True else str(value) for key, value in keys.items()}
        words = [values[key] for key in ("model", "scene", "map") if key in values]
        words += [
            f"--{key}" if v is True else f"--{key}={v}"
            for key, v in values.items()
            if key not in ("model", "scene", "map")
        ]
        cli = partial(harness.command, job, *words, "-o")
        return {
            "cli": timed(cli, suffix=suffix, repeats=1),
            "recipe": timed(recipe, suffix=suffix, repeats=1),
        }

    def mapped(result, suffix=".zarr"):
        return {
            "lazy": harness.seconds(result.compute, 2),
            "write": timed(partial(ld.write, result), suffix=suffix),
        }

    def peer(method):
        return {
            "peer": timed(
                partial(peers.to_zarr, peers.sklearn_raster(peers.lda(), model.samples_, stored, method))
            )
        }

    saved = {"model": place / "pixel.npz", "scene": path}
    fit = {"lazy": harness.seconds(partial(ld.SceneClassifier().fit, scene, labels), 1)}
    yield "fit, automatic settings", fit | commands(".npz", "fit", scene=path, labels=labels)
    yield (
        "transform",
        mapped(model.transform(scene)) | commands(".zarr", "transform", **saved) | peer("transform"),
    )
    yield "predict", mapped(model.predict(scene)) | commands(".zarr", "predict", **saved) | peer("predict")
    probabilities = commands(".zarr", "predict", **saved, probabilities=True)
    yield "probabilities", mapped(model.predict_proba(scene)) | probabilities | peer("predict_proba")
    with_context = commands(".zarr", "predict", **saved | {"model": place / "context.npz"})
    yield "predict with context", mapped(models["context"].predict(scene)) | with_context

    def their_cog(output):
        classes = peers.sklearn_raster(peers.lda(), model.samples_, stored).astype("uint8")
        classes.drop_attrs().rio.write_transform(layouts.ORIGIN).rio.to_raster(output, driver="COG")

    cog = {
        "write": timed(partial(ld.write, model.predict(scene)), suffix=".tif"),
        "peer": timed(their_cog, suffix=".tif"),
    }
    yield "predict to a COG", cog | commands(".tif", "predict", **saved)
    copy = {
        "write": timed(partial(ld.write, scene)),
        "peer": timed(partial(peers.to_zarr, scene.copy(data=stored.array()))),
    }
    yield "ingest", copy | commands(".zarr", "ingest", scene=path)

    ld.write(model.predict(scene), place / "map.zarr")
    ld.write(models["context"].predict(scene), place / "reference.zarr")
    pair = [open_layer(place / name) for name in ("map.zarr", "reference.zarr")]
    assess = {
        "lazy": harness.seconds(partial(ld.assess, *pair), 2),
        "peer": harness.seconds(lambda: confusion_matrix(*(layer.values.ravel() for layer in pair)), 2),
    }
    yield (
        "assess every pixel",
        assess | commands(".json", "assess", map=place / "map.zarr", labels=place / "reference.zarr"),
    )
    yield "classify, with the report", commands("", "classify", scene=path, labels=labels)


if __name__ == "__main__":
    parts = {"layouts": by_layout, "shapes": by_shape, "jobs": by_job}
    with harness.scratch() as scratch, harness.workers():
        for part in [word for word in sys.argv[1:] if word in parts] or parts:
            parts[part](scratch, [word for word in sys.argv[1:] if word not in parts])
