"""xarray objects as other tools make them."""

import datetime

import dask.array as da
import numpy as np
import pytest
import rioxarray
import xarray as xr
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.io.scenes import open_scene
from ldtsa_dask.scene.arrays import bands_of, grid_of, scene_array
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.conform import as_scene
from ldtsa_dask.scene.grid import Grid
from tests.files import cube, envi, geotiff, physical
from tests.scenes import ORIGIN, UTM

VALUES = cube()
GRID = Grid(20, 30, ORIGIN, UTM)
ROTATED = ORIGIN @ Affine.rotation(25)
UNEVEN = Bands.of(5, list("abcde"), [5e2, 6e2, 7e2, 8e2, 9e2], [1, 2, 3, 4, 5], [0, 0, 1, 0, 0],
                  [0, -1, np.nan, 0, 0], [1, 1, 0, 1, 1], separate=True)  # fmt: skip


def same_bands(one, other):
    np.testing.assert_equal(vars(one), vars(other))


def centres(grid):
    return np.array(grid.to_map(*(np.indices(grid.shape) + 0.5)))


@pytest.mark.parametrize("bands", [UNEVEN, Bands.of(5), Bands.of(5, scale=1e-4, offset=-0.1, nodata=0)])
@pytest.mark.parametrize("grid", [GRID, Grid(20, 30), Grid(20, 30, ROTATED, UTM)])
@pytest.mark.parametrize("name", ["v2.zarr", "v3.zarr", "cube.nc"])
def test_bands_and_grid_survive_storage(tmp_path, bands, grid, name):
    scene, path = scene_array(VALUES, grid, bands), tmp_path / name
    if name.endswith(".nc"):
        scene.to_netcdf(path, engine="h5netcdf")
    else:
        scene.to_zarr(path, zarr_format=int(name[1]), consolidated=False)
    again = open_scene(path)
    same_bands(bands_of(again), bands)
    assert grid_of(again) == grid
    np.testing.assert_array_equal(again, VALUES, strict=True)


def test_a_selection_of_bands_keeps_their_meaning():
    scene = as_scene(scene_array(VALUES, GRID, UNEVEN).isel(band=[4, 2, 1]))
    same_bands(bands_of(scene), UNEVEN.take([4, 2, 1]))
    same_bands(bands_of(as_scene(scene.isel(band=2))), UNEVEN.take([1]))


def test_a_conforming_scene_keeps_its_dask_array(no_compute):
    scene = scene_array(da.from_array(VALUES, 7), GRID, UNEVEN)
    with no_compute():
        assert as_scene(scene).data.name == scene.data.name


spans = st.builds(slice, st.integers(0, 9), st.integers(10, 20), st.integers(1, 12))


@given(spans, spans, st.booleans(), st.sampled_from([ORIGIN, ROTATED, Affine(1e-4, 0, 13.3, 0, -1e-4, 52.1)]))
def test_cropped_strided_and_flipped_pixels_stay_in_place(rows, cols, flip, transform):
    grid, step = Grid(20, 30, transform, UTM), -1 if flip else 1
    scene = scene_array(VALUES, grid, Bands.of(5))[:, rows, cols][:, ::step]
    expected = centres(grid)[:, rows, cols][:, ::step]
    np.testing.assert_allclose(centres(grid_of(as_scene(scene))), expected, rtol=1e-13)


def test_a_rotated_rioxarray_crop_stays_in_place(tmp_path):
    crop = rioxarray.open_rasterio(geotiff(tmp_path / "a.tif", VALUES, ROTATED))[:, 3:9, 5:20:2]
    expected = centres(Grid(20, 30, ROTATED))[:, 3:9, 5:20:2]
    np.testing.assert_allclose(centres(grid_of(as_scene(crop))), expected, rtol=1e-12)


def test_one_pixel_keeps_its_size():
    assert grid_of(scene_array(VALUES, GRID, UNEVEN)[:, 4:5, 2:3]).transform == ORIGIN @ Affine.translation(
        2, 4
    )


@pytest.mark.parametrize(
    "dims",
    [
        ("band", "y", "x"),
        ("wavelength", "lat", "lon"),
        ("feature", "Northing", "Easting"),
        ("bands", "a", "b"),
    ],
)
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (1, 0, 2)])
def test_dimensions_are_found_by_name(dims, order):
    array = xr.DataArray(VALUES, dims=dims).transpose(*(dims[n] for n in order)).expand_dims("time")
    scene = as_scene(array)
    assert scene.dims == ("band", "y", "x") and grid_of(scene) == Grid(20, 30)
    np.testing.assert_array_equal(scene, VALUES)


