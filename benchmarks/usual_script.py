"""The script that users write today: python usual_script.py CUBE.zarr POINTS.gpkg OUT.zarr

It starts a local cluster, samples the labelled pixels, fits a default random forest, predicts with
sklearn-raster and writes zarr. It gives no accuracy, confidence, GeoTIFF or report.
"""

import sys

import geopandas as gpd
import xarray as xr
from distributed import Client, LocalCluster
from sklearn.ensemble import RandomForestClassifier
from sklearn_raster import FeatureArrayEstimator


def main(cube_path, points_path, output):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        cube = xr.open_zarr(cube_path, consolidated=False)["cube"]
        cube = cube.assign_coords(band=range(cube.sizes["band"]))
        points = gpd.read_file(points_path)
        x = xr.DataArray(points.geometry.x.values, dims="point")
        y = xr.DataArray(points.geometry.y.values, dims="point")
        spectra = cube.sel(x=x, y=y, method="nearest").transpose("point", "band").values
        forest = FeatureArrayEstimator(RandomForestClassifier(random_state=0))
        classes = forest.fit(spectra, points["class"].values).predict(cube, nodata_output=0)
        xr.Dataset({"classes": (classes.dims, classes.data)}).to_zarr(output, consolidated=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
