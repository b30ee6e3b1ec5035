"""Arrays as recipes for tasks: any tile or window of one can be asked for, and nothing else is planned."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.base import tokenize
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key

from ..kernels import buffers
from ..scene.grid import Tile, Tiling, Window
from . import plan
from .chunking import Chunking, in_order, tiles_with_data
from .graph import Graph, Node


class Part(NamedTuple):
    """A task's result that windows are cut from: its key, how to plan it, and the pixels that it holds."""

    key: Key
    make: Callable[[], Node]
    bands: slice
    window: Window


class TiledArray:
    """A (depth, y, x) array in tiles. `name` identifies its content and tiling.

    A subclass gives `chunk` or `window`, and each of the two follows from the other.
    """

    #: Whether it is stored in blocks so large that they are read as tasks of their own and cut into tiles.
    large_blocks = False
    #: Whether a worker that is sent this object can compute any tile, without the scheduler.
    self_contained = False
    #: Users' Dask arrays and files that it is computed from.
    arrays: tuple[Any, ...] = ()
    urls: tuple[str, ...] = ()

    def __init__(
        self, name: str, depth: int, dtype: np.dtype, tiling: Tiling, offset: tuple[int, int] = (0, 0)
    ) -> None:
        self.name = name
        self.depth = depth
        self.dtype = np.dtype(dtype)
        self.tiling = tiling
        self.chunking = Chunking(tiling, offset)

    @property
    def read_urls(self) -> tuple[str, ...]:
        """The files that its tasks read. A model's training files are among `urls`, but not these."""
        return self.urls

    @property
    def pixel_bytes(self) -> int:
        return self.depth * self.dtype.itemsize

    def chunk(self, graph: Graph, chunk: Tile) -> Node:
        """One chunk, as a node that its consumer can nest, so that both run as one task."""
        return self.window(graph, self.chunking.window(chunk))

    def tile(self, graph: Graph, tile: Tile) -> Node:
        """One tile, which is one chunk unless the array is a crop."""
        if self.chunking.aligned:
            return self.chunk(graph, tile)
        return self.window(graph, self.tiling.window(tile))

    def keyed(self, graph: Graph, chunk: Tile) -> TaskRef:
        """One chunk as a task of its own, for several consumers."""
        return graph.keyed((self.name, *chunk), partial(self.chunk, graph, chunk))

    def dask_chunk(self, graph: Graph, chunk: Tile) -> Node:
        """One chunk for a Dask array, which other arrays may share work with."""
        return self.keyed(graph, chunk)

    def parts(self, graph: Graph, window: Window) -> list[Part]:
        """What a window is cut from."""
        return [
            Part((self.name, *at), partial(self.chunk, graph, at), slice(None), self.chunking.window(at))
            for at in self.chunking.touching(window)
        ]

    def window(self, graph: Graph, window: Window) -> Node:
        """Any window inside the array. Each part is computed once, and only the needed pixels travel."""
        places = []
        nodes = []
        for part in self.parts(graph, window):
            overlap = part.window.clipped(window)
            places.append((part.bands, *overlap.within(window).slices))
            if overlap == part.window:
                nodes.append(graph.keyed(part.key, part.make))
            else:
                key = (f"cut-{self.name}", part.bands.start or 0, *overlap)
                nodes.append(graph.part_of(part.key, part.make, key, cut, overlap.within(part.window)))
        return Task(None, partial(_window, (self.depth, *window.shape), places), *nodes)

    def within_chunk(self, graph: Graph, chunk: Tile, window: Window) -> Node:
        """A window inside one chunk, for a consumer that needs no more of that chunk."""
        whole = self.chunking.window(chunk)
        if window == whole:
            return self.chunk(graph, chunk)
        return Task(None, view, self.chunk(graph, chunk), window.within(whole))

    @property
    def reach(self) -> int:
        """How many places apart in `tiles()` two tiles may need the same task."""
        return len(self.tiling) if self.large_blocks else 2 * min(self.tiling.counts) + 4

    def has_data(self, window: Window) -> bool:
        """False only where a window is known to be all nodata."""
        return True

    def covers(self, tile: Tile) -> bool:
        """False only where a tile is known to be all nodata."""
        return self.has_data(self.tiling.window(tile))

    def tiles(self) -> list[Tile]:
        """The tiles that may hold data, in the order that needs least memory. Gaps cost no time."""
        if self.gapless:
            return list(self.tiling)
        return in_order(self.tiling, tiles_with_data(self.tiling, self.has_data))

    @property
    def gapless(self) -> bool:
        """Whether `has_data` is known to be true everywhere."""
        return True

    def read_bytes(self) -> int:
        """The most memory that making one tile takes, the tile included."""
        # A tile is held twice, as encoded and decoded or as parts and whole.
        return 2 * self.tiling.size[0] * self.tiling.size[1] * self.pixel_bytes

    def cells(self, halo: int = 0) -> TiledArray:
        """The same array in the smallest tiles worth reading, for when only some pixels are wanted."""
        return self

    def for_halo(self, halo: int) -> TiledArray:
        """The same array in tiles that suit work which reaches `halo` pixels beyond each."""
        return self

    def selected(self, bands: np.ndarray | None, window: Window) -> TiledArray | None:
        """Some bands (None for all) within a window, or None to leave the selection to Dask."""
        return Crop(self, window) if bands is None else None


