"""Reads that wait for a network, run side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Each process keeps this many bytes of the blocks that it fetched last, as they are stored.
FETCH_CACHE_BYTES = 192 << 20
_MOST_THREADS = 32


def map_reads(
    read: Callable[[Item], Result], items: Iterable[Item], remote: bool, most: int = _MOST_THREADS
) -> list[Result]:
    """`[read(item) for item in items]`, up to `most` at a time if they are `remote`. Calls may nest.

    Examples
    --------
    >>> map_reads(len, ["a", "bc"], remote=True)
    [1, 2]
    """
    items = list(items)
    if not remote or len(items) < 2 or most < 2:
        return [read(item) for item in items]
    # A pool for each call: a shared one would deadlock once its threads all waited for nested calls.
    pool = ThreadPoolExecutor(min(most, len(items)), "ldtsa-read")
    try:
        futures = [pool.submit(copy_context().run, read, item) for item in items]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)
