"""The alignment blocks of each sample's patch.

Each block of a patch is a weighted sum of `(a - b)(a - b)'` over pairs of its samples: a graph
Laplacian `L` between two copies of the table. `X' (L X)` costs one subtraction for each pair and one
outer product for each sample, where the definition takes an outer product for each pair.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import pairwise
from operator import add

import numpy as np
from scipy import sparse

from ..kernels.compiling import compiled
from .neighbours import Index
from .solve import Blocks, Scaling

_LARGEST_PART = 4096
_STRIP = 512
#: Entries of the patches' small matrices that exist at once.
_BATCH = 1 << 17

#: Two arrays of places in an index, and the weight of each pair.
_Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]


def parts_of(n: int) -> list[range]:
    """Equal runs of `n` samples, a task each. They depend on nothing else, so neither does the rounding."""
    count = 1 << ((n - 1) // _LARGEST_PART).bit_length()
    return [range(*ends) for ends in pairwise(n * part // count for part in range(count + 1))]


def blocks_of(
    X: np.ndarray, y: np.ndarray, scaling: Scaling, n_same: int, n_other: int, tangent_dim: int
) -> Blocks:
    """The blocks of a whole (n, bands) table with (n,) labels, computed in this thread."""
    index = Index.of(X, y, scaling)
    return reduce(add, (part_blocks(index, part, n_same, n_other, tangent_dim) for part in parts_of(len(X))))


def part_blocks(index: Index, part: range, n_same: int, n_other: int, tangent_dim: int) -> Blocks:
    """What the patches of a run of samples add to the blocks."""
    same, other = index.neighbours(part, n_same, n_other)
    return Blocks(
        _block(index, part, same, _tangent_pairs(index, part, same, tangent_dim)),
        _block(index, part, same, [_star_pairs(part, same)]),
        _block(index, part, other, [_star_pairs(part, other)]),
    )


def alignment_matrix(
    index: Index, n_same: int, n_other: int, tangent_dim: int, compactness: float, margin: float
) -> sparse.csr_array:
    """The paper's (n, n) matrix `L`, in the order of the indexed table's rows."""
    n = len(index.rows)
    same, other = index.neighbours(range(n), n_same, n_other)
    terms = [(pairs, 1.0) for pairs in _tangent_pairs(index, range(n), same, tangent_dim)]
    terms += [(_star_pairs(range(n), same), compactness), (_star_pairs(range(n), other), -margin)]
    scaled = [(index.rows[a], index.rows[b], factor * weights) for (a, b, weights), factor in terms]
    heads, tails, weights = map(np.concatenate, zip(*scaled, strict=True))
    links = sparse.csr_array((weights, (heads, tails)), shape=(n, n))
    links = links + links.T
    return sparse.csr_array(sparse.diags_array(links.sum(axis=1)) - links)


def _star_pairs(part: range, found: np.ndarray) -> _Pairs:
    """Each sample with each of its k neighbours, at weight 1 / k."""
    samples, ranks = np.nonzero(found >= 0)
    return part.start + samples, found[samples, ranks], 1 / np.bincount(samples)[samples]


def _tangent_pairs(index: Index, part: range, same: np.ndarray, tangent_dim: int) -> Iterator[_Pairs]:
    """All pairs within each patch, weighted to leave only what lies off the tangent plane."""
    counts = (same >= 0).sum(axis=1)
    for k in np.unique(counts[counts > 0]):
        samples = np.flatnonzero(counts == k)
        patches = np.column_stack([part.start + samples, same[samples, :k]])
        a, b = np.triu_indices(k + 1, 1)
        for batch in np.array_split(patches, min(len(patches), 1 + patches.size * (k + 1) // _BATCH)):
            grams = np.empty((len(batch), k + 1, k + 1))
            steps = np.empty((k + 1, len(index.metric)))
            _grams(index.table, index.metric, np.ascontiguousarray(batch), steps, grams)
            # The left singular vectors of a patch are the eigenvectors of its Gram matrix.
            values, vectors = np.linalg.eigh(grams)
            off = k + 1 - min(tangent_dim, k - 1)
            # Directions in which a patch has no extent would add only rounding noise.
            real = values[:, None, :off] > 1e-14 * (k + 1) * values[:, None, -1:]
            normals = vectors[:, :, :off] * real
            # Pairs stand for a matrix only if its rows add up to zero, which rounding can spoil.
            normals -= normals.mean(axis=1, keepdims=True)
            weights = (normals @ normals.mT)[:, a, b] / -k
            yield batch[:, a].ravel(), batch[:, b].ravel(), weights.ravel()


def _block(index: Index, part: range, found: np.ndarray, batches: Iterable[_Pairs]) -> np.ndarray:
    """`X' L X / n` for pairs among a run of samples and their neighbours, touching no other sample."""
    table = index.table
    scaling = index.scaling
    used = np.zeros(len(table), bool)
    used[part.start : part.stop] = used[found[found >= 0]] = True
    places = np.flatnonzero(used)
    slots = np.cumsum(used) - 1
    pulls = np.zeros((len(places), table.shape[1]))
    for heads, tails, weights in batches:
        _pull(table, heads, tails, weights, slots, pulls)
    mean = scaling.mean[scaling.usable]
    total = np.zeros((len(mean), len(mean)))
    # Workers give freed memory back at once, so a fresh array for each strip would cost page faults.
    strip = np.empty((_STRIP, len(mean)))
    product = np.empty_like(total)
    for start in range(0, len(places), _STRIP):
        some = places[start : start + _STRIP]
        _centre(table, some, mean, strip)
        total += np.matmul(strip[: len(some)].T, pulls[start : start + _STRIP], out=product)
    return (total + total.T) * np.outer(scaling.weights, scaling.weights / (2 * len(table)))


@partial(compiled, fastmath={"reassoc", "contract"})
def _grams(
    table: np.ndarray, metric: np.ndarray, patches: np.ndarray, steps: np.ndarray, grams: np.ndarray
) -> None:
    """The Gram matrix of each centred patch. `steps` (patch size, bands) is scratch space."""
    size, bands = steps.shape
    for n in range(len(patches)):
        # Measured from the patch's own sample, a repeated spectrum is exactly zero.
        for band in range(bands):
            steps[0, band] = 0.0
        for a in range(1, size):
            own = patches[n, 0]
            other = patches[n, a]
            for band in range(bands):
                step = (np.float64(table[other, band]) - np.float64(table[own, band])) * metric[band]
                steps[a, band] = step
                steps[0, band] -= step / size
        for a in range(1, size):
            for band in range(bands):
                steps[a, band] += steps[0, band]
        for a in range(size):
            for b in range(a + 1):
                total = 0.0
                for band in range(bands):
                    total += steps[a, band] * steps[b, band]
                grams[n, a, b] = grams[n, b, a] = total


@compiled
def _centre(table: np.ndarray, places: np.ndarray, mean: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(places)):
        place = places[n]
        for band in range(len(mean)):
            out[n, band] = table[place, band] - mean[band]


@compiled
def _pull(
    table: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    weights: np.ndarray,
    slots: np.ndarray,
    pulls: np.ndarray,
) -> None:
    """Add `L X` to `pulls`, where `slots` gives each sample's row."""
    for n in range(len(weights)):
        a = heads[n]
        b = tails[n]
        weight = weights[n]
        for row, signed in ((slots[a], weight), (slots[b], -weight)):
            for band in range(table.shape[1]):
                pulls[row, band] += signed * (np.float64(table[a, band]) - np.float64(table[b, band]))
