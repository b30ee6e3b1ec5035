"""Rasters as Dask arrays, and Dask arrays as rasters."""

from __future__ import annotations

import io
import os
import pickle
from collections.abc import Collection, Iterator, Set
from contextlib import suppress
from functools import cached_property
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer
from dask.task_spec import Task
from dask.typing import Key

from ..scene.arrays import scene_array
from ..scene.source import Source
from . import plan
from .graph import Graph
from .rasters import Foreign, InMemory, Peers, Raster, Stored


class _TileLayer(Layer):
    """Plans tasks only for the tiles that are asked for, so that a million tiles cost nothing to open."""

    has_legacy_tasks = False

    def __init__(self, name: str, raster: Raster, flat: bool) -> None:
        super().__init__()
        self.name, self.raster, self.flat = name, raster, flat

    def __reduce__(self) -> tuple:
        return _TileLayer, (self.name, self.raster, self.flat)

    def _plan(self, keys: Collection[Any]) -> dict[Key, Any]:
        graph = Graph(inline=False)
        whole = len(keys) == len(self.raster.tiling)
        for key in keys:
            node = self.raster.lazy(graph, key[-2:], whole)
            graph.batch.tasks[key] = Task(key, _finish, node, self.flat)
        return graph.batch.tasks

    @cached_property
    def _tasks(self) -> dict[Key, Any]:
        return self._plan(self.get_output_keys())

    def get_output_keys(self) -> Set[Key]:
        lead = (self.name,) if self.flat else (self.name, 0)
        return {(*lead, *tile) for tile in self.raster.tiling}

    def cull(self, keys: set[Key], all_hlg_keys: Collection[Key]) -> tuple[Layer, dict[Key, set[Key]]]:
        tasks = self._plan([key for key in keys if isinstance(key, tuple) and key[0] == self.name])
        needs = {key: set(task.dependencies) - tasks.keys() for key, task in tasks.items()}
        return MaterializedLayer(tasks, annotations=self.annotations), needs

    def is_materialized(self) -> bool:
        return False

    def __getitem__(self, key: Key) -> Any:
        return self._tasks[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self.raster.tiling) if "_tasks" not in self.__dict__ else len(self._tasks)


def _finish(block: np.ndarray, flat: bool) -> np.ndarray:
    return block[0] if flat else block


def lazy_array(raster: Raster, flat: bool = False) -> da.Array:
    """The raster as a Dask array of (depth, y, x), or of (y, x) if `flat`."""
    name = f"{raster.name}-{2 if flat else 3}d"
    layer = _TileLayer(name, raster, flat)
    graph = HighLevelGraph.from_collections(name, layer, dependencies=raster.arrays)
    chunks = raster.tiling.chunks if flat else ((raster.depth,), *raster.tiling.chunks)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), raster.dtype))


def lazy_scene(source: Source, size: tuple[int, int] | None = None) -> xr.DataArray:
    """A reader's scene as a lazy (band, y, x) array, in tiles of `size` or of a size that suits it."""
    return scene_array(lazy_array(Stored(source, size)), source.grid, source.bands, source.attrs)


def rasters_of(*arrays: xr.DataArray) -> list[Raster]:
    """The raster behind each (y, x) or (depth, y, x) array, computing nothing."""
    # xarray's own lazily indexed files become Dask arrays, so that they are not loaded whole.
    datas = [
        (array if array.chunks or array.variable._in_memory else _chunked(array)).data for array in arrays
    ]
    peers = Peers(*(data for data in datas if isinstance(data, da.Array) and not _own(data)))

    def raster(data: Any) -> Raster:
        if not isinstance(data, da.Array):
            return InMemory(np.asarray(data))
        return _own(data) or Foreign(data, peers)

    return [raster(data) for data in datas]


def _own(array: da.Array) -> Raster | None:
    """The raster of an array from `lazy_array`. Any operation since then puts another layer on top."""
    layer = array.dask.layers.get(array.name)
    return layer.raster if isinstance(layer, _TileLayer) else None


def _chunked(array: xr.DataArray) -> xr.DataArray:
    *lead, y, x = array.dims
    stored = array.encoding.get("preferred_chunks", {})
    pixels = plan.tile_pixels(array.nbytes // (array.sizes[y] * array.sizes[x]))
    size = plan.tiling_for(
        (array.sizes[y], array.sizes[x]), (stored.get(y, 1), stored.get(x, 1)), pixels
    ).size
    return array.chunk({**dict.fromkeys(lead, -1), y: size[0], x: size[1]})


def raster_of(array: xr.DataArray) -> Raster:
    return rasters_of(array)[0]


def urls_of(array: xr.DataArray) -> tuple[str, ...]:
    """The files that an array is known to be computed from, through any operations since."""
    layers = array.data.dask.layers.values() if array.chunks else ()
    urls = [url for layer in layers if isinstance(layer, _TileLayer) for url in layer.raster.urls]
    return (*urls, array.encoding["source"]) if array.encoding.get("source") else tuple(urls)


def mentions(array: xr.DataArray, name: str) -> set[str]:
    """Paths ending in `name` anywhere in an array's graph, which is how other libraries' inputs show."""
    found = set()

    class Finder(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            if isinstance(value, str | os.PathLike) and os.path.basename(value) == name:
                found.add(os.fspath(value))
            return 0 if isinstance(value, np.ndarray) else None

    for layer in array.data.dask.layers.values() if array.chunks else ():
        with suppress(TypeError, pickle.PicklingError):  # graphs for threads need not pickle
            Finder(io.BytesIO()).dump(layer)
    return found
