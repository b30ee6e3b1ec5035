"""Compute several rasters tile by tile into a sink, and say beforehand what that takes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from dask.task_spec import Task
from dask.utils import format_bytes

from ..errors import LdtsaError
from ..model import health
from ..scene.grid import Tile
from .apply import Application, Product
from .graph import Graph, Node, Shared, active_client, stream
from .progress import tracked
from .rasters import Raster

#: What a worker takes with the libraries loaded and no task.
IDLE_WORKER_BYTES = 300 << 20
#: A run stops early once this many tiles have complained and none was sound.
_PATIENCE = 64


class Sink(Protocol):
    """Where tiles go. It is pickled to the workers."""

    def put(self, tile: Tile, blocks: Mapping[str, np.ndarray]) -> None: ...

    def mark(self, tile: Tile, sound: bool) -> None: ...


@dataclass(frozen=True)
class Plan:
    """The size of a job. Bytes are uncompressed, and `task_bytes` is the peak memory of one task."""

    tiles: int
    empty_tiles: int
    tile_shape: tuple[int, int]
    bytes_in: int
    bytes_out: int
    task_bytes: int

    def require_fit(self) -> None:
        """Refuse a job whose tasks would not fit on some worker of the active cluster."""
        client = active_client()
        for worker in client.scheduler_info(n_workers=-1)["workers"].values() if client else ():
            needed = IDLE_WORKER_BYTES + worker["nthreads"] * self.task_bytes
            if 0 < (worker["memory_limit"] or 0) < needed:
                raise LdtsaError(
                    f"A worker with {worker['nthreads']} thread(s) needs about {format_bytes(needed)} for "
                    f"tiles of {self.tile_shape[0]} x {self.tile_shape[1]} pixels but has "
                    f"{format_bytes(worker['memory_limit'])}. Give workers more memory or fewer threads, or "
                    "set smaller `chunks`."
                )


class TileWork:
    """Named rasters of one shape. Outputs of one model on one scene come from one read and one task."""

    def __init__(self, rasters: Mapping[str, Raster]) -> None:
        self.rasters = rasters
        self.tiling = next(iter(rasters.values())).tiling
        self.plain: dict[str, Raster] = {}
        self.applied: dict[str, tuple[Application, dict[str, str]]] = {}
        for name, raster in rasters.items():
            if isinstance(raster, Product) and raster.tiling == self.tiling:
                application = raster.application
                self.applied.setdefault(application.name, (application, {}))[1][name] = raster.output
            else:
                self.plain[name] = raster
        covering = [*self.plain.values(), *(application.scene for application, _ in self.applied.values())]
        self.sources = list(dict.fromkeys(url for raster in covering for url in raster.urls))
        #: The tiles that may hold data. The others cost no task, read or storage.
        self.tiles = [
            tile
            for tile in self.tiling
            if any(raster.tiling != self.tiling or raster.covers(tile) for raster in covering)
        ]

    def plan(self, written: int | None = None, scratch: int = 0) -> Plan:
        """Before there is a model, the bytes `written` for a pixel and its `scratch` for a tile are given."""

        def pixel_bytes(rasters: Any) -> int:
            return sum(raster.depth * raster.dtype.itemsize for raster in rasters)

        read = pixel_bytes([*self.plain.values(), *(each.scene for each, _ in self.applied.values())])
        written = pixel_bytes(self.rasters.values()) if written is None else written
        size = self.tiling.size
        # A source block is held twice, encoded and decoded; a result three times on its way to storage.
        task_bytes = math.prod(size) * (2 * read + 3 * written) + scratch
        task_bytes += sum(
            each.mapper.scratch_bytes(size, names.values()) for each, names in self.applied.values()
        )
        edges = np.array(self.tiles, int).reshape(-1, 2) * size
        pixels = int(np.minimum(np.array(self.tiling.shape) - edges, size).prod(axis=1).sum())
        empty = len(self.tiling) - len(self.tiles)
        return Plan(len(self.tiles), empty, size, pixels * read, pixels * written, task_bytes)

    def run(self, sink: Sink, done: Collection[Tile] = (), sound: bool = False) -> Counter[str]:
        """Write every tile not `done`, and count their complaints. `sound`: some finished tile was."""
        shared = Shared("sink", sink)
        early = {key: Shared("sink", partial(_put, sink, names)) for key, (_, names) in self.applied.items()}

        def build(graph: Graph, tile: Tile) -> Node:
            window = self.tiling.window(tile)
            parts: list[Node] = [
                application.results(graph, tile, tuple(sorted(set(names.values()))), early[key])
                for key, (application, names) in self.applied.items()
            ]
            parts += [
                raster.tile(graph, tile) if raster.tiling == self.tiling else raster.window(graph, window)
                for raster in self.plain.values()
            ]
            return Task(
                None, partial(_finish, tile, renames, tuple(self.plain)), graph.shared(shared), *parts
            )

        renames = [names for _, names in self.applied.values()]
        todo = [tile for tile in self.tiles if tile not in done]
        results = stream("write", todo, build, max(raster.reach for raster in self.rasters.values()))
        verdicts = Counter({health.SOUND: 1} if sound else {})
        for _, verdict in tracked("Writing tiles", results, len(todo)):
            verdicts[verdict] += 1
            if health.SOUND not in verdicts and verdicts.total() - verdicts[health.EMPTY] >= _PATIENCE:
                break
        health.require_sound(verdicts)
        del verdicts[health.SOUND], verdicts[health.EMPTY]
        return verdicts


def _put(sink: Sink, names: dict[str, str], tile: Tile, outputs: Mapping[str, np.ndarray]) -> None:
    sink.put(tile, {name: outputs[output] for name, output in names.items() if output in outputs})


def _finish(
    tile: Tile, renames: list[dict[str, str]], plain: tuple[str, ...], sink: Sink, *parts: Any
) -> str:
    verdicts = {results["verdict"] for results in parts[: len(renames)]}
    for names, results in zip(renames, parts, strict=False):
        _put(sink, names, tile, results)
    sink.put(tile, dict(zip(plain, parts[len(renames) :], strict=True)))
    # A tile that complains stays unmarked, so that a repeated run hears the complaint again.
    if complaints := verdicts - {health.SOUND, health.EMPTY}:
        return min(complaints)
    sink.mark(tile, health.SOUND in verdicts)
    return health.SOUND if health.SOUND in verdicts else health.EMPTY


def require_on_workers(check: Callable[[], None]) -> None:
    """Run a check on every worker that the active cluster has now."""
    if client := active_client():
        client.run(check)
