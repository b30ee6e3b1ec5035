"""Put fitted candidates together as the branches of a model, on physical spectra."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..model.ensemble import Ensemble, Member
from ..model.model import Branch
from ..model.novelty import Novelty
from ..model.projection import Projection
from .neighbourhoods import Neighbourhoods
from .pipeline import Fitted
from .reducers import LinearMap, NonlinearMap


def per_pixel_branch(table: Neighbourhoods, fitted: dict[Fitted, float]) -> Branch | None:
    """The members of level 0, by their weights. Built-in ones on linear features take spectra as they are."""
    if not fitted:
        return None
    first = next(iter(fitted))
    if isinstance(first.features, NonlinearMap):
        return _nonlinear_branch(first.features, fitted)
    if not first.built_in:
        return Branch(table.projection(first.features.matrix), first.classifier)
    return Branch(None, _ensemble(fitted, [table.projection(matrix) for matrix in _matrices(fitted)]))


def context_branch(
    table: Neighbourhoods, fitted: dict[Fitted, float], novelty: Novelty
) -> tuple[Branch, Novelty | None]:
    """The members of a level above 0 and its measure of novelty, both on as few smoothed layers as may be."""
    first = next(iter(fitted))
    if isinstance(first.features, NonlinearMap):
        return _nonlinear_branch(first.features, fitted), novelty
    if not first.built_in:  # it takes all the layers, so there are none for the measure
        return Branch(table.projection(first.features.matrix), first.classifier), None
    matrices = [*_matrices(fitted), novelty.features.matrix]
    spread = table.levels[0].values.std(axis=0)
    layers = _shared_layers(np.vstack(matrices), spread)
    # Rows are compared on standardised bands, or the band with the smallest unit would make them all alike.
    *features, of_novelty = (_from_layers(matrix * spread, layers * spread) for matrix in matrices)
    novelty = replace(novelty, features=of_novelty, units=np.zeros(len(layers)))
    return Branch(table.projection(layers), _ensemble(fitted, features)), novelty


def on_spectra(table: Neighbourhoods, novelty: Novelty) -> Novelty:
    """A measure of novelty on the table's columns, as one on physical spectra."""
    features = table.projection(novelty.features.matrix)
    return replace(novelty, features=features, units=novelty.units @ table.columns.matrix)


def _matrices(fitted: dict[Fitted, float]) -> list[np.ndarray]:
    return [each.features.matrix for each in fitted if isinstance(each.features, LinearMap)]


def _ensemble(fitted: dict[Fitted, float], features: list[Projection]) -> Ensemble:
    members = zip(features, fitted.items(), strict=True)
    return Ensemble(tuple(Member(given, each.classifier, weight) for given, (each, weight) in members))


def _nonlinear_branch(reduce: NonlinearMap, fitted: dict[Fitted, float]) -> Branch:
    first = next(iter(fitted))
    if not first.built_in:
        return Branch(reduce.transformer, first.classifier)
    depth = reduce.transform(np.zeros((1, len(reduce.centre)))).shape[1]
    return Branch(reduce.transformer, _ensemble(fitted, [Projection.identity(depth)] * len(fitted)))


def _shared_layers(rows: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The rows less those that only rescale another, or else the standardised bands if those are fewer."""
    rows = rows[(rows * spread).any(axis=1)]
    repeated = np.tril(_parallel(rows * spread, rows * spread), -1).any(axis=1)
    if np.count_nonzero(spread) <= np.count_nonzero(~repeated):
        return np.eye(len(spread))[spread > 0] / spread[spread > 0, None]
    return rows[~repeated]


def _from_layers(matrix: np.ndarray, layers: np.ndarray) -> Projection:
    """What turns layers into the features of a matrix. Mostly each is one layer, rescaled."""
    parallel = _parallel(matrix, layers)
    overlaps = matrix @ layers.T / np.maximum((layers**2).sum(axis=1), 1e-300)
    if parallel[matrix.any(axis=1)].any(axis=1).all():
        overlaps *= parallel & (parallel.cumsum(axis=1) == 1)
    # Otherwise the layers are single bands, which are orthogonal.
    return Projection(np.zeros(len(layers)), overlaps)


def _parallel(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    lengths = np.outer(np.linalg.norm(rows, axis=1), np.linalg.norm(others, axis=1))
    return rows @ others.T > lengths * (1 - 1e-12)
