"""Labelled pixels and what surrounds them, as one table. It is all that a fit or a fold sees of a scene."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..model.projection import Projection

#: At a level above 0, the raw ring's weight beside the smoothed neighbours'.
_RAW_RING = 0.2


@dataclass(frozen=True, eq=False)
class Spectra:
    """Pixels as one level of context shows them.

    Attributes
    ----------
    values : (n, depth) spectra or features, smoothed unless the level is 0.
    steps : (n, m, depth) float32 differences to neighbours that mostly share each one's class. m may be 0.
    """

    values: np.ndarray
    steps: np.ndarray

    @classmethod
    def alone(cls, values: np.ndarray) -> Spectra:
        """Pixels without neighbours."""
        return cls(values, np.empty((len(values), 0, values.shape[1]), np.float32))

    @property
    def neighbours(self) -> np.ndarray:
        return self.values[:, None].astype(np.float32) + self.steps

    def take(self, index: np.ndarray) -> Spectra:
        return Spectra(self.values[index], self.steps[index])

    @cached_property
    def scatter(self) -> np.ndarray:
        """(depth, depth) sum of the outer products of `steps`."""
        steps = self.steps.reshape(-1, self.values.shape[1])
        return (steps.T @ steps).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Labelled pixels, from any number of scenes and libraries.

    Attributes
    ----------
    levels : their spectra at level 0 and at some levels of context.
    columns : takes physical spectra to the table's columns, which are centred bands or means of like bands.
    codes : each one's class, counted from 0.
    groups, sizes : its polygon, region or cluster of points, and how many labelled pixels that has.
    class_sizes : each class's pixels. A fold keeps the whole table's, or it would be biased against the class
        whose large field it holds out.
    rings_from : where rings come from if this table, being large, has no neighbours.
    read_reduced : gives the table at a level with a function of physical spectra applied before smoothing.
    """

    levels: dict[int, Spectra]
    columns: Projection
    codes: np.ndarray
    groups: np.ndarray
    sizes: np.ndarray
    class_sizes: np.ndarray
    rings_from: Neighbourhoods | None = None
    read_reduced: Callable[[int, Callable], Spectra] | None = None

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def classes(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def merged(self) -> bool:
        """Whether some columns are means of several bands."""
        return len(self.columns) < len(self.columns.centre)

    def take(self, index: np.ndarray) -> Neighbourhoods:
        """Some rows, with their classes counted afresh.

        The others' rings go too: they have no label, yet would teach a fit to cancel those pixels' noise.
        """
        levels = {level: spectra.take(index) for level, spectra in self.levels.items()}
        # Smoothing leaves rounding noise in a band that is constant here, which standardising would blow up.
        for level, spectra in levels.items():
            if level:
                constant = np.ptp(spectra.values, axis=0) <= 1e-5 * np.abs(spectra.values[0])
                spectra.values[:, constant] = 0
        present, codes = np.unique(self.codes[index], return_inverse=True)
        class_sizes = self.class_sizes[present]
        return Neighbourhoods(levels, self.columns, codes, self.groups[index], self.sizes[index], class_sizes)

    def extended(self, spectra: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> Neighbourhoods:
        """Level 0 with more rows, each a field of a given weight. The classes' shares stay as they are."""
        return replace(
            self,
            levels={0: Spectra.alone(np.vstack([self.levels[0].values, spectra]))},
            codes=np.concatenate([self.codes, codes]),
            groups=np.concatenate([self.groups, self.groups.max() + 1 + np.arange(len(codes))]),
            sizes=np.concatenate([self.sizes, weights**2]),
            rings_from=self,
        )

    def at(self, level: int) -> Neighbourhoods:
        """The table with only what a fit at one level needs."""
        return replace(self, levels={0: self.levels[0], level: self.levels[level]})

    def ring(self, level: int) -> np.ndarray:
        """The (columns, columns) ring block: how spectra vary among pixels that mostly share a class."""
        if self.rings_from is not None:
            return self.rings_from.ring(level)
        raw = self.levels[0]
        if level == 0:
            return raw.scatter
        variances = raw.values.var(axis=0, dtype=np.float64)
        varying = variances > 0

        def normalised(scatter: np.ndarray) -> np.ndarray:
            trace = (scatter.diagonal()[varying] / variances[varying]).sum()
            return scatter / (trace or 1)

        return normalised(self.levels[level].scatter) + _RAW_RING * normalised(raw.scatter)

    @property
    def field_weights(self) -> np.ndarray:
        """Each pixel's share of its field's weight, which is the root of the field's size.

        A field's pixels are alike, so one large polygon says less than as many scattered points, and must not
        drown them.
        """
        _, group, rows = np.unique(self.groups, return_inverse=True, return_counts=True)
        return np.sqrt(self.sizes) / rows[group]

    def weights(self, power: float) -> np.ndarray:
        """Each pixel's weight, with a mean of 1. A class weighs its number of pixels to the `power`."""
        weights = self.field_weights
        totals = np.bincount(self.codes, weights)
        weights *= self.class_sizes[self.codes] ** power / totals[self.codes]
        return weights / weights.mean()

    def projection(self, matrix: np.ndarray) -> Projection:
        """A matrix that takes the table's columns, as a projection of physical spectra."""
        return Projection(self.columns.centre, matrix @ self.columns.matrix)
