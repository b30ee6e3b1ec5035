"""Classify with context, tile by tile, so that each pixel is read and projected once.

A chunk is first read and projected to a stack of features, from which halos are cut. Waiting for the halo
below would keep a whole row of stacks in memory. So each stack is classified at once as a piece, shifted up
and left by the halo, and chunks are then put together from the small results of pieces.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from ..model.mapper import Mapper
from ..scene.grid import Tile, Window
from .graph import Graph, Node
from .tiles import TiledArray, assemble, cut, stitched, view


@dataclass
class HaloPlanner:
    """Plans the tasks of context on a scene.

    Attributes
    ----------
    mapper : a reference to the mapper in the graph.
    project : plans `Mapper.per_pixel` of a window within a chunk.
    """

    graph: Graph
    name: str
    scene: TiledArray
    mapper: TaskRef
    halo: int
    wanted: tuple[str, ...]
    project: Callable[[Tile, Window], Task]

    @cached_property
    def _region(self) -> Window:
        """The chunks whose results may be wanted. Of the others, only halos are projected."""
        region = self.graph.region
        return self.scene.chunking.enclosing(region) if region else self.scene.tiling.whole

    def results(self, chunk: Tile) -> Task:
        """All results of a chunk with data."""
        height, width = self.scene.tiling.shape
        window = self.scene.chunking.window(chunk)
        shifted = window.shifted(self.halo, self.halo)
        # The last pieces reach to the scene's edge, so the search stops at its last pixel.
        shifted = shifted._replace(top=min(shifted.top, height - 1), left=min(shifted.left, width - 1))
        areas = []
        pieces = []
        for owner in self.scene.chunking.touching(shifted):
            area = self._piece_area(owner)
            areas.append(area)
            pieces.append(self.graph.keyed((f"piece-{self.name}", *owner), partial(self._piece, owner, area)))
        return Task(None, partial(_from_pieces, window, areas), self.per_pixel(chunk), *pieces)

    def per_pixel(self, chunk: Tile) -> TaskRef:
        """The results of a chunk that need no neighbours."""
        return self._part(chunk, (f"pixels-{self.name}", *chunk), _without_stack)

    def _stack_window(self, chunk: Tile) -> Window:
        return self.scene.chunking.window(chunk).clipped(self._region.padded(self.halo))

    def _stack(self, chunk: Tile) -> tuple[Key, Callable[[], Node]]:
        return (f"stack-{self.name}", *chunk), partial(self.project, chunk, self._stack_window(chunk))

    def _part(self, chunk: Tile, key: Key, func: Callable, *arguments: object) -> TaskRef:
        return self.graph.part_of(*self._stack(chunk), key, func, *arguments)

    def _with_data(self, window: Window) -> list[tuple[Tile, Window]]:
        """The chunks with data that a window touches, and its part in each."""
        found = []
        for chunk in self.scene.chunking.touching(window):
            whole = self.scene.chunking.window(chunk)
            if self.scene.has_data(whole):
                found.append((chunk, whole.clipped(window)))
        return found

    def _piece_area(self, chunk: Tile) -> Window:
        """A chunk's window moved up and left by the halo, less any margin that is empty or not wanted."""
        height, width = self.scene.tiling.shape
        window = self.scene.chunking.window(chunk)
        area = window.shifted(-self.halo, -self.halo)
        if window.bottom == height:
            area = area._replace(bottom=height)
        if window.right == width:
            area = area._replace(right=width)
        return Window.around([part for _, part in self._with_data(area.clipped(self._region))])

    def _piece(self, owner: Tile, area: Window) -> Task:
        window = area.padded(self.halo).clipped(self.scene.tiling.whole)
        places = []
        parts: list[Node] = []
        for chunk, overlap in self._with_data(window):
            places.append((slice(None), *overlap.within(window).slices))
            inside = overlap.within(self._stack_window(chunk))
            if chunk == owner:
                parts.append(Task(None, _stack_view, self.graph.keyed(*self._stack(chunk)), inside))
            else:
                parts.append(self._part(chunk, (f"halo-{self.name}", *overlap), _stack_copy, inside))
        classify = partial(_classify, self.wanted, window.shape, places, area.within(window).slices)
        return Task(None, classify, self.mapper, *parts)


def _without_stack(results: dict[str, Any]) -> dict[str, Any]:
    # Copies, since an output may be a view of the stack.
    kept = {name: value for name, value in results.items() if name != "stack"}
    return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in kept.items()}


def _stack_view(results: dict[str, Any], window: Window) -> list[np.ndarray]:
    return [view(layers, window) for layers in results["stack"]]


def _stack_copy(results: dict[str, Any], window: Window) -> list[np.ndarray]:
    return [cut(layers, window) for layers in results["stack"]]


def _classify(
    wanted: tuple[str, ...],
    shape: tuple[int, int],
    places: list[tuple[slice, slice, slice]],
    inner: tuple[slice, slice],
    mapper: Mapper,
    *parts: list[np.ndarray],
) -> dict[str, np.ndarray]:
    stack = [assemble((len(pieces[0]), *shape), places, pieces) for pieces in zip(*parts, strict=True)]
    return mapper.with_context(stack, inner, wanted)


def _from_pieces(
    window: Window, areas: list[Window], per_pixel: dict[str, Any], *pieces: dict[str, np.ndarray]
) -> dict[str, Any]:
    with_context = {name: stitched(window, areas, [piece[name] for piece in pieces]) for name in pieces[0]}
    return per_pixel | with_context
