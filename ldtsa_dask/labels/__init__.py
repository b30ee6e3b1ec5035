"""Open labels: rasters of class codes, and points, lines or polygons with a class each."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from ..errors import LdtsaError, redact
from ..io.storage import absolute, file_name
from ..parallel.lazy import urls_of
from ..scene.arrays import grid_of
from ..scene.grid import crs_named
from .base import Labels
from .layers import as_layer
from .raster import RasterLabels

__all__ = ["Labels", "open_labels"]

_TABLES = {".csv", ".tsv", ".txt"}
_VECTORS = {".gpkg", ".shp", ".zip", ".geojson", ".json", ".geojsonl", ".fgb", ".kml", ".gml"}


def open_labels(
    source: Any,
    *,
    column: str | None = None,
    layer: str | None = None,
    crs: Any = None,
    variable: str | None = None,
) -> Labels:
    """Open training or reference labels. A raster stays lazy.

    Options that mean nothing to a kind of source are ignored, so that one set serves training and test files.

    Parameters
    ----------
    source : path, URL, DataArray, array of shape (y, x), GeoDataFrame, DataFrame or Labels
        A raster of class codes, in which 0 is unlabelled unless it declares another nodata value;
        a GeoPackage, Shapefile (also zipped) or GeoJSON file; or a CSV table of points.
    column : str, optional
        The attribute that holds the classes, as names or whole numbers. Needed if several could.
    layer : str, optional
        The layer of a GeoPackage or archive that has several.
    crs : optional
        The CRS that the coordinates are really in, in place of what the file says.
    variable : str, optional
        The array in a MATLAB, netCDF, HDF5 or zarr file that has several.

    Returns
    -------
    Labels
        For `sample`, `split_labels`, `assess` and `SceneClassifier.fit`.
    """
    if isinstance(source, Labels):
        if any(option is not None for option in (column, layer, crs, variable)):
            raise LdtsaError("These labels are already open. Give column=, layer= or crs= with their file.")
        return source
    crs = None if crs is None else crs_named(crs)
    urls: tuple[str, ...] = ()
    suffix = ""
    if isinstance(source, str | os.PathLike):
        urls = (absolute(source),)
        suffix = PurePosixPath(file_name(urls[0])).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise LdtsaError(f"{redact(source)} is a workbook. Save the sheet of points as CSV (UTF-8).")
    if suffix in (".parquet", ".geoparquet"):
        raise LdtsaError(f"{redact(source)} is Parquet. Save it as a GeoPackage, or pass a GeoDataFrame.")
    if suffix in (".dbf", ".shx", ".prj"):
        raise LdtsaError(f"{redact(source)} is only one part of a Shapefile. Give the .shp file.")
    if isinstance(source, pd.DataFrame) or suffix in _TABLES | _VECTORS:
        if suffix in _VECTORS or hasattr(source, "active_geometry_name"):
            from .vector import from_features, read_features

            frame, urls = read_features(urls[0], layer) if urls else (source, urls)
            return replace(from_features(frame, column, crs), urls=urls)
        from .table import from_table, read_table

        return replace(from_table(read_table(urls[0]) if urls else source, column, crs), urls=urls)
    array, nodata, legend = as_layer(source, variable)
    grid = grid_of(array)
    if nodata is not None and array.dtype.kind != "f" and not _fits(nodata, array.dtype):
        nodata = None
    return RasterLabels(
        layer=array,
        grid=replace(grid, crs=crs or grid.crs),
        nodata=nodata or 0,
        legend=legend,
        urls=tuple(dict.fromkeys((*urls, *urls_of(array)))),
    )


def _fits(value: float, dtype: np.dtype) -> bool:
    """Whether an integer raster can hold a value; a nodata value that it cannot hold marks nothing."""
    return dtype.kind != "b" and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)
