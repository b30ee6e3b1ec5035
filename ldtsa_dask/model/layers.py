"""The one table of output layers: what a model can give, and the shape and type of each."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..scene.legend import Legend


class Layer(NamedTuple):
    """An output.

    Attributes
    ----------
    dimension : what it has an entry for, "component" or "class"; None if it is one value a pixel.
    contextual : whether a model with context needs a pixel's neighbours for it.
    codes : whether it holds class codes, and not float32.
    """

    long_name: str
    dimension: str | None = None
    contextual: bool = True
    codes: bool = False


class Storage(NamedTuple):
    """How one model's output is held."""

    depth: int
    dtype: np.dtype
    nodata: float


LAYERS = {
    "components": Layer("reduced spectrum", "component", contextual=False),
    "classes": Layer("class", codes=True),
    "confidence": Layer("probability of the mapped class"),
    "probabilities": Layer("probability of each class", "class"),
    "novelty": Layer("distance from the training spectra"),
}
#: What `apply` gives unless it is told otherwise.
DEFAULT_LAYERS = ("components", "classes", "confidence")


def storage_of(name: str, components: int, legend: Legend) -> Storage:
    """How a layer is held, for a model of so many components and a map of this legend."""
    layer = LAYERS[name]
    if layer.codes:
        return Storage(1, *legend.storage)
    depths = {None: 1, "component": components, "class": len(legend.without_unknown().codes)}
    return Storage(depths[layer.dimension], np.dtype(np.float32), np.nan)


def pixel_bytes(names: Iterable[str], components: int, legend: Legend) -> int:
    """The bytes of one pixel in some layers."""
    held = [storage_of(name, components, legend) for name in names]
    return sum(each.depth * each.dtype.itemsize for each in held)
