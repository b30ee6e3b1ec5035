"""Sentinel-2 Levels 1C and 2A."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from ...errors import LdtsaError, redact
from ...scene.sensors import SENSORS, SensorBand
from ...scene.source import Source
from .. import storage
from .acquisition import SURFACE, TOP_OF_ATMOSPHERE, Acquisition, described, is_converted, utc
from .delivery import METADATA, Delivery, Part, damaged, first_existing, number, read_xml
from .flags import NON_ZERO, SENTINEL_2_CLASSI, SENTINEL_2_SCL, Rule
from .sentinel2_offset import offset_by_pixels, offset_of_baseline

IDENTIFIER = re.compile(
    r"S2(?P<satellite>[A-D])_MSI(?P<level>L1C|L2A)_(?P<time>\d{8}T\d{6})_N(?P<baseline>\d{4})_R\d{3}_T\d\d[A-Z]{3}"
)
#: The name that Earth Search gives a granule, and downloads from it their folder.
SHORT_IDENTIFIER = re.compile(
    r"S2(?P<satellite>[A-D])_T?\d\d?[A-Z]{3}_(?P<time>\d{8}(?:T\d{6})?)(?:_\d+)?_(?P<level>L1C|L2A)"
)
_GRANULE = re.compile(r"T\d\d[A-Z]{3}_(?P<time>\d{8}T\d{6})")
_RASTER = re.compile(
    r"(?P<before>(?:.*_)?)(?P<layer>B0[1-9]|B1[0-2]|B8A|SCL|AOT|WVP|TCI|PVI|CLD|SNW)"
    r"(?:_(?P<metres>[126]0)m)?(?P<after>(?:[_ .-].*)?)\.(?P<suffix>(?i:jp2|tiff?))"
)
_METADATA_NAMES = ("MTD_MSIL2A.xml", "MTD_MSIL1C.xml")
_OTHER_METADATA = ("MTD_TL.xml", "manifest.safe", "INSPIRE.xml")
SCALE = 1e-4


def part_of(url: str, bare_names: bool = False) -> Part | None:
    """What a file is to a Sentinel-2 delivery, by its name. A delivery is named for its granule.

    With `bare_names`, a name such as B04.tif is enough.

    >>> part_of("T01KAB_20230821T221941_B8A_20m.jp2")
    Part(delivery='T01KAB_20230821T221941_', layer='B8A', rank=20)
    """
    name = storage.file_name(url)
    if name in _METADATA_NAMES + _OTHER_METADATA or name.endswith(".SAFE"):
        known = name in _METADATA_NAMES or IDENTIFIER.search(url)
        return Part("", METADATA, 0 if name in _METADATA_NAMES else 1) if known else None
    raster = _RASTER.fullmatch(name)
    if raster is None:
        return None
    if raster["before"]:
        known = _GRANULE.search(raster["before"]) or _identifier(raster["before"])
    else:
        known = bare_names or _identifier(url)
    if not known:
        return None
    return Part(raster["before"] + raster["after"], raster["layer"], int(raster["metres"] or 0))


def root_of(url: str) -> str:
    """A URL beside which the product's metadata file would lie, for any of its files."""
    path, chained, archive = url.partition("::")
    if path.endswith(".SAFE"):
        path += "/"
    path = re.sub(r"(?<=/)(GRANULE/[^/]+/)?(IMG_DATA/|QI_DATA/)?(R[126]0m/)?(?=[^/]*$)", "", path)
    return storage.beside(path + chained + archive, _METADATA_NAMES[0])


def sensor_of(satellite: str | None) -> dict[str, SensorBand]:
    """The bands of a satellite, by its letter. Those of 2A stand in for any other."""
    return SENSORS["MSI 2B" if satellite == "B" else "MSI 2A"]


def holds_bands(delivery: Delivery) -> bool:
    """Whether any given file is a spectral band."""
    return any(layer in SENSORS["MSI 2A"] for layer in delivery.files)


