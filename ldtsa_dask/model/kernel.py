"""A projection and a classifier in the form that the compiled kernel takes, and their plain NumPy meaning."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..kernels import buffers
from ..kernels.strips import ROWS, Layout, Results, Weights, sweep
from ..scene.bands import Bands


@dataclass(frozen=True, eq=False)
class Projection:
    """A linear reducer: `centre` is (bands,) and `matrix` is (components, bands)."""

    centre: np.ndarray
    matrix: np.ndarray

    def __len__(self) -> int:
        return len(self.matrix)

    def transform(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre) @ self.matrix.T


@dataclass(frozen=True, eq=False)
class Head:
    """The built-in classifier, whose cost for a pixel is set by its landmarks and not by the training size.

    With `landmarks` (m, d) and `weights` (m + d + 1, classes), the probabilities of features `z` are
    `softmax([exp(-gamma |z - landmarks|^2), z, 1] @ weights)`.
    """

    landmarks: np.ndarray
    gamma: float
    weights: np.ndarray

    def design(self, Z: np.ndarray) -> np.ndarray:
        """What `weights` multiplies, for each row of features."""
        squares = (Z**2).sum(1)[:, None] - 2 * Z @ self.landmarks.T + (self.landmarks**2).sum(1)
        return np.hstack([np.exp(-self.gamma * squares), Z, np.ones((len(Z), 1))])

    def predict_proba(self, Z: np.ndarray) -> np.ndarray:
        scores = self.design(Z) @ self.weights
        odds = np.exp(scores - scores.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)


class Kernel:
    """Masks, projects and classifies (band, y, x) tiles of stored values in one pass.

    Parameters
    ----------
    bands, positions : all of the tile's bands, and which of them the projections take, in order.
    centre : a typical spectrum, subtracted first so that float32 keeps its precision.
    shown : projections whose results are returned, stacked, as "projected".
    features, head : the projection that the classifier takes, and the classifier.
    """

    def __init__(
        self,
        bands: Bands,
        positions: np.ndarray,
        centre: np.ndarray,
        shown: tuple[Projection, ...] = (),
        features: Projection | None = None,
        head: Head | None = None,
    ) -> None:
        hidden = (features,) if features is not None and shown[:1] != (features,) else ()
        self.first_row, self.depth = sum(map(len, hidden)), sum(map(len, shown))
        used, stack = bands.take(positions), (*hidden, *shown)
        bias = np.concatenate([projection.transform(centre) for projection in stack])
        exponents, scoring = _head_matrices(head) if head else (np.empty((0, 0)),) * 2
        with np.errstate(over="ignore"):
            fill = np.where(used.zero_fill, np.nan, used.nodata).astype(np.float32)
        self.weights = Weights(
            np.array(positions, np.intp),
            fill,
            # Scale and offset fold into the projection, so values stay as stored until they are in cache.
            ((centre - used.offset) / used.scale).astype(np.float32),
            used.zero_fill,
            _packed(np.vstack([projection.matrix for projection in stack]) * used.scale),
            np.pad(bias, (0, ROWS)).astype(np.float32),
            head.landmarks.shape[1] if head else 0,
            _packed(exponents),
            _packed(scoring),
            len(scoring),
        )

    @classmethod
    def of_features(cls, head: Head) -> Kernel:
        """The classifier alone, for tiles that already hold its features."""
        depth = head.landmarks.shape[1]
        same = Projection(np.zeros(depth), np.eye(depth))
        return cls(Bands.of(depth), np.arange(depth), same.centre, (), same, head)

    def __call__(self, block: np.ndarray, wanted: Collection[str] = ()) -> dict[str, np.ndarray]:
        """Float32 (layer, y, x) results, NaN for nodata: "projected", and those wanted of "confidence",
        "probabilities" and "best" (the likeliest class's position, or the number of classes for nodata)."""
        height, width = block.shape[1:]
        depths = {"best": 1, "confidence": 1, "probabilities": self.weights.classes}
        depths = {"projected": self.depth} | {name: n * (name in wanted) for name, n in depths.items()}
        out = {name: buffers.empty((depth, height * width), np.float32) for name, depth in depths.items()}
        sweep(*_flattened(block), self.weights, Results(first_row=self.first_row, **out))
        return {name: array.reshape(-1, height, width) for name, array in out.items() if len(array)}


def _head_matrices(head: Head) -> tuple[np.ndarray, np.ndarray]:
    count = len(head.landmarks)
    squares = (head.landmarks**2).sum(1, keepdims=True)
    exponents = head.gamma * np.hstack([2 * head.landmarks, -squares, -np.ones((count, 1))])
    # Packing adds landmarks up to a whole block of rows, and these get no weight.
    scoring = np.insert(head.weights, [count] * (-count % ROWS), 0, axis=0).T
    return exponents / np.log(2), scoring / np.log(2)


def _packed(matrix: np.ndarray) -> np.ndarray:
    padded = np.pad(matrix, ((0, -len(matrix) % ROWS), (0, 0)))
    blocks = padded.reshape(len(padded) // ROWS, ROWS, matrix.shape[1])
    return np.array(blocks.transpose(0, 2, 1), np.float32, order="C")


def _flattened(block: np.ndarray) -> tuple[np.ndarray, Layout]:
    """The memory behind a tile as a flat array, without a copy if it is band-first, band-last or by line."""
    if not block.dtype.isnative or block.dtype.char in "?eg":
        block = block.astype(np.promote_types(block.dtype.newbyteorder("="), np.float32))
    band, row, pixel = (stride // block.itemsize for stride in block.strides)
    uneven = any(stride < 0 or stride % block.itemsize for stride in block.strides)
    if uneven or not (pixel == 1 or (band == 1 and pixel > 0)):
        block = block.copy(order="C")
        band, row, pixel = block[0].size, block.shape[2], 1
    bands, height, width = block.shape
    span = (bands - 1) * band + (height - 1) * row + (width - 1) * pixel + 1
    if row == width * pixel:
        height, width = 1, height * width
    flat = as_strided(block, (span,), (block.itemsize,), writeable=False)
    return flat, Layout(height, width, bands, band, row, pixel)
