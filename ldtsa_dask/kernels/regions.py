"""Which labelled places belong together, and a random order of pixels that no chunking can change."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

#: Points cluster if their usual gap is under this share of an even spacing. Random points give 0.47.
_CLUSTERED = 0.2


def rank(rows: np.ndarray, cols: np.ndarray, seed: int) -> np.ndarray:
    """A seeded uint64 for each pixel. Every step can be undone, so no two pixels tie."""
    bits = rows.astype(np.uint64) << np.uint64(32) | cols.astype(np.uint64)
    bits += np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's finaliser
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ bits >> np.uint64(31)


def members(codes: np.ndarray) -> dict[int, np.ndarray]:
    """The positions, in rising order, at which each code occurs."""
    order = np.argsort(codes, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    return {int(codes[part[0]]): part for part in parts if len(part)}


def joined(count: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each of `count` items, the first item that a chain of (left, right) pairs ties it to."""
    links = coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
    component = connected_components(links, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]


def regions(rows: np.ndarray, cols: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each pixel, the position of the first pixel of its 8-connected region of one code.

    Pixels must be distinct and in (row, column) order. The work goes by runs along rows, so it follows
    the number of pixels and not the extent that they span.
    """
    if not len(rows):
        return np.empty(0, np.int64)
    line = int(cols.max()) + 3
    keys = rows * line + cols
    starts = np.flatnonzero(np.r_[True, (np.diff(keys) != 1) | (codes[1:] != codes[:-1])])
    lengths = np.diff(starts, append=len(keys))
    first = keys[starts]
    last = first + lengths - 1
    # The runs of the next row that each run touches, corners included, are consecutive.
    low = np.searchsorted(last, first + line - 1)
    counts = np.searchsorted(first, last + line + 1, "right") - low
    upper = np.repeat(np.arange(len(starts)), counts)
    lower = np.arange(len(upper)) + np.repeat(low - (np.cumsum(counts) - counts), counts)
    alike = codes[starts[upper]] == codes[starts[lower]]
    return np.repeat(starts[joined(len(starts), upper[alike], lower[alike])], lengths)


def touching(xs: np.ndarray, ys: np.ndarray, codes: np.ndarray, side: float) -> np.ndarray:
    """For each point, the first point of its class in the same run of touching square blocks of `side`."""
    rows = (np.floor(ys / side) - np.floor(ys.min() / side)).astype(np.int64)
    cols = (np.floor(xs / side) - np.floor(xs.min() / side)).astype(np.int64)
    # Each class gets rows of its own, since points of several classes may share a block.
    rows += np.unique(codes, return_inverse=True)[1] * (rows.max() + 2)
    order = np.lexsort((cols, rows))
    new = np.r_[True, (np.diff(rows[order]) != 0) | (np.diff(cols[order]) != 0)]
    blocks = order[new]
    leaders = blocks[regions(rows[blocks], cols[blocks], codes[blocks])]
    return joined(len(xs), order, leaders[np.cumsum(new) - 1])


def clusters(xs: np.ndarray, ys: np.ndarray, codes: np.ndarray, reach: float = np.inf) -> np.ndarray:
    """For each point, the first point of its class and cluster. Scattered points each stand alone.

    No link between two points of a cluster is longer than `reach`.
    """
    places, gaps = _gaps(xs, ys)
    # Quantiles, so that one stray point does not make all the others look like a cluster.
    ends = np.quantile(places, [0.02, 0.98], axis=0, method="nearest")
    width, height = ends[1] - ends[0]
    even = max(np.sqrt(width * height / len(places)), max(width, height) / len(places))
    if np.median(gaps) < _CLUSTERED * even:
        return touching(xs, ys, codes, min(even / 2, reach / np.sqrt(8)))
    order = np.lexsort((codes, xs, ys))
    same = np.flatnonzero(~np.diff(np.c_[xs, ys, codes][order], axis=0).any(axis=1))
    return joined(len(xs), order[same], order[same + 1])


def lattice_step(xs: np.ndarray, ys: np.ndarray) -> float | None:
    """The spacing of points that mostly sit side by side on a lattice, as exported pixel centres do."""
    gaps = _gaps(xs, ys)[1]
    step = float(np.median(gaps))
    return step if len(gaps) > 3 and step < 1.01 * gaps.min() else None


def _gaps(xs: np.ndarray, ys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct places, and the distance from each to the nearest other."""
    from scipy.spatial import KDTree

    distinct = np.unique(xs + 1j * ys)
    places = np.c_[distinct.real, distinct.imag]
    return places, KDTree(places, balanced_tree=False).query(places, k=[2])[0][:, 0]
