"""Memory and time as jobs grow: python -m benchmarks.scale [PART ...]"""

import multiprocessing
import os
import shutil
import sys
import time
from contextlib import suppress
from functools import partial

import dask.array as da
import numpy as np
import xarray as xr
from affine import Affine

import ldtsa_dask as ld
from benchmarks import cubes, harness, layouts, many_workers
from benchmarks.harness import classify
from benchmarks.layouts import SHAPE
from ldtsa_dask.parallel.progress import watcher
from ldtsa_dask.scene.arrays import on_grid
from ldtsa_dask.scene.grid import Grid, Tiling

SIDE = layouts.SIDE


def repeated(stored, rows, cols, linked=None):
    """A store of `rows` x `cols` chunks, which are hard links to the 20 of the 2 GB cube."""
    path = stored.path.with_name(f"{rows}x{cols}.zarr")
    if not path.exists():
        grid = Grid(rows * SIDE, cols * SIDE, layouts.ORIGIN, layouts.CRS)
        scene = on_grid(da.empty((200, *grid.shape), dtype="int16", chunks=-1), grid, "band")
        encoding = {"cube": {"chunks": (200, SIDE, SIDE)}}
        xr.Dataset({"cube": scene}).to_zarr(path, encoding=encoding, compute=False, consolidated=False)
        for i, j in np.ndindex(linked or rows, cols):
            (path / f"cube/c/0/{i}").mkdir(parents=True, exist_ok=True)
            os.link(stored.path / f"cube/c/0/{i % 4}/{j % 5}", path / f"cube/c/0/{i}/{j}")
    return path


def memory(stored, models, folder):
    harness.header(
        "Input", "Context", "Seconds", "Megapixels a second", "Of the 2 GB rate", "Peak of a worker"
    )
    for name, model in models.items():
        rates = []
        for rows, cols in ((4, 5), (8, 10), (32, 30)):
            with harness.workers(memory_limit="2GB") as client:
                classify(model, repeated(stored, 2, 2), folder / f"warm-{name}-{rows}.zarr")
                job = partial(classify, model, repeated(stored, rows, cols))
                seconds = harness.seconds_writing(job, folder, repeats=1 if rows > 8 else 3)
                rates.append(rows * cols * SIDE**2 / seconds / 1e6)
                size = f"{rows * cols * SIDE**2 * 400 / 1e9:.0f} GB"
                harness.row(
                    size, name, seconds, rates[-1], f"{rates[-1] / rates[0]:.0%}", harness.worker_peak(client)
                )


def speed_up(stored, models, folder):
    harness.header("Workers", "Seconds for 25 GB", "Speed-up")
    times = []
    for count in (1, 2):
        with harness.workers(count):
            times.append(
                harness.seconds_writing(partial(classify, models["none"], repeated(stored, 16, 15)), folder)
            )
        harness.row(count, times[-1], f"{times[0] / times[-1]:.2f}x")


def _start(address, model_path, path, output):
    """In a process of its own, as the memory of the submitting process is the point."""
    from distributed import Client

    def stop_at_first_tile(label, items, total):
        next(iter(items))
        harness.row(
            f"{total:,}",
            model.settings_["context"],
            time.perf_counter() - start,
            f"{harness.peak_bytes() / 1e9:.2f} GB",
        )
        raise KeyboardInterrupt

    start = time.perf_counter()
    watcher.set(stop_at_first_tile)
    with Client(address), suppress(KeyboardInterrupt):
        model = ld.SceneClassifier.load(model_path)
        classify(model, path, output)


def million_tiles(stored, models, folder):
    harness.header("Tiles", "Context", "Seconds to the first written tile", "Peak of the submitting process")
    path = repeated(stored, 1000, 1000, linked=3)
    for name, model in models.items():
        model.save(folder / f"{name}.npz")
        with harness.workers() as client:
            classify(model, repeated(stored, 2, 2), folder / f"ready-{name}.zarr")
            arguments = (
                client.scheduler.address,
                folder / f"{name}.npz",
                path,
                folder / f"million-{name}.zarr",
            )
            process = multiprocessing.get_context("spawn").Process(target=_start, args=arguments)
            process.start()
            process.join()


def wide_strips(stored, models, folder):
    """Ten times the width should cost about ten times the time, in the memory that is planned."""
    harness.header("Width", "Context", "Seconds", "Planned for a worker", "Peak of a worker")
    pixels = cubes.block(0, 0, 512, 1500, 6)
    for context in (0, 2):
        model = many_workers.fitted(6, context)
        for width in (15_000, 150_000):
            path = folder / f"strips-{width}.tif"
            if not path.exists():
                cube = np.tile(pixels, (1, 1, width // pixels.shape[2]))
                layouts.write_gdal(cube, path, layouts.ORIGIN, driver="GTiff", compress="deflate")
            results = model.apply(ld.open_scene(path), ["classes", "confidence"])
            with harness.workers() as client:
                planned = ld.write(results, folder / "planned.zarr", dry_run=True).worker_bytes(1)
                seconds = harness.seconds_writing(partial(ld.write, results), folder, repeats=2)
                harness.row(
                    f"{width:,}", context, seconds, f"{planned / 1e9:.2f} GB", harness.worker_peak(client)
                )


def many_files(stored, models, folder):
    harness.header("Files", "Seconds to open", "ms a file")
    tiles = folder / "tiles"
    block = cubes.block(0, 0, 32, 32, 6)
    tiles.mkdir()
    paths = [tiles / f"{n}.tif" for n in range(10_000)]
    for n, path in enumerate(paths):
        layouts.write_gdal(
            block, path, layouts.ORIGIN @ Affine.translation(n % 100 * 32, n // 100 * 32), driver="GTiff"
        )
    with harness.workers():
        ld.open_scene(paths[:200])
        for count in (2500, 5000, 10_000):
            seconds = harness.seconds(partial(ld.open_scene, paths[:count]), 1)
            harness.row(f"{count:,}", seconds, 1e3 * seconds / count)
    shutil.rmtree(tiles)


def many_labels(stored, models, folder):
    harness.header("Labelled pixels", "`SceneClassifier.fit`, s", "Peak of a worker")
    scene = ld.open_scene(stored.path)
    truth = cubes.truth(*np.indices(SHAPE))
    fields = np.random.default_rng(0).random(Tiling(SHAPE, (cubes.FIELD,) * 2).counts)
    draw = np.kron(fields, np.ones((cubes.FIELD,) * 2))[: SHAPE[0], : SHAPE[1]]
    for count in (100_000, 1_000_000):
        chosen = draw <= np.quantile(draw, count / truth.size)
        labels = on_grid(np.where(chosen, truth, 0), Grid(*SHAPE, layouts.ORIGIN, layouts.CRS))
        with harness.workers() as client:
            seconds = harness.seconds(partial(ld.SceneClassifier().fit, scene, labels), 2)
            harness.row(f"{np.count_nonzero(labels):,}", seconds, harness.worker_peak(client))


def main():
    parts = {
        part.__name__: part
        for part in (memory, speed_up, million_tiles, wide_strips, many_files, many_labels)
    }
    with harness.scratch() as folder:
        stored = layouts.store(layouts.generate(*SHAPE, 200), folder)
        scene = ld.open_scene(stored.path)
        labels = layouts.training_points(*SHAPE, folder / "train.gpkg")
        models = {
            name: ld.SceneClassifier(context=c).fit(scene, labels)
            for name, c in (("none", 0), ("auto", "auto"))
        }
        for name in sys.argv[1:] or parts:
            parts[name](stored, models, folder)


if __name__ == "__main__":
    main()
