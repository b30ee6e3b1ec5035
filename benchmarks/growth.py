"""Ten times the classes, or ten times the bands: python -m benchmarks.growth

Each job should then take at most about fifteen times as long, inside the memory that is planned.
"""

import time

import numpy as np

import ldtsa_dask as ld
from benchmarks import cubes, harness, layouts
from ldtsa_dask.scene.arrays import on_grid
from ldtsa_dask.scene.grid import Grid
from ldtsa_dask.validation import estimate

SIDE = 176
PER_CLASS = 10
#: Classes and bands.
SIZES = [(100, 50), (1000, 50), (16, 200), (16, 2000)]


def labelled_scene(classes, bands, folder):
    spectra, truth = cubes.spectra(SIDE * SIDE, bands, classes)
    cube = (spectra.T * 10_000).astype("int16").reshape(bands, SIDE, SIDE)
    labels = np.zeros(len(truth), "uint16")
    random = np.random.default_rng(0)
    for code in range(classes):
        labels[random.permutation(np.flatnonzero(truth == code))[:PER_CLASS]] = code + 1
    grid = Grid(SIDE, SIDE, layouts.ORIGIN, layouts.CRS)
    path = folder / f"{classes}-{bands}.zarr"
    ld.write(on_grid(cube, grid, "band"), path)
    return ld.open_scene(path), on_grid(labels.reshape(SIDE, SIDE), grid)


def measure(classes, bands, folder, client):
    scene, labels = labelled_scene(classes, bands, folder)
    model = ld.SceneClassifier()
    planned = model.plan(scene, classes).worker_bytes(1)
    times = [time.perf_counter()]
    model.fit(scene, labels)
    times.append(time.perf_counter())
    estimate(model, scene, model.samples_)
    times.append(time.perf_counter())
    ld.write(model.apply(scene), folder / f"{classes}-{bands}-map.zarr")
    times.append(time.perf_counter())
    memory = f"{planned / 1e9:.2f} GB", harness.worker_peak(client), f"{harness.peak_bytes() / 1e9:.2f} GB"
    return *np.diff(times), *memory


def main():
    harness.header(
        "Classes", "Bands", "Fit, s", "Estimate, s", "Map, s", "Planned", "Peak of a worker", "Of the client"
    )
    for size in SIZES:
        with harness.scratch() as folder, harness.workers() as client:
            measure(16, 20, folder, client)  # compiles and imports
            harness.row(*size, *measure(*size, folder, client))


if __name__ == "__main__":
    main()
