"""Files on 180 degrees, or with longitudes beyond it, keep every pixel once."""

import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS
from rasterio.warp import transform

from ldtsa_dask.accuracy import class_areas
from ldtsa_dask.io.mosaic.warp import NUDGE, nearest_pixels
from ldtsa_dask.io.scenes import open_scene
from ldtsa_dask.parallel.lazy import source_of
from ldtsa_dask.scene.geometry import footprints, to_pixels
from ldtsa_dask.scene.grid import Grid, Tiling, Window
from tests.files import geotiff
from tests.scenes import fields, scattered

#: Each pixel has a value of its own.
NUMBERED = np.arange(1, 2401, dtype="int16").reshape(1, 40, 60)
RADIUS = 6_371_007


def pixels_with_data(scene):
    """Their values, the sum of their areas in square metres, and the number of tiles that are read."""
    source = source_of(scene)
    grid = source.grid
    tiling = Tiling(grid.shape, (4096, 256))
    windows = [window for window in map(tiling.window, tiling) if source.covers(window)]
    found = []
    area = 0
    for window in windows:
        values = source.read(window)[0]
        rows, _ = np.nonzero(values > 0)
        found.append(values[values > 0])
        sizes = np.full(len(rows), abs(grid.transform.determinant))
        if grid.crs.is_geographic:
            latitudes = grid.to_map(rows + window.top + 0.5, 0)[1]
            sizes *= np.radians(RADIUS) ** 2 * np.cos(np.radians(latitudes))
        area += sizes.sum()
    return np.concatenate(found), area, len(windows)


@pytest.fixture
def fiji(tmp_path):
    (x,), (y,) = transform(4326, 32760, [180], [-17])
    return geotiff(tmp_path / "a.tif", NUMBERED, Affine(100, 0, x - 3000, 0, -100, y + 2000), "EPSG:32760")


@pytest.mark.parametrize("crs", [4326, 6933, 8857, 8859])
def test_a_utm_tile_on_180_degrees(fiji, crs):
    values, area, tiles = pixels_with_data(open_scene(fiji, crs=crs))
    assert area == pytest.approx(2400 * 100**2, rel=0.03)
    assert len(np.unique(values)) > 2000 and tiles <= 4
    assert {1, 2, 59, 0} <= set(values % 60)


@pytest.mark.parametrize("crs", [4326, 6933])
def test_an_area_across_180_degrees(fiji, crs):
    _, area, _ = pixels_with_data(open_scene(fiji, crs=crs, aoi=(179.98, -17.01, -179.99, -16.99)))
    assert area == pytest.approx(0.03 * 0.02 * np.radians(RADIUS) ** 2 * np.cos(np.radians(17)), rel=0.06)


@pytest.mark.parametrize(
    ("west", "crs"), [(179.7, 6933), (179.7, 32601), (180, 6933), (350, 6933), (-180.3, 6933)]
)
def test_longitudes_beyond_180_are_warped(tmp_path, west, crs):
    path = geotiff(tmp_path / "a.tif", NUMBERED, Affine(0.01, 0, west, 0, -0.01, 0.2), "EPSG:4326")
    values, area, _ = pixels_with_data(open_scene(path, crs=crs, resolution=400))
    assert area == pytest.approx(0.24 * np.radians(RADIUS) ** 2, rel=0.02)
    assert len(np.unique(values)) == 2400


def test_files_that_count_longitudes_differently_meet(tmp_path):
    geotiff(tmp_path / "a.tif", NUMBERED, Affine(0.5, 0, 345, 0, -0.5, 10), "EPSG:4326", nodata=0)
    geotiff(tmp_path / "b.tif", NUMBERED + 3000, Affine(0.5, 0, -30, 0, -0.5, 10), "EPSG:4326", nodata=0)
    expected = np.concatenate([NUMBERED[..., :30] + 3000, NUMBERED], axis=2)
    np.testing.assert_array_equal(open_scene(tmp_path), expected)


def test_a_grid_round_the_pole_reaches_it_and_every_longitude():
    polar = Grid(100, 100, Affine(1e4, 0, -4e5, 0, -1e4, 3e5), CRS.from_epsg(3031))
    world = Grid(1800, 3600, Affine(0.1, 0, -180, 0, -0.1, 90), CRS.from_epsg(4326))
    (window,) = footprints(polar, world)
    assert (window.left, window.right, window.bottom) == (0, 3600, 1800)


@pytest.mark.parametrize(("crs", "size"), [(3035, 10), (32632, 30), (4326, 0.001), (6933, 2000)])
def test_interpolated_positions_are_those_of_exact_projection(crs, size):
    file = Grid(5000, 5000, Affine(20, 0, 300_000, 0, -20, 5_800_000), CRS.from_epsg(32633))
    (x,), (y,) = transform(32633, crs, [310_000], [5_790_000])
    grid = Grid(400, 400, Affine(size, 0, x, 0, -size, y), CRS.from_epsg(crs))
    window = Window(7, 21, 390, 373)
    centres = grid.to_map(*(np.mgrid[window.slices] + 0.5))
    exact = np.floor(np.array(to_pixels(*centres, grid.crs, file)) + NUDGE)
    np.testing.assert_array_equal(nearest_pixels(grid, window, file, cut=False), exact)


@pytest.mark.slow
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:6933"])
def test_the_command_maps_both_sides_with_the_right_area(tmp_path, command, crs):
    (x,), (y,) = transform(4326, 32760, [180], [-17])
    corner = Affine(100, 0, x - 3500, 0, -100, y + 3000)
    scene, truth = fields(bands=6, noise=30)
    geotiff(tmp_path / "a.tif", scene.values, corner, "EPSG:32760")
    geotiff(tmp_path / "labels.tif", scattered(truth).values[None], corner, "EPSG:32760")
    status, _, errors = command(f"classify a.tif --labels labels.tif --crs {crs} --context 0 -o out")
    assert status == 0, errors
    hectares = [row["hectares"] for row in class_areas(tmp_path / "out/classes.tif")]
    np.testing.assert_allclose(hectares[:4], np.bincount(truth.values.ravel())[1:], rtol=0.06)
