"""The bands that `bands=` asks for: names, numbers or wavelengths."""

from __future__ import annotations

import re
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..errors import LdtsaError, listing
from .bands import Bands
from .matching import position_named
from .seasons import steps_of

BandChoice = str | int | Iterable[Any] | None

_NUMBER = r"(\d+(?:\.\d+)?)"
_SPAN = re.compile(rf"{_NUMBER}(?:\s*(?:nm)?\s*[-:–]\s*{_NUMBER})?\s*(nm)?", re.I)


def select_bands(bands: Bands, choice: BandChoice) -> np.ndarray:
    """Positions, in the order asked for and each once.

    >>> bands = Bands.of(4, ["blue", "green", "red", "nir"], [490, 560, 665, 842])
    >>> [select_bands(bands, choice).tolist() for choice in ("nir,red", [1, 2], [(500, 700)], "2-4")]
    [[3, 2], [0, 1], [1, 2], [1, 2, 3]]
    """
    if choice is None:
        return np.arange(len(bands))
    items: list[Any]
    if isinstance(choice, str):
        items = [choice] if choice in bands.labels else [item.strip() for item in choice.split(",")]
    elif isinstance(choice, tuple) and _is_pair(choice) and min(choice) > len(bands):
        items = [choice]
    else:
        items = list(choice) if isinstance(choice, Iterable) else [choice]
    positions = [int(position) for item in items for position in _positions(bands, item)]
    if not positions:
        raise LdtsaError("bands is empty; expected names, numbers or ranges of wavelengths.")
    return np.array(list(dict.fromkeys(positions)))


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and all(isinstance(end, Real) for end in item)


def _positions(bands: Bands, item: Any) -> Iterable[int]:
    if isinstance(item, str):
        return _from_text(bands, item)
    if isinstance(item, slice):
        return _between(bands, item.start or 0, item.stop or np.inf)
    if _is_pair(item):
        return _span(bands, *item)
    if isinstance(item, Integral) and not isinstance(item, bool):
        return [_numbered(bands, int(item))]
    if isinstance(item, float | np.floating):
        return [_nearest(bands, float(item))]
    raise LdtsaError(f"bands holds {item!r}; expected names, numbers or (lowest, highest) in nm.")


def _from_text(bands: Bands, text: str) -> Iterable[int]:
    span = _SPAN.fullmatch(text)
    if text in bands.labels:
        return [bands.labels.index(text)]  # type: ignore[arg-type]
    if span is None:
        return _named(bands, text)
    low, high, unit = span.groups()
    if high is not None:
        return (_between if unit else _span)(bands, float(low), float(high))
    return [_numbered(bands, int(low)) if low.isdigit() and not unit else _nearest(bands, float(low))]


def _named(bands: Bands, name: str) -> list[int]:
    """A band, or that band of every time step."""
    steps = steps_of(bands)
    groups = [(step.bands, step.positions) for step in steps] if steps else [(bands, np.arange(len(bands)))]
    found = []
    for group, positions in groups:
        position = position_named(group, name)
        if position is None:
            raise LdtsaError(f"There is no band {name!r}; the bands are {listing(group.labels, 16)}.")
        found.append(positions[position])
    return found


def _numbered(bands: Bands, number: int) -> int:
    if str(number) in bands.labels:
        return bands.labels.index(str(number))  # type: ignore[arg-type]
    numbers = range(1, len(bands) + 1) if bands.named else bands.labels
    if number in numbers:
        return numbers.index(number)  # type: ignore[arg-type]
    raise LdtsaError(
        f"There is no band number {number}; the bands count from {numbers[0]} to {numbers[-1]}. Write a "
        'wavelength as "665nm".'
    )


def _span(bands: Bands, low: float, high: float) -> Iterable[int]:
    """A range without a unit: of band numbers if both ends can be such, or else of nanometres."""
    whole = float(low).is_integer() and float(high).is_integer()
    if whole and 1 <= low <= high and (high <= len(bands) or bands.wavelengths is None):
        return [_numbered(bands, number) for number in range(int(low), int(high) + 1)]
    return _between(bands, low, high)


def _between(bands: Bands, low: float, high: float) -> np.ndarray:
    wavelengths = _wavelengths(bands)
    found = np.flatnonzero((wavelengths >= low) & (wavelengths <= high))
    if not len(found):
        raise LdtsaError(f"No band lies from {low:g} to {high:g} nm; {_extent(wavelengths)}.")
    return found


def _nearest(bands: Bands, wavelength: float) -> int:
    wavelengths = _wavelengths(bands)
    distances = np.abs(wavelengths - wavelength)
    if not np.nanmin(distances) <= 0.05 * wavelength:
        raise LdtsaError(f"No band lies near {wavelength:g} nm; {_extent(wavelengths)}.")
    return int(np.nanargmin(distances))


def _wavelengths(bands: Bands) -> np.ndarray:
    if bands.wavelengths is None:
        raise LdtsaError(f"The scene has no wavelengths to choose by. Choose among {listing(bands.labels)}.")
    return bands.wavelengths


def _extent(wavelengths: np.ndarray) -> str:
    return f"the scene's {len(wavelengths)} span {np.nanmin(wavelengths):g} to {np.nanmax(wavelengths):g} nm"
