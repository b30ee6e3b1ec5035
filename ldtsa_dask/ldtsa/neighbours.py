"""Exact nearest neighbours within and outside each sample's class.

The search is brute force in float32, which gives each squared distance as an interval that surely
holds it. Where two intervals overlap, float64 distances decide, so the result is that of a float64
search. On principal axes most of a distance shows in the first few terms, and a tile of far pairs
is dropped before the rest are summed.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
from numba import njit

from ..kernels import buffers
from ..kernels.compiling import compiled
from ..kernels.simd import WIDTH, any_greater, fma, if_equal, load, splat, store
from .solve import Scaling

#: Numbers of axes after which a tile may be dropped.
_STOPS = (12, 48)
#: Below this many samples, finding principal axes costs more than it saves.
_FEWEST_TO_ROTATE = 2048
#: Samples that share one pass over all the others. A multiple of `WIDTH`.
_BLOCK = 128
#: More than underflow in float32 can change a squared distance.
_UNDERFLOW = 2.0**-60


@dataclass
class Index:
    """A training set laid out for searching. Samples are sorted, and named by their place here.

    Attributes
    ----------
    scaling : how the bands are standardised.
    rows : (n,) each sample's row in the table it came from.
    table : (n, usable bands) the values as given. Differences of these are exact where those of
        standardised values would not be, so equal distances stay equal.
    metric : (usable bands,) the scaling's weights, times a power of two that suits float32.
    class_sizes : (classes,)
    stops : (stops,) the numbers of axes after which a tile is tested; the last is all of them.
    panels : (panels, usable bands + 2 + stops, WIDTH) float32, a sample in each lane: its
        coordinates, its class, just under half its squared length, and its length beyond each stop.
    """

    scaling: Scaling
    rows: np.ndarray
    table: np.ndarray
    metric: np.ndarray
    class_sizes: np.ndarray
    stops: np.ndarray
    panels: np.ndarray

    def __reduce__(self) -> tuple:
        return _arrived, tuple(getattr(self, field.name) for field in fields(self))

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, scaling: Scaling) -> Index:
        """Index a finite (n, bands) table with (n,) labels."""
        _, codes, class_sizes = np.unique(y, return_inverse=True, return_counts=True)
        X = X if X.dtype == np.float32 else X.astype(np.float64, copy=False)
        X = X if scaling.usable.all() else X[:, scaling.usable]
        mean = scaling.mean[scaling.usable]
        n, bands = X.shape
        reach = (np.maximum(X.max(axis=0) - mean, mean - X.min(axis=0)) * scaling.weights).max()
        metric = np.ldexp(scaling.weights, 30 - math.frexp(reach)[1])
        rows = np.argsort(codes, kind="stable")
        axes = None
        if n >= _FEWEST_TO_ROTATE:
            some = (X[:: n // _FEWEST_TO_ROTATE] - mean) * metric
            axes = metric[:, None] * np.linalg.eigh(some.T @ some)[1][:, ::-1]
            # Any order gives the same neighbours, so only overflow matters here, and not rounding.
            leading = X @ (axes[:, : _STOPS[0]] / (2 * bands * np.abs(axes).max())).astype(X.dtype)
            _group(rows, leading, np.cumsum(class_sizes))
        stops = np.array([stop for stop in _STOPS if axes is not None and 2 * stop <= bands] + [bands])
        table = np.ascontiguousarray(X[rows])
        classes = codes[rows]
        panels = _blank_panels(n, bands + 2 + len(stops))
        for start in range(0, n, 4 * _BLOCK):
            some = table[start : start + 4 * _BLOCK] - mean
            _pack(some * metric if axes is None else some @ axes, start, classes, stops, panels)
        return cls(scaling, rows, table, metric, class_sizes, stops, panels)

    def neighbours(self, part: range, n_same: int, n_other: int) -> tuple[np.ndarray, np.ndarray]:
        """The nearest samples of the same class and of the others, for a run of samples.

        Returns
        -------
        same, other : (len(part), up to n_same or n_other) places, nearest first, padded with -1.
            Of equally near samples, the one from the lower row comes first.
        """
        most = self.class_sizes.max() - 1, len(self.rows) - self.class_sizes.min()
        counts = np.clip([n_same, n_other], 1, np.maximum(most, 1)).astype(np.intp)
        found = np.full((len(part), 2, counts.max() + 1), -1)
        centres = np.nanmean(self.panels[:, : min(_STOPS[0], len(self.metric))], axis=2)
        for start in range(0, len(part), _BLOCK):
            block = part[start : start + _BLOCK]
            # The last sample fills up the last group of four.
            places = np.minimum(block.start + np.arange(-(-len(block) // 4) * 4), block[-1])
            queries = self.panels[places // WIDTH, :, places % WIDTH]
            # Near panels first: their samples set tight limits for the rest.
            gaps = centres - queries[:, : centres.shape[1]].mean(axis=0)
            visits = np.argsort(np.einsum("ij,ij->i", gaps, gaps))
            limits = np.full((len(places), 2), -np.inf, np.float32)
            limits[len(block) :] = np.inf
            lists = found[start : start + _BLOCK].reshape(-1)
            _search(
                self.panels, self.stops, visits, self.table, self.metric, self.rows,
                np.ascontiguousarray(queries), block.start, counts,
                limits, lists, np.full((len(lists), 2), np.inf), np.empty((4, WIDTH), np.float32),
            )  # fmt: skip
        return found[:, 0, : counts[0]], found[:, 1, : counts[1]]


def _blank_panels(n: int, depth: int) -> np.ndarray:
    panels = buffers.empty((-(-n // WIDTH), depth, WIDTH), np.float32)
    # A NaN fails every test, so the spare lanes are nobody's neighbours.
    panels[-1] = np.nan
    return panels


def _arrived(*values: Any) -> Index:
    """An unpickled index, on cache lines and in this processor's width, which may not be the sender's."""
    index = Index(*values)
    sent = index.panels
    n = len(index.rows)
    index.panels = _blank_panels(n, sent.shape[1])
    run = math.gcd(WIDTH, sent.shape[2])
    for start in range(0, n, run):
        source, lane = divmod(start, sent.shape[2])
        target, to = divmod(start, WIDTH)
        index.panels[target, :, to : to + run] = sent[source, :, lane : lane + run]
    return index


def _group(rows: np.ndarray, leading: np.ndarray, class_ends: np.ndarray) -> None:
    """Reorder each class's rows as the leaves of a k-d tree, so that a panel holds like samples."""
    todo = list(zip([0, *class_ends[:-1]], class_ends, strict=True))
    while todo:
        start, stop = todo.pop()
        if stop - start > WIDTH:
            middle = round((start + stop) / 2 / WIDTH) * WIDTH
            points = leading[rows[start:stop]]
            widest = np.ptp(points[:: len(points) // WIDTH], axis=0).argmax()
            rows[start:stop] = rows[start:stop][np.argpartition(points[:, widest], middle - start)]
            todo += [(start, middle), (middle, stop)]


@compiled
def _slack(bands: int) -> float:
    """Bound on the error of a float32 squared distance, over the sum of the two squared lengths.

    A dot product loses at most one rounding a term, and all other steps together fewer than 16.
    """
    roundings = (bands + 16) * 2.0**-24
    return roundings / (1 - roundings)


@compiled
def _pack(points: np.ndarray, first: int, classes: np.ndarray, stops: np.ndarray, panels: np.ndarray) -> None:
    count, bands = points.shape
    for n in range(count):
        panel = (first + n) // WIDTH
        lane = (first + n) % WIDTH
        squares = 0.0
        for stage in range(len(stops) - 1, -1, -1):
            panels[panel, bands + 2 + stage, lane] = math.sqrt(squares)
            for axis in range(stops[stage - 1] if stage else 0, stops[stage]):
                panels[panel, axis, lane] = points[n, axis]
                squares += points[n, axis] * points[n, axis]
        panels[panel, bands, lane] = classes[first + n]
        panels[panel, bands + 1, lane] = (squares * (1 - _slack(bands)) - _UNDERFLOW) / 2


@partial(compiled, fastmath={"reassoc"})
def _distance(table: np.ndarray, metric: np.ndarray, a: int, b: int) -> float:
    total = 0.0
    for band in range(len(metric)):
        step = (np.float64(table[a, band]) - np.float64(table[b, band])) * metric[band]
        total += step * step
    return total


@njit(inline="always")
def _move_up(
    table: np.ndarray,
    metric: np.ndarray,
    rows: np.ndarray,
    query: int,
    found: np.ndarray,
    bounds: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Move the entry at `last` to its place in the sorted list that starts at `first`."""
    for new in range(last, first, -1):
        old = new - 1
        if bounds[new, 1] >= bounds[old, 0]:
            if bounds[new, 0] > bounds[old, 1]:
                break
            later = rows[found[new]] > rows[found[old]]
            # This spares repeated spectra their float64 distances, once a list is full of zeros.
            if later and bounds[new, 0] == bounds[old, 1]:
                break
            for entry in range(old, new + 1):
                if bounds[entry, 0] < bounds[entry, 1]:
                    bounds[entry, 0] = bounds[entry, 1] = _distance(table, metric, query, found[entry])
            if bounds[new, 0] > bounds[old, 0] or (later and bounds[new, 0] == bounds[old, 0]):
                break
        found[old], found[new] = found[new], found[old]
        bounds[old, 0], bounds[new, 0] = bounds[new, 0], bounds[old, 0]
        bounds[old, 1], bounds[new, 1] = bounds[new, 1], bounds[old, 1]


@compiled
def _search(
    panels: np.ndarray,
    stops: np.ndarray,
    visits: np.ndarray,
    table: np.ndarray,
    metric: np.ndarray,
    rows: np.ndarray,
    queries: np.ndarray,
    first: int,
    counts: np.ndarray,
    limits: np.ndarray,
    found: np.ndarray,
    bounds: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill `found`, a flattened (query, same or other, rank), and the `bounds` of each squared distance.

    A pair's score is its dot product less the sample's half squared length: the higher, the nearer.
    `limits` (query, same or other) holds the score that a sample must beat to be considered.
    """
    bands = len(metric)
    depth = panels.shape[1]
    slack = _slack(bands)
    room = max(counts[0], counts[1]) + 1
    for panel in visits:
        base = panel * depth * WIDTH
        for q in range(0, len(queries), 4):
            a = b = c = d = splat(0.0)
            done = 0
            near = True
            for stage in range(len(stops)):
                for axis in range(np.uintp(done), np.uintp(stops[stage])):
                    lanes = load(panels, base + np.intp(axis) * WIDTH)
                    a = fma(lanes, queries[q, axis], a)
                    b = fma(lanes, queries[q + 1, axis], b)
                    c = fma(lanes, queries[q + 2, axis], c)
                    d = fma(lanes, queries[q + 3, axis], d)
                done = stops[stage]
                rest = bands + 2 + stage
                classes = load(panels, base + bands * WIDTH)
                halves = load(panels, base + (bands + 1) * WIDTH)
                # The remaining axes add at most the product of the remaining lengths.
                tails = load(panels, base + rest * WIDTH)
                near = False
                for n, dots in ((q, a), (q + 1, b), (q + 2, c), (q + 3, d)):
                    score = fma(tails, queries[n, rest], dots) - halves
                    limit = if_equal(classes, queries[n, bands], limits[n, 0], limits[n, 1])
                    near |= any_greater(score, limit)
                    store(scores, (n - q) * WIDTH, score)
                if not near:
                    break
            if not near:
                continue
            for n in range(q, q + 4):
                classes = load(panels, base + bands * WIDTH)
                limit = if_equal(classes, queries[n, bands], limits[n, 0], limits[n, 1])
                if not any_greater(load(scores, (n - q) * WIDTH), limit):
                    continue
                half = np.float64(queries[n, bands + 1])
                for lane in range(WIDTH):
                    kind = np.intp(panels[panel, bands, lane] != queries[n, bands])
                    if not scores[n - q, lane] > limits[n, kind] or panel * WIDTH + lane == first + n:
                        continue
                    low = 2 * (half - scores[n - q, lane])
                    width = 4 * slack * (half + panels[panel, bands + 1, lane]) / (1 - slack) + 8 * _UNDERFLOW
                    # The newcomer starts in a spare entry behind the list.
                    start = (2 * n + kind) * room
                    spare = start + counts[kind]
                    found[spare] = panel * WIDTH + lane
                    bounds[spare, 0] = max(low, 0.0)
                    bounds[spare, 1] = low + width
                    _move_up(table, metric, rows, first + n, found, bounds, start, spare)
                    limits[n, kind] = half - bounds[spare - 1, 1] / 2
