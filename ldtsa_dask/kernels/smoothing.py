"""The edge-preserving filter: passes of 3 x 3 taps, spread ever wider and weighted by a guide image.

The weights depend on the guide alone, so the filter is linear in what it smooths and commutes with any
projection. Every pixel goes through the same arithmetic wherever it lies in a block, so a tile with
`Filter.reach` pixels around it gives the whole scene's values to the last bit.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import buffers
from .compiling import compiled
from .simd import WIDTH, fma, if_greater, load, splat, store, zeros

_TAPS = 9
_LINE = 16
#: Pixels whose weights are held at once, few enough for the first-level cache.
_RUN = 512
#: Nodata takes a guide value so far from any real one that its taps are cut off.
_LARGEST = 1e5
_NOWHERE = 1e7
_CUTOFF = 1e4


@dataclass(frozen=True)
class Filter:
    """A tap whose guide lies `d` from the centre's weighs `(1 + d**2 / (power * tolerance)) ** -power`.

    Attributes
    ----------
    steps : for each pass, the distance between taps in pixels. The first pass also smooths the guide.
    tolerances : for each pass, the squared guide distance at which weights begin to fall.
    power : the higher, the less leaks across an edge.
    """

    steps: tuple[int, ...]
    tolerances: tuple[float, ...]
    power: int

    @property
    def reach(self) -> int:
        """How many pixels away a value can come from."""
        return sum(self.steps)


class Smoother:
    """A filter laid over one block, given its (channel, y, x) guide and where it holds data."""

    def __init__(self, filter: Filter, guide: np.ndarray, valid: np.ndarray) -> None:
        self.filter = filter
        self.valid = valid
        self.holes = None if valid.all() else ~valid
        # Planes are flat, so a tap is one offset. A margin of nodata keeps rows from touching.
        self.margin = max(filter.steps)
        # Rows start on cache lines, so that a third of the taps load whole ones.
        self.stride = -(-(valid.shape[1] + self.margin) // _LINE) * _LINE
        self.start = self.margin * self.stride + -(-self.margin // _LINE) * _LINE
        self.count = -(-valid.shape[0] * self.stride // WIDTH) * WIDTH
        raw = self._planes(guide, _NOWHERE)
        inside = self._inside(raw)
        np.clip(inside, -_LARGEST, _LARGEST, out=inside, where=True if self.holes is None else valid)
        shifts = np.multiply.outer(filter.steps, np.arange(-1, 2))
        self.offsets = (shifts[:, :, None] * self.stride + shifts[:, None]).reshape(-1, _TAPS)
        self.scales = 1 / (filter.power * np.array(filter.tolerances, float))
        self.guides = raw, self._blank(len(raw), _NOWHERE)
        self._run(self.guides, 1)

    def _run(self, planes: tuple[np.ndarray, np.ndarray], passes: int) -> None:
        _passes(
            self.guides, planes, self.start, self.count, self.offsets[:passes], self.scales, self.filter.power
        )

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """Filter (layer, y, x) values, to float32 with NaN for nodata."""
        planes = self._planes(values, 0), self._blank(len(values), 0)
        passes = len(self.offsets)
        self._run(planes, passes)
        result = self._inside(planes[passes % 2])
        if self.holes is not None:
            np.copyto(result, np.nan, where=self.holes)
        return result

    def sources(self, rows: np.ndarray, cols: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns, each (pixel, count), of a fair sample of the pixels that smoothing draws on.

        Each comes from a walk back through the passes, taking taps by their weights. All pixels use the
        same random numbers, so the sample does not depend on the block.
        """
        random = np.random.default_rng(0)
        at = np.repeat((rows * self.stride + cols)[:, None], count, axis=1)
        weights = buffers.empty((_TAPS, self.count), np.float32)
        for n, offsets in reversed(list(enumerate(self.offsets))):
            guide = self.guides[min(n, 1)]
            _weigh(guide, self.start, self.count, offsets, self.scales[n], self.filter.power, weights)
            draws = (random.permutation(count) + 0.5) / count
            at += offsets[(weights[:, at].cumsum(axis=0) < draws).sum(axis=0)]
        return np.divmod(at, self.stride)

    def _blank(self, depth: int, fill: float) -> np.ndarray:
        planes = buffers.empty((depth, self.count + 2 * self.start), np.float32)
        planes[:, : self.start] = planes[:, self.start + len(self.valid) * self.stride :] = fill
        self._rows(planes)[:, :, self.valid.shape[1] :] = fill
        return planes

    def _planes(self, values: np.ndarray, fill: float) -> np.ndarray:
        planes = self._blank(len(values), fill)
        inside = self._inside(planes)
        inside[...] = values
        if self.holes is not None:
            np.copyto(inside, fill, where=self.holes)
        return planes

    def _rows(self, planes: np.ndarray) -> np.ndarray:
        body = planes[:, self.start : self.start + len(self.valid) * self.stride]
        return body.reshape(len(planes), len(self.valid), self.stride)

    def _inside(self, planes: np.ndarray) -> np.ndarray:
        return self._rows(planes)[:, :, : self.valid.shape[1]]


