"""Open scenes and layers of class codes, lazily."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from ..errors import LdtsaError, redact
from ..parallel.lazy import lazy_array, lazy_scene, raster_of, source_of
from ..parallel.stored import Stored
from ..scene.arrays import bands_of, on_grid, scene_array, with_coords_of
from ..scene.axes import SeveralDates, Variables
from ..scene.conform import as_dates, as_scene, with_meaning
from ..scene.geometry import aligned
from ..scene.selection import BandChoice, select_bands
from ..scene.source import Source
from ..scene.steps import check_time
from ..scene.views.declared import PerBand, declared
from . import storage
from .mosaic.arrays import Feed, fed_array, sources_of
from .mosaic.collection import Options, assemble, open_files, with_nodata
from .mosaic.masks import Mask
from .products import is_stac
from .readers.detect import open_source

__all__ = ["SeveralDates", "open_layer", "open_scene"]

Path = str | os.PathLike[str]


def open_scene(
    source: Any,
    *,
    variable: Variables = None,
    bands: BandChoice = None,
    aoi: Any = None,
    mask: Any = "auto",
    nodata: float | None = None,
    scale: PerBand = None,
    offset: PerBand = None,
    time: str | None = None,
    crs: Any = None,
    resolution: float | tuple[float, float] | None = None,
    chunks: int | tuple[int, int] | None = None,
) -> xr.DataArray:
    """Open a scene, a mosaic or a series of dates as a lazy cube.

    Parameters
    ----------
    source : path, URL, glob, folder, STAC item or collection, list of those, DataArray or Dataset
        Files with different bands on one footprint are stacked. Files apart are the tiles of a mosaic, in
        which the first clear pixel wins. Lists keep their order; globs and folders are sorted by name.
    variable : str or list of str, optional
        The cube to take from a file or Dataset that holds several, or the variables that are its bands.
    bands : list or str, optional
        The bands to keep: names, numbers from 1, or (lowest, highest) in nm. As text: "B02,4,700-900nm".
    aoi : path, GeoDataFrame, geometry or (west, south, east, north), optional
        The area of interest. The scene is cropped to it, and what lies outside is nodata and is not read.
        Without a CRS it counts in degrees if it can, and otherwise in the scene's CRS.
    mask : "auto", False, path, glob, DataArray, or the name of a band or variable
        "auto" applies a product's own cloud, shadow and fill flags. A mask adds to those: its non-zero pixels
        are left out, by date if it has dates. False applies none.
    nodata : float, optional
        The stored value that means no data, in place of the one that the files declare.
    scale, offset : float or one for each kept band, optional
        A stored value means `value * scale + offset`. Each replaces what the files declare.
    time : "median", "stack" or a pandas frequency such as "1MS" or "16D", optional
        What to make of several dates: the median of their clear values; their bands as they are; or the
        median within regular steps, with gaps filled along time. Without it, several dates are refused.
    crs : anything that rasterio takes as a CRS, optional
        Warp files to this CRS, by nearest neighbour. By default, the CRS of most files.
    resolution : float or (x, y), optional
        The pixel size in the units of the CRS. By default, the finest among the files in that CRS.
    chunks : int or (y, x), optional
        The tile size in pixels. By default, whole stored blocks up to about 128 MB.

    Returns
    -------
    xarray.DataArray of shape (band, y, x)
        Stored values, with `wavelength` in nm where known, and CF's `scale_factor`, `add_offset` and
        `_FillValue`. A composite holds physical float32 values, with NaN for nodata.

    Examples
    --------
    >>> dates = np.array(["2024-04-10", "2024-05-15", "2024-06-20"], "datetime64[s]")
    >>> values = np.array([0.25, 0.875, 0.75]).reshape(3, 1, 1)
    >>> cloud = np.array([0, 1, 0]).reshape(3, 1, 1)
    >>> dims = ("time", "y", "x")
    >>> series = xr.Dataset({"ndvi": (dims, values), "cloud": (dims, cloud)}, {"time": dates})
    >>> scene = open_scene(series, mask="cloud", time="1MS")
    >>> scene["band"].values.tolist()
    ['ndvi@2024-04-01', 'ndvi@2024-05-01', 'ndvi@2024-06-01']
    >>> [round(value, 2) for value in scene.values.ravel().tolist()]
    [0.25, 0.5, 0.75]
    """
    size = _tile_size(chunks)
    check_time(time)
    area = None
    if aoi is not None:
        from .mosaic.area import open_area  # shapely is imported only where it is used

        area = open_area(aoi)
    in_xarray = isinstance(source, xr.DataArray | xr.Dataset)
    if in_xarray and isinstance(mask, str) and mask in _variables_of(source):
        mask = source[mask]
        source = source.drop_vars(mask.name)
    options = Options(crs, resolution, bands, area, Mask.of(mask), nodata, scale, offset, time)
    if in_xarray or isinstance(source, np.ndarray):
        return _open_xarray(source, variable, options, size)
    return _lazy(open_files(_entries(source), variable, options), options.mask, [], size)


def _variables_of(source: xr.DataArray | xr.Dataset) -> Iterable[Any]:
    return source.variables if isinstance(source, xr.Dataset) else source.coords


def _entries(source: Any) -> list[Any]:
    single = isinstance(source, str | os.PathLike) or is_stac(source) or not isinstance(source, Iterable)
    entries = [source] if single else list(source)
    for entry in entries:
        if not isinstance(entry, str | os.PathLike) and not is_stac(entry):
            raise LdtsaError(
                f"A list of scenes holds paths or URLs, not {type(entry).__name__}. "
                "Merge xarray objects first."
            )
    return entries


def _open_xarray(
    array: xr.DataArray | xr.Dataset, variable: Variables, options: Options, size: tuple[int, int] | None
) -> xr.DataArray:
    if options.crs is not None or options.resolution is not None:
        raise LdtsaError("crs= and resolution= apply to files. Warp an xarray object before passing it.")
    if options.time is None and options.area is None and not options.mask.given:
        scene = _described(as_scene(array, variable, options.nodata), options)
        return scene.chunk(band=-1, y=size[0], x=size[1]) if size else scene
    dates = as_dates(array, variable, options.nodata)
    if options.mask.name not in (None, *dates.bands.labels):
        raise LdtsaError(
            f"mask is {options.mask.name!r}, which is no file, nor a variable or band of the xarray object. "
            "Pass the mask itself, as a DataArray."
        )
    own = source_of(array) if isinstance(array, xr.DataArray) and array.ndim == 3 else None
    feeds = []
    if own is None:
        sources, feed = sources_of(dates, array)
        feeds.append(feed)
    else:
        sources = with_nodata([own], options.nodata)
        size = size or getattr(raster_of(array), "given_size", None)  # type: ignore[arg-type]
    source = assemble(sources, options)
    window = aligned(source.grid, dates.grid)
    assert window is not None
    return with_coords_of(_lazy(source, options.mask, feeds, size), dates.first[(..., *window.slices)])


def _described(scene: xr.DataArray, options: Options) -> xr.DataArray:
    """A scene with the bands that are asked for, and the user's scale and offset."""
    if options.bands is not None:
        scene = scene.isel(band=select_bands(bands_of(scene), options.bands))
    if options.scale is None and options.offset is None:
        return scene
    bands = declared(bands_of(scene), scene.dtype, scale=options.scale, offset=options.offset)
    return with_meaning(scene, bands)


