import numpy as np
import pytest

from ldtsa_dask.parallel import graph, plan
from ldtsa_dask.parallel.gather import each, each_tile, gather, values_at
from ldtsa_dask.scene.arrays import scene_array
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.grid import Grid
from tests.scenes import counted

CUBE = np.random.default_rng(0).integers(0, 1000, (5, 90, 110)).astype("int16")
SCENE = scene_array(CUBE, Grid(90, 110), Bands.of(5))
ROWS, COLS = np.random.default_rng(1).integers(0, (90, 110), (300, 2)).T


def box_sums(block, rows, cols):
    boxes = [
        block[:, max(r - 9, 0) : r + 10, max(c - 9, 0) : c + 10] for r, c in zip(rows, cols, strict=True)
    ]
    return (np.array([box.sum(axis=(1, 2)) for box in boxes]),)


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request, monkeypatch):
    monkeypatch.setattr(graph, "_JOBS_PER_THREAD", 2)  # many batches, so that results must be carried over
    if request.param == "cluster":
        request.getfixturevalue("client")


@pytest.mark.parametrize("form", ["stored", "memory", "chunked", "ragged", "persisted"])
def test_any_form_of_scene_gives_the_same_pixels_and_windows(scheduler, tmp_path, form):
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


def test_halos_read_each_block_once_across_batches(scheduler, tmp_path):
    scene, reads = counted(SCENE, tmp_path)
    gather(scene, ROWS, COLS, box_sums, 9)
    assert len(reads()) == len(set(reads())) == 42


def test_only_blocks_with_wanted_pixels_are_read(tmp_path):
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