@compiled
def _weigh(
    guide: np.ndarray, start: int, count: int, offsets: np.ndarray, scale: float, power: int, out: np.ndarray
) -> None:
    """Write to the rows of `out` the tap weights, which sum to one, of `count` pixels from `start`."""
    depth, size = guide.shape
    run = out.shape[1]
    for at in range(0, count, WIDTH):
        total = splat(0.0)
        for tap in range(_TAPS):
            squares = splat(0.0)
            for channel in range(depth):
                centre = channel * size + start + at
                gap = load(guide, centre + offsets[tap]) - load(guide, centre)
                squares = fma(gap, gap, squares)
            squares = squares * scale
            base = if_greater(squares, _CUTOFF, 0.0, 1.0 / (1.0 + squares))
            weight = base
            for _ in range(power - 1):
                weight = weight * base
            store(out, tap * run + at, weight)
            total = total + weight
        share = 1.0 / total
        for tap in range(_TAPS):
            store(out, tap * run + at, load(out, tap * run + at) * share)


@compiled
def _passes(
    guides: tuple[np.ndarray, np.ndarray],
    planes: tuple[np.ndarray, np.ndarray],
    start: int,
    count: int,
    offsets: np.ndarray,
    scales: np.ndarray,
    power: int,
) -> None:
    """Filter back and forth between two sets of planes.

    Each pass follows the one before it by a few rows, more than a tap reaches, while those are in cache.
    """
    weights = zeros(_TAPS * _RUN).reshape(_TAPS, _RUN)
    lag = -(-start // WIDTH) * WIDTH
    for front in range(0, count + len(offsets) * lag, lag):
        for n in range(len(offsets)):
            at = front - n * lag
            if 0 <= at < count:
                guide = guides[min(n, 1)]
                source = planes[n % 2]
                target = planes[1 - n % 2]
                _sweep(
                    guide,
                    source,
                    target,
                    start + at,
                    min(lag, count - at),
                    offsets[n],
                    scales[n],
                    power,
                    weights,
                )


@compiled
def _sweep(
    guide: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    start: int,
    count: int,
    offsets: np.ndarray,
    scale: float,
    power: int,
    weights: np.ndarray,
) -> None:
    """One pass over `count` pixels of every plane of `source`."""
    depth, size = source.shape
    for first in range(start, start + count, _RUN):
        run = min(_RUN, start + count - first)
        _weigh(guide, first, run, offsets, scale, power, weights)
        # Four layers share each load of a weight. Spare places repeat the last layer.
        for layer in range(0, depth, 4):
            i = layer * size + first
            j = min(layer + 1, depth - 1) * size + first
            k = min(layer + 2, depth - 1) * size + first
            m = min(layer + 3, depth - 1) * size + first
            for at in range(0, run, WIDTH):
                a = b = c = d = splat(0.0)
                for tap in range(_TAPS):
                    weight = load(weights, tap * _RUN + at)
                    there = at + offsets[tap]
                    a = fma(weight, load(source, i + there), a)
                    b = fma(weight, load(source, j + there), b)
                    c = fma(weight, load(source, k + there), c)
                    d = fma(weight, load(source, m + there), d)
                store(target, i + at, a)
                store(target, j + at, b)
                store(target, k + at, c)
                store(target, m + at, d)
