"""Where a picture lies on the map and on the ground."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..accuracy.areas import ground_steps
from .layout import SIDE, Axis, Layout


class Ruler(NamedTuple):
    """Map coordinates at both ends of each stretch that is shown, and their shares of the picture's side.

    Shares rise from the left edge, or from the top edge.
    """

    coordinates: np.ndarray
    shares: np.ndarray

    @property
    def units(self) -> float:
        """The map units that the picture's side stands for, at its scale."""
        return float(abs(self.coordinates[1] - self.coordinates[0]) / (self.shares[1] - self.shares[0]))

    def share_of(self, coordinates: np.ndarray) -> np.ndarray:
        return _extended(coordinates, self.coordinates, self.shares)

    def coordinate_of(self, shares: np.ndarray) -> np.ndarray:
        return _extended(shares, self.shares, self.coordinates)


def _extended(values: np.ndarray, known: np.ndarray, results: np.ndarray) -> np.ndarray:
    """Linear interpolation that carries on beyond both ends."""
    order = np.argsort(known)
    beyond = values - np.clip(values, known.min(), known.max())
    slope = (results[1] - results[0]) / (known[1] - known[0])
    return np.interp(values, known[order], results[order]) + beyond * slope


class ScaleBar(NamedTuple):
    """A round length as text, and its share of the picture's width."""

    label: str
    share: float


@dataclass(frozen=True, eq=False)
class Frame:
    """A layout turned north up, or first row up where there is no CRS."""

    layout: Layout

    @cached_property
    def x(self) -> Ruler:
        grid = self.layout.grid
        if grid.rotated:
            left, _, right, _ = grid.bounds
            return Ruler(np.array([left, right]), np.array([0.0, 1.0]))
        return _ruler(self.layout.across, grid.transform.c, grid.transform.a, self._mirrored)

    @cached_property
    def y(self) -> Ruler:
        grid = self.layout.grid
        if grid.rotated:
            _, bottom, _, top = grid.bounds
            ends = [bottom, top] if grid.crs is None and grid.transform.e > 0 else [top, bottom]
            return Ruler(np.array(ends), np.array([0.0, 1.0]))
        return _ruler(self.layout.down, grid.transform.f, grid.transform.e, self._upside_down)

    @property
    def _mirrored(self) -> bool:
        return self.layout.grid.transform.a < 0

    @property
    def _upside_down(self) -> bool:
        return self.layout.grid.crs is not None and self.layout.grid.transform.e > 0

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """(left, right, bottom, top) in the raster's coordinates."""
        left, right = self.x.coordinates[[0, -1]].tolist()
        top, bottom = self.y.coordinates[[0, -1]].tolist()
        return left, right, bottom, top

    @property
    def aspect(self) -> float:
        """The length on the ground of a unit of y over that of a unit of x."""
        crs = self.layout.grid.crs
        if crs is None or not crs.is_geographic:
            return 1.0
        latitude = self.y.coordinates[[0, -1]].mean()
        return 1 / math.cos(math.radians(latitude))

    @property
    def ratio(self) -> float:
        """The width at which to show the picture, over its height."""
        return self.x.units / self.y.units / self.aspect

    def place(self, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where some pixels' centres lie, as shares of the picture's width and of its height."""
        xs, ys = self.layout.grid.to_map(rows + 0.5, cols + 0.5)
        return self.x.share_of(xs), self.y.share_of(ys)

    def upright(self, picked: np.ndarray, in_breaks: tuple[int, ...]) -> np.ndarray:
        """The picture of (y, x, channel) picked pixels. It is 0 off the raster."""
        if self.layout.grid.rotated:
            return self._rotated(picked)
        down = self.layout.down
        across = self.layout.across
        if self.layout.broken:
            spaced = np.full((down.length, across.length, len(in_breaks)), in_breaks, picked.dtype)
            spaced[np.ix_(down.places, across.places)] = picked
            picked = spaced
        if self._upside_down:
            picked = picked[::-1]
        return picked[:, ::-1] if self._mirrored else picked

    def _rotated(self, picked: np.ndarray) -> np.ndarray:
        grid = self.layout.grid
        pixel = max(self.x.units, self.y.units) / SIDE

        def centres(ruler: Ruler) -> np.ndarray:
            count = math.ceil(ruler.units / pixel)
            return ruler.coordinate_of((np.arange(count) + 0.5) / count)

        rows, cols = grid.to_pixels(centres(self.x)[None], centres(self.y)[:, None])
        inside = (rows >= 0) & (rows < grid.height) & (cols >= 0) & (cols < grid.width)
        rows = (rows[inside] * picked.shape[0] / grid.height).astype(int)
        cols = (cols[inside] * picked.shape[1] / grid.width).astype(int)
        turned = np.zeros((*inside.shape, picked.shape[2]), picked.dtype)
        turned[inside] = picked[rows, cols]
        return turned

    @cached_property
    def scale_bar(self) -> ScaleBar:
        """At most a third of the width, and true on the ground at the picture's middle; else in pixels."""
        transform = self.layout.grid.transform
        width = self.x.units / math.hypot(transform.a, transform.d)
        metres = self._metres_per_column()
        if metres is not None:
            width *= metres
        power = 10.0 ** math.floor(math.log10(width / 3))
        length = max(digit * power for digit in (1, 2, 5) if digit * power <= width / 3 * (1 + 1e-9))
        if metres is None:
            label = "1 pixel" if length == 1 else f"{length:,g} pixels"
        else:
            label = f"{length / 1000:,g} km" if length >= 1000 else f"{length:g} m"
        return ScaleBar(label, length / width)

    def _metres_per_column(self) -> float | None:
        layout = self.layout
        crs = layout.grid.crs
        if crs is None or not (crs.is_geographic or crs.is_projected):
            return None
        height, width = layout.shape
        step = ground_steps(layout.grid, layout.rows[[height // 2]], layout.cols[[width // 2]])[1]
        metres = float(np.linalg.norm(step))
        return metres if 0 < metres < math.inf else None


def _ruler(axis: Axis, origin: float, pixel: float, reverse: bool) -> Ruler:
    positions = np.column_stack([axis.starts, axis.stops]).ravel()
    shares = np.column_stack([axis.offsets, axis.offsets + axis.counts]).ravel() / axis.length
    coordinates = origin + pixel * positions
    return Ruler(coordinates[::-1], 1 - shares[::-1]) if reverse else Ruler(coordinates, shares)
