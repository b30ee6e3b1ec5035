"""Start or join the Dask cluster that a command runs on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING

from . import signals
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

    started = ExitStack()
    with signals.unwinding(), logs.silenced():
        try:
            # Other kinds can take minutes to start, and their libraries clean up when interrupted.
            with signals.deferred() if wanted.kind in backends.HOSTED else nullcontext():
                client = backends.start(wanted, started)
            with (
                watch.explaining_failures(),
                nullcontext() if wanted.kind == "local" else watch.watching(client, wanted),
            ):
                yield client
        finally:
            with signals.deferred():
                started.close()
