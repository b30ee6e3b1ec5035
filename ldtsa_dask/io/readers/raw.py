"""Arrays stored as plain values, one after another: ENVI, .npy and contiguous HDF5."""

from __future__ import annotations

import gzip
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...errors import LdtsaError
from ...kernels import buffers
from ...parallel import plan
from .. import storage
from .arrays import Key

#: A mapping holds a file descriptor, so only large windows stay mapped.
_SMALLEST_VIEW = 4 << 20
_PIECE = 16 << 20


@dataclass(frozen=True)
class RawArray:
    """Values in C order from byte `offset` of a file, which may be gzipped as a whole."""

    url: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    gzipped: bool = False
    #: The version of a remote file.
    pinned: storage.Pinned | None = None

    @classmethod
    def at(
        cls, url: str, offset: int, shape: tuple[int, ...], dtype: np.dtype, gzipped: bool = False
    ) -> RawArray:
        """The array in a file as that is now."""
        return cls(url, offset, shape, dtype, gzipped, storage.pin(url) if storage.is_remote(url) else None)

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def blocks(self, roles: tuple[str, ...]) -> tuple[int, ...]:
        """Whole rows, since the system maps far more than a narrow window's part of each."""
        sizes = dict(zip(roles, self.shape, strict=True))
        # A gzip stream is decoded from its start for every read, so it is read as few times as may be.
        rows = max(1, sizes["y"] * plan.BLOCK_BYTES // 2 // self.end) if self.gzipped else 1
        unit = sizes | {"y": rows, "time": sizes.get("time", 1) if self.gzipped else 1}
        return tuple(unit[role] for role in roles)

    def check(self, size: int) -> None:
        """Refuse a file that is too short."""
        if size < self.end and not self.gzipped:
            raise LdtsaError(
                f"The data file is truncated: {storage.file_name(self.url)} has {size} bytes where its "
                f"header needs {self.end} ({' x '.join(map(str, self.shape))} of {self.dtype.name}). "
                "Copy it again."
            )

    def read(self, key: Key) -> np.ndarray:
        if self.gzipped or not storage.is_local(self.url):
            return self._fetch(key)
        # Touching a mapped page beyond the end of a file kills the process.
        if (size := os.path.getsize(self.url)) < self.end:
            raise OSError(f"it is truncated, with {size} of {self.end} bytes")
        view = self._mapped()[key]
        if view.nbytes >= _SMALLEST_VIEW and not self._sparse(key):
            return view
        out = buffers.empty(view.shape, self.dtype)
        # Pages count as this process's memory until they are unmapped, so a narrow window goes in pieces.
        step = max(1, _PIECE // (view.strides[1] * view.shape[1]))
        for first in range(0, len(out), step):
            out[first : first + step] = self._mapped()[key][first : first + step]
        return out

    def _sparse(self, key: Key) -> bool:
        """Whether runs of wanted bytes are short and far apart."""
        cut = max(
            (axis for axis, part in enumerate(key) if 2 * (part.stop - part.start) < self.shape[axis]),
            default=0,
        )
        run = (key[cut].stop - key[cut].start) * math.prod(self.shape[cut + 1 :]) * self.dtype.itemsize
        return run < 1 << 17

    def _mapped(self) -> np.ndarray:
        return np.asarray(np.memmap(self.url, self.dtype, "r", self.offset, self.shape))

    def _fetch(self, key: Key) -> np.ndarray:
        """Read whole lines along the second axis, as one range of bytes for each step along the first."""
        # Leading axes of which one position is wanted, such as a date, only move the origin.
        several = [axis for axis, part in enumerate(key[:-2]) if part.stop - part.start > 1]
        lead = min(several, default=len(key) - 2)
        corner = [part.start if axis < lead else 0 for axis, part in enumerate(key)]
        origin = self.offset + int(np.ravel_multi_index(corner, self.shape)) * self.dtype.itemsize
        outer, inner, *rest = key[lead:]
        length, *tail = self.shape[lead + 1 :]
        line = math.prod(tail) * self.dtype.itemsize
        count = outer.stop - outer.start
        if 2 * (inner.stop - inner.start) >= length:
            starts = [outer.start * length * line]
            size = count * length * line
            held = inner
        else:
            starts = [(n * length + inner.start) * line for n in range(outer.start, outer.stop)]
            size = (inner.stop - inner.start) * line
            held = slice(None)
        out = buffers.empty((len(starts), size), np.uint8)
        self._fill(out, [origin + start for start in starts])
        values = out.view(self.dtype).reshape(count, -1, *tail)[(slice(None), held, *rest)]
        return values[(np.newaxis,) * lead]

    def _fill(self, out: np.ndarray, starts: list[int]) -> None:
        """Fill each row of `out` with the bytes from its start."""
        step = storage.LONGEST_REQUEST
        pieces = [row[first : first + step] for row in out for first in range(0, len(row), step)]
        offsets = [start + first for start in starts for first in range(0, out.shape[1], step)]
        spans = [(offset, offset + len(piece)) for offset, piece in zip(offsets, pieces, strict=True)]
        for piece, data in zip(pieces, self._bytes(spans), strict=True):
            if len(data) != len(piece):
                raise OSError(f"it is truncated: a read of {len(piece)} bytes gave {len(data)}")
            piece[:] = np.frombuffer(data, np.uint8)

    def _bytes(self, spans: list[tuple[int, int]]) -> Iterator[bytes]:
        if self.pinned and not self.gzipped:
            yield from (future.result() for future in storage.request_spans(self.pinned, spans))
            return
        with storage.open_binary(self.pinned or self.url) as file:
            stream = gzip.GzipFile(fileobj=file) if self.gzipped else file
            for start, stop in spans:
                stream.seek(start)
                yield stream.read(stop - start)
            if self.gzipped:
                stream.read(1)  # At the stream's end, this verifies its checksum.
