"""Fit the measure of novelty: a few prototypes of each class, and how far each reaches."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from ..kernels.regions import members
from ..model.novelty import UNKNOWN_ABOVE, Novelty
from ..model.projection import Projection
from .landmarks import class_means

#: Prototypes in all, unless there are more classes.
_PROTOTYPES = 48
_SMOOTHED_PROTOTYPES = 96
#: Principal components of the standardised bands, and the reducer's leading features beside them.
_PRINCIPAL = 6
_REDUCED = 6
#: The flexible reducer's features that serve once they are smoothed.
_SMOOTHED_FLEXIBLE = 12
_ROUNDS = 4
_NONE = np.empty(0)


def pixel_novelty(spectra: np.ndarray, codes: np.ndarray, reducer: np.ndarray, residual: bool) -> Novelty:
    """A measure on centred spectra. The (features, bands) `reducer` may have no rows.

    The bands see haze, offsets and new materials. The reducer sees a new class among look-alikes.
    """
    spread = spectra.std(axis=0)
    units = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    standard = (spectra - spectra.mean(axis=0)) * units
    size = len(units)
    leading = (max(size - _PRINCIPAL, 0), size - 1)
    axes = linalg.eigh(standard.T @ standard, subset_by_index=leading)[1].T[::-1]
    units /= _class_spread(standard, codes)
    features = Projection(
        np.zeros(size), np.vstack([axes * units, _leading(reducer, _REDUCED, spectra, codes)])
    )
    space = Novelty(features, units, len(axes), _NONE, _NONE)
    if not residual:
        space = replace(space, units=np.zeros(size), explained=0)
    return _with_prototypes(space, _PROTOTYPES, spectra, codes)


def smoothed_novelty(
    spectra: np.ndarray, codes: np.ndarray, flexible: np.ndarray, cautious: np.ndarray
) -> Novelty:
    """A measure on the leading features of two (features, bands) reducers, which a map smooths anyway."""
    parts = [
        _leading(flexible, _SMOOTHED_FLEXIBLE, spectra, codes),
        _leading(cautious, _REDUCED, spectra, codes),
    ]
    size = spectra.shape[1]
    space = Novelty(
        Projection(np.zeros(size), np.vstack(parts) / np.sqrt(2)), np.zeros(size), 0, _NONE, _NONE
    )
    return _with_prototypes(space, _SMOOTHED_PROTOTYPES, spectra, codes)


def _leading(reducer: np.ndarray, count: int, spectra: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """A reducer's first rows, in units of the classes' spread in them."""
    return reducer[:count] / _class_spread(spectra @ reducer[:count].T, codes)


def unit_of(held_out: np.ndarray) -> float:
    """The distance that counts as novelty 1, from those of labels in held-out fields."""
    # A few labels do not show the tail, so the classes' own spread is the least.
    return max(1.0, float(np.quantile(held_out, 0.95))) if len(held_out) else 1.0


def in_units(novelty: Novelty, unit: float) -> Novelty:
    return replace(novelty, radii=novelty.radii * unit)


def _class_spread(values: np.ndarray, codes: np.ndarray) -> float:
    """The root mean square distance of samples from their class's mean, but never 0."""
    if not values.size:
        return 1.0
    gaps = values - class_means(values, codes, np.ones(len(codes)))[codes]
    return float(np.sqrt(gaps.var(axis=0).sum() + 1e-3 * values.var(axis=0).sum())) or 1.0


def _with_prototypes(space: Novelty, count: int, spectra: np.ndarray, codes: np.ndarray) -> Novelty:
    places = space.coordinates(spectra)
    prototypes, owners = _k_means_by_class(places, codes, count)
    means = class_means(places, codes, np.ones(len(codes)))
    variances = np.bincount(codes, ((places - means[codes]) ** 2).sum(axis=1)) / np.bincount(codes)
    # A varied class reaches further than a tight one, though a few labels tell that only roughly.
    radii = ((variances + 0.1 * variances.mean()) * variances.mean()) ** 0.25
    # However tight the classes, a mixture of two neighbours is not unknown.
    gaps = np.partition(cdist(means, means), 1)[:, 1]
    least = 0.6 * np.median(gaps) / UNKNOWN_ABOVE
    return replace(space, prototypes=prototypes, radii=np.maximum(radii[owners], least or 1.0))


def _k_means_by_class(places: np.ndarray, codes: np.ndarray, total: int) -> tuple[np.ndarray, np.ndarray]:
    """About `total` means, each within a class, and the class of each."""
    by_class = members(codes)
    each = max(1, total // len(by_class))
    starts = []
    for rows in by_class.values():
        ordered = rows[np.argsort(places[rows, 0], kind="stable")]
        count = min(each, len(rows))
        starts.append(ordered[(2 * np.arange(count) + 1) * len(rows) // (2 * count)])
    # Each row lists its class's prototypes, repeating the last where a class has fewer.
    table = np.array([np.pad(some, (0, each - len(some)), "edge") for some in starts])
    centres = places[table]
    for _ in range(_ROUNDS):
        squares = [((places - centres[codes, n]) ** 2).sum(axis=1) for n in range(each)]
        used, cluster = np.unique(codes * each + np.argmin(squares, axis=0), return_inverse=True)
        means = class_means(places, cluster, np.ones(len(codes)))
        centres[used // each, used % each] = means
    return means, used // each
