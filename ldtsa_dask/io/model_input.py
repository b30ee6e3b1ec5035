"""Bring a scene to the bands that a model takes."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ..errors import LdtsaError, listing
from ..model.model import Model
from ..scene.arrays import bands_of
from ..scene.matching import match_bands


def for_model(scene: xr.DataArray, model: Model) -> tuple[xr.DataArray, np.ndarray]:
    """The scene to map, and the positions in it of the model's bands."""
    bands = bands_of(scene)
    positions = match_bands(model.bands, bands, model.band_index)
    if bad := [bands.describe(n) for n in positions if not bands.good[n]]:
        raise LdtsaError(
            f"The model needs band {listing(bad)}, which this scene flags as bad. Fit again without it."
        )
    return scene, positions
