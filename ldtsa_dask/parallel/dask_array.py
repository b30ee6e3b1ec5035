"""Tiled arrays as Dask arrays and back. Only this file knows how Dask builds its arrays' graphs."""

from __future__ import annotations

import io
import math
import pickle
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from contextlib import suppress
from functools import cached_property, partial
from itertools import accumulate, product
from numbers import Integral
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
from dask._task_spec import convert_legacy_graph
from dask.array.slicing import normalize_index
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer
from dask.task_spec import GraphNode, Task, TaskRef
from dask.typing import Key

from ..errors import LdtsaError
from ..scene.grid import Tiling, Window
from . import plan
from .graph import Graph, Node
from .tiles import Part, TiledArray


def _require_layers() -> None:
    if da.array_expr_enabled():
        raise LdtsaError(
            "Dask's array.query-planning is on; ldtsa needs it off. Set DASK_ARRAY__QUERY_PLANNING=False, "
            "or call dask.config.set({'array.query-planning': False}) before dask.array is imported."
        )


class _TileLayer(Layer):
    """Plans tasks only for the chunks that are asked for, so that a million tiles cost nothing to open."""

    has_legacy_tasks = False

    def __init__(self, name: str, tiled: TiledArray, flat: bool) -> None:
        super().__init__()
        self.name = name
        self.tiled = tiled
        self.flat = flat

    def __reduce__(self) -> tuple:
        return _TileLayer, (self.name, self.tiled, self.flat)

    def _plan(self, keys: Collection[Any]) -> dict[Key, Any]:
        graph = Graph(inline=False)
        for key in keys:
            node = self.tiled.dask_chunk(graph, key[-2:])
            graph.batch.tasks[key] = Task(key, _finish, node, self.flat)
        return graph.batch.tasks

    @cached_property
    def _tasks(self) -> dict[Key, Any]:
        return self._plan(self.get_output_keys())

    def get_output_keys(self) -> Set[Key]:
        lead = (self.name,) if self.flat else (self.name, 0)
        return {(*lead, *chunk) for chunk in self.tiled.chunking}

    def cull(self, keys: set[Key], all_hlg_keys: Collection[Key]) -> tuple[Layer, dict[Key, set[Key]]]:
        tasks = self._plan([key for key in keys if isinstance(key, tuple) and key[0] == self.name])
        needs = {key: set(task.dependencies) - tasks.keys() for key, task in tasks.items()}
        return MaterializedLayer(tasks, annotations=self.annotations), needs

    def is_materialized(self) -> bool:
        return False

    def __getitem__(self, key: Key) -> Any:
        return self._tasks[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks) if "_tasks" in self.__dict__ else len(self.tiled.chunking)


def _finish(block: np.ndarray, flat: bool) -> np.ndarray:
    return block[0] if flat else block


class Array(da.Array):
    """A Dask array whose crops and band choices are tiled arrays too, and so keep the gaps of a mosaic."""

    def __getitem__(self, index: Any) -> da.Array:
        tiled = own_array(self)
        selection = _selection(index, self.shape) if tiled else None
        if tiled is None or selection is None:
            return super().__getitem__(index)
        bands, window, flat = selection
        if bands is None and window == tiled.tiling.whole:
            return self if flat == (self.ndim == 2) else lazy_array(tiled, flat)
        selected = tiled.selected(bands, window)
        return lazy_array(selected, flat) if selected else super().__getitem__(index)

    def copy(self) -> Array:
        return Array(self.dask, self.name, self.chunks, meta=self)


def _selection(index: Any, shape: tuple[int, ...]) -> tuple[np.ndarray | None, Window, bool] | None:
    """The bands (None for all), the window and whether the band axis goes; None for any other indexing."""
    parts = index if isinstance(index, tuple) else (index,)
    if any(part is None or isinstance(part, da.Array | str) for part in parts):
        return None
    *lead, down, across = normalize_index(parts, shape)
    if not isinstance(down, slice) or not isinstance(across, slice):
        return None
    rows = range(shape[-2])[down]
    cols = range(shape[-1])[across]
    if not rows or not cols or rows.step != 1 or cols.step != 1:
        return None
    window = Window(rows.start, cols.start, rows.stop, cols.stop)
    if not lead:
        return None, window, True
    every = np.arange(shape[0])
    bands = np.atleast_1d(every[lead[0]])
    if bands.ndim > 1 or not bands.size:
        return None
    flat = isinstance(lead[0], Integral) or np.ndim(every[lead[0]]) == 0
    return None if np.array_equal(bands, every) else bands, window, flat


