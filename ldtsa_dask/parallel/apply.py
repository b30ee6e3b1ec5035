"""A model applied to a scene, as tasks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container
from dataclasses import dataclass
from functools import cached_property, partial
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from dask.base import tokenize
from dask.task_spec import Task, TaskRef

from ..model.mapper import CLASS_OUTPUTS, Mapper
from ..scene.grid import Tile, Window
from . import checks
from .graph import Graph, Node, Shared
from .halos import HaloPlanner
from .stored import Stored
from .tiles import TiledArray, stitched

#: These cost the same together as apart, so their arrays share tasks.
_TOGETHER = ("classes", "confidence", "novelty")


@dataclass(frozen=True)
class EarlySink:
    """Takes the per-pixel outputs of `tiles`, so that they are not held while halos arrive.

    `put` holds a function of a tile and its outputs by name.
    """

    put: Shared
    tiles: Container[Tile]


class TileResults(NamedTuple):
    """A tile's outputs by name, and what the model found in the chunks that this tile accounts for."""

    outputs: dict[str, np.ndarray]
    verdicts: tuple[str, ...]
    fills: int


class Prediction:
    """A mapper on a scene. A chunk's task gives a dict of outputs by name, with its "verdict" and "fills".

    `urls` are the files behind both the scene and the model, which no output may replace.
    """

    def __init__(self, scene: TiledArray, mapper: Mapper, token: str, urls: tuple[str, ...]) -> None:
        self.scene = scene.for_halo(mapper.halo)
        self.mapper = mapper
        self.urls = urls
        self.shared = Shared("model", mapper, token)
        self.name = tokenize(token, self.scene.name)

    def halo(self, wanted: Collection[str]) -> int:
        """How far beyond a tile the scene is read for some outputs."""
        return 0 if CLASS_OUTPUTS.isdisjoint(wanted) else self.mapper.halo

    def keyed(self, graph: Graph, chunk: Tile, wanted: tuple[str, ...], share_read: bool) -> TaskRef:
        """A chunk's results as a task of its own. With `share_read`, so is its read, for other arrays."""
        key = (f"map-{_variant(wanted, share_read)}-{self.name}", *chunk)
        return graph.keyed(key, partial(self._results, graph, chunk, wanted, share_read, None))

    def verdict(self, graph: Graph, chunk: Tile, wanted: tuple[str, ...]) -> TaskRef:
        """The verdict on a chunk, from the same tasks as `keyed(..., share_read=True)`."""
        if self.halo(wanted):
            results = self._planner(graph, wanted, True, None).per_pixel(chunk)
        else:
            results = self.keyed(graph, chunk, wanted, True)
        key = (f"verdict-{_variant(wanted, True)}-{self.name}", *chunk)
        return graph.keyed(key, partial(Task, None, getitem, results, "verdict"))

    def tile_results(self, graph: Graph, tile: Tile, wanted: tuple[str, ...], early: EarlySink) -> Task:
        """Plan the `TileResults` of a tile. Each read is in the task that classifies it."""
        scene = self.scene
        window = scene.tiling.window(tile)
        chunks = scene.chunking.touching(window)
        chunks = [chunk for chunk in chunks if scene.has_data(scene.chunking.window(chunk))]
        if scene.chunking.aligned:
            results = [self._results(graph, chunk, wanted, False, early) for chunk in chunks]
            return Task(None, _of_chunk, *results)
        areas = [scene.chunking.window(chunk) for chunk in chunks]
        # A chunk lies in several tiles, and is counted in the first of them that is written.
        counted = [next(filter(scene.covers, scene.tiling.touching(area)), None) == tile for area in areas]
        nodata = {name: self.mapper.outputs[name].nodata for name in wanted}
        shared = [self.keyed(graph, chunk, wanted, False) for chunk in chunks]
        return Task(None, partial(_of_chunks, window, areas, counted, nodata), *shared)

    def _results(
        self, graph: Graph, chunk: Tile, wanted: tuple[str, ...], share_read: bool, early: EarlySink | None
    ) -> Task:
        if self.halo(wanted):
            return self._planner(graph, wanted, share_read, early).results(chunk)
        return self._per_pixel(graph, wanted, share_read, None, chunk, self.scene.chunking.window(chunk))

    def _planner(
        self, graph: Graph, wanted: tuple[str, ...], share_read: bool, early: EarlySink | None
    ) -> HaloPlanner:
        name = f"{_variant(wanted, share_read)}-{self.name}"
        if early:
            name += early.put.key
        project = partial(self._per_pixel, graph, wanted, share_read, early)
        mapper = graph.shared(self.shared)
        return HaloPlanner(graph, name, self.scene, mapper, self.mapper.halo, wanted, project)

    def _per_pixel(
        self,
        graph: Graph,
        wanted: tuple[str, ...],
        share_read: bool,
        early: EarlySink | None,
        chunk: Tile,
        window: Window,
    ) -> Task:
        block: Node
        if share_read:
            block = self.scene.keyed(graph, chunk)
        else:
            block = self.scene.within_chunk(graph, chunk, window)
        arguments = [graph.shared(self.shared), block]
        if early and chunk in early.tiles:
            arguments.append(graph.shared(early.put))
        return Task(None, partial(_per_pixel, wanted, chunk), *arguments)


