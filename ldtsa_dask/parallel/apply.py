"""A model applied to a scene, as tasks: one a tile, or with context a few.

With context, a tile is first read and projected to a stack of features, from which halos are cut. Waiting
for the halo below would keep a whole row of stacks in memory. So each stack is classified at once as a
piece, shifted up and left by the halo, and tiles are then put together from the small results of pieces.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from operator import getitem
from typing import Any

import numpy as np
from dask.base import tokenize
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from ..model import health
from ..model.mapper import CLASS_OUTPUTS, Mapper
from ..scene.grid import Tile, Window
from .graph import Graph, Node, Shared
from .rasters import Raster, assemble, cut

#: Takes a tile and some of its finished outputs.
Outlet = Callable[[Tile, dict[str, np.ndarray]], None]
#: Tiles that vouch for a scene when it is computed whole as a Dask array.
_WITNESSES = 32


class Application:
    """A mapper on a scene. Its tasks give a dict of outputs by name, with the tile's "verdict".

    `urls` are the files behind both the scene and the model, which no output may replace.
    """

    def __init__(self, scene: Raster, mapper: Mapper, token: str, urls: tuple[str, ...]) -> None:
        self.scene, self.mapper, self.urls = scene, mapper, urls
        self.shared = Shared("model", mapper, token)
        self.name = tokenize(token, scene.name)

    def needs_halo(self, wanted: Collection[str]) -> bool:
        return bool(self.mapper.halo) and not CLASS_OUTPUTS.isdisjoint(wanted)

    def results(self, graph: Graph, tile: Tile, wanted: tuple[str, ...], sink: Shared | None = None) -> Task:
        """Plan a tile. With a `sink`, the read joins the task and per-pixel outputs leave through the sink,
        so that they are not held while halos arrive. Without, other Dask arrays can share the read."""
        if not self.needs_halo(wanted):
            return self._first(graph, tile, wanted, sink)
        name = tokenize(self.name, wanted, sink and sink.key)
        stacks = _Stacks(self, graph, name, partial(self._first, graph, wanted=wanted, sink=sink))
        tiling, halo = self.scene.tiling, self.mapper.halo
        window = tiling.window(tile)
        # The last pieces reach to the scene's edge, so the search stops at its last pixel.
        top, left = min(window.top + halo, tiling.shape[0] - 1), min(window.left + halo, tiling.shape[1] - 1)
        owners = tiling.touching(Window(top, left, window.bottom + halo, window.right + halo))
        areas = [stacks.piece_area(owner) for owner in owners]
        pieces = [
            graph.keyed((f"piece-{name}", *owner), partial(stacks.piece, owner, area, wanted))
            for owner, area in zip(owners, areas, strict=True)
        ]
        verdict = stacks.part(tile, (f"verdict-{name}", *tile), getitem, "verdict")
        return Task(None, partial(_from_pieces, window, areas), verdict, *pieces)

    def _first(self, graph: Graph, tile: Tile, wanted: tuple[str, ...], sink: Shared | None) -> Task:
        model = graph.shared(self.shared)
        if sink is None:
            return Task(None, partial(_first, wanted, tile), model, self.scene.keyed(graph, tile))
        return Task(
            None, partial(_first, wanted, tile), model, self.scene.tile(graph, tile), graph.shared(sink)
        )


@dataclass
class _Stacks:
    """Plans what is made from the stacks that `first(tile)` gives."""

    application: Application
    graph: Graph
    name: str
    first: Callable[[Tile], Task]

    def _covered(self, window: Window) -> list[tuple[Tile, Window]]:
        """The tiles with data that a window touches, and its part in each."""
        scene = self.application.scene
        tiles = filter(scene.covers, scene.tiling.touching(window))
        return [(tile, scene.tiling.window(tile).clipped(window)) for tile in tiles]

    def piece_area(self, tile: Tile) -> Window:
        """A tile's window moved up and left by the halo, less any margin that holds no data."""
        tiling, halo = self.application.scene.tiling, self.application.mapper.halo
        top, left, *ends = tiling.window(tile)
        bottom, right = (end - halo * (end < length) for end, length in zip(ends, tiling.shape, strict=True))
        parts = [part for _, part in self._covered(Window(top - halo, left - halo, bottom, right))]
        tops, lefts, bottoms, rights = zip(*parts, strict=True)
        return Window(min(tops), min(lefts), max(bottoms), max(rights))

    def part(self, tile: Tile, key: Key, func: Callable, argument: object) -> TaskRef:
        return self.graph.beside(
            (f"stack-{self.name}", *tile), partial(self.first, tile), key, func, argument
        )

    def piece(self, tile: Tile, area: Window, wanted: tuple[str, ...]) -> Task:
        application, tiling = self.application, self.application.scene.tiling
        window = area.padded(application.mapper.halo).clipped(tiling.whole)
        places = []
        parts: list[Node] = []
        for other, overlap in self._covered(window):
            places.append((slice(None), *overlap.within(window).slices))
            inside = overlap.within(tiling.window(other))
            if other == tile:
                own = self.graph.keyed((f"stack-{self.name}", *tile), partial(self.first, tile))
                parts.append(Task(None, _view, own, inside))
            else:
                parts.append(self.part(other, (f"halo-{self.name}", *overlap), _rim, inside))
        second = partial(_second, wanted, window.shape, places, area.within(window).slices)
        return Task(None, second, self.graph.shared(application.shared), *parts)


