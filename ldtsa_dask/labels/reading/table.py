"""Labelled points from the rows of a CSV file or a DataFrame."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import shapely
from rasterio.crs import CRS

from ...errors import LdtsaError, listing
from ..names import column_key, tidy
from ..placing.shapes import ShapeLabels
from .classes import classes_of
from .columns import require_distinct_headings
from .numbers import angles, has_angles, numbers

#: Headings of x and y for each way to give a position.
_AXES = {
    "degrees": ("lon|long|lng|longitude", "lat|latitude"),
    "map": ("x|easting|east|utmx|utme|xcoord|xcoordinate", "y|northing|north|utmy|utmn|ycoord|ycoordinate"),
    "pixels": ("col|column", "row"),
    "lines": ("sample", "line"),
}
_IN_PIXELS = ("pixels", "lines")
_WKT_HEADINGS = ("wkt", "wktgeom", "geometry", "geom", "thegeom")
_LONLAT = CRS.from_epsg(4326)


def has_positions(headings: Iterable[object]) -> bool:
    """Whether some headings name a pair of coordinates, or a column of shapes and another."""
    headings = list(headings)
    return bool(_positions(headings)) or (len(headings) > 1 and _wkt_column(headings) is not None)


def _wkt_column(headings: Iterable[object]) -> object:
    return next((name for name in headings if column_key(name) in _WKT_HEADINGS), None)


def _positions(headings: Iterable[object]) -> dict[str, list[list[object]]]:
    """For each kind of position that the headings give, the candidates for x and for y."""
    words = {}
    for name in headings:
        if not re.search(r"[,;\t|]|\.[xy]$", str(name)):
            without_unit = re.sub(r"[(\[].*", "", tidy(name).casefold())
            words[name] = re.findall(r"[^\W_]+", without_unit)
    found = {}
    for kind, patterns in _AXES.items():
        pair = [_wholly_named(words, pattern) for pattern in patterns]
        if not all(pair):
            pair = [_partly_named(words, pattern) for pattern in patterns]
        if all(pair) and pair[0] != pair[1]:
            found[kind] = pair
    return found


def _wholly_named(words: dict[object, list[str]], pattern: str) -> list[object]:
    return [name for name, parts in words.items() if re.fullmatch(pattern, "".join(parts))]


def _partly_named(words: dict[object, list[str]], pattern: str) -> list[object]:
    """Headings in which words such as "point" or "GPS" come before or after."""
    short = {name: parts for name, parts in words.items() if len(parts) < 4}
    return [name for name, parts in short.items() if any(re.fullmatch(pattern, word) for word in parts)]


def from_table(table: pd.DataFrame, column: str | None, crs: CRS | None) -> ShapeLabels:
    """Points from a table. Map x and y are in `crs`, else in the scene's; rows and columns count from 0."""
    if table.empty:
        raise LdtsaError("The table of labels has a header but no rows.")
    require_distinct_headings(table)
    found = _positions(table.columns)
    wkt = _wkt_column(table.columns)
    used = {wkt}
    for xs_and_ys in found.values():
        used.update(*xs_and_ys)
    attributes = table[[name for name in table.columns if name not in used or name == column]]
    if not found:
        shapes = shapely.from_wkt(table[wkt].fillna("").astype(str).to_numpy(object), on_invalid="ignore")
        return ShapeLabels.of(shapes, classes_of(attributes, column), crs)

    # Degrees need no knowledge of a CRS, so they come first unless one is given.
    kind = "map" if "map" in found and crs is not None and not crs.is_geographic else next(iter(found))
    x_names, y_names = found[kind]
    if len(x_names) > 1 or len(y_names) > 1:
        raise LdtsaError(
            f"Several columns could hold the positions: {listing(x_names + y_names)}. Keep one pair, with "
            "any degrees and minutes together in one column."
        )
    xs, ys, crs = _coordinates(table[x_names[0]], table[y_names[0]], kind, crs, "map" in found)
    points = shapely.points(xs, ys)
    points[~(np.isfinite(xs) & np.isfinite(ys))] = None
    return ShapeLabels.of(points, classes_of(attributes, column), crs, kind in _IN_PIXELS)


def _coordinates(
    x: pd.Series, y: pd.Series, kind: str, crs: CRS | None, also_map: bool
) -> tuple[np.ndarray, np.ndarray, CRS | None]:
    if kind in _IN_PIXELS:
        cols, rows = (np.floor(numbers(axis.to_frame(), whole=True)[:, 0]) for axis in (x, y))
        return cols + 0.5, rows + 0.5, None
    if kind == "map" and not has_angles(x):
        return numbers(x.to_frame())[:, 0], numbers(y.to_frame())[:, 0], crs
    xs = angles(x, "EW")
    ys = angles(y, "NS")
    if crs is not None and (crs.is_geographic or (np.abs(xs) > 360).any()):
        return xs, ys, crs
    if kind == "degrees" and also_map and np.array_equal([xs, ys], np.round([xs, ys], 4), equal_nan=True):
        raise LdtsaError(
            f"Columns {x.name} and {y.name} are rounded to 10 m or more, and the table also has map "
            "coordinates. Give the CRS of those with crs=, or crs='EPSG:4326' to use the degrees."
        )
    return xs, ys, _LONLAT
