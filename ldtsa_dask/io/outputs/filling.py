"""Fill a store with lazy results tile by tile, taking up what an earlier run of the same job has left."""

from __future__ import annotations

import warnings
from collections import Counter
from functools import cached_property

import xarray as xr
from dask.base import tokenize
from fsspec import AbstractFileSystem

from ...parallel.lazy import rasters_of, urls_of
from ...parallel.scheduling import require_on_workers
from ...parallel.writing import TileWork
from ...scene.arrays import grid_of
from .dataset import prepared
from .foreign import zarr_stores
from .record import Record
from .sources import Sources
from .store import ANOTHER_JOB, FORMAT, Store, require_ours
from .targets import exists_error, require_visible


class Filling:
    """The job of writing some arrays. `job` is the same for any run that would give the same tiles."""

    def __init__(self, data: xr.DataArray | xr.Dataset) -> None:
        self.data = prepared(data)
        names = [str(name) for name in self.data]
        self.work = TileWork(dict(zip(names, rasters_of(*self.data.values()), strict=True)))
        self.plan = self.work.plan()

        #: Every file that the arrays are known to come from, a model's training data included.
        self.inputs: list[str] = []
        for array in [data] if isinstance(data, xr.DataArray) else data.values():
            self.inputs += urls_of(array)
        self.inputs = list(dict.fromkeys(self.inputs))

        identity = [(name, self.work.rasters[name].name, self.data[name].attrs) for name in names]
        grid = grid_of(self.data[names[0]])
        self.job = tokenize(identity, tuple(grid.transform), str(grid.crs), FORMAT)

    def run(self, place: str, target: str, overwrite: bool) -> tuple[Store, Counter[str]]:
        """Write the missing tiles of the store at `place`, and total the counts of all its tiles."""
        require_visible(self.work.sources)
        record = Record(place)
        store = self._resumable(record, target, overwrite)
        if store:
            record.resume()
            done = record.finished()
        else:
            state = self._sources.state(self.plan.tiles)
            store = Store.create(place, self.data, self.work.tiling, self.job, self.plan.tiles)
            record.begin(state)
            done = {}
        require_on_workers(record.require_current)
        totals = self.work.write(store.sink(record), done)
        for complaint, tiles in totals.complaints.most_common(1):
            warnings.warn(f"In {tiles} of {self.plan.tiles} tiles: {complaint}", stacklevel=4)
        return store, totals.counts

    @cached_property
    def _sources(self) -> Sources:
        """What the tiles are read from. A model's training data is left out where it can be told apart."""
        urls = list(self.work.sources or self.inputs)
        stores: dict[str, AbstractFileSystem | None] = {}
        for name, array in self.data.items():
            if not self.work.rasters[str(name)].urls:  # changed in xarray
                urls += urls_of(array)
            stores |= zarr_stores(array)
        return Sources([*urls, *stores], {url: fs for url, fs in stores.items() if fs})

    def _resumable(self, record: Record, target: str, overwrite: bool) -> Store | None:
        """The store that an earlier run of this job began. Any other store there is removed."""
        store = require_ours(record.store)
        if store is None:
            return None
        state = record.sources() if store.job == self.job and store.has_its_chunks() else None
        if state is not None:
            if not self._sources.have_changed(state):
                return store
            if not overwrite:
                raise exists_error(target, ANOTHER_JOB)
        store.remove()
        return None
