"""Compare a class map with reference labels, in one pass over the map."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import LdtsaError, listing
from ..labels import Labels, open_labels
from ..labels.layers import Layer, LayerLike, as_layer
from ..labels.pixels import Quota
from ..labels.sampling import Samples
from ..labels.sampling.draw import no_overlap
from ..labels.sampling.positions import Positions, decode_training
from ..scene.arrays import grid_of
from ..scene.grid import Grid
from . import metrics
from .assessment import Assessment
from .counting import Counts, Pairs, TileCounter
from .extents import ExtentCounter, map_legend, nodata_code
from .intervals import Cells, share_interval, written
from .matching import Match, match, require_agreement, require_match

#: A random sample of the map may well hit training pixels. Beyond this share, it was trained on.
_OVERLAP_BY_CHANCE = 0.2


def assess(
    classes: LayerLike,
    labels: Any,
    *,
    training: Any = None,
    probability_sample: bool = False,
    column: str | None = None,
) -> Assessment:
    """The accuracy and class areas of a map, which is read or computed once, tile by tile.

    Classes are matched by name where map and labels both have names, and otherwise by code. Labels whose
    legend does not fit the map's are refused. A label that is mapped as unknown counts as an error.

    Parameters
    ----------
    classes : DataArray of shape (y, x), Dataset with "classes", or path
    labels : Labels, or anything that `open_labels` takes
        Each point counts once, as does each pixel under a polygon or label raster.
    training : Samples or labels, optional
        What the map was trained on, to report test labels that reuse it. Maps from `predict` know this.
    probability_sample : bool
        The labels are a simple random or systematic sample of the map, or one stratified by its classes
        such as `reference_sample` draws. Adds error-adjusted areas and accuracies with 95% confidence
        intervals (Olofsson et al., 2014).
    column : str, optional
        The labels' class attribute.

    Returns
    -------
    Assessment

    Examples
    --------
    >>> classes = np.array([[1, 1, 2, 2], [1, 2, 2, 2]])
    >>> labels = np.array([[1, 0, 0, 2], [1, 1, 0, 0]])
    >>> report = assess(classes, labels)
    >>> report.overall_accuracy, report.matrix.tolist()
    (0.75, [[2, 1], [0, 1]])
    """
    layer = as_layer(classes)
    labels = open_labels(labels, column=column)
    grid = grid_of(layer.array)
    if probability_sample and labels.has_polygons:
        raise LdtsaError(
            "A probability sample is of single points or pixels, but these labels are polygons or lines, "
            "whose pixels are not independent. Give points, or leave probability_sample out."
        )
    if layer.legend:
        labels = labels.named_by(layer.legend)
        # Names can be checked before the map is read; bare codes count only where they lie on it.
        if labels.legend and labels.legend.named:
            require_match(labels, map_legend(layer, ()))
    # Whether an undeclared 0 is nodata depends on the labels too, so it is counted until that is known.
    extents = replace(ExtentCounter.of(layer), nodata=layer.nodata)
    counter = TileCounter(grid, extents, _training_pixels(layer, grid, training))
    counts, dropped = _counted(layer, labels, counter)

    matched = match(labels, labels.legend_for(counts.true_codes), map_legend(layer, counts.extents.pixels))
    matched = _without_unused_unknown(matched, counts)
    pairs = _by_position(counts.pairs, matched)
    cells = Cells.of(pairs.groups, pairs.true, pairs.mapped, pairs.labels)
    method = "reference labels compared with the map"
    if probability_sample:
        method = "a probability sample of the map"
        cells = cells.independent()
    require_agreement(matched, cells)

    codes = matched.legend.codes
    result = replace(
        Assessment.from_cells(cells, matched.legend, method),
        pixels=np.array([counts.extents.pixels[code] for code in codes]),
        hectares=np.array([extents.hectares(counts.extents, c) for c in codes]) if extents.area else None,
        counts=dropped | {"on_training": int(pairs.trained.sum())},
    )
    notes = [*matched.notes, *_omission_notes(result, labels)]
    if not probability_sample or pairs.trained.sum() > _OVERLAP_BY_CHANCE * result.n:
        notes = _overlap_notes(pairs, counter.training) + notes
    result = replace(result, notes=tuple(notes))
    return _adjusted(result) if probability_sample else result


def _counted(layer: Layer, labels: Labels, counter: TileCounter) -> tuple[Counts, dict[str, int]]:
    """The counts of all tiles, and the labels that are left out for each cause."""
    off_map, on_empty_tiles = labels.census(layer.array)
    counts = Counts.total(labels.overlay("Assessing", layer.array, counter))
    labels_have_zero = labels.own_codes and 0 in counts.true_codes
    if nodata_code(layer) == 0 and not (layer.nodata is None and labels_have_zero):
        counts.as_nodata(0)
    dropped = {
        "off_map": off_map,
        "on_nodata": counts.on_nodata.total() + on_empty_tiles,
        "in_conflict": counts.conflicts,
    }
    if len(counts.pairs.labels):
        return counts, dropped
    if not dropped["on_nodata"] and not dropped["in_conflict"]:
        raise no_overlap(labels, counter.grid, "map")
    raise LdtsaError(f"No label can be compared with the map: {_causes(dropped)}.")


def _without_unused_unknown(matched: Match, counts: Counts) -> Match:
    unknown = matched.legend.unknown
    if unknown is None or counts.extents.pixels[unknown]:
        return matched
    return matched._replace(legend=matched.legend.without_unknown())


def _by_position(pairs: Pairs, matched: Match) -> Pairs:
    """Pairs whose classes are positions in the matched legend."""
    reference = matched.reference.codes
    translated = np.array([matched.code_of[code] for code in reference])
    true = translated[np.searchsorted(reference, pairs.true)]
    codes = matched.legend.codes
    return pairs._replace(true=np.searchsorted(codes, true), mapped=np.searchsorted(codes, pairs.mapped))


def _training_pixels(layer: Layer, grid: Grid, training: Any) -> Positions | None:
    if isinstance(training, Samples):
        here = training.on_scene
        known = Positions(training.rows[here], training.cols[here], training.grid)
    elif training is not None:
        pixels = open_labels(training).find(grid, Quota(None, 0)).pixels()
        known = Positions(pixels.rows, pixels.cols, grid)
    elif "training_pixels" in layer.array.attrs:
        known = decode_training(layer.array.attrs["training_pixels"])
    else:
        return None
    if grid.crs is not None:
        return None if known.grid.crs is None else known
    if grid.transform.is_identity:
        # Without georeferencing, a map of another shape is of another scene.
        return known if known.grid.crs is None and known.grid.shape == grid.shape else None
    # xarray leaves the CRS behind when one variable is taken from a Dataset; the coordinates stay.
    return known._replace(grid=replace(known.grid, crs=None))


def _overlap_notes(pairs: Pairs, training: Positions | None) -> list[str]:
    if training is None or not pairs.trained.any():
        return []
    note = (
        f"{pairs.trained.sum():,} of the {pairs.labels.sum():,} test labels overlap training pixels, "
        "so the accuracy is overstated."
    )
    if not training.complete:
        return [f"At least {note}"]
    rest = Cells.of(pairs.groups, pairs.true, pairs.mapped, pairs.labels - pairs.trained)
    if rest.labels.any():
        right = rest.true == rest.mapped
        accuracy = written(rest.labels[right].sum() / rest.labels.sum(), *share_interval(rest, right))
        note += f" Without them the overall accuracy is {accuracy}."
    return [note]


def _omission_notes(result: Assessment, labels: Labels) -> list[str]:
    """Sentences on the labels and classes that were not compared."""
    notes = list(labels.notes)
    if causes := _causes(result.counts):
        notes.append(f"Labels left out: {causes}.")
    if labels.skipped:
        notes.append(f"{labels.skipped:,} rows or features have no class or no position.")
    table = result.per_class
    table = table[table["code"] != result.legend.unknown]
    tested = table["reference"] > 0
    mapped = table["pixels"] > 0
    for which, remark in (
        (tested & ~mapped, "Not on the map, so every label of these counts as an error"),
        (mapped & ~tested, "On the map but without a reference label, so not tested"),
    ):
        if which.any():
            notes.append(f"{remark}: {listing(table.index[which])}.")
    return notes


def _causes(dropped: dict[str, int]) -> str:
    words = {"off_map": "off the map", "on_nodata": "on nodata", "in_conflict": "under two classes"}
    return ", ".join(f"{dropped[key]:,} {why}" for key, why in words.items() if dropped[key])


def _adjusted(result: Assessment) -> Assessment:
    """An assessment of a probability sample, with its design-based estimates."""
    areas = result.pixels if result.hectares is None else result.hectares
    assert areas is not None
    legend = result.legend
    unsampled = (result.matrix.sum(axis=0) == 0) & (areas > 0)
    notes = list(result.notes)
    if unsampled.any():
        names = listing(np.array(legend.names, object)[unsampled])
        share = areas[unsampled].sum() / areas.sum()
        notes.append(
            f"No sample lies on mapped {names}, so the adjusted figures leave out that {share:.2%} "
            "of the map."
        )
    unknown = None if legend.unknown is None else legend.codes.index(legend.unknown)
    adjusted = metrics.adjusted(result.matrix, np.where(unsampled, 0.0, areas), unknown)
    return replace(result, adjusted=adjusted, notes=tuple(notes))
