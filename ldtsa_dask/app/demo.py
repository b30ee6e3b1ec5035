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
_NAMES = {
    1: "Alfalfa",
    2: "Corn-notill",
    3: "Corn-mintill",
    4: "Corn",
    5: "Grass-pasture",
    6: "Grass-trees",
    7: "Grass-pasture-mowed",
    8: "Hay-windrowed",
    9: "Oats",
    10: "Soybean-notill",
    11: "Soybean-mintill",
    12: "Soybean-clean",
    13: "Wheat",
    14: "Woods",
    15: "Buildings-grass-trees-drives",
    16: "Stone-steel-towers",
}
LEGEND = Legend.of(_NAMES, _NAMES)


def draw(truth: np.ndarray, per_class: int) -> np.ndarray:
    """A seeded draw of each class's pixels, at most half of them, with 0 elsewhere."""
    rng = np.random.default_rng(0)
    drawn = np.zeros(truth.shape, np.uint8)
    for code in LEGEND.codes:
        pixels = np.flatnonzero(truth == code)
        drawn.flat[rng.choice(pixels, min(per_class, len(pixels) // 2), replace=False)] = code
    return drawn


def indian_pines() -> dict[str, xr.DataArray]:
    """The "scene", training "labels" (30 a class) and "test" labels (all others)."""
    try:
        from tensorly.datasets import load_indian_pines
    except ImportError:
        raise LdtsaError(
            "The demo's data is in an extra. In the project's folder, run: pip install '.[demo]'"
        ) from None
    data = load_indian_pines()
    truth, wavelengths = data.ticks
    grid = Grid(*truth.shape)
    train = draw(truth, PER_CLASS)
    attrs = legend_attrs(LEGEND) | {"nodata": 0}
    cube = data.tensor.transpose(2, 0, 1).astype(np.uint16, order="C")
    return {
        "scene": scene_array(cube, grid, Bands.of(len(cube), wavelengths=wavelengths)),
        "labels": on_grid(train, grid, attrs=attrs, name="classes"),
        "test": on_grid(np.where(train, 0, truth).astype(np.uint8), grid, attrs=attrs, name="classes"),
    }


def input_urls(folder: str) -> dict[str, str]:
    return {name: f"{folder}/{name}.zarr" for name in ("scene", "labels", "test")}


def write_inputs(folder: str) -> dict[str, str]:
    """Save the inputs as files, unless an earlier run did, and say where each is."""
    urls = input_urls(folder)
    for name, array in indian_pines().items():
        with suppress(FileExistsError):
            write(array, urls[name])
    return urls
