"""Labels on the grid of the generated scenes."""

import geopandas as gpd
import shapely

from .scenes import ORIGIN, UTM


def box(top, left, bottom, right):
    """A polygon from pixel edges, which may be fractional."""
    return shapely.box(*(ORIGIN @ (left, bottom)), *(ORIGIN @ (right, top)))


def point(row, col):
    """The centre of a pixel."""
    return shapely.Point(ORIGIN @ (col + 0.5, row + 0.5))


def features(*pairs):
    """A GeoDataFrame from (class, geometry) pairs."""
    classes, shapes = zip(*pairs, strict=True)
    return gpd.GeoDataFrame({"class": list(classes)}, geometry=list(shapes), crs=UTM.to_wkt())


def drawn(samples):
    """The class name of each sampled (row, column)."""
    places = zip(samples.rows.tolist(), samples.cols.tolist(), strict=True)
    return {place: samples.legend.name_of[code] for place, code in zip(places, samples.y, strict=True)}
