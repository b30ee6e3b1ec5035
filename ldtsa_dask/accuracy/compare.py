"""Compare a class map with reference labels, in one pass over the map."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import LdtsaError, listing
from ..labels import Labels, open_labels
from ..labels.classes import name_key
from ..labels.layers import Layer, LayerLike, as_layer
from ..labels.pixels import Quota
from ..labels.sampling import Samples
from ..labels.sampling.draw import no_overlap
from ..labels.sampling.positions import Positions, decode_training
from ..parallel.gather import each_tile
from ..scene.arrays import grid_of
from ..scene.grid import Grid
from ..scene.legend import Legend
from . import metrics
from .areas import PixelArea
from .assessment import Assessment
from .counting import Counts, TileCounter

_NO_CLASS = {
    "0",
    "",
    "unclassified",
    "unlabelled",
    "unlabeled",
    "undefined",
    "background",
    "nodata",
    "no data",
}


def class_areas(classes: LayerLike) -> list[dict[str, Any]]:
    """The "code", "name", "pixels" and "hectares" (None without a CRS) of each class of a map."""
    layer = as_layer(classes)
    grid = grid_of(layer.array)
    area = PixelArea.of(grid)
    counts = Counts.total(each_tile("Measuring areas", layer.array, TileCounter(grid, layer.nodata, area)))
    if _zero_is_nodata(layer):
        counts.as_nodata(0)
    return [
        {"code": code, "name": name, "pixels": counts.pixels[code]}
        | {"hectares": counts.square_metres[code] / 1e4 if area else None}
        for code, name in _map_legend(layer, counts).name_of.items()
    ]


def assess(
    classes: LayerLike,
    labels: Any,
    *,
    training: Any = None,
    probability_sample: bool = False,
    column: str | None = None,
) -> Assessment:
    """The accuracy and class areas of a map, which is read or computed once, tile by tile.

    Classes are matched by name where map and labels both have names, and otherwise by code.

    Parameters
    ----------
    classes : DataArray of shape (y, x), Dataset with "classes", or path
    labels : Labels, or anything that `open_labels` takes
        Each point counts once, as does each pixel under a polygon or label raster.
    training : Samples or labels, optional
        What the map was trained on, to report test labels that reuse it. Maps from `predict` know this.
    probability_sample : bool
        The labels are a simple random or systematic sample of the map, or one stratified by its classes.
        Adds error-adjusted areas and accuracies with 95% confidence intervals (Olofsson et al., 2014).
    column : str, optional
        The labels' class attribute.

    Returns
    -------
    Assessment
    """
    layer, labels = as_layer(classes), open_labels(labels, column=column)
    grid = grid_of(layer.array)
    if probability_sample and labels.has_polygons:
        raise LdtsaError(
            "A probability sample is of single points or pixels, but these labels are polygons or lines, "
            "whose pixels are not independent. Give points, or leave probability_sample out."
        )
    require_match(labels, layer.legend or Legend.of([]))
    area, trained = PixelArea.of(grid), _training_pixels(layer, grid, training)
    off_map, on_empty = labels.census(layer.array)
    counts = Counts.total(
        labels.overlay("Assessing", layer.array, TileCounter(grid, layer.nodata, area, trained))
    )
    true_codes = {true for true, _ in counts.pairs} | counts.on_nodata.keys()
    if _zero_is_nodata(layer) and (0 not in true_codes or not labels.own_codes):
        counts.as_nodata(0)
    dropped = {
        "off_map": off_map,
        "on_nodata": counts.on_nodata.total() + on_empty,
        "in_conflict": counts.conflicts,
    }
    if not counts.pairs:
        if not dropped["on_nodata"] and not counts.conflicts:
            raise no_overlap(labels, grid, "map")
        raise LdtsaError(f"No label can be compared with the map: {_causes(dropped)}.")

    mapped, reference = _map_legend(layer, counts), labels.legend_for(true_codes)
    code_of, legend, notes = _match(labels, reference, mapped)
    place = {code: n for n, code in enumerate(legend.codes)}
    matrix = np.zeros((len(place), len(place)), np.int64)
    for (true, code), count in counts.pairs.items():
        matrix[place[code_of[true]], place[code]] += count
    if not reference.named:
        _check_codes_agree(matrix, mapped)
    pixels = np.array([counts.pixels[code] for code in legend.codes])
    hectares = np.array([counts.square_metres[code] / 1e4 for code in legend.codes]) if area else None

    if counts.trained:
        notes.insert(0, _overlap_note(counts, code_of, trained is not None and trained.complete))
    if any(dropped.values()):
        notes.append(f"Labels left out: {_causes(dropped)}.")
    if labels.skipped:
        notes.append(f"{labels.skipped:,} rows or features have no class or no position.")
    names, tested = np.array(legend.names, object), matrix.any(axis=1)
    for which, remark in (
        (tested & (pixels == 0), "Not on the map, so every label of these counts as an error"),
        (~tested & (pixels > 0), "On the map but without a reference label, so not tested"),
    ):
        if which.any():
            notes.append(f"{remark}: {listing(names[which])}.")
    adjusted = None
    if probability_sample:
        adjusted = _adjust(matrix, pixels if hectares is None else hectares, names, notes)
    method = (
        "a probability sample of the map" if probability_sample else "reference labels compared with the map"
    )
    dropped["on_training"] = counts.trained.total()
    return Assessment(matrix, legend, method, tuple(notes), pixels, hectares, adjusted, dropped)


def require_match(labels: Labels, mapped: Legend) -> None:
    """Refuse, before any long work, labels whose names cannot be matched with a map's classes."""
    if labels.legend:
        _match(labels, labels.legend, mapped)


