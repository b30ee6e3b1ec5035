"""Tell whoever is watching how far long work has got."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
#: Takes a label, items and their number, and passes the items on while it shows their progress.
Watcher = Callable[[str, Iterable[Any], int], Iterator[Any]]

watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def tracked(label: str, items: Iterable[Item], total: int) -> Iterator[Item]:
    watch = watcher.get()
    return watch(label, items, total) if watch else iter(items)
