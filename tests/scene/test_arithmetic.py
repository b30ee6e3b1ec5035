"""Attributes that xarray keeps through arithmetic, though they no longer describe the values."""

import numpy as np
import pytest
import rioxarray
import xarray as xr

from ldtsa_dask import SceneClassifier
from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.io.scenes import open_scene
from tests.files import cube, geotiff, physical
from tests.scenes import fields, scattered

VALUES = (cube() * 100 + 7300).astype("uint16")
VALUES[:, :8] = 0
REFLECTANCE = np.where(VALUES == 0, np.nan, VALUES * 2.75e-5 - 0.2)
FORMS = {
    "lazy": lambda path: open_scene(path, chunks=8),
    "loaded": lambda path: open_scene(path).load(),
    "float32": lambda path: open_scene(path).astype("float32"),
    "rioxarray": rioxarray.open_rasterio,
}


@pytest.mark.parametrize("form", ["lazy", "loaded", "float32", "rioxarray"])
@pytest.mark.parametrize("scale", [2.75e-5, None])
def test_a_scale_applied_by_hand_is_not_applied_again_and_the_fill_stays_nodata(tmp_path, form, scale):
    scene = FORMS[form](geotiff(tmp_path / "a.tif", VALUES, nodata=0, scale=scale))
    opened = open_scene(scene * 2.75e-5 - 0.2)
    np.testing.assert_allclose(physical(opened), REFLECTANCE, atol=1e-6)
    copied = open_scene(scene.copy(data=scene.values * 2.75e-5 - 0.2))
    np.testing.assert_allclose(physical(copied), REFLECTANCE, atol=1e-6)
    again = open_scene(opened)
    assert again.attrs == opened.attrs and getattr(again.data, "name", 0) == getattr(opened.data, "name", 0)


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
def test_a_fill_that_an_offset_has_moved_stays_nodata(tmp_path, dtype):
    scene = open_scene(geotiff(tmp_path / "a.tif", VALUES, nodata=0, scale=1e-4))
    expected = np.where(VALUES == 0, np.nan, (VALUES - 1000.0) * 1e-4)
    np.testing.assert_allclose(physical(open_scene(scene.astype(dtype) - 1000)), expected, rtol=1e-6)


def test_variables_and_dates_are_corrected_too(tmp_path):
    scene = open_scene(geotiff(tmp_path / "a.tif", VALUES, nodata=0, scale=2.75e-5, names=list("abcde")))
    variables = xr.Dataset({name: scene.sel(band=name, drop=True) for name in "abcde"})
    np.testing.assert_allclose(physical(open_scene(variables * 2.75e-5 - 0.2)), REFLECTANCE, atol=1e-6)
    series = xr.concat([scene, scene], "time") * 2.75e-5 - 0.2
    np.testing.assert_allclose(open_scene(series, time="median"), REFLECTANCE, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-4, 0.01, 0.1])
@pytest.mark.parametrize("form", ["lazy", "loaded"])
def test_operations_that_keep_stored_units_keep_the_scale(tmp_path, form, scale):
    values = cube()
    scene = FORMS[form](geotiff(tmp_path / "a.tif", values, nodata=-9999, scale=scale))
    for changed, stored in (
        (scene.astype("float32"), values),
        (scene.where(scene[0] / scene[1] > 0), values),
        (scene - 0.5, values - 0.5),
        (xr.concat([scene, scene + 1], "time").median("time"), values + 0.5),
    ):
        np.testing.assert_allclose(physical(open_scene(changed)), stored * scale, rtol=1e-6)
    np.testing.assert_allclose(physical(open_scene(scene * scale)), values * scale, rtol=1e-6)


def test_only_arithmetic_on_the_values_costs_a_read(tmp_path, no_compute):
    scene = open_scene(geotiff(tmp_path / "a.tif", VALUES, nodata=0, scale=1e-4))
    with no_compute():
        open_scene(scene.where(scene[0] / scene[1] > 1).astype("float32"))
        open_scene(scene - 1000)


def test_a_scene_whose_values_cannot_tell_is_refused(tmp_path):
    scene = open_scene(geotiff(tmp_path / "a.tif", 0 * VALUES, nodata=0, scale=1e-4))
    with pytest.raises(LdtsaError, match="without the arithmetic.*remove the attributes scale_factor"):
        open_scene(scene * 1e-4)


@pytest.mark.slow
def test_a_scene_that_was_scaled_by_hand_gets_the_same_map():
    scene, truth = fields(bands=6, noise=30)
    scene[:, :5] = -9999
    model = SceneClassifier(context=0).fit(scene, scattered(truth))
    np.testing.assert_array_equal(model.predict(scene.chunk() * 1e-4), model.predict(scene))
