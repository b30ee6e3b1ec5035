"""Which variables of a dataset hold the scene, and which of their axes are bands, rows and columns."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import xarray as xr

from ..errors import LdtsaError, listing
from .spectral import WAVELENGTH

Variables = str | Sequence[str] | None

_NAMES = {
    "x": r"x|lon(g|gitude)?|easting|col(umn)?s?|samples?|pixels_per_line|crosstrack|projection_x_\w+|xdim.*",
    "y": r"y|lat|latitude|northing|rows?|(number_of_)?lines?|downtrack|projection_y_\w+|ydim.*",
    "band": rf"(number_of_)?bands?|channels?|spectral|variable|component|{WAVELENGTH.pattern}",
    "time": r"t|times?|dates?|datetime|day|month|year|valid_time",
}
_POSITIONS = ("lat", "lon", "latitude", "longitude", "xc", "yc")
#: No imaging spectrometer in wide use has more bands, and hardly a scene has fewer rows or columns.
_MOST_BANDS = 450
_FEWEST_PIXELS = 32
TIME_CHOICES = (
    'Open it with time="median" for a composite of the clear values, a frequency such as time="1MS" for '
    'regular steps, or time="stack" for all bands of all dates'
)


class SeveralDates(LdtsaError):
    """Files or an array hold several dates of one place, and `time=` does not say what to make of them."""


class Axes(NamedTuple):
    """The dimensions of an array by role. Any others have length one."""

    band: Hashable | None
    y: Hashable
    x: Hashable


def axes_of(array: xr.DataArray) -> Axes:
    """Find the dimensions by name or CF attributes, and only failing that by their lengths."""
    roles = {dim: _role(array, dim) for dim in array.dims}
    found = ", ".join(f"{dim}: {size}" for dim, size in array.sizes.items())
    for dim, size in array.sizes.items():
        if roles[dim] == "time" and size > 1:
            raise SeveralDates(
                f"The scene has {size} steps along {dim!r}. {TIME_CHOICES}; or choose one in xarray with "
                f".isel({dim}=0)."
            )
        if not size:
            raise LdtsaError(f"The array ({found}) is empty. Check the bounds and order of the selection.")
    known = {role: dim for dim, role in roles.items() if role in ("band", "y", "x")}
    rest = [dim for dim in array.dims if dim not in known.values() and roles[dim] != "time"]
    unplaced = [role for role in ("y", "x") if role not in known]
    # Where no axis is known, one of length one may still be the bands.
    spare = len(rest) - len(unplaced) - (0 if known else 1)
    for dim in [dim for dim in rest if array.sizes[dim] == 1][: max(spare, 0)]:
        rest.remove(dim)
    if "band" not in known and len(rest) == len(unplaced) + 1 and len(unplaced) != 1:
        known["band"] = rest.pop(_band_axis([array.sizes[dim] for dim in rest]) if unplaced else 0)
    if len(rest) != len(unplaced):
        raise LdtsaError(
            f"The array has dimensions ({found}); expected y, x and at most one of bands. "
            "Select along any others, or rename them to band, y and x."
        )
    # A column-major file's unnamed axes are numbered in reverse, so that dim_0 is always rows.
    if all(str(dim).startswith("dim_") for dim in rest):
        rest.sort(key=str)
    known |= dict(zip(unplaced, rest, strict=True))
    return Axes(known.get("band"), known["y"], known["x"])


def time_axis(array: xr.DataArray) -> Hashable | None:
    """The dimension of dates, if there is one; of several, the longest."""
    found = [dim for dim in array.dims if _role(array, dim) == "time"]
    return max(found, key=array.sizes.__getitem__, default=None)


def _role(array: xr.DataArray, dim: Hashable) -> str | None:
    spatial = list(array.attrs.get("spatial:dimensions", ()))[-2:]  # GeoZarr names its axes
    if len(spatial) == 2 and dim in spatial:
        return ("y", "x")[spatial.index(dim)]
    coord = array.coords[dim] if dim in array.coords else xr.DataArray(0)
    if coord.dtype.kind == "M" or " since " in str(coord.attrs.get("units")):
        return "time"
    for word in (dim, coord.attrs.get("axis"), coord.attrs.get("standard_name")):
        for role, pattern in _NAMES.items():
            if re.fullmatch(pattern, str(word), re.I):
                return role
    spectral = any(WAVELENGTH.fullmatch(str(name)) and c.dims == (dim,) for name, c in array.coords.items())
    return "band" if spectral else None


def _band_axis(shape: list[int]) -> int:
    """Bands come first or last: beside a square, or at an end too short to be anything else."""
    first, middle, last = shape
    if (first == middle) != (middle == last):
        return 2 if first == middle else 0
    short, long = sorted((first, last))
    if short < min(middle, long) and (short <= _FEWEST_PIXELS or long > _MOST_BANDS):
        return 0 if first == short else 2
    raise LdtsaError(
        f"An array of {first} x {middle} x {last} without dimension names could have its bands first or "
        "last. Name them, as in xarray.DataArray(cube, dims=('y', 'x', 'band')), and pass or save that."
    )


def choose(variables: Mapping[str, xr.Variable], wanted: Variables, layer: bool = False) -> list[str]:
    """The one cube, or the 2-D variables that are a band each; for a `layer`, the one 2-D variable."""
    helpers: set[str] = set()
    for variable in variables.values():
        for attr in ("coordinates", "bounds"):
            helpers.update(str(variable.attrs.get(attr, "")).split())
    rasters = {
        name: variable
        for name, variable in variables.items()
        if variable.dtype.kind in "biuf" and _rank(variable) >= 2 and name not in helpers
    }
    shapes = _shapes(rasters or variables)
    if wanted is not None:
        if isinstance(wanted, str):
            wanted = [wanted] if wanted in rasters else wanted.split(",")
        return [_find(name.strip().lstrip("/"), rasters, shapes) for name in wanted]
    cubes = [name for name in rasters if _rank(rasters[name]) > 2]
    flat = [name for name in rasters if name not in cubes and name.split("/")[-1].lower() not in _POSITIONS]
    own = "classes" if layer else "scene"
    if own in rasters:
        return [own]
    found = flat if layer and flat else cubes
    if len(found) == 1:
        return found
    if not layer and not cubes:
        measured = [name for name in flat if not {"flag_values", "flag_masks"} & set(rasters[name].attrs)]
        found = measured or flat
        frames = {tuple(rasters[name].sizes.items()) for name in found}
        # Without named dimensions, a matrix may be a table.
        if all(str(dim).startswith("dim_") for frame in frames for dim, _ in frame):
            found = []
        elif len(frames) == 1:
            return found
    if not found:
        kind = "2-D array of class codes" if layer else "cube of rows, columns and bands"
        raise LdtsaError(f"Found no {kind}, only: {shapes or 'nothing'}.")
    shapes = _shapes({name: rasters[name] for name in found})
    raise LdtsaError(f"Several variables could be meant: {shapes}. Choose with variable=.")


def _shapes(variables: Mapping[str, xr.Variable]) -> str:
    return listing(f"{name} ({' x '.join(map(str, found.shape))})" for name, found in variables.items())


def _rank(variable: xr.Variable) -> int:
    """How many axes may be rows, columns or bands. An axis of length one counts only as a named y or x."""
    rank = 0
    for dim, size in variable.sizes.items():
        spatial = re.fullmatch(f"{_NAMES['y']}|{_NAMES['x']}", str(dim), re.I)
        if spatial or (size > 1 and not re.fullmatch(_NAMES["time"], str(dim), re.I)):
            rank += 1
    return rank


def _find(name: str, rasters: Mapping[str, xr.Variable], shapes: str) -> str:
    matches = [name] if name in rasters else [full for full in rasters if full.endswith(f"/{name}")]
    if len(matches) != 1:
        raise LdtsaError(f"Found no single raster variable {name!r}. There are: {shapes}.")
    return matches[0]
