"""Files with a time dimension, and acquisition times in tags."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.io.readers.detect import open_dates, open_source
from ldtsa_dask.io.readers.zarr_chunks import DirectArray
from ldtsa_dask.scene.grid import Window
from ldtsa_dask.scene.sharing import sharing
from tests.files import cube, envi, geotiff

TIMES = pd.to_datetime(["2024-03-01T10:00", "2024-01-05T11:00", "2024-06-09T09:30"]).as_unit("ns")
VALUES = cube(12).reshape(3, 4, 20, 30)
SERIES = xr.DataArray(VALUES, {"time": TIMES}, ("time", "band", "y", "x"), name="scene")
WINDOW = Window(3, 4, 19, 30)
SAVERS = {
    "classic.nc": lambda data, path: data.to_netcdf(path, engine="scipy"),
    "plain.nc": lambda data, path: data.to_netcdf(path, engine="h5netcdf"),
    "a.zarr": lambda data, path: data.chunk({"time": 2}).to_zarr(path, consolidated=False),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("order", [SERIES.dims, ("y", "x", "time", "band")])
def test_a_source_for_each_date(tmp_path, name, order):
    SAVERS[name](SERIES.transpose(*order), tmp_path / name)
    dates = open_dates(str(tmp_path / name))
    assert [date.time for date in dates] == list(TIMES.values) and len({date.token for date in dates}) == 3
    for date, values in zip(dates, VALUES, strict=True):
        np.testing.assert_array_equal(date.read(WINDOW, slice(1, 3)), values[(slice(1, 3), *WINDOW.slices)])
    with pytest.raises(LdtsaError, match=f"{name}: It has 3 steps along time"):
        open_source(str(tmp_path / name))


def test_a_variable_a_band_with_a_mask_and_one_without_dates(tmp_path):
    cloud = (SERIES[:, 3] % 2).assign_attrs(flag_values=[0, 1])
    dataset = xr.Dataset({"nir": SERIES[:, 0], "red": SERIES[:, 1], "cloud": cloud})
    dataset.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    last = open_dates(str(tmp_path / "a.nc"))[2]
    assert last.bands.labels == ("nir", "red") and last.time == TIMES.values[2]
    np.testing.assert_array_equal(
        open_dates(str(tmp_path / "a.nc"), "cloud", True)[1].read(last.grid.window)[0], cloud[1]
    )
    dataset.assign(height=(("y", "x"), VALUES[0, 2])).to_netcdf(tmp_path / "b.nc", engine="h5netcdf")
    last = open_dates(str(tmp_path / "b.nc"), "height,red")[2]
    np.testing.assert_array_equal(last.read(last.grid.window), [VALUES[0, 2], VALUES[2, 1]])
    assert last.time == TIMES.values[2]


def test_dates_that_share_chunks_share_a_read(tmp_path, monkeypatch):
    SAVERS["a.zarr"](SERIES, tmp_path / "a.zarr")
    keys = []
    read = DirectArray.read
    monkeypatch.setattr(DirectArray, "read", lambda self, key: keys.append(key[0]) or read(self, key))
    with sharing():
        values = [date.read(WINDOW) for date in open_dates(str(tmp_path / "a.zarr"))]
    np.testing.assert_array_equal(values, VALUES[(..., *WINDOW.slices)])
    assert keys == [slice(0, 2), slice(2, 3)]


@pytest.mark.parametrize(
    "attrs",
    [{}, {"units": "days since 2000-01-01", "calendar": "360_day"}, {"units": "months since 2000-01"}],
)
def test_steps_that_are_no_dates(tmp_path, attrs):
    SERIES.assign_coords(time=("time", [1, 2, 3], attrs)).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    assert [date.time for date in open_dates(str(tmp_path / "a.nc"))] == [None] * 3


def test_the_time_of_one_date(tmp_path):
    SERIES[0].to_netcdf(tmp_path / "scalar.nc", engine="h5netcdf")
    SERIES[:1].to_zarr(tmp_path / "one.zarr", consolidated=False)
    undated = SERIES[0].drop_vars("time").to_dataset()
    undated.assign_attrs(time_coverage_start="2024-03-01T10:00:00Z").to_netcdf(
        tmp_path / "attr.nc", engine="scipy"
    )
    envi(tmp_path / "a.img", VALUES[0], extra="acquisition time = 2024-03-01T11:00:00+01:00\n")
    for name in ("scalar.nc", "one.zarr", "attr.nc", "a.hdr"):
        assert open_source(str(tmp_path / name)).time == TIMES.values[0]


@pytest.mark.parametrize(
    ("tags", "time"),
    [
        ({"start_time": "2024-03-01T10:00:00"}, "2024-03-01T10:00"),
        ({"SENSING_TIME": "2024-03-01T10:00:00.0Z; 2024-03-01T10:00:24Z"}, "2024-03-01T10:00"),
        ({"ns": "IMAGERY", "ACQUISITIONDATETIME": "2024-03-01 10:00:00"}, "2024-03-01T10:00"),
        ({"ACQUISITION_DATE": "20240301"}, "2024-03-01"),
        ({"ACQUISITION_DATE": "01/03/2024"}, None),
        ({"TIFFTAG_DATETIME": "2024:03:01 10:00:00"}, None),
    ],
)
def test_times_in_tags(tmp_path, tags, time):
    with rasterio.open(geotiff(tmp_path / "a.tif", VALUES[0]), "r+") as file:
        file.update_tags(**tags)
    assert open_source(str(tmp_path / "a.tif")).time == (time and np.datetime64(time))
