"""Scenes that a user has done arithmetic on.

xarray keeps attributes through arithmetic, so `scene * 2.75e-5 - 0.2` still declares the scale that it has
just applied, and a fill that it has moved. The values tell which declarations still hold.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr
from dask.utils import key_split

from ..errors import LdtsaError
from .bands import Bands

#: The key in a scene's encoding for the dtype that its attributes describe. Arithmetic drops encodings.
AS_DECLARED = "as_declared"
_ARITHMETIC = {"add", "sub", "subtract", "mul", "multiply", "truediv", "divide", "true_divide"}
_CONDITIONS = {"eq", "ne", "lt", "le", "gt", "ge", "isin", "isnan", "isfinite", "isnull", "notnull"}
#: With a scale up to this, stored and physical values are too far apart in size to be confused.
_SMALL_SCALE = 1e-3
#: Among fewer bands, one value in all of them may be a grey pixel.
_FEWEST_BANDS = 4


def is_untouched(array: xr.DataArray) -> bool:
    """Whether an array's values are still those that its attributes were written for."""
    encoding = array.encoding
    described = encoding.get(AS_DECLARED, encoding.get("rasterio_dtype", encoding.get("dtype")))
    # `copy(data=...)` keeps the encoding, but a scale that is applied turns integers into floats.
    return described is not None and str(described) == str(array.dtype)


def without_stale(values: xr.Variable, bands: Bands) -> tuple[xr.Variable, Bands]:
    """Values of (..., band, y, x) and their bands, without a scale already applied or a fill left behind.

    Of a Dask array, a chunk or a few are computed, and only if it is made by arithmetic and declares a scale.
    """
    scaled = (bands.scale != 1) | (bands.offset != 0)
    has_fill = np.isfinite(bands.nodata).all()
    if not (scaled.any() or has_fill) or (values.chunks and not _has_arithmetic(values)):
        return values, bands
    if values.dtype.kind == "f" and scaled.any() and _is_applied(values, bands, scaled):
        values = _without_scaled_fill(values, bands)
        nodata = np.where(bands.nodata == 0, np.nan, bands.nodata)
        bands = replace(bands, scale=np.ones(len(bands)), offset=np.zeros(len(bands)), nodata=nodata)
    elif not has_fill:
        return values, bands
    return _without_moved_fill(values, bands), bands


def _has_arithmetic(values: xr.Variable) -> bool:
    """Whether arithmetic went into a Dask array's values, and not only into a condition for `where`."""
    needs = values.data.__dask_graph__().dependencies
    waiting = [values.data.name]
    seen = set(waiting)
    while waiting:
        name = waiting.pop()
        if key_split(name) in _ARITHMETIC:
            return True
        if key_split(name) not in _CONDITIONS:
            waiting += needs[name] - seen
            seen |= needs[name]
    return False


def _is_applied(values: xr.Variable, bands: Bands, scaled: np.ndarray) -> bool:
    scale = bands.scale[scaled, None]
    offset = bands.offset[scaled, None]
    for sample in _samples(values):
        found = sample[scaled].astype(float)
        measured = np.isfinite(found) & (found != 0) & (found != bands.nodata[scaled, None])
        if not measured.any():
            continue
        with np.errstate(invalid="ignore"):
            stored = ((found - offset) / scale)[measured]
        if np.all(2 * found[measured] % 1 == 0):
            return False  # whole numbers, or medians of them
        whole = np.abs(stored - np.rint(stored)).max() < 0.05
        return bool(np.median(np.abs(stored)) <= 65535 and (whole or np.abs(scale).max() <= _SMALL_SCALE))
    if not values.chunks:
        return False
    raise LdtsaError(
        f"The scene declares a scale of {scale[0, 0]:g} and was changed by arithmetic, which may have "
        "applied it already. Pass the scene without the arithmetic, since a declared scale is always "
        "applied, or remove the attributes scale_factor, add_offset and _FillValue."
    )


def _samples(values: xr.Variable) -> Iterator[np.ndarray]:
    """Thinned values as (band, pixel), from the middle chunk first."""
    parts = [values.data]
    if values.chunks:
        data = values.data
        others = [axis for axis, dim in enumerate(values.dims) if dim != "band"]
        counts = [data.numblocks[axis] for axis in others]
        total = int(np.prod(counts))
        spread = np.linspace(0, total - 1, 9).astype(int).tolist()
        parts = []
        for number in dict.fromkeys([total // 2, *spread]):
            *lead, row, col = np.unravel_index(number, counts)
            parts.append(data.blocks[(*lead, slice(None), row, col)])
    for part in parts:
        down, across = (max(1, size // 128) for size in part.shape[-2:])
        thinned = np.asarray(part[..., ::down, ::across])
        yield np.moveaxis(thinned, -3, 0).reshape(values.sizes["band"], -1)


def _without_scaled_fill(values: xr.Variable, bands: Bands) -> xr.Variable:
    if np.isnan(bands.nodata).all():
        return values
    fill = xr.Variable("band", (bands.nodata * bands.scale + bands.offset).astype(values.dtype))
    step = xr.Variable("band", np.abs(bands.scale).astype(values.dtype))
    filled = abs(values - fill) < step / 4
    return values.where(~(filled.all("band") if bands.zero_fill else filled))


def _without_moved_fill(values: xr.Variable, bands: Bands) -> xr.Variable:
    """One negative value in every band is no measurement, but what an offset or scale makes of a fill."""
    if len(bands) < _FEWEST_BANDS or values.dtype == np.uint8:
        return values
    first = values.isel(band=0)
    # An unsigned value that goes below 0 wraps round.
    signed = first.astype(f"i{values.dtype.itemsize}") if values.dtype.kind == "u" else first
    suspects = (signed < 0) & (first != bands.nodata[0])
    if not values.chunks and not suspects.any():
        return values
    moved = suspects & (values == first).all("band")
    if not values.chunks and not moved.any():
        return values
    return values.where(~moved, xr.Variable("band", bands.nodata.astype(values.dtype))).transpose(
        *values.dims
    )
