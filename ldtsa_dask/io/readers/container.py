"""Scenes in files of named arrays: zarr, netCDF, HDF5, MATLAB and NumPy."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from ...errors import LdtsaError, listing
from ...scene.arrays import grid_of
from ...scene.axes import Variables, axes_of, choose, time_axis
from ...scene.conform import (
    band_of_variable,
    declared_fills,
    other_attrs,
    renamed,
    working_bands,
    working_dtype,
)
from ...scene.georeference import inherited, mapping_paths
from ...scene.source import Source
from ...scene.spectral import WAVELENGTH
from .. import storage
from .arrays import ArraySource, StoredArray, array_source
from .common import file_token, natural
from .sparse import StoredBlocks, stored_blocks
from .stack import stack
from .times import coordinate_times, tagged_time

__all__ = ["Container", "Contents", "array_source", "matlab_dims", "only_date", "outline", "plain"]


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
    dims = [f"dim_{axis}" for axis in range(len(shape))]
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    if len(long_axes) == 3:
        for axis, role in zip(long_axes, ("y", "x", "band"), strict=True):
            dims[axis] = role
    return tuple(dims)


def plain(value: Any) -> Any:
    """An attribute as xarray shows it: text for bytes, and a number for an array of one."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def only_date(dates: Sequence[Source]) -> Source:
    """The one source of a file that must not have several dates."""
    if len(dates) > 1:
        raise LdtsaError(
            f"It has {len(dates)} steps along time; expected one date. Give a scene time='median', 'stack' "
            "or a frequency such as '1MS', and save one date of anything else."
        )
    return dates[0]


