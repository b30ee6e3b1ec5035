"""Where an xarray object lies, by the conventions of CF, GeoZarr, rioxarray, odc-geo and stackstac."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

from ..errors import LdtsaError

#: Attributes of an array or its group that state a CRS, in order of precedence.
CRS_ATTRS = ("crs", "proj:wkt2", "proj:projjson", "proj:code", "proj:epsg")
#: Attributes that place an array, and that a scene's `spatial_ref` replaces.
PLACING = (
    *CRS_ATTRS, "grid_mapping", "coordinates", "transform", "spec", "proj:transform", "zarr_conventions",
    "spatial:transform", "spatial:transform_type", "spatial:registration", "spatial:bbox", "spatial:shape",
    "spatial:dimensions",
)  # fmt: skip
_DEGREES_EAST = ("degrees_east", "degree_east", "degrees_E", "degree_E", "degreesE", "degreeE")
#: What writers put on a grid mapping variable in place of CF's own attributes.
_OTHER_MAPPING_ATTRS = ("wkt", "esri_pe_string", "proj4", "proj4text", "proj4_params", "proj4string")


def inherited(group: Mapping[Any, Any], own: Mapping[Any, Any]) -> dict[Any, Any]:
    """An array's attributes, with those of its group that place it. Its own CRS wins in any spelling."""
    placing = {name: value for name, value in group.items() if name in PLACING}
    if any(own.get(name) is not None for name in CRS_ATTRS):
        placing = {name: value for name, value in placing.items() if name not in CRS_ATTRS}
    return placing | dict(own)


def unplaced_hint(attrs: Mapping[Any, Any]) -> str:
    """A sentence for a message about a scene without a map grid, if its file places it in another way."""
    if "placed_by" not in attrs:
        return ""
    return (
        f" The file is placed by {attrs['placed_by']} and not by a regular grid. "
        "Warp it to one first, as with gdalwarp."
    )


def crs_of(array: xr.DataArray) -> CRS | None:
    """The declared CRS, else WGS 84 for longitudes and latitudes, else None."""
    try:
        stated = _stated_crs(array)
        if stated is not None:
            return _parse(json.dumps(stated) if isinstance(stated, dict) else str(stated))
    except (pyproj.exceptions.CRSError, ValueError, KeyError) as error:
        raise LdtsaError(
            f"The CRS cannot be understood ({error}). Set it with .rio.write_crs(...)."
        ) from None
    return CRS.from_epsg(4326) if _in_degrees(array) else None


def _stated_crs(array: xr.DataArray) -> Any:
    mapping = _mapping(array)
    stated = [mapping.get("crs_wkt"), mapping.get("spatial_ref")]
    stated += [array.attrs.get(name) for name in CRS_ATTRS]
    if "epsg" in array.coords and array["epsg"].size == 1:
        stated.append(array["epsg"].item())
    for name, value in mapping.items():
        if name.lower() in ("epsg_code", "epsg") and re.fullmatch(r"(EPSG:)?\d{4,5}", str(value), re.I):
            stated.append(value)
    if any(stated):
        return next(filter(None, stated))
    if "grid_mapping_name" in mapping:
        return pyproj.CRS.from_cf(mapping).to_wkt()
    return next((mapping[name] for name in _OTHER_MAPPING_ATTRS if mapping.get(name)), None)


@lru_cache(64)
def _parse(text: str) -> CRS:
    if text.startswith("{"):
        text = pyproj.CRS.from_user_input(text).to_wkt()
    return CRS.from_user_input(f"EPSG:{text}" if text.isdigit() else text)


def _in_degrees(array: xr.DataArray) -> bool:
    return "x" in array.coords and array["x"].attrs.get("units") in _DEGREES_EAST


def mapping_paths(text: object, degrees: bool = False) -> list[str]:
    """The variables that a CF `grid_mapping` names, as in "crs", "/crs" or "utm: x y wgs84: lat lon".

    Those for longitudes and latitudes come first if the array's axes are in `degrees`, and else last.

    Examples
    --------
    >>> mapping_paths("wgs84: lat lon utm: x y")
    ['utm', 'wgs84']
    """
    entries = re.findall(r"([^\s:]+)\s*:((?:\s*[^\s:]+(?=\s|$)(?!\s*:))*)", str(text))
    if not entries:
        return str(text or "").split()

    def misfit(entry: tuple[str, str]) -> bool:
        geographic = re.search(r"\blon", entry[1], re.I) is not None
        return geographic != degrees

    return [path for path, _ in sorted(entries, key=misfit)]


def _mapping(array: xr.DataArray) -> dict[str, Any]:
    text = array.attrs.get("grid_mapping") or array.encoding.get("grid_mapping")
    names = [path.rpartition("/")[2] for path in mapping_paths(text, _in_degrees(array))]
    for name in (*names, "spatial_ref", "crs"):
        if name in array.coords:
            return array.coords[name].attrs
    return {}


