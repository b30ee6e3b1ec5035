"""`write`: compute lazy results into a zarr store or a GeoTIFF."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable

import xarray as xr
from dask.base import tokenize

from ...errors import LdtsaError, listing, redact
from ...parallel.lazy import mentions, rasters_of, urls_of
from ...parallel.writing import Plan, TileWork, require_on_workers
from ...scene.arrays import grid_of, on_grid, with_coords_of
from ..storage import file_name
from . import cog, store
from .targets import exists_error, require_apart, require_free_file, require_visible, resolved

_TIFF = (".tif", ".tiff")
_OF_CODES = ("nodata", "_FillValue", "flag_values", "flag_meanings", "flag_colors", "class_names")


def write(
    data: xr.DataArray | xr.Dataset,
    target: str | os.PathLike,
    *,
    overwrite: bool = False,
    dry_run: bool = False,
) -> Plan:
    """Compute results tile by tile on the active Dask scheduler and store them, in bounded memory.

    Repeating an interrupted call finishes it. An older result stays whole until its replacement is.

    Parameters
    ----------
    data : DataArray of (y, x) or (layer, y, x), or a Dataset of them
        Results of one model on one scene are computed from one read.
    target : path or fsspec URL
        A `.zarr` store, or a `.tif` Cloud-Optimised GeoTIFF for a single array.
    overwrite : bool
        Replace an existing output. Inputs, and folders that this package did not write, are never replaced.
    dry_run : bool
        Check and plan, but compute and write nothing.

    Returns
    -------
    Plan
        Tiles, bytes in and out, and memory per task.
    """
    url, dataset = resolved(target), _dataset(data)
    arrays = list(dataset.values())
    if is_tiff(url) and len(arrays) > 1:
        raise LdtsaError(
            f"A GeoTIFF holds one array, but there are {listing(dataset)}. Pick one, or write to .zarr."
        )
    if is_tiff(url) and "band_nodata" in dataset.coords:
        raise LdtsaError("A GeoTIFF has one nodata value, but these bands have several. Write to .zarr.")
    originals = [data] if isinstance(data, xr.DataArray) else data.values()
    inputs = list(dict.fromkeys(source for array in originals for source in urls_of(array)))
    if overwrite:
        inputs += [path for array in arrays for path in mentions(array, file_name(url))]
    require_apart(url, inputs)

    work = TileWork(dict(zip(map(str, dataset), rasters_of(*arrays), strict=True)))
    identity = [(name, raster.name, dataset[name].attrs) for name, raster in work.rasters.items()]
    grid = grid_of(arrays[0])
    job = tokenize(identity, tuple(grid.transform), str(grid.crs), store.FORMAT)
    place = _workplace(url, job, work.rasters, overwrite)
    plan = work.plan()
    plan.require_fit()
    if dry_run:
        return plan

    require_visible(work.sources)
    output = store.Store(place, job, dataset, work.tiling, plan.tiles)
    if not output.complete:
        require_on_workers(output.record.require_visible)
        for complaint, tiles in work.run(output, *output.record.read()).most_common(1):
            warnings.warn(f"In {tiles} of {plan.tiles} tiles: {complaint}", stacklevel=2)
    output.finish()
    if is_tiff(url):
        cog.export(place, next(iter(work.rasters)), url)
    elif place != url:
        store.move(place, url)
    store.remove(url + store.STAGING)
    return plan


def is_tiff(url: str) -> bool:
    """Whether an output is a GeoTIFF or, the only other choice, a zarr store."""
    name = url.rstrip("/").lower()
    if not name.endswith((".zarr", *_TIFF)):
        raise LdtsaError(f"Cannot tell the format of {redact(url)}; expected a name ending in .zarr or .tif.")
    return name.endswith(_TIFF)


def _workplace(url: str, job: str, variables: Iterable[str], overwrite: bool) -> str:
    if not is_tiff(url):
        return store.workplace(url, job, list(variables), overwrite)
    require_free_file(url, overwrite)
    begun = store.require_ours(url + store.STAGING)
    if begun and begun["ldtsa_job"] not in (job, "") and not overwrite:
        raise exists_error(url, store.ANOTHER_JOB)
    return url + store.STAGING


def _dataset(data: xr.DataArray | xr.Dataset) -> xr.Dataset:
    """The arrays to write, each with y and x last and with CF coordinates that survive the trip."""
    if isinstance(data, xr.DataArray):
        return xr.Dataset({data.name or "data": _prepared(data)}, attrs=_provenance([data]))
    if not isinstance(data, xr.Dataset) or not data:
        raise LdtsaError(
            f"Expected a DataArray or a Dataset with variables to write; found {type(data).__name__}."
        )
    arrays = {name: _prepared(array) for name, array in data.items() if array.ndim}
    return xr.Dataset(arrays, attrs=_provenance(arrays.values()) | data.attrs)


def _provenance(arrays: Iterable[xr.DataArray]) -> dict[str, str]:
    return {key: a.attrs[key] for a in arrays for key in ("ldtsa_model", "ldtsa_options") if key in a.attrs}


def _prepared(array: xr.DataArray) -> xr.DataArray:
    if not {"y", "x"} <= set(array.dims) or array.ndim > 3 or not array.size:
        raise LdtsaError(
            f"Cannot write an array of {dict(array.sizes)}; expected pixels along y and x, and at most one "
            "more dimension. Rename or select its dimensions."
        )
    array = array.transpose(..., "y", "x")
    lead, grid = str(array.dims[0]) if array.ndim == 3 else None, grid_of(array)
    coords = {
        # Zarr 3 has a specification for strings of any length, but none for NumPy's fixed ones.
        name: (lead, coord.values.astype(object) if coord.dtype.kind == "U" else coord.values, coord.attrs)
        for name, coord in array.coords.items()
        if coord.dims == (lead,)
    }
    prepared = on_grid(
        array.variable.to_base_variable().drop_encoding(), grid, lead, coords=coords, name=array.name
    )
    prepared = with_coords_of(prepared, array)
    # In the attributes, the grid mapping survives both `encoding=` and a plain `open_zarr`.
    prepared.attrs = array.attrs | {"grid_mapping": "spatial_ref"}
    # A comparison keeps the attributes of the map that it was made from, whose nodata would hide False.
    for stale in ("coordinates", *_OF_CODES * (array.dtype == bool)):
        prepared.attrs.pop(stale, None)
    prepared.encoding = {}
    return prepared
