"""Open labels: tell what kind each source is, and hand it to its reader."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rasterio.crs import CRS

from ...errors import LdtsaError, listing, redact
from ...io.storage import absolute, file_name, remembering
from ...scene.grid import crs_named
from ..base import Labels
from ..placing.joined import JoinedLabels
from ..placing.spectra import SpectraLabels
from ..samples import Samples
from .classes import NotFilledIn
from .columns import Absent
from .raster import open_raster
from .styles import coloured, style_from
from .text import NoHeader, parse_table, read_text

_TABLES = {".csv", ".tsv", ".txt"}
_LAYERED = {
    ".gpkg",
    ".shp",
    ".zip",
    ".fgb",
    ".kml",
    ".kmz",
    ".gml",
    ".gpx",
    ".sqlite",
    ".gdb",
    ".tab",
    ".mif",
}
VECTORS = _LAYERED | {".geojson", ".json", ".geojsonl"}
_NOT_LABELS = {
    (".xlsx", ".xls", ".ods"): "is a workbook. Save the sheet of points as CSV (UTF-8).",
    (".parquet", ".geoparquet"): "is Parquet. Save it as a GeoPackage, or pass a GeoDataFrame.",
    (".dbf", ".shx", ".prj", ".cpg"): "is only one part of a Shapefile. Give the .shp file.",
    (".gpkg-wal", ".gpkg-shm"): "is only a GeoPackage's log. Give the .gpkg file.",
    (".qml", ".clr", ".sld", ".lyr", ".lyrx"): "is a style. Give the file that it colours.",
    (".qgz", ".qgs", ".aprx", ".mxd"): "is a GIS project. Give the file of its layer of labels.",
    (".roi", ".evf"): "is in ENVI's own format. Export it there as a Shapefile or a classification image.",
}


class _Options(NamedTuple):
    column: str | None
    layer: str | None
    crs: CRS | None
    variable: str | None
    nodata: tuple[float, ...] | None


def open_labels(
    source: Any,
    *,
    column: str | None = None,
    layer: str | None = None,
    crs: Any = None,
    variable: str | None = None,
    nodata: Any = None,
    colours: Any = None,
) -> Labels:
    """Open training or reference labels. A raster stays lazy.

    Options that mean nothing to a kind of source are ignored, so that one set serves training and test files.

    Parameters
    ----------
    source : path, URL, DataArray, array of shape (y, x), GeoDataFrame, DataFrame, Samples, Labels, or a list
        A raster of class codes, in which 0 is unlabelled unless it declares another nodata value;
        a GeoPackage, Shapefile (also zipped), GeoJSON, KML or KMZ file; a CSV table of points; or a spectral
        library, as ENVI's .sli or a CSV table. The classes of a list are joined by name, or else by code.
    column : str, optional
        The attribute that holds the classes, as names or whole numbers. Needed if several could.
    layer : str, optional
        The layer of a GeoPackage or archive that has several.
    crs : optional
        The CRS that the coordinates are really in, in place of what the file says. In a list in which
        some files say nothing, it is for those alone.
    variable : str, optional
        The array in a MATLAB, netCDF, HDF5 or zarr file that has several.
    nodata : number or list of numbers, optional
        The values of a raster that mean unlabelled, in place of what it declares. All others are classes.
    colours : dict or path, optional
        A colour such as "#1f6fd0" or "navy" by class name or code, or a .csv, .json, .clr or .qml file.

    Returns
    -------
    Labels
        For `sample`, `split_labels`, `assess` and `SceneClassifier.fit`.

    Examples
    --------
    >>> import pandas as pd
    >>> spring = pd.DataFrame({"row": [0, 5], "col": [2, 7], "crop": ["wheat", "maize"]})
    >>> summer = pd.DataFrame({"row": [9, 3], "col": [1, 4], "crop": ["Wheat", "rice"]})
    >>> open_labels([spring, summer], colours={"rice": "teal"}).legend.name_of
    {1: 'maize', 2: 'rice', 3: 'wheat'}
    """
    options = _Options(column, layer, None if crs is None else crs_named(crs), variable, _values(nodata))
    style = None if colours is None else style_from(colours)
    sources = _flat(source)
    if not sources:
        raise LdtsaError("The list of labels is empty. Give at least one file.")
    if all(isinstance(each, Labels) for each in sources) and any(option is not None for option in options):
        raise LdtsaError("These labels are already open. Give column=, layer= or crs= with their file.")
    with remembering():  # so that a remote file's header is asked for once
        labels = _open(sources[0], options) if len(sources) == 1 else _open_list(sources, options)
    return labels if style is None else coloured(labels, style)


def _flat(source: Any) -> list[Any]:
    if not isinstance(source, list | tuple):
        return [source]
    return [each for item in source for each in _flat(item)]


def _values(nodata: Any) -> tuple[float, ...] | None:
    if nodata is None:
        return None
    values = np.ravel(nodata)
    if values.dtype.kind not in "iuf" or not len(values):
        raise LdtsaError(f"nodata is {nodata!r}; expected a number, or a list of numbers.")
    return tuple(values.tolist())


def _url_and_suffix(source: Any) -> tuple[str | None, str]:
    if not isinstance(source, str | os.PathLike):
        return None, ""
    url = absolute(source)
    return url, PurePosixPath(file_name(url)).suffix.lower()


def _open(source: Any, options: _Options) -> Labels:
    if isinstance(source, Labels):
        return source
    if isinstance(source, Samples):
        return SpectraLabels.from_samples(source)
    url, suffix = _url_and_suffix(source)
    for suffixes, problem in _NOT_LABELS.items():
        if suffix in suffixes:
            raise LdtsaError(f"{redact(source)} {problem}")
    # Each kind's libraries are imported only when it is met, since they take long to load.
    if hasattr(source, "active_geometry_name") or suffix in VECTORS:
        from .vector import Features, read_features

        if url is None:
            return Features.of(source).labels(options.column, options.crs)
        features, urls = read_features(url, options.layer)
        return replace(features.labels(options.column, options.crs), urls=urls)
    if isinstance(source, pd.DataFrame):
        return _from_table(source, options)
    if url is not None and suffix in _TABLES:
        return replace(_from_table(_read_table(url), options), urls=(url,))
    if url is not None and suffix in (".sli", ".hdr"):
        from .library import is_envi_library, read_envi_library

        if is_envi_library(url):
            return read_envi_library(url, options.column)
    if url is not None and os.path.isdir(url) and (inside := _label_files_in(url)):
        raise LdtsaError(f"{url} is a folder. Give the files in it that hold labels: {listing(inside)}.")
    return open_raster(source, url, options.crs, options.variable, options.nodata)


def _label_files_in(folder: str) -> list[str]:
    suffixes = (*(VECTORS - {".json"}), ".csv", ".sli", ".tif")  # a zarr store has JSON files
    return sorted(name for name in os.listdir(folder) if name.lower().endswith(suffixes))


def _read_table(url: str) -> pd.DataFrame:
    from .library import has_spectra
    from .table import has_positions

    text = read_text(url)
    try:
        return parse_table(text, lambda cells: has_positions(cells) or has_spectra(cells), redact(url))
    except NoHeader as error:
        raise _no_positions(redact(url), str(error)) from None


def _from_table(table: pd.DataFrame, options: _Options) -> Labels:
    from .library import from_spectra_table, has_spectra
    from .table import from_table, has_positions

    if has_positions(table.columns):
        return from_table(table, options.column, options.crs)
    if has_spectra(list(table.columns)):
        return from_spectra_table(table, options.column)
    raise _no_positions("The table", f"it has {listing(table.columns)}")


def _no_positions(shown: str, found: str) -> LdtsaError:
    return LdtsaError(
        f"{shown} has no columns of positions; {found}. Expected a header with longitude and latitude, "
        "x and y, or row and col; or, for a spectral library, with wavelengths or band names."
    )


def _open_list(sources: list[Any], options: _Options) -> Labels:
    """Several sources as one. A column or layer need only be in one of those that could have it."""
    if options.crs is not None and any(_needs_crs(source, options) for source in sources):
        own = [options if _needs_crs(source, options) else options._replace(crs=None) for source in sources]
    else:
        own = [options] * len(sources)
    opened = []
    unfilled = []
    absent: dict[str, LdtsaError] = {}
    present: set[str] = set()
    for n, source in enumerate(sources):
        url, suffix = _url_and_suffix(source)
        shown = f"Labels {n + 1} of the list" if url is None else redact(source)
        try:
            labels, lacking = _open_leniently(source, own[n])
        except NotFilledIn as error:
            unfilled.append((url, error))
            continue
        except LdtsaError as error:
            raise _naming(shown, error) from None
        opened.append(labels)
        absent |= {error.option: _naming(shown, error) for error in lacking}
        if not labels.from_map:
            present |= _options_of(source, suffix) - {error.option for error in lacking}
    for option in absent.keys() - present:
        raise absent[option]
    if not opened:
        raise unfilled[0][1]
    joined = JoinedLabels.of(opened)
    urls = (*joined.urls, *(url for url, _ in unfilled if url))
    return replace(joined, urls=urls, skipped=joined.skipped + sum(error.rows for _, error in unfilled))


def _open_leniently(source: Any, options: _Options) -> tuple[Labels, list[Absent]]:
    """Labels, opened without the column or layer that they lack, and the complaints about those."""
    lacking: list[Absent] = []
    while True:
        try:
            return _open(source, options), lacking
        except Absent as error:
            lacking.append(error)
            options = options._replace(**{error.option: None})  # type: ignore[arg-type]
        except LdtsaError:
            if not lacking:
                raise
            raise lacking[-1] from None


def _options_of(source: Any, suffix: str) -> set[str]:
    """Which of `column` and `layer` mean something to a kind of source."""
    if suffix in _LAYERED:
        return {"column", "layer"}
    has_columns = isinstance(source, pd.DataFrame) or suffix in VECTORS | _TABLES | {".sli", ".hdr"}
    return {"column"} if has_columns else set()


def _needs_crs(source: Any, options: _Options) -> bool:
    """Whether a source declares no CRS, or one that its coordinates cannot be in."""
    if isinstance(source, Labels | Samples):
        return False
    try:
        labels = _open_leniently(source, options._replace(crs=None))[0]
    except NotFilledIn:
        return False
    except LdtsaError:
        return True
    return labels.lacks_crs


def _naming(shown: str, error: LdtsaError) -> LdtsaError:
    """An error that says which of several sources it is about."""
    return error if file_name(shown) in str(error) else type(error)(f"{shown}: {error}")
