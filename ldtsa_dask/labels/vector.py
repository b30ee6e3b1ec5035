"""Read labelled points and polygons from GIS files and GeoDataFrames."""

from __future__ import annotations

import shutil
import tempfile
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS

from ..errors import LdtsaError, ReadError, listing, redact
from ..io import storage
from .classes import classes_of
from .shapes import ShapeLabels

_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_IN_ARCHIVES = (".shp", ".gpkg", ".geojson")


def from_features(frame: Any, column: str | None, crs: CRS | None) -> ShapeLabels:
    """Labels from a GeoDataFrame."""
    if frame.empty:
        raise LdtsaError("The labels hold no features.")
    # A GeoPackage cannot leave its CRS out, and gives it such a name instead.
    if crs is None and frame.crs is not None and not frame.crs.name.startswith("Undefined"):
        crs = CRS.from_wkt(frame.crs.to_wkt())
    attributes = pd.DataFrame(frame.select_dtypes(exclude="geometry"))
    return ShapeLabels.of(frame.geometry.to_numpy(), classes_of(attributes, column), crs)


def read_features(url: str, layer: str | None) -> tuple[Any, tuple[str, ...]]:
    """One layer of a file as a GeoDataFrame, and all the files that it is made of."""
    storage.details(url)
    name = PurePosixPath(storage.file_name(url))
    urls = [url]
    if name.suffix.lower() == ".shp":
        endings = [end.upper() if name.suffix.isupper() else end for end in _SHAPEFILE_PARTS]
        parts = {end.lower(): storage.beside(url, name.stem + end) for end in endings}
        urls += filter(storage.exists, parts.values())
        if lacking := [name.stem + end for end in _SHAPEFILE_PARTS[:2] if parts[end] not in urls]:
            raise LdtsaError(
                f"{redact(url)} needs {listing(lacking)} beside it. Copy all the Shapefile's parts."
            )
    with tempfile.TemporaryDirectory() as folder:
        path, *_ = urls if storage.is_local(url) else [_fetched(part, Path(folder)) for part in urls]
        try:
            source, layer = _chosen(path, layer, redact(url))
            return pyogrio.read_dataframe(source, layer=layer, on_invalid="fix"), tuple(urls)
        except (DataSourceError, DataLayerError, zipfile.BadZipFile, UnicodeDecodeError) as error:
            cause = str(error).split("; It might help")[0].replace(path, name.name)
            raise ReadError(redact(f"Cannot read {url}: {cause}")) from None


def _fetched(url: str, folder: Path) -> str:
    """A local copy, since GDAL does not share fsspec's file systems and credentials."""
    target = folder / storage.file_name(url)

    def copy() -> None:
        fs, path = storage.locate(url)
        with fs.open(path, "rb") as source, target.open("wb") as local:
            shutil.copyfileobj(source, local)

    storage.retried(url, copy)
    return str(target)


def _chosen(path: str, layer: str | None, shown: str) -> tuple[str, str]:
    """GDAL's path and name of the layer that was asked for, or of the only one with geometry."""
    sources = [path]
    if path.lower().endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        sources = [f"/vsizip/{path}/{name}" for name in names if name.lower().endswith(_IN_ARCHIVES)]
    # Tables without geometry, such as QGIS's layer_styles, are no labels.
    layers = [(source, name) for source in sources for name, kind in pyogrio.list_layers(source) if kind]
    if not layers:
        raise LdtsaError(
            f"{shown} holds no points or polygons. Give a GeoPackage, Shapefile or GeoJSON that does."
        )
    wanted = [each for each in layers if layer is None or each[1].casefold() == layer.casefold()]
    if len(wanted) != 1:
        problem = "several layers" if wanted else f"no layer {layer}, only"
        raise LdtsaError(
            f"{shown} has {problem}: {listing(name for _, name in layers)}. Choose one with layer= (--layer)."
        )
    return wanted[0]
