"""Work that several sources need for one window, done once: a chunk of many dates, or a warp's positions."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Result = TypeVar("Result")


class _Entry:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.result: Any = None


_entries: ContextVar[dict[Hashable, _Entry] | None] = ContextVar("shared reads", default=None)


@contextmanager
def sharing() -> Iterator[None]:
    """Keep the results of `read_once` until the outermost such block ends."""
    outer = _entries.get()
    token = _entries.set({} if outer is None else outer)
    try:
        yield
    finally:
        _entries.reset(token)


def read_once(key: Hashable, read: Callable[[], Result]) -> Result:
    """`read()`, or within `sharing` its earlier result for the same key. Callers must not change it.

    >>> with sharing():
    ...     read_once("key", list) is read_once("key", list)
    True
    """
    entries = _entries.get()
    if entries is None:
        return read()
    entry = entries.setdefault(key, _Entry())
    with entry.lock:
        if entry.result is None:
            entry.result = read()
        return entry.result
