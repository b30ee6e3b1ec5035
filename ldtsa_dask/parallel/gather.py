"""Bring small results back from the workers: from chosen pixels, from each tile, or from a list of jobs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from dask.task_spec import DataNode, Task

from ..grid import Tile, Window
from .graph import Graph, Node, Shared, stream
from .lazy import raster_of
from .progress import tracked
from .rasters import Mapped, Stored, call

Result = TypeVar("Result")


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
    first: tuple[Callable[[np.ndarray], np.ndarray], int] | None = None,
) -> tuple[np.ndarray, ...]:
    """Tables with a row for each of some pixels (at least one), reading only the blocks around them, once.

    Parameters
    ----------
    func : takes a (depth, y, x) block and the rows and columns of some of the pixels within it, and
        returns arrays with a row for each. The block reaches `halo` beyond them, or to the scene's edge.
    first : a per-pixel function of blocks and the depth of its float32 result, applied before halos are
        cut, so that few layers travel instead of every band.
    """
    raster = raster_of(array).cells()
    if first is not None:
        raster = Mapped(raster, *first)
    tiling, shared = raster.tiling, Shared("gather", func)
    cell_rows, cell_cols = rows // tiling.size[0], cols // tiling.size[1]
    cells = cell_rows * tiling.counts[1] + cell_cols
    order = np.argsort(cells, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)

    def build(graph: Graph, n: int) -> Node:
        down, across = rows[members[n]], cols[members[n]]
        box = Window(int(down.min()), int(across.min()), int(down.max()) + 1, int(across.max()) + 1)
        window = box.padded(halo).clipped(tiling.whole)
        if halo or raster.deep or not isinstance(raster, Stored):
            block = raster.window(graph, window)
        else:
            tile = tiling.touching(box)[0]
            block, window = raster.tile(graph, tile), tiling.window(tile)
        return Task(None, call, graph.shared(shared), block, down - window.top, across - window.left)

    results = stream("gather", range(len(members)), build, len(members))
    parts = dict(tracked("Reading labelled pixels", results, len(members)))
    back = np.argsort(order)
    columns = zip(*(parts[n] for n in range(len(members))), strict=True)
    return tuple(np.concatenate(column)[back] for column in columns)


def values_at(array: xr.DataArray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Stored values of some pixels, as (pixel, depth)."""
    return gather(array, rows, cols, _values)[0]


def _values(block: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray]:
    return (block[:, rows, cols].T,)
