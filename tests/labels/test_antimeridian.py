import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.crs import CRS

from ldtsa_dask import assess, sample
from ldtsa_dask.scene.arrays import on_grid, scene_array
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.geometry import moved
from ldtsa_dask.scene.grid import Grid

LONLAT = CRS.from_epsg(4326)
GRIDS = {
    "above 180": Grid(40, 60, Affine(0.1, 0, 177, 0, -0.1, -15), LONLAT),
    "below -180": Grid(40, 60, Affine(0.1, 0, -183, 0, -0.1, -15), LONLAT),
    "world": Grid(40, 3600, Affine(0.1, 0, -180, 0, -0.1, -15), LONLAT),
    "world from 0": Grid(40, 3600, Affine(0.1, 0, 0, 0, -0.1, -15), LONLAT),
    "UTM": Grid(40, 60, Affine(10_000, 0, 520_000, 0, -10_000, 8_340_000), CRS.from_epsg(32760)),
    "equal area": Grid(40, 3472, Affine(10_000, 0, -17_360_000, 0, -10_000, -1_900_000), CRS.from_epsg(6933)),
}


def scene_and_truth(grid):
    """Class 1 lies across 180 degrees, and class 2 east of it."""
    rows, cols = np.indices(grid.shape) + 0.5
    lon, lat = moved(*grid.to_map(rows, cols), grid.crs, LONLAT)
    between = (lat > -17) & (lat < -16)
    truth = np.select(
        [between & (np.abs(lon % 360 - 180) < 0.5), between & (np.abs(lon % 360 - 181.5) < 0.5)], [1, 2]
    )
    return scene_array(np.array([rows, cols]), grid, Bands.of(2)), truth


def image(scene, labels):
    samples = sample(scene, labels)
    codes = np.zeros(scene.shape[1:], int)
    codes[samples.rows, samples.cols] = samples.y
    return codes


def polygons(way):
    shapes = shapely.segmentize([shapely.box(179.5, -17, 180.5, -16), shapely.box(181, -17, 182, -16)], 0.03)
    if way == "wrapped":
        shapes = shapely.transform(shapes, lambda xy: np.where(xy > 180, xy - 360, xy))
    frame = gpd.GeoDataFrame({"class": [1, 2]}, geometry=shapes, crs=4326)
    return frame.to_crs(32760) if way == "UTM" else frame


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize("way", ["above 180", "wrapped", "UTM"])
def test_polygons_across_the_antimeridian(name, way):
    scene, truth = scene_and_truth(GRIDS[name])
    assert np.count_nonzero(truth == 1) > 90
    assert np.array_equal(image(scene, polygons(way)), truth)


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize("labels_on", ["above 180", "world"])
def test_label_rasters_across_the_antimeridian(name, labels_on):
    scene, truth = scene_and_truth(GRIDS[name])
    labels = on_grid(scene_and_truth(GRIDS[labels_on])[1], GRIDS[labels_on])
    assert np.array_equal(image(scene, labels), truth)
    report = assess(on_grid(truth, GRIDS[name]), labels)
    assert (report.n, report.overall_accuracy) == (np.count_nonzero(truth), 1)


def test_a_polygon_across_the_prime_meridian_on_a_grid_from_0_to_360():
    scene = scene_and_truth(GRIDS["world from 0"])[0]
    labels = polygons("above 180")
    codes = image(scene, labels.set_geometry(labels.translate(-180)))
    assert np.flatnonzero((codes == 1).any(axis=0)).tolist() == [*range(5), *range(3595, 3600)]
