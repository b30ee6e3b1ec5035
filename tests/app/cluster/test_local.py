import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest
from threadpoolctl import threadpool_info

from ldtsa_dask.app.cluster import connect, local
from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.parallel.graph import active_client
from tests.app.cluster.servers import eventually, gone, interruptible, write_config

GIB = 1 << 30

BUSY = """
import sys, time
try:
    from ldtsa_dask.app.cluster import connect, warm_up
    if sys.argv[1] == "importing":
        warm_up()
        print(flush=True)
    if sys.argv[1] == "launching":
        from distributed import LocalCluster
        scale = LocalCluster.scale
        LocalCluster.scale = lambda *args: (scale(*args), print(flush=True))[0]
    with connect() as client:
        future = client.submit(lambda: (print(flush=True), time.sleep(600)))
        if sys.argv[1] == "error":
            client.submit(int, "x").result()
        if sys.argv[1] != "done":
            future.result()
except (KeyboardInterrupt, ValueError):
    sys.exit(3)
"""


@contextmanager
def busy(when):
    """A command whose local cluster has a long task, in a process group of its own."""
    command = [sys.executable, "-c", BUSY, when]
    with psutil.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=interruptible,
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def listening():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = (link for process in family if not gone([process]) for link in process.net_connections())
    return {link.laddr for link in sockets if link.status == psutil.CONN_LISTEN}


def test_the_default_is_one_thread_a_worker_on_loopback(monkeypatch):
    monkeypatch.setenv("LDTSA_EARLIER", "1")
    before = listening()
    with connect() as client:
        assert active_client() is client
        assert list(client.nthreads().values()) == [1] * local.size(local.CPU_COUNT, local.usable_memory())[0]
        assert {pool["num_threads"] for pool in client.submit(threadpool_info).result()} == {1}
        opened = listening() - before
        assert {ip for ip, _ in opened} == {"127.0.0.1"} and 8787 not in {port for _, port in opened}
        workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
    assert gone(workers) and listening() <= before

    monkeypatch.delenv("LDTSA_EARLIER")
    monkeypatch.setenv("LDTSA_LATER", "2")
    environment = dict(os.environ)
    with connect() as client:
        assert client.gather(client.map(os.getenv, ["LDTSA_EARLIER", "LDTSA_LATER"])) == [None, "2"]
    assert dict(os.environ) == environment


@pytest.mark.parametrize(
    ("cores", "memory", "expected"),
    [(8, 34 * GIB, (8, 4 * GIB)), (64, 8 * GIB, (6, GIB)), (4, GIB, (1, 3 * GIB // 4))],
)
def test_workers_fit_cores_and_memory(cores, memory, expected):
    assert local.size(cores, memory) == expected


@pytest.mark.parametrize(
    ("line", "limit_file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")],
)
def test_a_limit_on_an_enclosing_cgroup_counts(tmp_path, line, limit_file):
    texts = {
        "proc/self/cgroup": line,
        f"sys/fs/cgroup/{limit_file}": "1000000\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert local.usable_memory(tmp_path) == 1_000_000


def test_a_config_sets_the_size_and_adapts(tmp_path):
    options = {"memory_limit": "1GiB", "threads_per_worker": 2}
    with connect(write_config(tmp_path, kind="local", adapt={"maximum": 2}, options=options)) as client:
        (worker,) = client.scheduler_info(-1)["workers"].values()
        assert (worker["nthreads"], worker["memory_limit"]) == (2, GIB)
        backlog = client.map(time.sleep, range(600, 700))
        eventually(lambda: len(client.nthreads()) == 2)
        assert not any(future.done() for future in backlog)


def test_a_task_that_kills_its_workers_is_explained():
    with pytest.raises(LdtsaError, match="workers in turn died .* memory"), connect() as client:
        client.submit(os._exit, 1).result()


@pytest.mark.parametrize(("when", "status"), [("done", 0), ("error", 3)])
def test_it_ends_quietly_without_waiting_for_tasks(when, status):
    if when == "error" and local.CPU_COUNT < 2:
        pytest.skip("needs a second worker")
    with busy(when) as process:
        assert (process.communicate(timeout=180)[1], process.returncode) == (b"", status)


@pytest.mark.parametrize(
    ("when", "number", "status"),
    [
        ("importing", signal.SIGINT, 3),
        ("launching", signal.SIGINT, 3),
        ("running", signal.SIGINT, 3),
        ("running", signal.SIGTERM, 143),
        ("running", signal.SIGKILL, -9),
    ],
)
def test_a_signal_leaves_no_noise_and_no_process(when, number, status):
    with busy(when) as process:
        process.stdout.readline()
        children = process.children(recursive=True)
        # A terminal sends Ctrl-C to the whole group; `kill` names one process.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        assert (process.communicate(timeout=180)[1], process.returncode) == (b"", status)
        assert children and eventually(lambda: gone(children))
