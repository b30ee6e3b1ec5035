"""Do one step of a job beside the others."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def in_background(step: Callable[[], Result]) -> Future[Result]:
    """Start a step that writes nothing, and shows no progress.

    Unlike an executor's, its thread does not hold up the exit of a command that fails or is interrupted.

    >>> in_background(lambda: 6 * 7).result()
    42
    """
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(step())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
