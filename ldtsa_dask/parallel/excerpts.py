"""Small windows around scattered pixels, cut in one pass over the storage and held on the workers.

A fit looks at the same pixels several times. With excerpts kept, only its first look reads the scene.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import DataNode, Task

from ..scene.grid import Tile, Window
from .blocks import split
from .graph import Graph, Node, Shared, active_client, batches_of, call
from .local import run_on_threads
from .progress import tracked
from .scheduling import held, stream, thread_count
from .tiles import TiledArray, cut, stitched

#: Pixels share an excerpt within squares of one of these sides, whichever costs least.
_SIDES = (32, 128, 512)
#: What handling one more excerpt costs, as a number of pixels.
_OVERHEAD_PIXELS = 256
_MOST_EXCERPTS = 20_000
#: Excerpts may take as much for each thread as mapping will later: this many tiles, or at least these bytes.
_TILES_HELD = 4
_LEAST_BYTES = 64 << 20

#: An excerpt's number, and a window of it that lies in one cell.
_Overlap = tuple[int, Window]
#: Such windows with their values, by the group that will hold their excerpt.
_Pieces = dict[int, list[tuple[int, Window, np.ndarray]]]


@dataclass
class Layout:
    """The (n, 4) `windows` around pixels in squares of `side`, numbered by the sorted `squares`."""

    shape: tuple[int, int]
    side: int
    squares: np.ndarray
    windows: np.ndarray

    @classmethod
    def around(cls, shape: tuple[int, int], rows: np.ndarray, cols: np.ndarray, halo: int) -> Layout:
        layouts = []
        for side in _SIDES:
            numbers = _square_numbers(shape, side, rows, cols)
            order = np.argsort(numbers)
            squares, starts = np.unique(numbers[order], return_index=True)
            reached = _reached(shape, rows[order], cols[order], halo)
            corners = np.minimum.reduceat(reached[:, :2], starts)
            ends = np.maximum.reduceat(reached[:, 2:], starts)
            layouts.append(cls(shape, side, squares, np.hstack([corners, ends])))
        return min(layouts, key=lambda layout: layout.pixels + _OVERHEAD_PIXELS * len(layout.windows))

    @property
    def pixels(self) -> int:
        return int((self.windows[:, 2:] - self.windows[:, :2]).prod(axis=1).sum())

    def window(self, number: int) -> Window:
        return Window(*self.windows[number].tolist())

    def find(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """The window of each pixel's square. For a square without one, the answer is arbitrary."""
        numbers = _square_numbers(self.shape, self.side, rows, cols)
        return np.minimum(np.searchsorted(self.squares, numbers), len(self.squares) - 1)

    def holds(self, rows: np.ndarray, cols: np.ndarray, halo: int) -> bool:
        """Whether the window that `find` gives holds each pixel with its halo."""
        reached = _reached(self.shape, rows, cols, halo)
        windows = self.windows[self.find(rows, cols)]
        return bool((windows[:, :2] <= reached[:, :2]).all() and (reached[:, 2:] <= windows[:, 2:]).all())


