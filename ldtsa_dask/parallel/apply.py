"""A model applied to a scene, as tasks: one a tile, or with context one before and one after the halos."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from operator import getitem
from typing import Any

import numpy as np
from dask.base import tokenize
from dask.task_spec import Task, TaskRef

from ..core import health
from ..core.mapper import CLASS_OUTPUTS, Mapper
from ..grid import Tile, Window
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
        tiling, name = self.scene.tiling, f"features-{tokenize(self.name, wanted, sink and sink.key)}"
        inner = tiling.window(tile)
        window = inner.padded(self.mapper.halo).clipped(tiling.whole)
        own = graph.keyed((name, *tile), partial(self._first, graph, tile, wanted, sink))
        places, parts = [(slice(None), *inner.within(window).slices)], []
        for other in tiling.touching(window):
            if other != tile and self.scene.covers(other):
                overlap = tiling.window(other).clipped(window)
                first = partial(self._first, graph, other, wanted, sink)
                rim = overlap.within(tiling.window(other))
                parts.append(graph.beside((name, *other), first, (f"halo-{name}", *overlap), _rim, rim))
                places.append((slice(None), *overlap.within(window).slices))
        second = partial(_second, wanted, window, places)
        return Task(None, second, graph.shared(self.shared), own, *parts)

    def _first(self, graph: Graph, tile: Tile, wanted: tuple[str, ...], sink: Shared | None) -> Task:
        model = graph.shared(self.shared)
        if sink is None:
            return Task(None, partial(_first, wanted, tile), model, self.scene.keyed(graph, tile))
        return Task(
            None, partial(_first, wanted, tile), model, self.scene.tile(graph, tile), graph.shared(sink)
        )


def _first(
    wanted: tuple[str, ...], tile: Tile, mapper: Mapper, block: np.ndarray, sink: Outlet | None = None
) -> dict[str, Any]:
    results = mapper.first(block, wanted)
    if sink is not None:
        sink(tile, {name: results.pop(name) for name in wanted if name in results})
    return results


def _rim(results: dict[str, Any], window: Window) -> np.ndarray:
    return cut(results["stack"], window)


def _second(
    wanted: tuple[str, ...],
    window: Window,
    places: list[tuple[slice, slice, slice]],
    mapper: Mapper,
    own: dict[str, Any],
    *rims: np.ndarray,
) -> dict[str, Any]:
    stack = assemble((len(own["stack"]), *window.shape), places, (own["stack"], *rims))
    return mapper.second(stack, places[0][1:], wanted) | {"verdict": own["verdict"]}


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
                (f"verdict-{self.wanted[0]}-{self.application.name}", *other),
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
