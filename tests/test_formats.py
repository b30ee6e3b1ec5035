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


def test_an_estimator_that_skops_stored_with_our_class_inside_loads():
    folder = FIXTURES / "format-1"
    model = ld.SceneClassifier.load(folder / "skops.npz")
    assert type(model.reducer_[-1]) is ld.LDTSA
    np.testing.assert_array_equal(model.predict(folder / "scene.zarr"), np.load(folder / "skops-classes.npy"))


def test_a_model_of_format_1_knows_no_unknown_and_can_be_saved_again(tmp_path):
    model = ld.SceneClassifier.load(FIXTURES / "format-1/context.npz")
    scene = ld.open_scene(FIXTURES / "format-1/scene.zarr")
    assert "unknown" not in model.predict(scene).attrs
    with pytest.raises(ld.LdtsaError, match="format 1 has no measure of novelty"):
        model.apply(scene, ["novelty"])
    model.save(tmp_path / "again.npz")
    xr.testing.assert_identical(
        ld.SceneClassifier.load(tmp_path / "again.npz").apply(scene), model.apply(scene)
    )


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
    assert (classes.rio.crs, classes.rio.transform()) == (UTM, ORIGIN)
    assert legend_of(classes) == (model.legend_.with_unknown() if model.unknown else model.legend_)
    assert "overlap training pixels" in str(ld.assess(classes, classes))
    assert bands_of(scene).wavelengths.tolist() == [400, 900, 1400, 1900, 2400]
