"""Seven real scenes with the field of each label, from LDTSA_TEST_DATA."""

from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import rioxarray
import xarray as xr
from rasterio.features import rasterize
from scipy import ndimage

import ldtsa_dask as ld
from benchmarks.labelled import folder_of


class Scene(NamedTuple):
    cube: np.ndarray  # (band, y, x), NaN for nodata
    truth: np.ndarray  # 0 is unlabelled
    fields: np.ndarray  # the id of each labelled pixel's field
    is_image: bool  # False where only labelled pixels have spectra, so that context would cheat

    def fit(self, train):
        return ld.SceneClassifier(context="auto" if self.is_image else 0).fit(self.array, train)

    @property
    def array(self):
        return xr.DataArray(self.cube, dims=("band", "y", "x"))


def image(cube, truth, fields=None, is_image=True):
    cube = np.ascontiguousarray(cube, np.float32)
    truth = np.where(np.isfinite(cube).all(axis=0), truth, 0).astype(np.uint8)
    if fields is None:
        fields = np.zeros(truth.shape, int)
        for code in np.unique(truth[truth > 0]):
            regions = ndimage.label(truth == code, np.ones((3, 3)))[0]
            fields[regions > 0] = regions[regions > 0] + fields.max()
    return Scene(cube, truth, fields * (truth > 0), is_image)


def placed(X, y, rows, cols, fields=None):
    """Spectra at their own pixels, less the rows and columns that lie far from all of them."""
    rows, cols = (np.searchsorted(np.union1d(at, at + 1), at) for at in (rows, cols))
    cube = np.full((X.shape[1], rows.max() + 1, cols.max() + 1), np.nan, np.float32)
    truth, ids = np.zeros((2, *cube.shape[1:]), int)
    cube[:, rows, cols], truth[rows, cols] = X.T, y
    if fields is not None:
        ids[rows, cols] = fields
    return image(cube, truth, None if fields is None else ids, is_image=False)


def series(X, y, lon, lat):
    """Pixel time series, laid out by rank of longitude and latitude. A class's "fields" are four belts."""
    side = int(np.ceil(np.sqrt(len(y))))
    cols = np.argsort(np.argsort(lon, kind="stable")) // side
    rows = np.argsort(np.lexsort((lat, cols))) % side
    belts = pd.Series(lon).groupby(y).rank(pct=True, method="min").mul(4).clip(upper=3.9).astype(int)
    return placed(X.reshape(len(y), -1), y, 2 * rows, 2 * cols, 4 * y + belts.to_numpy())


def burnt(layer, frame, column):
    """Class codes and field ids of polygons, on a layer's grid."""
    frame = frame.to_crs(layer.rio.crs)
    codes = pd.factorize(frame[column], sort=True)[0] + 1
    return [
        rasterize(
            zip(frame.geometry, values, strict=True),
            layer.rio.shape,
            transform=layer.rio.transform(),
            dtype="int32",
        )
        for values in (codes, range(1, len(frame) + 1))
    ]


def pines():
    import tensorly.datasets

    folder = Path(tensorly.datasets.__file__).parent / "data"
    cube = np.load(folder / "Indian_pines_corrected.npy")
    return image(cube.transpose(2, 0, 1), np.load(folder / "Indian_pines_gt.npy"))


def nc_landsat():
    def read(path):
        return rioxarray.open_rasterio(path, masked=True)[0].values

    folder = folder_of("nc_landsat7")
    cube = [read(path) for path in sorted(folder.glob("lsat7_2000_*.tif"))]
    return image(cube, np.nan_to_num(read(folder / "landsat96_labelled_pixels.tif")))


def sentinel2():
    folder = folder_of("sentinel2_polygons")
    bands = [rioxarray.open_rasterio(path)[0] for path in sorted(folder.glob("B*.tif"))]
    cube = [band.rio.reproject_match(bands[0]).values for band in bands]
    return image(cube, *burnt(bands[0], gpd.read_file(folder / "train_polys.shp"), "class"))


def slovenia_series():
    stack = xr.load_dataset(folder_of("slovenia_s2") / "ndvi.nc", engine="h5netcdf", decode_coords="all")
    filled = stack.ndvi.where(stack.cloud == 0).interpolate_na("time").dropna("time")
    frame = gpd.read_file(folder_of("slovenia_s2") / "land_use.gpkg").query("LULC_ID > 0")
    return image(filled.values, *burnt(stack.ndvi, frame, "LULC_ID"))


def botswana():
    table = np.load(folder_of("botswana_pixels") / "pixels.npz")
    return placed(table["X"], table["y"], *table["rowcol"].T)


def sits(name):
    table = np.load(folder_of("sits_pixels") / f"{name}.npz")
    return series(table["X"], table["y"].astype(int), table["lon"], table["lat"])


SCENES = {
    "pines": pines,
    "botswana": botswana,
    "nc_landsat": nc_landsat,
    "sentinel2": sentinel2,
    "slovenia_series": slovenia_series,
    "modis_series": lambda: sits("mato_grosso_modis"),
    "cbers_series": lambda: sits("cerrado_cbers"),
}
