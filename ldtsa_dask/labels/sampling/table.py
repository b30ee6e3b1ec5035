"""`sample`: one table of spectra from a scene's labelled pixels and from labels that bring their own."""

from __future__ import annotations

from collections import Counter
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...errors import LdtsaError, listing
from ...io.scenes import open_scene
from ...kernels.regions import members
from ...parallel.lazy import urls_of
from ...scene.arrays import bands_of, grid_of
from ...scene.georeference import unplaced_hint
from ..base import Labels, NotPlaced
from ..pixels import ClassSizes, Pixels, draw_order, seed_of, tally
from ..placing.joined import JoinedLabels, sources_of
from ..placing.raster import RasterLabels
from ..placing.spectra import SpectraLabels
from ..reading.opening import open_labels
from ..samples import Origin, Samples
from ..summary import Summary
from . import conversion
from .agreement import check_assumed_codes
from .draw import Draw, dropped_bands, no_overlap

MAX_PER_CLASS = 2000


class _Rows(NamedTuple):
    """Rows of the table that have one origin, with their places in the order of drawing."""

    spectra: np.ndarray
    pixels: Pixels
    order: np.ndarray
    scene: xr.DataArray | None
    band_index: np.ndarray
    on_scene: bool


def sample(
    scene: Any,
    labels: Any,
    *,
    max_per_class: int | None = MAX_PER_CLASS,
    random_state: int | None = 0,
) -> Samples:
    """The spectra of a scene's labelled pixels, reading only the chunks that hold labels.

    Bad and dead bands are dropped first, then pixels that are nodata in any other band. Spectral libraries
    and samples of other scenes are brought to the scene's bands and scale; bands that they lack are dropped.

    Parameters
    ----------
    scene : DataArray of shape (band, y, x), or whatever else `open_scene` takes
    labels : Labels, or anything that `open_labels` takes, such as a list of files and `Samples`
    max_per_class : int or None
        A larger class is cut to this many random valid pixels, the same ones under any chunking. Half go by
        area and half equally to its polygons, regions and points.
    random_state : int or None

    Returns
    -------
    Samples
        With `X`, `y`, `groups`, and a `summary` of what was dropped.

    Examples
    --------
    >>> import numpy as np, xarray as xr
    >>> scene = xr.DataArray(np.arange(1.0, 25).reshape(2, 3, 4), dims=("band", "y", "x"))
    >>> samples = sample(scene, np.array([[1, 0, 0, 0], [0, 0, 0, 2], [0, 0, 0, 2]]))
    >>> samples.X.tolist(), samples.y.tolist(), samples.groups.tolist()
    ([[1.0, 13.0], [8.0, 20.0], [12.0, 24.0]], [1, 2, 2], [0, 1, 1])
    """
    if max_per_class is not None and (not isinstance(max_per_class, Integral) or max_per_class < 1):
        raise LdtsaError(
            f"max_per_class must be a whole number from 1, or None for no cap, not {max_per_class!r}."
        )
    cap = None if max_per_class is None else int(max_per_class)
    seed = seed_of(random_state)
    scene = open_scene(scene)
    labels = open_labels(labels)
    bands = bands_of(scene)
    if not bands.good.any():
        raise LdtsaError("Every band of the scene is flagged as bad. Check its bad band list.")
    brought = {n: each for n, each in enumerate(sources_of(labels)) if isinstance(each, SpectraLabels)}
    band_maps = {n: conversion.band_map(source, bands) for n, source in brought.items()}

    good_bands = conversion.without_uncovered(bands, list(band_maps.values()))
    try:
        draw = Draw(scene, good_bands, labels, seed, cap)
        if len(brought) < len(sources_of(labels)):
            _check_found(draw, labels)
    except NotPlaced as error:
        raise LdtsaError(f"{error}{unplaced_hint(scene.attrs)}") from None
    draw.run()
    remarks = list(draw.pool.notes)
    others: list[_Rows] = []
    if brought:
        probes = conversion.probe(scene, draw.bands)
        if draw.dropped is None:
            draw.dropped = dropped_bands(draw.bands, probes)
        for n, source in brought.items():
            others += _converted(labels, n, band_maps[n], draw, probes, remarks)
            lacking = np.flatnonzero(bands.good & ~band_maps[n].covered).tolist()
            assert draw.dropped is not None
            draw.dropped |= dict.fromkeys(lacking, f"not in {source.title}")
    return _table(labels, draw, [_own_rows(draw), *others], remarks)


