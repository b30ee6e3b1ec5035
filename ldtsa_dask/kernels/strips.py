"""The compiled pass over a tile: mask, project and classify one strip of pixels at a time.

A strip stays in cache from its stored values to its class. Within it, a column is `WIDTH` pixels, and
scratch arrays hold one vector after another: a column's bands, features or scores. Every pixel sees the
same operations in the same order wherever it lies, so results do not depend on the tiling.
"""

from typing import NamedTuple

import numpy as np

from .compiling import compiled
from .matrices import ROWS, Matrix, multiply
from .scoring import (
    Columns,
    Landmarks,
    Prototypes,
    Rule,
    Trees,
    add_landmarks,
    add_trees,
    decide,
    measure_novelty,
)
from .simd import (
    SQUARE,
    WIDTH,
    absolute,
    any_greater,
    broadcast,
    fma,
    if_equal,
    load,
    prefetch,
    splat,
    store,
    transpose,
    zeros,
)

#: The most pixels in a strip, and the most floats that its features may take before it is halved.
_STRIP = 2048
_STRIP_FLOATS = 1 << 17
#: Pixels that are classified at a time. Their probabilities stay in the first-level cache.
_BATCH = 256
#: Band-last pixels are turned band-first this many at a time.
_TURN = 128
#: Bands read side by side. More would outrun the processor's prefetchers and collide in its cache.
_GROUP = 16


class Layout(NamedTuple):
    """A tile in a flat array, with steps in elements. Either pixels or bands lie side by side."""

    height: int
    width: int
    bands: int
    band_step: int
    row_step: int
    pixel_step: int


class Reading(NamedTuple):
    """How stored values become features. Arrays are float32 in stored units, an entry a band in use."""

    bands: np.ndarray  # their positions in the tile
    fill: np.ndarray  # NaN for none
    centre: np.ndarray
    units: np.ndarray  # a pixel's energy is the sum of squares of (value - centre) * unit
    zero_fill: bool  # whether 0 in every band is the declared fill
    undeclared: np.ndarray  # values that are a fill where every band has the same one
    projection: Matrix
    bias: np.ndarray  # added to each row of the projection


class Scoring(NamedTuple):
    """How features become classes."""

    landmarks: tuple[Landmarks, ...]
    trees: Trees
    prototypes: Prototypes
    rule: Rule
    work_depth: int  # vectors of scratch space that the largest part needs


class Results(NamedTuple):
    """Where results go, each as (layer, pixel). One with no layers is not wanted."""

    projected: np.ndarray  # rows of the projection, from `first_row` on
    first_row: int
    best: np.ndarray  # as `decide` gives it
    confidence: np.ndarray
    probabilities: np.ndarray
    novelty: np.ndarray


class _Strip(NamedTuple):
    """What is known of a strip's pixels."""

    features: np.ndarray
    energy: np.ndarray  # NaN on nodata
    first_band: np.ndarray
    variation: np.ndarray  # the sum of every band's distance from the first


@compiled
def _project(
    data: np.ndarray,
    start: int,
    step: int,
    count: int,
    reading: Reading,
    strip: _Strip,
    to: int,
    work: np.ndarray,
) -> None:
    """Project `count` band-first pixels into the strip, from its pixel `to` on."""
    bands = reading.bands
    fill = reading.fill
    centre = reading.centre
    units = reading.units
    matrix, spans = reading.projection
    features, energies, first_band, variations = strip
    rows = len(matrix) * ROWS
    line = 64 // data.itemsize
    for first in range(0, len(bands), _GROUP):
        group = min(_GROUP, len(bands) - first)
        for x in range(0, count, WIDTH):
            energy = variation = reference = splat(0.0)
            if first:
                energy = load(energies, to + x)
                variation = load(variations, to + x)
                reference = load(first_band, to + x)
            for k in range(group):
                band = first + k
                at = start + bands[band] * step + x
                if x + WIDTH <= count:
                    v = load(data, at)
                    for ahead in range(0, WIDTH, line):
                        prefetch(data, at + 8 * line + ahead)
                else:
                    for lane in range(count - x):
                        work[k * WIDTH + lane] = data[at + lane]
                    v = load(work, k * WIDTH)
                if band == 0:
                    reference = v
                    store(first_band, to + x, v)
                variation += absolute(v - reference)
                centred = if_equal(v, broadcast(fill, band), np.nan, v - broadcast(centre, band))
                store(work, k * WIDTH, centred)
                scaled = centred * broadcast(units, band)
                energy = fma(scaled, scaled, energy)
            store(energies, to + x, energy)
            store(variations, to + x, variation)
            multiply(matrix, spans, first, group, work, 0, features, (to + x) * rows)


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
def _mask(strip: _Strip, count: int, reading: Reading) -> int:
    """Add the bias, make every feature of nodata NaN, and count the pixels of undeclared fill."""
    features, energies, first_band, variations = strip
    undeclared = reading.undeclared
    bias = reading.bias
    rows = len(reading.projection.values) * ROWS
    fills = 0
    for x in range(0, count, WIDTH):
        variation = load(variations, x)
        if any_greater(1e-30, variation):
            uniform = if_equal(variation, 0.0, load(first_band, x), np.nan)
            found = splat(0.0)
            for k in range(len(undeclared)):
                found = if_equal(uniform, broadcast(undeclared, k), 1.0, found)
            energy = if_equal(found, 1.0, np.nan, load(energies, x))
            if reading.zero_fill:
                energy = if_equal(uniform, 0.0, np.nan, energy)
            store(energies, x, energy)
            store(variations, x, found)
            for lane in range(min(WIDTH, count - x)):
                fills += int(variations[x + lane])
        # NaN and infinity have both reached the energy, and neither times zero is zero.
        nodata = load(energies, x) * 0.0
        at = x * rows
        for k in range(rows):
            store(features, at + k * WIDTH, load(features, at + k * WIDTH) + broadcast(bias, k) + nodata)
    return fills


