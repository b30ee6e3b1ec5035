"""The record of which tiles of an output are finished.

A chunk that holds only the fill value is not stored, so its absence says nothing. Each task therefore lists
its finished tiles in a file of its own, a line of JSON a tile, until the whole output is done.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...errors import redact
from ...scene.grid import Tile
from . import files

FOLDER = ".ldtsa-progress"
_SOURCES = "sources.json"
_RUN = "run-"
_TILES = "tiles-"

#: What was counted in each finished tile.
Finished = dict[Tile, dict[str, int]]


@dataclass(frozen=True)
class Record:
    """The progress of the store at `store`, as one run keeps it."""

    store: str
    run: str = field(default_factory=lambda: f"{_RUN}{uuid.uuid4().hex}")

    @property
    def url(self) -> str:
        return f"{self.store}/{FOLDER}"

    def begin(self, sources: str) -> None:
        """Note that the store is ready for tiles, and the state of the sources that they will come from."""
        files.put_all(self.url, {_SOURCES: sources.encode(), self.run: b""})

    def sources(self) -> str | None:
        """What `begin` was given, or None if the store's creation was cut short."""
        found = files.read_if_present(f"{self.url}/{_SOURCES}")
        return None if found is None else found.decode()

    def resume(self) -> None:
        """Shut out any workers that have outlived an earlier run."""
        files.delete(self.url, files.tree(self.url, _RUN))
        files.put(f"{self.url}/{self.run}", b"")

    def require_current(self) -> None:
        """Fail where this process sees another disk than the one that began the run, or a later run."""
        if files.read_if_present(f"{self.url}/{self.run}") is None:
            raise FileNotFoundError(
                f"A worker cannot see the output {redact(self.store)}, or it was removed or taken over. "
                "Write to a shared file system or to object storage."
            )

    def new_list(self) -> str:
        """The URL for one writer's lines."""
        return f"{self.url}/{_TILES}{uuid.uuid4().hex}"

    def finished(self) -> Finished:
        urls = [f"{self.url}/{name}" for name in files.tree(self.url, _TILES)]
        tiles = {}
        for text in files.for_each(self.url, files.read_if_present, urls):
            # What follows the last line break was cut short by a kill or a full disk.
            for line in (text or b"").split(b"\n")[:-1]:
                row, col, counts = json.loads(line)
                tiles[row, col] = counts
        return tiles

    def remove(self) -> None:
        files.delete_tree(self.url)


def line_of(tile: Tile, counts: Mapping[str, int]) -> bytes:
    plain = {name: int(count) for name, count in counts.items()}
    return json.dumps([int(tile[0]), int(tile[1]), plain]).encode() + b"\n"
