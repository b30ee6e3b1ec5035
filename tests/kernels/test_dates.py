import numpy as np
import pytest

from ldtsa_dask.kernels.dates import fill_gaps, sorting_network
from ldtsa_dask.scene.steps import steps_over


@pytest.mark.parametrize("count", [*range(1, 18), 24, 33, 73, 140])
def test_the_network_sorts(count):
    values = np.random.default_rng(count).random((count, 500))
    expected = np.sort(values, axis=0)
    for pair in sorting_network(count):
        values[pair] = np.sort(values[pair], axis=0)
    np.testing.assert_array_equal(values, expected)


def test_gaps_are_filled_as_numpy_interpolates():
    rng = np.random.default_rng(0)
    days = np.cumsum(rng.integers(5, 31, 9)).astype("f4")
    values = rng.random((9, 700), "f4")
    values[rng.random(values.shape) < 0.7] = np.nan
    filled = values.copy()
    fill_gaps(filled, days)
    for found, given in zip(filled.T, values.T, strict=True):
        known = np.isfinite(given)
        expected = np.interp(days, days[known], given[known]) if known.any() else given
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("frequency", "starts"),
    [
        ("ME", ["2019-12-01", "2020-01-01", "2020-02-01"]),
        ("2MS", ["2019-11-01", "2020-01-01"]),
        ("QS-DEC", ["2019-12-01"]),
        ("QE", ["2019-10-01", "2020-01-01"]),
        ("YS", ["2019-01-01", "2020-01-01"]),
        ("SMS", ["2019-12-15", "2020-01-01", "2020-01-15", "2020-02-01"]),
        ("4W", ["2019-12-03", "2019-12-31", "2020-01-01", "2020-01-29"]),
    ],
)
def test_steps_follow_the_calendar(frequency, starts):
    found, steps = steps_over(np.array(["2019-12-20T10:30", "2020-02-01"], "M8[s]"), frequency)
    assert found.strftime("%Y-%m-%d").tolist() == starts and steps.tolist() == [0, len(starts) - 1]
