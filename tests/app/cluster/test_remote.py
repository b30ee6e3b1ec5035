"""Schedulers that are not ours, Slurm and Gateway: joining, closing, and what goes wrong."""

import os
import time
from contextlib import ExitStack

import pytest
from dask_gateway import BasicAuth, Gateway
from distributed import Client

from ldtsa_dask.app.cluster import backends, connect
from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.parallel.gather import each
from tests.app.cluster import servers
from tests.app.cluster.servers import PASSWORD, eventually, slurm_config, write_config

pytestmark = pytest.mark.slow


def with_package(folder, source):
    """An environment in which `import ldtsa_dask` runs `source`."""
    (folder / "site").mkdir()
    (folder / "site/ldtsa_dask.py").write_text(source)
    return {"PYTHONPATH": str(folder / "site")}


def refused(spec, message):
    with pytest.raises(LdtsaError, match=message) as caught, connect(spec):
        pass
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_nothing_at_the_address(tmp_path):
    address = f"127.0.0.1:{servers.free_port()}"
    spec = write_config(tmp_path, kind="scheduler", options={"address": address, "timeout": 0.2})
    refused(spec, f"Cannot connect to a Dask scheduler at {address}")
    refused(f"tls://{address}", "needs certificates")


def test_wrong_certificates(tmp_path):
    tls = servers.certificate(tmp_path)
    with servers.scheduler(tmp_path, *servers.TLS):
        (other := tmp_path / "other").mkdir()
        servers.certificate(other)
        options = {"scheduler_file": "../scheduler.json", "tls": tls, "timeout": 5}
        spec = write_config(other, kind="scheduler", options=options)
        refused(spec, "certificate")
        (other / "key.pem").write_text("not a key")
        refused(spec, "not a PEM certificate and its key")


def test_a_scheduler_without_the_package(tmp_path):
    with servers.scheduler(tmp_path, env=with_package(tmp_path, "raise ImportError")):
        refused(str(tmp_path / "scheduler.json"), "The scheduler cannot import ldtsa_dask")


def test_missing_and_lost_workers_and_a_lost_scheduler(tmp_path):
    file = tmp_path / "scheduler.json"
    spec = write_config(
        tmp_path, kind="scheduler", wait=0.5, options={"scheduler_file": str(file), "timeout": 5}
    )
    with servers.scheduler(tmp_path) as scheduler, Client(scheduler_file=file, set_as_default=False) as other:
        refused(spec, "No worker came within 0.5 s")
        with servers.worker(tmp_path) as worker:
            other.wait_for_workers(1)
            with pytest.raises(LdtsaError, match="All workers left"), connect(spec):
                worker.kill()
                each("nap", time.sleep, [600])
        with servers.worker(tmp_path):
            other.wait_for_workers(1)
            other.close()
            with pytest.raises(LdtsaError, match="scheduler was lost"), connect(spec):
                scheduler.kill()
                each("nap", time.sleep, [600])


def test_a_worker_without_the_package(tmp_path):
    with (
        servers.scheduler(tmp_path),
        servers.worker(tmp_path, env=with_package(tmp_path, "raise ImportError")),
    ):
        refused(str(tmp_path / "scheduler.json"), "Worker tcp://127.0.0.1:.* cannot import ldtsa_dask")


def test_a_late_worker_of_another_version_stops_the_run_and_does_none_of_it(tmp_path):
    def task(n):
        (tmp_path / f"ran-on-{os.getpid()}").touch()
        time.sleep(600)

    spec, old = str(tmp_path / "scheduler.json"), with_package(tmp_path, "__version__ = '0.0.1'")
    with servers.scheduler(tmp_path), servers.worker(tmp_path), ExitStack() as stack:
        with pytest.raises(LdtsaError, match="Worker .* has ldtsa-dask 0.0.1"), connect(spec) as client:
            late = stack.enter_context(servers.worker(tmp_path, "--name", "late", env=old))
            client.gather(client.map(task, range(20)))
        with Client(scheduler_file=spec) as other:
            assert other.submit(os.getpid, workers="late").result() == late.pid
            plugins = other.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
            assert not any("ldtsa" in name for name in plugins)
        assert not (tmp_path / f"ran-on-{late.pid}").exists()


def test_slurm_adapts_and_leaves_no_job_after_an_error(slurm, tmp_path):
    with pytest.raises(ZeroDivisionError), connect(slurm_config(tmp_path, adapt={"maximum": 2})) as client:
        assert client.scheduler.address.startswith("tls://127.0.0.1") and len(servers.queued()) == 1
        backlog = client.map(time.sleep, range(600, 700))
        eventually(lambda: len(client.nthreads()) == 2)
        raise ZeroDivisionError(len(backlog))
    assert servers.queued() == []


def test_slurm_refusing_or_never_starting_a_job(slurm, tmp_path):
    refused(
        slurm_config(tmp_path, {"queue": "absent"}, workers=1), "did not start: sbatch: .*invalid partition"
    )
    refused(slurm_config(tmp_path, {"queue": "stalled"}, workers=2, wait=1), "No worker came within 1 s")
    assert servers.queued() == []


def test_gateway_mistakes_and_closing_after_an_error(gateway, tmp_path):
    def spec(**options):
        options = {"address": gateway, "password": PASSWORD} | options
        return write_config(tmp_path, kind="gateway", adapt={"maximum": 2}, options=options)

    assert "hunter2" not in refused(spec(password="hunter2"), "Unauthorized")
    refused(spec(cluster_options={"worker_memroy": 2}), "Did you mean 'worker_memory'")
    with Gateway(gateway, auth=BasicAuth(password=PASSWORD)) as server:
        backends._GATEWAY_CLIENTS.append(server)
        with pytest.raises(ZeroDivisionError), connect(spec(cluster_options={"worker_memory": 2})) as client:
            (worker,) = client.scheduler_info(-1)["workers"].values()
            assert worker["memory_limit"] == 2 << 30 and len(server.list_clusters()) == 1
            raise ZeroDivisionError
        assert server.list_clusters() == []