def transform_of(array: xr.DataArray, crs: CRS | None) -> Affine:
    """Coordinates decide, since they follow a crop. A recorded transform adds rotation and exact digits."""
    recorded = _recorded(array)
    if "x" not in array.coords or "y" not in array.coords:
        return _from_planes(array, recorded) or recorded or Affine.identity()
    x = array["x"].values
    y = array["y"].values
    if x.dtype.kind not in "iuf" or y.dtype.kind not in "iuf":
        raise LdtsaError(f"The x and y coordinates are {x.dtype} and {y.dtype}; expected numbers.")
    if recorded is not None and (recorded.b or recorded.d):
        return recorded @ _through(x, y, Affine.identity())  # a rotated grid's coordinates count pixels
    whole = crs is None and x.dtype.kind != "f" and y.dtype.kind != "f"
    if whole and (recorded is None or (recorded.c + recorded.a / 2) % 1 == 0.5):
        # They are row and column numbers.
        recorded = Affine.identity()
        x = x + 0.5
        y = y + 0.5
    if recorded is None:
        size = next((abs(float(v[1]) - float(v[0])) for v in (x, y) if len(v) > 1), 1.0) or 1.0
        recorded = Affine.scale(size, -size)
    if from_stackstac(array):
        x = _centres(x, recorded.c, recorded.a)
        y = _centres(y, recorded.f, recorded.e)
    metres = 1000 if array["x"].attrs.get("units") == "km" and crs and crs.linear_units == "metre" else 1
    return Affine.scale(metres) @ _through(x, y, recorded)


def _through(x: np.ndarray, y: np.ndarray, lattice: Affine) -> Affine:
    """The transform whose pixel centres are `x` and `y`."""
    left, across = _axis(x, "x", lattice.c, lattice.a)
    top, down = _axis(y, "y", lattice.f, lattice.e)
    return Affine(across, 0, left, 0, down, top)


def from_stackstac(array: xr.DataArray) -> bool:
    """Whether an array has the marks that stackstac leaves."""
    return "spec" in array.attrs or "epsg" in array.coords


def _centres(values: np.ndarray, origin: float, size: float) -> np.ndarray:
    # stackstac labels a pixel by its corner unless it is asked for centres.
    offset = (values[0] - origin) / size
    return values + size / 2 if abs(offset - round(offset)) < 0.01 else values


def _recorded(array: xr.DataArray) -> Affine | None:
    numbers = np.array(str(_mapping(array).get("GeoTransform", "")).replace(",", " ").split(), float)
    if len(numbers) == 6:
        found: Affine | None = Affine.from_gdal(*numbers.tolist())
    else:
        found = _affine(array.attrs.get("transform")) or _from_geozarr(array)
        found = found or _affine(array.attrs.get("proj:transform"))
    if found is None:
        return None
    # Some writers put the six numbers in another order, which shows as a shear that no grid has.
    skew = abs(found.a * found.b + found.d * found.e)
    return found if skew < 100 * abs(found.determinant) else None


def _affine(numbers: object) -> Affine | None:
    if isinstance(numbers, Affine | tuple | list | np.ndarray) and len(numbers) in (6, 9):
        return Affine(*map(float, tuple(numbers)[:6]))
    return None


def _from_geozarr(array: xr.DataArray) -> Affine | None:
    """Under node registration, GeoZarr's transform and box are those of the pixels' centres."""
    attrs = array.attrs
    if attrs.get("spatial:transform_type", "affine") != "affine":
        return None
    registration = attrs.get("spatial:registration", "pixel")
    if registration not in ("pixel", "node"):
        raise LdtsaError(f"spatial:registration is {registration!r}; expected 'pixel' or 'node'.")
    found = _affine(attrs.get("spatial:transform"))
    if found is None and len(attrs.get("spatial:bbox", ())) == 4:
        west, south, east, north = attrs["spatial:bbox"]
        steps = np.array(attrs.get("spatial:shape", (array.sizes["y"], array.sizes["x"])))
        rows, cols = np.maximum(steps - 1, 1) if registration == "node" else steps
        found = Affine((east - west) / cols, 0, west, 0, (south - north) / rows, north)
    if found is not None and registration == "node":
        return found @ Affine.translation(-0.5, -0.5)
    return found


def _from_planes(array: xr.DataArray, recorded: Affine | None) -> Affine | None:
    """rioxarray gives a rotated grid 2-D coordinates, and keeps the old origin after a crop."""
    if recorded is None or "xc" not in array.coords or "yc" not in array.coords:
        return None
    corner = {"y": slice(2), "x": slice(2)}
    cols, rows = ~recorded @ tuple(array[n].isel(corner).transpose("y", "x").values for n in ("xc", "yc"))
    return recorded @ _through(cols[0], rows[:, 0], Affine.identity())


def _axis(centres: np.ndarray, name: str, origin: float, size: float) -> tuple[float, float]:
    """The first edge and the step of evenly spaced pixel centres, on a known lattice if they fit it."""
    if not len(centres):
        raise LdtsaError(f"The array has no pixels along {name}. Check the bounds and order of the crop.")
    rounding = 2 * float(np.spacing(np.abs(centres).max())) if centres.dtype.kind == "f" else 0.0
    values = centres.astype(float)
    places = np.arange(len(centres))
    step = (values[-1] - values[0]) / places[-1] if len(values) > 1 else size

    def fits(first: float, step: float, share: float) -> bool:
        return bool(step) and np.abs(first + step * places - values).max() <= share * abs(step) + rounding

    if not (np.isfinite(values).all() and fits(values[0], step, 0.05)):
        raise LdtsaError(
            f"The {name} coordinates are not evenly spaced (steps from {np.diff(values).min():g} to "
            f"{np.diff(values).max():g}). Resample to a regular grid, or drop the coordinates."
        )
    stride = round(step / size)
    first = round((values[0] - origin) / size - 0.5) + 0.5
    if fits(origin + first * size, stride * size, 1e-6):
        return origin + (first - stride / 2) * size, stride * size
    return float(values[0] - step / 2), float(step)
