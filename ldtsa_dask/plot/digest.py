"""All that a report needs of a job's results, gathered from tiles that are being read anyway."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..accuracy.extents import ExtentCounter, Extents, map_legend
from ..labels.layers import as_layer
from ..parallel.gather import each_tile
from ..parallel.lazy import raster_of
from ..scene.arrays import grid_of
from ..scene.grid import Window
from ..scene.legend import Legend
from .frame import Frame
from .layout import Layout, Thinned, data_windows
from .overview import Overview

#: The results that are drawn.
DRAWN = ("classes", "confidence", "novelty")


class TileDigest(NamedTuple):
    """A tile's class areas, and its pixels that the pictures show."""

    extents: Extents
    thinned: dict[str, Thinned]


@dataclass(frozen=True)
class _Digester:
    layout: Layout
    counter: ExtentCounter

    def __call__(self, blocks: Mapping[str, np.ndarray], window: Window) -> TileDigest:
        extents = self.counter(blocks["classes"], window) if "classes" in blocks else Extents()
        thinned = {name: self.layout.thinned(blocks[name], window) for name in DRAWN if name in blocks}
        return TileDigest(extents, thinned)


class Digest:
    """Class areas and screen-sized copies of a job's results. Making one reads nothing.

    Workers call `of_tile(blocks, window)` on windows that do not overlap, with the results' blocks by
    name. `add` takes what they give in any order, and the outcome does not depend on the windows.

    Parameters
    ----------
    classes : the lazy class map, for its grid and legend.
    scene : what is mapped, for where it has data.
    """

    def __init__(self, classes: xr.DataArray, scene: xr.DataArray) -> None:
        self.layer = as_layer(classes)
        #: (n, 4) windows outside which there is no data.
        self.windows = data_windows(scene)
        self.frame = Frame(Layout.around(grid_of(classes), self.windows))
        self.of_tile = _Digester(self.frame.layout, ExtentCounter.of(self.layer))
        self.extents = Extents()
        self.views = {"classes": Overview.empty(self.frame, 1, classes.dtype)}

    def add(self, part: TileDigest) -> None:
        self.extents.add(part.extents)
        for name, thinned in part.thinned.items():
            if name not in self.views:
                self.views[name] = Overview.empty(self.frame, 1, thinned.values.dtype)
            self.views[name].add(thinned)

    def read(self, results: Mapping[Any, xr.DataArray]) -> Digest:
        """Make a pass of its own over each result, where the scene has data."""
        for name in filter(results.__contains__, DRAWN):
            tiling = raster_of(results[name]).tiling
            tiles = {tile for window in self.windows.tolist() for tile in tiling.touching(Window(*window))}
            visit = partial(_of_one, self.of_tile, name)
            for part in each_tile(f"Reading {name}", results[name], visit, sorted(tiles)):
                self.add(part)
        return self

    @property
    def legend(self) -> Legend:
        return map_legend(self.layer, self.extents.pixels)

    @property
    def areas(self) -> list[dict[str, Any]]:
        """As `class_areas` gives them."""
        return self.of_tile.counter.table(self.extents, self.legend)


def _of_one(digester: _Digester, name: str, block: np.ndarray, window: Window) -> TileDigest:
    return digester({name: block}, window)