def _identifier(text: str) -> re.Match[str] | None:
    """The product's name that comes last in a path."""
    path = "/".join(reversed(text.split("::")))
    found = list(IDENTIFIER.finditer(path)) or list(SHORT_IDENTIFIER.finditer(path))
    return found[-1] if found else None


@dataclass
class _Metadata:
    """What MTD_MSIL*.xml says. `images` are the URLs at which each layer may lie, the finest first."""

    name: str
    level: str
    time: np.datetime64 | None
    scale: float
    offsets: dict[str, float]
    wavelengths: dict[str, float]
    images: dict[str, list[str]]


def describe(delivery: Delivery) -> Acquisition:
    """The spectral bands of a granule, each at its finest resolution, and its cloud layer."""
    metadata = _metadata_for(delivery)
    identifier = _identifier(metadata.name if metadata else delivery.any_url)
    sensor = sensor_of(identifier["satellite"] if identifier else None)
    images = _layers_beside(delivery) | (metadata.images if metadata else {})
    if metadata is None and not holds_bands(delivery):
        raise LdtsaError(
            f"{redact(delivery.any_url)} belongs to a Sentinel-2 product, but neither its bands nor "
            f"{' or '.join(_METADATA_NAMES)} are there. Give the product's folder, as it was delivered."
        )
    band_files = delivery.band_files(sensor, images)
    files = dict(zip(band_files, delivery.open(band_files.values()), strict=True))
    named_time = _GRANULE.search(delivery.name) or identifier
    time = utc(named_time and named_time["time"])
    if metadata and metadata.time is not None:
        time = metadata.time
    if metadata:
        offsets = metadata.offsets
    else:
        offsets = dict.fromkeys(sensor, _offset_without_metadata(delivery, files, identifier, time))
    wavelengths = {label: band.centre for label, band in sensor.items()}
    wavelengths |= metadata.wavelengths if metadata else {}
    layers = []
    for label, file in files.items():
        if label in sensor:
            scale = metadata.scale if metadata else SCALE
            layers.append(described(file, label, wavelengths[label], scale, offsets.get(label, 0), nodata=0))
        else:
            layers.append(described(file, label, None, 1, 0, nodata=0))
    level = metadata.level if metadata else _level(delivery, identifier)
    return Acquisition(
        name=identifier[0] if identifier else redact(delivery.any_url),
        product=f"Sentinel-2 {level or ''}".strip(),
        time=time,
        layers=layers,
        quality=_quality(delivery, images, layers),
        sensor=sensor,
        quantity={"L2A": SURFACE, "L1C": TOP_OF_ATMOSPHERE}.get(level or ""),
    )


def _level(delivery: Delivery, identifier: re.Match[str] | None) -> str | None:
    if identifier:
        return identifier["level"]
    # Only Level 2A has a scene classification and resolutions in its names, and only Level 1C has B10.
    if "SCL" in delivery.files or re.search(r"_[126]0m", storage.file_name(delivery.any_url)):
        return "L2A"
    return "L1C" if "B10" in delivery.files else None


def _metadata_for(delivery: Delivery) -> _Metadata | None:
    root = root_of(delivery.any_url)
    url = first_existing(storage.beside(root, name) for name in _METADATA_NAMES)
    if url is None:
        return None
    metadata = _read_metadata(url)
    granule = _GRANULE.search(delivery.name)
    # A folder may hold the band files of several products, and the metadata file of only one.
    if granule and metadata.images and not any(granule[0] in urls[0] for urls in metadata.images.values()):
        return None
    return metadata


