"""Tell a file's format and hand it to its reader."""

from __future__ import annotations

import os
from collections.abc import Callable

from ...errors import LdtsaError, redact
from ...scene.axes import Variables
from ...scene.source import Source
from .. import storage

Reader = Callable[[str, Variables, bool], Source]
_GDAL_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".png", ".jpg")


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
    if suffix == ".zarr" or storage.details(url)["type"] == "directory":
        from .zarr import is_store, open_zarr

        if is_store(url):
            return open_zarr
        storage.details(url)
    from .gdal import open_gdal

    return open_gdal
