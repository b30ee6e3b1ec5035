"""What readers share: tokens, telling formats, and reading scattered pixels."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from ...kernels import buffers
from ...parallel import plan
from ...scene.bands import Bands
from ...scene.grid import Grid, Window
from ...scene.source import Source
from .. import storage

METADATA_FILES = ("zarr.json", ".zgroup", ".zarray", ".zattrs", ".zmetadata")


def file_token(urls: Iterable[str], grid: Grid, bands: Bands, *more: object) -> str:
    """A token from the files' signatures and their description, which a sidecar may have changed."""
    files = [(url, storage.signature(url)) for url in urls]
    crs = grid.crs and grid.crs.to_wkt()
    return storage.token(files, grid.shape, tuple(grid.transform), crs, hash_of(bands), *more)


def hash_of(bands: Bands) -> str:
    """A digest that equal bands share."""
    columns = (bands.wavelengths, bands.scale, bands.offset, bands.nodata, bands.good)
    values = [None if column is None else column.tobytes().hex() for column in columns]
    return storage.token(bands.labels, bands.separate, values)


def is_store(url: str) -> bool:
    """Whether a folder is a zarr group or array."""
    with storage.remembering():
        storage.ask_ahead(f"{url}/{name}" for name in METADATA_FILES)  # opening it will want them all
        return any(storage.exists(f"{url}/{name}") for name in ("zarr.json", ".zgroup", ".zarray"))


def first_bytes(url: str) -> bytes:
    """Enough of a file to tell its format."""
    with storage.open_binary(url) as file:
        return file.read(520)


def is_tiff(url: str) -> bool:
    return first_bytes(url).startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def natural(text: str) -> list[str | int]:
    """A sort key by which B2 comes before B10.

    Examples
    --------
    >>> sorted(["B10", "b2"], key=natural)
    ['b2', 'B10']
    """
    return [int(part) if n % 2 else part.lower() for n, part in enumerate(re.split(r"(\d+)", text))]


def resampled(source: Source, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Stored values at (y, x) planes of row and column numbers, in bounded memory however far apart.

    Returns
    -------
    values : (band, y, x), and arbitrary where `outside`.
    outside : (y, x), True where a position is not in the source.
    """
    inside = (rows >= 0) & (rows < source.grid.height) & (cols >= 0) & (cols < source.grid.width)
    shape = (len(source.bands), *inside.shape)
    if not inside.any():
        return np.zeros(shape, source.dtype), ~inside
    # Repeating a pixel that is read anyway is cheaper than scattering the others into place.
    repeated = inside.argmax()
    rows = np.where(inside, rows, rows.flat[repeated]).astype(int).ravel()
    cols = np.where(inside, cols, cols.flat[repeated]).astype(int).ravel()
    pixels = plan.TILE_BYTES // (len(source.bands) * source.dtype.itemsize)
    if (np.ptp(rows) + 1) * (np.ptp(cols) + 1) <= 1.5 * pixels:
        return _pixels(source, rows, cols).reshape(shape), ~inside
    out = buffers.empty((len(source.bands), len(rows)), source.dtype)
    tiling = plan.tiling_for(source.grid.shape, source.block, pixels)
    tiles = rows // tiling.size[0] * tiling.counts[1] + cols // tiling.size[1]
    for tile in np.unique(tiles):
        at = np.flatnonzero(tiles == tile)
        out[:, at] = _pixels(source, rows[at], cols[at])
    return out.reshape(shape), ~inside


def _pixels(source: Source, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    box = Window(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
    block = source.read(box)
    rows = rows - box.top
    cols = cols - box.left
    if block.strides[0] == block.itemsize:
        return block.transpose(1, 2, 0)[rows, cols].T
    out = buffers.empty((len(block), len(rows)), block.dtype)
    places = rows * box.shape[1] + cols
    for plane, target in zip(block, out, strict=True):
        plane.take(places, out=target, mode="clip")  # the default mode copies through a buffer
    return out
