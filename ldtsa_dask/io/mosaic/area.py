"""An area of interest: read it, find the files that it touches, and put it on a grid."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from rasterio.crs import CRS
from shapely.affinity import translate

from ...errors import LdtsaError, redact
from ...scene.geometry import enclosing, in_degrees, moved, near_longitude, outlines, transformer
from ...scene.grid import Grid, Window
from ...scene.source import Source
from .. import storage
from .extents import DEGREES
from .grid import chosen_crs, key_of

#: Edges bend in another CRS. Pieces of this length stay within about a decimetre of their course.
_PIECE_DEGREES = 0.02
_PIECE_METRES = 2000


@dataclass(frozen=True, eq=False)
class Area:
    """Polygons, with their CRS if that is known, and the file that they came from."""

    shape: shapely.Geometry
    crs: CRS | None = None
    urls: tuple[str, ...] = ()

    @property
    def maybe_degrees(self) -> bool:
        west, south, east, north = self.shape.bounds
        return west >= -360 and east <= 540 and south >= -90 and north <= 90

    def in_degrees(self) -> shapely.Geometry:
        """The polygons in longitude and latitude. One across the antimeridian runs on beyond 180."""
        if not transformer(self.crs, DEGREES):
            return self.shape

        def project(points: np.ndarray) -> np.ndarray:
            xs, ys = moved(points[:, 0], points[:, 1], self.crs, DEGREES)
            if np.isnan(xs).any():
                raise LdtsaError(f"The aoi lies beyond the reach of its CRS, {self.crs}. Check that CRS.")
            return np.column_stack([np.unwrap(xs, period=360), ys])

        parts = shapely.get_parts(_densified(self.shape, self.crs))
        return _polygons([shapely.transform(part, project) for part in parts])

    def search_bounds(self) -> tuple[float, float, float, float] | None:
        """Degrees outside which no catalogue item need be opened, where those are known and plain."""
        if self.crs is None and not self.maybe_degrees:
            return None
        bounds = self.in_degrees().bounds
        return bounds if bounds[0] >= -180 and bounds[2] <= 180 else None


def open_area(aoi: Any) -> Area:
    """Bounds, a vector file, a GeoDataFrame or GeoSeries, or a geometry."""
    if isinstance(aoi, str) and aoi.count(",") == 3 and not os.path.exists(aoi):
        aoi = aoi.strip("()[] ").split(",")
    if isinstance(aoi, str | os.PathLike):
        url = storage.absolute(aoi)
        return replace(_of_frame(_read(url)), urls=(url,))
    if hasattr(aoi, "geometry") and hasattr(aoi, "crs"):
        return _of_frame(aoi)
    if hasattr(aoi, "__geo_interface__") or isinstance(aoi, dict):
        return Area(_polygons([_of_geojson(aoi)]))
    return Area(_of_bounds(aoi))


def _read(url: str) -> Any:
    import geopandas
    from pyogrio.errors import DataLayerError, DataSourceError

    storage.details(url)  # a missing file is named as such
    try:
        if storage.is_local(url):
            layers = geopandas.list_layers(url).dropna()["name"].tolist()
            if len(layers) > 1:
                raise LdtsaError(
                    f"The aoi {url} has the layers {', '.join(layers)}. Save the one that is the area alone."
                )
            return geopandas.read_file(url, layer=layers[0] if layers else None)
        with storage.open_binary(url) as file:
            return geopandas.read_file(file)
    except (DataLayerError, DataSourceError) as error:
        raise LdtsaError(
            redact(f"The aoi {url} cannot be read as polygons ({error}). Give a GeoPackage or GeoJSON file.")
        ) from None


def _of_frame(frame: Any) -> Area:
    shape = _polygons(getattr(frame, "geometry", []))
    return Area(shape, CRS.from_user_input(frame.crs) if frame.crs else None)


def _of_geojson(aoi: Any) -> shapely.Geometry:
    try:
        return shapely.geometry.shape(aoi)
    except (shapely.errors.ShapelyError, AttributeError, KeyError, TypeError, ValueError):
        raise LdtsaError("aoi is no GeoJSON geometry or feature. Give one, or a GeoDataFrame.") from None


def _of_bounds(aoi: Any) -> shapely.Geometry:
    expected = "expected a file of polygons, a GeoDataFrame, or bounds as (west, south, east, north)"
    try:
        west, south, east, north = map(float, aoi)
    except (TypeError, ValueError):
        raise LdtsaError(f"aoi is {aoi!r}; {expected}.") from None
    if 0 < west <= 180 and -180 <= east < 0:  # across the antimeridian, as GeoJSON and STAC write it
        east += 360
    if not (np.isfinite([west, south, east, north]).all() and west < east and south < north):
        raise LdtsaError(f"aoi is {aoi!r}, which encloses nothing; {expected}.")
    return shapely.box(west, south, east, north)


def _polygons(shapes: Any) -> shapely.Geometry:
    """The union of the polygons among some geometries, mended where they cross themselves."""
    shapes = np.array(list(shapes), object)
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise LdtsaError("The aoi has a vertex that is not finite. Correct or remove that polygon.")
    union = _union(shapes)
    if union.is_empty:
        raise LdtsaError("The aoi has no polygons. Give polygons or bounds; buffer points and lines first.")
    return union


def _union(shapes: Any) -> shapely.Geometry:
    # Twice, since a collection may hold multipolygons.
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shapely.force_2d(shapes))))
    return shapely.union_all(parts[shapely.area(parts) > 0])


def _densified(shape: shapely.Geometry, crs: CRS | None) -> shapely.Geometry:
    return shapely.segmentize(shape, _PIECE_DEGREES if in_degrees(crs) else _PIECE_METRES)


def touching(area: Area, sources: Sequence[Source], crs: Any) -> tuple[Area, list[Source]]:
    """An area with a CRS (its own, else degrees, else the scene's), and the sources that it touches."""
    grids = [source.grid for source in sources]
    own = chosen_crs(grids, None)
    if area.crs is not None and own is None:
        raise LdtsaError("The aoi has a CRS and the scene has none. Give bounds in the scene's own x and y.")
    systems = [area.crs]
    if area.crs is None:
        systems = [chosen_crs(grids, crs), own]
        if own is not None and area.maybe_degrees:
            systems.insert(0, own if in_degrees(own) else DEGREES)
    keys = [key_of(grid) for grid in grids]
    distinct = dict(zip(keys, grids, strict=True))
    for system in systems:
        placed = replace(area, crs=system)
        hits = dict(zip(distinct, _touches(placed, list(distinct.values())), strict=True))
        if any(hits.values()):
            return placed, [source for source, key in zip(sources, keys, strict=True) if hits[key]]
    raise _outside(area, grids[0])


def _touches(area: Area, grids: list[Grid]) -> list[bool]:
    if not any(transformer(grid.crs, area.crs) for grid in grids) and not in_degrees(area.crs):
        boxes = shapely.box(*np.array([grid.bounds for grid in grids]).T)
        return (shapely.intersects(area.shape, boxes) & ~shapely.touches(area.shape, boxes)).tolist()
    try:
        shape = _repeated(area.in_degrees())
    except LdtsaError:
        return [False] * len(grids)
    shapely.prepare(shape)
    return [any(shape.intersects(box) for box in _boxes_in_degrees(grid)) for grid in grids]


def _repeated(shape: shapely.Geometry) -> shapely.Geometry:
    """Polygons in degrees, with copies 360 degrees to either side."""
    return shapely.union_all([translate(shape, east) for east in (-360, 0, 360)])


def _boxes_in_degrees(grid: Grid) -> list[shapely.Polygon]:
    """Boxes that hold a grid, none of which is cut by the edge of the grid's CRS."""
    if in_degrees(grid.crs):
        return [shapely.box(*grid.bounds)]
    boxes = []
    for points in outlines(grid, DEGREES):
        if np.isnan(points).any():  # a grid with corners beyond the globe
            return [shapely.box(-180, -90, 180, 90)]
        low = points.min(axis=1)
        high = points.max(axis=1)
        margin = 0.01 * (high - low)
        limit = np.array([180, 90])
        boxes.append(shapely.box(*np.maximum(low - margin, -limit), *np.minimum(high + margin, limit)))
    return boxes


def on_pixels(area: Area, grid: Grid) -> tuple[Grid, shapely.Geometry]:
    """The part of a grid that holds an area, and the area in its pixels, with x counting columns."""
    shape = area.shape
    crs = area.crs
    if transformer(crs, grid.crs) or in_degrees(crs):
        # Only what lies near the grid is projected: the rest may be beyond its CRS, or across its edge.
        repeated = _repeated(area.in_degrees())
        shape = _union([repeated.intersection(box) for box in _boxes_in_degrees(grid)])
        crs = DEGREES
    if shape.is_empty:
        raise _outside(area, grid)

    def project(points: np.ndarray) -> np.ndarray:
        xs, ys = moved(points[:, 0], points[:, 1], crs, grid.crs)
        if in_degrees(grid.crs):  # a change of datum may wrap longitudes beyond 180
            xs = near_longitude(xs, points[:, 0])
        rows, cols = grid.to_pixels(xs, ys)
        return np.column_stack([cols, rows])

    shape = shapely.transform(_densified(shape, crs) if transformer(crs, grid.crs) else shape, project)
    shape = _union([shape]).intersection(shapely.box(0, 0, grid.width, grid.height))
    left, top, right, bottom = shape.bounds
    window = (
        Window(0, 0, 0, 0) if shape.is_empty else enclosing(np.array([top, bottom]), np.array([left, right]))
    )
    if window.empty:
        raise _outside(area, grid)
    return grid.cropped(window), translate(shape, -window.left, -window.top)


def _outside(area: Area, grid: Grid) -> LdtsaError:
    spans = "x {:.8g} to {:.8g} and y {:.8g} to {:.8g}".format

    def extent(bounds: Sequence[float], crs: CRS | None) -> str:
        west, south, east, north = bounds
        return spans(west, east, south, north) + (f" in {crs}" if crs else "")

    return LdtsaError(
        f"The aoi does not touch the scene. It spans {extent(area.shape.bounds, area.crs)}, and the scene "
        f"(or its first file) {extent(grid.bounds, grid.crs)}. Bounds are west, south, east and north."
    )
