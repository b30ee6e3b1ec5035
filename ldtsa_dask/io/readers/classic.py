"""The formats that NumPy and SciPy parse: .npy, .npz, MATLAB v5 and netCDF 3."""

from __future__ import annotations

import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any

import numpy as np

from ...scene.axes import Variables
from ...scene.source import Source
from .. import storage
from .arrays import ChunkedArray, Key, StoredArray
from .container import Container, matlab_dims, outline, plain
from .raw import RawArray

Loader = Callable[[str, str], np.ndarray]
_MATLAB_TYPES = {"double": "f8", "single": "f4", "logical": "u1"}
_loading = threading.Lock()


@dataclass(frozen=True)
class WholeArray(ChunkedArray):
    """An array that can only be read whole. Each process keeps the last two, such as a cube and labels."""

    load: Loader
    url: str
    name: str
    signature: str

    def read(self, key: Key) -> np.ndarray:
        with _loading:
            return _loaded(self)[key].copy(order="K")


@lru_cache(2)
def _loaded(array: WholeArray) -> np.ndarray:
    return array.load(array.url, array.name)


def _whole(url: str, variables: dict[str, Any], load: Loader) -> Container:
    def address(name: str) -> StoredArray:
        return WholeArray((1,) * variables[name].ndim, load, url, name, storage.signature(url))

    return Container(url, variables, lambda name: load(url, name), address)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    if npy.read_magic(file) == (1, 0):
        return npy.read_array_header_1_0(file)
    return npy.read_array_header_2_0(file)


def open_npy(url: str) -> Source:
    """One array, in C or Fortran order."""
    with storage.open_binary(url) as file:
        shape, fortran, dtype = _npy_header(file)
        array = RawArray.at(url, file.tell(), shape[::-1] if fortran else shape, dtype)
    if not dtype.hasobject:
        array.check(storage.details(url)["size"])
    address = Transposed(array) if fortran else array
    return Container(url, {"": outline(shape, dtype)}, np.asarray, lambda name: address).part("")


@dataclass(frozen=True)
class Transposed:
    """A column-major array, which is stored as its transpose."""

    stored: RawArray

    def blocks(self, roles: tuple[str, ...]) -> tuple[int, ...]:
        return (1,) * len(roles)

    def read(self, key: Key) -> np.ndarray:
        return self.stored.read(key[::-1]).T


def open_npz(url: str, variable: Variables = None, layer: bool = False) -> Source:
    """One of several arrays in an archive."""
    variables = {}
    with storage.open_binary(url) as file, zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                shape, _, dtype = _npy_header(member)
            variables[name.removesuffix(".npy")] = outline(shape, dtype)
    return _whole(url, variables, _load_npz).source(variable, layer)


def _load_npz(url: str, name: str) -> np.ndarray:
    with storage.open_binary(url) as file, np.load(file) as archive:
        return archive[name]


def open_matlab(url: str, variable: Variables = None, layer: bool = False) -> Source:
    """A variable of a MATLAB v5 to v7 file, as rows, columns and bands."""
    from scipy.io import whosmat

    with storage.open_binary(url) as file:
        listed = whosmat(file)
    variables = {}
    for name, shape, kind in listed:
        dtype = kind if "int" in kind else _MATLAB_TYPES.get(kind, object)
        variables[name] = outline(shape, dtype, matlab_dims(shape))
    return _whole(url, variables, _load_matlab).source(variable, layer)


def _load_matlab(url: str, name: str) -> np.ndarray:
    from scipy.io import loadmat

    with storage.open_binary(url) as file:
        values = loadmat(file, variable_names=[name])[name]
    if values.dtype.kind == "c":
        raise OSError(f"variable {name} is complex; expected real numbers")
    return values


@dataclass(frozen=True)
class Netcdf3Array(ChunkedArray):
    """A variable of a local file, which SciPy maps."""

    url: str
    name: str

    def read(self, key: Key) -> np.ndarray:
        return _load_netcdf3(self.url, self.name, key)


@contextmanager
def _netcdf3(url: str) -> Iterator[Any]:
    from scipy.io import netcdf_file

    with storage.open_binary(url) as stream, netcdf_file(stream, mmap=storage.is_local(url)) as file:
        yield file


def _load_netcdf3(url: str, name: str, key: Any = ...) -> np.ndarray:
    with _netcdf3(url) as file:
        # A copy, since SciPy cannot close a file while a view of it lives.
        return file.variables[name].data[key].astype(file.variables[name].data.dtype.newbyteorder("="))


def open_netcdf3(url: str, variable: Variables = None, layer: bool = False) -> list[Source]:
    """A scene or layer of a classic netCDF file, for each of its dates."""

    def attrs(item: Any) -> dict[str, Any]:
        return {name: plain(value) for name, value in item._attributes.items()}

    with _netcdf3(url) as file:
        variables = {
            name: outline(found.data.shape, found.data.dtype, found.dimensions, attrs(found))
            for name, found in file.variables.items()
        }
        container = _whole(url, variables, _load_netcdf3)
        container.attrs = attrs(file)
    if storage.is_local(url):
        container.address = lambda name: Netcdf3Array((1,) * variables[name].ndim, url, name)
    return container.dates(variable, layer)
