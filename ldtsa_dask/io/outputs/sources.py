"""Tell whether the zarr stores that a run reads have changed since it began.

A job's name covers a single file whole, but not each of a large store's chunks. So a run notes a digest of
each store's listing. Where a listing would cost more than the job, or a web server offers none, it notes
the time, and only a resumed run pays for looking at every chunk.
"""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator, Sequence

from ..readers.common import is_store
from ..storage import file_name, is_local, locate, token
from . import files

#: How many files of a store are listed at a run's start: these, and some more for each tile of its job.
LISTED, LISTED_A_TILE = 10_000, 200
_SINGLE_FILE = re.compile(
    r"\.(tiff?|jp2|vrt|nc4?|h5|he5|hdf5?|hdr|img|dat|bil|bip|bsq|mat|np[yz]|xml|json)$", re.I
)


def state_of(urls: Sequence[str], tiles: int = 0) -> str:
    """One line of text for `have_changed`. It holds no URL, since those may hold passwords."""
    now = time.time()

    def state(url: str) -> str | float:
        listed = list_files(url, LISTED + LISTED_A_TILE * tiles)
        return now if listed is None else _digest(listed)

    stores = _possible_stores(urls)
    states = files.for_each(stores[0], state, stores) if stores else []
    return json.dumps(dict(zip(map(token, stores), states, strict=True)))


def have_changed(urls: Sequence[str], state: str) -> bool:
    earlier = json.loads(state)
    for url in _possible_stores(urls):
        noted = earlier.get(token(url))
        if isinstance(noted, str):
            if _digest(list_files(url) or {}) != noted:
                return True
        elif noted is None or any(when > noted for when in _times_of_change(url)):
            return True
    return False


def _digest(listed: dict[str, str]) -> str:
    return token(sorted(listed.items()))


def _possible_stores(urls: Sequence[str]) -> list[str]:
    """Without a request for each of a mosaic's files."""

    def is_possible(url: str) -> bool:
        if is_local(url):
            return os.path.isdir(url)
        return "::" not in url and not _SINGLE_FILE.search(file_name(url))

    return [url for url in dict.fromkeys(urls) if is_possible(url)]


def _times_of_change(url: str) -> Iterator[float]:
    if is_local(url):
        # Unlike the time of modification, copying an older chunk into place cannot turn this one back.
        for folder, _, names in os.walk(url, followlinks=True):
            yield os.stat(folder).st_ctime
            yield from (os.stat(os.path.join(folder, name)).st_ctime for name in names)
    elif not is_store(url):
        return


def list_files(url: str, most: int | None = None) -> dict[str, str] | None:
    if url.startswith("http"):
        return None
    fs, path = locate(url)
    found = fs.find(path, detail=True)
    return {name: f"{info['size']} {info.get('mtime') or info.get('ETag')}" for name, info in found.items()}
