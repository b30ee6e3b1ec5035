"""A screen-sized copy of a raster of any size, from a bounded number of reads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..parallel import plan
from ..parallel.apply import OutputLayer
from ..parallel.gather import each_tile
from ..parallel.lazy import lazy_array, raster_of
from ..parallel.stored import Stored
from ..parallel.tiles import Crop, InMemory, TiledArray
from ..scene.arrays import grid_of
from ..scene.grid import Tile, Window
from .frame import Frame
from .layout import Layout, Thinned, data_windows, pixels_in, spread

#: The most that one picture reads.
MOST_READS = 1024
MOST_BYTES = 1 << 30
#: The gap between samples, in the picture's pixels, where they are large enough to be taken for neighbours.
_GAP = 4


@dataclass(eq=False)
class Overview:
    """The pixels that a layout picks, in the raster's own orientation.

    Attributes
    ----------
    values : stored values as (layer, y, x).
    shown : (y, x), False where nothing was read.
    note : says so if the picture is not simply the whole raster, else empty.
    """

    frame: Frame
    values: np.ndarray
    shown: np.ndarray
    note: str

    @classmethod
    def empty(cls, frame: Frame, layers: int, dtype: np.dtype) -> Overview:
        shape = frame.layout.shape
        note = "Empty stretches are left out at the grey lines." if frame.layout.broken else ""
        return cls(frame, np.zeros((layers, *shape), dtype), np.zeros(shape, bool), note)

    def add(self, part: Thinned) -> None:
        self.values[:, part.rows, part.cols] = part.values
        self.shown[part.rows, part.cols] = True


class _Zone(NamedTuple):
    """Along one axis: a run of tiles, and its place in the picture."""

    tiles: range
    place: slice


def overview(array: xr.DataArray, layers: Sequence[int] = (0,), frame: Frame | None = None) -> Overview:
    """Some layers of a (y, x) or (layer, y, x) array, in a frame that suits it unless one is given.

    An array too large to read is cut into zones, and each zone shows one stored block from within it.
    """
    raster = raster_of(array)
    grid = grid_of(array)
    if isinstance(raster, InMemory):
        view = Overview.empty(frame or Frame(Layout.whole(grid)), len(layers), raster.dtype)
        part = view.frame.layout.thinned(raster.array, grid.window)
        view.add(part._replace(values=part.values[list(layers)]))
        return view

    windows = data_windows(array)
    if frame is None and pixels_in(windows) > _reads(raster) * math.prod(raster.tiling.size):
        return _sampled(array, list(layers), windows)
    view = Overview.empty(frame or Frame(Layout.around(grid, windows)), len(layers), raster.dtype)
    tiles = [(row, col) for row, col in (windows[:, :2] // raster.tiling.size).tolist()]
    for part in each_tile("Drawing", array, partial(_thinned, view.frame.layout, list(layers)), tiles):
        view.add(part)
    return view


def _thinned(layout: Layout, layers: list[int], block: np.ndarray, window: Window) -> Thinned:
    return layout.thinned(block[layers], window)


def _reads(raster: TiledArray) -> int:
    """How many tiles may be read. A lazy prediction costs what its scene does."""
    read = raster
    while isinstance(read, Crop | OutputLayer):
        read = read.base if isinstance(read, Crop) else read.prediction.scene
    tile_bytes = math.prod(raster.tiling.size) * read.pixel_bytes
    return min(MOST_READS, max(4, MOST_BYTES // tile_bytes))


def _sampled(array: xr.DataArray, layers: list[int], windows: np.ndarray) -> Overview:
    raster = raster_of(array)
    view = Overview.empty(Frame(Layout.whole(grid_of(array))), len(layers), raster.dtype)
    if isinstance(raster, Stored) and not raster.large_blocks:
        finest = plan.tiling_for(raster.tiling.shape, raster.source.block, plan.CELL_PIXELS)
        raster = Stored(raster.source, finest.size)
        array = xr.DataArray(lazy_array(raster))
    places = _places(raster, view.frame.layout.shape, windows)
    by_window = {raster.tiling.window(tile): place for tile, place in places.items()}
    for part in each_tile("Drawing", array, partial(_stretched, layers, by_window), places):
        view.add(part)
    height, width = raster.tiling.size
    view.note = (
        f"Too large to read whole: {len(places):,} samples of {height:,} x {width:,} pixels, each filling "
        "its zone."
    )
    return view


def _stretched(
    layers: list[int], places: dict[Window, tuple[slice, slice]], block: np.ndarray, window: Window
) -> Thinned:
    down, across = places[window]
    rows = spread(0, window.shape[0], down.stop - down.start)
    cols = spread(0, window.shape[1], across.stop - across.start)
    return Thinned(block[np.ix_(np.array(layers), rows, cols)], down, across)


def _places(
    raster: TiledArray, shape: tuple[int, int], windows: np.ndarray
) -> dict[Tile, tuple[slice, slice]]:
    """A tile with data from each zone that has one, and the zone's place in the picture."""
    tiles_down, tiles_across = raster.tiling.counts
    reads = _reads(raster)
    # Zones are as many times their tile's size down as across, so that samples keep their shape.
    across = round(math.sqrt(reads * tiles_across / tiles_down))
    across = max(1, min(across, tiles_across, shape[1], reads))
    down = min(tiles_down, shape[0], reads // across)
    with_data = (windows[:, :2] + windows[:, 2:]) // 2 // raster.tiling.size

    places = {}
    for rows, cols in product(_zones(tiles_down, shape[0], down), _zones(tiles_across, shape[1], across)):
        tile = rows.tiles[len(rows.tiles) // 2], cols.tiles[len(cols.tiles) // 2]
        if not raster.covers(tile):
            starts = rows.tiles.start, cols.tiles.start
            stops = rows.tiles.stop, cols.tiles.stop
            inside = with_data[((with_data >= starts) & (with_data < stops)).all(axis=1)]
            others = ((row, col) for row, col in inside.tolist())
            tile = next(filter(raster.covers, others), tile)
        if raster.covers(tile):
            places[tile] = rows.place, cols.place
    return places


def _zones(tiles: int, pixels: int, count: int) -> list[_Zone]:
    gap = _GAP if count < tiles and pixels >= 6 * _GAP * count else 0
    return [
        _Zone(
            range(n * tiles // count, (n + 1) * tiles // count),
            slice(n * pixels // count, (n + 1) * pixels // count - gap),
        )
        for n in range(count)
    ]
