"""Where an array's chunks lie, and which of its tiles hold data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from ..scene.grid import Tile, Tiling, Window


@dataclass(frozen=True)
class Chunking:
    """The pieces in which an array is computed: the tiles of `tiling`, moved up and left by `offset`.

    An output's tiles must be regular, but a crop starts within a stored block. With an offset, the first
    chunks are smaller and the others follow the blocks, so that each block is decoded once.
    """

    tiling: Tiling
    offset: tuple[int, int] = (0, 0)

    @cached_property
    def _uncropped(self) -> Tiling:
        height, width = self.tiling.shape
        return Tiling((height + self.offset[0], width + self.offset[1]), self.tiling.size)

    @property
    def aligned(self) -> bool:
        """Whether the chunks are the tiles."""
        return self.offset == (0, 0)

    @property
    def sizes(self) -> tuple[tuple[int, ...], ...]:
        """Chunk sizes along each axis, as Dask writes them."""
        axes = zip(self._uncropped.chunks, self.offset, strict=True)
        return tuple((sizes[0] - offset, *sizes[1:]) for sizes, offset in axes)

    def __len__(self) -> int:
        return len(self._uncropped)

    def __iter__(self) -> Iterator[Tile]:
        return iter(self._uncropped)

    def window(self, chunk: Tile) -> Window:
        window = self._uncropped.window(chunk).shifted(-self.offset[0], -self.offset[1])
        return window.clipped(self.tiling.whole)

    def touching(self, window: Window) -> list[Tile]:
        """The chunks that overlap a window."""
        return self._uncropped.touching(window.clipped(self.tiling.whole).shifted(*self.offset))

    def enclosing(self, window: Window) -> Window:
        """The smallest window of whole chunks that holds a window."""
        corners = [Window(window.top, window.left, window.top + 1, window.left + 1)]
        corners.append(Window(window.bottom - 1, window.right - 1, window.bottom, window.right))
        return Window.around([self.window(self.touching(corner)[0]) for corner in corners])


def tiles_with_data(tiling: Tiling, covers: Callable[[Window], bool]) -> list[Tile]:
    """The tiles that `covers`, in no set order. Halving passes over a large gap with one question."""
    found: list[Tile] = []
    height, width = tiling.size
    todo = [(range(tiling.counts[0]), range(tiling.counts[1]))]
    while todo:
        rows, cols = todo.pop()
        window = Window(rows.start * height, cols.start * width, rows.stop * height, cols.stop * width)
        if not covers(window.clipped(tiling.whole)):
            continue
        if len(rows) == len(cols) == 1:
            found.append((rows.start, cols.start))
        else:
            todo.extend(product(_halves(rows), _halves(cols)))
    return found


def _halves(span: range) -> list[range]:
    middle = len(span) // 2
    return [span[:middle], span[middle:]] if middle else [span]


def in_order(tiling: Tiling, tiles: Iterable[Tile]) -> list[Tile]:
    """Some tiles in the tiling's own order."""
    rows, cols = tiling.counts
    return sorted(tiles) if cols <= rows else sorted(tiles, key=lambda tile: (tile[1], tile[0]))
