import dask
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback
from sklearn.decomposition import PCA, KernelPCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import LinearSVC

import ldtsa_dask as ld
from ldtsa_dask.model.mapper import Mapper
from ldtsa_dask.parallel import graph
from tests.scenes import counted, fields, scattered

SCENE, TRUTH = fields()
LABELS = scattered(TRUTH)
EVERYTHING = ["components", "classes", "confidence", "probabilities"]


@pytest.fixture(scope="module")
def model():
    return ld.SceneClassifier(context=0).fit(SCENE, LABELS)


@pytest.fixture(scope="module")
def spatial():
    return ld.SceneClassifier(context=3).fit(SCENE, LABELS)


def holed(scene):
    scene = scene.copy()
    scene[:, :20, :25] = -9999
    scene[3, 40, 50] = -9999
    return scene


def test_results_have_the_documented_form(model):
    results = model.apply(SCENE, EVERYTHING).compute()
    assert results.components.dims == ("component", "y", "x")
    assert results.probabilities["class"].values.tolist() == [1, 2, 3, 4]
    assert (results.classes == TRUTH).mean() > 0.99
    np.testing.assert_allclose(results.probabilities.sum("class"), 1, atol=1e-5)
    np.testing.assert_array_equal(results.confidence, results.probabilities.max("class"))
    assert results.classes.rio.crs == SCENE.rio.crs
    assert results.classes.rio.transform() == SCENE.rio.transform()


def test_results_are_lazy(spatial, no_compute, tmp_path):
    scene, reads = counted(SCENE, tmp_path)
    with no_compute():
        results = spatial.transform(scene), spatial.predict(scene), spatial.predict_proba(scene)
    assert [result.name for result in results] == ["components", "classes", "probabilities"]
    assert all(result.chunks for result in results)
    assert not reads()


@pytest.mark.parametrize("which", ["model", "spatial"])
def test_nodata_gets_no_result(which, request):
    results = request.getfixturevalue(which).apply(holed(SCENE), EVERYTHING).compute()
    missing = (holed(SCENE) == -9999).any("band").values
    np.testing.assert_array_equal(results.classes == results.classes.attrs["nodata"], missing)
    for name in ("components", "confidence", "probabilities"):
        assert (np.isnan(results[name].values) == missing).all()


@pytest.mark.parametrize("chunks", [{"y": 17, "x": 23, "band": 5}, {"y": 9, "x": 70}, {"y": (50, 1, 9)}])
@pytest.mark.parametrize("which", ["model", "spatial"])
def test_any_chunking_gives_exactly_the_whole_scene_result(which, chunks, request):
    model, scene = request.getfixturevalue(which), holed(SCENE)
    xr.testing.assert_equal(
        model.apply(scene.chunk(chunks), EVERYTHING).compute(), model.apply(scene, EVERYTHING).compute()
    )


@pytest.mark.slow
def test_a_cluster_fits_and_maps_like_threads(client, tmp_path):
    scene = counted(SCENE, tmp_path)[0]
    found = ld.SceneClassifier(context=2).fit(scene, LABELS).predict_proba(scene).compute()
    with dask.config.set(scheduler="threads"):
        expected = ld.SceneClassifier(context=2).fit(SCENE, LABELS).predict_proba(SCENE).compute()
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("how", ["write", "compute"])
@pytest.mark.parametrize("which", ["model", "spatial"])
def test_components_and_classes_together_read_each_tile_once(which, how, request, tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "_JOBS_PER_THREAD", 2)
    model, (scene, reads) = request.getfixturevalue(which), counted(SCENE, tmp_path)
    both = xr.Dataset({"components": model.transform(scene), "classes": model.predict(scene)})
    if how == "write":
        ld.write(both, tmp_path / "out.zarr")
        both = xr.open_zarr(tmp_path / "out.zarr")
    np.testing.assert_array_equal(both.compute().classes, model.predict(SCENE))
    assert len(reads()) == len(set(reads())) == 20


def test_a_local_scheduler_holds_few_source_tiles_at_once(spatial, tmp_path):
    class Watch(Callback):
        most = 0

        def _posttask(self, key, result, graph, state, worker):
            self.most = max(
                self.most, sum(getattr(v, "dtype", None) == "int16" for v in state["cache"].values())
            )

    with Watch() as watch:
        spatial.predict(counted(SCENE, tmp_path)[0]).compute(scheduler="synchronous")
    assert 1 <= watch.most <= 2


