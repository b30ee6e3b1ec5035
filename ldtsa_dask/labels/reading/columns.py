"""Which column of a table holds the classes."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np
import pandas as pd

from ...errors import LdtsaError, listing
from ..names import column_key, name_key, tidy
from .numbers import GAPS

_CLASS_WORDS = "class|classes|macroclass|label|category|landcover|cover|landuse|lulc|lc|crop|species"
_CLASS_COLUMN = re.compile(rf"({_CLASS_WORDS}|m?c(?=.))(name|id|code|type|label|value|num)?")
ID_COLUMN = re.compile(r"|(f|o|u|g|object|ogcf)?id|index|unnamed\d+")
#: These number places, even where several rows share one.
_PLACE_COLUMN = re.compile(
    r"(point|plot|poly|polygon|sample|field|parcel|site|roi|feature|shape|spectrum)(id|no|nr|num|number)|group"
)
_REMARK_COLUMN = re.compile(r".*(date|time|timestamp|notes?|comments?|remarks?)|year|observer|surveyor")
COLOUR_COLUMN = re.compile(r"(class|fill|marker)?(colou?r|rgba?|hex)(code|hex)?|fill")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]\d+)?", re.ASCII)
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d([T ].*)?|\d\d?[./]\d\d?[./]\d{4}")
#: With more rows than this, a column that differs in every row cannot be classes.
_FEW_ROWS = 20


class Absent(LdtsaError):
    """A file lacks the column or layer that an `option` names. Another file of a list may have it."""

    option = "column"


def require_distinct_headings(table: pd.DataFrame) -> None:
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise LdtsaError(f"Two columns are called {twice}. Rename one.")


def column_named(table: pd.DataFrame, column: str) -> str | None:
    """A table's own spelling of a heading, if it has that column."""
    if column in table.columns:
        return column
    alike = [name for name in table.columns if column_key(name) == column_key(column)]
    return alike[0] if len(alike) == 1 else None


def class_column(table: pd.DataFrame, column: str | None) -> str:
    """The column that was asked for, or else the only one that can be meant."""
    if column is None:
        return _only_candidate(table)
    found = column_named(table, column)
    if found is None:
        raise Absent(
            f"The labels have no column {column}. They have: {listing(table.columns, 20) or 'none'}."
        )
    values = values_of(table[found]).dropna()
    if len(values) > _FEW_ROWS and values.is_unique and is_id_heading(found):
        raise LdtsaError(
            f"Column {found} differs in every row, so it holds IDs. Choose the column of classes."
        )
    return found


def is_id_heading(name: object) -> bool:
    key = column_key(name)
    return bool(ID_COLUMN.fullmatch(key) or _PLACE_COLUMN.fullmatch(key))


def values_of(column: pd.Series) -> pd.Series:
    """A column as numbers if it holds nothing else, or as names in their commonest spelling. Gaps are NaN."""
    if column.dtype.kind in "biuf":
        return column.astype(float if column.hasnans or column.dtype.kind == "f" else np.int64)
    index, distinct = pd.factorize(column if column.dtype != object else column.map(str, "ignore"))
    texts = [tidy(value) for value in distinct]
    if all(text.lower() in GAPS or _NUMBER.fullmatch(text) for text in texts):
        parsed = [np.nan if text.lower() in GAPS else float(text.replace(",", ".")) for text in texts]
        return pd.Series(np.array([*parsed, np.nan])[index], column.index)
    texts = [re.sub(r"^(\d+)[.,]0+$", r"\1", text) for text in texts]
    uses: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(index[index >= 0]), strict=True):
        uses[text] += count
    # Of spellings that are equally common, the one with the fewest stray marks.
    ranked = sorted(uses, key=lambda text: (uses[text], -len(re.findall(r"[^\w ]|_", text)), text))
    spelling = {name_key(text): text for text in ranked}
    # Among names, "None" is a class, as in "no crop".
    gaps = GAPS - {"none"}
    names = [None if key in gaps else spelling[key] for key in map(name_key, texts)]
    return pd.Series(np.array([*names, None], object)[index], column.index, object)


