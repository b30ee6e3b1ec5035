"""Users' arrays as the Dataset that is written."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from ...errors import LdtsaError
from ...scene.arithmetic import is_untouched, without_stale
from ...scene.arrays import bands_of, grid_of, on_grid, with_coords_of
from ...scene.conform import in_memory
from ...scene.spectral import FILLS, PER_BAND, nodata_of, storable

_OF_CODES = (*FILLS, "flag_values", "flag_meanings", "flag_colors", "class_names", "unknown")
_OF_SCALE = (
    "scale_factor",
    "add_offset",
    "scales",
    "offsets",
    "reflectance_scale_factor",
    PER_BAND["scale_factor"],
    PER_BAND["add_offset"],
)
_PROVENANCE = ("ldtsa_model", "ldtsa_options")


def prepared(data: xr.DataArray | xr.Dataset) -> xr.Dataset:
    """The arrays to write, each with y and x last and with CF coordinates that survive the trip."""
    arrays = _arrays_of(data)
    for array in arrays.values():
        _require_raster(array)
    first = next(iter(arrays.values()))
    grid = grid_of(first)
    plane = on_grid(np.broadcast_to(np.uint8(0), grid.shape), grid)
    coords = dict(with_coords_of(plane, first).coords.variables)
    variables = {}
    attrs: dict[Any, Any] = {}
    for name, given in arrays.items():
        array = _after_arithmetic(given.transpose(..., "y", "x"))
        variables[name] = _variable(array)
        for label, coord in array.coords.items():
            if coord.ndim == 1 and coord.dims[0] not in ("y", "x"):
                coords[label] = xr.Variable(coord.dims, coord.values, coord.attrs)
        attrs |= {key: array.attrs[key] for key in _PROVENANCE if key in array.attrs}
    if isinstance(data, xr.Dataset):
        attrs |= data.attrs
    return xr.Dataset(variables, coords, attrs)


def _arrays_of(data: xr.DataArray | xr.Dataset) -> dict[str, xr.DataArray]:
    arrays = {}
    if isinstance(data, xr.DataArray):
        arrays = {data.name or "data": data}
    elif isinstance(data, xr.Dataset):
        arrays = {name: array for name, array in data.items() if array.ndim}
    if not arrays:
        raise LdtsaError(
            f"Expected a DataArray or a Dataset with variables to write; found {type(data).__name__}."
        )
    # A name becomes a folder.
    named = {str(name).replace("/", "_"): array for name, array in arrays.items()}
    if len(named) < len(arrays) or any(name.startswith((".", "zarr.")) for name in named):
        raise LdtsaError(f"Cannot name folders after the variables {list(arrays)}. Rename them.")
    return named


def _require_raster(array: xr.DataArray) -> None:
    if not {"y", "x"} <= set(array.dims) or array.ndim > 3 or not array.size:
        raise LdtsaError(
            f"Cannot write an array of {dict(array.sizes)}; expected pixels along y and x, and at most one "
            "more dimension. Rename or select its dimensions."
        )
    if array.dtype.kind not in "biufc":
        raise LdtsaError(f"Cannot write pixels of type {array.dtype}; expected numbers. Convert them first.")


def _after_arithmetic(array: xr.DataArray) -> xr.DataArray:
    """Without a scale that arithmetic has applied and xarray has kept, which a reader would apply again."""
    has_bands = array.ndim == 2 or array.dims[0] == "band"
    if not has_bands or array.dtype.kind not in "iuf" or is_untouched(array):
        return array
    if not array.chunks and not in_memory(array):
        return array  # xarray would have loaded it for any arithmetic
    bands = bands_of(array)
    if array.ndim == 2 and bands.scale[0] == 1 and bands.offset[0] == 0:
        return array  # a new axis would plan a task for every tile of a sparse map
    cube = array.variable if array.ndim == 3 else array.variable.set_dims(("band", "y", "x"))
    values, corrected = without_stale(cube, bands)
    if values is not cube:
        array = array.copy(data=values.data if array.ndim == 3 else values.data[0])
    if corrected is bands:
        return array
    stale = [*_OF_SCALE]
    if np.isnan(corrected.nodata).all():
        stale += [*FILLS, PER_BAND["_FillValue"]]
    array = array.drop_vars(stale, errors="ignore")
    array.attrs = {key: value for key, value in array.attrs.items() if key not in stale}
    return array


def _variable(array: xr.DataArray) -> xr.Variable:
    variable = array.variable.drop_encoding()
    stale = {"coordinates"}
    if array.dtype == bool:
        # A comparison keeps the attributes of the map that it was made from, whose nodata would hide False.
        stale.update(_OF_CODES)
    variable.attrs = {key: value for key, value in array.attrs.items() if key not in stale}
    variable.attrs["grid_mapping"] = "spatial_ref"
    if (
        array.dtype.kind in "iu"
        and "_FillValue" in array.encoding
        and (nodata := nodata_of(array)) is not None
    ):
        variable.attrs.setdefault("_FillValue", nodata)
    return variable


def written_nodata(array: xr.DataArray) -> float | None:
    """The value that stands for nodata in the files of an array, if any. Floats always have one."""
    declared = nodata_of(array) if array.dtype.kind in "iuf" else None
    if declared is not None and np.isfinite(storable(declared, array.dtype)):
        return declared
    return np.nan if array.dtype.kind == "f" else None
