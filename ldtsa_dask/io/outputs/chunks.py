"""The chunks of one array of our stores, encoded and decoded here.

A chunk is a tile, so it is always written whole. zarr's own path for that costs more than compressing it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numcodecs import Blosc, blosc

from ...errors import ReadError, redact
from ...scene.grid import Tile, Tiling, Window
from . import files

#: Decodes two to three times as fast as zarr's default, at about the same size.
CODEC = Blosc(cname="lz4", clevel=5, shuffle=Blosc.BITSHUFFLE)
# As zarr sets it. Otherwise the main thread would use a pool of Blosc's own, on every core.
blosc.use_threads = False


@dataclass(frozen=True)
class StoredLayers:
    """A (y, x) or (depth, y, x) zarr array in `folder`. Chunks that hold only `fill` are not stored.

    Its methods take and give blocks of (depth, y, x) either way.
    """

    folder: str
    ndim: int
    depth: int
    tiling: Tiling
    dtype: np.dtype
    fill: Any
    separator: str

    @classmethod
    def of(cls, folder: str, metadata: Mapping[str, Any]) -> StoredLayers:
        """From the content of the array's zarr.json."""
        shape = metadata["shape"]
        size = metadata["chunk_grid"]["configuration"]["chunk_shape"]
        dtype = np.dtype(metadata["data_type"])
        fill = metadata["fill_value"]
        return cls(
            folder=folder,
            ndim=len(shape),
            depth=shape[0] if len(shape) == 3 else 1,
            tiling=Tiling((shape[-2], shape[-1]), (size[-2], size[-1])),
            dtype=dtype,
            fill=dtype.type(complex(*fill) if dtype.kind == "c" else fill),
            separator=separator_of(metadata),
        )

    @property
    def pixel_bytes(self) -> int:
        return self.depth * self.dtype.itemsize

    @property
    def _prefix(self) -> str:
        parts = ["c", "0", ""] if self.ndim == 3 else ["c", ""]
        return self.separator.join(parts)

    def url(self, tile: Tile) -> str:
        return f"{self.folder}/{self._prefix}{tile[0]}{self.separator}{tile[1]}"

    def stored_tiles(self) -> list[Tile]:
        tiles = []
        for name in files.tree(self.folder, self._prefix):
            row, _, col = name.removeprefix(self._prefix).partition(self.separator)
            if row.isdecimal() and col.isdecimal():  # not a half-written chunk, or a file manager's traces
                tiles.append((int(row), int(col)))
        return tiles

    def encode(self, block: np.ndarray) -> bytes | None:
        """A tile's chunk, or None if it need not be stored."""
        if is_only(block, self.fill):
            return None
        shape = (self.depth, *self.tiling.size)
        if block.shape == shape:
            return CODEC.encode(np.ascontiguousarray(block, self.dtype))
        padded = np.full(shape, self.fill, self.dtype)
        padded[:, : block.shape[1], : block.shape[2]] = block
        return CODEC.encode(padded)

    def read(self, window: Window, stored: Sequence[Tile]) -> np.ndarray:
        """A window, given the stored tiles that it touches. Past the array's edge it holds the fill."""
        values = np.full((self.depth, *window.shape), self.fill, self.dtype)
        chunk = np.empty((self.depth, *self.tiling.size), self.dtype)
        encoded = files.for_each(self.folder, files.read, map(self.url, stored))
        for tile, data in zip(stored, encoded, strict=True):
            # Blosc trusts the length in its header, and would read past the end of a short file.
            if int.from_bytes(data[12:16], "little") != len(data) or not data:
                raise ReadError(f"{redact(self.url(tile))} is damaged. Remove the store and repeat the run.")
            CODEC.decode(data, out=chunk)
            held = self.tiling.window(tile)
            overlap = held.clipped(window)
            values[:, *overlap.within(window).slices] = chunk[:, *overlap.within(held).slices]
        return values


def separator_of(metadata: Mapping[str, Any]) -> str:
    """What stands between the parts of an array's chunk keys: "/" or "."."""
    return metadata["chunk_key_encoding"]["configuration"]["separator"]


def is_fill(values: np.ndarray, fill: Any) -> np.ndarray:
    return np.isnan(values) if np.isnan(fill) else values == fill


def is_only(block: np.ndarray, fill: Any) -> bool:
    """Whether a (depth, y, x) block is all fill. Its first pixel usually settles that."""
    return bool(is_fill(block[:, 0, 0], fill).all() and is_fill(block, fill).all())
