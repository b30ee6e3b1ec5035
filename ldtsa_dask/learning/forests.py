"""Fit a forest of small, extremely randomised trees."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..kernels.simd import TABLE
from ..kernels.trees import grow
from ..model.ensemble import Forest
from .neighbourhoods import Spectra
from .reducers import LinearMap


@dataclass(frozen=True)
class ForestParams:
    """How many trees of 16 leaves there are, and how many bands they may use."""

    trees: int
    bands: int

    def fit(self, features: Spectra, codes: np.ndarray, weights: np.ndarray) -> Forest:
        shape = self.trees, TABLE - 1
        # A split that is not needed sends no pixel on.
        forest = Forest(
            rows=np.zeros(shape, np.intp),
            thresholds=np.zeros(shape, np.float32),
            leaves=np.full(shape, -1, np.intp),
            shares=np.zeros((self.trees, codes.max() + 1, TABLE), np.float32),
        )
        by_feature = np.array(features.values.T, np.float32, order="C")
        tries = max(2, math.isqrt(len(by_feature)))
        grow(by_feature, codes.astype(np.intp), weights, tries, 0, *vars(forest).values())
        return forest

    def useful_bands(self, spectra: Spectra, codes: np.ndarray, weights: np.ndarray) -> LinearMap:
        """Picks the bands that a forest on all of them splits most often."""
        spread = spectra.values.std(axis=0)
        bands = np.flatnonzero(spread > 0)
        if len(bands) > self.bands:
            pilot = self.fit(Spectra.alone(spectra.values[:, bands]), codes, weights)
            uses = np.bincount(pilot.rows[pilot.leaves >= 0], minlength=len(bands))
            bands = np.sort(bands[np.argsort(-uses, kind="stable")[: self.bands]])
        matrix = np.zeros((len(bands), len(spread)))
        matrix[np.arange(len(bands)), bands] = 1 / spread[bands]
        return LinearMap(matrix)
