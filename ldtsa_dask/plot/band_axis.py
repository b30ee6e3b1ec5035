"""Bands along a chart's x axis: by wavelength where that tells them apart, else in their own order."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..scene.bands import Bands
from ..scene.seasons import steps_of

#: Fewer bands are a multispectral sensor's: far apart, and each worth a mark of its own.
MANY_BANDS = 30


@dataclass(frozen=True, eq=False)
class BandAxis:
    """Where a scene's bands lie on an axis.

    Attributes
    ----------
    places : of every band, in the scene's order.
    used : the positions of the bands in use.
    ticks : names for some places, or None where the places are numbers that speak for themselves.
    breaks : where, among the bands in rising order, a line should not join two neighbours.
    """

    title: str
    places: np.ndarray
    used: np.ndarray
    ticks: dict[float, str] | None
    breaks: np.ndarray

    @classmethod
    def of(cls, bands: Bands, used: np.ndarray) -> BandAxis:
        counted = np.arange(1.0, len(bands) + 1)
        nowhere = np.empty(0, int)
        if steps := steps_of(bands):
            firsts = np.array([step.positions.min() for step in steps])
            dates = [str(bands.labels[first]).rpartition("@")[2] for first in firsts]
            ticks = dict(zip(counted[firsts].tolist(), dates, strict=True))
            if len(steps) == len(bands):
                return cls("Time step", counted, used, ticks, nowhere)
            return cls("Bands of each time step", counted, used, ticks, np.sort(firsts)[1:])
        wavelengths = bands.wavelengths
        if wavelengths is not None and np.isfinite(wavelengths).all() and _mostly_distinct(wavelengths):
            return cls("Wavelength (nm)", wavelengths, used, None, _gaps(wavelengths))
        if bands.named:
            ticks = dict(zip(counted.tolist(), map(str, bands.labels), strict=True))
            return cls("Band", counted, used, ticks, nowhere)
        numbers = np.array(bands.labels, float)
        return cls("Band", numbers, used, None, _gaps(numbers))

    @property
    def x(self) -> np.ndarray:
        """Rising places to draw `arranged` values at."""
        places = np.sort(self.places)
        return np.insert(places, self.breaks, places[self.breaks])

    def arranged(self, values: np.ndarray) -> np.ndarray:
        """A value for each band in use, put in the order of `x`, with NaN at breaks and dropped bands."""
        full = np.full(len(self.places), np.nan)
        full[self.used] = values
        return np.insert(full[np.argsort(self.places, kind="stable")], self.breaks, np.nan)

    @property
    def bar_width(self) -> float:
        """The usual distance between neighbours; of a few bands, the least."""
        steps = np.diff(np.unique(self.places))
        if not len(steps):
            return 1.0
        return float(np.median(steps) if len(self.places) >= MANY_BANDS else steps.min())

    def some_ticks(self, most: int) -> dict[float, str]:
        ticks = list((self.ticks or {}).items())
        return dict(ticks[:: math.ceil(len(ticks) / most) or 1])


def _mostly_distinct(values: np.ndarray) -> bool:
    return len(np.unique(values)) > len(values) / 2


def _gaps(places: np.ndarray) -> np.ndarray:
    """Products often leave out their water-vapour bands."""
    if len(places) < MANY_BANDS:
        return np.empty(0, int)
    steps = np.diff(np.sort(places))
    return np.flatnonzero(steps > 4 * np.median(steps)) + 1
