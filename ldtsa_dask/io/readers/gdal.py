"""Anything that GDAL opens."""

from __future__ import annotations

import math
import re
import warnings
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import ColorInterp, Interleaving, MaskFlags

from ...errors import LdtsaError, listing
from ...kernels import buffers
from ...scene.arrays import legend_attrs
from ...scene.axes import Variables
from ...scene.bands import Bands
from ...scene.conform import working_dtype
from ...scene.grid import Grid, Window
from ...scene.legend import Legend
from ...scene.source import Source
from ...scene.spectral import nanometres, real_names, storable
from .. import storage
from .common import file_token, with_fill

_CACHE_BYTES = 32 << 20
_IN_NAME = re.compile(r"([\d.]+) ?(nanomet\w+|nm|micromet\w+|um)\b", re.I)
_LAYER_TAGS = ("flag_values", "flag_meanings", "flag_colors", "class_names", "training_pixels")

# A scene without a map grid is ordinary here, and warning filters cannot be set safely for one thread.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning, module="ldtsa_dask")


@dataclass(kw_only=True, eq=False)
class GdalSource(Source):
    """A raster that is opened anew for each read, which also frees its blocks from GDAL's cache.

    Attributes
    ----------
    indexes : GDAL's numbers of the bands.
    mask : an alpha band's number, "dataset", "band" or None.
    mappable : whether it is a local, uncompressed TIFF, which GDAL can copy from a memory map in its
        stored order. GDAL's other short cut, GTIFF_DIRECT_IO, takes a truncated strip for data.
    """

    subdataset: str | None
    driver: str
    indexes: range | tuple[int, ...]
    mask: int | str | None
    mappable: bool

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        return storage.retried(self.urls[0], lambda: self._read(window, bands))

    def _read(self, window: Window, bands: slice) -> np.ndarray:
        indexes = list(self.indexes[bands])
        area = rasterio.windows.Window.from_slices(*window.slices)
        # Each block is wanted once, so the cache needs room only for the one at hand, in all its bands.
        block_bytes = math.prod(self.block) * (self.band_block or len(self.bands)) * self.dtype.itemsize
        settings: dict[str, Any] = {
            "GDAL_CACHEMAX": _CACHE_BYTES + 2 * block_bytes,
            "GDAL_NUM_THREADS": "1",  # JPEG 2000 would take every core in every worker
            "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # or a truncated JPEG ends in grey
        }
        if self.driver == "GTiff" and self.mask is None:
            settings["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"  # sidecars hold no pixels
        # The system maps far more than a narrow window's part of each strip, and counts it as memory in use.
        mapped = self.mappable and 2 * window.shape[1] >= self.block[1]
        settings["GTIFF_VIRTUAL_MEM_IO"] = "YES" if mapped else "NO"
        if mapped and not self.band_block:
            out = buffers.empty((*window.shape, len(indexes)), self.dtype).transpose(2, 0, 1)
        else:
            out = buffers.empty((len(indexes), *window.shape), self.dtype)
        with storage.open_raster(self.urls[0], self.driver, self.subdataset, **settings) as dataset:
            if dataset.shape != self.grid.shape:
                raise OSError("it was replaced by a file of another size after it was opened")
            if len(set(dataset.dtypes)) == 1:
                dataset.read(indexes, window=area, out=out)
            else:
                for index, plane in zip(indexes, out, strict=True):
                    dataset.read(index, window=area, out=plane)
            if self.mask is not None:
                if isinstance(self.mask, int):
                    valid = dataset.read([self.mask], window=area)
                else:
                    valid = dataset.read_masks(indexes if self.mask == "band" else indexes[:1], window=area)
                np.copyto(out, self.bands.nodata[bands, None, None].astype(self.dtype), where=valid == 0)
        return out


def open_gdal(url: str, variable: Variables = None, layer: bool = False) -> Source:
    """A raster, or the subdataset of a container whose name ends in `variable`."""
    try:
        with storage.open_raster(url) as dataset:
            if dataset.count:
                return _describe(dataset, url, None, layer)
            names = dataset.subdatasets
    except rasterio.RasterioIOError as error:
        if "not recognized as" not in str(error):
            raise
        # GDAL says the same of a file that it cannot fetch.
        with storage.open_binary(url) as file:
            if file.read(2) in (b"II", b"MM"):
                raise OSError("it is a TIFF, but GDAL could not fetch or parse its header") from None
        raise LdtsaError(
            "It is no raster that GDAL knows, nor ENVI with its .hdr beside it, "
            "nor zarr, netCDF, HDF5, MATLAB or NumPy."
        ) from None
    matches = [name for name in names if variable is None or name.endswith(f":{variable}")]
    if len(matches) != 1:
        short = listing(name.rpartition(storage.file_name(url))[2].strip('":') for name in names)
        raise LdtsaError(
            f"It holds several rasters: {short}. Choose with variable=." if names else "It has no bands."
        )
    with storage.open_raster(url, subdataset=matches[0]) as dataset:
        return _describe(dataset, url, matches[0], layer)


def _describe(dataset: rasterio.DatasetReader, url: str, subdataset: str | None, layer: bool) -> GdalSource:
    alpha = _alpha(dataset)
    indexes = [index for index in dataset.indexes if index != alpha]
    at = np.array(indexes) - 1
    dtypes = {
        working_dtype(np.dtype(kind.replace("complex_int16", "complex64"))) for kind in set(dataset.dtypes)
    }
    dtype = np.result_type(*dtypes)
    flags = dataset.mask_flag_enums
    nodata = storable(np.array(dataset.nodatavals, float)[at], dtype)
    mask: int | str | None = alpha
    if alpha is None and MaskFlags.per_dataset in flags[0] and MaskFlags.alpha not in flags[0]:
        mask = "dataset"
        if MaskFlags.nodata in flags[0]:  # a colour that is fill only in all bands at once
            nodata[:] = np.nan
    elif alpha is None and not all(flags):
        mask = "band"
    if mask is not None and np.isnan(nodata).any():
        dtype, fill = with_fill(dtype)
        nodata[np.isnan(nodata)] = fill
    tags = [{key.lower(): value for key, value in dataset.tags(index).items()} for index in indexes]
    descriptions = np.array(dataset.descriptions, object)[at].tolist()
    bands = Bands.of(
        len(indexes),
        real_names(descriptions),
        _wavelengths(dataset, indexes, tags, descriptions),
        np.array(dataset.scales)[at],
        np.array(dataset.offsets)[at],
        nodata,
        [float(band.get("bbl", 1)) != 0 for band in tags],
    )
    grid = Grid(dataset.height, dataset.width, dataset.transform, dataset.crs or None)
    urls = [url]
    if storage.is_local(url) and (dataset.driver != "GTiff" or mask):
        urls += [file for file in dataset.files if file != url and storage.exists(file)]
    return GdalSource(
        grid=grid,
        bands=bands,
        dtype=dtype,
        block=dataset.block_shapes[0],
        band_block=1 if len(indexes) > 1 and dataset.interleaving == Interleaving.band else None,
        urls=tuple(urls),
        token=file_token(urls, grid, bands, subdataset),
        attrs=_layer_attrs(dataset) if layer else {},
        subdataset=subdataset,
        driver=dataset.driver,
        indexes=range(1, len(indexes) + 1) if indexes[-1] == len(indexes) else tuple(indexes),
        mask=mask,
        mappable=dataset.driver == "GTiff" and not (dataset.compression or mask) and storage.is_local(url),
    )


def _alpha(dataset: rasterio.DatasetReader) -> int | None:
    """The alpha band, unless it holds measurements: GDAL calls any fourth byte band alpha by default."""
    if dataset.count == 1 or ColorInterp.alpha not in dataset.colorinterp:
        return None
    index = dataset.colorinterp.index(ColorInterp.alpha) + 1
    sample = dataset.read(index, out_shape=(min(dataset.height, 32), min(dataset.width, 256)))
    shown = sample[sample != 0]
    return None if 2 * np.count_nonzero(shown != sample.max()) > shown.size else index


def _wavelengths(
    dataset: rasterio.DatasetReader, indexes: list[int], tags: list[dict[str, str]], names: list[str | None]
) -> np.ndarray | None:
    if all("wavelength" in band for band in tags):
        units = tags[0].get("wavelength_units", tags[0].get("wavelength_unit"))
        return nanometres([band["wavelength"].split()[0] for band in tags], units)
    if "CENTRAL_WAVELENGTH_UM" in dataset.tags(indexes[0], ns="IMAGERY"):
        return nanometres(
            [dataset.tags(n, ns="IMAGERY").get("CENTRAL_WAVELENGTH_UM", 0) for n in indexes], "um"
        )
    stated = [match for name in names if (match := _IN_NAME.search(name or ""))]
    return nanometres([match[1] for match in stated], stated[0][2]) if len(stated) == len(names) else None


def _layer_attrs(dataset: rasterio.DatasetReader) -> dict[str, Any]:
    tags = dataset.tags() | dataset.tags(1)
    attrs: dict[str, Any] = {name: tags[name] for name in _LAYER_TAGS if name in tags}
    if dataset.nodata is not None and np.isnan(dataset.nodata):
        attrs["nodata"] = np.nan  # Bands cannot tell this from no nodata value, under which 0 is no class.
    if "flag_values" in attrs:
        return attrs | {"flag_values": [int(code) for code in re.findall(r"-?\d+", attrs["flag_values"])]}
    names, colours = _class_names(dataset), {}
    if dataset.colorinterp[0] == ColorInterp.palette:
        colours = {code: "#" + bytes(rgba[:3]).hex() for code, rgba in dataset.colormap(1).items()}
    # A TIFF's palette is padded with black to the range of its dtype.
    codes = set(names or (code for code, colour in colours.items() if colour != "#000000")) - {dataset.nodata}
    return attrs | legend_attrs(Legend.of(codes, names, colours)) if codes else attrs


def _class_names(dataset: rasterio.DatasetReader) -> dict[int, str]:
    """Category names or an attribute table's. rasterio reads neither, but GDAL writes both into a VRT."""
    with rasterio.MemoryFile(ext="vrt") as memory:
        rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        band = ElementTree.fromstring(memory.read()).findall("VRTRasterBand")[0]
    names = dict(enumerate(category.text for category in band.iter("Category")))
    fields = [
        (f.findtext("Name", "").lower(), f.findtext("Type"), f.findtext("Usage"))
        for f in band.iter("FieldDefn")
    ]
    # GDAL's usage 2 is the class name and 5 the pixel value; its type 2 is text.
    texts = sorted((usage != "2", n) for n, (_, kind, usage) in enumerate(fields) if kind == "2")
    values = [n for n, (name, _, usage) in enumerate(fields) if usage == "5" or name == "value"]
    if texts and not names:
        for place, row in enumerate(band.iter("Row")):
            names[int(float(row[values[0]].text or 0)) if values else place] = row[texts[0][1]].text
    return {code: name for code, name in names.items() if name}