def view(block: np.ndarray, window: Window) -> np.ndarray:
    return np.asarray(block)[(..., *window.slices)]


def cut(block: np.ndarray, window: Window) -> np.ndarray:
    """Part of a block, as a copy: a view would keep the whole block alive."""
    return view(block, window).copy(order="K")


def assemble(
    shape: tuple[int, ...],
    places: Sequence[tuple[slice, ...]],
    parts: Sequence[np.ndarray],
    fill: float = np.nan,
) -> np.ndarray:
    """A new array with each part in its place, and `fill` wherever none lies."""
    whole = buffers.empty(shape, parts[0].dtype)
    if sum(part.size for part in parts) < whole.size:
        whole.fill(fill)
    for place, part in zip(places, parts, strict=True):
        whole[place] = part
    return whole


def stitched(
    window: Window, areas: list[Window], blocks: list[np.ndarray], fill: float = np.nan
) -> np.ndarray:
    """A window's pixels from (depth, y, x) blocks that lie at `areas`, and `fill` where none does."""
    places = []
    parts = []
    for area, block in zip(areas, blocks, strict=True):
        overlap = area.clipped(window)
        places.append((slice(None), *overlap.within(window).slices))
        parts.append(view(block, overlap.within(area)))
    return assemble((len(blocks[0]), *window.shape), places, parts, fill)


def _window(shape: tuple[int, ...], places: Sequence[tuple[slice, ...]], *parts: np.ndarray) -> np.ndarray:
    if len(parts) == 1:
        return np.asarray(parts[0]).reshape(shape)
    return assemble(shape, places, parts)


class Crop(TiledArray):
    """A window of a computed array. It is cut from the chunks of the whole, so its values are the same."""

    def __init__(self, base: TiledArray, area: Window) -> None:
        self.base = base
        self.area = area
        self.arrays = base.arrays
        self.urls = base.urls
        self.large_blocks = base.large_blocks
        size = []
        offset = []
        axes = zip(area.shape, base.tiling.size, base.chunking.offset, (area.top, area.left), strict=True)
        for length, step, before, start in axes:
            size.append(min(length, step))
            offset.append((before + start) % step if length > step else 0)
        tiling = Tiling(area.shape, (size[0], size[1]))
        name = f"crop-{tokenize(base.name, tuple(area))}"
        super().__init__(name, base.depth, base.dtype, tiling, (offset[0], offset[1]))

    @property
    def read_urls(self) -> tuple[str, ...]:
        return self.base.read_urls

    def _in_base(self, window: Window) -> Window:
        return window.shifted(self.area.top, self.area.left)

    def window(self, graph: Graph, window: Window) -> Node:
        return self.base.window(graph, self._in_base(window))

    def has_data(self, window: Window) -> bool:
        return self.base.has_data(self._in_base(window))

    @property
    def gapless(self) -> bool:
        return self.base.gapless

    def read_bytes(self) -> int:
        return self.base.read_bytes()


class InMemory(TiledArray):
    """A NumPy array. Each task is sent only its own window."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array.reshape(-1, *array.shape[-2:])
        pixels = plan.tile_pixels(len(self.array) * array.itemsize) // 4
        tiling = plan.tiling_for(self.array.shape[1:], (1, 1), pixels)
        super().__init__(f"array-{tokenize(array)}", len(self.array), array.dtype, tiling)

    def window(self, graph: Graph, window: Window) -> Node:
        return DataNode(None, view(self.array, window))