def test_the_model_reaches_each_worker_once(client, model, tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "_JOBS_PER_THREAD", 2)
    log = tmp_path / "arrivals"

    def watch():
        import os

        def arrive(self, state):
            self.__dict__.update(state)
            with open(log, "a") as file:
                print(os.getpid(), file=file)

        Mapper.__setstate__ = arrive

    client.run(watch)
    # Every two seconds, Dask's memory manager drops the copy of any worker that is idle just then.
    client.amm.stop()
    try:
        ld.write(model.predict(SCENE.chunk(y=10, x=10)), tmp_path / "out.zarr")
    finally:
        client.amm.start()
        client.run(lambda: delattr(Mapper, "__setstate__"))
    arrivals = log.read_text().split()
    assert len(arrivals) == len(set(arrivals))


@pytest.mark.parametrize("context", [0, 2])
@pytest.mark.parametrize(
    "parts",
    [
        {"reducer": PCA(4)},
        {"reducer": KernelPCA(4), "classifier": RandomForestClassifier(10, random_state=0)},
        {"classifier": LinearSVC()},
    ],
    ids=["PCA", "KernelPCA and forest", "no probabilities"],
)
def test_scikit_learn_parts_take_the_place_of_ours(parts, context):
    model = ld.SceneClassifier(**parts, context=context).fit(SCENE, LABELS)
    results = model.apply(holed(SCENE).chunk(y=20, x=25), EVERYTHING).compute()
    assert (results.classes == TRUTH)[20:].mean() > 0.97
    assert (results.classes[:20, :25] == 0).all()
    assert results.components[:, :20, :25].isnull().all()
    assert not any(hasattr(part, "n_features_in_") for part in parts.values())


def test_transform_is_the_plain_projection_also_with_context(spatial):
    expected = spatial.model_.reducer.transform(SCENE.values.reshape(12, -1).T * 1e-4)
    found = spatial.transform(SCENE).values
    np.testing.assert_allclose(found.reshape(len(found), -1).T, expected, atol=1e-4 * abs(expected).max())


def test_reversed_and_extra_bands_are_matched_by_wavelength(model):
    extra = SCENE.isel(band=[0]).assign_coords(band=[99], wavelength=("band", [3000.0]))
    other = xr.concat([extra, SCENE.isel(band=slice(None, None, -1))], "band").assign_coords(band=range(13))
    np.testing.assert_array_equal(model.predict_proba(other), model.predict_proba(SCENE))


def test_bands_without_wavelengths_are_matched_by_name():
    named = SCENE.drop_vars("wavelength").assign_coords(band=list("abcdefghijkl"))
    model = ld.SceneClassifier(context=0).fit(named, LABELS)
    np.testing.assert_array_equal(model.predict(named.isel(band=slice(None, None, -1))), model.predict(named))
    with pytest.raises(ld.LdtsaError, match="no band named c;"):
        model.predict(named.drop_sel(band="c"))


def test_a_missing_or_shifted_wavelength_is_named(model):
    with pytest.raises(ld.LdtsaError, match="no band at 2400 nm"):
        model.predict(SCENE.isel(band=slice(-1)))
    with pytest.raises(ld.LdtsaError, match="no band at 400 nm"):
        model.predict(SCENE.assign_coords(wavelength=SCENE.wavelength + 150))
    with pytest.raises(ld.LdtsaError, match="11 bands where 12"):
        model.predict(SCENE.drop_vars("wavelength").isel(band=slice(-1)))


def as_float(scene, factor=1e-4):
    return scene.copy(data=(scene.values * factor).astype("float32")).drop_attrs(deep=False)


def test_scaled_integers_and_floats_give_the_same_map(model):
    np.testing.assert_array_equal(model.predict(as_float(SCENE)), model.predict(SCENE))


@pytest.mark.parametrize("fill", [0, np.nan])
def test_any_declared_fill_gives_the_same_map(model, fill):
    scene = SCENE.copy()
    scene[:, :9] = -9999
    scene[4, 30, 30] = 0
    other = scene.where(scene != -9999, fill).assign_attrs(_FillValue=fill)
    np.testing.assert_array_equal(model.predict(other), model.predict(scene))
    assert model.predict(other)[30, 30] != 0


