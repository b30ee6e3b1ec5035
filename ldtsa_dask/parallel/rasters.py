"""Rasters as recipes for tasks: any tile or window of one can be asked for, and nothing else is planned."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, product
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key

from ..kernels import buffers
from ..kernels.threads import single_threaded
from ..scene.grid import Tile, Tiling, Window
from ..scene.source import Source
from . import plan
from .graph import Graph, Node, Shared

#: A stored or computed block: its key, how to plan it, and the bands and window that it holds.
Block = tuple[Key, Callable[[], Node], slice, Window]


class Raster:
    """A (depth, y, x) array in tiles. `name` identifies its content and tiling."""

    def __init__(self, name: str, depth: int, dtype: np.dtype, tiling: Tiling) -> None:
        self.name, self.depth, self.dtype, self.tiling = name, depth, np.dtype(dtype), tiling

    #: Whether its blocks are larger than its tiles, so that tiles far apart may share one.
    deep = False
    #: Users' Dask arrays and files that it is computed from.
    arrays: tuple[Any, ...] = ()
    urls: tuple[str, ...] = ()

    def tile(self, graph: Graph, tile: Tile) -> Node:
        """One tile, as a node that its consumer can nest, so that both run as one task."""
        return self.window(graph, self.tiling.window(tile))

    def keyed(self, graph: Graph, tile: Tile) -> TaskRef:
        """One tile as a task of its own, for several consumers."""
        return graph.keyed((self.name, *tile), partial(self.tile, graph, tile))

    def lazy(self, graph: Graph, tile: Tile, whole: bool) -> Node:
        """One tile for a Dask array, which others may share work with. `whole`: all tiles are wanted."""
        return self.keyed(graph, tile)

    def blocks(self, graph: Graph, window: Window) -> list[Block]:
        """The blocks that a window is cut from."""
        return [
            ((self.name, *tile), partial(self.tile, graph, tile), slice(None), self.tiling.window(tile))
            for tile in self.tiling.touching(window)
        ]

    def window(self, graph: Graph, window: Window) -> Node:
        """Any window inside the raster. Each block is computed once, and only the needed part travels."""
        places, parts = [], []
        for key, make, bands, held in self.blocks(graph, window):
            overlap = held.clipped(window)
            places.append((bands, *overlap.within(window).slices))
            if overlap == held:
                parts.append(graph.keyed(key, make))
            else:
                part = (f"cut-{self.name}", bands.start or 0, *overlap)
                parts.append(graph.beside(key, make, part, cut, overlap.within(held)))
        return Task(None, partial(_window, (self.depth, *window.shape), places), *parts)

    @property
    def reach(self) -> int:
        """How many tiles apart, in the tiling's order, two tiles may need the same block."""
        return len(self.tiling) if self.deep else 2 * min(self.tiling.counts) + 2

    def covers(self, tile: Tile) -> bool:
        """False only where a tile is known to be all nodata."""
        return True

    def cells(self) -> Raster:
        """The same raster in the smallest tiles worth reading, for when only some pixels are wanted."""
        return self


def cut(block: np.ndarray, window: Window) -> np.ndarray:
    """Part of a block, as a copy: a view would keep the whole block alive."""
    return np.asarray(block)[(..., *window.slices)].copy(order="K")


def assemble(
    shape: tuple[int, ...], places: Sequence[tuple[slice, ...]], parts: Sequence[np.ndarray]
) -> np.ndarray:
    """A new array with each part in its place, and NaN wherever none lies."""
    whole = buffers.empty(shape, parts[0].dtype)
    if sum(part.size for part in parts) < whole.size:
        whole.fill(np.nan)
    for place, part in zip(places, parts, strict=True):
        whole[place] = part
    return whole


def _window(shape: tuple[int, ...], places: Sequence[tuple[slice, ...]], *parts: np.ndarray) -> np.ndarray:
    return np.asarray(parts[0]).reshape(shape) if len(parts) == 1 else assemble(shape, places, parts)


