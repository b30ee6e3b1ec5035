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
from .chunking import in_order
from .excerpts import Excerpts, excerpts_around, keeping_surroundings
from .graph import Graph, Node, Shared, call
from .lazy import raster_of
from .progress import tracked
from .scheduling import stream
from .stored import Stored
from .tiles import InMemory, TiledArray

__all__ = ["each", "each_cell", "each_tile", "gather", "keeping_surroundings", "values_at"]

Result = TypeVar("Result")
#: Takes a (depth, y, x) block and the rows and columns of some pixels in it; gives a table row for each.
PixelFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, ...]]
#: The positions of some of the wanted pixels, and the arrays that the function gave for them.
_Found = tuple[np.ndarray, tuple[np.ndarray, ...]]
#: Pixels near the edge of a block share a window within squares of this side.
_SQUARE = 128


def each(
    label: str, func: Callable[[Any], Result], items: Iterable[Any], *, progress: bool = False
) -> list[Result]:
    """`[func(item) for item in items]` on the workers. `func`, often a partial, reaches each once.

    With `progress`, a bar with the `label` is shown.
    """
    shared = Shared(label, func)
    jobs = list(items)

    def build(graph: Graph, number: int) -> Node:
        return Task(None, call, graph.shared(shared), DataNode(None, jobs[number]))

    results = stream(label, range(len(jobs)), build)
    found = dict(tracked(label, results, len(jobs)) if progress else results)
    return [found[number] for number in range(len(jobs))]


def each_tile(
    label: str,
    array: xr.DataArray,
    func: Callable[[np.ndarray, Window], Result],
    tiles: Iterable[Tile] | None = None,
) -> Iterator[Result]:
    """`func(block, window)` of each tile that may hold data, in no set order. Blocks are (depth, y, x)."""
    tiled = raster_of(array)
    return _each_of(label, tiled, func, tiled.tiles() if tiles is None else list(filter(tiled.covers, tiles)))


def each_cell(
    label: str, array: xr.DataArray, func: Callable[[np.ndarray, Window], Result], windows: Iterable[Window]
) -> Iterator[Result]:
    """Like `each_tile`, for the smallest blocks worth reading that cover some windows."""
    cells = raster_of(array).cells()
    touched = {cell for window in windows for cell in cells.tiling.touching(window)}
    return _each_of(label, cells, func, in_order(cells.tiling, filter(cells.covers, touched)))


def _each_of(
    label: str, tiled: TiledArray, func: Callable[[np.ndarray, Window], Result], todo: list[Tile]
) -> Iterator[Result]:
    shared = Shared(label, func)

    def build(graph: Graph, tile: Tile) -> Node:
        return Task(None, call, graph.shared(shared), tiled.tile(graph, tile), tiled.tiling.window(tile))

    results = stream(label, todo, build, tiled.reach)
    return (result for _, result in tracked(label, results, len(todo)))


def gather(
    array: xr.DataArray, rows: np.ndarray, cols: np.ndarray, func: PixelFunction, halo: int = 0
) -> tuple[np.ndarray, ...]:
    """Tables with a row for each of some pixels (at least one), reading only the blocks around them, once.

    Parameters
    ----------
    func : takes a (depth, y, x) block and the rows and columns of some of the pixels within it, and
        returns arrays with a row for each. The block reaches at least `halo` beyond them, or to the scene's
        edge. It must not be changed, since `keeping_surroundings` may keep it for later calls.
    """
    tiled = raster_of(array)
    rows = np.asarray(rows, np.int64)
    cols = np.asarray(cols, np.int64)
    shared = Shared("gather", func)
    excerpts = None if isinstance(tiled, InMemory) else excerpts_around(tiled, rows, cols, halo)
    if excerpts:
        found = _from_excerpts(excerpts, rows, cols, shared)
    else:
        found = _from_cells(tiled.cells(halo), rows, cols, shared, halo)
    positions, tables = _concatenated(found)
    back = np.argsort(positions)
    return tuple(table[back] for table in tables)


