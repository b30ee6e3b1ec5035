"""Zarr v2 and v3: groups with CF or xarray metadata, and bare arrays."""

from __future__ import annotations

import base64
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
import zarr

from ...errors import LdtsaError
from ...scene.axes import Variables
from ...scene.source import Source
from ...scene.spectral import fills_of
from .. import storage
from .common import is_store
from .container import ChunkedArray, Container, Key, StoredArray, outline
from .zarr_chunks import direct

#: How many of a store's chunks are looked at to tell that it was rewritten.
_LOCAL_PROBES, _REMOTE_PROBES = 256, 6


@dataclass(frozen=True)
class ZarrArray(ChunkedArray):
    """An array read by zarr itself. It is opened for each read, so a missing store is an error, not fill."""

    url: str
    version: Any

    def read(self, key: Key) -> np.ndarray:
        return np.asarray(zarr.open_array(self.url, mode="r", zarr_format=self.version)[key])


def open_zarr(url: str, variable: Variables = None, layer: bool = False) -> Source:
    """A scene or layer of a store, or of one array within it."""
    inner = _open(url)
    if isinstance(inner, zarr.Array) and is_store(parent := url.rpartition("/")[0]):
        url, variable, inner = parent, storage.file_name(url), _open(parent)  # where its coordinates are
    if inner.attrs.get("ldtsa_status") == "incomplete":
        raise LdtsaError("It is an unfinished output. Repeat the command that wrote it to finish it.")
    if isinstance(inner, zarr.Array):
        arrays, variable = {"": inner}, ""
    else:
        members = inner.members(max_depth=None)
        arrays = {name: member for name, member in members if isinstance(member, zarr.Array)}

    def location(name: str) -> str:
        return f"{url}/{name}".rstrip("/")

    def address(name: str) -> StoredArray:
        array = arrays[name]
        fast = (
            direct(location(name), array.metadata.to_dict(), array.dtype) if storage.is_local(url) else None
        )
        return fast or ZarrArray(array.chunks, location(name), array.metadata.zarr_format)

    return Container(
        url,
        {name: _outline(array) for name, array in arrays.items()},
        lambda name: np.asarray(arrays[name][...]),
        address,
        dict(inner.attrs),
        lambda name: _version(location(name), arrays[name]),
    ).source(variable, layer)


def _open(url: str) -> zarr.Array | zarr.Group:
    try:
        return zarr.open_array(url, mode="r")
    except (zarr.errors.NodeNotFoundError, zarr.errors.NodeTypeValidationError):
        # Consolidated metadata may be stale, but a web server cannot list a group.
        return zarr.open_group(url, mode="r", use_consolidated=None if url.startswith("http") else False)


def _outline(array: zarr.Array) -> xr.Variable:
    attrs: dict[str, Any] = dict(array.attrs)
    dims = attrs.pop("_ARRAY_DIMENSIONS", None) or getattr(array.metadata, "dimension_names", None)
    if array.dtype.kind not in "biufc":
        return outline(array.shape, object, dims, attrs)
    if isinstance(text := attrs.get("_FillValue"), str) and len(text) == 12 and text.endswith("="):
        attrs["_FillValue"] = np.frombuffer(base64.b64decode(text), "<f8")[0]  # as xarray writes floats
    if isinstance(crs := attrs.pop("_CRS", None), dict):  # as GDAL writes it
        attrs["crs"] = crs.get("wkt")
    # In v2 the store's fill is the declared one. In v3 there always is one, and 0 says nothing.
    fill = array.metadata.fill_value
    if array.dtype.kind in "iuf" and not fills_of(attrs) and (fill or array.metadata.zarr_format == 2):
        attrs["_FillValue"] = fill
    return outline(array.shape, array.dtype, dims, attrs)


def _version(url: str, array: zarr.Array) -> list[object]:
    """The metadata's signature and those of some chunks, evenly spread, and locally of their folders."""
    counts = [-(-size // step) for size, step in zip(array.shape, array.shards or array.chunks, strict=True)]
    total, local = int(np.prod(counts)), storage.is_local(url)
    places = np.linspace(0, total - 1, min(total, _LOCAL_PROBES if local else _REMOTE_PROBES)).astype(int)
    keys = {array.metadata.encode_chunk_key(tuple(map(int, np.unravel_index(n, counts)))) for n in places}
    if local:
        keys |= {os.path.dirname(key) for key in keys}
    found: list[object] = [array.shape, str(array.dtype)]
    for key in sorted({*keys, "zarr.json" if array.metadata.zarr_format == 3 else ".zarray"}):
        with suppress(FileNotFoundError):
            found.append((key, storage.signature(f"{url}/{key}")))
    return found
