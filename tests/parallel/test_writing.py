"""Tiles written in blocks: the same results from few tasks, in bounded memory."""

import math
import time
import tracemalloc

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import ldtsa_dask as ld
from ldtsa_dask.model.mapper import Mapper
from ldtsa_dask.parallel import plan, tile_tasks
from ldtsa_dask.parallel.blocks import BlockLimits, blocks_of, box_of, longest_line
from ldtsa_dask.parallel.lazy import lazy_scene
from ldtsa_dask.parallel.progress import watcher
from ldtsa_dask.parallel.writing import TileWork
from ldtsa_dask.scene.grid import Tiling, Window
from tests.parallel.sources import Folder, served, work_of
from tests.scenes import fields

SCENE, TRUTH = fields()
OUTPUTS = ["components", "classes", "confidence", "novelty", "probabilities"]
ISLANDS = [Window(0, 0, 32, 16), Window(32, 16, 60, 48), Window(0, 64, 20, 70)]


@pytest.fixture
def always_blocks(monkeypatch):
    monkeypatch.setattr(TileWork, "_suits_blocks", lambda *_: True)


def assert_written(sink, work, expected):
    for name, array in expected.compute().items():
        np.testing.assert_array_equal(sink.array(name, work.tiling, array), array)


@given(
    shape=st.tuples(st.integers(1, 60), st.integers(1, 60)),
    share=st.sampled_from([0.02, 0.5, 1]),
    threads=st.integers(1, 40),
    line=st.sampled_from([None, 2, 9]),
    pixels=st.sampled_from([None, 900]),
)
def test_blocks_hold_each_tile_once_and_keep_their_limits(shape, share, threads, line, pixels):
    tiling = Tiling((shape[0] * 8, shape[1] * 8), (8, 8))
    tiles = np.argwhere(np.random.default_rng(0).random(shape) <= share)
    limits = BlockLimits(tiling, 16, line=line, pixels=pixels, margin=2)
    blocks = list(blocks_of(tiles, limits, lambda: threads))
    assert sorted(tile for block in blocks for tile in block.tolist()) == tiles.tolist()
    assert len(blocks) >= min(threads, len(tiles))
    for block in blocks:
        assert len(block) <= 16
        assert longest_line(block) <= (line or 16)
        assert math.prod(box_of(tiling, block).padded(2).shape) <= (pixels or math.inf)


@pytest.mark.parametrize(("side", "threads"), [(5, 2), (32, 2), (24, 32), (208, 32), (208, 1000)])
@pytest.mark.parametrize("most", [64, 256])
def test_threads_of_unequal_speed_finish_together(side, threads, most):
    tiles = np.argwhere(np.ones((side, side)))
    speeds = np.linspace(0.85, 1.15, threads)
    ends = np.zeros(threads)
    blocks = list(blocks_of(tiles, BlockLimits(Tiling((side, side), (1, 1)), most), lambda: threads))
    for block in blocks:
        ends[ends.argmin()] += len(block) / speeds[ends.argmin()]
    assert len(tiles) / threads / ends.max() > 0.88
    assert len(tiles) < 1000 or len(tiles) / len(blocks) > 10


@pytest.mark.parametrize(
    ("size", "block", "crop", "islands"),
    [
        ((16, 16), (16, 16), 0, None),
        ((7, 5), (1, 1), 0, ISLANDS),
        ((16, 16), (16, 16), 5, ISLANDS),
        ((9, 12), (3, 70), 2, None),
    ],
    ids=["aligned", "gaps and tiles smaller than halos", "crop with gaps", "strips"],
)
@pytest.mark.parametrize("context", [0, 2])
def test_blocks_give_the_whole_scene_s_result(
    fitted, always_blocks, tmp_path, context, size, block, crop, islands
):
    scene = lazy_scene(served(SCENE, tmp_path, block, islands=islands), size)[:, crop:, crop:]
    work = work_of(fitted(context).apply(scene, OUTPUTS))
    sink = Folder(tmp_path / "out")
    totals = work.write(sink)
    expected = fitted(context).apply(scene.compute(), OUTPUTS)
    assert_written(sink, work, expected)
    assert sorted(sink.lines("marked")) == sorted(work.tiles)
    assert totals.counts["mapped"] == np.count_nonzero(expected.classes)


