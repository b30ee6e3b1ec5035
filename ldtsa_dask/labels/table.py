"""Read labelled points from a CSV file or a DataFrame."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import shapely
from rasterio.crs import CRS

from ..errors import LdtsaError, listing, redact
from ..io import storage
from .classes import GAPS, classes_of, name_key
from .shapes import ShapeLabels

#: Headings of x and y for each way to give a position.
_AXES = {
    "degrees": ("lon|long|lng|longitude", "lat|latitude"),
    "map": ("x|easting|east|utmx|utme|xcoord|xcoordinate", "y|northing|north|utmy|utmn|ycoord|ycoordinate"),
    "pixels": ("col|column", "row"),
    "lines": ("sample", "line"),
}
_IN_PIXELS = ("pixels", "lines")
_SEPARATORS = ",;\t|"
#: Lines that may stand above the header.
_PREAMBLE = 50


def read_table(url: str) -> pd.DataFrame:
    """The rows under a CSV file's header, as text, indexed by line number."""
    storage.details(url)
    fs, path = storage.locate(url)
    try:
        text = storage.retried(url, lambda: fs.cat_file(path)).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise LdtsaError(f"{redact(url)} is not UTF-8 text. Save it as CSV UTF-8.") from None
    lines = io.StringIO(text, newline=None).readlines()
    try:
        above, separator = _header(lines, redact(url))
        reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True)
        header = [cell.strip() for cell in next(reader)]
        rows = {}
        for row in reader:
            rows[above + reader.line_num] = [cell.strip() for cell in row]
    except csv.Error as error:
        raise LdtsaError(f"{redact(url)} is not a CSV table: {error}.") from None
    while not header[-1] and not any(any(row[len(header) - 1 :]) for row in rows.values()):
        header.pop()
    width = len(header)
    rows = {line: row for line, row in rows.items() if any(row) and row[:width] != header}
    for line, row in rows.items():
        if any(row[width:]):
            raise LdtsaError(
                f"Line {line} of {redact(url)} has {len(row)} values under {width} headings. "
                f"Put quotes around values that contain {separator!r}."
            )
        if any("\n" in cell and cell.count(separator) >= width - 1 for cell in row):
            raise LdtsaError(f"A quote in {redact(url)} runs over several rows, up to line {line}. Close it.")
    names = [name or f"unnamed {n}" for n, name in enumerate([header[0].lstrip("# "), *header[1:]], 1)]
    return pd.DataFrame([(row + [""] * width)[:width] for row in rows.values()], list(rows), names, object)


def _header(lines: list[str], shown: str) -> tuple[int, str]:
    """The first line that names a pair of coordinates, and the separator that shows it."""
    for n, line in enumerate(lines[:_PREAMBLE]):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if _positions(cells):
                return n, separator
    first = next((line.strip() for line in lines if line.strip()), "")
    raise _no_positions(shown, f"it starts with {first[:80]!r}" if first else "it is empty")


def _no_positions(shown: str, found: str) -> LdtsaError:
    return LdtsaError(
        f"{shown} has no columns of positions; {found}. Expected a header with longitude and latitude, "
        "x and y, or row and col."
    )


def _positions(columns: Iterable[object]) -> dict[str, list[list[object]]]:
    """For each kind of position that the headings give, the candidates for x and for y."""
    # A unit may follow in brackets, and words such as "point" or "GPS" may come before or after.
    words = {
        name: re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", name_key(str(name))))
        for name in columns
        if not re.search(r"[,;\t|]|\.[xy]$", str(name))
    }
    found = {}
    for kind, patterns in _AXES.items():
        pair = [[name for name, parts in words.items() if re.fullmatch(p, "".join(parts))] for p in patterns]
        if not all(pair):
            pair = [
                [
                    name
                    for name, parts in words.items()
                    if len(parts) < 4 and any(re.fullmatch(p, w) for w in parts)
                ]
                for p in patterns
            ]
        if all(pair) and pair[0] != pair[1]:
            found[kind] = pair
    return found


def from_table(table: pd.DataFrame, column: str | None, crs: CRS | None) -> ShapeLabels:
    """Points from a table. Map x and y are in `crs`, else in the scene's; rows and columns count from 0."""
    found = _positions(table.columns)
    if not found:
        raise _no_positions("The table", f"it has {listing(table.columns)}")
    if table.empty:
        raise LdtsaError("The table of labels has a header but no rows.")
    if table.columns.has_duplicates:
        raise LdtsaError(
            f"Two columns are called {table.columns[table.columns.duplicated()][0]}. Rename one."
        )
    # Degrees need no knowledge of a CRS, so they come first unless one is given.
    kind = "map" if "map" in found and crs is not None and not crs.is_geographic else next(iter(found))
    if any(len(names) > 1 for names in found[kind]):
        names = listing(name for names in found[kind] for name in names)
        raise LdtsaError(f"Several columns could hold the positions: {names}. Keep one pair.")
    (x,), (y,) = found[kind]
    xs, ys = _numbers(table[x], kind), _numbers(table[y], kind)
    in_pixels = kind in _IN_PIXELS
    if in_pixels:
        xs, ys, crs = np.floor(xs) + 0.5, np.floor(ys) + 0.5, None
    elif kind == "degrees" and (crs is None or not (crs.is_geographic or (np.abs(xs) > 360).any())):
        crs = CRS.from_epsg(4326)
        if "map" in found and np.array_equal([xs, ys], np.round([xs, ys], 4), equal_nan=True):
            raise LdtsaError(
                f"Columns {x} and {y} are rounded to 10 m or more, and the table also has map coordinates. "
                "Give the CRS of those with crs=, or crs='EPSG:4326' to use the degrees."
            )
    used = [name for pair in found.values() for names in pair for name in names if name != column]
    points = shapely.points(xs, ys)
    points[~np.isfinite(xs + ys)] = None
    return ShapeLabels.of(points, classes_of(table.drop(columns=set(used)), column), crs, in_pixels)


def _numbers(column: pd.Series, kind: str) -> np.ndarray:
    """Coordinates written with a decimal point or comma, and perhaps with their thousands set apart."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    written = column.fillna("").astype(str)
    text = written.str.replace("[\\s\u00a0\u202f'’°]", "", regex=True).str.replace("\u2212", "-")
    text = text.mask(text.str.lower().isin(GAPS), "")
    marks = {}
    for decimal, thousands in (".,", ",."):
        whole = rf"(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)" if kind != "degrees" else r"\d*"
        marks[decimal, thousands] = text.str.fullmatch(rf"([+-]?{whole}([{decimal}]\d*)?([eE][+-]?\d+)?)?")
    readings = [
        pd.to_numeric(text.str.replace(thousands, "").str.replace(decimal, "."), errors="coerce").to_numpy(
            float
        )
        for (decimal, thousands), fits in marks.items()
        if fits.all()
    ]
    if not readings:
        line = max(marks.values(), key=np.sum).to_numpy().argmin()
        raise LdtsaError(
            f"Line {column.index[line]} has {written.iloc[line]!r} in column {column.name}, which is not "
            "a number like the others there. Write plain decimal numbers."
        )
    # On a map, 412.345 has a decimal point, as programs write it. 412,345 and row 1.234 are ambiguous.
    marked = text.str.contains("[.,]" if kind in _IN_PIXELS else ",").to_numpy()
    if len(readings) == 2 and marked.any():
        line = marked.argmax()
        raise LdtsaError(
            f"Line {column.index[line]} has {written.iloc[line]!r} in column {column.name}: that could "
            "mark decimals or thousands. Save the numbers with a decimal point, and thousands unmarked."
        )
    return readings[0]
