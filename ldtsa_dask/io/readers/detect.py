"""Tell a file's format and hand it to its reader."""

from __future__ import annotations

import os
from collections.abc import Callable

from ...errors import LdtsaError, redact
from ...scene.axes import Variables
from ...scene.source import Source
from .. import storage
from .common import is_store

Reader = Callable[[str, Variables, bool], Source]
_GDAL_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".png", ".jpg")
_VECTOR_SUFFIXES = (".csv", ".shp", ".shx", ".dbf", ".geojson")
_HDF5 = b"\x89HDF\r\n\x1a\n"


def open_source(url: str, variable: Variables = None, layer: bool = False) -> Source:
    """One file or store as a source. A `layer` comes with its class names and colours."""

    def attempt() -> Source | FileNotFoundError:
        try:
            reader = _reader(url)
        except FileNotFoundError as error:
            return error
        return reader(url, variable, layer)

    try:
        found = storage.retried(url, attempt)
    except LdtsaError as error:
        raise LdtsaError(redact(f"{url}: {error}")) from None
    if isinstance(found, FileNotFoundError):
        raise found
    return found


def _reader(url: str) -> Reader:
    suffix = os.path.splitext(storage.file_name(url))[1].lower()
    # A web server shows no folders, so a store is also known by its name.
    named = suffix == ".zarr" and is_store(url)
    folder = named or storage.details(url)["type"] == "directory"
    if named or (folder and is_store(url)):
        from .zarr import open_zarr

        return open_zarr
    from . import classic, envi, gdal

    if folder or suffix in _GDAL_SUFFIXES:
        return envi.open_envi if suffix.startswith(".tif") and envi.describes_tiff(url) else gdal.open_gdal
    if suffix in _VECTOR_SUFFIXES:
        raise LdtsaError("It is a table or a vector file, which can hold labels; expected a raster.")
    if suffix == ".hdr":
        return envi.open_envi
    with storage.open_binary(url) as file:
        start = file.read(520)
    if not start:
        raise LdtsaError("The file is empty. Copy it again.")
    # MATLAB v7.3 is HDF5 after a header of 512 bytes.
    if start.startswith(_HDF5) or start[512:] == _HDF5:
        from .hdf5 import open_hdf5

        return open_hdf5
    for magic, reader in (
        (b"\x93NUMPY", classic.open_npy),
        (b"MATLAB 5.0", classic.open_matlab),
        ((b"CDF\x01", b"CDF\x02"), classic.open_netcdf3),
    ):
        if start.startswith(magic):
            return reader
    if suffix == ".npz":
        return classic.open_npz
    return envi.open_envi if envi.header_beside(url) else gdal.open_gdal
