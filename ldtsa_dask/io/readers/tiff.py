"""TIFF blocks, read without GDAL: tifffile finds them and imagecodecs decodes them.

GDAL parses a file's header again for each window, and fetches a remote file's blocks one after another.
"""

from __future__ import annotations

import logging
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice
from typing import IO, Any

import imagecodecs
import numpy as np

from ...scene.spectral import storable
from .. import storage
from .arrays import ChunkedArray, Key
from .assembly import Assembly, Index
from .sparse import StoredBlocks, stored_blocks

#: imagecodecs' decoder for each value of the Compression tag. GDAL reads the rest, such as JPEG and LERC.
_DECODERS = {
    1: None,
    5: "lzw_decode",
    8: "deflate_decode",
    32946: "deflate_decode",
    32773: "packbits_decode",
    50000: "zstd_decode",
}
_NO_PREDICTOR = 1
_DIFFERENCES = 2
_FLOAT_DIFFERENCES = 3
#: Grey, RGB and palette, whose samples GDAL gives as they are stored.
_PLAIN_PHOTOMETRICS = (0, 1, 2, 3)
_MASK_BIT = 4
_GDAL_NODATA = 42113
_MOST_PAGES = 32
_PARSE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, ZeroDivisionError, struct.error)
#: A longer table of blocks is read by each worker that needs it, and not sent to all of them.
_MOST_SENT = 4096

