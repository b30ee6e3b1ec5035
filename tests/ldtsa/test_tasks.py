import os
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin, get_task_stream

from ldtsa_dask import LDTSA
from ldtsa_dask.ldtsa import alignment as patches
from ldtsa_dask.ldtsa import tasks as fit
from tests import literal

X, y = literal.table(700, 12, 4)


@pytest.fixture
def expected(monkeypatch):
    """The components of one part fitted inline. Later fits have 32 parts, and always use tasks."""
    components = LDTSA(5).fit(X, y).components_
    monkeypatch.setattr(patches, "_LARGEST_PART", 30)
    monkeypatch.setattr(fit, "_WORTH_THREADS", 0)
    monkeypatch.setattr(fit, "_WORTH_A_CLUSTER", 0)
    return components


def test_chunks_and_schedulers_change_no_bit(client, expected):
    first = LDTSA(5).fit(X, y).components_
    np.testing.assert_allclose(first, expected, atol=1e-10)
    for scheduler in "sync", "threads", client:
        for chunks in (-1, -1), (93, 5):
            with dask.config.set(scheduler=scheduler):
                found = LDTSA(5).fit(da.from_array(X, chunks), da.from_array(y, 50)).components_
            np.testing.assert_array_equal(found, first)


def test_workers_compute_the_blocks_and_their_sum(client, expected):
    with get_task_stream() as stream:
        LDTSA(5).fit(da.from_array(X, 100), y)
    names = [task["key"][0].split("-")[0] for task in stream.data]
    assert [names.count(name) for name in ("index", "patches", "sum32", "sum8", "sum2")] == [1, 32, 8, 2, 1]


def test_persisted_and_filtered_arrays(client, expected):
    padded = da.from_array(np.vstack([0 * X[:50], X]), (200, 5)).persist()
    for table in padded[50:].persist(), padded[padded[:, 0] != 0]:
        np.testing.assert_allclose(LDTSA(5).fit(table, y).components_, expected, atol=1e-10)


def test_the_process_scheduler(expected):
    with dask.config.set(scheduler="processes", num_workers=1):
        np.testing.assert_allclose(LDTSA(5).fit(X, y).components_, expected, atol=1e-10)


def test_a_small_table_needs_no_scheduler(no_compute):
    with no_compute():
        assert LDTSA(5).fit(X, y).components_.shape == (5, 12)


@pytest.mark.filterwarnings("error")
def test_a_large_table_travels_without_advice_to_scatter(client, expected):
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "10kB"}):
        np.testing.assert_allclose(LDTSA(5).fit(X, y).components_, expected, atol=1e-10)


def test_a_task_fits_in_its_own_thread(client):
    large = np.broadcast_to(0.0, (10**6, 200))
    assert fit._worth_tasks(large)
    assert not client.submit(lambda: fit._worth_tasks(np.broadcast_to(0.0, (10**6, 200)))).result()


@pytest.mark.slow
def test_a_worker_may_die(expected, tmp_path):
    marker = tmp_path / "died"

    class DieOnce(WorkerPlugin):
        def transition(self, key, start, finish, **kwargs):
            if finish == "memory" and key[0].startswith("patches") and not marker.exists():
                marker.touch()
                os._exit(1)

    # The only worker takes the table, the index and a finished part with it.
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        client.register_plugin(DieOnce())
        np.testing.assert_allclose(LDTSA(5).fit(X, y).components_, expected, atol=1e-10)
    assert marker.exists()


def test_memory_is_far_below_a_byte_for_each_pair():
    table, labels = literal.table(20_000, 4, 3)
    LDTSA().fit(X, y)
    tracemalloc.start()
    with dask.config.set(scheduler="sync"):
        LDTSA().fit(da.from_array(table), labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(table) ** 2 / 10
