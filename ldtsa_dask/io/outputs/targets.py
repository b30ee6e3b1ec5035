"""Rules for every output: it never replaces an input, and it appears whole or not at all."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ...errors import LdtsaError, redact
from ...parallel.writing import require_on_workers
from ..storage import absolute, is_local, locate


def require_apart(target: str, inputs: Iterable[str]) -> None:
    """Refuse an output that is an input, holds one or lies inside one."""
    ours = f"{resolved(target)}/"
    for url in inputs:
        theirs = f"{resolved(url)}/"
        if ours.startswith(theirs) or theirs.startswith(ours):
            raise LdtsaError(
                f"Writing to {redact(target)} would change the input {redact(url)}. Choose another output."
            )


def resolved(path: str | os.PathLike) -> str:
    """An absolute URL, or a path without links."""
    url = absolute(path)
    return Path(url).resolve().as_posix() if is_local(url) else url


def require_visible(inputs: Sequence[str]) -> None:
    """Refuse inputs that some worker cannot see. Of many files a few are tried; a read fails on the rest."""
    require_on_workers(partial(_require_present, inputs[:: max(1, len(inputs) // 8)]))


def _require_present(urls: Iterable[str]) -> None:
    for url in urls:
        fs, path = locate(url)
        if not fs.exists(path):
            raise FileNotFoundError(
                f"A worker cannot see {redact(url)}. Put it on a shared file system or in object storage, "
                "and give the workers access."
            )


def require_free_file(target: str, overwrite: bool) -> None:
    """Refuse to write a file over a folder, or over a file without `overwrite`."""
    fs, path = locate(target)
    if fs.isdir(path):
        raise LdtsaError(f"{redact(target)} is a folder; expected the name of a file to write.")
    if fs.exists(path) and not overwrite:
        raise exists_error(target)


def exists_error(target: str, reason: str = "already exists") -> FileExistsError:
    return FileExistsError(
        f"{redact(target)} {reason}. Choose another name, or replace it with --overwrite (overwrite=True)."
    )


@contextmanager
def whole_file(target: str) -> Iterator[Path]:
    """A path in a scratch folder. If the block succeeds, the file there becomes `target` in one step."""
    target = resolved(target)
    (fs, path), local = locate(target), is_local(target)
    if local:
        fs.makedirs(os.path.dirname(path), exist_ok=True)
    # Beside a local target, so that the rename cannot become a copy.
    with tempfile.TemporaryDirectory(
        prefix=".ldtsa-", dir=os.path.dirname(path) if local else None
    ) as folder:
        scratch = Path(folder, os.path.basename(path))
        yield scratch
        if local:
            os.replace(scratch, path)
        else:
            fs.put_file(str(scratch), path)


def write_text(target: str, text: str) -> None:
    with whole_file(target) as scratch:
        scratch.write_text(text, encoding="utf-8")
