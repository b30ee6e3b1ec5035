"""Local zarr chunks, decoded from mapped files straight into the tile's buffer.

zarr itself reads a chunk into fresh memory, decodes it into more and copies that into the result.
"""

from __future__ import annotations

import mmap
import os
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import numcodecs
import numpy as np

from .assembly import Assembly, Index
from .container import ChunkedArray, Key

_ABSENT = 2**64 - 1


@dataclass(frozen=True)
class DirectArray(ChunkedArray):
    """Plain bytes under zstd, blosc or nothing. A shard holds `per_file` chunks along each axis."""

    folder: str
    metadata_file: str
    prefix: str
    separator: str
    per_file: Index | None
    dtype: np.dtype
    fill: Any
    codec: str | None

    def read(self, key: Key) -> np.ndarray:
        window = Assembly(key, self.chunks, self.dtype)
        files: dict[Index, list[Index]] = defaultdict(list)
        for index in window.indexes:
            files[tuple(np.floor_divide(index, self.per_file or 1).tolist())].append(index)
        for file, indexes in files.items():
            name = self.prefix + self.separator.join(map(str, file))
            try:
                for index, encoded in zip(indexes, self._encoded(name, indexes), strict=True):
                    self._place(window, index, encoded)
            except (RuntimeError, ValueError) as error:
                raise OSError(
                    f"chunk {name} of {os.path.basename(self.folder)} is corrupt ({error})"
                ) from None
        return window.values

    def _encoded(self, name: str, indexes: list[Index]) -> list[memoryview | None]:
        """The bytes of some chunks of one file, or None for those never written."""
        try:
            with open(os.path.join(self.folder, name), "rb") as file:
                data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except FileNotFoundError:
            os.stat(os.path.join(self.folder, self.metadata_file))  # a missing store is not fill
            return [None] * len(indexes)
        if self.per_file is None:
            return [data]
        checked = numcodecs.CRC32C(location="end").decode(data[-16 * int(np.prod(self.per_file)) - 4 :])
        table = np.frombuffer(checked, "<u8").reshape(*self.per_file, 2)
        entries = (table[tuple(np.mod(index, self.per_file))].tolist() for index in indexes)
        return [None if start == _ABSENT else data[start : start + size] for start, size in entries]

    def _place(self, window: Assembly, index: Index, encoded: memoryview | None) -> None:
        if encoded is None:
            window.put(index, self.fill)
        elif self.codec is None:
            window.put(index, np.frombuffer(encoded, self.dtype).reshape(self.chunks))
        else:
            window.decode(index, partial(self._decode, encoded))

    def _decode(self, encoded: memoryview, out: np.ndarray) -> None:
        # Both decoders accept a buffer that is too large, and blosc reads past the end of a short file.
        if self.codec == "blosc":
            size, stored = (int.from_bytes(encoded[at : at + 4], "little") for at in (4, 12))
            if stored != len(encoded):
                raise ValueError(f"{len(encoded)} bytes where its header says {stored}")
        else:
            size = _zstd_size(encoded) or out.nbytes
        if size != out.nbytes:
            raise ValueError(f"it holds {size} bytes, not {out.nbytes}")
        (numcodecs.blosc if self.codec == "blosc" else numcodecs.zstd).decompress(encoded, out)


def _zstd_size(frame: memoryview) -> int:
    """The content size in a frame's header (RFC 8878, 3.1.1.1), or 0 if it states none."""
    flags = int.from_bytes(frame[4:5])
    single = flags >> 5 & 1
    start, width = 6 - single + (0, 1, 2, 4)[flags & 3], (single, 2, 4, 8)[flags >> 6]
    return int.from_bytes(frame[start : start + width], "little") + 256 * (width == 2)


def direct(folder: str, metadata: dict[str, Any], dtype: np.dtype) -> DirectArray | None:
    """The array in a folder, or None if its codecs need zarr."""
    fill = metadata["fill_value"]
    fill = np.array(0 if fill is None else fill).astype(dtype)[()]
    if metadata["zarr_format"] == 2:
        compressor = metadata["compressor"]
        codec = compressor and (compressor["id"] if isinstance(compressor, dict) else compressor.codec_id)
        if metadata["filters"] or metadata["order"] != "C" or codec not in (None, "zstd", "blosc"):
            return None
        chunks, separator = tuple(metadata["chunks"]), metadata["dimension_separator"]
        return DirectArray(chunks, folder, ".zarray", "", separator, None, dtype, fill, codec)
    codecs, keys = metadata["codecs"], metadata["chunk_key_encoding"]
    chunks, per_file = tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"]), None
    if _names(codecs) == ["sharding_indexed"]:
        shard = codecs[0]["configuration"]
        if _names(shard["index_codecs"]) != ["bytes", "crc32c"] or shard["index_location"] != "end":
            return None
        per_file = tuple(outer // inner for outer, inner in zip(chunks, shard["chunk_shape"], strict=True))
        codecs, chunks = shard["codecs"], tuple(shard["chunk_shape"])
    if _names(codecs) not in (["bytes"], ["bytes", "zstd"], ["bytes", "blosc"]) or keys["name"] not in (
        "default",
        "v2",
    ):
        return None
    dtype = dtype.newbyteorder(">" if codecs[0].get("configuration", {}).get("endian") == "big" else "<")
    separator = keys["configuration"]["separator"]
    prefix = f"c{separator}" if keys["name"] == "default" else ""
    codec = codecs[1]["name"] if codecs[1:] else None
    return DirectArray(chunks, folder, "zarr.json", prefix, separator, per_file, dtype, fill, codec)


def _names(codecs: list[dict[str, Any]]) -> list[str]:
    return [codec["name"] for codec in codecs]