def _first(
    wanted: tuple[str, ...], tile: Tile, mapper: Mapper, block: np.ndarray, sink: Outlet | None = None
) -> dict[str, Any]:
    results = mapper.per_pixel(block, wanted)
    if sink is not None:
        sink(tile, {name: results.pop(name) for name in wanted if name in results})
    return results


def _view(results: dict[str, Any], window: Window) -> np.ndarray:
    return results["stack"][:, *window.slices]


def _rim(results: dict[str, Any], window: Window) -> np.ndarray:
    return cut(results["stack"], window)


def _second(
    wanted: tuple[str, ...],
    shape: tuple[int, int],
    places: list[tuple[slice, slice, slice]],
    inner: tuple[slice, slice],
    mapper: Mapper,
    *parts: np.ndarray,
) -> dict[str, np.ndarray]:
    return mapper.with_context(assemble((len(parts[0]), *shape), places, parts), inner, wanted)


def _from_pieces(
    window: Window, areas: list[Window], verdict: str, *pieces: dict[str, np.ndarray]
) -> dict[str, Any]:
    overlaps = [area.clipped(window) for area in areas]
    places = [(slice(None), *overlap.within(window).slices) for overlap in overlaps]
    results: dict[str, Any] = {"verdict": verdict}
    for name, layers in pieces[0].items():
        parts = [
            piece[name][:, *overlap.within(area).slices]
            for piece, area, overlap in zip(pieces, areas, overlaps, strict=True)
        ]
        results[name] = assemble((len(layers), *window.shape), places, parts)
    return results


class Product(Raster):
    """One output of an application."""

    def __init__(self, application: Application, output: str) -> None:
        self.application, self.output = application, output
        scene, described = application.scene, application.mapper.outputs[output]
        self.arrays, self.urls, self.deep = scene.arrays, application.urls, scene.deep
        # Classes and confidence cost the same together as apart, so their arrays share tasks.
        self.wanted = ("classes", "confidence") if output in ("classes", "confidence") else (output,)
        super().__init__(f"{output}-{application.name}", described.depth, described.dtype, scene.tiling)

    def _results(self, graph: Graph, tile: Tile) -> TaskRef:
        key = (f"map-{self.wanted[0]}-{self.application.name}", *tile)
        return graph.keyed(key, partial(self.application.results, graph, tile, self.wanted))

    def tile(self, graph: Graph, tile: Tile) -> Node:
        if not self.covers(tile):
            nodata = self.application.mapper.outputs[self.output].nodata
            return Task(None, np.full, (self.depth, *self.tiling.window(tile).shape), nodata, self.dtype)
        return Task(None, getitem, self._results(graph, tile), self.output)

    def lazy(self, graph: Graph, tile: Tile, whole: bool) -> Node:
        if not whole or tile != (0, 0):
            return self.tile(graph, tile)
        covered = [other for other in self.tiling if self.covers(other)]
        verdicts = [
            graph.keyed(
                (f"witness-{self.wanted[0]}-{self.application.name}", *other),
                partial(Task, None, getitem, self._results(graph, other), "verdict"),
            )
            for other in covered[:: max(1, len(covered) // _WITNESSES)]
        ]
        return Task(None, _vouched, self.tile(graph, tile), *verdicts)

    def covers(self, tile: Tile) -> bool:
        return self.application.scene.covers(tile)


def _vouched(block: np.ndarray, *verdicts: str) -> np.ndarray:
    health.require_sound(verdicts)
    return block
