"""Draw pixels at random from the ground around the labels, whatever their class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xarray as xr

from ..kernels.regions import rank
from ..labels.pixels import seed_of
from ..labels.samples import Samples
from ..model.kernel import Kernel
from ..parallel.chunking import tiles_with_data
from ..parallel.gather import each_cell
from ..parallel.lazy import raster_of
from ..scene.arrays import bands_of
from ..scene.grid import Tiling, Window
from .survey import Survey

_PIXELS = 1500
#: They come from at most this many squares of this side, which bounds the reading on a mosaic.
_SQUARES = 16
_SIDE = 512


def draw_unlabelled(survey: Survey, scene: xr.DataArray) -> np.ndarray:
    """(n, columns) spectra of the scene that was surveyed, as the survey's table has them."""
    seed = seed_of(survey.seed)
    band_index = survey.samples.band_index
    windows = _squares(survey.samples, scene, seed)
    draw = _Draw(
        masking=Kernel(bands_of(scene), band_index, survey.columns.centre),
        projecting=survey.kernel(scene, band_index, []),
        windows=windows,
        seed=seed,
    )
    ranks = np.empty(0, np.uint64)
    spectra = np.empty((0, len(survey.columns)), np.float32)
    for more_ranks, more_spectra in each_cell("Reading unlabelled pixels", scene, draw, windows):
        ranks = np.concatenate([ranks, more_ranks])
        spectra = np.concatenate([spectra, more_spectra])
        first = np.argsort(ranks)[:_PIXELS]
        ranks = ranks[first]
        spectra = spectra[first]
    return spectra


def _squares(samples: Samples, scene: xr.DataArray, seed: int) -> list[Window]:
    """Some of the squares that hold labels or, if no label lies on the scene, of those with data."""
    tiling = Tiling(samples.grid.shape, (_SIDE, _SIDE))
    places = np.column_stack([samples.rows, samples.cols])[samples.on_scene]
    squares = np.unique(places // _SIDE, axis=0)
    if not len(squares):
        squares = np.array(tiles_with_data(tiling, raster_of(scene).has_data))
    first = np.argsort(rank(squares[:, 0], squares[:, 1], seed))[:_SQUARES]
    return [tiling.window((row, col)) for row, col in squares[first].tolist()]


@dataclass(frozen=True, eq=False)
class _Draw:
    """The ranks and spectra of a block's first pixels with data in `windows`. No chunking changes a rank."""

    masking: Kernel
    projecting: Kernel
    windows: list[Window]
    seed: int

    def __call__(self, block: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        wanted = np.zeros(window.shape, bool)
        for square in self.windows:
            overlap = square.clipped(window)
            if not overlap.empty:
                wanted[overlap.within(window).slices] = True
        # Without a measure, novelty is NaN on nodata and 0 elsewhere.
        wanted &= self.masking(block, ["novelty"])["novelty"][0] == 0
        rows, cols = np.nonzero(wanted)
        ranks = rank(rows + window.top, cols + window.left, self.seed)
        if not len(ranks):
            return ranks, np.empty((0, self.projecting.shown_depth), np.float32)
        first = np.argpartition(ranks, min(_PIXELS, len(ranks)) - 1)[:_PIXELS]
        spectra = self.projecting(block[:, None, rows[first], cols[first]])["projected"]
        return ranks[first], spectra[:, 0].T