def _check_found(draw: Draw, labels: Labels) -> None:
    pool = draw.pool
    counts = [n for n in pool.found.values() if n]
    if not counts and pool.conflicts:
        raise LdtsaError(
            f"All {pool.conflicts:,} labelled pixels lie under two classes. Remove the overlaps."
        )
    if (
        not counts
        and not pool.found
        and isinstance(labels, RasterLabels)
        and labels.overlaps(grid_of(draw.scene))
    ):
        raise LdtsaError("The label raster holds no labels: every pixel is 0 or nodata.")
    if not counts:
        raise no_overlap(labels, grid_of(draw.scene), "scene")
    if len(counts) > 20 and counts.count(1) > 0.8 * len(counts):
        raise LdtsaError(
            f"The labels have {len(counts):,} different values in {sum(counts):,} pixels, which look like "
            "IDs or measurements, not classes. Choose the column or layer that holds the classes."
        )


def _physical(draw: Draw, stored: np.ndarray) -> np.ndarray:
    """(pixel, usable band) values from stored (band, pixel) ones."""
    return draw.bands.take(draw.usable).physical(stored[draw.usable]).T


def _own_rows(draw: Draw) -> _Rows:
    at = np.argsort(draw.pixels.places)
    spectra = _physical(draw, draw.stored[at].T)
    return _Rows(spectra, draw.pixels.take(at), draw.order[at], draw.scene, draw.usable, True)


