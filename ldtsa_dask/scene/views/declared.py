"""A source with the names, nodata, scale or offset that its files do not declare, or declare wrongly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import LdtsaError
from ..bands import Bands
from ..grid import Grid, Window
from ..source import Source
from ..spectral import storable
from .crop import description_of

PerBand = float | Sequence[float] | str | None


@dataclass(kw_only=True, eq=False)
class Declared(Source):
    """The values of `base`, described anew."""

    base: Source

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        return self.base.read(window, bands)

    def covers(self, window: Window) -> bool:
        return self.base.covers(window)


def described_as(source: Source, bands: Bands) -> Source:
    """A source whose stored values mean what `bands` says."""
    if bands is source.bands:
        return source
    columns = [column.tolist() for column in (bands.scale, bands.offset, bands.nodata)]
    description = description_of(source, (bands.labels, columns))
    description["bands"] = bands
    return Declared(**description, base=source)


def placed_on(source: Source, grid: Grid) -> Source:
    """A source whose pixels are those of a grid of its shape."""
    description = description_of(source, (tuple(grid.transform), grid.crs and grid.crs.wkt))
    description["grid"] = grid
    return Declared(**description, base=source)


def declared(
    bands: Bands, dtype: np.dtype, nodata: float | None = None, scale: PerBand = None, offset: PerBand = None
) -> Bands:
    """Bands with whichever of a user's values are given, or the very same bands if none is."""
    changes: dict[str, Any] = {}
    if nodata is not None:
        given = _numbers("nodata", nodata, 1)
        held = storable(given, dtype)
        if np.isfinite(given[0]) and np.isnan(held[0]):
            raise LdtsaError(f"nodata is {nodata}, which the scene's {dtype} values cannot be.")
        changes["nodata"] = np.repeat(held, len(bands))
    for name, value in (("scale", scale), ("offset", offset)):
        if value is not None:
            changes[name] = _numbers(name, value, len(bands))
            if not np.isfinite(changes[name]).all():
                raise LdtsaError(f"{name} is {value!r}; expected finite numbers.")
    if scale is not None and not changes["scale"].all():
        raise LdtsaError("scale is 0; expected the factor that makes stored values physical, such as 0.0001.")
    return replace(bands, **changes) if changes else bands


def _numbers(name: str, value: Any, count: int) -> np.ndarray:
    try:
        numbers = np.array(value.split(",") if isinstance(value, str) else value, float)
        return np.broadcast_to(numbers, (count,)).copy()
    except (TypeError, ValueError):
        each = f", or one for each of the {count} bands" if count > 1 else ""
        raise LdtsaError(f"{name} is {value!r}; expected a number{each}.") from None
