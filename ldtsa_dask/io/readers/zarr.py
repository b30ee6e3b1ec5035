"""Zarr v2 and v3: groups with CF, GeoZarr or xarray metadata, and bare arrays."""

from __future__ import annotations

import base64
import math
import os
import uuid
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import xarray as xr
import zarr

from ...errors import LdtsaError, redact
from ...scene.axes import Variables
from ...scene.georeference import CRS_ATTRS, inherited
from ...scene.source import Source
from ...scene.spectral import fills_of
from .. import storage
from .arrays import ChunkedArray, Key, StoredArray
from .common import METADATA_FILES, is_store
from .container import Container, Contents, outline
from .zarr_chunks import direct
from .zarr_store import request_chunk, store_at

#: An array's chunks are all listed, up to this many on disk and in a bucket. About a second's work each.
_MOST_LISTED_ON_DISK = 100_000
_MOST_LISTED_REMOTELY = 10_000
#: Where they are not, this many are looked at to tell that it was rewritten.
_LOCAL_PROBES = 256
_REMOTE_PROBES = 6
#: The table of which chunks exist is sent to every worker.
_LARGEST_TABLE = 1 << 24
#: What is requested before it is known to be needed, to save a round trip.
_MOST_COORDINATE_CHUNKS = 64
_MOST_PROBED_AHEAD = 2

# A file manager's leftovers, or an output's unfinished variables, are no concern of a reader's.
warnings.filterwarnings("ignore", "Object at .* is not recognized")


@dataclass(frozen=True)
class ZarrArray(ChunkedArray):
    """An array read by zarr itself. It is opened for each read, so a missing store is an error, not fill."""

    url: str
    version: Any
    opening: str

    def read(self, key: Key) -> np.ndarray:
        store = store_at(self.url, self.opening)
        return np.asarray(zarr.open_array(store, mode="r", zarr_format=self.version)[key])


def open_zarr(url: str, variable: Variables = None, layer: bool = False) -> list[Source]:
    """A scene or layer of a store, or of one array within it, for each of its dates."""
    opening = uuid.uuid4().hex
    root = _open(url, opening)
    parent = url.rpartition("/")[0]
    if isinstance(root, zarr.Array) and is_store(parent):  # that is where its coordinates are
        variable = storage.file_name(url)
        url = parent
        root = _open(parent, opening)
    if root.attrs.get("ldtsa_status") == "incomplete":
        raise LdtsaError("It is an unfinished output. Repeat the command that wrote it to finish it.")
    if isinstance(root, zarr.Array):
        variable = ""
    nodes = {"": root} if isinstance(root, zarr.Array) else {"": root, **dict(root.members(max_depth=None))}
    arrays = {name: node for name, node in nodes.items() if isinstance(node, zarr.Array)}
    if not arrays and storage.is_web(url):
        raise LdtsaError(
            "Its arrays cannot be found, since a web server lists no folders. Add the array's name to the "
            "URL, or have the store's metadata consolidated with zarr.consolidate_metadata."
        )

    def location(name: str) -> str:
        return f"{url}/{name}".rstrip("/")

    def address(name: str) -> StoredArray:
        array = arrays[name]
        fast = None
        if storage.is_local(url) or storage.is_remote(url):
            fast = direct(location(name), array.metadata.to_dict(), array.dtype, opening)
        return fast or ZarrArray(array.chunks, location(name), array.metadata.zarr_format, opening)

    if storage.is_remote(url):
        for name, array in arrays.items():
            _request_if_coordinate(location(name), array, opening)
    rasters = [name for name in arrays if arrays[name].ndim > 1]
    if storage.is_web(url) and len(rasters) <= _MOST_PROBED_AHEAD:
        storage.ask_ahead(
            f"{location(name)}/{key}" for name in rasters for key in _probed_keys(url, arrays[name])
        )
    container = Container(
        url,
        {name: _outline(array, _inherited(nodes, name)) for name, array in arrays.items()},
        cache(lambda name: np.asarray(arrays[name][...])),
        address,
        {name: value for name, value in root.attrs.items() if not name.startswith(("spatial:", "proj:"))},
        lambda name: _contents(location(name), arrays[name]),
    )
    return container.dates(variable, layer)


def _open(url: str, opening: str) -> zarr.Array | zarr.Group:
    storage.ask_ahead(f"{url}/{name}" for name in METADATA_FILES)
    store = store_at(url, opening)
    try:
        return zarr.open_array(store, mode="r")
    except (zarr.errors.NodeNotFoundError, zarr.errors.NodeTypeValidationError):
        # Consolidated metadata may be stale, but a web server cannot list a group.
        return zarr.open_group(store, mode="r", use_consolidated=None if storage.is_web(url) else False)


