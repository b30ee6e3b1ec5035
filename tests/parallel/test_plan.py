import math

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import ldtsa_dask as ld
from ldtsa_dask.parallel.plan import tiling_for
from ldtsa_dask.parallel.progress import watcher
from ldtsa_dask.scene.arrays import on_grid
from ldtsa_dask.scene.grid import Grid, Tiling
from tests.scenes import ORIGIN, UTM, fields, scattered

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


@pytest.mark.parametrize("context", [0, 1])
def test_a_million_tiles_never_become_one_graph(tmp_path, context):
    scene, truth = fields()
    model = ld.SceneClassifier(context=context).fit(scene, scattered(truth))
    huge = on_grid(
        da.empty((12, 32_000, 32_000), dtype="int16", chunks=-1), Grid(32_000, 32_000, ORIGIN, UTM), "band"
    )
    encoding = {"scene": {"chunks": (12, 32, 32), "fill_value": -9999}}
    xr.Dataset({"scene": huge}).to_zarr(
        tmp_path / "huge.zarr", encoding=encoding, compute=False, consolidated=False
    )
    classes, graphs = model.predict(ld.open_scene(tmp_path / "huge.zarr", chunks=32)), []

    def measuring(graph, keys, **options):
        graphs.append(len(graph if isinstance(graph, dict) else graph.__dask_graph__()))
        return dask.get(graph, keys, **options)

    def stop(label, items, total):
        assert total == 1_000_000
        next(iter(items))
        raise KeyboardInterrupt

    token = watcher.set(stop)
    with dask.config.set(scheduler=measuring):
        np.testing.assert_array_equal(classes[100:140, 100:140], 0)
        with pytest.raises(KeyboardInterrupt):
            ld.write(classes, tmp_path / "out.zarr")
    watcher.reset(token)
    assert len(graphs) == 2
    assert max(graphs) < 100_000
