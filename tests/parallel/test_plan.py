import math

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ldtsa_dask as ld
from ldtsa_dask.parallel.lazy import lazy_scene
from ldtsa_dask.parallel.plan import tiling_for
from ldtsa_dask.parallel.progress import watcher
from ldtsa_dask.scene.grid import Tiling
from tests.parallel.sources import served
from tests.scenes import fields

SIZES = st.tuples(st.integers(1, 3000), st.integers(1, 3000))


@given(shape=SIZES, block=SIZES, pixels=st.integers(4096, 2**20))
def test_tiles_are_whole_blocks_within_the_budget_and_cover_the_scene(shape, block, pixels):
    tiling = tiling_for(shape, block, pixels)
    assert all(size == n or size % b == 0 for size, n, b in zip(tiling.size, shape, block, strict=True))
    assert math.prod(tiling.size) <= max(pixels, math.prod(map(min, block, shape)))
    assert tuple(map(sum, tiling.chunks)) == shape


def test_tiles_run_along_the_shorter_side():
    assert list(Tiling((2, 3), (1, 1)))[:3] == [(0, 0), (1, 0), (0, 1)]
    assert list(Tiling((3, 2), (1, 1)))[:3] == [(0, 0), (0, 1), (1, 0)]


@pytest.mark.slow
@pytest.mark.parametrize("context", [0, 1])
def test_a_million_tiles_never_become_one_graph(fitted, tmp_path, context):
    scene, _ = fields()
    source = served(scene, tmp_path, (32, 32), (32_000, 32_000))
    classes = fitted(context).predict(lazy_scene(source, (32, 32)))
    graphs = []
    corner = fitted(context).predict(scene).values[:40, :40]

    def measuring(graph, keys, **options):
        graphs.append(len(graph if isinstance(graph, dict) else graph.__dask_graph__()))
        return dask.get(graph, keys, **options)

    def stop(label, items, total):
        assert total == 1_000_000
        next(iter(items))
        raise KeyboardInterrupt

    token = watcher.set(stop)
    try:
        with dask.config.set(scheduler=measuring):
            np.testing.assert_array_equal(classes[:40, :40], corner)
            with pytest.raises(KeyboardInterrupt):
                ld.write(classes, tmp_path / "out.zarr")
    finally:
        watcher.reset(token)
    assert len(graphs) == 2
    assert max(graphs) < 100_000
