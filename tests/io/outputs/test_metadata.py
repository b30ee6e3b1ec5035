"""Our stores against those that xarray writes."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ldtsa_dask as ld
from ldtsa_dask.io.outputs.dataset import prepared
from tests.scenes import fields

SCENE, TRUTH = fields(bands=2)


@pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")
@pytest.mark.parametrize("options", [{}, {"mask_and_scale": False}, {"consolidated": False}], ids=str)
def test_xarray_reads_them_as_it_reads_its_own(tmp_path, options):
    labels = {
        "good": [True, False],
        "date": pd.to_datetime(["2020-01-01", "2020-02-01T12:30"], format="ISO8601"),
        "age": pd.to_timedelta([1, 36], "h"),
        "title": np.array(["a", "é水"], object),
        "gain": np.array([1.5, np.nan], ">f4"),
    }
    variables = {
        "scene": SCENE.assign_coords({name: ("band", values) for name, values in labels.items()}),
        "mask": TRUTH > 1,
        "floats": (TRUTH / 2).assign_attrs(_FillValue=1.0, array=np.arange(2), number=np.float32(2)),
        "halves": TRUTH.astype("f2"),
        "complex": TRUTH * 1j,
        "large": TRUTH.astype("u8").assign_attrs(nodata=2**64 - 1),
    }
    data = xr.Dataset(variables, attrs={"note": "é", "nested": {"a": [1, 2]}})
    ld.write(data, tmp_path / "ours.zarr")
    prepared(data).to_zarr(tmp_path / "theirs.zarr", zarr_format=3)
    ours = xr.open_zarr(tmp_path / "ours.zarr", **options)
    theirs = xr.open_zarr(tmp_path / "theirs.zarr", **options)
    ours.attrs = {name: ours.attrs[name] for name in data.attrs}
    xr.testing.assert_identical(ours, theirs)
    assert ours.dtypes == theirs.dtypes


def test_a_slash_in_a_name_makes_no_folder(tmp_path):
    ld.write(TRUTH.rename("B8/B4"), tmp_path / "a.zarr")
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "a.zarr")["B8_B4"], TRUTH)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (TRUTH.rename(".."), "Cannot name folders"),
        (TRUTH.assign_attrs(tool=print), "attribute tool"),
        (TRUTH.astype(str), "expected numbers"),
        (TRUTH[0], "along y and x"),
    ],
    ids=["name", "attribute", "text", "row"],
)
def test_what_cannot_be_stored_is_refused(tmp_path, array, message):
    with pytest.raises(ld.LdtsaError, match=message):
        ld.write(array, tmp_path / "a.zarr")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_writing_does_not_import_zarr(tmp_path):
    program = f"""
import sys, numpy, xarray, ldtsa_dask
ldtsa_dask.write(xarray.DataArray(numpy.ones((4, 5)), dims=("y", "x")), "{tmp_path}/a.tif")
assert "zarr" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
