"""Lazy xarray objects from sources, and the tiled arrays, sources and files behind xarray objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize

from ..scene.arrays import bands_of, grid_of, scene_array
from ..scene.conform import in_memory
from ..scene.source import Source
from ..scene.views.crop import Cropped, description_of
from . import plan
from .dask_array import Foreign, JointGraph, lazy_array, objects_in, own_array, urls_in
from .stored import Stored
from .tiles import InMemory, TiledArray

__all__ = ["foreign_objects", "lazy_array", "lazy_scene", "raster_of", "rasters_of", "source_of", "urls_of"]


def lazy_scene(source: Source, size: tuple[int, int] | None = None) -> xr.DataArray:
    """A reader's scene as a lazy (band, y, x) array, in tiles of `size` or of a size that suits it."""
    return scene_array(lazy_array(Stored(source, size)), source.grid, source.bands, source.attrs)


def source_of(array: xr.DataArray) -> Source | None:
    """The source behind a lazy scene or layer that was at most cropped or cut to some bands, else None.

    The source has the array's present grid and bands, also where a user has corrected its attributes.
    """
    if not array.chunks or array.dims not in (("band", "y", "x"), ("y", "x")):
        return None
    tiled = own_array(array.data)
    if not isinstance(tiled, Stored):
        return None
    source = tiled.source
    grid = grid_of(array)
    bands = bands_of(array)
    if grid == source.grid and tokenize(vars(bands)) == tokenize(vars(source.bands)):
        return source
    change = tokenize(vars(bands), tuple(grid.transform), str(grid.crs))
    description = description_of(source, change)
    description["grid"] = grid
    description["bands"] = bands
    return Cropped(**description, base=source, window=grid.window)


def rasters_of(*arrays: xr.DataArray) -> list[TiledArray]:
    """The tiled array behind each (y, x) or (depth, y, x) array, computing nothing."""
    datas = [_data_of(array) for array in arrays]
    foreign = [data for data in datas if isinstance(data, da.Array) and not own_array(data)]
    joint = JointGraph(*foreign)

    def tiled(data: da.Array | np.ndarray) -> TiledArray:
        if isinstance(data, da.Array):
            return own_array(data) or Foreign(data, joint)
        return InMemory(np.asarray(data))

    return [tiled(data) for data in datas]


def raster_of(array: xr.DataArray) -> TiledArray:
    """The tiled array behind a (y, x) or (depth, y, x) array, computing nothing."""
    return rasters_of(array)[0]


def _data_of(array: xr.DataArray) -> da.Array | np.ndarray:
    if array.chunks or in_memory(array):
        return array.data
    # xarray's own lazily indexed files become Dask arrays, so that they are not loaded whole.
    *lead, y, x = array.dims
    shape = (array.sizes[y], array.sizes[x])
    stored = array.encoding.get("preferred_chunks", {})
    block = (stored.get(y, 1), stored.get(x, 1))
    pixels = plan.tile_pixels(array.nbytes // (shape[0] * shape[1]))
    height, width = plan.tiling_for(shape, block, pixels).size
    return array.chunk({**dict.fromkeys(lead, -1), y: height, x: width}).data


def urls_of(array: xr.DataArray) -> tuple[str, ...]:
    """The files that an array is known to be computed from, through any operations since."""
    urls = urls_in(array.data) if array.chunks else []
    urls += array.encoding.get("sources", ())
    if array.encoding.get("source"):
        urls.append(array.encoding["source"])
    return tuple(urls)


def foreign_objects(array: xr.DataArray, wanted: Callable[[object], bool]) -> list[Any]:
    """The `wanted` objects that other libraries put in an array's graph, such as their paths and stores."""
    return objects_in(array.data, wanted) if array.chunks else []
