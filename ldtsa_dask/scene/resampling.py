"""Spectra from one set of wavelengths to another."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .bands import Bands
from .grid import Window
from .matching import TOLERANCE, is_hyperspectral, pair_by_wavelength
from .sensors import known_widths
from .source import Source
from .views.crop import description_of

#: Neighbouring bands further apart than this many usual steps have a gap between them.
_GAP = 1.75
#: The steps on each side from which the usual step is taken.
_NEARBY = 5
#: An unknown broad band is taken to be no wider than this share of its wavelength.
_BROAD = 0.08
_MOST_BROAD_BANDS = 16
#: The share of a broad band's width that the source must cover.
_COVERED = 2 / 3
_POINTS = 33
#: Two calibrations of one instrument differ in at most this share of their bands.
_SAME_INSTRUMENT = 0.1


def resampling_matrix(source: Bands, target: Bands) -> np.ndarray:
    """Weights of shape (target band, source band), so that `spectra @ weights.T` are on the target's bands.

    A narrow band is interpolated between its neighbours, and a broad one is the mean over its width.
    Nothing is interpolated across a bad band or a gap. A row sums to 1, or is all 0 where the source
    does not cover that band. A multispectral source covers only the bands that it has itself.

    >>> source = Bands.of(40, wavelengths=np.arange(400, 800, 10))
    >>> target = Bands.of(3, wavelengths=[402.5, 412.5, 900])
    >>> resampling_matrix(source, target)[:2, :3].tolist()
    [[0.75, 0.25, 0.0], [0.0, 0.75, 0.25]]
    """
    assert source.wavelengths is not None and target.wavelengths is not None
    weights = np.zeros((len(target), len(source)))
    if not is_hyperspectral(source):
        for row, column in pair_by_wavelength(target, source).items():
            if source.good[column]:
                weights[row, column] = 1
        return weights
    widths = _widths(target)
    for rows, columns in _by_detector(target, source):
        columns = columns[np.argsort(source.wavelengths[columns], kind="stable")]
        spectrum = _Spectrum(source.wavelengths[columns], source.good[columns])
        for row in rows:
            weights[row, columns] = spectrum.band(target.wavelengths[row], widths[row])
    return weights


def _widths(bands: Bands) -> np.ndarray:
    """Each band's width in nm. Files seldom state it, so it comes from the sensor or the spacing."""
    assert bands.wavelengths is not None
    centres, position = np.unique(bands.wavelengths, return_inverse=True)
    if is_hyperspectral(bands):
        return _usual_steps(centres)[np.minimum(position, len(centres) - 2)]
    if not bands.named and int(max(bands.labels)) > max(_MOST_BROAD_BANDS, len(bands)):
        return np.zeros(len(bands))  # by their numbers, a few bands chosen from a hyperspectral cube
    widths = known_widths(centres)
    if widths is None:
        steps = np.diff(centres, prepend=-np.inf, append=np.inf)
        to_nearest = np.minimum(steps[:-1], steps[1:])
        widths = np.minimum(to_nearest, _BROAD * centres)
    return widths[position]


def _usual_steps(wavelengths: np.ndarray) -> np.ndarray:
    """For each step between sorted wavelengths, the size that steps usually have around it."""
    steps = np.diff(wavelengths)
    usual = np.full(len(steps), np.median(steps))
    for place in range(len(steps)):
        before = steps[max(0, place - _NEARBY) : place]
        after = steps[place + 1 : place + 1 + _NEARBY]
        for side in (before, after):
            if len(side) > 2:  # the median of fewer could itself be a gap
                usual[place] = max(usual[place], np.median(side))
    return usual


def _by_detector(target: Bands, source: Bands) -> list[tuple[np.ndarray, np.ndarray]]:
    """Positions of target and source bands that belong together.

    Two detectors that overlap, as EnMAP's do, disagree a little there. Where both sides list the same
    detectors one after the other, each is resampled by itself.
    """
    assert source.wavelengths is not None and target.wavelengths is not None
    target_runs = _rising_runs(target.wavelengths)
    source_runs = _rising_runs(source.wavelengths)
    shortest = min(len(run) for run in target_runs + source_runs)
    if len(target_runs) == len(source_runs) and shortest >= _NEARBY:
        return list(zip(target_runs, source_runs, strict=True))
    return [(np.arange(len(target)), np.arange(len(source)))]


def _rising_runs(wavelengths: np.ndarray) -> list[np.ndarray]:
    starts = np.flatnonzero(np.diff(wavelengths) < 0) + 1
    return np.split(np.arange(len(wavelengths)), starts)


