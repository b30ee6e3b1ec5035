"""Small matrices, laid out to multiply vectors of pixels."""

from typing import NamedTuple

import numpy as np

from .compiling import compiled
from .simd import WIDTH, broadcast, fma, load, splat, store

#: Rows of a matrix that `multiply` keeps in registers.
ROWS = 4


class Matrix(NamedTuple):
    """A matrix in blocks of `ROWS` rows, padded with zeros."""

    values: np.ndarray  # (blocks, columns, ROWS) float32
    spans: np.ndarray  # (blocks, 2) the columns outside which a block is zero, so picking bands is cheap


def packed(matrix: np.ndarray) -> Matrix:
    """A (rows, columns) matrix as `multiply` takes it."""
    rows, columns = matrix.shape
    padded = np.zeros((rows + -rows % ROWS, columns), np.float32)
    padded[:rows] = matrix
    blocks = padded.reshape(len(padded) // ROWS, ROWS, columns)
    used = blocks.any(axis=1)
    places = np.arange(columns)
    starts = np.where(used, places, columns).min(axis=1, initial=columns)
    stops = np.where(used, places + 1, 0).max(axis=1, initial=0)
    values = np.array(blocks.transpose(0, 2, 1), order="C")
    return Matrix(values, np.column_stack([starts, stops]).astype(np.intp))


@compiled
def multiply(
    values: np.ndarray,
    spans: np.ndarray,
    first: int,
    count: int,
    vectors: np.ndarray,
    at: int,
    out: np.ndarray,
    to: int,
) -> None:
    """Columns `first` to `first + count` of a matrix times vectors; added to `out` unless `first` is 0."""
    for block in range(values.shape[0]):
        start = max(spans[block, 0] - first, 0)
        stop = min(spans[block, 1] - first, count)
        if first and start >= stop:
            continue
        here = to + block * ROWS * WIDTH
        a = b = c = d = splat(0.0)
        if first:
            a = load(out, here)
            b = load(out, here + WIDTH)
            c = load(out, here + 2 * WIDTH)
            d = load(out, here + 3 * WIDTH)
        weight = (block * values.shape[1] + first) * ROWS
        for k in range(start, stop):
            v = load(vectors, at + k * WIDTH)
            a = fma(v, broadcast(values, weight + k * ROWS), a)
            b = fma(v, broadcast(values, weight + k * ROWS + 1), b)
            c = fma(v, broadcast(values, weight + k * ROWS + 2), c)
            d = fma(v, broadcast(values, weight + k * ROWS + 3), d)
        store(out, here, a)
        store(out, here + WIDTH, b)
        store(out, here + 2 * WIDTH, c)
        store(out, here + 3 * WIDTH, d)
