"""Zarr chunks, decoded from mapped files or fetched bytes straight into the tile's buffer.

zarr itself reads a chunk into fresh memory, decodes it into more and copies that into the result.
"""

from __future__ import annotations

import math
import mmap
import os
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numcodecs
import numpy as np

from .. import storage
from .arrays import ChunkedArray, Key
from .assembly import Assembly, Index
from .zarr_store import request_chunk

_ABSENT = 2**64 - 1
#: Each file's name, and the chunks that are wanted from it.
Wanted = dict[str, list[Index]]
#: A file's name, a chunk in it, and the chunk's bytes, or None if it was never written.
Encoded = tuple[str, Index, memoryview | None]


@dataclass(frozen=True)
class DirectArray(ChunkedArray):
    """Plain bytes under zstd, blosc or nothing. A shard holds `per_file` chunks along each axis."""

    folder: str
    opening: str
    metadata_file: str
    prefix: str
    separator: str
    per_file: Index | None
    dtype: np.dtype
    fill: Any
    codec: str | None

    def read(self, key: Key) -> np.ndarray:
        window = Assembly(key, self.chunks, self.dtype)
        wanted: Wanted = defaultdict(list)
        for index in window.indexes:
            file = np.floor_divide(index, self.per_file).tolist() if self.per_file else index
            wanted[self.prefix + self.separator.join(map(str, file))].append(index)
        chunks = self._mapped(wanted) if storage.is_local(self.folder) else self._fetched(wanted)
        any_absent = False
        for name, index, encoded in chunks:
            any_absent |= encoded is None
            with self._decoding(name):
                self._place(window, index, encoded)
        if any_absent:
            storage.details(f"{self.folder}/{self.metadata_file}")  # a missing store is not fill
        return window.values

    @contextmanager
    def _decoding(self, name: str) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError) as error:
            raise OSError(f"chunk {name} of {storage.file_name(self.folder)} is corrupt ({error})") from None

    def _mapped(self, wanted: Wanted) -> Iterator[Encoded]:
        for name, indexes in wanted.items():
            try:
                with open(os.path.join(self.folder, name), "rb") as file, self._decoding(name):
                    data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            except FileNotFoundError:
                yield from ((name, index, None) for index in indexes)
                continue
            if self.per_file is None:
                yield name, indexes[0], data
                continue
            spans = self._spans(name, data[-self._table_bytes :], indexes)
            for index in indexes:
                yield name, index, data[slice(*spans[index])] if index in spans else None

    def _fetched(self, wanted: Wanted) -> Iterator[Encoded]:
        """All files are requested at once: whole, or first a shard's table and then the chunks in it."""
        first_span = (-self._table_bytes, None) if self.per_file else (0, None)
        firsts = {name: request_chunk(f"{self.folder}/{name}", self.opening, first_span) for name in wanted}
        requests: list[tuple[str, Index, Future[bytes]]] = []
        for name, indexes in wanted.items():
            if self.per_file is None:
                requests.append((name, indexes[0], firsts[name]))
                continue
            table = _unless_missing(firsts[name])
            spans = {} if table is None else self._spans(name, table, indexes)
            shard = storage.Pinned(f"{self.folder}/{name}", opening=self.opening)
            futures = storage.request_spans(shard, list(spans.values()))
            requests += [(name, index, future) for index, future in zip(spans, futures, strict=True)]
            yield from ((name, index, None) for index in indexes if index not in spans)
        for name, index, future in requests:
            yield name, index, _unless_missing(future)

    @property
    def _table_bytes(self) -> int:
        """A shard ends with an offset and a length for each chunk, and their checksum."""
        return 16 * math.prod(self.per_file or ()) + 4

    def _spans(self, name: str, ending: memoryview, indexes: list[Index]) -> dict[Index, tuple[int, int]]:
        """Where those of some chunks lie in their shard that were written."""
        assert self.per_file is not None
        with self._decoding(name):
            checked = numcodecs.CRC32C(location="end").decode(ending)
            table = np.frombuffer(checked, "<u8").reshape(*self.per_file, 2)
        spans = {}
        for index in indexes:
            start, size = table[tuple(np.mod(index, self.per_file))].tolist()
            if start != _ABSENT:
                spans[index] = (start, start + size)
        return spans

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
            size = int.from_bytes(encoded[4:8], "little")
            stored = int.from_bytes(encoded[12:16], "little")
            if stored != len(encoded):
                raise ValueError(f"{len(encoded)} bytes where its header says {stored}")
        else:
            size = _zstd_size(encoded) or out.nbytes
        if size != out.nbytes:
            raise ValueError(f"it holds {size} bytes, not {out.nbytes}")
        decoder = numcodecs.blosc if self.codec == "blosc" else numcodecs.zstd
        decoder.decompress(encoded, out)


