"""Zarr outputs: tell ours from others', create one or take up an unfinished one, and remove one.

A store that is to replace another is staged: built under the other's name plus `STAGING`. A bucket cannot
rename, so there only its metadata and record are. Its chunks go straight into the store that it will replace,
under the other of zarr's two key separators (`c.0.0` beside `c/0/0`), where readers of that one never look.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

from ...errors import listing, redact
from ...scene.grid import Tiling
from ...version import __version__
from ..storage import is_local, is_web
from ..storage.retries import Refused
from . import files
from .chunks import StoredLayers, separator_of
from .metadata import empty_store
from .record import FOLDER, Record
from .tiles import StoreSink

FORMAT = 1
#: An output that will replace another, or become a GeoTIFF, is built under its name plus this.
STAGING = ".partial"
ANOTHER_JOB = "is an unfinished output of another model, source or options"
ROOT = "zarr.json"

#: The content of a store's zarr.json.
Root = dict[str, Any]


@dataclass
class Store:
    """One of our stores."""

    url: str
    root: Root

    @classmethod
    def at(cls, url: str) -> Store | None:
        """The store that this package wrote at `url`, or None for anything else."""
        if is_web(url) and "?" in url:
            return None  # a name added to the query would fetch the whole file
        try:
            root = json.loads(files.read_if_present(f"{url}/{ROOT}") or "{}")
        except (ValueError, Refused):
            return None
        return cls(url, root) if "ldtsa_status" in root.get("attributes", {}) else None

    @classmethod
    def create(cls, url: str, data: xr.Dataset, tiling: Tiling, job: str, tiles: int) -> Store:
        """An empty store laid out like `data`, where there is none."""
        home = chunk_home(url)
        replaced = cls.at(home) if home != url else None
        separator = "." if home != url else "/"
        if replaced and replaced.separator == ".":
            separator = "/"
        root, coordinates = empty_store(data, tiling, separator)
        root["attributes"] |= {
            "Conventions": "CF-1.10",
            "source": f"ldtsa-dask {__version__}",
            "ldtsa_format": FORMAT,
            "ldtsa_status": "incomplete",
            "ldtsa_members": [str(name) for name in data.variables],
            "ldtsa_job": job,
            "ldtsa_tiles": tiles,
        }
        store = cls(url, root)
        if home == url:
            store.save()  # first, so that whatever follows is known to be ours
            files.put_all(url, coordinates | store.array_documents())
            return store
        store.save(ldtsa_replaces=replaced.members if replaced else [])
        _remove_undescribed(home, store)
        files.put_all(home, coordinates)
        return store

    @property
    def attrs(self) -> dict[str, Any]:
        return self.root["attributes"]

    @property
    def complete(self) -> bool:
        return self.attrs["ldtsa_status"] == "complete"

    @property
    def job(self) -> str:
        """What identifies the model, source and options. Empty in a store that is being removed."""
        return self.attrs["ldtsa_job"]

    @property
    def members(self) -> list[str]:
        return self.attrs["ldtsa_members"]

    @property
    def counts(self) -> dict[str, int]:
        """What was counted in the tiles of a complete store."""
        return json.loads(self.attrs.get("ldtsa_counts", "{}"))

    @property
    def metadata(self) -> dict[str, dict[str, Any]]:
        """Each array's zarr.json."""
        return (self.root.get("consolidated_metadata") or {}).get("metadata", {})

    @property
    def separator(self) -> str:
        return separator_of(self.metadata["x"]) if "x" in self.metadata else "/"

    def arrays(self) -> dict[str, StoredLayers]:
        """The arrays of pixels, by name."""
        return {
            name: StoredLayers.of(f"{chunk_home(self.url)}/{name}", metadata)
            for name, metadata in self.metadata.items()
            if len(metadata["shape"]) > 1
        }

    def array_documents(self) -> dict[str, bytes]:
        return {f"{name}/{ROOT}": _encoded(metadata) for name, metadata in self.metadata.items()}

    def sink(self, record: Record) -> StoreSink:
        return StoreSink(self.arrays(), record)

    def has_its_chunks(self) -> bool:
        """False for a staged store whose chunks went when someone removed the store that held them."""
        home = chunk_home(self.url)
        return home == self.url or files.read_if_present(f"{home}/x/c{self.separator}0") is not None

    def save(self, **attrs: Any) -> None:
        """Write the root, with some attributes changed."""
        self.attrs.update(attrs)
        files.put(f"{self.url}/{ROOT}", _encoded(self.root))

    def finish(self, counts: Mapping[str, int]) -> None:
        """Declare every tile written."""
        if is_local(self.url):
            # Chunks that a killed worker was writing.
            files.delete(self.url, [name for name in files.tree(self.url) if name.endswith(files.UNFINISHED)])
        self.save(ldtsa_status="complete", ldtsa_counts=json.dumps(dict(counts), sort_keys=True))

    def remove(self) -> None:
        """A removal cut short leaves an unfinished store, not a hollow one."""
        if self.complete:
            self.save(ldtsa_status="incomplete", ldtsa_job="")
        # The record goes first, so that no run resumes over missing chunks, and the root last.
        names = [name for name in files.tree(self.url) if name != ROOT]
        files.delete(self.url, [name for name in names if name.startswith(FOLDER)])
        files.delete(self.url, [name for name in names if not name.startswith(FOLDER)])
        if chunk_home(self.url) != self.url:
            _remove_undescribed(chunk_home(self.url), self)
        files.delete_tree(self.url)


