"""Files that others made: each is read, or refused for a true cause."""

import geopandas as gpd
import h5py
import numpy as np
import pytest
import rasterio
import scipy.io
import xarray as xr

import ldtsa_dask as ld
from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.io.scenes import open_layer, open_scene
from ldtsa_dask.scene.arrays import bands_of, grid_of, legend_of
from ldtsa_dask.scene.bands import fill_values
from tests.files import physical

pytestmark = pytest.mark.slow

REFUSED = {
    "*.gpkg": "without a raster",
    "*.csv": "table or a vector",
    "*.shp": "table or a vector",
    "*.shx": "table or a vector",
    "*.dbf": "table or a vector",
    "*.prj": "no raster",
    "enmap_berlin.hdr": "no data file",
    "rfc.hdr": "no data file",
    "array_dimensions.zarr": "not evenly spaced",  # its coordinates were never written
    "PLANET_SCOPE_3D.nc": "2 steps along 'time'",
    "testfile1.mat": "no cube",
    "testfile12.mat": "no cube",
    "testfile15.mat": "no cube",
}
#: Band, y and x of the files that GDAL does not read alike.
SHAPES = {
    "EMIT_L1B_OBS_*": (11, 318, 354),
    "EMIT_L2A_MASK_*": (8, 318, 354),
    "fake_EMIT_*": (2, 3, 3),
    "fake_PACE_OCI.nc": (4, 2, 3),
    "scale_offset.nc": (1, 21, 21),
    "byte_cf1.zarr": (1, 20, 20),
    "order_f_u1_3d.zarr": (2, 3, 4),
    "v3": (3, 12, 14),
    "testfile14.mat": (2, 3, 4),
    "an_hsi_image_sub_for_demo.mat": (72, 51, 88),
    "an_hsi_img_for_class_demo.mat": (72, 31, 20),
    "ex.h5": (426, 30, 30),
    "nonstandard_dim.nc": (1, 11, 11),
    "sentinel_2_L1C_geographic.nc": (2, 11, 12),
    "tmmx_20190121.nc": (1, 585, 1386),
}


def entry(table, path):
    return next((value for pattern, value in table.items() if path.match(pattern)), None)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_every_file_is_read_or_refused(data, subtests):
    folders = ("formats/*/*", "scenes/potsdam_enmap/**/*.*", "scenes/nc_landsat7/*")
    paths = [path for pattern in folders for path in sorted(data.glob(pattern))]
    assert len(paths) > 100
    for path in paths:
        with subtests.test(path.name):
            if cause := entry(REFUSED, path):
                with pytest.raises(LdtsaError, match=cause):
                    open_scene(path)
            elif shape := entry(SHAPES, path):
                assert open_scene(path).values.shape == shape
            elif path.suffix == ".hdr":
                twin = next(
                    p
                    for p in paths
                    if p != path and path in (p.with_suffix(".hdr"), p.parent / f"{p.name}.hdr")
                )
                assert open_scene(path).identical(open_scene(twin))
            else:
                agrees_with_gdal(path)


def agrees_with_gdal(path):
    scene = open_scene(path, chunks=256)
    with rasterio.open(path) as file:
        assert (grid_of(scene).transform, grid_of(scene).crs) == (file.transform, file.crs)
        expected = file.read(list(range(1, len(scene) + 1)), masked=True)
    hidden = np.ma.getmaskarray(expected)
    np.testing.assert_array_equal(scene.values[~hidden], expected.data[~hidden])
    if bands_of(scene).zero_fill:
        hidden = np.broadcast_to(hidden.all(axis=0), hidden.shape)
    values = expected.data
    undeclared = (values == values[0]).all(axis=0) & np.isin(values[0], fill_values(scene.dtype))
    np.testing.assert_array_equal(np.isnan(physical(scene)), hidden | undeclared)


def test_the_enmap_mosaic(data):
    folder = data / "scenes/potsdam_enmap/images"
    scene = open_scene(folder, chunks=50)
    values, bands = physical(scene), bands_of(scene)
    assert scene.shape == (224, 192, 160) and bands.wavelengths[0] == 418.24 and bands.scale[0] == 1e-4
    assert np.flatnonzero(np.isnan(values).all(axis=(1, 2))).tolist() == list(range(129, 135))
    assert np.isfinite(values[0]).sum() == 18 * 32 * 32
    for path in folder.iterdir():
        tile = open_scene(path)
        np.testing.assert_array_equal(scene.sel(x=tile["x"], y=tile["y"]), tile)


