"""What the command line shows: facts, notes and progress."""

from __future__ import annotations

import re
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click
from dask.utils import format_bytes

from ..errors import redact
from ..parallel.progress import watcher

if TYPE_CHECKING:
    from ..parallel.memory import Plan

#: A class name from a file must not be able to move the cursor or retitle the terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LOG_SECONDS = 30


def say(text: object, err: bool = False) -> None:
    click.echo(_CONTROLS.sub("?", redact(text)), err=err)


def show(facts: Mapping[str, object]) -> None:
    width = max(map(len, facts))
    say("\n".join(f"{key:<{width}}  {value}" for key, value in facts.items()))


def show_plan(plan: Plan) -> None:
    tiles = f"{plan.tiles:,} of {plan.tile_shape[0]} x {plan.tile_shape[1]} pixels"
    if plan.empty_tiles:
        tiles += f" ({plan.empty_tiles:,} more are empty)"
    show(
        {
            "tiles": tiles,
            "bytes in": f"{format_bytes(plan.bytes_in)} uncompressed",
            "bytes out": f"{format_bytes(plan.bytes_out)} uncompressed",
            "memory per task": format_bytes(plan.task_bytes),
            "memory per worker": f"{format_bytes(plan.worker_bytes(threads=1))} with one thread",
        }
    )


@contextmanager
def watching() -> Iterator[None]:
    """Show progress and warnings on standard error."""
    token = watcher.set(_bar if sys.stderr.isatty() else _lines)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    finally:
        watcher.reset(token)


def _bar(label: str, items: Iterable[Any], total: int) -> Iterator[Any]:
    from rich.console import Console
    from rich.progress import track

    yield from track(items, label, total, console=Console(stderr=True), transient=True)


def _lines(label: str, items: Iterable[Any], total: int) -> Iterator[Any]:
    """For a log file: a line now and then."""
    shown = time.monotonic()
    for done, item in enumerate(items, 1):
        if time.monotonic() - shown >= _LOG_SECONDS:
            say(f"{label}: {done:,} of {total:,}", err=True)
            shown = time.monotonic()
        yield item


def _show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    # A scene without a map grid is ordinary. A filter will not do, since scikit-learn puts old filters back
    # from the thread of the estimate. Going by name avoids importing rasterio here.
    if category.__name__ != "NotGeoreferencedWarning":
        say(f"warning: {message}", err=True)
