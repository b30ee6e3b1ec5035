"""Sources from which a product is put together: files opened late, coarse bands, and joined bands."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from rasterio.crs import CRS

from ...errors import LdtsaError, ReadError, redact
from ...scene.bands import Bands
from ...scene.concurrency import map_reads
from ...scene.conform import working_dtype
from ...scene.grid import Grid, Window
from ...scene.source import Source
from ...scene.spectral import storable
from .. import storage
from ..readers.common import file_token, hash_of
from ..readers.container import Container, array_source
from ..readers.detect import open_source

#: The block of most cloud-optimised GeoTIFFs. Others have a multiple or a part of it.
_USUAL_BLOCK = 512
#: Sends centres that fall on a pixel's edge all to the same side, whatever the rounding.
_NUDGE = 1e-6


@dataclass(kw_only=True, eq=False)
class Regridded(Source):
    """A source on another upright grid of the same footprint, by nearest neighbour."""

    base: Source

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        to_base = ~self.base.grid.transform @ self.grid.transform
        rows = _nearest(window.top, window.bottom, to_base.e, to_base.f, self.base.grid.height)
        cols = _nearest(window.left, window.right, to_base.a, to_base.c, self.base.grid.width)
        box = Window(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
        coarse = self.base.read(box, bands)
        return coarse.take(cols - box.left, axis=2).take(rows - box.top, axis=1)


def _nearest(start: int, stop: int, step: float, origin: float, size: int) -> np.ndarray:
    centres = origin + step * (np.arange(start, stop) + 0.5)
    return np.clip(np.floor(centres + _NUDGE), 0, size - 1).astype(int)


def same_footprint(one: Grid, other: Grid) -> bool:
    """Whether two upright grids cover the same ground, to within a pixel of the coarser."""
    if one.rotated or other.rotated or not _same_crs(one.crs, other.crs):
        return False
    pixel = max(abs(one.transform.a), abs(other.transform.a))
    return bool(np.abs(np.subtract(one.bounds, other.bounds)).max() <= pixel)


def _same_crs(one: CRS | None, other: CRS | None) -> bool:
    if not one or not other:
        return not one and not other
    # One CRS may be written with a code in the metadata and without one in the file.
    return one == other or one.to_dict() == other.to_dict()


def regridded(source: Source, grid: Grid) -> Source:
    """A source on a grid with its footprint."""
    if source.grid.shape == grid.shape and source.grid.transform.almost_equals(grid.transform, 1e-9):
        return source
    factor = max(1, round(grid.width / source.grid.width))
    return Regridded(
        grid=grid,
        bands=source.bands,
        dtype=source.dtype,
        block=(source.block[0] * factor, source.block[1] * factor),
        band_block=source.band_block,
        urls=source.urls,
        token=storage.token(source.token, grid.shape, tuple(grid.transform)),
        base=source,
    )


@dataclass(kw_only=True, eq=False)
class Deferred(Source):
    """A file that is known from metadata alone. Its header is first read with its pixels.

    `opening` differs each time that a scene is opened, so that no header outlives its scene.
    """

    opening: str

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        try:
            file = _opened(self.urls[0], self.opening)
        except FileNotFoundError:
            raise ReadError(
                f"Cannot read {redact(self.urls[0])}: it is missing, or this machine cannot see it"
            ) from None
        self._check(file)
        values = regridded(file, self.grid).read(window, bands)
        return values.astype(self.dtype, copy=False)

    def _check(self, file: Source) -> None:
        placed = file.grid == self.grid or same_footprint(file.grid, self.grid)
        if not (placed and len(file.bands) == len(self.bands) and np.can_cast(file.dtype, self.dtype)):
            raise LdtsaError(
                f"{redact(self.urls[0])} holds {_summary(file)}, but its STAC item says {_summary(self)}. "
                "Correct the item, or give the files themselves."
            )


def _summary(source: Source) -> str:
    extent = ", ".join(f"{edge:.8g}" for edge in source.grid.bounds)
    return f"{len(source.bands)} x {source.dtype} over ({extent}) in {source.grid.crs}"


@lru_cache(1024)
def _opened(url: str, opening: str) -> Source:
    return open_source(url)


def deferred(url: str, grid: Grid, bands: Bands, dtype: np.dtype, version: object) -> Source:
    """A file as its metadata describes it. `version` is what the metadata says of its contents."""
    if storage.is_local(url):
        version = storage.signature(url)
    return Deferred(
        grid=grid,
        bands=bands,
        dtype=dtype,
        block=(min(_USUAL_BLOCK, grid.height), min(_USUAL_BLOCK, grid.width)),
        urls=(url,),
        token=storage.token(url, version, grid.shape, tuple(grid.transform), str(grid.crs), hash_of(bands)),
        opening=uuid.uuid4().hex,
    )


@dataclass(kw_only=True, eq=False)
class Joined(Source):
    """The bands of several sources on one grid, one source after the other."""

    parts: Sequence[Source]

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        if len(self.parts) == 1:
            return self.parts[0].read(window, bands)
        start, stop, _ = bands.indices(len(self.bands))
        out = np.empty((stop - start, *window.shape), self.dtype)
        firsts = np.cumsum([0] + [len(part.bands) for part in self.parts]).tolist()

        def copy(number: int) -> None:
            first = max(start, firsts[number])
            last = min(stop, firsts[number + 1])
            if first < last:
                own = slice(first - firsts[number], last - firsts[number])
                out[first - start : last - start] = self.parts[number].read(window, own)

        map_reads(copy, range(len(self.parts)), self.remote)
        return out

    def covers(self, window: Window) -> bool:
        return any(part.covers(window) for part in self.parts)


def joined(parts: Sequence[Source], bands: Bands) -> Source:
    """Sources on one grid as one, whose bands mean what `bands` says."""
    one_each = len(parts) == len(bands) > 1
    return Joined(
        grid=parts[0].grid,
        bands=bands,
        dtype=np.result_type(*{part.dtype for part in parts}),
        block=parts[0].block,
        working_bytes=max(part.working_bytes for part in parts),
        band_block=1 if one_each else parts[0].band_block,
        urls=tuple(dict.fromkeys(url for part in parts for url in part.urls)),
        token=storage.token([part.token for part in parts], hash_of(bands)),
        parts=parts,
    )


def concatenated(parts: Sequence[Bands], separate: bool) -> Bands:
    """The bands of several sources, one source after the other."""

    def column(name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in parts])

    named = all(part.named for part in parts)
    spectral = all(part.wavelengths is not None for part in parts)
    return Bands.of(
        count=sum(len(part) for part in parts),
        labels=[str(label) for part in parts for label in part.labels] if named else None,
        wavelengths=column("wavelengths") if spectral else None,
        scale=column("scale"),
        offset=column("offset"),
        nodata=column("nodata"),
        good=column("good"),
        separate=separate,
    )


def stored_variable(
    container: Container, name: str, roles: Sequence[str], grid: Grid, bands: Bands
) -> Source:
    """A variable of an open file, whose axes, grid and bands its product's layout gives."""
    dtype = working_dtype(container.variables[name].dtype)
    bands = replace(bands, nodata=storable(bands.nodata, dtype))
    return array_source(
        container.address(name),
        roles,
        grid=grid,
        bands=bands,
        dtype=dtype,
        urls=(container.url,),
        token=file_token([container.url], grid, bands, name),
    )
