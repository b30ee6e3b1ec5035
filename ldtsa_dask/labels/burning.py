"""Find the pixels under points, lines and polygons, in small windows around them and nowhere else."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from ..scene.grid import Window
from .pixels import Pixels

_SIDE = 512


class Burner:
    """Shapes in pixel coordinates (x is the column), with a code and a group each.

    A polygon labels the pixels whose centres it holds, or if there are none the pixel that it lies in.
    `points` are labelled pixels to add to those of the shapes.
    """

    def __init__(self, shapes: np.ndarray, codes: np.ndarray, groups: np.ndarray, points: Pixels) -> None:
        order = np.lexsort((groups, codes))
        self.shapes, self.codes, self.groups = shapes[order], codes[order], groups[order]
        self.points = points.take(np.argsort(points.rows, kind="stable"))

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    def points_in(self, window: Window) -> Pixels:
        some = self.points.take(slice(*np.searchsorted(self.points.rows, [window.top, window.bottom])))
        return some.take((some.cols >= window.left) & (some.cols < window.right))

    def windows(self, window: Window, among: np.ndarray | None = None) -> Iterator[Window]:
        """Small, disjoint parts of a window that hold all that the shapes, or those `among` a mask, label."""
        near = self._near(window)
        near = near if among is None else near[among[near]]
        if not len(near):
            return
        left, top, right, bottom = (int(np.floor(v)) for v in shapely.total_bounds(self.shapes[near]))
        window = window.clipped(Window(top, left, bottom + 1, right + 1))
        if window.empty:
            return
        top, left, bottom, right = window
        if max(window.shape) <= _SIDE:
            yield window
        elif window.shape[0] > window.shape[1]:
            yield from self.windows(window._replace(bottom=(top + bottom) // 2), among)
            yield from self.windows(window._replace(top=(top + bottom) // 2), among)
        else:
            yield from self.windows(window._replace(right=(left + right) // 2), among)
            yield from self.windows(window._replace(left=(left + right) // 2), among)

    def _near(self, window: Window) -> np.ndarray:
        return np.sort(self._tree.query(box_of(window)))

    def burn(self, window: Window) -> tuple[Pixels, Pixels]:
        """The pixels of a window under shapes of one class, and those under two classes."""
        near = self._near(window)
        shapes = [(shape.__geo_interface__, n) for n, shape in enumerate(self.shapes[near], 1)]
        if not shapes:
            return Pixels.stacked([]), Pixels.stacked([])
        corner = Affine.translation(window.left, window.top)
        last = rasterize(shapes, window.shape, transform=corner, dtype="int32")
        rows, cols = np.nonzero(last)
        at = near[last[rows, cols] - 1]
        clash = np.zeros(len(at), bool)
        if self.codes[near[0]] != self.codes[near[-1]]:
            # Shapes are in order of code, so the two orders show each pixel's highest and lowest class.
            first = rasterize(shapes[::-1], window.shape, transform=corner, dtype="int32")
            clash = self.codes[near[first[rows, cols] - 1]] != self.codes[at]
        pixels = Pixels(rows + window.top, cols + window.left, self.codes[at], self.groups[at])
        return pixels.take(~clash), pixels.take(clash)


def box_of(window: Window) -> shapely.Polygon:
    return shapely.box(window.left, window.top, window.right, window.bottom)


def holds_no_centre(shapes: np.ndarray) -> np.ndarray:
    """Which of some shapes in pixel coordinates are polygons too small or thin to hold a pixel's centre."""
    empty = np.zeros(len(shapes), bool)
    nearest = np.floor(shapely.bounds(shapely.point_on_surface(shapes))[:, :2]) + 0.5
    doubtful = (shapely.get_dimensions(shapes) == 2) & ~shapely.contains_xy(shapes, nearest)
    for n in np.flatnonzero(doubtful):
        left, top, right, bottom = shapes[n].bounds
        if (right - left + 1) * (bottom - top + 1) <= _SIDE**2:
            rows, cols = np.mgrid[np.floor(top) : bottom, np.floor(left) : right] + 0.5
            empty[n] = not shapely.contains_xy(shapes[n], cols, rows).any()
    return empty
