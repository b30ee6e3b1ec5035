"""From features to probabilities, novelty and classes, a few columns of pixels at a time.

A column is `WIDTH` pixels. Scratch arrays hold one column after another, and in each, one vector after
another: its features, or its probabilities.
"""

from typing import NamedTuple

import numpy as np

from .compiling import compiled
from .matrices import ROWS, Matrix, multiply
from .simd import (
    TABLE,
    WIDTH,
    broadcast,
    either_bit,
    exp2,
    first_clear_bit,
    fma,
    if_equal,
    if_greater,
    load,
    log2,
    lookup,
    splat,
    square_root,
    store,
)

#: Calibration follows novelty between these values.
NOVELTY_RANGE = (0.1, 4.0)


class Columns(NamedTuple):
    """Some columns in a scratch array."""

    values: np.ndarray
    start: int | np.intp
    depth: int | np.intp  # vectors in each
    number: int


class Landmarks(NamedTuple):
    """A classifier of the features `z` in rows `first` to `first + depth`."""

    weight: float  # its share of the probabilities; 0 if there is none
    first: int
    depth: int
    exponents: Matrix  # [z, 1, |z|^2] to base-2 exponents of the landmarks' similarities
    scoring: Matrix  # [similarities, z, 1] to base-2 class scores


class Trees(NamedTuple):
    """A forest, with each tree's leaves numbered from left to right.

    A value above a split's threshold rules out the leaves to the split's left. A pixel's leaf is the first
    that no split rules out, so the splits need not wait for each other (QuickScorer; Lucchese et al., 2015).
    """

    rows: np.ndarray  # (trees, splits) the feature that is compared
    thresholds: np.ndarray  # (trees, splits) float32
    ruled_out: np.ndarray  # (trees, splits) a bit for each leaf, in the bytes of a float32
    shares: np.ndarray  # (trees, classes, TABLE) float32, what each leaf adds to each probability


class Prototypes(NamedTuple):
    """Typical training pixels, in the features `z` of rows `first` to `first + depth`."""

    first: int
    depth: int  # 0 if there are none
    explained: int  # how many of the features are taken from the energy, to leave the residual `r`
    distances: Matrix  # [z, r, 1, |z|^2 + r^2] to squared distances


class Rule(NamedTuple):
    """Probabilities are raised to the power `sharpness * novelty ** -decay`, unless `sharpness` is 0."""

    classes: int
    sharpness: float
    decay: float
    unknown_above: float


@compiled
def add_landmarks(z: Columns, model: Landmarks, classes: int, work: np.ndarray, out: Columns) -> None:
    """Add a landmark classifier's share to the probabilities in `out`."""
    features = z.values
    probabilities = out.values
    exponents, exponent_spans = model.exponents
    scoring, scoring_spans = model.scoring
    count = len(exponents) * ROWS
    depth = model.depth
    scores = (count + depth + 2) * WIDTH
    for column in range(z.number):
        at = z.start + (column * z.depth + model.first) * WIDTH
        square = splat(0.0)
        for k in range(depth):
            v = load(features, at + k * WIDTH)
            store(work, (count + k) * WIDTH, v)
            square = fma(v, v, square)
        store(work, (count + depth) * WIDTH, splat(1.0))
        store(work, (count + depth + 1) * WIDTH, square)
        multiply(exponents, exponent_spans, 0, depth + 2, work, count * WIDTH, work, 0)
        for k in range(count):
            store(work, k * WIDTH, exp2(load(work, k * WIDTH)))
        multiply(scoring, scoring_spans, 0, count + depth + 1, work, 0, work, scores)

        top = load(work, scores)
        for k in range(1, classes):
            v = load(work, scores + k * WIDTH)
            top = if_greater(v, top, v, top)
        total = splat(0.0)
        for k in range(classes):
            v = exp2(load(work, scores + k * WIDTH) - top)
            store(work, scores + k * WIDTH, v)
            total += v
        share = model.weight / total
        to = out.start + column * out.depth * WIDTH
        for k in range(classes):
            odds = load(work, scores + k * WIDTH)
            store(probabilities, to + k * WIDTH, fma(odds, share, load(probabilities, to + k * WIDTH)))


