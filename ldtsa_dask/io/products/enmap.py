"""EnMAP Level 2A, and Level 1C, which is laid out alike."""

from __future__ import annotations

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np

from ...errors import LdtsaError, redact
from ...scene.bands import Bands
from ...scene.source import Source
from ...scene.spectral import storable
from ...scene.views.declared import described_as
from .. import storage
from .acquisition import SURFACE, TOP_OF_ATMOSPHERE, Acquisition, is_converted, utc
from .delivery import METADATA, Delivery, Part, first_existing, number, read_xml
from .flags import ENMAP_CIRRUS, NON_ZERO

_FILE = re.compile(
    r"(?P<identifier>ENMAP(?!.*L1B).*?)-(?P<layer>METADATA|HISTORY|SPECTRAL_IMAGE|THUMBNAIL|QL_[A-Z_]+?)"
    r"(?:_COG)?\.(?P<suffix>[A-Za-z2]+)"
)
_CUBE = "SPECTRAL_IMAGE"
_SUFFIXES = ("TIF", "tif", "TIFF", "tiff", "GEOTIFF", "BSQ", "BIL", "BIP", "JP2", "bsq", "bil", "bip", "jp2")
QUALITY = {
    "QL_QUALITY_CLOUD": NON_ZERO,
    "QL_QUALITY_CLOUDSHADOW": NON_ZERO,
    "QL_QUALITY_CIRRUS": ENMAP_CIRRUS,
}
_SCALE = 1e-4
_FILL = -32768
#: The mean that the band statistics give for a band without values.
_NO_MEAN = -1000000


def part_of(url: str) -> Part | None:
    """What a file is to an EnMAP delivery, by its name.

    >>> part_of("ENMAP01-____L2A-DT0000001867_20220724T104526Z_008_V010302-METADATA.XML").layer
    'metadata'
    """
    file = _FILE.fullmatch(storage.file_name(url))
    if file is None:
        return None
    if file["layer"] == "METADATA":
        return Part(file["identifier"], METADATA)
    if file["suffix"] in _SUFFIXES:
        return Part(file["identifier"], file["layer"], _SUFFIXES.index(file["suffix"]))
    is_header = file["layer"] == _CUBE and file["suffix"].lower() == "hdr"
    return Part(file["identifier"], _CUBE if is_header else "", len(_SUFFIXES))


def holds_bands(delivery: Delivery) -> bool:
    """Whether the cube is among the given files."""
    return _CUBE in delivery.files


def describe(delivery: Delivery) -> Acquisition:
    """The cube, with the wavelengths and gains of its metadata file, and its cloud layers."""
    cube_url = _find(delivery, _CUBE, _SUFFIXES)
    if cube_url is None:
        raise LdtsaError(
            f"{redact(delivery.any_url)} belongs to an EnMAP delivery, but its {_CUBE} file is not beside "
            "it. Download that too, and keep its name."
        )
    (cube,) = delivery.open([cube_url])
    surface = "L1C" not in delivery.name
    bands = cube.bands
    if np.isnan(bands.nodata).all() and cube.dtype.kind != "f":
        bands = replace(bands, nodata=storable(np.full(len(bands), _FILL if surface else 0), cube.dtype))
    metadata_url = _find(delivery, METADATA, ("XML", "xml"))
    if metadata_url:
        bands = _with_metadata(cube, bands, metadata_url)
    elif surface and not is_converted(cube):
        bands = replace(bands, scale=np.full(len(bands), _SCALE))
    # A layer has the cube's format, except that an ENVI cube comes with TIFF layers.
    suffixes = (storage.file_name(cube_url).rpartition(".")[2], "TIF", "tif")
    quality_urls = {layer: _find(delivery, layer, suffixes) for layer in QUALITY}
    present = {layer: url for layer, url in quality_urls.items() if url}
    files = delivery.open(present.values())
    time = re.search(r"_(\d{8}T\d{6})Z", delivery.name)
    return Acquisition(
        name=delivery.name,
        product="EnMAP L2A" if surface else "EnMAP L1C",
        time=utc(time and time[1]),
        layers=[described_as(cube, bands)],
        quality=[(file, QUALITY[layer]) for layer, file in zip(present, files, strict=True)],
        quantity=SURFACE if surface else TOP_OF_ATMOSPHERE,
    )


def _find(delivery: Delivery, layer: str, suffixes: tuple[str, ...]) -> str | None:
    if layer in delivery.files:
        return delivery.files[layer]
    stem = f"{delivery.name}-{layer.upper()}"
    names = [f"{stem}{variant}.{suffix}" for suffix in suffixes for variant in ("", "_COG")]
    return first_existing(storage.beside(delivery.any_url, name) for name in names)


def _with_metadata(cube: Source, bands: Bands, url: str) -> Bands:
    root = read_xml(url)
    entries = root.findall(".//bandCharacterisation/bandID")
    if len(entries) != len(bands):
        raise LdtsaError(
            f"{redact(url)} describes {len(entries)} bands, but {storage.file_name(cube.urls[0])} has "
            f"{len(bands)}. Use the cube as it was delivered, or give the changed one another name."
        )

    def column(tag: str) -> np.ndarray:
        return np.array([number(entry.findtext(tag), tag, url) for entry in entries])

    bands = replace(
        bands, labels=tuple(range(1, len(bands) + 1)), wavelengths=column("wavelengthCenterOfBand")
    )
    if not is_converted(cube):
        bands = replace(bands, scale=column("GainOfBand"), offset=column("OffsetOfBand"))
    statistics = root.findall(".//bandStatistics/bandID")
    if len(statistics) == len(bands):
        bands = replace(bands, good=bands.good & [_has_values(entry) for entry in statistics])
    return bands


def _has_values(statistics: ElementTree.Element) -> bool:
    return (statistics.findtext("mean") or "").strip() != str(_NO_MEAN)
