"""What GDAL's metadata says of a raster: its place, bands, date and classes."""

from __future__ import annotations

import re
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import ColorInterp

from ...scene.arrays import legend_attrs
from ...scene.bands import Bands
from ...scene.grid import Grid
from ...scene.legend import Legend
from ...scene.spectral import nanometres, real_names
from .control_points import affine_through
from .times import tagged_time

_IN_NAME = re.compile(r"([\d.]+) ?(nanomet\w+|nm|micromet\w+|um)\b", re.I)
_LAYER_TAGS = ("flag_values", "flag_meanings", "flag_colors", "class_names", "training_pixels")
#: GDAL's codes for a column of an attribute table.
_TEXT_TYPE = "2"
_NAME_USAGE = "2"
_VALUE_USAGE = "5"
_COLOUR_USAGES = {"6": "red", "7": "green", "8": "blue"}


def placement(dataset: rasterio.DatasetReader) -> tuple[Grid, dict[str, Any]]:
    """The grid, and the attribute `placed_by` if the file is placed in a way that no grid can hold."""
    grid = Grid(dataset.height, dataset.width, dataset.transform, dataset.crs or None)
    if not grid.transform.is_identity:
        return grid, {}
    points, crs = dataset.gcps
    if points:
        pixels = np.array([(point.col, point.row) for point in points])
        places = np.array([(point.x, point.y) for point in points])
        if transform := affine_through(pixels, places):
            return Grid(*grid.shape, transform, crs or None), {}
        return Grid(*grid.shape), {"placed_by": "ground control points (GCPs)"}
    if dataset.tags(ns="RPC"):
        return Grid(*grid.shape), {"placed_by": "rational polynomial coefficients (RPCs)"}
    if dataset.tags(ns="GEOLOCATION"):
        return Grid(*grid.shape), {"placed_by": "arrays of longitudes and latitudes"}
    return grid, {}


def acquisition_time(dataset: rasterio.DatasetReader) -> np.datetime64 | None:
    return tagged_time(dataset.tags() | dataset.tags(ns="IMAGERY"))


def described_bands(dataset: rasterio.DatasetReader, indexes: list[int], nodata: np.ndarray) -> Bands:
    """The bands with GDAL's numbers `indexes`."""
    at = np.array(indexes) - 1
    tags = [{key.lower(): value for key, value in dataset.tags(index).items()} for index in indexes]
    descriptions = np.array(dataset.descriptions, object)[at].tolist()
    return Bands.of(
        len(indexes),
        real_names(descriptions),
        _wavelengths(dataset, indexes, tags, descriptions),
        np.array(dataset.scales)[at],
        np.array(dataset.offsets)[at],
        nodata,
        [float(band.get("bbl", 1)) != 0 for band in tags],
    )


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


def layer_attrs(dataset: rasterio.DatasetReader) -> dict[str, Any]:
    """A class map's legend, and what else a map of this package says of itself."""
    tags = dataset.tags() | dataset.tags(1)
    attrs: dict[str, Any] = {name: tags[name] for name in _LAYER_TAGS if name in tags}
    if re.fullmatch(r"-?\d+", tags.get("unknown", "")):
        attrs["unknown"] = int(tags["unknown"])
    if dataset.nodata is not None and np.isnan(dataset.nodata):
        attrs["nodata"] = np.nan  # Bands cannot tell this from no nodata value, under which 0 is no class.
    if "flag_values" in attrs:
        return attrs | {"flag_values": [int(code) for code in re.findall(r"-?\d+", attrs["flag_values"])]}
    band = _first_band(dataset)
    table_names, colours = _attribute_table(band)
    categories = {code: category.text for code, category in enumerate(band.iter("Category")) if category.text}
    names = categories or table_names
    if dataset.colorinterp[0] == ColorInterp.palette:
        colours = {code: "#" + bytes(rgba[:3]).hex() for code, rgba in dataset.colormap(1).items()}
    # A TIFF's palette is padded with black to the range of its dtype.
    coloured = [code for code, colour in colours.items() if colour != "#000000"]
    codes = set(names or coloured) - {dataset.nodata}
    return attrs | legend_attrs(Legend.of(codes, names, colours)) if codes else attrs


def _first_band(dataset: rasterio.DatasetReader) -> ElementTree.Element:
    """rasterio reads neither category names nor attribute tables, but GDAL writes both into a VRT."""
    with rasterio.MemoryFile(ext="vrt") as memory:
        rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        return ElementTree.fromstring(memory.read()).findall("VRTRasterBand")[0]


def _attribute_table(band: ElementTree.Element) -> tuple[dict[int, str], dict[int, str]]:
    """The name and the colour of each code, as far as a band's attribute table has them."""
    fields = list(band.iter("FieldDefn"))
    rows = [[cell.text or "" for cell in row] for row in band.iter("Row")]

    def column(usage: str, pattern: str, text: bool = False) -> list[str] | None:
        """The cells of the column with one of GDAL's usages, else of the first with a fitting name."""
        kind = [n for n, field in enumerate(fields) if (field.findtext("Type") == _TEXT_TYPE) == text]
        found = [n for n in kind if fields[n].findtext("Usage") == usage]
        found += [n for n in kind if re.search(pattern, fields[n].findtext("Name", ""), re.I)]
        return [row[found[0]] for row in rows] if found else None

    values = column(_VALUE_USAGE, "^value$")
    codes = [int(float(value or 0)) for value in values] if values else range(len(rows))
    texts = column(_NAME_USAGE, "class|name|label|cover", text=True) or column(_NAME_USAGE, "", text=True)
    names = {code: name for code, name in zip(codes, texts or (), strict=False) if name}
    channels = [column(usage, f"^({name}|{name[0]})$") for usage, name in _COLOUR_USAGES.items()]
    if not all(channels):
        return names, {}
    levels = np.array(channels, float).T
    if levels.max() <= 1:  # ERDAS and ArcGIS may store shares
        levels *= 255
    triples = levels.round().clip(0, 255).astype(np.uint8)
    return names, {code: "#" + rgb.tobytes().hex() for code, rgb in zip(codes, triples, strict=True)}
