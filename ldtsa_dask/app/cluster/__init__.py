"""Start or join the Dask cluster that a command runs on."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from .forks import warm_up

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["connect", "warm_up"]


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

    with ExitStack() as stack:
        stack.enter_context(_unwinding_on_signals())
        stack.enter_context(logs.silenced())
        client = backends.start(wanted, stack)
        stack.enter_context(watch.explaining_failures())
        if not isinstance(wanted, config.Local):
            stack.enter_context(watch.watching(client, wanted))
        yield client


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Let `kill` and a closed terminal unwind as Ctrl-C does, so that no queued job or pod is left."""

    def unwind(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.Signals:
                if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, unwind))
        yield
