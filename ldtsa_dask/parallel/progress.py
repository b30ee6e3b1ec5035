"""Tell whoever is watching how far long work has got."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
#: Takes a label, items and their number, and passes the items on while it shows their progress.
Watcher = Callable[[str, Iterable[Any], int], Iterator[Any]]

watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_NOTEBOOK_SECONDS = 1.0


def tracked(label: str, items: Iterable[Item], total: int) -> Iterator[Item]:
    """The items, watched by the application if it has set a watcher, or else by a running notebook."""
    watch = watcher.get()
    if watch is None and "ipykernel" in sys.modules:
        watch = _in_notebook
    return watch(label, items, total) if watch else iter(items)


def _in_notebook(label: str, items: Iterable[Item], total: int) -> Iterator[Item]:
    """A bar that appears once the work has taken a moment."""
    from IPython.display import HTML, display

    handle = None
    shown = time.monotonic()
    for done, item in enumerate(items, 1):
        if time.monotonic() - shown >= _NOTEBOOK_SECONDS or (handle and done == total):
            bar = HTML(f"<progress value='{done}' max='{total}'></progress> {label}: {done:,} of {total:,}")
            if handle:
                handle.update(bar)
            else:
                handle = display(bar, display_id=True)
            shown = time.monotonic()
        yield item
