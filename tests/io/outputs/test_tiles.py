"""A tile counts as finished only if its chunks are stored, by the run that owns the store."""

import numpy as np
import pytest

from ldtsa_dask.errors import ReadError
from ldtsa_dask.io.outputs import files, tiles
from ldtsa_dask.io.outputs.dataset import prepared
from ldtsa_dask.io.outputs.record import Record
from ldtsa_dask.io.outputs.store import Store
from ldtsa_dask.scene.grid import Tiling, Window
from tests.scenes import fields

TRUTH = fields()[1]
BLOCKS = {"data": np.ones((1, 10, 10), "uint8")}


@pytest.fixture(params=["disk", "remote"])
def sink(request, tmp_path):
    url = f"{tmp_path}/a.zarr" if request.param == "disk" else f"memory:/{tmp_path}/a.zarr"
    store = Store.create(url, prepared(TRUTH), Tiling(TRUTH.shape, (10, 10)), "job", 42)
    record = Record(url)
    record.begin("{}")
    yield store.sink(record)
    files.delete_tree(url)


def write_row(sink):
    with sink.open() as writer:
        for col in range(7):
            writer.put((0, col), BLOCKS)
            writer.mark((0, col), {"mapped": np.int64(col)})


def test_marks_come_back_with_their_counts(sink):
    write_row(sink)
    assert sink.record.finished() == {(0, col): {"mapped": col} for col in range(7)}
    assert len(files.tree(sink.record.url, "tiles-")) == 1


@pytest.mark.parametrize("seconds", [0, 1000])
def test_no_mark_follows_a_chunk_that_failed(sink, monkeypatch, seconds):
    put = files.put

    def failing(url, data):
        if url.endswith("c/0/3"):
            raise ConnectionError
        put(url, data)

    monkeypatch.setattr(files, "put", failing)
    monkeypatch.setattr(tiles, "_MARK_SECONDS", seconds)
    with pytest.raises(ConnectionError):
        write_row(sink)
    assert set(sink.record.finished()) <= {(0, 0), (0, 1), (0, 2)}


def test_a_worker_that_outlived_its_run_writes_nothing(sink):
    Record(sink.record.store).resume()
    with pytest.raises(FileNotFoundError, match="taken over"):
        write_row(sink)
    assert not sink.arrays["data"].stored_tiles()
    assert not sink.record.finished()


def test_a_line_that_was_cut_short_is_no_mark(sink):
    files.put(sink.record.new_list(), b'[0, 1, {}]\n[0, 2, {"mapp')
    assert sink.record.finished() == {(0, 1): {}}


def test_a_truncated_chunk_is_an_error_and_not_nodata(sink):
    write_row(sink)
    array = sink.arrays["data"]
    files.put(array.url((0, 0)), files.read(array.url((0, 0)))[:-1])
    with pytest.raises(ReadError, match="damaged"):
        array.read(Window(0, 0, 10, 10), [(0, 0)])
