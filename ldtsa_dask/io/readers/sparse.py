"""Which blocks of a sparse file were ever written."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from ...scene.bands import Bands
from ...scene.grid import Window
from ...scene.source import Source


@dataclass(frozen=True, eq=False)
class StoredBlocks:
    """`present[row, column]` of blocks of `size` pixels. Every pixel of any other block reads as `absent`."""

    present: np.ndarray
    size: tuple[int, int]
    absent: float

    def __reduce__(self) -> tuple:
        packed = zlib.compress(np.packbits(self.present).tobytes())
        return _unpacked, (packed, self.present.shape, self.size, self.absent)

    def covers(self, window: Window, bands: Bands) -> bool:
        """False where a window lies in absent blocks alone, and those read as nodata."""
        height, width = self.size
        rows = slice(max(window.top, 0) // height, -(-window.bottom // height))
        cols = slice(max(window.left, 0) // width, -(-window.right // width))
        if self.present[rows, cols].any():
            return True
        return not (np.isnan(self.absent) or np.all(bands.nodata == self.absent))


def _unpacked(packed: bytes, shape: tuple[int, int], size: tuple[int, int], absent: float) -> StoredBlocks:
    bits = np.unpackbits(np.frombuffer(zlib.decompress(packed), np.uint8), count=shape[0] * shape[1])
    return StoredBlocks(bits.view(bool).reshape(shape), size, absent)


def stored_blocks(present: np.ndarray, size: tuple[int, int], absent: float) -> StoredBlocks | None:
    """None if no block is absent, so that a dense file carries no table to the workers."""
    return None if present.all() else StoredBlocks(present, size, absent)


@dataclass(kw_only=True, eq=False)
class SparseSource(Source):
    """A source that knows its `stored` blocks, if its file has gaps."""

    stored: StoredBlocks | None = None

    @property
    def gapless(self) -> bool:
        return self.stored is None

    def covers(self, window: Window) -> bool:
        return self.stored is None or self.stored.covers(window, self.bands)
