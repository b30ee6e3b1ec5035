import numpy as np
import pytest

from ldtsa_dask.kernels.smoothing import Filter, Smoother
from ldtsa_dask.learning.levels import LEVELS
from ldtsa_dask.learning.surroundings import _batches, _box

FILTERS = pytest.mark.parametrize("filter", [level.filter for level in LEVELS.values()], ids=str)


def block(height, width, seed=0):
    rng = np.random.default_rng(seed)
    guide, values = rng.normal(0, 0.3, (2, 3, height, width)).astype("float32")
    return guide, values, rng.random((height, width)) > 0.1


def literal(filter, guide, values, valid):
    """The filter as its docstring says it, a pixel at a time."""
    both = np.concatenate([guide, values]).astype(float)
    for n, (step, tolerance) in enumerate(zip(filter.steps, filter.tolerances, strict=True)):
        result = np.full_like(both, np.nan)
        for row, col in np.argwhere(valid):
            taps = [(row + down, col + across) for down in (-step, 0, step) for across in (-step, 0, step)]
            taps = [
                (r, c) for r, c in taps if 0 <= r < len(valid) and 0 <= c < valid.shape[1] and valid[r, c]
            ]
            rows, cols = np.transpose(taps)
            squares = ((guide[:, rows, cols].T - guide[:, row, col]) ** 2).sum(axis=1)
            weights = (1 + squares / (filter.power * tolerance)) ** -filter.power
            result[:, row, col] = both[:, rows, cols] @ weights / weights.sum()
        both = result
        guide = both[: len(guide)] if n == 0 else guide
    return both[len(guide) :]


@FILTERS
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 1), (23, 29)])
def test_matches_the_literal_filter(filter, shape):
    guide, values, valid = block(*shape)
    expected = literal(filter, guide, values, valid)
    guide[:, ~valid], values[:, ~valid] = np.nan, np.inf
    np.testing.assert_allclose(Smoother(filter, guide, valid).smooth(values), expected, atol=1e-5)


@FILTERS
def test_a_tile_with_its_halo_equals_the_whole_scene_to_the_bit(filter):
    guide, features, valid = block(100, 110)
    features[:, ~valid] = np.nan

    def smoothed_twice(guide, features):
        smoother = Smoother(filter, guide, np.isfinite(features[0]))
        return smoother.smooth(np.square(smoother.smooth(features)))

    halo = 2 * filter.reach
    whole = smoothed_twice(guide, features)
    window = np.s_[:, 40 - halo : 60 + halo, 37 - halo : 70 + halo]
    part = smoothed_twice(guide[window], features[window])
    assert halo <= 32
    np.testing.assert_array_equal(part[:, halo:-halo, halo:-halo], whole[:, 40:60, 37:70])
    np.testing.assert_array_equal(np.isfinite(whole).all(axis=0), valid)


@FILTERS
def test_noise_goes_and_an_edge_stays(filter):
    guide, noise, _ = block(40, 40)
    step = (np.arange(40) >= 20).astype("float32")
    smoothed = Smoother(filter, guide / 2 + 20 * step, np.ones((40, 40), bool)).smooth(noise + 10 * step)
    assert (smoothed - 10 * step).std() < noise.std() / 3


def test_sources_are_a_fair_sample_of_what_smoothing_draws_on():
    guide, values, valid = block(30, 30)
    values += np.arange(30)
    smoother = Smoother(Filter((1, 2, 3), (1, 0.2, 0.2), 2), guide, valid)
    rows, cols = np.argwhere(valid)[::37].T
    down, across = smoother.sources(rows, cols, 4000)
    assert valid[down, across].all()
    np.testing.assert_allclose(
        values[:, down, across].mean(axis=2), smoother.smooth(values)[:, rows, cols], atol=0.15
    )


@pytest.mark.parametrize(("count", "most"), [(5, 5 * 65**2), (50_000, 2 * 1024**2)])
def test_batches_cover_labels_and_halos_and_little_else(count, most):
    rows, cols = np.random.default_rng(0).integers(0, 1024, (2, count))
    found = _batches(rows, cols, 32)
    assert sorted(np.concatenate(found)) == list(range(count))
    sides = np.array([[at.stop - at.start for at in _box(rows[n], cols[n], 32)] for n in found])
    assert sides.max() <= 256
    assert sides.prod(axis=1).sum() <= most
