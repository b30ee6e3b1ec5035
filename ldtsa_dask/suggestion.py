"""Where to label next: places that are uncertain or novel, unlike each other, and spread out."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from .accuracy.reference import as_points
from .classifier import SceneClassifier
from .errors import LdtsaError
from .kernels.regions import rank
from .kernels.threads import single_threaded
from .labels import Labels, open_labels
from .labels.layers import as_layer
from .labels.pixels import Pixels, seed_of
from .labels.placing.positions import centres_in
from .labels.reading.opening import VECTORS
from .labels.sampling.positions import decode_training
from .labels.summary import Summary
from .learning.levels import FIELD_LEVEL
from .parallel.gather import each_tile
from .scene.arrays import grid_of
from .scene.grid import Grid, Window

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

MOST_SUGGESTIONS = 2000
#: Places are chosen among this many pixels each, and at least this many in all.
_POOL_EACH = 20
_LEAST_POOL = 4000
#: Unknown pixels may be a missing class, or cloud that no one wants to label. They get at most this share.
_UNKNOWN_SHARE = 0.2
#: A pixel that the model is sure of still has this chance to join the pool, and this worth.
_LEAST_CHANCE = 0.01
_LEAST_WORTH = 1e-8
#: With wide context, a model can be sure of a whole field and wrong. So this share of the places
#: goes to the ground farthest from any label, up to this quantile of that distance.
_EXPLORED_SHARE = 0.35
_FARTHEST = 0.98


def suggest(model: SceneClassifier, scene: Any, n: int = 50, within: Any = None) -> GeoDataFrame:
    """The pixels of a scene whose labels would teach a model most, none of which it was trained on.

    The scene is mapped once, tile by tile, in bounded memory. Any chunking gives the same places.

    Parameters
    ----------
    scene : whatever `open_scene` takes or gives
    n : int
        The number of places, up to 2,000.
    within : polygons, bounds or raster, optional
        Where labels can be had: polygons as for `aoi`, or a path or array whose non-zero pixels count.

    Returns
    -------
    GeoDataFrame
        Pixel centres, most useful first, with an empty column `class` to fill in, `mapped` and
        `mapped_code` (the model's class), `row` and `col`. Once filled in, it is one more source of labels.

    Examples
    --------
    >>> ramp = np.linspace(1, 2, 40) + np.random.default_rng(0).normal(0, 0.01, (3, 20, 40))
    >>> scene = xr.DataArray(ramp, dims=("band", "y", "x"))
    >>> labels = np.zeros((20, 40), int)
    >>> labels[::3, :12:3], labels[::3, -12::3] = 1, 2
    >>> places = suggest(SceneClassifier(context=0).fit(scene, labels), scene, 4)
    >>> bool(places["col"].between(10, 28).all()), places["class"].tolist()
    (True, [None, None, None, None])
    """
    if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= MOST_SUGGESTIONS:
        raise LdtsaError(f"n is {n!r}; expected a whole number from 1 to {MOST_SUGGESTIONS:,}.")
    results = model.apply(scene, ["probabilities", "classes"])
    probabilities = results["probabilities"]
    grid = grid_of(probabilities)
    seed = seed_of(model.random_state)
    draw = _Draw(max(_LEAST_POOL, _POOL_EACH * n), seed)
    if within is None:
        parts = each_tile("Looking for places", probabilities, draw)
    else:
        parts = _as_labels(within).overlay("Looking for places", probabilities, draw)
    pool = _Pool.none(len(model.classes_))
    for part in parts:
        pool = draw.best([pool, part])

    gaps = _gaps_to_training(pool, grid, results["classes"].attrs["training_pixels"])
    if np.count_nonzero(gaps) < n:
        raise LdtsaError(
            f"Only {np.count_nonzero(gaps):,} pixels have data and no label yet, too few for {n:,} places. "
            "Ask for fewer, or widen `within`."
        )
    # Where labels leave too little room, the places farthest from them are the likeliest to have none.
    unlabelled = gaps >= min(_least_gap(model.summary_), np.sort(gaps)[-n])
    counts = _stands_for(pool, draw.size)[unlabelled]
    gaps = np.minimum(gaps[unlabelled], max(grid.shape))
    pool = pool.take(unlabelled)
    worth = _worth(pool, counts, gaps, explore=model.settings_["context"] >= FIELD_LEVEL)
    chosen = pool.take(_spread_out(pool, worth, counts, int(n), seed))
    legend = model.legend_.with_unknown()
    codes = np.where(chosen.unknown, legend.unknown, model.classes_[chosen.probabilities.argmax(axis=1)])
    return as_points(Pixels(chosen.rows, chosen.cols, codes, np.zeros_like(codes)), grid, legend)


class _Pool(NamedTuple):
    """Pixels that may be suggested. `priorities` are their chances, each over a uniform random number."""

    rows: np.ndarray
    cols: np.ndarray
    probabilities: np.ndarray
    priorities: np.ndarray

    @classmethod
    def none(cls, classes: int) -> _Pool:
        return cls(np.empty(0, int), np.empty(0, int), np.empty((0, classes), np.float32), np.empty(0))

    @property
    def unknown(self) -> np.ndarray:
        return self.probabilities.max(axis=1) == 0

    def take(self, index: np.ndarray) -> _Pool:
        return _Pool(*(column[index] for column in self))


@dataclass(frozen=True)
class _Draw:
    """Priority sampling: the `size` known pixels of highest priority, and as many unknown ones."""

    size: int
    seed: int

    def __call__(self, block: np.ndarray, window: Window, allowed: Pixels | None = None, *_: int) -> _Pool:
        if allowed is not None and not allowed.size:
            return _Pool.none(len(block))
        chances, top = _uncertainty(block)
        chances += _LEAST_CHANCE
        # A number for each row and each column gives one for each pixel, whatever tile it lies in.
        down = rank(np.arange(window.top, window.bottom), np.zeros(1, int), self.seed)
        across = rank(np.zeros(1, int), np.arange(window.left, window.right), self.seed + 1)
        priorities = chances / ((down[:, None] ^ across) * 2.0**-64 + 2.0**-64)
        eligible = ~np.isnan(top)
        if allowed is not None:
            inside = np.zeros(window.shape, bool)
            inside[allowed.rows - window.top, allowed.cols - window.left] = True
            eligible &= inside
        chosen = self._highest(
            priorities.ravel(), (eligible & (top > 0)).ravel(), (eligible & (top == 0)).ravel()
        )
        rows, cols = np.divmod(chosen, window.shape[1])
        return _Pool(rows + window.top, cols + window.left, block[:, rows, cols].T, priorities[rows, cols])

    def best(self, pools: Iterable[_Pool]) -> _Pool:
        """The best of several pools, in an order that does not depend on theirs."""
        pool = _Pool(*map(np.concatenate, zip(*pools, strict=True)))
        pool = pool.take(self._highest(pool.priorities, ~pool.unknown, pool.unknown))
        return pool.take(np.argsort(pool.priorities))

    def _highest(self, priorities: np.ndarray, *kinds: np.ndarray) -> np.ndarray:
        chosen = []
        for kind in kinds:
            places = np.flatnonzero(kind)
            if len(places) > self.size:
                places = places[np.argpartition(priorities[places], -self.size)[-self.size :]]
            chosen.append(places)
        return np.concatenate(chosen)


def _uncertainty(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (class, ...) probabilities: the cube of 1 less the margin of the likeliest two, and the highest.

    Calibration flattens the probabilities of novel pixels, and those of unknown ones are 0, so both count.
    """
    top = probabilities[0].copy()
    second = np.zeros_like(top)
    for layer in probabilities[1:]:
        np.maximum(second, np.minimum(top, layer), out=second)
        np.maximum(top, layer, out=top)
    doubt = 1 - top + second
    return doubt * doubt * doubt, top


def _stands_for(pool: _Pool, size: int) -> np.ndarray:
    """How many pixels of the scene each one of the pool stands for."""
    counts = np.ones(len(pool.rows))
    chances = _uncertainty(pool.probabilities.T)[0] + _LEAST_CHANCE
    for kind in (pool.unknown, ~pool.unknown):
        if kind.sum() == size:  # then others were left out, whose priority is under the lowest here
            counts[kind] = np.maximum(1, pool.priorities[kind].min() / chances[kind])
    return counts


def _worth(pool: _Pool, counts: np.ndarray, gaps: np.ndarray, explore: bool) -> np.ndarray:
    """What a label at each pixel is worth: more where the model is unsure, and far from other labels."""
    worth = (_uncertainty(pool.probabilities.T)[0] + _LEAST_WORTH) * np.sqrt(gaps)
    if explore:
        # The cap spreads these places over all of a large void, and not just its far corner.
        cap = np.quantile(gaps, _FARTHEST, weights=counts, method="inverted_cdf")
        remoteness = np.minimum(gaps / cap, 1) ** 8
        worth += remoteness * _as_share(_EXPLORED_SHARE, remoteness @ counts, worth @ counts)
    unknown = pool.unknown
    if unknown.any() and not unknown.all():
        weights = worth * counts
        worth[unknown] *= min(1, _as_share(_UNKNOWN_SHARE, weights[unknown].sum(), weights[~unknown].sum()))
    return worth


def _as_share(share: float, part: float, rest: float) -> float:
    """The factor that makes `part` a given share of itself and the `rest`."""
    return share / (1 - share) * rest / part


def _spread_out(pool: _Pool, worth: np.ndarray, counts: np.ndarray, n: int, seed: int) -> np.ndarray:
    """A worthwhile pixel near each of `n` weighted means of probabilities and place, heaviest first."""
    from sklearn.cluster import KMeans

    weights = worth * counts
    parts = [np.sqrt(pool.probabilities, dtype=np.float64), np.column_stack([pool.rows, pool.cols])]
    features = np.hstack(
        [(part - part.mean(axis=0)) / (np.sqrt(part.var(axis=0).sum()) or 1) for part in parts]
    )
    with single_threaded():
        means = KMeans(n, n_init=1, random_state=seed % 2**32).fit(features, sample_weight=weights)
    masses = np.bincount(means.labels_, weights, n)
    own_distances = ((features - means.cluster_centers_[means.labels_]) ** 2).sum(axis=1)
    spreads = np.bincount(means.labels_, weights * own_distances, n) / np.where(masses, masses, 1)
    taken: list[int] = []
    for cluster in np.argsort(-masses, kind="stable"):
        distances = ((features - means.cluster_centers_[cluster]) ** 2).sum(axis=1)
        # Within a cluster's own spread, worth counts for more than nearness to its middle.
        costs = (distances + spreads[cluster]) / np.sqrt(worth)
        costs[taken] = np.inf
        taken.append(int(costs.argmin()))
    return np.array(taken)


def _gaps_to_training(pool: _Pool, grid: Grid, training_pixels: str) -> np.ndarray:
    """How far each pixel of the pool lies from the model's training pixels, in pixels of their grid."""
    known = decode_training(training_pixels)
    gaps = np.full(len(pool.rows), np.inf)
    if (known.grid.crs is None) == (grid.crs is None):
        inside, rows, cols = centres_in(pool.rows, pool.cols, grid, known.grid, known.grid.window)
        tree = KDTree(np.column_stack([known.rows, known.cols]))
        gaps[inside] = tree.query(np.column_stack([rows, cols]))[0]
    return gaps


def _least_gap(summary: Summary) -> float:
    """A pixel nearer than this to a training pixel counts as labelled.

    A model knows only the pixels that `max_per_class` left. They lie evenly over a class's labels, so three
    times their spacing covers the others.
    """
    thinning = [summary.found[name] / summary.used[name] for name in summary.capped]
    return 3 * max(thinning) ** 0.5 if thinning else 1.0


def _as_labels(within: Any) -> Labels:
    """An area as labels of one class, which can be laid over any grid."""
    is_path = isinstance(within, str | os.PathLike)
    is_raster_file = is_path and PurePosixPath(within).suffix.lower() not in VECTORS
    if is_raster_file or isinstance(within, xr.DataArray | np.ndarray):
        array, nodata, _ = as_layer(within)
        allowed = (array != 0) & (array != nodata) & array.notnull()
        return open_labels(allowed.astype(np.uint8).drop_attrs(deep=False))
    import geopandas as gpd

    from .io.mosaic.area import open_area

    area = open_area(within)
    crs = area.crs.to_wkt() if area.crs else None
    return open_labels(gpd.GeoDataFrame({"class": [1]}, geometry=[area.shape], crs=crs), column="class")