@compiled
def add_trees(z: Columns, model: Trees, out: Columns) -> None:
    """Add a forest's share to the probabilities in `out`. Every pixel visits every split."""
    features = z.values
    probabilities = out.values
    rows, thresholds, ruled_out, shares = model
    trees, splits = rows.shape
    classes = shares.shape[1]
    for column in range(z.number):
        at = z.start + column * z.depth * WIDTH
        to = out.start + column * out.depth * WIDTH
        for tree in range(trees):
            excluded = splat(0.0)
            for split in range(splits):
                v = load(features, at + rows[tree, split] * WIDTH)
                node = tree * splits + split
                bits = if_greater(v, broadcast(thresholds, node), broadcast(ruled_out, node), 0.0)
                excluded = either_bit(excluded, bits)
            # Through memory: LLVM would move the leaf's lanes out of the loop and lose the permutation.
            spare = to + classes * WIDTH
            store(probabilities, spare, first_clear_bit(excluded))
            for k in range(classes):
                leaf = load(probabilities, spare)
                share = lookup(shares, (tree * classes + k) * TABLE, leaf)
                store(probabilities, to + k * WIDTH, load(probabilities, to + k * WIDTH) + share)


@compiled
def measure_novelty(
    z: Columns, model: Prototypes, energy: np.ndarray, pixel: int, work: np.ndarray, out: np.ndarray
) -> None:
    """Write to `out` the distance to the nearest prototype. The columns' energy starts at `pixel`."""
    features = z.values
    distances, spans = model.distances
    depth = model.depth
    squares = (depth + 3) * WIDTH
    for column in range(z.number):
        at = z.start + (column * z.depth + model.first) * WIDTH
        rest = load(energy, pixel + column * WIDTH)
        square = splat(0.0)
        for k in range(depth):
            v = load(features, at + k * WIDTH)
            store(work, k * WIDTH, v)
            square = fma(v, v, square)
            if k < model.explained:
                rest = rest - v * v
        rest = if_greater(rest, 0.0, rest, 0.0)
        store(work, depth * WIDTH, square_root(rest))
        store(work, (depth + 1) * WIDTH, splat(1.0))
        store(work, (depth + 2) * WIDTH, square + rest)
        multiply(distances, spans, 0, depth + 3, work, 0, work, squares)
        # A distance that overflowed is NaN, which is never the nearest.
        nearest = splat(1e30)
        for k in range(len(distances) * ROWS):
            v = load(work, squares + k * WIDTH)
            nearest = if_greater(nearest, v, v, nearest)
        store(out, column * WIDTH, square_root(if_greater(nearest, 0.0, nearest, 0.0)))


@compiled
def decide(columns: Columns, novelty: np.ndarray, rule: Rule) -> None:
    """Calibrate each column's probabilities, and put its best class and that one's probability after them.

    Novelty is NaN on nodata. The best class is `classes` there, and `classes + 1` where it is unknown.
    """
    values = columns.values
    classes = rule.classes
    for column in range(columns.number):
        at = columns.start + column * columns.depth * WIDTH
        distance = load(novelty, column * WIDTH)
        top = load(values, at)
        best = splat(0.0)
        for k in range(1, classes):
            v = load(values, at + k * WIDTH)
            best = if_greater(v, top, k, best)
            top = if_greater(v, top, v, top)

        share = splat(1.0)
        if rule.sharpness:
            low, high = NOVELTY_RANGE
            limited = if_greater(distance, high, high, if_greater(distance, low, distance, low))
            power = exp2(log2(limited) * -rule.decay) * rule.sharpness
            log_top = log2(top)
            total = splat(0.0)
            for k in range(classes):
                exponent = (log2(load(values, at + k * WIDTH)) - log_top) * power
                v = exp2(if_greater(exponent, 0.0, 0.0, exponent))
                store(values, at + k * WIDTH, v)
                total += v
            share = 1.0 / total
            top = splat(1.0)

        nodata = distance * 0.0
        share += nodata
        for k in range(classes):
            v = load(values, at + k * WIDTH) * share
            store(values, at + k * WIDTH, if_greater(distance, rule.unknown_above, 0.0, v))
        best = if_greater(distance, rule.unknown_above, classes + 1, best)
        store(values, at + classes * WIDTH, if_equal(nodata, 0.0, best, classes))
        store(values, at + (classes + 1) * WIDTH, if_greater(distance, rule.unknown_above, 0.0, top * share))