def _variant(wanted: tuple[str, ...], share_read: bool) -> str:
    """What tells apart the tasks of one prediction."""
    return "_".join((*wanted, "shared" if share_read else "fused"))


def _per_pixel(
    wanted: tuple[str, ...], tile: Tile, mapper: Mapper, block: np.ndarray, put: Callable | None = None
) -> dict[str, Any]:
    results = mapper.per_pixel(block, wanted)
    if put is not None:
        finished = {name: results.pop(name) for name in wanted if name in results}
        put(tile, finished)
    return results


def _of_chunk(results: dict[str, Any] | None = None) -> TileResults:
    if results is None:
        return TileResults({}, (), 0)
    outputs = {name: value for name, value in results.items() if isinstance(value, np.ndarray)}
    return TileResults(outputs, (results["verdict"],), int(results["fills"]))


def _of_chunks(
    window: Window,
    areas: list[Window],
    counted: list[bool],
    nodata: dict[str, float],
    *chunks: dict[str, Any],
) -> TileResults:
    if not chunks:
        return TileResults({}, (), 0)
    outputs = {}
    for name, fill in nodata.items():
        outputs[name] = stitched(window, areas, [results[name] for results in chunks], fill)
    own = [results for results, is_counted in zip(chunks, counted, strict=True) if is_counted]
    verdicts = tuple(results["verdict"] for results in own)
    return TileResults(outputs, verdicts, sum(int(results["fills"]) for results in own))


class OutputLayer(TiledArray):
    """One output of a prediction. No part of it is given out if the model cannot map the scene."""

    def __init__(self, prediction: Prediction, output: str) -> None:
        self.prediction = prediction
        self.output = output
        scene = prediction.scene
        self.arrays = scene.arrays
        self.urls = prediction.urls
        self.large_blocks = scene.large_blocks
        self.wanted: tuple[str, ...] = (output,)
        if output in _TOGETHER:
            self.wanted = tuple(name for name in _TOGETHER if name in prediction.mapper.outputs)
        described = prediction.mapper.outputs[output]
        name = f"{output}-{prediction.name}"
        super().__init__(name, described.depth, described.dtype, scene.tiling, scene.chunking.offset)

    def chunk(self, graph: Graph, chunk: Tile) -> Node:
        window = self.chunking.window(chunk)
        if not self.has_data(window):
            nodata = self.prediction.mapper.outputs[self.output].nodata
            return Task(None, np.full, (self.depth, *window.shape), nodata, self.dtype)
        results = self.prediction.keyed(graph, chunk, self.wanted, True)
        return Task(None, partial(checks.checked, self.output), results, self._scene_check(graph))

    def dask_chunk(self, graph: Graph, chunk: Tile) -> Node:
        return self.chunk(graph, chunk)

    def _scene_check(self, graph: Graph) -> Node:
        """A function that tells whether any of a few chunks all over the scene is healthy."""
        prediction = self.prediction
        scene = prediction.scene
        if isinstance(scene, Stored):
            check = graph.shared(self._source_check)
            model = graph.shared(prediction.shared)
            return Task(None, partial, checks.SourceCheck.passes, check, model, graph.shared(scene.shared))

        def from_verdicts() -> Task:
            chunks = checks.spread(list(scene.chunking), checks.PLANNED_PROBES)
            return Task(
                None, checks.of_verdicts, *(prediction.verdict(graph, at, self.wanted) for at in chunks)
            )

        return graph.keyed(f"check-{self.wanted[0]}-{prediction.name}", from_verdicts)

    @cached_property
    def _source_check(self) -> Shared:
        check = checks.SourceCheck(self.tiling.size, self.wanted)
        return Shared(f"check-{self.wanted[0]}", check, self.prediction.name)

    def has_data(self, window: Window) -> bool:
        return self.prediction.scene.has_data(window)

    @property
    def gapless(self) -> bool:
        return self.prediction.scene.gapless

    def tiles(self) -> list[Tile]:
        return self.prediction.scene.tiles()

    def read_bytes(self) -> int:
        scratch = self.prediction.mapper.scratch_bytes(self.tiling.size, self.wanted)
        return self.prediction.scene.read_bytes() + scratch + super().read_bytes()

    @property
    def read_urls(self) -> tuple[str, ...]:
        return self.prediction.scene.read_urls
