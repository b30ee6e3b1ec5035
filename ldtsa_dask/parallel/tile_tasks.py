"""The tasks that write tiles: one for each tile, or one for a block that a worker plans and runs itself."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Container, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np
from dask.task_spec import Task

from ..model import health
from ..scene.grid import Tile, Tiling
from .apply import EarlySink, Prediction, TileResults
from .blocks import box_of
from .channel import Channel, Progress
from .graph import Graph, Node, Shared, batches_of
from .local import run_on_threads
from .tiles import TiledArray

_REPORT_SECONDS = 2.0


class TileWriter(Protocol):
    """Takes tiles from one task."""

    def put(self, tile: Tile, blocks: Mapping[str, np.ndarray]) -> None:
        """Store some of a tile's arrays."""

    def mark(self, tile: Tile, counts: Mapping[str, int]) -> None:
        """Record that all of a tile was put, with counts to hand back to a run that resumes."""


class Sink(Protocol):
    """Where tiles go. It is pickled to the workers, and opened once a task."""

    def open(self) -> AbstractContextManager[TileWriter]: ...


@dataclass
class Totals:
    """What some tiles came to.

    Attributes
    ----------
    counts : of "healthy" tiles, and of "mapped", "unknown" and "fills" pixels where a model gives those.
    complaints : how many tiles made each complaint of the health check.
    """

    tiles: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    complaints: Counter[str] = field(default_factory=Counter)

    def add(self, other: Totals) -> None:
        self.tiles += other.tiles
        self.counts.update(other.counts)
        self.complaints.update(other.complaints)


@dataclass(frozen=True)
class ModelOutputs:
    """The outputs of one prediction that are written, by the names that they are written under."""

    prediction: Prediction
    outputs: dict[str, str]

    @property
    def wanted(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.outputs.values())))

    @property
    def halo(self) -> int:
        return self.prediction.halo(self.wanted)


@dataclass(frozen=True)
class _Naming:
    """What a task needs to know to store and count a prediction's outputs."""

    outputs: dict[str, str]
    nodata: float
    unknown: int | None

    @classmethod
    def of(cls, model: ModelOutputs) -> _Naming:
        mapper = model.prediction.mapper
        return cls(model.outputs, mapper.outputs["classes"].nodata, mapper.legend.unknown)

    def renamed(self, outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: outputs[output] for name, output in self.outputs.items() if output in outputs}

    def counts(self, results: TileResults) -> dict[str, int]:
        counts = {"fills": results.fills}
        if "classes" in results.outputs:
            classes = results.outputs["classes"]
            counts["mapped"] = int(np.count_nonzero(classes != self.nodata))
            counts["unknown"] = int(np.count_nonzero(classes == self.unknown))
        return counts


@dataclass(frozen=True)
class TileTasks:
    """Plans the writing of models' outputs and of `plain` arrays, in the tiles of `tiling`."""

    tiling: Tiling
    models: list[ModelOutputs]
    plain: dict[str, TiledArray]

    @property
    def halo(self) -> int:
        return max((model.halo for model in self.models), default=0)

    def builder(self, sink: Sink, tiles: Container[Tile]) -> Callable[[Graph, Tile], Node]:
        """A function that plans the task of any of `tiles`, which gives that tile's `Totals`."""
        shared = Shared("sink", sink)
        namings = [_Naming.of(model) for model in self.models]
        earlies = [EarlySink(Shared("sink", partial(_put_early, sink, naming)), tiles) for naming in namings]

        def build(graph: Graph, tile: Tile) -> Node:
            parts: list[Node] = []
            for model, early in zip(self.models, earlies, strict=True):
                parts.append(model.prediction.tile_results(graph, tile, model.wanted, early))
            for array in self.plain.values():
                if array.tiling == self.tiling:
                    parts.append(array.tile(graph, tile))
                else:
                    parts.append(array.window(graph, self.tiling.window(tile)))
            finish = partial(_finish, tile, namings, tuple(self.plain))
            return Task(None, finish, graph.shared(shared), *parts)

        return build

    def write_block(self, sink: Sink, channel: Channel, number: int, block: np.ndarray) -> Totals:
        """Write a block's tiles here, in order. Halos stay in this process, and remote reads run ahead."""
        tiles = [(row, col) for row, col in block.tolist()]
        graph = Graph(inline=True, prefetch=True, region=box_of(self.tiling, block), margin=self.halo)
        totals = Totals()
        reported = time.monotonic()
        with sink.open() as writer:
            build = self.builder(_OpenSink(writer), set(tiles))
            batches = batches_of(graph, "tile", tiles, build, len(tiles))
            with closing(run_on_threads(batches, 1)) as results:
                for _, outcome in results:
                    totals.add(outcome)
                    channel.stop_if_closed()
                    if time.monotonic() - reported > _REPORT_SECONDS:
                        channel.send(Progress(number, totals.tiles))
                        reported = time.monotonic()
        return totals


@dataclass(frozen=True)
class _OpenSink:
    writer: TileWriter

    def open(self) -> AbstractContextManager[TileWriter]:
        return nullcontext(self.writer)


def _put_early(sink: Sink, naming: _Naming, tile: Tile, outputs: Mapping[str, np.ndarray]) -> None:
    if outputs:
        with sink.open() as writer:
            writer.put(tile, naming.renamed(outputs))


def _finish(tile: Tile, namings: list[_Naming], plain: tuple[str, ...], sink: Sink, *parts: Any) -> Totals:
    blocks = dict(zip(plain, parts[len(namings) :], strict=True))
    counts: dict[str, int] = {}
    verdicts: set[str] = set()
    for naming, results in zip(namings, parts, strict=False):
        blocks |= naming.renamed(results.outputs)
        verdicts.update(results.verdicts)
        # Of several models, the first is counted.
        counts = naming.counts(results) | counts
    if health.HEALTHY in verdicts:
        counts["healthy"] = 1
    complaints = sorted(verdicts - {health.HEALTHY, health.EMPTY})
    with sink.open() as writer:
        writer.put(tile, blocks)
        # A tile that complains stays unmarked, so that a repeated run hears the complaint again.
        if not complaints:
            writer.mark(tile, counts)
    return Totals(1, Counter(counts), Counter(complaints[:1]))
