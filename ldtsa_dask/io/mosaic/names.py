"""What the names of files and bands say: dates, and which words tell bands apart."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

import numpy as np

from ...errors import redact

_YEAR = r"(?<!\d)(?P<year>19[7-9]\d|20\d\d)"
_MONTH = r"(?P<month>0[1-9]|1[0-2])"
_CLOCK = r"(?:[Tt]?(?P<hour>[01]\d|2[0-3])[-:]?(?P<minute>[0-5]\d)(?:[-:]?(?P<second>[0-5]\d))?)?"
#: In order of precedence. Seven bare digits are more often a coordinate than a day of the year.
_DATES = (
    rf"{_YEAR}(?P<mark>[-_./]?){_MONTH}(?P=mark)(?P<day>[0-3]\d){_CLOCK}(?!\d)",
    rf"(?:(?<![A-Za-z])A|doy_?){_YEAR}(?P<doy>[0-3]\d\d)(?!\d)",
    rf"{_YEAR}(?P<doy>[0-3]\d\d)(?=T\d){_CLOCK}(?!\d)",
    rf"{_YEAR}[-_]?{_MONTH}(?![-_]?\d\d(?!\d))(?!\d)",
)


def time_in(text: str) -> np.datetime64 | None:
    """The first date that a name holds, year first.

    >>> [str(time_in(name)) for name in ("s2_20240715.tif", "MOD13Q1.A2020033.tif", "B04.tif")]
    ['2024-07-15T00:00:00', '2020-02-02T00:00:00', 'None']
    """
    for pattern in _DATES:
        for match in re.finditer(pattern, text):
            found = {"month": "01", "day": "01", "doy": "1", "hour": "00", "minute": "00", "second": "00"}
            found |= {key: value for key, value in match.groupdict().items() if value}
            with suppress(ValueError):  # such as 31 June
                time = np.datetime64("{year}-{month}-{day}T{hour}:{minute}:{second}".format(**found))
                return time + np.timedelta64(int(found["doy"]) - 1, "D")
    return None


def named_times(urls: Sequence[str]) -> list[np.datetime64 | None]:
    """The date in each file's name, or else in its path below the folder that holds them all."""
    paths = [re.split(r"[/\\]", redact(url.split("::")[0])) for url in urls]
    # A date in that folder's own name may be that of a download or a project.
    shared = in_common([path[:-1] for path in paths])
    times = []
    for path in paths:
        # Two more folders, since those of the year and month may be shared where the day's is not.
        starts = range(len(path) - 1, max(shared - 2, 0) - 1, -1) if shared < len(path) - 1 else [-1]
        found = (_own_time(path, start, shared) for start in starts)
        times.append(next((time for time in found if time is not None), None))
    return times


def _own_time(path: list[str], start: int, shared: int) -> np.datetime64 | None:
    """The date in a path from one of its parts on, unless the `shared` parts alone hold it."""
    if 0 <= start < shared and time_in("/".join(path[start:shared])) is not None:
        return None
    return time_in("/".join(path[start:]))


def band_names(urls: Sequence[str]) -> list[str]:
    """What differs between the files' paths, in whole words: the same for another date or tile."""
    paths = [redact(url) for url in urls]
    stems = [os.path.splitext(os.path.basename(path))[0] for path in paths]
    return differences(stems if len(set(stems)) == len(urls) else paths)


def differences(names: Sequence[str]) -> list[str]:
    """Names without the words that they all start or end with.

    >>> differences(["LC08_B4_sr", "LC08_B5_sr"])
    ['B4', 'B5']
    """
    words = [words_of(name) for name in names]
    start = in_common(words)
    end = in_common([found[start:][::-1] for found in words])
    return ["_".join(found[start : len(found) - end]) for found in words]


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def in_common(words: Sequence[list[str]]) -> int:
    """How many words all the lists start with."""
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*words, strict=False))))
