"""Files wherever they are: whether they exist, whether they changed, and their bytes."""

from __future__ import annotations

import io
import os
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import IO, Any

import fsspec

from ...errors import redact
from . import remote
from .blocks import PagedFile, Pinned, pin
from .paths import Member, absolute, is_local, member_of
from .retries import Refused, retried

_VERSION_KEYS = ("size", "ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system of a path or URL, and the path within it."""
    if is_local(url):
        return fsspec.filesystem("file"), absolute(url)
    member = member_of(url)
    if member and remote.is_remote(member.archive):
        archive = open_binary(member.archive)  # with this package's logins, retries and cache
        return fsspec.filesystem(member.kind, fo=archive, skip_instance_cache=True), member.name
    return remote.file_system(url)


def exists(url: str) -> bool:
    """Whether a file is there. A server that fails to say is an error."""
    if is_local(url):
        return os.path.isfile(absolute(url))
    if member := member_of(url):
        return _member_details(member).get("type") == "file"
    if not remote.is_remote(url):
        fs, path = locate(url)
        return fs.isfile(path)
    try:
        remote.head(url, 1).result()
    except (FileNotFoundError, Refused):  # S3 refuses a missing object to whoever may not list its bucket
        return False
    return True


def details(url: str) -> dict[str, Any]:
    """The type, size and version of a file or folder. Raises FileNotFoundError if there is none."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if remote.is_remote(url):
            return _remote_details(url)
        member = member_of(url)
        if member and (found := _member_details(member)):
            return found
        fs, path = locate(url)
        return fs.info(os.path.realpath(path) if is_local(url) else path)
    raise FileNotFoundError(f"No such file: {redact(url)}")


def _member_details(member: Member) -> dict[str, Any]:
    return _members(member.kind, member.archive, signature(member.archive)).get(member.name, {})


@lru_cache(8)
def _members(kind: str, archive: str, version: str) -> dict[str, dict[str, Any]]:
    """An archive's table of contents. A tar file has to be read through for it."""
    return locate(f"{kind}://::{archive}")[0].find("", detail=True)


def _remote_details(url: str) -> dict[str, Any]:
    try:
        head = remote.head(url, 1).result()
    except FileNotFoundError:
        if remote.is_web(url):
            raise
        fs, path = locate(url)
        return fs.info(path)  # it may be a folder
    version = {"ETag": head.etag} if head.etag else {"last_modified": head.modified}
    return {"type": "file", "size": head.size} | version


def signature(url: str) -> str:
    """A file's size and its time of change or ETag; for a file in an archive, the archive's."""
    member = member_of(url)
    return signature(member.archive) if member else _version(details(url))


def _version(info: dict[str, Any]) -> str:
    return " ".join(str(info[key]) for key in _VERSION_KEYS if key in info)


def list_files(url: str, most: int | None = None) -> dict[str, str] | None:
    """The signature of each file under a folder, by its relative path.

    None if there are more than `most`, or if the folder cannot be listed.
    """
    if remote.is_web(url):
        return None

    def attempt() -> dict[str, str] | None:
        try:
            found = dict(islice(_walk(url), None if most is None else most + 1))
        except PermissionError:
            return None
        return found if most is None or len(found) <= most else None

    return retried(url, attempt)


def _walk(url: str) -> Iterator[tuple[str, str]]:
    if is_local(url):
        yield from _walk_disk(url, "")
        return
    fs, path = locate(url)
    if remote.is_s3(url):
        yield from _walk_bucket(fs, path)
        return
    for name, info in fs.find(path, detail=True).items():
        yield name.removeprefix(path).lstrip("/"), _version(info)


def _walk_disk(folder: str, prefix: str) -> Iterator[tuple[str, str]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                yield from _walk_disk(entry.path, f"{prefix}{entry.name}/")
            else:
                status = entry.stat()
                yield prefix + entry.name, f"{status.st_size} {status.st_mtime_ns}"


def _walk_bucket(fs: Any, path: str) -> Iterator[tuple[str, str]]:
    """Page by page, where fsspec's `find` could not stop early."""
    bucket, key, _ = fs.split_path(path)
    prefix = f"{key}/" if key else ""
    position: dict[str, str] = {}
    while True:
        page = fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **position, **fs.req_kw)
        for entry in page.get("Contents", ()):
            yield entry["Key"].removeprefix(prefix), f"{entry['Size']} {entry['ETag']}"
        if not page.get("IsTruncated"):
            return
        position = {"ContinuationToken": page["NextContinuationToken"]}


def open_binary(url: str | Pinned) -> IO[bytes]:
    """A seekable file that fetches little more than is read."""
    if isinstance(url, Pinned):
        return io.BufferedReader(PagedFile(url))
    if is_local(url):
        return open(url, "rb")
    if remote.is_remote(url):
        return open_binary(pin(url))
    fs, path = locate(url)
    file = fs.open(path, "rb", block_size=1 << 20, cache_type="blockcache")
    weakref.finalize(file, id, fs)  # holds on to the file system, which closes an archive as it goes
    return file


def read_bytes(url: str) -> bytes:
    """The whole of a small file."""
    with open_binary(url) as file:
        return file.read()
