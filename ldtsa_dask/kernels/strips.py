"""The compiled pass over a tile: mask, project and classify one strip of pixels at a time.

A strip stays in cache from its stored values to its class. Within it, a column is `WIDTH` pixels, and
scratch arrays hold one vector after another: a column's bands, features or scores. Every pixel sees the
same operations in the same order wherever it lies, so results do not depend on the tiling.
"""

from typing import NamedTuple

import numpy as np

from .compiling import compiled
from .simd import (
    SQUARE,
    WIDTH,
    absolute,
    broadcast,
    exp2,
    fma,
    if_equal,
    if_greater,
    load,
    prefetch,
    splat,
    store,
    transpose,
    zeros,
)

STRIP = 2048
#: Band-last pixels are turned band-first this many at a time.
_TURN = 128
#: Bands read side by side. More would outrun the processor's prefetchers and collide in its cache.
_GROUP = 16
#: Rows of a matrix that `_multiply` keeps in registers.
ROWS = 4


class Layout(NamedTuple):
    """A tile in a flat array, with steps in elements. Either pixels or bands lie side by side."""

    height: int
    width: int
    bands: int
    band_step: int
    row_step: int
    pixel_step: int


class Weights(NamedTuple):
    """A model in the kernel's terms. Matrices are (rows / ROWS, columns, ROWS) float32."""

    bands: np.ndarray  # positions of the bands in use
    fill: np.ndarray  # for each, as stored; NaN for none
    centre: np.ndarray  # for each, as stored
    zero_fill: bool
    projection: np.ndarray
    bias: np.ndarray  # added to each row of the projection
    features: int  # how many leading rows of the projection the classifier takes
    exponents: np.ndarray  # [z, 1, |z|^2] to base-2 exponents of the landmarks' similarities
    scoring: np.ndarray  # [similarities, z, 1] to base-2 class scores
    classes: int


class Results(NamedTuple):
    """Where results go, each as (layer, pixel). One with no layers is not wanted."""

    projected: np.ndarray  # the last rows of the projection
    first_row: int
    best: np.ndarray  # position of the likeliest class, or `classes` for nodata
    confidence: np.ndarray
    probabilities: np.ndarray


@compiled
def _multiply(
    matrix: np.ndarray, first: int, count: int, x: np.ndarray, at: int, out: np.ndarray, to: int
) -> None:
    """Columns `first` to `first + count` of a matrix times vectors; added to `out` unless `first` is 0."""
    for block in range(matrix.shape[0]):
        here = to + block * ROWS * WIDTH
        a = b = c = d = splat(0.0)
        if first:
            a, b = load(out, here), load(out, here + WIDTH)
            c, d = load(out, here + 2 * WIDTH), load(out, here + 3 * WIDTH)
        weight = (block * matrix.shape[1] + first) * ROWS
        for k in range(count):
            v = load(x, at + k * WIDTH)
            a = fma(v, broadcast(matrix, weight + k * ROWS), a)
            b = fma(v, broadcast(matrix, weight + k * ROWS + 1), b)
            c = fma(v, broadcast(matrix, weight + k * ROWS + 2), c)
            d = fma(v, broadcast(matrix, weight + k * ROWS + 3), d)
        store(out, here, a)
        store(out, here + WIDTH, b)
        store(out, here + 2 * WIDTH, c)
        store(out, here + 3 * WIDTH, d)


@compiled
def _project(
    data: np.ndarray,
    start: int,
    step: int,
    count: int,
    w: Weights,
    z: np.ndarray,
    seen: np.ndarray,
    to: int,
    work: np.ndarray,
) -> None:
    """Project `count` band-first pixels into `z` from pixel `to` on. A fill value turns a pixel into NaN."""
    bands, fill, centre, matrix = w.bands, w.fill, w.centre, w.projection
    rows = matrix.shape[0] * ROWS
    line = 64 // data.itemsize
    for first in range(0, len(bands), _GROUP):
        group = min(_GROUP, len(bands) - first)
        for x in range(0, count, WIDTH):
            size = load(seen, to + x) if first else splat(0.0)
            for k in range(group):
                at = start + bands[first + k] * step + x
                if x + WIDTH <= count:
                    v = load(data, at)
                    for ahead in range(0, WIDTH, line):
                        prefetch(data, at + 8 * line + ahead)
                else:
                    for lane in range(count - x):
                        work[k * WIDTH + lane] = data[at + lane]
                    v = load(work, k * WIDTH)
                size += absolute(v)
                centred = v - broadcast(centre, first + k)
                store(work, k * WIDTH, if_equal(v, broadcast(fill, first + k), np.nan, centred))
            store(seen, to + x, size)
            _multiply(matrix, first, group, work, 0, z, (to + x) * rows)


