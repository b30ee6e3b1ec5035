"""The cloud polygons of Sentinel-2 Level-1C products before processing baseline 04.00."""

from __future__ import annotations

from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import rasterio.features
import shapely

from ...scene.bands import Bands
from ...scene.grid import Grid, Window
from ...scene.source import Source
from .. import storage
from .delivery import damaged, read_xml


@dataclass(kw_only=True, eq=False)
class Outlines(Source):
    """One band that is 1 where a pixel's centre lies in a polygon. Polygons are in the grid's CRS."""

    polygons: np.ndarray

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        grid = self.grid.cropped(window)
        near = self.polygons[shapely.intersects(shapely.envelope(self.polygons), shapely.box(*grid.bounds))]
        inside = np.zeros(window.shape, np.uint8)
        if len(near):
            rasterio.features.rasterize(near, out=inside, transform=grid.transform)
        return inside[None]


def open_cloud_outlines(url: str, grid: Grid) -> Source:
    """MSK_CLOUDS_B00.gml on its granule's grid.

    GDAL's GML driver would write a schema file beside it, and refuses the file of a cloudless granule.
    """
    polygons = []
    try:
        for polygon in read_xml(url).iterfind(".//{*}Polygon"):
            outer, *holes = (_ring(positions) for positions in polygon.iterfind(".//{*}posList"))
            polygons.append(shapely.Polygon(outer, holes))
    except ValueError as error:
        raise damaged(url, error) from None
    return Outlines(
        grid=grid,
        bands=Bands.of(1),
        dtype=np.dtype(np.uint8),
        block=(1, 1),
        urls=(url,),
        token=storage.token(url, storage.signature(url)),
        polygons=np.array(polygons, object),
    )


def _ring(positions: ElementTree.Element) -> np.ndarray:
    numbers = np.array((positions.text or "").split(), float)
    return numbers.reshape(-1, int(positions.get("srsDimension", 2)))[:, :2]
