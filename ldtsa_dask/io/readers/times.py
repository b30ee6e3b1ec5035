"""When a scene was acquired, as its file says."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

#: In order of precedence. TIFFTAG_DATETIME is none of them, since it tells when the file was written.
_TAGS = (
    "acquisitiondatetime", "acquisitiontime", "sensingtime", "productstarttime", "timecoveragestart",
    "starttime", "acquisitiondate", "dateacquired",
)  # fmt: skip
_ISO_DATE = re.compile(r"\d{4}-?\d\d-?\d\d([T ]\d[\d:.]*(Z|[+-][\d:]+)?)?(?!\d)")


def tagged_time(tags: Mapping[Any, Any]) -> np.datetime64 | None:
    """The acquisition time in a file's tags or attributes, in UTC.

    Examples
    --------
    >>> tagged_time({"SENSING_TIME": "2022-07-24T12:45:26+02:00"})
    np.datetime64('2022-07-24T10:45:26.000000000')
    """
    stated = {re.sub(r"[\W_]", "", str(name)).lower(): value for name, value in tags.items()}
    for name in _TAGS:
        if name in stated and (time := _parsed(stated[name])) is not None:
            return time
    return None


def _parsed(value: object) -> np.datetime64 | None:
    """Only ISO 8601 counts, since day and month are ambiguous in other forms."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if match := _ISO_DATE.match(text.strip()):
        with suppress(ValueError):
            return pd.to_datetime(match[0], format="ISO8601", utc=True).as_unit("ns").to_datetime64()
    return None


def coordinate_times(coordinate: xr.Variable) -> list[np.datetime64 | None]:
    """The dates of a time coordinate as it is stored, and None for each that is no calendar date."""
    if coordinate.dtype.kind in "OSUT":
        return [_parsed(value) for value in coordinate.values.ravel()]
    # A model's calendar, or units of months, give no dates in ours.
    with suppress(ValueError, OverflowError, ImportError):
        coordinate = xr.coders.CFDatetimeCoder(use_cftime=False).decode(coordinate).load()
    if coordinate.dtype.kind != "M":
        return [None] * coordinate.size
    return [None if np.isnat(time) else time for time in coordinate.values.ravel().astype("M8[ns]")]
