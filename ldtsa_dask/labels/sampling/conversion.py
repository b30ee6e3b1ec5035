"""Bring spectra from a library or another scene to a scene's bands and scale."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...errors import LdtsaError, listing
from ...io.storage import is_local
from ...parallel.gather import values_at
from ...parallel.lazy import raster_of, urls_of
from ...scene.bands import Bands
from ...scene.matching import has_wavelengths, match_bands, position_named
from ...scene.resampling import resampling_matrix
from ...scene.seasons import steps_of
from ..placing.spectra import SpectraLabels
from .draw import dropped_bands, valid_pixels

#: The scene is probed at a lattice of this many pixels a side, in a few tiles at a time.
_LATTICE = 24
_TILES = 4
_MOST_TILES = 64
_ENOUGH_PROBES = 200
_MOST_COMPARED = 1000
#: How many times brighter or darker than the scene's most similar pixels a library's classes may be.
_LIBRARY_TOLERANCE = 2.5
#: The same for one class, or for samples of another season: they may be water where the scene has none.
_LOOSE_TOLERANCE = 30
#: In radians. Reflectances of like surfaces differ by about 0.1, and reflectance from radiance by 0.5.
_UNLIKE = 0.3


class BandMap(NamedTuple):
    """How spectra from elsewhere give a scene's bands.

    Attributes
    ----------
    weights : ndarray of shape (scene's bands, their bands); a row of zeros where they lack a band.
    resampled : whether any band is other than one of theirs.
    """

    weights: np.ndarray
    resampled: bool

    @property
    def covered(self) -> np.ndarray:
        return np.count_nonzero(self.weights, axis=1) > 0


def band_map(source: SpectraLabels, bands: Bands) -> BandMap:
    """Refuses spectra that give less than half of the scene's good bands."""
    try:
        weights = _weights(source.bands, bands)
    except LdtsaError as error:
        raise LdtsaError(f"The bands of {source.title} do not match the scene's. {error}") from None
    weights[:, ~source.bands.good] = 0
    found = BandMap(weights, bool(((weights != 0) & (weights != 1)).any()))
    covered = np.count_nonzero(found.covered & bands.good)
    if covered < np.count_nonzero(bands.good) / 2:
        raise LdtsaError(
            f"Only {covered} of the scene's {np.count_nonzero(bands.good)} bands ({_span(bands)}) are in "
            f"{source.title} ({_span(source.bands)}). Keep the bands that both have, with bands= (--bands)."
        )
    return found


def _span(bands: Bands) -> str:
    if bands.wavelengths is None:
        return listing(np.array(bands.labels)[bands.good], 4)
    return f"{bands.wavelengths[bands.good].min():g} to {bands.wavelengths[bands.good].max():g} nm"


def _weights(own: Bands, bands: Bands) -> np.ndarray:
    series = steps_of(own) is not None or steps_of(bands) is not None
    if has_wavelengths(own) and has_wavelengths(bands) and not series:
        return resampling_matrix(own, bands)
    weights = np.zeros((len(bands), len(own)))
    if own.named and not series:
        places = {n: _position(bands, str(label)) for n, label in enumerate(own.labels)}
        if any(place is not None for place in places.values()):
            for n, place in places.items():
                if place is not None and not weights[place].any():
                    weights[place, n] = 1
            return weights
    if has_wavelengths(own) and not has_wavelengths(bands) and not own.named and len(own) != len(bands):
        raise LdtsaError("The scene has no wavelengths to resample them to. Add those to its metadata.")
    wanted = np.flatnonzero(own.good)
    weights[match_bands(own, bands, wanted), wanted] = 1
    return weights


def _position(bands: Bands, name: str) -> int | None:
    """The scene's band of some name. Where the scene's have none, band_3 is its third."""
    place = position_named(bands, name)
    number = name.lower().removeprefix("band").removeprefix("b").strip(" _.")
    if place is None and not bands.named and number.isdigit() and name.lower().startswith("band"):
        return int(number) - 1 if 0 < int(number) <= len(bands) else None
    return place


def probe(scene: xr.DataArray, bands: Bands) -> np.ndarray:
    """Stored values, as (band, pixel), of some pixels with data from all over a scene."""
    raster = raster_of(scene)
    tiles = list(raster.tiles())
    order = np.random.default_rng(0).permutation(len(tiles))[:_MOST_TILES]
    found = np.empty((len(bands), 0), scene.dtype)
    for start in range(0, len(order), _TILES):
        places = []
        for n in order[start : start + _TILES]:
            top, left, bottom, right = raster.tiling.window(tiles[n])
            rows = np.unique(np.linspace(top, bottom - 1, _LATTICE).astype(np.int64))
            cols = np.unique(np.linspace(left, right - 1, _LATTICE).astype(np.int64))
            places.append(np.reshape(np.meshgrid(rows, cols), (2, -1)))
        stored = values_at(scene, *np.hstack(places)).T
        dropped = dropped_bands(bands, stored)
        if dropped is not None:
            usable = np.setdiff1d(np.arange(len(bands)), list(dropped))
            found = np.hstack([found, stored[:, valid_pixels(bands, usable, stored)]])
        if found.shape[1] >= _ENOUGH_PROBES:
            break
    if not found.size:
        raise LdtsaError("No pixel with data was found in the scene. Check its nodata value, mask and area.")
    return found


def scale_factor(source: SpectraLabels, spectra: np.ndarray, pixels: np.ndarray, raw_bytes: bool) -> float:
    """What brings spectra to the scale of a scene's pixels: 1, or a step among shares, percent and 10,000.

    Each spectrum is compared with the pixel whose shape is most like its own, so that dark or bright classes
    are not taken for another scale. `raw_bytes` says that the scene holds bytes without a scale.
    """
    spectra = spectra[:: -(-len(spectra) // _MOST_COMPARED)]
    lengths = np.maximum(np.linalg.norm(spectra, axis=1), 1e-30)
    pixel_lengths = np.maximum(np.linalg.norm(pixels, axis=1), 1e-30)
    cosines = (spectra / lengths[:, None]) @ (pixels / pixel_lengths[:, None]).T
    # Several pixels each, since with few bands a bright and a dark surface may have one shape.
    nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :5]
    ratio = float(np.median(pixel_lengths[nearest] / lengths[:, None]))
    factor = 100.0 ** round(np.log10(ratio) / 2)
    off_by = max(ratio / factor, factor / ratio)

    strict = source.samples is None and len(np.unique(source.codes)) > 1
    if not strict and 1 / _LOOSE_TOLERANCE < ratio < _LOOSE_TOLERANCE:
        return 1.0
    remedy = "Give the scene as reflectance, or declare its scale and offset with scale= and offset=."
    angle = float(np.arccos(np.clip(cosines.max(), -1, 1)))
    if strict and angle > _UNLIKE:
        raise LdtsaError(
            f"No spectrum of {source.title} has the shape of any pixel of the scene (the least angle is "
            f"{np.degrees(angle):.0f} degrees), as when one is radiance and the other reflectance. {remedy}"
        )
    if off_by > _LIBRARY_TOLERANCE or (raw_bytes and factor != 1):
        raise LdtsaError(
            f"The scene's values are about {ratio:.3g} times those of {source.title}, so the two are on "
            f"different scales, and not as shares, percent and parts of 10,000 are. {remedy}"
        )
    return factor


def readable(scene: xr.DataArray | None) -> bool:
    """Whether the scene that some samples came from is still there."""
    return scene is not None and all(os.path.exists(url) for url in urls_of(scene) if is_local(url))


def is_same_scene(one: xr.DataArray | None, other: xr.DataArray) -> bool:
    return one is not None and one.shape == other.shape and raster_of(one).name == raster_of(other).name


def without_uncovered(bands: Bands, maps: list[BandMap]) -> Bands:
    """A scene's bands, in which those that some spectra lack are no longer good."""
    good = np.logical_and.reduce([bands.good, *(each.covered for each in maps)])
    if not good.any():
        raise LdtsaError("The libraries and samples have no band in common with each other and the scene.")
    return replace(bands, good=good)
