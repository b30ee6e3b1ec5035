"""Find a block's pixels without data, and make room in a dtype to mark more of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .bands import Bands, fill_values


def with_fill(dtype: np.dtype) -> tuple[np.dtype, float]:
    """A dtype that holds every value of another, and a fill that is none of them."""
    if dtype.kind == "f" or dtype.itemsize > 2:
        return np.result_type(dtype, np.float32), np.nan
    wider = np.dtype(f"i{2 * dtype.itemsize}")
    return wider, float(np.iinfo(wider).min)


def with_nodata(bands: Bands, dtype: np.dtype) -> tuple[Bands, np.dtype]:
    """Bands that all have a value for nodata, and the dtype that this takes."""
    undeclared = np.isnan(bands.nodata)
    if dtype.kind == "f" or not undeclared.any():
        return bands, dtype
    wider, fill = with_fill(dtype)
    return replace(bands, nodata=np.where(undeclared, fill, bands.nodata)), wider


def fill_in(values: np.ndarray, bands: Bands, where: np.ndarray) -> None:
    """Set some pixels of (band, y, x) values to each band's fill."""
    if where.any():
        np.copyto(values, bands.nodata[:, None, None].astype(values.dtype), where=where)


def lost_fills(stored: np.dtype, wider: np.dtype) -> np.ndarray:
    """The fill-like values of a dtype that are none in a wider one, such as a byte's 255."""
    own = fill_values(stored)
    return own[~np.isin(own, fill_values(wider))]


def widened(stored: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """(band, y, x) values in a wider dtype, in which every undeclared fill still looks like one."""
    if stored.dtype == dtype:
        return stored
    values = stored.astype(dtype)
    suspects = np.isin(stored[0], lost_fills(stored.dtype, dtype))
    if suspects.any():
        np.copyto(values, 0, where=suspects & (stored == stored[0]).all(axis=0))
    return values


def band_fills(bands: Bands) -> np.ndarray:
    """For each band, the float32 value that is nodata in it whatever the others hold, or NaN."""
    with np.errstate(over="ignore"):
        return np.where(bands.zero_fill, np.nan, bands.nodata).astype(np.float32)


def valid_bands(stored: np.ndarray, bands: Bands) -> np.ndarray:
    """How many good bands each pixel of (band, y, x) values has: 0 for a fill, declared or not.

    It is a count, since some products have bands that are fill everywhere.
    """
    from ..kernels.validity import count_valid  # opening a scene should not wait for numba

    flat = np.require(stored, requirements=["C", "W", "A"]).reshape(len(stored), -1)
    counts = np.empty(flat.shape[1], np.int32)
    with np.errstate(over="ignore"):
        fill_like = fill_values(stored.dtype).astype(np.float32)
    good = np.flatnonzero(bands.good | ~bands.good.any())
    count_valid(flat, good, band_fills(bands), fill_like, counts)
    return counts.reshape(stored.shape[1:])
