import json

import numpy as np
import pytest
import xarray as xr
from sklearn.decomposition import PCA, KernelPCA
from sklearn.linear_model import RidgeClassifier

import ldtsa_dask as ld
from benchmarks import labelled
from benchmarks.accuracy import OURS, ours
from benchmarks.labelled import Labelled
from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.kernels.smoothing import Smoother
from ldtsa_dask.learning import survey
from ldtsa_dask.learning.levels import LEVELS
from ldtsa_dask.validation import estimate


@pytest.fixture(scope="module")
def farm():
    return labelled.fields(7, side=100)


def accuracy(data, train, **options):
    scores, model = ours(data, train, OURS, **options)
    return scores[OURS], model


def squares(noise, side=8, count=6, classes=3, own=0.0, contrast=1.0):
    """Square fields, each with an offset of its `own`, labelled inside."""
    rng = np.random.default_rng(0)
    rows, cols = np.indices((side * count,) * 2)
    field = rows // side * count + cols // side
    codes = rng.permutation(count**2) % classes
    means = contrast * rng.normal(size=(classes, 10))[codes] + own * rng.normal(size=(count**2, 10))
    cube = 20 + means[field].transpose(2, 0, 1) + noise * rng.normal(size=(10, *field.shape))
    inside = (rows % side > 0) & (cols % side > 0)
    return Labelled(cube, ((codes[field] + 1) * inside).astype("uint8"))


@pytest.mark.parametrize("make", [labelled.fields, labelled.town])
@pytest.mark.slow
def test_context_halves_the_errors_and_confidence_is_calibrated(make):
    data = make(7, side=120)
    train = data.draw(30, 0)
    scores, model = ours(data, train, OURS)
    assert 100 - scores[OURS] < (100 - accuracy(data, train, context=0)[0]) / 2
    assert scores[f"{OURS}: calibration error"] < 5
    assert json.loads(json.dumps(model.settings_))["context"] > 0


def test_context_is_off_where_neighbours_say_nothing(farm):
    order = np.random.default_rng(0).permutation(farm.truth.size).reshape(farm.truth.shape)
    data = Labelled(farm.cube.reshape(len(farm.cube), -1)[:, order], farm.truth.ravel()[order])
    assert data.fit(data.draw(30, 0)).settings_["context"] == 0


@pytest.mark.slow
def test_the_ring_helps_a_per_pixel_fit_from_few_labels():
    data = squares(noise=0.1)
    rng = np.random.default_rng(1)
    data.cube[...] += np.tensordot(rng.normal(size=(10, 7)), rng.normal(size=(7, *data.truth.shape)), 1)
    train = data.draw(2, 0)
    found = [
        accuracy(data, train, context=0, reducer=ld.LDTSA(shrinkage=0.01, ring_weight=w))[0] for w in (0, 20)
    ]
    assert found[1] > found[0] + 10


def test_given_settings_are_kept(farm):
    reducer = ld.LDTSA(5, shrinkage=0.7, ring_weight=0)
    model = farm.fit(farm.draw(10, 0), reducer=reducer, context=2)
    assert model.model_.context.filter == LEVELS[2].filter
    members = model.model_.context.branch.classifier.members
    assert {len(member.features) for member in members} == {5}
    expected = reducer.fit(model.samples_.X, model.samples_.y).components_
    np.testing.assert_allclose(model.model_.reducer.matrix, expected, atol=1e-9)


@pytest.mark.parametrize("context", [-1, 5, 1.5, True, "on", None])
def test_an_unknown_context_is_refused(farm, context):
    with pytest.raises(LdtsaError, match="'auto' or a level from 0"):
        farm.fit(farm.draw(3, 0), context=context)


