"""Group tiles into blocks, each of which is one task, so that the scheduler's cost is shared among many.

Blocks are compact, since the halo around one is read twice. They shrink towards the end of a job, so that
all workers finish together. Tiles are rows of an (n, 2) array here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..scene.grid import Tiling, Window

#: The part of what is left that a round of blocks takes. The rest evens out differences in speed.
_ROUND = 2 / 3
#: The last blocks are about this part of a thread's whole share.
_TAIL = 1 / 32
#: With more threads than this, blocks of one tile would end faster than the scheduler can hand them out.
_THREADS_PER_TILE = 200


@dataclass(frozen=True)
class BlockLimits:
    """What one block may be.

    Attributes
    ----------
    most, fewest : tiles. Blocks are smaller than `fewest` only where threads would otherwise be idle.
    line : the most tiles in a line across it, whose halos wait in memory together.
    pixels : if its tiles are read together, the most pixels in their box with `margin` around it.
    """

    tiling: Tiling
    most: int
    fewest: int = 1
    line: int | None = None
    pixels: int | None = None
    margin: int = 0

    def allow(self, tiles: np.ndarray) -> bool:
        if len(tiles) > self.most:
            return False
        if self.pixels and math.prod(box_of(self.tiling, tiles).padded(self.margin).shape) > self.pixels:
            return False
        return not self.line or longest_line(tiles) <= self.line

    def halves(self, tiles: np.ndarray) -> list[np.ndarray]:
        """Two parts of several tiles, divided between lines. Tiles that are read together stay in rows."""
        by_rows = self.pixels and np.ptp(tiles[:, 0]) > 0
        lines = tiles[:, 0 if by_rows else _long_axis(tiles)]
        first = lines < max(np.median(lines), lines.min() + 1)
        return [tiles[first], tiles[~first]]


def blocks_of(tiles: np.ndarray, limits: BlockLimits, threads: Callable[[], int]) -> Iterator[np.ndarray]:
    """Blocks in the order to run them, each in the order of its tiles. `threads` is asked for each round."""
    left = len(tiles)
    unsplit = [tiles]
    count = threads()
    while left * _ROUND > limits.most * count:
        for _ in range(count):
            block = _next_block(unsplit, limits)
            left -= len(block)
            yield block
        count = threads()
    rest = np.concatenate(unsplit) if unsplit else tiles[:0]
    while len(rest):
        last = max(limits.fewest, len(tiles) / count * _TAIL, count / _THREADS_PER_TILE)
        share = len(rest) / count
        taken = len(rest) if share <= last else count * round(share * _ROUND)
        now, rest = _divided(rest, taken, limits.pixels is not None)
        for part in split(now, count, limits.pixels is not None):
            parts = [part]
            while parts:
                yield _next_block(parts, limits)
        count = threads()


def _next_block(parts: list[np.ndarray], limits: BlockLimits) -> np.ndarray:
    """Take a block from the last of some parts, and leave what remains of that in its place."""
    tiles = parts.pop()
    while len(tiles) > 1 and not limits.allow(tiles):
        tiles, other = limits.halves(tiles)
        parts.append(other)
    return _by_lines(tiles, _long_axis(tiles))


def split(tiles: np.ndarray, count: int, by_rows: bool = False) -> list[np.ndarray]:
    """Up to `count` compact groups of equal size, none empty."""
    count = min(count, len(tiles))
    if count <= 1:
        return [tiles] if count else []
    half = count // 2
    first, second = _divided(tiles, len(tiles) * half // count, by_rows)
    return split(first, half, by_rows) + split(second, count - half, by_rows)


def _divided(tiles: np.ndarray, count: int, by_rows: bool) -> tuple[np.ndarray, np.ndarray]:
    ordered = _by_lines(tiles, 0 if by_rows else _long_axis(tiles))
    return ordered[:count], ordered[count:]


def _long_axis(tiles: np.ndarray) -> int:
    return int(np.argmax(np.ptp(tiles, axis=0)))


def _by_lines(tiles: np.ndarray, axis: int) -> np.ndarray:
    return tiles[np.lexsort((tiles[:, 1 - axis], tiles[:, axis]))]


def longest_line(tiles: np.ndarray) -> int:
    """The most tiles in one line across the longer side of their box."""
    _, counts = np.unique(tiles[:, _long_axis(tiles)], return_counts=True)
    return int(counts.max())


def box_of(tiling: Tiling, tiles: np.ndarray) -> Window:
    """The smallest window that holds some tiles."""
    corners = (tiles.min(axis=0), tiles.max(axis=0))
    return Window.around([tiling.window((int(row), int(col))) for row, col in corners])
