"""What a store holds before its first tile: zarr v3 metadata in xarray's conventions, and the coordinates.

`to_zarr` would give the same, but with the libraries that it imports it takes longer than a small map.
"""

from __future__ import annotations

import base64
import json
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numcodecs import VLenUTF8

from ...errors import LdtsaError
from ...scene.grid import Tiling
from .chunks import CODEC
from .dataset import written_nodata


def empty_store(data: xr.Dataset, tiling: Tiling, separator: str) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The root's zarr.json, which holds each array's too, and the chunks of the coordinates by their keys."""
    arrays = {}
    chunks = {}
    for name, array in data.items():
        # `_FillValue` alone would leave unwritten chunks at 0, which may be a class.
        fill = written_nodata(array) or 0
        metadata = _array(array.variable, (*array.shape[:-2], *tiling.size), fill, separator)
        labels = sorted(str(coord) for coord in array.coords if coord not in array.dims)
        metadata["attributes"]["coordinates"] = " ".join(labels)
        arrays[str(name)] = metadata
    for name, coord in data.coords.items():
        variable = _storable(coord.variable)
        fill = np.nan if variable.dtype.kind == "f" else 0
        arrays[str(name)] = _array(variable, variable.shape, fill, separator)
        if variable.ndim:  # the value of the grid mapping, the only scalar, means nothing
            values = variable.values
            content = VLenUTF8().encode(values) if values.dtype == object else np.ascontiguousarray(values)
            chunks[f"{name}/c{separator}0"] = CODEC.encode(content)
    root = {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": _plain(data.attrs),
        # Plain xarray expects this, and it lets any reader open the store with one request.
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": arrays},
    }
    return root, chunks


def _storable(coord: xr.Variable) -> xr.Variable:
    """A coordinate as native numbers, or as strings of any length: zarr specifies no fixed ones."""
    coord = xr.coders.CFDatetimeCoder().encode(coord.to_base_variable())
    coord = xr.coders.CFTimedeltaCoder().encode(coord)
    values = coord.values
    if values.dtype.kind in "biufc":
        return coord.copy(data=values.astype(values.dtype.newbyteorder("=")))
    words = [word.decode() if isinstance(word, bytes) else str(word) for word in values]
    return xr.Variable(coord.dims, np.array(words, object), coord.attrs)


def _array(variable: xr.Variable, chunk: tuple[int, ...], fill: float, separator: str) -> dict[str, Any]:
    dtype = variable.dtype
    is_text = dtype.kind == "O"
    blosc = {
        "cname": CODEC.cname,
        "clevel": CODEC.clevel,
        "shuffle": "bitshuffle",
        "typesize": 1 if is_text else dtype.itemsize,
        "blocksize": 0,
    }
    if is_text:
        serializer = {"name": "vlen-utf8", "configuration": {}}
    else:
        serializer = {"name": "bytes", "configuration": {"endian": "little"}}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(variable.shape),
        "data_type": "string" if is_text else dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunk)}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": separator}},
        "fill_value": _fill_value(fill, dtype),
        "codecs": [serializer, {"name": "blosc", "configuration": blosc}],
        "attributes": _attributes(variable),
        "dimension_names": [str(dim) for dim in variable.dims],
    }


def _fill_value(fill: float, dtype: np.dtype) -> Any:
    if dtype.kind == "O":
        return ""
    if dtype.kind == "c":
        return [0.0, 0.0]
    return "NaN" if np.isnan(fill) else dtype.type(fill).item()


def _attributes(variable: xr.Variable) -> dict[str, Any]:
    attrs = _plain(variable.attrs)
    declared = attrs.pop("_FillValue", None)
    if variable.dtype.kind == "f":
        # As xarray writes it, since JSON has no NaN.
        number = struct.pack("<d", np.nan if declared is None else float(declared))
        attrs["_FillValue"] = base64.b64encode(number).decode()
    elif variable.dtype.kind in "iu" and declared is not None and np.isfinite(declared):
        attrs["_FillValue"] = int(declared)
    return attrs


def _plain(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """Attributes as JSON holds them."""
    plain = {}
    for name, value in attrs.items():
        try:
            plain[str(name)] = json.loads(json.dumps(value, default=lambda item: item.tolist()))
        except (AttributeError, TypeError):
            raise LdtsaError(
                f"Cannot write the attribute {name} of type {type(value).__name__}; expected text, numbers "
                "or lists of them. Convert or drop it."
            ) from None
    return plain
