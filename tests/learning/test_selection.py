import numpy as np
import pytest
from scipy.special import softmax

from ldtsa_dask.kernels.regions import members
from ldtsa_dask.learning.calibration import fit_calibration, fit_sharpness, likely_accuracy
from ldtsa_dask.learning.candidates import candidates_at
from ldtsa_dask.learning.folds import FOLDS, NEVER, fields_of, folds_of, halved, near_share, thinned
from ldtsa_dask.learning.forests import ForestParams
from ldtsa_dask.learning.landmarks import LandmarkParams, LinearParams
from ldtsa_dask.learning.neighbourhoods import Neighbourhoods, Spectra
from ldtsa_dask.learning.pipeline import Learner, Pipeline
from ldtsa_dask.learning.trials import try_fold
from ldtsa_dask.model.projection import Projection


def table_of(values, codes, steps=None, groups=None):
    spectra = Spectra.alone(values) if steps is None else Spectra(values, steps.astype("float32"))
    groups = np.arange(len(codes)) if groups is None else groups
    columns = Projection.identity(values.shape[1])
    return Neighbourhoods(
        {0: spectra, 1: spectra}, columns, codes, groups, np.bincount(groups)[groups], np.bincount(codes)
    )


def fitted(params, Z, codes):
    return params.fit(Spectra.alone(Z.astype("float32")), codes, table_of(Z, codes).weights(0.5))


def test_folds_keep_groups_whole_and_every_class_in_training():
    groups = np.repeat(np.arange(14), np.arange(14) + 1)
    codes = np.digitize(groups, [1, 2, 4])  # one pixel, one polygon, two polygons, ten polygons
    folds = folds_of(codes, groups, 0)
    assert all(len(set(folds[groups == group])) == 1 for group in range(14))
    assert [len(set(folds[codes == code]) - {NEVER}) for code in range(4)] == [0, 0, 2, FOLDS]


def test_a_fold_learns_nothing_from_held_out_pixels_or_their_rings():
    rows = np.arange(20)
    spectra = np.random.default_rng(0).normal(size=(2, 30, 9, 6))
    spectra[1, rows] = spectra[0, rows]
    found = []
    for each in spectra:
        table = table_of(each[:, 0], np.arange(30) % 2, each[:, 1:]).take(rows)
        found.append(Pipeline(table, Learner()).fit(candidates_at(1, 2)[1]).features.matrix)
    np.testing.assert_array_equal(*found)


def test_a_fold_hides_an_estimators_refusal_but_no_fault_of_ours(monkeypatch):
    from sklearn.decomposition import PCA

    table = table_of(np.random.default_rng(0).normal(size=(12, 10)), np.arange(12) % 2)
    job = candidates_at(0, 2), np.arange(4)
    assert try_fold(table, Learner(PCA(9)), job) is None
    monkeypatch.setattr(LandmarkParams, "fit", lambda *_: np.zeros(2) + np.zeros(3))
    with pytest.raises(ValueError, match="broadcast"):
        try_fold(table, Learner(PCA(2)), job)


def test_only_a_lone_polygon_is_halved():
    rows, cols = np.divmod(np.arange(36), 6)
    pieces = halved((rows >= 2).astype(int), rows // 2, np.column_stack([rows, cols])).reshape(6, 6)
    assert len(set(pieces.flat)) == 4
    assert [np.ptp(part) for part in (pieces[:2, :3], pieces[:2, 3:], pieces[2:4], pieces[4:])] == [0] * 4


def test_points_in_a_few_fields_are_joined_and_distant_ones_are_not():
    field = np.arange(60) // 15
    places = 200 * field[:, None] + np.column_stack(np.divmod(np.arange(60) % 15, 4)) * 3.0
    found = fields_of(places, field % 2, np.arange(60), np.ones(60), longest=50)
    assert [rows.tolist() for rows in members(found).values()] == np.arange(60).reshape(4, 15).tolist()
    assert len(set(fields_of(places, field % 2, np.arange(60), np.ones(60), longest=2))) == 60


def test_the_near_share_follows_how_much_of_the_map_the_labels_cover():
    places = np.random.default_rng(0).uniform(0, 100, (300, 2))
    assert near_share(places, (100, 100)) > 0.9
    assert near_share(places, (200, 200)) == pytest.approx(0.25, abs=0.05)


def test_thinning_keeps_shares_and_spares_small_classes():
    codes = np.repeat([0, 1, 2, 3], [60_000, 40_000, 30, 1])
    assert np.bincount(codes[thinned(codes, codes, 1000, 0)]).tolist() == [600, 400, 30, 1]
    assert len(thinned(codes[-500:] - 1, codes[-500:], 1000, 0)) == 500


def test_one_large_polygon_drowns_no_points_of_its_class():
    groups = np.r_[np.zeros(10_000, int), 1 + np.arange(100)]
    codes = np.zeros(len(groups), int)
    assert set(groups[thinned(codes, groups, 300, 0)]) == set(groups)
    weights = table_of(np.zeros((len(groups), 1)), codes, groups=groups).weights(0.5)
    assert weights[groups == 0].sum() == pytest.approx(weights[groups > 0].sum())


def drawn(seed=0):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 2, (20_000, 5))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("distortion", [0.3, 3])
def test_calibration_undoes_a_wrong_temperature(distortion):
    logits, codes = drawn()
    found = fit_sharpness(
        softmax(distortion * logits, axis=1), np.mean(logits.argmax(axis=1) == codes), np.ones(len(codes))
    )
    assert found == pytest.approx(1 / distortion, rel=0.05)


