"""Plan a mosaic from its files' headers: where each lies, and how their bands and values are joined."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...errors import LdtsaError, redact
from ...scene.bands import Bands
from ...scene.fills import with_nodata
from ...scene.geometry import aligned, footprints, in_degrees, is_cut, transformer
from ...scene.georeference import unplaced_hint
from ...scene.grid import Grid, Window
from ...scene.matching import match_bands
from ...scene.source import Source
from ...scene.views.crop import cropped
from .. import storage
from .grid import key_of
from .source import Mosaic
from .warp import NUDGE


class _Place(NamedTuple):
    """Where a file lies: in which windows, whether on their very pixels, and whether at the CRS's edge."""

    boxes: list[Window]
    exact: bool
    cut: bool


def mosaic(files: Sequence[Source], grid: Grid) -> Mosaic:
    """Files on a grid, in order of precedence."""
    known: dict[tuple, _Place] = {}
    places = []
    for file in files:
        key = key_of(file.grid)
        if key not in known:
            known[key] = _place(file.grid, grid)
        places.append(known[key])
    boxes = np.array([box for place in places for box in place.boxes], int).reshape(-1, 4)
    exact = np.array([place.exact for place in places])
    orders = band_orders(files)
    bands, dtype, converted = _storage(files, orders)
    if dtype.kind != "f" and np.isnan(bands.nodata).any():
        whole = _without_gaps(boxes, grid) if exact.all() else _encloses(files[0].grid, grid)
        if not whole:
            bands, dtype = with_nodata(bands, dtype)
    block, block_offset = _blocks(files, places)
    return Mosaic(
        grid=grid,
        bands=bands,
        dtype=dtype,
        block=block,
        block_offset=block_offset,
        working_bytes=max(file.working_bytes for file in files),
        urls=tuple(dict.fromkeys(url for file in files for url in file.urls)),
        token=storage.token([file.token for file in files], key_of(grid)),
        files=files,
        boxes=boxes,
        owners=np.repeat(np.arange(len(files)), [len(place.boxes) for place in places]),
        exact=exact,
        cut=np.array([place.cut for place in places]),
        orders=orders,
        converted=converted,
    )


def on(grid: Grid, files: Sequence[Source]) -> Source:
    """Files on a grid: the one file itself or a crop of it if that will do, or else their mosaic."""
    if len(files) == 1:
        if key_of(files[0].grid) == key_of(grid):
            return files[0]
        window = aligned(grid, files[0].grid)
        if window and window.clipped(files[0].grid.window) == window:
            return replace(cropped(files[0], window), grid=grid)
    return mosaic(files, grid)


def _place(file: Grid, grid: Grid) -> _Place:
    window = aligned(file, grid)
    if window and not _wraps(file, grid):
        return _Place([window], exact=True, cut=False)
    boxes = footprints(file, grid)
    at_both_ends = bool(boxes) and Window.around(boxes).shape[1] == grid.width
    return _Place(boxes, exact=False, cut=at_both_ends and _is_cut(file, grid))


def _wraps(file: Grid, grid: Grid) -> bool:
    """Whether a file in degrees also lies on a grid 360 degrees further east or west."""
    west, _, east, _ = grid.bounds
    return in_degrees(grid.crs) and (file.bounds[2] - 360 > west + 1e-9 or file.bounds[0] + 360 < east - 1e-9)


def _is_cut(file: Grid, grid: Grid) -> bool:
    """Whether a file reaches both edges of a grid's CRS, which are one line on the ground."""
    west, _, east, _ = grid.bounds
    if in_degrees(grid.crs):
        return east - west > 360
    return is_cut(file, grid.crs)


def require_placed(files: Sequence[Source], crs: Any) -> None:
    """Refuse files that cannot be put on one map."""
    unplaced = [file for file in files if not file.grid.crs]
    if unplaced and (crs is not None or len(unplaced) < len(files)):
        raise LdtsaError(
            f"{name_of(unplaced[0])} has no CRS, so it cannot be placed on the map. Assign it one."
            + unplaced_hint(unplaced[0].attrs)
        )
    lost = [file for file in unplaced if file.grid.transform.is_identity]
    if lost and any(file.grid != files[0].grid for file in files):
        raise LdtsaError(
            f"{name_of(lost[0])} has no map grid, so it cannot be a tile of a mosaic. Open it alone."
            + unplaced_hint(lost[0].attrs)
        )


