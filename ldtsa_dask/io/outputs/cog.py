"""Turn arrays of a filled store into Cloud-Optimised GeoTIFFs, in one pass over the chunks that it holds.

Workers take squares of the grid, and leave the compressed blocks of each, with its first overviews, in a
scratch folder. The submitting process adds the last overviews and puts the blocks in order.
"""

from __future__ import annotations

import math
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...parallel.gather import each
from ...scene.arrays import legend_of
from ...scene.grid import Tile, Tiling, Window
from ..storage import is_local
from . import files, geotags, tiff
from .chunks import StoredLayers
from .claims import claim
from .dataset import written_nodata
from .pyramid import Pyramid
from .store import Store
from .targets import put_file
from .tiff import Level, Span

#: Takes a window's (depth, y, x) values by name, on a worker, and gives something small.
Visitor = Callable[[dict[str, np.ndarray], Window], Any]

#: The side of a block, unless so many bands would make it larger than `_SQUARE_BYTES`.
_BLOCK = 512
#: The most that a square, and the squares that one task reads together, may hold.
_SQUARE_BYTES = 64 << 20
_TASK_BYTES = 128 << 20
#: Below this many pixels, squares are smaller so that every worker gets some.
_MANY_PIXELS = 1 << 27
#: A visitor's windows are no longer than this, since it may need many bytes a pixel.
_VISITED_SIDE = 1024
_SIDECARS = (".aux.xml", ".ovr", ".msk")


class _Job(NamedTuple):
    """Some whole squares, and the stored tiles of each array that they touch."""

    window: Window
    stored: dict[str, list[Tile]]


class _Block(NamedTuple):
    array: str
    level: int
    tile: Tile
    span: Span


class _Outcome(NamedTuple):
    blocks: list[_Block]
    visits: list[tuple[Window, Any]]


@dataclass(frozen=True)
class _Encoder:
    """The workers' part."""

    arrays: Mapping[str, StoredLayers]
    pyramids: Mapping[str, Pyramid]
    squares: Tiling
    scratch: str
    visit: Visitor | None

    def __call__(self, job: _Job) -> _Outcome:
        values = {name: array.read(job.window, job.stored[name]) for name, array in self.arrays.items()}
        file = uuid.uuid4().hex
        content = bytearray()
        blocks = []
        for place in self.squares.touching(job.window):
            square = _unclipped(self.squares, place)
            for name, pyramid in self.pyramids.items():
                part = values[name][:, *square.within(job.window).slices].astype(pyramid.dtype, copy=False)
                for level, tile, data in pyramid.blocks_of(part, square):
                    blocks.append(_Block(name, level, tile, Span(file, len(content), len(data))))
                    content += data
        if blocks:
            files.put(f"{self.scratch}/{file}", content)
        return _Outcome(blocks, self._visits(job, values))

    def _visits(self, job: _Job, values: Mapping[str, np.ndarray]) -> list[tuple[Window, Any]]:
        if self.visit is None:
            return []
        side = min(_VISITED_SIDE, self.squares.size[0])
        windows = Tiling(self.squares.shape, (side, side))
        visits = []
        for place in windows.touching(job.window):
            window = windows.window(place)
            parts = {name: block[:, *window.within(job.window).slices] for name, block in values.items()}
            if not all(self.pyramids[name].is_nodata(part) for name, part in parts.items()):
                visits.append((window, self.visit(parts, window)))
        return visits


def write_geotiffs(
    store: Store, data: xr.Dataset, targets: Mapping[str, str], visit: Visitor | None = None
) -> list[Any]:
    """Write some arrays of a store, by name, to `targets`. Files there are replaced once all are whole.

    `data` describes the arrays. Returns what `visit` gave for each window with data, row by row.
    """
    arrays = {name: array for name, array in store.arrays().items() if name in targets}
    squares = _squares(arrays)
    pyramids = {
        name: _pyramid(array, data[name], min(_BLOCK, squares.size[0])) for name, array in arrays.items()
    }
    descriptions = {name: geotags.describe(data[name]) for name in arrays}
    with ExitStack() as stack:
        claims = [stack.enter_context(claim(target)) for target in targets.values()]
        scratch = stack.enter_context(claims[0].scratch())
        folder = Path(scratch) if is_local(scratch) else stack.enter_context(claims[0].local_scratch())

        encoder = _Encoder(arrays, pyramids, squares, scratch, visit)
        outcomes = each("Writing GeoTIFF", encoder, _jobs(arrays, pyramids, squares), progress=True)
        blocks = list(chain.from_iterable(outcome.blocks for outcome in outcomes))
        if not is_local(scratch):
            parts = {block.span.file for block in blocks}
            files.for_each(scratch, lambda part: files.download(f"{scratch}/{part}", folder / part), parts)

        def assemble(name: str) -> Path:
            path = folder / uuid.uuid4().hex
            own = [block for block in blocks if block.array == name]
            tiff.write(path, descriptions[name].fields, _levels(pyramids[name], own, squares, folder), folder)
            if sidecar := descriptions[name].sidecar:
                path.with_suffix(".aux.xml").write_text(sidecar, encoding="utf-8")
            return path

        with ThreadPoolExecutor(len(targets)) as pool:
            paths = list(pool.map(assemble, targets))
            for held in set(claims):
                held.require_held()
            list(pool.map(_replace, paths, targets.values()))
    visits = dict(chain.from_iterable(outcome.visits for outcome in outcomes))
    return [visits[window] for window in sorted(visits)]


