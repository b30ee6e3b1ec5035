"""One run owns an output, on a disk or in a bucket.

A run puts a hidden file beside its output and then looks for those of others. Of two runs at least one sees
the other, so this needs neither file locks, which cluster file systems may lack, nor conditional writes.

A dead owner's file is removed, with its scratch folders. On the owner's machine, its process shows whether it
lives. From elsewhere, only its heartbeat does: it rewrites the file every few seconds.
"""

from __future__ import annotations

import itertools
import os
import re
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from ...errors import redact
from ..storage import absolute, is_local, locate, token
from . import files

#: Seconds between heartbeats.
HEARTBEAT = 3.0
#: Seconds without one after which an owner on another machine counts as dead.
SILENCE = 30.0
#: Seconds that the earlier of two runs that start together waits for the later one to withdraw.
_WITHDRAWAL = 2.0
_PREFIX = ".ldtsa-"
_NAME = re.compile(r"\.ldtsa-(\d{20})-([0-9a-f]+)-(\d+)-([0-9a-f_]+)")

#: The claims that the running code is inside, and those of all threads of this process.
_entered: ContextVar[tuple[Claim, ...]] = ContextVar("claims", default=())
_held_here: set[str] = set()


def resolved(path: str | os.PathLike) -> str:
    """An absolute URL, or a path without links."""
    url = absolute(path)
    return Path(url).resolve().as_posix() if is_local(url) else url


@dataclass(frozen=True, order=True)
class Owner:
    """What the name of a claim's file says. `outputs` are digests of the claimed names."""

    nanoseconds: int
    machine: str
    pid: int
    outputs: tuple[str, ...]

    @classmethod
    def parse(cls, name: str) -> Owner | None:
        """The owner of a claim's file, or of one of its scratch folders."""
        match = _NAME.match(name)
        if match is None:
            return None
        return cls(int(match[1]), match[2], int(match[3]), tuple(match[4].split("_")))

    @property
    def name(self) -> str:
        return f"{_PREFIX}{self.nanoseconds:020}-{self.machine}-{self.pid}-{'_'.join(self.outputs)}"

    @property
    def nearby(self) -> bool:
        return self.machine == _machine()

    def has_ended(self) -> bool:
        """Whether it is a process of this machine that is known to be gone."""
        if not self.nearby:
            return False
        if self.pid == os.getpid():
            return self.name not in _held_here
        try:
            process = psutil.Process(self.pid)
            # One that began after the claim only has the same number. The minute allows for clock steps.
            younger = process.create_time() > self.nanoseconds / 1e9 + 60
            return younger or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


@cache
def _machine() -> str:
    """The same for processes that can see each other. Containers may share a host name and yet cannot."""
    parts = [socket.gethostname(), str(os.getuid())]
    with suppress(OSError):  # only Linux has these
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        parts.append(os.readlink("/proc/self/ns/pid"))
    return token(*parts)[:12]


