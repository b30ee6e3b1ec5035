"""ENVI files, by their header or their data file.

GDAL reads a truncated file as zeros and applies neither `bbl` nor the reflectance scale, so it does not
read these.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import LdtsaError, listing
from ...scene.arrays import legend_attrs
from ...scene.axes import Variables
from ...scene.bands import Bands
from ...scene.conform import working_dtype
from ...scene.legend import Legend
from ...scene.source import Source
from ...scene.spectral import nanometres, real_names, storable
from .. import storage
from .arrays import array_source
from .common import file_token, is_tiff
from .envi_grid import grid_from, placement
from .envi_header import Header, data_beside, header_beside, raw_files_beside
from .gdal import open_gdal
from .raw import RawArray
from .times import tagged_time

__all__ = ["Header", "grid_from", "header_beside", "open_envi"]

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


def open_envi(url: str, variable: Variables = None, layer: bool = False) -> Source:
    """A cube or a class file, or a TIFF whose wavelengths and bad bands ENVI keeps in a header."""
    is_header = storage.file_name(url).lower().endswith(".hdr")
    header = Header(url if is_header else header_beside(url) or url)
    data = data_beside(header) if is_header else url
    if header.library and not layer:
        raise LdtsaError("It is a spectral library, which can serve as labels; expected an image.")
    attrs = _layer_attrs(header) if layer else {}
    if not (header.tiff or is_tiff(data)) or _accounts_for(header, data):
        return _raw(header, data, attrs)
    tiff = open_gdal(data, layer=layer)
    mismatch = _mismatch(header, tiff)
    if mismatch and (is_header or header.tiff):
        raise LdtsaError(f"{mismatch} Correct or remove {storage.file_name(header.url)}.")
    owners = [] if header.tiff else raw_files_beside(header.url)
    if mismatch or (owners and data not in owners):
        return tiff  # the header is another file's
    return _with_header(tiff, header, attrs)


def _accounts_for(header: Header, data: str) -> bool:
    """Whether a file is just as long as its raw values would be, whatever the first of them look like."""
    try:
        array, _ = _array(header, data)
    except LdtsaError:
        return False
    return not (header.tiff or array.offset) and array.end == storage.details(data)["size"]


def _mismatch(header: Header, tiff: Source) -> str:
    actual = {"lines": tiff.grid.height, "samples": tiff.grid.width, "bands": len(tiff.bands)}
    for name, size in actual.items():
        stated = header.whole(name, size)
        if stated != size and not (name == "bands" and stated == size + 1):  # one may be an alpha band
            return f"The header's {name!r} is {stated}, but {storage.file_name(tiff.urls[0])} has {size}."
    return ""


def _with_header(tiff: Source, header: Header, attrs: dict[str, Any]) -> Source:
    bands = _bands(header, tiff.bands, tiff.dtype)
    grid = tiff.grid
    if grid.transform.is_identity:
        grid, unplaced = placement(header, *grid.shape)
        attrs = unplaced | attrs
    attrs = tiff.attrs | attrs
    if not grid.transform.is_identity:
        attrs.pop("placed_by", None)
    time = tagged_time(header.entries)
    return replace(
        tiff,
        grid=grid,
        bands=bands,
        urls=(*tiff.urls, header.url),
        token=file_token([header.url], grid, bands, tiff.token),
        attrs=attrs,
        time=tiff.time if time is None else time,
    )


def _array(header: Header, data: str) -> tuple[RawArray, tuple[str, ...]]:
    """The stored values, and the role of each of their axes."""
    sizes = {
        "y": header.whole("lines", least=1),
        "x": header.whole("samples", least=1),
        "band": header.whole("bands", least=1),
    }
    interleave = header.entries.get("interleave", "bsq" if sizes["band"] == 1 else "missing").lower()
    if interleave not in _LAYOUTS:
        raise LdtsaError(f"The header's 'interleave' is {interleave}; expected bsq, bil or bip.")
    code = header.whole("data type")
    if code not in _DTYPES:
        raise LdtsaError(f"The header's 'data type' is {code}; expected one of {listing(_DTYPES, 11)}.")
    if set(header.words("major frame offsets") + header.words("minor frame offsets")) - {"0"}:
        raise LdtsaError("It has frame offsets between its lines. Convert it with gdal_translate first.")
    roles = _LAYOUTS[interleave]
    order = ">" if header.whole("byte order", 0) else "<"
    array = RawArray.at(
        data,
        header.whole("header offset", 0),
        tuple(sizes[role] for role in roles),
        np.dtype(order + _DTYPES[code]),
        gzipped=bool(header.whole("file compression", 0)),
    )
    return array, roles


def _raw(header: Header, data: str, attrs: dict[str, Any]) -> Source:
    array, roles = _array(header, data)
    size = storage.details(data)["size"]
    array.check(size)
    if not array.gzipped and size > 1.5 * array.end + 1024:
        raise LdtsaError(
            f"The data file has {size} bytes where its header accounts for {array.end}. "
            "Check the header's samples, lines, bands and data type."
        )
    sizes = dict(zip(roles, array.shape, strict=True))
    dtype = working_dtype(array.dtype)
    grid, unplaced = placement(header, sizes["y"], sizes["x"])
    bands = _bands(header, Bands.of(sizes["band"]), dtype)
    urls = (data, header.url)
    return array_source(
        array,
        roles,
        grid=grid,
        bands=bands,
        dtype=dtype,
        urls=urls,
        token=file_token(urls, grid, bands),
        attrs=attrs | unplaced,
        time=tagged_time(header.entries),
    )


def _bands(header: Header, known: Bands, dtype: np.dtype) -> Bands:
    count = len(known)
    if header.library:  # its lines are spectra, and its lists go by column
        return known

    def each(name: str, default: Any, *counts: int) -> Any:
        found = header.numbers(name, count, *counts)
        return default if found is None else found

    scale = each("data gain values", known.scale, 1)
    offset = each("data offset values", known.offset, 1)
    if "data reflectance gain values" in header.entries:
        scale = each("data reflectance gain values", 1, 1)
        offset = each("data reflectance offset values", 0, 1)
    elif (divisor := header.numbers("reflectance scale factor", 1)) and np.all(scale == 1):
        # Writers that give a gain as well state the same scale twice.
        scale = scale / divisor
        offset = offset / divisor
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


def _layer_attrs(header: Header) -> dict[str, Any]:
    names = dict(enumerate(header.words("class names")))
    lookup = header.numbers("class lookup")
    triples: Any = [] if lookup is None else lookup[: len(lookup) // 3 * 3].astype(np.uint8).reshape(-1, 3)
    colours = {code: "#" + rgb.tobytes().hex() for code, rgb in enumerate(triples)}
    attrs = legend_attrs(Legend.of(names or colours, names, colours)) if names or colours else {}
    if header.entries.get("data ignore value", "").lower() == "nan":
        attrs["nodata"] = np.nan
    return attrs
