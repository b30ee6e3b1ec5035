"""Put projections, an ensemble and a novelty measure in the form that the compiled pass takes, and run it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..kernels import buffers, strips
from ..kernels.matrices import ROWS, packed
from ..kernels.scoring import Landmarks, Prototypes, Rule, Trees
from ..kernels.simd import TABLE
from ..kernels.strips import Layout, Reading, Results, Scoring
from ..scene.bands import Bands, fill_values
from .ensemble import Ensemble, Forest, LandmarkClassifier, Member
from .novelty import Novelty
from .projection import Projection

#: The kernel has room for this many landmark classifiers, so that it is compiled once for all ensembles.
_SLOTS = 4
_NO_MATRIX = packed(np.empty((0, 0)))
_NO_SPLITS = np.empty((0, 0), np.float32)
_NO_TREES = Trees(np.empty((0, 0), np.intp), _NO_SPLITS, _NO_SPLITS, np.empty((0, 0, 0), np.float32))


class Kernel:
    """Masks, projects and classifies (band, y, x) tiles in one pass.

    Parameters
    ----------
    bands : all of the tile's bands; None for a tile of features, whose only nodata is NaN.
    positions : which of them the projections take, in order.
    centre : a typical spectrum, subtracted first so that float32 keeps its precision.
    shown : projections whose results are returned, stacked, as "projected".
    rule : how probabilities are calibrated, and which pixels are unknown. By default they stay as they are.
    """

    def __init__(
        self,
        bands: Bands | None,
        positions: np.ndarray,
        centre: np.ndarray,
        shown: Sequence[Projection] = (),
        ensemble: Ensemble | None = None,
        novelty: Novelty | None = None,
        rule: Rule | None = None,
    ) -> None:
        members = ensemble.members if ensemble else ()
        hidden = [member.features for member in members]
        first_rows = np.cumsum([0, *map(len, hidden)]).tolist()
        if novelty:
            hidden.append(novelty.features)
        self.first_shown = sum(map(len, hidden))
        self.shown_depth = sum(map(len, shown))
        self.detects_fill = bands is not None
        self.used = bands.take(positions) if bands else Bands.of(len(positions))
        units = novelty.units if novelty else np.zeros(len(positions))
        self.reading = _reading(self.used, positions, centre, units, [*hidden, *shown])
        classes = members[0].classifier.classes if members else 0
        rule = rule if rule and members else Rule(classes, 0.0, 0.0, np.inf)
        self.scoring = _scoring(members, first_rows, novelty, rule)

    @classmethod
    def of_features(cls, depth: int, **parts: Any) -> Kernel:
        """A kernel for tiles that hold centred features, and not stored values."""
        return cls(None, np.arange(depth), np.zeros(depth), **parts)

    def __call__(self, block: np.ndarray, wanted: Collection[str] = ()) -> dict[str, Any]:
        """Float32 (layer, y, x) results, NaN for nodata, and "fills", the pixels of undeclared fill.

        They are "projected", and those wanted of "probabilities", "confidence", "novelty" and "best": the
        likeliest class's position, the number of classes for nodata, or one more for unknown.
        """
        reading = self.reading
        if self.detects_fill:
            reading = reading._replace(undeclared=_undeclared(self.used, block.dtype))
        shape = block.shape[1:]
        out = _results(shape, wanted, self.scoring.rule.classes, self.shown_depth, self.first_shown)
        data, layout = _flattened(block)
        fills = strips.sweep(data, layout, reading, self.scoring, out)
        return _layers(out, shape) | {"fills": fills}


def conclude(
    probabilities: np.ndarray, novelty: np.ndarray, rule: Rule, wanted: Collection[str]
) -> dict[str, np.ndarray]:
    """What a kernel would give, for (class, y, x) probabilities and (y, x) novelty that are NaN on nodata."""
    flat = np.ascontiguousarray(probabilities, np.float32).reshape(len(probabilities), -1)
    out = _results(novelty.shape, wanted, rule.classes, 0, 0)
    strips.conclude(flat, np.ascontiguousarray(novelty, np.float32).ravel(), rule, out)
    return _layers(out, novelty.shape)


def _results(
    shape: tuple[int, ...], wanted: Collection[str], classes: int, shown: int, first: int
) -> Results:
    pixels = shape[0] * shape[1]
    arrays = {"projected": buffers.empty((shown, pixels), np.float32)}
    for name, depth in {"best": 1, "confidence": 1, "novelty": 1, "probabilities": classes}.items():
        arrays[name] = buffers.empty((depth if name in wanted else 0, pixels), np.float32)
    return Results(first_row=first, **arrays)


def _layers(results: Results, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    arrays = results._asdict()
    del arrays["first_row"]
    return {name: array.reshape(-1, *shape) for name, array in arrays.items() if len(array)}


def _reading(
    used: Bands, positions: np.ndarray, centre: np.ndarray, units: np.ndarray, projections: list[Projection]
) -> Reading:
    matrix = np.vstack([np.empty((0, len(centre))), *(projection.matrix for projection in projections)])
    bias = np.concatenate([*(projection.transform(centre) for projection in projections), np.zeros(ROWS)])
    with np.errstate(over="ignore"):
        fill = np.where(used.zero_fill, np.nan, used.nodata).astype(np.float32)
    # Scale and offset fold into the projection, so values stay as stored until they are in cache.
    return Reading(
        bands=np.array(positions, np.intp),
        fill=fill,
        centre=((centre - used.offset) / used.scale).astype(np.float32),
        units=(units * used.scale).astype(np.float32),
        zero_fill=used.zero_fill,
        undeclared=np.empty(0, np.float32),
        projection=packed(matrix * used.scale),
        bias=bias.astype(np.float32),
    )


def _undeclared(used: Bands, dtype: np.dtype) -> np.ndarray:
    """The fill-like values of a dtype that the bands do not declare."""
    values = fill_values(dtype.newbyteorder("="))
    declared = used.filled(np.tile(values, (len(used), 1))).all(axis=0)
    with np.errstate(over="ignore"):
        return values[~declared].astype(np.float32)


def _scoring(
    members: Sequence[Member], first_rows: list[int], novelty: Novelty | None, rule: Rule
) -> Scoring:
    landmarks = []
    trees = _NO_TREES
    for member, first in zip(members, first_rows, strict=False):
        if isinstance(member.classifier, Forest):
            trees = _trees(member.classifier, member.weight, first)
        else:
            landmarks.append(_landmarks(member.classifier, member.weight, first))
    prototypes = _prototypes(novelty, first_rows[-1])
    needs = [prototypes.depth + 3 + len(prototypes.distances.values) * ROWS]
    for each in landmarks:
        needs.append((len(each.exponents.values) + len(each.scoring.values)) * ROWS + each.depth + 2)
    landmarks += [Landmarks(0.0, 0, 0, _NO_MATRIX, _NO_MATRIX)] * (_SLOTS - len(landmarks))
    return Scoring(tuple(landmarks), trees, prototypes, rule, max(needs))


def _landmarks(classifier: LandmarkClassifier, weight: float, first: int) -> Landmarks:
    count, depth = classifier.landmarks.shape
    squares = (classifier.landmarks**2).sum(axis=1, keepdims=True)
    exponents = classifier.gamma * np.hstack([2 * classifier.landmarks, -squares, -np.ones((count, 1))])
    # Packing adds landmarks up to a whole block of rows, and these get no weight.
    scoring = np.insert(classifier.weights, [count] * (-count % ROWS), 0, axis=0).T
    return Landmarks(float(weight), first, depth, packed(exponents / np.log(2)), packed(scoring / np.log(2)))


def _trees(forest: Forest, weight: float, first: int) -> Trees:
    trees, splits = forest.rows.shape
    each = np.arange(trees)
    # A split puts its new leaf just right of the one that it divides. Leaves that no split made come last.
    places = np.zeros((trees, TABLE), np.intp)
    for split in range(splits):
        parents = forest.leaves[:, split]
        new = np.where(parents < 0, split + 1, places[each, parents] + 1)
        places[places >= new[:, None]] += 1
        places[:, split + 1] = new
    to_the_left = (1 << places[:, 1:]) - (1 << places[each[:, None], forest.leaves])
    shares = np.take_along_axis(forest.shares, places.argsort(axis=1)[:, None], axis=2)
    return Trees(
        rows=np.array(forest.rows + first, np.intp, order="C"),
        thresholds=np.array(forest.thresholds, np.float32, order="C"),
        ruled_out=np.array(np.where(forest.leaves < 0, 0, to_the_left), np.int32, order="C").view(np.float32),
        shares=np.array(shares * weight / trees, np.float32, order="C"),
    )


def _prototypes(novelty: Novelty | None, first: int) -> Prototypes:
    if novelty is None:
        return Prototypes(0, 0, 0, _NO_MATRIX)
    matrix = novelty.distance_matrix()
    # Repeats fill the last block, where rows of zeros would put every pixel at distance 0.
    matrix = np.pad(matrix, ((0, -len(matrix) % ROWS), (0, 0)), "edge")
    return Prototypes(first, len(novelty.features), novelty.explained, packed(matrix))


def _flattened(block: np.ndarray) -> tuple[np.ndarray, Layout]:
    """The memory behind a tile as a flat array, without a copy if it is band-first, band-last or by line."""
    if not block.dtype.isnative or block.dtype.char in "?eg":
        block = block.astype(np.promote_types(block.dtype.newbyteorder("="), np.float32))
    bands, height, width = block.shape
    band_step, row_step, pixel_step = (stride // block.itemsize for stride in block.strides)
    uneven = any(stride < 0 or stride % block.itemsize for stride in block.strides)
    band_last = band_step == 1 and pixel_step > 0
    if uneven or not (pixel_step == 1 or band_last):
        block = block.copy(order="C")
        band_step = height * width
        row_step = width
        pixel_step = 1
    span = (bands - 1) * band_step + (height - 1) * row_step + (width - 1) * pixel_step + 1
    if row_step == width * pixel_step:
        width *= height
        height = 1
    flat = as_strided(block, (span,), (block.itemsize,), writeable=False)
    return flat, Layout(height, width, bands, band_step, row_step, pixel_step)
