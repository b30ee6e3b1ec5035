"""How many workers one scheduler feeds: python -m benchmarks.many_workers [--small] [PART ...]

`waiting` starts 32 worker processes, which take about 8 GB.
"""

import argparse
import os
import time
from dataclasses import dataclass
from functools import partial

import dask
import dask.array as da
import numpy as np
import psutil
import xarray as xr

import ldtsa_dask as ld
from benchmarks import cubes, harness
from benchmarks.layouts import CRS, ORIGIN
from ldtsa_dask.parallel.blocks import BlockLimits, blocks_of
from ldtsa_dask.parallel.gather import each
from ldtsa_dask.parallel.lazy import lazy_scene
from ldtsa_dask.scene.arrays import on_grid
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.grid import Grid, Tiling
from ldtsa_dask.scene.source import Source

#: Small tiles of few bands, so that two cores can stand in for many.
SIDE = 64
BANDS = 6
CONTEXTS = {"none": 0, "level 2": 2}
#: Europe's 10.2 million km² at 30 m, as a square of tiles of 512 pixels.
EUROPE = 208


@dataclass(kw_only=True, eq=False)
class Waiting(Source):
    """Repeats one block of pixels, and sleeps for each block that a read touches."""

    pixels: np.ndarray
    seconds: float

    def read(self, window, bands=slice(None)):
        time.sleep(self.seconds * len(Tiling(self.grid.shape, self.block).touching(window)))
        rows = np.arange(window.top, window.bottom) % SIDE
        cols = np.arange(window.left, window.right) % SIDE
        return self.pixels[bands, rows[:, None], cols]


def waiting_scene(tiles, seconds, remote):
    source = Waiting(
        grid=Grid(tiles * SIDE, tiles * SIDE, ORIGIN, CRS),
        bands=Bands.of(BANDS),
        dtype=np.dtype("int16"),
        block=(SIDE, SIDE),
        urls=("memory://",) if remote else (),
        token=f"waiting-{tiles}-{seconds}-{remote}",
        pixels=cubes.block(0, 0, SIDE, SIDE, BANDS),
        seconds=seconds,
    )
    return lazy_scene(source, (SIDE, SIDE))


def linked_store(folder, tiles, side, bands):
    """A square zarr store whose chunks are all hard links to the first."""
    path = folder / f"{tiles}-{side}-{bands}.zarr"
    if not path.exists():
        grid = Grid(tiles * side, tiles * side, ORIGIN, CRS)
        scene = on_grid(da.zeros((bands, *grid.shape), dtype="int16", chunks=-1), grid, "band")
        encoding = {"cube": {"chunks": (bands, side, side)}}
        xr.Dataset({"cube": scene}).to_zarr(path, encoding=encoding, compute=False, consolidated=False)
        first = xr.Dataset({"cube": (scene.dims, cubes.block(0, 0, side, side, bands))})
        first.to_zarr(path, region={"y": slice(side), "x": slice(side)}, consolidated=False)
        for row, col in list(np.ndindex(tiles, tiles))[1:]:
            (path / f"cube/c/0/{row}").mkdir(exist_ok=True)
            os.link(path / "cube/c/0/0/0", path / f"cube/c/0/{row}/{col}")
    return ld.open_scene(path, chunks=side)


def fitted(bands, context):
    side = 240
    grid = Grid(side, side, ORIGIN, CRS)
    rows, cols, codes = cubes.labelled(side, side, per_class=10)
    labels = np.zeros(grid.shape, "uint8")
    labels[rows, cols] = codes
    scene = on_grid(cubes.block(0, 0, side, side, bands), grid, "band")
    return ld.SceneClassifier(context=context).fit(scene, on_grid(labels, grid))


def classify(model, scene, folder):
    """Seconds on the clock, and of this process's CPU, which runs the scheduler and the client."""
    results = model.apply(scene, ["classes", "confidence"])
    output = folder / f"{time.time_ns()}.zarr"
    began = time.perf_counter()
    cpu_began = time.process_time()
    ld.write(results, output)
    return time.perf_counter() - began, time.process_time() - cpu_began


def idle_cpu(seconds):
    """The share of a core that the scheduler and client take with nothing to do."""
    began = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - began) / seconds


