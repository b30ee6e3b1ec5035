"""Sources and sinks that count what is asked of them."""

import math
import threading
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ldtsa_dask.parallel.lazy import rasters_of
from ldtsa_dask.parallel.writing import TileWork
from ldtsa_dask.scene.arrays import bands_of, grid_of
from ldtsa_dask.scene.grid import Grid, Tiling, Window
from ldtsa_dask.scene.source import Source


@dataclass(kw_only=True, eq=False)
class Served(Source):
    """Serves an array, repeated as often as the grid needs and only within `islands` if there are any.

    Reads are noted in a file, so that those of other processes count too.
    """

    cube: np.ndarray
    log: Path
    seconds: float = 0
    islands: list[Window] | None = None
    questions: list[Window] = field(default_factory=list)

    def read(self, window, bands=slice(None)):
        began = time.time()
        time.sleep(self.seconds)
        rows = np.arange(window.top, window.bottom) % self.cube.shape[1]
        cols = np.arange(window.left, window.right) % self.cube.shape[2]
        values = self.cube[bands][:, rows][:, :, cols]
        if self.islands is not None:
            seen = np.zeros(window.shape, bool)
            for island in self.islands:
                if not (overlap := island.clipped(window)).empty:
                    seen[overlap.within(window).slices] = True
            values[:, ~seen] = self.bands.nodata[0]
        with open(self.log, "a") as log:
            print(*window, began, time.time(), file=log)
        return values

    def covers(self, window):
        self.questions.append(window)
        return self.islands is None or any(not island.clipped(window).empty for island in self.islands)

    @property
    def gapless(self):
        return self.islands is None

    def reads(self):
        return [Window(*map(int, line.split()[:4])) for line in self.log.read_text().splitlines()]

    def decoded(self):
        """How often each stored block was touched."""
        blocks = Tiling(self.grid.shape, self.block)
        return Counter(block for window in self.reads() for block in blocks.touching(window))

    def most_at_once(self):
        spans = np.loadtxt(self.log, ndmin=2)[:, 4:]
        return max(((spans[:, 0] <= began) & (began < spans[:, 1])).sum() for began in spans[:, 0])


def served(scene, folder, block=(16, 16), shape=None, remote=False, **options):
    log = folder / f"reads-{len(list(folder.glob('reads-*')))}.log"
    log.touch()
    grid = grid_of(scene)
    return Served(
        grid=Grid(*(shape or grid.shape), grid.transform, grid.crs),
        bands=bands_of(scene),
        dtype=scene.dtype,
        block=block,
        urls=("memory://scene",) if remote else (),
        token=str(log),
        cube=scene.values,
        log=log,
        **options,
    )


@dataclass
class Folder:
    """A sink that keeps a file for each array of each tile, and a line for each mark and opening."""

    path: Path

    @contextmanager
    def open(self):
        self._note("opened", threading.get_native_id())
        yield self

    def _note(self, name, *values):
        self.path.mkdir(exist_ok=True)
        with open(self.path / name, "a") as file:
            file.write(" ".join(map(str, values)) + "\n")

    def put(self, tile, blocks):
        for name, block in blocks.items():
            np.save(self.path / f"{name}-{tile[0]}-{tile[1]}", block)

    def mark(self, tile, counts):
        self._note("marked", *tile)

    def lines(self, name):
        file = self.path / name
        return (
            [tuple(map(int, line.split())) for line in file.read_text().splitlines()] if file.exists() else []
        )

    def array(self, name, tiling, like):
        fill = like.attrs.get("nodata", like.attrs.get("_FillValue", np.nan))
        whole = np.full((math.prod(like.shape[:-2]), *tiling.shape), fill, like.dtype)
        for tile in self.lines("marked"):
            whole[:, *tiling.window(tile).slices] = np.load(self.path / f"{name}-{tile[0]}-{tile[1]}.npy")
        return whole.reshape(like.shape)


def work_of(dataset):
    return TileWork(dict(zip(dataset, rasters_of(*dataset.values()), strict=True)))
