import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from ldtsa_dask.kernels.regions import clusters, rank, regions


@given(arrays(np.int64, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.integers(0, 2)))
def test_regions_are_those_of_scipy(image):
    rows, cols = np.nonzero(image)
    expected = sum(ndimage.label(image == code, np.ones((3, 3)))[0] * 1000**code for code in (1, 2))
    _, first, region = np.unique(expected[rows, cols], return_index=True, return_inverse=True)
    assert np.array_equal(regions(rows, cols, image[rows, cols]), first[region])


def test_the_lowest_ranks_spread_evenly_and_follow_the_seed():
    rows, cols = np.indices((200, 200)).reshape(2, -1)
    one, two = (np.argsort(rank(rows, cols, seed))[:4000] for seed in (0, 1))
    assert np.histogram2d(rows[one], cols[one], 4)[0].min() > 200
    assert 300 < len(np.intersect1d(one, two)) < 500


def test_plots_are_clusters_and_random_points_are_not():
    rng = np.random.default_rng(0)
    plots = np.indices((3, 3)).reshape(2, -1).repeat(12, axis=1) * 5000 + rng.normal(0, 40, (2, 108))
    assert np.array_equal(clusters(*plots, np.ones(108, int)), np.arange(108) // 12 * 12)
    assert np.array_equal(clusters(*rng.uniform(0, 1e4, (2, 108)), np.ones(108, int)), np.arange(108))
