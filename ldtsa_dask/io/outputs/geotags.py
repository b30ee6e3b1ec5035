"""What a GeoTIFF says about its pixels: its tags, as GDAL encodes them, and its .aux.xml."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import rasterio
import xarray as xr
from rasterio.crs import CRS
from rasterio.errors import NotGeoreferencedWarning

from ...scene.arrays import bands_of, grid_of, legend_of
from ...scene.legend import Legend
from . import tiff
from .dataset import written_nodata

_TAGS = (
    "flag_values",
    "flag_meanings",
    "flag_colors",
    "class_names",
    "unknown",
    "training_pixels",
    "ldtsa_model",
    "ldtsa_options",
)
#: What XML 1.0 cannot hold, even escaped.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Description:
    """The tags of a deflated, tiled, pixel-interleaved TIFF, and the text of its sidecar if it needs one."""

    fields: dict[int, tiff.Field]
    sidecar: str | None


def tiff_dtype(dtype: np.dtype) -> np.dtype:
    """The type that GDAL knows in which an array's values are written."""
    wider = {"bool": "uint8", "float16": "float32"}
    return np.dtype(wider.get(dtype.name, dtype.name))


def describe(array: xr.DataArray) -> Description:
    """Have GDAL write one pixel of the array in memory, and take its tags."""
    grid = grid_of(array)
    legend = legend_of(array) if array.ndim == 2 and array.dtype in (np.uint8, np.uint16) else None
    profile = {
        "driver": "GTiff",
        "height": 1,
        "width": 1,
        "count": len(array) if array.ndim == 3 else 1,
        "dtype": tiff_dtype(array.dtype),
        "crs": grid.crs,
        "transform": grid.transform,
        "nodata": written_nodata(array),
        "photometric": "palette" if legend else "minisblack",
        "compress": "deflate",
        "interleave": "pixel",
        "tiled": True,
        "sparse_ok": True,
        "bigtiff": "no",
        "endianness": "little",
    }
    with rasterio.Env(GDAL_PAM_ENABLED=True), rasterio.MemoryFile() as memory, warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        with memory.open(**profile) as file:
            file.update_tags(**_tags(array))
            _describe_layers(file, array)
            if legend:
                colours = zip(legend.codes, legend.colours, strict=True)
                file.write_colormap(1, {code: (*bytes.fromhex(colour[1:]), 255) for code, colour in colours})
        with rasterio.open(memory.name) as file:
            # GDAL puts a CRS that GeoTIFF's keys cannot express, such as a rotated pole, in a sidecar.
            crs = grid.crs if len(file.files) > 1 else None
        fields = tiff.fields_of(bytes(memory.getbuffer()))
    return Description(fields, _sidecar(crs, legend if legend and legend.named else None))


def _tags(array: xr.DataArray) -> dict[str, str]:
    tags = {key: array.attrs[key] for key in _TAGS if key in array.attrs}
    if "flag_values" in tags:
        tags["flag_values"] = " ".join(map(str, np.atleast_1d(tags["flag_values"])))
    if "class_names" in tags:
        # GDAL keeps tags as XML. This one is JSON, whose escapes keep the names exact.
        tags["class_names"] = _NOT_XML.sub(lambda match: f"\\u{ord(match[0]):04x}", tags["class_names"])
    return tags


def _describe_layers(file: rasterio.io.DatasetWriter, array: xr.DataArray) -> None:
    lead = array.dims[0] if array.ndim == 3 else None
    if lead not in (None, "band"):
        if "class_name" in array.coords:
            file.descriptions = [_xml_text(name) for name in array["class_name"].values]
        else:
            file.descriptions = [_xml_text(f"{lead} {label}") for label in array[lead].values]
        return
    bands = bands_of(array)
    file.scales = bands.scale.tolist()
    file.offsets = bands.offset.tolist()
    if lead is None:
        file.descriptions = [_xml_text(array.name)]
    elif bands.named:
        file.descriptions = [_xml_text(label) for label in bands.labels]
    if bands.wavelengths is not None:
        for n, wavelength in enumerate(bands.wavelengths):
            file.update_tags(
                n + 1, wavelength=wavelength, wavelength_units="Nanometers", bbl=int(bands.good[n])
            )


def _sidecar(crs: CRS | None, legend: Legend | None) -> str | None:
    """GDAL keeps a GeoTIFF's category names only here, and rasterio cannot write them."""
    if crs is None and legend is None:
        return None
    root = ElementTree.Element("PAMDataset")
    if crs is not None:
        ElementTree.SubElement(root, "SRS").text = crs.to_wkt(version="WKT2_2019")
    if legend is not None:
        band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
        names = ElementTree.SubElement(band, "CategoryNames")
        name_of = legend.name_of
        for code in range(max(legend.codes) + 1):
            ElementTree.SubElement(names, "Category").text = _xml_text(name_of.get(code, ""))
    return ElementTree.tostring(root, encoding="unicode")


def _xml_text(text: object) -> str:
    return _NOT_XML.sub(" ", str(text))
