"""Some bands of a source, as a source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..concurrency import map_reads
from ..grid import Window
from ..source import Source
from .crop import description_of


@dataclass(kw_only=True, eq=False)
class WithBands(Source):
    """The bands of `base` at `positions`, in that order."""

    base: Source
    positions: np.ndarray

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        wanted = self.positions[bands]
        runs = self._runs(wanted)
        if len(runs) == 1 and np.array_equal(wanted, np.arange(runs[0].start, runs[0].stop)):
            return self.base.read(window, runs[0])
        out = np.empty((len(wanted), *window.shape), self.dtype)

        def read_run(run: slice) -> None:
            values = self.base.read(window, run)
            for place in np.flatnonzero((wanted >= run.start) & (wanted < run.stop)):
                out[place] = values[wanted[place] - run.start]

        map_reads(read_run, runs, self.remote)
        return out

    def _runs(self, wanted: np.ndarray) -> list[slice]:
        """Ranges of bands to read, so that no stored block is decoded twice or without need."""
        ordered = np.unique(wanted)
        blocks = ordered // (self.base.band_block or len(self.base.bands))
        runs = np.split(ordered, np.flatnonzero(np.diff(blocks) > 1) + 1)
        return [slice(int(run[0]), int(run[-1]) + 1) for run in runs]

    def covers(self, window: Window) -> bool:
        return self.base.covers(window)

    @property
    def gapless(self) -> bool:
        return self.base.gapless


def with_bands(source: Source, positions: Sequence[int] | np.ndarray) -> Source:
    """The bands of a source at some positions (at least one), counted from 0."""
    every = np.arange(len(source.bands))
    positions = every[np.asarray(positions, int)]
    if np.array_equal(positions, every):
        return source
    description = description_of(source, positions.tolist())
    description["bands"] = source.bands.take(positions)
    if source.band_block is None:
        # All bands are read, encoded and decoded, before the kept ones are copied out.
        extra_bands = max(0, 2 * len(source.bands) - len(positions))
        description["working_bytes"] = source.working_bytes + extra_bands * source.dtype.itemsize
    return WithBands(**description, base=source, positions=positions)
