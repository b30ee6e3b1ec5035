"""The headline speeds, side by side in one run: python -m benchmarks.headline"""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_info

import ldtsa_dask as ld
from benchmarks import cubes, harness, layouts, peers
from benchmarks.harness import classify
from benchmarks.layouts import SHAPE
from ldtsa_dask.io.scenes import open_layer


def main():
    print("BLAS kernel:", *{pool["architecture"] for pool in threadpool_info() if "architecture" in pool})
    with harness.scratch() as folder, harness.workers():
        stored = layouts.store(layouts.generate(*SHAPE, 200), folder)
        labels = layouts.training_points(*SHAPE, folder / "train.gpkg")
        scene, ingested = ld.open_scene(stored.path), folder / "ingested.zarr"
        harness.command("ingest", stored.path, "-o", ingested)
        per_pixel, default = (ld.SceneClassifier(context=c).fit(scene, labels) for c in (0, "auto"))
        samples, timed = per_pixel.samples_, partial(harness.seconds_writing, folder=folder)
        level = default.settings_["context"]

        def peer(tool, estimator):
            return timed(lambda output: peers.to_zarr(tool(estimator(), samples, stored), output), repeats=2)

        bare = harness.seconds(stored.bare_read, 5)
        usual, plain = peer(peers.sklearn_raster, peers.lda_1nn), peer(peers.sklearn_raster, peers.lda)
        times = {
            "bare read with zarr": bare,
            "sklearn-raster, shrinkage LDA + 1-NN": usual,
            "sklearn-raster, plain LDA": plain,
            "dask-ml, plain LDA": peer(peers.dask_ml, peers.lda),
            "**ldtsa, per pixel**": timed(partial(classify, per_pixel, stored.path), repeats=5),
            "**ldtsa, per pixel, after `ingest`**": timed(partial(classify, per_pixel, ingested), repeats=5),
            f"**ldtsa, default context** (level {level})": timed(partial(classify, default, stored.path)),
        }
        harness.header("Job", "Seconds", "Speed-up on LDA + 1-NN", "On plain LDA", "Times the bare read")
        for name, time in times.items():
            harness.row(name, time, f"{usual / time:.1f}x", f"{plain / time:.1f}x", f"{time / bare:.2f}x")

        truth = cubes.truth(*np.indices(SHAPE))
        for name, model in (("per pixel", per_pixel), ("default", default)):
            classify(model, stored.path, folder / f"{name}.zarr")
            print(f"Right, {name}: {(open_layer(folder / f'{name}.zarr').values == truth).mean():.1%}")

    with harness.scratch() as folder:
        harness.header("Command", "Seconds")
        harness.row("`ldtsa --help`", harness.seconds(partial(harness.command, "--help")))
        harness.row(
            "`ldtsa demo`, second run",
            harness.seconds_writing(partial(harness.command, "demo", "-o"), folder, "", 2),
        )


if __name__ == "__main__":
    main()
