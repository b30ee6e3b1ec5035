"""Bring small results back from the workers: from chosen pixels, from each tile, or from a list of jobs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from dask.task_spec import DataNode, Task

from ..kernels.regions import members
from ..scene.grid import Tile, Window
from .graph import Graph, Node, Shared, stream
from .lazy import raster_of
from .progress import tracked
from .rasters import Stored, call

Result = TypeVar("Result")
#: Pixels near the edge of a block share a window within squares of this side.
_SQUARE = 128


def each(label: str, func: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """`[func(item) for item in items]` on the workers. `func`, often a partial, reaches each once."""
    shared, jobs = Shared(label, func), list(items)

    def build(graph: Graph, n: int) -> Node:
        return Task(None, call, graph.shared(shared), DataNode(None, jobs[n]))

    results = dict(stream(label, range(len(jobs)), build))
    return [results[n] for n in range(len(jobs))]


def each_tile(
    label: str,
    array: xr.DataArray,
    func: Callable[[np.ndarray, Window], Result],
    tiles: Iterable[Tile] | None = None,
) -> Iterator[Result]:
    """`func(block, window)` of each tile that may hold data, in no set order. Blocks are (depth, y, x)."""
    raster, shared = raster_of(array), Shared(label, func)
    todo = [tile for tile in (raster.tiling if tiles is None else tiles) if raster.covers(tile)]

    def build(graph: Graph, tile: Tile) -> Node:
        return Task(None, call, graph.shared(shared), raster.tile(graph, tile), raster.tiling.window(tile))

    results = stream(label, todo, build, raster.reach)
    return (result for _, result in tracked(label, results, len(todo)))


def gather(
    array: xr.DataArray,
    rows: np.ndarray,
    cols: np.ndarray,
    func: Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, ...]],
    halo: int = 0,
) -> tuple[np.ndarray, ...]:
    """Tables with a row for each of some pixels (at least one), reading only the blocks around them, once.

    Parameters
    ----------
    func : takes a (depth, y, x) block and the rows and columns of some of the pixels within it, and
        returns arrays with a row for each. The block reaches `halo` beyond them, or to the scene's edge.
    """
    raster = raster_of(array).cells()
    tiling, shared = raster.tiling, Shared("gather", func)
    # A block that a reader decoded serves the pixels well inside it as it is, without a copy.
    decoded = isinstance(raster, Stored) and not raster.deep
    inside, cell, square = np.full(len(rows), decoded), 0, 0
    for at, size, length in zip((rows, cols), tiling.size, tiling.shape, strict=True):
        inside &= np.maximum(at - halo, 0) // size == np.minimum(at + halo, length - 1) // size
        cell, square = cell * length + at // size, square * length + at // _SQUARE * decoded
    groups = np.unique(np.column_stack([cell, np.where(inside, -1, square)]), axis=0, return_inverse=True)[1]
    jobs = list(members(groups).values())

    def build(graph: Graph, n: int) -> Node:
        down, across = rows[jobs[n]], cols[jobs[n]]
        box = Window(int(down.min()), int(across.min()), int(down.max()) + 1, int(across.max()) + 1)
        tile, whole = tiling.touching(box)[0], inside[jobs[n][0]]
        window = tiling.window(tile) if whole else box.padded(halo).clipped(tiling.whole)
        rest = graph.shared(shared), down - window.top, across - window.left
        if whole and halo:  # its neighbours need its rim
            make = partial(raster.tile, graph, tile)
            return graph.beside((raster.name, *tile), make, (f"inside-{shared.key}", n), _call_on, *rest)
        return Task(
            None, _call_on, raster.tile(graph, tile) if whole else raster.window(graph, window), *rest
        )

    results = stream("gather", range(len(jobs)), build, len(jobs))
    parts = dict(tracked("Reading labelled pixels", results, len(jobs)))
    back = np.argsort(np.concatenate(jobs))
    columns = zip(*(parts[n] for n in range(len(jobs))), strict=True)
    return tuple(np.concatenate(column)[back] for column in columns)


def _call_on(block: np.ndarray, func: Callable, rows: np.ndarray, cols: np.ndarray) -> Any:
    return call(func, block, rows, cols)


def values_at(array: xr.DataArray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Stored values of some pixels, as (pixel, depth)."""
    return gather(array, rows, cols, _values)[0]


def _values(block: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray]:
    return (block[:, rows, cols].T,)
