"""Labels as points, lines and polygons."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import shapely
import xarray as xr
from rasterio.crs import CRS

from ...errors import LdtsaError, listing
from ...io.storage import token
from ...kernels.regions import clusters, joined, lattice_step, touching
from ...parallel.gather import each_tile
from ...parallel.lazy import raster_of
from ...scene.arrays import grid_of
from ...scene.geometry import in_degrees, moved, near_longitude, to_pixels
from ...scene.grid import Grid, Tile, Tiling, Window
from ..base import Groups, Labels, Lookup, NotPlaced, Result, Visitor
from ..pixels import Pixels, Pool, Quota, tally
from . import outlines
from .burning import Burner, box_of, holds_no_centre
from .positions import describe_extent, inside

if TYPE_CHECKING:
    from ..reading.classes import Classes

#: In metres. Points further apart than this are independent, however far the others lie.
_CLUSTER_REACH = 500
_METRES_A_DEGREE = 111_200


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
        parts, rows = outlines.sound_parts(shapes[classes.known], crs)
        if not len(parts):
            raise LdtsaError("No row of the labels has both a class and a position.")
        codes = classes.codes[rows]
        # In order of position, so that the order of a file's rows makes no difference.
        order = np.lexsort((codes, *shapely.bounds(parts).T))
        return cls(
            shapes=parts[order],
            codes=codes[order],
            groups=_grouped(parts[order], codes[order], crs),
            crs=crs,
            in_pixels=in_pixels,
            legend=classes.legend,
            colours=classes.colours,
            own_codes=classes.own_codes,
            from_map=classes.from_map,
            skipped=len(shapes) - len(np.unique(rows)),
        )

    def __repr__(self) -> str:
        names = self.legend_for(np.unique(self.codes)).names
        kind = "shapes" if self.has_polygons else "points"
        return f"<Labels: {len(self.shapes):,} {kind} of {listing(names)}>"

    @property
    def has_polygons(self) -> bool:
        return bool(shapely.get_dimensions(self.shapes).any())

    @property
    def lacks_crs(self) -> bool:
        return self.crs is None and not self.in_pixels

    @cached_property
    def fingerprint(self) -> str:
        content = hashlib.blake2b(b"".join(shapely.to_wkb(self.shapes)) + self.codes.tobytes())
        crs = self.crs and self.crs.to_wkt()
        return token(content.hexdigest(), crs, self.in_pixels, self.legend, self.own_codes)

    def class_counts(self) -> dict[int, int]:
        return tally(self.codes)

    def find(self, grid: Grid, quota: Quota) -> Pool:
        burner = self._placed(grid)
        pool = Pool(quota, off_scene=self._off(burner), notes=self.notes)
        pool.count(dict.fromkeys(self.class_counts(), 0))
        burner.fill(pool, grid)
        return pool

    def among(self, grid: Grid, pixels: Pixels) -> Pixels:
        return self._placed(grid).among(pixels)

    def lookup(self, grid: Grid) -> Lookup:
        return self._placed(grid).labels_in

    def overlay(self, label: str, array: xr.DataArray, visit: Visitor[Result]) -> Iterator[Result]:
        return each_tile(label, array, partial(_visit, self.lookup(grid_of(array)), visit))

    def census(self, array: xr.DataArray) -> tuple[int, int]:
        burner = self._placed(grid_of(array))
        raster = raster_of(array)
        empty = _tiles_with_labels(burner, raster.tiling).difference(raster.tiles())
        return self._off(burner), sum(burner.labels_in(raster.tiling.window(tile))[0].size for tile in empty)

    def extent(self, grid: Grid) -> str:
        bounds = tuple(shapely.total_bounds(self.shapes))
        left, bottom, right, top = bounds
        if self.in_pixels:
            size = f"{grid.height} x {grid.width} pixels"
            return f"rows {int(bottom)} to {int(top)}, columns {int(left)} to {int(right)} of {size}"
        text = describe_extent(bounds, self.crs)
        xs, ys = moved(np.array([left, right]), np.array([bottom, top]), self.crs, grid.crs)
        if self.crs and grid.crs and self.crs != grid.crs and np.isfinite([xs, ys]).all():
            text += f", or {describe_extent((xs.min(), ys.min(), xs.max(), ys.max()), grid.crs)}"
        return text

    def misplacement(self, grid: Grid) -> str:
        if self.in_pixels:
            return "Rows and columns count from 0, from the top left corner of this scene."
        xs, ys = shapely.get_coordinates(shapely.centroid(self.shapes)).T
        trials = [((ys, xs), self.crs, "They would lie on it if x and y were swapped.")]
        if self.crs is None:
            advice = "They declare no CRS and are in longitude and latitude. Give crs='EPSG:4326'."
            trials.append(((xs, ys), CRS.from_epsg(4326), advice))
        elif in_degrees(self.crs):
            advice = "They would lie on it with other signs; west and south are negative."
            trials += [(places, self.crs, advice) for places in ((-xs, ys), (xs, -ys), (-xs, -ys))]
        for places, crs, advice in trials:
            if inside(*to_pixels(*places, crs, grid), grid.window)[0].any():
                return advice
        return super().misplacement(grid)

    def all_groups(self) -> Groups:
        is_polygon = shapely.get_dimensions(self.shapes) == 2
        sizes = shapely.area(self.shapes)
        sizes[~is_polygon] = sizes[is_polygon].min() if is_polygon.any() else 1
        ids, first, group = np.unique(self.split_groups, return_index=True, return_inverse=True)
        return Groups(ids, self.codes[first], np.bincount(group, sizes))

    def keeping(self, ids: np.ndarray) -> Labels:
        at = np.isin(self.split_groups, ids)
        return replace(self, shapes=self.shapes[at], codes=self.codes[at], groups=self.groups[at])

    @cached_property
    def split_groups(self) -> np.ndarray:
        """Each shape's group. With no scene at hand, neighbouring pixels show only as points on a lattice."""
        points = np.flatnonzero(shapely.get_dimensions(self.shapes) == 0)
        if not len(points):
            return self.groups
        xs, ys = shapely.get_coordinates(self.shapes[points]).T
        step = 1 if self.in_pixels else lattice_step(xs, ys)
        if not step:
            return self.groups
        beside = touching(xs - xs.min() + step / 2, ys - ys.min() + step / 2, self.codes[points], step)
        return _merged(self.groups, points, points[beside])

    def _off(self, burner: Burner) -> int:
        return len(self.shapes) - burner.points.size - len(burner.shapes)

    def _placed(self, grid: Grid) -> Burner:
        """The labels that lie on a grid: the shapes to burn, and those that are single pixels."""
        if self.crs is not None and grid.crs is None and grid.transform.is_identity:
            raise NotPlaced(
                f"The labels span {self.extent(grid)}, but the scene has no georeferencing to place them on. "
                "Give it a CRS and transform, or give the labels as a raster or as a CSV of row and column."
            )
        dimensions = shapely.get_dimensions(self.shapes)
        points = np.flatnonzero(dimensions == 0)
        others = np.flatnonzero(dimensions > 0)
        xs, ys = shapely.get_coordinates(self.shapes[points]).T
        rows, cols = (ys, xs) if self.in_pixels else to_pixels(xs, ys, self.crs, grid)
        shapes = outlines.on_grid(self.shapes[others], self.crs, grid)

        small = holds_no_centre(shapes)
        small_cols, small_rows = shapely.get_coordinates(shapely.point_on_surface(shapes[small])).T
        hit, rows, cols = inside(np.r_[rows, small_rows], np.r_[cols, small_cols], grid.window)
        single = np.r_[points, others[small]][hit]
        groups = self.groups
        if len(single):
            # Points in touching pixels are one region, as they would be in a raster.
            groups = _merged(groups, single, single[touching(cols, rows, self.codes[single], 1)])

        frame = box_of(grid.window)
        on_grid = ~small & shapely.intersects(shapes, frame) & ~shapely.touches(shapes, frame)
        burnt = others[on_grid]
        pixels = Pixels(rows, cols, self.codes[single], groups[single])
        return Burner(shapes[on_grid], self.codes[burnt], groups[burnt], pixels)


