"""How a task's tiles reach a store. A tile is marked as finished only once all its chunks are there."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ...scene.grid import Tile
from ..storage import is_local
from . import files
from .chunks import StoredLayers
from .record import Record, line_of

#: In a bucket: the bytes that a task may have in flight, and the seconds of work that a kill may cost.
_BYTES_IN_FLIGHT = 32 << 20
_MARK_SECONDS = 3.0


@dataclass(frozen=True)
class StoreSink:
    """What workers need to know of a store."""

    arrays: Mapping[str, StoredLayers]
    record: Record

    @contextmanager
    def open(self) -> Iterator[TileWriter]:
        """A writer for one task. What it has marked is recorded even if the task fails."""
        if is_local(self.record.url):
            yield TileWriter(self)
            return
        with ThreadPoolExecutor(files.REQUESTS) as pool:
            writer = _Uploader(self, pool)
            try:
                yield writer
            finally:
                writer.close()


class TileWriter:
    """Writes each chunk and mark at once, which on a disk costs little."""

    def __init__(self, sink: StoreSink) -> None:
        self.arrays = sink.arrays
        self.record = sink.record
        self.marks = sink.record.new_list()

    def put(self, tile: Tile, blocks: Mapping[str, np.ndarray]) -> None:
        for name, block in blocks.items():
            array = self.arrays[name]
            data = array.encode(block)
            if data is not None:
                self._store(array.url(tile), data)

    def mark(self, tile: Tile, counts: Mapping[str, int]) -> None:
        self._note(line_of(tile, counts))

    def _store(self, url: str, data: bytes) -> None:
        self.record.require_current()
        files.put(url, data)

    def _note(self, line: bytes) -> None:
        self.record.require_current()
        with open(self.marks, "ab") as file:
            file.write(line)


class _Uploader(TileWriter):
    """Uploads chunks while the next tile is computed, and marks several tiles with one request."""

    def __init__(self, sink: StoreSink, pool: ThreadPoolExecutor) -> None:
        super().__init__(sink)
        self.pool = pool
        #: Requests with their sizes, oldest first. One that failed stays here, so that no mark can follow it.
        self.requests: deque[tuple[Future, int]] = deque()
        self.lines: list[bytes] = []
        self.marked_at = time.monotonic()
        self._check()

    def _check(self) -> None:
        self.current = self.pool.submit(self.record.require_current)
        self.checked_at = time.monotonic()

    def _send(self, url: str, data: bytes, after: Sequence[Future] = ()) -> None:
        if time.monotonic() - self.checked_at > _MARK_SECONDS:
            self._check()
        # The pool starts its jobs in order, so those waited for are already running.
        request = self.pool.submit(_put_after, [self.current, *after], url, data)
        self.requests.append((request, len(data)))

    def _store(self, url: str, data: bytes) -> None:
        while self.requests and (self.requests[0][0].done() or self._is_full(len(data))):
            self._await_oldest()
        self._send(url, data)

    def _is_full(self, more: int) -> bool:
        in_flight = sum(size for _, size in self.requests)
        return in_flight + more > _BYTES_IN_FLIGHT or len(self.requests) >= 4 * files.REQUESTS

    def _await_oldest(self) -> None:
        self.requests[0][0].result()
        self.requests.popleft()

    def _note(self, line: bytes) -> None:
        self.lines.append(line)
        if time.monotonic() - self.marked_at > _MARK_SECONDS:
            self._send_marks()

    def _send_marks(self) -> None:
        self._send(self.record.new_list(), b"".join(self.lines), [request for request, _ in self.requests])
        self.lines = []
        self.marked_at = time.monotonic()

    def close(self) -> None:
        if self.lines:
            self._send_marks()
        while self.requests:
            self._await_oldest()


def _put_after(earlier: Sequence[Future], url: str, data: bytes) -> None:
    for request in earlier:
        request.result()
    files.put(url, data)
