"""Many files as one scene: find them, read their headers, and tell bands from tiles."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from ...errors import LdtsaError, listing, redact
from ...parallel.gather import each
from ...scene.axes import Variables
from ...scene.source import Source
from .. import storage
from ..readers.common import hash_of, is_store, natural
from ..readers.detect import open_source
from ..readers.stack import stack
from .grid import Resolution, footprints
from .mosaic import mosaic

_BATCH = 64
_RASTERS = (".tif", ".tiff", ".jp2", ".img", ".hdr", ".nc", ".nc4", ".h5", ".he5", ".hdf5", ".zarr")
_SIDECARS = (".xml", ".ovr", ".msk", ".aux", ".prj", ".tfw", ".wld", ".json", ".txt", ".sta", ".enp", ".md5")
_NO_BAND = re.compile(r"(?<![a-z])(label\w*|class(es)?|truth|gt|train\w*|qa|scl|f?mask)(?![a-z])", re.I)


def open_files(
    paths: Sequence[str | os.PathLike[str]], variable: Variables, crs: Any, resolution: Resolution
) -> Source:
    """One source from files, globs and folders."""
    if not paths:
        raise LdtsaError("The list of scene files is empty.")
    given = [storage.absolute(path) for path in paths]
    urls = list(dict.fromkeys(url for path in given for url in _expand(path, alone=len(given) == 1)))
    sources = _headers(urls, variable)
    if len(sources) > 1 and all(len(source.bands) == 1 for source in sources):
        sources = _stacks(sources, chosen=set(urls) == set(given))
    if len(sources) == 1 and crs is None and resolution is None:
        return sources[0]
    return mosaic(sources, crs, resolution)


def _expand(url: str, alone: bool) -> list[str]:
    """The scene files that a path, glob or folder stands for, in natural order."""
    fs, path = storage.locate(url)
    if url.startswith("http") or "::" in url:
        return [url]
    if glob.has_magic(path) and not storage.retried(url, lambda: fs.exists(path)):
        found = [
            name
            for name in storage.retried(url, lambda: fs.glob(_pattern(fs, path)))
            if not name.lower().endswith(_SIDECARS)
        ]
    elif (alone or not path.lower().endswith(_RASTERS)) and storage.retried(url, lambda: _is_folder(url)):
        found = _walk(url)
    else:
        return [url]
    # Copying from macOS leaves a hidden "._" twin of each file.
    found = [name for name in found if not os.path.basename(name).startswith(".")]
    if not found:
        raise FileNotFoundError(f"No scene files at {redact(url)}")
    scheme = url[: url.index("://") + 3] if not storage.is_local(url) else ""
    return sorted((scheme + name for name in found), key=natural)


def _pattern(fs: Any, path: str) -> str:
    """A glob in which a folder that exists stands for itself, though its name has brackets."""
    folder = path
    while glob.has_magic(folder) and (glob.has_magic(folder.replace("[", "")) or not fs.exists(folder)):
        folder = folder.rpartition("/")[0]
    return glob.escape(folder) + path.removeprefix(folder)


def _is_folder(url: str) -> bool:
    fs, path = storage.locate(url)
    return fs.isdir(path) and not is_store(url)


def _walk(url: str) -> list[str]:
    fs, path = storage.locate(url)
    found = []
    for folder, folders, files in fs.walk(path):
        found += [f"{folder}/{name}" for name in files + folders if name.lower().endswith(_RASTERS)]
        folders[:] = [name for name in folders if not name.startswith(".") and not name.endswith(".zarr")]
    return found


def _headers(urls: list[str], variable: Variables) -> list[Source]:
    batches = [urls[first : first + _BATCH] for first in range(0, len(urls), _BATCH)]
    read = partial(_open_batch, variable)
    if len(batches) == 1:
        sources = read(urls)
    else:
        try:
            sources = _shared([source for batch in each("headers", read, batches) for source in batch])
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"{error}. Every worker must see the scene's files by these paths."
            ) from None
    # A glob finds an ENVI file twice, by its header and by its data.
    return list({source.urls[0]: source for source in sources}.values())


def _open_batch(variable: Variables, urls: list[str]) -> list[Source]:
    return _shared([open_source(url, variable) for url in urls])


def _shared(sources: list[Source]) -> list[Source]:
    """Let equal bands and CRSs be one object, which is held and pickled once."""
    bands: dict[str, Any] = {}
    systems: dict[str, Any] = {}
    digests = {id(source.bands): source.bands for source in sources}
    same = {key: bands.setdefault(hash_of(found), found) for key, found in digests.items()}
    for source in sources:
        source.bands = same[id(source.bands)]
        if crs := source.grid.crs:
            source.grid = replace(source.grid, crs=systems.setdefault(crs.wkt, crs))
    return sources


def _stacks(sources: list[Source], chosen: bool) -> list[Source]:
    """Single-band files as one stack for each footprint, or unchanged if they are tiles of one band."""
    groups: dict[Any, list[Source]] = {}
    # In one CRS, since tiles of different UTM zones often have the same bounds in numbers.
    boxes = footprints([source.grid for source in sources], sources[0].grid.crs)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    pixel = np.max(areas / [source.grid.height * source.grid.width for source in sources]) ** 0.5
    if np.ptp(boxes, axis=0).max() < 0.75 * pixel:
        groups[None] = sources  # Bands of other resolutions may differ by a part of a pixel.
    else:
        for source, box in zip(sources, np.round(boxes / pixel, 2), strict=True):
            groups.setdefault(tuple(box), []).append(source)
    shared = np.clip(boxes[:, 2:].min(axis=0) - boxes[:, :2].max(axis=0), 0, None).prod()
    sizes = {len(group) for group in groups.values()}
    if len(sizes) > 1 or (sizes == {1} and shared > 0.75 * areas.min()):
        odd = min(groups.values(), key=len)[0]
        other = next(group[0] for group in groups.values() if group[0] is not odd)
        raise LdtsaError(
            f"Single-band files are bands if they share a footprint and tiles if they lie apart, but "
            f"{_name(odd)} covers {_extent(odd)} and {_name(other)} covers {_extent(other)}. "
            "Name only the scene's bands, cropped to one extent."
        )
    return sources if sizes == {1} else [_stack(group, chosen) for group in groups.values()]


def _stack(parts: list[Source], chosen: bool) -> Source:
    names = _band_names([part.urls[0] for part in parts])
    if not chosen and (
        odd := [part for part, name in zip(parts, names, strict=True) if _NO_BAND.search(name)]
    ):
        raise LdtsaError(
            f"By name, {listing(map(_name, odd), 3)} holds labels or quality flags, yet would become a band. "
            "Narrow the pattern, or list the band files one by one."
        )
    described = [part.bands.labels[0] for part in parts if part.bands.named]
    if len(set(described)) == len(parts):
        names = list(map(str, described))
    finest = min((part.grid for part in parts), key=lambda grid: abs(grid.transform.determinant))
    return stack([part if part.grid == finest else mosaic([part], grid=finest) for part in parts], names)


def _band_names(urls: list[str]) -> list[str]:
    """What differs between the files' paths, in whole words: the same for another date or tile."""
    paths = [redact(url) for url in urls]
    stems = [os.path.splitext(os.path.basename(path))[0] for path in paths]
    words = [re.findall(r"[^\W_]+", text) for text in (stems if len(set(stems)) == len(urls) else paths)]
    start = _in_common(words)
    end = _in_common([found[start:][::-1] for found in words])
    return ["_".join(found[start : len(found) - end]) for found in words]


def _in_common(words: list[list[str]]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*words, strict=False))))


def _name(source: Source) -> str:
    return storage.file_name(source.urls[0])


def _extent(source: Source) -> str:
    return "({:.8g}, {:.8g}, {:.8g}, {:.8g})".format(*source.grid.bounds)
