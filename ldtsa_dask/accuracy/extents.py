"""How many pixels and hectares each class of a map covers, counted one tile at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..labels.layers import Layer, LayerLike, as_layer, has_class
from ..labels.names import NO_CLASS, name_key
from ..labels.pixels import check_class_count, whole_numbers
from ..parallel.gather import each_tile
from ..scene.arrays import grid_of
from ..scene.grid import Window
from ..scene.legend import Legend
from .areas import PixelArea


@dataclass
class Extents:
    """Pixels, and units of area, for each mapped code. Being whole numbers, they add up in any order."""

    pixels: Counter[int] = field(default_factory=Counter)
    units: Counter[int] = field(default_factory=Counter)

    def add(self, other: Extents) -> None:
        self.pixels.update(other.pixels)
        self.units.update(other.units)
        check_class_count(len(self.pixels))


@dataclass(frozen=True)
class ExtentCounter:
    """Counts the classes in blocks of one map."""

    nodata: float | None
    area: PixelArea | None

    @classmethod
    def of(cls, layer: Layer) -> ExtentCounter:
        return cls(nodata_code(layer), PixelArea.of(grid_of(layer.array)))

    def __call__(self, block: np.ndarray, window: Window) -> Extents:
        values = block.reshape(window.shape)
        valid = has_class(values, self.nodata)
        codes, index = indexed(values[valid])
        pixels = np.bincount(index)
        present = np.flatnonzero(pixels)
        check_class_count(len(present))
        units = pixels
        if self.area and self.area.step and len(present):
            units = np.bincount(index, self.area.within(window)[valid])

        def by_code(amounts: np.ndarray) -> Counter[int]:
            return Counter({int(codes[n]): int(amounts[n]) for n in present})

        return Extents(by_code(pixels), by_code(units))

    def hectares(self, extents: Extents, code: int) -> float | None:
        return self.area.hectares(extents.units[code]) if self.area else None

    def table(self, extents: Extents, legend: Legend) -> list[dict[str, Any]]:
        """The result of `class_areas`."""
        return [
            {
                "code": code,
                "name": name,
                "pixels": extents.pixels[code],
                "hectares": self.hectares(extents, code),
            }
            for code, name in legend.name_of.items()
        ]


def class_areas(classes: LayerLike) -> list[dict[str, Any]]:
    """The "code", "name", "pixels" and "hectares" (None without a CRS) of each class of a map.

    The map is read, or computed, once and tile by tile. "unknown" is listed if its legend has that.

    Parameters
    ----------
    classes : DataArray or array of shape (y, x), Dataset with "classes", or path

    Examples
    --------
    >>> [(row["code"], row["pixels"]) for row in class_areas(np.array([[1, 1, 2], [0, 1, 2]]))]
    [(1, 3), (2, 2)]
    """
    layer = as_layer(classes)
    counter = ExtentCounter.of(layer)
    extents = Extents()
    for part in each_tile("Measuring areas", layer.array, counter):
        extents.add(part)
    return counter.table(extents, map_legend(layer, extents.pixels))


def nodata_code(layer: Layer) -> float | None:
    """A map's nodata value. If it declares none that is 0, unless its legend names a real class 0."""
    if layer.nodata is not None:
        return layer.nodata
    name = layer.legend.name_of.get(0, "0") if layer.legend else "0"
    return 0 if name == "0" or name_key(name) in NO_CLASS else None


def map_legend(layer: Layer, found: Iterable[int]) -> Legend:
    """A map's legend without its nodata value, and with all the codes that were `found` on it."""
    if layer.legend is None:
        return Legend.of(found)
    declared = set(layer.legend.codes) - {nodata_code(layer)}
    return layer.legend.only(declared | set(found))


def indexed(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A short list that holds each of a map's codes, and each value's place in it."""
    codes = values if values.dtype in (np.uint8, np.uint16) else whole_numbers(values, "The map")
    if len(codes) and codes.min() >= 0 and codes.max() < 1 << 16:  # these need no sort
        return np.arange(int(codes.max()) + 1), codes
    return np.unique(codes, return_inverse=True)
