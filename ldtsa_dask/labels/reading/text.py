"""Tables in text files, as people and spreadsheets save them."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable

import pandas as pd

from ...errors import LdtsaError, redact
from ...io import storage

_SEPARATORS = ",;\t|"
#: Lines that may stand above the header.
_PREAMBLE = 50


class NoHeader(LdtsaError):
    """No line of a file is the header that was looked for. The message says how the file starts."""


def read_bytes(url: str) -> bytes:
    storage.details(url)  # a missing file is no failure to try again
    return storage.retried(url, lambda: storage.read_bytes(url))


def read_text(url: str) -> str:
    try:
        return read_bytes(url).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise LdtsaError(f"{redact(url)} is not UTF-8 text. Save it as UTF-8.") from None


def parse_table(text: str, is_header: Callable[[list[str]], bool], shown: str) -> pd.DataFrame:
    """The rows under the first line that is a header, as text, indexed by line number."""
    lines = io.StringIO(text, newline=None).readlines()
    rows = {}
    try:
        above, separator = _header(lines, is_header)
        reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True)
        header = [cell.strip() for cell in next(reader)]
        for row in reader:
            rows[above + reader.line_num] = [cell.strip() for cell in row]
    except csv.Error as error:
        raise LdtsaError(f"{shown} is not a CSV table: {error}.") from None
    while not header[-1] and not any(any(row[len(header) - 1 :]) for row in rows.values()):
        header.pop()
    width = len(header)
    rows = {line: row for line, row in rows.items() if any(row) and row[:width] != header}
    for line, row in rows.items():
        if any(row[width:]):
            raise LdtsaError(
                f"Line {line} of {shown} has {len(row)} values under {width} headings. "
                f"Put quotes around values that contain {separator!r}."
            )
        if any("\n" in cell and cell.count(separator) >= width - 1 for cell in row):
            raise LdtsaError(f"A quote in {shown} runs over several rows, up to line {line}. Close it.")
    header[0] = header[0].lstrip("# ")
    names = [name or f"unnamed {n}" for n, name in enumerate(header, 1)]
    cells = [row[:width] + [""] * (width - len(row)) for row in rows.values()]
    return pd.DataFrame(cells, list(rows), names, object)


def _header(lines: list[str], is_header: Callable[[list[str]], bool]) -> tuple[int, str]:
    """The number of lines above the header, and the separator that shows it."""
    for n, line in enumerate(lines[:_PREAMBLE]):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if is_header([cell.strip() for cell in cells]):
                return n, separator
    first = next((line.strip() for line in lines if line.strip()), "")
    raise NoHeader(f"it starts with {first[:80]!r}" if first else "it is empty")