def _unless_missing(request: Future[bytes]) -> memoryview | None:
    try:
        return memoryview(request.result())
    except FileNotFoundError:
        return None


def _zstd_size(frame: memoryview) -> int:
    """The content size in a frame's header (RFC 8878, 3.1.1.1), or 0 if it states none."""
    flags = int.from_bytes(frame[4:5])
    single_segment = bool(flags & 0x20)
    dictionary_bytes = (0, 1, 2, 4)[flags & 3]
    start = (5 if single_segment else 6) + dictionary_bytes
    width = (1 if single_segment else 0, 2, 4, 8)[flags >> 6]
    size = int.from_bytes(frame[start : start + width], "little")
    return size + 256 if width == 2 else size


def direct(folder: str, metadata: dict[str, Any], dtype: np.dtype, opening: str) -> DirectArray | None:
    """The array in a folder, or None if its codecs need zarr."""
    fill = metadata["fill_value"]
    fill = np.array(0 if fill is None else fill).astype(dtype)[()]
    layout = _layout_v2(metadata, dtype) if metadata["zarr_format"] == 2 else _layout_v3(metadata, dtype)
    return None if layout is None else DirectArray(folder=folder, opening=opening, fill=fill, **layout)


def _layout_v2(metadata: dict[str, Any], dtype: np.dtype) -> dict[str, Any] | None:
    compressor = metadata["compressor"]
    codec = compressor and (compressor["id"] if isinstance(compressor, dict) else compressor.codec_id)
    if metadata["filters"] or metadata["order"] != "C" or codec not in (None, "zstd", "blosc"):
        return None
    return {
        "chunks": tuple(metadata["chunks"]),
        "metadata_file": ".zarray",
        "prefix": "",
        "separator": metadata["dimension_separator"],
        "per_file": None,
        "dtype": dtype,
        "codec": codec,
    }


def _layout_v3(metadata: dict[str, Any], dtype: np.dtype) -> dict[str, Any] | None:
    codecs = metadata["codecs"]
    keys = metadata["chunk_key_encoding"]
    chunks = tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])
    per_file = None
    if _names(codecs) == ["sharding_indexed"]:
        shard = codecs[0]["configuration"]
        if _names(shard["index_codecs"]) != ["bytes", "crc32c"] or shard["index_location"] != "end":
            return None
        per_file = tuple(outer // inner for outer, inner in zip(chunks, shard["chunk_shape"], strict=True))
        codecs = shard["codecs"]
        chunks = tuple(shard["chunk_shape"])
    if _names(codecs) not in (["bytes"], ["bytes", "zstd"], ["bytes", "blosc"]):
        return None
    if keys["name"] not in ("default", "v2"):
        return None
    big_endian = codecs[0].get("configuration", {}).get("endian") == "big"
    separator = keys["configuration"]["separator"]
    return {
        "chunks": chunks,
        "metadata_file": "zarr.json",
        "prefix": f"c{separator}" if keys["name"] == "default" else "",
        "separator": separator,
        "per_file": per_file,
        "dtype": dtype.newbyteorder(">" if big_endian else "<"),
        "codec": codecs[1]["name"] if codecs[1:] else None,
    }


def _names(codecs: list[dict[str, Any]]) -> list[str]:
    return [codec["name"] for codec in codecs]