@compiled
def _emit(columns: Columns, first: int, out: np.ndarray, to: int, count: int) -> None:
    """Copy `count` pixels of the columns' vectors, from the `first` on, to the layers of `out`."""
    values = columns.values
    for layer in range(out.shape[0]):
        for x in range(0, count, WIDTH):
            at = columns.start + x * columns.depth + (first + layer) * WIDTH
            if x + WIDTH <= count:
                store(out, layer * out.shape[1] + to + x, load(values, at))
            else:
                for lane in range(count - x):
                    out[layer, to + x + lane] = values[at + lane]


@compiled
def _conclude(scores: Columns, novelty: np.ndarray, rule: Rule, out: Results, to: int, count: int) -> None:
    if rule.classes:
        decide(scores, novelty, rule)
        _emit(scores, 0, out.probabilities, to, count)
        _emit(scores, rule.classes, out.best, to, count)
        _emit(scores, rule.classes + 1, out.confidence, to, count)
    _emit(Columns(novelty, np.intp(0), np.intp(1), scores.number), 0, out.novelty, to, count)


@compiled
def _score(
    strip: _Strip,
    rows: int,
    count: int,
    scoring: Scoring,
    out: Results,
    to: int,
    work: np.ndarray,
    probabilities: np.ndarray,
    novelty: np.ndarray,
) -> None:
    """Write the results of a strip of `count` pixels to `out`, from pixel `to` on."""
    classes = scoring.rule.classes
    for x in range(0, count, _BATCH):
        some = min(_BATCH, count - x)
        number = -(-some // WIDTH)
        features = Columns(strip.features, x * rows, rows, number)
        _emit(features, out.first_row, out.projected, to + x, some)

        novelty[:] = 0
        if scoring.prototypes.depth:
            measure_novelty(features, scoring.prototypes, strip.energy, x, work, novelty)
        for at in range(0, some, WIDTH):
            store(novelty, at, load(novelty, at) + load(strip.energy, x + at) * 0.0)

        scores = Columns(probabilities, np.intp(0), classes + 2, number)
        if classes:
            probabilities[:] = 0
            for member in scoring.landmarks:
                if member.weight:
                    add_landmarks(features, member, classes, work, scores)
            add_trees(features, scoring.trees, scores)
        _conclude(scores, novelty, scoring.rule, out, to + x, some)


@compiled
def sweep(data: np.ndarray, layout: Layout, reading: Reading, scoring: Scoring, out: Results) -> int:
    """Fill `out` from a tile, and give its number of pixels of undeclared fill."""
    rows = len(reading.projection.values) * ROWS
    length = _STRIP
    while length > _BATCH and length * rows > _STRIP_FLOATS:
        length //= 2
    strip = _Strip(zeros(rows * length), zeros(length), zeros(length), zeros(length))
    work = zeros(max(_GROUP, scoring.work_depth) * WIDTH)
    probabilities = zeros((scoring.rule.classes + 2) * _BATCH)
    novelty = zeros(_BATCH)
    turned = zeros(layout.bands * _TURN)
    fills = 0
    for row in range(layout.height):
        for left in range(0, layout.width, length):
            count = min(length, layout.width - left)
            start = row * layout.row_step + left * layout.pixel_step
            if layout.pixel_step == 1:
                _project(data, start, layout.band_step, count, reading, strip, np.intp(0), work)
            else:
                for x in range(0, count, _TURN):
                    some = min(_TURN, count - x)
                    _turn(data, start + x * layout.pixel_step, layout.pixel_step, layout.bands, some, turned)
                    _project(turned, np.intp(0), np.intp(_TURN), some, reading, strip, x, work)
            fills += _mask(strip, count, reading)
            _score(strip, rows, count, scoring, out, row * layout.width + left, work, probabilities, novelty)
    return fills


@compiled
def conclude(probabilities: np.ndarray, novelty: np.ndarray, rule: Rule, out: Results) -> None:
    """Fill `out` from (class, pixel) probabilities and (pixel,) novelty that were made elsewhere."""
    classes, pixels = probabilities.shape
    depth = classes + 2
    values = zeros(depth * _BATCH)
    distances = zeros(_BATCH)
    for first in range(0, pixels, _BATCH):
        count = min(_BATCH, pixels - first)
        for x in range(count):
            distances[x] = novelty[first + x]
        for k in range(classes):
            for x in range(0, count, WIDTH):
                to = x * depth + k * WIDTH
                if x + WIDTH <= count:
                    store(values, to, load(probabilities, k * pixels + first + x))
                else:
                    for lane in range(count - x):
                        values[to + lane] = probabilities[k, first + x + lane]
        scores = Columns(values, np.intp(0), depth, -(-count // WIDTH))
        _conclude(scores, distances, rule, out, first, count)
