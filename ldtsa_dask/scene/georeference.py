"""Where an xarray object lies, by the conventions of CF, rioxarray, odc-geo and stackstac."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

from ..errors import LdtsaError

#: Attributes that place an array, and that a scene's `spatial_ref` replaces.
PLACING = ("grid_mapping", "coordinates", "crs", "transform", "spec", "proj:code", "spatial:transform")


def crs_of(array: xr.DataArray) -> CRS | None:
    """The declared CRS, else WGS 84 for longitudes and latitudes, else None."""
    mapping = _mapping(array)
    stated = [mapping.get("crs_wkt"), mapping.get("spatial_ref"), *map(array.attrs.get, ("crs", "proj:code"))]
    if "epsg" in array.coords and array["epsg"].size == 1:
        stated.append(array["epsg"].item())
    try:
        for text in filter(None, stated):
            return _parse(str(text))
        if "grid_mapping_name" in mapping:
            return _parse(pyproj.CRS.from_cf(mapping).to_wkt())
    except (pyproj.exceptions.CRSError, ValueError, KeyError) as error:
        raise LdtsaError(
            f"The CRS cannot be understood ({error}). Set it with .rio.write_crs(...)."
        ) from None
    units = array["x"].attrs.get("units", "") if "x" in array.coords else ""
    return CRS.from_epsg(4326) if units in ("degrees_east", "degree_east", "degrees_E") else None


@lru_cache(64)
def _parse(text: str) -> CRS:
    return CRS.from_user_input(f"EPSG:{text}" if text.isdigit() else text)


def _mapping(array: xr.DataArray) -> dict[str, Any]:
    for name in (array.attrs.get("grid_mapping"), array.encoding.get("grid_mapping"), "spatial_ref", "crs"):
        if name in array.coords:
            return array.coords[name].attrs
    return {}


def transform_of(array: xr.DataArray, crs: CRS | None) -> Affine:
    """Coordinates decide, since they follow a crop. A recorded transform adds rotation and exact digits."""
    recorded = _recorded(array)
    if "x" not in array.coords or "y" not in array.coords:
        return _from_planes(array, recorded) or recorded or Affine.identity()
    x, y = array["x"].values, array["y"].values
    if x.dtype.kind not in "iuf" or y.dtype.kind not in "iuf":
        raise LdtsaError(f"The x and y coordinates are {x.dtype} and {y.dtype}; expected numbers.")
    if recorded is not None and (recorded.b or recorded.d):
        (left, across), (top, down) = _axis(x, "x", 0, 1), _axis(y, "y", 0, 1)
        return recorded @ Affine(across, 0, left, 0, down, top)
    whole = crs is None and x.dtype.kind != "f" and y.dtype.kind != "f"
    if whole and (recorded is None or (recorded.c + recorded.a / 2) % 1 == 0.5):
        recorded, x, y = Affine.identity(), x + 0.5, y + 0.5  # row and column numbers
    if recorded is None:
        size = next((abs(float(v[1]) - float(v[0])) for v in (x, y) if len(v) > 1), 1.0) or 1.0
        recorded = Affine.scale(size, -size)
    if from_stackstac(array):
        x, y = _centres(x, recorded.c, recorded.a), _centres(y, recorded.f, recorded.e)
    (left, across), (top, down) = _axis(x, "x", recorded.c, recorded.a), _axis(y, "y", recorded.f, recorded.e)
    metres = 1000 if array["x"].attrs.get("units") == "km" and crs and crs.linear_units == "metre" else 1
    return Affine.scale(metres) @ Affine(across, 0, left, 0, down, top)


def from_stackstac(array: xr.DataArray) -> bool:
    """Whether an array has the marks that stackstac leaves."""
    return "spec" in array.attrs or "epsg" in array.coords


def _centres(values: np.ndarray, origin: float, size: float) -> np.ndarray:
    # stackstac labels a pixel by its corner unless it is asked for centres.
    offset = (values[0] - origin) / size
    return values + size / 2 if abs(offset - round(offset)) < 0.01 else values


def _recorded(array: xr.DataArray) -> Affine | None:
    numbers = np.array(str(_mapping(array).get("GeoTransform", "")).replace(",", " ").split(), float)
    other = array.attrs.get("transform", array.attrs.get("spatial:transform"))
    if len(numbers) == 6:
        found = Affine.from_gdal(*numbers.tolist())
    elif isinstance(other, Affine | tuple | list | np.ndarray) and len(other) in (6, 9):
        found = Affine(*map(float, tuple(other)[:6]))
    else:
        return None
    # Some writers put the six numbers in another order, which shows as a shear that no grid has.
    skew = abs(found.a * found.b + found.d * found.e)
    return found if skew < 100 * abs(found.determinant) else None


def _from_planes(array: xr.DataArray, recorded: Affine | None) -> Affine | None:
    """rioxarray gives a rotated grid 2-D coordinates, and keeps the old origin after a crop."""
    if recorded is None or "xc" not in array.coords or "yc" not in array.coords:
        return None
    corner = {"y": slice(2), "x": slice(2)}
    cols, rows = ~recorded @ tuple(array[n].isel(corner).transpose("y", "x").values for n in ("xc", "yc"))
    (left, across), (top, down) = _axis(cols[0], "x", 0, 1), _axis(rows[:, 0], "y", 0, 1)
    return recorded @ Affine(across, 0, left, 0, down, top)


def _axis(centres: np.ndarray, name: str, origin: float, size: float) -> tuple[float, float]:
    """The first edge and the step of evenly spaced pixel centres, on a known lattice if they fit it."""
    if not len(centres):
        raise LdtsaError(f"The array has no pixels along {name}. Check the bounds and order of the crop.")
    rounding = 2 * float(np.spacing(np.abs(centres).max())) if centres.dtype.kind == "f" else 0.0
    values, places = centres.astype(float), np.arange(len(centres))
    step = (values[-1] - values[0]) / places[-1] if len(values) > 1 else size

    def fits(first: float, step: float, share: float) -> bool:
        return bool(step) and np.abs(first + step * places - values).max() <= share * abs(step) + rounding

    if not (np.isfinite(values).all() and fits(values[0], step, 0.05)):
        raise LdtsaError(
            f"The {name} coordinates are not evenly spaced (steps from {np.diff(values).min():g} to "
            f"{np.diff(values).max():g}). Resample to a regular grid, or drop the coordinates."
        )
    stride, first = round(step / size), round((values[0] - origin) / size - 0.5) + 0.5
    if fits(origin + first * size, stride * size, 1e-6):
        return origin + (first - stride / 2) * size, stride * size
    return float(values[0] - step / 2), float(step)
