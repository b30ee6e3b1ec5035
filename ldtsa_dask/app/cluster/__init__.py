"""Start or join the Dask cluster that a command runs on, or run a small job on threads."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from . import signals
from .forks import warm_up

if TYPE_CHECKING:
    from distributed import Client

    from ...parallel.memory import Plan

__all__ = ["connect", "prepare", "scheduler_for", "warm_up"]

#: Threads finish a job that reads this much in about the time that worker processes take to start.
THREADS_UP_TO_BYTES = 4 << 30


def prepare(spec: str) -> None:
    """Refuse a bad config now, and let local workers import while the command does."""
    from . import config

    if config.read(spec).kind == "local":
        warm_up()


@contextmanager
def scheduler_for(spec: str | None, plan: Plan) -> Iterator[None]:
    """Make the scheduler that a job runs on the active one: the cluster named, or else this machine."""
    import dask

    from . import resources

    threads, bytes_each = resources.share(resources.CPU_COUNT, resources.usable_memory())
    small = plan.bytes_in <= THREADS_UP_TO_BYTES and plan.worker_bytes(threads=1) <= bytes_each
    if spec is None and small and resources.threads_fit(threads, plan.task_bytes):
        with signals.unwinding(), dask.config.set(num_workers=threads):
            yield
    else:
        with connect(spec):
            yield


@contextmanager
def connect(spec: str | None = None) -> Iterator[Client]:
    """A client that is the active scheduler, with at least one worker that can run this package.

    Parameters
    ----------
    spec : a YAML cluster config, a scheduler's address or its JSON scheduler file. By default, a new
        cluster on this machine's loopback interface.

    A cluster that this starts is closed however the block ends. Any other is left running.
    """
    if spec is None:
        warm_up()  # before the imports below, so that it overlaps them
    from . import config

    wanted = config.read(spec)
    from . import backends, logs, watch

    started = ExitStack()
    with signals.unwinding(), logs.silenced():
        try:
            if wanted.kind in backends.HOSTED:
                with signals.deferred():
                    client = backends.start(wanted, started)
            else:
                # These can take minutes to start, and their libraries clean up when interrupted.
                client = backends.start(wanted, started)
            with ExitStack() as checks:
                checks.enter_context(watch.explaining_failures())
                if wanted.kind != "local":
                    checks.enter_context(watch.watching(client, wanted))
                yield client
        finally:
            with signals.deferred():
                started.close()
