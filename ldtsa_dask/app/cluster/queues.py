"""Workers from a Slurm or PBS queue, through dask-jobqueue."""

from __future__ import annotations

import math
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
from distributed import Adaptive
from distributed.deploy.spec import ProcessInterface

from ...errors import LdtsaError
from . import config, private

#: Checks, a second apart, for which a job must be surplus or without workers before it is given up. A place
#: in the queue is worth keeping through the short lulls between the steps of a run.
_CHECKS_BEFORE_CANCELLING = 30


def job_queue(wanted: config.Slurm | config.Pbs) -> Any:
    """A Slurm or PBS cluster with its scheduler in this process, and no job submitted."""
    from dask_jobqueue import PBSCluster, SLURMCluster

    cluster_type: Any = SLURMCluster if wanted.kind == "slurm" else PBSCluster

    class QueuedJob(cluster_type.job_cls):
        async def close(self) -> None:
            await super().close()
            # dask-jobqueue leaves a cancelled job's status unchanged, on which closing the cluster can fail.
            await ProcessInterface.close(self)

    given = wanted.options
    options = given.model_dump(exclude_none=True)
    options["processes"] = given.workers_per_job
    options["security"] = private.new_security() if given.security else None
    dashboard_address = given.scheduler_options.dashboard_address
    options["scheduler_cls"] = private.scheduler_class(dashboard_address)
    options["scheduler_options"]["dashboard_address"] = dashboard_address
    options["worker_extra_args"] = [
        "--no-dashboard",
        f"--worker-class={private.__name__}.Worker",
        *(dask.config.get(f"jobqueue.{wanted.kind}.worker-extra-args") or ()),
    ]
    for key in {"log_directory", "shared_temp_directory"} & options.keys():
        options[key] = os.path.abspath(os.path.expanduser(os.path.expandvars(options[key])))
    return cluster_type(job_cls=QueuedJob, silence_logs=False, **options)


@contextmanager
def cluster(wanted: config.Slurm | config.Pbs) -> Iterator[Any]:
    """A cluster whose first jobs are being submitted."""
    command = "sbatch" if wanted.kind == "slurm" else "qsub"
    if not shutil.which(command):
        raise LdtsaError(f"`{command}` is not on the PATH. Run this where {wanted.kind} jobs are submitted.")
    with job_queue(wanted) as running:
        running.scale(wanted.first_size)
        yield running


def adapt(running: Any, bounds: config.Adapt, workers_per_job: int) -> None:
    """Let the number of jobs follow the load. The maximum is passed only to hold the minimum."""
    fewest_jobs = math.ceil(bounds.minimum / workers_per_job)
    most_jobs = max(fewest_jobs, bounds.maximum // workers_per_job)
    running.adapt(
        partial(WholeJobs, workers_per_job=workers_per_job),
        minimum=fewest_jobs,
        maximum=most_jobs,
        wait_count=_CHECKS_BEFORE_CANCELLING,
    )


def _job_of(worker_name: str, workers_per_job: int) -> str:
    """`dask worker` adds -0, -1 and so on to the job's name if it starts several workers."""
    return worker_name.rpartition("-")[0] if workers_per_job > 1 else worker_name


class WholeJobs(Adaptive):
    """Adaptive scaling that counts jobs.

    Dask's own counts workers. When its target is no multiple of a job's workers, it cancels the queued jobs
    that hold the surplus, finds too few left, and submits them again, without end.
    """

    def __init__(self, running: Any, *, workers_per_job: int, **options: Any) -> None:
        self.workers_per_job = workers_per_job
        #: For each job that has had workers, how many checks in a row have found none.
        self._checks_absent: Counter[str] = Counter()
        super().__init__(
            running, worker_key=lambda state: _job_of(str(state.name), workers_per_job), **options
        )

    def _jobs(self, worker_names: Any) -> set:
        return {_job_of(name, self.workers_per_job) for name in worker_names}

    @property
    def plan(self) -> set:
        return self._jobs(super().plan)

    @property
    def requested(self) -> set:
        return self._jobs(super().requested)

    @property
    def observed(self) -> set:
        return self._jobs(super().observed)

    async def target(self) -> int:
        return math.ceil(await super().target() / self.workers_per_job)

    async def recommendations(self, target: int) -> dict:
        ended = self._ended_jobs()
        if ended:  # they leave the plan, so that the next check replaces them
            return {"status": "down", "workers": ended}
        return await super().recommendations(target)

    def _ended_jobs(self) -> list[str]:
        """Jobs whose workers have gone for good, as at the end of their wall time."""
        observed = self.observed
        for job in self.plan:
            if job in observed:
                self._checks_absent[job] = 0
            elif job in self._checks_absent:
                self._checks_absent[job] += 1
        return [job for job, checks in self._checks_absent.items() if checks >= self.wait_count]

    async def workers_to_close(self, target: int) -> list[str]:
        return list(self._jobs(await super().workers_to_close(target * self.workers_per_job)))

    async def scale_up(self, n: Any) -> None:
        await super().scale_up(n * self.workers_per_job)

    async def scale_down(self, workers: Any) -> None:
        jobs = set(workers)
        names = [name for name in self.cluster.plan if _job_of(name, self.workers_per_job) in jobs]
        await super().scale_down(names)
        for job in jobs:
            del self._checks_absent[job]  # a later job may get the same name
