"""From alignment blocks to a linear projection: one eigenproblem of the size of the bands.

A fit has three steps, so that a search over settings can repeat only the last::

    scaling = Scaling.of(X)
    blocks = alignment.blocks_of(X, y, scaling, n_same=8, n_other=16, tangent_dim=2)
    components, eigenvalues = solve(blocks, scaling, n_components=20, compactness=0.1, shrinkage=0.1)
    reduced = (X - scaling.mean) @ components.T
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..errors import LdtsaError, listing

_EPS = np.finfo(np.float64).eps
_ROWS = 512


@dataclass(frozen=True)
class Scaling:
    """How bands are standardised.

    Attributes
    ----------
    mean : (bands,) mean of the training samples.
    usable : (bands,) whether each band varies among them.
    weights : (usable bands,) the factor of each usable band: one over its standard deviation, or one.
    """

    mean: np.ndarray
    usable: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, standardize: bool = True) -> Scaling:
        """Measure a (samples, bands) table, without copying it."""
        # From the first sample, a constant band's differences are exactly zero, and no offset costs digits.
        origin = X[0].astype(np.float64)
        sums, squares = np.zeros((2, X.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(X), _ROWS):
                steps = X[start : start + _ROWS] - origin
                sums += steps.sum(axis=0)
                squares += np.einsum("ij,ij->j", steps, steps)
        if not np.isfinite(squares).all():
            raise LdtsaError(
                "X holds NaN, infinity or values too large to square, in columns "
                f"{listing(np.flatnonzero(~np.isfinite(squares)))}. Leave out those samples or bands."
            )
        mean = origin + sums / len(X)
        deviation = np.sqrt(np.maximum(squares / len(X) - (sums / len(X)) ** 2, 0))
        # Standardising would blow a constant band's rounding noise up to the size of a signal.
        usable = deviation > 16 * _EPS * np.abs(mean)
        if not usable.any():
            raise LdtsaError(f"All {len(X)} samples have the same spectrum; at least one band must vary.")
        return cls(mean, usable, 1 / deviation[usable] if standardize else np.ones(usable.sum()))


@dataclass(frozen=True)
class Blocks:
    """The three (usable bands, usable bands) alignment blocks, in standardised units.

    Each is a sum over some patches divided by the number of all samples, so parts add up to the mean.
    """

    tangent: np.ndarray
    compactness: np.ndarray
    margin: np.ndarray

    def __add__(self, other: Blocks) -> Blocks:
        return Blocks(
            self.tangent + other.tangent, self.compactness + other.compactness, self.margin + other.margin
        )


def solve(
    blocks: Blocks,
    scaling: Scaling,
    *,
    n_components: int,
    compactness: float,
    shrinkage: float,
    solver: str = "ratio",
    margin: float = 0.1,
    ring: np.ndarray | None = None,
    ring_weight: float = 5.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The projection that the blocks ask for. The parameters are those of `LDTSA`.

    Returns
    -------
    components : (d, bands) in the units of `X`, best first; d is `n_components` or the usable bands.
    eigenvalues : (d,)
    """
    size = len(scaling.weights)
    count = min(n_components, size)
    within = blocks.tangent + compactness * blocks.compactness
    trace = np.trace(within)
    # Classes of single or repeated samples have no spread, and then only the ring says what noise is.
    unit = within / trace if trace > 0 else within
    if ring is not None:
        noise = ring[np.ix_(scaling.usable, scaling.usable)] * np.outer(scaling.weights, scaling.weights)
        if np.trace(noise) > 0:
            unit = unit + ring_weight * noise / np.trace(noise)
    if solver == "ratio":
        values, vectors = _ratio(blocks.margin, unit, shrinkage, count)
    else:
        between = margin * blocks.margin
        objective = unit * (trace if trace > 0 else np.trace(between)) - between
        values, vectors = linalg.eigh(objective, subset_by_index=(0, count - 1))
    components = np.zeros((count, len(scaling.usable)))
    components[:, scaling.usable] = _signed(vectors.T) * scaling.weights
    return components, values


def _ratio(
    between: np.ndarray, within: np.ndarray, shrinkage: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    size = len(within)
    trace = np.trace(within)
    within = within + np.eye(size) * (shrinkage * trace / size if trace > 0 else 1 / size)
    # Rounding can let a singular matrix through the Cholesky step, to give huge, arbitrary components.
    if shrinkage < 1e-6 and (rank := np.linalg.matrix_rank(within, hermitian=True)) < size:
        raise LdtsaError(
            f"The classes spread in only {rank} of {size} directions, too few for shrinkage={shrinkage}. "
            "Use a larger shrinkage, such as 0.1."
        )
    values, vectors = linalg.eigh(between, within, subset_by_index=(size - count, size - 1))
    values = values[::-1]
    vectors = vectors[:, ::-1]
    # Beyond the margin's rank, vectors are arbitrary: their components are zero, not rounding noise.
    values = np.where(values > 8 * size * _EPS * values[0], values, 0.0)
    return values, vectors * np.sqrt(values)


def _signed(rows: np.ndarray) -> np.ndarray:
    """Make each row's largest entry positive: the first one, where several are equal but for rounding."""
    sizes = np.abs(rows)
    lead = np.argmax(sizes >= (1 - 1e-6) * sizes.max(axis=1, keepdims=True), axis=1)
    return np.where(rows[np.arange(len(rows)), lead, None] < 0, -rows, rows)
