import numpy as np
import pytest
import xarray as xr
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import RandomForestClassifier

import ldtsa_dask as ld
from ldtsa_dask.io.scenes import open_layer
from ldtsa_dask.model.novelty import UNKNOWN_ABOVE
from ldtsa_dask.scene.arrays import legend_of
from tests.scenes import fields, scattered

SCENE, TRUTH = fields()
LABELS = scattered(TRUTH)
CLOUD = np.zeros(TRUTH.shape, bool)
CLOUD[20:33, 25:45] = True
LAYERS = ["classes", "confidence", "probabilities", "novelty"]
OWN = {"reducer": KernelPCA(4), "classifier": RandomForestClassifier(10, random_state=0)}


def covered(value):
    values = SCENE.values.copy()
    values[:, CLOUD] = value
    return SCENE.copy(data=values)


CLOUDY = covered(8000 + np.arange(12)[:, None])


@pytest.mark.parametrize("parts", [{}, OWN], ids=["built in", "the user's"])
@pytest.mark.parametrize("context", [0, 3])
def test_cloud_is_unknown_and_leaves_its_neighbours_alone(context, parts):
    model = ld.SceneClassifier(context=context, **parts).fit(SCENE, LABELS)
    found = model.apply(CLOUDY.chunk(y=25, x=30), LAYERS).compute()
    np.testing.assert_array_equal(found.classes == found.classes.attrs["unknown"], CLOUD)
    np.testing.assert_array_equal(found.novelty > UNKNOWN_ABOVE, CLOUD)
    assert not found.confidence.values[CLOUD].any()
    assert not found.probabilities.values[:, CLOUD].any()
    masked = model.apply(covered(-9999), LAYERS).compute()
    assert masked.novelty.isnull().values[CLOUD].all()
    np.testing.assert_array_equal(
        found.probabilities.values[:, ~CLOUD], masked.probabilities.values[:, ~CLOUD]
    )


def test_unknown_can_be_turned_off_without_a_new_fit():
    model = ld.SceneClassifier(context=0).fit(SCENE, LABELS)
    before = model.apply(CLOUDY, LAYERS).compute()
    after = model.set_params(unknown=False).apply(CLOUDY, LAYERS).compute()
    assert "unknown" not in after.classes.attrs
    assert set(np.unique(after.classes)) == {1, 2, 3, 4}
    np.testing.assert_array_equal(after.classes.values[~CLOUD], before.classes.values[~CLOUD])
    np.testing.assert_array_equal(after.novelty, before.novelty)


def test_unknown_reaches_the_geotiff_and_the_assessment(tmp_path):
    ld.write(ld.SceneClassifier(context=0).fit(SCENE, LABELS).predict(CLOUDY), tmp_path / "map.tif")
    legend = legend_of(open_layer(tmp_path / "map.tif"))
    assert legend.name_of[legend.unknown] == "unknown"
    report = ld.assess(tmp_path / "map.tif", TRUTH)
    assert report.unknown_share == pytest.approx(CLOUD.mean())
    assert report.overall_accuracy == pytest.approx(1 - CLOUD.mean(), abs=0.01)


@pytest.mark.parametrize(("bands", "noise"), [(4, 100), (12, 300), (150, 400)])
def test_the_scale_means_the_same_for_every_model(bands, noise):
    scene, truth = fields(bands=bands, noise=noise)
    model = ld.SceneClassifier(context=0).fit(scene, scattered(truth, 40))
    novelty = model.apply(scene, ["novelty"]).novelty.values
    # The unit is never less than the classes' own spread, so fields that are all alike stay below it.
    assert 0.6 < np.quantile(novelty, 0.95) < 1.1


def test_a_change_that_the_components_cannot_see_is_novel():
    scene, truth = fields(bands=60)
    model = ld.SceneClassifier(context=0).fit(scene, scattered(truth))
    seen = np.vstack([model.reducer_.components_, model.model_.novelty.features.matrix])
    unseen = np.linalg.svd(seen)[2][-1]
    changed = scene.copy(data=scene.values + 20_000 * unseen[:, None, None])
    classes = model.predict(changed)
    assert (classes == classes.attrs["unknown"]).all()


@pytest.mark.slow
def test_hazy_and_overcast_dates_are_unknown(data):
    folder = data / "scenes/slovenia_s2"
    labels = ld.open_labels(folder / "land_use.gpkg", column="LULC_ID")
    model = ld.SceneClassifier().fit(folder / "s2_20150711.tif", labels)
    shares = {}
    for date in ("0711", "0731", "0820"):
        classes: xr.DataArray = model.predict(folder / f"s2_2015{date}.tif")
        shares[date] = float((classes == classes.attrs["unknown"]).mean())
    assert shares["0711"] < 0.01
    assert min(shares["0731"], shares["0820"]) > 0.98
