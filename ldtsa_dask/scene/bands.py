"""What a scene's bands mean, and which of its stored values are nodata."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

#: Fills in common use. MODIS has -28672 and netCDF -32767; the limits of 16 bits outlive a cast to floats.
_USUAL_FILLS = (0, -999, -9999, 9999, -99999, -28672, -32767, -32768, 32767, 65535)
#: The limits of float32 as various programs round them, netCDF's default, and the climate models'.
_FLOAT_FILLS = (-3.4028235e38, 3.4028235e38, -3.402823e38, -3.40282e38, -3.4e38, 9.969209968386869e36, 1e20)


@lru_cache
def fill_values(dtype: np.dtype) -> np.ndarray:
    """The values of a dtype that are a fill, declared or not, where a pixel has one in every band.

    >>> fill_values(np.dtype("uint16")).tolist()
    [0, 9999, 32767, 65535]
    """
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        rounded = np.array(_FLOAT_FILLS, np.float32).tolist()
        values = [*_USUAL_FILLS, *_FLOAT_FILLS, *rounded, -largest, largest]
    elif dtype.kind == "b":
        values = [0]
    else:
        limits = np.iinfo(dtype)
        values = [value for value in _USUAL_FILLS if limits.min <= value <= limits.max]
        values += [limits.min, limits.max]
    with np.errstate(over="ignore"):
        held = np.unique(np.array(values, dtype))
    held = held[np.isfinite(held)]
    held.flags.writeable = False
    return held


@dataclass(frozen=True, eq=False)
class Bands:
    """One entry a band. A stored value means `value * scale + offset`.

    Attributes
    ----------
    labels : unique names, or whole numbers where the bands have no names.
    wavelengths : in nm, or None.
    nodata : the declared fill as stored, NaN for none. NaN and infinity are always nodata.
    good : False where the product flags a band as bad.
    separate : the bands come from separate files or variables, each with a footprint of its own.
    """

    labels: tuple[str, ...] | tuple[int, ...]
    wavelengths: np.ndarray | None
    scale: np.ndarray
    offset: np.ndarray
    nodata: np.ndarray
    good: np.ndarray
    separate: bool = False

    @classmethod
    def of(
        cls,
        count: int,
        labels: Sequence[str] | Sequence[int] | None = None,
        wavelengths: ArrayLike | None = None,
        scale: ArrayLike = 1.0,
        offset: ArrayLike = 0.0,
        nodata: ArrayLike | None = None,
        good: ArrayLike = True,
        separate: bool = False,
    ) -> Bands:
        """Bands from one value for all or one for each. Missing or repeated labels give way to 1, 2, ..."""

        def each(values: ArrayLike | None, dtype: type = float) -> np.ndarray:
            return np.broadcast_to(np.asarray(values, dtype), (count,)).copy()

        if labels is None or len(set(labels)) < count or any(label in (None, "") for label in labels):
            labels = range(1, count + 1)
        return cls(
            tuple(np.asarray(labels).tolist()),
            None if wavelengths is None else each(wavelengths),
            each(scale),
            each(offset),
            each(nodata),
            each(good, bool),
            separate,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def named(self) -> bool:
        return isinstance(self.labels[0], str)

    @property
    def zero_fill(self) -> bool:
        """Whether fill is a pixel of all zeros, so that a zero in some bands alone is a measurement."""
        return not self.separate and bool(np.all(self.nodata == 0))

    def take(self, index: ArrayLike) -> Bands:
        """The bands at some positions."""
        at = np.asarray(index, int)
        return Bands(
            tuple(self.labels[n] for n in at),  # type: ignore[arg-type]
            None if self.wavelengths is None else self.wavelengths[at],
            self.scale[at],
            self.offset[at],
            self.nodata[at],
            self.good[at],
            self.separate,
        )

    def describe(self, position: int | np.integer) -> str:
        """A band as messages name it, such as `130 (1331.2 nm)`."""
        label = str(self.labels[position])
        if self.wavelengths is None or f"{self.wavelengths[position]:g}" in label:
            return label
        return f"{label} ({self.wavelengths[position]:g} nm)"

    def filled(self, stored: np.ndarray) -> np.ndarray:
        """Where stored values, bands first, are their band's fill or not finite."""
        with np.errstate(over="ignore"):
            nodata = self.nodata.astype(stored.dtype if stored.dtype.kind == "f" else float)
        return (stored == _down(nodata, stored)) | ~np.isfinite(stored)

    def undeclared_fill(self, stored: np.ndarray) -> np.ndarray:
        """The pixels of stored values, bands first, that have one undeclared `fill_values` in every band."""
        found = _uniform_fill(stored)
        found[found] = ~self.filled(stored[:, found]).all(axis=0)
        return found

    def missing(self, stored: np.ndarray) -> np.ndarray:
        """Where stored values, bands first, are nodata. A pixel is valid if no band in use is missing."""
        in_band = ~np.isfinite(stored) if self.zero_fill else self.filled(stored)
        return in_band | _uniform_fill(stored)

    def physical(self, stored: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """Stored values, bands first, with scale and offset applied and NaN for nodata."""
        with np.errstate(over="ignore"):
            values = stored * _down(self.scale, stored)
            values += _down(self.offset, stored)
            values = values.astype(dtype, copy=False)
        values[self.missing(stored)] = np.nan
        return values


def _uniform_fill(stored: np.ndarray) -> np.ndarray:
    """The pixels that have one of `fill_values` in every band."""
    found = np.asarray(np.isin(stored[0], fill_values(stored.dtype)))
    suspects = stored[:, found]
    found[found] = (suspects == suspects[0]).all(axis=0)
    return found


def _down(per_band: np.ndarray, like: np.ndarray) -> np.ndarray:
    return per_band.reshape(-1, *[1] * (like.ndim - 1))
