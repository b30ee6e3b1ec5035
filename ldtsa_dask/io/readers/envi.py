"""ENVI files, by their header or their data file.

GDAL reads a truncated file as zeros and applies neither `bbl` nor the reflectance scale, so it is asked
only for the map grid.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any

import numpy as np
import rasterio

from ...errors import LdtsaError, listing
from ...scene.arrays import legend_attrs
from ...scene.axes import Variables
from ...scene.bands import Bands
from ...scene.conform import working_dtype
from ...scene.grid import Grid
from ...scene.legend import Legend
from ...scene.source import Source
from ...scene.spectral import nanometres, real_names, storable
from .. import storage
from .common import file_token
from .container import array_source
from .gdal import open_gdal
from .raw import RawArray

DATA_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi", ".rfl", ".gz", ".tif")
_ENTRY = re.compile(r"^[ \t]*([^=\n;{}]+?)[ \t]*=[ \t]*(?:\s*\{([^}]*)(\}?)|([^\n]*))", re.M)
_DTYPES = {
    1: "u1",
    2: "i2",
    3: "i4",
    4: "f4",
    5: "f8",
    6: "c8",
    9: "c16",
    12: "u2",
    13: "u4",
    14: "i8",
    15: "u8",
}
_LAYOUTS = {"bsq": ("band", "y", "x"), "bil": ("y", "band", "x"), "bip": ("y", "x", "band")}
_PLACING = ("map info", "projection info", "coordinate system string")


def header_beside(url: str) -> str | None:
    """The ENVI header of a data file, if it has one."""
    name = storage.file_name(url)
    for stem in dict.fromkeys((name, os.path.splitext(name)[0])):
        for header in (storage.beside(url, stem + suffix) for suffix in (".hdr", ".HDR")):
            if storage.exists(header) and _is_envi(_text(header)):
                return header
    return None


def describes_tiff(url: str) -> bool:
    """Whether a TIFF has the header in which ENVI keeps its wavelengths and bad bands."""
    header = storage.beside(url, os.path.splitext(storage.file_name(url))[0] + ".hdr")
    return storage.exists(header) and _is_envi(_text(header)) and Header(header).tiff


def _data_beside(header: str) -> str:
    stem = storage.file_name(header)[:-4]
    suffixes = dict.fromkeys((*DATA_SUFFIXES, *map(str.upper, DATA_SUFFIXES)))
    found = [suffix for suffix in suffixes if storage.exists(storage.beside(header, stem + suffix))]
    # A file system that ignores case finds each file twice, and a GeoTIFF may be an export of the data.
    distinct = list({suffix.lower(): suffix for suffix in reversed(found)}.values())
    found = [suffix for suffix in distinct if suffix.lower() != ".tif"] or distinct
    if not found:
        raise LdtsaError(
            f"The header has no data file beside it; expected {stem} alone or with .img, .dat, .bsq or "
            "the like. Put it there, or give the data file's path."
        )
    if len(found) > 1:
        raise LdtsaError(
            f"The header fits {listing(stem + suffix for suffix in found)}. Give the data file's path."
        )
    return storage.beside(header, stem + found[0])


def _text(url: str) -> str:
    fs, path = storage.locate(url)
    return fs.read_text(path, encoding="utf-8-sig", errors="replace")


def _is_envi(text: str) -> bool:
    return re.search(r"^\s*ENVI\b", text, re.I | re.M) is not None


class Header:
    """The entries of a header, whatever their letter case and spacing."""

    def __init__(self, url: str) -> None:
        text = _text(url)
        if not _is_envi(text):
            raise LdtsaError("It is no ENVI header; expected UTF-8 or ASCII text that starts with ENVI.")
        self.entries: dict[str, str] = {}
        for name, braced, closing, plain in _ENTRY.findall(re.sub(r"^[ \t]*;.*$", "", text, flags=re.M)):
            name = " ".join(name.lower().replace("_", " ").split())
            if braced and not closing:
                raise LdtsaError(f"The header is cut short: the list of {name!r} has no closing brace.")
            self.entries[name] = " ".join((braced or plain).split())

    @property
    def tiff(self) -> bool:
        return self.entries.get("file type", "").lower() == "tiff"

    def words(self, name: str) -> list[str]:
        """The items of a list, or none if it is absent."""
        text = self.entries.get(name, "").rstrip(", ")
        return [word.strip() for word in text.split(",")] if text else []

    def numbers(self, name: str, *counts: int) -> np.ndarray | None:
        """An entry as numbers, of which there must be one of `counts` if any are given."""
        if not (words := self.words(name)):
            return None
        if counts and len(words) not in counts:
            raise LdtsaError(
                f"The header's {name!r} has {len(words)} values ({listing(words, 3)}); expected {counts[0]}, "
                "with commas between them and points for decimals."
            )
        try:
            return np.array(words, float)
        except ValueError:
            raise LdtsaError(f"The header's {name!r} is {listing(words, 3)}; expected numbers.") from None

    def whole(self, name: str, default: int | None = None, least: int = 0) -> int:
        """An entry that is one whole number."""
        found = self.numbers(name, 1)
        if found is None and default is not None:
            return default
        if found is None or not (found[0] >= least and found[0].is_integer()):
            stated = self.entries.get(name) or "missing"
            raise LdtsaError(f"The header's {name!r} is {stated}; expected a whole number from {least}.")
        return int(found[0])


def open_envi(url: str, variable: Variables = None, layer: bool = False) -> Source:
    """A cube or a class file."""
    is_header = storage.file_name(url).lower().endswith(".hdr")
    header_url = url if is_header else header_beside(url) or url
    header = Header(header_url)
    data = _data_beside(url) if is_header else url
    urls, attrs = (data, header_url), _legend(header) if layer else {}
    if layer and header.entries.get("data ignore value", "").lower() == "nan":
        attrs["nodata"] = np.nan
    if header.tiff:
        tiff = open_gdal(data, layer=layer)
        bands = _bands(header, tiff.bands, tiff.dtype)
        token = file_token(urls, tiff.grid, bands)
        return replace(tiff, bands=bands, urls=urls, token=token, attrs=tiff.attrs | attrs)
    sizes = {"y": header.whole("lines", least=1), "x": header.whole("samples", least=1)}
    sizes["band"] = header.whole("bands", least=1)
    interleave = header.entries.get("interleave", "bsq" if sizes["band"] == 1 else "missing").lower()
    if interleave not in _LAYOUTS:
        raise LdtsaError(f"The header's 'interleave' is {interleave}; expected bsq, bil or bip.")
    if (code := header.whole("data type")) not in _DTYPES:
        raise LdtsaError(f"The header's 'data type' is {code}; expected one of {listing(_DTYPES, 11)}.")
    if set(header.words("major frame offsets") + header.words("minor frame offsets")) - {"0"}:
        raise LdtsaError("It has frame offsets between its lines. Convert it with gdal_translate first.")
    roles, stored = (
        _LAYOUTS[interleave],
        np.dtype((">" if header.whole("byte order", 0) else "<") + _DTYPES[code]),
    )
    shape, gzipped = tuple(sizes[role] for role in roles), bool(header.whole("file compression", 0))
    array = RawArray(data, header.whole("header offset", 0), shape, stored, gzipped)
    array.check(size := storage.details(data)["size"])
    if not gzipped and size > 1.5 * array.end + 1024:
        raise LdtsaError(
            f"The data file has {size} bytes where its header accounts for {array.end}. "
            "Check the header's samples, lines, bands and data type."
        )
    dtype = working_dtype(stored)
    grid, bands = _grid(header, sizes["y"], sizes["x"]), _bands(header, Bands.of(sizes["band"]), dtype)
    token = file_token(urls, grid, bands)
    return array_source(
        array, roles, grid=grid, bands=bands, dtype=dtype, urls=urls, token=token, attrs=attrs
    )


def _bands(header: Header, known: Bands, dtype: np.dtype) -> Bands:
    count = len(known)

    def each(name: str, default: Any, *counts: int) -> Any:
        found = header.numbers(name, count, *counts)
        return default if found is None else found

    scale, offset = each("data gain values", known.scale, 1), each("data offset values", known.offset, 1)
    if "data reflectance gain values" in header.entries:
        scale, offset = (
            each("data reflectance gain values", 1, 1),
            each("data reflectance offset values", 0, 1),
        )
    elif (divisor := header.numbers("reflectance scale factor", 1)) and np.all(scale == 1):
        # Writers that give a gain as well state the same scale twice.
        scale, offset = scale / divisor, offset / divisor
    names = real_names(header.words("band names"))
    return Bands.of(
        count,
        names if names and len(names) == count else known.labels,
        nanometres(each("wavelength", known.wavelengths), header.entries.get("wavelength units")),
        scale,
        offset,
        storable(each("data ignore value", known.nodata, 1), dtype),
        each("bbl", known.good) != 0,
    )


def _grid(header: Header, height: int, width: int) -> Grid:
    if not (info := header.words("map info")):
        return Grid(height, width)
    try:
        placed = len(info) >= 7 and np.all(np.array(info[1:7], float)[4:] != 0)
    except ValueError:
        placed = False
    # Decimal commas would shift every later field, and GDAL would take what it finds there.
    if not placed or (info[0].lower() == "utm" and "".join(info[8:9]).lower() not in ("north", "south")):
        raise LdtsaError(
            f"The header's 'map info' is {listing(info, 9)}; expected a projection, a pixel's x and y, its "
            "easting and northing, two pixel sizes and, for UTM, the zone and North or South."
        )
    return grid_from(
        {name: header.entries[name] for name in _PLACING if name in header.entries}, height, width
    )


def grid_from(entries: dict[str, str], height: int, width: int) -> Grid:
    """What GDAL makes of ENVI's `map info` and CRS entries."""
    text = "ENVI\nsamples = 2\nlines = 1\nbands = 1\ndata type = 1\n"
    text += "".join(f"{name} = {{{value}}}\n" for name, value in entries.items())
    with rasterio.MemoryFile(b"00", filename="grid.img") as data:
        folder = data.name.split("/")[2]
        with rasterio.MemoryFile(text.encode(), folder, "grid.hdr"), data.open(driver="ENVI") as dataset:
            crs = dataset.crs
            return Grid(
                height,
                width,
                dataset.transform,
                crs if crs and (crs.is_projected or crs.is_geographic) else None,
            )


def _legend(header: Header) -> dict[str, Any]:
    names, lookup = dict(enumerate(header.words("class names"))), header.numbers("class lookup")
    triples: Any = [] if lookup is None else lookup[: len(lookup) // 3 * 3].astype(np.uint8).reshape(-1, 3)
    colours = {code: "#" + rgb.tobytes().hex() for code, rgb in enumerate(triples)}
    return legend_attrs(Legend.of(names or colours, names, colours)) if names or colours else {}
