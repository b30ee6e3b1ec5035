"""Which values of each product's quality layer mean fill, cloud or cloud shadow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...scene.bands import Bands
from ...scene.concurrency import map_reads
from ...scene.grid import Window
from ...scene.source import Source
from .. import storage


@dataclass(frozen=True)
class Rule:
    """A pixel is flagged if it has one of `bits` set, holds one of `values`, or reaches `at_least`.

    `bands` are the positions of the layer's bands that count.
    """

    bits: tuple[int, ...] = ()
    values: tuple[int, ...] = ()
    at_least: int | None = None
    bands: tuple[int, ...] = (0,)

    def flagged(self, layer: np.ndarray) -> np.ndarray:
        """Where a (band, y, x) quality layer flags a pixel.

        >>> LANDSAT_QA_PIXEL.flagged(np.array([[[21824, 22280, 1]]])).tolist()
        [[False, True, True]]
        """
        found = np.zeros(layer.shape[1:], bool)
        for band in self.bands:
            plane = layer[band]
            if self.bits:
                # A copy made in a GIS often holds the codes as floats.
                codes = np.nan_to_num(plane).astype(np.int64) if plane.dtype.kind == "f" else plane
                found |= (codes & np.array(sum(1 << bit for bit in self.bits)).astype(codes.dtype)) != 0
            for value in self.values:
                found |= plane == value
            if self.at_least is not None:
                found |= plane >= self.at_least
        return found


#: Fill, dilated cloud, cirrus, cloud and cloud shadow.
LANDSAT_QA_PIXEL = Rule(bits=(0, 1, 2, 3, 4))
#: Cirrus, cloud, next to cloud or shadow, and cloud shadow. The fill, 255, has them all.
HLS_FMASK = Rule(bits=(0, 1, 2, 3))
#: No data, saturated or defective, cloud shadow, cloud of medium and high probability, and thin cirrus.
SENTINEL_2_SCL = Rule(values=(0, 1, 3, 8, 9, 10))
#: Opaque cloud and cirrus; the third band is snow.
SENTINEL_2_CLASSI = Rule(at_least=1, bands=(0, 1))
#: Medium and thick cirrus.
ENMAP_CIRRUS = Rule(at_least=2)
NON_ZERO = Rule(at_least=1)


@dataclass(kw_only=True, eq=False)
class Flags(Source):
    """One band that is 1 where any of some quality layers flags a pixel, and otherwise 0."""

    layers: Sequence[tuple[Source, Rule]]

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        def flagged(entry: tuple[Source, Rule]) -> np.ndarray:
            layer, rule = entry
            return rule.flagged(layer.read(window))

        found = np.logical_or.reduce(map_reads(flagged, self.layers, self.remote))
        return found[None].view(np.uint8)


def flags(layers: Sequence[tuple[Source, Rule]]) -> Source | None:
    """Quality layers on one grid, each with its rule, as a source's `quality`."""
    if not layers:
        return None
    first = layers[0][0]
    urls = [url for layer, _ in layers for url in layer.urls]
    parts: list[Any] = [(layer.token, rule) for layer, rule in layers]
    return Flags(
        grid=first.grid,
        bands=Bands.of(1),
        dtype=np.dtype(np.uint8),
        block=first.block,
        urls=tuple(dict.fromkeys(urls)),
        token=storage.token(parts),
        layers=layers,
    )
