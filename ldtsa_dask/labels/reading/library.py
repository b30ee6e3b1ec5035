"""Spectral libraries: ENVI's, with a class table beside it, and tables of spectra."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from ...errors import LdtsaError, listing, redact
from ...io import storage
from ...io.readers.envi import Header, header_beside, open_envi
from ...scene.bands import Bands, fill_values
from ...scene.sensors import COMMON_NAMES
from ...scene.spectral import nanometres
from ..names import column_key, name_key, tidy, without_number
from ..placing.spectra import SpectraLabels
from .classes import classes_of
from .columns import is_id_heading
from .numbers import numbers
from .text import NoHeader, parse_table, read_text

_UNIT = r"nm|um|µm|μm|nanomet\w+|micro\w+"
_PREFIX = "[xbr]|band|wl|wvl|wavelength|refl?|reflectance|nm"
_NUMBER = r"\d+(?:[.,]\d+)?(?:e[+-]?\d+)?"
_WAVELENGTH = re.compile(rf"(?:{_PREFIX})?[_.]*({_NUMBER})[_(\[]*({_UNIT})?[)\]]?", re.IGNORECASE)
_BAND_NAME = re.compile(r"(sr_)?b(and)?[\s_.]*\d+a?", re.IGNORECASE)
_WAVELENGTH_HEADING = re.compile(rf"(wavelengths?|wavelen|wvl|wl|lambda)(in)?({_UNIT})?|nm")
_NO_SPECTRA = ("band", "channel", "fwhm", "bbl")
_NAME_COLUMN = "spectra names"
#: A band that more than this share of the spectra lack is left out; otherwise those spectra are.
_MOST_GAPS = 0.1


def is_envi_library(url: str) -> bool:
    name = storage.file_name(url).lower()
    if name.endswith(".hdr") and storage.exists(url):
        return Header(url).library
    return name.endswith(".sli")


def has_spectra(headings: Sequence[object]) -> bool:
    """Whether headings are those of a table with a spectrum in each row, or in each column."""
    if len(headings) < 2:
        return False
    return _wavelength_column(headings) is not None or _band_columns(headings) is not None


def _wavelength_column(headings: Sequence[object]) -> int | None:
    keys = map(column_key, headings)
    return next((n for n, key in enumerate(keys) if _WAVELENGTH_HEADING.fullmatch(key)), None)


def _wavelengths(cells: Sequence[object]) -> dict[int, float]:
    """The wavelengths in nm, by position, among some cells that give them in nm or all in micrometres."""
    written = {}
    for n, cell in enumerate(cells):
        if found := _WAVELENGTH.fullmatch("".join(str(cell).split())):
            written[n] = found[1].replace(",", ".")
    values = {n: float(text) for n, text in written.items()}
    in_nm = {n: value for n, value in values.items() if 300 <= value <= 15_000}
    in_microns = {n: round(1000 * value, 4) for n, value in values.items() if 0.3 <= value <= 15}
    if in_nm:
        # Beside 450, 1.650 and 1,650 have their thousands marked.
        marked = {n: value for n, value in in_microns.items() if re.fullmatch(r"\d+\.\d{3}", written[n])}
        return dict(sorted((in_nm | marked).items()))
    # Whole numbers count bands.
    return in_microns if sum(values[n] % 1 > 0 for n in in_microns) > 2 else {}


def _band_columns(headings: Sequence[object]) -> tuple[list[int], Bands] | None:
    """The positions of the headings that are wavelengths, or else of those that name bands."""
    wavelengths = _wavelengths(headings)
    named = [n for n, heading in enumerate(headings) if _is_band_name(heading)]
    # A row of values is no header: it goes up and down, where detectors overlap only once or twice.
    steps = np.diff(list(wavelengths.values()))
    turns = min(np.count_nonzero(steps <= 0), np.count_nonzero(steps >= 0))
    # "b450" is a wavelength, unless it follows b1, b2 and so on.
    if len(wavelengths) >= max(3, len(named)) and turns <= min(len(steps) // 10, 3):
        return list(wavelengths), Bands.of(len(wavelengths), wavelengths=list(wavelengths.values()))
    if len(named) > 1:
        return named, Bands.of(len(named), [tidy(headings[n]) for n in named])
    return None


def _is_band_name(heading: object) -> bool:
    return bool(_BAND_NAME.fullmatch(tidy(heading))) or column_key(heading) in COMMON_NAMES


def from_spectra_table(table: pd.DataFrame, column: str | None) -> SpectraLabels:
    """A library from a table for which `has_spectra` holds."""
    if table.empty:
        raise LdtsaError("The table of spectra has a header but no rows.")
    found = _band_columns(list(table.columns))
    if found is None:
        return _from_columns(table)
    at, bands = found
    attributes = table.iloc[:, np.setdiff1d(np.arange(table.shape[1]), at)]
    return _library(numbers(table.iloc[:, at]), bands, attributes, column)


def _from_columns(table: pd.DataFrame) -> SpectraLabels:
    """A library from a table with a column of wavelengths, and a spectrum in each other."""
    column = _wavelength_column(list(table.columns))
    wavelengths = _wavelengths(table.iloc[:, column].tolist())
    if len(wavelengths) < max(2, len(table) - 3):  # a row of units, say, is none
        raise LdtsaError(f"Column {table.columns[column]} has gaps. Give each row a wavelength in nm or µm.")
    table = table.iloc[list(wavelengths)]
    spectra = [
        n
        for n, heading in enumerate(table.columns)
        if n != column and not is_id_heading(heading) and column_key(heading) not in _NO_SPECTRA
    ]
    table = table.iloc[:, [n for n in spectra if table.iloc[:, n].astype(str).str.contains(r"\d").any()]]
    if table.empty:
        raise LdtsaError("The table has wavelengths but no spectra. Put each in a column named by its class.")
    # Headings have to differ, so the spectra of a class are called grass 1, grass 2 and so on.
    names = [without_number(str(heading)) or str(heading) for heading in table.columns]
    bands = Bands.of(len(wavelengths), wavelengths=list(wavelengths.values()))
    return _library(numbers(table).T, bands, pd.DataFrame({"class": names}), None)


def read_envi_library(url: str, column: str | None) -> SpectraLabels:
    """A library whose classes are in a CSV of the same name, as the EnMAP-Box and VIPER Tools keep them."""
    storage.details(url)
    header_url = url if url.lower().endswith(".hdr") else header_beside(url)
    if header_url is None:
        raise LdtsaError(f"{redact(url)} needs its .hdr file beside it.")
    try:
        header = Header(header_url)
        image = open_envi(url, layer=True)
        count, length = image.grid.shape
        wavelengths = nanometres(header.numbers("wavelength", length), header.entries.get("wavelength units"))
        good = header.numbers("bbl", length)
        ignored = header.numbers("data ignore value", 1)
        divisor = header.numbers("reflectance scale factor", 1)
    except LdtsaError as error:
        raise LdtsaError(f"{redact(url)}: {error}") from None
    spectra = image.read(image.grid.window)[0].astype(float)
    # Fills are known by their stored values, so they go before any scale.
    spectra[_is_fill(spectra)] = np.nan
    if ignored is not None:
        spectra[np.isclose(spectra, ignored[0], atol=0, rtol=1e-7)] = np.nan
    if divisor is not None and divisor[0] > 0:
        spectra /= divisor[0]
    bands = Bands.of(length, wavelengths=wavelengths, good=True if good is None else good != 0)

    names = header.words(_NAME_COLUMN)
    stem = PurePosixPath(storage.file_name(header_url)).stem.removesuffix(".sli")
    tables = (storage.beside(url, stem + ending) for ending in (".csv", ".sli.csv", ".CSV"))
    table_url = next(filter(storage.exists, tables), None)
    if table_url is not None:
        table = _class_table(table_url, names, count)
    elif len(names) == count:
        table = pd.DataFrame({_NAME_COLUMN: names, "class": [without_number(name) or name for name in names]})
    else:
        raise LdtsaError(f"{redact(url)} has no classes. Put {stem}.csv beside it, with a row a spectrum.")
    labels = _library(spectra, bands, table, column)
    if table_url is None and len(labels.names) > max(20, count / 2) and column is None:
        raise LdtsaError(
            f"The spectra of {redact(url)} have {len(labels.names)} different names, which are no classes. "
            f"Put {stem}.csv beside it, with a row a spectrum and a column of classes."
        )
    return replace(labels, urls=tuple(dict.fromkeys(filter(None, (url, *image.urls, table_url)))))


def _class_table(url: str, names: list[str], count: int) -> pd.DataFrame:
    """A row for each spectrum, found by its name or else by its position."""
    text = read_text(url)
    try:
        table = parse_table(text, lambda cells: sum(map(bool, cells)) > 1, redact(url))
    except NoHeader:
        heading, *cells = text.strip().splitlines() or [""]  # a single column has no separator
        table = pd.DataFrame({heading: cells})
    wanted = [name_key(name) for name in names]
    for heading in table.columns if len(names) == count else ():
        keys = [name_key(name) for name in table[heading].astype(str)]
        if keys == wanted:
            return table
        if len(set(keys)) == len(keys) and len(set(keys) & set(wanted)) > min(count, len(keys)) / 2:
            return table.set_axis(keys).reindex(wanted).reset_index(drop=True)
    if len(table) != count or column_key(_NAME_COLUMN) in map(column_key, table.columns):
        raise LdtsaError(
            f"The {len(table)} rows of {redact(url)} do not match the library's {count} spectra "
            f"({listing(names, 3)}). Give each spectrum a row, with its name."
        )
    return table


def _is_fill(spectra: np.ndarray) -> np.ndarray:
    """Values that no spectrum has, such as -9999 or the USGS library's -1.23e34."""
    fills = fill_values(spectra.dtype)
    return ~(np.abs(spectra) < 1e20) | np.isin(spectra, fills[fills < 0])


def _library(spectra: np.ndarray, bands: Bands, table: pd.DataFrame, column: str | None) -> SpectraLabels:
    classes = classes_of(table, column)
    spectra = np.where(_is_fill(spectra), np.nan, spectra)[classes.known]
    measured = np.nan_to_num(spectra) != 0
    blank = ~measured.any(axis=1)
    if blank.all():
        raise LdtsaError("The library's spectra are all empty or 0.")
    # Water-vapour bands are often blanked out or set to 0.
    good = bands.good & measured.any(axis=0) & (np.isnan(spectra[~blank]).mean(axis=0) <= _MOST_GAPS)
    whole = ~blank & np.isfinite(spectra[:, good]).all(axis=1)
    if not good.any() or not whole.any():
        raise LdtsaError("The library's spectra have too many gaps: no band is in nearly all of them.")
    return SpectraLabels(
        spectra=spectra[whole],
        codes=classes.codes[whole],
        groups=np.arange(np.count_nonzero(whole)),
        bands=replace(bands, good=good),
        legend=classes.legend,
        colours=classes.colours,
        own_codes=classes.own_codes,
        skipped=len(table) - int(np.count_nonzero(whole)),
    )