@pytest.mark.parametrize("context", [0, 2])
def test_blocks_resume_by_tile_and_keep_the_counts(fitted, always_blocks, tmp_path, context):
    results = fitted(context).apply(lazy_scene(served(SCENE, tmp_path), (16, 16)), OUTPUTS)
    work = work_of(results)
    done = {tile: {"mapped": math.prod(work.tiling.window(tile).shape)} for tile in work.tiles[::3]}
    sink = Folder(tmp_path / "out")
    totals = work.write(sink, done)
    assert totals.counts["mapped"] == 60 * 70
    assert len(list(sink.path.glob("*.npy"))) == len(OUTPUTS) * (20 - len(done))
    work.write(sink, dict.fromkeys(sink.lines("marked"), {}))  # noqa: RUF024
    assert_written(sink, work, results)


@pytest.mark.slow
@pytest.mark.parametrize("context", [0, 1])
def test_a_cluster_gets_few_tasks_for_many_tiles(fitted, client, tmp_path, context):
    source = served(SCENE, tmp_path, shape=(384, 384))
    scene = lazy_scene(source, (16, 16))
    work = work_of(fitted(context).apply(scene, ["classes"]))
    sink = Folder(tmp_path / "out")
    before = client.cluster.scheduler.n_tasks
    work.write(sink)
    assert client.cluster.scheduler.n_tasks - before < 576 / 20
    assert len(set(sink.lines("opened"))) == 2
    assert sum(source.decoded().values()) <= 576 * (1.5 if context else 1)
    with dask.config.set(scheduler="threads"):
        assert_written(sink, work, fitted(context).apply(scene.compute(), ["classes"]))


@pytest.mark.slow
def test_a_small_job_uses_every_worker_and_reads_nothing_twice(fitted, client, tmp_path):
    for context in (0, 2):
        source = served(SCENE, tmp_path)
        sink = Folder(tmp_path / f"out-{context}")
        work_of(fitted(context).apply(lazy_scene(source, (32, 48)))).write(sink)
        assert len(source.reads()) == 4
        assert context or len(set(sink.lines("opened"))) == 2


@pytest.mark.parametrize("where", ["threads", pytest.param("cluster", marks=pytest.mark.slow)])
def test_a_long_block_shows_progress_and_stops_when_asked(request, tmp_path, where, monkeypatch):
    if where == "cluster":
        request.getfixturevalue("client")
    else:
        monkeypatch.setattr(tile_tasks, "_REPORT_SECONDS", 0.1)
    source = served(SCENE, tmp_path, shape=(800, 800), seconds=0.2)
    sink = Folder(tmp_path / "out")

    def interrupt(label, items, total):
        next(iter(items))
        raise KeyboardInterrupt

    token = watcher.set(interrupt)
    request.addfinalizer(lambda: watcher.reset(token))
    with dask.config.set(num_workers=2), pytest.raises(KeyboardInterrupt):
        work_of(lazy_scene(source, (16, 16)).to_dataset()).write(sink)
    if where == "cluster":
        client = request.getfixturevalue("client")
        while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
            time.sleep(0.05)
    # A block has 39 tiles, so none ran to its end.
    assert 0 < len(sink.lines("marked")) < 39


@pytest.mark.parametrize("context", [0, 1])
def test_remote_tiles_are_fetched_ahead_within_the_memory_for_that(fitted, tmp_path, monkeypatch, context):
    most = {}
    for remote, tiles in ((False, 5), (True, 5), (True, 0)):
        monkeypatch.setattr(plan, "PREFETCH_BYTES", tiles * 2 * 16 * 16 * 24)
        source = served(SCENE[:, :48, :64], tmp_path, remote=remote, seconds=0.02)
        with dask.config.set(num_workers=1):
            work_of(fitted(context).apply(lazy_scene(source, (16, 16)))).write(Folder(tmp_path / "out"))
        assert len(source.reads()) == 12
        most[remote, tiles] = source.most_at_once()
    assert most[False, 5] == 1
    assert 3 <= most[True, 5] <= 5
    assert most[True, 0] <= 2