def _lazy(source: Source, mask: Mask, feeds: list[Feed], size: tuple[int, int] | None) -> xr.DataArray:
    """A source as a lazy scene, whether it reads files alone or also the `feeds` of xarray objects."""
    for feed in mask.feeds:
        if not feeds and isinstance(feed.array, np.ndarray):
            feed.hold()  # files then keep their gaps and their fused reads
    feeds = [feed for feed in (*feeds, *mask.feeds) if feed.held is None]
    if not feeds:
        return lazy_scene(source, size)
    scene = scene_array(fed_array(source, feeds, size), source.grid, source.bands, source.attrs)
    scene.encoding["sources"] = source.urls
    return scene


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

    Examples
    --------
    >>> np.save("classes.npy", np.array([[1, 2, 2], [1, 1, 2]], "uint8"))
    >>> open_layer("classes.npy").values.tolist()
    [[1, 2, 2], [1, 1, 2]]
    """
    source = open_source(storage.absolute(path), variable, layer=True)
    if len(source.bands) != 1:
        raise LdtsaError(f"{redact(path)} has {len(source.bands)} bands; expected one band of class codes.")
    attrs = dict(source.attrs)
    nodata = source.bands.nodata[0]
    if not np.isnan(nodata):
        attrs["nodata"] = source.dtype.type(nodata).item()
    return on_grid(lazy_array(Stored(source), flat=True), source.grid, attrs=attrs, name="classes")
