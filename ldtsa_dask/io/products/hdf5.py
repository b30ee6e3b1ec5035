"""Products of one HDF5 or netCDF file, which are known by their contents: NEON, PRISMA and Tanager."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import h5py
import numpy as np
from affine import Affine
from rasterio.crs import CRS

from ...errors import LdtsaError
from ...scene.axes import Variables, choose
from ...scene.bands import Bands
from ...scene.grid import Grid
from ...scene.sensors import WATER_VAPOUR, outside
from ...scene.source import Source
from ...scene.spectral import fills_of, nanometres
from ...scene.views.bands import with_bands
from .. import storage
from ..readers.container import Container, plain
from ..readers.envi import grid_from
from . import swaths
from .acquisition import utc
from .flags import NON_ZERO, flags
from .parts import concatenated, joined, stored_variable

_NEON_CUBE = "Reflectance/Reflectance_Data"
_PRISMA_CUBE = "HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/{}_Cube"
_PRISMA_PIXEL = 30
_TANAGER_GRID = "HDFEOS/GRIDS/HYP"
_TANAGER_CUBES = ("surface_reflectance", "toa_radiance")
_TANAGER_FLAGS = ("beta_cloud_mask", "beta_cirrus_mask", "nodata_pixels")


def open_hdf5_product(
    file: h5py.File, container: Container, variable: Variables, layer: bool
) -> Source | None:
    """The scene of a known product, or None for any other file or for another of its variables."""
    if swaths.is_emit(container):
        return swaths.emit(container, variable, layer)
    if layer:
        return None
    neon_cubes = {name: found for name, found in container.variables.items() if name.endswith(_NEON_CUBE)}
    if any(_is_asked_for(name, variable) for name in neon_cubes):
        return _neon(file, container, choose(neon_cubes, variable)[0])
    detectors = [name for name in ("VNIR", "SWIR") if _has(container, _PRISMA_CUBE.format(name), variable)]
    if detectors:
        return _prisma(container, detectors)
    for cube in _TANAGER_CUBES:
        if _has(container, f"{_TANAGER_GRID}/Data Fields/{cube}", variable):
            return _tanager(file, container, cube)
    for cube in swaths.AVIRIS_CUBES:
        if _has(container, cube, variable) and swaths.AVIRIS_MAPPING in container.variables:
            return swaths.aviris(container, cube)
    return None


def _is_asked_for(name: str, variable: Variables) -> bool:
    return variable is None or name.endswith(str(variable))


def _has(container: Container, name: str, variable: Variables) -> bool:
    return name in container.variables and _is_asked_for(name, variable)


def _neon(file: h5py.File, container: Container, name: str) -> Source:
    """NEON keeps its grid in text datasets, and its scale is a divisor."""
    group = name.rpartition("/")[0]

    def stated(path: str) -> Any:
        if f"{group}/Metadata/{path}" not in container.variables:
            raise LdtsaError(f"It has NEON's layout but lacks {group}/Metadata/{path}.")
        return plain(container.load(f"{group}/Metadata/{path}"))

    cube = container.variables[name]
    height, width, count = cube.shape
    wavelengths = nanometres(np.ravel(stated("Spectral_Data/Wavelength")))
    _check_count(wavelengths, count)
    attrs = dict(file[group].attrs) | cube.attrs
    windows = [_numbers(attrs[key]) for key in attrs if re.fullmatch(r"Band_Window_\d_Nanometers", key)]
    bands = Bands.of(
        count,
        wavelengths=wavelengths,
        scale=1 / float(cube.attrs.get("Scale_Factor") or 1),
        nodata=next(iter(fills_of(cube.attrs)), None),
        good=outside(wavelengths, windows or WATER_VAPOUR),
    )
    grid = grid_from({"map info": stated("Coordinate_System/Map_Info")}, height, width)
    grid = replace(grid, crs=CRS.from_epsg(int(stated("Coordinate_System/EPSG Code"))))
    source = stored_variable(container, name, ("y", "x", "band"), grid, bands)
    # A flight line's name has its date. A mosaic's tile has none, and may be of several days.
    flown = re.search(r"_DP1_.*?(\d{8})(?:_(\d{6}))?_", storage.file_name(container.url))
    return replace(source, time=utc(flown and f"{flown[1]}T{flown[2] or '00'}"))


def _numbers(value: Any) -> list[float]:
    text = plain(value)
    if isinstance(text, str):
        return [float(number) for number in re.findall(r"[\d.]+", text)]
    return np.asarray(text, float).ravel().tolist()


def _check_count(wavelengths: np.ndarray | None, count: int) -> None:
    if wavelengths is None or len(wavelengths) != count:
        raise LdtsaError(f"It lacks a wavelength for some of its {count} bands. Download it again.")


def _prisma(container: Container, detectors: list[str]) -> Source:
    """Two cubes of (row, band, column), with falling wavelengths and 0 for the bands that are not used."""

    def stated(name: str) -> Any:
        if name not in container.attrs:
            raise LdtsaError(f"It has the layout of PRISMA L2D but lacks the attribute {name}.")
        return container.attrs[name]

    height, _, width = container.variables[_PRISMA_CUBE.format(detectors[0])].shape
    west, x_step = _prisma_axis(stated("Product_ULcorner_easting"), stated("Product_LRcorner_easting"), width)
    north, y_step = _prisma_axis(
        stated("Product_ULcorner_northing"), stated("Product_LRcorner_northing"), height
    )
    transform = Affine(x_step, 0, west, 0, y_step, north)
    grid = Grid(height, width, transform, CRS.from_epsg(int(stated("Epsg_Code"))))
    cubes = []
    for detector in detectors:
        name = _PRISMA_CUBE.format(detector)
        suffix = detector.capitalize()
        wavelengths = np.ravel(stated(f"List_Cw_{suffix}")).astype(float)
        _check_count(wavelengths, container.variables[name].shape[1])
        low = float(stated(f"L2Scale{suffix}Min"))
        high = float(stated(f"L2Scale{suffix}Max"))
        in_use = np.ravel(container.attrs.get(f"List_Cw_{suffix}_Flags", 1)) != 0
        bands = Bands.of(len(wavelengths), None, wavelengths.round(4), (high - low) / 65535, low, 0, in_use)
        cubes.append(stored_variable(container, name, ("y", "band", "x"), grid, bands))
    both = joined(cubes, concatenated([cube.bands for cube in cubes], separate=False))
    assert both.bands.wavelengths is not None
    order = np.argsort(both.bands.wavelengths, kind="stable")
    scene = with_bands(both, order[both.bands.wavelengths[order] > 0])
    return replace(
        scene,
        bands=replace(scene.bands, labels=tuple(range(1, len(scene.bands) + 1))),
        attrs={"product": "PRISMA L2D"},
        time=utc(container.attrs.get("Product_StartTime")),
    )


def _prisma_axis(first: float, last: float, size: int) -> tuple[float, float]:
    """The first edge and the step. PRISMA's corners are pixel centres, unless only edges give 30 m."""
    first = float(first)
    span = float(last) - first
    if size == 1 or abs(abs(span / size) - _PRISMA_PIXEL) < 1e-3:
        return first, span / size
    step = span / (size - 1)
    return first - step / 2, step


