"""Make the signals that end a command close its cluster, and keep them from cutting that short."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


def _handlers() -> dict[signal.Signals, Any]:
    """The ending signals that this thread may handle, and what handles them now."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    ending = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    return {number: signal.getsignal(number) for number in ending}


@contextmanager
def _handled(numbers: list[signal.Signals], handler: Callable[[int, Any], None]) -> Iterator[None]:
    with ExitStack() as stack:
        for number in numbers:
            previous = signal.signal(number, handler)
            stack.callback(signal.signal, number, previous)
        yield


@contextmanager
def unwinding() -> Iterator[None]:
    """Let `kill` and a closed terminal unwind as Ctrl-C does, so that no queued job or pod is left."""

    def unwind(number: int, frame: Any) -> None:
        raise SystemExit(128 + number)

    unhandled = [number for number, handler in _handlers().items() if handler == signal.SIG_DFL]
    with _handled(unhandled, unwind):
        yield


@contextmanager
def deferred() -> Iterator[None]:
    """Hold a first signal until the block ends: Dask cannot close what it is half-way through starting."""
    before = {number: handler for number, handler in _handlers().items() if callable(handler)}
    held: list[signal.Signals] = []

    def hold(number: int, frame: Any) -> None:
        held.append(signal.Signals(number))
        if len(held) > 1:
            before[held[-1]](number, frame)

    try:
        with _handled(list(before), hold):
            yield
    finally:
        if held:
            before[held[0]](held[0], None)
