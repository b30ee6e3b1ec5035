"""An image and its overviews as compressed blocks. Each overview halves the level before it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from ...scene.grid import Tile, Tiling, Window
from .chunks import is_fill, is_only
from .tiff import Level, Span

#: Deflating is most of an export's work, and ISA-L does it several times as fast as libdeflate. Its levels 1
#: and 2 are faster still, but do not always give the same bytes for the same block.
_LEVEL = 3


@dataclass(frozen=True)
class Pyramid:
    """How one array is cut up. Its methods take (depth, y, x) values that hold `fill` past the image's edge.

    Attributes
    ----------
    block : the side of a block, in pixels.
    sparse : whether `fill` is the file's nodata, so that blocks of it can be left out.
    averaged : whether overviews average pixels or take one. Averaging class codes would invent classes.
    """

    shape: tuple[int, int]
    depth: int
    dtype: np.dtype
    fill: Any
    block: int
    sparse: bool
    averaged: bool

    def tilings(self) -> list[Tiling]:
        """Each level's blocks, from the full image to the first level that is one block."""
        tilings = [Tiling(self.shape, (self.block, self.block))]
        while len(tilings[-1]) > 1:
            height, width = tilings[-1].shape
            tilings.append(Tiling(((height + 1) // 2, (width + 1) // 2), (self.block, self.block)))
        return tilings

    def is_nodata(self, values: np.ndarray) -> bool:
        return self.sparse and is_only(values, self.fill)

    def blocks_of(self, values: np.ndarray, square: Window) -> Iterator[tuple[int, Tile, bytes]]:
        """Level, place and data of each block that lies wholly within an aligned square of 2^n blocks."""
        for level, tiling in enumerate(self.tilings()):
            if level:
                values = self._halved(values)
            area = Window(*(edge >> level for edge in square))
            for row, col in tiling.touching(area):
                top = row * self.block - area.top
                left = col * self.block - area.left
                block = values[:, top : top + self.block, left : left + self.block]
                if not self.is_nodata(block):
                    yield level, (row, col), self._encoded(block)
            if values.shape[1] == self.block:
                return

    def add_overview(self, below: Level, level: Level, folder: Path, name: str) -> None:
        """Make a level's blocks from those of the level below, in the scratch file `name`."""
        quarters = defaultdict(list)
        for row, col in below.blocks:
            quarters[row // 2, col // 2].append((row, col))
        with open(folder / name, "wb") as file:
            for tile, parts in quarters.items():
                values = np.full((self.depth, 2 * self.block, 2 * self.block), self.fill, self.dtype)
                for row, col in parts:
                    top = row % 2 * self.block
                    left = col % 2 * self.block
                    block = self._decoded(below.blocks[row, col].read(folder))
                    values[:, top : top + self.block, left : left + self.block] = block
                block = self._halved(values)
                if not self.is_nodata(block):
                    data = self._encoded(block)
                    level.blocks[tile] = Span(name, file.tell(), len(data))
                    file.write(data)

    def _encoded(self, block: np.ndarray) -> bytes:
        pixels = np.ascontiguousarray(block.transpose(1, 2, 0), self.dtype.newbyteorder("<"))
        return isal_zlib.compress(pixels.reshape(-1).view(np.uint8), _LEVEL)

    def _decoded(self, data: bytes) -> np.ndarray:
        size = self.block * self.block * self.depth * self.dtype.itemsize
        pixels = np.frombuffer(isal_zlib.decompress(data, bufsize=size), self.dtype.newbyteorder("<"))
        return pixels.reshape(self.block, self.block, self.depth).transpose(2, 0, 1)

    def _halved(self, values: np.ndarray) -> np.ndarray:
        if not self.averaged:
            return values[:, ::2, ::2]
        missing = np.isnan(values)
        if not np.isnan(self.fill):
            missing |= is_fill(values, self.fill)
        with np.errstate(invalid="ignore", divide="ignore"):
            # Quartered first, since the sum of four large values would overflow.
            quarters = values * self.dtype.type(0.25)
            if not missing.any():
                return _sums_of_four(quarters)
            quarters[missing] = 0
            present = 4 - _sums_of_four(missing.view(np.uint8))
            means = _sums_of_four(quarters) * (self.dtype.type(4) / present)
        means[present == 0] = self.fill
        return means


def _sums_of_four(values: np.ndarray) -> np.ndarray:
    rows = values[:, ::2] + values[:, 1::2]
    return rows[:, :, ::2] + rows[:, :, 1::2]
