"""The tasks that go through a label raster on the workers, one (1, y, x) block each."""

from __future__ import annotations

import hashlib

import numpy as np

from ...scene.grid import Grid, Tiling, Window
from ..base import Groups, Result, Visitor
from ..pixels import Pixels, Pool, Quota, tally
from .blocks import Reader, Regions, groups_of
from .positions import centres_in, inside


def digest(block: np.ndarray, window: Window) -> tuple[Window, str]:
    return window, hashlib.blake2b(block.tobytes()).hexdigest()


def search(
    reader: Reader, regions: Regions, grid: Grid, quota: Quota, block: np.ndarray, window: Window
) -> Pool:
    """The pixels of `grid` that a block labels, as far as a quota keeps them."""
    pixels = reader.labelled(block, window)
    on_scene = reader.lie_on(pixels, grid)
    pool = Pool(quota, off_scene=int(np.count_nonzero(~on_scene)))
    if not pixels.size:
        return pool
    groups = groups_of(pixels, on_scene)
    pool.count(dict.fromkeys(tally(groups.codes), 0))
    chances = regions.chances(groups)
    wholes = regions.whole(groups.ids)
    for part in reader.onto(pixels, window, grid, grid.window):
        group = np.searchsorted(groups.ids, part.groups)
        pool.add(part._replace(groups=wholes[group]), chances=chances[group])
    pool.kept()  # so that only those travel
    return pool


def missed(
    reader: Reader, regions: Regions, grid: Grid, block: np.ndarray, window: Window
) -> tuple[Pixels, np.ndarray]:
    """The first pixels of regions that hold no centre of `grid` here, and the cut regions that hold one."""
    pixels = reader.labelled(block, window)
    hits = np.unique(Pixels.stacked(reader.onto(pixels, window, grid, grid.window)).groups)
    firsts = pixels.take(regions.whole(pixels.groups) == reader.number(pixels.rows, pixels.cols))
    firsts = firsts.take(~np.isin(firsts.groups, hits))
    # In a raster that is labelled all over, nearly all lie in pixels that have a label already.
    wanted, rows, cols = centres_in(firsts.rows, firsts.cols, reader.grid, grid, grid.window)
    taken, rows, cols = centres_in(rows, cols, grid, reader.grid, window)
    taken[taken.copy()] = reader.has_class(block[0, rows - window.top, cols - window.left])
    return firsts.take(wanted).take(~taken), regions.whole(hits[np.isin(hits, regions.pieces)])


def numbered(reader: Reader, regions: Regions, block: np.ndarray, window: Window) -> np.ndarray:
    """Each labelled pixel's region and class as one number, and -1 elsewhere."""
    pixels = reader.labelled(block, window)
    codes = regions.classes.codes
    numbers = np.full(block.shape, -1, np.int64)
    packed = regions.whole(pixels.groups) * len(codes) + np.searchsorted(codes, pixels.codes)
    numbers[0, pixels.rows - window.top, pixels.cols - window.left] = packed
    return numbers


def visit_window(
    reader: Reader,
    codes: np.ndarray,
    grid: Grid,
    specks: Pixels,
    visit: Visitor[Result],
    block: np.ndarray,
    window: Window,
    numbers: np.ndarray | None,
    under: Window,
) -> Result:
    """Visit a window of a map, with the labels from the `numbered` window `under` it."""
    parts = [specks.take(inside(specks.rows, specks.cols, window)[0])]
    if numbers is not None and len(codes):
        rows, cols = np.nonzero(numbers[0] >= 0)
        groups, classes = np.divmod(numbers[0, rows, cols], len(codes))
        pixels = Pixels(rows + under.top, cols + under.left, codes[classes], groups)
        parts += reader.onto(pixels, under, grid, window)
    return visit(block, window, Pixels.stacked(parts), 0)


def census(
    reader: Reader, grid: Grid, tiling: Tiling, covered: np.ndarray, block: np.ndarray, window: Window
) -> tuple[int, int]:
    """How many of a block's labels lie off `grid`, and how many on its tiles that are not `covered`."""
    pixels = reader.labelled(block, window)
    on_empty = 0
    if not covered.all():
        for part in reader.onto(pixels, window, grid, grid.window):
            tiles = (part.rows // tiling.size[0], part.cols // tiling.size[1])
            on_empty += int(np.count_nonzero(~covered[tiles]))
    return int(np.count_nonzero(~reader.lie_on(pixels, grid))), on_empty


def all_groups(reader: Reader, block: np.ndarray, window: Window) -> Groups:
    return groups_of(reader.labelled(block, window))


def erased(
    reader: Reader,
    regions: Regions,
    kept: np.ndarray,
    blank: float,
    dtype: np.dtype,
    block: np.ndarray,
    window: Window,
) -> np.ndarray:
    """A block in which only the regions that are `kept`, a sorted list, are still labelled."""
    pixels = reader.labelled(block, window)
    wholes = regions.whole(pixels.groups)
    gone = pixels.take(kept[np.searchsorted(kept, wholes).clip(max=len(kept) - 1)] != wholes)
    block = block.astype(dtype)
    block[0, gone.rows - window.top, gone.cols - window.left] = blank
    return block