def band_orders(files: Sequence[Source], wanted: np.ndarray | None = None) -> list[np.ndarray | None]:
    """For each file, the positions of the first file's bands, or of those `wanted`; None for all in order."""
    orders: dict[int, np.ndarray | None] = {}
    for file in files:
        if id(file.bands) not in orders:
            orders[id(file.bands)] = _order(files[0], file, wanted)
    return [orders[id(file.bands)] for file in files]


def _order(first: Source, file: Source, wanted: np.ndarray | None) -> np.ndarray | None:
    if len(file.bands) != len(first.bands) and 1 in (len(file.bands), len(first.bands)):
        raise LdtsaError(
            f"{name_of(first)} has {len(first.bands)} bands and {name_of(file)} has {len(file.bands)}; "
            "tiles and dates need the same bands. Name only the scene's files."
        )
    try:
        order = match_bands(first.bands, file.bands, wanted)
    except LdtsaError as error:
        raise LdtsaError(
            f"{name_of(file)} does not have the bands of {name_of(first)}. Keep those that all files have "
            f"with bands=. {error}"
        ) from None
    return None if np.array_equal(order, np.arange(len(file.bands))) else order


def _storage(files: Sequence[Source], orders: Sequence[np.ndarray | None]) -> tuple[Bands, np.dtype, bool]:
    """A mosaic's bands and dtype, and whether those are physical values since its files differ."""
    kinds = {id(file.bands): (file.bands, order) for file, order in zip(files, orders, strict=True)}
    described = [bands if order is None else bands.take(order) for bands, order in kinds.values()]
    first = described[0]
    good = np.all([bands.good for bands in described], axis=0)
    separate = any(bands.separate for bands in described)
    dtype = files[0].dtype
    if all(file.dtype == dtype for file in files) and all(_stored_alike(first, bands) for bands in described):
        return replace(first, good=good, separate=separate), dtype, False
    physical = Bands.of(len(first), first.labels, first.wavelengths, good=good, separate=separate)
    return physical, np.dtype(np.float32), True


def _stored_alike(one: Bands, other: Bands) -> bool:
    return one.zero_fill == other.zero_fill and all(
        np.array_equal(getattr(one, name), getattr(other, name), equal_nan=True)
        for name in ("scale", "offset", "nodata")
    )


def _without_gaps(boxes: np.ndarray, grid: Grid) -> bool:
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    if areas.sum() < math.prod(grid.shape):
        return False
    import shapely

    return bool(shapely.union_all(shapely.box(*boxes.T)).covers(shapely.box(*grid.window)))


def _encloses(outer: Grid, inner: Grid) -> bool:
    """Whether every pixel's centre of one grid lies in another of the same CRS."""
    rows, cols = np.meshgrid([0.5, inner.height - 0.5], [0.5, inner.width - 0.5])
    places = np.reshape(outer.to_pixels(*inner.to_map(rows, cols)), (2, -1)).T + NUDGE
    return not transformer(outer.crs, inner.crs) and bool(np.all((places >= 0) & (places < outer.shape)))


def _blocks(files: Sequence[Source], places: Sequence[_Place]) -> tuple[tuple[int, int], tuple[int, int]]:
    """The files' usual block and its offset, along each axis on which most of their blocks line up."""
    usual, _ = Counter(tuple(map(min, file.block, file.grid.shape)) for file in files).most_common(1)[0]
    sizes = [1, 1]
    offsets = [0, 0]
    for axis, size in enumerate(usual):
        found = Counter(
            (file.block_offset[axis] - place.boxes[0][axis]) % size
            for file, place in zip(files, places, strict=True)
            if place.exact
        )
        for offset, count in found.items():
            if count > len(files) / 2:
                sizes[axis] = size
                offsets[axis] = offset
    return (sizes[0], sizes[1]), (offsets[0], offsets[1])


def name_of(file: Source) -> str:
    """A file as messages name it."""
    return redact(file.urls[0]) if file.urls else "the array"
