"""Make shapes from files sound, and carry them onto a grid, across the antimeridian too."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import shapely
from rasterio.crs import CRS

from ...errors import LdtsaError
from ...scene.geometry import in_degrees, moved, near_longitude, to_pixels, transformer

if TYPE_CHECKING:
    from ...scene.grid import Grid

#: No map of a planet reaches this far, in any unit. Programs write such numbers for "no position".
_FARTHEST = 1e9
#: In degrees: how far the two halves of a shape keep from the meridian at which a map is cut.
_CLEARANCE = 1e-9


def sound_parts(shapes: np.ndarray, crs: CRS | None) -> tuple[np.ndarray, np.ndarray]:
    """The valid single parts of some geometries, and the row that each comes from.

    A row whose geometry is missing, or has a vertex that is no place, gives none.
    """
    shapes = shapely.force_2d(shapes)
    places, owner = shapely.get_coordinates(shapes, return_index=True)
    shapes[owner[~(np.abs(places) < _FARTHEST).all(axis=1)]] = None
    shapes, rows = _single_parts(shapes, np.arange(len(shapes)))
    if len(shapes) and in_degrees(crs):
        _check_degrees(shapely.total_bounds(shapes))
        shapes = _continuous(shapes)
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure")
    return _single_parts(shapes, rows)


def _single_parts(shapes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, whole = shapely.get_parts(shapes, return_index=True)
        rows = rows[whole]
    present = shapely.get_num_coordinates(shapes) > 0
    return shapes[present], rows[present]


def _check_degrees(bounds: np.ndarray) -> None:
    left, bottom, right, top = bounds
    if max(-left, right) <= 360 and max(-bottom, top) <= 90:
        return
    advice = "Give their true CRS with crs=."
    if max(-left, right) <= 90 and max(-bottom, top) <= 360:
        advice = "Swap them if they are reversed, or give their true CRS with crs=."
    elif max(-left, right) <= 18_000 and max(-bottom, top) <= 9000:
        advice = "Convert them to decimal degrees if they are degrees and minutes run together, or give crs=."
    raise LdtsaError(
        f"The labels should be in longitude and latitude, but span x {left:.8g} to {right:.8g}, y "
        f"{bottom:.8g} to {top:.8g}. {advice}"
    )


def _continuous(shapes: np.ndarray) -> np.ndarray:
    """Shapes in degrees, in which a field from 179.9 to -179.9 no longer goes round the world."""
    shapes = shapes.copy()
    bounds = shapely.bounds(shapes)
    for n in np.flatnonzero(bounds[:, 2] - bounds[:, 0] > 270):
        places = shapely.get_coordinates(shapes[n])
        places[:, 0] = near_longitude(places[:, 0], places[0, 0])
        # A band round the world would shrink to nothing, and a polar cap stays wide.
        if 0 < np.ptp(places[:, 0]) < 90:
            shapes[n] = shapely.set_coordinates(shapes[n], places)
    return shapes


def reprojected(shapes: np.ndarray, source: CRS | None, target: CRS | None) -> np.ndarray:
    """Shapes in another CRS, vertex by vertex."""
    places, owner = shapely.get_coordinates(shapes, return_index=True)
    return _with_places(shapes, np.column_stack(moved(places[:, 0], places[:, 1], source, target)), owner)


def on_grid(shapes: np.ndarray, crs: CRS | None, grid: Grid) -> np.ndarray:
    """Lines and polygons in a grid's pixel coordinates, in which x is the column."""
    warped = transformer(crs, grid.crs) is not None
    if warped:
        # A long straight edge is a curve in another CRS; this is about 2 km in either unit.
        shapes = shapely.segmentize(shapes, 0.02 if crs and crs.is_geographic else 2000)
    placed = _in_pixels(shapes, crs, grid)
    if warped or in_degrees(grid.crs):
        # A shape that lies across the map's own edge has vertices at both ends of the world.
        bounds = shapely.bounds(placed)
        widths = np.abs((bounds[:, 2:] - bounds[:, :2]) @ np.abs([grid.transform.a, grid.transform.b]))
        for n in np.flatnonzero(widths > (180 if in_degrees(grid.crs) else 5e6)):
            placed[n] = _cut_at_edge(shapes[n], crs or grid.crs, grid)
    return placed


def _in_pixels(shapes: np.ndarray, crs: CRS | None, grid: Grid) -> np.ndarray:
    places, owner = shapely.get_coordinates(shapes, return_index=True)
    rows, cols = to_pixels(places[:, 0], places[:, 1], crs, grid)
    return _with_places(shapes, np.column_stack([cols, rows]), owner)


def _with_places(shapes: np.ndarray, places: np.ndarray, owner: np.ndarray) -> np.ndarray:
    # A ring of NaN does not close, so a shape that has no place in the CRS goes far outside it.
    lost = np.isin(owner, owner[np.isnan(places).any(axis=1)])
    return shapely.set_coordinates(shapes.copy(), np.where(lost[:, None], -_FARTHEST, places))


def _cut_at_edge(shape: shapely.Geometry, crs: CRS | None, grid: Grid) -> shapely.Geometry:
    """A shape in pixel coordinates, in parts on either side of the meridian opposite the map's middle."""
    assert grid.crs is not None
    if in_degrees(grid.crs):
        lonlat = grid.crs
        middle = (grid.bounds[0] + grid.bounds[2]) / 2
    else:
        lonlat = CRS.from_epsg(4326)
        middle = grid.crs.to_dict().get("lon_0", 0)
    shapes = reprojected(np.array([shape]), crs, lonlat)
    if not in_degrees(crs):
        shapes = _continuous(shapes)
    whole = shapely.make_valid(shapes[0])
    wests = middle - 180 + 360 * np.arange(-1, 2)
    worlds = shapely.box(wests + _CLEARANCE, -90, wests + 360 - _CLEARANCE, 90)
    parts = _single_parts(shapely.intersection(whole, worlds), np.arange(len(worlds)))[0]
    parts = _in_pixels(parts[shapely.get_dimensions(parts) == shapely.get_dimensions(shape)], lonlat, grid)
    if not len(parts):
        return shapely.transform(shape, lambda places: np.full_like(places, -_FARTHEST))
    return shapely.multipolygons(parts) if shape.geom_type == "Polygon" else shapely.multilinestrings(parts)
