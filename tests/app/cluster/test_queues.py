"""Adaptive Slurm and PBS clusters, on stand-ins for the queue's commands whose jobs never start."""

import os
from contextlib import ExitStack

import dask
import pytest
import yaml
from distributed import Adaptive, Worker

from ldtsa_dask.app.cluster import backends, config, queues
from tests.app.cluster.servers import eventually, write_config
from tests.commands import ROOT

pytestmark = pytest.mark.slow

COMMANDS = {"slurm": ("sbatch", "scancel"), "pbs": ("qsub", "qdel")}


class Queue:
    """A shipped config's cluster, whose load a test sets and whose checks it makes one by one."""

    def __init__(self, folder, monkeypatch, stack, kind, **changes):
        self.folder = folder
        self.load = 0
        for command, log in zip(COMMANDS[kind], ("submitted", "cancelled"), strict=True):
            (folder / log).touch()
            (folder / command).write_text(f"#!/bin/sh\necho $$ >> '{folder / log}'\necho $$\n")
            (folder / command).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.chdir(folder)

        async def target(adaptive):
            return self.load

        monkeypatch.setattr(Adaptive, "target", target)
        given = yaml.safe_load((ROOT / f"cluster_configs/{kind}.yaml").read_text())
        given["adapt"] = changes.pop("adapt", given["adapt"])
        given["options"] |= {"interface": "lo", "shared_temp_directory": str(folder)} | changes
        stack.enter_context(dask.config.set({"distributed.adaptive.interval": "1 hour"}))
        self.client = backends.start(config.read(write_config(folder, **given)), stack)
        self.cluster = self.client.cluster

    def settle(self, load):
        """Check a steady load many times. Returns how many jobs were ever submitted, and cancelled."""
        self.load = load
        for _ in range(3 * queues._CHECKS_BEFORE_CANCELLING):
            self.cluster.sync(self.cluster._adaptive.adapt)
        self.cluster.sync(backends._launched, self.cluster)
        return tuple(len((self.folder / log).read_text().split()) for log in ("submitted", "cancelled"))

    def start_workers(self, job):
        """Do in this process what the queue would do on a node."""

        async def start(name):
            options = {"security": self.cluster.security, "host": "127.0.0.1", "protocol": "tls://"}
            return await Worker(self.cluster.scheduler_address, name=name, nthreads=1, **options)

        workers = [self.cluster.sync(start, name) for name in self.cluster.plan if name.startswith(f"{job}-")]
        eventually(lambda: {worker.name for worker in workers} <= self.cluster.observed)
        return workers


@pytest.fixture
def queue(tmp_path, monkeypatch):
    with ExitStack() as stack:
        yield lambda kind, **changes: Queue(tmp_path, monkeypatch, stack, kind, **changes)


@pytest.mark.parametrize("kind", COMMANDS)
def test_a_steady_target_submits_each_job_once(queue, kind):
    jobs = queue(kind)
    assert jobs.settle(0) == (1, 0)
    assert jobs.settle(50) == (7, 0)
    assert jobs.settle(20) == (7, 4)
    assert jobs.settle(1000) == (36, 4)
    assert set(jobs.cluster.scheduler.services) == set()  # no HTTP port


@pytest.mark.parametrize(
    ("processes", "bounds", "expected"),
    [
        (3, {"minimum": 4, "maximum": 14}, (2, 4)),
        (8, {"maximum": 5}, (1, 1)),
        (1, {"minimum": 2, "maximum": 3}, (2, 3)),
    ],
)
def test_bounds_that_are_no_multiple_of_a_job(queue, processes, bounds, expected):
    jobs = queue("slurm", processes=processes, adapt=bounds)
    assert jobs.settle(0) == (expected[0], 0)
    assert jobs.settle(100) == (expected[1], 0)


def test_queued_jobs_go_before_running_ones_and_an_ended_job_is_replaced(queue):
    jobs = queue("slurm", processes=2, adapt={"maximum": 6})
    assert jobs.settle(6) == (3, 0)
    running = {job: jobs.start_workers(job) for job in list(jobs.cluster.workers)[:2]}
    assert jobs.settle(3) == (3, 1)
    assert set(jobs.cluster.workers) == set(running)
    assert jobs.settle(1) == (3, 2)

    (last,) = jobs.cluster.workers
    for worker in running[last]:
        jobs.cluster.sync(worker.close)
    eventually(lambda: not jobs.cluster.observed)
    assert jobs.settle(1) == (4, 3)
