"""GeoPackages of points for the user to fill in. One that has been worked on is never replaced."""

from __future__ import annotations

import io
import warnings
from collections.abc import Collection

import geopandas as gpd
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from ...errors import LdtsaError, redact
from ...io.outputs.targets import require_free_file, whole_file
from ...io.storage import exists, file_name, locate

CLASS_COLUMN = "class"


def require_replaceable(url: str, overwrite: bool, columns: Collection[str] | None = None) -> None:
    """Refuse an output that is no GeoPackage, or that holds more than empty points with these columns."""
    if not url.lower().endswith(".gpkg"):
        raise LdtsaError(f"The points go to a GeoPackage, but the output is {redact(url)}. End it in .gpkg.")
    fs, path = locate(url)
    if fs.isfile(path):
        # SQLite keeps recent edits in this file for as long as a GIS has the GeoPackage open.
        work = "is open in another program" if exists(f"{url}-wal") else _work_in(fs.cat_file(path), columns)
        if work:
            raise FileExistsError(
                f"{redact(url)} {work}, so not even --overwrite replaces it. Choose another name."
            )
    require_free_file(url, overwrite)


def _work_in(content: bytes, columns: Collection[str] | None) -> str | None:
    """What shows that someone has worked on a file, if anything does."""
    try:
        with warnings.catch_warnings(action="ignore"):  # GDAL misses the file's extension
            layers = pyogrio.list_layers(io.BytesIO(content))
            table = pyogrio.read_dataframe(io.BytesIO(content), layer=0, read_geometry=False)
    except (DataSourceError, DataLayerError):
        return "is not a file of points to fill in"
    if len(layers) != 1 or CLASS_COLUMN not in table:
        return "holds other data"
    filled = filled_rows(table).sum()
    if filled:
        return f"has {filled:,} of its classes filled in"
    if columns is not None and not set(table.columns) <= set(columns):
        return "has other columns"
    return None


def filled_rows(points: pd.DataFrame) -> pd.Series:
    """Which points have a class."""
    return points[CLASS_COLUMN].astype("string").fillna("").str.strip() != ""


def write_points(points: gpd.GeoDataFrame, url: str) -> None:
    """Write a GeoPackage, whole or not at all."""
    # Made in memory, since Python reports a full disk and GDAL may not.
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")  # the scene has none either
        pyogrio.write_dataframe(points, content, layer=file_name(url)[: -len(".gpkg")], driver="GPKG")
    with whole_file(url) as scratch:
        scratch.write_bytes(content.getvalue())
