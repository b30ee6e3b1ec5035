"""The folder that `classify` fills: several files that must belong to one run."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import xarray as xr

from ..errors import LdtsaError, listing, redact
from ..io.outputs import files, staging, store
from ..io.outputs.claims import claim
from ..io.outputs.cog import Visitor, write_geotiffs
from ..io.outputs.filling import Filling
from ..io.outputs.record import Record
from ..io.outputs.sources import Sources
from ..io.outputs.store import Store
from ..io.outputs.targets import exists_error, require_all_apart, require_free_file, write_text
from ..io.scenes import open_layer
from ..io.storage import absolute, is_local, locate

RECIPE = "recipe.yaml"
MODEL = "model.npz"
RESULT = "result.zarr"
PAGE = "report.html"
REPORT = "report.json"
#: The results that are also left as GeoTIFFs.
GEOTIFFS = {name: f"{name}.tif" for name in ("classes", "confidence", "novelty")}
MAP = GEOTIFFS["classes"]
_SIDECARS = [f"{name}.aux.xml" for name in GEOTIFFS.values()]
#: In the order of writing. The recipe says whose run the folder holds, and the report that it is finished.
_MEMBERS = (RECIPE, MODEL, RESULT, *GEOTIFFS.values(), *_SIDECARS, PAGE, REPORT)
#: A run that is to replace a finished one is made here, so that the old one survives its failure.
NEXT = "next.partial"
_SOURCES = "# sources "


@contextmanager
def claimed(target: str, overwrite: bool, dry_run: bool = False) -> Iterator[Folder]:
    """The folder, which no other run may write until the block ends. A dry run only looks."""
    fs, path = locate(absolute(target))
    if fs.isfile(path):
        raise LdtsaError(f"{redact(target)} is a file; expected a folder for the results.")
    names = [name for name in _MEMBERS if name not in _SIDECARS]
    with nullcontext() if dry_run else claim(target, [*names, NEXT]):
        if not dry_run and REPORT in _present(f"{absolute(target)}/{NEXT}"):
            _replace_by_next(absolute(target))  # its own run was stopped at this last step
        yield Folder(target, overwrite)


class Folder:
    """Decides where a run may write. `folder[name]` is the URL of one of its files."""

    def __init__(self, target: str, overwrite: bool) -> None:
        self.target = absolute(target)
        self.overwrite = overwrite
        present = _present(self.target)
        if RESULT in present:
            store.require_ours(f"{self.target}/{RESULT}")
        if present and not overwrite and (REPORT in present or RECIPE not in present):
            raise exists_error(self.target, f"already holds {listing(present)}")
        urls = [f"{self.target}/{name}" for name in present if name != RESULT]
        files.for_each(self.target, lambda url: require_free_file(url, overwrite=True), urls)
        self.staged = REPORT in present or bool(_present(f"{self.target}/{NEXT}"))
        self.place = f"{self.target}/{NEXT}" if self.staged else self.target

    def __getitem__(self, name: str) -> str:
        if name == RESULT and self.staged:
            return _staged_result(self.target)
        return f"{self.place}/{name}"

    def has(self, name: str) -> bool:
        fs, path = locate(self[name])
        return fs.exists(path)

    def check(self, recipe: str, run_id: str, inputs: Sequence[str], read: Sequence[str]) -> None:
        """Refuse to replace an input, or without `overwrite` the beginnings of another run.

        `read` are the rasters that the model and the map come from. A run whose rasters changed is another.
        """
        require_all_apart([f"{self.target}/{name}" for name in (*_MEMBERS, NEXT)], inputs)
        sources = Sources(read)
        begun = recipe_in(self.place)
        stamp = f"# run {run_id}\n"
        _, found, state = begun.removesuffix(stamp).rpartition(_SOURCES)
        self.resuming = bool(found) and begun.endswith(stamp) and not sources.have_changed(state)
        if begun and not self.resuming and not self.overwrite:
            raise exists_error(self.target, store.ANOTHER_JOB)
        if not self.resuming:
            state = sources.state() + "\n"
        self.recipe = recipe + _SOURCES + state + stamp

    def begin(self, afresh: bool) -> None:
        with claim(self[RECIPE]):  # fails if another run has taken over during the fit
            if afresh:
                store.remove(self[RESULT])
                _remove_files(self.place)
            write_text(self[RECIPE], self.recipe)

    def write_results(self, results: xr.Dataset) -> Counter[str]:
        """Write the tiles that the store lacks. Returns what was counted in all of them."""
        self._filling = Filling(results)
        self._filling.plan.require_fit()
        written = Store.at(self[RESULT])
        if not (
            written and written.complete and written.job == self._filling.job and written.has_its_chunks()
        ):
            written, counts = self._filling.run(self[RESULT], self.target, self.overwrite)
            written.finish(counts)
        Record(written.url).remove()
        self._written = written
        return Counter(written.counts)

    def export(self, visit: Visitor | None = None) -> list[Any]:
        """Write the GeoTIFFs of `write_results`. Returns what `visit` gave for each window with data."""
        data = self._filling.data
        targets = {name: self[file] for name, file in GEOTIFFS.items() if name in data}
        return write_geotiffs(self._written, data, targets, visit)

    def layer(self, name: str) -> xr.DataArray:
        """One of the exported results, read lazily. A staged store in a bucket cannot be read by its name."""
        return open_layer(self[GEOTIFFS[name]]).rename(name)

    def finish(self) -> None:
        """Move a finished run over the one that it replaces."""
        if self.staged:
            _replace_by_next(self.target)
            self.staged = False
            self.place = self.target


def _present(place: str) -> list[str]:
    found = files.entries(place) or ()
    return [name for name in _MEMBERS if name in found]


def _staged_result(target: str) -> str:
    """In a bucket it is staged as any store is, so that its chunks need no move."""
    return f"{target}/{NEXT}/{RESULT}" if is_local(target) else f"{target}/{RESULT}{store.STAGING}"


def _remove_files(place: str) -> None:
    """Remove a run's files but not its store, the report first, and leave all others."""
    files.delete(place, [name for name in reversed(_MEMBERS) if name != RESULT])


def _replace_by_next(target: str) -> None:
    """Wherever this stops, it can be called again. The folder never shows files of both runs as finished."""
    place = f"{target}/{NEXT}"
    waiting = _present(place)

    def move(name: str) -> None:
        files.rename(f"{place}/{name}", f"{target}/{name}")

    if RECIPE in waiting:
        _remove_files(target)
        move(RECIPE)
    result = Store.at(_staged_result(target))
    if result and result.complete:
        staging.put_in_place(result, f"{target}/{RESULT}")
    files.for_each(place, move, [name for name in waiting if name not in (RECIPE, RESULT, REPORT)])
    move(REPORT)
    if is_local(place):
        with suppress(OSError):  # the user's own files may be there
            os.rmdir(place)


def progress(target: str) -> tuple[int, int] | None:
    """Finished and total tiles of the unfinished run in a folder, or None if there is none."""
    for place, result in ((f"{target}/{NEXT}", _staged_result(target)), (target, f"{target}/{RESULT}")):
        present = _present(place)
        if RECIPE in present and REPORT not in present:
            tiles = (store.attributes(result) or {}).get("ldtsa_tiles", 0)
            return store.progress(result) or (tiles, tiles)
    return None


def recipe_in(place: str) -> str:
    """The recipe of the run in a folder, or nothing."""
    return (files.read_if_present(f"{absolute(place)}/{RECIPE}") or b"").decode(errors="replace")
