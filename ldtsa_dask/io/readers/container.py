"""Scenes in files of named arrays: zarr, netCDF, HDF5, MATLAB and NumPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import xarray as xr

from ...errors import LdtsaError, listing
from ...kernels import buffers
from ...scene.arrays import grid_of
from ...scene.axes import Variables, axes_of, choose
from ...scene.conform import (
    band_of_variable,
    declared_fills,
    other_attrs,
    renamed,
    working_bands,
    working_dtype,
)
from ...scene.georeference import PLACING
from ...scene.grid import Window
from ...scene.source import Source
from ...scene.spectral import WAVELENGTH
from .. import storage
from .common import file_token, natural
from .stack import stack

Key = tuple[slice, ...]


class StoredArray(Protocol):
    """An array in storage, which pickles as its address."""

    def blocks(self, roles: tuple[str, ...]) -> tuple[int, ...]:
        """What is best read as a unit along each axis, given what the axes mean."""

    def read(self, key: Key) -> np.ndarray:
        """The values within one slice for each axis. Slices have both bounds and no step."""


@dataclass(frozen=True)
class ChunkedArray:
    """A stored array that is decoded in `chunks`."""

    chunks: tuple[int, ...]

    def blocks(self, roles: tuple[str, ...]) -> tuple[int, ...]:
        return self.chunks


@dataclass(kw_only=True, eq=False)
class ArraySource(Source):
    """`roles` names each stored axis: "band", "y", "x", or "" for one of length one."""

    array: StoredArray
    roles: tuple[str, ...]
    #: Declared fill values. Any after the first are read as the first.
    fills: Sequence[Any] = ()

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        rows, cols = window.slices
        wanted = {"band": slice(*bands.indices(len(self.bands))[:2]), "y": rows, "x": cols, "": slice(0, 1)}
        key = tuple(wanted[role] for role in self.roles)
        values = storage.retried(self.urls[0], lambda: self.array.read(key))
        if len(self.fills) > 1:
            values = np.where(np.isin(values, self.fills[1:]), self.fills[0], values)
        if values.dtype != self.dtype or not values.flags.aligned:
            stored, values = values, buffers.empty(values.shape, self.dtype)
            np.copyto(values, stored, casting="unsafe")
        order = sorted(range(len(key)), key=lambda axis: ("", "band", "y", "x").index(self.roles[axis]))
        return values.transpose(order).reshape(-1, *window.shape)


def array_source(array: StoredArray, roles: Sequence[str], **description: Any) -> ArraySource:
    """A source whose blocks are the array's chunks."""
    chunks, depth = dict(zip(roles, array.blocks(tuple(roles)), strict=True)), len(description["bands"])
    return ArraySource(
        array=array,
        roles=tuple(roles),
        block=(chunks["y"], chunks["x"]),
        band_block=chunks["band"] if chunks.get("band", depth) < depth else None,
        **description,
    )


def outline(
    shape: Sequence[int], dtype: Any, dims: Sequence[str | None] | None = None, attrs: Any = None
) -> xr.Variable:
    """A variable's shape, dtype and attributes without its values. Unnamed axes are dim_0, dim_1, ..."""
    if not dims or len(set(dims)) < len(shape):
        dims = [None] * len(shape)
    names = [dim or f"dim_{axis}" for axis, dim in enumerate(dims)]
    return xr.Variable(names, np.broadcast_to(np.zeros((), dtype), shape), attrs)


def matlab_dims(shape: Sequence[int]) -> tuple[str, ...]:
    """MATLAB's order of axes. A matrix may be a table, so it is no band unless it is asked for."""
    roles = ["y", "x", "band"] if sum(size > 1 for size in shape) == 3 else []
    return tuple(roles.pop(0) if roles and size > 1 else f"dim_{n}" for n, size in enumerate(shape))


def plain(value: Any) -> Any:
    """An attribute as xarray shows it: text for bytes, and a number for an array of one."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@dataclass
class Container:
    """An open file of named arrays. Names within groups are paths."""

    url: str
    variables: Mapping[str, xr.Variable]
    #: The values of a small variable.
    load: Callable[[str], np.ndarray]
    #: A large variable's address.
    address: Callable[[str], StoredArray]
    attrs: dict[str, Any] = field(default_factory=dict)
    #: What tells a variable's contents from an earlier version, if the file's signature does not.
    version: Callable[[str], object] | None = None

    def source(self, variable: Variables, layer: bool) -> Source:
        """The scene or layer that `variable` names, or the only one there is."""
        ordered = {name: self.variables[name] for name in sorted(self.variables, key=natural)}
        names = choose(ordered, variable, layer)
        parts = [self.part(name, alone=len(names) == 1) for name in names]
        if len(parts) == 1:
            return parts[0]
        if any(part.grid != parts[0].grid for part in parts):
            raise LdtsaError(
                f"Variables {listing(names)} lie on different grids. Choose some with variable=."
            )
        return stack(parts, [name.rpartition("/")[2] for name in names])

    def part(self, name: str, alone: bool = True) -> ArraySource:
        """One variable as a source."""
        array = self._described(name)
        axes = axes_of(array)
        scene = renamed(array, axes)
        grid, bands = grid_of(scene), working_bands(scene) if alone else band_of_variable(scene, name)
        roles = {dim: role for role, dim in axes._asdict().items()}
        files, version = ([], self.version(name)) if self.version else ([self.url], None)
        return array_source(
            self.address(name),
            [roles.get(dim, "") for dim in array.dims],
            grid=grid,
            bands=bands,
            dtype=working_dtype(array.dtype, array.attrs),
            fills=declared_fills(array.attrs, array.dtype),
            urls=(self.url,),
            token=file_token(files, grid, bands, self.url, name, version),
            attrs=other_attrs(array.attrs),
        )

    def _described(self, name: str) -> xr.DataArray:
        """A variable's outline with its coordinates, of which those in the nearest group win."""
        variable, coords = self.variables[name], {}
        mapping = str(variable.attrs.get("grid_mapping", "spatial_ref"))
        group = name.rpartition("/")[0]
        for path in sorted(self.variables, key=lambda path: path.rpartition("/")[0] == group):
            other, short = self.variables[path], path.rpartition("/")[2]
            along = [
                dim for dim, size in variable.sizes.items() if size == other.size == max(other.shape or [0])
            ]
            if short in (mapping, "crs") and other.size == 1:
                coords[short] = xr.Variable((), 0, other.attrs)
            elif not along or path == name:
                continue
            elif other.dims[0] in along and other.ndim == 1 and not str(other.dims[0]).startswith("dim_"):
                coords[short] = xr.Variable(other.dims, self.load(path), other.attrs)
            elif WAVELENGTH.fullmatch(short):
                spectral = [dim for dim in along if dim not in ("y", "x")]
                if len(spectral) == 1:
                    coords["wavelength"] = xr.Variable(spectral, self.load(path).ravel(), other.attrs)
        placing = {key: value for key, value in self.attrs.items() if key in PLACING}
        return xr.DataArray(variable, coords=coords, attrs=placing | variable.attrs)