def test_calibration_learns_that_novel_pixels_are_overconfident():
    logits, codes = drawn()
    novelty = np.random.default_rng(1).uniform(0.3, 2, len(codes))
    found = fit_calibration(
        softmax(logits * novelty[:, None], axis=1), codes, np.ones(len(codes)), novelty, np.arange(len(codes))
    )
    assert (found.sharpness, found.decay) == (pytest.approx(1, rel=0.05), 1)


def test_a_few_right_answers_do_not_give_certainty():
    probabilities = np.tile([0.9, 0.1], (8, 1))
    found = fit_sharpness(
        probabilities, likely_accuracy(probabilities, np.zeros(8, int), np.ones(8)), np.ones(8)
    )
    assert found == pytest.approx(1, abs=1e-3)


def test_a_curved_border_is_learnt_on_a_bounded_number_of_landmarks():
    Z = np.random.default_rng(0).normal(size=(12_000, 4))
    codes = ((Z**2).sum(axis=1) > 3.4).astype(int)
    machine = fitted(LandmarkParams(128, 2, 0.01), Z[:10_000], codes[:10_000])
    assert len(machine.landmarks) <= 128
    assert np.mean(machine.predict_proba(Z[10_000:]).argmax(axis=1) == codes[10_000:]) > 0.97


@pytest.mark.parametrize("params", [LandmarkParams(128, 1, 0.1), ForestParams(8, 3), LinearParams()], ids=str)
def test_a_table_of_duplicates_is_learnt(params):
    codes = np.arange(600) % 3
    classifier = fitted(params, np.eye(3)[codes], codes)
    assert len(getattr(classifier, "landmarks", ())) <= 3
    assert classifier.predict_proba(np.eye(3)).argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("params", [LandmarkParams(128, 0.7, 0.2), LinearParams()], ids=str)
@pytest.mark.parametrize("classes", [60, 128, 300])
def test_many_crowded_classes_are_told_apart(classes, params):
    codes = np.arange(3 * classes) % classes
    Z = (codes - classes / 2)[:, None] + np.random.default_rng(0).normal(0, 0.05, (len(codes), 2))
    assert (fitted(params, Z, codes).predict_proba(Z).argmax(axis=1) == codes).all()


def test_a_class_of_a_few_points_is_not_drowned():
    codes = np.repeat([0, 1, 1], [2000, 5, 500])
    Z = np.random.default_rng(0).normal(size=(len(codes), 6)) + 1.6 * codes[:, None]
    machine = fitted(LandmarkParams(128, 0.7, 0.2), Z[:2005], codes[:2005])
    assert machine.predict_proba(Z[2005:]).argmax(axis=1).mean() > 0.6


def test_a_forest_finds_the_few_bands_that_matter():
    X = np.random.default_rng(0).normal(size=(2000, 40))
    codes = (X[:, 7] > 0) + 2 * (X[:, 21] > 0.5)
    params = ForestParams(32, 2)
    picks = params.useful_bands(Spectra.alone(X[:1000]), codes[:1000], np.ones(1000)).matrix
    assert picks.argmax(axis=1).tolist() == [7, 21]
    found = fitted(params, X[:1000] @ picks.T, codes[:1000]).predict_proba(X[1000:] @ picks.T)
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-5)
    assert np.mean(found.argmax(axis=1) == codes[1000:]) > 0.97
