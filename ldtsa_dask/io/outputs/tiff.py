"""The container of a Cloud-Optimised GeoTIFF, around blocks that are already compressed.

GDAL's COG driver visits every block of the grid in one process, and does not report a full disk. So GDAL only
encodes the tags, and the file is laid out here as that driver does it: all directories first, then the blocks
row by row from the smallest overview to the full image, each between its size and a copy of its last bytes.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...scene.grid import Tile, Tiling

_STRUCTURE = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_GHOST_AREA = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s" % (len(_STRUCTURE), _STRUCTURE)
#: The bytes before a block, and as many after it.
_FRAME = 4
#: A larger file is a BigTIFF.
CLASSIC_BYTES = 2**32 - 1

# TIFF's types and tags, by number.
_LONG = 4
_LONG8 = 16
_TYPE_BYTES = {1: 1, 2: 1, 3: 2, _LONG: 4, 5: 8, 12: 8}
_SUBFILE_TYPE = 254
_WIDTH = 256
_HEIGHT = 257
_BLOCK_WIDTH = 322
_BLOCK_HEIGHT = 323
_BLOCK_OFFSETS = 324
_BLOCK_SIZES = 325
#: GeoTIFF's tags and GDAL's metadata, which overviews do not repeat.
_FULL_IMAGE_ONLY = (33550, 33922, 34264, 34735, 34736, 34737, 42112)


class Field(NamedTuple):
    """The value of a tag, as `length` items of a TIFF type."""

    type: int
    length: int
    data: bytes


class Span(NamedTuple):
    """Where a compressed block waits: some bytes of a scratch file."""

    file: str
    offset: int
    size: int

    def read(self, folder: Path) -> bytes:
        with open(folder / self.file, "rb") as file:
            file.seek(self.offset)
            data = file.read(self.size)
        if len(data) != self.size:
            raise OSError(f"{folder / self.file} is shorter than what was written to it.")
        return data


@dataclass
class Level:
    """The full image or an overview. Readers take the blocks that it lacks for nodata."""

    tiling: Tiling
    blocks: dict[Tile, Span]


def fields_of(tiff: bytes) -> dict[int, Field]:
    """The tags of the first image of a classic little-endian TIFF."""
    (start,) = struct.unpack_from("<I", tiff, 4)
    (count,) = struct.unpack_from("<H", tiff, start)
    fields = {}
    for tag, kind, length, value in struct.iter_unpack("<HHI4s", tiff[start + 2 : start + 2 + 12 * count]):
        size = length * _TYPE_BYTES[kind]
        if size > len(value):
            offset = int.from_bytes(value, "little")
            value = tiff[offset : offset + size]
        fields[tag] = Field(kind, length, value[:size])
    return fields


def write(path: Path, fields: Mapping[int, Field], levels: Sequence[Level], spans_in: Path) -> None:
    """Write the full image, which is the first level, and its overviews."""
    spans = []
    for level in reversed(levels):
        spans += [level.blocks[tile] for tile in sorted(level.blocks)]
    data_bytes = sum(span.size + 2 * _FRAME for span in spans)
    # The header's length does not depend on the offsets in it, so a trial tells where the blocks begin.
    big = data_bytes > CLASSIC_BYTES or len(_header(fields, levels, 0, False)) + data_bytes > CLASSIC_BYTES
    start = len(_header(fields, levels, 0, big))
    with open(path, "wb") as file:
        file.write(_header(fields, levels, start, big))
        for span in spans:
            data = span.read(spans_in)
            file.write(struct.pack("<I", len(data)))
            file.write(data)
            file.write(data[-_FRAME:])


def _header(fields: Mapping[int, Field], levels: Sequence[Level], start: int, big: bool) -> bytes:
    """All that comes before the blocks, if those begin at `start`."""
    directories: list[dict[int, Field]] = []
    for level in reversed(levels):
        offsets = np.zeros(level.tiling.counts, "<u8" if big else "<u4")
        sizes = np.zeros(level.tiling.counts, "<u4")
        for tile in sorted(level.blocks):
            offsets[tile] = start + _FRAME
            sizes[tile] = level.blocks[tile].size
            start += level.blocks[tile].size + 2 * _FRAME
        directory = dict(fields)
        if level is not levels[0]:
            directory = {tag: field for tag, field in fields.items() if tag not in _FULL_IMAGE_ONLY}
            directory[_SUBFILE_TYPE] = _long(1)  # an overview
        directory[_HEIGHT], directory[_WIDTH] = map(_long, level.tiling.shape)
        directory[_BLOCK_HEIGHT], directory[_BLOCK_WIDTH] = map(_long, level.tiling.size)
        directory[_BLOCK_OFFSETS] = Field(_LONG8 if big else _LONG, offsets.size, offsets.tobytes())
        directory[_BLOCK_SIZES] = Field(_LONG, sizes.size, sizes.tobytes())
        directories.insert(0, directory)
    return _encoded(directories, big)


def _long(value: int) -> Field:
    return Field(_LONG, 1, struct.pack("<I", value))


def _encoded(directories: Sequence[Mapping[int, Field]], big: bool) -> bytes:
    """The file's signature, the chain of directories, and the values too long to fit in those."""
    signature = b"II+\0\x08\0\0\0" if big else b"II*\0"
    pointer = struct.Struct("<Q" if big else "<I")
    count = struct.Struct("<Q" if big else "<H")
    entry = struct.Struct("<HHQ8s" if big else "<HHI4s")
    ghost = _even(_GHOST_AREA)

    starts = [len(signature) + pointer.size + len(ghost)]
    for directory in directories:
        starts.append(starts[-1] + count.size + entry.size * len(directory) + pointer.size)
    values_start = starts.pop()

    # The long tables of blocks go last, so that a reader's first request gets everything else.
    values = bytearray()
    places = {}
    keys = chain.from_iterable([(n, tag) for tag in directory] for n, directory in enumerate(directories))
    for n, tag in sorted(keys, key=lambda key: key[1] in (_BLOCK_OFFSETS, _BLOCK_SIZES)):
        if len(directories[n][tag].data) > pointer.size:
            places[n, tag] = pointer.pack(values_start + len(values))
            values += _even(directories[n][tag].data)

    parts = [signature, pointer.pack(starts[0]), ghost]
    for n, directory in enumerate(directories):
        parts.append(count.pack(len(directory)))
        for tag, field in sorted(directory.items()):
            parts.append(entry.pack(tag, field.type, field.length, places.get((n, tag), field.data)))
        parts.append(pointer.pack(starts[n + 1] if n + 1 < len(starts) else 0))
    return b"".join([*parts, values])


def _even(data: bytes) -> bytes:
    """Everything in a TIFF's header begins at an even offset."""
    return data + bytes(len(data) % 2)
