"""The dates of a cube that holds them as bands."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..bands import Bands
from ..grid import Window
from ..sharing import read_once
from ..source import Source
from .bands import with_bands
from .crop import description_of
from .declared import Declared, described_as


@dataclass(kw_only=True, eq=False)
class _ReadOnce(Declared):
    """A source that decodes all its bands together, so that its dates share one read of a window."""

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        return read_once((self.token, window), lambda: self.base.read(window))[bands]


def date_of(source: Source, positions: list[int], labels: list[str], time: np.datetime64) -> Source:
    """Some bands of a cube as one date, under labels that all its dates share."""
    if source.band_block != 1:
        description = description_of(source, "read once")
        description["band_block"] = 1
        source = _ReadOnce(**description, base=source)
    date = with_bands(source, positions)
    bands = replace(date.bands, labels=Bands.of(len(positions), labels).labels)
    return replace(described_as(date, bands), time=time)
