import numpy as np
import pytest
import xarray as xr

import ldtsa_dask as ld
from ldtsa_dask.learning import training, unlabelled
from ldtsa_dask.learning.self_training import with_guesses
from ldtsa_dask.learning.survey import Survey
from ldtsa_dask.parallel.lazy import lazy_scene
from tests.parallel.sources import served
from tests.scenes import fields, scattered


def drifting(side=60):
    """Two classes whose spectra drift down the scene, across the line that the top rows suggest."""
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 3, (side, side))
    drift = np.linspace(0, 1, side)[:, None]
    across = truth + 0.8 * drift
    along = 1.5 * drift + np.zeros(side)
    cube = 10 + np.stack([across, along]) + rng.normal(0, 0.06, (2, side, side))
    labels = np.zeros_like(truth)
    labels[: side // 2 : 3, ::6] = truth[: side // 2 : 3, ::6]
    return xr.DataArray(cube, dims=("band", "y", "x")), truth, labels


def test_unlabelled_pixels_carry_the_classes_beyond_the_labels(monkeypatch):
    scene, truth, labels = drifting()
    taught = ld.SceneClassifier(context=0, unknown=False).fit(scene, labels)
    monkeypatch.setattr(training, "suits_self_training", lambda *_: False)
    plain = ld.SceneClassifier(context=0, unknown=False).fit(scene, labels)
    assert taught.settings_["added_spectra"] > plain.settings_["added_spectra"] == 0
    errors = [np.count_nonzero(model.predict(scene).values != truth) for model in (taught, plain)]
    assert errors[0] < errors[1] / 2


def test_cloud_teaches_nothing_and_stays_unknown():
    scene, _, labels = drifting()
    scene[:, 30:] += 50
    model = ld.SceneClassifier(context=0).fit(scene, labels)
    clearer = scene.copy()
    clearer[:, 30:] += 50
    assert model.settings_["added_spectra"]
    assert ld.SceneClassifier(context=0).fit(clearer, labels).fingerprint_ == model.fingerprint_
    classes = model.predict(scene)
    assert (classes[30:] == classes.attrs["unknown"]).all()


@pytest.mark.parametrize("chunks", [{"y": 7, "x": 23}, {"y": (50, 1, 9), "band": 1}])
def test_chunks_change_no_guess(chunks):
    scene, _, labels = drifting()
    expected = ld.SceneClassifier(context=0).fit(scene, labels)
    assert (
        ld.SceneClassifier(context=0).fit(scene.chunk(chunks), labels).fingerprint_ == expected.fingerprint_
    )


def test_the_draw_reads_only_a_few_squares_with_labels_and_takes_no_nodata(tmp_path, monkeypatch):
    monkeypatch.setattr(unlabelled, "_SQUARES", 2)
    pattern, truth = fields()
    pattern[:, :20] = -9999
    labels = np.zeros((4096, 4096), np.uint8)
    for top in (0, 1200, 2400):
        labels[top + 20 : top + 60, :70] = scattered(truth)[20:]
    source = served(pattern, tmp_path, (512, 512), labels.shape)
    scene = lazy_scene(source)
    survey = Survey(ld.sample(scene, labels), merge=True, seed=0)
    before = len(source.reads())
    spectra = unlabelled.draw_unlabelled(survey, scene)
    assert spectra.shape == (1500, len(pattern))
    assert np.isfinite(spectra).all()
    assert sum(window.shape[0] * window.shape[1] for window in source.reads()[before:]) == 2 * 512**2


def test_guesses_leave_the_classes_their_shares_and_weigh_less_than_the_labels():
    scene, _, labels = drifting()
    table = Survey(ld.sample(scene, labels), merge=True, seed=0).table
    joined = with_guesses(table, np.zeros((500, 2)), np.zeros(500, int))
    weights = joined.weights(0.5) / len(joined)
    shares = np.bincount(table.codes, table.weights(0.5)) / len(table)
    np.testing.assert_allclose(np.bincount(joined.codes, weights), shares)
    assert weights[len(table) :].sum() < shares[0] / 2