def _tanager(file: h5py.File, container: Container, cube: str) -> Source:
    """An HDF-EOS grid, whose corners are in a text of its own."""
    fields = f"{_TANAGER_GRID}/Data Fields"
    variable = container.variables[f"{fields}/{cube}"]
    count, height, width = variable.shape
    wavelengths = nanometres(variable.attrs.get("wavelengths"), variable.attrs.get("wavelengths_units"))
    _check_count(wavelengths, count)
    good = variable.attrs.get("good_wavelengths")
    if good is None:
        good = outside(wavelengths, WATER_VAPOUR if cube == "surface_reflectance" else ())
    nodata = next(iter(fills_of(variable.attrs)), -9999)
    bands = Bands.of(count, wavelengths=wavelengths, nodata=nodata, good=good)
    grid = _tanager_grid(file, height, width)
    names = [f"{fields}/{name}" for name in _TANAGER_FLAGS if f"{fields}/{name}" in container.variables]
    layers = [stored_variable(container, name, ("y", "x"), grid, Bands.of(1)) for name in names]
    strip = f"{plain(file[_TANAGER_GRID].attrs.get('strip_id'))} {storage.file_name(container.url)}"
    taken = re.search(r"(\d{8})_(\d{6})_", strip)
    return replace(
        stored_variable(container, f"{fields}/{cube}", ("band", "y", "x"), grid, bands),
        attrs={"product": "Tanager"},
        time=utc(taken and f"{taken[1]}T{taken[2]}"),
        quality=flags([(layer, NON_ZERO) for layer in layers]),
    )


def _tanager_grid(file: h5py.File, height: int, width: int) -> Grid:
    structure = file.get("HDFEOS INFORMATION/StructMetadata.0")
    text = "" if structure is None else str(plain(structure[()]))
    corners = [
        re.search(rf"{key}\s*=\s*\(([^,]+),([^)]+)\)", text)
        for key in ("UpperLeftPointMtrs", "LowerRightMtrs")
    ]
    code = plain(file[_TANAGER_GRID].attrs.get("epsg_code"))
    zone = re.search(r"ZoneCode\s*=\s*(-?\d+)", text)
    if code is None and zone:  # a southern zone is negative
        code = abs(int(zone[1])) + (32700 if zone[1].startswith("-") else 32600)
    if not (corners[0] and corners[1] and code):
        raise LdtsaError("It has Tanager's layout, but StructMetadata.0 lacks its corners or its UTM zone.")
    west, north = map(float, corners[0].groups())
    east, south = map(float, corners[1].groups())
    transform = Affine((east - west) / width, 0, west, 0, (south - north) / height, north)
    return Grid(height, width, transform, CRS.from_epsg(int(code)))
