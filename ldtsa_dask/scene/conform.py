"""Turn any xarray object that holds a scene into the one form that the rest of the package takes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..errors import LdtsaError
from .arithmetic import is_untouched, without_stale
from .arrays import grid_of, scene_array, with_coords_of
from .axes import Axes, Variables, axes_of, choose, time_axis
from .bands import Bands
from .georeference import PLACING, inherited
from .grid import Grid
from .spectral import DESCRIBING, WAVELENGTH, bands_of, fills_of, storable
from .views.declared import declared

#: Pixels along a chunk of a series that xarray has opened without Dask.
_LAZY_SIDE = 512


class Dates(NamedTuple):
    """An xarray object's values as (date, band, y, x), and what they mean."""

    values: xr.Variable
    times: xr.Variable | None
    grid: Grid
    bands: Bands
    attrs: dict[str, Any]
    #: The first date as a scene, for its coordinates.
    first: xr.DataArray


def as_scene(
    scene: xr.DataArray | xr.Dataset, variable: Variables = None, nodata: float | None = None
) -> xr.DataArray:
    """The scene as (band, y, x), with any `nodata` given. One already in that form keeps its Dask array.

    Nothing is computed, except to see whether arithmetic has applied a scale that is still declared.
    """
    arrays = _chosen(scene, variable)
    result = _conformed(arrays, isinstance(scene, xr.Dataset))
    if nodata is not None:
        result = with_meaning(result, declared(bands_of(result), result.dtype, nodata))
    if any(map(_may_be_stale, arrays)):
        bands = bands_of(result)
        given = result.variable
        values, corrected = without_stale(given, bands)
        if corrected is not bands or values is not given:
            result = _rebuilt(result, values, corrected)
    if source := scene.encoding.get("source", arrays[0].encoding.get("source")):
        result.encoding["source"] = source
    if sources := scene.encoding.get("sources"):
        result.encoding["sources"] = sources
    return result


def as_dates(
    scene: xr.DataArray | xr.Dataset, variable: Variables = None, nodata: float | None = None
) -> Dates:
    """Every date of a scene, which need not have a time dimension."""
    arrays = _chosen(scene, variable)
    along = [time_axis(array) for array in arrays]
    times = None
    firsts = []
    parts = []
    for array, dim in zip(arrays, along, strict=True):
        if dim is not None and not array.sizes[dim]:
            raise LdtsaError(f"The scene has no steps along {dim!r}. Check the dates of the selection.")
        if (dim or "time") in array.coords and (dim is not None or times is None):
            times = array.coords[dim or "time"].variable
        first = array if dim is None else array.isel({dim: 0}, drop=True)
        firsts.append(first)
        parts.append(_by_date(array, axes_of(first), dim))
    template = _conformed(firsts, isinstance(scene, xr.Dataset))
    values = parts[0]
    if len(parts) > 1:
        # A variable without dates, such as elevation, is a band of every date.
        count = max(len(part) for part in parts)
        parts = [part if len(part) == count else part.isel(date=[0] * count) for part in parts]
        values = xr.Variable.concat(parts, "band")
    bands = declared(bands_of(template), template.dtype, nodata)
    if any(map(_may_be_stale, arrays)):
        values, bands = without_stale(values, bands)
    return Dates(values, times, grid_of(template), bands, other_attrs(template.attrs), template)


def _may_be_stale(array: xr.DataArray) -> bool:
    # xarray loads a file that it indexes lazily before it does any arithmetic.
    return not is_untouched(array) and (bool(array.chunks) or in_memory(array))


