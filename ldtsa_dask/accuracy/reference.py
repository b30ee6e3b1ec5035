"""Draw the stratified random sample of a map that error-adjusted areas need."""

from __future__ import annotations

from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from ..errors import LdtsaError
from ..kernels.regions import members, rank
from ..labels.layers import LayerLike, as_layer, has_class
from ..labels.pixels import Pixels, Pool, Quota, seed_of
from ..parallel.gather import each_tile
from ..scene.arrays import grid_of
from ..scene.grid import Grid, Window
from ..scene.legend import Legend
from .extents import indexed, map_legend, nodata_code

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

#: Olofsson et al. (2014) advise 50 to 100 points for a rare class.
_USUAL_MINIMUM = 50
#: A stratum's variance needs two points.
_LEAST = 2
#: Far more than anyone can label, and few enough to hold for each of many classes.
MOST_POINTS = 100_000


def reference_sample(
    classes: LayerLike, n: int = 500, *, minimum: int | None = None, random_state: int | None = 0
) -> GeoDataFrame:
    """Random pixels of a map to label, stratified by its classes, for `assess(probability_sample=True)`.

    Each class gets points in proportion to its pixels, but at least `minimum`. Unknown is a stratum too.
    The map is read, or computed, once and tile by tile, and any chunking gives the same points.

    Parameters
    ----------
    classes : DataArray or array of shape (y, x), Dataset with "classes", or path
    n : int
        The number of points.
    minimum : int, optional
        The points for a rare class, or all its pixels if it has fewer. By default 50, or less so that the
        minimums take at most half of `n`.
    random_state : int or None

    Returns
    -------
    GeoDataFrame
        Pixel centres in random order, with an empty column `class` to fill in with the true class,
        `mapped` and `mapped_code` (the map's class), `row` and `col`. It has the map's CRS, if any.

    Examples
    --------
    >>> classes = np.ones((100, 100), "uint8")
    >>> classes[:2] = 2
    >>> points = reference_sample(classes, 40)
    >>> points["mapped"].value_counts().to_dict()
    {'1': 30, '2': 10}
    """
    _require_count("n", n, 1)
    if minimum is not None:
        _require_count("minimum", minimum, 0)
    layer = as_layer(classes)
    quota = Quota(int(n), _own_seed(random_state))
    pool = Pool(quota)
    for part in each_tile("Drawing points", layer.array, partial(_candidates, nodata_code(layer), quota)):
        pool.merge(part)

    codes = sorted(pool.found)
    sizes = _allocation(np.array([pool.found[code] for code in codes]), int(n), minimum)
    candidates = pool.pixels()
    ranks = rank(candidates.rows, candidates.cols, quota.seed)
    strata = members(candidates.codes)
    chosen = []
    for code, size in zip(codes, sizes, strict=True):
        stratum = strata[code]
        chosen.append(stratum[np.argsort(ranks[stratum])[:size]])
    # In random order, so that the first rows, if only they get labelled, are a stratified sample too.
    order = np.random.default_rng(quota.seed).permutation(np.concatenate(chosen))
    return as_points(candidates.take(order), grid_of(layer.array), map_legend(layer, codes))


def _own_seed(random_state: int | None) -> int:
    """Training pixels are drawn in the same kind of order. With their seed, this would draw those first."""
    return int(np.random.SeedSequence(seed_of(random_state)).spawn(1)[0].generate_state(1, np.uint64)[0])


def _require_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= MOST_POINTS:
        raise LdtsaError(f"{name} is {value!r}; expected a whole number from {least} to {MOST_POINTS:,}.")


def _candidates(nodata: float | None, quota: Quota, block: np.ndarray, window: Window) -> Pool:
    """A tile's pixels of each class, counted, and those of them that come first in the seeded order."""
    assert quota.most is not None
    valid = has_class(block[0], nodata)
    codes, index = indexed(block[0][valid])
    counts = np.bincount(index, minlength=len(codes))
    pool = Pool(quota)
    pool.count({int(codes[at]): int(counts[at]) for at in np.flatnonzero(counts)})
    rows, cols = np.nonzero(valid)
    rows += window.top
    cols += window.left
    # Ranks are uniform, so a threshold spares sorting the tile. It lets too few pass once in 10**15 tiles.
    wanted = quota.most + 8 * np.sqrt(quota.most) + 40
    thresholds = wanted / np.maximum(counts, 1) * 2.0**64
    passed = rank(rows, cols, quota.seed) <= thresholds[index]
    found = codes[index[passed]].astype(np.int64)
    pool.add(Pixels(rows[passed], cols[passed], found, np.zeros_like(found)), weight=0)  # already counted
    pool.pixels()  # so that only those that are kept travel
    return pool


def _allocation(pixels: np.ndarray, n: int, minimum: int | None) -> np.ndarray:
    """Points for each stratum that add up to `n`: in proportion to its pixels, but at least `minimum`."""
    if n > pixels.sum():
        raise LdtsaError(f"The map has {pixels.sum():,.0f} pixels with a class, too few for {n:,} points.")
    if minimum is None:
        minimum = int(np.clip(n // (2 * len(pixels)), _LEAST, _USUAL_MINIMUM))
    least = np.minimum(pixels, minimum)
    if least.sum() > n:
        raise LdtsaError(
            f"The map's {len(pixels):,} classes need {least.sum():,} points for {minimum} each, but n is "
            f"{n:,}. Raise n, or lower minimum."
        )
    # Raising one class to its minimum leaves less for the others, which may take another below its own.
    raised = np.zeros(len(pixels), bool)
    while True:
        rate = (n - least[raised].sum()) / max(pixels[~raised].sum(), 1)
        exact = np.where(raised, least, rate * pixels)
        if not (exact < least).any():
            break
        raised |= exact < least
    sizes = np.floor(exact).astype(int)
    largest_remainders = np.argsort(sizes - exact, kind="stable")
    sizes[largest_remainders[: n - sizes.sum()]] += 1
    return sizes


def as_points(pixels: Pixels, grid: Grid, legend: Legend) -> GeoDataFrame:
    import geopandas as gpd
    import pandas as pd

    name_of = legend.name_of
    columns = {
        "class": pd.Series([None] * pixels.size, dtype=object),
        "mapped": [name_of[code] for code in pixels.codes.tolist()],
        "mapped_code": pixels.codes,
        "row": pixels.rows,
        "col": pixels.cols,
    }
    centres = gpd.points_from_xy(*grid.to_map(pixels.rows + 0.5, pixels.cols + 0.5))
    return gpd.GeoDataFrame(columns, geometry=centres, crs=grid.crs.to_wkt() if grid.crs else None)
