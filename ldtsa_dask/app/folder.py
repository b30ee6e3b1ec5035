"""The folder that `classify` fills: several files that must belong to one run."""

from __future__ import annotations

from contextlib import suppress

from ..errors import LdtsaError, listing, redact
from ..io.outputs import store
from ..io.outputs.targets import exists_error, require_apart, require_free_file, write_text
from ..io.storage import absolute, locate

RECIPE, MODEL, RESULT, MAP, PAGE, REPORT = (
    "recipe.yaml",
    "model.npz",
    "result.zarr",
    "classes.tif",
    "report.html",
    "report.json",
)
#: In the order of writing. The recipe says whose run the folder holds, and the report that it is finished.
_MEMBERS = (RECIPE, MODEL, RESULT, MAP, f"{MAP}.aux.xml", PAGE, REPORT)
#: A run that is to replace a finished one is made here, so that the old one survives its failure.
NEXT = "next.partial"


class Folder:
    """Decides where a run may write. `folder[name]` is the URL of one of its files."""

    def __init__(self, target: str, overwrite: bool) -> None:
        self.target, self.overwrite = absolute(target), overwrite
        self.fs, path = locate(self.target)
        if self.fs.isfile(path):
            raise LdtsaError(f"{redact(target)} is a file; expected a folder for the results.")
        store.require_ours(f"{self.target}/{RESULT}")
        present = self._present(self.target)
        if present and not overwrite and (REPORT in present or RECIPE not in present):
            raise exists_error(self.target, f"already holds {listing(present)}")
        for name in present:
            if name != RESULT:
                require_free_file(f"{self.target}/{name}", overwrite=True)
        staged = REPORT in present or bool(self._present(f"{self.target}/{NEXT}"))
        self.place = f"{self.target}/{NEXT}" if staged else self.target

    def __getitem__(self, name: str) -> str:
        return f"{self.place}/{name}"

    def has(self, name: str) -> bool:
        return self.fs.exists(_path(self[name]))

    def _present(self, place: str) -> list[str]:
        return [name for name in _MEMBERS if self.fs.exists(_path(f"{place}/{name}"))]

    def check(self, recipe: str, run_id: str, inputs: list[str]) -> None:
        """Refuse to replace an input, or without `overwrite` the beginnings of another run."""
        for name in _MEMBERS:
            require_apart(f"{self.target}/{name}", inputs)
        stamp = f"# run {run_id}\n"
        self.recipe = recipe + stamp
        self.resuming = recipe_in(self.place).endswith(stamp)
        if self.has(RECIPE) and not self.resuming and not self.overwrite:
            raise exists_error(self.target, store.ANOTHER_JOB)

    def begin(self, afresh: bool) -> None:
        if afresh:
            self._clear(self.place)
        write_text(self[RECIPE], self.recipe)

    def _clear(self, place: str) -> None:
        """Remove a run's files, and leave all others."""
        for name in reversed(_MEMBERS):
            if name == RESULT:
                store.remove(f"{place}/{name}")
            else:
                with suppress(FileNotFoundError):
                    self.fs.rm_file(_path(f"{place}/{name}"))
        store.remove(f"{place}/{MAP}{store.STAGING}")

    def finish(self) -> None:
        """Move a finished run over the one that it replaces."""
        if self.place == self.target:
            return
        self._clear(self.target)
        for name in self._present(self.place):
            if name == RESULT:
                store.move(self[name], f"{self.target}/{name}")
            else:
                self.fs.mv(_path(self[name]), _path(f"{self.target}/{name}"))
        with suppress(OSError):  # object stores have no folder to remove
            self.fs.rmdir(_path(self.place))
        self.place = self.target


def recipe_in(place: str) -> str:
    """The recipe of the run in a folder, or nothing."""
    fs, path = locate(f"{absolute(place)}/{RECIPE}")
    return fs.read_text(path, encoding="utf-8", errors="replace") if fs.isfile(path) else ""


def _path(url: str) -> str:
    return locate(url)[1]
