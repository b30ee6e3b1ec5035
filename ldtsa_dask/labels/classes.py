"""Which column of a table holds the classes, and their codes and names."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import LdtsaError, listing
from ..scene.legend import Legend
from .pixels import check_class_count, whole_numbers

_CLASS_WORDS = "class|classes|label|category|landcover|cover|landuse|lulc|lc|crop|species|c"
_CLASS_COLUMN = re.compile(rf"({_CLASS_WORDS})(name|id|code|type|label|value|num)?(?<!^c)")
_CODE_COLUMN = re.compile(r".*(id|code|value|num|class)")
_ID_COLUMN = re.compile(r"|(f|o|u|g|object|ogcf|point|plot|poly|polygon|sample)?id|index|unnamed\d+")
_REMARK_COLUMN = re.compile(r".*(date|time|timestamp|notes?|comments?|remarks?)|year|observer|surveyor")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]\d+)?", re.ASCII)
#: What R, spreadsheets and databases write for a gap in a column of numbers.
GAPS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-"})


class Classes(NamedTuple):
    """The code of each row that is `known` to have a class."""

    known: np.ndarray
    codes: np.ndarray
    legend: Legend
    own_codes: bool


def tidy(text: object) -> str:
    """Text without stray spaces, and with accents in one form."""
    return " ".join(unicodedata.normalize("NFC", str(text)).split())


def name_key(name: str) -> str:
    """What two spellings of one class have in common."""
    return tidy(name).casefold()


def column_key(name: object) -> str:
    """What two spellings of one heading have in common."""
    return re.sub(r"[\W_]+", "", name_key(str(name)))


def classes_of(table: pd.DataFrame, column: str | None) -> Classes:
    """The classes in a table. Names get the file's own codes if it has any, else 1, 2, ... by alphabet."""
    if table.columns.has_duplicates:
        raise LdtsaError(
            f"Two columns are called {table.columns[table.columns.duplicated()][0]}. Rename one."
        )
    column = _only_candidate(table) if column is None else _named(table, column)
    values = _values(table[column])
    known = values.notna().to_numpy()
    values = values[known]
    if values.empty:
        raise LdtsaError(f"Column {column} is empty. Choose the column that holds the classes.")
    if len(values) > 20 and values.is_unique and _ID_COLUMN.fullmatch(column_key(column)):
        raise LdtsaError(
            f"Column {column} differs in every row, so it holds IDs. Choose the column of classes."
        )
    if pd.api.types.is_numeric_dtype(values):
        codes = whole_numbers(values.to_numpy(), f"Column {column}")
        check_class_count(values.nunique())
        return Classes(known, codes, Legend.of(np.unique(codes)), True)
    check_class_count(values.nunique())
    own = _own_codes(table[known], values)
    code_of = own or _new_codes(list(values.unique()))
    legend = Legend.of(code_of.values(), {code: name for name, code in code_of.items()})
    return Classes(known, values.map(code_of).to_numpy(np.int64), legend, bool(own))


def _new_codes(names: list[str]) -> dict[str, int]:
    """Codes by alphabet. Whole numbers among the names keep their value, and the rest follow them."""
    codes = {name: int(name) for name in names if re.fullmatch("0|[1-9][0-9]{0,8}", name)}
    rest = sorted(set(names) - codes.keys(), key=name_key)
    return codes | {name: n for n, name in enumerate(rest, max(codes.values(), default=0) + 1)}


def _named(table: pd.DataFrame, column: str) -> str:
    alike = [name for name in table.columns if column_key(name) == column_key(column)]
    if column in table.columns or len(alike) == 1:
        return column if column in table.columns else alike[0]
    raise LdtsaError(
        f"The labels have no column {column}. They have: {listing(table.columns, 20) or 'none'}."
    )


def _values(column: pd.Series) -> pd.Series:
    """A column as numbers if it holds nothing else, or as names in their commonest spelling. Gaps are NaN."""
    if column.dtype.kind in "biuf":
        return column.astype(float if column.hasnans or column.dtype.kind == "f" else np.int64)
    index, distinct = pd.factorize(column if column.dtype != object else column.map(str, "ignore"))
    texts = [tidy(value) for value in distinct]
    new: list[object]
    if all(text.lower() in GAPS or _NUMBER.fullmatch(text) for text in texts):
        new = [np.nan if text.lower() in GAPS else float(text.replace(",", ".")) for text in texts]
        return pd.Series(np.array([*new, np.nan])[index], column.index)
    uses: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(index[index >= 0]), strict=True):
        uses[text] += count
    spelling = {text.casefold(): text for text in sorted(uses, key=lambda text: (uses[text], text))}
    new = [spelling[text.casefold()] or None for text in texts]
    return pd.Series(np.array([*new, None], object)[index], column.index, object)


def _is_whole(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and bool((values.dropna() % 1 == 0).all())


def _alike(one: pd.Series, other: pd.Series) -> bool:
    """Whether two columns divide the rows in the same way."""
    return np.array_equal(pd.factorize(one)[0], pd.factorize(other)[0])


def _own_codes(table: pd.DataFrame, names: pd.Series) -> dict[str, int] | None:
    """The file's code for each name, if one column of whole numbers goes with the names row for row."""
    found = []
    for column in table.columns:
        key = column_key(column)
        # With one row a class, any row number would fit.
        if _CODE_COLUMN.fullmatch(key) and not (names.is_unique and _ID_COLUMN.fullmatch(key)):
            codes = _values(table[column])
            if _is_whole(codes) and not codes.hasnans and _alike(names, codes):
                found.append(dict(zip(names, map(int, codes), strict=True)))
    return found[0] if found and all(other == found[0] for other in found) else None


def _only_candidate(table: pd.DataFrame) -> str:
    """The only column that is named like classes, or else the only one that could hold them."""
    usable = {}
    for name in table.columns:
        if table[name].dtype.kind == "M" or _REMARK_COLUMN.fullmatch(column_key(name)):
            continue
        values = _values(table[name])
        if values.count() and (_is_whole(values) or not pd.api.types.is_numeric_dtype(values)):
            usable[name] = values
    named = [name for name in table.columns if _CLASS_COLUMN.fullmatch(column_key(name))]
    if len(named) == 1 and not any(
        column_key(name).startswith(column_key(named[0])) for name in usable.keys() - named
    ):
        return named[0]
    candidates = [
        name
        for name, values in usable.items()
        if name in named or not (values.dropna().is_unique and _ID_COLUMN.fullmatch(column_key(name)))
    ]
    varied = [name for name in candidates if usable[name].nunique() > 1] or candidates
    # A column of names and a column of their codes are one choice.
    for group in ([name for name in named if name in usable] * (len(named) > 1), varied):
        texts = [name for name in group if not _is_whole(usable[name])]
        if len(group) == 1 or (len(texts) == 1 and all(_alike(usable[texts[0]], usable[n]) for n in group)):
            return (texts or group)[0]
    if not varied:
        raise LdtsaError(
            "No column holds class names or whole numbers. Besides positions, the labels have: "
            f"{listing(table.columns, 20) or 'nothing'}. Add one, or name it with column=."
        )
    varied.sort(key=lambda name: name not in named)
    options = listing((f"{name} ({usable[name].nunique()} values)" for name in varied), 12)
    raise LdtsaError(
        f"Several columns could hold the classes: {options}. Choose one with column= (--column)."
    )
