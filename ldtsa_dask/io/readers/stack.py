"""A scene of one file or variable for each band."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...kernels import buffers
from ...scene.concurrency import map_reads
from ...scene.conform import stacked_bands
from ...scene.grid import Window
from ...scene.source import Source
from .. import storage


@dataclass(kw_only=True, eq=False)
class Stack(Source):
    """Single-band sources on one grid. Each band keeps its own scale and fill."""

    parts: Sequence[Source]

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        parts = self.parts[bands]
        out = buffers.empty((len(parts), *window.shape), self.dtype)

        def read_band(position: int) -> None:
            out[position] = parts[position].read(window)[0]

        map_reads(read_band, range(len(parts)), self.remote)
        return out

    @property
    def gapless(self) -> bool:
        """Whether `covers` is true everywhere."""
        return any(part.gapless for part in self.parts)

    def covers(self, window: Window) -> bool:
        return any(part.covers(window) for part in self.parts)


def stack(parts: Sequence[Source], names: Sequence[str]) -> Stack:
    """Single-band sources on one grid as the bands of a scene, in a dtype that holds them all."""
    times = [part.time for part in parts if part.time is not None]
    return Stack(
        grid=parts[0].grid,
        bands=stacked_bands([part.bands for part in parts], names),
        dtype=np.result_type(*{part.dtype for part in parts}),
        block=(max(part.block[0] for part in parts), max(part.block[1] for part in parts)),
        band_block=1,
        urls=tuple(dict.fromkeys(url for part in parts for url in part.urls)),
        token=storage.token([part.token for part in parts], names),
        time=min(times, default=None),
        parts=parts,
    )