class Stored(Raster):
    """A scene that a reader serves, in tiles of whole stored blocks."""

    def __init__(self, source: Source, size: tuple[int, int] | None = None) -> None:
        self.source, self.urls = source, source.urls
        self.shared = Shared("source", source, source.token)
        shape, pixel_bytes = source.grid.shape, len(source.bands) * source.dtype.itemsize
        self.stored = plan.tiling_for(shape, source.block, 1)
        #: Blocks of a few bands, too large to take over all bands at once, are read as tasks of their own.
        self.deep = bool(source.band_block) and math.prod(self.stored.size) * pixel_bytes > plan.BLOCK_BYTES
        if size is None:
            block = (1, 1) if self.deep else source.block
            size = plan.tiling_for(shape, block, plan.tile_pixels(pixel_bytes)).size
        tiling = Tiling(shape, (min(size[0], shape[0]), min(size[1], shape[1])))
        super().__init__(
            f"read-{tokenize(source.token, tiling.size)}", len(source.bands), source.dtype, tiling
        )

    def tile(self, graph: Graph, tile: Tile) -> Node:
        return super().tile(graph, tile) if self.deep else self._read(graph, self.tiling.window(tile))

    def blocks(self, graph: Graph, window: Window) -> list[Block]:
        if not self.deep:
            return super().blocks(graph, window)
        blocks: list[Block] = []
        step = self.source.band_block or self.depth
        for first, tile in product(range(0, self.depth, step), self.stored.touching(window)):
            bands, held = slice(first, first + step), self.stored.window(tile)
            blocks.append(
                ((f"block-{self.name}", first, *tile), partial(self._read, graph, held, bands), bands, held)
            )
        return blocks

    def _read(self, graph: Graph, window: Window, *bands: slice) -> Task:
        return Task(None, _read, graph.shared(self.shared), window, *bands)

    def covers(self, tile: Tile) -> bool:
        return self.source.covers(self.tiling.window(tile))

    def cells(self) -> Raster:
        # Rows and single pixels are too small to be worth a task each.
        pixels = plan.CELL_PIXELS * (16 if min(self.source.block) < 16 else 1)
        pixels = min(pixels, math.prod(self.tiling.size))
        return (
            self
            if self.deep
            else Stored(self.source, plan.tiling_for(self.tiling.shape, self.source.block, pixels).size)
        )


def _read(source: Source, window: Window, *bands: slice) -> np.ndarray:
    return source.read(window, *bands)


class InMemory(Raster):
    """A NumPy array. Each task is sent only its own window."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array.reshape(-1, *array.shape[-2:])
        pixels = plan.tile_pixels(len(self.array) * array.itemsize) // 4
        tiling = plan.tiling_for(self.array.shape[1:], (1, 1), pixels)
        super().__init__(f"array-{tokenize(array)}", len(self.array), array.dtype, tiling)

    def window(self, graph: Graph, window: Window) -> Node:
        return DataNode(None, self.array[(slice(None), *window.slices)])


class Foreign(Raster):
    """A user's Dask array with any chunking. Tiles follow its chunks unless those are too large."""

    def __init__(self, array: da.Array, peers: Peers) -> None:
        self.array, self.arrays, self.peers = array, (array,), peers
        depth = array.shape[0] if array.ndim == 3 else 1
        chunks = array.chunks if array.ndim == 3 else ((1,), *array.chunks)
        self.edges = [[0, *accumulate(sizes)] for sizes in chunks]
        tiling = Tiling((self.edges[1][-1], self.edges[2][-1]), (max(chunks[1]), max(chunks[2])))
        pixels = math.prod(tiling.size)
        self.deep = pixels * depth * array.itemsize > plan.BLOCK_BYTES or pixels > 8 * plan.TILE_PIXELS
        if self.deep:
            tiling = plan.tiling_for(tiling.shape, (1, 1), plan.tile_pixels(depth * array.itemsize))
        super().__init__(f"tile-{tokenize(array.name)}", depth, array.dtype, tiling)

    def window(self, graph: Graph, window: Window) -> Node:
        for key, *_ in self.blocks(graph, window):
            graph.borrow(self.peers.tasks if graph.inline else {}, key)
        return super().window(graph, window)

    def blocks(self, graph: Graph, window: Window) -> list[Block]:
        bands, rows, cols = self.edges
        blocks: list[Block] = []
        for b, i, j in product(
            range(len(bands) - 1),
            range(bisect_right(rows, window.top) - 1, bisect_left(rows, window.bottom)),
            range(bisect_right(cols, window.left) - 1, bisect_left(cols, window.right)),
        ):
            key = (self.array.name, *(b, i, j)[-self.array.ndim :])
            held = Window(rows[i], cols[j], rows[i + 1], cols[j + 1])
            if not held.empty:
                blocks.append((key, partial(TaskRef, key), slice(bands[b], bands[b + 1]), held))
        return blocks


class Peers:
    """Users' Dask arrays that are computed together, and so share whatever they have in common."""

    def __init__(self, *arrays: da.Array) -> None:
        self.arrays = arrays

    @cached_property
    def tasks(self) -> Mapping[Key, Any]:
        graph = HighLevelGraph.merge(*(array.dask for array in self.arrays))
        return dict(da.Array.__dask_optimize__(graph, [array.__dask_keys__() for array in self.arrays]))


def call(func: Callable, *args: Any) -> Any:
    """Run a shared function as a task, on one native thread."""
    with single_threaded():
        return func(*args)
