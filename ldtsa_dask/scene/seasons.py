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
#: The longest step, in days, that may be missing at the start or end of a season.
_LONGEST_END = 31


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
        matches = _matches_by_year(in_use, found_steps, tolerance, beyond=0)
        if not matches and len(in_use) >= 3 and _is_regular(needed_steps) and _is_regular(found_steps):
            # Steps run from the first acquisition to the last. Filling gaps would have held the nearest
            # value for one more step, so that step may be missing at either end.
            beyond = min(1.2 * step_days, _LONGEST_END)
            matches = _matches_by_year(in_use, found_steps, tolerance, beyond)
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


def _is_regular(steps: list[Step]) -> bool:
    """Whether steps are of one length, but for the short one with which a year of 16-day steps ends."""
    days = _days_between(steps)
    if not len(days):
        return False
    within_year = days[np.diff(_dates(steps).year) == 0]
    return bool(np.all(np.abs(within_year / np.median(days) - 1) < 0.15))


def _other_frequency(needed: list[Step], found: list[Step]) -> bool:
    """Whether both have regular steps, of unlike lengths: a month is not the quarter that it starts."""
    if len(needed) < 3 or not (_is_regular(needed) and _is_regular(found)):
        return False
    shorter, longer = sorted([_step_days(needed), _step_days(found)])
    return longer > 1.25 * shorter


def _matches_by_year(
    needed: list[Step], found: list[Step], tolerance: float, beyond: float
) -> dict[int, list[Step]]:
    """The steps of `found` for those of `needed`, for each number of years by which they match."""
    first_year = _dates(needed)[0].year
    found_years = _dates(found).year
    matches = {}
    for years in range(found_years[0] - first_year - 1, found_years[-1] - first_year + 2):
        shifted = _dates(needed) + pd.DateOffset(years=years)
        days = (shifted.values[:, None] - _dates(found).values) / np.timedelta64(1, "D")
        positions = _nearest(days, tolerance, beyond)
        if positions is not None:
            matches[years] = [found[position] for position in positions]
    return matches


def _nearest(days: np.ndarray, tolerance: float, beyond: float) -> np.ndarray | None:
    """From the days by which each needed step follows each found one, a found step for each, or None.

    Each gets its own, except one that lies up to `beyond` days before the first or after the last.
    """
    distances = np.abs(days)
    if days.shape[0] == days.shape[1] and np.all(np.diagonal(distances) <= tolerance):
        return np.arange(len(days))
    nearest = distances.argmin(axis=1)
    close = distances.min(axis=1) <= tolerance
    past_ends = np.maximum(-days[:, 0], days[:, -1])
    at_ends = (past_ends > 0) & (past_ends <= beyond)
    distinct = len(set(nearest[close])) == np.count_nonzero(close)
    return nearest if distinct and np.all(close | at_ends) else None


def _described(steps: list[Step]) -> str:
    if steps[0].date is None:
        return "no time steps"
    return f"the time steps {listing(_dates(steps).date, 12)}"
