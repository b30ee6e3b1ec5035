"""The same jobs with other tools. Each takes stored integers as they are, which is its fastest way."""

import warnings

import dask.array as da
import numpy as np
import spectral
import xarray as xr
from dask_ml.wrappers import ParallelPostFit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn_raster import FeatureArrayEstimator

warnings.filterwarnings("ignore", module="sklearn_raster")


def lda():
    return LinearDiscriminantAnalysis()


def lda_1nn():
    return make_pipeline(
        LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto"), KNeighborsClassifier(1)
    )


def sklearn_raster(estimator, samples, stored, method="predict"):
    """A lazy result of `method`, from the scene as its usual library reads it."""
    fitted = FeatureArrayEstimator(estimator).fit(samples.X, samples.y)
    scene = xr.DataArray(stored.array(), dims=("band", "y", "x"), coords={"band": np.arange(stored.shape[0])})
    return getattr(fitted, method)(scene, **{"nodata_output": 0} if method == "predict" else {})


def dask_ml(estimator, samples, stored):
    fitted = ParallelPostFit(estimator, predict_meta=samples.y[:1]).fit(samples.X, samples.y)
    cube = stored.array()
    # Tile by tile: reshaping the whole cube would shuffle it.
    tiles = [
        [
            fitted.predict(tile.reshape(len(cube), -1).T).reshape(tile.shape[1:])
            for tile in (cube.blocks[0, i, j] for j in range(cube.numblocks[2]))
        ]
        for i in range(cube.numblocks[1])
    ]
    return xr.DataArray(da.block(tiles), dims=("y", "x"))


def to_zarr(result, path):
    xr.Dataset({"result": (result.dims, result.data)}).to_zarr(path, consolidated=False)


def spectral_python(samples, stored, path):
    """Plain LDA as a linear transform of an ENVI file, in one process."""
    fitted = lda().fit(samples.X, samples.y)
    transform = spectral.LinearTransform(fitted.coef_, post=fitted.intercept_)
    image = spectral.envi.open(stored.path.with_suffix(".hdr"), stored.path).open_memmap()
    step = stored.size[0]
    best = [transform(np.array(image[top : top + step])).argmax(axis=2) for top in range(0, len(image), step)]
    fitted.classes_[np.concatenate(best)].astype("uint8").tofile(path)
