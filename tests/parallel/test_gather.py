import threading

import dask
import numpy as np
import pytest

import ldtsa_dask as ld
from ldtsa_dask.parallel import excerpts, graph, plan
from ldtsa_dask.parallel.gather import each, each_tile, gather, keeping_surroundings, values_at
from ldtsa_dask.parallel.lazy import lazy_scene
from ldtsa_dask.scene.arrays import scene_array
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.grid import Grid
from tests.parallel.sources import served
from tests.scenes import counted, fields, scattered

CUBE = np.random.default_rng(0).integers(0, 1000, (5, 90, 110)).astype("int16")
SCENE = scene_array(CUBE, Grid(90, 110), Bands.of(5))
ROWS, COLS = np.random.default_rng(1).integers(0, (90, 110), (300, 2)).T


def box_sums(block, rows, cols):
    boxes = [
        block[:, max(r - 9, 0) : r + 10, max(c - 9, 0) : c + 10] for r, c in zip(rows, cols, strict=True)
    ]
    return (np.array([box.sum(axis=(1, 2)) for box in boxes]),)


@pytest.fixture(params=["threads", "synchronous", pytest.param("cluster", marks=pytest.mark.slow)])
def scheduler(request, monkeypatch):
    monkeypatch.setattr(graph, "_JOBS_PER_THREAD", 2)  # many batches, so that results must be carried over
    if request.param == "cluster":
        yield request.getfixturevalue("client")
    else:
        with dask.config.set(scheduler=request.param):
            yield None


@pytest.fixture(params=["excerpts", "cells"])
def method(request, monkeypatch):
    if request.param == "cells":
        monkeypatch.setattr(excerpts, "_MOST_EXCERPTS", 0)


@pytest.mark.parametrize("form", ["stored", "memory", "chunked", "ragged", "persisted"])
def test_any_form_of_scene_gives_the_same_pixels_and_windows(scheduler, method, tmp_path, form):
    scene = counted(SCENE, tmp_path)[0]
    if form != "stored":
        scene = scene.copy(data=CUBE)
    if form in ("chunked", "persisted"):
        scene = scene.chunk(band=2, y=20, x=33)
    if form == "ragged":
        scene = scene.chunk(y=(3, 50, 37), x=(60, 1, 49))
    if form == "persisted":
        scene = scene.persist()
    np.testing.assert_array_equal(values_at(scene, ROWS, COLS), CUBE[:, ROWS, COLS].T)
    np.testing.assert_array_equal(gather(scene, ROWS, COLS, box_sums, 9)[0], box_sums(CUBE, ROWS, COLS)[0])
    assert sum(each_tile("sum", scene, lambda block, _: int(block.sum()))) == CUBE.sum()
    np.testing.assert_array_equal(scene.values, CUBE)


def test_halos_read_each_block_once_across_batches(scheduler, method, tmp_path):
    scene, reads = counted(SCENE, tmp_path)
    gather(scene, ROWS, COLS, box_sums, 9)
    assert len(reads()) == len(set(reads())) == 42


def test_only_blocks_with_wanted_pixels_are_read(method, tmp_path):
    scene, reads = counted(SCENE, tmp_path)
    values_at(scene, np.array([1, 2, 80]), np.array([1, 3, 100]))
    assert len(reads()) == 2


def test_whole_planes_too_large_for_a_tile_are_still_read_once(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "BLOCK_BYTES", 1000)
    scene, reads = counted(SCENE, tmp_path, block=(90, 110), band_block=1)
    assert sum(each_tile("sum", scene, lambda block, _: int(block.sum()))) == CUBE.sum()
    assert len(reads()) == 5


def test_a_slice_of_a_lazy_scene_reads_only_its_tiles(tmp_path):
    scene, reads = counted(SCENE, tmp_path)
    np.testing.assert_array_equal(scene[:, 3:20, 5:9], CUBE[:, 3:20, 5:9])
    assert len(reads()) == 2


def test_each_keeps_order_and_passes_items_untouched(scheduler):
    items = [(len, "ab"), "x", *range(20)]
    assert each("echo", lambda item: item, items) == items


def test_a_crop_gives_its_own_pixels_from_one_read_of_each_block(method, tmp_path):
    source = served(SCENE, tmp_path)
    rows, cols = np.random.default_rng(2).integers(0, (85, 99), (300, 2)).T
    (found,) = gather(lazy_scene(source, (16, 16))[:, 5:, 11:], rows, cols, box_sums, 9)
    np.testing.assert_array_equal(found, box_sums(CUBE[:, 5:, 11:], rows, cols)[0])
    assert set(source.decoded().values()) == {1}


