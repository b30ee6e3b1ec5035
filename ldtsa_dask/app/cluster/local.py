"""Worker processes on this machine, reachable only from it, that start and end quickly."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster, Nanny, Worker
from distributed.core import Status
from distributed.system import MEMORY_LIMIT

from . import forks, logs

if TYPE_CHECKING:
    from .config import Local

#: Tiles are planned for a worker of this size, so a machine short of memory gets fewer workers than cores.
_WORKER_BYTES = 1 << 30
#: The share of memory that is kept for the client and the scheduler, and the most that they need.
_CLIENT_SHARE, _CLIENT_BYTES = 0.25, 2 << 30

_DASK_SETTINGS = {
    "distributed.worker.multiprocessing-method": forks.METHOD,
    "distributed.nanny.pre-spawn-environ": forks.ENVIRONMENT,
    # A worker that pauses with nothing to spill never resumes. Ended and restarted, it fails clearly.
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.http.routes": [],
}


def usable_memory(root: Path = Path("/")) -> int:
    """Bytes that this process may use. Dask sees a container's limit, but not a batch job's."""
    limits, groups = [MEMORY_LIMIT], root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            group = PurePosixPath(path.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for level in (group, *group.parents):
                with suppress(OSError, ValueError):  # no such controller here, or "max"
                    limits.append(int((root / "sys/fs/cgroup" / controllers / level / name).read_text()))
    return min(limits)


def size(cores: int, memory: int, workers: int | None = None, threads: int = 1) -> tuple[int, int]:
    """How many workers to start, unless that is given, and the bytes that each may use."""
    spare = memory - min(int(memory * _CLIENT_SHARE), _CLIENT_BYTES)
    workers = workers or max(1, min(cores, spare // _WORKER_BYTES) // threads)
    return workers, spare // workers


class _Worker(Worker):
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
        if (worker := self.process) is None:
            return
        while worker.status == Status.starting and not worker.is_alive():  # a replacement is being forked
            await asyncio.sleep(0.01)
        if worker.is_alive():
            await worker.process.kill()  # type: ignore[union-attr]
            await worker.stopped.wait()


@contextmanager
def cluster(wanted: Local) -> Iterator[LocalCluster]:
    """A running cluster. Its workers also end at once if this process is killed."""
    options, adapt = wanted.options, wanted.adapt
    forks.warm_up()
    workers, memory = size(
        CPU_COUNT, usable_memory(), adapt.maximum if adapt else wanted.workers, options.threads_per_worker
    )
    with ExitStack() as stack:
        environment = dict(os.environ)
        stack.callback(forks.set_environment, environment)  # nannies change it
        stack.enter_context(dask.config.set(_DASK_SETTINGS))
        if not options.dashboard_address:
            stack.enter_context(dask.config.set({"distributed.scheduler.http.routes": []}))
        scratch = options.local_directory or dask.config.get("temporary-directory")
        if scratch:
            os.makedirs(scratch, exist_ok=True)
        scratch = stack.enter_context(
            TemporaryDirectory(prefix="ldtsa-", dir=scratch, ignore_cleanup_errors=True)
        )
        running = LocalCluster(
            n_workers=0,
            threads_per_worker=options.threads_per_worker,
            memory_limit=options.memory_limit or memory,
            local_directory=scratch,
            host="127.0.0.1",
            dashboard_address=options.dashboard_address,
            # Without a dashboard the scheduler still serves HTTP, by default on port 8787.
            scheduler_kwargs={"dashboard_address": options.dashboard_address or "127.0.0.1:0"},
            processes=True,
            worker_class=_Nanny,
            environment=environment | forks.ENVIRONMENT,
            silence_logs=False,
        )
        stack.enter_context(running)
        running.scale(adapt.minimum if adapt else workers)
        yield running
