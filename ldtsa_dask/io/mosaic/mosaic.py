"""Tiles on one grid: a window reads only the files that it touches, and the first valid pixel wins."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from ...errors import LdtsaError, redact
from ...kernels import buffers
from ...scene.bands import Bands
from ...scene.grid import Grid, Window
from ...scene.matching import match_bands
from ...scene.source import Source
from .. import storage
from ..readers.common import fill_in, resampled, with_fill
from .grid import Resolution, aligned, common_grid, reach, transformer

#: Sends centres that fall on a pixel's edge all to the same side, whatever the rounding.
_NUDGE = 1e-6


@dataclass(kw_only=True, eq=False)
class Mosaic(Source):
    """Files in order of precedence.

    Attributes
    ----------
    boxes : (file, 4) windows that hold the files.
    exact : (file,) whether a file's pixels are those of its box, so that it needs no warping.
    orders : for each file, the positions of the mosaic's bands in it, or None if they are the same.
    converted : whether files differ in how they store values, so that the mosaic holds physical ones.
    """

    files: Sequence[Source]
    boxes: np.ndarray
    exact: np.ndarray
    orders: Sequence[np.ndarray | None]
    converted: bool

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_index"}

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(shapely.box(*self.boxes.T))

    def _touching(self, window: Window) -> list[int]:
        inner = shapely.box(window.top + 0.5, window.left + 0.5, window.bottom - 0.5, window.right - 0.5)
        return sorted(self._index.query(inner).tolist())

    def covers(self, window: Window) -> bool:
        return bool(self._touching(window))

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        files = self._touching(window)
        parts = [Window(*self.boxes[n].tolist()).clipped(window) for n in files]
        if parts == [window] and self.exact[files[0]]:
            return self._part(files[0], window)[bands]
        out = buffers.empty((len(self.bands), *window.shape), self.dtype)
        written = np.zeros(window.shape, bool)
        for n, part in zip(files, parts, strict=True):
            slices = part.within(window).slices
            target, taken = out[(slice(None), *slices)], written[slices]
            if not taken.any():
                target[...] = self._part(n, part)
            else:
                held = np.where(taken, self._valid_bands(target), -1)
                if held.min() < self.bands.good.sum():
                    values = self._part(n, part)
                    np.copyto(target, values, where=self._valid_bands(values) > held)
            taken[...] = True
        fill_in(out, self.bands, ~written)
        return out[bands]

    def _valid_bands(self, values: np.ndarray) -> np.ndarray:
        """How many good bands each pixel has. A count, since some products have bands that are all fill."""
        count = np.zeros(values.shape[1:], np.int16)
        if self.bands.zero_fill:
            seen = np.zeros(values.shape[1:], bool)
            for band in np.flatnonzero(self.bands.good):
                seen |= values[band] != 0
                count += np.isfinite(values[band])
            return count * seen
        for band in np.flatnonzero(self.bands.good):
            count += ~self.bands.take([band]).filled(values[band, None])[0]
        return count

    def _part(self, n: int, window: Window) -> np.ndarray:
        """One file's values in a window within its box, with the mosaic's bands, dtype and fill."""
        file = self.files[n]
        if self.exact[n]:
            return self._conformed(n, file.read(window.within(Window(*self.boxes[n].tolist()))))
        # Each pixel's own centre is projected, without interpolation, so tiling cannot change the result.
        rows, cols = np.mgrid[window.slices] + 0.5
        xs, ys = self.grid.to_map(rows, cols)
        if warp := transformer(self.grid.crs, file.grid.crs):
            xs, ys = warp.transform(xs, ys)
        with np.errstate(invalid="ignore"):
            rows, cols = np.floor(np.array(file.grid.to_pixels(xs, ys)) + _NUDGE)
        stored, outside = resampled(file, rows, cols)
        values = self._conformed(n, stored)
        fill_in(values, self.bands, outside)
        return values

    def _conformed(self, n: int, stored: np.ndarray) -> np.ndarray:
        own, order = self.files[n].bands, self.orders[n]
        if order is not None:
            own, stored = own.take(order), stored[order]
        if not self.converted:
            return stored.astype(self.dtype, copy=False)
        out = buffers.empty(stored.shape, self.dtype)
        # Comparing in float32 is twice as fast, and exact for the dtypes that it holds.
        fills = own.nodata.astype(np.result_type(stored.dtype, np.float32))
        blank = ~stored.any(axis=0) if own.zero_fill else None
        for band, (plane, values) in enumerate(zip(out, stored, strict=True)):
            with np.errstate(over="ignore"):
                np.multiply(values, np.float32(own.scale[band]), out=plane)
            if own.offset[band]:
                plane += np.float32(own.offset[band])
            np.putmask(plane, values == fills[band] if blank is None else blank, np.nan)
        return out


def mosaic(
    files: Sequence[Source], crs: Any = None, resolution: Resolution = None, grid: Grid | None = None
) -> Mosaic:
    """Files on `grid`, or on the one that `crs`, `resolution` and the files' own grids give."""
    _check_placed(files, crs)
    grid = grid or common_grid([file.grid for file in files], crs, resolution)
    windows = [aligned(file.grid, grid) for file in files]
    exact = np.array([window is not None for window in windows])
    # A margin covers the bulge of a warped edge between the points that were projected.
    boxes = np.array([w or reach(file.grid, grid).padded(2) for w, file in zip(windows, files, strict=True)])
    kinds: dict[int, Source] = {}
    for file in files:
        kinds.setdefault(id(file.bands), file)
    orders = {key: _order(files[0], file) for key, file in kinds.items()}
    described = [kinds[key].bands if at is None else kinds[key].bands.take(at) for key, at in orders.items()]
    first, dtype = described[0], files[0].dtype
    converted = any(file.dtype != dtype for file in files) or not all(
        _stored_alike(first, b) for b in described
    )
    bands = replace(
        first, good=np.all([b.good for b in described], axis=0), separate=any(b.separate for b in described)
    )
    if converted:
        dtype = np.dtype(np.float32)
        bands = Bands.of(
            len(bands), bands.labels, bands.wavelengths, good=bands.good, separate=bands.separate
        )
    elif dtype.kind != "f" and np.isnan(bands.nodata).any():
        _check_seen(files, boxes, exact)
        if not (_without_gaps(boxes, grid) if exact.all() else _encloses(files[0].grid, grid)):
            dtype, fill = with_fill(dtype)
            bands = replace(bands, nodata=np.where(np.isnan(bands.nodata), fill, bands.nodata))
    return Mosaic(
        grid=grid,
        bands=bands,
        dtype=dtype,
        block=_block(files, boxes, exact),
        urls=tuple(url for file in files for url in file.urls),
        token=storage.token(
            [file.token for file in files], grid.shape, tuple(grid.transform), grid.crs and grid.crs.wkt
        ),
        files=files,
        boxes=boxes,
        exact=exact,
        orders=[orders[id(file.bands)] for file in files],
        converted=converted,
    )


