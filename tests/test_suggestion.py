import geopandas as gpd
import numpy as np
import pytest
import xarray as xr
from shapely import box

import ldtsa_dask as ld
from benchmarks import labelled
from tests.scenes import ORIGIN, UTM, counted, fields, scattered

SCENE, TRUTH = fields(noise=450)
LABELS = scattered(TRUTH, 5)


@pytest.fixture(scope="module", params=[0, 2])
def model(request):
    return ld.SceneClassifier(context=request.param).fit(SCENE, LABELS)


def test_places_are_new_distinct_uncertain_and_spread_out(model):
    found = ld.suggest(model, SCENE, 20)
    rows, cols = found["row"].to_numpy(), found["col"].to_numpy()
    results = model.apply(SCENE).compute()
    assert len(set(zip(rows, cols, strict=True))) == 20
    assert not LABELS.values[rows, cols].any()
    assert results.confidence.values[rows, cols].mean() < results.confidence.values.mean() - 0.05
    assert len(set(zip(rows // 30, cols // 35, strict=True))) == 4
    assert found["class"].isna().all()
    assert found["mapped_code"].tolist() == results.classes.values[rows, cols].tolist()
    assert found.crs == UTM
    np.testing.assert_allclose([found.geometry.x, found.geometry.y], ORIGIN @ (cols + 0.5, rows + 0.5))


def test_any_chunking_gives_the_same_places_from_one_read(model, tmp_path):
    scene, reads = counted(SCENE, tmp_path)
    assert ld.suggest(model, scene, 12).equals(ld.suggest(model, SCENE, 12))
    assert len(reads()) == 20


@pytest.mark.slow
def test_a_cluster_gives_the_same_places(model, client):
    assert ld.suggest(model, SCENE.chunk(y=17, x=30), 12).equals(ld.suggest(model, SCENE, 12))


@pytest.mark.parametrize("form", ["array", "raster file", "polygons", "polygon file"])
def test_within_keeps_places_to_an_area(model, form, tmp_path):
    within = xr.zeros_like(TRUTH, bool)
    within[10:30, 40:60] = True
    if form == "raster file":
        ld.write(within.astype("uint8") * 255, tmp_path / "area.tif")
        within = tmp_path / "area.tif"
    elif form != "array":
        within = gpd.GeoDataFrame(geometry=[box(*ORIGIN @ (40, 30), *ORIGIN @ (60, 10))], crs=UTM).to_crs(
            4326
        )
    if form == "polygon file":
        within.to_file(tmp_path / "area.gpkg")
        within = tmp_path / "area.gpkg"
    found = ld.suggest(model, SCENE, 8, within=within)
    assert (found["row"].between(10, 29) & found["col"].between(40, 59)).all()


def test_cloud_gets_some_places_but_not_most_and_nodata_none(model):
    scene = SCENE.copy()
    scene[:, :25] = 20_000 + np.arange(12)[:, None, None]
    scene[:, 50:] = -9999
    found = ld.suggest(model, scene, 20)
    assert 1 <= (found["mapped"] == "unknown").sum() <= 7
    assert found["row"].max() < 50


def test_training_pixels_are_never_suggested_and_too_few_others_are_refused(model):
    within = LABELS.values > 0
    within[0, :3] = True
    assert sorted(ld.suggest(model, SCENE, 3, within=within)["col"]) == [0, 1, 2]
    with pytest.raises(ld.LdtsaError, match="Only 3 pixels"):
        ld.suggest(model, SCENE, 4, within=within)
    with pytest.raises(ld.LdtsaError, match="n is 0"):
        ld.suggest(model, SCENE, 0)


@pytest.mark.slow
def test_filled_in_suggestions_teach_more_than_random_labels():
    data = labelled.fields(3, side=120)
    start = data.draw(2, 0)
    places = ld.suggest(data.fit(start), data.scene, 30)
    places["class"] = data.truth[places["row"], places["col"]]
    model = ld.SceneClassifier().fit(data.scene, [start, places])
    chance = start.copy()
    asked = np.random.default_rng(0).choice(start.size, 30, replace=False)
    chance.flat[asked] = data.truth.flat[asked]
    errors = [(each.predict(data.scene).values != data.truth).mean() for each in (model, data.fit(chance))]
    assert errors[0] < 0.8 * errors[1]


def test_labelled_pixels_beyond_the_cap_are_not_suggested():
    labels = TRUTH.where(TRUTH.x < TRUTH.x[45], 0)
    model = ld.SceneClassifier(context=0, max_per_class=100).fit(SCENE, labels)
    assert model.summary_.capped
    assert (ld.suggest(model, SCENE, 20)["col"] >= 45).all()


def test_with_wide_context_some_places_go_to_far_ground_that_the_model_is_sure_of():
    scene, truth = fields(width=280, noise=450)
    labels = xr.zeros_like(truth)
    labels[:, :70] = scattered(truth[:, :70], 5)
    # Beyond the labels lies one class without noise, so that nothing there is in doubt.
    scene[:, :, 140:] = scene.where(truth == 1).mean(("y", "x")).values[:, None, None]
    far = {}
    for context in (2, 3):
        found = ld.suggest(ld.SceneClassifier(context=context).fit(scene, labels), scene, 20)
        far[context] = found[found["col"] > 200]
    assert len(far[2]) == 0
    assert 2 <= len(far[3]) <= 8
    assert np.ptp(far[3]["row"]) > 20
