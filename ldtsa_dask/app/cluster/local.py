"""Worker processes on this machine, reachable only by this command, that start and end quickly."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import dask
from distributed import Nanny, SpecCluster
from distributed.core import Status

from . import forks, logs, private, resources

if TYPE_CHECKING:
    from .config import Local

_DASK_SETTINGS = {
    "distributed.worker.multiprocessing-method": forks.METHOD,
    "distributed.nanny.pre-spawn-environ": forks.ENVIRONMENT,
    # A worker that pauses with nothing to spill never resumes. Ended and restarted, it fails clearly.
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    # These save importing the handlers of HTTP servers that are never started.
    "distributed.worker.http.routes": [],
}
_WITHOUT_DASHBOARD: dict[str, list] = {"distributed.scheduler.http.routes": []}


class _Worker(private.Worker):
    def __init__(self, *args: Any, environment: dict[str, str], **options: Any) -> None:
        # The fork server's environment may be older than the client's, credentials included.
        forks.set_environment(environment)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self._silence = ExitStack()
        self._silence.enter_context(logs.silenced())
        super().__init__(*args, **options)


class _Nanny(Nanny):
    def __init__(self, *args: Any, **options: Any) -> None:
        options["worker_class"] = _Worker
        super().__init__(*args, **options)

    async def kill(self, timeout: float = 5, reason: str = "nanny-kill") -> None:
        # Asked politely, a worker first finishes its task. Outputs are made to survive a kill.
        worker = self.process
        if worker is None:
            return
        while worker.status == Status.starting and not worker.is_alive():  # a replacement is being forked
            await asyncio.sleep(0.01)
        if worker.is_alive():
            await worker.process.kill()  # type: ignore[union-attr]
            await worker.stopped.wait()


@contextmanager
def cluster(wanted: Local) -> Iterator[SpecCluster]:
    """A running cluster. Its workers also end at once if this process is killed."""
    forks.warm_up()
    options = wanted.options
    most_workers = wanted.adapt.maximum if wanted.adapt else wanted.workers
    workers, memory = resources.share(
        resources.CPU_COUNT, resources.usable_memory(), most_workers, options.threads_per_worker
    )
    with ExitStack() as stack:
        environment = dict(os.environ)
        stack.callback(forks.set_environment, environment)  # nannies change it
        stack.enter_context(dask.config.set(_DASK_SETTINGS))
        if not options.dashboard_address:
            stack.enter_context(dask.config.set(_WITHOUT_DASHBOARD))
        parent = options.local_directory or dask.config.get("temporary-directory")
        if parent:
            os.makedirs(parent, exist_ok=True)
        scratch = TemporaryDirectory(prefix="ldtsa-", dir=parent, ignore_cleanup_errors=True)

        security = private.new_security()
        network = {"host": "127.0.0.1", "security": security}
        scheduler_options = network | {
            "port": 0,
            "dashboard": bool(options.dashboard_address),
            "dashboard_address": options.dashboard_address,
        }
        worker_options = network | {
            "nthreads": options.threads_per_worker,
            "memory_limit": options.memory_limit or memory,
            "local_directory": stack.enter_context(scratch),
            "environment": environment | forks.ENVIRONMENT,
            "silence_logs": False,
        }
        # Not a LocalCluster, which takes no scheduler class.
        running = SpecCluster(
            scheduler={
                "cls": private.scheduler_class(options.dashboard_address),
                "options": scheduler_options,
            },
            worker={"cls": _Nanny, "options": worker_options},
            security=security,
        )
        stack.enter_context(running)
        running.scale(wanted.adapt.minimum if wanted.adapt else workers)
        yield running
