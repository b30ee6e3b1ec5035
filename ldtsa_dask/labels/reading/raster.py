"""Open a label raster, with the class names and colours that GIS programs keep beside it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import rasterio
from rasterio.crs import CRS

from ...errors import LdtsaError, ReadError, redact
from ...io import storage
from ...parallel.lazy import urls_of
from ...scene.arrays import grid_of
from ..base import Labels
from ..layers import as_layer
from ..placing.raster import RasterLabels, can_hold
from .styles import Style, from_class_table, is_class_table, read_style
from .text import parse_table, read_bytes, read_text

_MAY_BE_LOSSY = (".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".webp")
#: The files behind a virtual raster are made alike, so a few show their compression.
_MOST_CHECKED = 8


def open_raster(
    source: Any, url: str | None, crs: CRS | None, variable: str | None, nodata: tuple[float, ...] | None
) -> Labels:
    """Labels from an array or from the file at `url`. With `nodata`, all other values are classes."""
    if url is not None:  # first, since a JPEG's three bands would be blamed otherwise
        _require_lossless(url)
    array, declared, legend = as_layer(source, variable)
    files = urls_of(array)
    if url is not None:
        for behind in [each for each in files if each != url][:_MOST_CHECKED]:
            _require_lossless(behind)
    values: tuple[float, ...] = ()
    if nodata is not None:
        values = tuple(_rounded(value, array.dtype) for value in nodata)
    elif declared is not None and can_hold(array.dtype, declared):  # any other marks nothing
        values = (_rounded(declared, array.dtype),)
    if legend is not None and legend.unknown is not None:  # a map's unknown pixels have no class to teach
        values = (*values, legend.unknown)
        legend = legend.without_unknown()
    grid = grid_of(array)
    labels: Labels = RasterLabels(
        layer=array,
        grid=replace(grid, crs=crs or grid.crs),
        nodata=values,
        # A map of ours declares its fill, and all else in it is a class.
        checked=nodata is not None or "ldtsa_model" in array.attrs,
        legend=legend,
        colours=legend.colour_of if legend else {},
    )
    if url is None:
        return replace(labels, urls=tuple(dict.fromkeys(files)))
    urls = [url, *files]
    for sidecar, style in _sidecars(url):
        labels = labels.styled(style.names, style.colours_by_code)
        urls.append(sidecar)
    return replace(labels, urls=tuple(dict.fromkeys(urls)))


def _rounded(value: float, dtype: np.dtype) -> float:
    with np.errstate(over="ignore"):
        return float(dtype.type(value)) if dtype.kind == "f" else value


def _require_lossless(url: str) -> None:
    name = storage.file_name(url).lower()
    if not name.endswith(_MAY_BE_LOSSY) or not storage.exists(url):
        return
    try:
        codec = _remote_tiff_codec(url) if storage.is_remote(url) and ".tif" in name else _lossy_codec(url)
    except (rasterio.RasterioIOError, ValueError):
        return  # the reader names the cause
    if codec:
        raise LdtsaError(
            f"{redact(url)} has lossy compression ({codec}), which smears class codes into other numbers. "
            "Export the labels again from their source, as PNG or as GeoTIFF with DEFLATE or LZW."
        )


def _lossy_codec(url: str) -> str | None:
    with storage.open_raster(url) as dataset:
        structure = dataset.tags(ns="IMAGE_STRUCTURE")
        reversibility = dataset.get_tag_item("COMPRESSION_REVERSIBILITY", "IMAGE_STRUCTURE") or ""
        codec = structure.get("COMPRESSION", dataset.driver)
    inexact = reversibility.startswith("LOSSY") or float(structure.get("MAX_Z_ERROR", 0)) > 0.5
    return codec if inexact or "JPEG" in codec.split() else None


def _remote_tiff_codec(url: str) -> str | None:
    """From the header that the reader fetches anyway, where GDAL would ask for it again."""
    import tifffile

    with storage.open_binary(url) as file, tifffile.TiffFile(file) as tiff:
        return "JPEG" if tiff.pages.first.compression == tifffile.COMPRESSION.JPEG else None


def _sidecars(url: str) -> Iterator[tuple[str, Style]]:
    """ArcGIS's attribute table, a class list, a colour table and a QGIS style. Later colours win."""
    name = storage.file_name(url)
    stem = PurePosixPath(name).stem
    names = [name + ".vat.dbf", stem + ".vat.dbf", stem + ".csv", name + ".clr", stem + ".clr", stem + ".qml"]
    candidates = [storage.beside(url, each) for each in dict.fromkeys(names)]
    storage.ask_ahead(candidates)
    for sidecar in filter(storage.exists, candidates):
        read = _READERS.get(PurePosixPath(storage.file_name(sidecar)).suffix, read_style)
        style = read(sidecar)
        if style.names or style.colours:
            yield sidecar, style


def _class_list(url: str) -> Style:
    """A CSV of codes and names. One of the raster's name may also be something else, such as points."""
    from .table import has_positions

    try:
        table = parse_table(read_text(url), is_class_table, url)
    except LdtsaError:
        return Style({}, {})
    return Style({}, {}) if has_positions(table.columns) else from_class_table(table)


def _attribute_table(url: str) -> Style:
    import pyogrio

    from .vector import decoded

    encoding = storage.beside(url, storage.file_name(url).removesuffix("dbf") + "cpg")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.dbf")
        path.write_bytes(read_bytes(url))
        if storage.exists(encoding):
            path.with_suffix(".cpg").write_bytes(read_bytes(encoding))
        try:
            return from_class_table(decoded(pyogrio.read_dataframe(path), str(path)))
        except (pyogrio.errors.DataSourceError, UnicodeDecodeError):
            raise ReadError(
                f"Cannot read {redact(url)} as a table of classes. Repair or remove it."
            ) from None


_READERS = {".dbf": _attribute_table, ".csv": _class_list}
