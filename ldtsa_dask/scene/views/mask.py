"""A source without the pixels that a mask flags."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..bands import Bands
from ..concurrency import map_reads
from ..fills import lost_fills, widened, with_nodata
from ..grid import Window
from ..source import Source
from .crop import Cropped, cropped, description_of


@dataclass(kw_only=True, eq=False)
class Flags(Source):
    """1 where the one band of `base` is a number other than 0, and otherwise 0, which is its nodata."""

    base: Source

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        values = self.base.read(window)
        return ((values > 0) | (values < 0)).view(np.uint8)

    def covers(self, window: Window) -> bool:
        return self.base.bands.nodata[0] != 0 or self.base.covers(window)


def flags_of(mask: Source) -> Source:
    """A mask in the one form in which it can be warped, and joined with others in a mosaic."""
    description = description_of(mask, "flags")
    description |= {"bands": _FLAG_BANDS, "dtype": np.dtype(np.uint8), "quality": None}
    return Flags(**description, base=mask)


_FLAG_BANDS = Bands.of(1, nodata=0)


@dataclass(kw_only=True, eq=False)
class Masked(Source):
    """The pixels of `base`, and nodata where `flags`, one band on the same grid, is not 0."""

    base: Source
    flags: Source

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        stored, flagged = read_flagged(self.base, self.flags, window, bands)
        fills = self.bands.nodata[bands, None, None].astype(self.dtype)
        if stored is None:
            return np.tile(fills, (1, *window.shape))
        values = widened(stored, self.dtype)
        if flagged is None:
            return values
        if values is stored:  # a reader may give a view of a file, or of a block that other dates share
            values = stored.copy(order="K")
        np.copyto(values, fills, where=flagged)
        return values

    def covers(self, window: Window) -> bool:
        return self.base.covers(window)


def read_flagged(
    source: Source, flags: Source | None, window: Window, bands: slice = slice(None)
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """A window's stored values, or None if all are flagged, and its flagged pixels, or None if none is."""
    if flags is None or not flags.covers(window):
        return source.read(window, bands), None
    stored = None
    if flags.remote and source.remote:  # waiting twice would cost more than the reads that it may save
        reads = [partial(flags.read, window), partial(source.read, window, bands)]
        values, stored = map_reads(operator.call, reads, remote=True)
    else:
        values = flags.read(window)
    flagged = values[0] != 0
    if flagged.all():
        return None, flagged
    if stored is None:
        stored = source.read(window, bands)
    return stored, flagged if flagged.any() else None


def unmasked(source: Source) -> tuple[Source, Source | None]:
    """A masked source's values and flags, for a reader that needs no copy with the fills written in."""
    if isinstance(source, Cropped) and source.bands is source.base.bands:
        values, flags = unmasked(source.base)
        if flags is not None:
            return cropped(values, source.window), cropped(flags, source.window)
    if type(source) is Masked:
        return source.base, source.flags
    return source, None


def masked(source: Source, flags: Source) -> Source:
    """A source in which pixels are nodata where one band on its grid is not 0."""
    return Masked(**masked_description(source, flags), base=source, flags=flags)


def masked_description(source: Source, flags: Source) -> dict:
    """The fields of a view that makes some pixels of a source nodata."""
    bands, dtype = with_nodata(source.bands, source.dtype)
    description = description_of(source, ("masked", flags.token))
    description |= {"bands": bands, "dtype": dtype, "urls": tuple(dict.fromkeys(source.urls + flags.urls))}
    description["working_bytes"] += flags.working_bytes
    if flags is source.quality:
        description["quality"] = None
    if len(lost_fills(source.dtype, dtype)):
        description["band_block"] = None  # those fills are known by all bands together
    return description
