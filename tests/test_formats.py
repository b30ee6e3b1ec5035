"""Files as released versions wrote them must open whole in every later one."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import ldtsa_dask as ld
from ldtsa_dask.io.outputs import model_file, store
from ldtsa_dask.io.scenes import open_layer
from ldtsa_dask.scene.arrays import bands_of, legend_of
from tests.scenes import ORIGIN, UTM

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = sorted(FIXTURES.glob("format-*"))


def test_the_current_formats_have_fixtures():
    assert {FIXTURES / f"format-{module.FORMAT}" for module in (model_file, store)} <= set(RELEASED)


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
@pytest.mark.parametrize(("name", "context"), [("pixel", 0), ("context", 2)])
def test_an_old_model_gives_its_old_results_on_an_old_cube(folder, name, context):
    model, scene = ld.SceneClassifier.load(folder / f"{name}.npz"), ld.open_scene(folder / "scene.zarr")
    old, new = xr.open_zarr(folder / f"{name}.zarr"), model.apply(scene)
    np.testing.assert_array_equal(new.classes, old.classes)
    np.testing.assert_allclose(new.components, old.components, atol=1e-3)
    np.testing.assert_allclose(new.confidence, old.confidence, atol=1e-3)
    assert (model.fingerprint_, model.settings_["context"]) == (old.attrs["ldtsa_model"], context)
    assert list(model.summary_.used) == ["water", "forêt", "水稻"]

    classes = open_layer(folder / f"{name}.zarr")
    assert (classes.rio.crs, classes.rio.transform(), legend_of(classes)) == (UTM, ORIGIN, model.legend_)
    assert "overlap training pixels" in str(ld.assess(classes, classes))
    assert bands_of(scene).wavelengths.tolist() == [400, 900, 1400, 1900, 2400]