def _converted(
    labels: Labels, n: int, band_map: conversion.BandMap, draw: Draw, probes: np.ndarray, remarks: list[str]
) -> list[_Rows]:
    """The rows that the nth source of the labels brings along, on the scene's usable bands and scale."""
    source = sources_of(labels)[n]
    assert isinstance(source, SpectraLabels)
    weights = band_map.weights[draw.usable]
    if band_map.resampled:
        spectra = np.nan_to_num(source.spectra) @ weights.T
    else:
        spectra = source.spectra[:, weights.argmax(axis=1)]
    pixels = np.vstack(
        [_physical(draw, probes), _physical(draw, draw.stored[:: len(draw.stored) // 2000 + 1].T)]
    )
    raw_bytes = draw.scene.dtype.itemsize == 1 and bool((draw.bands.scale == 1).all())
    factor = conversion.scale_factor(source, spectra, pixels[np.isfinite(pixels).all(axis=1)], raw_bytes)
    steps = [f"{len(spectra):,} spectra come from {source.title}"]
    if band_map.resampled:
        steps.append("resampled to the scene's wavelengths")
    if factor != 1:
        steps.append(f"multiplied by {factor:g} to reach the scene's scale")
    remarks.append(", ".join(steps) + ".")

    samples = source.samples
    nowhere = np.full(len(spectra), -1)
    places = (nowhere, nowhere) if samples is None else (samples.rows, samples.cols)
    table = Pixels(*places, source.codes, source.groups)
    _, first, group, sizes = np.unique(
        source.groups, return_index=True, return_inverse=True, return_counts=True
    )
    chances = ClassSizes.of(source.codes[first], sizes).chances(source.codes, sizes[group])
    order = draw_order(
        np.arange(len(spectra)), np.full(len(spectra), 2**31 + n), chances, draw.pool.quota.seed
    )
    if isinstance(labels, JoinedLabels):
        table = labels.joint(n, table)
    if samples is None:
        return [_Rows(spectra * factor, table, order, None, draw.usable, False)]

    parts = []
    column = np.searchsorted(samples.band_index, weights.argmax(axis=1))
    for index, scene, band_index in samples.origins:
        on_scene = conversion.is_same_scene(scene, draw.scene)
        # Neighbours read from that scene would not be converted as these rows are.
        if band_map.resampled or factor != 1 or not conversion.readable(scene):
            scene = None
        bands = draw.usable if scene is None else band_index[column]
        parts.append(_Rows(spectra[index] * factor, table.take(index), order[index], scene, bands, on_scene))
    return parts


def _capped(codes: np.ndarray, order: np.ndarray, cap: int | None) -> np.ndarray:
    """Which rows come among the first `cap` of their class."""
    keep = np.zeros(len(codes), bool)
    for at in members(codes).values():
        keep[at[np.argsort(order[at], kind="stable")[:cap]]] = True
    return keep


def _table(labels: Labels, draw: Draw, parts: list[_Rows], remarks: list[str]) -> Samples:
    pixels = Pixels.stacked(part.pixels for part in parts)
    found = Counter(draw.pool.found)
    found.update(tally(pixels.codes[parts[0].pixels.size :]))
    keep = _capped(pixels.codes, np.concatenate([part.order for part in parts]), draw.cap)
    pixels = pixels.take(keep)
    spectra = np.concatenate([part.spectra for part in parts])[keep]
    if isinstance(labels, JoinedLabels):
        remarks += check_assumed_codes(labels, spectra, pixels.codes, labels.source_of(pixels.groups))
    summary = _summary(labels, draw, found, pixels, remarks)

    part_of = np.repeat(np.arange(len(parts)), [part.pixels.size for part in parts])[keep]
    origins = [Origin(at, parts[n].scene, parts[n].band_index) for n, at in members(part_of).items()]
    # Numbered in order of appearance, so that the order of features in a file makes no difference.
    _, first, group = np.unique(pixels.groups, return_index=True, return_inverse=True)
    legend = labels.legend_for(found).only(np.unique(pixels.codes))
    return Samples(
        X=np.ascontiguousarray(spectra),
        y=pixels.codes,
        rows=pixels.rows,
        cols=pixels.cols,
        groups=np.argsort(np.argsort(first))[group],
        legend=legend,
        band_index=draw.usable,
        summary=summary,
        grid=grid_of(draw.scene),
        bands=bands_of(draw.scene),
        origins=tuple(origins),
        on_scene=np.array([part.on_scene for part in parts])[part_of],
        urls=tuple(dict.fromkeys((*urls_of(draw.scene), *labels.urls))),
        own_codes=labels.own_codes,
        colours=labels.colours,
    )


def _summary(labels: Labels, draw: Draw, found: Counter[int], pixels: Pixels, remarks: list[str]) -> Summary:
    """Refuses a table with fewer than two classes."""
    name = _distinct(labels.legend_for(found).name_of)
    used = tally(pixels.codes)
    lost = {
        name[code]: "lies wholly on nodata" if found[code] else "has no pixel of its own on the scene"
        for code in name
        if code not in used
    }
    if not used:
        raise LdtsaError(
            f"All {found.total():,} labelled pixels lie on nodata, a fill or masked pixels. Check the "
            "labels' position, and the scene's nodata value, mask and area."
        )
    if len(used) < 2:
        others = listing((f"{lost_name} {why}" for lost_name, why in lost.items()), 4)
        advice = "Label another."
        if isinstance(labels, RasterLabels):
            advice = "Label another; 0 is unlabelled unless another nodata value is declared or given."
        raise LdtsaError(
            f"Only class {name[int(pixels.codes[0])]} has usable pixels{f' ({others})' if lost else ''}, "
            f"and at least two classes are needed. {advice}"
        )
    group_counts = tally(pixels.codes[np.unique(pixels.groups, return_index=True)[1]])
    capped = [code for code, n in used.items() if n == draw.cap and found[code] - draw.on_nodata[code] > n]
    return Summary(
        found={name[code]: found[code] for code in name},
        used={name[code]: used.get(code, 0) for code in name},
        max_per_class=draw.cap,
        capped=tuple(name[code] for code in capped),
        lost=lost,
        off_scene=draw.pool.off_scene,
        on_nodata=draw.on_nodata.total(),
        on_fill=draw.on_fill,
        unread=max(0, draw.pool.found.total() - draw.read.total()),
        in_conflict=draw.pool.conflicts,
        skipped=labels.skipped,
        dropped_bands={draw.bands.describe(band): why for band, why in (draw.dropped or {}).items()},
        single_group=tuple(name[code] for code, n in group_counts.items() if n == 1),
        remarks=tuple(remarks),
    )


def _distinct(names: dict[int, str]) -> dict[int, str]:
    """Names that tell classes apart, even where a file gives two codes one name."""
    uses = Counter(names.values())
    return {code: name if uses[name] == 1 else f"{name} ({code})" for code, name in names.items()}