# tifffile logs oddities of tags that are not used here, which would otherwise be printed.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Layout:
    """How the first image of a TIFF is stored. `shape` and `chunks` follow `roles`.

    Attributes
    ----------
    absent : the value of a block that was never written, as text, since NaN is not equal to itself.
    decodable : whether this module can decode it.
    """

    roles: tuple[str, ...]
    shape: Index
    chunks: Index
    dtype: np.dtype
    compression: int
    predictor: int
    absent: str
    decodable: bool

    @property
    def block(self) -> tuple[int, int]:
        return self.chunks[self.roles.index("y")], self.chunks[self.roles.index("x")]

    @property
    def counts(self) -> Index:
        return tuple(-(-size // step) for size, step in zip(self.shape, self.chunks, strict=True))


@dataclass(frozen=True, eq=False)
class TiffHeader:
    """A layout with its blocks: `table[index]` is the offset and length of one, and 0 if it is absent.

    Attributes
    ----------
    masked : whether it may have a mask or an alpha band, so that describing it takes a look at pixels.
    """

    layout: Layout
    table: np.ndarray
    masked: bool

    def stored(self) -> StoredBlocks | None:
        present = self.table[..., 1].max(axis=self.layout.roles.index("band")) > 0
        return stored_blocks(present, self.layout.block, float(self.layout.absent))


def read_header(file: IO[bytes]) -> TiffHeader | None:
    """None for a TIFF that is too unusual or too broken, which is then left to GDAL."""
    import tifffile

    with (
        suppress(*_PARSE_ERRORS),
        tifffile.TiffFile(file, name="scene.tif", is_ome=False, is_shaped=False) as tiff,
    ):
        pages: list[Any] = list(islice(tiff.pages, _MOST_PAGES))
        first = pages[0]
        for tag in first.tags:
            _ = tag.value  # Long values load lazily, and `storage.open_header` needs the pages of all.
        layout = _layout(first, tiff.byteorder)
        table = np.column_stack([first.dataoffsets, first.databytecounts])
        table = table.astype(np.min_scalar_type(table.max())).reshape(*layout.counts, 2)
        masked = any(first.extrasamples) or any(page.subfiletype & _MASK_BIT for page in pages)
        return TiffHeader(layout, table, masked or len(pages) == _MOST_PAGES)
    return None


def _layout(page: Any, byte_order: str) -> Layout:
    depth = page.samplesperpixel
    size = (page.imagelength, page.imagewidth)
    block = (page.tilelength, page.tilewidth) if page.is_tiled else (min(page.rowsperstrip, size[0]), size[1])
    dtype = np.dtype(page.dtype).newbyteorder(byte_order)
    # libtiff applies a predictor only under these compressions, whatever the tag says.
    predictor = int(page.predictor) if page.compression not in (1, 32773) else _NO_PREDICTOR
    decodable = (
        page.compression in _DECODERS
        and page.photometric in _PLAIN_PHOTOMETRICS
        and page.bitspersample == 8 * dtype.itemsize
        and page.fillorder == 1
        and dtype.kind in "iuf"
        and (predictor == _NO_PREDICTOR or (dtype.isnative and predictor <= _FLOAT_DIFFERENCES))
    )
    coding = (dtype, int(page.compression), predictor, _absent_value(page, dtype), decodable)
    if depth == 1 or page.planarconfig == 2:
        return Layout(("band", "y", "x"), (depth, *size), (1, *block), *coding)
    return Layout(("y", "x", "band"), (*size, depth), (*block, depth), *coding)


def _absent_value(page: Any, dtype: np.dtype) -> str:
    """GDAL reads an absent block as the nodata value, or as 0 if there is none that the dtype holds."""
    if dtype.kind == "c":
        return "0"
    nodata = float(page.tags.valueof(_GDAL_NODATA, "0").replace(",", "."))
    if dtype.kind == "f" and not np.isfinite(nodata):
        return str(nodata)
    return str(float(np.nan_to_num(storable(nodata, dtype))))


@lru_cache(256)
def _local_header(path: str, size: int, changed: int) -> TiffHeader | None:
    with open(path, "rb") as file:
        return read_header(file)


def local_header(path: str) -> TiffHeader | None:
    """The header of a file on disk, parsed once for each version of the file."""
    status = os.stat(path)
    return _local_header(path, status.st_size, status.st_mtime_ns)


@lru_cache(64)
def _remote_header(file: storage.Pinned) -> TiffHeader | None:
    return read_header(storage.PagedFile(file))  # type: ignore[arg-type]


@dataclass(frozen=True)
class TiffArray(ChunkedArray):
    """A TIFF on disk, or one version of a remote one, whose `table` of blocks travels with it."""

    file: str | storage.Pinned
    layout: Layout
    table: np.ndarray | None = field(default=None, compare=False)

    @classmethod
    def of(cls, file: str | storage.Pinned, header: TiffHeader) -> TiffArray:
        sent = isinstance(file, storage.Pinned) and header.table.size <= 2 * _MOST_SENT
        return cls(header.layout.chunks, file, header.layout, header.table if sent else None)

    def read(self, key: Key) -> np.ndarray:
        window = Assembly(key, self.chunks, self.layout.dtype)
        table = self._table()
        spans = {}
        for index in window.indexes:
            offset, length = table[index].tolist()
            if length:
                spans[index] = (offset, offset + length)
            else:
                window.put(index, float(self.layout.absent))
        for (index, (start, stop)), data in zip(spans.items(), self._encoded(spans.values()), strict=True):
            if len(data) != stop - start:
                raise OSError(f"it is truncated: a block of {stop - start} bytes has {len(data)}")
            try:
                window.decode(index, partial(self._decode, data, index))
            except (RuntimeError, ValueError) as error:
                raise OSError(f"the block at byte {start} is corrupt ({error})") from None
        return window.values

    def _table(self) -> np.ndarray:
        if self.table is not None:
            return self.table
        header = local_header(self.file) if isinstance(self.file, str) else _remote_header(self.file)
        if header is None or header.layout != self.layout:
            raise OSError("it was replaced by a file of another layout after it was opened")
        return header.table

    def _encoded(self, spans: Iterable[tuple[int, int]]) -> Iterator[bytes]:
        if isinstance(self.file, storage.Pinned):
            yield from (future.result() for future in storage.request_spans(self.file, list(spans)))
            return
        with open(self.file, "rb") as file:
            for start, stop in spans:
                file.seek(start)
                yield file.read(stop - start)

    def _decode(self, data: bytes, index: Index, out: np.ndarray) -> None:
        layout = self.layout
        down = layout.roles.index("y")
        block = out.reshape(*layout.block, -1)
        target = block.reshape(-1).view(np.uint8)
        if decoder := _DECODERS[layout.compression]:
            size = len(getattr(imagecodecs, decoder)(data, out=target))
        else:
            size = min(len(data), len(target))
            target[:size] = np.frombuffer(data, np.uint8, size)
        # The last strip holds only the rows that are in the image.
        rows = block[: layout.shape[down] - index[down] * len(block)]
        if size < rows.nbytes:
            raise ValueError(f"it holds {size} bytes, not {rows.nbytes}")
        if layout.predictor == _DIFFERENCES:
            whole = rows.view(f"u{rows.itemsize}")  # differences are of the bits, also for floats
            imagecodecs.delta_decode(whole, axis=1, out=whole)
        elif layout.predictor == _FLOAT_DIFFERENCES:
            rows[...] = imagecodecs.floatpred_decode(rows, axis=1)
