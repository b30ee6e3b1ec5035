"""Labels as a raster of class codes on any grid. A scene's pixel takes the label under its centre.

A patch that holds no centre labels the pixel that it lies in, unless that has a label.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..errors import LdtsaError
from ..io.storage import token
from ..kernels.regions import joined, patches
from ..model.health import FILL_LIKE
from ..parallel.gather import each_tile, values_at
from ..parallel.lazy import raster_of
from ..parallel.windows import each_pair, rewritten
from ..scene.arrays import grid_of
from ..scene.grid import Grid, Tiling, Window
from .base import Groups, Labels, Result, Visitor
from .pixels import Pixels, Pool, Quota, settled, tally, whole_numbers
from .placement import centres_in, describe_extent, footprint, inside

#: Up to this many pixels, a raster is read whole, to count the labels that lie off the scene.
_READ_WHOLE = 1 << 26
_SIDE = 1024


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RasterLabels(Labels):
    """A (y, x) `layer` of codes on `grid`, in which `nodata` and NaN mean unlabelled."""

    layer: xr.DataArray
    grid: Grid
    nodata: float

    def __repr__(self) -> str:
        return f"<Labels: a raster of {self.grid.height} x {self.grid.width} pixels>"

    @cached_property
    def fingerprint(self) -> str:
        grid = self.grid
        content: object
        if grid.height * grid.width <= _READ_WHOLE:
            content = sorted(each_tile("Reading labels", self.layer, _digest))
        else:  # too large to read for this alone, so it goes by the versions of all the files behind it
            content = raster_of(self.layer).name
        return token(content, grid.transform[:6], grid.crs and grid.crs.to_wkt(), self.nodata, self.legend)

    def find(self, grid: Grid, quota: Quota) -> Pool:
        own, pool, seams = self._placed(grid), Pool(quota), []
        search = partial(_search, _Reader(own, self.nodata), grid, quota)
        for part, seam in each_tile("Finding labels", self.layer, search, self._tiles(own, grid)):
            pool.merge(part)
            seams.append(seam)
        groups = pool.pixels().groups
        groups[:] = _stitched(Pixels.stacked(seams), groups)
        specks, pool.conflicts = self._specks(own, grid)
        pool.add(specks)
        return pool

    def overlay(self, label: str, array: xr.DataArray, visit: Visitor[Result]) -> Iterator[Result]:
        grid = grid_of(array)
        own = self._placed(grid)
        beneath = partial(footprint, source=grid, target=own)
        pair = partial(_visit, _Reader(own, self.nodata), grid, self._specks(own, grid)[0], visit)
        # Finer labels get smaller windows, so that the part of them under one stays small.
        side = max(1, int(4 * _SIDE / max(_fineness(own, grid), 1)))
        return each_pair(label, array, self.layer, beneath, side, pair)

    def census(self, array: xr.DataArray) -> tuple[int, int]:
        grid, raster = grid_of(array), raster_of(array)
        own = self._placed(grid)
        covered = np.zeros(raster.tiling.counts, bool)
        for tile in raster.tiling:
            covered[tile] = raster.covers(tile)
        if own == grid and covered.all():
            return 0, 0
        count = partial(_census, _Reader(own, self.nodata), grid, raster.tiling, covered)
        off, empty = np.sum(
            [(0, 0), *each_tile("Finding labels", self.layer, count, self._tiles(own, grid))], 0
        )
        return int(off), int(empty)

    def extent(self, grid: Grid) -> str:
        own = self._placed(grid)
        return describe_extent(own.bounds, own.crs)

    def divide(self, choose: Callable[[Groups], np.ndarray]) -> tuple[Labels, Labels]:
        reader = _Reader(self.grid, self.nodata)
        parts = list(each_tile("Finding patches", self.layer, partial(_pieces, reader)))
        if not parts:
            raise LdtsaError("The label raster holds no labels: every pixel is nodata.")
        pieces, codes, sizes = (np.concatenate(column) for column in zip(*(p[0] for p in parts), strict=True))
        whole = _stitched(Pixels.stacked(seam for _, seam in parts), pieces)
        ids, first, patch = np.unique(whole, return_index=True, return_inverse=True)
        chosen = choose(Groups(ids, codes[first], np.bincount(patch, sizes)))[patch]
        kept, held = (
            replace(self, layer=rewritten(self.layer, partial(_erase, reader, np.sort(pieces[others]))))
            for others in (chosen, ~chosen)
        )
        return kept, held

    def _placed(self, grid: Grid) -> Grid:
        """The labels' grid, which is the scene's where only their shapes can tie the two together."""
        own = self.grid
        bare = [g.crs is None and g.transform.is_identity for g in (own, grid)]
        counted = [g.crs is None and abs(g.transform.a) == abs(g.transform.e) == 1 for g in (own, grid)]
        if own.shape == grid.shape and (any(bare) or counted[0] != counted[1]):
            return grid
        if all(bare) or (any(bare) and not all(counted)):
            lacking = "neither has" if all(bare) else "the labels have no" if bare[0] else "the scene has no"
            turned = " They look transposed." if own.shape == grid.shape[::-1] else ""
            raise LdtsaError(
                f"The labels are {own.height} x {own.width} pixels and the scene is {grid.height} x "
                f"{grid.width}, and {lacking} georeferencing to align them by.{turned} "
                "Give labels of the scene's shape."
            )
        return own if own.crs and grid.crs else replace(own, crs=grid.crs)

    def _specks(self, own: Grid, grid: Grid) -> tuple[Pixels, int]:
        """The otherwise unlabelled pixels in which patches lie that hold no pixel's centre, and conflicts."""
        nothing = Pixels.stacked([])
        aligned = (
            own.crs == grid.crs and own.transform.column_vectors[:2] == grid.transform.column_vectors[:2]
        )
        if aligned or _fineness(own, grid) < 0.5:
            return nothing, 0
        reader = _Reader(own, self.nodata)
        search = partial(_missed, reader, grid)
        parts = list(each_tile("Finding small patches", self.layer, search, self._tiles(own, grid)))
        specks, hits, seams = (Pixels.stacked(part[n] for part in parts) for n in range(3))
        whole = _stitched(seams, specks.groups)
        specks = specks.take((whole == specks.groups) & ~np.isin(whole, _stitched(seams, hits.groups)))
        hit, rows, cols = centres_in(specks.rows, specks.cols, own, grid, grid.window)
        specks = specks.take(hit)._replace(rows=rows, cols=cols)
        taken, rows, cols = centres_in(rows, cols, grid, own, own.window)
        if len(rows):
            taken[taken.copy()] = has_class(values_at(self.layer, rows, cols)[:, 0], self.nodata)
        return settled(specks.take(~taken), nothing)

    def _tiles(self, own: Grid, grid: Grid) -> list[tuple[int, int]] | None:
        if own.height * own.width <= _READ_WHOLE:
            return None
        return raster_of(self.layer).tiling.touching(footprint(grid.window, grid, own))