def lazy_array(tiled: TiledArray, flat: bool = False) -> da.Array:
    """A tiled array as a Dask array of (depth, y, x), or of (y, x) if `flat`."""
    _require_layers()
    name = f"{tiled.name}-{2 if flat else 3}d"
    layer = _TileLayer(name, tiled, flat)
    graph = HighLevelGraph.from_collections(name, layer, dependencies=tiled.arrays)
    chunks = tiled.chunking.sizes if flat else ((tiled.depth,), *tiled.chunking.sizes)
    return Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), tiled.dtype))


def own_array(array: da.Array) -> TiledArray | None:
    """The tiled array behind a result of `lazy_array`. Any operation since then puts another layer on top."""
    _require_layers()
    layer = array.dask.layers.get(array.name)
    return layer.tiled if isinstance(layer, _TileLayer) else None


def urls_in(array: da.Array) -> list[str]:
    """The files of every tiled array that a Dask array is computed from."""
    _require_layers()
    layers = [layer for layer in array.dask.layers.values() if isinstance(layer, _TileLayer)]
    return [url for layer in layers for url in layer.tiled.urls]


def objects_in(array: da.Array, wanted: Callable[[object], bool]) -> list[Any]:
    """The `wanted` objects anywhere in the layers that other libraries added to an array's graph."""
    _require_layers()
    found = []

    class Finder(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            if wanted(value):
                found.append(value)
            return 0 if isinstance(value, np.ndarray) else None

    for layer in array.dask.layers.values():
        if isinstance(layer, _TileLayer):
            continue
        with suppress(TypeError, pickle.PicklingError):  # graphs for threads need not pickle
            Finder(io.BytesIO()).dump(layer)
    return found


class JointGraph:
    """The tasks of users' Dask arrays that are computed together, and so share what they have in common."""

    def __init__(self, *arrays: da.Array) -> None:
        self.arrays = arrays

    @cached_property
    def tasks(self) -> Mapping[Key, GraphNode]:
        graph = HighLevelGraph.merge(*(array.dask for array in self.arrays))
        keys = [array.__dask_keys__() for array in self.arrays]
        return convert_legacy_graph(dict(da.Array.__dask_optimize__(graph, keys)))


class Foreign(TiledArray):
    """A user's Dask array with any chunking. Tiles follow its chunks unless those are too large."""

    def __init__(self, array: da.Array, joint: JointGraph) -> None:
        self.array = array
        self.arrays = (array,)
        self.joint = joint
        chunks = array.chunks if array.ndim == 3 else ((1,), *array.chunks)
        self.edges = [[0, *accumulate(sizes)] for sizes in chunks]
        depth, height, width = (edges[-1] for edges in self.edges)
        tiling = Tiling((height, width), (max(chunks[1]), max(chunks[2])))
        pixels = math.prod(tiling.size)
        self.large_blocks = pixels * depth * array.itemsize > plan.BLOCK_BYTES or pixels > plan.BLOCK_PIXELS
        if self.large_blocks:
            tiling = plan.tiling_for(tiling.shape, (1, 1), plan.tile_pixels(depth * array.itemsize))
        super().__init__(f"tile-{tokenize(array.name)}", depth, array.dtype, tiling)

    def window(self, graph: Graph, window: Window) -> Node:
        for part in self.parts(graph, window):
            graph.borrow(self.joint.tasks if graph.inline else {}, part.key)
        return super().window(graph, window)

    def parts(self, graph: Graph, window: Window) -> list[Part]:
        bands, rows, cols = self.edges
        parts = []
        for band, row, col in product(
            range(len(bands) - 1),
            range(bisect_right(rows, window.top) - 1, bisect_left(rows, window.bottom)),
            range(bisect_right(cols, window.left) - 1, bisect_left(cols, window.right)),
        ):
            position = (band, row, col) if self.array.ndim == 3 else (row, col)
            key = (self.array.name, *position)
            area = Window(rows[row], cols[col], rows[row + 1], cols[col + 1])
            if not area.empty:
                parts.append(Part(key, partial(TaskRef, key), slice(bands[band], bands[band + 1]), area))
        return parts
