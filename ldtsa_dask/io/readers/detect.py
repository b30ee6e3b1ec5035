"""Tell a file's format and hand it to its reader."""

from __future__ import annotations

import os

from ...errors import LdtsaError, redact
from ...scene.axes import Variables
from ...scene.source import Source
from .. import storage
from .common import first_bytes, is_store
from .container import only_date
from .envi_header import header_beside, header_candidates
from .refusals import refusal

_TIFF_SUFFIXES = (".tif", ".tiff")
_GDAL_SUFFIXES = (".jp2", ".vrt", ".png", ".jpg")
_VECTOR_SUFFIXES = (".csv", ".shp", ".shx", ".dbf", ".geojson", ".kml", ".xlsx")
_HDF5 = b"\x89HDF\r\n\x1a\n"


def open_source(url: str, variable: Variables = None, layer: bool = False) -> Source:
    """One file or store of one date as a source. A `layer` comes with its class names and colours."""
    dates = open_dates(url, variable, layer)
    try:
        return only_date(dates)
    except LdtsaError as error:
        raise LdtsaError(redact(f"{url}: {error}")) from None


def open_dates(url: str, variable: Variables = None, layer: bool = False) -> list[Source]:
    """A source for each step along a file's time dimension, in its order, or one if it has none.

    Examples
    --------
    >>> import numpy as np, xarray as xr
    >>> days = np.array(["2024-05-01", "2024-06-01"], "datetime64[ns]")
    >>> series = xr.DataArray(np.ones((2, 3, 4)), {"time": days}, ("time", "y", "x"), name="ndvi")
    >>> series.to_netcdf("ndvi.nc", engine="scipy")
    >>> [str(date.time)[:10] for date in open_dates(storage.absolute("ndvi.nc"))]
    ['2024-05-01', '2024-06-01']
    """

    def attempt() -> list[Source] | FileNotFoundError:
        with storage.remembering():
            try:
                store = _is_zarr(url)
            except FileNotFoundError as error:  # returned, since it is not worth another attempt
                return error
            if store:
                from .zarr import open_zarr

                return open_zarr(url, variable, layer)
            return _open_file(url, variable, layer)

    try:
        found = storage.retried(url, attempt)
    except LdtsaError as error:
        raise LdtsaError(redact(f"{url}: {error}")) from None
    if isinstance(found, FileNotFoundError):
        raise found
    return found


def _suffix(url: str) -> str:
    return os.path.splitext(storage.file_name(url))[1].lower()


def _is_zarr(url: str) -> bool:
    """Whether it is a store. Raises FileNotFoundError if nothing is there."""
    if _suffix(url) in _TIFF_SUFFIXES:
        # Its header and whatever may lie beside it come in one round trip.
        sidecars = [storage.beside(url, storage.file_name(url) + end) for end in (".aux.xml", ".msk")]
        storage.ask_ahead([url, *sidecars, *header_candidates(url)])
    if _suffix(url) == ".zarr" and is_store(url):
        return True
    # A web server shows no folders, and answers for one with an index page, a refusal or nothing.
    if storage.is_web(url) and not _suffix(url) and is_store(url):
        return True
    return storage.details(url)["type"] == "directory" and is_store(url)


def _open_file(url: str, variable: Variables, layer: bool) -> list[Source]:
    from . import classic, envi, gdal

    suffix = _suffix(url)
    if suffix in _GDAL_SUFFIXES or storage.details(url)["type"] == "directory":
        return [gdal.open_gdal(url, variable, layer)]
    if suffix in _VECTOR_SUFFIXES:
        raise LdtsaError("It is a table or a vector file, which can hold labels; expected a raster.")
    if suffix == ".hdr":
        return [envi.open_envi(url, variable, layer)]
    start = first_bytes(url)
    if not start:
        raise refusal(start)
    # MATLAB v7.3 is HDF5 after a header of 512 bytes.
    if start.startswith(_HDF5) or start[512:] == _HDF5:
        from .hdf5 import open_hdf5

        return open_hdf5(url, variable, layer)
    if start.startswith((b"CDF\x01", b"CDF\x02")):
        return classic.open_netcdf3(url, variable, layer)
    if start.startswith(b"\x93NUMPY"):
        return [classic.open_npy(url)]
    if start.startswith(b"MATLAB 5.0"):
        return [classic.open_matlab(url, variable, layer)]
    if suffix == ".npz":
        return [classic.open_npz(url, variable, layer)]
    reader = envi.open_envi if header_beside(url) else gdal.open_gdal
    return [reader(url, variable, layer)]
