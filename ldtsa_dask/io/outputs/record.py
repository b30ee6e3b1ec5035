"""The record of which tiles of an output are finished.

Zarr leaves out chunks that hold only the fill value, so a chunk's absence says nothing. Each finished tile
therefore leaves an empty marker file, in a folder named after the job, until the whole output is done.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from fsspec import AbstractFileSystem

from ...errors import redact
from ...scene.grid import Tile
from ..storage import locate

FOLDER = ".ldtsa-progress"
_MARKER = re.compile(r"/(\d+)/(\d+)(\.sound)?$")


@dataclass(frozen=True)
class Record:
    """The markers of one job in the store at `store`."""

    store: str
    job: str

    @property
    def url(self) -> str:
        return f"{self.store}/{FOLDER}/{self.job}"

    def begin(self) -> None:
        self._touch("begun")

    def require_visible(self) -> None:
        """Fail where this process sees another disk than the one that began the job, or a later job."""
        fs, path = locate(self.url)
        if not fs.exists(f"{path}/begun"):
            raise FileNotFoundError(
                f"A worker cannot see the output {redact(self.store)}. Write to a shared file system or to "
                "object storage."
            )

    def mark(self, tile: Tile, sound: bool) -> None:
        self._touch(f"{tile[0]}/{tile[1]}{'.sound' * sound}")

    def read(self) -> tuple[set[Tile], bool]:
        """The finished tiles, and whether any of them showed the scene to be sound."""
        fs, path = locate(self.url)
        markers = [match for name in fs.find(path) if (match := _MARKER.search(name))]
        return {(int(m[1]), int(m[2])) for m in markers}, any(m[3] for m in markers)

    def _touch(self, name: str) -> None:
        fs, path = locate(f"{self.url}/{name}")
        make_folder(fs, path.rpartition("/")[0])
        fs.pipe_file(path, b"")


def make_folder(fs: AbstractFileSystem, path: str) -> None:
    """Object stores have no folders, and asking for one would make a bucket."""
    if not fs.async_impl:
        fs.makedirs(path, exist_ok=True)
