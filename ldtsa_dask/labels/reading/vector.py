"""Read labelled points and polygons from GIS files and GeoDataFrames."""

from __future__ import annotations

import re
import shutil
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS

from ...errors import LdtsaError, ReadError, listing, redact
from ...io import storage
from ..placing.shapes import ShapeLabels
from .classes import classes_of, is_from_map
from .columns import Absent
from .geojson import read_geojson
from .styles import Style, from_qml, read_style
from .text import read_bytes

#: The files that a format needs beside the one that is named, and those that it may have.
_PARTS = {
    ".shp": ((".shx", ".dbf"), (".prj", ".cpg")),
    ".tab": ((".dat", ".map", ".id"), ()),
    ".mif": ((".mid",), ()),
    # While QGIS has a GeoPackage open, its latest edits are in the write-ahead log.
    ".gpkg": ((), (".gpkg-wal",)),
}
_JSON = (".geojson", ".json", ".geojsonl")
_IN_ARCHIVES = (".shp", ".gpkg", ".geojson", ".kml")
_KML_DISPLAY = "id timestamp begin end altitudeMode tessellate extrude visibility drawOrder icon snippet"


class Features(NamedTuple):
    """A table of attributes, and a shape or None for each of its rows."""

    table: pd.DataFrame
    shapes: np.ndarray
    crs: CRS | None
    styles: tuple[Style, ...] = ()

    @classmethod
    def of(cls, frame: Any) -> Features:
        """From a GeoDataFrame."""
        # A GeoPackage cannot leave its CRS out, and gives it such a name instead.
        declared = frame.crs is not None and not frame.crs.name.startswith("Undefined")
        crs = CRS.from_wkt(frame.crs.to_wkt()) if declared else None
        return cls(pd.DataFrame(frame.select_dtypes(exclude="geometry")), frame.geometry.to_numpy(), crs)

    def labels(self, column: str | None, crs: CRS | None) -> ShapeLabels:
        if not len(self.shapes):
            raise LdtsaError("The labels hold no features.")
        classes = classes_of(self.table, column, self.styles)
        if crs is None or (classes.from_map and self.crs):  # a file that we wrote knows its CRS
            crs = self.crs
        return ShapeLabels.of(self.shapes, classes, crs)


class _AbsentLayer(Absent):
    option = "layer"


class _Layer(NamedTuple):
    """GDAL's path of a file, and the position and name of a layer in it."""

    source: str
    position: int
    name: str


def read_features(url: str, layer: str | None) -> tuple[Features, tuple[str, ...]]:
    """One layer of a file, and all the files that it is made of."""
    storage.details(url)
    name = PurePosixPath(storage.file_name(url))
    urls = _files_of(url, name)
    features = _from_json(read_bytes(url), redact(url)) if name.suffix.lower() in _JSON else None
    if features is None:
        with tempfile.TemporaryDirectory() as folder:
            path, *_ = urls if storage.is_local(url) else [_fetched(part, Path(folder)) for part in urls]
            try:
                features = _read(path, layer, redact(url))
            except (DataSourceError, DataLayerError, zipfile.BadZipFile) as error:
                cause = str(error).split("; It might help")[0].replace(path, name.name)
                raise ReadError(redact(f"Cannot read {url}: {cause}")) from None
            except UnicodeDecodeError as error:
                raise LdtsaError(
                    f"The text in {redact(url)} is not in the encoding that it states ({error.encoding}). "
                    "For a Shapefile, put the true one in its .cpg file (1252 for Western Europe)."
                ) from None
    style = storage.beside(url, name.stem + ".qml")
    if storage.exists(style):
        urls.append(style)
        features = features._replace(styles=(read_style(style), *features.styles))
    return features, tuple(urls)


def _files_of(url: str, name: PurePosixPath) -> list[str]:
    needed, optional = _PARTS.get(name.suffix.lower(), ((), ()))
    urls = [url]
    for ending in (*needed, *optional):
        spellings = (storage.beside(url, name.stem + each) for each in (ending, ending.upper()))
        part = next(filter(storage.exists, spellings), None)
        if part is not None:
            urls.append(part)
        elif ending in needed:
            raise LdtsaError(f"{redact(url)} needs {name.stem}{ending} beside it. Copy all of its parts.")
    return urls


def _fetched(url: str, folder: Path) -> str:
    """A local copy, since GDAL does not share fsspec's file systems and credentials."""
    target = folder / storage.file_name(url)

    def copy() -> None:
        with storage.open_binary(url) as source, target.open("wb") as local:
            shutil.copyfileobj(source, local)

    storage.retried(url, copy)
    return str(target)


def _from_json(content: bytes, shown: str) -> Features | None:
    found = read_geojson(content, shown)
    return None if found is None else Features(*found)


