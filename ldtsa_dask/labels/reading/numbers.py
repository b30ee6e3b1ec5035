"""Numbers and angles in the cells of a table."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from ...errors import LdtsaError

#: What R, spreadsheets and databases write for a gap.
GAPS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-"})
_PART = r"\d+(?:[.,]\d*)?"
_ANGLE = re.compile(
    rf"""(?P<before>[NSEW])? \s* (?P<sign>[+-])? \s*
    (?P<degrees>{_PART}) \s* (?:[°º˚:d*]|deg)?
    (?: \s* (?<![\d.,]) (?P<minutes>{_PART}) \s* (?:['’′´:m]|min)?
        (?: \s* (?<![\d.,]) (?P<seconds>{_PART}) \s* (?:["”″]|''|’’|′′|´´|sec)? )?
    )? \s* (?P<after>[NSEW])?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def numbers(table: pd.DataFrame, whole: bool = False) -> np.ndarray:
    """Cells that all have a decimal point or all a comma, and perhaps their thousands set apart.

    Gaps are NaN. Where the numbers should be `whole`, a point too may mark thousands.
    """
    if all(dtype.kind in "iuf" for dtype in table.dtypes):
        return table.to_numpy(float, na_value=np.nan)
    written = pd.Series(table.to_numpy(object).ravel(), dtype=object).fillna("").astype(str)
    text = written.str.replace("[\\s\u00a0\u202f'’]", "", regex=True).str.replace("\u2212", "-")
    text = text.mask(text.str.lower().isin(GAPS), "")

    def cell(mask: pd.Series) -> str:
        at = int(mask.to_numpy().argmax())
        row, column = divmod(at, table.shape[1])
        return f"Line {table.index[row]} has {written.iloc[at]!r} in column {table.columns[column]}"

    fits = {}
    for decimal, thousands in (".,", ",."):
        digits = rf"(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
        fits[decimal, thousands] = text.str.fullmatch(rf"([+-]?{digits}([{decimal}]\d*)?([eE][+-]?\d+)?)?")
    readings = [marks for marks, fit in fits.items() if fit.all()]
    if not readings:
        odd = ~max(fits.values(), key=np.sum)
        raise LdtsaError(f"{cell(odd)}, which is not a number like the others there. Write decimal numbers.")
    # On a map, 412.345 has a decimal point, as programs write it. 412,345 and row 1.234 are ambiguous.
    marked = text.str.contains("[.,]" if whole else ",")
    if len(readings) == 2 and marked.any():
        raise LdtsaError(
            f"{cell(marked)}: that could mark decimals or thousands. Save the numbers with a decimal point, "
            "and thousands unmarked."
        )
    decimal, thousands = readings[0]
    plain = text.str.replace(thousands, "").str.replace(decimal, ".")
    return pd.to_numeric(plain, errors="coerce").to_numpy(float).reshape(table.shape)


def has_angles(column: pd.Series) -> bool:
    """Whether a column shows by a degree sign that it holds angles, whatever its heading."""
    return column.dtype.kind not in "iuf" and bool(column.astype(str).str.contains("[°º˚]").any())


def angles(column: pd.Series, hemispheres: str) -> np.ndarray:
    """Degrees, from decimals or from degrees, minutes and seconds. `hemispheres` is "EW" or "NS".

    >>> angles(pd.Series(["13.5", "13°30'W", "E 13 30 36", ""]), "EW").tolist()
    [13.5, -13.5, 13.51, nan]
    """
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    values = []
    for line, written in column.fillna("").astype(str).items():
        try:
            values.append(_angle(written, hemispheres))
        except ValueError as error:
            raise LdtsaError(f"Line {line} has {written!r} in column {column.name}, {error}.") from None
    return np.array(values, float)


def _angle(written: str, hemispheres: str) -> float:
    text = " ".join(written.replace("\u2212", "-").split())
    if text.lower() in GAPS:
        return np.nan
    if re.fullmatch(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?", text):
        return float(text.replace(",", "."))
    # In 15d30m2s the last letter means seconds, not south.
    found = _ANGLE.fullmatch(re.sub(r"(m\s*[\d.,]+\s*)s", r'\1"', text))
    if not found:
        raise ValueError("which is neither decimal degrees nor degrees, minutes and seconds. Write decimals")
    parts = [float(part.replace(",", ".")) for part in found.group("degrees", "minutes", "seconds") if part]
    if any(part % 1 for part in parts[:-1]) or any(part > 60 for part in parts[1:]):
        raise ValueError("which is no angle in degrees, minutes and seconds. Write decimal degrees")
    letter = ((found["before"] or "") + (found["after"] or "")).upper()
    if letter and letter not in list(hemispheres):
        raise ValueError(f"but expected {' or '.join(hemispheres)}. Longitude and latitude may be swapped")
    if found["sign"] == "-" and letter == hemispheres[0]:
        raise ValueError("whose sign and letter disagree. Write decimal degrees")
    degrees = sum(part / 60**place for place, part in enumerate(parts))
    return -degrees if found["sign"] == "-" or letter == hemispheres[1] else degrees
