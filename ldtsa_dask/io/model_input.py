"""Bring a scene to the bands that a model takes."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
import xarray as xr

from ..errors import LdtsaError, listing
from ..model.model import Model
from ..parallel.lazy import lazy_scene, source_of
from ..scene.arrays import bands_of, grid_of, scene_array, with_coords_of
from ..scene.bands import Bands
from ..scene.matching import TOLERANCE, MissingWavelengths, has_wavelengths, is_hyperspectral, match_bands
from ..scene.resampling import Resampler, resampled_source, resampling_matrix
from ..scene.seasons import steps_of
from ..scene.sensors import WATER_VAPOUR, outside

#: The attribute in which a scene for a model says how its bands were fitted to the model's.
BAND_NOTE = "ldtsa_band_note"
#: No surface reflects this much, so training values above it were digital numbers.
_ABOVE_REFLECTANCE = 5
#: Sister satellites and catalogues that round differ by up to this share of a wavelength.
_SAME_SENSOR = 0.012


def for_model(scene: xr.DataArray, model: Model) -> tuple[xr.DataArray, np.ndarray]:
    """The scene to map, and the positions in it of the model's bands.

    A hyperspectral scene at slightly other wavelengths is resampled, lazily and with a warning.
    """
    bands = bands_of(scene)
    _check_scaled_alike(model, bands, scene.attrs.get("product"))
    try:
        positions = match_bands(model.bands, bands, model.band_index)
    except MissingWavelengths:
        if steps_of(bands) or steps_of(model.bands) or not is_hyperspectral(bands):
            raise
        return _resampled(scene, bands, model), np.arange(len(model.band_index))
    _check_good(model, bands.take(positions))
    note = _note_on_other_sensor(model.bands.take(model.band_index), bands.take(positions))
    if note:
        warnings.warn(note, stacklevel=3)
        scene = scene.assign_attrs({BAND_NOTE: note})
    return scene, positions


def _note_on_other_sensor(trained: Bands, found: Bands) -> str | None:
    if trained.wavelengths is None or found.wavelengths is None:
        return None
    shares = np.abs(found.wavelengths / trained.wavelengths - 1)
    if not shares.max() > _SAME_SENSOR:
        return None
    furthest = shares.argmax()
    return (
        f"The scene seems to be of another sensor: its band {found.describe(furthest)} stands in for the "
        f"model's {trained.describe(furthest)}. Check the map against labels of this scene."
    )


def _check_scaled_alike(model: Model, bands: Bands, product: str | None) -> None:
    """Refuse a model of a product's digital numbers, once that product's scale is applied.

    Undoing the scale would not do: such a model does not record whether its values had Sentinel-2's
    offset, nor which Landsat its B4 came from.
    """
    trained_unscaled = np.all(model.bands.scale == 1) and np.all(model.bands.offset == 0)
    if not (product and trained_unscaled and np.all(bands.scale < 0.01)):
        return
    if model.brightness.typical > _ABOVE_REFLECTANCE:
        raise LdtsaError(
            f"The model was fitted on unscaled values of about {model.brightness.typical:.0f}, but this "
            f"{product} scene opens as reflectance, with its scale of {bands.scale[0]:g} and offset of "
            f"{bands.offset[0]:g} applied. Fit the model again. To keep its old maps instead, open scenes "
            "that are stored like its training scene with scale=1, offset=0 and mask=False."
        )


def _check_good(model: Model, bands: Bands) -> None:
    bad = ~bands.good
    trained = model.bands.take(model.band_index)
    if model.bands.good.all() and has_wavelengths(trained) and _has_water_vapour_flags(bands):
        # A fit without these flags has learnt how little the bands say, so it maps as it always did.
        bad &= outside(trained.wavelengths, WATER_VAPOUR)
    if bad.any():
        names = listing(bands.describe(position) for position in np.flatnonzero(bad))
        raise LdtsaError(
            f"The model needs band {names}, which this scene flags as bad. Fit again without it."
        )


def _has_water_vapour_flags(bands: Bands) -> bool:
    """Whether the bad bands are exactly those that NEON and AVIRIS reflectance are given."""
    if not is_hyperspectral(bands) or np.count_nonzero(~bands.good) < 10:
        return False
    return np.array_equal(bands.good, outside(bands.wavelengths, WATER_VAPOUR))


def _resampled(scene: xr.DataArray, bands: Bands, model: Model) -> xr.DataArray:
    target = model.bands.take(model.band_index)
    assert target.wavelengths is not None and bands.wavelengths is not None
    usable = replace(bands, good=bands.good & ~_dropped_in_fit(bands, model))
    weights = resampling_matrix(usable, model.bands)[model.band_index]
    uncovered = target.wavelengths[~weights.any(axis=1)]
    if len(uncovered):
        raise LdtsaError(
            f"The scene has no band at {listing(f'{wavelength:g}' for wavelength in uncovered)} nm, nor good "
            f"bands on both sides to resample from (it spans {bands.wavelengths.min():g} to "
            f"{bands.wavelengths.max():g} nm). Fit again without those wavelengths, using bands=."
        )
    shift = np.abs(target.wavelengths[:, None] - bands.wavelengths).min(axis=1).max()
    note = f"The scene's bands lie up to {shift:.2g} nm from the model's, so it is resampled to the model's."
    warnings.warn(note, stacklevel=4)
    resampler = Resampler(bands, weights)
    described = Bands.of(len(target), target.labels, target.wavelengths)
    source = source_of(scene)
    if source is not None:
        size = (scene.chunksizes["y"][0], scene.chunksizes["x"][0])
        result = lazy_scene(resampled_source(source, resampler, described), size)
    else:
        stored = scene.chunk(band=-1) if scene.chunks else scene.chunk(band=-1, y="auto", x="auto")
        chunks = ((len(target),), *stored.data.chunks[1:])
        values = stored.data.map_blocks(resampler, chunks=chunks, meta=np.empty((0, 0, 0), np.float32))
        result = scene_array(values, grid_of(scene), described)
    result = with_coords_of(result, scene).assign_attrs({BAND_NOTE: note})
    if "source" in scene.encoding:
        result.encoding["source"] = scene.encoding["source"]
    return result


def _dropped_in_fit(bands: Bands, model: Model) -> np.ndarray:
    """The scene's bands that stand where the fit dropped one. They may be all nodata without a flag."""
    assert bands.wavelengths is not None and model.bands.wavelengths is not None
    if not is_hyperspectral(model.bands):
        return np.zeros(len(bands), bool)
    distances = np.abs(bands.wavelengths[:, None] - model.bands.wavelengths)
    to_used = distances[:, model.band_index].min(axis=1)
    return distances.min(axis=1) + TOLERANCE < to_used