@pytest.mark.parametrize("units", [{}, {"units": "um"}, {"units": "Micrometers"}])
def test_micrometres_become_nanometres(units):
    coords = {"wavelength": ("wavelength", [0.45, 0.55, 0.865, 1.61, 2.2], units)}
    scene = as_scene(xr.DataArray(VALUES.transpose(1, 2, 0), coords, ("y", "x", "wavelength")))
    assert scene["wavelength"].values.tolist() == [450, 550, 865, 1610, 2200]


def test_longitude_and_latitude_are_wgs84():
    coords = {
        "lat": (52 - 0.01 * np.arange(20)).astype("f4"),
        "lon": (13 + 0.01 * np.arange(30)).astype("f4"),
    }
    grid = grid_of(as_scene(xr.DataArray(VALUES, coords, ("band", "lat", "lon"))))
    assert grid.crs.to_epsg() == 4326
    assert grid.transform.almost_equals(Affine(0.01, 0, 12.995, 0, -0.01, 52.005))


@pytest.mark.parametrize(("stored", "working"), [("?", "u1"), ("f2", "f4"), (">i2", "i2"), (">f8", "f8")])
def test_odd_dtypes_become_native(stored, working):
    scene = as_scene(xr.DataArray(VALUES.astype(stored), dims=("band", "y", "x")))
    np.testing.assert_array_equal(scene.values, VALUES.astype(stored).astype(working), strict=True)


@pytest.mark.parametrize("options", [{}, {"masked": True}, {"mask_and_scale": True}, {"chunks": True}])
@pytest.mark.parametrize("scale", [0.01, [1, 2, 3, 4, 5]])
@pytest.mark.filterwarnings("ignore:Scales differ")
def test_rioxarray_gives_the_same_values_masked_or_not(tmp_path, options, scale):
    values = VALUES.copy()
    values[:, 0, 0] = -9999
    path = geotiff(tmp_path / "a.tif", values, nodata=-9999, scale=scale, names=list("abcde"))
    scene = as_scene(rioxarray.open_rasterio(path, **options).isel(band=[3, 0]))
    np.testing.assert_allclose(physical(scene), physical(open_scene(path))[[3, 0]], rtol=1e-6)
    assert np.isnan(physical(scene)[:, 0, 0]).all()
    assert bands_of(scene).labels == ("d", "a") and grid_of(scene) == GRID


def test_rioxarray_on_envi_keeps_bad_bands_and_the_reflectance_scale(tmp_path):
    extra = "bbl = {1,0,1,1,1}\nreflectance scale factor = 100\nwavelength = {.5,.6,.7,.8,.9}\n"
    envi(tmp_path / "a.img", VALUES, extra=extra)
    bands = bands_of(as_scene(rioxarray.open_rasterio(tmp_path / "a.img")))
    same_bands(bands, Bands.of(5, None, [500, 600, 700, 800, 900], 0.01, good=[1, 0, 1, 1, 1]))


@pytest.mark.parametrize(
    "options", [{}, {"mask_and_scale": False}, {"decode_coords": "all"}, {"chunks": None}]
)
def test_xarray_gives_the_same_values_decoded_or_not(tmp_path, options):
    values = VALUES.copy()
    values[:, 0, 0] = -9999
    scene = scene_array(values, GRID, Bands.of(5, scale=0.01, offset=1, nodata=-9999))
    scene.transpose("y", "x", "band").to_zarr(tmp_path / "a.zarr", consolidated=False)
    opened = as_scene(xr.open_zarr(tmp_path / "a.zarr", consolidated=False, **options))
    assert opened.chunks and grid_of(opened) == GRID and "a.zarr" in opened.encoding["source"]
    np.testing.assert_allclose(physical(opened), physical(scene), rtol=1e-6)


def test_a_second_fill_value_is_nodata_too():
    values = VALUES.copy()
    values[:, 0, :2] = [-1, -2]
    scene = as_scene(
        xr.DataArray(values, dims=("band", "y", "x"), attrs={"_FillValue": -1, "missing_value": -2})
    )
    assert np.isnan(physical(scene)).sum() == 10


@pytest.fixture
def item(tmp_path):
    """A STAC item of two bands, a file each."""
    pystac = pytest.importorskip("pystac")
    from rasterio.warp import transform_bounds
    from shapely import box

    origin = Affine(30, 0, 399_990, 0, -30, 5_799_990)
    grid = Grid(20, 30, origin, UTM)
    bounds = transform_bounds(UTM, 4326, *grid.bounds)
    properties = {"proj:epsg": 32633, "proj:shape": [20, 30], "proj:transform": list(origin)[:6]}
    extensions = ["https://stac-extensions.github.io/projection/v1.1.0/schema.json"]
    extensions += ["https://stac-extensions.github.io/raster/v1.1.0/schema.json"]
    when = datetime.datetime(2024, 6, 1)
    item = pystac.Item(
        "a", box(*bounds).__geo_interface__, list(bounds), when, properties, stac_extensions=extensions
    )
    for name, plane in zip(("red", "nir"), VALUES, strict=False):
        path = geotiff(tmp_path / f"{name}.tif", plane[None], origin, nodata=0)
        fields = {"raster:bands": [{"nodata": 0, "data_type": "int16"}]}
        item.add_asset(
            name, pystac.Asset(str(path), media_type=pystac.MediaType.GEOTIFF, extra_fields=fields)
        )
    return item, grid


