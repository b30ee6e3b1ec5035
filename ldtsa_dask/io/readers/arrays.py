"""A stored array of any order of axes, as a source."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ...kernels import buffers
from ...parallel import plan
from ...scene.grid import Window
from ...scene.sharing import read_once
from .. import storage
from .sparse import SparseSource

Key = tuple[slice, ...]
_ORDER = ("", "time", "band", "y", "x")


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
class ArraySource(SparseSource):
    """One date of an array.

    Attributes
    ----------
    roles : what each stored axis is: "band", "y", "x", "time", or "" for one of length one.
    fills : declared fill values. Any after the first are read as the first.
    step : its position along the time axis.
    run : the steps that share its chunks. A series decodes them together, if they fit a tile's memory.
    """

    array: StoredArray
    roles: tuple[str, ...]
    fills: Sequence[Any] = ()
    step: int = 0
    run: range = range(1)

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        values = self._read_step(window, range(len(self.bands))[bands])
        if len(self.fills) > 1:
            values = np.where(np.isin(values, self.fills[1:]), self.fills[0], values)
        if values.dtype != self.dtype or not values.flags.aligned:
            converted = buffers.empty(values.shape, self.dtype)
            np.copyto(converted, values, casting="unsafe")
            values = converted
        order = sorted(range(len(self.roles)), key=lambda axis: _ORDER.index(self.roles[axis]))
        return values.transpose(order).reshape(-1, *window.shape)

    def _read_step(self, window: Window, bands: range) -> np.ndarray:
        run = self.run
        if len(run) * len(bands) * math.prod(window.shape) * self.dtype.itemsize > plan.TILE_BYTES:
            run = range(self.step, self.step + 1)
        rows, cols = window.slices
        wanted = {
            "": slice(0, 1),
            "time": slice(run.start, run.stop),
            "band": slice(bands.start, bands.stop),
            "y": rows,
            "x": cols,
        }
        key = tuple(wanted[role] for role in self.roles)

        def read() -> np.ndarray:
            return storage.retried(self.urls[0], lambda: self.array.read(key))

        if len(run) == 1:
            return read()
        dates = read_once((id(self.array), run, window, bands), read)
        return dates.take([self.step - run.start], axis=self.roles.index("time"))


def array_source(array: StoredArray, roles: Sequence[str], **description: Any) -> ArraySource:
    """A source whose blocks are the array's chunks."""
    chunks = dict(zip(roles, array.blocks(tuple(roles)), strict=True))
    depth = len(description["bands"])
    return ArraySource(
        array=array,
        roles=tuple(roles),
        block=(chunks["y"], chunks["x"]),
        band_block=chunks["band"] if chunks.get("band", depth) < depth else None,
        **description,
    )