def test_the_landsat_bands(data):
    scene = open_scene(data / "scenes/nc_landsat7/lsat7_*.tif")
    assert bands_of(scene).labels == ("10", "20", "30", "40", "50", "70")
    with rasterio.open(data / "scenes/nc_landsat7/lsat7_2000_70.tif") as file:
        np.testing.assert_array_equal(
            physical(scene)[5], file.read(1, masked=True).astype(float).filled(np.nan)
        )
    with pytest.raises(LdtsaError, match="landsat96_labelled_pixels"):
        open_scene(data / "scenes/nc_landsat7")


def test_emit_pixels_lie_at_their_own_latitude_and_longitude(data):
    path = next(data.glob("formats/emit_georeader/*OBS*"))
    for name, axis in (("lat", "y"), ("lon", "x")):
        placed = open_scene(path, variable=name)
        error = placed.copy(data=physical(placed)) - placed[axis]
        assert abs(error).median() < grid_of(placed).transform.a


def test_neon_and_matlab_values(data):
    with h5py.File(data / "formats/neon_h5/ex.h5") as file:
        expected = file["SJER/Reflectance/Reflectance_Data"][()].transpose(2, 0, 1) / 10000
    scene = open_scene(data / "formats/neon_h5/ex.h5")
    np.testing.assert_allclose(physical(scene), expected)
    assert grid_of(scene).bounds == (257_000, 4_111_970, 257_030, 4_112_000)
    path = data / "formats/muufl_mat/an_hsi_img_for_class_demo.mat"
    np.testing.assert_array_equal(open_scene(path), scipy.io.loadmat(path)["hsi_sub"].transpose(2, 0, 1))


def test_an_envi_class_file(data):
    assert legend_of(open_layer(data / "formats/gdal_envi/testenviclasses.hdr")).names == ("Black", "White")


def test_a_cloudy_series_becomes_a_map_without_holes_in_one_command(data, command, tmp_path):
    folder = data / "scenes/slovenia_s2"
    fields = gpd.read_file(folder / "land_use.gpkg").query("LULC_ID > 0")
    fields.iloc[::2].to_file(tmp_path / "train.gpkg")
    line = f"classify {folder / 'ndvi.nc'} --labels train.gpkg --column LULC_ID -o out"
    status, _, errors = command(line)
    assert status and "68 steps" in errors and "median" in errors
    status, _, errors = command(f"{line} --mask cloud --time 1MS")
    assert status == 0, errors
    classes = open_layer(tmp_path / "out/classes.tif")
    assert classes.shape == (101, 100) and (classes != classes.attrs["nodata"]).all()
    assert ld.assess(classes, ld.open_labels(fields.iloc[1::2], column="LULC_ID")).overall_accuracy > 0.75


def test_a_model_of_one_year_maps_the_next(data):
    folder = data / "scenes/slovenia_s2"
    series = xr.load_dataset(folder / "ndvi.nc", decode_coords="all")
    labels = ld.open_labels(gpd.read_file(folder / "land_use.gpkg").query("LULC_ID > 0"), column="LULC_ID")
    years = [open_scene(series.sel(time=year), mask="cloud", time="2MS") for year in ("2016", "2017")]
    model = ld.SceneClassifier(context=0, max_per_class=100).fit(years[0], labels)
    first, second = (model.predict(year).values for year in years)
    assert (first == second).mean() > 0.5


@pytest.mark.parametrize("option", ["--time stack", "--time 1MS"])
def test_modis_dates_and_18_points_become_a_map_in_one_command(data, command, tmp_path, option):
    folder = data / "scenes/sinop_modis"
    status, _, errors = command(
        f"classify {folder} --labels {folder / 'samples_sinop_crop.csv'} {option} -o out"
    )
    assert status == 0, errors
    classes = open_layer(tmp_path / "out/classes.tif")
    assert classes.shape == (147, 255) and (classes != classes.attrs["nodata"]).all()
    assert len(np.unique(classes)) >= 4