class Claim:
    """This run's hold on some names in one folder, and on all that lies under them."""

    def __init__(self, folder: str, names: Sequence[str], shown: str) -> None:
        self.folder = folder
        self.shown = redact(shown)
        self.targets = [f"{folder}/{name}" for name in names]
        outputs = tuple(token(name)[:10] for name in names)
        self.owner = Owner(time.time_ns(), _machine(), os.getpid(), outputs)
        self.url = f"{folder}/{self.owner.name}"
        #: By the wall clock, which goes on while a machine sleeps.
        self.renewed_at = time.time()

    def covers(self, url: str) -> bool:
        return any(f"{url}/".startswith(f"{target}/") for target in self.targets)

    def require_held(self) -> None:
        """Fail if another run took this one for dead. Call it before anything is put in place."""
        if time.time() - self.renewed_at < SILENCE / 2:
            return  # nobody can have waited for long enough
        if files.read_if_present(self.url) is None:
            raise FileExistsError(
                f"Another run took over {self.shown} while this one was suspended or cut off. Repeat the "
                "command once that run has ended."
            )

    @contextmanager
    def scratch(self) -> Iterator[str]:
        """A folder beside the output, which workers can reach too."""
        url = f"{self.url}.{uuid.uuid4().hex[:8]}"
        files.make_folder(url)
        try:
            yield url
        finally:
            files.delete_tree(url)

    @contextmanager
    def local_scratch(self) -> Iterator[Path]:
        """A folder on this machine. It is beside a local output, so that a rename cannot become a copy."""
        if is_local(self.url):
            with self.scratch() as folder:
                yield Path(folder)
            return
        for name in _hidden_names(tempfile.gettempdir()):
            owner = Owner.parse(name)
            if owner and name != owner.name and owner.has_ended():
                files.delete_tree(os.path.join(tempfile.gettempdir(), name))
        with tempfile.TemporaryDirectory(prefix=f"{self.owner.name}.") as folder:
            yield Path(folder)

    def _announce(self) -> None:
        for target in filter(is_local, self.targets):
            if os.path.exists(target) and not os.access(target, os.W_OK, effective_ids=True):
                raise PermissionError(
                    f"{redact(target)} is read-only. Choose another output, or make it writable."
                )
        try:
            if is_local(self.url):
                files.make_folder(self.folder)
                Path(self.url).touch()
            else:
                files.put(self.url, b"")
        except Exception as error:  # Storage clients share no base class.
            if files.is_no_room(error):
                raise
            cause = getattr(error, "strerror", None) or str(error) or "it is read-only"
            remedy = "Choose an output in a folder that you can write to."
            raise PermissionError(redact(f"Cannot write {self.shown}: {cause}. {remedy}")) from None

    def _require_alone(self) -> None:
        names = _hidden_names(self.folder)
        others = {owner for name in names if (owner := Owner.parse(name))} - {self.owner}
        for other in sorted(others):
            if not other.has_ended():
                if set(other.outputs).isdisjoint(self.owner.outputs):
                    continue
                if other.name in names and self._is_active(other):
                    where = f"process {other.pid} on {'this' if other.nearby else 'another'} machine"
                    raise FileExistsError(
                        f"Another run is writing {self.shown} ({where}). Wait for it or stop it, or choose "
                        "another output."
                    )
            for name in names:
                if name.startswith(f"{other.name}."):
                    files.delete_tree(f"{self.folder}/{name}")
            files.delete(self.folder, [other.name])

    def _is_active(self, other: Owner) -> bool:
        """Watch a rival until it withdraws, has been silent for too long, or shows that it stays."""
        url = f"{self.folder}/{other.name}"
        if not other.nearby:
            first = files.read_if_present(url)
            if first is None or not _comes_true(lambda: files.read_if_present(url) != first, SILENCE):
                return False
        patience = _WITHDRAWAL if self.owner < other else 0
        return not _comes_true(lambda: files.read_if_present(url) is None, patience)

    def _beat(self, stop: threading.Event) -> None:
        for count in itertools.count():
            if stop.wait(HEARTBEAT):
                return
            with suppress(Exception):  # whatever the storage client raises, the next beat may get through
                now = time.time()
                self.require_held()  # or a claim that was taken over would come back
                if is_local(self.url):
                    with open(self.url, "r+") as file:
                        file.write(str(count))
                else:
                    files.put(self.url, str(count).encode())
                self.renewed_at = now


def _comes_true(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.2)
    return True


def _hidden_names(folder: str) -> set[str]:
    """The names in a folder that may be claims or their scratch folders."""
    if is_local(folder):
        return {name for name in os.listdir(folder or "/") if name.startswith(_PREFIX)}
    return {name.partition("/")[0] for name in files.tree(folder, _PREFIX)}


@contextmanager
def claim(target: str | os.PathLike, members: Sequence[str] = ()) -> Iterator[Claim]:
    """Own a file or store, or some `members` of a folder, until the block ends.

    Refuses an output that another run owns or that cannot be written. Code in the block may claim it again.
    """
    url = resolved(target)
    for outer in _entered.get():
        if outer.covers(url):
            outer.require_held()
            yield outer
            return
    folder, _, name = url.rpartition("/")
    held = Claim(url, members, url) if members else Claim(folder, [name], url)
    locate(url)  # an unknown protocol is its own error
    new_folders = _missing_folders(held.folder)
    stop = threading.Event()
    heart = threading.Thread(target=held._beat, args=(stop,), name="ldtsa-claim", daemon=True)
    outer_claims = _entered.get()
    _held_here.add(held.owner.name)
    try:
        with files.explaining_no_room(url):
            held._announce()
            heart.start()
            held._require_alone()
            _entered.set((*outer_claims, held))
            yield held
    finally:
        _entered.set(outer_claims)
        stop.set()
        if heart.is_alive():
            heart.join()
        _held_here.discard(held.owner.name)
        with suppress(Exception):  # a claim that stays behind is a dead owner's
            files.delete(held.folder, [held.owner.name])
            for empty in new_folders:
                empty.rmdir()


def _missing_folders(folder: str) -> list[Path]:
    """The local folders that writing into `folder` will make, innermost first."""
    if not is_local(folder):
        return []
    return [path for path in (Path(folder), *Path(folder).parents) if not os.path.lexists(path)]
