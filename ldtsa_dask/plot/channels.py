"""Which of a scene's bands to show as red, green and blue."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import LdtsaError, listing
from ..scene.bands import Bands
from ..scene.seasons import steps_of
from ..scene.sensors import plain_name

TRUE_COLOUR = (640, 550, 470)
#: How far, in nm, a band may lie from the wavelength that it stands for.
_NEAR = 60
#: A band may be nodata throughout without being flagged, so each channel has up to this many candidates.
_CANDIDATES = 4
#: More bands than this are numbered by position, and not as Sentinel-2's or Landsat's.
_MOST_CODED = 15

#: For each of red, green and blue, the positions of bands that will do, best first.
Choices = list[list[int]]


def choose(
    bands: Bands, wavelengths: Sequence[float] | None = None, labels: Sequence[str | int] | None = None
) -> Choices:
    """By default true colour, where wavelengths or names allow; of time steps, the middle one's."""
    if wavelengths is not None and labels is not None:
        raise LdtsaError("Both wavelengths and bands were given; expected one of them.")
    for given in (wavelengths, labels):
        if given is not None and np.shape(given) != (3,):
            raise LdtsaError(f"{given!r} was given; expected three, for red, green and blue.")
    if labels is not None:
        if unknown := [label for label in labels if label not in bands.labels]:
            raise LdtsaError(
                f"There is no band {listing(unknown)}; expected some of {listing(bands.labels)}."
            )
        return [[bands.labels.index(label)] for label in labels]

    steps = steps_of(bands)
    middle = steps[len(steps) // 2] if steps else None
    if middle is not None and (len(middle.bands) >= 3 or wavelengths is not None):
        return [middle.positions[channel].tolist() for channel in choose(middle.bands, wavelengths)]
    if wavelengths is not None:
        return _as_asked(bands, wavelengths)
    return _true_colour(bands) or _spread_out(bands)


def _good(bands: Bands) -> np.ndarray:
    return np.flatnonzero(bands.good) if bands.good.any() else np.arange(len(bands))


def _nearest(bands: Bands, wavelength: float) -> list[int]:
    assert bands.wavelengths is not None
    good = _good(bands)
    distances = np.abs(bands.wavelengths[good] - wavelength)
    nearest = np.argsort(distances, kind="stable")[:_CANDIDATES]
    return good[nearest[distances[nearest] <= _NEAR]].tolist()


def _as_asked(bands: Bands, wavelengths: Sequence[float]) -> Choices:
    if bands.wavelengths is None:
        raise LdtsaError(f"This scene has no wavelengths. Give bands=, three of {listing(bands.labels)}.")
    choices = [_nearest(bands, wavelength) for wavelength in wavelengths]
    if not all(choices):
        raise LdtsaError(
            f"No good band is within {_NEAR} nm of {wavelengths[choices.index([])]:g} nm; this scene spans "
            f"{np.nanmin(bands.wavelengths):g} to {np.nanmax(bands.wavelengths):g} nm."
        )
    return choices


def _true_colour(bands: Bands) -> Choices | None:
    if bands.wavelengths is not None:
        choices = [_nearest(bands, wavelength) for wavelength in TRUE_COLOUR]
        if all(choices):
            return choices
    names = [plain_name(label) for label in bands.labels]
    for wanted in (["red", "green", "blue"], _true_colour_codes(bands, set(names))):
        if wanted and set(wanted) <= set(names):
            return [[names.index(name)] for name in wanted]
    return None


def _true_colour_codes(bands: Bands, names: set[str]) -> list[str]:
    """The codes of the red, green and blue bands, in the sensor that the bands' codes suggest."""
    if len(bands) > _MOST_CODED or bands.wavelengths is not None:
        return []
    if str(bands.labels[0]).lower().startswith("sur_refl"):  # MODIS
        return ["b1", "b4", "b3"]
    # Landsat 4 to 7 begin with blue, and their band 6 is thermal. The others begin with a coastal band.
    reflective_6 = "b6" in names and not any("ST_B6" in str(label).upper() for label in bands.labels)
    older = {"b1", "b7"} <= names and not reflective_6 and not names & {"b8a", "b9", "b10", "b11", "b12"}
    return ["b3", "b2", "b1"] if older else ["b4", "b3", "b2"]


def _spread_out(bands: Bands) -> Choices:
    if len(bands) == 3 and bands.wavelengths is None:
        return [[0], [1], [2]]
    good = _good(bands)
    choices = []
    for share in (0.75, 0.5, 0.25):
        distances = np.abs(np.arange(len(good)) - (share * len(good) - 0.5))
        choices.append(good[np.argsort(distances, kind="stable")[:_CANDIDATES]].tolist())
    return choices


def title_of(bands: Bands, chosen: list[int]) -> str:
    """Three bands in a few words, such as `665, 560, 490 nm`."""
    names = [str(bands.labels[n]) for n in chosen]
    dates = {name.rpartition("@")[2] for name in names} if steps_of(bands) else set()
    if bands.wavelengths is None or not np.isfinite(bands.wavelengths[chosen]).all() or len(dates) > 1:
        return f"bands {', '.join(names)}"
    title = ", ".join(f"{nm:.0f}" for nm in bands.wavelengths[chosen]) + " nm"
    return f"{title}, {dates.pop()}" if dates else title
