"""What a worker makes of the block around some labelled pixels: their rings, or their smoothed spectra.

Unlike BLAS, the compiled kernel rounds alike wherever a pixel lies, so chunking cannot change a model.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..kernels.regions import members
from ..kernels.smoothing import Smoother
from ..model.kernel import Kernel
from .levels import Level

#: A pixel, and the eight around it.
_RING = np.array([(0, 0), (-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)])
_LAYERS_AT_ONCE = 32
#: Sides of the squares in which scattered and dense labels are smoothed. The larger bounds memory.
_SQUARES = (32, 192)
#: The widest box around a scattered label. It holds all that the label's own smoothed value draws on, and
#: most of what its neighbours' do, in a quarter of the area.
SCATTERED_HALO = 16


def ring_steps(kernel: Kernel, block: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray]:
    """(n, 8, depth) differences from some pixels to those around them; 0 for nodata or off the scene."""
    down = rows[:, None] + _RING[:, 0]
    across = cols[:, None] + _RING[:, 1]
    inside_down = down.clip(0, block.shape[1] - 1)
    inside_across = across.clip(0, block.shape[2] - 1)
    values = kernel(block[:, inside_down, inside_across])["projected"].transpose(1, 2, 0)
    steps = values[:, 1:] - values[:, :1]
    outside = (inside_down != down) | (inside_across != across)
    steps[outside[:, 1:]] = 0
    return (np.nan_to_num(steps, nan=0),)


@dataclass(frozen=True, eq=False)
class Smoothing:
    """Gives, for each level, (n, 1 + m, depth) smoothed values of some pixels, each before its neighbours.

    Attributes
    ----------
    kernel : projects to each level's guide, and then to the spectra.
    channels : of one guide.
    neighbours : whether any are wanted.
    scattered : whether each pixel is smoothed in a box of its own.
    reduce : applied to (n, depth) spectra before they are smoothed.
    """

    kernel: Kernel
    levels: tuple[Level, ...]
    channels: int
    neighbours: bool
    scattered: bool = False
    reduce: Callable[[np.ndarray], np.ndarray] | None = None

    def halo_of(self, level: Level) -> int:
        if not self.neighbours:
            return level.filter.reach
        return min(2 * level.filter.reach, SCATTERED_HALO) if self.scattered else 2 * level.filter.reach

    @property
    def halo(self) -> int:
        return max(map(self.halo_of, self.levels))

    def __call__(self, block: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, ...]:
        batches = list(np.arange(len(rows))[:, None]) if self.scattered else _batches(rows, cols, self.halo)
        parts = [self._batch(block, rows[batch], cols[batch]) for batch in batches]
        back = np.argsort(np.concatenate(batches))
        return tuple(np.concatenate(column)[back] for column in zip(*parts, strict=True))

    def _batch(self, block: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> list[np.ndarray]:
        down, across = _box(rows, cols, self.halo)
        projected = self.kernel(block[:, down, across])["projected"]
        *guides, layers = np.split(projected, self.channels * np.arange(1, len(self.levels) + 1))
        if self.reduce:
            valid = np.isfinite(layers[0])
            features = np.asarray(self.reduce(layers[:, valid].T))
            layers = np.zeros((features.shape[1], *valid.shape), np.float32)
            layers[:, valid] = features.T
        rows = rows - down.start
        cols = cols - across.start
        pairs = zip(self.levels, guides, strict=True)
        return [self._smoothed(level, guide, layers, rows, cols) for level, guide in pairs]

    def _smoothed(
        self, level: Level, guide: np.ndarray, layers: np.ndarray, rows: np.ndarray, cols: np.ndarray
    ) -> np.ndarray:
        box = _box(rows, cols, self.halo_of(level))
        guide = guide[:, *box]
        smoother = Smoother(level.filter, guide, np.isfinite(guide).all(axis=0))
        down = rows[:, None] - box[0].start
        across = cols[:, None] - box[1].start
        if self.neighbours:
            more_down, more_across = smoother.sources(down[:, 0], across[:, 0], level.neighbours)
            down = np.hstack([down, more_down])
            across = np.hstack([across, more_across])
        parts = []
        for first in range(0, len(layers), _LAYERS_AT_ONCE):
            some = layers[first : first + _LAYERS_AT_ONCE, *box]
            parts.append(smoother.smooth(some)[:, down, across])
        return np.concatenate(parts).transpose(1, 2, 0)


def are_scattered(rows: np.ndarray, cols: np.ndarray, halo: int) -> bool:
    """Whether a small box for each pixel is less work than shared boxes with the whole `halo`."""
    shared = _area(rows, cols, _batches(rows, cols, halo), halo)
    return halo > SCATTERED_HALO and shared > len(rows) * (2 * SCATTERED_HALO + 1) ** 2


def _box(rows: np.ndarray, cols: np.ndarray, halo: int) -> tuple[slice, slice]:
    """The rows and columns of a block that lie within `halo` of the box of some pixels."""
    down = slice(max(rows.min() - halo, 0), rows.max() + halo + 1)
    across = slice(max(cols.min() - halo, 0), cols.max() + halo + 1)
    return down, across


def _batches(rows: np.ndarray, cols: np.ndarray, halo: int) -> list[np.ndarray]:
    """Positions of some pixels in groups whose boxes, with their halos, cover little else."""
    choices = []
    for side in _SQUARES:
        squares = (rows - rows.min()) // side * (cols.max() + 1) + (cols - cols.min()) // side
        choices.append(list(members(squares).values()))
    return min(choices, key=lambda batches: _area(rows, cols, batches, halo))


def _area(rows: np.ndarray, cols: np.ndarray, batches: list[np.ndarray], halo: int) -> int:
    return sum((np.ptp(rows[at]) + 2 * halo + 1) * (np.ptp(cols[at]) + 2 * halo + 1) for at in batches)
