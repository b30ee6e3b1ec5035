"""What a reader gives: a description of a scene and a way to read any window of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .bands import Bands
from .grid import Grid, Window


@dataclass(kw_only=True, eq=False)
class Source:
    """A scene in storage. It pickles as URLs and metadata, never as an open handle.

    Attributes
    ----------
    dtype : of what `read` returns, in native byte order.
    block : rows and columns that storage decodes as a unit, or (1, 1) where any window is as cheap.
    block_offset : rows and columns of the first stored block that lie before the grid's corner, as in a crop.
    working_bytes : memory that `read` needs for each pixel of a window, beyond twice its result.
    band_block : bands that storage decodes as a unit, if fewer than all and `read` can take `bands`.
    urls : every file or store that it reads, absolute.
    token : differs whenever the pixels may differ: other files, other options, a file rewritten.
    attrs : further attributes for the scene's DataArray, such as a class map's legend.
    time : when it was acquired, if that is known.
    quality : the product's own flags, as one band on the same grid whose non-zero pixels are left out.
    """

    grid: Grid
    bands: Bands
    dtype: np.dtype
    block: tuple[int, int]
    block_offset: tuple[int, int] = (0, 0)
    working_bytes: int = 0
    band_block: int | None = None
    urls: tuple[str, ...]
    token: str
    attrs: dict[str, Any] = field(default_factory=dict)
    time: np.datetime64 | None = None
    quality: Source | None = None

    @property
    def remote(self) -> bool:
        """Whether reads wait for a network, so that several at once finish sooner."""
        # What follows the last "::" is where an archive itself lies.
        return any("://" in url.rpartition("::")[2] for url in self.urls)

    @property
    def gapless(self) -> bool:
        """Whether `covers` is known to be true everywhere, so that nobody need ask."""
        return type(self).covers is Source.covers

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        """Stored values as (band, y, x), in whatever memory order storage has. Safe from any thread.

        A failure raises `ReadError`; it never becomes nodata.
        """
        raise NotImplementedError

    def covers(self, window: Window) -> bool:
        """False only where the window is known, without a read, to hold nothing but nodata."""
        return True