def test_a_scene_on_the_wrong_scale_stops_early_and_marks_nothing(fitted, tmp_path):
    source = served(SCENE.assign_attrs(scale_factor=1e-8), tmp_path, shape=(800, 800))
    sink = Folder(tmp_path / "out")
    with dask.config.set(num_workers=2), pytest.raises(ld.LdtsaError, match="another scale"):
        work_of(fitted(0).apply(lazy_scene(source, (16, 16)))).write(sink)
    assert len(source.reads()) < 300
    assert not sink.lines("marked")


@pytest.mark.parametrize("crop", [0, 5])
@pytest.mark.parametrize("context", [0, 1])
def test_writing_counts_mapped_unknown_and_undeclared_fill_pixels(fitted, tmp_path, context, crop):
    scene = SCENE.copy()
    scene[:, 10:20, 10:40] = 0
    scene[:, 55:] = -9999
    scene[::2, 30:40, 30:50] = 9000
    results = fitted(context).apply(lazy_scene(served(scene, tmp_path), (16, 16))[:, crop:, crop:])
    found = ld.write(results, tmp_path / "out.zarr")
    unknown = int((results.classes == results.classes.attrs["unknown"]).sum())
    assert found.unknown_pixels == unknown >= 200
    assert found.fill_pixels == 300
    assert found.mapped_pixels == (55 - crop) * (70 - crop) - 300


@pytest.mark.parametrize("context", [0, 1])
def test_classes_confidence_and_novelty_share_their_tasks(fitted, tmp_path, monkeypatch, context):
    calls = []
    per_pixel = Mapper.per_pixel
    monkeypatch.setattr(Mapper, "per_pixel", lambda *arguments: calls.append(1) or per_pixel(*arguments))
    scene = lazy_scene(served(SCENE, tmp_path), (32, 48))
    fitted(context).apply(scene, ["classes", "confidence", "novelty"]).compute()
    assert len(calls) == 4


@pytest.mark.parametrize("strip", [1, 16, 50, 256])
@pytest.mark.parametrize("context", [0, 4])
def test_very_wide_strips_plan_a_modest_task(tmp_path, fitted, context, strip):
    scene = lazy_scene(served(SCENE, tmp_path, (strip, 150_000), (3000, 150_000)))
    found = ld.write(fitted(context).apply(scene), tmp_path / "out.zarr", dry_run=True)
    # One strip of 256 rows is 0.9 GB as stored.
    assert found.task_bytes < (3 if strip == 256 else 1.2) * 2**30
    before_fit = ld.SceneClassifier(context=context).plan(scene, classes=4)
    assert found.task_bytes <= before_fit.task_bytes < 2 * found.task_bytes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("block", "crop", "remote"), [((1, 1500), 0, False), ((128, 128), 0, True), ((128, 128), 9, False)]
)
def test_the_planned_memory_holds_for_many_tiles(fitted, tmp_path, monkeypatch, block, crop, remote):
    for name in ("TILE_PIXELS", "HALO_TILE_PIXELS", "TILE_BYTES", "WAITING_BYTES", "PREFETCH_BYTES"):
        monkeypatch.setattr(plan, name, getattr(plan, name) // 16)
    source = served(SCENE, tmp_path, block, (900, 1500), remote=remote)
    work = work_of(fitted(2).apply(lazy_scene(source)[:, crop:, crop:]))
    fitted(2).apply(SCENE).compute()
    with dask.config.set(num_workers=1):
        tracemalloc.start()
        work.write(Folder(tmp_path / "out"))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak <= work.plan().task_bytes <= 4 * peak
    assert sum(source.decoded().values()) < 8 * len(source.decoded())


def test_blocks_too_large_for_a_tile_are_read_once_and_in_turn(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "BLOCK_PIXELS", 1000)
    monkeypatch.setattr(plan, "TILE_PIXELS", 300)
    source = served(SCENE, tmp_path, (20, 70))
    results = fitted(1).apply(lazy_scene(source))
    assert ld.write(results, tmp_path / "out.zarr").tiles > 12
    assert len(source.reads()) == 3
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "out.zarr"), fitted(1).apply(SCENE))
