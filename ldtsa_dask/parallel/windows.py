"""Work that has to know where it is: windows of two arrays in one task, and tiles rewritten in place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import xarray as xr
from dask.task_spec import DataNode, Task
from numpy.typing import DTypeLike

from ..scene.grid import Tile, Tiling, Window
from .graph import Graph, Node, Shared, call
from .lazy import lazy_array, raster_of, rasters_of
from .progress import tracked
from .scheduling import stream
from .tiles import TiledArray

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
    tiled, other_tiled = rasters_of(array, other)
    shared = Shared(label, func)
    tiles = tiled.tiles()
    jobs = []
    for tile in tiles:
        whole = tiled.tiling.window(tile)
        parts = Tiling(whole.shape, (side, side))
        jobs += [(tile, parts.window(part).shifted(whole.top, whole.left)) for part in parts]

    def build(graph: Graph, job: tuple[Tile, Window]) -> Node:
        tile, window = job
        if window == tiled.tiling.window(tile) and not tiled.arrays:
            block = tiled.tile(graph, tile)
        else:
            block = tiled.window(graph, window)
        part = beneath(window)
        paired = DataNode(None, None) if part.empty else other_tiled.window(graph, part)
        return Task(None, call, graph.shared(shared), block, window, paired, part)

    jobs_per_tile = max(1, len(jobs) // max(1, len(tiles)))
    results = stream(label, jobs, build, tiled.reach * jobs_per_tile)
    return (result for _, result in tracked(label, results, len(jobs)))


class _Rewritten(TiledArray):
    def __init__(
        self, base: TiledArray, func: Callable[[np.ndarray, Window], np.ndarray], dtype: DTypeLike | None
    ) -> None:
        self.base = base
        self.shared = Shared("rewrite", func)
        self.arrays = base.arrays
        self.urls = base.urls
        self.large_blocks = base.large_blocks
        dtype = base.dtype if dtype is None else dtype
        super().__init__(f"tile-{self.shared.key}", base.depth, np.dtype(dtype), base.tiling)

    def chunk(self, graph: Graph, chunk: Tile) -> Node:
        block = self.base.tile(graph, chunk)
        return Task(None, call, graph.shared(self.shared), block, self.tiling.window(chunk))

    def has_data(self, window: Window) -> bool:
        return self.base.has_data(window)

    @property
    def gapless(self) -> bool:
        return self.base.gapless


def rewritten(
    array: xr.DataArray, func: Callable[[np.ndarray, Window], np.ndarray], dtype: DTypeLike | None = None
) -> xr.DataArray:
    """A lazy (y, x) array of `func(block, window)`, for the very tiles that `each_tile` visits.

    `dtype` is that of the function's results, by default the array's.
    """
    tiled = _Rewritten(raster_of(array), func, dtype)
    return array.copy(deep=False, data=lazy_array(tiled, flat=True))