def _by_date(array: xr.DataArray, axes: Axes, along: Hashable | None) -> xr.Variable:
    """An array's working values as (date, band, y, x)."""
    if not array.chunks and not in_memory(array):
        stored = array.encoding.get("preferred_chunks", {})
        chunks = {dim: stored.get(dim, -1) for dim in array.dims}
        for dim in (axes.y, axes.x):  # whole stored chunks, and not too many tasks
            chunks[dim] = stored.get(dim, 1) * -(-_LAZY_SIDE // stored.get(dim, 1))
        if along is not None and along not in stored:
            chunks[along] = 1
        array = array.chunk(chunks)
    wanted = (along, *axes)
    values = _working_values(array).isel({dim: 0 for dim in array.dims if dim not in wanted})
    data = values.transpose(*(dim for dim in wanted if dim is not None)).data
    new_axes = tuple(None if dim is None else slice(None) for dim in wanted)
    return xr.Variable(("date", "band", "y", "x"), data[new_axes])


def _chosen(scene: xr.DataArray | xr.Dataset, variable: Variables) -> list[xr.DataArray]:
    """The one cube, or the variables that are a band each."""
    if isinstance(scene, xr.DataArray):
        return [scene]
    if not isinstance(scene, xr.Dataset):
        raise LdtsaError(
            f"A scene is an xarray DataArray or Dataset, not {type(scene).__name__}. Open files with "
            "open_scene, and wrap an array as xarray.DataArray(cube, dims=('y', 'x', 'band'))."
        )
    # A file opened without decode_coords="all" has its grid mapping and wavelengths among the data.
    dataset = scene.set_coords([name for name, array in scene.data_vars.items() if array.ndim < 2])
    names = choose({str(name): array.variable for name, array in dataset.data_vars.items()}, variable)
    arrays = [dataset[name].assign_attrs(inherited(dataset.attrs, dataset[name].attrs)) for name in names]
    for array in arrays:
        mapping = array.attrs.get("grid_mapping", array.encoding.get("grid_mapping"))
        if mapping in dataset.coords:
            array.coords[mapping] = ((), 0, dataset[mapping].attrs)
    return arrays


def _conformed(arrays: list[xr.DataArray], variables: bool) -> xr.DataArray:
    """One cube as a scene, or `variables` as its bands."""
    if len(arrays) > 1 or (variables and axes_of(arrays[0]).band is None):
        return _stacked(arrays)
    return _cube(arrays[0])


def _cube(scene: xr.DataArray) -> xr.DataArray:
    axes = axes_of(scene)
    converted = working_dtype(scene.dtype, scene.attrs) != scene.dtype
    if scene.dims != tuple(axes) or converted or len(declared_fills(scene.attrs, scene.dtype)) > 1:
        scene = _lazy(scene, axes)
    scene = renamed(scene, axes)
    result = _rebuilt(scene, _working_values(scene), working_bands(scene))
    if stored := scene.encoding.get("preferred_chunks"):
        result.encoding["preferred_chunks"] = {"y": stored.get(axes.y, 1), "x": stored.get(axes.x, 1)}
    return result


def _rebuilt(scene: xr.DataArray, values: xr.Variable, bands: Bands) -> xr.DataArray:
    """Other values or bands as a scene, on the grid and with the coordinates and attributes of `scene`."""
    return with_coords_of(scene_array(values, grid_of(scene), bands, other_attrs(scene.attrs)), scene)


def with_meaning(scene: xr.DataArray, bands: Bands) -> xr.DataArray:
    """A scene whose stored values mean what `bands` says."""
    result = _rebuilt(scene, scene.variable, bands)
    result.encoding |= {
        key: scene.encoding[key] for key in ("source", "sources", "preferred_chunks") if key in scene.encoding
    }
    return result


def _working_values(array: xr.DataArray) -> xr.Variable:
    """The values in their working dtype, with every declared fill as the first."""
    values = array.variable
    fills = declared_fills(array.attrs, array.dtype)
    for other in fills[1:]:
        values = values.where(values != other, fills[0])
    dtype = working_dtype(array.dtype, array.attrs)
    return values if dtype == array.dtype else values.astype(dtype)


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
    bands = bands_of(scene)
    dtype = working_dtype(scene.dtype, scene.attrs)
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
    for name, value in kept.items():
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
            kept[name] = value.tolist()
    return {
        name: value for name, value in kept.items() if isinstance(value, str | int | float | list | tuple)
    }


def stacked_bands(parts: Sequence[Bands], names: Sequence[str]) -> Bands:
    """The bands of single-band files or variables, as one scene."""
    spectrum = [part.wavelengths[0] for part in parts if part.wavelengths is not None]
    return Bands.of(
        len(parts),
        names,
        wavelengths=spectrum if len(spectrum) == len(parts) else None,
        scale=[part.scale[0] for part in parts],
        offset=[part.offset[0] for part in parts],
        nodata=[part.nodata[0] for part in parts],
        good=[part.good[0] for part in parts],
        separate=True,
    )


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


def _stacked(arrays: list[xr.DataArray]) -> xr.DataArray:
    names = [str(array.name) for array in arrays]
    parts = []
    for array, name in zip(arrays, names, strict=True):
        axes = axes_of(array)
        parts.append(band_of_variable(renamed(_lazy(array, axes), axes), name))
    scenes = [_cube(array) for array in arrays]
    if len({scene.shape for scene in scenes}) > 1:
        raise LdtsaError(f"Variables {', '.join(names)} lie on different grids. Choose some with variable=.")
    values = xr.Variable.concat([scene.variable for scene in scenes], "band")
    return with_coords_of(scene_array(values, grid_of(scenes[0]), stacked_bands(parts, names)), scenes[0])
