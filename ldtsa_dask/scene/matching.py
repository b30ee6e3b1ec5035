"""Find the bands of one scene in another."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import ArrayLike

from ..errors import LdtsaError, listing
from .bands import Bands
from .seasons import match_steps, steps_of
from .sensors import COMMON_NAMES, plain_name

#: Wavelengths this close, in nm, are one band; a list rounded to whole nanometres still matches.
TOLERANCE = 0.51
#: Broad bands of sister satellites differ by up to this share of their wavelength.
_SAME_BROAD_BAND = 0.015
#: The same for bands that also have one name. Bands with one number but another colour differ by more.
_SAME_NAMED_BAND = 0.045
#: Hyperspectral bands are at least this many, and mostly no further apart than this, in nm.
_MANY_BANDS = 16
_NARROW_STEP = 25


class MissingWavelengths(LdtsaError):
    """A scene has no band at some wavelengths, though resampling it may give them."""


def match_bands(needed: Bands, found: Bands, wanted_positions: ArrayLike | None = None) -> np.ndarray:
    """Positions in `found` of some bands of `needed`: by wavelength, else by name, else by position.

    Bands of time steps are matched by their step's place in the year first.

    >>> sentinel_2a = Bands.of(2, ["B04", "B12"], [664.6, 2202.4])
    >>> sentinel_2b = Bands.of(3, ["B12", "B11", "B04"], [2185.7, 1610.4, 665.0])
    >>> match_bands(sentinel_2a, sentinel_2b).tolist()
    [2, 0]
    """
    wanted = np.arange(len(needed)) if wanted_positions is None else np.asarray(wanted_positions, int)
    needed_steps = steps_of(needed)
    found_steps = steps_of(found)
    if needed_steps is None and found_steps is None:
        return _match_spectrum(needed, found, wanted)
    positions = np.zeros(len(wanted), int)
    for needed_step, found_step in match_steps(needed, found, wanted):
        in_step = np.isin(wanted, needed_step.positions)
        wanted_in_step = np.searchsorted(needed_step.positions, wanted[in_step])
        matched = _match_spectrum(needed_step.bands, found_step.bands, wanted_in_step)
        positions[in_step] = found_step.positions[matched]
    return positions


def position_named(bands: Bands, name: object) -> int | None:
    """The position of the band with a label, another spelling of it, or a common name such as "red".

    >>> landsat_8 = Bands.of(3, ["B3", "B4", "B5"], [561, 655, 865])
    >>> [position_named(landsat_8, name) for name in ("B3", "SR_B4", "nir", "blue")]
    [0, 1, 2, None]
    """
    if name in bands.labels:
        return bands.labels.index(name)  # type: ignore[arg-type]
    plain = plain_name(name)
    alike = [place for place, label in enumerate(bands.labels) if plain_name(label) == plain]
    if len(alike) == 1:
        return alike[0]
    if plain not in COMMON_NAMES or not has_wavelengths(bands):
        return None
    assert bands.wavelengths is not None
    centre, low, high = COMMON_NAMES[plain]
    nearest = int(np.abs(bands.wavelengths - centre).argmin())
    return nearest if low <= bands.wavelengths[nearest] <= high else None


def has_wavelengths(bands: Bands) -> bool:
    """Whether every band has a wavelength."""
    return bands.wavelengths is not None and bool(np.isfinite(bands.wavelengths).all())


def is_hyperspectral(bands: Bands) -> bool:
    """Whether bands sample a spectrum closely or evenly enough to interpolate between them."""
    if not has_wavelengths(bands):
        return False
    assert bands.wavelengths is not None
    steps = np.diff(np.unique(bands.wavelengths))
    if len(steps) < 5:
        return False
    if len(steps) + 1 >= _MANY_BANDS and np.median(steps) <= _NARROW_STEP:
        return True
    regular = np.abs(steps / np.median(steps) - 1) < 0.2
    return bool(regular.mean() >= 0.8)


def _match_spectrum(needed: Bands, found: Bands, wanted: np.ndarray) -> np.ndarray:
    if has_wavelengths(needed) and has_wavelengths(found):
        return _by_wavelength(needed, found, wanted)
    if set(needed.labels) == set(found.labels):
        return _by_name(needed, found, wanted)
    if needed.named and found.named and not (_only_counted(needed) and _only_counted(found, unlike=needed)):
        return _by_name(needed, found, wanted)
    if len(found) != len(needed):
        raise LdtsaError(
            f"The scene has {len(found)} bands where {len(needed)} are expected, and there are no "
            "wavelengths or names on both sides to match them by. Give the same bands in the same order."
        )
    return wanted


def _only_counted(bands: Bands, unlike: Bands | None = None) -> bool:
    """Whether the names are a stem and 1, 2, ..., as some programs make them from a file's name.

    With `unlike`, the stem must also differ from that of those bands.
    """
    counted = re.fullmatch(r"(.+[_. -])0*1", str(bands.labels[0]))
    if counted is None or len(bands) < 2 or (unlike is not None and bands.labels[0] == unlike.labels[0]):
        return False
    stem = re.escape(counted[1])
    return all(re.fullmatch(f"{stem}0*{place}", str(label)) for place, label in enumerate(bands.labels, 1))


def _by_name(needed: Bands, found: Bands, wanted: np.ndarray) -> np.ndarray:
    exact = {label: place for place, label in enumerate(found.labels)}
    places: list[int] = []
    absent = []
    for position in wanted:
        label = needed.labels[position]
        place = exact.get(label)
        if place is None:
            place = _under_another_name(needed, position, found)
        if place is None or place in places:
            absent.append(label)
        else:
            places.append(place)
    if absent:
        raise LdtsaError(
            f"The scene has no band named {listing(absent)}; its bands are {listing(found.labels)}. "
            "Rename its bands, or fit on the bands that both scenes have."
        )
    return np.array(places)


def _under_another_name(needed: Bands, position: int, found: Bands) -> int | None:
    label = needed.labels[position]
    if sum(plain_name(other) == plain_name(label) for other in needed.labels) > 1:
        return None  # such as B4 of two dates, which only the whole names tell apart
    place = position_named(found, label)
    if place is not None:
        return place
    # Only the needed side may have the wavelengths that give common names their meaning.
    candidates = [n for n, name in enumerate(found.labels) if position_named(needed, name) == position]
    return candidates[0] if len(candidates) == 1 else None


def _by_wavelength(needed: Bands, found: Bands, wanted: np.ndarray) -> np.ndarray:
    assert needed.wavelengths is not None and found.wavelengths is not None
    places = pair_by_wavelength(needed, found, wanted)
    absent = needed.wavelengths[[position for position in wanted if position not in places]]
    if len(absent):
        nearest = found.wavelengths[np.abs(found.wavelengths - absent[0]).argmin()]
        raise MissingWavelengths(
            f"The scene has no band at {listing(f'{wavelength:g}' for wavelength in absent)} nm (its "
            f"nearest to the first is {nearest:g} nm). Fit on this sensor, or on the bands that both "
            "scenes have."
        )
    return np.array([places[position] for position in wanted])


def pair_by_wavelength(needed: Bands, found: Bands, wanted: np.ndarray | None = None) -> dict[int, int]:
    """For each band of `needed` that `found` has too, its position there. `wanted` ones come first."""
    assert needed.wavelengths is not None and found.wavelengths is not None
    if np.array_equal(needed.wavelengths, found.wavelengths):
        return {position: position for position in range(len(needed))}
    gaps = np.abs(needed.wavelengths[:, None] - found.wavelengths)
    tolerances = _tolerances(needed, found)
    close = gaps <= tolerances
    if close.sum(axis=0).max() <= 1 and close.sum(axis=1).max() <= 1:
        return {int(row): int(column) for row, column in np.argwhere(close)}
    from scipy.optimize import linear_sum_assignment

    # Overlapping detectors have bands at nearly one wavelength, so the match must be one to one. Unwanted
    # bands take part for a lower reward, so that they keep their own twins; labels settle exact ties.
    rewards = np.full((len(needed), 1), 10.0)
    if wanted is not None:
        rewards[np.setdiff1d(np.arange(len(needed)), wanted)] = 5.0
    renamed = np.array(needed.labels, object)[:, None] != np.array(found.labels, object)
    costs = (gaps / tolerances) ** 2 + np.where(renamed, 1e-9, 0) - rewards
    rows, columns = linear_sum_assignment(np.where(close, costs, 0))
    return {int(row): int(column) for row, column in zip(rows, columns, strict=True) if close[row, column]}


def _tolerances(needed: Bands, found: Bands) -> np.ndarray:
    """How far apart, in nm, each needed and each found band may lie and still be one band."""
    assert needed.wavelengths is not None and found.wavelengths is not None
    if is_hyperspectral(needed) or is_hyperspectral(found):
        return np.full((len(needed), len(found)), TOLERANCE)
    shares = np.full((len(needed), len(found)), _SAME_BROAD_BAND)
    if needed.named and found.named:
        for row in range(len(needed)):
            column = _under_another_name(needed, row, found)
            if column is not None:
                shares[row, column] = _SAME_NAMED_BAND
    # A band is never taken for its neighbour, however close a sensor's bands lie.
    spacing = np.minimum(_spacing(needed.wavelengths)[:, None], _spacing(found.wavelengths))
    tolerances = np.minimum(shares * needed.wavelengths[:, None], spacing / 2)
    return np.maximum(tolerances, TOLERANCE)


def _spacing(wavelengths: np.ndarray) -> np.ndarray:
    """Each band's distance from the nearest other."""
    distances = np.abs(wavelengths[:, None] - wavelengths)
    np.fill_diagonal(distances, np.inf)
    return distances.min(axis=1)
