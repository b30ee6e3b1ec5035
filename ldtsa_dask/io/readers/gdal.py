"""Anything that GDAL opens. It describes every raster, and reads all but the usual kinds of TIFF."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, Interleaving, MaskFlags

from ...errors import LdtsaError, listing
from ...kernels import buffers
from ...scene.axes import Variables
from ...scene.conform import working_dtype
from ...scene.fills import with_fill
from ...scene.grid import Window
from ...scene.source import Source
from ...scene.spectral import storable
from .. import storage
from .arrays import array_source
from .common import first_bytes, hash_of, is_tiff
from .dependencies import dependencies
from .gdal_tags import acquisition_time, described_bands, layer_attrs, placement
from .refusals import refusal
from .sparse import SparseSource
from .tiff import TiffArray, TiffHeader, local_header, read_header

_CACHE_BYTES = 32 << 20
#: On disk, smaller blocks cost more in Python than GDAL's opening of the file does.
_SMALLEST_BLOCK = 64 << 10

# A scene without a map grid is ordinary here, and warning filters cannot be set safely for one thread.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning, module="ldtsa_dask")


@dataclass(kw_only=True, eq=False)
class GdalSource(SparseSource):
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
        # The system maps far more than a narrow window's part of each strip, and counts it as memory in use.
        mapped = self.mappable and 2 * window.shape[1] >= self.block[1]
        if mapped and not self.band_block:
            out = buffers.empty((*window.shape, len(indexes)), self.dtype).transpose(2, 0, 1)
        else:
            out = buffers.empty((len(indexes), *window.shape), self.dtype)
        with storage.open_raster(
            self.urls[0], self.driver, self.subdataset, **self._settings(mapped)
        ) as file:
            if file.shape != self.grid.shape:
                raise OSError("it was replaced by a file of another size after it was opened")
            if len(set(file.dtypes)) == 1:
                file.read(indexes, window=area, out=out)
            else:
                for index, plane in zip(indexes, out, strict=True):
                    file.read(index, window=area, out=plane)
            if self.mask is not None:
                if isinstance(self.mask, int):
                    valid = file.read([self.mask], window=area)
                else:
                    valid = file.read_masks(indexes if self.mask == "band" else indexes[:1], window=area)
                np.copyto(out, self.bands.nodata[bands, None, None].astype(self.dtype), where=valid == 0)
        return out

    def _settings(self, mapped: bool) -> dict[str, Any]:
        # Each block is wanted once, so the cache needs room only for the one at hand, in all its bands.
        block_bytes = math.prod(self.block) * (self.band_block or len(self.bands)) * self.dtype.itemsize
        settings: dict[str, Any] = {
            "GDAL_CACHEMAX": _CACHE_BYTES + 2 * block_bytes,
            "GDAL_NUM_THREADS": "1",  # JPEG 2000 would take every core in every worker
            "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # or a truncated JPEG ends in grey
            "GTIFF_VIRTUAL_MEM_IO": "YES" if mapped else "NO",
        }
        self_contained = self.driver in ("GTiff", "JP2OpenJPEG") and (
            self.mask is None or len(self.urls) == 1
        )
        if self_contained:
            settings["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"  # no sidecar holds any of its pixels
        return settings


def open_gdal(url: str, variable: Variables = None, layer: bool = False) -> Source:
    """A raster, or the subdataset of a container whose name ends in `variable`."""
    header = None
    if storage.is_remote(url) and is_tiff(url):
        file = storage.PagedFile(storage.pin(url), recording=True)
        header = read_header(file)  # type: ignore[arg-type]
        if header and (source := _from_fetched_header(file, header, layer)):
            return source
    try:
        with storage.open_raster(url) as dataset:
            if dataset.driver == "GTiff" and storage.is_local(url):
                header = local_header(url)
            if dataset.count:
                return _source(dataset, url, None, layer, header)
            names = dataset.subdatasets
    except rasterio.RasterioIOError as error:
        if "not recognized as" not in str(error):
            raise
        # GDAL says the same of a file that it cannot fetch.
        if is_tiff(url):
            raise OSError("it is a TIFF, but GDAL could not fetch or parse its header") from None
        raise refusal(first_bytes(url)) from None
    subdataset = _chosen(names, variable, url)
    with storage.open_raster(url, subdataset=subdataset) as dataset:
        return _source(dataset, url, subdataset, layer, None)


def _from_fetched_header(file: storage.PagedFile, header: TiffHeader, layer: bool) -> Source | None:
    """A remote GeoTIFF, described without a further request. None if GDAL needs more than its header."""
    url = file.file.url
    name = storage.file_name(url)
    if header.masked or storage.exists(storage.beside(url, f"{name}.msk")):
        return None
    extra = storage.beside(url, f"{name}.aux.xml")
    sidecars = {"scene.tif.aux.xml": storage.read_bytes(extra)} if storage.exists(extra) else {}
    with storage.open_header("scene.tif", file.size, file.pages, sidecars) as dataset:
        if dataset.transform.is_identity:  # a world file or RPCs may lie beside it
            return None
        files: dict[str, object] = {url: storage.signature(url)}
        if sidecars:
            files[extra] = None
        return _source(dataset, url, None, layer, header, files)


def _chosen(names: list[str], variable: Variables, url: str) -> str:
    matches = [name for name in names if variable is None or name.endswith(f":{variable}")]
    if not names:
        raise LdtsaError("It has no bands.")
    if len(matches) != 1:
        short = listing(name.rpartition(storage.file_name(url))[2].strip('":') for name in names)
        raise LdtsaError(f"It holds several rasters: {short}. Choose with variable=.")
    return matches[0]


def _source(
    dataset: rasterio.DatasetReader,
    url: str,
    subdataset: str | None,
    layer: bool,
    header: TiffHeader | None,
    files: dict[str, object] | None = None,
) -> Source:
    alpha = _alpha(dataset)
    indexes = [index for index in dataset.indexes if index != alpha]
    mask, dtype, nodata = _fills(dataset, indexes, alpha)
    bands = described_bands(dataset, indexes, nodata)
    grid, attrs = placement(dataset)
    if layer:
        attrs |= layer_attrs(dataset)
    files = files or dependencies(dataset, url)
    versions = [(name, version) for name, version in files.items() if version is not None]
    placed = (grid.shape, tuple(grid.transform), grid.crs and grid.crs.to_wkt())
    description: dict[str, Any] = {
        "grid": grid,
        "bands": bands,
        "dtype": dtype,
        "urls": tuple(files),
        "token": storage.token(versions, placed, hash_of(bands), subdataset, attrs),
        "attrs": attrs,
        "time": acquisition_time(dataset),
        "stored": header.stored() if header and mask is None else None,
    }
    if header and mask is None and _worth_decoding(header, dataset, url):
        array = TiffArray.of(url if storage.is_local(url) else storage.pin(url), header)
        return array_source(array, header.layout.roles, **description)
    return GdalSource(
        block=dataset.block_shapes[0],
        band_block=1 if len(indexes) > 1 and dataset.interleaving == Interleaving.band else None,
        subdataset=subdataset,
        driver=dataset.driver,
        indexes=range(1, len(indexes) + 1) if indexes[-1] == len(indexes) else tuple(indexes),
        mask=mask,
        mappable=dataset.driver == "GTiff" and not (dataset.compression or mask) and storage.is_local(url),
        **description,
    )


def _worth_decoding(header: TiffHeader, dataset: rasterio.DatasetReader, url: str) -> bool:
    layout = header.layout
    # GDAL cuts one long strip into rows, and may read signed bytes or half floats in a way of its own.
    agrees = layout.block == dataset.block_shapes[0] and layout.dtype.name == dataset.dtypes[0]
    if not (layout.decodable and agrees):
        return False
    if not storage.is_local(url):
        return True
    return bool(dataset.compression) and math.prod(layout.chunks) * layout.dtype.itemsize >= _SMALLEST_BLOCK


def _fills(
    dataset: rasterio.DatasetReader, indexes: list[int], alpha: int | None
) -> tuple[int | str | None, np.dtype, np.ndarray]:
    """Which mask applies, a dtype with room for its fill, and each band's nodata value."""
    stored = {np.dtype(kind.replace("complex_int16", "complex64")) for kind in dataset.dtypes}
    dtype = np.result_type(*map(working_dtype, stored))
    flags = dataset.mask_flag_enums
    nodata = storable(np.array(dataset.nodatavals, float)[np.array(indexes) - 1], dtype)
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
    return mask, dtype, nodata


def _alpha(dataset: rasterio.DatasetReader) -> int | None:
    """The alpha band, unless it holds measurements: GDAL calls any fourth byte band alpha by default."""
    if dataset.count == 1 or ColorInterp.alpha not in dataset.colorinterp:
        return None
    index = dataset.colorinterp.index(ColorInterp.alpha) + 1
    sample = dataset.read(index, out_shape=(min(dataset.height, 32), min(dataset.width, 256)))
    shown = sample[sample != 0]
    return None if 2 * np.count_nonzero(shown != sample.max()) > shown.size else index
