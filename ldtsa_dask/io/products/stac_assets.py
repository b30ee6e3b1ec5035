"""What a STAC asset says of its file: bands, grid and quality flags, in each version's spelling."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from ...scene.bands import Bands
from ...scene.grid import Grid
from ...scene.sensors import COMMON_NAMES, plain_name
from ...scene.source import Source
from ...scene.spectral import storable
from ...scene.views.bands import with_bands
from ...scene.views.declared import described_as
from .. import storage
from ..mosaic.listing import CONTAINERS, RASTERS
from ..readers.detect import open_source
from .flags import NON_ZERO, Rule
from .parts import deferred

_RASTER_TYPES = re.compile(r"tiff|jp2|hdf|netcdf|zarr")
_PICTURE_ROLES = {"thumbnail", "overview", "visual", "graphic"}
_HELPER_ROLES = re.compile(
    r"cloud|mask|snow|saturation|temperature|azimuth|zenith|angle|quality|labels|metadata"
)
_HELPER_WORDS = re.compile(
    r"(?<![a-z])(qa|scl|aot|wvp|tci|pvi|cld|snw|f?mask|udm\d?|clouds?|shadow|snow|quality|visual|preview|"
    r"thumbnail|overview|angles?|[sv][az]a|azimuth|zenith|uncertainty|thermal|lwir\d*|tir\d*|pan(chromatic)?|labels?)(?![a-z])",
    re.I,
)
#: Light of a longer wavelength, in nm, is emitted heat more than reflected sunlight.
_THERMAL_FROM = 3000
_FLAGGED = re.compile(r"cloud|cirrus|shadow|fill|no[ _-]?data", re.I)
_NOT_FLAGGED = re.compile(
    r"(?<![a-z])(not|non|no(?![ _-]?data)|clear|free|low|confidence|cast|topo\w*|dark)(?![a-z])", re.I
)


@dataclass
class Asset:
    """One asset of an item, whose properties stand in for the fields that the asset lacks.

    `trusted` is False where the file may differ from what the item says, as a local copy may.
    """

    key: str
    fields: Mapping[str, Any]
    properties: Mapping[str, Any]
    trusted: bool = True

    @property
    def url(self) -> str:
        return self.fields["href"]

    @cached_property
    def file_name(self) -> str:
        return storage.file_name(self.url)

    @property
    def roles(self) -> set[str]:
        return set(map(str, self.fields.get("roles") or ()))

    def get(self, name: str) -> Any:
        return self.fields.get(name, self.properties.get(name))

    @cached_property
    def bands(self) -> list[dict[str, Any]]:
        """Each band's fields without their extension's prefix: `eo:bands`, `raster:bands` and `bands`."""
        lists = [self.fields.get(name) or [] for name in ("eo:bands", "raster:bands", "bands")]
        # STAC 1.1 puts what all bands share on the asset, or on the item.
        shared = {"data_type": self.get("data_type"), "nodata": self.get("nodata")}
        for name in ("raster:scale", "raster:offset", "raster:spatial_resolution"):
            shared[name] = self.get(name)
        for name in (
            "eo:center_wavelength",
            "eo:common_name",
            "classification:classes",
            "classification:bitfields",
        ):
            shared[name] = self.fields.get(name)
        bands = []
        for position in range(max(1, *map(len, lists))):
            band = dict(shared)
            for entries in lists:
                if position < len(entries):
                    band |= self._entry(entries[position])
            bands.append(
                {name.rpartition(":")[2]: value for name, value in band.items() if value is not None}
            )
        return bands

    def _entry(self, entry: Any) -> dict[str, Any]:
        # Before STAC 1.0, an asset listed positions in the item's bands.
        listed = self.properties.get("eo:bands") or []
        if isinstance(entry, int) and entry < len(listed):
            entry = listed[entry]
        return entry if isinstance(entry, dict) else {}

    @property
    def is_raster(self) -> bool:
        """Whether it holds values, and is no picture or document."""
        by_name = self.file_name.lower().endswith(RASTERS)
        by_type = _RASTER_TYPES.search(str(self.fields.get("type")))
        return bool(by_name or by_type) and not self.roles & _PICTURE_ROLES

    @property
    def is_container(self) -> bool:
        """Whether it is a file of several variables, which only its reader can describe."""
        by_name = self.file_name.lower().endswith(CONTAINERS)
        return by_name or bool(re.search(r"hdf|netcdf|zarr", str(self.fields.get("type"))))

    @property
    def is_helper(self) -> bool:
        """Whether it holds quality flags, angles, temperatures or the like."""
        if _HELPER_WORDS.search(self.key) or any(map(_HELPER_ROLES.search, self.roles)):
            return True
        return all(map(_is_helper_band, self.bands))

    @property
    def kept(self) -> list[int]:
        """The positions of its bands that are no helpers, or of all if it was chosen for being one."""
        positions = [position for position, band in enumerate(self.bands) if not _is_helper_band(band)]
        return positions or list(range(len(self.bands)))

    @property
    def wavelengths(self) -> list[float] | None:
        """Those of the kept bands in nm, if each states its own."""
        stated = [_wavelength(self.bands[position]) for position in self.kept]
        return None if None in stated else stated  # type: ignore[return-value]

    @property
    def is_spectral(self) -> bool:
        names = [self.key, *(band.get("common_name") for band in self.bands)]
        return self.wavelengths is not None or any(plain_name(name) in COMMON_NAMES for name in names)

    @cached_property
    def preference(self) -> tuple[float, bool]:
        """Of two assets of one band, the lower is used: the finer, and then the one that is not JPEG 2000."""
        metres = re.search(r"(\d+)m$", self.key)
        stated = self.bands[0].get("spatial_resolution") or self.fields.get("gsd") or 0
        transform = self.fields.get("proj:transform")
        size = abs(transform[0]) if transform else float(metres[1] if metres else stated)
        return size, self.file_name.lower().endswith(".jp2")

    @property
    def grid(self) -> Grid | None:
        """The grid that the projection extension states, if it is complete."""
        shape = self.get("proj:shape")
        transform = self.get("proj:transform")
        box = self.get("proj:bbox")
        code = self.get("proj:code") or self.get("proj:epsg") or self.get("proj:wkt2")
        if not (shape and code and (transform or box)):
            return None
        height, width = map(int, shape[-2:])
        if transform:
            return _grid(height, width, tuple(transform[:6]), code)
        pixel = Affine.scale((box[2] - box[0]) / width, (box[1] - box[3]) / height)
        return _grid(height, width, (Affine.translation(box[0], box[3]) @ pixel)[:6], code)

    @cached_property
    def stated(self) -> dict[str, list[float]]:
        """Each band's scale, offset and nodata, of those that every band states."""
        names = [name for name in ("scale", "offset", "nodata") if all(name in band for band in self.bands)]
        return {name: [float(band[name]) for band in self.bands] for name in names}

    def open(self, usual_dtype: str | None = None) -> Source:
        """The file, from the metadata if that gives its grid and type of values, and else from its header."""
        grid = self.grid
        dtype = self.bands[0].get("data_type") or usual_dtype
        plain_numbers = re.fullmatch(r"u?int\d+|float(32|64)", str(dtype))
        if grid is None or not plain_numbers or not self.trusted or self.is_container:
            return open_source(self.url)
        bands = _unnamed_bands(len(self.bands), tuple(self.stated.get("nodata", ())), dtype)
        version = [self.get(name) for name in ("file:checksum", "file:size", "updated", "created")]
        return deferred(self.url, grid, bands, np.dtype(dtype), version)

    @property
    def needs_fetching(self) -> bool:
        """Whether opening it waits for a network."""
        return self.grid is None and not storage.is_local(self.url)

    def as_stated(self, file: Source) -> Source:
        """Its file, with all that the asset states of its bands. This is for no known product."""
        bands = file.bands
        if self.is_container and bands.wavelengths is not None:
            return file
        for name, stated in self.stated.items():
            if len(stated) in (1, len(bands)):
                values = np.broadcast_to(stated, len(bands)).copy()
                if name == "nodata":
                    values = storable(values, file.dtype)
                bands = replace(bands, **{name: values})  # type: ignore[arg-type]
        if len(self.bands) != len(bands):
            return described_as(file, bands)
        file = with_bands(file, self.kept)
        bands = bands.take(self.kept)
        names = [self.bands[n].get("name") or self.bands[n].get("common_name") for n in self.kept]
        if len(self.bands) == 1:
            names = [self.key]
        if all(names) and len(set(names)) == len(names):
            bands = replace(bands, labels=tuple(map(str, names)))
        if self.wavelengths is not None:
            bands = replace(bands, wavelengths=np.array(self.wavelengths, float))
        return described_as(file, bands)

    @property
    def rule(self) -> Rule | None:
        """What it flags as fill, cloud or shadow, by the classification extension or by its role."""
        band = self.bands[0]
        values = [entry["value"] for entry in band.get("classes", ()) if _is_flagged(entry)]
        fields = [entry for entry in band.get("bitfields", ()) if entry.get("length") == 1]
        bits = [entry["offset"] for entry in fields if _is_flagged(entry)]
        names = " ".join([self.key, *self.roles]).lower()
        if values or bits:
            # A land-cover map may have a class for cloud too.
            return Rule(bits=tuple(bits), values=tuple(values)) if self.is_helper else None
        is_mask = re.search(r"cloud|shadow", names) and not re.search(r"prob|dist|free", names)
        says_mask = "mask" in names or self.roles & {"cloud", "cloud-shadow"}
        coded = band.get("classes") or band.get("bitfields") or len(self.bands) > 1
        return NON_ZERO if is_mask and says_mask and not coded else None


