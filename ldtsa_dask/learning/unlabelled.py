"""Draw pixels at random from the ground around the labels, whatever their class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..kernels.regions import rank
from ..labels.pixels import seed_of
from ..model.kernel import Kernel
from ..parallel.gather import each_cell
from ..scene.arrays import bands_of
from ..scene.grid import Tiling, Window
from .survey import Survey

_PIXELS = 1500
#: They come from at most this many squares of this side, which bounds the reading on a mosaic.
_SQUARES = 16
_SIDE = 512


def draw_unlabelled(survey: Survey) -> np.ndarray:
    """(n, columns) spectra as the survey's table has them. There are none if no label lies on the scene."""
    samples = survey.samples
    seed = seed_of(survey.seed)
    origins = [each for each in samples.origins if samples.on_scene[each.index[0]]]
    if not origins or origins[0].scene is None:
        return np.empty((0, len(survey.columns)), np.float32)
    index, scene, band_index = origins[0]
    squares = np.unique(np.column_stack([samples.rows[index], samples.cols[index]]) // _SIDE, axis=0)
    squares = squares[np.argsort(rank(squares[:, 0], squares[:, 1], seed))[:_SQUARES]]
    tiling = Tiling(samples.grid.shape, (_SIDE, _SIDE))
    windows = [tiling.window((row, col)) for row, col in squares.tolist()]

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
