"""Fills that nobody declared, and which declared one counts."""

import numpy as np
import pytest
import xarray as xr

from ldtsa_dask import SceneClassifier
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.fills import valid_bands
from ldtsa_dask.scene.spectral import nodata_of
from tests.scenes import fields, scattered


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("u1", 255), ("u2", 0), ("u2", 65535), ("i2", -9999), ("i4", -(2**31)), ("f4", -3.4e38), ("f8", -9999)],
)
def test_one_fill_like_value_in_every_band_is_a_fill(dtype, fill):
    stored = np.array([[fill, fill, 7, 5], [fill, 3, 7, 5], [fill, fill, 7, 5]], dtype)[:, None]
    bands = Bands.of(3, nodata=5)
    assert bands.undeclared_fill(stored).tolist() == [[True, False, False, False]]
    assert bands.missing(stored).any(axis=0).tolist() == [[True, False, False, True]]
    assert valid_bands(stored, bands).tolist() == [[0, 3, 3, 0]]
    assert not Bands.of(3, nodata=fill).undeclared_fill(stored).any()


def test_dead_and_bad_bands_do_not_disguise_a_fill():
    stored = np.array([[-32768, -32768], [0, 0], [0, 4], [9, 9]], "i2")[:, None]
    assert valid_bands(stored, Bands.of(4, nodata=-32768, good=[1, 1, 1, 0])).tolist() == [[0, 2]]


@pytest.mark.parametrize(
    ("dtype", "attrs", "encoding", "nodata"),
    [
        ("u1", {}, {}, None),
        ("u1", {"nodata": 0, "missing_value": 9}, {}, 9),
        ("i8", {"nodata": 2**63 - 1}, {}, 2**63 - 1),
        ("f4", {"_FillValue": np.nan, "nodata": -1}, {}, -1),
        ("f4", {"nodata": np.nan}, {}, np.nan),
        ("f4", {}, {"_FillValue": 255}, np.nan),
        ("f4", {}, {"_FillValue": np.nan}, None),
    ],
)
def test_nodata_precedence(dtype, attrs, encoding, nodata):
    array = xr.DataArray(np.zeros(2, dtype), attrs=attrs)
    array.encoding = encoding
    np.testing.assert_equal(nodata_of(array), nodata)


@pytest.mark.slow
def test_a_black_border_is_not_trained_on_and_gets_no_class():
    scene, truth = fields(bands=6, noise=30)
    scene[:, :, :9] = 0
    model = SceneClassifier(context=0).fit(scene, scattered(truth))
    assert model.samples_.X.any(axis=1).all()
    classes = model.predict(scene).compute()
    assert (classes[:, :9] == classes.attrs["nodata"]).all() and (classes == truth)[:, 9:].mean() > 0.95
