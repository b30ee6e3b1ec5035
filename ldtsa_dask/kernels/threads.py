"""Keep BLAS and OpenMP to one thread while Dask supplies the parallelism."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@lru_cache(maxsize=1)
def _controller(modules_loaded: int) -> ThreadpoolController:
    # Finding the libraries takes milliseconds, so it is repeated only after an import.
    return ThreadpoolController()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit native thread pools. The limit is process-wide, so the last thread out lifts it."""
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_controller(len(sys.modules)).limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()
