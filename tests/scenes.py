"""Small generated scenes, shared by the tests."""

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from ldtsa_dask.core.bands import Bands
from ldtsa_dask.grid import Grid
from ldtsa_dask.scene.arrays import on_grid, scene_array

UTM = CRS.from_epsg(32633)
ORIGIN = Affine(30, 0, 400_000, 0, -30, 5_800_000)


def fields(height=60, width=70, bands=12, classes=4, noise=120, seed=0):
    """An int16 scene of square fields, scaled by 1e-4 with fill -9999, and its true classes from 1."""
    rng = np.random.default_rng(seed)
    rows, cols = np.indices((height, width))
    truth = ((rows // 15 * 3 + cols // 14) % classes + 1).astype("uint8")
    spectra = 3000 + np.cumsum(rng.normal(0, 200, (classes, bands)), axis=1)
    cube = spectra[truth - 1].transpose(2, 0, 1) + rng.normal(0, noise, (bands, height, width))
    grid = Grid(height, width, ORIGIN, UTM)
    described = Bands.of(bands, wavelengths=np.linspace(400, 2400, bands), scale=1e-4, nodata=-9999)
    return scene_array(cube.astype("int16", order="C"), grid, described), on_grid(truth, grid)


def scattered(truth, per_class=15, seed=0):
    """A label raster with some random pixels of each class, and 0 elsewhere."""
    rng = np.random.default_rng(seed)
    labels = np.zeros_like(truth.values)
    for code in np.unique(truth.values[truth.values > 0]):
        labels.flat[rng.choice(np.flatnonzero(truth.values == code), per_class, replace=False)] = code
    return truth.copy(data=labels)
