"""Small generated scenes, shared by the tests."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from ldtsa_dask.parallel.lazy import lazy_scene
from ldtsa_dask.scene.arrays import bands_of, grid_of, on_grid, scene_array
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.grid import Grid
from ldtsa_dask.scene.source import Source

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


@dataclass(kw_only=True, eq=False)
class Logged(Source):
    """Serves an array, and notes each read in a file, so that reads in other processes count too."""

    cube: np.ndarray
    log: Path

    def read(self, window, bands=slice(None)):
        with open(self.log, "a") as log:
            print(window, bands, file=log)
        return self.cube[(bands, *window.slices)]


def counted(scene, folder, size=(16, 16), block=(16, 16), band_block=None):
    """The scene as if from a file, and a function that lists the reads so far."""
    log = folder / "reads.log"
    log.touch()
    about = {"grid": grid_of(scene), "bands": bands_of(scene), "dtype": scene.dtype, "token": str(log)}
    source = Logged(**about, block=block, band_block=band_block, urls=(), cube=scene.values, log=log)
    return lazy_scene(source, size), lambda: log.read_text().splitlines()