class _Spectrum:
    """Sorted narrow bands, as a curve that is straight between good neighbours."""

    def __init__(self, wavelengths: np.ndarray, good: np.ndarray) -> None:
        self.wavelengths = wavelengths
        self.good = good
        self.usual_steps = _usual_steps(wavelengths)
        close = np.diff(wavelengths) <= _GAP * self.usual_steps
        self.joined = close & good[:-1] & good[1:]

    def band(self, centre: float, width: float) -> np.ndarray:
        """The weights that give one target band."""
        if width < 1.5 * self.usual_steps[self._step_at(centre)]:
            return self._point(centre)
        places = np.linspace(centre - width / 2, centre + width / 2, _POINTS)
        total = np.sum([self._point(place) for place in places], axis=0)
        if total.sum() < _COVERED * _POINTS:
            return np.zeros_like(total)
        return total / total.sum()

    def _step_at(self, place: float) -> int:
        return int(np.clip(np.searchsorted(self.wavelengths, place) - 1, 0, len(self.joined) - 1))

    def _point(self, place: float) -> np.ndarray:
        weights = np.zeros(len(self.wavelengths))
        step = self._step_at(place)
        low, high = self.wavelengths[step : step + 2]
        if self.joined[step] and low <= place <= high and low < high:
            share = (place - low) / (high - low)
            weights[step : step + 2] = 1 - share, share
            return weights
        # Beside a gap or an end, a band still stands for the half step that it measures.
        distances = np.where(self.good, np.abs(self.wavelengths - place), np.inf)
        if distances.min() <= self.usual_steps[step] / 2 + TOLERANCE:
            weights[distances.argmin()] = 1
        return weights


@dataclass(frozen=True, eq=False)
class Resampler:
    """Turns (band, y, x) values, stored as `bands` says, into float32 physical values on other bands.

    A pixel is NaN in a band if any band that this draws on is nodata, or if it draws on none.
    """

    bands: Bands
    weights: np.ndarray

    def __call__(self, stored: np.ndarray) -> np.ndarray:
        used = np.flatnonzero(self.weights.any(axis=0))
        bands = self.bands.take(used)
        stored = stored[used]
        missing = bands.missing(stored)
        out = np.empty((len(self.weights), *stored.shape[1:]), np.float32)
        # Band by band, since a matrix product would round differently for each size of tile.
        for plane, weights in zip(out, self.weights[:, used], strict=True):
            drawn = np.flatnonzero(weights)
            plane[:] = weights @ bands.offset if len(drawn) else np.nan
            for band in drawn:
                plane += stored[band] * np.float32(weights[band] * bands.scale[band])
            plane[missing[drawn].any(axis=0)] = np.nan
        return out


@dataclass(kw_only=True, eq=False)
class Resampled(Source):
    """A source at other wavelengths."""

    base: Source
    resampler: Resampler

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        return self.resampler(self.base.read(window))[bands]

    def covers(self, window: Window) -> bool:
        return self.base.covers(window)


def resampled_source(source: Source, resampler: Resampler, bands: Bands) -> Source:
    """A source with the `bands` that a resampler gives. It keeps its gaps and blocks."""
    description = description_of(source, resampler.weights.tobytes())
    stored_bytes = len(source.bands) * source.dtype.itemsize
    description |= {
        "bands": bands,
        "dtype": np.dtype(np.float32),
        "band_block": None,
        "working_bytes": source.working_bytes + 2 * stored_bytes,
    }
    return Resampled(**description, base=source, resampler=resampler)


def on_one_spectrum(sources: Sequence[Source]) -> list[Source]:
    """Sources of one imaging spectrometer on the first one's wavelengths, which drift between calibrations.

    Any other source is left as it is. A band that a source does not cover becomes bad.
    """
    target = sources[0].bands
    if not is_hyperspectral(target):
        return list(sources)
    distinct = {id(source.bands): source.bands for source in sources}
    changes = {key: _change_to(target, bands) for key, bands in distinct.items()}
    results = []
    for source in sources:
        change = changes[id(source.bands)]
        results.append(source if change is None else resampled_source(source, *change))
    if any(changes.values()):
        warnings.warn(
            "Some files have slightly other wavelengths, and are resampled to the first's.", stacklevel=2
        )
    return results


def _change_to(target: Bands, bands: Bands) -> tuple[Resampler, Bands] | None:
    if not is_hyperspectral(bands) or len(pair_by_wavelength(target, bands)) == len(target):
        return None
    weights = resampling_matrix(bands, target)
    covered = weights.sum(axis=1) > 0
    if (
        abs(len(bands) / len(target) - 1) > _SAME_INSTRUMENT
        or covered[target.good].mean() < 1 - _SAME_INSTRUMENT
    ):
        return None
    return Resampler(bands, weights), Bands.of(len(target), target.labels, target.wavelengths, good=covered)
