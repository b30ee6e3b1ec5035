"""Cubes on one grid as the bands of one scene: the detectors of a sensor, or the dates of a series."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..bands import Bands
from ..concurrency import map_reads
from ..fills import fill_in, valid_bands, with_nodata
from ..grid import Window
from ..sharing import sharing
from ..source import Source
from .crop import description_of

#: Remote cubes that are read side by side. Each may read its own files side by side too.
AT_ONCE = 8


@dataclass(kw_only=True, eq=False)
class Joined(Source):
    """The bands of `parts`, one after another. A pixel that is fill in a part is nodata in its bands."""

    parts: Sequence[Source]

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        first, last, _ = bands.indices(len(self.bands))
        edges = np.cumsum([0, *(len(part.bands) for part in self.parts)])
        wanted = np.flatnonzero((edges[:-1] < last) & (edges[1:] > first)).tolist()
        start = edges[wanted[0]]
        out = np.empty((edges[wanted[-1] + 1] - start, *window.shape), self.dtype)

        def put(position: int) -> None:
            part = self.parts[position]
            own = np.arange(edges[position], edges[position + 1])
            target = out[own[0] - start : own[-1] - start + 1]
            stored = part.read(window)
            target[...] = stored
            # A lone band has no others to tell a fill from a measurement by.
            if len(own) > 1:
                fill_in(target, self.bands.take(own), valid_bands(stored, part.bands) == 0)

        with sharing():
            map_reads(put, wanted, any(self.parts[position].remote for position in wanted), AT_ONCE)
        return out[first - start : last - start]

    def covers(self, window: Window) -> bool:
        return any(part.covers(window) for part in self.parts)


def joined(parts: Sequence[Source], labels: Sequence[str] | None) -> Source:
    """Sources on one grid as one, with their values as stored in a dtype that holds them all."""
    described = [_fill_by_band(part.bands) for part in parts]

    def column(name: str) -> np.ndarray:
        return np.concatenate([getattr(bands, name) for bands in described])

    spectral = all(bands.wavelengths is not None for bands in described)
    bands = Bands.of(
        sum(map(len, described)),
        labels,
        column("wavelengths") if spectral else None,
        column("scale"),
        column("offset"),
        column("nodata"),
        column("good"),
        separate=True,
    )
    dtype = np.result_type(*{part.dtype for part in parts})
    if len(bands) > len(parts):
        bands, dtype = with_nodata(bands, dtype)
    sizes = set(map(len, described))
    description = description_of_many(parts, bands.labels)
    description |= {"bands": bands, "dtype": dtype, "band_block": sizes.pop() if len(sizes) == 1 else None}
    if share_storage(parts):
        description["band_block"] = None
    return Joined(**description, parts=parts)


def _fill_by_band(bands: Bands) -> Bands:
    """A fill of 0 that needs all bands of a cube cannot stand beside another cube's bands."""
    if bands.zero_fill and len(bands) > 1:
        return replace(bands, nodata=np.full(len(bands), np.nan))
    return bands


def share_storage(parts: Sequence[Source]) -> bool:
    """Whether some come from one file, whose chunks may then hold several of them."""
    return len({part.urls[:1] for part in parts}) < len(parts)


def description_of_many(parts: Sequence[Source], change: object) -> dict[str, Any]:
    """The fields that a view takes over from several sources on one grid."""
    description = description_of(parts[0], ([part.token for part in parts], change))
    (block, offset), _ = Counter((part.block, part.block_offset) for part in parts).most_common(1)[0]
    times = {part.time for part in parts}
    return description | {
        "block": block,
        "block_offset": offset,
        "band_block": None,
        "working_bytes": max(part.working_bytes for part in parts),
        "urls": tuple(dict.fromkeys(url for part in parts for url in part.urls)),
        "time": times.pop() if len(times) == 1 else None,
        "quality": None,
    }