@dataclass(frozen=True, eq=False)
class Contents:
    """What a format of many files knows of one variable's.

    Attributes
    ----------
    version : changes when its values do.
    present : whether each piece of `unit` values was written. The others read as `absent`.
    files : other files that hold its values.
    """

    version: object
    present: np.ndarray | None = None
    unit: tuple[int, ...] = ()
    absent: float = 0.0
    files: tuple[str, ...] = ()

    def stored(self, roles: Sequence[str], step: int) -> StoredBlocks | None:
        """The blocks of rows and columns that one date has in any band."""
        if self.present is None:
            return None
        present = self.present
        if "time" in roles:
            time = roles.index("time")
            present = present.take([step // self.unit[time]], axis=time)
        y = roles.index("y")
        x = roles.index("x")
        present = np.moveaxis(present, (y, x), (0, 1))
        flat = present.reshape(*present.shape[:2], -1).max(axis=2)
        return stored_blocks(flat, (self.unit[y], self.unit[x]), self.absent)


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
    #: What a variable holds, where the signature of one file does not tell.
    contents: Callable[[str], Contents] | None = None

    def source(self, variable: Variables, layer: bool) -> Source:
        """The scene or layer of one date that `variable` names, or the only one there is."""
        return only_date(self.dates(variable, layer))

    def dates(self, variable: Variables, layer: bool) -> list[Source]:
        """The same for each step along time."""
        ordered = {name: self.variables[name] for name in sorted(self.variables, key=natural)}
        names = choose(ordered, variable, layer)
        if len(names) == 1:
            return list(self._steps(names[0], alone=True))
        series = [self._steps(name, alone=False) for name in names]
        if any(steps[0].grid != series[0][0].grid for steps in series):
            raise LdtsaError(
                f"Variables {listing(names)} lie on different grids. Choose some with variable=."
            )
        calendars = {tuple(step.time for step in steps) for steps in series if len(steps) > 1}
        if len(calendars) > 1:
            raise LdtsaError(f"Variables {listing(names)} have different dates. Choose some with variable=.")
        labels = [name.rpartition("/")[2] for name in names]
        dates: list[Source] = []
        longest: list[ArraySource] = max(series, key=len)
        for n, dated in enumerate(longest):
            # A variable without dates, such as elevation, is a band of every date.
            parts = [steps[n] if len(steps) > 1 else steps[0] for steps in series]
            dates.append(replace(stack(parts, labels), time=dated.time))
        return dates

    def part(self, name: str, alone: bool = True) -> Source:
        """One variable of one date as a source."""
        return only_date(self._steps(name, alone))

    def _steps(self, name: str, alone: bool) -> list[ArraySource]:
        array = self._described(name)
        along = time_axis(array)
        times = self._times(name, array, along)
        if not times:
            raise LdtsaError(f"Variable {name} has no steps along {along!r}.")
        first = array if along is None else array.isel({along: 0}, drop=True)
        axes = axes_of(first)
        scene = renamed(first, axes)
        grid = grid_of(scene)
        bands = working_bands(scene) if alone else band_of_variable(scene, name)
        role_of = {along: "time"} | {dim: role for role, dim in axes._asdict().items()}
        roles = [role_of.get(dim, "") for dim in array.dims]
        contents = self.contents(name) if self.contents else Contents(storage.signature(self.url))
        source = array_source(
            self.address(name),
            roles,
            grid=grid,
            bands=bands,
            dtype=working_dtype(array.dtype, array.attrs),
            fills=declared_fills(array.attrs, array.dtype),
            urls=(self.url, *contents.files),
            token=file_token([], grid, bands, self.url, name, contents.version),
            attrs=other_attrs(array.attrs),
        )
        return [
            replace(
                source,
                time=time,
                step=step,
                run=_run(source, step, len(times)),
                stored=contents.stored(roles, step),
                token=storage.token(source.token, step, str(time)),
            )
            for step, time in enumerate(times)
        ]

    def _times(self, name: str, array: xr.DataArray, along: Hashable | None) -> list[np.datetime64 | None]:
        """Each step's date: from the time axis, else a scalar coordinate, else attributes."""
        if along is not None and along in array.coords:
            return coordinate_times(array[along].variable)
        if along is not None and array.sizes[along] != 1:
            return [None] * array.sizes[along]
        scalar = posixpath.join(posixpath.dirname(name), "time")
        if scalar in self.variables and self.variables[scalar].size == 1:
            return coordinate_times(
                xr.Variable("time", np.ravel(self.load(scalar)), self.variables[scalar].attrs)
            )
        return [tagged_time(self.attrs | array.attrs)]

    def _described(self, name: str) -> xr.DataArray:
        """A variable's outline with its coordinates, of which those in the nearest group win."""
        variable = self.variables[name]
        attrs = inherited(self.attrs, variable.attrs)
        group = posixpath.dirname(name)
        mappings = mapping_paths(attrs.get("grid_mapping", "spatial_ref"))
        mapping_names = {"crs", *map(posixpath.basename, mappings)}
        exact = {posixpath.normpath(posixpath.join("/", group, path)).lstrip("/") for path in mappings}
        coords = {}
        for path in sorted(
            self.variables, key=lambda path: (path in exact, posixpath.dirname(path) == group)
        ):
            other = self.variables[path]
            short = posixpath.basename(path)
            is_vector = other.size == max(other.shape, default=0)
            along = [dim for dim, size in variable.sizes.items() if is_vector and size == other.size]
            if short in mapping_names and other.size == 1:
                coords[short] = xr.Variable((), 0, other.attrs)
            elif not along or path == name:
                continue
            elif other.dims[0] in along and other.ndim == 1 and not str(other.dims[0]).startswith("dim_"):
                coords[short] = xr.Variable(other.dims, self.load(path), other.attrs)
            elif WAVELENGTH.fullmatch(short):
                spectral = [dim for dim in along if dim not in ("y", "x", "time")]
                if len(spectral) == 1:
                    coords["wavelength"] = xr.Variable(spectral, self.load(path).ravel(), other.attrs)
        return xr.DataArray(variable, coords=coords, attrs=attrs)


def _run(source: ArraySource, step: int, count: int) -> range:
    """The steps in the same chunks as `step`."""
    if "time" not in source.roles:
        return range(1)
    chunk = source.array.blocks(source.roles)[source.roles.index("time")]
    first = step - step % chunk
    return range(first, min(first + chunk, count))
