"""Scenes with known classes, real and generated, and training draws from them."""

import os
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import io, ndimage, spatial

import ldtsa_dask as ld
from ldtsa_dask.scene.arrays import bands_of


@dataclass(frozen=True, eq=False)
class Labelled:
    """A (band, y, x) cube with NaN for nodata, and its (y, x) classes from 1, with 0 for unknown."""

    cube: np.ndarray
    truth: np.ndarray

    @cached_property
    def scene(self):
        return ld.open_scene(xr.DataArray(self.cube, dims=("band", "y", "x")))

    def draw(self, per_class, seed):
        """A training map of random pixels, at most half of any class."""
        rng, train = np.random.default_rng(seed), np.zeros_like(self.truth)
        for code in np.unique(self.truth[self.truth > 0]):
            pixels = np.flatnonzero(self.truth == code)
            train.flat[rng.choice(pixels, min(per_class, len(pixels) // 2), replace=False)] = code
        return train

    def fit(self, train, **options):
        return ld.SceneClassifier(**options).fit(self.scene, xr.DataArray(train, dims=("y", "x")))

    def tested(self, train):
        """Where the class is known and was not trained on."""
        return (self.truth > 0) & (train == 0)


def folder_of(name):
    if not os.environ.get("LDTSA_TEST_DATA"):
        raise SystemExit("Set LDTSA_TEST_DATA to the folder that holds scenes/.")
    return Path(os.environ["LDTSA_TEST_DATA"], "scenes", name)


def _from_files(scene_files, label_file):
    scene = ld.open_scene(str(scene_files))
    samples = ld.sample(scene, ld.open_labels(label_file), max_per_class=None)
    cube = bands_of(scene).take(samples.band_index).physical(scene.values[samples.band_index], np.float32)
    cube[:, np.isnan(cube).any(axis=0)] = np.nan
    truth = np.zeros(cube.shape[1:], np.uint8)
    truth[samples.rows, samples.cols] = samples.y
    return Labelled(cube, truth)


@cache
def splits():
    """The published training maps of Indian Pines."""
    return dict(np.load(folder_of("indian_pines") / "splits.npz"))


def indian_pines():
    cube = np.load(Path(find_spec("tensorly").origin).parent / "datasets/data/Indian_pines_corrected.npy")
    return Labelled(np.ascontiguousarray(cube.transpose(2, 0, 1), np.float32), splits()["truth"])


def potsdam():
    folder = folder_of("potsdam_enmap")
    return _from_files(folder / "images/*.tif", folder / "enmap_landcover_unstyled.tif")


def nc_landsat():
    folder = folder_of("nc_landsat7")
    return _from_files(folder / "lsat7_2000_*.tif", folder / "landsat96_labelled_pixels.tif")


def jasper_ridge():
    stored = np.load(folder_of("jasper_ridge") / "scene.npz")
    classes = np.unique(stored["labels"], return_inverse=True)[1].astype(np.uint8) + 1
    return Labelled(np.ascontiguousarray(stored["cube"].transpose(2, 0, 1), np.float32), classes)


def houston():
    """The table has no geometry, so its spectra are laid out in random order, as pixels of an image."""
    folder = folder_of("houston2013_pixels")
    spectra, classes = (io.loadmat(folder / f"{name}.mat")[name] for name in ("HSI_TrSet", "TrLabel"))
    order = np.random.default_rng(0).permutation(len(spectra)).reshape(48, -1)
    return Labelled(spectra.T[:, order].astype(np.float32), classes.ravel()[order].astype(np.uint8))


def _spectra(rng, objects, classes, contrast, blur, noise, bands=80):
    """A scene of `objects`, each a variant of its class, with texture, shading, mixed edges and noise."""
    shapes = ndimage.gaussian_filter1d(rng.normal(size=(12, bands)), 3)
    shapes /= shapes.std(axis=1, keepdims=True)
    means = rng.normal(0, contrast, (classes.max() + 1, 12))[classes] + rng.normal(
        0, 0.15, (len(classes), 12)
    )
    mixture = ndimage.gaussian_filter(means[objects], (blur, blur, 0))
    texture = ndimage.gaussian_filter(rng.normal(size=mixture.shape), (0.6, 0.6, 0))
    shading = 1 + 0.1 * ndimage.gaussian_filter(rng.normal(size=objects.shape), 1)[..., None]
    cube = ((mixture + texture * rng.uniform(0.3, 1.5, 12)) @ shapes + 30) * shading
    cube += rng.normal(0, noise, cube.shape)
    return Labelled(
        cube.transpose(2, 0, 1).astype(np.float32, order="C"), classes[objects].astype(np.uint8) + 1
    )


def fields(seed, side=160):
    """Irregular parcels about 22 pixels across, of nine similar crops."""
    rng = np.random.default_rng(seed)
    parcels = spatial.KDTree(rng.uniform(0, side, (54, 2))).query(np.indices((side, side)).T)[1]
    return _spectra(rng, parcels, np.arange(54) % 9, contrast=0.5, blur=0.5, noise=2)


def town(seed, side=160):
    """Two kinds of open ground, roads 2 or 3 pixels wide, and roofs of 3 to 12 pixels in four materials."""
    rng = np.random.default_rng(seed)
    objects = (ndimage.gaussian_filter(rng.normal(size=(side, side)), 5) > 0).astype(int)
    roofs = side**2 // 130
    for n in range(roofs):
        (top, left), (height, width) = rng.integers(0, side, 2), rng.integers(3, 13, 2)
        objects[top : top + height, left : left + width] = 3 + n
    for at in range(9, side, 29):
        objects[at : at + 2] = objects[:, at : at + 3] = 2
    return _spectra(rng, objects, np.r_[0, 1, 2, 3 + np.arange(roofs) % 4], contrast=0.65, blur=0.4, noise=2)
