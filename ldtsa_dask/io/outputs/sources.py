"""Tell whether the zarr stores that a run reads have changed since it began.

A job's name covers a single file whole, but not each of a large store's chunks. So a run notes a digest of
each store's listing. Where a listing would cost more than the job, or a web server offers none, it notes
the time, and only a resumed run pays for looking at every chunk.
"""

from __future__ import annotations

import itertools
import json
import math
import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import partial

from fsspec import AbstractFileSystem

from ..readers.common import is_store
from ..storage import file_name, is_local, list_files, locate, remote, token
from . import files

#: How many files of a store are listed at a run's start: these, and some more for each tile of its job.
LISTED = 10_000
LISTED_A_TILE = 200
#: Where the clients of S3, Azure and the others give a file's time.
_TIME_KEYS = ("LastModified", "last_modified", "mtime", "created")
_SINGLE_FILE = re.compile(
    r"\.(tiff?|jp2|vrt|nc4?|h5|he5|hdf5?|hdr|img|dat|bil|bip|bsq|mat|np[yz]|xml|json)$", re.I
)


class Sources:
    """The zarr stores among some inputs. `opened_with` are the file systems of those that a user opened."""

    def __init__(
        self, urls: Sequence[str], opened_with: Mapping[str, AbstractFileSystem] | None = None
    ) -> None:
        self.opened_with = opened_with or {}
        # One bucket may go by several protocols, as gs:// and gcs:// do.
        paths = {url.partition("://")[2] for url in self.opened_with}
        others = [url for url in urls if url.partition("://")[2] not in paths and _may_be_store(url)]
        self.stores = list(dict.fromkeys([*self.opened_with, *others]))

    def state(self, tiles: int = 0) -> str:
        """One line of text for `have_changed`. It holds no URL, since those may hold passwords."""
        now = time.time()

        def state_of(url: str) -> str | float:
            listed = None if url in self.opened_with else list_files(url, LISTED + LISTED_A_TILE * tiles)
            return now if listed is None else _digest(listed)

        states = files.for_each(self.stores[0], state_of, self.stores) if self.stores else []
        return json.dumps(dict(zip(map(token, self.stores), states, strict=True)))

    def have_changed(self, state: str) -> bool:
        earlier = json.loads(state)
        return any(self._has_changed(url, earlier.get(token(url))) for url in self.stores)

    def _has_changed(self, url: str, noted: str | float | None) -> bool:
        if noted is None:
            return True
        if isinstance(noted, str):
            return _digest(list_files(url) or {}) != noted
        return any(_may_be_after(when, noted) for when in self._times_of_change(url))

    def _times_of_change(self, url: str) -> Iterable[float]:
        if is_local(url):
            return _times_on_disk(url)
        if url in self.opened_with:
            return _times_in_bucket(self.opened_with[url], url)
        if not is_store(url):
            return ()
        if remote.is_web(url):
            return files.for_each(url, partial(_time_on_web, url), _chunk_keys(url))
        return _times_in_bucket(*locate(url))


def _may_be_after(when: float, start: float) -> bool:
    """Servers and some file systems cut their times to whole seconds."""
    return when > start or when == math.floor(start)


def _digest(listed: dict[str, str]) -> str:
    return token(sorted(listed.items()))


def _may_be_store(url: str) -> bool:
    """Told without a request for each of a mosaic's files."""
    if is_local(url):
        return os.path.isdir(url)
    return "::" not in url and not _SINGLE_FILE.search(file_name(url))


def _times_on_disk(store: str) -> Iterator[float]:
    """Unlike the time of modification, these are not turned back by copying an older chunk into place."""
    for folder, _, names in os.walk(store, followlinks=True):
        yield os.stat(folder).st_ctime
        for name in names:
            yield os.stat(os.path.join(folder, name)).st_ctime


def _times_in_bucket(fs: AbstractFileSystem, path: str) -> Iterator[float]:
    for info in fs.find(path, detail=True).values():
        when = next((info[key] for key in _TIME_KEYS if key in info), math.inf)
        yield when.timestamp() if isinstance(when, datetime) else when


def _chunk_keys(url: str) -> Iterator[str]:
    """Every key that a chunk of the store may have."""
    import zarr

    from ..readers.zarr_store import store_at

    root = zarr.open(store_at(url, uuid.uuid4().hex), mode="r")
    members = root.members(max_depth=None) if isinstance(root, zarr.Group) else [("", root)]
    for name, array in members:
        if isinstance(array, zarr.Array):
            steps = zip(array.shape, array.shards or array.chunks, strict=True)
            for index in itertools.product(*(range(-(-length // step)) for length, step in steps)):
                yield f"{name}/{array.metadata.encode_chunk_key(index)}".lstrip("/")


def _time_on_web(url: str, key: str) -> float:
    """A server that does not say when a chunk changed gives no reason to trust it."""
    try:
        modified = remote.start(remote.fetch(f"{url}/{key}", 0, 1)).result().modified
    except FileNotFoundError:
        return 0
    return parsedate_to_datetime(modified).timestamp() if modified else math.inf
