"""Class colours and names that are kept apart from the labels: QGIS styles, colour tables and the like."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from ...errors import LdtsaError, listing, redact
from ...io import storage
from ..base import Labels
from ..names import column_key, is_code, name_key, tidy
from .columns import COLOUR_COLUMN, is_whole, values_of
from .text import NoHeader, parse_table, read_text

_CODE_HEADING = re.compile(r"(class|pixel|grid)?(value|code)|(class)?id")
_NAME_HEADING = re.compile(r".*(class|name|label|cover|landuse|category|crop|legend|description).*")
_CLR_LINE = re.compile(r"\s*(-?\d+)(?:\.0*)?((?:[\s,:]+\d+\b){3})(?:[\s,]+\d+(?![^\s,]))?[\s,]*(.*)")


class Style(NamedTuple):
    """Colours by the `name_key` of a class's name or code, and names by code.

    Attributes
    ----------
    column : the attribute whose values a style for vector data colours.
    """

    colours: dict[str, str]
    names: dict[int, str]
    column: str = ""

    @classmethod
    def of(cls, entries: list[tuple[Any, Any, str | None]], column: str = "") -> Style:
        """From each class's value, label and colour, of which the last two may be missing."""
        colours = {}
        names = {}
        for value, label, colour in entries:
            key = name_key(re.sub(r"^(-?\d+)\.0*$", r"\1", str(value)))
            if colour:
                colours[key] = colour
            # QGIS labels a class with its value until the user renames it.
            if is_code(key) and isinstance(label, str) and not re.fullmatch(r"[\d.,\s-]*", label):
                names[int(key)] = tidy(label)
        return cls(colours, names, column)

    def colour_of(self, value: object) -> str | None:
        return self.colours.get(name_key(str(value)))

    @property
    def colours_by_code(self) -> dict[int, str]:
        return {int(key): colour for key, colour in self.colours.items() if is_code(key)}


def colour_from(value: Any) -> str | None:
    """`#rrggbb` from a CSS colour or from red, green and blue (0 to 255, or shares), else None.

    >>> [colour_from(value) for value in ("navy", "#0F0", "230,0,0,255", (1.0, 0.5, 0.0), "tall")]
    ['#000080', '#00ff00', '#e60000', '#ff8000', None]
    """
    from PIL import ImageColor

    if isinstance(value, tuple | list | np.ndarray):
        parts = np.asarray(value[:3])
        if parts.dtype.kind not in "iuf" or not np.isfinite(parts).all():
            return None
        shares = parts.dtype.kind == "f" and parts.max() <= 1
        value = ",".join(str(round(part)) for part in (255 * parts if shares else parts))
    if not isinstance(value, str):
        return None
    text = value.strip()
    if triple := re.match(r"\(?(\d+)[\s,;-]+(\d+)[\s,;-]+(\d+)\b", text):
        text = f"rgb({','.join(triple.groups())})"
    elif re.fullmatch("[0-9a-fA-F]{6}", text):
        text = "#" + text
    try:
        return "#" + bytes(ImageColor.getrgb(text)[:3]).hex()
    except ValueError:
        return None


def row_colours(table: pd.DataFrame) -> pd.Series:
    """Each row's colour or None, from a column of colours or from columns of red, green and blue."""
    columns = {column_key(name): table[name] for name in table.columns}
    for key, column in columns.items():
        if COLOUR_COLUMN.fullmatch(key):
            texts = column.map(str, "ignore")
            return texts.map({text: colour_from(text) for text in texts.dropna().unique()})
    for keys in (("red", "green", "blue"), ("r", "g", "b")):
        if set(keys) <= columns.keys():
            parts = pd.DataFrame({key: pd.to_numeric(columns[key], errors="coerce") for key in keys})
            if len(parts.drop_duplicates()) <= 2000:  # more are measurements
                triples = [tuple(row) for row in parts.to_numpy(float if parts.max().max() > 1 else None)]
                known = {triple: colour_from(triple) for triple in set(triples)}
                return pd.Series([known[triple] for triple in triples], table.index, object)
    return pd.Series(None, table.index, object)


def from_qml(text: str) -> Style:
    """A QGIS style with categories or a raster's palette. Any other gives no colours."""
    root = ElementTree.fromstring(text)
    renderer = root.find(".//renderer-v2[@type='categorizedSymbol']")
    if renderer is None:
        items = root.findall(".//paletteEntry")
        items += root.findall(".//colorrampshader[@colorRampType='EXACT']/item")
        return Style.of(
            [(item.get("value"), item.get("label"), colour_from(item.get("color"))) for item in items]
        )
    symbols = {symbol.get("name"): _symbol_colour(symbol) for symbol in renderer.iterfind("symbols/symbol")}
    entries = [
        (category.get("value"), category.get("label"), symbols.get(category.get("symbol")))
        for category in renderer.iterfind("categories/category")
        if category.get("value")
    ]
    return Style.of(entries, renderer.get("attr", ""))


