"""What a store holds before its first tile: metadata and coordinates, as xarray encodes them."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ...errors import LdtsaError
from ...scene.arrays import grid_of, on_grid, with_coords_of
from ...scene.grid import Tiling
from ...scene.spectral import FILLS, nodata_of, storable
from .chunks import CODEC

_OF_CODES = (*FILLS, "flag_values", "flag_meanings", "flag_colors", "class_names", "unknown")
_PROVENANCE = ("ldtsa_model", "ldtsa_options")


def prepared(data: xr.DataArray | xr.Dataset) -> xr.Dataset:
    """The arrays to write, each with y and x last and with CF coordinates that survive the trip."""
    if isinstance(data, xr.DataArray):
        return xr.Dataset({data.name or "data": _prepared(data)}, attrs=_provenance([data]))
    if not isinstance(data, xr.Dataset) or not data:
        raise LdtsaError(
            f"Expected a DataArray or a Dataset with variables to write; found {type(data).__name__}."
        )
    arrays = {str(name): _prepared(array) for name, array in data.items() if array.ndim}
    return xr.Dataset(arrays, attrs=_provenance(arrays.values()) | data.attrs)


def _provenance(arrays: Iterable[xr.DataArray]) -> dict[str, str]:
    found = {}
    for array in arrays:
        found |= {key: array.attrs[key] for key in _PROVENANCE if key in array.attrs}
    return found


def _prepared(array: xr.DataArray) -> xr.DataArray:
    if not {"y", "x"} <= set(array.dims) or array.ndim > 3 or not array.size:
        raise LdtsaError(
            f"Cannot write an array of {dict(array.sizes)}; expected pixels along y and x, and at most one "
            "more dimension. Rename or select its dimensions."
        )
    if array.dtype.kind not in "biufc":
        raise LdtsaError(f"Cannot write pixels of type {array.dtype}; expected numbers. Convert them first.")
    array = array.transpose(..., "y", "x")
    lead = str(array.dims[0]) if array.ndim == 3 else None
    coords = {
        # Zarr 3 has a specification for strings of any length, but none for NumPy's fixed ones.
        name: (lead, coord.values.astype(object) if coord.dtype.kind == "U" else coord.values, coord.attrs)
        for name, coord in array.coords.items()
        if coord.dims == (lead,)
    }
    values = array.variable.to_base_variable().drop_encoding()
    result = on_grid(values, grid_of(array), lead, coords=coords, name=array.name)
    result = with_coords_of(result, array)
    # In the attributes, the grid mapping survives both `encoding=` and a plain `open_zarr`.
    result.attrs = array.attrs | {"grid_mapping": "spatial_ref"}
    result.attrs.pop("coordinates", None)
    if array.dtype == bool:
        # A comparison keeps the attributes of the map that it was made from, whose nodata would hide False.
        for stale in _OF_CODES:
            result.attrs.pop(stale, None)
    result.encoding = {}
    return result


def written_nodata(array: xr.DataArray) -> float | None:
    """The value that stands for nodata in the files of an array, if any. Floats always have one."""
    declared = nodata_of(array) if array.dtype.kind in "iuf" else None
    if declared is not None and np.isfinite(storable(declared, array.dtype)):
        return declared
    return np.nan if array.dtype.kind == "f" else None


def empty_store(data: xr.Dataset, tiling: Tiling, separator: str) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The root's zarr.json, which holds each array's too, and the chunks of the coordinates by their keys."""
    from zarr.codecs import BloscCodec
    from zarr.storage import MemoryStore

    template = data.copy()
    encoding = {}
    for name, array in data.items():
        template[name] = array.copy(data=da.empty(array.shape, dtype=array.dtype, chunks=-1))
        encoding[name] = {
            "chunks": (*array.shape[:-2], *tiling.size),
            "compressors": BloscCodec(cname=CODEC.cname, clevel=CODEC.clevel, shuffle="bitshuffle"),
            # `_FillValue` alone would leave unwritten chunks at 0, which may be a class.
            "fill_value": written_nodata(array) or 0,
        }
    contents: dict[str, Any] = {}
    with warnings.catch_warnings():
        # Plain xarray expects consolidated metadata, which zarr 3 warns is not yet in its specification.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        template.to_zarr(
            MemoryStore(contents), encoding=encoding, compute=False, zarr_format=3, consolidated=True
        )
    root = json.loads(contents["zarr.json"].to_bytes())
    for metadata in root["consolidated_metadata"]["metadata"].values():
        metadata["chunk_key_encoding"]["configuration"]["separator"] = separator
    chunks = {}
    for key, content in contents.items():
        if not key.endswith("zarr.json"):
            name, _, chunk = key.partition("/")
            chunks[f"{name}/{chunk.replace('/', separator)}"] = content.to_bytes()
    return root, chunks
