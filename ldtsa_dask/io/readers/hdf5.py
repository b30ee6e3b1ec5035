"""HDF5 and netCDF 4: CF cubes, NEON reflectance, EMIT swaths and MATLAB v7.3."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np
import xarray as xr
from rasterio.crs import CRS

from ...errors import LdtsaError
from ...kernels import buffers
from ...scene.axes import Variables, choose
from ...scene.source import Source
from .. import storage
from .assembly import shape_of
from .container import ChunkedArray, Container, Key, StoredArray, matlab_dims, outline, plain
from .emit import on_map_grid
from .envi import grid_from
from .hdf5_chunks import is_deflated, read_deflated
from .raw import RawArray

_BOOKKEEPING = ("CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST", "_Netcdf4", "_NCProperties", "MATLAB_")
_NEON_CUBE = "Reflectance/Reflectance_Data"


@dataclass(frozen=True)
class Hdf5Array(ChunkedArray):
    """A dataset that only the HDF5 library can find its way through."""

    url: str
    name: str
    dtype: np.dtype

    def read(self, key: Key) -> np.ndarray:
        with _opened(self.url) as file:
            dataset = file[self.name]
            if is_deflated(dataset):
                return read_deflated(dataset, key)
            out = buffers.empty(shape_of(key), self.dtype)
            dataset.read_direct(out, key)
            return out


@contextmanager
def _opened(url: str) -> Iterator[h5py.File]:
    if storage.is_local(url):
        # Cluster file systems often cannot lock, and nothing here writes.
        with h5py.File(url, "r", locking="best-effort") as file:
            yield file
    else:
        with storage.open_binary(url) as stream, h5py.File(stream, "r") as file:
            yield file


def open_hdf5(url: str, variable: Variables = None, layer: bool = False) -> Source:
    """A scene or layer of any HDF5 file."""
    with _opened(url) as file:
        datasets: dict[str, h5py.Dataset] = {}

        def note(name: str, item: Any) -> None:
            # netCDF stores a dimension without coordinates as a dataset, and MATLAB its cells under #refs#.
            if isinstance(item, h5py.Dataset) and item.shape is not None and not name.startswith("#"):
                stated = plain(item.attrs.get("NAME", "")), plain(item.attrs.get("MATLAB_class"))
                if "not a netCDF variable" not in str(stated[0]) and stated[1] != "char":
                    datasets[name] = item

        def load(name: str) -> np.ndarray:
            return np.asarray(datasets[name][()])

        file.visititems(note)
        variables = {name: _outline(dataset) for name, dataset in datasets.items()}
        container = Container(url, variables, load, lambda name: _address(url, datasets[name]), _attrs(file))
        if "location/glt_x" in variables and "geotransform" in container.attrs:
            return on_map_grid(container, variable, layer)
        cubes = {name: found for name, found in variables.items() if name.endswith(_NEON_CUBE)}
        if cubes and not layer and (variable is None or any(name.endswith(str(variable)) for name in cubes)):
            return _neon(container, choose(cubes, variable)[0])
        return container.source(variable, layer)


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
        return RawArray(url, offset, dataset.shape, dataset.dtype)
    chunks = dataset.chunks or (1,) * dataset.ndim
    return Hdf5Array(chunks, url, dataset.name, dataset.dtype.newbyteorder("="))


def _attrs(item: h5py.HLObject) -> dict[str, Any]:
    return {name: plain(item.attrs[name]) for name in item.attrs if not name.startswith(_BOOKKEEPING)}


def _neon(container: Container, name: str) -> Source:
    """NEON keeps its grid in text datasets, and its scale is a divisor."""
    cube, metadata = container.variables[name], name.replace(_NEON_CUBE, "Reflectance/Metadata/")

    def stated(path: str) -> Any:
        if metadata + path not in container.variables:
            raise LdtsaError(f"It has NEON's layout but lacks {metadata + path}.")
        return plain(container.load(metadata + path))

    attrs = {
        "_FillValue": cube.attrs.get("Data_Ignore_Value"),
        "reflectance_scale_factor": cube.attrs.get("Scale_Factor"),
        "wavelength": stated("Spectral_Data/Wavelength"),
    }
    named = replace(container, variables={name: outline(cube.shape, cube.dtype, ("y", "x", "band"), attrs)})
    source = named.part(name)
    grid = grid_from({"map info": stated("Coordinate_System/Map_Info")}, *source.grid.shape)
    return replace(source, grid=replace(grid, crs=CRS.from_epsg(int(stated("Coordinate_System/EPSG Code")))))
