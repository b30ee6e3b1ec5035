"""The edge-preserving filter: passes of 3 x 3 taps, spread ever wider and weighted by a guide image.

The weights depend on the guide alone, so the filter is linear in what it smooths and commutes with any
projection. Every pixel goes through the same arithmetic wherever it lies in a block, so a tile with
`Filter.reach` pixels around it gives the whole scene's values to the last bit.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import buffers
from .compiling import compiled
from .simd import WIDTH, fma, if_greater, load, splat, store, zeros

_TAPS = 9
#: The taps after the middle one lie ahead of a pixel, and mirror those before it.
_AHEAD = 4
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
        self.shape = valid.shape
        # Planes are flat, so a tap is one offset. A margin of nodata keeps rows from touching.
        margin = max(filter.steps)
        # Rows start on cache lines, so that a third of the taps load whole ones.
        self.stride = _rounded_up(valid.shape[1] + margin, _LINE)
        self.count = _rounded_up(valid.shape[0] * self.stride, WIDTH)
        shifts = np.multiply.outer(filter.steps, np.arange(-1, 2))
        self.offsets = (shifts[:, :, None] * self.stride + shifts[:, None]).reshape(-1, _TAPS)
        #: For each pass, whole vectors that span its farthest tap.
        self.spans = _rounded_up(self.offsets[:, -1], WIDTH)
        self.scales = 1 / (filter.power * np.array(filter.tolerances, float))
        self.start = int(self.spans.max())
        rows, cols = np.nonzero(~valid)
        self.holes = rows * self.stride + cols

        raw = self._blank(len(guide), self.start, _NOWHERE)
        np.clip(guide, -_LARGEST, _LARGEST, out=self._inside(raw, self.start))
        _fill(raw, self.start + self.holes, _NOWHERE)
        smoothed = self._blank(len(guide), self.start, _NOWHERE)
        self.guides = raw, smoothed
        self._run(raw, smoothed, self.start, np.zeros(1, np.intp))

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """Filter (layer, y, x) values, to float32 with NaN for nodata."""
        # Each pass writes over values that it is done with, so the layers slide back within one array.
        first = int(self.spans.sum())
        planes = self._blank(len(values), first, 0)
        self._inside(planes, first)[...] = values
        _fill(planes, first + self.holes, 0.0)
        self._run(planes, planes, first, self.spans)
        _fill(planes, self.holes, np.nan)
        return self._inside(planes, 0)

    def sources(self, rows: np.ndarray, cols: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns, each (pixel, count), of a fair sample of the pixels that smoothing draws on.

        Each comes from a walk back through the passes, taking taps by their weights. All pixels use the
        same random numbers, so the sample does not depend on the block.
        """
        random = np.random.default_rng(0)
        at = np.repeat((rows * self.stride + cols)[:, None], count, axis=1)
        weights = buffers.empty((_TAPS, self.count), np.float32)
        for n, offsets in reversed(list(enumerate(self.offsets))):
            taps = _Taps(offsets, self.scales[n], self.filter.power, _ring(self.spans[n]))
            _weigh(self.guides[min(n, 1)], self.start, self.count, taps, weights)
            draws = (random.permutation(count) + 0.5) / count
            at += offsets[(weights[:, at].cumsum(axis=0) < draws).sum(axis=0)]
        return np.divmod(at, self.stride)

    def _run(self, source: np.ndarray, target: np.ndarray, first: int, slides: np.ndarray) -> None:
        """One pass for each of `slides`, over planes whose pixels begin at `first`."""
        passes = _Passes(self.offsets, self.scales, self.filter.power, self.spans, slides)
        _filter(self.guides, self.start, source, target, first, self.count, passes)

    def _blank(self, depth: int, first: int, fill: float) -> np.ndarray:
        """Planes with `fill` all around the pixels, which begin at `first`."""
        height, width = self.shape
        planes = buffers.empty((depth, first + self.count + self.start), np.float32)
        planes[:, :first] = fill
        planes[:, first + height * self.stride :] = fill
        self._rows(planes, first)[:, :, width:] = fill
        return planes

    def _rows(self, planes: np.ndarray, first: int) -> np.ndarray:
        height = self.shape[0]
        return planes[:, first : first + height * self.stride].reshape(len(planes), height, self.stride)

    def _inside(self, planes: np.ndarray, first: int) -> np.ndarray:
        return self._rows(planes, first)[:, :, : self.shape[1]]


