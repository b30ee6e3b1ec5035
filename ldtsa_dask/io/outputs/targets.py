"""Rules for every output: it never replaces an input, and it appears whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ...errors import LdtsaError, redact
from ...parallel.scheduling import require_on_workers
from ..storage import is_local, is_web, locate
from . import files
from .claims import claim, resolved


def require_apart(target: str, inputs: Iterable[str]) -> None:
    """Refuse an output that is an input, holds one or lies inside one."""
    require_all_apart([target], inputs)


def require_all_apart(targets: Sequence[str], inputs: Iterable[str]) -> None:
    """`require_apart` for several outputs, resolving each of a mosaic's many files once."""
    outputs = {target: f"{resolved(target)}/" for target in targets}
    for url in inputs:
        theirs = f"{resolved(url)}/"
        for target, ours in outputs.items():
            if ours.startswith(theirs) or theirs.startswith(ours):
                raise LdtsaError(
                    f"Writing to {redact(target)} would change the input {redact(url)}. "
                    "Choose another output."
                )


def require_visible(inputs: Sequence[str]) -> None:
    """Refuse inputs that some worker cannot see. Of many files a few are tried; a read fails on the rest."""
    # A web server need not answer for a store's folder, and is the same for all.
    private = [url for url in inputs if not is_web(url)]
    tried = private[:: max(1, len(private) // 8)]
    if tried:
        require_on_workers(partial(_require_all_present, tried))


def _require_all_present(urls: Sequence[str]) -> None:
    files.for_each(urls[0], _require_present, urls)


def _require_present(url: str) -> None:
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
    if not overwrite and fs.exists(path):
        raise exists_error(target)


def exists_error(target: str, reason: str = "already exists") -> FileExistsError:
    return FileExistsError(
        f"{redact(target)} {reason}. Choose another name, or replace it with --overwrite (overwrite=True)."
    )


@contextmanager
def whole_file(target: str) -> Iterator[Path]:
    """A path in a scratch folder. If the block succeeds, the file there becomes `target` in one step."""
    target = resolved(target)
    with claim(target) as held, held.local_scratch() as folder:
        scratch = folder / target.rpartition("/")[2]
        yield scratch
        held.require_held()
        put_file(scratch, target)


def put_file(scratch: Path, target: str) -> None:
    """Make a file of a claim's local scratch folder the `target`."""
    files.make_folder(target.rpartition("/")[0])
    if not is_local(target):
        fs, path = locate(target)
        fs.put_file(str(scratch), path)
        return
    if os.path.exists(target):
        # Or a power cut could leave neither the old file nor the new one.
        with scratch.open("rb") as file:
            os.fsync(file.fileno())
    os.replace(scratch, target)


def write_text(target: str, text: str) -> None:
    with whole_file(target) as scratch:
        scratch.write_text(text, encoding="utf-8")
