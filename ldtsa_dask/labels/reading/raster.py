"""Open a label raster, with the class names and colours that GIS programs keep beside it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from rasterio.crs import CRS

from ...errors import LdtsaError, ReadError, redact
from ...io import storage
from ...parallel.lazy import urls_of
from ...scene.arrays import grid_of
from ..base import Labels
from ..layers import as_layer
from ..placing.raster import RasterLabels
from .styles import Style, from_class_table, read_style
from .text import read_bytes

_MAY_BE_LOSSY = (".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".webp")


def open_raster(
    source: Any, url: str | None, crs: CRS | None, variable: str | None, nodata: tuple[float, ...] | None
) -> Labels:
    """Labels from an array or from the file at `url`. With `nodata`, all other values are classes."""
    if url is not None:
        _require_lossless(url)
    array, declared, legend = as_layer(source, variable)
    files = urls_of(array)
    for behind in files if url is not None else ():
        if behind != url:
            _require_lossless(behind)
    values = (() if declared is None else (declared,)) if nodata is None else nodata
    grid = grid_of(array)
    labels: Labels = RasterLabels(
        layer=array,
        grid=replace(grid, crs=crs or grid.crs),
        nodata=tuple(stored for value in values for stored in _as_stored(value, array.dtype, nodata is None)),
        # A map of ours declares its fill, and all else in it is a class.
        checked=nodata is not None or "ldtsa_model" in array.attrs,
        legend=legend,
        colours=legend.colour_of if legend else {},
    )
    urls = list(files) if url is None else [url, *files]
    for sidecar, style in _sidecars(url) if url is not None else ():
        labels = labels.styled(style.names, style.colours_by_code)
        urls.append(sidecar)
    return replace(labels, urls=tuple(dict.fromkeys(urls)))


def _as_stored(value: float, dtype: np.dtype, declared: bool) -> list[float]:
    """A nodata value as a raster's type rounds it. A file that declares one it cannot hold declares none."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return [float(dtype.type(value))]
    fits = dtype.kind != "b" and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)
    return [value] if fits or not declared else []


def _require_lossless(url: str) -> None:
    if not storage.file_name(url).lower().endswith(_MAY_BE_LOSSY):
        return
    try:
        with storage.open_raster(url) as dataset:
            structure = dataset.tags(ns="IMAGE_STRUCTURE")
            reversibility = dataset.get_tag_item("COMPRESSION_REVERSIBILITY", "IMAGE_STRUCTURE") or ""
            codec = structure.get("COMPRESSION", dataset.driver)
    except OSError:
        return  # the reader names the cause
    if (
        "JPEG" in codec.split()
        or reversibility.startswith("LOSSY")
        or float(structure.get("MAX_Z_ERROR", 0)) > 0.5
    ):
        raise LdtsaError(
            f"{redact(url)} has lossy compression ({codec}), which smears class codes into other numbers. "
            "Export the labels again from their source, as PNG or as GeoTIFF with DEFLATE or LZW."
        )


def _sidecars(url: str) -> Iterator[tuple[str, Style]]:
    """ArcGIS's attribute table, a colour table and a QGIS style. A later one's colours win."""
    name = storage.file_name(url)
    stem = PurePosixPath(name).stem
    for sidecar_name in (f"{name}.vat.dbf", f"{stem}.vat.dbf", f"{name}.clr", f"{stem}.clr", f"{stem}.qml"):
        sidecar = storage.beside(url, sidecar_name)
        if storage.exists(sidecar):
            yield sidecar, _attribute_table(sidecar) if sidecar_name.endswith(".dbf") else read_style(sidecar)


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
