"""Training sets at the edge of what the learner meets."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr
from sklearn.decomposition import PCA

import ldtsa_dask as ld
from ldtsa_dask.learning.landmarks import LandmarkParams
from ldtsa_dask.learning.neighbourhoods import Spectra
from ldtsa_dask.validation import estimate
from tests.scenes import fields, scattered

SCENE, TRUTH = fields(noise=450)
LABELS = scattered(TRUTH, 8)


def test_one_label_a_class_gives_no_context_and_claims_no_choice():
    settings = ld.SceneClassifier().fit(SCENE, scattered(TRUTH, 1)).settings_
    assert (settings["context"], settings["context_chosen"]) == (0, False)


def test_a_band_that_is_constant_in_a_fold_is_zero_there():
    scene = SCENE.astype("float32")
    scene[0] = 7.3
    row, col = np.argwhere(LABELS.values)[0]
    scene[0, row, col] = 900
    table = ld.SceneClassifier(context=1).fit(scene, LABELS).search_.survey.table
    far = np.flatnonzero(table.levels[1].values[:, 0] < table.levels[0].values[1, 0] * 0.999999)
    assert len(far) > 20
    assert not table.take(far).levels[1].values[:, 0].any()


def test_a_band_in_tiny_units_changes_no_class():
    scene, truth = fields(bands=100, noise=900)
    scene = scene.astype("float64")
    tiny = scene.copy()
    tiny[3] *= 1e-8
    labels = scattered(truth, 8)
    maps = [ld.SceneClassifier(context=2).fit(each, labels).predict(each).values for each in (scene, tiny)]
    assert (maps[0] == maps[1]).mean() > 0.995


def test_the_estimate_follows_parameters_that_were_set_after_the_fit():
    model = ld.SceneClassifier(context=0).fit(SCENE, LABELS).set_params(reducer=PCA(1))
    fresh = ld.SceneClassifier(PCA(1), context=0).fit(SCENE, LABELS)
    found, expected = (estimate(each, SCENE, each.samples_)["PCA"] for each in (model, fresh))
    assert found.overall_accuracy == expected.overall_accuracy


def test_the_same_ground_on_two_dates_is_held_out_together():
    other_date = SCENE.copy(data=fields(noise=450, seed=1)[0].data)
    model = ld.SceneClassifier(context=0).fit(SCENE, [LABELS, ld.sample(other_date, LABELS)])
    samples = model.samples_.take(model.search_.survey.index)
    assert len(samples) == 2 * np.count_nonzero(LABELS)
    for plan in model.search_.trials.plans:
        assert len(set(zip(samples.rows, samples.cols, plan.folds, strict=True))) == len(samples) // 2


def test_the_kernel_machine_has_bounded_memory_and_keeps_a_rare_class():
    random = np.random.default_rng(0)
    codes = np.r_[np.repeat(np.arange(99), 2000), 99, 99, 99]
    means = random.normal(0, 5, (100, 8))
    values = (means[codes] + random.normal(0, 0.3, (len(codes), 8))).astype("float32")
    weights = np.bincount(codes)[codes] ** -0.5
    tracemalloc.start()
    machine = LandmarkParams(128, 3, 0.02).fit(Spectra.alone(values), codes, weights / weights.mean())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6
    assert machine.predict_proba(means.astype("float32")).argmax(axis=1).tolist() == list(range(100))


@pytest.mark.parametrize("components", ["mle", 0.99])
def test_a_plan_takes_any_size_that_pca_does(components):
    assert ld.SceneClassifier(PCA(components)).plan(SCENE) == ld.SceneClassifier().plan(SCENE)


def test_too_many_bands_are_refused_before_any_read():
    scene = xr.DataArray(np.zeros((5001, 2, 2)), dims=("band", "y", "x"))
    with pytest.raises(ld.LdtsaError, match="5,001 bands; expected at most 5,000"):
        ld.SceneClassifier().fit(scene, np.ones((2, 2), int))


def test_hundreds_of_classes_get_an_estimate_without_the_forest():
    random = np.random.default_rng(0)
    truth = random.permutation(np.arange(201 * 8) % 201).reshape(24, 67) + 1
    cube = random.normal(50, 10, (6, 202))[:, truth] + random.normal(0, 0.1, (6, *truth.shape))
    scene = xr.DataArray(cube, dims=("band", "y", "x"))
    model = ld.SceneClassifier(context=0).fit(scene, truth)
    found = estimate(model, scene, model.samples_)
    assert list(found) == ["LDTSA"]
    assert found["LDTSA"].overall_accuracy > 0.95