def _read_metadata(url: str) -> _Metadata:
    root = read_xml(url)
    level = "L2A" if "L2A" in storage.file_name(url) else "L1C"
    # Early Level-2A products have other prefixes and suffixes on some tags.
    entries = [(element.tag.rpartition("}")[2], element) for element in root.iter()]
    wanted = "BOA_QUANTIFICATION_VALUE" if level == "L2A" else "QUANTIFICATION_VALUE"
    quantification = next((element.text for tag, element in entries if tag.endswith(wanted)), None)
    divisor = number(quantification, wanted, url)
    if divisor <= 0:
        raise damaged(url, f"{wanted} is {quantification}")
    labels = dict(enumerate(SENSORS["MSI 2A"]))
    offsets = {}
    wavelengths = {}
    paths = []
    for tag, element in entries:
        if tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET"):
            label = labels.get(int(number(element.get("band_id"), "band_id", url)), "")
            offsets[label] = number(element.text, tag, url) / divisor
        elif tag == "Spectral_Information" and element.find(".//CENTRAL") is not None:
            label = labels.get(int(number(element.get("bandId"), "bandId", url)), "")
            wavelengths[label] = number(element.findtext(".//CENTRAL"), "CENTRAL", url)
        elif tag.startswith("IMAGE_FILE") and element.text:
            paths.append(element.text.strip())
    return _Metadata(
        name=root.findtext(".//PRODUCT_URI") or url,
        level=level,
        time=utc(root.findtext(".//PRODUCT_START_TIME")),
        scale=1 / divisor,
        offsets=offsets,
        wavelengths=wavelengths,
        images=_images(url, paths),
    )


def _images(metadata_url: str, paths: list[str]) -> dict[str, list[str]]:
    images: dict[str, list[str]] = {}
    # The metadata names images without a suffix. Sorted, a layer's 10 m file precedes its 20 m file.
    for path in sorted(paths):
        raster = _RASTER.fullmatch(path.rpartition("/")[2] + ".jp2")
        if raster is None or ".." in path:
            continue
        places = (path, path.rpartition("/")[2], raster["layer"])
        names = [place + suffix for place in places for suffix in (".jp2", ".tif")]
        images.setdefault(raster["layer"], []).extend(storage.beside(metadata_url, name) for name in names)
    return images


def _layers_beside(delivery: Delivery) -> dict[str, list[str]]:
    """Where the scene classification would lie, by the name of a given band file."""
    url = delivery.any_url
    raster = _RASTER.fullmatch(storage.file_name(url))
    if raster is None:
        return {}
    urls = []
    for metres in ("20", "60") if raster["metres"] else (None,):
        resolution = f"_{metres}m" if metres else ""
        name = f"{raster['before']}SCL{resolution}{raster['after']}.{raster['suffix']}"
        urls.append(re.sub(r"/R[126]0m/", f"/R{metres or 20}m/", storage.beside(url, name)))
    return {"SCL": urls}


def _quality(
    delivery: Delivery, images: dict[str, list[str]], bands: list[Source]
) -> list[tuple[Source, Rule]]:
    classes = delivery.files.get("SCL") or first_existing(images.get("SCL", []))
    if classes:
        return [(delivery.open([classes])[0], SENTINEL_2_SCL)]
    in_masks = re.sub(r"/IMG_DATA/(R[126]0m/)?", "/QI_DATA/", bands[0].urls[0])
    mask = first_existing(storage.beside(in_masks, f"MSK_CLASSI_B00.{suffix}") for suffix in ("jp2", "tif"))
    if mask:
        return [(delivery.open([mask])[0], SENTINEL_2_CLASSI)]
    outlines = first_existing([storage.beside(in_masks, "MSK_CLOUDS_B00.gml")])
    if outlines is None:
        return []
    from .cloud_outlines import open_cloud_outlines  # shapely is imported only where it is used

    finest = max((band.grid for band in bands), key=lambda grid: grid.width)
    return [(open_cloud_outlines(outlines, finest), NON_ZERO)]


def _offset_without_metadata(
    delivery: Delivery, files: dict[str, Source], identifier: re.Match[str] | None, time: np.datetime64 | None
) -> float:
    if delivery.offset_given or all(is_converted(file) for file in files.values()):
        return 0.0
    baseline = identifier.groupdict().get("baseline") if identifier else None
    if baseline:
        return offset_of_baseline(int(baseline) / 100)
    return offset_by_pixels(files, time, redact(delivery.any_url))
