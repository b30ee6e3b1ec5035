"""Labels that bring their own spectra: a spectral library, or samples of another scene."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr

from ...errors import LdtsaError, listing
from ...io.storage import file_name, token
from ...scene.bands import Bands
from ...scene.grid import Grid
from ..base import Groups, Labels, Lookup, Result, Visitor
from ..pixels import Pixels, Pool, Quota, tally
from ..samples import Samples


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SpectraLabels(Labels):
    """Spectra with a code and a group each. They can train a model, but have no place on a map.

    Attributes
    ----------
    spectra : ndarray of shape (n, bands), finite in the good bands.
    samples : the table that they are the rows of, if they come from a scene.
    """

    spectra: np.ndarray
    codes: np.ndarray
    groups: np.ndarray
    bands: Bands
    samples: Samples | None = None

    @classmethod
    def from_samples(cls, samples: Samples) -> SpectraLabels:
        if not len(samples):
            raise LdtsaError("The table of samples has no rows. Leave it out.")
        spectra = np.full((len(samples), len(samples.bands)), np.nan)
        spectra[:, samples.band_index] = samples.X
        good = np.isin(np.arange(len(samples.bands)), samples.band_index)
        legend = samples.legend
        return cls(
            spectra=spectra,
            codes=samples.y,
            groups=samples.groups,
            bands=replace(samples.bands, good=good),
            samples=samples,
            legend=legend,
            colours=samples.colours,
            own_codes=samples.own_codes,
            urls=samples.urls,
        )

    def __repr__(self) -> str:
        names = self.legend_for(np.unique(self.codes)).names
        return f"<Labels: {len(self.codes):,} spectra of {listing(names)}>"

    @property
    def title(self) -> str:
        """What messages call them."""
        if self.samples is not None:
            return f"the samples of {file_name(self.urls[0])}" if self.urls else "the samples"
        return f"the library {file_name(self.urls[0])}" if self.urls else "the library"

    @cached_property
    def fingerprint(self) -> str:
        content = hashlib.blake2b(self.spectra.tobytes() + self.codes.tobytes() + self.groups.tobytes())
        wavelengths = None if self.bands.wavelengths is None else self.bands.wavelengths.tolist()
        bands = (self.bands.labels, wavelengths, self.bands.good.tolist())
        return token(content.hexdigest(), bands, self.legend, self.own_codes)

    def class_counts(self) -> dict[int, int]:
        return tally(self.codes)

    def all_groups(self) -> Groups:
        ids, first, sizes = np.unique(self.groups, return_index=True, return_counts=True)
        return Groups(ids, self.codes[first], sizes)

    def keeping(self, ids: np.ndarray) -> Labels:
        at = np.isin(self.groups, ids)
        samples = None if self.samples is None else self.samples.take(at)
        return replace(
            self, spectra=self.spectra[at], codes=self.codes[at], groups=self.groups[at], samples=samples
        )

    def find(self, grid: Grid, quota: Quota) -> Pool:
        return Pool(quota, notes=self.notes)

    def among(self, grid: Grid, pixels: Pixels) -> Pixels:
        return Pixels.stacked([])

    def extent(self, grid: Grid) -> str:
        return f"no place ({self.title})"

    def lookup(self, grid: Grid) -> Lookup:
        raise self._no_place()

    def overlay(self, label: str, array: xr.DataArray, visit: Visitor[Result]) -> Iterator[Result]:
        raise self._no_place()

    def census(self, array: xr.DataArray) -> tuple[int, int]:
        raise self._no_place()

    def _no_place(self) -> LdtsaError:
        return LdtsaError(
            f"A map cannot be tested with {self.title}, since spectra have no place on it. "
            "Give points, polygons or a label raster."
        )