def _zero_is_nodata(layer: Layer) -> bool:
    """Whether a map declares no nodata value, and names no real class 0 either."""
    name = layer.legend.name_of.get(0, "0") if layer.legend else "0"
    return layer.nodata is None and name_key(name) in _NO_CLASS


def _map_legend(layer: Layer, counts: Counts) -> Legend:
    if layer.legend is None:
        return Legend.of(counts.pixels)
    return layer.legend.only(set(layer.legend.codes) - {layer.nodata or 0} | counts.pixels.keys())


def _match(labels: Labels, reference: Legend, mapped: Legend) -> tuple[dict[int, int], Legend, list[str]]:
    """The map's code for each reference code, the legend of both together, and remarks on the match."""
    names, colours = mapped.name_of, dict(zip(mapped.codes, mapped.colours, strict=True))
    if not labels.own_codes and not mapped.named:
        raise LdtsaError(
            f"The labels have class names ({listing(reference.names, 3)}) but the map has only codes, "
            "so they cannot be matched. Choose a column with the map's codes."
        )
    if not (reference.named and mapped.named):
        code_of = {code: code for code in reference.codes}
        notes = []
        if mapped.named:
            pairs = listing(f"{code} = {names[code]}" for code in reference.codes if code in names)
            notes = [f"The labels have no class names, so their codes were taken as the map's: {pairs}."]
        elif reference.named:
            names |= reference.name_of
        return code_of, Legend.of({*mapped.codes, *code_of}, names, colours), notes
    known = {name_key(name): code for code, name in names.items()}
    if not any(name_key(name) in known for name in reference.names):
        raise LdtsaError(
            f"The labels' classes ({listing(reference.names, 4)}) are none of the map's "
            f"({listing(mapped.names, 4)}). Choose the column that holds the map's classes."
        )
    code_of = {}
    for code, name in reference.name_of.items():
        key = name_key(name)
        if key not in known:
            known[key] = code if labels.own_codes and code not in names else max(names) + 1
            names[known[key]] = name
        # A map may give two codes one name.
        code_of[code] = code if name_key(names.get(code, "")) == key else known[key]
    return code_of, Legend.of(names, names, colours), []


def _check_codes_agree(matrix: np.ndarray, mapped: Legend) -> None:
    """Refuse bare codes that evidently mean something else than those a map's names got by alphabet."""
    if not mapped.named or list(mapped.names) != sorted(mapped.names, key=name_key):
        return
    from scipy.optimize import linear_sum_assignment

    if matrix[linear_sum_assignment(matrix, maximize=True)].sum() > np.trace(matrix) + 0.1 * matrix.sum():
        pairs = listing((f"{code} = {name}" for code, name in mapped.name_of.items()), 4)
        raise LdtsaError(
            f"The labels have only codes, and these do not fit the map's, which follow the alphabet "
            f"({pairs}). Give labels with class names, or train on a column with the labels' codes."
        )


def _training_pixels(layer: Layer, grid: Grid, training: Any) -> Positions | None:
    if isinstance(training, Samples):
        known = Positions(training.rows, training.cols, training.grid)
    elif training is not None:
        pixels = open_labels(training).find(grid, Quota(None, 0)).pixels()
        known = Positions(pixels.rows, pixels.cols, grid)
    elif "training_pixels" in layer.array.attrs:
        known = decode_training(layer.array.attrs["training_pixels"])
    else:
        return None
    # Without georeferencing, a map of another shape is of another scene.
    unplaced = grid.crs is None and grid.transform.is_identity and known.grid.shape != grid.shape
    if grid.crs is None and not grid.transform.is_identity and known.grid.crs is not None:
        # xarray leaves the CRS behind when one variable is taken from a Dataset; the coordinates stay.
        return known._replace(grid=replace(known.grid, crs=None))
    return None if unplaced or (grid.crs is None) != (known.grid.crs is None) else known


def _overlap_note(counts: Counts, code_of: dict[int, int], complete: bool) -> str:
    note = (
        f"{'' if complete else 'At least '}{counts.trained.total():,} of the {counts.pairs.total():,} "
        "test labels overlap training pixels, so the accuracy is overstated."
    )
    if complete and (rest := counts.pairs - counts.trained):
        right = sum(n for (true, code), n in rest.items() if code_of[true] == code)
        note += f" Without them the overall accuracy is {right / rest.total():.1%}."
    return note


def _causes(dropped: dict[str, int]) -> str:
    words = {"off_map": "off the map", "on_nodata": "on nodata", "in_conflict": "under two classes"}
    return ", ".join(f"{dropped[key]:,} {why}" for key, why in words.items() if dropped[key])


def _adjust(matrix: np.ndarray, areas: np.ndarray, names: np.ndarray, notes: list[str]) -> metrics.Adjusted:
    sizes = matrix.sum(axis=0)
    unseen = (sizes == 0) & (areas > 0)
    if unseen.any():
        notes.append(
            f"No sample lies on mapped {listing(names[unseen])}, so the adjusted figures leave out that "
            f"{areas[unseen].sum() / areas.sum():.2%} of the map."
        )
    if (sizes == 1).any():
        notes.append(f"Too few samples (one) for intervals on mapped {listing(names[sizes == 1])}.")
    return metrics.adjusted(matrix, np.where(unseen, 0, areas).astype(float))
