"""A remote store for zarr itself, read with this package's logins, retries and cache."""

from __future__ import annotations

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import zarr.storage
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype

from .. import storage
from .common import METADATA_FILES


class RemoteStore(zarr.storage.FsspecStore):
    """The store at `url`. Chunks are cached for one `opening` of it, and metadata never."""

    def __init__(self, url: str, opening: str) -> None:
        fs, path = storage.locate(url)
        super().__init__(AsyncFileSystemWrapper(fs, asynchronous=True), read_only=True, path=path)
        self.url = url
        self.opening = opening

    def with_read_only(self, read_only: bool = False) -> RemoteStore:
        return self

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        url = f"{self.url}/{key}"
        try:
            if key.rpartition("/")[2] in METADATA_FILES:
                data = await _metadata(url)
            else:
                data = await asyncio.wrap_future(request_chunk(url, self.opening, _span(byte_range)))
        except FileNotFoundError:
            return None
        return prototype.buffer.from_bytes(data)


async def _metadata(url: str) -> bytes:
    with storage.remembering():
        with suppress(OSError):  # `exists` tells a missing file from a failure
            await asyncio.wrap_future(storage.head(url))
        if not storage.exists(url):
            raise FileNotFoundError(url)
        return await asyncio.to_thread(storage.read_bytes, url)


def _span(request: ByteRequest | None) -> tuple[int, int | None]:
    if isinstance(request, RangeByteRequest):
        return request.start, request.end
    if isinstance(request, OffsetByteRequest):
        return request.offset, None
    if isinstance(request, SuffixByteRequest):
        return -request.suffix, None
    return 0, None


def request_chunk(url: str, opening: str, span: tuple[int, int | None] = (0, None)) -> Future[bytes]:
    """Begin to fetch a chunk or shard, or a span of one."""
    return storage.request_spans(storage.Pinned(url, opening=opening), [span])[0]


def store_at(url: str, opening: str) -> Any:
    """What zarr opens for a path or URL."""
    return RemoteStore(url, opening) if storage.is_remote(url) else url