def _square_numbers(shape: tuple[int, int], side: int, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    return rows // side * shape[1] + cols // side


def _reached(shape: tuple[int, int], rows: np.ndarray, cols: np.ndarray, halo: int) -> np.ndarray:
    """(n, 4) windows of pixels with their halos, within the scene."""
    pixels = np.column_stack([rows, cols])
    return np.hstack([np.maximum(pixels - halo, 0), np.minimum(pixels + halo + 1, shape)])


@dataclass
class Excerpts:
    """Values in the windows of `layout`. Each of `holdings` is a dict of those of one of the `groups`."""

    layout: Layout
    groups: np.ndarray
    holdings: dict[int, Any]

    def holding(self, group: int) -> Node:
        return held(self.holdings[group])


@dataclass
class _Kept:
    halo: int
    widest: int = 0
    excerpts: defaultdict[str, list[Excerpts]] = field(default_factory=lambda: defaultdict(list))


_kept: ContextVar[_Kept | None] = ContextVar("kept", default=None)


@contextmanager
def keeping_surroundings(halo: int, widest: int = 0) -> Iterator[None]:
    """Within this, `gather` keeps what lies up to `halo` around its pixels, as far as memory allows.

    Later calls for any of the same pixels, with no larger halo, then read nothing. Where pixels lie so
    close together that the `widest` halo takes at most twice the memory, that one is kept.
    """
    token = _kept.set(_Kept(halo, widest))
    try:
        yield
    finally:
        _kept.reset(token)


def excerpts_around(array: TiledArray, rows: np.ndarray, cols: np.ndarray, halo: int) -> Excerpts | None:
    """Excerpts that hold some pixels with their halos, or None if they would be too large."""
    kept = _kept.get() or _Kept(halo)
    earlier = kept.excerpts[array.name]
    for excerpts in earlier:
        if excerpts.layout.holds(rows, cols, halo):
            return excerpts
    tile_bytes = math.prod(array.tiling.size) * array.pixel_bytes
    room = thread_count() * max(_TILES_HELD * tile_bytes, _LEAST_BYTES) // array.pixel_bytes
    room -= sum(excerpts.layout.pixels for excerpts in earlier)
    for reach, layout in _layouts(array.tiling.shape, rows, cols, halo, kept):
        if layout.pixels <= room and len(layout.windows) <= _MOST_EXCERPTS:
            earlier.append(_read(array.cells(reach), layout))
            return earlier[-1]
    return None


def _layouts(
    shape: tuple[int, int], rows: np.ndarray, cols: np.ndarray, halo: int, kept: _Kept
) -> Iterator[tuple[int, Layout]]:
    """Halos of at least `halo` with their layouts, the most useful first."""
    usual_halo = max(halo, kept.halo)
    usual = Layout.around(shape, rows, cols, usual_halo)
    if kept.widest > usual_halo:
        widest = Layout.around(shape, rows, cols, kept.widest)
        if widest.pixels <= 2 * usual.pixels:
            yield kept.widest, widest
    yield usual_halo, usual
    # Failing those, one pixel more costs little and serves a look at each pixel's neighbours.
    least_halo = max(halo, 1)
    if least_halo < usual_halo:
        yield least_halo, Layout.around(shape, rows, cols, least_halo)


def _read(cells: TiledArray, layout: Layout) -> Excerpts:
    """Read each cell once. An excerpt across two groups of cells has its far pieces sent to the near one."""
    overlaps: defaultdict[Tile, list[_Overlap]] = defaultdict(list)
    homes = []
    for number in range(len(layout.windows)):
        window = layout.window(number)
        touched = cells.chunking.touching(window)
        for cell in touched:
            overlaps[cell].append((number, cells.chunking.window(cell).clipped(window)))
        homes.append(max(touched, key=lambda cell: math.prod(overlaps[cell][-1][1].shape)))
    members = [
        list(map(tuple, part.tolist())) for part in split(np.array(list(overlaps)), 2 * thread_count())
    ]
    group_of = {cell: group for group, some in enumerate(members) for cell in some}
    groups = np.array([group_of[cell] for cell in homes])
    senders: defaultdict[int, set[int]] = defaultdict(set)
    for cell, found in overlaps.items():
        for number, _ in found:
            senders[int(groups[number])].add(group_of[cell])
    shared = Shared("excerpts", partial(_read_cells, cells, groups))
    in_one_task = cells.self_contained and active_client() is not None

    def read_group(graph: Graph, group: int) -> Node:
        jobs = [(cell, overlaps[cell]) for cell in members[group]]
        if in_one_task:
            return Task(None, call, graph.shared(shared), DataNode(None, jobs))
        parts = [
            graph.keyed((shared.key, *job[0]), partial(_cell_task, cells, groups, graph, job)) for job in jobs
        ]
        return Task(None, _merged, *parts)

    def build(graph: Graph, group: int) -> Node:
        parts: list[Node] = []
        for sender in sorted(senders[group]):
            key = (f"read-{shared.key}", sender)
            make = partial(read_group, graph, sender)
            if sender == group:
                parts.append(Task(None, dict.get, graph.keyed(key, make), group))
            else:
                parts.append(graph.part_of(key, make, (f"send-{shared.key}", sender, group), dict.get, group))
        return Task(None, _joined, *parts)

    results = stream("excerpts", sorted(senders), build, len(senders), hold=True)
    return Excerpts(layout, groups, dict(tracked("Reading labelled pixels", results, len(senders))))


def _cell_task(cells: TiledArray, groups: np.ndarray, graph: Graph, job: tuple[Tile, list[_Overlap]]) -> Task:
    cell, overlaps = job
    box = Window.around([window for _, window in overlaps])
    targets = [(int(groups[number]), number, window) for number, window in overlaps]
    return Task(None, partial(_cut_pieces, box, targets), cells.within_chunk(graph, cell, box))


def _read_cells(cells: TiledArray, groups: np.ndarray, jobs: list[tuple[Tile, list[_Overlap]]]) -> _Pieces:
    """The pieces of some cells, read here with many requests in flight if they are remote."""
    graph = Graph(inline=True, prefetch=True)
    batches = batches_of(graph, "cell", jobs, partial(_cell_task, cells, groups), len(jobs))
    return _merged(*(pieces for _, pieces in run_on_threads(batches, 1)))


def _cut_pieces(box: Window, targets: list[tuple[int, int, Window]], block: np.ndarray) -> _Pieces:
    pieces: _Pieces = {}
    for group, number, window in targets:
        pieces.setdefault(group, []).append((number, window, cut(block, window.within(box))))
    return pieces


def _merged(*parts: _Pieces) -> _Pieces:
    merged: _Pieces = {}
    for pieces in parts:
        for group, some in pieces.items():
            merged.setdefault(group, []).extend(some)
    return merged


def _joined(*parts: list[tuple[int, Window, np.ndarray]]) -> dict[int, np.ndarray]:
    """Whole excerpts by number, from all their pieces."""
    windows = defaultdict(list)
    values = defaultdict(list)
    for pieces in parts:
        for number, window, piece in pieces:
            windows[number].append(window)
            values[number].append(piece)
    joined = {}
    for number, areas in windows.items():
        if len(areas) == 1:
            joined[number] = values[number][0]
        else:
            joined[number] = stitched(Window.around(areas), areas, values[number])
    return joined
