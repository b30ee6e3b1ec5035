import numpy as np
from pytest import approx

from ldtsa_dask.accuracy import metrics


def test_the_worked_example_of_olofsson_2014():
    # Their tables 8 and 9, which have a row for each mapped class; 30 m pixels.
    matrix = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]).T
    result = metrics.adjusted(matrix, np.array([200_000, 150_000, 3_200_000, 6_450_000]) * 0.09)
    assert result.area.value == approx([21_158, 11_686, 285_770, 581_386], abs=1)
    assert result.area.margin == approx([6158, 3756, 15_510, 16_282], abs=1)
    assert result.overall == approx((0.95, 0.02), abs=0.005)
    assert result.users.value == approx([0.88, 0.73, 0.93, 0.96], abs=0.005)
    assert result.users.margin == approx([0.07, 0.10, 0.04, 0.02], abs=0.005)
    assert result.producers.value == approx([0.75, 0.85, 0.93, 0.96], abs=0.005)
    assert result.producers.margin[[0, 2]] == approx([0.21, 0.03], abs=0.005)


def test_intervals_cover_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    mapped = np.array([100.0, 300.0, 600.0])
    shares = np.array([[0.7, 0.2, 0.1], [0.15, 0.7, 0.15], [0.1, 0.1, 0.8]])
    area = shares.T @ mapped
    truth = np.r_[area, np.diag(shares) * mapped / area]
    covered = []
    for _ in range(1000):
        result = metrics.adjusted(rng.multinomial(300, shares).T, mapped)
        value, margin = np.hstack([result.area, result.producers])
        covered.append(np.abs(value - truth) < margin)
    assert np.mean(covered, axis=0) == approx(0.95, abs=0.025)


def test_a_few_points_that_all_agree_still_leave_a_margin():
    result = metrics.adjusted(np.diag([3, 1, 5]), np.array([100.0, 300.0, 600.0]))
    assert result.users.margin == approx([0.561, 0.793, 0.434], abs=0.001)
    for estimate in result:
        assert np.all(estimate.margin > 0.1 * estimate.value)
    assert np.all(result.producers.margin < 1)


def test_intervals_of_a_good_map_cover_the_truth_from_few_points():
    rng = np.random.default_rng(0)
    mapped = np.array([100.0, 300.0, 600.0])
    shares = np.array([[0.94, 0.03, 0.03], [0.02, 0.95, 0.03], [0.02, 0.02, 0.96]])
    truth = np.r_[np.diag(shares) @ mapped / 1000, shares.T @ mapped]
    covered = []
    for _ in range(500):
        result = metrics.adjusted(rng.multinomial(15, shares).T, mapped)
        value, margin = np.column_stack([result.overall, result.area])
        covered.append(np.abs(value - truth) < margin)
    assert np.mean(covered, axis=0).min() > 0.92


def test_omissions_in_a_tiny_stratum_do_not_vouch_for_the_large_ones():
    matrix = np.array([[15, 0, 10], [1, 40, 0], [0, 0, 0]])
    result = metrics.adjusted(matrix, np.array([250.0, 700.0, 1.0]), unknown=2)
    assert result.producers.value[0] > 0.99
    assert 0.1 < result.producers.margin[0] < 0.3
