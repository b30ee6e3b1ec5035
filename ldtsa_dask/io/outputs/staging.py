"""Where a store is built while an older result must survive, and how it then takes that one's place."""

from __future__ import annotations

import copy
import os
from collections.abc import Collection

from ...errors import LdtsaError, redact
from ..storage import is_local
from . import files, store
from .claims import claim, resolved
from .record import Record
from .store import ANOTHER_JOB, STAGING, Store
from .targets import exists_error, require_free_file


def place_for_store(target: str, job: str, variables: Collection[str], overwrite: bool) -> str:
    """Where to build a job's store: at the target, or beside it while an old result must survive."""
    old = store.require_ours(target)
    if old is None or not old.complete:
        if old and old.job not in (job, "") and not overwrite:
            raise exists_error(target, ANOTHER_JOB)
        staged = Store.at(target + STAGING)
        # An overwrite that was stopped between the old store's going and the new one's coming.
        return staged.url if staged and staged.job == job else target
    if not overwrite:
        raise exists_error(target)
    if "scene" in old.members and "scene" not in variables:
        raise LdtsaError(
            f"{redact(target)} is an ingested scene, which results never replace. Choose another name."
        )
    store.require_ours(target + STAGING)
    return target + STAGING


def place_for_geotiff(target: str, job: str, overwrite: bool) -> str:
    """Where to build the store that a GeoTIFF is made from."""
    require_free_file(target, overwrite)
    begun = store.require_ours(target + STAGING)
    if begun and begun.job not in (job, "") and not overwrite:
        raise exists_error(target, ANOTHER_JOB)
    return target + STAGING


def put_in_place(new: Store, target: str) -> None:
    """Make a complete store the one at `target`. Whenever this stops, the old one or the new one is whole."""
    if new.url == target:
        Record(target).remove()
        return
    with claim(target) as held:
        old = store.require_ours(target)
        if not is_local(target):
            _switch_metadata(new, old, target)
            return
        with held.scratch() as scratch:
            _switch_folders(new.url, resolved(target), f"{scratch}/old")
        Record(target).remove()


def _switch_folders(new: str, target: str, aside: str) -> None:
    try:
        if os.path.exists(target):
            os.rename(target, aside)
        os.rename(new, target)
    except BaseException:
        if os.path.exists(aside) and not os.path.exists(target):
            os.rename(aside, target)
        raise


def _switch_metadata(new: Store, old: Store | None, target: str) -> None:
    """In a bucket the new chunks are already there. For plain xarray, one write of the root switches over."""
    if old and not old.complete:
        Record(target).remove()
    if old:
        # Readers that look at each array's own metadata must not see a mixture.
        old.save(ldtsa_status="incomplete", ldtsa_job=new.job)
    files.put_all(target, new.array_documents())
    final = Store(target, copy.deepcopy(new.root))
    del final.attrs["ldtsa_replaces"]
    final.save()
    new.remove()
