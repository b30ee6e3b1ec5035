"""Keep Python's garbage collector off the event loop while a library waits for that loop under a lock.

h5py holds one lock while it reads, and takes the same lock to free any of its objects. The collector runs on
whichever thread allocates. On the event loop, it would wait for a reader that waits for the loop, for ever.
"""

from __future__ import annotations

import asyncio
import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from . import remote


class _Pause:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.was_enabled = False

    def begin(self) -> None:
        with self.lock:
            if not self.holders:
                self.was_enabled = gc.isenabled()
                gc.disable()
            self.holders += 1

    def end(self) -> None:
        with self.lock:
            self.holders -= 1
            overlapped = self.holders > 0
            if self.was_enabled and not overlapped:
                gc.enable()
        if self.was_enabled and overlapped:
            # Readers may overlap for hours. On this thread, waiting for the library's lock is harmless.
            gc.collect(1)


_pause = _Pause()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Within this, no garbage is collected unasked, on any thread."""
    _pause.begin()
    try:
        remote.start(asyncio.sleep(0)).result()  # a collection that the loop had begun is over after this
        yield
    finally:
        _pause.end()
