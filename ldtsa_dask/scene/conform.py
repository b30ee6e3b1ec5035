"""Turn any xarray object that holds a scene into the one form that the rest of the package takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..errors import LdtsaError
from .arrays import grid_of, scene_array, with_coords_of
from .axes import Axes, Variables, axes_of, choose
from .bands import Bands
from .georeference import PLACING
from .spectral import DESCRIBING, WAVELENGTH, bands_of, fills_of, storable


def as_scene(scene: xr.DataArray | xr.Dataset, variable: Variables = None) -> xr.DataArray:
    """The scene as (band, y, x), computing nothing. One already in that form keeps its Dask array."""
    if isinstance(scene, xr.Dataset):
        return _from_dataset(scene, variable)
    if not isinstance(scene, xr.DataArray):
        raise LdtsaError(
            f"A scene is an xarray DataArray or Dataset, not {type(scene).__name__}. Open files with "
            "open_scene, and wrap an array as xarray.DataArray(cube, dims=('y', 'x', 'band'))."
        )
    axes, dtype = axes_of(scene), working_dtype(scene.dtype, scene.attrs)
    fills = declared_fills(scene.attrs, scene.dtype)
    if scene.dims != tuple(axes) or dtype != scene.dtype or len(fills) > 1:
        scene = _lazy(scene, axes)
    scene = renamed(scene, axes)
    values = scene.variable
    for other in fills[1:]:
        values = values.where(values != other, fills[0])
    if dtype != scene.dtype:
        values = values.astype(dtype)
    result = scene_array(values, grid_of(scene), working_bands(scene), other_attrs(scene.attrs))
    result = with_coords_of(result, scene)
    if "source" in scene.encoding:
        result.encoding["source"] = scene.encoding["source"]
    if stored := scene.encoding.get("preferred_chunks"):
        result.encoding["preferred_chunks"] = {"y": stored.get(axes.y, 1), "x": stored.get(axes.x, 1)}
    return result


def in_memory(array: xr.DataArray) -> bool:
    """Whether an array without Dask chunks holds its values, and does not index a file. Reads no pixel."""
    nothing = array.variable[(slice(0, 0),) * array.ndim]
    try:
        owner = nothing.values.base
    except Exception:  # some backends fail on an empty selection; NumPy never does
        return False
    return isinstance(owner, np.ndarray) and owner.size > 0


def _lazy(array: xr.DataArray, axes: Axes) -> xr.DataArray:
    # xarray loads a file that it indexes lazily as soon as it is cast, stacked or given a new axis.
    if array.chunks or in_memory(array):
        return array
    return array.chunk({dim: "auto" if dim in (axes.y, axes.x) else -1 for dim in array.dims})


def renamed(array: xr.DataArray, axes: Axes) -> xr.DataArray:
    """The array with dimensions (band, y, x) and no others."""
    if array.dims == ("band", "y", "x"):
        return array
    encoding = array.encoding
    array = array.isel({dim: 0 for dim in array.dims if dim not in axes})
    names = {dim: role for role, dim in axes._asdict().items() if dim not in (None, role)}
    array = array.drop_vars([role for role in names.values() if role in array.coords])
    if axes.band in array.indexes and array.indexes[axes.band].nlevels > 1:
        joined = [" ".join(map(str, parts)) for parts in array.indexes[axes.band]]
        array = array.reset_index(axes.band, drop=True).assign_coords({axes.band: joined})
    if axes.band in array.coords and WAVELENGTH.fullmatch(str(axes.band)):
        spectrum = array[axes.band].variable.to_base_variable()
        array = (
            array.drop_vars([axes.band])
            .rename(names)
            .assign_coords(wavelength=("band", spectrum.values, spectrum.attrs))
        )
    else:
        array = array.rename(names)
    if str(axes.x).lower() in ("lon", "long", "longitude") and "x" in array.coords:
        array = array.assign_coords(x=array["x"].assign_attrs(units="degrees_east"))
    array = (array if "band" in array.dims else array.expand_dims("band")).transpose("band", "y", "x")
    array.encoding = encoding
    return array


def working_dtype(stored: np.dtype, attrs: dict[Any, Any] | None = None) -> np.dtype:
    """The native dtype that the kernel takes for a stored one."""
    if stored.kind not in "biuf":
        raise LdtsaError(
            f"The values are {stored}; expected real numbers."
            + (" Take their amplitude first." if stored.kind == "c" else "")
        )
    if stored.kind == "f":
        return np.dtype(np.float32 if stored.itemsize <= 4 else np.float64)
    # netCDF 3 has no unsigned types, and marks them with an attribute.
    unsigned = stored.kind != "i" or str((attrs or {}).get("_Unsigned")).lower() == "true"
    return np.dtype(f"{'u' if unsigned else 'i'}{stored.itemsize}")


def working_bands(scene: xr.DataArray) -> Bands:
    """The bands of a renamed array, once its values are cast to their working dtype."""
    bands, dtype = bands_of(scene), working_dtype(scene.dtype, scene.attrs)
    if dtype.kind == "u" and scene.dtype.kind == "i":
        fill = next(iter(fills_of(scene.attrs)), np.nan) % 256.0**dtype.itemsize
        return replace(bands, nodata=np.full(len(bands), fill))
    return bands


def declared_fills(attrs: dict[Any, Any], stored: np.dtype) -> list[Any]:
    """The declared fill values that a dtype can hold. Where there are several, all stand for the first."""
    return list(dict.fromkeys(stored.type(v) for v in storable(fills_of(attrs), stored) if np.isfinite(v)))


def other_attrs(attrs: dict[Any, Any]) -> dict[str, Any]:
    """The plain attributes that say nothing of the grid or the bands, in a form that any format can store."""
    kept = {name: value for name, value in attrs.items() if name not in (*PLACING, *DESCRIBING)}
    kept |= {
        n: v.tolist()
        for n, v in kept.items()
        if isinstance(v, np.ndarray | np.generic) and v.dtype.kind in "biufU"
    }
    return {
        name: value for name, value in kept.items() if isinstance(value, str | int | float | list | tuple)
    }


def stacked_bands(parts: Sequence[Bands], names: Sequence[str]) -> Bands:
    """The bands of single-band files or variables, as one scene."""
    spectrum = [part.wavelengths[0] for part in parts if part.wavelengths is not None]
    columns = ([getattr(part, name)[0] for part in parts] for name in ("scale", "offset", "nodata", "good"))
    scale, offset, nodata, good = columns
    wavelengths = spectrum if len(spectrum) == len(parts) else None
    return Bands.of(len(parts), names, wavelengths, scale, offset, nodata, good, separate=True)


def band_of_variable(scene: xr.DataArray, name: str) -> Bands:
    """The one band of a variable among several, with the wavelength in its attributes."""
    if scene.sizes["band"] > 1:
        raise LdtsaError(
            f"Variable {name} has {scene.sizes['band']} bands. Name one cube, or several 2-D variables."
        )
    for key, value in scene.attrs.items():
        if WAVELENGTH.fullmatch(key) and isinstance(value, int | float | np.number):
            scene = scene.assign_coords(wavelength=("band", [value]))
    return working_bands(scene)


def _from_dataset(dataset: xr.Dataset, variable: Variables) -> xr.DataArray:
    # A file opened without decode_coords="all" has its grid mapping and wavelengths among the data.
    dataset = dataset.set_coords([name for name, array in dataset.data_vars.items() if array.ndim < 2])
    names = choose({str(name): array.variable for name, array in dataset.data_vars.items()}, variable)
    placing = {key: value for key, value in dataset.attrs.items() if key in PLACING}
    arrays = [dataset[name].assign_attrs(placing | dataset[name].attrs) for name in names]
    for array in arrays:
        if (mapping := array.attrs.get("grid_mapping", array.encoding.get("grid_mapping"))) in dataset.coords:
            array.coords[mapping] = ((), 0, dataset[mapping].attrs)
    cube = len(arrays) == 1 and axes_of(arrays[0]).band is not None
    scene = as_scene(arrays[0]) if cube else _stacked(arrays, names)
    if source := dataset.encoding.get("source", arrays[0].encoding.get("source")):
        scene.encoding["source"] = source
    return scene


def _stacked(arrays: list[xr.DataArray], names: list[str]) -> xr.DataArray:
    parts = [band_of_variable(renamed(_lazy(a, axes_of(a)), axes_of(a)), str(a.name)) for a in arrays]
    scenes = [as_scene(array) for array in arrays]
    if len({scene.shape for scene in scenes}) > 1:
        raise LdtsaError(f"Variables {', '.join(names)} lie on different grids. Choose some with variable=.")
    values = xr.Variable.concat([scene.variable for scene in scenes], "band")
    return with_coords_of(scene_array(values, grid_of(scenes[0]), stacked_bands(parts, names)), scenes[0])
