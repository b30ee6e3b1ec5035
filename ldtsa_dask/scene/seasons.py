"""Find the time steps of one scene in another, which may be of another year."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..errors import LdtsaError, listing
from .bands import Bands

_STEP_LABEL = re.compile(r"(.+)@(\d{4}-\d\d-\d\d(?:T[\d:]+)?)")
#: Steps further apart than this, in days, are not the same time of year, however long the steps are.
_MOST_DAYS = 16


@dataclass(frozen=True, eq=False)
class Step:
    """The bands of one time step, under their own names, and their positions in the whole scene."""

    date: pd.Timestamp | None
    bands: Bands
    positions: np.ndarray


def steps_of(bands: Bands) -> list[Step] | None:
    """The time steps of bands with labels such as "B04@2020-07-01", in order, or None for other bands.

    >>> steps = steps_of(Bands.of(2, ["red@2020-06-01", "red@2020-07-01"]))
    >>> [(step.date.month, step.bands.labels) for step in steps]
    [(6, ('red',)), (7, ('red',))]
    """
    names = []
    positions: dict[str, list[int]] = {}
    for position, label in enumerate(bands.labels):
        parts = _STEP_LABEL.fullmatch(str(label))
        if parts is None:
            return None
        names.append(parts[1])
        positions.setdefault(parts[2], []).append(position)
    labels = [int(name) for name in names] if all(map(str.isdigit, names)) else names
    undated = replace(bands, labels=tuple(labels))  # type: ignore[arg-type]
    return [
        Step(pd.Timestamp(date), undated.take(at), np.array(at)) for date, at in sorted(positions.items())
    ]


def match_steps(needed: Bands, found: Bands, wanted: np.ndarray) -> list[tuple[Step, Step]]:
    """Each step of `needed` that has a `wanted` band, with the step of `found` at that time of year."""
    needed_steps = steps_of(needed) or [Step(None, needed, np.arange(len(needed)))]
    found_steps = steps_of(found) or [Step(None, found, np.arange(len(found)))]
    if needed_steps[0].date is None or found_steps[0].date is None:
        if len(needed_steps) == len(found_steps):
            return [(needed_steps[0], found_steps[0])]
        raise LdtsaError(
            f"The scene has {_described(found_steps)}, where the fit had {_described(needed_steps)}. "
            "Open it with the same time= as for the fit."
        )
    in_use = [step for step in needed_steps if np.isin(step.positions, wanted).any()]
    step_days = min(_step_days(needed_steps), _step_days(found_steps))
    tolerance = min(_MOST_DAYS, step_days / 2)
    matches = {}
    if not _other_frequency(needed_steps, found_steps):
        first_year = _dates(in_use)[0].year
        found_years = _dates(found_steps).year
        for years in range(found_years[0] - first_year - 1, found_years[-1] - first_year + 2):
            match = _nearest_steps(in_use, found_steps, years, tolerance)
            if match is not None:
                matches[years] = match
    if not matches:
        raise LdtsaError(
            f"The scene has {_described(found_steps)}, where the fit had {_described(needed_steps)}. "
            "A model maps the same season of any year: give dates that span it, with the same time= as "
            'for the fit. Dates that differ from year to year need regular steps, such as time="1MS".'
        )
    if len(matches) > 1 and 0 not in matches:
        starts = listing(_dates(match)[0].date() for match in matches.values())
        raise LdtsaError(
            f"The scene holds the fitted season {len(matches)} times, from {starts}. Give one year's dates."
        )
    return list(zip(in_use, matches[min(matches, key=abs)], strict=True))


def _dates(steps: list[Step]) -> pd.DatetimeIndex:
    return pd.DatetimeIndex([step.date for step in steps])


def _days_between(steps: list[Step]) -> np.ndarray:
    return np.diff(_dates(steps).values) / np.timedelta64(1, "D")


def _step_days(steps: list[Step]) -> float:
    return float(np.median(_days_between(steps))) if len(steps) > 1 else np.inf


def _other_frequency(needed: list[Step], found: list[Step]) -> bool:
    """Whether both have regular steps, of unlike lengths: a month is not the quarter that it starts."""
    if len(needed) < 3 or len(found) < 2:
        return False
    for steps in (needed, found):
        days = _days_between(steps)
        if days.max() > 1.2 * days.min():
            return False
    lengths = sorted([_step_days(needed), _step_days(found)])
    return lengths[1] > 1.25 * lengths[0]


def _nearest_steps(needed: list[Step], found: list[Step], years: int, tolerance: float) -> list[Step] | None:
    """A step of `found` for each of `needed`, so many years later, or None unless each has its own."""
    shifted = _dates(needed) + pd.DateOffset(years=years)
    days = np.abs(shifted.values[:, None] - _dates(found).values) / np.timedelta64(1, "D")
    if len(needed) == len(found) and np.all(np.diagonal(days) <= tolerance):
        return found
    nearest = days.argmin(axis=1)
    if len(set(nearest)) < len(needed) or days.min(axis=1).max() > tolerance:
        return None
    return [found[position] for position in nearest]


def _described(steps: list[Step]) -> str:
    if steps[0].date is None:
        return "no time steps"
    return f"the time steps {listing(_dates(steps).date, 12)}"