def _rounded_up(count: Any, step: int) -> Any:
    return -(-count // step) * step


class _Passes(NamedTuple):
    """A row or an entry for each pass. `slides` is how far before its source each puts its result."""

    offsets: np.ndarray
    scales: np.ndarray
    power: int
    spans: np.ndarray
    slides: np.ndarray


class _Taps(NamedTuple):
    """One pass's taps. `ring` holds the latest pixels' weights for the taps ahead of them."""

    offsets: np.ndarray
    scale: float
    power: int
    ring: np.ndarray


@compiled
def _fill(planes: np.ndarray, places: np.ndarray, value: float) -> None:
    for plane in planes:
        for place in places:
            plane[place] = value


@compiled
def _ring(span: int) -> np.ndarray:
    """Room for a power of two of pixels. One more vector repeats the first, so that loads need not wrap."""
    size = WIDTH
    while size < span + WIDTH:
        size *= 2
    return zeros(_AHEAD * (size + WIDTH)).reshape(_AHEAD, size + WIDTH)


@compiled
def _weigh(guide: np.ndarray, start: int, count: int, taps: _Taps, out: np.ndarray) -> None:
    """Write to the rows of `out` the tap weights, which sum to one, of `count` pixels from `start`.

    Two pixels weigh each other alike, so those of the taps behind a pixel are already in the ring.
    """
    offsets, scale, power, ring = taps
    depth, size = guide.shape
    run = out.shape[1]
    length = ring.shape[1]
    wrap = length - WIDTH - 1
    for at in range(0, count, WIDTH):
        pixel = start + at
        a = b = c = d = splat(0.0)
        for channel in range(depth):
            here = channel * size + pixel
            centre = load(guide, here)
            gap = load(guide, here + offsets[5]) - centre
            a = fma(gap, gap, a)
            gap = load(guide, here + offsets[6]) - centre
            b = fma(gap, gap, b)
            gap = load(guide, here + offsets[7]) - centre
            c = fma(gap, gap, c)
            gap = load(guide, here + offsets[8]) - centre
            d = fma(gap, gap, d)
        place = pixel & wrap
        store(ring, place, a)
        store(ring, length + place, b)
        store(ring, 2 * length + place, c)
        store(ring, 3 * length + place, d)
        for tap in range(_AHEAD):
            squares = load(ring, tap * length + place) * scale
            base = if_greater(squares, _CUTOFF, 0.0, 1.0 / (1.0 + squares))
            weight = base
            for _ in range(power - 1):
                weight = weight * base
            store(ring, tap * length + place, weight)
            if place == 0:
                store(ring, (tap + 1) * length - WIDTH, weight)

        total = splat(0.0)
        for tap in range(_AHEAD):
            weight = load(ring, (_AHEAD - 1 - tap) * length + ((pixel + offsets[tap]) & wrap))
            store(out, tap * run + at, weight)
            total = total + weight
        total = total + 1.0
        for tap in range(_AHEAD):
            total = total + load(ring, tap * length + place)
        share = 1.0 / total
        store(out, _AHEAD * run + at, share)
        for tap in range(_AHEAD):
            store(out, tap * run + at, load(out, tap * run + at) * share)
            store(out, (_AHEAD + 1 + tap) * run + at, load(ring, tap * length + place) * share)


@compiled
def _filter(
    guides: tuple[np.ndarray, np.ndarray],
    start: int,
    source: np.ndarray,
    target: np.ndarray,
    first: int,
    count: int,
    passes: _Passes,
) -> None:
    """Filter `count` pixels, which begin at `start` in the guides and at `first` in `source`.

    Each pass follows the one before it by just more than its taps reach, while those rows are in cache.
    """
    number = len(passes.slides)
    weights = zeros(_TAPS * _RUN).reshape(_TAPS, _RUN)
    rings = [_ring(passes.spans[n]) for n in range(number)]
    for front in range(0, count + passes.spans[1:number].sum(), _RUN):
        lagging = front
        origin = first
        for n in range(number):
            if n:
                lagging -= passes.spans[n]
            at = max(lagging, 0)
            run = min(lagging + _RUN, count) - at
            if run > 0:
                taps = _Taps(passes.offsets[n], passes.scales[n], passes.power, rings[n])
                _weigh(guides[min(n, 1)], start + at, run, taps, weights)
                _apply(weights, taps.offsets, source, target, origin + at, run, passes.slides[n])
            origin -= passes.slides[n]


@compiled
def _apply(
    weights: np.ndarray,
    offsets: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    first: int,
    run: int,
    slide: int,
) -> None:
    """Weighted sums of the taps of `run` pixels of every plane, put `slide` places earlier in `target`."""
    depth, size = source.shape
    in_fours = depth - depth % 4
    # Four layers share each load of a weight.
    for layer in range(0, in_fours, 4):
        for at in range(0, run, WIDTH):
            pixel = layer * size + first + at
            a = b = c = d = splat(0.0)
            for tap in range(_TAPS):
                weight = load(weights, tap * _RUN + at)
                there = pixel + offsets[tap]
                a = fma(weight, load(source, there), a)
                b = fma(weight, load(source, there + size), b)
                c = fma(weight, load(source, there + 2 * size), c)
                d = fma(weight, load(source, there + 3 * size), d)
            store(target, pixel - slide, a)
            store(target, pixel - slide + size, b)
            store(target, pixel - slide + 2 * size, c)
            store(target, pixel - slide + 3 * size, d)
    for layer in range(in_fours, depth):
        for at in range(0, run, WIDTH):
            pixel = layer * size + first + at
            a = splat(0.0)
            for tap in range(_TAPS):
                a = fma(load(weights, tap * _RUN + at), load(source, pixel + offsets[tap]), a)
            store(target, pixel - slide, a)
