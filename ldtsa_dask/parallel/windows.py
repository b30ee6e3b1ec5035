"""Work that has to know where it is: windows of two rasters in one task, and tiles rewritten in place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import xarray as xr
from dask.task_spec import DataNode, Task

from ..scene.grid import Tile, Tiling, Window
from .graph import Graph, Node, Shared, stream
from .lazy import lazy_array, raster_of, rasters_of
from .progress import tracked
from .rasters import Raster, call

Result = TypeVar("Result")


def each_pair(
    label: str,
    array: xr.DataArray,
    other: xr.DataArray,
    beneath: Callable[[Window], Window],
    side: int,
    func: Callable[[np.ndarray, Window, np.ndarray | None, Window], Result],
) -> Iterator[Result]:
    """`func(block, window, other block, other window)` all over `array`, whose tiles are computed once.

    Windows are at most `side` long. `beneath` gives the part of `other` that goes with one; where that
    is empty, the other block is None.
    """
    (raster, second), shared = rasters_of(array, other), Shared(label, func)
    jobs = []
    for tile in filter(raster.covers, raster.tiling):
        whole = raster.tiling.window(tile)
        parts = Tiling(whole.shape, (side, side))
        corner = Window(-whole.top, -whole.left, 0, 0)
        jobs += [(tile, parts.window(part).within(corner)) for part in parts]

    def build(graph: Graph, job: tuple[Tile, Window]) -> Node:
        tile, window = job
        alone = window == raster.tiling.window(tile) and not raster.arrays
        block = raster.tile(graph, tile) if alone else raster.window(graph, window)
        part = beneath(window)
        paired = DataNode(None, None) if part.empty else second.window(graph, part)
        return Task(None, call, graph.shared(shared), block, window, paired, part)

    reach = raster.reach * max(1, len(jobs) // len(raster.tiling))
    return (result for _, result in tracked(label, stream(label, jobs, build, reach), len(jobs)))


class _Rewritten(Raster):
    def __init__(self, base: Raster, func: Callable[[np.ndarray, Window], np.ndarray]) -> None:
        self.base, self.shared = base, Shared("rewrite", func)
        self.arrays, self.urls, self.deep = base.arrays, base.urls, base.deep
        super().__init__(f"tile-{self.shared.key}", base.depth, base.dtype, base.tiling)

    def tile(self, graph: Graph, tile: Tile) -> Node:
        block = self.base.tile(graph, tile)
        return Task(None, call, graph.shared(self.shared), block, self.tiling.window(tile))

    def covers(self, tile: Tile) -> bool:
        return self.base.covers(tile)


def rewritten(array: xr.DataArray, func: Callable[[np.ndarray, Window], np.ndarray]) -> xr.DataArray:
    """A lazy (y, x) array of `func(block, window)`, for the very tiles that `each_tile` visits."""
    return array.copy(deep=False, data=lazy_array(_Rewritten(raster_of(array), func), flat=True))
