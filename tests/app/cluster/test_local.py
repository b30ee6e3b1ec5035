import os
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager

import dask
import psutil
import pytest
from threadpoolctl import threadpool_info

from ldtsa_dask.app.cluster import connect, private, resources, scheduler_for
from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.parallel.graph import active_client
from ldtsa_dask.parallel.memory import Plan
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
        from distributed import SpecCluster
        scale = SpecCluster.scale
        SpecCluster.scale = lambda *args: (scale(*args), print(flush=True))[0]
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


@pytest.mark.slow
def test_the_local_cluster_is_one_thread_a_worker_on_loopback(monkeypatch):
    monkeypatch.setenv("LDTSA_EARLIER", "1")
    before = listening()
    with connect() as client:
        assert active_client() is client
        assert (
            list(client.nthreads().values())
            == [1] * resources.share(resources.CPU_COUNT, resources.usable_memory())[0]
        )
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


def reply_to(address, context=None):
    """The first bytes that a port sends to a new connection. Dask greets each peer that it accepts."""
    with socket.create_connection(address, timeout=60) as link:
        try:
            if context is None:
                link.sendall(b"GET /sitemap.json HTTP/1.0\r\n\r\n")
                return link.recv(100)
            with context.wrap_socket(link) as encrypted:
                return encrypted.recv(100)
        except (ssl.SSLError, ConnectionError):
            return b""


def trusting_anyone(security=None):
    """A client's TLS context that accepts any server, with the certificate of `security` or with none."""
    if security is None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        context = security.get_connection_args("client")["ssl_context"]
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


@pytest.mark.slow
def test_every_port_of_the_local_cluster_refuses_whoever_lacks_the_runs_key(tmp_path):
    before = listening()
    with connect(write_config(tmp_path, kind="local", workers=1)) as client:
        opened = listening() - before
        assert len(opened) == 3  # the scheduler, the nanny and the worker; no HTTP
        for address in opened:
            assert reply_to(address, trusting_anyone(client.security))
            assert not reply_to(address, trusting_anyone(private.new_security()))
            assert not reply_to(address, trusting_anyone())
            assert b"HTTP" not in reply_to(address)
        assert client.submit(abs, -1).result() == 1

        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        named = {link.laddr for process in family for link in process.net_connections("unix") if link.laddr}
        for path in named:  # the fork server's
            assert os.stat(os.path.dirname(path)).st_mode & 0o077 == 0


def plan(bytes_in, task_bytes=1 << 20):
    return Plan(
        tiles=1, empty_tiles=0, tile_shape=(1, 1), bytes_in=bytes_in, bytes_out=1, task_bytes=task_bytes
    )


def test_a_small_job_runs_on_threads_and_opens_no_port(monkeypatch):
    monkeypatch.setattr(resources, "CPU_COUNT", 64)
    monkeypatch.setattr(resources, "usable_memory", lambda: 8 * GIB)
    before = listening()
    with scheduler_for(None, plan(GIB)):
        assert active_client() is None
        assert dask.config.get("num_workers") == 6
        assert listening() <= before


def test_a_limit_on_address_space_leaves_room_for_few_threads(monkeypatch):
    monkeypatch.setattr(psutil.Process, "rlimit", lambda self, which: (7 * GIB, psutil.RLIM_INFINITY))
    assert resources.threads_fit(2, GIB)
    assert not resources.threads_fit(16, GIB)


@pytest.mark.slow
@pytest.mark.parametrize(("spec", "bytes_in"), [(None, 5 * GIB), ("local", 1)])
def test_a_large_job_or_one_that_asks_gets_worker_processes(spec, bytes_in):
    with scheduler_for(spec, plan(bytes_in)):
        assert active_client().submit(os.getpid).result() != os.getpid()


@pytest.mark.parametrize(
    ("cores", "memory", "expected"),
    [(8, 34 * GIB, (8, 4 * GIB)), (64, 8 * GIB, (6, GIB)), (4, GIB, (1, 3 * GIB // 4))],
)
def test_workers_fit_cores_and_memory(cores, memory, expected):
    assert resources.share(cores, memory) == expected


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
    assert resources.usable_memory(tmp_path) == 1_000_000


@pytest.mark.slow
def test_a_config_sets_the_size_and_adapts(tmp_path):
    options = {"memory_limit": "1GiB", "threads_per_worker": 2}
    with connect(write_config(tmp_path, kind="local", adapt={"maximum": 2}, options=options)) as client:
        (worker,) = client.scheduler_info(-1)["workers"].values()
        assert (worker["nthreads"], worker["memory_limit"]) == (2, GIB)
        backlog = client.map(time.sleep, range(600, 700))
        eventually(lambda: len(client.nthreads()) == 2)
        assert not any(future.done() for future in backlog)


@pytest.mark.slow
def test_a_task_that_kills_its_workers_is_explained():
    with pytest.raises(LdtsaError, match="workers in turn died .* memory"), connect() as client:
        client.submit(os._exit, 1).result()


@pytest.mark.parametrize(("when", "status"), [("done", 0), ("error", 3)])
@pytest.mark.slow
def test_it_ends_quietly_without_waiting_for_tasks(when, status):
    if when == "error" and resources.CPU_COUNT < 2:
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
@pytest.mark.slow
def test_a_signal_leaves_no_noise_and_no_process(when, number, status):
    with busy(when) as process:
        process.stdout.readline()
        children = process.children(recursive=True)
        # A terminal sends Ctrl-C to the whole group; `kill` names one process.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        assert (process.communicate(timeout=180)[1], process.returncode) == (b"", status)
        assert children and eventually(lambda: gone(children))
