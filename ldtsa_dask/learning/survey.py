"""Read what surrounds the labelled pixels, on the workers, into small tables."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ..ldtsa.solve import Scaling
from ..model.kernel import Kernel, Projection
from ..parallel.gather import gather
from ..scene.arrays import bands_of
from ..scene.bands import Bands
from .folds import thinned
from .neighbourhoods import LEVELS, Table, box_around, guide_of, patches, ring_values, rings, smoothed
from .reducers import Reduce
from .selection import Evidence

if TYPE_CHECKING:
    from ..labels.sampling import Samples

#: Settings are chosen on about this many pixels at most, which bounds the time and the tables.
SURVEYED = 1200


@dataclass(frozen=True, eq=False)
class _Spectra:
    """Turns stored values of the bands at `positions` into spectra less their `centre`, for precision."""

    bands: Bands
    positions: np.ndarray
    centre: np.ndarray
    varying: np.ndarray

    def __call__(self, stored: np.ndarray) -> np.ndarray:
        physical = self.bands.physical(stored).T
        physical -= self.centre
        # Smoothing would turn the rounding of a constant band into a signal.
        physical *= self.varying
        with np.errstate(over="ignore"):
            return physical.T.astype(np.float32)


class Survey:
    """The surroundings of some of the `samples`, at level 0 and at the given `levels` of context.

    Attributes
    ----------
    codes : for every sample, its class's position in the legend.
    index : which samples were surveyed.
    guides : each level's (channels, bands) guide.
    evidence : the tables of the surveyed samples.
    """

    def __init__(self, scene: xr.DataArray, samples: Samples, levels: Collection[int], seed: int) -> None:
        self.scene, self.samples = scene, samples
        self.codes = np.searchsorted(samples.legend.codes, samples.y)
        self.index = thinned(self.codes, SURVEYED, seed)
        scaling, positions = Scaling.of(samples.X), samples.band_index
        self.spectra = _Spectra(bands_of(scene).take(positions), positions, scaling.mean, scaling.usable)
        rows, cols = samples.rows[self.index], samples.cols[self.index]
        tables = {0: rings(gather(scene, rows, cols, partial(_rings, self.spectra), halo=1)[0])}
        kinds = {LEVELS[level].sharp for level in levels if level}
        guides = {sharp: guide_of(tables[0], sharp) for sharp in kinds}
        self.guides = {level: guides[LEVELS[level].sharp] for level in levels if level}
        tables |= self._tables(self.index, self.guides, True, None)
        groups = samples.groups[self.index]
        self.evidence = Evidence(tables, scaling.mean, self.codes[self.index], groups, rows, cols)

    def table(self, level: int, reduce: Reduce | None = None) -> Table:
        """Every sample at one level, with neighbours only if all were surveyed.

        `reduce`, a function of (n, bands) physical spectra, is applied before smoothing.
        """
        whole, centre = len(self.index) == len(self.codes), self.spectra.centre
        if level and (reduce or not whole):
            return self._tables(np.arange(len(self.codes)), [level], whole, reduce)[level]
        table = self.evidence.tables[level]
        if not whole:
            values = ((self.samples.X - centre) * self.spectra.varying).astype(np.float32)
            table = Table(values, values[:, None][:, :0])
        return table.mapped(lambda spectra: reduce(spectra + centre)) if reduce else table

    def _tables(
        self, index: np.ndarray, levels: Collection[int], neighbours: bool, reduce: Reduce | None
    ) -> dict[int, Table]:
        if not levels:
            return {}
        guides = {level: self.guides[level] for level in levels}
        halo = max(LEVELS[level].halo(neighbours) for level in levels)
        func = partial(_smoothed, self.spectra, guides, halo, neighbours, reduce)
        found = gather(self.scene, self.samples.rows[index], self.samples.cols[index], func, halo)
        return {level: Table(rows[:, 0], rows[:, 1:]) for level, rows in zip(guides, found, strict=True)}


def _rings(spectra: _Spectra, block: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray]:
    stored, outside = ring_values(block, rows, cols)
    return (np.where(outside, np.nan, spectra(stored[spectra.positions])).transpose(1, 2, 0),)


def _smoothed(
    spectra: _Spectra,
    guides: dict[int, np.ndarray],
    halo: int,
    neighbours: bool,
    reduce: Reduce | None,
    block: np.ndarray,
    rows: np.ndarray,
    cols: np.ndarray,
) -> tuple[np.ndarray, ...]:
    # Unlike BLAS, the kernel rounds alike wherever a pixel lies, so chunking cannot change the model.
    projections = tuple(Projection(spectra.centre, guide) for guide in guides.values())
    kernel = Kernel(spectra.bands, np.arange(len(spectra.bands)), spectra.centre, projections)
    groups, parts = patches(rows, cols, halo), []
    for members in groups:
        down, across = box_around(rows[members], cols[members], halo)
        stored = block[spectra.positions, down, across]
        images, layers = np.split(kernel(stored)["projected"], len(guides)), spectra(stored)
        if reduce:
            valid = np.isfinite(layers).all(axis=0)
            features = np.asarray(reduce(layers[:, valid].T + spectra.centre))
            layers = np.zeros((features.shape[1], *valid.shape), np.float32)
            layers[:, valid] = features.T
        at = rows[members] - down.start, cols[members] - across.start
        pairs = zip(guides, images, strict=True)
        parts.append([smoothed(LEVELS[level], image, layers, *at, neighbours) for level, image in pairs])
    back = np.argsort(np.concatenate(groups))
    return tuple(np.concatenate(column)[back] for column in zip(*parts, strict=True))
