"""Tiles on one grid: a window reads only the files that it touches, and the first valid pixel wins."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...kernels import buffers
from ...scene.concurrency import map_reads
from ...scene.fills import band_fills, fill_in, valid_bands, widened
from ...scene.grid import Window
from ...scene.source import Source
from ..readers.common import resampled
from .warp import nearest_pixels

#: Remote files are read together until their parts add up to this many times the window.
_AT_ONCE = 3
#: Up to this many boxes are searched one by one, which saves building an index.
_FEW_BOXES = 256


@dataclass(kw_only=True, eq=False)
class Mosaic(Source):
    """Files in order of precedence.

    Attributes
    ----------
    boxes : (box, 4) windows that hold the files. A file across the antimeridian has two.
    owners : (box,) the position of each box's file.
    exact : (file,) whether a file's pixels are those of its box, so that it needs no warping.
    cut : (file,) whether a file reaches the edge of the CRS.
    orders : for each file, the positions of the mosaic's bands in it, or None if they are the same.
    converted : whether files differ in how they store values, so that the mosaic holds physical ones.
    """

    files: Sequence[Source]
    boxes: np.ndarray
    owners: np.ndarray
    exact: np.ndarray
    cut: np.ndarray
    orders: Sequence[np.ndarray | None]
    converted: bool

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_index"}

    @cached_property
    def _index(self) -> Any:
        import shapely

        return shapely.STRtree(shapely.box(*self.boxes.T))

    def _touching(self, window: Window) -> list[int]:
        if len(self.boxes) <= _FEW_BOXES:
            overlaps = (self.boxes[:, :2] < window[2:]) & (self.boxes[:, 2:] > window[:2])
            return np.flatnonzero(overlaps.all(axis=1)).tolist()
        import shapely

        inner = shapely.box(window.top + 0.5, window.left + 0.5, window.bottom - 0.5, window.right - 0.5)
        return sorted(self._index.query(inner).tolist())

    def _box(self, box: int) -> Window:
        return Window(*self.boxes[box].tolist())

    def covers(self, window: Window) -> bool:
        return bool(self._touching(window))

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        parts = {box: self._box(box).clipped(window) for box in self._touching(window)}
        if list(parts.values()) == [window]:
            return self._part(next(iter(parts)), window)[bands]
        out = buffers.empty((len(self.bands), *window.shape), self.dtype)
        written = np.zeros(window.shape, bool)
        for batch in self._batches(parts, window):
            # For each part that could still show, the valid bands of the pixels that are there so far.
            held = {box: self._held(out, written, parts[box].within(window)) for box in batch}
            wanted = [box for box, counts in held.items() if counts.min() < self.bands.good.sum()]
            blocks = map_reads(lambda box: self._part(box, parts[box]), wanted, remote=len(batch) > 1)
            for box, values in zip(wanted, blocks, strict=True):
                place = parts[box].within(window)
                counts = held[box] if box == wanted[0] else self._held(out, written, place)
                better = True if counts.max() < 0 else valid_bands(values, self.bands) > counts
                np.copyto(out[(slice(None), *place.slices)], values, where=better)
                written[place.slices] = True
        fill_in(out, self.bands, ~written)
        return out[bands]

    def _batches(self, parts: dict[int, Window], window: Window) -> Iterator[list[int]]:
        """Boxes to read side by side. Local files go one by one, so that none that is hidden is read."""
        remote = any(self.files[self.owners[box]].remote for box in parts)
        room = _AT_ONCE * math.prod(window.shape) if remote else 0
        batch: list[int] = []
        pixels = 0
        for box, part in parts.items():
            if batch and pixels + math.prod(part.shape) > room:
                yield batch
                batch = []
                pixels = 0
            batch.append(box)
            pixels += math.prod(part.shape)
        yield batch

    def _held(self, out: np.ndarray, written: np.ndarray, place: Window) -> np.ndarray:
        """The number of valid bands of each pixel in a part of the result, and -1 where there is none yet."""
        taken = written[place.slices]
        if not taken.any():
            return np.array(-1)
        return np.where(taken, valid_bands(out[(slice(None), *place.slices)], self.bands), -1)

    def _part(self, box: int, window: Window) -> np.ndarray:
        """One file's values in a window within a box of it, with the mosaic's bands, dtype and fill."""
        position = self.owners[box]
        file = self.files[position]
        if self.exact[position]:
            return self._conformed(position, file.read(window.within(self._box(box))))
        rows, cols = nearest_pixels(self.grid, window, file.grid, self.cut[position])
        stored, outside = resampled(file, rows, cols)
        values = self._conformed(position, stored)
        fill_in(values, self.bands, outside)
        return values

    def _conformed(self, position: int, stored: np.ndarray) -> np.ndarray:
        own = self.files[position].bands
        order = self.orders[position]
        if order is not None:
            own = own.take(order)
            stored = stored[order]
        if not self.converted:
            return widened(stored, self.dtype)
        out = buffers.empty(stored.shape, self.dtype)
        for plane, values, scale, offset, fill in zip(
            out, stored, own.scale, own.offset, band_fills(own), strict=True
        ):
            with np.errstate(over="ignore"):
                np.multiply(values, np.float32(scale), out=plane)
                if not np.isnan(fill):
                    np.putmask(plane, values.astype(np.float32, copy=False) == fill, np.nan)
            if offset:
                plane += np.float32(offset)
        fill_in(out, self.bands, valid_bands(stored, own) == 0)
        return out