@pytest.mark.parametrize("form", ["stored", "changed"])
def test_kept_surroundings_serve_later_passes_without_a_read(scheduler, tmp_path, form):
    source = served(SCENE, tmp_path)
    scene = lazy_scene(source, (16, 16))
    if form == "changed":
        scene = scene + 0
    with keeping_surroundings(9):
        np.testing.assert_array_equal(values_at(scene, ROWS, COLS), CUBE[:, ROWS, COLS].T)
        for some in (slice(None), slice(40, 3, -5)):
            (found,) = gather(scene, ROWS[some], COLS[some], box_sums, 9)
            np.testing.assert_array_equal(found, box_sums(CUBE, ROWS[some], COLS[some])[0])
    assert list(source.decoded().values()) == [1] * 42
    values_at(scene, ROWS[:1], COLS[:1])
    assert len(source.reads()) == 43


def test_pixels_or_halos_beyond_what_is_kept_are_read_anew(tmp_path):
    scene = lazy_scene(served(SCENE, tmp_path), (16, 16))
    with keeping_surroundings(2):
        values_at(scene, ROWS[:5], COLS[:5])
        np.testing.assert_array_equal(values_at(scene, ROWS[5:9], COLS[5:9]), CUBE[:, ROWS[5:9], COLS[5:9]].T)
        (found,) = gather(scene, ROWS[:5], COLS[:5], box_sums, 9)
    np.testing.assert_array_equal(found, box_sums(CUBE, ROWS[:5], COLS[:5])[0])


def test_surroundings_too_large_to_keep_give_way_to_the_nearest_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(excerpts, "_LEAST_BYTES", 0)
    source = served(SCENE, tmp_path)
    scene = lazy_scene(source, (16, 16))
    with dask.config.set(num_workers=1), keeping_surroundings(30):
        values_at(scene, ROWS[:3], COLS[:3])
        before = source.reads()
        gather(scene, ROWS[:3], COLS[:3], box_sums, 1)
    assert source.reads() == before
    assert sum(window.shape[0] * window.shape[1] for window in before) <= 4 * 16 * 16


@pytest.mark.slow
def test_remote_blocks_are_read_many_at_once_by_few_tasks(client, tmp_path):
    source = served(SCENE, tmp_path, (64, 64), (1280, 1280), remote=True, seconds=0.1)
    rows, cols = np.random.default_rng(3).integers(0, 1280, (150, 2)).T
    before = client.cluster.scheduler.n_tasks
    found = values_at(lazy_scene(source), rows, cols)
    np.testing.assert_array_equal(found, CUBE[:, rows % 90, cols % 110].T)
    assert client.cluster.scheduler.n_tasks - before < 30
    assert source.most_at_once() >= 16
    assert set(source.decoded().values()) == {1}


@pytest.mark.slow
def test_a_few_jobs_start_on_different_workers(client):
    assert len(set(each("where", lambda _: threading.get_native_id(), range(2)))) == 2


def test_threads_follow_num_workers_and_pass_a_slow_job():
    last_began = threading.Event()

    def job(number):
        if number == 999:
            last_began.set()
        return last_began.wait(60) if number == 0 else threading.get_ident()

    with dask.config.set(num_workers=3):
        passed, *threads = each("job", job, range(1000))
    assert passed
    assert len(set(threads)) <= 2


def test_an_error_stops_the_jobs_that_have_not_begun(scheduler):
    with pytest.raises(ZeroDivisionError):
        each("invert", lambda number: 1 / number, range(-3, 10**5))


@pytest.mark.parametrize(("step", "read_again"), [(1, False), (15, True)])
def test_the_widest_halo_is_kept_where_it_costs_little_more(tmp_path, step, read_again):
    source = served(SCENE, tmp_path, shape=(900, 900))
    scene = lazy_scene(source, (16, 16))
    rows, cols = np.indices((40, 40))[:, ::step, ::step].reshape(2, -1) * step + 50
    with keeping_surroundings(4, widest=9):
        values_at(scene, rows, cols)
        before = len(source.reads())
        gather(scene, rows, cols, box_sums, 9)
    assert (len(source.reads()) > before) == read_again


@pytest.mark.slow
@pytest.mark.parametrize(("context", "reads"), [(0, 2), (2, 1), ("auto", 1)])
def test_a_whole_fit_reads_each_block_once_and_again_only_to_learn_from_unlabelled_pixels(
    tmp_path, context, reads
):
    scene, truth = fields(120, 140)
    source = served(scene, tmp_path, (32, 32))
    model = ld.SceneClassifier(context=context).fit(lazy_scene(source), scattered(truth))
    assert bool(model.settings_["added_spectra"]) == (reads == 2)
    assert set(source.decoded().values()) == {reads}
