"""EMIT's swaths, placed on their map grid through the geometry lookup table."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from ...scene.axes import Variables
from ...scene.grid import Grid, Window
from ...scene.source import Source
from .common import fill_in, resampled, with_fill
from .container import Container, outline

#: The main variable of each product, which others may lie beside.
_PRODUCTS = ("reflectance", "radiance", "obs", "mask")


@dataclass(kw_only=True, eq=False)
class Orthorectified(Source):
    """`rows` and `cols` give each map pixel's place in the swath, from 1, with 0 or -9999 for none."""

    swath: Source
    rows: Source
    cols: Source

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        rows, cols = (table.read(window)[0].astype(float) - 1 for table in (self.rows, self.cols))
        values, outside = resampled(self.swath, rows, cols)
        values = values.astype(self.dtype, copy=False)
        fill_in(values, self.bands, outside)
        return values[bands]


def on_map_grid(container: Container, variable: Variables, layer: bool) -> Source:
    """A variable of an EMIT product, on the grid of its lookup table."""
    tables = {
        name: outline(container.variables[name].shape, container.variables[name].dtype, ("y", "x"))
        for name in ("location/glt_y", "location/glt_x")
    }
    rows, cols = (replace(container, variables=tables).part(name) for name in tables)
    # The swath's own axes are only counted, and some files leave their coordinates blank.
    unused = (*tables, "downtrack", "crosstrack")
    others = {name: found for name, found in container.variables.items() if name not in unused}
    variable = variable or next((name for name in _PRODUCTS if name in others), None)
    swath = replace(container, variables=others).source(variable, layer)
    dtype, bands = swath.dtype, swath.bands
    if np.isnan(bands.nodata).any():
        dtype, fill = with_fill(dtype)
        bands = replace(bands, nodata=np.where(np.isnan(bands.nodata), fill, bands.nodata))
    transform = Affine.from_gdal(*map(float, container.attrs["geotransform"]))
    return Orthorectified(
        grid=Grid(*rows.grid.shape, transform, CRS.from_user_input(container.attrs.get("spatial_ref", 4326))),
        bands=bands,
        dtype=dtype,
        block=(1, 1),
        urls=swath.urls,
        token=swath.token,
        swath=swath,
        rows=rows,
        cols=cols,
    )