def _check_placed(files: Sequence[Source], crs: Any) -> None:
    unplaced = [file for file in files if not file.grid.crs]
    if unplaced and (crs is not None or len(unplaced) < len(files)):
        raise LdtsaError(
            f"{_name(unplaced[0])} has no CRS, so it cannot be placed on the map. Assign it one."
        )
    if len(files) > 1 and (lost := [file for file in unplaced if file.grid.transform.is_identity]):
        raise LdtsaError(
            f"{_name(lost[0])} has no map grid, so it cannot be a tile of a mosaic. Open it alone."
        )


def _check_seen(files: Sequence[Source], boxes: np.ndarray, exact: np.ndarray) -> None:
    """Without nodata, a file on the very grid of the first could never show."""
    if len(files) > 1 and exact.all() and (boxes == boxes[0]).all():
        raise LdtsaError(
            f"{_name(files[0])} and {_name(files[1])} have one grid and no nodata, so as a mosaic the first "
            "would hide the rest. Open one, or stack their bands with xarray.concat."
        )


def _order(first: Source, file: Source) -> np.ndarray | None:
    if len(file.bands) != len(first.bands) and 1 in (len(file.bands), len(first.bands)):
        raise LdtsaError(
            f"{_name(first)} has {len(first.bands)} bands and {_name(file)} has {len(file.bands)}; "
            "the tiles of a mosaic need the same bands. Name only the scene's files."
        )
    try:
        order = match_bands(first.bands, file.bands)
    except LdtsaError as error:
        raise LdtsaError(f"{_name(file)} does not have the bands of {_name(first)}. {error}") from None
    return None if np.array_equal(order, np.arange(len(file.bands))) else order


def _stored_alike(one: Bands, other: Bands) -> bool:
    return one.zero_fill == other.zero_fill and all(
        np.array_equal(getattr(one, name), getattr(other, name), equal_nan=True)
        for name in ("scale", "offset", "nodata")
    )


def _without_gaps(boxes: np.ndarray, grid: Grid) -> bool:
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    whole = shapely.box(*grid.window)
    return bool(areas.sum() >= whole.area and shapely.union_all(shapely.box(*boxes.T)).covers(whole))


def _encloses(outer: Grid, inner: Grid) -> bool:
    """Whether every pixel's centre of one grid lies in another of the same CRS."""
    rows, cols = np.meshgrid([0.5, inner.height - 0.5], [0.5, inner.width - 0.5])
    places = np.reshape(outer.to_pixels(*inner.to_map(rows, cols)), (2, -1)).T + _NUDGE
    return not transformer(outer.crs, inner.crs) and bool(np.all((places >= 0) & (places < outer.shape)))


def _block(files: Sequence[Source], boxes: np.ndarray, exact: np.ndarray) -> tuple[int, int]:
    """The files' usual block, along each axis on which most of them start at a multiple of it."""
    blocks = Counter(tuple(map(min, file.block, file.grid.shape)) for file in files)
    rows, cols = (
        size if np.mean(exact & (boxes[:, axis] % size == 0)) > 0.5 else 1
        for axis, size in enumerate(blocks.most_common(1)[0][0])
    )
    return rows, cols


def _name(file: Source) -> str:
    return redact(file.urls[0])
