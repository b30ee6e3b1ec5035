"""Read what surrounds the labelled pixels, on the workers, and join it into one table.

Nothing that is read depends on a class, so the table serves every fold of a cross-validation.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from ..labels.sampling import Samples
from ..ldtsa.solve import Scaling
from ..model.kernel import Kernel
from ..model.projection import Projection
from ..parallel.gather import gather
from ..scene.arrays import bands_of
from .folds import thinned
from .levels import LEVELS, guide_of
from .neighbourhoods import Neighbourhoods, Spectra
from .surroundings import Smoothing, are_scattered, ring_steps

#: Settings are chosen on about this many pixels at most, which bounds the time and the tables.
SURVEYED = 1200
#: A fit's time grows with the cube of the bands. Beyond the first number, like bands are averaged.
_MOST_BANDS = 448
_MERGED_BANDS = 256


class Survey:
    """The surroundings of `samples`. `merge` allows averaging bands, where there are very many.

    Attributes
    ----------
    index : which samples are in `table`.
    table : those samples, at level 0 and at the levels that were added.
    guides : for each such level, what projects a spectrum to its guide image.
    """

    def __init__(self, samples: Samples, merge: bool, seed: int) -> None:
        self.samples = samples
        self.seed = seed
        self.codes = np.searchsorted(samples.legend.codes, samples.y)
        _, group, counts = np.unique(samples.groups, return_inverse=True, return_counts=True)
        self.sizes = counts[group]
        self.index = thinned(self.codes, samples.groups, SURVEYED, seed)
        self.columns = _columns(samples.X, self.index, merge)
        self.guides: dict[int, Projection] = {}
        self.table = self._table(self.index, {0: self._rings()})

    def add(self, levels: Collection[int]) -> None:
        """Read the surveyed samples at some more levels."""
        levels = [level for level in levels if level not in self.table.levels]
        kinds = {LEVELS[level].sharp for level in levels}
        guides = {sharp: self.table.projection(guide_of(self.table.levels[0], sharp)) for sharp in kinds}
        self.guides |= {level: guides[LEVELS[level].sharp] for level in levels}
        found = self._smoothed(self.index, levels, neighbours=True)
        self.table = self._table(self.index, self.table.levels | found)

    def whole(self, level: int, linear: bool) -> Neighbourhoods:
        """Every sample, for the final fit at a level. There are neighbours only if all were surveyed."""
        everyone = np.arange(len(self.codes))
        surveyed = len(self.index) == len(everyone)

        def read_reduced(level: int, reduce: Callable) -> Spectra:
            return self._smoothed(everyone, [level], surveyed, reduce)[level]

        if surveyed:
            return replace(self.table, read_reduced=read_reduced)
        levels = {0: Spectra.alone(self.columns.transform(self.samples.X))}
        if level and linear:
            levels |= self._smoothed(everyone, [level], neighbours=False)
        return replace(self._table(everyone, levels), rings_from=self.table, read_reduced=read_reduced)

    def _table(self, index: np.ndarray, levels: dict[int, Spectra]) -> Neighbourhoods:
        groups = self.samples.groups[index]
        class_sizes = np.bincount(self.codes)
        return Neighbourhoods(levels, self.columns, self.codes[index], groups, self.sizes[index], class_sizes)

    def _by_origin(self, index: np.ndarray) -> Iterator[tuple[xr.DataArray, np.ndarray, np.ndarray]]:
        """Each scene that some of the samples lie on, its bands in use, and their places in `index`."""
        for origin in self.samples.origins:
            places = np.flatnonzero(np.isin(index, origin.index))
            if origin.scene is not None and len(places):
                yield origin.scene, origin.band_index, places

    def kernel(self, scene: xr.DataArray, band_index: np.ndarray, guides: Sequence[Projection]) -> Kernel:
        """What projects a scene's stored values to some guides, and then to the table's columns."""
        return Kernel(bands_of(scene), band_index, self.columns.centre, [*guides, self.columns])

    def _rings(self) -> Spectra:
        values = self.columns.transform(self.samples.X[self.index])
        steps = np.zeros((len(values), 8, values.shape[1]), np.float32)
        for scene, band_index, places in self._by_origin(self.index):
            rows = self.samples.rows[self.index[places]]
            cols = self.samples.cols[self.index[places]]
            read = partial(ring_steps, self.kernel(scene, band_index, []))
            (steps[places],) = gather(scene, rows, cols, read, halo=1)
        return Spectra(values, steps)

    def _smoothed(
        self, index: np.ndarray, levels: Sequence[int], neighbours: bool, reduce: Callable | None = None
    ) -> dict[int, Spectra]:
        """Some samples at some levels. One that lies on no scene keeps its own spectrum."""
        if not levels:
            return {}
        raw = self.columns.transform(self.samples.X[index])
        raw = np.asarray(reduce(raw) if reduce else raw, np.float32)
        tables = {}
        for level in levels:
            count = LEVELS[level].neighbours if neighbours else 0
            tables[level] = np.repeat(raw[:, None], 1 + count, axis=1)
        guides = [self.guides[level] for level in levels]
        for scene, band_index, places in self._by_origin(index):
            rows = self.samples.rows[index[places]]
            cols = self.samples.cols[index[places]]
            kernel = self.kernel(scene, band_index, guides)
            read = Smoothing(
                kernel, tuple(LEVELS[n] for n in levels), len(guides[0]), neighbours, reduce=reduce
            )
            read = replace(read, scattered=neighbours and are_scattered(rows, cols, read.halo))
            for level, found in zip(levels, gather(scene, rows, cols, read, read.halo), strict=True):
                tables[level][places] = found
        return {
            level: Spectra(rows[:, 0].copy(), rows[:, 1:] - rows[:, :1]) for level, rows in tables.items()
        }


def _columns(X: np.ndarray, index: np.ndarray, merge: bool) -> Projection:
    """What takes spectra to the table's columns. A constant band is 0, or its rounding would be a signal."""
    scaling = Scaling.of(X)
    if not merge or scaling.usable.sum() <= _MOST_BANDS:
        return Projection(scaling.mean, np.diag(scaling.usable.astype(float)))
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    standard = (X[index] - scaling.mean)[:, scaling.usable] * scaling.weights
    products = standard.T @ standard
    squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
    tree = linkage(squareform(np.sqrt(squares.clip(0)), checks=False), "ward")
    clusters = fcluster(tree, _MERGED_BANDS, "maxclust")
    belongs = np.unique(clusters)[:, None] == clusters
    matrix = np.zeros((len(belongs), X.shape[1]))
    matrix[:, scaling.usable] = belongs * scaling.weights / belongs.sum(axis=1, keepdims=True)
    return Projection(scaling.mean, matrix)
