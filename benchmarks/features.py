"""Masks, novelty, `suggest` and `reference` beside plain mapping: python -m benchmarks.features"""

from functools import partial

import numpy as np

import ldtsa_dask as ld
from benchmarks import harness, layouts
from ldtsa_dask.scene.arrays import grid_of, on_grid

#: Rows, columns and bands.
SHAPES = [(300, 400, 60), (2048, 2560, 60)]


def jobs(stored, folder):
    """Each job's name, its call of the API given an output, and its command line without one."""
    path = stored.path
    scene = ld.open_scene(path)
    labels = layouts.training_points(*scene.shape[1:], folder / "train.gpkg")
    model = ld.SceneClassifier().fit(scene, labels)
    saved = folder / "model.npz"
    model.save(saved)
    classes = folder / "map.zarr"
    ld.write(model.predict(scene), classes)
    mask = folder / "mask.tif"
    rows, cols = np.indices(scene.shape[1:])
    ld.write(on_grid(((rows // 70 + cols // 90) % 3 == 0).astype("uint8"), grid_of(scene)), mask)

    def mapped(output, layers=("classes", "confidence"), **options):
        ld.write(model.apply(ld.open_scene(path, **options), layers), output)

    predict = ["predict", saved, path]
    yield "predict", mapped, predict
    yield "with a mask", partial(mapped, mask=mask), [*predict, "--mask", mask]
    yield (
        "with novelty",
        partial(mapped, layers=("classes", "confidence", "novelty")),
        [*predict, "--novelty"],
    )
    yield "suggest", lambda _: ld.suggest(model, path, 50), ["suggest", saved, path]
    yield "reference", lambda _: ld.reference_sample(classes, 500), ["reference", classes]


def main():
    harness.header("Scene", "Job", "API, s", "Command, s")
    for shape in SHAPES:
        with harness.scratch() as folder, harness.workers():
            stored = layouts.store(layouts.generate(*shape), folder)
            for name, call, words in jobs(stored, folder):
                suffix = ".zarr" if words[0] == "predict" else ".gpkg"
                api = harness.seconds_writing(call, folder, suffix, repeats=2)
                command = harness.seconds_writing(partial(harness.command, *words, "-o"), folder, suffix, 1)
                harness.row(" x ".join(map(str, shape)), name, api, command)


if __name__ == "__main__":
    main()
