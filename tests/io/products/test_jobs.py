"""Deliveries to maps, each as one command."""

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
import xarray as xr

from tests import catalogues
from tests.catalogues import FIELD, NORTH, WEST
from tests.web import web  # noqa: F401

pytestmark = pytest.mark.slow


def test_a_real_landsat_folder_gives_a_map_with_no_class_on_cloud(data, command):
    folder = data / "downloads/landsat_c2"
    name = "LC08_L2SP_008059_20191201_20200825_02_T1"
    with rasterio.open(folder / f"{name}_QA_PIXEL.TIF") as file:
        clear = (file.read(1) & 0b11111) == 0
    with rasterio.open(folder / f"{name}_SR_B6.TIF") as file:
        moist = file.read(1) < np.median(file.read(1)[clear])
        # Some of the points lie on cloud, as a user's would.
        rows, cols = np.random.default_rng(0).integers(0, clear.shape[0], (2, 1200))
        points = shapely.points(*file.xy(rows, cols))
        cover = np.where(moist[rows, cols], "moist", "dry")
        gpd.GeoDataFrame({"cover": cover}, geometry=points, crs=file.crs).to_file("points.gpkg")

    assert command(f"classify {folder} --labels points.gpkg --context 0 -o out")[0] == 0

    with rasterio.open("out/classes.tif") as file:
        classes = file.read(1, masked=True)
    np.testing.assert_array_equal(classes.mask, ~clear)
    assert np.mean((classes == 2)[clear] == moist[clear]) > 0.85


def test_a_served_collection_of_two_zones_and_twelve_dates_gives_one_seamless_map(web, command):  # noqa: F811
    catalogues.write_season(web.folder)
    region = catalogues.write_labels_and_region(web.folder)

    options = "--aoi region.gpkg --time 1MS --crs EPSG:3035 --resolution 30 --labels fields.gpkg --context 0"
    assert command(f"classify {web.url}/items.json {options} -o out")[0] == 0

    classes = xr.open_zarr("out/result.zarr", mask_and_scale=False).classes
    xs, ys = np.meshgrid(classes.x, classes.y)
    mapped = classes.values != classes.attrs["nodata"]
    assert mapped[shapely.contains_xy(region.buffer(-30), xs, ys)].all()
    assert not mapped[~shapely.contains_xy(region.buffer(30), xs, ys)].any()
    from_edges = np.abs(np.array([xs - WEST, NORTH - ys]) % FIELD - FIELD / 2)
    inner = mapped & (from_edges.max(axis=0) < FIELD / 2 - 30)
    np.testing.assert_array_equal(classes.values[inner], catalogues.crop_at(xs, ys)[inner] + 1)
