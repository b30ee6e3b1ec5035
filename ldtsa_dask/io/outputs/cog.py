"""Turn a variable of a finished store into a Cloud-Optimised GeoTIFF, in bounded memory."""

from __future__ import annotations

import warnings
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
import xarray as xr
from rasterio.errors import NotGeoreferencedWarning

from ...parallel.progress import tracked
from ...scene.arrays import bands_of, grid_of, legend_of
from ...scene.grid import Tiling
from ...scene.legend import Legend
from ..storage import locate
from .store import nodata_of
from .targets import whole_file, write_text

_TAGS = (
    "flag_values",
    "flag_meanings",
    "flag_colors",
    "class_names",
    "training_pixels",
    "ldtsa_model",
    "ldtsa_options",
)


def export(store: str, variable: str, target: str) -> None:
    """Write `target`, replacing any file there only once the new one is whole."""
    array = xr.open_zarr(store, chunks=None, mask_and_scale=False, zarr_format=3)[variable]
    legend = legend_of(array) if array.ndim == 2 else None
    fs, path = locate(target)
    # GDAL's default cache is a share of the machine's memory, whatever the process may use.
    with whole_file(target) as scratch, rasterio.Env(GDAL_CACHEMAX=256 << 20), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        # The COG driver can only copy, and given an array it would hold all of it.
        plain = scratch.with_name(f"plain-{scratch.name}")
        _write_plain(array, legend, plain)
        rasterio.shutil.copy(
            plain,
            scratch,
            driver="COG",
            compress="deflate",
            level=1,
            bigtiff="if_safer",
            sparse_ok=nodata_of(array) is not None,
            num_threads="all_cpus",
            # Any averaging of class codes invents classes.
            overview_resampling="average" if array.dtype.kind == "f" and not legend else "nearest",
        )
    for sidecar in (".aux.xml", ".ovr", ".msk"):  # an older file's would be read as this one's
        with suppress(FileNotFoundError):
            fs.rm_file(path + sidecar)
    if legend and legend.named and _has_palette(array):
        write_text(f"{target}.aux.xml", _category_names(legend))


def _has_palette(array: xr.DataArray) -> bool:
    return array.dtype in (np.uint8, np.uint16)


def _write_plain(array: xr.DataArray, legend: Legend | None, path: Path) -> None:
    grid, nodata = grid_of(array), nodata_of(array)
    layers = array if array.ndim == 3 else array.expand_dims("band")
    tiling = Tiling(grid.shape, array.encoding["chunks"][-2:])
    profile = {"height": grid.height, "width": grid.width, "crs": grid.crs, "transform": grid.transform}
    profile |= {
        "count": len(layers),
        "dtype": np.promote_types(array.dtype, "u1") if array.dtype == bool else array.dtype,
    }
    with rasterio.open(
        path,
        "w",
        "GTiff",
        nodata=nodata,
        tiled=True,
        blockxsize=512,
        blockysize=512,
        sparse_ok=True,
        interleave="band",
        bigtiff="yes",
        photometric="palette" if legend and _has_palette(array) else "minisblack",
        **profile,
    ) as file:
        tags = {key: array.attrs[key] for key in _TAGS if key in array.attrs}
        if "flag_values" in tags:
            tags["flag_values"] = " ".join(map(str, np.atleast_1d(tags["flag_values"])))
        file.update_tags(**tags)
        _describe_layers(file, array)
        if legend and _has_palette(array):
            colours = zip(legend.codes, legend.colours, strict=True)
            file.write_colormap(1, {code: (*bytes.fromhex(colour[1:]), 255) for code, colour in colours})
        for tile in tracked("Writing GeoTIFF", tiling, len(tiling)):
            window = tiling.window(tile)
            block = array.variable[(..., *window.slices)].values.reshape(-1, *window.shape)
            file.write(block, window=((window.top, window.bottom), (window.left, window.right)))


def _describe_layers(file: rasterio.io.DatasetWriter, array: xr.DataArray) -> None:
    lead = array.dims[0] if array.ndim == 3 else None
    if lead not in (None, "band"):
        labels = array.coords.get("class_name", array[lead]).values
        file.descriptions = [label if "class_name" in array.coords else f"{lead} {label}" for label in labels]
        return
    bands = bands_of(array if lead else array.expand_dims("band"))
    file.scales, file.offsets = bands.scale.tolist(), bands.offset.tolist()
    if lead is None or bands.named:
        file.descriptions = bands.labels if lead else (array.name,)
    for n in range(len(bands) * (bands.wavelengths is not None)):
        assert bands.wavelengths is not None
        file.update_tags(
            n + 1, wavelength=bands.wavelengths[n], wavelength_units="Nanometers", bbl=int(bands.good[n])
        )


def _category_names(legend: Legend) -> str:
    """GDAL keeps a GeoTIFF's category names in a sidecar file, which rasterio cannot write."""
    root = ElementTree.Element("PAMDataset")
    names = ElementTree.SubElement(ElementTree.SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
    name_of = legend.name_of
    for code in range(legend.codes[-1] + 1):
        ElementTree.SubElement(names, "Category").text = name_of.get(code, "")
    return ElementTree.tostring(root, encoding="unicode")
