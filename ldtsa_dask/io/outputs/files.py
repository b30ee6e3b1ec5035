"""File operations that mean the same on a disk and in a bucket, in few requests.

Names are taken literally. fsspec's own `rm`, `cat` and `mv` would read `map[1].zarr` as a pattern.
"""

from __future__ import annotations

import errno
import glob
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from ...errors import redact
from ..storage import is_local, locate, remote

Item = TypeVar("Item")
Result = TypeVar("Result")

#: How many requests to a bucket one thread keeps in flight.
REQUESTS = 16
#: The ending of a local file that is still being written.
UNFINISHED = ".partial"


def for_each(url: str, func: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[func(item) for item in items]`, several at once if `url` lies behind a network."""
    if is_local(url):
        return [func(item) for item in items]
    with ThreadPoolExecutor(REQUESTS) as pool:
        return list(pool.map(func, items))


def read(url: str) -> bytes:
    if is_local(url):
        return Path(url).read_bytes()
    if remote.is_remote(url):
        return remote.start(remote.fetch(url)).result().data  # one request, tried again if the server is busy
    fs, path = locate(url)
    return fs.cat_file(path)


def read_if_present(url: str) -> bytes | None:
    try:
        return read(url)
    except (FileNotFoundError, NotADirectoryError):
        return None


def download(url: str, path: Path) -> None:
    path.write_bytes(read(url))


def put(url: str, data: bytes | bytearray) -> None:
    """Write a file that appears whole or not at all."""
    folder = url.rpartition("/")[0]
    make_folder(folder)
    if not is_local(url):
        fs, path = locate(url)
        fs.pipe_file(path, bytes(data))
        return
    unfinished = Path(f"{url}.{uuid.uuid4().hex[:8]}{UNFINISHED}")
    try:
        unfinished.write_bytes(data)
        unfinished.replace(url)
    except BaseException:
        unfinished.unlink(missing_ok=True)
        raise


def put_all(folder: str, contents: Mapping[str, bytes]) -> None:
    for_each(folder, lambda name: put(f"{folder}/{name}", contents[name]), contents)


def make_folder(url: str) -> None:
    if is_local(url):
        os.makedirs(url or "/", exist_ok=True)
        return
    fs, path = locate(url)
    if not fs.async_impl:  # object stores have no folders, and asking for one would make a bucket
        fs.makedirs(path, exist_ok=True)


def entries(url: str) -> set[str] | None:
    """The names in a folder, or None if nothing is at `url`. Of a file, its own name."""
    fs, path = locate(url)
    parent, _, name = path.rpartition("/")
    if remote.is_s3(url) and parent:
        # One request, where `ls` of a missing folder would go on to list all of its parent.
        found = fs.find(parent, prefix=f"{name}/", maxdepth=1, withdirs=True)
        return {entry.removeprefix(path).strip("/") for entry in found} - {""} or None
    if not fs.exists(path):
        return None
    return {entry.rstrip("/").rpartition("/")[2] for entry in fs.ls(path, detail=False)}


def tree(folder: str, prefix: str = "") -> list[str]:
    """The relative names of all files under a folder that begin with `prefix`."""
    if is_local(folder):
        names = [os.path.join(parent, name) for parent, _, found in os.walk(folder) for name in found]
        path = folder
    else:
        fs, path = locate(folder)
        parent, _, name = path.rpartition("/")
        if remote.is_s3(folder) and parent:
            names = fs.find(parent, prefix=f"{name}/{prefix}")  # one request, even if there is nothing
        else:
            names = fs.find(path, prefix=prefix) if fs.async_impl else fs.find(path)
    return [name[len(path) + 1 :] for name in names if name.startswith(f"{path}/{prefix}")]


def delete(folder: str, names: Sequence[str]) -> None:
    """Delete those of some files in a folder that are there."""
    fs, path = locate(folder)
    paths = [f"{path}/{name}" for name in names]

    def delete_one(path: str) -> None:
        with suppress(FileNotFoundError):
            fs.rm_file(path)

    if paths and remote.is_s3(folder) and not any(map(glob.has_magic, paths)):
        fs.rm(paths)  # a thousand a request
    else:
        for_each(folder, delete_one, paths)


def delete_tree(url: str) -> None:
    """Delete a folder, if it is there."""
    if is_local(url):
        with suppress(FileNotFoundError):
            shutil.rmtree(url)
        return
    fs, path = locate(url)
    if fs.async_impl:
        delete(url, tree(url))
    elif fs.exists(path):
        fs.rm(path, recursive=True)


def rename(source: str, target: str) -> None:
    """Move a file over another."""
    if is_local(source):
        os.replace(source, target)
        return
    fs, path = locate(source)
    fs.cp_file(path, locate(target)[1])
    fs.rm_file(path)


def is_no_room(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def explaining_no_room(target: str) -> Iterator[None]:
    """Add the output's name and the remedy to the error of a full disk, quota or file size limit."""
    try:
        yield
    except OSError as error:
        if not is_no_room(error):
            raise
        raise OSError(
            f"Cannot write {redact(target)}: {error.strerror}. Any older result and the finished tiles are "
            "kept. Make room or raise the limit, and repeat the command."
        ) from error
