"""What a scene's bands mean, and which of its stored values are nodata."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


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

    def missing(self, stored: np.ndarray) -> np.ndarray:
        """Where stored values, bands first, are nodata. A pixel is valid if no band in use is missing."""
        if self.zero_fill:
            return ~np.isfinite(stored) | ~stored.any(axis=0)
        return self.filled(stored)

    def physical(self, stored: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """Stored values, bands first, with scale and offset applied and NaN for nodata."""
        with np.errstate(over="ignore"):
            values = stored * _down(self.scale, stored)
            values += _down(self.offset, stored)
            values = values.astype(dtype, copy=False)
        values[self.missing(stored)] = np.nan
        return values


def _down(per_band: np.ndarray, like: np.ndarray) -> np.ndarray:
    return per_band.reshape(-1, *[1] * (like.ndim - 1))
