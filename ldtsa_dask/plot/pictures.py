"""Scenes and results as coloured pixels, for matplotlib and for the report alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from ..errors import LdtsaError, listing
from ..scene.arrays import bands_of, legend_of
from ..scene.bands import Bands
from ..scene.grid import Window
from ..scene.legend import Legend
from .overview import Overview, overview

TRUE_COLOUR = (640, 550, 470)
#: How far, in nm, a band may lie from the wavelength that it stands for.
_NEAR = 60
#: Confidence from 0 to 1. Doubt is dark, so that it stands out.
CONFIDENCE_COLOURS = ("#2b1055", "#8c2981", "#de4968", "#fe9f6d", "#fcf3cf")
#: More distinct values than this are not class codes.
_MOST_CLASSES = 10_000


@dataclass(frozen=True)
class Picture:
    """`rgba` is uint8 of (y, x, 4), transparent on nodata. `view` says where it lies."""

    rgba: np.ndarray
    view: Overview
    title: str


def of_scene(
    scene: xr.DataArray,
    wavelengths: Sequence[float] | None = None,
    labels: Sequence[str | int] | None = None,
    window: Window | None = None,
) -> Picture:
    """Three bands as red, green and blue, each stretched between its 2nd and 98th percentile."""
    bands = bands_of(scene)
    choices = _choices(bands, wavelengths, labels)
    layers = sorted({position for channel in choices for position in channel})
    view = overview(scene, layers, window)
    values = dict(zip(layers, bands.take(layers).physical(view.values, np.float32), strict=True))
    # A band may be nodata throughout without being flagged, so each channel has stand-ins.
    chosen = [
        next((n for n in each if np.isfinite(values[n][view.shown]).any()), each[0]) for each in choices
    ]
    names = [str(bands.labels[n]) for n in chosen]
    title = f"bands {', '.join(names)}"
    if bands.wavelengths is not None and np.isfinite(bands.wavelengths[chosen]).all():
        title = ", ".join(f"{nm:.0f}" for nm in bands.wavelengths[chosen]) + " nm"
    return Picture(_stretched(np.stack([values[n] for n in chosen]), view.shown), view, title)


def _choices(
    bands: Bands, wavelengths: Sequence[float] | None, labels: Sequence[str | int] | None
) -> list[list[int]]:
    """For each of red, green and blue, the positions of bands that will do, best first."""
    if wavelengths is not None and labels is not None:
        raise LdtsaError("Both wavelengths and bands were given; expected one of them.")
    for given in (wavelengths, labels):
        if given is not None and np.shape(given) != (3,):
            raise LdtsaError(f"{given!r} was given; expected three, for red, green and blue.")
    if labels is not None:
        if unknown := [label for label in labels if label not in bands.labels]:
            raise LdtsaError(
                f"There is no band {listing(unknown)}; expected some of {listing(bands.labels)}."
            )
        return [[bands.labels.index(label)] for label in labels]
    good = np.flatnonzero(bands.good | ~bands.good.any())
    if bands.wavelengths is not None:
        distances = np.abs(
            bands.wavelengths[good] - np.array(TRUE_COLOUR if wavelengths is None else wavelengths)[:, None]
        )
        near = [[int(good[n]) for n in np.argsort(row)[:4] if row[n] <= _NEAR] for row in distances]
        if all(near):
            return near
        if wavelengths is not None:
            raise LdtsaError(
                f"No good band is within {_NEAR} nm of {wavelengths[near.index([])]:g} nm; this scene spans "
                f"{np.nanmin(bands.wavelengths):g} to {np.nanmax(bands.wavelengths):g} nm."
            )
    elif wavelengths is not None:
        raise LdtsaError(f"This scene has no wavelengths. Give bands=, three of {listing(bands.labels)}.")
    names = [str(label).lower() for label in bands.labels]
    if {"red", "green", "blue"} <= set(names):
        return [[names.index(name)] for name in ("red", "green", "blue")]
    if len(bands) == 3 and bands.wavelengths is None:
        return [[0], [1], [2]]
    places = np.array([0.75, 0.5, 0.25]) * len(good) - 0.5
    return [good[np.argsort(np.abs(np.arange(len(good)) - place))[:4]].tolist() for place in places]


def _stretched(channels: np.ndarray, shown: np.ndarray) -> np.ndarray:
    valid = shown & np.isfinite(channels).all(axis=0)
    rgba = np.zeros((*valid.shape, 4), np.uint8)
    if valid.any():
        values = channels[:, valid]
        low, high = np.percentile(values, [2, 98], axis=1, keepdims=True)
        scaled = np.divide(values - low, high - low, out=np.full(values.shape, 0.5), where=high > low)
        rgba[valid, :3] = np.round(255 * scaled.clip(0, 1)).T
        rgba[valid, 3] = 255
    return rgba


def of_components(components: xr.DataArray, which: Sequence[int]) -> Picture:
    """Up to three components, counted from 1, as colour; one as grey."""
    view = overview(components, [n - 1 for n in which])
    channels = view.values[[0, 1 % len(which), 2 % len(which)]]
    return Picture(
        _stretched(channels, view.shown), view, f"Component{'s' * (len(which) > 1)} {listing(which)}"
    )


def channels_of(colours: Sequence[str]) -> np.ndarray:
    """`#rrggbb` colours as (n, 3) uint8."""
    return np.array([list(bytes.fromhex(colour[1:7])) for colour in colours], np.uint8).reshape(-1, 3)


def of_classes(classes: xr.DataArray, window: Window | None = None) -> tuple[Picture, Legend, np.ndarray]:
    """A class map, its legend, and how many of the picture's pixels each class has."""
    view = overview(classes, window=window)
    values, legend = view.values[0], legend_of(classes)
    # As in label rasters, 0 means unlabelled unless the map says otherwise.
    nodata = classes.attrs.get("nodata", classes.attrs.get("_FillValue", np.nan if legend else 0))
    valid = view.shown & np.isfinite(values) & (values != nodata)
    found, index, counts = np.unique(values[valid], return_inverse=True, return_counts=True)
    if len(found) > _MOST_CLASSES or (found % 1).any():
        raise LdtsaError(f"{classes.name or 'This array'} is not a class map: expected whole-number codes.")
    if legend is None:
        legend = Legend.of(found)
    legend = legend.only([*legend.codes, *found])
    places = np.searchsorted(legend.codes, found)
    rgba = np.zeros((*values.shape, 4), np.uint8)
    rgba[valid, :3], rgba[valid, 3] = channels_of(legend.colours)[places[index]], 255
    return Picture(rgba, view, "Classes"), legend, np.bincount(places, counts, len(legend.codes))


def of_confidence(confidence: xr.DataArray, window: Window | None = None) -> Picture:
    view = overview(confidence, window=window)
    valid = view.shown & np.isfinite(view.values[0])
    values, stops = view.values[0][valid], np.linspace(0, 1, len(CONFIDENCE_COLOURS))
    rgba = np.zeros((*valid.shape, 4), np.uint8)
    for n, channel in enumerate(channels_of(CONFIDENCE_COLOURS).T):
        rgba[valid, n] = np.interp(values, stops, channel).round()
    rgba[valid, 3] = 255
    return Picture(rgba, view, "Confidence")
