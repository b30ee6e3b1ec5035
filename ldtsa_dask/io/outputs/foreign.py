"""The inputs of arrays that other libraries opened, which show only in their Dask graphs."""

from __future__ import annotations

import os
import sys

import xarray as xr
from fsspec import AbstractFileSystem

from ...parallel.lazy import foreign_objects
from ..storage import absolute, is_web


def paths_named(array: xr.DataArray, name: str) -> set[str]:
    """The paths that end in `name`."""

    def is_wanted(value: object) -> bool:
        return isinstance(value, str | os.PathLike) and os.path.basename(value) == name

    return set(map(os.fspath, foreign_objects(array, is_wanted)))


def zarr_stores(array: xr.DataArray) -> dict[str, AbstractFileSystem | None]:
    """The URLs of zarr stores. One in a bucket comes with the file system that the user set up."""
    if "zarr" not in sys.modules:
        return {}
    from zarr.storage import FsspecStore, LocalStore

    stores: dict[str, AbstractFileSystem | None] = {}
    for store in foreign_objects(array, lambda value: isinstance(value, LocalStore | FsspecStore)):
        if isinstance(store, LocalStore):
            stores[absolute(store.root)] = None
        elif is_web(store.path):
            stores[store.path] = None
        else:
            # zarr's own is bound to zarr's event loop.
            options = store.fs.storage_options | {"asynchronous": False, "use_listings_cache": False}
            fs = getattr(store.fs, "sync_fs", None) or type(store.fs)(*store.fs.storage_args, **options)
            stores[absolute(fs.unstrip_protocol(store.path))] = fs
    return stores