def is_whole(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and bool((values.dropna() % 1 == 0).all())


def alike(one: pd.Series, other: pd.Series) -> bool:
    """Whether two columns divide the rows in the same way."""
    return np.array_equal(pd.factorize(one)[0], pd.factorize(other)[0])


def _only_candidate(table: pd.DataFrame) -> str:
    """The only column that is named like classes, or else the only one that could hold them."""
    usable = _usable_columns(table)
    named = [name for name in table.columns if _CLASS_COLUMN.fullmatch(column_key(name))]
    repeating = [name for name, values in usable.items() if 1 < values.nunique() <= values.count() / 2]
    ids = [name for name, values in usable.items() if _holds_ids(name, values, bool(repeating))]
    # The user may have meant one of these after all: a few rows can each have a code of their own.
    codes = [name for name in ids if len(table) <= _FEW_ROWS and is_whole(usable[name])]
    misleading = [name for name in ids if name in named or (name in codes and not is_id_heading(name))]
    usable = {name: values for name, values in usable.items() if name not in ids}
    named = [name for name in named if name not in ids]

    if len(named) == 1:
        variants = [name for name in usable if column_key(name).startswith(column_key(named[0]))]
        if set(variants) <= set(named):
            return named[0]
    varied = [name for name, values in usable.items() if values.nunique() > 1]
    if not varied and not ids:
        varied = list(usable)
    choices = [[name for name in named if name in usable]] if len(named) > 1 else []
    if not misleading:
        choices.append(varied)
    for group in choices:
        # A column of names and a column of their codes are one choice.
        texts = [name for name in group if not is_whole(usable[name])]
        if len(group) == 1:
            return group[0]
        if texts and all(alike(usable[texts[0]], usable[name]) for name in group) and _agree(usable, texts):
            return texts[0]
    raise _no_choice(table, {name: usable[name] for name in varied}, named, ids)


def _agree(usable: dict[str, pd.Series], texts: list[str]) -> bool:
    return all(usable[name].equals(usable[texts[0]]) for name in texts)


def _usable_columns(table: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns of names or whole numbers, other than dates, remarks, colours and row numbers."""
    usable = {}
    for name in table.columns:
        key = column_key(name)
        if table[name].dtype.kind == "M" or _REMARK_COLUMN.fullmatch(key) or COLOUR_COLUMN.fullmatch(key):
            continue
        values = values_of(table[name])
        present = values.dropna()
        if present.empty or (present.is_unique and ID_COLUMN.fullmatch(key)):
            continue
        numeric = pd.api.types.is_numeric_dtype(values)
        if is_whole(values) or not (numeric or _DATE.fullmatch(present.iloc[0])):
            usable[name] = values
    return usable


def _holds_ids(name: str, values: pd.Series, others_repeat: bool) -> bool:
    """Whether a column tells rows or places apart, not kinds. With few rows, each may be its own class."""
    key = column_key(name)
    if _PLACE_COLUMN.fullmatch(key):
        return True
    rows = values.count()
    if values.nunique() < 0.9 * rows or rows < 4:
        return False
    if rows > _FEW_ROWS:
        return True
    stems = {re.sub(r"\d+", "", str(value)) for value in values.dropna()}
    serial = len(stems) <= rows / 2
    numbers_classes = re.fullmatch(rf"({_CLASS_WORDS})(code|value)?|code|value", key) and is_whole(values)
    return serial and (others_repeat or (rows >= 8 and not numbers_classes))


def _no_choice(
    table: pd.DataFrame, varied: dict[str, pd.Series], named: list[str], ids: list[str]
) -> LdtsaError:
    advice = "Choose one with column= (--column)."
    names = sorted(varied, key=lambda name: name not in named)
    options = listing((f"{name} ({varied[name].nunique()} values)" for name in names), 12)
    if ids and len(varied) < 2:
        rest = f"These could hold the classes: {options}." if varied else "No other column holds classes."
        return LdtsaError(
            f"Column {listing(ids)} looks like IDs, since it tells rows or places apart. {rest} "
            "Name the column of classes with column= (--column)."
        )
    if not varied:
        return LdtsaError(
            "No column holds class names or whole numbers. Besides positions, the labels have: "
            f"{listing(table.columns, 20) or 'nothing'}. Add one, or name it with column=."
        )
    return LdtsaError(f"Several columns could hold the classes: {options}. {advice}")
