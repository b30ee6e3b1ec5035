import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from ldtsa_dask.ldtsa.neighbours import Index
from ldtsa_dask.ldtsa.solve import Scaling
from tests import literal


def check(X, y, n_same=8, n_other=16, standardize=False):
    """Compare every list, in order, with a stable sort of float64 distances."""
    index = pickle.loads(pickle.dumps(Index.of(X, y, Scaling.of(X, standardize))))
    cut = len(X) // 3
    parts = [index.neighbours(part, n_same, n_other) for part in (range(cut), range(cut, len(X)))]
    same, other = map(np.concatenate, zip(*parts, strict=True))
    Z = literal.standardised(X)[0] if standardize else X.astype(float)
    for place in range(0, len(X), 1 + len(X) // 400):
        row = index.rows[place]
        order = np.argsort(cdist(Z[[row]], Z, "sqeuclidean")[0], kind="stable")
        order = order[order != row]
        alike = y[order] == y[row]
        for found, wanted in (same[place], order[alike][:n_same]), (other[place], order[~alike][:n_other]):
            assert index.rows[found[found >= 0]].tolist() == wanted.tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("n", "bands"), [(30, 200), (333, 7), (2500, 3), (2500, 30), (2500, 110)])
def test_neighbours_are_exact(n, bands, dtype):
    X, y = literal.table(n, bands, 4)
    check(X.astype(dtype), y, standardize=True)


@given(
    n=st.integers(2, 150),
    bands=st.integers(1, 5),
    classes=st.integers(2, 40),
    n_same=st.integers(1, 70),
    n_other=st.integers(1, 70),
)
@pytest.mark.slow
def test_ties_go_to_the_lower_row(n, bands, classes, n_same, n_other):
    rng = np.random.default_rng(n)
    X, y = rng.integers(3, size=(n, bands)), rng.integers(classes, size=n)
    X[0], y[0] = 3, classes
    check(X, y, n_same, n_other)


def test_ties_survive_rotation():
    rng = np.random.default_rng(0)
    spectra = rng.integers(2, size=(300, 100))
    check(spectra[rng.integers(300, size=2400)], rng.integers(3, size=2400))


def test_ties_survive_standardising():
    X, y = np.arange(500.0)[:, None] * 7, np.arange(500) // 499
    index = Index.of(X, y, Scaling.of(X))
    same = index.neighbours(range(1, 498), 2, 1)[0]
    assert (index.rows[same] == index.rows[1:498, None] + [-1, 1]).all()


@pytest.mark.parametrize("n", [300, 2100])
def test_differences_that_float32_cannot_see(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5, 100))[rng.integers(5, size=n)] + 1e-8 * rng.normal(size=(n, 100))
    check(X, rng.integers(3, size=n))


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_values_beyond_float32(scale):
    X, y = literal.table(2100, 30, 3)
    check(X * scale, y)


def test_an_outlier_leaves_the_rest_exact():
    X, y = literal.table(2100, 30, 3)
    X[5] = -1e9
    check(X, y)


def test_more_neighbours_than_samples_take_no_room():
    X, y = literal.table(10, 3, 2)
    same, other = Index.of(X, y, Scaling.of(X)).neighbours(range(10), 10**12, 10**12)
    assert (same.shape, other.shape) == ((10, 4), (10, 5))


@pytest.mark.parametrize("width", [8, 16, 64, 128])
def test_an_index_from_a_processor_of_another_width(width):
    X, y = literal.table(203, 5, 3)
    index = Index.of(X, y, Scaling.of(X))
    lanes = np.full((256, index.panels.shape[1]), np.nan, "float32")
    lanes[:203] = np.concatenate(index.panels.mT)[:203]
    foreign = replace(index, panels=lanes.reshape(-1, width, lanes.shape[1]).mT.copy())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(foreign)).panels, index.panels)