def computed(result, how, tmp_path):
    return result.compute() if how == "compute" else ld.write(result, tmp_path / "out.zarr")


@pytest.mark.parametrize("how", ["compute", "write"])
@pytest.mark.parametrize("fill", [-9999, 0])
def test_a_dead_band_is_named_every_time(model, how, fill, tmp_path):
    scene = SCENE.copy().assign_attrs(_FillValue=fill)
    scene[11] = fill
    for _ in range(2):
        with pytest.raises(ld.LdtsaError, match=r"needs band 12 \(2400 nm\)"):
            computed(model.predict(scene.chunk(y=20, x=20)), how, tmp_path)


def test_a_band_with_a_smaller_footprint_is_no_error(model, tmp_path):
    scene = SCENE.copy()
    scene[11, :20] = -9999
    classes = model.predict(scene.chunk(y=20))
    np.testing.assert_array_equal((classes == 0).all("x"), np.arange(60) < 20)
    with pytest.warns(UserWarning, match="1 of 3 tiles.*band 12"):
        ld.write(classes, tmp_path / "out.zarr")


@pytest.mark.parametrize("how", ["compute", "write"])
@pytest.mark.parametrize("factor", [1, 1e-8])
def test_an_undeclared_scale_is_an_error(model, factor, how, tmp_path):
    with pytest.raises(ld.LdtsaError, match="another scale"):
        computed(model.predict(as_float(SCENE, factor).chunk(y=20)), how, tmp_path)


@pytest.mark.parametrize("factor", [1e-6, 1e-3])
def test_a_dark_or_cloudy_scene_is_no_error(model, factor):
    assert (model.predict(as_float(SCENE, factor)) > 0).all()


@pytest.mark.parametrize("which", ["model", "spatial"])
@pytest.mark.parametrize("fill", [-9999, 0, 32767])
def test_an_undeclared_fill_gets_no_class(which, fill, request):
    model = request.getfixturevalue(which)
    declared = SCENE.copy()
    declared[:, :20, :25] = -9999
    scene = declared.copy(data=np.where(declared == -9999, np.int16(fill), declared))
    del scene.attrs["_FillValue"]
    assert not model.predict(scene)[:20, :25].any()
    np.testing.assert_array_equal(model.predict_proba(scene), model.predict_proba(declared))


def test_the_size_of_the_reduced_cube_is_set_alone(model):
    small = ld.SceneClassifier(context=0, n_components=3).fit(SCENE, LABELS)
    assert (small.n_components_, model.n_components_) == (3, 12)
    np.testing.assert_allclose(small.reducer_.components_, model.reducer_.components_[:3], rtol=1e-6)
    np.testing.assert_array_equal(small.predict_proba(SCENE), model.predict_proba(SCENE))


@pytest.mark.parametrize("bands", [40, 600])
@pytest.mark.slow
def test_importance_finds_the_bands_that_matter(bands):
    rng = np.random.default_rng(0)
    cube = rng.normal(size=(bands, *TRUTH.shape))
    cube[10] += 3 * (TRUTH.values % 2)
    cube[25] += 3 * (TRUTH.values > 2)
    cube = 5 + cube * rng.uniform(0.001, 1, (bands, 1, 1))
    model = ld.SceneClassifier(context=0).fit(
        xr.DataArray(cube, dims=SCENE.dims), scattered(TRUTH, 150).values
    )
    assert model.band_importance_.sum() == pytest.approx(1)
    assert set(model.band_importance_.nlargest(2).index) == {11, 26}
    assert model.component_importance_[:3].sum() > 0.8


def test_bad_arguments_are_explained():
    with pytest.raises(ld.LdtsaError, match="context is 'wide'"):
        ld.SceneClassifier(context="wide").fit(SCENE, LABELS)
    with pytest.raises(ld.LdtsaError, match="classifier is"):
        ld.SceneClassifier(classifier=LinearSVC).fit(SCENE, LABELS)
    with pytest.raises(ValueError, match="not fitted"):
        ld.SceneClassifier().predict(SCENE)