def _request_if_coordinate(url: str, array: zarr.Array, opening: str) -> None:
    """Coordinates are loaded one after another, so they are all requested first."""
    if array.ndim == 1 and not array.shards and array.nchunks <= _MOST_COORDINATE_CHUNKS:
        for n in range(array.nchunks):
            request_chunk(f"{url}/{array.metadata.encode_chunk_key((n,))}", opening)


def _inherited(nodes: dict[str, Any], name: str) -> dict[str, Any]:
    """An array's attributes, with its group's place and the CRS of any group above."""
    attrs = dict(nodes[name].attrs)
    group = name
    own_group = True
    while group:
        group = group.rpartition("/")[0]
        stated = dict(nodes[group].attrs)
        # A pyramid's group states the place of each of its levels.
        pyramid = stated.get("multiscales")
        for level in pyramid.get("layout", ()) if isinstance(pyramid, dict) else ():
            if f"{name}/".startswith(f"{group}/{level.get('asset')}/".lstrip("/")):
                attrs = inherited(level, attrs)
        if not own_group:
            stated = {key: stated[key] for key in (*CRS_ATTRS, "spatial:registration") if key in stated}
        attrs = inherited(stated, attrs)
        own_group = False
    return attrs


def _outline(array: zarr.Array, attrs: dict[str, Any]) -> xr.Variable:
    dims = attrs.pop("_ARRAY_DIMENSIONS", None) or getattr(array.metadata, "dimension_names", None)
    if array.dtype.kind not in "biufc":
        return outline(array.shape, object, dims, attrs)
    if isinstance(text := attrs.get("_FillValue"), str) and len(text) == 12 and text.endswith("="):
        attrs["_FillValue"] = np.frombuffer(base64.b64decode(text), "<f8")[0]  # as xarray writes floats
    if isinstance(crs := attrs.pop("_CRS", None), dict):  # as GDAL writes it
        attrs["crs"] = crs.get("wkt") or crs.get("projjson") or crs.get("url")
    # In v2 the store's fill is the declared one. In v3 there always is one, and 0 says nothing.
    fill = array.metadata.fill_value
    if array.dtype.kind in "iuf" and not fills_of(attrs) and (fill or array.metadata.zarr_format == 2):
        attrs["_FillValue"] = fill
    return outline(array.shape, array.dtype, dims, attrs)


def _contents(url: str, array: zarr.Array) -> Contents:
    """Which files an array has, and a version that changes with any of them."""
    counts = _file_counts(array)
    described = (array.shape, str(array.dtype))
    most = _MOST_LISTED_ON_DISK if storage.is_local(url) else _MOST_LISTED_REMOTELY
    files = storage.list_files(url, most)
    if files is None:
        return Contents((described, _probes(url, array)))
    if not files:
        raise FileNotFoundError(redact(url))
    version = (described, storage.token(sorted(files.items())))
    if math.prod(counts) > _LARGEST_TABLE:
        return Contents(version)
    present = np.zeros(counts, bool)
    for key in files:
        parts = key.replace(".", "/").removeprefix("c/").split("/")
        if len(parts) == array.ndim and all(map(str.isdecimal, parts)):
            index = tuple(map(int, parts))
            with suppress(IndexError):  # a chunk from before the array was made smaller
                present[index] |= array.metadata.encode_chunk_key(index) == key
    fill = array.metadata.fill_value
    return Contents(
        version, present, array.shards or array.chunks, 0.0 if fill is None else float(np.real(fill))
    )


def _file_counts(array: zarr.Array) -> tuple[int, ...]:
    unit = array.shards or array.chunks
    return tuple(-(-size // step) for size, step in zip(array.shape, unit, strict=True))


def _probed_keys(url: str, array: zarr.Array) -> list[str]:
    """The metadata and some chunks, evenly spread."""
    counts = _file_counts(array)
    total = math.prod(counts)
    wanted = _LOCAL_PROBES if storage.is_local(url) else _REMOTE_PROBES
    places = np.linspace(0, total - 1, min(total, wanted)).astype(int)
    indexes = np.column_stack(np.unravel_index(places, counts)).tolist()
    keys = {array.metadata.encode_chunk_key(tuple(index)) for index in indexes}
    if storage.is_local(url):
        keys |= {key.rpartition("/")[0] for key in keys}  # a folder's time changes as its chunks are replaced
    return sorted({*keys, "zarr.json" if array.metadata.zarr_format == 3 else ".zarray"})


def _probes(url: str, array: zarr.Array) -> list[tuple[str, str]]:
    keys = _probed_keys(url, array)
    storage.ask_ahead(f"{url}/{key}" for key in keys)
    return [(key, storage.signature(f"{url}/{key}")) for key in keys if _is_there(f"{url}/{key}")]


def _is_there(url: str) -> bool:
    return os.path.exists(url) if storage.is_local(url) else storage.exists(url)
