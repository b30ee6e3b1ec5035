"""Requests to web servers and object stores. They run on fsspec's event loop, so any number overlap."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import fsspec
import fsspec.asyn
import fsspec.config

from ...errors import LdtsaError, ReadError, redact
from .paths import is_local
from .reply import Reply, range_header, size_in
from .retries import Backoff, note_host, status_of

#: The first request for a file asks for this many bytes, which hold most headers whole.
HEAD_BYTES = 64 << 10
_WEB = ("http", "https")
_S3 = ("s3", "s3a")
_S3_CONNECTIONS = 64

_heads: ContextVar[dict[str, Future[Reply]] | None] = ContextVar("heads", default=None)


def file_system(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system of a URL, set up for many requests at once, and the path within it."""
    # A cached listing would hide what workers and other programs have written since.
    options: dict[str, Any] = {"use_listings_cache": False}
    scheme = url.partition("://")[0]
    if scheme in _WEB:
        from .http import new_session

        options["get_client"] = new_session
    elif scheme in _S3:
        configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": _S3_CONNECTIONS} | configured
    try:
        return fsspec.core.url_to_fs(url, **options)
    except (ImportError, ValueError) as error:
        remedy = " Install ldtsa-dask[s3]." if scheme in _S3 and isinstance(error, ImportError) else ""
        raise LdtsaError(redact(f"Cannot open {url}: {error}{remedy}")) from None


def is_remote(url: str) -> bool:
    """Whether a URL names a file on a server that takes many requests at once."""
    if is_local(url) or "::" in url:
        return False
    return url.partition("://")[0] in _WEB + _S3 or file_system(url)[0].async_impl


def is_web(url: str) -> bool:
    """Whether a URL is served by plain HTTP, which has neither folders nor listings."""
    return url.partition("://")[0] in _WEB


def is_s3(url: str) -> bool:
    """Whether a URL names an object or folder in an S3 bucket."""
    return url.partition("://")[0] in _S3


def start(work: Coroutine[Any, Any, Any]) -> Future[Any]:
    """Begin a request without waiting for it."""
    return asyncio.run_coroutine_threadsafe(work, fsspec.asyn.get_loop())


def fetch(url: str, first: int = 0, stop: int | None = None) -> Coroutine[Any, Any, Reply]:
    """A request for the slice `first:stop` of a file. It raises FileNotFoundError, or else `ReadError`."""
    fs, path = file_system(url)  # here, since making a file system must not block the event loop
    return _fetch(url, fs, path, first, stop)


async def _fetch(url: str, fs: Any, path: str, first: int, stop: int | None) -> Reply:
    backoff = Backoff(url)
    while True:
        try:
            reply = await _get(url, fs, path, first, stop)
        except (LdtsaError, ReadError, MemoryError):
            raise
        except FileNotFoundError:
            break
        except Exception as error:  # Storage clients share no base class.
            await asyncio.sleep(backoff.wait_after(error))
        else:
            note_host(url)
            return reply
    raise FileNotFoundError(f"No such file: {redact(url)}")


async def _get(url: str, fs: Any, path: str, first: int, stop: int | None) -> Reply:
    # fsspec names the coroutine behind each of its methods with a leading underscore.
    if is_web(url):
        from .http import get

        return await get(fs, path, first, stop)
    if is_s3(url):
        return await _get_object(fs, path, first, stop)
    return Reply(await fs._cat_file(path, start=first, end=stop), None)


async def _get_object(fs: Any, path: str, first: int, stop: int | None) -> Reply:
    """s3fs's `cat_file` would drop the object's size and ETag, and ask for them in a request of its own."""
    bucket, key, version = fs.split_path(path)
    if not key:
        raise FileNotFoundError(path)
    optional = {"Range": range_header(first, stop), "VersionId": version}
    given = {name: value for name, value in optional.items() if value}
    try:
        answer = await fs._call_s3("get_object", Bucket=bucket, Key=key, **given, **fs.req_kw)
    except OSError as error:
        if status_of(error) == 416:  # the object ends before the range
            return Reply(b"", None if first > 0 else 0)
        raise
    try:
        data = await answer["Body"].read()
    finally:
        answer["Body"].close()
    return Reply(data, size_in(answer.get("ContentRange")) or len(data), answer.get("ETag"))


@contextmanager
def remembering() -> Iterator[None]:
    """Within this, one request for each file answers whether it exists, its size, version and header."""
    if _heads.get() is not None:
        yield
        return
    heads: dict[str, Future[Reply]] = {}
    previous = _heads.set(heads)
    try:
        yield
    finally:
        _heads.reset(previous)
        for future in list(heads.values()):
            future.cancel()


def head(url: str, length: int = HEAD_BYTES) -> Future[Reply]:
    """A request for the first `length` bytes of a file, or within `remembering` for `HEAD_BYTES`."""
    heads = _heads.get()
    if heads is None:
        return start(_head(url, *file_system(url), length))
    if url not in heads:
        heads[url] = start(_head(url, *file_system(url), HEAD_BYTES))
    return heads[url]


async def _head(url: str, fs: Any, path: str, length: int) -> Reply:
    reply = await _fetch(url, fs, path, 0, length)
    if reply.size is not None:
        return reply
    info = await fs._info(path)
    version = next((info[key] for key in ("ETag", "etag", "generation", "mtime") if key in info), None)
    return reply._replace(size=info["size"], etag=version and str(version))


def ask_ahead(urls: Iterable[str]) -> None:
    """Within `remembering`, request the heads of remote files now, so that they share one round trip."""
    if _heads.get() is not None:
        for url in filter(is_remote, urls):
            head(url)
