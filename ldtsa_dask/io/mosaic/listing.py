"""Find the files that paths, globs and folders stand for, and read their headers."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from ...errors import redact
from ...parallel.gather import each
from ...scene.axes import Variables
from ...scene.concurrency import map_reads
from ...scene.source import Source
from .. import storage
from ..readers.common import hash_of, is_store, natural
from ..readers.detect import open_dates
from .names import named_times

#: How a file was found.
Origin = Literal["named", "glob", "folder"]
CONTAINERS = (".nc", ".nc4", ".h5", ".he5", ".hdf5", ".zarr")
RASTERS = (".tif", ".tiff", ".jp2", ".img", ".hdr", *CONTAINERS)
_SIDECARS = (".xml", ".ovr", ".msk", ".aux", ".prj", ".tfw", ".wld", ".json", ".txt", ".sta", ".enp", ".md5")
_BATCH = 64


def expand(paths: Sequence[str | os.PathLike[str]]) -> dict[str, Origin]:
    """Every file that was named or lies in a glob or folder, sidecars too, in order and each once."""
    given = [storage.absolute(path) for path in paths]
    remote = not all(map(storage.is_local, given))
    files: dict[str, Origin] = {}
    for found in map_reads(partial(_expand, alone=len(given) == 1), given, remote):
        for url, origin in found.items():
            if url not in files or origin == "named":
                files[url] = origin
    return files


def rasters_among(urls: Iterable[str], origins: dict[str, Origin]) -> list[str]:
    """The files to open: all that were named, a glob's but for sidecars, and a folder's usual rasters."""
    kept = []
    for url in urls:
        origin = origins.get(url, "folder")
        name = storage.file_name(url).lower()
        if origin == "named" or name.endswith(RASTERS) or (origin == "glob" and not name.endswith(_SIDECARS)):
            kept.append(url)
    return kept


def none_found(paths: Iterable[Any]) -> FileNotFoundError:
    return FileNotFoundError(f"No scene files at {', '.join(redact(storage.absolute(p)) for p in paths)}")


def _expand(url: str, alone: bool) -> dict[str, Origin]:
    """The files that one path, glob or folder stands for, in natural order."""
    if url.startswith("http") or "::" in url:
        return {url: "named"}
    fs, path = storage.locate(url)
    scheme = "" if storage.is_local(url) else url[: url.index("://") + 3]
    found: dict[str, Origin] = {}
    if glob.has_magic(path) and not storage.retried(url, lambda: fs.exists(path)):
        matches = storage.retried(url, lambda: fs.glob(_pattern(fs, path), detail=True))
        for name, details in matches.items():
            if _is_hidden(name):
                continue
            if details["type"] == "directory" and not is_store(scheme + name):
                found |= dict.fromkeys(_walk(fs, name), "folder")
            else:
                found[name] = "glob"
    elif (alone or not path.lower().endswith(RASTERS)) and storage.retried(url, lambda: _is_folder(url)):
        found = dict.fromkeys(_walk(fs, path), "folder")
    else:
        return {url: "named"}
    if not found:
        raise none_found([url])
    return {scheme + name: found[name] for name in sorted(found, key=natural)}


def _is_hidden(name: str) -> bool:
    # Copying from macOS leaves a hidden "._" twin of each file.
    return os.path.basename(name).startswith(".")


def _pattern(fs: Any, path: str) -> str:
    """A glob in which a folder that exists stands for itself, though its name has brackets."""
    folder = path
    while glob.has_magic(folder) and (glob.has_magic(folder.replace("[", "")) or not fs.exists(folder)):
        folder = folder.rpartition("/")[0]
    return glob.escape(folder) + path.removeprefix(folder)


def _is_folder(url: str) -> bool:
    fs, path = storage.locate(url)
    return fs.isdir(path) and not is_store(url)


def _walk(fs: Any, path: str) -> list[str]:
    found = []
    for folder, folders, files in fs.walk(path):
        stores = [name for name in folders if name.lower().endswith(".zarr")]
        found += [f"{folder}/{name}" for name in files + stores if not _is_hidden(name)]
        folders[:] = [name for name in folders if not _is_hidden(name) and name not in stores]
    return found


def headers(urls: Sequence[str], variable: Variables, layer: bool = False) -> list[Source]:
    """A source for each date of each file. One without a date of its own takes that in its name."""
    batches = [urls[first : first + _BATCH] for first in range(0, len(urls), _BATCH)]
    read = partial(_open_batch, variable, layer)
    if len(batches) <= 1:
        files = read(urls)
    else:
        try:
            files = [dates for batch in each("headers", read, batches) for dates in batch]
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"{error}. Every worker must see the scene's files by these paths."
            ) from None
    for dates, time in zip(files, named_times(urls), strict=True):
        if len(dates) == 1 and dates[0].time is None:
            dates[0].time = time
    # A glob finds an ENVI file twice, by its header and by its data.
    files = list({dates[0].urls[0]: dates for dates in files}.values())
    return interned([source for dates in files for source in dates])


def _open_batch(variable: Variables, layer: bool, urls: Sequence[str]) -> list[list[Source]]:
    remote = not all(map(storage.is_local, urls))
    files = map_reads(lambda url: open_dates(url, variable, layer), urls, remote)
    interned([source for dates in files for source in dates])
    return files


def interned(sources: list[Source]) -> list[Source]:
    """Let equal bands and CRSs be one object, which is held, matched and pickled once."""
    bands: dict[str, Any] = {}
    systems: dict[str, Any] = {}
    distinct = {id(source.bands): source.bands for source in sources}
    same = {key: bands.setdefault(hash_of(found), found) for key, found in distinct.items()}
    for source in sources:
        source.bands = same.get(id(source.bands), source.bands)
        if crs := source.grid.crs:
            source.grid = replace(source.grid, crs=systems.setdefault(crs.wkt, crs))
    return sources
