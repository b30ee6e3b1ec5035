"""HDF5 and netCDF 4: CF cubes and MATLAB v7.3. What a sensor's own layout means is left to `products`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import xarray as xr

from ...errors import LdtsaError
from ...kernels import buffers
from ...scene.axes import Variables
from ...scene.source import Source
from .. import storage
from ..products.hdf5 import open_hdf5_product
from .arrays import ChunkedArray, Key, StoredArray
from .assembly import shape_of
from .container import Container, Contents, matlab_dims, outline, plain
from .hdf5_chunks import is_deflated, read_deflated, stored_spans
from .raw import RawArray

_BOOKKEEPING = ("CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST", "_Netcdf4", "_NCProperties", "MATLAB_")


@dataclass(frozen=True)
class Hdf5Array(ChunkedArray):
    """A dataset that only the HDF5 library can find its way through."""

    file: str | storage.Pinned
    name: str
    dtype: np.dtype

    def read(self, key: Key) -> np.ndarray:
        with _opened(self.file) as file:
            dataset = file[self.name]
            if isinstance(self.file, storage.Pinned) and dataset.chunks:
                # The library would ask for one chunk after another, and hold its lock while it waits.
                storage.PagedFile(self.file).load(stored_spans(dataset, key))
            if is_deflated(dataset):
                return read_deflated(dataset, key)
            out = buffers.empty(shape_of(key), self.dtype)
            dataset.read_direct(out, key)
            return out


def _pinned(url: str) -> str | storage.Pinned:
    return storage.pin(url) if storage.is_remote(url) else url


@contextmanager
def _opened(source: str | storage.Pinned) -> Iterator[h5py.File]:
    if isinstance(source, str) and storage.is_local(source):
        # Cluster file systems often cannot lock, and nothing here writes.
        with h5py.File(source, "r", locking="best-effort") as file:
            yield file
        return
    stream = (
        storage.open_binary(source) if isinstance(source, str) else storage.PagedFile(source, ahead=False)
    )
    with stream, storage.collector_paused(), h5py.File(stream, "r") as file:
        yield file


def open_hdf5(url: str, variable: Variables = None, layer: bool = False) -> list[Source]:
    """A scene or layer of any HDF5 file, for each of its dates."""
    with _opened(_pinned(url)) as file:
        datasets: dict[str, h5py.Dataset] = {}

        def note(name: str, item: Any) -> None:
            if _is_variable(name, item):
                datasets[name] = item

        def load(name: str) -> np.ndarray:
            return np.asarray(datasets[name][()])

        file.visititems(note)
        variables = {name: _outline(dataset) for name, dataset in datasets.items()}
        container = Container(url, variables, load, lambda name: _address(url, datasets[name]), _attrs(file))
        container.contents = lambda name: _contents(url, datasets[name])
        product = open_hdf5_product(file, container, variable, layer)
        return container.dates(variable, layer) if product is None else [product]


def _is_variable(name: str, item: Any) -> bool:
    if not isinstance(item, h5py.Dataset) or item.shape is None:
        return False
    # netCDF stores a dimension without coordinates as a dataset, and MATLAB its cells under #refs#.
    if name.startswith("#") or "not a netCDF variable" in str(plain(item.attrs.get("NAME", ""))):
        return False
    return plain(item.attrs.get("MATLAB_class")) != "char"


def _outline(dataset: h5py.Dataset) -> xr.Variable:
    dims = [dim[0].name.rpartition("/")[2] if len(dim) else dim.label for dim in dataset.dims]
    if dataset.is_scale and dataset.ndim == 1:
        dims = [dataset.name.rpartition("/")[2]]
    if "MATLAB_class" in dataset.attrs:
        # MATLAB's arrays are column-major, so HDF5 shows rows, columns and bands in reverse.
        return outline(dataset.shape, dataset.dtype, matlab_dims(dataset.shape[::-1])[::-1])
    return outline(dataset.shape, dataset.dtype, dims, _attrs(dataset))


def _address(url: str, dataset: h5py.Dataset) -> StoredArray:
    offset = dataset.id.get_offset()
    if offset is not None and dataset.dtype.kind != "b":
        return RawArray.at(url, offset, dataset.shape, dataset.dtype)
    chunks = dataset.chunks or (1,) * dataset.ndim
    return Hdf5Array(chunks, _pinned(url), dataset.name, dataset.dtype.newbyteorder("="))


def _contents(url: str, dataset: h5py.Dataset) -> Contents:
    """A virtual dataset's values lie in other files, and the library reads a missing one as fill."""
    names = [source.file_name for source in dataset.virtual_sources()] if dataset.is_virtual else []
    # "." is the file itself, and "%b" stands for any number of files.
    names = [name for name in dict.fromkeys(names) if name != "." and "%b" not in name]
    if names and not storage.is_local(url):
        raise LdtsaError(
            "It is a virtual dataset, which is read only on disk. Copy it with its source files."
        )
    files = []
    for name in names:
        # Where the library looks, in its order.
        places = [name] if os.path.isabs(name) else []
        relative = os.path.basename(name) if os.path.isabs(name) else name
        places += [storage.beside(url, relative), relative]
        found = next(filter(os.path.isfile, places), None)
        if found is None:
            raise LdtsaError(f"Its values lie in {name}, which is missing. Put that beside it.")
        files.append(storage.absolute(found))
    return Contents([storage.signature(file) for file in (url, *files)], files=tuple(files))


def _attrs(item: h5py.HLObject) -> dict[str, Any]:
    return {name: plain(item.attrs[name]) for name in item.attrs if not name.startswith(_BOOKKEEPING)}