def test_odc_stac(item, no_compute):
    dataset = pytest.importorskip("odc.stac").load([item[0]], bands=["red", "nir"], chunks={})
    with no_compute():
        scene = as_scene(dataset.sel(x=slice(399_990, 400_890), y=slice(5_799_990, 5_799_390)))
    same_bands(bands_of(scene), Bands.of(2, ["red", "nir"], nodata=0, separate=True))
    assert grid_of(scene) == item[1]
    np.testing.assert_array_equal(scene, VALUES[:2], strict=True)


@pytest.mark.parametrize("label", [0, 0.5], ids=["corners", "centres"])
def test_an_array_as_stackstac_makes_it(label):
    coords = {
        "time": [np.datetime64("2024-06-01", "ns")],
        "band": ["red", "nir"],
        "center_wavelength": ("band", np.array([0.665, 0.842], object)),
        "x": ORIGIN.c + 30 * (np.arange(30) + label),
        "y": ORIGIN.f - 30 * (np.arange(20) + label),
        "epsg": 32633,
    }
    attrs = {"spec": object(), "crs": "epsg:32633", "transform": ORIGIN, "resolution": 30}
    array = xr.DataArray(VALUES[None, :2], coords, ("time", "band", "y", "x"), attrs=attrs)
    scene = as_scene(as_scene(array[:, :, 2:, 3:]))
    same_bands(bands_of(scene), Bands.of(2, ["red", "nir"], [665, 842], separate=True))
    assert grid_of(scene) == Grid(18, 27, ORIGIN @ Affine.translation(3, 2), UTM)


def test_variables_are_chosen_by_name():
    dims = ("band", "y", "x")
    dataset = xr.Dataset({"radiance": (dims, VALUES), "reflectance": (dims, VALUES + 1)})
    with pytest.raises(LdtsaError, match=r"radiance \(5 x 20 x 30\), reflectance .* variable="):
        as_scene(dataset)
    with pytest.raises(LdtsaError, match="'rfl'. There are: radiance"):
        as_scene(dataset, "rfl")
    np.testing.assert_array_equal(as_scene(dataset, "reflectance"), VALUES + 1)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (xr.DataArray(np.ones((2, 3, 4, 5)), dims=("time", "band", "y", "x")), r"2 steps.*isel\(time=0\)"),
        (xr.DataArray(np.ones((2, 4, 5)), dims=("time", "y", "x")), "2 steps along 'time'"),
        (xr.DataArray(np.ones((2, 3, 4, 5)), dims=("depth", "band", "y", "x")), "depth: 2"),
        (xr.DataArray(np.ones(5)), "expected y, x"),
        (xr.DataArray(np.ones((3, 0, 5)), dims=("band", "y", "x")), "empty"),
        (xr.DataArray(np.ones((60, 70, 200))), "bands first or last"),
        (xr.DataArray(np.ones((2, 3), complex)), "complex128"),
        (xr.DataArray(np.ones((2, 3)), {"y": [0.0, 1], "x": [0.0, 1, 5]}), "x coordinates are not evenly"),
        (np.ones((2, 3, 4)), "not ndarray"),
    ],
)
def test_refusals_name_the_cause(array, message):
    with pytest.raises(LdtsaError, match=message):
        open_scene(array)


def test_a_scene_keeps_its_very_coordinates_so_that_xarray_aligns_it(tmp_path):
    degrees = Affine(0.000269494585236, 0, 13.123456, 0, -0.000269494585236, 52.7654321)
    path = geotiff(tmp_path / "a.tif", VALUES, degrees, "EPSG:4326")
    theirs = rioxarray.open_rasterio(path)
    counted = xr.DataArray(VALUES, dims=("band", "y", "x"), coords={"y": range(20), "x": range(30)})
    single = theirs.assign_coords(x=theirs.x.astype("float32"), y=theirs.y.astype("float32"))
    for whole in (theirs, open_scene(path), single, counted):
        for array in (whole, whole[:, 3:, 5:], whole[:, ::-1, ::3]):
            for scene in (
                as_scene(array),
                as_scene(xr.Dataset({"a": array[0].drop_vars("band", errors="ignore")})),
            ):
                assert np.array_equal(scene.x, array.x) and np.array_equal(scene.y, array.y)
                assert grid_of(scene) == grid_of(array)
    assert grid_of(as_scene(counted)[:, 3:, 5:]) == grid_of(counted[:, 3:, 5:])
