"""Labels as points, lines and polygons."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely
import xarray as xr

from ..errors import LdtsaError, listing
from ..io.storage import token
from ..kernels.regions import clusters, joined, lattice_step, members, touching
from ..parallel.gather import each_tile
from ..parallel.lazy import raster_of
from ..scene.arrays import grid_of
from ..scene.grid import Grid, Window
from .base import Groups, Labels, Result, Visitor
from .burning import Burner, box_of, holds_no_centre
from .classes import Classes
from .pixels import Pixels, Pool, Quota, settled
from .placement import describe_extent, inside, moved, to_pixels

if TYPE_CHECKING:
    from rasterio.crs import CRS

#: Under a cap, a class whose polygons cover more pixels than this is drawn from a coarser lattice.
_MOST_BURNT = 1 << 22


class _Placed(NamedTuple):
    """Labels on a grid: the shapes to burn, the single pixels among them, and how many lie off it."""

    burner: Burner
    off: int


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShapeLabels(Labels):
    """Single-part `shapes`, each with a code and a group.

    Attributes
    ----------
    crs : None takes them to be in the scene's CRS.
    in_pixels : x and y are a column and row of the scene, from its corner.
    """

    shapes: np.ndarray
    codes: np.ndarray
    groups: np.ndarray
    crs: CRS | None
    in_pixels: bool = False

    @classmethod
    def of(
        cls, shapes: np.ndarray, classes: Classes, crs: CRS | None, in_pixels: bool = False
    ) -> ShapeLabels:
        """Labels from a geometry or None for each row of a table."""
        skipped = int((~classes.known | shapely.is_missing(shapes) | shapely.is_empty(shapes)).sum())
        shapes, codes = shapely.force_2d(shapes[classes.known]), classes.codes
        broken = ~shapely.is_valid(shapes) & ~shapely.is_missing(shapes)
        shapes[broken] = shapely.make_valid(shapes[broken], method="structure")
        while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
            shapes, row = shapely.get_parts(shapes, return_index=True)
            codes = codes[row]
        bounds = shapely.bounds(shapes)
        # In order of position, so that the order of a file's rows makes no difference.
        order = np.lexsort((codes, *bounds.T))
        order = order[np.isfinite(bounds[order]).all(axis=1)]
        if not len(order):
            raise LdtsaError("No row of the labels has both a class and a position.")
        shapes, codes = shapes[order], codes[order]
        if crs is not None and crs.is_geographic:
            _check_degrees(shapely.total_bounds(shapes))
        return cls(
            shapes=shapes,
            codes=codes,
            groups=_grouped(shapes, codes),
            crs=crs,
            in_pixels=in_pixels,
            legend=classes.legend,
            own_codes=classes.own_codes,
            skipped=skipped,
        )

    def __repr__(self) -> str:
        names = self.legend_for(np.unique(self.codes)).names
        kind = "shapes" if self.has_polygons else "points"
        return f"<Labels: {len(self.shapes):,} {kind} of {listing(names)}>"

    @property
    def has_polygons(self) -> bool:
        return bool(shapely.get_dimensions(self.shapes).any())

    @cached_property
    def fingerprint(self) -> str:
        content = hashlib.blake2b(b"".join(shapely.to_wkb(self.shapes)) + self.codes.tobytes())
        crs = self.crs and self.crs.to_wkt()
        return token(content.hexdigest(), crs, self.in_pixels, self.legend, self.own_codes)

    def find(self, grid: Grid, quota: Quota) -> Pool:
        (burner, off), pool = self._placed(grid), Pool(quota)
        pool.off_scene = off
        pool.count(dict.fromkeys(np.unique(self.codes).tolist(), 0))
        points = burner.points
        if points.size:
            # Points in touching pixels are one patch, as they would be in a raster.
            ids, group = np.unique(points.groups, return_inverse=True)
            beside = touching(points.cols, points.rows, points.codes, 1)
            points.groups[:] = ids[joined(len(ids), group, group[beside])][group]
        strides = _strides(burner, grid) if quota.most else np.ones(len(burner.codes), int)
        left = np.ones(points.size, bool)
        for window in burner.windows(grid.window, strides == 1):
            pixels, clashing = burner.burn(window)
            first, last = np.searchsorted(points.rows, [window.top, window.bottom])
            cols = points.cols[first:last]
            here = first + np.flatnonzero((cols >= window.left) & (cols < window.right))
            pixels = pixels.take(~np.isin(pixels.codes, burner.codes[strides > 1]))
            conflicts = clashing.size
            if len(here):
                pixels, conflicts = settled(Pixels.stacked([pixels, points.take(here)]), clashing)
                left[here] = False
            pool.add(pixels)
            pool.conflicts += conflicts
        rest = points.take(left & ~np.isin(points.codes, burner.codes[strides > 1]))
        pixels, conflicts = settled(rest, Pixels.stacked([]))
        pool.add(pixels)
        pool.conflicts += conflicts
        for stride in np.unique(strides[strides > 1]).tolist():
            for pixels in _on_lattice(burner, grid, stride, strides == stride):
                pool.add(pixels, stride**2)
        return pool

    def overlay(self, label: str, array: xr.DataArray, visit: Visitor[Result]) -> Iterator[Result]:
        return each_tile(label, array, partial(_visit, self._placed(grid_of(array)).burner, visit))

    def census(self, array: xr.DataArray) -> tuple[int, int]:
        (burner, off), raster = self._placed(grid_of(array)), raster_of(array)
        empty = (raster.tiling.window(tile) for tile in raster.tiling if not raster.covers(tile))
        return off, sum(_labels_in(burner, window)[0].size for window in empty)

    def extent(self, grid: Grid) -> str:
        left, bottom, right, top = bounds = tuple(shapely.total_bounds(self.shapes))
        if self.in_pixels:
            size = f"{grid.height} x {grid.width} pixels"
            return f"rows {int(bottom)} to {int(top)}, columns {int(left)} to {int(right)} of {size}"
        text = describe_extent(bounds, self.crs)
        xs, ys = moved(np.array([left, right]), np.array([bottom, top]), self.crs, grid.crs)
        if self.crs and grid.crs and self.crs != grid.crs and np.isfinite([xs, ys]).all():
            text += f", or {describe_extent((xs.min(), ys.min(), xs.max(), ys.max()), grid.crs)}"
        return text

    def divide(self, choose: Callable[[Groups], np.ndarray]) -> tuple[Labels, Labels]:
        groups, kinds = self.groups.copy(), shapely.get_dimensions(self.shapes)
        points = np.flatnonzero(kinds == 0)
        xs, ys = shapely.get_coordinates(self.shapes[points]).T
        # With no scene at hand, neighbouring pixels show only as points side by side on a lattice.
        if len(points) and (step := 1 if self.in_pixels else lattice_step(xs, ys)):
            beside = touching(xs - xs.min() + step / 2, ys - ys.min() + step / 2, self.codes[points], step)
            groups = joined(groups.max() + 1, groups[points], groups[points[beside]])[groups]
        sizes = shapely.area(self.shapes)
        sizes[kinds < 2] = sizes[kinds == 2].min() if (kinds == 2).any() else 1
        ids, first, group = np.unique(groups, return_index=True, return_inverse=True)
        chosen = choose(Groups(ids, self.codes[first], np.bincount(group, sizes)))[group]
        kept, held = (
            replace(self, shapes=self.shapes[at], codes=self.codes[at], groups=self.groups[at])
            for at in (~chosen, chosen)
        )
        return kept, held

    def _placed(self, grid: Grid) -> _Placed:
        if self.crs is not None and grid.crs is None and grid.transform.is_identity:
            raise LdtsaError(
                f"The labels span {self.extent(grid)}, but the scene has no georeferencing to place them on. "
                "Give it a CRS and transform, or give the labels as a raster or as a CSV of row and column."
            )
        long = shapely.get_dimensions(self.shapes) > 0
        shapes, codes, groups = self._outlines(self.shapes[long], grid), self.codes[long], self.groups[long]
        small, frame = holds_no_centre(shapes), box_of(grid.window)
        places = np.r_[
            self._in_pixels(shapely.get_coordinates(self.shapes[~long]), grid),
            shapely.get_coordinates(shapely.point_on_surface(shapes[small])),
        ]
        hit, rows, cols = inside(places[:, 1], places[:, 0], grid.window)
        single = np.r_[np.flatnonzero(~long), np.flatnonzero(long)[small]][hit]
        points = Pixels(rows, cols, self.codes[single], self.groups[single])
        burnt = ~small & shapely.intersects(shapes, frame) & ~shapely.touches(shapes, frame)
        burner = Burner(shapes[burnt], codes[burnt], groups[burnt], points)
        return _Placed(burner, len(self.shapes) - points.size - int(burnt.sum()))

    def _in_pixels(self, places: np.ndarray, grid: Grid) -> np.ndarray:
        """(column, row) for each (x, y)."""
        if self.in_pixels or not len(places):
            return places
        return np.column_stack(to_pixels(places[:, 0], places[:, 1], self.crs, grid)[::-1])

    def _outlines(self, shapes: np.ndarray, grid: Grid) -> np.ndarray:
        """Lines and polygons in pixel coordinates."""
        if self.crs is not None and grid.crs is not None and self.crs != grid.crs:
            # A long straight edge is a curve in another CRS; this is about 2 km in either unit.
            shapes = shapely.segmentize(shapes, 0.02 if self.crs.is_geographic else 2000)
        places, owner = shapely.get_coordinates(shapes, return_index=True)
        places = self._in_pixels(places, grid)
        # A ring of NaN does not close, so what has no place in the scene's CRS goes far outside it.
        lost = np.isin(owner, owner[np.isnan(places).any(axis=1)])
        return shapely.set_coordinates(shapes.copy(), np.where(lost[:, None], -1e9, places))


def _check_degrees(bounds: np.ndarray) -> None:
    left, bottom, right, top = bounds
    if max(-left, right) > 360 or max(-bottom, top) > 90:
        raise LdtsaError(
            f"The labels should be in longitude and latitude, but span x {left:.8g} to {right:.8g}, y "
            f"{bottom:.8g} to {top:.8g}. Swap them if they are reversed, or give their true CRS with crs=."
        )


def _grouped(shapes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """A group for each shape: those of one class that overlap share one, as do points that cluster."""
    kinds = shapely.get_dimensions(shapes)
    points, others = np.flatnonzero(kinds == 0), np.flatnonzero(kinds > 0)
    two, one = shapely.STRtree(shapes[others]).query(shapes, "intersects")
    one = others[one]
    pairs = np.flatnonzero((one != two) & (codes[one] == codes[two]))
    pairs = pairs[~shapely.touches(shapes[one[pairs]], shapes[two[pairs]])]
    leaders = points
    if len(points):
        xs, ys = shapely.get_coordinates(shapes[points]).T
        leaders = points[clusters(xs, ys, codes[points])]
    return joined(len(shapes), np.r_[one[pairs], points], np.r_[two[pairs], leaders])


def _strides(burner: Burner, grid: Grid) -> np.ndarray:
    """For each shape, the odd spacing of a lattice on which its class has few enough pixels."""
    strides, areas = np.ones(len(burner.codes), int), shapely.area(burner.shapes)
    for at in members(burner.codes).values():
        if areas[at].sum() > _MOST_BURNT:
            area = shapely.area(shapely.clip_by_rect(burner.shapes[at], 0, 0, grid.width, grid.height)).sum()
            strides[at] = int(np.ceil(np.sqrt(area / _MOST_BURNT))) | 1
    return strides


def _on_lattice(burner: Burner, grid: Grid, stride: int, among: np.ndarray) -> Iterator[Pixels]:
    """The middle pixel of each block of `stride`, where it lies under the classes of some of the shapes."""
    shrunk = shapely.transform(burner.shapes, lambda xy: xy / stride)
    coarse, middle = Burner(shrunk, burner.codes, burner.groups, Pixels.stacked([])), stride // 2
    whole = Window(0, 0, (grid.height + middle) // stride, (grid.width + middle) // stride)
    for window in coarse.windows(whole, among):
        pixels = coarse.burn(window)[0]
        pixels = pixels.take(np.isin(pixels.codes, burner.codes[among]))
        yield pixels._replace(rows=pixels.rows * stride + middle, cols=pixels.cols * stride + middle)


def _labels_in(burner: Burner, window: Window) -> tuple[Pixels, int]:
    """Reference labels: every point, even two in one pixel, and each pixel under shapes of one class."""
    burnt = [burner.burn(part) for part in burner.windows(window)]
    pixels = Pixels.stacked([burner.points_in(window), *(sure for sure, _ in burnt)])
    return pixels, sum(clashing.size for _, clashing in burnt)


def _visit(burner: Burner, visit: Visitor[Result], block: np.ndarray, window: Window) -> Result:
    return visit(block, window, *_labels_in(burner, window))
