"""What surrounds labelled pixels, as small tables: their rings, and their spectra at each context level.

Nothing here sees a class, so the tables are gathered once and serve every fold of a cross-validation.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from ..kernels.regions import members
from ..kernels.smoothing import Filter, Smoother

GUIDE_CHANNELS = 8
_RING = np.array([(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across])
_LAYERS_AT_ONCE = 32
#: Sides of the squares in which scattered and dense labels are smoothed. The larger bounds memory.
_SQUARES = (32, 192)


@dataclass(frozen=True)
class Level:
    """A strength of context.

    Attributes
    ----------
    sharp : whether the guide stresses the strong edges of objects, or else the faint borders of fields.
    neighbours : how many of the pixels that smoothing draws on are kept in a table.
    """

    filter: Filter
    sharp: bool
    neighbours: int = 8

    def halo(self, neighbours: bool) -> int:
        """How far around a pixel its row of a table draws on."""
        return self.filter.reach * (2 if neighbours else 1)


#: Level 0 is no context. The others suit small objects, large objects, distinct fields and look-alike fields.
LEVELS = {
    1: Level(Filter((1, 1), (0.5, 0.25), 4), sharp=True),
    2: Level(Filter((1, 1, 2, 2), (1, 0.2, 0.1, 0.1), 4), sharp=True),
    3: Level(Filter((1, 1, 2, 2, 3, 4), (2, 0.5, 0.3, 0.3, 0.2, 0.2), 4), sharp=True),
    4: Level(Filter((1, 1, 2, 2, 3, 3, 4), (4, 1, 1, 1, 1, 1, 1), 2), sharp=False, neighbours=16),
}


@dataclass(frozen=True, eq=False)
class Table:
    """Pixels as one context level shows them.

    Attributes
    ----------
    values : (n, depth) spectra or features, smoothed unless the level is 0.
    neighbours : (n, m, depth) the same of pixels that mostly share each one's class. m may be 0.
    """

    values: np.ndarray
    neighbours: np.ndarray

    def take(self, index: np.ndarray) -> Table:
        return Table(self.values[index], self.neighbours[index])

    def mapped(self, func: Callable[[np.ndarray], np.ndarray]) -> Table:
        """The table through a function of (rows, depth) arrays."""
        values = np.asarray(func(self.values), np.float32)
        flat = self.neighbours.reshape(-1, self.values.shape[1])
        around = np.asarray(func(flat) if len(flat) else (), np.float32)
        return Table(values, around.reshape(*self.neighbours.shape[:2], values.shape[1]))

    @property
    def steps(self) -> np.ndarray:
        """(n * m, depth) differences from each pixel to its neighbours."""
        return (self.neighbours - self.values[:, None]).reshape(-1, self.values.shape[1])

    @cached_property
    def scatter(self) -> np.ndarray:
        """(depth, depth) sum of the outer products of `steps`."""
        steps = self.steps.astype(np.float64)
        return steps.T @ steps


def rings(values: np.ndarray) -> Table:
    """The table of level 0, from `ring_values`. A pixel stands in for its neighbours on nodata."""
    missing = np.isnan(values[:, 1:]).any(axis=2, keepdims=True)
    return Table(values[:, 0], np.where(missing, values[:, :1], values[:, 1:]))


def ring_values(block: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(depth, n, 9) values of some pixels of a block, each before its ring, and which lie off the block."""
    down, across = (np.append(0, _RING[:, axis]) + at[:, None] for axis, at in enumerate((rows, cols)))
    inside = down.clip(0, block.shape[1] - 1), across.clip(0, block.shape[2] - 1)
    return block[(slice(None), *inside)], (inside[0] != down) | (inside[1] != across)


def guide_of(ring: Table, sharp: bool) -> np.ndarray:
    """(channels, bands) directions in which the scene varies most against its pixel-to-pixel noise.

    This is a minimum noise fraction transform, scaled so that adjacent pixels typically lie 1 apart.
    """
    spectra = np.vstack([ring.values, *ring.neighbours.swapaxes(0, 1)]).astype(np.float64)
    spread = spectra.std(axis=0)
    units = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    spectra = (spectra - spectra.mean(axis=0)) * units
    signal, size = spectra.T @ spectra / len(spectra), len(units)
    steps = ring.steps * units
    steps = steps[steps.any(axis=1)]
    if not len(steps):
        # With no noise to go by, any difference is an edge.
        return linalg.eigh(signal)[1].T[::-1][:GUIDE_CHANNELS] * units * 1e3
    weights = np.ones(len(steps))
    for _ in range(4 if sharp else 1):
        noise = (steps.T * weights) @ steps / weights.sum()
        noise += np.eye(size) * 0.003 * np.trace(noise) / size
        ratios, vectors = linalg.eigh(
            signal, noise, subset_by_index=(max(size - GUIDE_CHANNELS, 0), size - 1)
        )
        # Steps across edges are signal. Counted as noise, they would hide those very edges.
        squares = ((steps @ vectors) ** 2).sum(axis=1)
        weights = (1 + squares / (2 * np.median(squares))) ** -2
    if sharp:
        vectors = vectors * np.sqrt(ratios.clip(0))
    return vectors.T * units / np.sqrt(np.median(((steps @ vectors) ** 2).sum(axis=1)))


def smoothed(
    level: Level, guide: np.ndarray, layers: np.ndarray, rows: np.ndarray, cols: np.ndarray, neighbours: bool
) -> np.ndarray:
    """(n, 1 + m, depth) smoothed `layers` at some pixels, each before its neighbours if they are wanted.

    `guide` and `layers` are (depth, y, x), and the guide is NaN on nodata.
    """
    box = box_around(rows, cols, level.halo(neighbours))
    guide, layers = guide[:, *box], layers[:, *box]
    smoother = Smoother(level.filter, guide, np.isfinite(guide).all(axis=0))
    down, across = rows[:, None] - box[0].start, cols[:, None] - box[1].start
    if neighbours:
        more = smoother.sources(down[:, 0], across[:, 0], level.neighbours)
        down, across = np.hstack([down, more[0]]), np.hstack([across, more[1]])
    starts = range(0, len(layers), _LAYERS_AT_ONCE)
    parts = [smoother.smooth(layers[at : at + _LAYERS_AT_ONCE])[:, down, across] for at in starts]
    return np.concatenate(parts).transpose(1, 2, 0)


def box_around(rows: np.ndarray, cols: np.ndarray, halo: int) -> tuple[slice, slice]:
    """The rows and columns of a block that lie within `halo` of the box of some pixels."""
    down, across = (slice(max(at.min() - halo, 0), at.max() + halo + 1) for at in (rows, cols))
    return down, across


def patches(rows: np.ndarray, cols: np.ndarray, halo: int) -> list[np.ndarray]:
    """Positions of some pixels in groups whose boxes, with their halos, cover little else."""

    def split(side: int) -> list[np.ndarray]:
        squares = (rows - rows.min()) // side * (cols.max() + 1) + (cols - cols.min()) // side
        return list(members(squares).values())

    def area(groups: list[np.ndarray]) -> int:
        return sum((np.ptp(rows[at]) + 2 * halo + 1) * (np.ptp(cols[at]) + 2 * halo + 1) for at in groups)

    return min(map(split, _SQUARES), key=area)
