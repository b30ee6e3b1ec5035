"""Blocks of remote files: neighbours share a request, and a process fetches none twice while it has room."""

from __future__ import annotations

import asyncio
import io
import threading
import uuid
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import cachetools

from ...errors import ReadError, redact
from ...scene.concurrency import FETCH_CACHE_BYTES
from . import remote
from .reply import Reply
from .retries import note_host

#: The slice `start:stop` of a file. (0, None) is all of it, and (-n, None) its last n bytes.
Span = tuple[int, int | None]

#: Fetching a gap of this many bytes costs less than another request.
_GAP = 32 << 10
#: Longer requests would leave connections idle, since an object store limits the rate of each.
LONGEST_REQUEST = 8 << 20
_PAGE = remote.HEAD_BYTES
_ENTRY_BYTES = 512


@dataclass(frozen=True)
class Pinned:
    """One version of a remote file. Cached blocks belong to a version, and are never those of another.

    Attributes
    ----------
    opening : stands for the version where the server tells none, and is new each time a file is opened.
    """

    url: str
    size: int | None = None
    etag: str | None = None
    modified: str | None = None
    opening: str | None = None

    def check(self, reply: Reply) -> None:
        """Refuse bytes of another version, which the header that was read does not describe."""
        resized = None not in (self.size, reply.size) and reply.size != self.size
        retagged = None not in (self.etag, reply.etag) and reply.etag != self.etag
        # Mirrors behind one address give one file different ETags, but the same date.
        same_date = self.modified is not None and reply.modified == self.modified
        if resized or (retagged and not same_date):
            raise ReadError(f"Cannot read {redact(self.url)}: it was replaced after it was opened")


def pin(url: str) -> Pinned:
    """A remote file as it is now."""
    head = remote.head(url).result()
    file = Pinned(url, head.size, head.etag, head.modified, None if head.etag else uuid.uuid4().hex)
    _keep(file, (0, len(head.data)), head.data)
    return file


_lock = threading.RLock()
_cache: cachetools.LRUCache[tuple[Pinned, Span], bytes] = cachetools.LRUCache(
    FETCH_CACHE_BYTES, lambda data: len(data) + _ENTRY_BYTES
)
_pending: dict[tuple[Pinned, Span], Future[bytes]] = {}


def forget() -> None:
    """Empty this process's cache."""
    with _lock:
        _cache.clear()


def _keep(file: Pinned, span: Span, data: bytes) -> None:
    if len(data) <= FETCH_CACHE_BYTES // 2:
        with _lock:
            _cache[file, span] = data


def request_spans(file: Pinned, spans: Sequence[Span]) -> list[Future[bytes]]:
    """The bytes of each span, all requested at once. A span past the file's end comes back short."""
    note_host(file.url)
    remote.file_system(file.url)  # If this fails, no span is left pending for ever.
    futures: dict[Span, Future[bytes]] = {}
    missing: list[Span] = []
    with _lock:
        for span in dict.fromkeys(spans):
            if (file, span) in _pending:
                futures[span] = _pending[file, span]
                continue
            futures[span] = Future()
            if (file, span) in _cache:
                futures[span].set_result(_cache[file, span])
            else:
                futures[span].set_running_or_notify_cancel()  # others may wait for it, so none can cancel it
                _pending[file, span] = futures[span]
                missing.append(span)
        for run in _runs(missing):
            remote.start(_deliver(file, run, _request(file, run)))
    return [futures[span] for span in spans]


def _runs(spans: list[Span]) -> list[list[Span]]:
    """Spans in groups that are worth one request each."""
    runs: list[list[Span]] = [[span] for span in spans if span[1] is None]
    first = end = None
    for start, stop in sorted((start, stop) for start, stop in spans if stop is not None):
        if first is None or end is None or start > end + _GAP or stop > first + LONGEST_REQUEST:
            runs.append([])
            first = end = start
        runs[-1].append((start, stop))
        end = max(end, stop)
    return runs


def _request(file: Pinned, run: list[Span]) -> Coroutine[Any, Any, Reply]:
    stop = max((stop for _, stop in run if stop is not None), default=None)
    return remote.fetch(file.url, run[0][0], stop)


async def _deliver(file: Pinned, run: list[Span], request: Coroutine[Any, Any, Reply]) -> None:
    try:
        reply = await request
        file.check(reply)
    except (Exception, asyncio.CancelledError) as error:
        with _lock:
            for span in run:
                _pending.pop((file, span)).set_exception(error)
        return
    first = run[0][0]
    for start, stop in run:
        # A copy, since a view would keep its neighbours in memory after the cache has dropped them.
        data = reply.data if stop is None else reply.data[start - first : stop - first]
        with _lock:
            _keep(file, (start, stop), data)
            _pending.pop((file, (start, stop))).set_result(data)


class PagedFile(io.RawIOBase):
    """A remote file for libraries that seek and read. It fetches `ahead` while reads follow one another.

    Attributes
    ----------
    pages : if `recording`, each page that was read, by its offset.
    """

    def __init__(self, file: Pinned, recording: bool = False, ahead: bool = True) -> None:
        self.file = file
        self.size = file.size or 0
        self.recording = recording
        self.ahead = ahead
        self.pages: dict[int, bytes] = {}
        self._position = 0
        self._run_start = 0
        self._last_stop = 0
        self._requested_to = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}[whence]
        if origin + offset < 0:
            raise OSError("a seek before the start of the file")
        self._position = origin + offset
        return self._position

    def readall(self) -> bytes:
        return self.read(max(0, self.size - self._position)) or b""

    def readinto(self, buffer: Any) -> int:
        out = memoryview(buffer).cast("B")
        start = self._position
        stop = min(start + len(out), self.size)
        if stop <= start:
            return 0
        spans = self._pages(start, stop)
        futures = request_spans(self.file, spans + self._ahead(start, stop))
        for (first, last), future in zip(spans, futures, strict=False):
            page = future.result()
            if len(page) != last - first:
                raise OSError(f"it is truncated: a read of {last - first} bytes gave {len(page)}")
            if self.recording:
                self.pages[first] = page
            low = max(first, start)
            high = min(last, stop)
            out[low - start : high - start] = memoryview(page)[low - first : high - first]
        self._position = stop
        return stop - start

    def load(self, spans: Sequence[tuple[int, int]]) -> None:
        """Bring some spans into the cache, all at once."""
        pages = [page for start, stop in spans for page in self._pages(start, stop)]
        for future in request_spans(self.file, pages):
            future.result()

    def _pages(self, start: int, stop: int) -> list[Any]:
        offsets = range(start - start % _PAGE, min(stop, self.size), _PAGE)
        return [(offset, min(offset + _PAGE, self.size)) for offset in offsets]

    def _ahead(self, start: int, stop: int) -> list[Span]:
        """Pages to request early: more, the longer that each read has begun where the last one ended."""
        if start != self._last_stop:
            self._run_start = self._requested_to = start
        self._last_stop = stop
        run = start - self._run_start
        lead = min(4 * run, 2 * LONGEST_REQUEST)
        if not self.ahead or run < _PAGE or self._requested_to > stop + lead // 2:
            return []
        first = max(stop, self._requested_to)
        self._requested_to = stop + lead
        return self._pages(first, self._requested_to)