def _symbol_colour(symbol: ElementTree.Element) -> str | None:
    for name in ("color", "line_color"):
        # QGIS wrote <prop> before 3.26, and writes <Option> since.
        for path, attribute in (
            (f"layer/Option/Option[@name='{name}']", "value"),
            (f"layer/prop[@k='{name}']", "v"),
        ):
            found = symbol.find(path)
            if found is not None:
                return colour_from(found.get(attribute))
    return None


def from_class_table(table: pd.DataFrame) -> Style:
    """A table with a row for each class, such as a raster's attribute table."""
    colours = row_colours(table)
    columns = {column_key(name): values_of(table[name]) for name in table.columns}
    columns = {key: values for key, values in columns.items() if not COLOUR_COLUMN.fullmatch(key)}
    texts = [key for key, values in columns.items() if values.dtype == object]
    texts.sort(key=lambda key: not _NAME_HEADING.fullmatch(key))
    numbers = [key for key, values in columns.items() if is_whole(values) and values.is_unique]
    codes = [key for key in numbers if _CODE_HEADING.fullmatch(key) or key == "class"]
    codes.sort(key=lambda key: key.endswith("id"))
    if not codes and not texts:
        return Style({}, {})
    labels = columns[texts[0]] if texts else [None] * len(table)
    values = columns[codes[0]] if codes else labels
    colours = colours.astype(object).where(colours.notna(), None)
    return Style.of(list(zip(values, labels, colours, strict=True)))


def is_class_table(headings: list[str]) -> bool:
    keys = [column_key(heading) for heading in headings]
    return len(keys) > 1 and any(
        _CODE_HEADING.fullmatch(key) or COLOUR_COLUMN.fullmatch(key) or key in ("red", "r") for key in keys
    )


def read_style(url: str) -> Style:
    """A .qml, .json, .csv, or lines of code, red, green, blue and a name, as GDAL, ArcGIS and QGIS write."""
    text = read_text(url)
    suffix = PurePosixPath(storage.file_name(url)).suffix.lower()
    try:
        if suffix == ".qml":
            return from_qml(text)
        if suffix == ".json":
            return _from_mapping(json.loads(text))
    except (ElementTree.ParseError, json.JSONDecodeError) as error:
        raise LdtsaError(f"{redact(url)} is damaged: {error}. Save it again, or remove it.") from None
    try:
        return from_class_table(parse_table(text, is_class_table, redact(url)))
    except NoHeader:
        pass
    entries = []
    for line in text.splitlines():
        if found := _CLR_LINE.fullmatch(line):
            entries.append((found[1], found[3], colour_from(found[2].strip(" \t,:"))))
        elif found := re.fullmatch(r"(.+?)\s*[,;:=\t ]\s*(#?\w+)\s*", line):
            entries.append((found[1], None, colour_from(found[2])))
    return Style.of(entries)


def _from_mapping(given: Any) -> Style:
    if not isinstance(given, Mapping):
        raise LdtsaError(
            f"colours is a {type(given).__name__}; expected a colour by class, or a file's path."
        )
    entries = [(key, None, colour_from(value)) for key, value in given.items()]
    for key, _, colour in entries:
        if colour is None:
            raise LdtsaError(
                f"The colour of {key} is {given[key]!r}; expected one such as '#1f6fd0' or 'navy'."
            )
    return Style.of(entries)


def style_from(given: Any) -> Style:
    """What a user gave as `colours`."""
    if not isinstance(given, str | os.PathLike):
        return _from_mapping(given)
    style = read_style(storage.absolute(given))
    if not style.colours and not style.names:
        raise LdtsaError(
            f"{redact(given)} holds no colours. Expected a QGIS style with categories, a .clr file, or a CSV "
            "with the columns class and colour."
        )
    return style


def coloured(labels: Labels, style: Style) -> Labels:
    """Labels with the colours of a style that the user chose, which must fit at least one class."""
    by_name = style.colours | {name_key(name): style.colour_of(code) for code, name in style.names.items()}
    # A table's codes go with its own names, and mean nothing beside other names.
    named = labels.names if style.names else {}
    colours = {code: colour for code, colour in style.colours_by_code.items() if code not in named}
    for code, name in labels.names.items():
        if colour := by_name.get(name_key(name)):
            colours[code] = colour
    known = colours.keys() | style.names.keys()
    if style.colours and not (known & set(labels.legend.codes) if labels.legend else known):
        classes = f" ({listing(labels.legend.names, 4)})" if labels.legend else ", which have only codes"
        raise LdtsaError(
            f"The colours are for {listing(style.colours, 4)}, which are no classes of the labels{classes}."
        )
    return labels.styled(style.names, colours)
