"""One layer of class codes, from a file, an xarray object or a NumPy array."""

from __future__ import annotations

import os
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..errors import LdtsaError, listing
from ..scene.arrays import legend_of, on_grid
from ..scene.conform import as_scene
from ..scene.grid import Grid
from ..scene.legend import Legend
from ..scene.spectral import nodata_of

LayerLike = str | os.PathLike | xr.DataArray | xr.Dataset | np.ndarray


class Layer(NamedTuple):
    """A (y, x) array of codes, the nodata value that it declares if any, and its legend if any."""

    array: xr.DataArray
    nodata: float | None
    legend: Legend | None


def as_layer(source: LayerLike, variable: str | None = None) -> Layer:
    """A label raster or class map, computing nothing."""
    if isinstance(source, str | os.PathLike):
        from ..io.scenes import open_layer

        source = open_layer(source, variable=variable)
    elif isinstance(source, xr.Dataset):
        source = source[variable or _only_layer(source)]
    elif not isinstance(source, xr.DataArray):
        source = _from_numpy(source)
    if source.dtype.kind not in "buif":
        raise LdtsaError(
            f"A raster of classes holds whole numbers, not {source.dtype}. Give each name a code."
        )
    array = source.rename(dim_0="y", dim_1="x") if source.dims == ("dim_0", "dim_1") else source
    if array.dims != ("y", "x"):
        array = as_scene(array)
        if array.sizes["band"] != 1:
            raise LdtsaError(f"Expected one layer of classes, found {array.sizes['band']} bands. Select one.")
        array = array.isel(band=0, drop=True)
    return Layer(array, nodata_of(source), legend_of(source))


def _only_layer(dataset: xr.Dataset) -> str:
    names = [str(name) for name, values in dataset.data_vars.items() if values.ndim >= 2]
    if "classes" not in names and len(names) != 1:
        raise LdtsaError(f'The Dataset has no variable "classes", only: {listing(names)}. Select one.')
    return "classes" if "classes" in names else names[0]


def _from_numpy(values: np.ndarray) -> xr.DataArray:
    if not isinstance(values, np.ndarray):
        raise LdtsaError(
            f"Expected classes as a path, an array or a GeoDataFrame, not {type(values).__name__}."
        )
    if values.ndim == 3 and 1 in values.shape:
        values = values.squeeze(values.shape.index(1))
    if values.ndim != 2:
        raise LdtsaError(f"Expected a 2-D array of classes, found shape {values.shape}.")
    if isinstance(values, np.ma.MaskedArray):
        return on_grid(
            np.ma.filled(values.astype(float), np.nan), Grid(*values.shape), attrs={"nodata": np.nan}
        )
    return on_grid(values, Grid(*values.shape))


def has_class(values: np.ndarray, nodata: float | None) -> np.ndarray:
    """Where values are neither NaN nor the nodata value, as their own type rounds it."""
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.isfinite(values) & (values != values.dtype.type(nodata))
    return np.ones(values.shape, bool) if nodata is None else values != nodata