@pytest.mark.slow
def test_the_fit_is_the_same_every_time_and_under_any_chunking(farm):
    train = xr.DataArray(farm.draw(10, 0), dims=("y", "x"))
    scenes = farm.scene, farm.scene, farm.scene.chunk({"y": 17, "x": 31, "band": 50})
    first, again, chunked = (ld.SceneClassifier().fit(scene, train) for scene in scenes)
    assert first.fingerprint_ == again.fingerprint_ == chunked.fingerprint_


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("surveyed", [1200, 50])
def test_training_sees_the_features_that_prediction_sees(farm, level, surveyed, monkeypatch):
    monkeypatch.setattr(survey, "SURVEYED", surveyed)
    cube = farm.cube.copy()
    cube[:, 40:45] = np.nan
    data = Labelled(cube, farm.truth * ~np.isnan(cube[0]))
    scene = data.scene.chunk({"y": 30, "x": 45})
    samples = ld.sample(scene, ld.open_labels(xr.DataArray(data.draw(10, 0), dims=("y", "x"))))
    found = survey.Survey(samples, False, 0)
    found.add([level])
    centred = cube - found.columns.centre[:, None, None]
    smoother = Smoother(
        LEVELS[level].filter, np.tensordot(found.guides[level].matrix, centred, 1), data.truth > 0
    )
    expected = smoother.smooth(centred)[:, samples.rows, samples.cols].T
    np.testing.assert_allclose(found.whole(level, True).levels[level].values, expected, atol=1e-3)
    assert len(found.index) <= surveyed + 9


@pytest.mark.parametrize("context", ["auto", 0, 1, 4])
@pytest.mark.parametrize("per_class", [1, 2, 20])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_few_labels_no_noise_and_a_constant_band(context, per_class, noise):
    data = squares(noise, side=24, count=2)
    data.cube[3] = 0.1
    assert accuracy(data, data.draw(per_class, 0), context=context)[0] > 97


def test_a_class_of_one_pixel_beside_large_ones():
    data = squares(noise=0.2)
    train = data.draw(20, 0)
    train.flat[np.flatnonzero(train == 2)[1:]] = 0
    assert accuracy(data, train)[0] > 95


@pytest.mark.parametrize("reducer", [PCA(8), KernelPCA(8, kernel="rbf", gamma=1e-4), PCA(80)], ids=str)
def test_other_reducers_gain_from_context(farm, reducer):
    train, options = farm.draw(10, 0), {"reducer": reducer, "classifier": RidgeClassifier()}
    assert accuracy(farm, train, context=2, **options)[0] > accuracy(farm, train, context=0, **options)[0] + 5


@pytest.mark.slow
def test_the_estimate_does_not_learn_fields_by_heart():
    # Classes have no spectrum of their own here, so only a leak can beat chance.
    data = squares(noise=0.1, own=1, contrast=0)
    assert accuracy(data, data.draw(100, 0))[0] > 90
    model = data.fit(data.truth)
    found = estimate(model, data.scene, model.samples_)
    assert list(found) == ["LDTSA", "random forest"]
    assert max(each.overall_accuracy for each in found.values()) < 0.55


def test_the_estimate_is_close_to_the_test_accuracy(farm):
    tested, model = accuracy(farm, farm.draw(40, 0), context=0)
    found = estimate(model, farm.scene, model.samples_)["LDTSA"]
    assert 100 * found.overall_accuracy == pytest.approx(tested, abs=6)


def test_a_class_in_one_polygon_is_named_and_not_scored():
    data = squares(noise=0.3, count=3)
    data.truth[1:8, 1:8] = 9
    model = data.fit(data.truth)
    found = estimate(model, data.scene, model.samples_)["LDTSA"]
    assert "single one: 9" in str(found)
    assert found.confusion.to_numpy().sum() == 8 * 49


def test_there_is_no_estimate_from_one_polygon_a_class():
    data = squares(noise=2, side=14, count=2, classes=4)
    model = data.fit(data.truth)
    assert estimate(model, data.scene, model.samples_) == {}
    assert model.settings_["context"] > 0


@pytest.mark.parametrize(("context", "least"), [("auto", 95.5), (0, 76)])
@pytest.mark.slow
def test_indian_pines(data, context, least):
    pines = labelled.indian_pines()
    assert np.mean([accuracy(pines, pines.draw(30, n), context=context)[0] for n in range(3)]) > least


@pytest.mark.slow
def test_context_is_off_on_mixed_pixels(data):
    jasper = labelled.jasper_ridge()
    assert jasper.fit(jasper.draw(100, 0)).settings_["context"] == 0
