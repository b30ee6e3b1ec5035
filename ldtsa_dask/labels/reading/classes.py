"""The classes in a table: their codes, names and colours."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...errors import LdtsaError
from ...scene.legend import Legend
from ..names import column_key, is_code, require_no_slips
from ..pixels import check_class_count, whole_numbers
from .columns import (
    alike,
    class_column,
    column_named,
    is_id_heading,
    is_whole,
    require_distinct_headings,
    values_of,
)
from .styles import Style, row_colours

_CODE_COLUMN = re.compile(r".*(id|code|value|num|class)")


class Classes(NamedTuple):
    """The code of each row that is `known` to have a class. The rest is as in `Labels`."""

    known: np.ndarray
    codes: np.ndarray
    legend: Legend
    colours: dict[int, str]
    own_codes: bool
    from_map: bool


class NotFilledIn(LdtsaError):
    """None of the `rows` of a file from `suggest` or `reference_sample` has a class yet."""

    rows = 0


def is_from_map(table: pd.DataFrame) -> bool:
    """Whether a table is one that `suggest` or `reference_sample` made, for a user to fill in."""
    return {"mapped", "class"} <= {column_key(name) for name in table.columns}


def classes_of(table: pd.DataFrame, column: str | None, styles: Sequence[Style] = ()) -> Classes:
    """The classes in a table. Names get the file's own codes if it has any, else 1, 2, ... by alphabet."""
    require_distinct_headings(table)
    from_map = is_from_map(table)
    if from_map and (column is None or column_named(table, column) is None):
        table = _filled_in(table)
        column = "class"
    column = class_column(table, column)
    values = values_of(table[column])
    known = values.notna().to_numpy()
    if not known.any():
        raise _empty(column, len(table), from_map)
    table = table[known]
    values = values[known]
    check_class_count(values.nunique())

    if pd.api.types.is_numeric_dtype(values):
        codes = whole_numbers(values.to_numpy(), f"Column {column}")
        names = _styled_names(column, styles)
        own_codes = True
    else:
        _require_readable(values)
        own = None if from_map else _own_codes(table, values)
        if own is None:
            require_no_slips(values.value_counts().to_dict())
        code_of = own or _new_codes(list(values.unique()))
        codes = values.map(code_of).to_numpy(np.int64)
        names = {code: name for name, code in code_of.items()}
        own_codes = own is not None
    colours = _colours(table, codes, styles)
    return Classes(known, codes, Legend.of(np.unique(codes), names, colours), colours, own_codes, from_map)


def _filled_in(table: pd.DataFrame) -> pd.DataFrame:
    """The column that the user filled in, with names for the codes that the file itself explains."""
    typed = values_of(table[column_named(table, "class")]).map(_as_text, "ignore").astype(object)
    if code_column := column_named(table, "mapped_code"):
        codes = values_of(table[code_column]).map(_as_text, "ignore")
        name_of = dict(zip(codes, table[column_named(table, "mapped")], strict=True))
        typed = typed.map(lambda text: name_of.get(text, text), "ignore")
    return pd.DataFrame({"class": typed})


def _as_text(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _empty(column: str, rows: int, from_map: bool) -> LdtsaError:
    if not from_map:
        return LdtsaError(f"Column {column} is empty. Choose the column that holds the classes.")
    error = NotFilledIn(f"Column {column} is empty in all {rows:,} rows. Fill it in, and save the edits.")
    error.rows = rows
    return error


def _require_readable(names: pd.Series) -> None:
    for name in names.unique():
        if "\ufffd" in name:
            raise LdtsaError(
                f"The class name {name!r} is not UTF-8, and its encoding is not stated. For a Shapefile, put "
                "the encoding in a .cpg file beside it (1252 for Western Europe), or save a GeoPackage."
            )


def _new_codes(names: list[str]) -> dict[str, int]:
    """Codes by alphabet. Whole numbers among the names keep their value, and the rest follow them."""
    codes = {name: int(name) for name in names if is_code(name)}
    rest = sorted(set(names) - codes.keys(), key=str.casefold)
    return codes | {name: n for n, name in enumerate(rest, max([0, *codes.values()]) + 1)}


def _own_codes(table: pd.DataFrame, names: pd.Series) -> dict[str, int] | None:
    """The file's code for each name, if one column of whole numbers goes with the names row for row."""
    found = []
    for column in table.columns:
        # With one row a class, any row number would fit.
        if _CODE_COLUMN.fullmatch(column_key(column)) and not (names.is_unique and is_id_heading(column)):
            codes = values_of(table[column])
            if is_whole(codes) and not codes.hasnans and alike(names, codes):
                found.append(dict(zip(names, map(int, codes), strict=True)))
    return found[0] if found and all(other == found[0] for other in found) else None


def _styled_names(column: str, styles: Sequence[Style]) -> dict[int, str]:
    """The names that a QGIS style gives to the codes in a column."""
    for style in styles:
        if column_key(style.column) == column_key(column):
            return style.names
    return {}


def _colours(table: pd.DataFrame, codes: np.ndarray, styles: Sequence[Style]) -> dict[int, str]:
    """Colours by code, from a column of colours or else from a style, if those go with the classes."""
    candidates = [row_colours(table)]
    for style in styles:
        column = column_named(table, style.column)
        if column is not None:
            candidates.append(values_of(table[column]).map(_as_text, "ignore").map(style.colour_of, "ignore"))
    for colours in candidates:
        pairs = pd.DataFrame({"code": codes, "colour": colours.to_numpy()}).dropna().drop_duplicates()
        # Colours of single shapes, or of coarser classes, would not tell these classes apart.
        if len(pairs) and pairs["code"].is_unique and pairs["colour"].is_unique:
            return dict(zip(pairs["code"].tolist(), pairs["colour"], strict=True))
    return {}
