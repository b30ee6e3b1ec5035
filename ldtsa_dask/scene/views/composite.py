"""Dates on one grid as the median of their clear values: over all of them, or in steps with gaps filled."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...kernels import buffers
from ..bands import Bands
from ..concurrency import FETCH_CACHE_BYTES, map_reads
from ..fills import band_fills, valid_bands
from ..grid import Window
from ..sharing import sharing
from ..source import Source
from ..steps import step_labels, step_names, steps_over
from .joined import AT_ONCE, description_of_many, share_storage
from .mask import read_flagged, unmasked

#: The most that a read holds of its dates and results. Beyond it, stored blocks are read in parts.
HELD_BYTES = 640 << 20
#: Up to this many dates are all taken to lie everywhere.
_FEW_DATES = 32


class Date(NamedTuple):
    """One date's values, and any flags of the pixels to leave out."""

    values: Source
    flags: Source | None


@dataclass(kw_only=True, eq=False)
class Composite(Source):
    """Physical float32 values, step after step.

    Attributes
    ----------
    steps : the dates within each step, which all have the same bands. A step may have none.
    days : when each step starts, in days from the first.
    """

    steps: Sequence[Sequence[Date]]
    days: np.ndarray

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        steps = _covering(self.steps, window)
        row_bytes = max(_held_bytes(steps), 1) * window.shape[1]
        height = max(HELD_BYTES // row_bytes, 1)
        if height >= window.shape[0]:
            return self._read(steps, window)[bands]
        out = buffers.empty((len(self.bands), *window.shape), self.dtype)
        for top in range(window.top, window.bottom, height):
            strip = Window(top, window.left, top + height, window.right).clipped(window)
            out[(slice(None), *strip.within(window).slices)] = self._read(steps, strip)
        return out[bands]

    def _read(self, steps: list[list[Date]], window: Window) -> np.ndarray:
        from ...kernels.dates import fill_gaps  # opening a scene should not wait for numba

        shape = (len(steps), len(self.bands) // len(steps), math.prod(window.shape))
        out = buffers.empty(shape, self.dtype)
        remote = any(date.values.remote for dates in steps for date in dates)
        # Steps of few dates are read side by side too, to keep as many requests on their way.
        most = AT_ONCE // max(1, *map(len, steps))
        with sharing():
            map_reads(lambda step: _median(steps[step], window, out[step]), range(len(steps)), remote, most)
        if len(steps) > 1:
            fill_gaps(out.reshape(len(steps), -1), self.days)
        return out.reshape(-1, *window.shape)

    def covers(self, window: Window) -> bool:
        return any(date.values.covers(window) for dates in self.steps for date in dates)


def _covering(steps: Sequence[Sequence[Date]], window: Window) -> list[list[Date]]:
    return [[date for date in dates if date.values.covers(window)] for dates in steps]


def _median(dates: Sequence[Date], window: Window, out: np.ndarray) -> None:
    """Put each pixel's median over some dates in (band, pixel) `out`."""
    from ...kernels.dates import median, sorting_network

    if not dates:
        out.fill(np.nan)
        return
    sources = [date.values for date in dates]
    dtype = np.result_type(*{source.dtype for source in sources})
    cube = buffers.empty((len(dates), len(out), *window.shape), dtype)
    clear = np.zeros((len(dates), *window.shape), np.uint8)

    def put(position: int) -> None:
        source, flags = dates[position]
        stored, flagged = read_flagged(source, flags, window)
        if stored is None:
            return
        cube[position] = stored
        # Which values look like a fill depends on the date's own dtype.
        valid = valid_bands(cube[position] if source.dtype == dtype else stored, source.bands) > 0
        clear[position] = valid if flagged is None else valid & ~flagged

    map_reads(put, range(len(dates)), any(source.remote for source in sources), AT_ONCE)
    median(
        cube.reshape(len(dates), len(out), -1),
        clear.reshape(len(dates), -1),
        np.array([band_fills(source.bands) for source in sources]),
        np.array([source.bands.scale for source in sources], np.float32),
        np.array([source.bands.offset for source in sources], np.float32),
        sorting_network(len(dates)),
        out,
    )


def composite(dates: Sequence[Source], frequency: str | None = None) -> Source:
    """The median of dates with the same grid and bands, or with a `frequency`, that of each step."""
    first = dates[0].bands
    labels: Sequence[str] | Sequence[int] = first.labels
    steps = [[Date(*unmasked(date)) for date in dates]]
    days = np.zeros(1)
    if frequency is not None:
        starts, positions = steps_over([date.time for date in dates], frequency)  # type: ignore[misc]
        labels = step_labels(first, step_names(starts))
        days = (starts.values - starts.values[0]) / np.timedelta64(1, "D")
        steps = [[] for _ in starts]
        for date, position in zip(dates, positions, strict=True):
            steps[position].append(Date(*unmasked(date)))
    wavelengths = None if first.wavelengths is None else np.tile(first.wavelengths, len(steps))
    good = np.tile(np.all([date.bands.good for date in dates], axis=0), len(steps))
    description = description_of_many(dates, ("median", labels, [len(step) for step in steps]))
    description["bands"] = Bands.of(len(labels), labels, wavelengths, good=good, separate=True)
    description["dtype"] = np.dtype(np.float32)
    description["working_bytes"] += _most_held_bytes(steps, dates[0].grid.window)
    pixel_bytes = 2 * 4 * len(labels) + description["working_bytes"]
    room = HELD_BYTES - FETCH_CACHE_BYTES if dates[0].remote else HELD_BYTES
    block = halved(description["block"], room // pixel_bytes)
    description["block"] = block
    description["block_offset"] = tuple(np.mod(description["block_offset"], block).tolist())
    return Composite(**description, steps=steps, days=days.astype(np.float32))


def _held_bytes(steps: Sequence[Sequence[Date]]) -> int:
    """What a read holds for each pixel: one step's dates, and the chunks that dates of one file share."""

    def size(dates: Sequence[Date]) -> int:
        return sum(len(values.bands) * values.dtype.itemsize + 1 for values, _ in dates)

    every = [date for dates in steps for date in dates]
    shared = size(every) if share_storage([date.values for date in every]) else 0
    return max(map(size, steps)) + shared


def _most_held_bytes(steps: Sequence[Sequence[Date]], whole: Window) -> int:
    """The most `_held_bytes` among some pixels, since a large mosaic has few of its dates in each place."""
    found = 0
    if sum(map(len, steps)) > _FEW_DATES:
        shares = np.linspace(0.1, 0.9, 5)
        for row in (shares * whole.bottom).astype(int).tolist():
            for col in (shares * whole.right).astype(int).tolist():
                pixel = Window(row, col, row + 1, col + 1)
                found = max(found, _held_bytes(_covering(steps, pixel)))
    return found or _held_bytes(steps)


def halved(block: tuple[int, int], pixels: int) -> tuple[int, int]:
    """A stored block, halved until it has at most so many pixels."""
    height, width = block
    while height * width > max(pixels, 1):
        if height >= width:
            height = -(-height // 2)
        else:
            width = -(-width // 2)
    return height, width
