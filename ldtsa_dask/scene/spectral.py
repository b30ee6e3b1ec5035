"""What the bands of a file or an xarray object mean: names, wavelengths, scale and fill."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..errors import LdtsaError
from .bands import Bands
from .georeference import from_stackstac

#: The band coordinate that stands in for a CF attribute where bands differ.
PER_BAND = {"scale_factor": "band_scale", "add_offset": "band_offset", "_FillValue": "band_nodata"}
FILLS = ("_FillValue", "missing_value", "nodata", "nodatavals", "data_ignore_value", "Data_Ignore_Value")
#: Attributes that `bands_of` reads, and that a scene's own attributes and coordinates replace.
DESCRIBING = (
    *PER_BAND, *FILLS, "scales", "offsets", "long_name", "bbl", "reflectance_scale_factor",
    "separate_bands", "wavelength", "wavelengths", "wavelength_units", "_Unsigned",
)  # fmt: skip
WAVELENGTH = re.compile(r"((cent(er|re|ral)|radiation)_)?wave?lengths?(_[nu]m|_3d)?|wl|wvl|lambda", re.I)
_GOOD = ("good_band", "good_wavelengths", "bbl")
_GENERIC = re.compile(r"((gdal )?band( number)?|layer|channel)[ _]?\d+( \(.*\))?|[\d.]+( \w+)?", re.I)
_UNITS = {"nm": 1, "nano": 1, "um": 1e3, "µm": 1e3, "μm": 1e3, "micro": 1e3, "mm": 1e6, "milli": 1e6,
          "cm": 1e7, "centi": 1e7, "m": 1e9, "met": 1e9, "angstrom": 0.1}  # fmt: skip


def nanometres(values: ArrayLike | None, units: object = None) -> np.ndarray | None:
    """Wavelengths in nm, or None unless every band has one. Without units, under 30 means micrometres."""
    if values is None:
        return None
    found = np.asarray(values, float)
    word = str(units or "").strip().lower()
    if word in ("index", "ghz", "mhz") or not (np.isfinite(found) & (found > 0)).all():
        return None
    if word in ("wavenumber", "cm-1"):
        return 1e7 / found
    factor = _per_unit(word) or (1e3 if found.max() < 30 else 1)
    return found if factor == 1 else np.round(found * factor, 4)


def _per_unit(word: str) -> float | None:
    """Nanometres in a unit, which is a symbol or starts like a name."""
    for unit, factor in _UNITS.items():
        if word == unit or (len(unit) > 2 and word.startswith(unit)):
            return factor
    return None


def real_names(names: Sequence[str | None] | None) -> list[str] | None:
    """The names, unless they are missing or only count the bands, as "Band 1" does."""
    stripped = [(name or "").strip() for name in names or ()]
    return stripped if all(stripped) and not all(map(_GENERIC.fullmatch, stripped)) else None


def storable(nodata: ArrayLike, dtype: np.dtype) -> np.ndarray:
    """Fill values as `dtype` holds them, and NaN for those that it cannot hold."""
    values = np.asarray(nodata, float)
    with np.errstate(over="ignore", invalid="ignore"):
        held = values.astype(dtype).astype(float)
    return np.where(np.isfinite(held) if dtype.kind == "f" else held == values, held, np.nan)


def fills_of(attrs: Mapping[Any, Any]) -> list[float]:
    """Every distinct finite fill value that attributes declare. The first is the scene's."""
    values = [value for name in FILLS for value in _numbers(attrs.get(name))]
    return list(dict.fromkeys(value for value in values if np.isfinite(value)))


def nodata_of(array: xr.DataArray) -> float | None:
    """The value that stands for nodata in an array as it is, or None if it declares none.

    Attributes count in the order of `FILLS`, and a number before NaN. A fill that xarray has decoded is NaN.

    >>> nodata_of(xr.DataArray([1, 2], attrs={"nodata": 0, "_FillValue": 255}))
    255
    """
    encoded = _numbers(array.encoding.get("_FillValue"))
    if fills := fills_of(array.attrs):
        return _as_stored(fills[0], array.dtype)
    if array.dtype.kind != "f":
        return _as_stored(encoded[0], array.dtype) if encoded and np.isfinite(encoded[0]) else None
    declared = any(array.attrs.get(name) is not None for name in ("_FillValue", "missing_value", "nodata"))
    # xarray gives every float variable that it writes a fill of NaN, unasked, so that one counts only if
    # rioxarray found it in a file.
    decoded = bool(encoded) and (not np.isnan(encoded[0]) or "rasterio_dtype" in array.encoding)
    return np.nan if declared or decoded else None


