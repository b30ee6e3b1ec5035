"""Scenes and results as coloured pixels, for matplotlib and for the report alike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..accuracy.extents import indexed, map_legend, nodata_code
from ..errors import LdtsaError, listing
from ..labels.layers import Layer, has_class
from ..model.novelty import UNKNOWN_ABOVE
from ..parallel.lazy import source_of
from ..scene.arrays import bands_of
from ..scene.legend import Legend
from . import channels
from .frame import Frame
from .overview import Overview, overview

#: More distinct values than this are not class codes.
_MOST_CLASSES = 10_000
#: A stretch is judged from about this many pixels.
_JUDGED = 50_000
#: Roofs and clouds take the top of a stretch, which would leave the land nearly black. So a scene is
#: lightened until its median is the wanted one, but no further than the darkest would need.
_WANTED_MEDIAN = 0.35
_DARKEST_MEDIAN = 0.05
_IN_BREAKS = (176, 184, 194, 255)


class Ramp(NamedTuple):
    """Colours at even steps from 0 to `top`."""

    colours: tuple[str, ...]
    top: float


#: Low confidence is dark, so that it stands out.
CONFIDENCE = Ramp(("#2b1055", "#8c2981", "#de4968", "#fe9f6d", "#fcf3cf"), 1.0)
#: Likewise high novelty. The darkest colour is that of all unknown pixels.
NOVELTY = Ramp(("#f7fbe8", "#b5e0c0", "#4aa8c4", "#2a5aa5", "#0b1a45"), float(UNKNOWN_ABOVE))


@dataclass(frozen=True)
class Picture:
    """`rgba` is uint8 of (y, x, 4), transparent on nodata. `frame` says where it lies."""

    rgba: np.ndarray
    frame: Frame
    title: str
    note: str


def _picture(colours: np.ndarray, valid: np.ndarray, view: Overview, title: str) -> Picture:
    """From the (n, 3) colours of the valid pixels."""
    rgba = np.zeros((*valid.shape, 4), np.uint8)
    for channel in range(3):
        rgba[..., channel][valid] = colours[:, channel]
    rgba[..., 3][valid] = 255
    return Picture(view.frame.upright(rgba, _IN_BREAKS), view.frame, title, view.note)


def of_scene(
    scene: xr.DataArray,
    wavelengths: Sequence[float] | None = None,
    labels: Sequence[str | int] | None = None,
    frame: Frame | None = None,
) -> Picture:
    """Three bands as red, green and blue, each stretched between its 2nd and 98th percentile."""
    bands = bands_of(scene)
    choices = channels.choose(bands, wavelengths, labels)
    chosen = [candidates[0] for candidates in choices]
    view, values = _physical(scene, chosen, frame)
    with_data = {position for position in values if np.isfinite(values[position]).any()}
    if with_data and with_data != set(chosen):
        view, values = _physical(scene, np.concatenate(choices).tolist(), frame)
        with_data = {position for position in values if np.isfinite(values[position]).any()}
        chosen = [next((n for n in each if n in with_data), each[0]) for each in choices]
    layers = np.stack([values[n] for n in chosen])
    return _stretched(layers, view, channels.title_of(bands, chosen), lighten=True)


def _physical(
    scene: xr.DataArray, positions: list[int], frame: Frame | None
) -> tuple[Overview, dict[int, np.ndarray]]:
    """An overview of some bands, and each one's physical values by position; NaN where there are none."""
    layers = sorted(set(positions))
    bands = bands_of(scene).take(layers)
    if reads_bands_apart(scene):
        view = overview(scene.isel(band=layers), range(len(layers)), frame)
    else:
        view = overview(scene, layers, frame)
    values = bands.physical(view.values, np.float32)
    values[:, ~view.shown] = np.nan
    return view, dict(zip(layers, values, strict=True))


def reads_bands_apart(scene: xr.DataArray) -> bool:
    """Whether a few of a scene's bands cost only their share of reading it."""
    source = source_of(scene)
    return source is not None and source.band_block == 1


def _stretched(layers: np.ndarray, view: Overview, title: str, lighten: bool = False) -> Picture:
    valid = view.shown & np.isfinite(layers).all(axis=0)
    count = np.count_nonzero(valid)
    judged = slice(None, None, count // _JUDGED + 1)
    scaled = np.full((3, count), 0.5, np.float32)
    for channel, layer in enumerate(layers if count else ()):
        values = layer[valid].astype(np.float32)
        low, high = np.percentile(values[judged], [2, 98]).tolist()
        if high > low:
            scaled[channel] = ((values - low) / (high - low)).clip(0, 1)
    if lighten and count:
        median = np.median(scaled[:, judged]).clip(_DARKEST_MEDIAN, _WANTED_MEDIAN)
        scaled **= math.log(_WANTED_MEDIAN) / math.log(median)
    return _picture(np.rint(255 * scaled).astype(np.uint8).T, valid, view, title)


def of_components(components: xr.DataArray, which: Sequence[int]) -> Picture:
    """Up to three components, counted from 1, as colour; one as grey."""
    view = overview(components, [n - 1 for n in which])
    layers = view.values[np.arange(3) % len(which)]
    word = "Components" if len(which) > 1 else "Component"
    return _stretched(layers, view, f"{word} {listing(which)}")


def channels_of(colours: Sequence[str]) -> np.ndarray:
    """`#rrggbb` colours as (n, 3) uint8."""
    return np.array([list(bytes.fromhex(colour[1:7])) for colour in colours], np.uint8).reshape(-1, 3)


def of_classes(view: Overview, layer: Layer) -> tuple[Picture, Legend, np.ndarray]:
    """A class map, its legend, and how many of the picture's pixels each class has."""
    valid = view.shown & has_class(view.values[0], nodata_code(layer))
    values = view.values[0][valid]
    refusal = f"{layer.array.name or 'This array'} is not a class map: expected whole-number codes."
    if values.dtype.kind == "f" and (values % 1).any():
        raise LdtsaError(refusal)
    codes, index = indexed(values)
    counts = np.bincount(index, minlength=len(codes))
    found = codes[counts > 0]
    if len(found) > _MOST_CLASSES:
        raise LdtsaError(refusal)
    legend = map_legend(layer, found.tolist())
    places = np.searchsorted(legend.codes, found)
    palette = np.zeros((len(codes), 3), np.uint8)
    palette[counts > 0] = channels_of(legend.colours)[places]
    picture = _picture(palette.take(index, axis=0), valid, view, "Classes")
    return picture, legend, np.bincount(places, counts[counts > 0], len(legend.codes))


def of_measure(view: Overview, ramp: Ramp, title: str) -> Picture:
    """Confidence or novelty, on its fixed scale."""
    valid = view.shown & ~np.isnan(view.values[0])
    levels = np.rint((view.values[0][valid] / ramp.top).clip(0, 1) * 256).astype(np.int16)
    stops = np.linspace(0, 256, len(ramp.colours))
    palette = [np.interp(np.arange(257), stops, channel) for channel in channels_of(ramp.colours).T]
    return _picture(np.rint(palette).astype(np.uint8).T.take(levels, axis=0), valid, view, title)
