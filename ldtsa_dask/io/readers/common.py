"""What readers share: tokens, room for a fill value, and reading scattered pixels."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from ...core import buffers
from ...core.bands import Bands
from ...grid import Grid, Window
from ...parallel import plan
from ...scene.source import Source
from .. import storage


def file_token(urls: Iterable[str], grid: Grid, bands: Bands, *more: object) -> str:
    """A token from the files' signatures and their description, which a sidecar may have changed."""
    files = [(url, storage.signature(url)) for url in urls]
    crs = grid.crs and grid.crs.to_wkt()
    return storage.token(files, grid.shape, tuple(grid.transform), crs, hash_of(bands), *more)


def hash_of(bands: Bands) -> str:
    """A digest that equal bands share."""
    columns = (bands.wavelengths, bands.scale, bands.offset, bands.nodata, bands.good)
    return storage.token(bands.labels, bands.separate, [c is not None and c.tobytes().hex() for c in columns])


def is_store(url: str) -> bool:
    """Whether a folder is a zarr group or array."""
    return any(storage.exists(f"{url}/{name}") for name in ("zarr.json", ".zgroup", ".zarray"))


def with_fill(dtype: np.dtype) -> tuple[np.dtype, float]:
    """A dtype that holds every value of another, and a fill that is none of them."""
    if dtype.kind == "f" or dtype.itemsize > 2:
        return np.result_type(dtype, np.float32), np.nan
    wider = np.dtype(f"i{2 * dtype.itemsize}")
    return wider, float(np.iinfo(wider).min)


def natural(text: str) -> list[str | int]:
    """A sort key by which B2 comes before B10."""
    return [int(part) if n % 2 else part.lower() for n, part in enumerate(re.split(r"(\d+)", text))]


def read_pixels(source: Source, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Stored values of some pixels as (band, pixel), in bounded memory however far apart they lie."""
    out = buffers.empty((len(rows), len(source.bands)), source.dtype)
    pixels = plan.tile_pixels(2 * len(source.bands) * source.dtype.itemsize)
    tiling = plan.tiling_for(source.grid.shape, source.block, pixels)
    tiles = rows // tiling.size[0] * tiling.counts[1] + cols // tiling.size[1]
    for tile in np.unique(tiles):
        at = np.flatnonzero(tiles == tile)
        down, across = rows[at], cols[at]
        box = Window(int(down.min()), int(across.min()), int(down.max()) + 1, int(across.max()) + 1)
        out[at] = source.read(box).transpose(1, 2, 0)[down - box.top, across - box.left]
    return out.T
