"""Run `ldtsa` as a user does, and the files that it needs."""

import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
from shapely import box

import ldtsa_dask as ld
from tests.scenes import ORIGIN, UTM, fields, scattered

ROOT = Path(__file__).parents[1]
LDTSA = [sys.executable, "-m", "ldtsa_dask"]


def ldtsa(*words, cwd=None):
    return subprocess.run([*LDTSA, *map(str, words)], capture_output=True, text=True, cwd=cwd, timeout=300)


def write_job(folder, **options):
    """scene.tif, train.tif and test.tif in a folder. Returns the true classes."""
    scene, truth = fields(**options)
    train = scattered(truth)
    for name, array in {"scene": scene, "train": train, "test": truth.where(train == 0, 0)}.items():
        ld.write(array, folder / f"{name}.tif")
    return truth


def write_mosaic_job():
    """tiles/ in two UTM zones, and fields.gpkg with the column "crop", in the current folder."""
    scene, truth = fields()
    ld.write(scene[:, :, :40], "tiles/west.tif")
    ld.write(scene[:, :, 35:].rio.reproject(32632, resolution=30), "tiles/east.tif")
    corners = [(row, col) for row in range(2, 60, 15) for col in range(2, 70, 14)]
    polygons = [box(*ORIGIN @ (col, row + 10), *ORIGIN @ (col + 10, row)) for row, col in corners]
    crops = [f"crop {truth.values[corner]}" for corner in corners]
    gpd.GeoDataFrame({"crop": crops}, geometry=polygons, crs=UTM).to_crs(4326).to_file("fields.gpkg")


def write_points(path, truth, codes, per_class, column="class", seed=0, **options):
    """Random points of some classes, named "crop 1" and so on."""
    labels = scattered(truth, per_class, seed).values
    rows, cols = np.concatenate([np.nonzero(labels == code) for code in codes], axis=1)
    names = [f"crop {code}" for code in labels[rows, cols]]
    points = gpd.points_from_xy(*ORIGIN @ (cols + 0.5, rows + 0.5))
    gpd.GeoDataFrame({column: names}, geometry=points, crs=UTM).to_file(path, **options)