def _as_stored(fill: float, dtype: np.dtype) -> float:
    """A fill as a whole number, for an array of them."""
    if dtype.kind not in "iu" or not fill.is_integer():
        return fill
    largest = np.iinfo(dtype).max
    return largest if fill == float(largest) else int(fill)  # a float rounds the limit of 64 bits


def _numbers(value: Any) -> list[float]:
    if isinstance(value, str):
        value = re.findall(r"[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?", value)
    return [] if value is None else np.asarray(value, float).ravel().tolist()


def bands_of(scene: xr.DataArray) -> Bands:
    """The bands of a (band, y, x) scene, or the one band of a (y, x) layer."""
    count = scene.sizes.get("band", 1)
    attrs = scene.attrs
    coords = {str(name): coord for name, coord in scene.coords.items() if coord.dims in ((), ("band",))}
    index = np.atleast_1d(coords["band"].values) if "band" in coords else np.arange(1, count + 1)

    def listed(name: str, values: Sequence[Any]) -> list[Any] | None:
        # rioxarray lists a file's bands in attributes, which do not follow a selection. Band numbers do.
        if index.dtype.kind in "iu" and index.min() >= 1 and index.max() <= len(values):
            return [values[n - 1] for n in index.tolist()]
        if len(values) in (0, count) or name == "long_name":
            return list(values) if len(values) == count else None
        raise LdtsaError(
            f"The attribute {name} has {len(values)} values for {count} bands. Correct or drop it."
        )

    def linear(attr: str, plural: str, default: float) -> np.ndarray:
        if PER_BAND[attr] in coords:
            return coords[PER_BAND[attr]].values
        name = plural if plural in attrs else attr
        values = _numbers(attrs.get(name, default))
        return np.asarray(values if len(values) == 1 else listed(name, values))

    labels: Any = index.tolist() if index.dtype.kind in "iu" else None
    if index.dtype.kind in "OSUT":
        labels = [name.decode() if isinstance(name, bytes) else str(name) for name in index]
    elif isinstance(attrs.get("long_name"), tuple | list):
        labels = real_names(listed("long_name", attrs["long_name"])) or labels
    scale = linear("scale_factor", "scales", 1.0)
    offset = linear("add_offset", "offsets", 0.0)
    divisor = next(filter(None, _numbers(attrs.get("reflectance_scale_factor"))), 1.0)
    good: Any = next((coords[name].values == 1 for name in _GOOD if name in coords), True)
    flags = _numbers(attrs.get("bbl"))
    if good is True and len(flags) > 1:
        good = listed("bbl", flags)
    wavelengths = _wavelengths(coords, attrs, count)
    stated = _numbers(attrs.get("wavelength", attrs.get("wavelengths")))
    if wavelengths is None and len(stated) > 1:
        wavelengths = nanometres(listed("wavelength", stated), attrs.get("wavelength_units"))
    nodata = coords["band_nodata"].values if "band_nodata" in coords else _fill(scene)
    separate = bool(attrs.get("separate_bands")) or from_stackstac(scene)
    return Bands.of(
        count,
        labels,
        wavelengths,
        scale / divisor,
        offset / divisor,
        storable(nodata, scene.dtype),
        good,
        separate,
    )


def _fill(scene: xr.DataArray) -> np.ndarray:
    declared = nodata_of(scene)
    fill = np.array(np.nan if declared is None else declared, float)
    if scene.dtype.kind == "f":
        # xarray has scaled a fill that it does not know, such as `nodata`, along with the measurements.
        fill = storable(fill, scene.dtype).astype(scene.dtype)
        fill *= scene.encoding.get("scale_factor", 1)
        fill += scene.encoding.get("add_offset", 0)
    return fill


def _wavelengths(coords: dict[str, xr.DataArray], attrs: Mapping[Any, Any], count: int) -> np.ndarray | None:
    for name, coord in sorted(coords.items(), key=lambda item: item[0] == "band"):
        units = coord.attrs.get("units", attrs.get("wavelength_units"))
        values = np.atleast_1d(coord.values)
        spectral = WAVELENGTH.fullmatch(name) or (name == "band" and _are_wavelengths(coord))
        if spectral and len(values) == count and values.dtype.kind in "iufO":
            return nanometres(values, units)
    return None


def _are_wavelengths(index: xr.DataArray) -> bool:
    """Whether a band coordinate holds lengths, and does not count bands."""
    values = np.atleast_1d(index.values)
    if values.dtype.kind not in "iuf":
        return False
    has_unit = _per_unit(str(index.attrs.get("units")).lower()) is not None
    return has_unit or bool((values % 1).any() or values.min() >= 300)
