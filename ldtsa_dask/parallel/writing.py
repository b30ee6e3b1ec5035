"""Compute several arrays tile by tile into a sink, and say beforehand what that takes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Generator, Mapping
from contextlib import closing
from functools import partial
from itertools import repeat

import numpy as np
from dask.task_spec import DataNode, Task

from ..errors import LdtsaError
from ..model.mapper import CLASS_OUTPUTS
from ..scene.concurrency import FETCH_CACHE_BYTES
from ..scene.grid import Tile
from . import plan
from .apply import OutputLayer
from .blocks import BlockLimits, blocks_of, longest_line
from .channel import Channel, Progress
from .chunking import in_order
from .graph import Graph, Node, Shared, active_client, call
from .memory import Plan
from .progress import tracked
from .scheduling import on_threads, stream, thread_count
from .stored import Stored
from .tile_tasks import ModelOutputs, Sink, TileTasks, Totals
from .tiles import TiledArray

#: A run stops early once this many tiles have complained and none was healthy.
_PATIENCE = 64
#: The most tiles in a block. Where tiles need their neighbours, larger blocks read less twice.
_BLOCK_TILES = 64
_BLOCK_TILES_WITH_HALO = 256
#: The fewest tiles in a block of remote reads, whose first cannot start early.
_REMOTE_BLOCK_TILES = 4
#: Up to this many tiles a thread, and threads, the scheduler can keep up with passing halos between tiles.
_EXCHANGE_TILES = 64
_EXCHANGE_THREADS = 32
#: On a cluster only blocks fetch ahead, so for remote files they pay sooner.
_EXCHANGE_TILES_REMOTE = 16
#: A line of tiles also needs the chunk at each of its ends.
_RING = 2

#: How many more tiles are finished, and totals to add.
_Outcomes = Generator[tuple[int, Totals], None, None]


class TileWork:
    """Named arrays of one shape. Outputs of one model on one scene come from one read and one task."""

    def __init__(self, rasters: Mapping[str, TiledArray]) -> None:
        self.rasters = rasters
        self.tiling = next(iter(rasters.values())).tiling
        plain: dict[str, TiledArray] = {}
        models: dict[str, ModelOutputs] = {}
        for name, array in rasters.items():
            if isinstance(array, OutputLayer) and array.tiling == self.tiling:
                model = models.setdefault(array.prediction.name, ModelOutputs(array.prediction, {}))
                model.outputs[name] = array.output
            else:
                plain[name] = array
        self._tasks = TileTasks(self.tiling, list(models.values()), plain)
        self._inputs = [*plain.values(), *(model.prediction.scene for model in models.values())]
        self._stored = [array for array in self._inputs if isinstance(array, Stored)]
        self._remote = any(array.source.remote for array in self._stored)
        self.sources = list(dict.fromkeys(url for array in self._inputs for url in array.read_urls))
        #: The tiles that may hold data. The others cost no task, read or storage.
        self.tiles = self._tiles()

    def _tiles(self) -> list[Tile]:
        if len(self._inputs) == 1:
            return self._inputs[0].tiles()
        tiles: set[Tile] = set()
        for array in self._inputs:
            for tile in array.tiles():
                tiles.update(self.tiling.touching(array.tiling.window(tile)))
        return in_order(self.tiling, tiles)

    def plan(self, written: int | None = None, scratch: int = 0, halo: int = 0) -> Plan:
        """The size of the job.

        Before there is a model, give the bytes `written` a pixel, its `scratch` a tile and its `halo`.
        """
        size = self.tiling.size
        corners = np.array(self.tiles, int).reshape(-1, 2)
        shapes = np.minimum(np.array(self.tiling.shape) - corners * size, size)
        pixels = int(shapes.prod(axis=1).sum())
        if written is None:
            written = self._written_bytes()
            waiting = self._waiting_bytes()
        else:
            waiting = self._waiting(written, written, scratch, halo)
        reading = sum(array.read_bytes() for array in self._inputs)
        # A result is held three times on its way to storage.
        task_bytes = reading + 3 * math.prod(size) * written + scratch + self._scratch_bytes()
        if waiting and len(self.tiles) > 1:
            task_bytes += waiting * (min(longest_line(corners), self._longest_line(waiting)) + _RING)
        if self._remote:
            task_bytes += min(max(reading, plan.PREFETCH_BYTES), reading * max(0, len(self.tiles) - 1))
        bytes_in = pixels * sum(array.pixel_bytes for array in self._inputs)
        return Plan(
            tiles=len(self.tiles),
            empty_tiles=len(self.tiling) - len(self.tiles),
            tile_shape=size,
            bytes_in=bytes_in,
            bytes_out=pixels * written,
            task_bytes=task_bytes,
            cache_bytes=min(FETCH_CACHE_BYTES, bytes_in) if self._remote else 0,
        )

    def _written_bytes(self) -> int:
        return sum(array.pixel_bytes for array in self.rasters.values())

    def _scratch_bytes(self) -> int:
        models = self._tasks.models
        return sum(model.prediction.mapper.scratch_bytes(self.tiling.size, model.wanted) for model in models)

    def _aligned(self) -> bool:
        return all(array.chunking.aligned for array in self._inputs)

    def _waiting_bytes(self) -> int:
        """What is held for each tile of a line until the next line is done, or 0 if tiles are independent."""
        layers = [array for array in self.rasters.values() if isinstance(array, OutputLayer)]
        classified = sum(layer.pixel_bytes for layer in layers if layer.output in CLASS_OUTPUTS)
        return self._waiting(self._written_bytes(), classified, self._scratch_bytes(), self._tasks.halo)

    def _waiting(self, written: int, classified: int, scratch: int, halo: int) -> int:
        """The same from a pixel's bytes of all results and of those with context, and a tile's scratch."""
        size = self.tiling.size
        pixels = math.prod(size)
        # Features are at most a quarter of the scratch memory, and two halos' width of them is kept.
        features = scratch // 4 * 2 * halo // (min(size) + 2 * halo)
        if self._aligned():
            return pixels * classified + features if halo else 0
        # A crop's results wait to be cut into tiles, and with context they first wait to be completed.
        lines = 2 if halo else 1
        return lines * pixels * written + features

    def _longest_line(self, waiting: int) -> int:
        """How many tiles of a line one thread may keep waiting."""
        memory = plan.WAITING_BYTES if self._aligned() else 3 * plan.WAITING_BYTES
        return max(2, memory // waiting - _RING)

    def write(self, sink: Sink, done: Mapping[Tile, Mapping[str, int]] | None = None) -> Totals:
        """Write every tile that is not `done`. The totals include the counts that those were marked with."""
        done = done or {}
        totals = Totals(len(done))
        for counts in done.values():
            totals.counts.update(counts)
        todo = [tile for tile in self.tiles if tile not in done]
        if todo:
            run = self._by_blocks if self._suits_blocks(todo) else self._by_tiles
            with closing(_until_refused(run(sink, todo), totals)) as steps:
                for _ in tracked("Writing tiles", steps, len(todo)):
                    pass
        if totals.complaints and not totals.counts["healthy"]:
            raise LdtsaError(next(iter(totals.complaints)))
        return totals

    def _suits_blocks(self, todo: list[Tile]) -> bool:
        if not all(array.self_contained and array.tiling == self.tiling for array in self._inputs):
            return False
        if not active_client() and not on_threads():
            return False
        waiting = self._waiting_bytes()
        if not waiting or any(array.striped for array in self._stored):
            return True
        # A task for each tile reads nothing twice, so that is best while memory and the scheduler allow.
        threads = thread_count()
        if longest_line(np.array(todo)) > threads * self._longest_line(waiting):
            return True
        if on_threads():
            return False
        tiles = _EXCHANGE_TILES_REMOTE if self._remote else _EXCHANGE_TILES
        return threads > _EXCHANGE_THREADS or len(todo) > tiles * threads

    def _by_tiles(self, sink: Sink, todo: list[Tile]) -> _Outcomes:
        build = self._tasks.builder(sink, set(todo))
        reach = max(array.reach for array in self.rasters.values())
        with closing(stream("write", todo, build, reach)) as results:
            for _, outcome in results:
                yield 1, outcome

    def _by_blocks(self, sink: Sink, todo: list[Tile]) -> _Outcomes:
        channel = Channel()
        shared = Shared("write", partial(self._tasks.write_block, sink, channel))

        def build(graph: Graph, job: tuple[int, np.ndarray]) -> Node:
            number, block = job
            return Task(None, call, graph.shared(shared), number, DataNode(None, block))

        blocks = enumerate(blocks_of(np.array(todo), self._block_limits(), thread_count))
        shown: Counter[int] = Counter()
        with closing(stream("write", blocks, build, channel=channel)) as results:
            for job, result in results:
                if isinstance(result, Progress):
                    number, finished = result
                    result = Totals()
                else:
                    number = job[0]
                    finished = result.tiles
                # Progress can arrive after its block's result, and again from a block that is run anew.
                more = max(0, finished - shown[number])
                shown[number] += more
                yield more, result

    def _block_limits(self) -> BlockLimits:
        waiting = self._waiting_bytes()
        striped = sum(array.pixel_bytes for array in self._stored if array.striped)
        return BlockLimits(
            tiling=self.tiling,
            most=_BLOCK_TILES_WITH_HALO if waiting else _BLOCK_TILES,
            fewest=_REMOTE_BLOCK_TILES if self._remote else 1,
            line=self._longest_line(waiting) if waiting else None,
            pixels=plan.TILE_BYTES // striped if striped else None,
            margin=self._tasks.halo,
        )


def _until_refused(outcomes: _Outcomes, totals: Totals) -> Generator[None, None, None]:
    """A step for each finished tile. Adds outcomes to `totals`, and stops if the scene cannot be mapped."""
    with closing(outcomes):
        for tiles, outcome in outcomes:
            totals.add(outcome)
            yield from repeat(None, tiles)
            if not totals.counts["healthy"] and totals.complaints.total() >= _PATIENCE:
                return
