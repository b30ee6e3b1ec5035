"""A screen-sized copy of a raster of any size, from a bounded number of reads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import xarray as xr
from affine import Affine

from ..parallel import plan
from ..parallel.apply import Product
from ..parallel.gather import each_tile
from ..parallel.lazy import lazy_array, raster_of
from ..parallel.rasters import InMemory, Raster, Stored
from ..scene.arrays import grid_of
from ..scene.grid import Grid, Tile, Window

#: Pixels along a picture's longer side, and the most that one picture reads.
SIDE, MOST_READS, MOST_BYTES = 1000, 1024, 1 << 30
#: Asking each tile of a mosaic whether it is empty is cheap, but not for millions.
_MOST_TILES_ASKED = 20_000

#: Where a tile goes in the picture, and the raster's rows and columns that fill that place.
_Part = tuple[tuple[slice, slice], np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Overview:
    """North up, or first row up where there is no CRS.

    Attributes
    ----------
    values : stored values as (layer, y, x).
    shown : (y, x), False where nothing was read.
    extent : (left, right, bottom, top) in the raster's coordinates.
    aspect : the length on the ground of a unit of y over that of a unit of x.
    note : says so if the picture is made of samples, else empty.
    """

    values: np.ndarray
    shown: np.ndarray
    extent: tuple[float, float, float, float]
    aspect: float
    note: str


def is_affordable(array: xr.DataArray) -> bool:
    """Whether a picture may read all of an array."""
    raster = raster_of(array)
    return isinstance(raster, InMemory) or _affordable(raster)


def overview(array: xr.DataArray, layers: Sequence[int] = (0,), window: Window | None = None) -> Overview:
    """Some layers of a (y, x) or (layer, y, x) array, or of a small window of it.

    An array too large to read is cut into zones, and each zone shows one stored block from within it.
    """
    raster, grid, note = raster_of(array), grid_of(array), ""
    span = window or grid.window
    step = max(1, max(span.shape) / SIDE)
    shape = max(1, round(span.shape[0] / step)), max(1, round(span.shape[1] / step))
    rows, cols = _spread(span.top, span.bottom, shape[0]), _spread(span.left, span.right, shape[1])
    if isinstance(raster, InMemory):
        return _upright(
            raster.array[np.ix_(np.array(layers), rows, cols)], np.ones(shape, bool), grid.cropped(span), ""
        )

    if window is None and _affordable(raster):
        parts = _every_tile(raster, rows, cols)
    elif window is not None:
        raster = raster.cells()
        parts = _every_tile(raster, rows, cols)
    else:
        raster = _finest(raster)
        parts = _some_tiles(raster, shape)
        size = "{:,} x {:,} pixels".format(*raster.tiling.size)
        note = f"Too large to read whole: {len(parts):,} samples of {size}, each filling its zone."
    if isinstance(raster, Stored):
        array = xr.DataArray(lazy_array(raster))
    values, shown = np.zeros((len(layers), *shape), raster.dtype), np.zeros(shape, bool)
    pick = partial(
        _pick, np.array(layers), {raster.tiling.window(tile): part for tile, part in parts.items()}
    )
    for place, picked in each_tile("Drawing", array, pick, parts):
        values[:, *place], shown[place] = picked, True
    return _upright(values, shown, grid.cropped(span), note)


def _pick(
    layers: np.ndarray, parts: dict[Window, _Part], block: np.ndarray, window: Window
) -> tuple[tuple[slice, slice], np.ndarray]:
    place, rows, cols = parts[window]
    return place, block[np.ix_(layers, rows - window.top, cols - window.left)]


def _spread(start: int, stop: int, count: int) -> np.ndarray:
    """The middles of `count` equal steps."""
    return start + ((np.arange(count) + 0.5) * (stop - start) / count).astype(int)


def _reads(raster: Raster) -> int:
    """How many tiles may be read. A lazy prediction costs what its scene does."""
    read = raster.application.scene if isinstance(raster, Product) else raster
    tile_bytes = math.prod(raster.tiling.size) * read.depth * read.dtype.itemsize
    return min(MOST_READS, max(4, MOST_BYTES // tile_bytes))


def _affordable(raster: Raster) -> bool:
    tiling = raster.tiling
    if len(tiling) > _MOST_TILES_ASKED:
        return False
    windows = [tiling.window(tile) for tile in tiling if raster.covers(tile)]
    whole_tiles = sum(math.prod(window.shape) for window in windows) / math.prod(tiling.size)
    return whole_tiles <= _reads(raster)


def _finest(raster: Raster) -> Raster:
    if not isinstance(raster, Stored) or raster.deep:
        return raster
    return Stored(
        raster.source, plan.tiling_for(raster.tiling.shape, raster.source.block, plan.CELL_PIXELS).size
    )


def _every_tile(raster: Raster, rows: np.ndarray, cols: np.ndarray) -> dict[Tile, _Part]:
    def runs(positions: np.ndarray, size: int) -> list[tuple[int, slice]]:
        tiles, starts, counts = np.unique(positions // size, return_index=True, return_counts=True)
        return [(int(tile), slice(at, at + n)) for tile, at, n in zip(tiles, starts, counts, strict=True)]

    height, width = raster.tiling.size
    return {
        (i, j): ((down, across), rows[down], cols[across])
        for (i, down), (j, across) in product(runs(rows, height), runs(cols, width))
        if raster.covers((i, j))
    }


def _some_tiles(raster: Raster, shape: tuple[int, int]) -> dict[Tile, _Part]:
    tiling, reads = raster.tiling, _reads(raster)
    most = min(tiling.counts[0], shape[0]), min(tiling.counts[1], shape[1])
    # Zones are as many times their tile's size down as across, so that samples keep their shape.
    across = min(most[1], reads, max(1, round(math.sqrt(reads * tiling.counts[1] / tiling.counts[0]))))
    down = min(most[0], reads // across)
    parts: dict[Tile, _Part] = {}
    for (tile_rows, ys), (tile_cols, xs) in product(
        _zones(tiling.counts[0], shape[0], down), _zones(tiling.counts[1], shape[1], across)
    ):
        if tile := next(filter(raster.covers, product(tile_rows, tile_cols)), None):
            top, left, bottom, right = tiling.window(tile)
            parts[tile] = (
                (ys, xs),
                _spread(top, bottom, ys.stop - ys.start),
                _spread(left, right, xs.stop - xs.start),
            )
    return parts


def _zones(tiles: int, pixels: int, count: int) -> list[tuple[list[int], slice]]:
    """Along one axis, for each zone: tiles to try, from its middle outwards, and its place in the picture."""
    # A gap between wide samples shows that they are not neighbours.
    gap = 4 if count < tiles and pixels >= 24 * count else 0
    zones = []
    for n in range(count):
        tried = _spread(n * tiles // count, (n + 1) * tiles // count, 5)[[2, 1, 3, 0, 4]]
        place = slice(n * pixels // count, (n + 1) * pixels // count - gap)
        zones.append((list(dict.fromkeys(tried.tolist())), place))
    return zones


def _upright(values: np.ndarray, shown: np.ndarray, grid: Grid, note: str) -> Overview:
    left, low, right, high = grid.bounds
    height, width = shown.shape
    small = Grid(height, width, grid.transform @ Affine.scale(grid.width / width, grid.height / height))
    if grid.rotated:
        pixel = max(right - left, high - low) / SIDE
        height, width = math.ceil((high - low) / pixel), math.ceil((right - left) / pixel)
    bottom, top = (high, low) if grid.crs is None and grid.transform.e > 0 else (low, high)
    xs = left + (right - left) * (np.arange(width) + 0.5) / width
    ys = top + (bottom - top) * (np.arange(height) + 0.5) / height
    rows, cols = (np.floor(at).astype(int) for at in small.to_pixels(xs[None], ys[:, None]))
    inside = (rows >= 0) & (rows < small.height) & (cols >= 0) & (cols < small.width)
    rows, cols = rows * inside, cols * inside
    aspect = 1 / math.cos(math.radians((low + high) / 2)) if grid.crs and grid.crs.is_geographic else 1.0
    return Overview(
        values[:, rows, cols], shown[rows, cols] & inside, (left, right, bottom, top), aspect, note
    )
