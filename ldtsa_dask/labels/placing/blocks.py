"""The labelled pixels in one (1, y, x) block of a label raster, and the regions that run across blocks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...kernels.regions import joined, regions
from ...scene.geometry import footprint
from ...scene.grid import Grid, Tiling, Window
from ..base import Groups
from ..pixels import ClassSizes, Pixels, whole_numbers
from .positions import centres_in

_SIDE = 256
#: Beyond this many regions, a class is speckled, and its specks get less and less of a draw.
_MANY_REGIONS = 1000


class Reader(NamedTuple):
    """How to make sense of the blocks of a label raster on `grid`."""

    grid: Grid
    unlabelled: tuple[float, ...]

    def has_class(self, values: np.ndarray) -> np.ndarray:
        known = np.isfinite(values) if values.dtype.kind == "f" else np.ones(values.shape, bool)
        for value in self.unlabelled:
            known &= values != value
        return known

    def labelled(self, block: np.ndarray, window: Window) -> Pixels:
        """Its labelled pixels. A group is the part of a region in this block, named by its first pixel."""
        rows, cols = np.divmod(np.flatnonzero(self.has_class(block[0])), window.shape[1])
        codes = whole_numbers(block[0][rows, cols], "The label raster")
        first = regions(rows, cols, codes)
        rows += window.top
        cols += window.left
        return Pixels(rows, cols, codes, self.number(rows, cols)[first])

    def number(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return rows * self.grid.width + cols

    def lie_on(self, pixels: Pixels, grid: Grid) -> np.ndarray:
        """Which labelled pixels have their centres on another grid."""
        if self.grid == grid:
            return np.ones(pixels.size, bool)
        return centres_in(pixels.rows, pixels.cols, self.grid, grid, grid.window)[0]

    def onto(self, pixels: Pixels, window: Window, grid: Grid, part: Window) -> Iterator[Pixels]:
        """The pixels in `part` of another grid whose centres lie on some labelled pixels of a window."""
        if not pixels.size:
            return
        if self.grid == grid:
            yield pixels
            return
        entry = np.full(window.shape, -1, np.int32)
        entry[pixels.rows - window.top, pixels.cols - window.left] = np.arange(pixels.size)
        part = part.clipped(footprint(_box(pixels), self.grid, grid))
        if part.empty:
            return
        squares = Tiling(part.shape, (_SIDE, _SIDE))
        for tile in squares:
            square = squares.window(tile).within(Window(-part.top, -part.left, 0, 0))
            under = footprint(square, grid, self.grid).clipped(window)
            if under.empty or entry[under.within(window).slices].max() < 0:
                continue
            rows, cols = np.mgrid[square.slices].reshape(2, -1)
            hit, down, across = centres_in(rows, cols, grid, self.grid, window)
            at = entry[down - window.top, across - window.left]
            some = pixels.take(at[at >= 0])
            yield some._replace(rows=rows[hit][at >= 0], cols=cols[hit][at >= 0])


def _box(pixels: Pixels) -> Window:
    rows = pixels.rows
    cols = pixels.cols
    return Window(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)


def groups_of(pixels: Pixels, counted: np.ndarray | None = None) -> Groups:
    """The groups of some pixels. Their sizes count only the pixels that a mask marks, if there is one."""
    ids, first, group = np.unique(pixels.groups, return_index=True, return_inverse=True)
    return Groups(ids, pixels.codes[first], np.bincount(group, counted))


def stacked_groups(parts: Iterable[Groups]) -> Groups:
    nothing = (np.empty(0, np.int64),) * 3
    return Groups(*(np.concatenate(column) for column in zip(nothing, *parts, strict=True)))


class BlockRegions(NamedTuple):
    """The regions of one block, with sizes that count pixels on the scene.

    Attributes
    ----------
    inner : the totals of the regions that end inside it.
    pieces : the others, which may go on in the next block.
    edge : the labelled pixels along its four sides.
    """

    inner: ClassSizes
    pieces: Groups
    edge: Pixels

    @classmethod
    def of(cls, reader: Reader, grid: Grid, block: np.ndarray, window: Window) -> BlockRegions:
        pixels = reader.labelled(block, window)
        on_edge = (pixels.rows == window.top) | (pixels.rows == window.bottom - 1)
        on_edge |= (pixels.cols == window.left) | (pixels.cols == window.right - 1)
        groups = groups_of(pixels, reader.lie_on(pixels, grid))
        open_ended = np.isin(groups.ids, pixels.groups[on_edge])
        sizes = groups.sizes[~open_ended]
        inner = ClassSizes.of(groups.codes[~open_ended], sizes, sizes > 0)
        return cls(inner, Groups(*(column[open_ended] for column in groups)), pixels.take(on_edge))


class Regions(NamedTuple):
    """The 8-connected regions of a label raster, however its blocks cut them.

    Attributes
    ----------
    pieces : the names of the parts of regions that touch a block's edge, in rising order.
    wholes, sizes : for each of those, the name and size of its whole region.
    classes : the totals of all regions.
    """

    pieces: np.ndarray
    wholes: np.ndarray
    sizes: np.ndarray
    classes: ClassSizes

    @classmethod
    def of(cls, blocks: list[BlockRegions]) -> Regions:
        pieces = stacked_groups(block.pieces for block in blocks)
        pieces = Groups(*(column[np.argsort(pieces.ids)] for column in pieces))
        edge = Pixels.stacked(block.edge for block in blocks)
        edge = edge.take(np.argsort(edge.places))
        piece = np.searchsorted(pieces.ids, edge.groups)
        leader = joined(len(pieces.ids), piece, piece[regions(edge.rows, edge.cols, edge.codes)])
        sizes = np.bincount(leader, pieces.sizes, len(leader))

        parts = [ClassSizes(pieces.codes, sizes, sizes > 0), *(block.inner for block in blocks)]
        totals = ClassSizes.of(*(np.concatenate(column) for column in zip(*parts, strict=True)))
        groups = np.maximum(totals.groups, 1)
        groups = groups * np.maximum(groups / _MANY_REGIONS, 1)
        classes = ClassSizes(totals.codes, np.maximum(totals.pixels, 1), groups)
        return cls(pieces.ids, pieces.ids[leader], sizes[leader], classes)

    def whole(self, groups: np.ndarray) -> np.ndarray:
        """The regions that some groups from `Reader.labelled` belong to."""
        return _looked_up(groups, self.pieces, self.wholes, groups)

    def chances(self, groups: Groups) -> np.ndarray:
        """`ClassSizes.chances` for the groups of one block."""
        sizes = _looked_up(groups.ids, self.pieces, self.sizes, groups.sizes)
        return self.classes.chances(groups.codes, np.maximum(sizes, 1))


def _looked_up(wanted: np.ndarray, keys: np.ndarray, values: np.ndarray, default: np.ndarray) -> np.ndarray:
    if not len(keys):
        return default
    at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[at] == wanted, values[at], default)
