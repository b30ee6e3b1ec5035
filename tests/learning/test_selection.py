import numpy as np
import pytest
from scipy.special import softmax

from ldtsa_dask import LDTSA
from ldtsa_dask.learning.calibration import fit_sharpness
from ldtsa_dask.learning.folds import FOLDS, NEVER, folds_of, halved, thinned
from ldtsa_dask.learning.landmarks import LANDMARKS, Shape, fit_head
from ldtsa_dask.learning.neighbourhoods import Table
from ldtsa_dask.learning.reducers import Alignments


def alone(Z):
    return Table(Z.astype("float32"), Z[:, None][:, :0])


def test_folds_keep_groups_whole_and_every_class_in_training():
    groups = np.repeat(np.arange(14), np.arange(14) + 1)
    codes = np.digitize(groups, [1, 2, 4])  # one pixel, one polygon, two polygons, ten polygons
    folds = folds_of(codes, groups, 0)
    assert all(len(set(folds[groups == group])) == 1 for group in range(14))
    assert [len(set(folds[codes == code]) - {NEVER}) for code in range(4)] == [0, 0, 2, FOLDS]


def test_a_fold_learns_nothing_from_held_out_pixels_or_their_rings():
    rng, rows = np.random.default_rng(0), np.arange(20)
    spectra = rng.normal(size=(2, 30, 9, 6))
    spectra[1, rows] = spectra[0, rows]
    tables = [dict.fromkeys([0, 1], Table(each[:, 0], each[:, 1:])) for each in spectra]
    first, second = (Alignments(LDTSA().get_params(), each, rows, rows % 2)(1, {}) for each in tables)
    np.testing.assert_array_equal(first(np.eye(6)), second(np.eye(6)))


def test_only_a_lone_polygon_is_halved():
    rows, cols = np.divmod(np.arange(36), 6)
    codes, groups = (rows >= 2).astype(int), rows // 2
    pieces = halved(codes, groups, rows, cols).reshape(6, 6)
    assert len(set(pieces.flat)) == 4
    assert [np.ptp(part) for part in (pieces[:2, :3], pieces[:2, 3:], pieces[2:4], pieces[4:])] == [0] * 4


def test_thinning_keeps_shares_and_spares_small_classes():
    codes = np.repeat([0, 1, 2, 3], [60_000, 40_000, 30, 1])
    assert np.bincount(codes[thinned(codes, 1000, 0)]).tolist() == [600, 400, 30, 1]
    assert len(thinned(codes[-500:] - 1, 1000, 0)) == 500


@pytest.mark.parametrize("distortion", [0.3, 3])
def test_calibration_undoes_a_wrong_temperature(distortion):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (20_000, 5))
    codes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    found = fit_sharpness(softmax(distortion * logits, axis=1), codes)
    assert found == pytest.approx(1 / distortion, rel=0.05)


def test_a_few_right_answers_do_not_give_certainty():
    assert fit_sharpness(np.tile([0.9, 0.1], (8, 1)), np.zeros(8, int)) == pytest.approx(1, abs=1e-3)


def test_the_head_learns_a_curved_border_on_a_bounded_number_of_landmarks():
    Z = np.random.default_rng(0).normal(size=(12_000, 4))
    codes = ((Z**2).sum(axis=1) > 3.4).astype(int)
    head = fit_head(alone(Z[:10_000]), codes[:10_000], Shape(2, 0.01))
    assert len(head.landmarks) <= LANDMARKS
    assert np.mean(head.predict_proba(Z[10_000:]).argmax(axis=1) == codes[10_000:]) > 0.97


def test_the_head_takes_a_table_of_duplicates():
    codes = np.arange(600) % 3
    head = fit_head(alone(np.eye(3)[codes]), codes, Shape(1, 0.1))
    assert len(head.landmarks) <= 3
    assert head.predict_proba(np.eye(3)).argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("classes", [60, 128, 300])
def test_the_head_tells_many_crowded_classes_apart(classes):
    codes = np.arange(3 * classes) % classes
    Z = (codes - classes / 2)[:, None] + np.random.default_rng(0).normal(0, 0.05, (len(codes), 2))
    head = fit_head(alone(Z), codes, Shape(0.7, 0.2))
    assert (head.predict_proba(Z).argmax(axis=1) == codes).all()


def test_a_class_of_a_few_points_is_not_drowned():
    codes = np.repeat([0, 1, 1], [2000, 5, 500])
    Z = np.random.default_rng(0).normal(size=(len(codes), 6)) + 1.6 * codes[:, None]
    head = fit_head(alone(Z[:2005]), codes[:2005], Shape(0.7, 0.2))
    assert head.predict_proba(Z[2005:]).argmax(axis=1).mean() > 0.6