def _read(path: str, wanted: str | None, shown: str) -> Features:
    layers = _layers(path, shown)
    chosen = [layer for layer in layers if wanted is None or layer.name.casefold() == wanted.casefold()]
    names = listing(layer.name for layer in layers)
    if not chosen:
        # One --layer serves all the files of a command, and one that we wrote has a single layer.
        if len(layers) == 1 and is_from_map((features := _read(path, None, shown)).table):
            return features
        raise _AbsentLayer(f"{shown} has no layer {wanted}, only: {names}. Choose one with layer= (--layer).")
    if all(layer.source.lower().endswith(".kml") for layer in chosen):
        return _from_kml(chosen)
    if len(chosen) > 1:  # a GPX file always has five layers, of which most are empty
        chosen = [layer for layer in chosen if _has_features(layer)] or chosen
    if len(chosen) > 1:
        raise LdtsaError(f"{shown} has several layers: {names}. Choose one with layer= (--layer).")
    (layer,) = chosen
    if layer.source.lower().endswith(".geojson") and layer.source != path:
        with zipfile.ZipFile(path) as archive:
            content = archive.read(layer.source.removeprefix(_in_archive(path, "")))
        if (found := _from_json(content, shown)) is not None:
            return found
    features = Features.of(_frame(layer))
    if layer.source.lower().endswith(".shp"):
        return features._replace(table=decoded(features.table, layer.source))
    return features._replace(styles=_stored_styles(layer))


def _has_features(layer: _Layer) -> bool:
    return bool(pyogrio.read_info(layer.source, layer=layer.position, force_feature_count=True)["features"])


def _frame(layer: _Layer) -> Any:
    with np.errstate(invalid="ignore"):
        return pyogrio.read_dataframe(layer.source, layer=layer.position, on_invalid="fix")


def _in_archive(path: str, member: str) -> str:
    return f"/vsizip/{{{path}}}/{member}"


def _layers(path: str, shown: str) -> list[_Layer]:
    sources = [path]
    if path.lower().endswith((".zip", ".kmz")):
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        sources = [_in_archive(path, name) for name in names if name.lower().endswith(_IN_ARCHIVES)]
    layers = []
    for source in sources:
        # Tables without geometry, such as QGIS's layer_styles, are no labels.
        listed = enumerate(pyogrio.list_layers(source))
        layers += [_Layer(source, position, name) for position, (name, kind) in listed if kind]
    if not layers:
        raise LdtsaError(
            f"{shown} holds no points or polygons. Give a GeoPackage, Shapefile or GeoJSON that does, or a "
            "label raster as a file of its own."
        )
    return layers


def _from_kml(layers: list[_Layer]) -> Features:
    """All the placemarks of some folders, each of which GDAL shows as a layer, with a column `folder`."""
    tables = []
    shapes = []
    for layer in layers:
        features = Features.of(_frame(layer))
        table = features.table.drop(columns=_KML_DISPLAY.split(), errors="ignore")
        # GDAL numbers folders that share a name.
        tables.append(table.assign(folder=re.sub(r" \(#\d+\)$", "", layer.name)).astype(object))
        shapes.append(features.shapes)
    table = pd.concat(tables, ignore_index=True)
    if "Name" in table:
        table["Name"] = table["Name"].mask(table["Name"].astype(str).str.match(r"(?i)untitled\b"))
    return Features(table, shapely.force_2d(np.concatenate(shapes)), CRS.from_epsg(4326))


def decoded(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """A dBASE table's text as UTF-8, where GDAL took it for Latin-1 because no encoding is stated.

    What is not UTF-8 gets the replacement character, which is refused in a class name.
    """
    stated = pyogrio.read_info(source)["encoding"] == "UTF-8"

    def repaired(text: Any) -> Any:
        if isinstance(text, str) and not text.isascii():
            with suppress(UnicodeError):
                return text.encode("latin-1").decode("utf-8", "strict" if stated else "replace")
        return text

    table = table.rename(columns=repaired)
    for name in table.columns[[dtype.kind not in "biufM" for dtype in table.dtypes]]:
        table[name] = table[name].map(repaired)
    return table


def _stored_styles(layer: _Layer) -> tuple[Style, ...]:
    """The styles that QGIS saved in a GeoPackage for one layer, the default first."""
    if "layer_styles" not in pyogrio.list_layers(layer.source)[:, 0]:
        return ()
    rows = pyogrio.read_dataframe(layer.source, layer="layer_styles").to_dict("records")
    styles = []
    for row in sorted(rows, key=lambda row: row.get("useAsDefault") not in (True, 1)):
        if row.get("f_table_name") == layer.name and isinstance(row.get("styleQML"), str):
            with suppress(ParseError):  # the labels themselves are whole
                styles.append(from_qml(row["styleQML"]))
    return tuple(styles)
