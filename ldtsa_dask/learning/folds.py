"""Divide labelled pixels for cross-validation, at the distances at which the map lies from them.

Part of a map lies as near to a label as the labels do to each other, and the rest in fields without any. So
there are two sets of folds. The near ones hold out single points, and the far ones whole fields of points.
Each counts by its share of the map, as in nearest neighbour distance matching.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import KDTree

from ..kernels.regions import joined, members
from ..scene.arrays import grid_of
from ..scene.grid import Grid
from .neighbourhoods import Neighbourhoods

if TYPE_CHECKING:
    from ..labels.sampling import Samples

FOLDS = 5
#: The fold of pixels that always train, because their class would otherwise vanish from a fit.
NEVER = -1
#: Points of a class share a field if they lie within this many of its usual gaps, and this many metres.
_FIELD_GAPS = 5
_FIELD_METRES = 500
_FIELD_PIXELS_WITHOUT_CRS = 64
#: A class is labelled by points if this share of its pixels lies in groups of at most this many.
_POINT_SHARE = 0.1
_POINT_PIXELS = 3
#: Places on different scenes, and library spectra, are set this far apart.
_ELSEWHERE = 1e9


@dataclass(frozen=True, eq=False)
class Folds:
    """One way to hold pixels out.

    Attributes
    ----------
    groups : what is held out whole.
    folds : each pixel's fold.
    share : of the map that lies about as far from the labels as these held-out pixels do.
    """

    groups: np.ndarray
    folds: np.ndarray
    share: float


def plan_folds(samples: Samples, index: np.ndarray, table: Neighbourhoods, seed: int) -> list[Folds]:
    """The far folds of some samples, and then the near ones. Where the two hardly differ there is one set."""
    places = _places(samples)
    groups = _with_twins(places, samples)[index]
    places = places[index]
    codes = table.codes
    fields = fields_of(places, codes, groups, table.sizes, _field_pixels(samples.grid))

    def divided(groups: np.ndarray, share: float) -> Folds:
        return Folds(groups, folds_of(codes, halved(codes, groups, places), seed), share)

    if len(np.unique(fields)) > 0.8 * len(np.unique(groups)):
        return [divided(fields, 1.0)]
    near = near_share(places[samples.on_scene[index]], samples.grid.shape)
    return [divided(fields, 1 - near), divided(groups, near)]


def fields_of(
    places: np.ndarray, codes: np.ndarray, groups: np.ndarray, sizes: np.ndarray, longest: float
) -> np.ndarray:
    """The groups, with those joined that are points of one class in what looks like one field."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    pairs = [np.column_stack([np.arange(len(codes)), first[group]])]
    for rows in members(codes).values():
        in_tiny_groups = np.count_nonzero(sizes[rows] <= _POINT_PIXELS)
        pixels = sizes[first[np.unique(group[rows])]].sum()
        are_points = in_tiny_groups > _POINT_SHARE * pixels
        if are_points and len(rows) > 1:
            tree = KDTree(places[rows])
            gap = np.median(tree.query(places[rows], [2])[0])
            pairs.append(rows[tree.query_pairs(min(_FIELD_GAPS * gap, longest), output_type="ndarray")])
    return joined(len(codes), *np.vstack(pairs).T)


def near_share(places: np.ndarray, shape: tuple[int, int]) -> float:
    """The share of a grid that lies as near to a label as the labels lie to each other."""
    if len(places) < 2:
        return 0.0
    tree = KDTree(places)
    usual = np.quantile(tree.query(places, [2])[0], 0.75)
    pixels = np.random.default_rng(0).uniform(size=(2000, 2)) * shape - 0.5
    return min(1.0, float(np.mean(tree.query(pixels)[0] <= usual)) / 0.75)


def folds_of(codes: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Each pixel's fold. Groups go whole, largest first, to the fold that holds least of their classes."""
    group_of = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((group_of.max() + 1, codes.max() + 1))
    np.add.at(counts, (group_of, codes), 1)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    held = np.zeros((FOLDS, counts.shape[1]))
    fold_of = np.zeros(len(counts), int)
    for group in shuffled[np.argsort(-shares.max(axis=1)[shuffled], kind="stable")]:
        fold_of[group] = np.lexsort((held.sum(axis=1), held @ shares[group]))[0]
        held[fold_of[group]] += shares[group]
    in_one_fold = (held > 0).sum(axis=0) < 2
    return np.where(in_one_fold[codes], NEVER, fold_of[group_of])


def halved(codes: np.ndarray, groups: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Groups in which a class's only field is cut in two, so that the class has a say in the settings."""
    pieces = 2 * np.unique(groups, return_inverse=True)[1]
    for rows in members(codes).values():
        if np.ptp(groups[rows]) == 0:
            along = max(places[rows].T, key=np.ptp)
            second_half = np.argsort(along, kind="stable")[(len(rows) + 1) // 2 :]
            pieces[rows[second_half]] += 1
    return pieces


def thinned(codes: np.ndarray, groups: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """Sorted positions of about `limit` pixels. Classes keep their shares, but small ones are spared.

    Within a class every group gets a pixel first, and then more by the root of its size.
    """
    counts = np.bincount(codes)
    least = max(limit // (4 * len(counts)), 3)
    quotas = np.maximum(np.ceil(counts * limit / len(codes)), least).astype(int)
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    _, group, sizes = np.unique(groups[shuffled], return_inverse=True, return_counts=True)
    by_group = np.argsort(group, kind="stable")
    turns = np.empty(len(codes))
    turns[by_group] = np.arange(len(codes)) - (sizes.cumsum() - sizes)[group[by_group]]
    order = shuffled[np.lexsort((turns / np.sqrt(sizes[group]), codes[shuffled]))]
    by_class = np.split(order, counts.cumsum()[:-1])
    return np.sort(np.concatenate([rows[:quota] for rows, quota in zip(by_class, quotas, strict=True)]))


def _places(samples: Samples) -> np.ndarray:
    """(n, 2) rows and columns, on which only pixels of one grid can lie near each other."""
    places = np.column_stack([samples.rows, samples.cols]).astype(float)
    for number, origin in enumerate(samples.origins, 1):
        if origin.scene is not None and samples.grid.crs and grid_of(origin.scene) == samples.grid:
            continue
        elsewhere = origin.index[~samples.on_scene[origin.index]]
        places[elsewhere, 0] += number * _ELSEWHERE
    unplaced = np.flatnonzero(samples.rows < 0)
    places[unplaced, 1] = _ELSEWHERE * np.arange(len(unplaced))
    return places


def _with_twins(places: np.ndarray, samples: Samples) -> np.ndarray:
    """The samples' groups, with those joined that are the same ground and class on several dates."""
    if len(samples.origins) < 2:
        return samples.groups
    keys = np.column_stack([places, samples.y])
    _, first, twin = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    return joined(samples.groups.max() + 1, samples.groups, samples.groups[first[twin]])[samples.groups]


def _field_pixels(grid: Grid) -> float:
    """`_FIELD_METRES` in pixels."""
    if not grid.crs:
        return _FIELD_PIXELS_WITHOUT_CRS
    metres = 111_000 if grid.crs.is_geographic else grid.crs.units_factor[1]
    return _FIELD_METRES / (metres * abs(grid.transform.determinant) ** 0.5)
