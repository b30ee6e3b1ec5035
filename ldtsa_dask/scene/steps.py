"""Regular steps in time that fall on the same days each year, and the names of their bands."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset

from ..errors import LdtsaError
from .bands import Bands

#: The most bands that steps or stacked dates may give.
MOST_FEATURES = 10_000


def check_time(time: object) -> None:
    """Refuse a `time=` that is none of its choices."""
    if time not in (None, "median", "stack"):
        _frequency(time)


def _frequency(text: object) -> pd.DateOffset:
    kinds = (*_MONTHS, offsets.Week, offsets.Day, offsets.Hour, offsets.SemiMonthBegin)
    try:
        frequency = to_offset(text) if isinstance(text, str) else None
    except ValueError:
        frequency = None
    if not isinstance(frequency, kinds) or frequency.n < 1:
        raise LdtsaError(
            f'time is {text!r}; expected "median", "stack", or a pandas frequency of months, weeks or days '
            'such as "1MS", "QS", "2W" or "16D".'
        )
    return frequency


_MONTHS = {
    offsets.MonthBegin: 1,
    offsets.MonthEnd: 1,
    offsets.QuarterBegin: 3,
    offsets.QuarterEnd: 3,
    offsets.YearBegin: 12,
    offsets.YearEnd: 12,
}


def steps_over(times: Sequence[np.datetime64], frequency: str) -> tuple[pd.DatetimeIndex, np.ndarray]:
    """The starts of the steps from the first time to the last, and the step that each time lies in.

    Steps follow the calendar and not the first time, so that other tiles and years get the same ones. Steps
    of days or weeks start again each 1 January.

    >>> starts, steps = steps_over(np.array(["2020-12-20", "2021-01-20"], "M8[s]"), "16D")
    >>> starts.strftime("%Y-%m-%d").tolist(), steps.tolist()
    (['2020-12-18', '2021-01-01', '2021-01-17'], [0, 2])
    """
    moments = pd.DatetimeIndex(np.array(times, "M8[s]"))
    offset = _frequency(frequency)
    if type(offset) in _MONTHS:
        starts = _monthly_starts(moments, offset)
    else:
        if isinstance(offset, offsets.Week):
            offset = offsets.Day(7 * offset.n)
        years = [
            pd.date_range(f"{year}-01-01", f"{year + 1}-01-01", freq=offset, inclusive="left")
            for year in range(moments.min().year, moments.max().year + 1)
        ]
        starts = years[0].append(years[1:])
    steps = starts.searchsorted(moments, side="right") - 1
    return starts[steps.min() : steps.max() + 1], steps - steps.min()


def _monthly_starts(moments: pd.DatetimeIndex, offset: pd.DateOffset) -> pd.DatetimeIndex:
    length = _MONTHS[type(offset)] * offset.n
    # Months count from January 1970. An offset such as "QS-DEC" names the month that starts or ends a step.
    named = getattr(offset, "startingMonth", getattr(offset, "month", None))
    if named is None:
        anchor = 0
    else:
        anchor = named if isinstance(offset, offsets.QuarterEnd | offsets.YearEnd) else named - 1
    first, last = np.array([moments.min(), moments.max()], "M8[M]").astype(int)
    if length > 12 or 12 % length:
        anchor += first - first % 12
    start = first - (first - anchor) % length
    return pd.DatetimeIndex(np.arange(start, last + 1, length).astype("M8[M]").astype("M8[s]"))


def step_names(times: Sequence[np.datetime64] | pd.DatetimeIndex) -> list[str]:
    """Each time as its day, with the time of day only if a day repeats."""
    moments = np.array(times, "M8[s]")
    days = np.datetime_as_string(moments, "D").tolist()
    return days if len(set(days)) == len(days) else np.datetime_as_string(moments).tolist()


def step_labels(bands: Bands, steps: Sequence[str]) -> list[str]:
    """A label for each band of each step, such as "B04@2020-07-01", by which other years are matched."""
    if len(steps) * len(bands) > MOST_FEATURES:
        raise LdtsaError(
            f"{len(steps):,} steps of {len(bands)} bands are more than {MOST_FEATURES:,} features. Take "
            'longer steps, fewer dates or bands, or time="median".'
        )
    return [f"{label}@{step}" for step in steps for label in bands.labels]
