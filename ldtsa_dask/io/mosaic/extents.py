"""Which files lie on one footprint."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from rasterio.crs import CRS

from ...scene.geometry import moved, near_longitude
from ...scene.grid import Grid
from ...scene.source import Source
from .grid import key_of

DEGREES = CRS.from_epsg(4326)


def extents(sources: Sequence[Source]) -> np.ndarray:
    """(min x, min y, max x, max y) of each source's corners, in terms that can be compared."""
    keys = [key_of(source.grid) for source in sources]
    grids = {key: source.grid for key, source in zip(keys, sources, strict=True)}
    # Tiles of different UTM zones often have the same bounds in numbers.
    mixed = len({grid.crs.wkt for grid in grids.values() if grid.crs}) > 1
    boxes = {key: _in_degrees(grid) if mixed else grid.bounds for key, grid in grids.items()}
    return np.array([boxes[key] for key in keys])


def _in_degrees(grid: Grid) -> tuple[float, ...]:
    corners = grid.to_map(np.array([0, 0, 1, 1]) * grid.height, np.array([0, 1, 0, 1]) * grid.width)
    xs, ys = moved(*corners, grid.crs, DEGREES)
    if np.isnan(xs).any():
        return grid.bounds
    xs = near_longitude(xs, xs[0])
    return xs.min(), ys.min(), xs.max(), ys.max()


def areas(boxes: np.ndarray) -> np.ndarray:
    """The area of each of (..., 4) boxes, and 0 for one that is empty."""
    return np.clip(boxes[..., 2:] - boxes[..., :2], 0, None).prod(axis=-1)


def common_box(boxes: np.ndarray) -> np.ndarray:
    """What all of (box, ..., 4) boxes share."""
    return np.concatenate([boxes[..., :2].max(axis=0), boxes[..., 2:].min(axis=0)], axis=-1)


def footprint_numbers(sources: Sequence[Source]) -> list[int]:
    """A number for each source, the same for those on one footprint."""
    boxes = extents(sources)
    pixel = np.max(areas(boxes) / [source.grid.height * source.grid.width for source in sources]) ** 0.5
    if np.ptp(boxes, axis=0).max() < 0.75 * pixel:
        return [0] * len(sources)  # Bands of other resolutions may differ by a part of a pixel.
    numbers: dict[tuple, int] = {}
    return [numbers.setdefault(tuple(box), len(numbers)) for box in np.round(boxes / pixel, 2).tolist()]


def by_footprint(sources: Sequence[Source]) -> list[list[Source]]:
    """Sources in groups on one footprint, in their order."""
    groups: dict[int, list[Source]] = {}
    for number, source in zip(footprint_numbers(sources), sources, strict=True):
        groups.setdefault(number, []).append(source)
    return list(groups.values())
