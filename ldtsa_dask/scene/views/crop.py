"""A window of a source, as a source."""

from __future__ import annotations

from dataclasses import dataclass, fields
from hashlib import sha256
from typing import Any

import numpy as np

from ..grid import Window
from ..source import Source


@dataclass(kw_only=True, eq=False)
class Cropped(Source):
    """The pixels of `base` within `window`."""

    base: Source
    window: Window

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        return self.base.read(self._in_base(window), bands)

    def covers(self, window: Window) -> bool:
        return self.base.covers(self._in_base(window))

    @property
    def gapless(self) -> bool:
        return self.base.gapless

    def _in_base(self, window: Window) -> Window:
        return window.shifted(self.window.top, self.window.left)


def cropped(source: Source, window: Window) -> Source:
    """The part of a source within a window, which must lie inside it and hold a pixel."""
    if window == source.grid.window:
        return source
    if window.empty or window.clipped(source.grid.window) != window:
        raise ValueError(f"{window} is empty or reaches beyond a grid of {source.grid.shape}.")
    window = Window(*map(int, window))
    description = description_of(source, window)
    description["grid"] = source.grid.cropped(window)
    description["block_offset"] = (
        (source.block_offset[0] + window.top) % source.block[0],
        (source.block_offset[1] + window.left) % source.block[1],
    )
    if source.quality is not None:
        description["quality"] = cropped(source.quality, window)
    return Cropped(**description, base=source, window=window)


def description_of(source: Source, change: object) -> dict[str, Any]:
    """The fields that a view takes over from a source, with a token that also tells `change` apart."""
    description = {field.name: getattr(source, field.name) for field in fields(Source)}
    description["token"] = sha256(repr((source.token, change)).encode()).hexdigest()[:32]
    return description
