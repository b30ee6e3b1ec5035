"""Several dates: refused without time=, and with it the same as plain xarray gives."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine

import ldtsa_dask as ld
from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.io.mosaic.names import named_times
from ldtsa_dask.io.scenes import SeveralDates, open_scene
from ldtsa_dask.parallel.lazy import raster_of, source_of
from ldtsa_dask.scene.arrays import bands_of, grid_of, on_grid
from ldtsa_dask.scene.grid import Grid
from tests.files import geotiff, physical, shifted
from tests.scenes import ORIGIN, UTM, scattered

NAMES = ["red", "nir", "swir"]
GRID = Grid(20, 30, ORIGIN, UTM)
#: No date in January, and three in March.
DAYS = pd.to_datetime(["2023-11-03", "2023-12-09", "2023-12-29", "2024-02-14", "2024-03-01", "2024-03-11",
                       "2024-03-31"])  # fmt: skip
VALUES = np.random.default_rng(0).integers(1, 5000, (len(DAYS), 3, *GRID.shape)).astype("uint16")
CLOUD = np.random.default_rng(1).random((len(DAYS), *GRID.shape)) < 0.4
CLOUD[:, 0, 0] = True


def dataset(values=VALUES, cloud=CLOUD, days=DAYS):
    frame = on_grid(cloud[0], GRID)
    coords = {**frame.coords, "time": days, "band": NAMES}
    scene = xr.DataArray(values, coords, ("time", "band", "y", "x"), attrs={"scale_factor": 1e-4})
    return xr.Dataset({"reflectance": scene, "cloud": (("time", "y", "x"), cloud.astype("uint8"))})


def expected(time, values=VALUES, cloud=CLOUD):
    series = dataset(values, cloud)
    clear = (series.reflectance * 1e-4).where(series.cloud == 0)
    with warnings.catch_warnings(action="ignore"):  # all-NaN slices
        if time == "median":
            return clear.median("time").values
        if time != "stack":
            clear = clear.resample(time=time).median().interpolate_na("time")
            filled = pd.DataFrame(clear.values.reshape(len(clear), -1)).ffill().bfill()
            return filled.to_numpy().reshape(-1, *GRID.shape)
    return clear.values.reshape(-1, *GRID.shape)


def cube_files(folder, values=VALUES, cloud=CLOUD, days=DAYS, stem="s2", **options):
    """A cube for each date in `folder`, and its mask in folder/masks."""
    (folder / "masks").mkdir(exist_ok=True, parents=True)
    for day, cube, flags in zip(days, values, cloud, strict=True):
        geotiff(folder / f"{stem}_{day:%Y%m%d}.tif", cube, scale=1e-4, names=NAMES, **options)
        geotiff(folder / "masks" / f"{stem}_{day:%Y-%m-%d}.tif", flags[None].astype("uint8"), **options)
    return folder / "*.tif", {"mask": str(folder / "masks/*.tif")}


def band_files(folder):
    for day, cube, flags in zip(DAYS, VALUES, CLOUD, strict=True):
        for number, plane in enumerate(cube, 1):
            geotiff(folder / f"B{number}_{day:%Y%m%d}.tif", plane[None], scale=1e-4)
        geotiff(folder / f"cloud_{day:%Y%m%d}.tif", flags[None].astype("uint8"))
    return folder, {"mask": str(folder / "cloud_*.tif")}


def one_cube(folder):
    names = [f"{day:%Y%m%d}T101031_T33UUU_{name}" for day in DAYS for name in NAMES]
    path = geotiff(folder / "a.tif", VALUES.reshape(-1, *GRID.shape), scale=1e-4, names=names)
    return path, {"mask": geotiff(folder / "m.tif", CLOUD.astype("uint8"))}


def zarr_store(folder):
    dataset().chunk(time=3, y=8, x=16).to_zarr(folder / "a.zarr", consolidated=False)
    return folder / "a.zarr", {"mask": "cloud"}


def netcdf(folder):
    dataset().to_netcdf(folder / "a.nc", engine="h5netcdf")
    return folder / "a.nc", {"mask": "cloud"}


def variables(folder):
    series = dataset()
    bands = {name: series.reflectance.sel(band=name, drop=True) for name in NAMES}
    return xr.Dataset(bands | {"cloud": series.cloud}), {"mask": "cloud"}


FORMS = {
    "cubes": cube_files,
    "band files": band_files,
    "zarr": zarr_store,
    "netCDF": netcdf,
    "variables": variables,
    "Dask": lambda folder: (dataset().chunk(time=2, y=7, x=11), {"mask": "cloud"}),
    "unchunked file": lambda folder: (xr.open_dataset(netcdf(folder)[0]), {"mask": "cloud"}),
    "shuffled": lambda folder: (
        dataset().reflectance.isel(time=[3, 0, 6, 1, 5, 2, 4]).transpose("y", "time", "x", "band"),
        {"mask": dataset().cloud > 0},
    ),
    "files, Dask mask": lambda folder: (cube_files(folder)[0], {"mask": dataset().cloud.chunk(y=9)}),
    "files, NumPy mask": lambda folder: (cube_files(folder)[0], {"mask": CLOUD}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_every_form_of_a_series_gives_what_xarray_does(tmp_path, form, no_compute):
    source, options = FORMS[form](tmp_path)
    with pytest.raises(SeveralDates, match='time="median".*time="1MS".*time="stack"'):
        open_scene(source)
    for time in ("median", "1MS", "stack"):
        with no_compute():
            scene = open_scene(source, time=time, **options)
        assert grid_of(scene) == GRID and scene.attrs["dates"][0] == "2023-11-03"
        np.testing.assert_allclose(physical(scene), expected(time), rtol=1e-5)
    whole, tiled = (open_scene(source, time="1MS", chunks=size, **options) for size in (None, (7, 13)))
    np.testing.assert_array_equal(tiled.values, whole.values, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["cubes", "Dask"])
def test_a_series_is_read_on_workers(tmp_path, client, form):
    source, options = FORMS[form](tmp_path)
    source = source.persist() if form == "Dask" else source
    scene = open_scene(source, time="1MS", chunks=16, **options)
    np.testing.assert_allclose(scene.values, expected("1MS"), rtol=1e-5)


def test_bands_that_are_named_by_date_are_dates(tmp_path):
    path, options = one_cube(tmp_path)
    scene = open_scene(path, time="1MS", **options)
    assert bands_of(scene).labels[:2] == ("red@2023-11-01", "nir@2023-11-01")
    np.testing.assert_allclose(scene, expected("1MS"), rtol=1e-5)
    np.testing.assert_array_equal(open_scene(scene, time="1MS"), scene)


def test_a_variable_without_dates_is_a_band_of_each():
    series = xr.Dataset(
        {"red": dataset().reflectance.sel(band="red", drop=True), "height": on_grid(VALUES[0, 1], GRID)}
    )
    scene = open_scene(series, variable="red,height", time="median")
    np.testing.assert_allclose(scene, [np.median(VALUES[:, 0], axis=0) / 1e4, VALUES[0, 1]], rtol=1e-6)


def test_steps_are_named_by_band_and_start(tmp_path):
    scene = open_scene(cube_files(tmp_path)[0], time="QS", bands="nir,red")
    assert bands_of(scene).labels == ("nir@2023-10-01", "red@2023-10-01", "nir@2024-01-01", "red@2024-01-01")
    assert bands_of(open_scene(scene, bands="red")).labels == ("red@2023-10-01", "red@2024-01-01")
    assert open_scene(scene).data.name == scene.data.name


def test_dates_differ_in_scale_fill_band_order_and_grid(tmp_path):
    values = VALUES[:3].copy()
    values[0, :, :5] = 65535  # undeclared
    values[1, :, :, :5] = 0
    geotiff(tmp_path / "20240101.tif", values[0], scale=1e-4, names=NAMES)
    geotiff(tmp_path / "20240102.tif", values[1, ::-1] * 2, scale=5e-5, names=NAMES[::-1], nodata=0)
    geotiff(tmp_path / "20240103.tif", values[2, :, 2:].astype("f4") / 1e4, shifted(2, 0), names=NAMES)
    clear = VALUES[:3] / 1e4
    clear[0, :, :5] = clear[1, :, :, :5] = clear[2, :, :2] = np.nan
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        median = np.nanmedian(clear, axis=0)
    np.testing.assert_allclose(open_scene(tmp_path, time="median"), median, rtol=1e-6)
    stacked = physical(open_scene(tmp_path, time="stack"))
    np.testing.assert_allclose(stacked, clear.reshape(9, 20, 30), rtol=1e-6)


def test_dates_whose_extents_differ_a_little_are_not_flattened(tmp_path):
    geotiff(tmp_path / "a_20240101.tif", VALUES[0], nodata=0)
    geotiff(tmp_path / "b_20240301.tif", VALUES[1], shifted(1, 2), nodata=0)
    with pytest.raises(SeveralDates, match="2 dates .2024-01-01, 2024-03-01"):
        open_scene(tmp_path)


def test_tiles_of_different_dates_are_a_mosaic_but_no_stack(tmp_path):
    geotiff(tmp_path / "a_20240101.tif", VALUES[0], nodata=0)
    geotiff(tmp_path / "b_20240301.tif", VALUES[1], shifted(0, 25), nodata=0)
    assert open_scene(tmp_path).shape == (3, 20, 55)
    with pytest.raises(LdtsaError, match="every date everywhere"):
        open_scene(tmp_path, time="stack")


def test_cubes_without_dates_can_be_composited_or_stacked_but_not_stepped(tmp_path):
    paths = [
        geotiff(tmp_path / f"{name}.tif", cube, nodata=0) for name, cube in zip("abc", VALUES, strict=False)
    ]
    with pytest.raises(SeveralDates, match="first would hide the rest"):
        open_scene(paths)
    np.testing.assert_array_equal(open_scene(paths, time="median"), np.median(VALUES[:3], axis=0))
    np.testing.assert_array_equal(open_scene(paths, time="stack"), VALUES[:3].reshape(9, 20, 30))
    with pytest.raises(LdtsaError, match=r"needs dates, and .*a\.tif has none"):
        open_scene(paths, time="1MS")


def test_one_file_a_date_of_one_band_is_a_stack_unless_time_says_otherwise(tmp_path):
    for day, cube in zip(DAYS, VALUES, strict=True):
        geotiff(tmp_path / f"ndvi_{day:%Y-%m-%d}.tif", cube[:1], names=[f"ndvi_{day:%Y-%m-%d}"])
    np.testing.assert_array_equal(open_scene(tmp_path), VALUES[:, 0])
    np.testing.assert_array_equal(open_scene(tmp_path, time="median")[0], np.median(VALUES[:, 0], axis=0))


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("T33UUU_20240715T101031_B02.jp2", "2024-07-15T10:10:31"),
        ("LC08_L2SP_008059_20191201_20200825_02.tif", "2019-12-01"),
        ("HLS.S30.T10SEG.2020061T185741.v2.tif", "2020-03-01T18:57:41"),
        ("MOD13Q1.061_NDVI_doy2021017_aid0001.tif", "2021-01-17"),
        ("ang20170323t202244_rdn", "2017-03-23T20:22:44"),
        ("/2019-01-01/x/2020.06.30/red.tif", "2020-06-30"),
        ("ndvi_2020_07.tif", "2020-07-01"),
        ("ndvi_202007.tif", "2020-07-01"),
        ("tile_500000_2010120.tif", None),
        ("a_20240631.tif", None),
        ("lsat7_2000_70.tif", None),
    ],
)
def test_dates_in_names(name, time):
    assert named_times([name, "/other.tif"]) == [time and np.datetime64(time), None]


def test_a_date_in_the_folder_of_all_files_is_not_theirs():
    assert named_times(["/run_20240101/a.tif", "/run_20240101/b.tif"]) == [None, None]
    assert named_times(["/run_20240101/x/a.tif", "/run_20240101/y/a.tif"]) == [None, None]
    days = named_times(["/s2/2024/06/01/a.tif", "/s2/2024/06/11/a.tif"])
    assert days == [np.datetime64("2024-06-01"), np.datetime64("2024-06-11")]


@pytest.mark.parametrize("time", ["mean", "1M", "0D", "5min", 3, ""])
def test_a_wrong_time_names_the_choices(time):
    with pytest.raises(LdtsaError, match='expected "median", "stack", or a pandas frequency'):
        open_scene(dataset(), time=time)


def test_a_mask_that_lacks_a_date_is_refused(tmp_path):
    source, options = cube_files(tmp_path)
    (tmp_path / "masks/s2_2024-02-14.tif").unlink()
    with pytest.raises(LdtsaError, match="not the scene's 2024-02-14"):
        open_scene(source, time="median", **options)


def test_the_name_of_a_series_follows_its_options_and_files(tmp_path):
    source, options = cube_files(tmp_path)

    def name(**changes):
        return open_scene(source, **{"time": "1MS"} | options | changes).data.name

    changes = [{}, {"time": "2MS"}, {"time": "median"}, {"mask": False}, {"nodata": 7}, {"scale": 2}]
    names = [name(**change) for change in changes]
    assert name() == names[0]
    geotiff(tmp_path / "masks/s2_2024-02-14.tif", CLOUD[:1].astype("int16"))
    assert len({*names, name()}) == len(changes) + 1


def test_many_dates_get_small_tiles_and_large_tiles_are_read_in_strips(tmp_path, monkeypatch):
    source, options = cube_files(tmp_path, tiled=True, blockxsize=16, blockysize=16)
    monkeypatch.setattr("ldtsa_dask.scene.views.composite.HELD_BYTES", 10_000)
    monkeypatch.setattr("ldtsa_dask.parallel.plan.TILE_BYTES", 5000)
    scene = open_scene(source, time="median", **options)
    assert np.prod(raster_of(scene).tiling.size) * VALUES[:, :, 0, 0].nbytes <= 10_000
    composite = source_of(scene)
    date = composite.steps[0][0].values
    read = date.read
    heights = []
    date.read = lambda window, bands: heights.append(window.shape[0]) or read(window)
    np.testing.assert_allclose(composite.read(GRID.window), expected("median"), rtol=1e-5)
    assert sum(heights) == 20 and max(heights) * 30 * VALUES[:, :, 0, 0].nbytes <= 10_000


def crops(folder, days, stem, transform=ORIGIN, seed=0):
    """Three crops that differ only in when they are green, over a season that spans New Year."""
    rng = np.random.default_rng(seed)
    truth = (np.indices(GRID.shape)[1] // 10 + 1).astype("uint8")
    days = pd.to_datetime(days)
    season = ((days.dayofyear.to_numpy() - 270) % 365)[:, None, None]
    green = np.exp(-(((season - 50 * truth) / 45) ** 2))[:, None]
    values = (
        1500 + green * np.array([-800, 2500, 300])[:, None, None] + rng.normal(0, 40, (len(days), 3, 20, 30))
    )
    cloud = rng.random((len(days), *GRID.shape)) < 0.25
    values = np.where(cloud[:, None], 8000 + rng.normal(0, 500, values.shape), values)
    cube_files(folder, values.astype("uint16"), cloud, days, stem, transform=transform)
    return on_grid(truth, Grid(20, 30, transform, UTM))


@pytest.mark.slow
@pytest.mark.parametrize("time", ["1MS", "16D"])
def test_a_model_maps_tiles_with_other_dates_in_another_year(tmp_path, time):
    def opened(name):
        return open_scene(tmp_path / name / "*.tif", mask=str(tmp_path / name / "masks"), time=time)

    truth = crops(tmp_path / "fit", pd.date_range("2019-10-02", "2020-04-20", freq="5D"), "a")
    model = ld.SceneClassifier(context=0).fit(opened("fit"), scattered(truth, 40))
    crops(tmp_path / "next", pd.date_range("2022-10-04", "2023-04-19", freq="6D"), "west", seed=1)
    east = ORIGIN @ Affine.translation(30, 0)
    crops(tmp_path / "next", pd.date_range("2022-10-06", "2023-04-22", freq="7D"), "east", east, seed=2)
    classes = model.predict(opened("next")).values
    assert (classes == np.tile(truth, 2)).mean() > 0.9 and classes.all()
    crops(tmp_path / "summer", pd.date_range("2023-04-04", "2023-10-19", freq="20D"), "a")
    with pytest.raises(LdtsaError, match="same season"):
        model.predict(opened("summer"))