def _concatenated(found: Iterable[_Found]) -> _Found:
    positions, tables = zip(*found, strict=True)
    columns = zip(*tables, strict=True)
    return np.concatenate(positions), tuple(np.concatenate(column) for column in columns)


def _from_excerpts(excerpts: Excerpts, rows: np.ndarray, cols: np.ndarray, func: Shared) -> Iterator[_Found]:
    """One task for each group of excerpts, on the worker that holds it."""
    numbers = excerpts.layout.find(rows, cols)
    corners = excerpts.layout.windows[numbers]
    table = np.column_stack([np.arange(len(rows)), numbers, rows - corners[:, 0], cols - corners[:, 1]])
    jobs = members(excerpts.groups[numbers])

    def build(graph: Graph, group: int) -> Node:
        pixels = DataNode(None, table[jobs[group]])
        return Task(None, call, _call_on_excerpts, graph.shared(func), excerpts.holding(group), pixels)

    return (found for _, found in stream("gather", jobs, build))


def _call_on_excerpts(func: PixelFunction, excerpts: dict[int, np.ndarray], pixels: np.ndarray) -> _Found:
    positions, numbers, rows, cols = pixels.T
    return _concatenated(
        (positions[at], func(excerpts[number], rows[at], cols[at])) for number, at in members(numbers).items()
    )


def _from_cells(
    cells: TiledArray, rows: np.ndarray, cols: np.ndarray, func: Shared, halo: int
) -> Iterator[_Found]:
    """A task or a few for each cell, which holds no more than that cell however many pixels are wanted."""
    chunking = cells.chunking
    # A block that a reader decoded serves the pixels well inside it as it is, without a copy.
    decoded = isinstance(cells, Stored) and not cells.large_blocks
    inside = np.full(len(rows), decoded)
    cell = np.zeros(len(rows), np.int64)
    square = np.zeros(len(rows), np.int64)
    axes = zip((rows, cols), chunking.offset, cells.tiling.size, cells.tiling.shape, strict=True)
    for at, offset, size, length in axes:
        first = np.maximum(at - halo, 0) + offset
        last = np.minimum(at + halo, length - 1) + offset
        inside &= first // size == last // size
        cell = cell * (length + 1) + (at + offset) // size
        if decoded:
            square = square * length + at // _SQUARE
    square[inside] = -1
    _, groups = np.unique(np.column_stack([cell, square]), axis=0, return_inverse=True)
    jobs = list(members(groups).values())

    def build(graph: Graph, number: int) -> Node:
        down = rows[jobs[number]]
        across = cols[jobs[number]]
        box = Window(int(down.min()), int(across.min()), int(down.max()) + 1, int(across.max()) + 1)
        chunk = chunking.touching(box)[0]
        whole = inside[jobs[number][0]]
        window = chunking.window(chunk) if whole else box.padded(halo).clipped(cells.tiling.whole)
        arguments = (graph.shared(func), down - window.top, across - window.left)
        if not whole:
            return Task(None, _call_on, cells.window(graph, window), *arguments)
        if not halo:
            return Task(None, _call_on, cells.chunk(graph, chunk), *arguments)
        # Its neighbours need its edges, so it is a task of its own.
        make = partial(cells.chunk, graph, chunk)
        return graph.part_of((cells.name, *chunk), make, (f"inside-{func.key}", number), _call_on, *arguments)

    results = stream("gather", range(len(jobs)), build, len(jobs))
    for number, tables in tracked("Reading labelled pixels", results, len(jobs)):
        yield jobs[number], tables


def _call_on(block: np.ndarray, func: PixelFunction, rows: np.ndarray, cols: np.ndarray) -> Any:
    return call(func, block, rows, cols)


def values_at(array: xr.DataArray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Stored values of some pixels, as (pixel, depth)."""
    return gather(array, rows, cols, _values)[0]


def _values(block: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray]:
    return (block[:, rows, cols].T,)
