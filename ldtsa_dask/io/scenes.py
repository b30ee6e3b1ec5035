"""Open scenes and layers of class codes, lazily."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from ..errors import LdtsaError, redact
from ..parallel.lazy import lazy_array, lazy_scene
from ..parallel.rasters import Stored
from ..scene.arrays import on_grid
from ..scene.axes import Variables
from ..scene.conform import as_scene
from . import storage
from .mosaic.collection import open_files
from .readers.detect import open_source

Path = str | os.PathLike[str]


def open_scene(
    source: Path | Iterable[Path] | xr.DataArray | xr.Dataset,
    *,
    variable: Variables = None,
    crs: Any = None,
    resolution: float | tuple[float, float] | None = None,
    chunks: int | tuple[int, int] | None = None,
) -> xr.DataArray:
    """Open a scene or a mosaic as a lazy cube of stored values.

    Parameters
    ----------
    source : path, URL, glob, folder, list of those, DataArray or Dataset
        Several files are one band each if they share a footprint, and otherwise tiles of a mosaic, in
        which the first valid pixel wins. Lists keep their order; globs and folders are sorted by name.
    variable : str or list of str, optional
        The cube to take from a file or Dataset that holds several, or the variables that are its bands.
    crs : anything that rasterio takes as a CRS, optional
        Warp files to this CRS, by nearest neighbour. By default, the CRS of most files.
    resolution : float or (x, y), optional
        The pixel size in the units of the CRS. By default, the finest among the files in that CRS.
    chunks : int or (y, x), optional
        The tile size in pixels. By default, whole stored blocks up to about 128 MB.

    Returns
    -------
    xarray.DataArray of shape (band, y, x)
        With `wavelength` in nm where known, and CF's `scale_factor`, `add_offset` and `_FillValue`.
    """
    size = _tile_size(chunks)
    if isinstance(source, xr.DataArray | xr.Dataset | np.ndarray):
        if crs is not None or resolution is not None:
            raise LdtsaError("crs= and resolution= apply to files. Warp an xarray object before passing it.")
        scene = as_scene(source, variable)  # type: ignore[arg-type]
        return scene.chunk(band=-1, y=size[0], x=size[1]) if size else scene
    paths: list[Any] = [source] if isinstance(source, str | os.PathLike) else list(source)
    if strange := [path for path in paths if not isinstance(path, str | os.PathLike)]:
        raise LdtsaError(
            f"A list of scenes holds paths or URLs, not {type(strange[0]).__name__}. "
            "Merge xarray objects first."
        )
    return lazy_scene(open_files(paths, variable, crs, resolution), size)


def _tile_size(chunks: Any) -> tuple[int, int] | None:
    if chunks is None:
        return None
    size = tuple(chunks) if isinstance(chunks, tuple | list) else (chunks, chunks)
    if len(size) != 2 or not all(isinstance(n, int | np.integer) and n > 0 for n in size):
        raise LdtsaError(f"chunks is {chunks!r}; expected a positive number of pixels, or (rows, columns).")
    return int(size[0]), int(size[1])


def open_layer(path: Path, *, variable: str | None = None) -> xr.DataArray:
    """Open a label raster or a class map.

    Parameters
    ----------
    path : path or URL
    variable : str, optional
        The layer to take from a file that holds several. By default "classes", or the only one.

    Returns
    -------
    xarray.DataArray of shape (y, x)
        Lazy codes as stored, with the attribute `nodata` and a legend where the file has them.
    """
    source = open_source(storage.absolute(path), variable, layer=True)
    if len(source.bands) != 1:
        raise LdtsaError(f"{redact(path)} has {len(source.bands)} bands; expected one band of class codes.")
    attrs, nodata = dict(source.attrs), source.bands.nodata[0]
    if not np.isnan(nodata):
        attrs["nodata"] = source.dtype.type(nodata).item()
    return on_grid(lazy_array(Stored(source), flat=True), source.grid, attrs=attrs, name="classes")
