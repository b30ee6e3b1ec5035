"""Why a file that no reader takes is refused, from its first bytes."""

from __future__ import annotations

import re

from ...errors import LdtsaError

_UNPACK = "Unpack it first"
_KINDS = (
    (
        rb"\x0e\x03\x13\x01",
        "It is HDF4, as MODIS and ASTER products are, for which this build of GDAL has no driver. "
        "Convert it to GeoTIFF with gdal_translate from QGIS or conda-forge, or to HDF5 with h4toh5.",
    ),
    (
        rb"CDF\x05",
        "It is netCDF in the 64-bit data format (CDF-5), which is not read. Convert it with nccopy -k nc4.",
    ),
    (rb"PK\x03\x04", f"It is a zip archive. {_UNPACK}, or name a file in it as in zip://scene.tif::all.zip."),
    (
        rb".{257}ustar",
        f"It is a tar archive. {_UNPACK}, or name a file in it as in tar://scene.tif::all.tar.",
    ),
    (rb"\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd", f"It is a compressed file. {_UNPACK}."),
    (rb"7z\xbc\xaf|Rar!", f"It is a 7z or RAR archive. {_UNPACK}."),
    (rb"msid", "It is MrSID, for which this build of GDAL has no driver. Convert it to GeoTIFF."),
    (rb"e[\x01-\x03]", "It is ECW, for which this build of GDAL has no driver. Convert it to GeoTIFF."),
    (rb"%PDF", "It is a PDF, for which this build of GDAL has no driver. Export a GeoTIFF."),
    (rb"LASF", "It is a point cloud; expected a raster."),
    (rb"SQLite format 3", "It is a GeoPackage or database without a raster, which can hold labels."),
    (
        rb"version https://git-lfs",
        "It is a Git LFS pointer and not the file itself. Fetch that with git lfs pull.",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head)",
        "It is a web page, such as a server sends for a login or a folder; expected a raster. "
        "Check the address, and the server's login in ~/.netrc.",
    ),
    (
        rb"(<\?xml[^>]*>\s*)?<Error>",
        "It is an error message from a server, saved in place of the file. Download it again.",
    ),
    (
        rb"\x00{512}",
        "It starts with nothing but zeros, as an unfinished download does, and has no ENVI .hdr beside it.",
    ),
)


def refusal(start: bytes) -> LdtsaError:
    """The error for a file that begins with `start`."""
    if not start:
        return LdtsaError("The file is empty. Copy it again.")
    for pattern, message in _KINDS:
        if re.match(pattern, start, re.S):
            return LdtsaError(message)
    return LdtsaError(
        "It is no raster that GDAL knows, nor ENVI with its .hdr beside it, "
        "nor zarr, netCDF, HDF5, MATLAB or NumPy."
    )