class _Reader(NamedTuple):
    """How workers make sense of a (1, y, x) block of the layer."""

    grid: Grid
    nodata: float

    def labelled(self, block: np.ndarray, window: Window, grouped: bool = False) -> Pixels:
        """Its labelled pixels. A group is named by the position of its first pixel in this block."""
        rows, cols = np.nonzero(has_class(block[0], self.nodata))
        codes = whole_numbers(block[0][rows, cols], "The label raster")
        if (lowest := codes.min(initial=0)) <= FILL_LIKE:
            raise LdtsaError(
                f"The label raster holds {lowest}, which looks like a fill. Declare it as nodata."
            )
        rows, cols = rows + window.top, cols + window.left
        places = rows * self.grid.width + cols
        return Pixels(rows, cols, codes, places[patches(rows, cols, codes)] if grouped else places)

    def seam(self, pixels: Pixels, window: Window) -> Pixels:
        """The pixels on a block's edges, where a patch may go on into the next block."""
        rows, cols = pixels.rows, pixels.cols
        edge = (rows == window.top) | (rows == window.bottom - 1)
        return pixels.take(edge | (cols == window.left) | (cols == window.right - 1))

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
        blocks = Tiling(part.shape, (_SIDE // 4, _SIDE // 4))
        for tile in blocks:
            block = blocks.window(tile).within(Window(-part.top, -part.left, 0, 0))
            under = footprint(block, grid, self.grid).clipped(window)
            if under.empty or entry[under.within(window).slices].max() < 0:
                continue
            rows, cols = np.mgrid[block.slices].reshape(2, -1)
            hit, down, across = centres_in(rows, cols, grid, self.grid, window)
            at = entry[down - window.top, across - window.left]
            some = pixels.take(at[at >= 0])
            yield some._replace(rows=rows[hit][at >= 0], cols=cols[hit][at >= 0])

    def off(self, pixels: Pixels, grid: Grid) -> np.ndarray:
        """The codes of the labelled pixels whose centres lie outside another grid."""
        if self.grid == grid:
            return pixels.codes[:0]
        return pixels.codes[~centres_in(pixels.rows, pixels.cols, self.grid, grid, grid.window)[0]]


def has_class(values: np.ndarray, nodata: float | None) -> np.ndarray:
    """Where values are neither NaN nor the nodata value, as their own type rounds it."""
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.isfinite(values) & (values != values.dtype.type(nodata))
    return np.ones(values.shape, bool) if nodata is None else values != nodata


def _fineness(own: Grid, grid: Grid) -> float:
    """About how many label pixels go along the side of one of the scene's; 0 if the two do not meet."""
    under, over = footprint(grid.window, grid, own), footprint(own.window, own, grid)
    return 0 if under.empty or over.empty else float(np.sqrt(np.prod(under.shape) / np.prod(over.shape)))


def _missed(reader: _Reader, grid: Grid, block: np.ndarray, window: Window) -> tuple[Pixels, Pixels, Pixels]:
    """The first pixel of each piece that holds no centre of `grid`, the seam of the others, and all of it."""
    pixels = reader.labelled(block, window, grouped=True)
    seam = reader.seam(pixels, window)
    hits = Pixels.stacked(reader.onto(pixels, window, grid, grid.window)).groups
    firsts = pixels.take(pixels.groups == pixels.rows * reader.grid.width + pixels.cols)
    firsts = firsts.take(~np.isin(firsts.groups, hits))
    # In a raster that is labelled all over, nearly all lie in pixels that have a label already.
    wanted, rows, cols = centres_in(firsts.rows, firsts.cols, reader.grid, grid, grid.window)
    taken, rows, cols = centres_in(rows, cols, grid, reader.grid, window)
    taken[taken.copy()] = has_class(block[0, rows - window.top, cols - window.left], reader.nodata)
    return firsts.take(wanted).take(~taken), seam.take(np.isin(seam.groups, hits)), seam


def _digest(block: np.ndarray, window: Window) -> tuple[Window, str]:
    return window, hashlib.blake2b(block.tobytes()).hexdigest()


def _box(pixels: Pixels) -> Window:
    rows, cols = pixels.rows, pixels.cols
    return Window(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)


def _search(
    reader: _Reader, grid: Grid, quota: Quota, block: np.ndarray, window: Window
) -> tuple[Pool, Pixels]:
    pixels, pool = reader.labelled(block, window, grouped=True), Pool(quota)
    for part in reader.onto(pixels, window, grid, grid.window):
        pool.add(part)
    pool.off_scene = len(reader.off(pixels, grid))
    if reader.grid != grid:
        pool.count(dict.fromkeys(tally(pixels.codes), 0))
    pool.pixels()  # so that only those that are kept travel
    return pool, reader.seam(pixels, window)


def _visit(
    reader: _Reader,
    grid: Grid,
    specks: Pixels,
    visit: Visitor[Result],
    block: np.ndarray,
    window: Window,
    labels: np.ndarray | None,
    under: Window,
) -> Result:
    parts = () if labels is None else reader.onto(reader.labelled(labels, under), under, grid, window)
    here = specks.take(inside(specks.rows, specks.cols, window)[0])
    return visit(block, window, Pixels.stacked([here, *parts]), 0)


def _census(
    reader: _Reader, grid: Grid, tiling: Tiling, covered: np.ndarray, block: np.ndarray, window: Window
) -> tuple[int, int]:
    pixels = reader.labelled(block, window)
    parts = () if covered.all() else reader.onto(pixels, window, grid, grid.window)
    empty = sum(int((~covered[p.rows // tiling.size[0], p.cols // tiling.size[1]]).sum()) for p in parts)
    return len(reader.off(pixels, grid)), empty


def _pieces(reader: _Reader, block: np.ndarray, window: Window) -> tuple[Groups, Pixels]:
    pixels = reader.labelled(block, window, grouped=True)
    ids, first, sizes = np.unique(pixels.groups, return_index=True, return_counts=True)
    return Groups(ids, pixels.codes[first], sizes), reader.seam(pixels, window)


def _erase(reader: _Reader, pieces: np.ndarray, block: np.ndarray, window: Window) -> np.ndarray:
    pixels = reader.labelled(block, window, grouped=True)
    near = np.searchsorted(pieces, [window.top * reader.grid.width, window.bottom * reader.grid.width])
    gone = pixels.take(np.isin(pixels.groups, pieces[near[0] : near[1]]))
    block = block.copy()
    block[0, gone.rows - window.top, gone.cols - window.left] = reader.nodata
    return block


def _stitched(seams: Pixels, groups: np.ndarray) -> np.ndarray:
    """Groups named by the first pixel of the whole patch, however tiles cut it into pieces."""
    if not seams.size:
        return groups
    seams = seams.take(np.lexsort((seams.cols, seams.rows)))
    pieces, piece = np.unique(seams.groups, return_inverse=True)
    whole = pieces[joined(len(pieces), piece, piece[patches(seams.rows, seams.cols, seams.codes)])]
    at = np.searchsorted(pieces, groups).clip(max=len(pieces) - 1)
    return np.where(pieces[at] == groups, whole[at], groups)
