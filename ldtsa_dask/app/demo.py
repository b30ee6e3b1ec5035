"""The demo's inputs: the Indian Pines scene, from the copy in the `tensorly` package."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import xarray as xr

from ..errors import LdtsaError
from ..io.outputs.output import write
from ..scene.arrays import legend_attrs, on_grid, scene_array
from ..scene.bands import Bands
from ..scene.grid import Grid
from ..scene.legend import Legend

CREDIT = (
    "Indian Pines: AVIRIS data and ground reference by Baumgardner, Biehl and Landgrebe (2015), "
    "doi:10.4231/R7RX991C, CC BY 3.0."
)
PER_CLASS = 30
_NAMES = (
    "Alfalfa, Corn-notill, Corn-mintill, Corn, Grass-pasture, Grass-trees, Grass-pasture-mowed, "
    "Hay-windrowed, "
    "Oats, Soybean-notill, Soybean-mintill, Soybean-clean, Wheat, Woods, Buildings-grass-trees-drives, "
    "Stone-steel-towers"
)


def indian_pines() -> dict[str, xr.DataArray]:
    """The "scene", training "labels" (a seeded draw of 30 a class, at most half of it) and "test" labels."""
    try:
        from tensorly.datasets import load_indian_pines
    except ImportError:
        raise LdtsaError(
            "The demo's data is in an extra. In the project's folder, run: pip install '.[demo]'"
        ) from None
    data = load_indian_pines()
    truth, wavelengths = data.ticks
    grid = Grid(*truth.shape)
    rng = np.random.default_rng(0)
    legend = Legend.of(range(1, 17), dict(enumerate(_NAMES.split(", "), 1)))
    train = np.zeros(truth.shape, np.uint8)
    for code in legend.codes:
        pixels = np.flatnonzero(truth == code)
        train.flat[rng.choice(pixels, min(PER_CLASS, len(pixels) // 2), replace=False)] = code
    attrs = legend_attrs(legend) | {"nodata": 0}
    cube = data.tensor.transpose(2, 0, 1).astype(np.uint16, order="C")
    return {
        "scene": scene_array(cube, grid, Bands.of(len(cube), wavelengths=wavelengths)),
        "labels": on_grid(train, grid, attrs=attrs, name="classes"),
        "test": on_grid(np.where(train, 0, truth).astype(np.uint8), grid, attrs=attrs, name="classes"),
    }


def write_inputs(folder: str) -> dict[str, str]:
    """Save the inputs as files, unless an earlier run did, and say where each is."""
    urls = {}
    for name, array in indian_pines().items():
        urls[name] = f"{folder}/{name}.zarr"
        with suppress(FileExistsError):
            write(array, urls[name])
    return urls
