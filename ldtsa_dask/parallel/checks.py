"""The health check of a lazy result, which holds for whichever of its chunks are computed.

One chunk's complaint proves little. It is raised only if none of a few chunks all over the scene is healthy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..errors import LdtsaError
from ..model import health
from ..model.mapper import Mapper
from ..scene.grid import Tile
from ..scene.source import Source
from .stored import Stored

#: Chunks that are tried after a complaint, one by one until one is healthy.
_READ_PROBES = 32
#: A task cannot compute more of a user's Dask array, so this many of its chunks are always computed.
PLANNED_PROBES = 8
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def checked(output: str, results: dict[str, Any], scene_passes: Callable[[], bool]) -> np.ndarray:
    """One output of a chunk, unless the chunk complains and the rest of the scene bears it out."""
    verdict = results["verdict"]
    if verdict not in (health.HEALTHY, health.EMPTY) and not scene_passes():
        raise LdtsaError(verdict)
    return results[output]


def spread(tiles: Sequence[Tile], count: int) -> list[Tile]:
    """Up to `count` tiles, with the first and last. Regular steps could all fall in one column."""
    if len(tiles) <= count:
        return list(tiles)
    shares = np.arange(count - 1) * _GOLDEN_RATIO % 1
    places = [*(shares * len(tiles)).astype(int).tolist(), len(tiles) - 1]
    return [tiles[place] for place in dict.fromkeys(places)]


def of_verdicts(*verdicts: str) -> Callable[[], bool]:
    return partial(bool, health.HEALTHY in verdicts)


@dataclass
class SourceCheck:
    """Reads tiles of `size` when it is first asked, and keeps the answer."""

    size: tuple[int, int]
    wanted: tuple[str, ...]
    passed: bool | None = None

    def passes(self, mapper: Mapper, source: Source) -> bool:
        if self.passed is None:
            scene = Stored(source, self.size)
            windows = map(scene.tiling.window, spread(scene.tiles(), _READ_PROBES))
            verdicts = (mapper.per_pixel(source.read(window), self.wanted)["verdict"] for window in windows)
            self.passed = health.HEALTHY in verdicts
        return self.passed
