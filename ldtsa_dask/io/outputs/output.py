"""`write`: compute lazy results into a zarr store or a GeoTIFF."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import nullcontext

import xarray as xr

from ...errors import LdtsaError, listing, redact
from ...parallel.memory import Plan
from ..storage import file_name
from . import staging, store
from .claims import claim, resolved
from .cog import write_geotiffs
from .filling import Filling
from .foreign import paths_named
from .targets import require_apart

_TIFF = (".tif", ".tiff")


def write(
    data: xr.DataArray | xr.Dataset,
    target: str | os.PathLike,
    *,
    overwrite: bool = False,
    dry_run: bool = False,
) -> Plan:
    """Compute results tile by tile on the active Dask scheduler and store them, in bounded memory.

    Repeating an interrupted call finishes it. An older result stays whole until its replacement is.
    While one call writes an output, another is refused.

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
        Tiles, bytes in and out, and memory per task. After writing classes, also the numbers of mapped,
        unknown and undeclared fill pixels.

    Examples
    --------
    >>> import numpy as np, xarray as xr, ldtsa_dask as ld
    >>> classes = xr.DataArray(np.ones((40, 60), "uint8"), dims=("y", "x"), name="classes")
    >>> ld.write(classes.chunk(20), "map.zarr").tiles
    6
    >>> int(xr.open_zarr("map.zarr").classes.sum().compute())
    2400
    """
    return write_and_count(data, target, overwrite, dry_run)[0]


def write_and_count(
    data: xr.DataArray | xr.Dataset, target: str | os.PathLike, overwrite: bool, dry_run: bool = False
) -> tuple[Plan, Counter[str]]:
    """`write`, with the totals of what was counted in the tiles, those of earlier runs included."""
    url = resolved(target)
    filling = Filling(data)
    if is_tiff(url):
        _require_one_image(filling.data)
    inputs = list(filling.inputs)
    if overwrite:
        for array in filling.data.values():
            inputs += paths_named(array, file_name(url))
    require_apart(url, inputs)

    with nullcontext() if dry_run else claim(url):
        if is_tiff(url):
            place = staging.place_for_geotiff(url, filling.job, overwrite)
        else:
            place = staging.place_for_store(url, filling.job, list(filling.work.rasters), overwrite)
        filling.plan.require_fit()
        if dry_run:
            return filling.plan, Counter()

        if place == url:
            store.remove(url + store.STAGING)  # left by an overwrite of a store that has gone since
        filled, counts = filling.run(place, url, overwrite)
        if is_tiff(url):
            write_geotiffs(filled, filling.data, dict.fromkeys(filling.work.rasters, url))
            filled.remove()
        else:
            filled.finish(counts)
            staging.put_in_place(filled, url)
    return filling.plan.with_counts(counts), counts


def is_tiff(url: str) -> bool:
    """Whether an output is a GeoTIFF or, the only other choice, a zarr store."""
    name = url.rstrip("/").lower()
    if not name.endswith((".zarr", *_TIFF)):
        raise LdtsaError(f"Cannot tell the format of {redact(url)}; expected a name ending in .zarr or .tif.")
    return name.endswith(_TIFF)


def _require_one_image(data: xr.Dataset) -> None:
    if len(data) > 1:
        raise LdtsaError(
            f"A GeoTIFF holds one array, but there are {listing(data)}. Pick one, or write to .zarr."
        )
    if "band_nodata" in data.coords:
        raise LdtsaError("A GeoTIFF has one nodata value, but these bands have several. Write to .zarr.")
