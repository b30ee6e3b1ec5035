"""Scenes and results as xarray objects: how a grid, bands and a legend are written on one and read back."""

from __future__ import annotations

import json
import re
from typing import Any

import numpy as np
import rioxarray  # noqa: F401  (registers the .rio accessor)
import xarray as xr
from affine import Affine

from .arithmetic import AS_DECLARED
from .bands import Bands
from .georeference import crs_of, transform_of
from .grid import Grid
from .legend import Legend
from .spectral import PER_BAND, bands_of, storable

__all__ = ["bands_of", "grid_of", "legend_attrs", "legend_of", "on_grid", "scene_array", "with_coords_of"]


def on_grid(data: Any, grid: Grid, lead: str | None = None, **options: Any) -> xr.DataArray:
    """A (y, x) or (lead, y, x) array with CF coordinates and `spatial_ref`; options go to DataArray.

    The coordinates of a rotated grid count pixels, so that a crop still knows where it lies.
    """
    transform = Affine.identity() if grid.rotated else grid.transform
    array = xr.DataArray(data, dims=(lead, "y", "x") if lead else ("y", "x"), **options)
    array = array.assign_coords(
        y=transform.f + transform.e * (np.arange(grid.height) + 0.5),
        x=transform.c + transform.a * (np.arange(grid.width) + 0.5),
    )
    if grid.crs is not None:
        array.rio.write_crs(grid.crs, inplace=True)
        if not grid.rotated:
            array.rio.write_coordinate_system(inplace=True)
    return array.rio.write_transform(grid.transform, inplace=True)


def with_coords_of(array: xr.DataArray, original: xr.DataArray) -> xr.DataArray:
    """An array from `on_grid`, with the very x and y of the array that its grid came from.

    xarray aligns by equality, so a difference in the last digit would silently drop rows and columns.
    Coordinates that mean something else, such as corners or kilometres, are not taken.
    """
    if "x" not in original.coords or "y" not in original.coords:
        return array
    kept = array.assign_coords({dim: (dim, original[dim].values, array[dim].attrs) for dim in ("y", "x")})
    return kept if grid_of(kept) == grid_of(array) else array


def scene_array(data: Any, grid: Grid, bands: Bands, attrs: dict[str, Any] | None = None) -> xr.DataArray:
    """A (band, y, x) scene of stored values, from which `grid_of` and `bands_of` give both back.

    A scale, offset or fill that all bands share is a CF attribute. One that differs is a band
    coordinate, so that it follows a selection of bands.
    """
    coords: dict[str, Any] = {"band": list(bands.labels)}
    attrs = dict(attrs or {})
    if bands.wavelengths is not None:
        coords["wavelength"] = ("band", bands.wavelengths, {"units": "nm"})
    if not bands.good.all():
        coords["good_band"] = ("band", bands.good)
    if bands.separate:
        attrs["separate_bands"] = 1
    for attr, values, default in (
        ("scale_factor", bands.scale, 1.0),
        ("add_offset", bands.offset, 0.0),
        ("_FillValue", storable(bands.nodata, data.dtype), np.nan),
    ):
        if len(np.unique(values)) > 1:
            coords[PER_BAND[attr]] = ("band", values)
        elif not np.array_equal(values[0], default, equal_nan=True):
            whole = attr == "_FillValue" and data.dtype.kind in "iu"
            attrs[attr] = int(values[0]) if whole else float(values[0])
    scene = on_grid(data, grid, "band", coords=coords, attrs=attrs, name="scene")
    scene.encoding[AS_DECLARED] = str(data.dtype)
    return scene


def grid_of(array: xr.DataArray) -> Grid:
    """The grid of an array with dimensions y and x, however it was cropped, strided or flipped."""
    crs = crs_of(array)
    return Grid(array.sizes["y"], array.sizes["x"], transform_of(array, crs), crs)


def legend_attrs(legend: Legend) -> dict[str, Any]:
    """A class map's legend as CF flags. CF allows only plain words there, so exact names go beside them."""
    words = [re.sub(r"[^A-Za-z0-9]", "_", name) for name in legend.names]
    attrs: dict[str, Any] = {
        "flag_values": list(legend.codes),
        "flag_meanings": " ".join(
            word if word.strip("_") else f"class_{code}"
            for word, code in zip(words, legend.codes, strict=True)
        ),
        "flag_colors": " ".join(legend.colours),
        "class_names": json.dumps(legend.names, ensure_ascii=False),
    }
    if legend.unknown is not None:
        attrs["unknown"] = legend.unknown
    return attrs


def legend_of(array: xr.DataArray) -> Legend | None:
    """The legend that a class map or label raster carries, if any."""
    if "flag_values" not in array.attrs:
        return None
    codes = np.atleast_1d(array.attrs["flag_values"]).astype(int).tolist()
    exact = array.attrs.get("class_names")
    names = json.loads(exact) if exact else array.attrs.get("flag_meanings", "").split()
    colours = array.attrs.get("flag_colors", "").split()
    unknown = str(array.attrs.get("unknown"))  # a GeoTIFF's tags are text
    return Legend.of(
        codes,
        dict(zip(codes, names, strict=False)),
        dict(zip(codes, colours, strict=False)),
        int(unknown) if unknown.isdigit() else None,
    )
