"""EMIT and AVIRIS-3, whose swaths are placed on a map grid through a lookup table."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from ...errors import LdtsaError, redact
from ...scene.axes import Variables
from ...scene.bands import Bands
from ...scene.fills import fill_in, with_fill
from ...scene.grid import Grid, Window
from ...scene.sensors import WATER_VAPOUR, outside
from ...scene.source import Source
from ...scene.spectral import fills_of, nanometres
from .. import storage
from ..readers.common import resampled
from ..readers.container import Container, plain
from ..readers.detect import open_source
from .acquisition import utc
from .delivery import first_existing
from .flags import Rule, flags
from .parts import stored_variable

#: The main variable of each EMIT product, which others may lie beside.
_EMIT_CUBES = ("reflectance", "radiance", "obs", "mask")
_EMIT_TABLES = ("location/glt_y", "location/glt_x")
_EMIT_NAME = re.compile(r"EMIT_(?:L2A_RFL|L1B_RAD)_(?P<version>\d{3})_(?P<granule>.*)")
_EMIT_MASK_NAMES = "sensor_band_parameters/mask_bands"
_EMIT_FLAGS = ("cloud flag", "cirrus flag", "spacecraft flag", "dilated cloud flag")
#: Later masks have a learnt cloud flag, which does not take bright desert for cloud.
_EMIT_NEWER_FLAGS = ("spectf-cloud flag", "cirrus flag", "spacecraft flag")
AVIRIS_CUBES = ("reflectance/reflectance", "radiance/radiance")
AVIRIS_MAPPING = "transverse_mercator"
_AVIRIS_TABLES = ("geolocation_lookup_table/line", "geolocation_lookup_table/sample")
_NO_PIXEL = -9999


@dataclass(kw_only=True, eq=False)
class Orthorectified(Source):
    """`rows` and `cols` give each map pixel's place in the swath, from 1, with 0 or -9999 for none.

    AVIRIS marks a pixel that repeats its neighbour with a minus sign.
    """

    swath: Source
    rows: Source
    cols: Source

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        values, beyond = resampled(self.swath, _places(self.rows, window), _places(self.cols, window))
        values = values.astype(self.dtype, copy=False)
        fill_in(values, self.bands, beyond)
        return values[bands]


def _places(table: Source, window: Window) -> np.ndarray:
    entries = table.read(window)[0].astype(float)
    return np.where(entries == _NO_PIXEL, 0, np.abs(entries)) - 1


def _orthorectified(
    swath: Source, container: Container, tables: tuple[str, str], transform: Affine, crs: CRS
) -> Source:
    height, width = container.variables[tables[0]].shape
    grid = Grid(height, width, transform, crs)
    rows, cols = (stored_variable(container, name, ("y", "x"), grid, Bands.of(1)) for name in tables)
    dtype = swath.dtype
    bands = swath.bands
    if np.isnan(bands.nodata).any():
        dtype, fill = with_fill(dtype)
        bands = replace(bands, nodata=np.where(np.isnan(bands.nodata), fill, bands.nodata))
    return Orthorectified(
        grid=grid,
        bands=bands,
        dtype=dtype,
        block=(1, 1),
        urls=swath.urls,
        token=swath.token,
        time=utc(container.attrs.get("time_coverage_start")),
        swath=swath,
        rows=rows,
        cols=cols,
    )


def is_emit(container: Container) -> bool:
    """Whether a file has EMIT's lookup table."""
    return _EMIT_TABLES[1] in container.variables and "geotransform" in container.attrs


def emit(container: Container, variable: Variables, layer: bool) -> Source:
    """A variable of an EMIT product on its map grid, with the flags of the mask product beside it."""
    # The swath's own axes are only counted, and some files leave their coordinates blank.
    unused = (*_EMIT_TABLES, "downtrack", "crosstrack")
    others = {name: found for name, found in container.variables.items() if name not in unused}
    variable = variable or next((name for name in _EMIT_CUBES if name in others), None)
    swath = replace(container, variables=others).source(variable, layer)
    transform = Affine.from_gdal(*map(float, container.attrs["geotransform"]))
    crs = CRS.from_user_input(container.attrs.get("spatial_ref", 4326))
    source = _orthorectified(swath, container, _EMIT_TABLES, transform, crs)
    if variable == "mask" and _EMIT_MASK_NAMES in others:
        names = [str(plain(name)) for name in container.load(_EMIT_MASK_NAMES)]
        return replace(source, attrs={"mask_bands": names})
    if variable in ("reflectance", "radiance"):
        return replace(source, quality=_emit_flags(container.url, source.grid))
    return source


def _emit_flags(url: str, grid: Grid) -> Source | None:
    name = _EMIT_NAME.fullmatch(storage.file_name(url))
    if name is None:
        return None
    # The mask product has had more versions than the others.
    versions = (name["version"], "003", "002", "001")
    mask_url = first_existing(storage.beside(url, f"EMIT_L2A_MASK_{v}_{name['granule']}") for v in versions)
    if mask_url is None:
        return None
    mask = open_source(mask_url)
    if mask.grid.shape != grid.shape:
        raise LdtsaError(
            f"Its mask product, {redact(mask_url)}, has a grid of {mask.grid.shape} where {grid.shape} is "
            "expected. Download the mask of the same version, or move this one away."
        )
    names = [" ".join(name.lower().split()) for name in mask.attrs.get("mask_bands", ())]
    wanted = _EMIT_NEWER_FLAGS if _EMIT_NEWER_FLAGS[0] in names else _EMIT_FLAGS
    positions = tuple(position for position, name in enumerate(names) if name in wanted)
    # Every version starts with cloud and cirrus.
    return flags([(replace(mask, grid=grid), Rule(at_least=1, bands=positions or (0, 1)))])


def aviris(container: Container, name: str) -> Source | None:
    """AVIRIS-3's netCDF: radiance as a swath with a lookup table, or reflectance already on the map."""
    cube = container.variables[name]
    group = name.partition("/")[0]
    mapping = container.variables[AVIRIS_MAPPING].attrs
    listed = next(
        (path for path in (f"{group}/wavelength", "wavelength") if path in container.variables), None
    )
    wkt = mapping.get("spatial_ref") or mapping.get("crs_wkt")
    if not (listed and wkt and "GeoTransform" in mapping):
        return None
    wavelengths = nanometres(container.load(listed), container.variables[listed].attrs.get("units"))
    count = container.variables[listed].size
    roles = ("band", "y", "x") if cube.shape[0] == count else ("y", "x", "band")
    sizes = dict(zip(roles, cube.shape, strict=True))
    bands = Bands.of(
        count,
        wavelengths=wavelengths,
        scale=cube.attrs.get("scale_factor", 1),
        offset=cube.attrs.get("add_offset", 0),
        nodata=next(iter(fills_of(cube.attrs)), _NO_PIXEL),
        good=outside(wavelengths, WATER_VAPOUR) if group == "reflectance" else True,
    )
    numbers = mapping["GeoTransform"]
    transform = Affine.from_gdal(*map(float, numbers.split() if isinstance(numbers, str) else numbers))
    crs = CRS.from_user_input(wkt)
    source = stored_variable(container, name, roles, Grid(sizes["y"], sizes["x"], transform, crs), bands)
    table = container.variables.get(_AVIRIS_TABLES[0])
    # Reflectance files may carry the table that was used to make them.
    if table is not None and (group == "radiance" or table.shape != source.grid.shape):
        source = _orthorectified(source, container, _AVIRIS_TABLES, transform, crs)
    time = utc(container.attrs.get("time_coverage_start"))
    return replace(source, attrs={"product": "AVIRIS"}, time=time)
