"""Find the pixels under points, lines and polygons, in small windows around them and nowhere else."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from ...kernels.regions import members
from ...scene.grid import Grid, Window
from ..pixels import ClassSizes, Pixels, Pool, without_conflicts
from .positions import positions_in

_SIDE = 512
#: Under a cap, where a class's polygons cover more pixels than this, the largest are drawn on a lattice.
_MOST_BURNT = 1 << 22
#: No polygon is thinned to much fewer pixels than this.
_LEAST_BURNT = 64


class Burner:
    """Shapes in pixel coordinates (x is the column), with a code and a group each.

    A polygon labels the pixels whose centres it holds, or if there are none the pixel that it lies in.
    `points` are labelled pixels to add to those of the shapes.
    """

    def __init__(self, shapes: np.ndarray, codes: np.ndarray, groups: np.ndarray, points: Pixels) -> None:
        order = np.lexsort((groups, codes))
        self.shapes = shapes[order]
        self.codes = codes[order]
        self.groups = groups[order]
        self.points = points.take(np.argsort(points.rows, kind="stable"))

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    def windows(self, window: Window, among: np.ndarray | None = None) -> Iterator[Window]:
        """Small, disjoint parts of a window that hold all that the shapes, or those `among` a mask, label."""
        near = self._near(window)
        if among is not None:
            near = near[among[near]]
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

    def labels_in(self, window: Window) -> tuple[Pixels, int]:
        """Reference labels: every point, even two in one pixel, and each pixel under shapes of one class."""
        burnt = [self.burn(part) for part in self.windows(window)]
        points = self.points.take(positions_in(self.points, window))
        pixels = Pixels.stacked([points, *(sure for sure, _ in burnt)])
        return pixels, sum(clashing.size for _, clashing in burnt)

    def among(self, pixels: Pixels) -> Pixels:
        """Those of some pixels that hold a point, or whose centres a polygon holds, with its class."""
        centres = shapely.points(pixels.cols + 0.5, pixels.rows + 0.5)
        shape, pixel = shapely.STRtree(centres).query(self.shapes, "contains")
        held = Pixels(pixels.rows[pixel], pixels.cols[pixel], self.codes[shape], self.groups[shape])
        return Pixels.stacked([held, self.points.take(np.isin(self.points.places, pixels.places))])

    def fill(self, pool: Pool, grid: Grid) -> None:
        """Add each labelled pixel of a grid to a pool, once."""
        ids, codes, sizes = self._group_sizes(grid)
        chances = ClassSizes.of(codes, sizes).chances(codes, sizes) if len(ids) else sizes
        strides = _strides(codes, sizes) if pool.quota.most else np.ones(len(ids), int)

        def add(pixels: Pixels, stride: int, conflicts: int = 0) -> None:
            group = np.searchsorted(ids, pixels.groups)
            wanted = strides[group] == stride
            pool.add(pixels.take(wanted), stride**2, chances[group[wanted]] * stride**2)
            pool.conflicts += conflicts

        shape_strides = strides[np.searchsorted(ids, self.groups)]
        unseen = np.ones(self.points.size, bool)
        for window in self.windows(grid.window, shape_strides == 1):
            pixels, clashing = self.burn(window)
            conflicts = clashing.size
            here = positions_in(self.points, window)
            if len(here):
                both = Pixels.stacked([pixels, self.points.take(here)])
                pixels, conflicts = without_conflicts(both, clashing)
                unseen[here] = False
            add(pixels, 1, conflicts)
        pixels, conflicts = without_conflicts(self.points.take(unseen))
        add(pixels, 1, conflicts)
        for stride in np.unique(strides[strides > 1]).tolist():
            for pixels in self._on_lattice(grid, stride, shape_strides == stride):
                add(pixels.take(~np.isin(pixels.places, self.points.places)), stride)

    def _group_sizes(self, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The groups in rising order, with each one's class and about how many pixels it has on a grid."""
        sizes = np.where(shapely.get_dimensions(self.shapes) == 2, shapely.area(self.shapes), 0)
        sizes = np.where(sizes > 0, sizes, shapely.length(self.shapes))
        partly = ~shapely.covers(box_of(grid.window), shapely.envelope(self.shapes))
        clipped = shapely.intersection(shapely.make_valid(self.shapes[partly]), box_of(grid.window))
        sizes[partly] = np.where(shapely.area(clipped) > 0, shapely.area(clipped), shapely.length(clipped))
        sizes = np.concatenate([sizes, np.ones(self.points.size)])
        groups = np.concatenate([self.groups, self.points.groups])
        ids, first, group = np.unique(groups, return_index=True, return_inverse=True)
        codes = np.concatenate([self.codes, self.points.codes])[first]
        return ids, codes, np.maximum(np.rint(np.bincount(group, sizes)), 1)

    def _on_lattice(self, grid: Grid, stride: int, among: np.ndarray) -> Iterator[Pixels]:
        """The middle pixel of each block of `stride`, where it is labelled, around some of the shapes."""
        shrunk = shapely.transform(self.shapes, lambda xy: xy / stride)
        coarse = Burner(shrunk, self.codes, self.groups, Pixels.stacked([]))
        middle = stride // 2
        whole = Window(0, 0, (grid.height + middle) // stride, (grid.width + middle) // stride)
        for window in coarse.windows(whole, among):
            pixels = coarse.burn(window)[0]
            yield pixels._replace(rows=pixels.rows * stride + middle, cols=pixels.cols * stride + middle)


def _strides(codes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each group, the odd spacing of a lattice on which its class has few enough pixels."""
    strides = np.ones(len(codes), int)
    for at in members(codes).values():
        most = _MOST_BURNT
        while most > _LEAST_BURNT and np.minimum(sizes[at], most).sum() > _MOST_BURNT:
            most //= 2
        # Powers of three, so that there are few lattices to go through.
        powers = np.ceil(np.log(sizes[at] / most) / np.log(9)).clip(min=0)
        strides[at] = 3 ** powers.astype(int)
    return strides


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