def _wavelength(band: Mapping[str, Any]) -> float | None:
    value = band.get("center_wavelength")
    if not isinstance(value, int | float) or value <= 0:
        return None
    # The standard asks for micrometres, but some catalogues give nanometres.
    return round(value * 1000, 4) if value < 30 else value


def _is_helper_band(band: Mapping[str, Any]) -> bool:
    by_name = _HELPER_WORDS.search(f"{band.get('name')} {band.get('common_name')}")
    return bool(by_name) or (_wavelength(band) or 0) > _THERMAL_FROM


def _is_flagged(entry: Mapping[str, Any]) -> bool:
    name = str(entry.get("name") or entry.get("description") or "")
    return bool(_FLAGGED.search(name)) and not _NOT_FLAGGED.search(name)


# Cached, so that thousands of assets hold and pickle one object for each that differs.
@lru_cache(256)
def _unnamed_bands(count: int, nodata: tuple[float, ...], dtype: str) -> Bands:
    return Bands.of(count, nodata=storable(nodata or np.nan, np.dtype(dtype)))


@lru_cache(4096)
def _grid(height: int, width: int, transform: tuple[float, ...], code: int | str) -> Grid:
    return Grid(height, width, Affine(*transform), _crs(code))


@lru_cache(256)
def _crs(code: int | str) -> CRS:
    return CRS.from_user_input(code)
