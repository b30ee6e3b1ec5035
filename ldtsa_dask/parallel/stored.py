"""A scene that a reader serves, as a tiled array."""

from __future__ import annotations

import math
from functools import partial
from itertools import product

import numpy as np
from dask.base import tokenize
from dask.task_spec import Task

from ..scene.grid import Tile, Tiling, Window
from ..scene.source import Source
from ..scene.views.bands import WithBands, with_bands
from ..scene.views.crop import cropped
from . import plan
from .chunking import Chunking
from .graph import Graph, Node, Shared
from .tiles import Part, TiledArray, view

#: Tiles that are this many blocks long may straddle blocks: few are then decoded twice.
_MANY_BLOCKS = 4
#: A block this many times as wide as tall is a strip, which is cut into tiles if it has too many pixels.
_STRIP_SHAPE = 16


class Stored(TiledArray):
    """A source in tiles of `size`, or by default of whole stored blocks."""

    def __init__(self, source: Source, size: tuple[int, int] | None = None) -> None:
        self.source = source
        self.given_size = size
        self.urls = source.urls
        self.shared = Shared("source", source, source.token)
        shape = source.grid.shape
        block = plan.tiling_for(shape, source.block, 1)
        self.blocks = Chunking(block, _offset(source, block))
        self.large_blocks = _has_large_blocks(source, math.prod(block.size))
        self.self_contained = not self.large_blocks
        if size is None:
            size = self._default_size()
        tiling = Tiling(shape, (min(size[0], shape[0]), min(size[1], shape[1])))
        #: Whether a stored block spans several tiles in a row, which are then best read together.
        self.striped = self.self_contained and block.size[1] >= 2 * tiling.size[1]
        offset = (0, 0) if self.striped or self.large_blocks else _offset(source, tiling)
        name = f"read-{tokenize(source.token, tiling.size)}"
        super().__init__(name, len(source.bands), source.dtype, tiling, offset)

    def _default_size(self) -> tuple[int, int]:
        pixels = plan.tile_pixels(_read_bytes(self.source, 1) // 2)
        if self.large_blocks:
            return plan.tiling_for(self.blocks.tiling.size, (1, 1), pixels).size
        height, width = plan.tiling_for(self.source.grid.shape, self.source.block, pixels).size
        if height * width >= 2 * plan.TILE_PIXELS and width >= _STRIP_SHAPE * height:
            return height, _width_for(height, plan.TILE_PIXELS)
        return height, width

    def chunk(self, graph: Graph, chunk: Tile) -> Node:
        return self.within_chunk(graph, chunk, self.chunking.window(chunk))

    def within_chunk(self, graph: Graph, chunk: Tile, window: Window) -> Node:
        if self.large_blocks:
            return self.window(graph, window)
        if self.striped and graph.region:
            area = graph.region.padded(graph.margin).clipped(self.tiling.whole)
            strips = graph.keyed(f"strips-{self.name}", partial(self._read, graph, area))
            return Task(None, view, strips, window.within(area))
        return self._read(graph, window)

    def dask_chunk(self, graph: Graph, chunk: Tile) -> Node:
        source = self.source
        if isinstance(source, WithBands) and source.band_block is None:
            # Each choice of bands would decode them all, so choices that are computed together share a read.
            whole = Stored(source.base, self.tiling.size)
            return Task(None, partial(np.take, indices=source.positions, axis=0), whole.keyed(graph, chunk))
        return self.keyed(graph, chunk)

    def parts(self, graph: Graph, window: Window) -> list[Part]:
        if not self.large_blocks:
            return super().parts(graph, window)
        parts = []
        step = self.source.band_block or self.depth
        for first, block in product(range(0, self.depth, step), self.blocks.touching(window)):
            bands = slice(first, first + step)
            area = self.blocks.window(block)
            key = (f"block-{self.name}", first, *block)
            parts.append(Part(key, partial(self._read, graph, area, bands), bands, area))
        return parts

    def _read(self, graph: Graph, window: Window, bands: slice = slice(None)) -> Node:
        read = Task(None, _read, graph.shared(self.shared), window, bands)
        if self.source.remote and not self.large_blocks:
            return graph.fetched(read, _read_bytes(self.source, math.prod(window.shape)))
        return read

    def has_data(self, window: Window) -> bool:
        return self.source.covers(window)

    @property
    def gapless(self) -> bool:
        return self.source.gapless

    def tiles(self) -> list[Tile]:
        tiles = super().tiles()
        if self.large_blocks:
            # Block by block, since a block's pixels are held until its last tile is done.
            tiles.sort(key=lambda tile: self.blocks.touching(self.tiling.window(tile))[0])
        return tiles

    def read_bytes(self) -> int:
        tile = _read_bytes(self.source, math.prod(self.tiling.size))
        if self.large_blocks:
            # While some bands of a block are read, the others are held as cuts.
            pixels = math.prod(self.blocks.tiling.size)
            share = min(self.source.band_block or self.depth, self.depth) / self.depth
            return tile + int(
                share * _read_bytes(self.source, pixels) + (1 - share) * pixels * self.pixel_bytes
            )
        if self.striped:
            return tile + min(2 * plan.TILE_BYTES, tile * self.tiling.counts[1])
        return tile

    def cells(self, halo: int = 0) -> TiledArray:
        if self.large_blocks:
            return self
        pixels = plan.CELL_PIXELS
        if min(self.source.block) < 16:
            # Rows and single pixels are too small to be worth a task each.
            pixels = max(16 * pixels, halo * self.blocks.tiling.size[1])
        most = math.prod(self.tiling.size)
        if halo and self.given_size is None:
            most = max(most, plan.TILE_BYTES // self.pixel_bytes)
        size = plan.tiling_for(self.tiling.shape, self.source.block, min(pixels, most)).size
        return Stored(self.source, size)

    def for_halo(self, halo: int) -> TiledArray:
        if not halo or self.given_size or self.large_blocks:
            return self
        shape = self.tiling.shape
        block = self.source.block
        in_strips = block[1] >= shape[1]
        # More of a strip is halo than of a square, so strips are allowed more pixels.
        most = 2 * plan.HALO_TILE_PIXELS if in_strips else plan.HALO_TILE_PIXELS
        pixels = min(most, plan.tile_pixels(_read_bytes(self.source, 1) // 2))
        height, width = plan.tiling_for(shape, block, pixels).size
        too_thin = height < min(4 * halo, shape[0])
        if in_strips and (too_thin or height * width > 2 * pixels):
            height = min(math.ceil(8 * halo / block[0]) * block[0], shape[0])
            width = _width_for(height, pixels)
        return Stored(self.source, (height, width))

    def selected(self, bands: np.ndarray | None, window: Window) -> TiledArray:
        crop = Stored(cropped(self.source, window), self.given_size)
        if bands is None:
            return crop
        source = with_bands(crop.source, bands)
        if crop.large_blocks:
            return Stored(source, self.given_size)
        # The same tiles, since xarray wants the variables of a Dataset chunked alike.
        chosen = Stored(source, crop.tiling.size)
        chosen.given_size = self.given_size
        return chosen


def _width_for(height: int, pixels: int) -> int:
    return max(64, pixels // height // 64 * 64)


def _read(source: Source, window: Window, bands: slice) -> np.ndarray:
    return source.read(window, bands)


def _read_bytes(source: Source, pixels: int) -> int:
    """The memory of a read, whose values are held twice: encoded and decoded."""
    return pixels * (2 * len(source.bands) * source.dtype.itemsize + source.working_bytes)


def _has_large_blocks(source: Source, block_pixels: int) -> bool:
    """Whether a stored block, over all bands, is too large to be a tile."""
    if block_pixels > plan.BLOCK_PIXELS:
        return True
    block_bytes = block_pixels * len(source.bands) * source.dtype.itemsize
    return bool(source.band_block) and block_bytes > plan.BLOCK_BYTES


def _offset(source: Source, tiling: Tiling) -> tuple[int, int]:
    """How far to move the chunks of a crop so that they follow its blocks, on axes where that is worth it."""
    offsets = []
    for length, size, block, offset in zip(
        tiling.shape, tiling.size, source.block, source.block_offset, strict=True
    ):
        worth = size < length and size % block == 0 and size < _MANY_BLOCKS * block
        offsets.append(offset if worth else 0)
    return offsets[0], offsets[1]