def chunk_home(url: str) -> str:
    """The folder that holds the chunks of the store at `url`."""
    staged_in_bucket = not is_local(url) and url.lower().endswith(f".zarr{STAGING}")
    return url.removesuffix(STAGING) if staged_in_bucket else url


def _shared_members(staged: Store) -> set[str]:
    """The arrays in the home of a staged store's chunks that may be its own or those that it replaces."""
    return {*staged.members, *staged.attrs.get("ldtsa_replaces", ())}


def _remove_undescribed(home: str, staged: Store) -> None:
    """Of a store and the one staged to replace it, remove whichever is not the one that `home` now shows."""
    shown = Store.at(home)
    kept = set(shown.members) if shown else set()
    described = (ROOT, f"c{shown.separator}") if shown else ()
    surplus = []
    for key in files.tree(home):
        name, _, rest = key.partition("/")
        if name in kept and not rest.startswith(described):
            surplus.append(key)
    files.delete(home, surplus)
    files.for_each(home, files.delete_tree, [f"{home}/{name}" for name in _shared_members(staged) - kept])


def _encoded(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document).encode()


def attributes(url: str) -> dict[str, Any] | None:
    """The root attributes of a store that this package wrote, or None for anything else."""
    store = Store.at(url)
    return store.attrs if store else None


def progress(url: str) -> tuple[int, int] | None:
    """Finished and total tiles of an unfinished output, or None for anything else."""
    store = Store.at(url)
    if store is None or store.complete:
        return None
    return len(Record(url).finished()), store.attrs["ldtsa_tiles"]


def require_ours(url: str) -> Store | None:
    """Our store if `url` holds that and nothing besides, None if it is free; else an error."""
    entries = files.entries(url)
    if entries is None:
        return None
    store = Store.at(url)
    strangers = {name for name in entries if not _is_litter(name)}
    if store:
        strangers -= {ROOT, FOLDER, *store.members}
    if strangers and chunk_home(url + STAGING) == url and (staged := Store.at(url + STAGING)):
        strangers -= _shared_members(staged)
    if strangers:
        raise FileExistsError(
            f"{redact(url)} exists and holds what ldtsa did not write there "
            f"({listing(sorted(strangers), 3)}), "
            "so it is never replaced. Choose another name, or remove it yourself."
        )
    return store


def _is_litter(name: str) -> bool:
    """A kill can leave a half-written zarr.json behind, and file managers leave their own traces."""
    return name == ".DS_Store" or (name.startswith("zarr.") and name.endswith(files.UNFINISHED))


def remove(url: str) -> None:
    """Remove our store at `url`, if there is one."""
    if store := Store.at(url):
        store.remove()