@compiled
def _turn(data: np.ndarray, start: int, step: int, bands: int, count: int, out: np.ndarray) -> None:
    """Copy `count` band-last pixels to band-first rows of `_TURN`."""
    squares = count - count % SQUARE if bands >= SQUARE else 0
    for x in range(0, squares, SQUARE):
        for ahead in range(0, SQUARE * step, 64 // data.itemsize):
            prefetch(data, start + (x + 2 * SQUARE) * step + ahead)
        for band in range(0, bands, SQUARE):
            first = min(band, bands - SQUARE)
            transpose(data, start + x * step + first, step, out, first * _TURN + x, _TURN)
    for band in range(bands):
        for x in range(squares, count):
            out[np.uintp(band * _TURN + x)] = data[np.uintp(start + x * step + band)]


@compiled
def _classify(z: np.ndarray, at: int, w: Weights, work: np.ndarray, scores: np.ndarray) -> None:
    """Leave in `scores` a column's probabilities, then its best class, then that one's probability."""
    landmarks, classes = w.exponents.shape[0] * ROWS, w.classes
    square = splat(0.0)
    for k in range(w.features):
        v = load(z, at + k * WIDTH)
        store(work, (landmarks + k) * WIDTH, v)
        square = fma(v, v, square)
    store(work, (landmarks + w.features) * WIDTH, splat(1.0))
    store(work, (landmarks + w.features + 1) * WIDTH, square)
    _multiply(w.exponents, 0, w.features + 2, work, landmarks * WIDTH, work, 0)
    for k in range(landmarks):
        store(work, k * WIDTH, exp2(load(work, k * WIDTH)))
    _multiply(w.scoring, 0, landmarks + w.features + 1, work, 0, scores, 0)

    top, best, total = load(scores, 0), splat(0.0), splat(0.0)
    for k in range(1, classes):
        v = load(scores, k * WIDTH)
        best = if_greater(v, top, k, best)
        top = if_greater(v, top, v, top)
    for k in range(classes):
        v = exp2(load(scores, k * WIDTH) - top)
        store(scores, k * WIDTH, v)
        total += v
    nodata = load(z, at) * 0.0
    share = 1.0 / total + nodata
    for k in range(classes):
        store(scores, k * WIDTH, load(scores, k * WIDTH) * share)
    store(scores, classes * WIDTH, if_equal(nodata, 0.0, best, classes))
    store(scores, (classes + 1) * WIDTH, share)


@compiled
def _emit(vectors: np.ndarray, at: int, out: np.ndarray, to: int, count: int) -> None:
    for layer in range(out.shape[0]):
        if count >= WIDTH:
            store(out, layer * out.shape[1] + to, load(vectors, at + layer * WIDTH))
        else:
            for lane in range(count):
                out[layer, to + lane] = vectors[at + layer * WIDTH + lane]


@compiled
def _finish(
    z: np.ndarray,
    seen: np.ndarray,
    count: int,
    w: Weights,
    out: Results,
    to: int,
    work: np.ndarray,
    scores: np.ndarray,
) -> None:
    rows = w.projection.shape[0] * ROWS
    for x in range(0, count, WIDTH):
        at = x * rows
        # NaN and infinity have both reached the first row, and neither times zero is zero.
        nodata = load(z, at) * 0.0
        if w.zero_fill:
            nodata = if_equal(load(seen, x), 0.0, np.nan, nodata)
        for k in range(rows):
            store(z, at + k * WIDTH, load(z, at + k * WIDTH) + broadcast(w.bias, k) + nodata)
        _emit(z, at + out.first_row * WIDTH, out.projected, to + x, count - x)
        if w.classes:
            _classify(z, at, w, work, scores)
            _emit(scores, 0, out.probabilities, to + x, count - x)
            _emit(scores, w.classes * WIDTH, out.best, to + x, count - x)
            _emit(scores, (w.classes + 1) * WIDTH, out.confidence, to + x, count - x)


@compiled
def sweep(data: np.ndarray, layout: Layout, w: Weights, out: Results) -> None:
    """Fill `out` from a tile."""
    z, seen = zeros(w.projection.shape[0] * ROWS * STRIP), zeros(STRIP)
    work = zeros((_GROUP + w.exponents.shape[0] * ROWS + w.features + 2) * WIDTH)
    scores = zeros((w.classes + ROWS + 2) * WIDTH)
    turned = zeros(layout.bands * _TURN)
    for row in range(layout.height):
        for left in range(0, layout.width, STRIP):
            count = min(STRIP, layout.width - left)
            start = row * layout.row_step + left * layout.pixel_step
            if layout.pixel_step == 1:
                _project(data, start, layout.band_step, count, w, z, seen, np.intp(0), work)
            else:
                for x in range(0, count, _TURN):
                    some = min(_TURN, count - x)
                    _turn(data, start + x * layout.pixel_step, layout.pixel_step, layout.bands, some, turned)
                    _project(turned, np.intp(0), np.intp(_TURN), some, w, z, seen, x, work)
            _finish(z, seen, count, w, out, row * layout.width + left, work, scores)


@compiled
def likeliest(probabilities: np.ndarray, best: np.ndarray, confidence: np.ndarray) -> None:
    """Fill (y, x) `best` and `confidence`, as in `Results`, from (class, y, x) probabilities."""
    classes, height, width = probabilities.shape
    for y in range(height):
        index, top = best[y], confidence[y]
        for x in range(width):
            top[x] = probabilities[0, y, x]
            index[x] = classes if np.isnan(top[x]) else 0
        for k in range(1, classes):
            for x in range(width):
                value = probabilities[k, y, x]
                index[x] = k if value > top[x] else index[x]
                top[x] = value if value > top[x] else top[x]
