"""Where an ENVI file lies. GDAL gives the CRS and the units, but misplaces a rotated grid."""

from __future__ import annotations

import math
import os
import re

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS

from ...errors import LdtsaError, listing
from ...scene.grid import Grid
from .. import storage
from .control_points import affine_through
from .envi_header import Header

_PLACING = ("map info", "projection info", "coordinate system string")
#: GDAL writes a south-up grid with this very text, and puts the file's path in the description.
_GDAL_SOUTH_UP = re.compile(r"[^,]+, 1, 1, .*(?<!, WGS-84), rotation=180")


def placement(header: Header, height: int, width: int) -> tuple[Grid, dict[str, str]]:
    """The grid, and the attribute `placed_by` if the header places the file in a way that none can hold."""
    if info := header.words("map info"):
        _check(info)
        entries = {name: header.entries[name] for name in _PLACING if name in header.entries}
        return grid_from(entries, height, width, _is_south_up(header)), {}
    points = header.numbers("geo points")
    if points is not None and len(points) % 4 == 0:
        cols, rows, latitudes, longitudes = points.reshape(-1, 4).T
        pixels = np.column_stack([cols, rows]) - 1
        if transform := affine_through(pixels, np.column_stack([longitudes, latitudes])):
            return Grid(height, width, transform, CRS.from_epsg(4326)), {}
        return Grid(height, width), {"placed_by": "ground control points (GCPs)"}
    if "rpc info" in header.entries:
        return Grid(height, width), {"placed_by": "rational polynomial coefficients (RPCs)"}
    return Grid(height, width), {}


def _check(info: list[str]) -> None:
    try:
        placed = len(info) >= 7 and np.all(np.array(info[1:7], float)[4:] != 0)
    except ValueError:
        placed = False
    # Decimal commas would shift every later field, and GDAL would take what it finds there.
    if not placed or (info[0].lower() == "utm" and "".join(info[8:9]).lower() not in ("north", "south")):
        raise LdtsaError(
            f"The header's 'map info' is {listing(info, 9)}; expected a projection, a pixel's x and y, its "
            "easting and northing, two pixel sizes and, for UTM, the zone and North or South."
        )


def _is_south_up(header: Header) -> bool:
    """Whether GDAL wrote `rotation=180` for rows that run north, where ENVI means half a turn."""
    described = re.split(r"[/\\]", header.entries.get("description", ""))[-1]
    by_gdal = storage.file_name(header.url)[:-4] in (described, os.path.splitext(described)[0])
    return by_gdal and _GDAL_SOUTH_UP.fullmatch(header.entries["map info"]) is not None


def grid_from(entries: dict[str, str], height: int, width: int, south_up: bool = False) -> Grid:
    """The grid of ENVI's `map info` and CRS entries.

    The reference pixel, counted from (1, 1) at the first pixel's corner, lies at the stated coordinates,
    and the grid turns counter-clockwise about it.

    Examples
    --------
    >>> info = "UTM, 3, 1, 400000, 5800000, 30, 30, 33, North, WGS-84, rotation=90"
    >>> grid_from({"map info": info}, 10, 10).transform @ (2, 0)
    (400000.0, 5800000.0)
    """
    fields, degrees = _without_rotation([field.strip() for field in entries["map info"].split(",")])
    reference = Affine.translation(1 - float(fields[1]), 1 - float(fields[2]))
    fields[1:3] = "1", "1"
    upright, crs = _by_gdal(entries | {"map info": ", ".join(fields)})
    turn = Affine.scale(1, -1) if south_up else _rotation(degrees)
    pixel = Affine.scale(upright.a, upright.e)
    return Grid(height, width, Affine.translation(upright.c, upright.f) @ turn @ pixel @ reference, crs)


def _rotation(degrees: float) -> Affine:
    """Exact at right angles, and elsewhere equal to GDAL's to the last digit."""
    if degrees % 90 == 0:
        return Affine.rotation(degrees)
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    return Affine(cos, -sin, 0, sin, cos, 0)


def _without_rotation(fields: list[str]) -> tuple[list[str], float]:
    """The other fields of `map info` in the spelling that GDAL knows, and the rotation in degrees."""
    kept = []
    rotation = ["0"]
    turning = False
    for field in fields:
        name, named, value = (part.strip() for part in field.partition("="))
        if name.lower() == "rotation":
            rotation = [value]
            turning = True
        elif turning and name.isdecimal():
            rotation.append(name)  # a decimal comma, which is refused below
        else:
            kept.append(f"{name.lower()}={value}" if named else field)
            turning = False
    stated = ",".join(rotation)
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", stated, re.I):
        raise LdtsaError(f"The rotation in 'map info' is {stated!r}; expected degrees, such as 12.5.")
    return kept, float(stated)


def _by_gdal(entries: dict[str, str]) -> tuple[Affine, CRS | None]:
    text = "ENVI\nsamples = 2\nlines = 1\nbands = 1\ndata type = 1\n"
    text += "".join(f"{name} = {{{value}}}\n" for name, value in entries.items())
    with rasterio.MemoryFile(b"00", filename="grid.img") as data:
        folder = data.name.split("/")[2]
        with rasterio.MemoryFile(text.encode(), folder, "grid.hdr"), data.open(driver="ENVI") as dataset:
            crs = dataset.crs
            return dataset.transform, crs if crs and (crs.is_projected or crs.is_geographic) else None