def _squares(arrays: Mapping[str, StoredLayers]) -> Tiling:
    """They depend on the grid and the types alone, so that every chunking gives the same file."""
    shape = next(iter(arrays.values())).tiling.shape
    pixel_bytes = sum(array.pixel_bytes for array in arrays.values())
    side = 4 * _BLOCK if math.prod(shape) > _MANY_PIXELS else 2 * _BLOCK
    if max(shape) <= _BLOCK:
        side = _BLOCK
    while side > 16 and side * side * pixel_bytes > _SQUARE_BYTES:  # TIFF's blocks are multiples of 16
        side //= 2
    return Tiling(shape, (side, side))


def _pyramid(array: StoredLayers, described: xr.DataArray, block: int) -> Pyramid:
    dtype = geotags.tiff_dtype(array.dtype)
    holds_codes = described.ndim == 2 and legend_of(described) is not None
    return Pyramid(
        shape=array.tiling.shape,
        depth=array.depth,
        dtype=dtype,
        fill=dtype.type(array.fill),
        block=block,
        sparse=written_nodata(described) is not None,
        averaged=dtype.kind == "f" and not holds_codes,
    )


def _jobs(arrays: Mapping[str, StoredLayers], pyramids: Mapping[str, Pyramid], squares: Tiling) -> list[_Job]:
    """Jobs are about as large as a chunk, where that is larger than a square, so that few read each one."""
    chunks = next(iter(arrays.values())).tiling
    side = squares.size[0]
    most = max(1, _TASK_BYTES // (side * side * sum(array.pixel_bytes for array in arrays.values())))
    across = min(most, max(1, round(chunks.size[1] / side)))
    down = min(most // across, max(1, round(chunks.size[0] / side)))
    groups = Tiling(squares.shape, (down * side, across * side))

    stored: dict[Tile, dict[str, list[Tile]]] = defaultdict(lambda: {name: [] for name in arrays})
    listed = files.for_each(next(iter(arrays.values())).folder, StoredLayers.stored_tiles, arrays.values())
    for name, tiles in zip(arrays, listed, strict=True):
        for tile in tiles:
            for group in groups.touching(chunks.window(tile)):
                stored[group][name].append(tile)
    # Without a nodata value, the zeros of an absent chunk are data.
    wanted = list(stored) if all(pyramid.sparse for pyramid in pyramids.values()) else list(groups)
    return [_Job(_unclipped(groups, group), stored[group]) for group in sorted(wanted)]


def _unclipped(tiling: Tiling, tile: Tile) -> Window:
    top = tile[0] * tiling.size[0]
    left = tile[1] * tiling.size[1]
    return Window(top, left, top + tiling.size[0], left + tiling.size[1])


def _levels(pyramid: Pyramid, blocks: list[_Block], squares: Tiling, folder: Path) -> list[Level]:
    """The workers' blocks, and those of the overviews in which a block spans several squares."""
    levels = [Level(tiling, {}) for tiling in pyramid.tilings()]
    for block in blocks:
        levels[block.level].blocks[block.tile] = block.span
    for number in range(1, len(levels)):
        if pyramid.block << number > squares.size[0]:
            pyramid.add_overview(levels[number - 1], levels[number], folder, uuid.uuid4().hex)
    return levels


def _replace(path: Path, target: str) -> None:
    put_file(path, target)
    stale = list(_SIDECARS)  # an older file's would be read as this one's
    if path.with_suffix(".aux.xml").exists():
        put_file(path.with_suffix(".aux.xml"), f"{target}.aux.xml")
        stale.remove(".aux.xml")
    folder, _, name = target.rpartition("/")
    files.delete(folder, [name + ending for ending in stale])
