"""xarray objects as sources, so that masks, areas and dates work on them as they do on files.

A Dask array is not computed from within a source. The sources over it are read tile by tile in tasks that
depend on its chunks, and find those chunks ready.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize

from ...parallel import plan
from ...parallel.lazy import urls_of
from ...scene.conform import Dates
from ...scene.geometry import aligned
from ...scene.grid import Grid, Tiling, Window
from ...scene.sharing import read_once, sharing
from ...scene.source import Source
from ...scene.views.composite import halved
from ..readers.times import coordinate_times


class Feed:
    """(date, band, y, x) values on a grid: either `held` whole, or a Dask `array` whose tiles tasks get."""

    def __init__(self, values: Any, grid: Grid) -> None:
        self.name = tokenize(values)
        self.grid = grid
        self.array = values
        self.held: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"array": None}

    def hold(self) -> None:
        """Take the values into memory, so that any window can be read in any task."""
        self.held = np.asarray(self.array)

    def window(self, window: Window) -> np.ndarray:
        if self.held is not None:
            return self.held[(..., *window.slices)]
        tile, values = read_once(self.name, _not_fed)
        return values[(..., *window.within(tile).slices)]


def _not_fed() -> tuple[Window, np.ndarray]:
    raise RuntimeError("A source over a Dask array was read outside its tasks.")


@dataclass(kw_only=True, eq=False)
class Fed(Source):
    """One date of a feed."""

    feed: Feed
    step: int

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        return self.feed.window(window)[self.step, bands]


def sources_of(dates: Dates, original: xr.DataArray | xr.Dataset) -> tuple[list[Source], Feed]:
    """A source for each date of an xarray object, and the feed behind them."""
    feed = Feed(dates.values.data, dates.grid)
    count = dates.values.shape[0]
    times = [None] * count if dates.times is None else coordinate_times(dates.times)
    arrays = original.data_vars.values() if isinstance(original, xr.Dataset) else [original]
    urls = tuple(dict.fromkeys(url for array in arrays for url in urls_of(array)))
    sources: list[Source] = [
        Fed(
            grid=dates.grid,
            bands=dates.bands,
            dtype=dates.values.dtype,
            block=(1, 1),
            urls=urls,
            token=tokenize(feed.name, step, vars(dates.bands), tuple(dates.grid.transform)),
            attrs=dates.attrs,
            time=time,
            feed=feed,
            step=step,
        )
        for step, time in enumerate(times)
    ]
    return sources, feed


def can_feed(feed: Feed, grid: Grid) -> bool:
    """Whether every tile of a grid is a window of a feed."""
    window = aligned(grid, feed.grid)
    return window is not None and window.clipped(feed.grid.window) == window


def fed_array(source: Source, feeds: Sequence[Feed], size: tuple[int, int] | None) -> da.Array:
    """A source over feeds as a Dask array of (band, y, x), whose empty tiles depend on nothing."""
    grid = source.grid
    tiling = Tiling(grid.shape, tuple(map(min, size or _tile_size(source, feeds), grid.shape)))  # type: ignore[arg-type]
    corners = [aligned(grid, feed.grid) for feed in feeds]
    inputs: list[Any] = []
    for position, (feed, corner) in enumerate(zip(feeds, corners, strict=True)):
        part = feed.array[(..., *corner.slices)]  # type: ignore[union-attr]
        chunks = (-1, -1, *tiling.chunks)
        tiles = (
            part.rechunk(chunks, method="tasks")
            if isinstance(part, da.Array)
            else da.from_array(part, chunks)
        )
        inputs += [tiles, (f"date{position}", f"band{position}", "y", "x")]
    windows = np.empty(tiling.counts, object)
    for tile in tiling:
        windows[tile] = tiling.window(tile)
    array = da.blockwise(
        _Reader(source, [feed.name for feed in feeds], corners),
        ("band", "y", "x"),
        da.from_array(windows, 1, name=f"windows-{tokenize(tiling.shape, tiling.size)}"),
        ("y", "x"),
        *inputs,
        new_axes={"band": len(source.bands)},
        adjust_chunks=dict(zip("yx", tiling.chunks, strict=True)),
        align_arrays=False,
        name=f"scene-{tokenize(source.token, tiling.size)}",
        meta=np.empty((0, 0, 0), source.dtype),
    )
    return _without_gaps(array, source, tiling)


@dataclass
class _Reader:
    """Reads one tile of a source, given that tile of each feed. `corners` place the source in the feeds."""

    source: Source
    names: list[str]
    corners: list[Any]

    def __call__(self, windows: np.ndarray, *blocks: list[list[np.ndarray]]) -> np.ndarray:
        window = windows[0, 0]
        with sharing():
            for name, corner, block in zip(self.names, self.corners, blocks, strict=True):
                # Dask wraps a block in a list for each axis that the result lacks.
                tile = (window.shifted(corner.top, corner.left), np.asarray(block[0][0]))
                read_once(name, lambda tile=tile: tile)  # type: ignore[misc]
            return self.source.read(window)

    def __dask_tokenize__(self) -> str:
        return self.source.token


def _tile_size(source: Source, feeds: Sequence[Feed]) -> tuple[int, int]:
    """Whole chunks, or even parts of one, within a tile's memory for all dates and the result."""
    pixel_bytes = len(source.bands) * source.dtype.itemsize
    pixel_bytes += sum(math.prod(feed.array.shape[:2]) * feed.array.itemsize for feed in feeds)
    pixels = plan.tile_pixels(pixel_bytes // 2)
    chunk = getattr(feeds[0].array, "chunksize", (1, 1))[-2:]
    return plan.tiling_for(source.grid.shape, halved(chunk, pixels), pixels).size


def _without_gaps(array: da.Array, source: Source, tiling: Tiling) -> da.Array:
    """The array with plain nodata for each run of tiles that the source does not cover."""
    if all(source.covers(tiling.window(tile)) for tile in tiling):
        return array
    fills = source.bands.nodata.astype(source.dtype)[:, None, None]
    lines = []
    for row in range(tiling.counts[0]):
        covered = [source.covers(tiling.window((row, col))) for col in range(tiling.counts[1])]
        runs = []
        for has_data, group in groupby(range(len(covered)), covered.__getitem__):
            cols = list(group)
            run = array.blocks[:, row, cols[0] : cols[-1] + 1]
            runs.append(run if has_data else da.broadcast_to(fills, run.shape, run.chunks))
        lines.append(runs)
    return da.block(lines)