def scheduler(folder, small):
    """All of a `write` is counted, with the making of its store."""
    harness.header("Context", "Tiles", "Tasks", "Scheduler and client, ms a tile", "Less their idle cost")
    models = {name: fitted(BANDS, context) for name, context in CONTEXTS.items()}
    with harness.workers() as client:
        for name, model in models.items():
            classify(model, linked_store(folder, 4, SIDE, BANDS), folder)
            idle = idle_cpu(0.5 if small else 2)
            for side in (32,) if small else (32, 64):
                scene = linked_store(folder, side, SIDE, BANDS)
                before = client.cluster.scheduler.n_tasks
                seconds, cpu = classify(model, scene, folder)
                tasks = client.cluster.scheduler.n_tasks - before
                tiles = side**2
                harness.row(
                    name, f"{tiles:,}", tasks, 1e3 * cpu / tiles, 1e3 * (cpu - idle * seconds) / tiles
                )


def waiting(folder, small):
    """The ideal is each worker waiting for one tile after another. Reads of a remote source overlap."""
    harness.header("Workers", "Context", "Source", "Tiles", "Seconds", "Of the ideal rate", "Processor")
    count, side, wait = (2, 4, 0.1) if small else (32, 24, 2.0)
    models = {name: fitted(BANDS, context) for name, context in CONTEXTS.items()}
    with harness.workers(count, memory_limit=0) as client:
        for name, model in models.items():
            # Each worker loads the kernels and the writer.
            client.run(_warm_up, model, folder)
            for remote in (False, True):
                psutil.cpu_percent()
                seconds, _ = classify(model, waiting_scene(side, wait, remote), folder)
                busy = f"{psutil.cpu_percent():.0f}%"
                ideal = side**2 * wait / count
                source = "remote" if remote else "a slow disk"
                harness.row(count, name, source, side**2, seconds, f"{ideal / seconds:.0%}", busy)


def _warm_up(model, folder):
    with dask.config.set(scheduler="synchronous"):
        results = model.apply(waiting_scene(1, 0, False), ["classes", "confidence"])
        ld.write(results, folder / f"warm-{os.getpid()}-{time.time_ns()}.zarr")


def europe(folder, small):
    """On paper, from the measured cost of a 200-band tile and of a task, and the real plan's blocks."""
    harness.header(
        "Context", "Workers", "Core-hours", "Tasks", "Reads a tile", "Scheduler, ms a tile", "Minutes"
    )
    side = 64 if small else 512
    scene = linked_store(folder, 4, side, 200)
    models = {name: fitted(200, context) for name, context in CONTEXTS.items()}
    tiles = np.argwhere(np.ones((EUROPE, EUROPE)))
    tiling = Tiling((EUROPE, EUROPE), (1, 1))
    with harness.workers():
        jobs = 200 if small else 2000
        began = time.process_time()
        each("nothing", abs, range(jobs))
        task_seconds = (time.process_time() - began) / jobs
        read_seconds = harness.seconds(scene.data.map_blocks(_corner).compute, 2) * 2 / 16
        for name, model in models.items():
            tile_seconds = min(classify(model, scene, folder)[0] for _ in range(2)) * 2 / 16
            limits = BlockLimits(tiling, 256, line=8) if CONTEXTS[name] else BlockLimits(tiling, 64)
            for workers in (32, 1000):
                ends = np.zeros(workers)
                reads = 0
                blocks = list(blocks_of(tiles, limits, partial(int, workers)))
                for block in blocks:
                    around = _ring(block) if CONTEXTS[name] else 0
                    reads += len(block) + around
                    ends[ends.argmin()] += len(block) * tile_seconds + around * read_seconds
                serial = len(blocks) * task_seconds
                harness.row(
                    name,
                    f"{workers:,}",
                    float(ends.sum() / 3600),
                    f"{len(blocks):,}",
                    reads / len(tiles),
                    1e3 * serial / len(tiles),
                    max(float(ends.max()), serial) / 60,
                )


def _corner(block):
    return block[:1, :1, :1].copy()


def _ring(block):
    """How many further tiles lie around a block."""
    steps = np.argwhere(np.ones((3, 3))) - 1
    around = (block[:, None] + steps).reshape(-1, 2).clip(0, EUROPE - 1)
    return len(np.unique(around, axis=0)) - len(block)


def main():
    parts = {part.__name__: part for part in (scheduler, waiting, europe)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="check that it runs")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    options = parser.parse_args()
    with harness.scratch() as folder:
        for name in options.parts or parts:
            parts[name](folder, options.small)


if __name__ == "__main__":
    main()