def overlapping(
    shapes: np.ndarray, codes: np.ndarray, points_too: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of shapes of one class that overlap. Two points in one place count only if asked for."""
    extended = np.flatnonzero(points_too | (shapely.get_dimensions(shapes) > 0))
    one, other = shapely.STRtree(shapes[extended]).query(shapes, "intersects")
    other = extended[other]
    pairs = np.flatnonzero((one != other) & (codes[one] == codes[other]))
    pairs = pairs[~shapely.touches(shapes[one[pairs]], shapes[other[pairs]])]
    return one[pairs], other[pairs]


def _grouped(shapes: np.ndarray, codes: np.ndarray, crs: CRS | None) -> np.ndarray:
    """A group for each shape: those of one class that overlap share one, as do points that cluster."""
    one, other = overlapping(shapes, codes)
    points = np.flatnonzero(shapely.get_dimensions(shapes) == 0)
    leaders = points
    if len(points):
        xs, ys = shapely.get_coordinates(shapes[points]).T
        reach = np.inf
        if in_degrees(crs):
            xs = near_longitude(xs, xs[0]) * np.cos(np.radians(np.median(ys)))
            reach = _CLUSTER_REACH / _METRES_A_DEGREE
        elif crs is not None and crs.is_projected:
            reach = _CLUSTER_REACH / crs.linear_units_factor[1]
        leaders = points[clusters(xs, ys, codes[points], reach)]
    return joined(len(shapes), np.r_[one, points], np.r_[other, leaders])


def _tiles_with_labels(burner: Burner, tiling: Tiling) -> set[Tile]:
    tiles = {tile for window in burner.windows(tiling.whole) for tile in tiling.touching(window)}
    down = burner.points.rows // tiling.size[0]
    across = burner.points.cols // tiling.size[1]
    return tiles.union(zip(down.tolist(), across.tolist(), strict=True))


def _merged(groups: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The shapes' groups, after those of some pairs of shapes have become one."""
    return joined(groups.max() + 1, groups[one], groups[other])[groups]


def _visit(lookup: Lookup, visit: Visitor[Result], block: np.ndarray, window: Window) -> Result:
    return visit(block, window, *lookup(window))
