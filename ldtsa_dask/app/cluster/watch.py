"""Stop a run, with a reason, when its cluster has no worker or one that cannot run this package."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, Future, KilledWorker, Status, WorkerPlugin
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from ... import __version__
from ...errors import LdtsaError
from .config import Config

_RESUME = "Repeat the command to go on from the finished tiles."
_POLL_SECONDS = 1


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Put what Dask raises about dead workers and schedulers in the user's terms."""
    try:
        yield
    except KilledWorker as error:
        raise LdtsaError(
            f"{error.allowed_failures + 1} workers in turn died on one task, most likely out of memory. "
            f"Give each worker more memory in a cluster config. {_RESUME}"
        ) from error
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise LdtsaError(f"The scheduler was lost or cancelled the run. {_RESUME}") from error


@contextmanager
def watching(client: Client, wanted: Config) -> Iterator[None]:
    """Wait for the first worker and check the cluster, then go on checking while the block runs."""
    topic = f"ldtsa-{client.id}"
    installed, version_check = _version_checks(topic)
    _require_same_dask(client)
    _require_package("The scheduler", client.run_on_scheduler(installed))
    try:
        client.wait_for_workers(1, timeout=wanted.wait)
    except TimeoutError:
        raise LdtsaError(_no_worker(wanted)) from None
    _require_same_dask(client)

    problems: list[str] = []
    client.subscribe_topic(topic, lambda event: problems.append(_mismatch(*event[1])))
    client.register_plugin(version_check, name=topic)
    done = threading.Event()
    monitor = threading.Thread(target=_monitor, args=(client, wanted, problems, done), daemon=True)
    try:
        for address, version in client.run(installed, on_error="ignore").items():
            _require_package(f"Worker {address}", version)
        monitor.start()
        yield
    except Exception:
        if problems:
            raise LdtsaError(problems[0]) from None
        raise
    finally:
        done.set()
        if client.status == "running":
            with suppress(OSError):
                client.unregister_worker_plugin(topic)


def _monitor(client: Client, wanted: Config, problems: list[str], done: threading.Event) -> None:
    """Cancel the run's tasks once there is a problem, which wakes the thread that waits for them."""
    last_seen = time.monotonic()
    while not done.wait(_POLL_SECONDS):
        # The run itself reports a lost scheduler.
        with suppress(OSError, RuntimeError, CancelledError, ClosedClientError):
            if client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > wanted.wait:
                problems.append(f"All workers left. {_no_worker(wanted)} {_RESUME}")
            if problems:
                client.cancel([Future(key, client) for key in list(client.futures)])


def _no_worker(wanted: Config) -> str:
    where = {
        "scheduler": "Start one with `dask worker`",
        "slurm": "See `squeue` and the jobs' logs",
        "pbs": "See `qstat` and the jobs' logs",
        "gateway": "See the Gateway's logs and your quota",
        "kubernetes": "See `kubectl get pods`",
    }
    return f"No worker came within {wanted.wait:g} s. {where[wanted.kind]}, or raise `wait` in the config."


def _version_checks(topic: str) -> tuple[Callable[[], str | None], WorkerPlugin]:
    """Defined in a function, so that they are pickled whole and run where this package is missing."""
    ours = __version__

    def installed() -> str | None:
        try:
            import ldtsa_dask
        except ImportError:
            return None
        return getattr(ldtsa_dask, "__version__", None)

    class VersionCheck(WorkerPlugin):
        async def setup(self, worker: Any) -> None:
            if installed() == ours:
                return
            worker.log_event(topic, (f"Worker {worker.address}", installed()))
            if not worker.periodic_callbacks["heartbeat"].is_running():
                # It is joining, and reads no task until this returns, by when the run is cancelled. Paused,
                # it starts none before it reads that too. It is not ended, since it may be someone else's.
                worker.status = Status.paused
                await asyncio.sleep(5 * _POLL_SECONDS)
                worker.loop.call_later(_POLL_SECONDS, setattr, worker, "status", Status.running)

    return installed, VersionCheck()


def _mismatch(who: str, version: str | None) -> str:
    found = f"has ldtsa-dask {version}" if version else "cannot import ldtsa_dask"
    return f"{who} {found}, but this command is version {__version__}. Install that version there."


def _require_package(who: str, version: str | None) -> None:
    if version != __version__:
        raise LdtsaError(_mismatch(who, version))


def _require_same_dask(client: Client) -> None:
    """Pickled code and tasks only load in the same Python and Dask, so this check sends neither."""
    versions: Any = client.get_versions()
    ours = versions["client"]["packages"]
    nodes = {"The scheduler": versions["scheduler"]}
    for address, found in versions["workers"].items():
        nodes[f"Worker {address}"] = found
    for who, found in nodes.items():
        for name, parts in (("python", 2), ("dask", 3), ("distributed", 3)):
            theirs = _leading(found["packages"].get(name), parts)
            mine = _leading(ours.get(name), parts)
            if theirs != mine:
                raise LdtsaError(
                    f"{who} has {name} {theirs}, but this command has {mine}. Use the same on both."
                )


def _leading(version: object, parts: int) -> str:
    return ".".join(str(version).split(".")[:parts])
