"""Landsat Collection 2, Levels 1 and 2."""

from __future__ import annotations

import json
import math
import re
import warnings

from ...scene.sensors import SENSORS, SensorBand
from .. import storage
from .acquisition import SURFACE, TOP_OF_ATMOSPHERE, Acquisition, described, utc
from .delivery import METADATA, Delivery, Part, damaged, first_existing, number, read_metadata, read_xml
from .flags import LANDSAT_QA_PIXEL

IDENTIFIER = re.compile(
    r"L(?P<instrument>[COTEM])0(?P<satellite>[4-9])_L(?P<level>[12])[A-Z]{2}_\d{6}_(?P<date>\d{8})_\d{8}_02_"
    r"(?:T1|T2|RT)"
)
#: A GIS may have put words before and after the delivered name.
_RASTER = re.compile(
    rf"(?P<before>.*?)(?P<identifier>{IDENTIFIER.pattern})_"
    r"(?P<layer>(?:S[RT]_)?B\d+(?:_VCID_\d)?|QA_PIXEL|QA_RADSAT|SR_QA_AEROSOL|SR_CLOUD_QA|SR_ATMOS_OPACITY|"
    r"ST_[A-Z]+|[SV][AZ]A|GM_B\d(?:_VCID_\d)?)(?P<after>(?:[_ .-].*)?)\.(?i:tiff?)"
)
_SIDECAR = re.compile(rf"(?P<identifier>{IDENTIFIER.pattern})_(?P<rest>.*\.(?:txt|xml|json|jpe?g))")
_METADATA_NAMES = ("MTL.txt", "MTL.xml", "MTL.json")
#: Scale and offset of every Level-2 surface reflectance band, and of surface temperature in kelvin.
SURFACE_REFLECTANCE = (2.75e-5, -0.2)
_SURFACE_TEMPERATURE = (0.00341802, 149.0)
_GAINS = {1: "LEVEL1_RADIOMETRIC_RESCALING", 2: "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"}
_OTHER_LAYERS = ("B6", "B8", "B10", "B11", "B6_VCID_1", "B6_VCID_2", "ST_B6", "ST_B10")


def part_of(url: str) -> Part | None:
    """What a file is to a Landsat delivery, by its name.

    >>> part_of("LC08_L2SP_008059_20191201_20200825_02_T1_SR_B4.TIF").layer
    'B4'
    """
    name = storage.file_name(url)
    if raster := _RASTER.fullmatch(name):
        delivery = raster["before"] + raster["identifier"] + raster["after"]
        return Part(delivery, raster["layer"].removeprefix("SR_"))
    sidecar = _SIDECAR.fullmatch(name)
    if sidecar is None:
        return None
    if sidecar["rest"] in _METADATA_NAMES:
        return Part(sidecar["identifier"], METADATA, _METADATA_NAMES.index(sidecar["rest"]))
    return Part(sidecar["identifier"], "")


def sensor_of(satellite: int, instrument: str = "") -> dict[str, SensorBand]:
    """The reflective bands of a satellite. Landsat 4 and 5 also carried MSS, whose letter is M."""
    if instrument == "M":
        return SENSORS["MSS"]
    return SENSORS[{4: "TM", 5: "TM", 7: "ETM+"}.get(satellite, "OLI")]


def holds_bands(delivery: Delivery) -> bool:
    """Whether any given file is a reflective band."""
    return any(layer in _sensor(delivery) for layer in delivery.files)


def _sensor(delivery: Delivery) -> dict[str, SensorBand]:
    fields = IDENTIFIER.search(delivery.name)
    assert fields is not None
    return sensor_of(int(fields["satellite"]), fields["instrument"])


def describe(delivery: Delivery) -> Acquisition:
    """The reflective bands and `QA_PIXEL` of a delivery."""
    fields = IDENTIFIER.search(delivery.name)
    assert fields is not None
    sensor = _sensor(delivery)
    level = int(fields["level"])
    beside = {layer: _urls_of(delivery, layer, level) for layer in (*sensor, *_OTHER_LAYERS, "QA_PIXEL")}
    band_files = delivery.band_files(sensor, beside)
    metadata_url = delivery.files.get(METADATA) or first_existing(
        storage.beside(delivery.any_url, f"{fields[0]}_{name}") for name in _METADATA_NAMES
    )
    metadata = _read_mtl(metadata_url) if metadata_url else {}
    if level == 1 and not metadata_url:
        warnings.warn(
            f"{fields[0]} has no MTL file beside it, so its values stay digital numbers, which differ from "
            "date to date. Download the MTL file to get reflectance.",
            stacklevel=2,
        )
    layers = []
    for label, file in zip(band_files, delivery.open(band_files.values()), strict=True):
        wavelength = sensor[label].centre if label in sensor else None
        scale, offset = _scale(label, wavelength is not None, level, metadata, metadata_url)
        layers.append(described(file, label, wavelength, scale, offset, nodata=0))
    quality_url = delivery.files.get("QA_PIXEL") or first_existing(beside["QA_PIXEL"])
    quality = delivery.open([quality_url] if quality_url else [])
    clock = metadata.get("IMAGE_ATTRIBUTES", {}).get("SCENE_CENTER_TIME", "")
    return Acquisition(
        name=delivery.name,
        product=f"Landsat {fields['satellite']} Level-{level}",
        time=utc(f"{fields['date']}T{clock}") or utc(fields["date"]),
        layers=layers,
        quality=[(file, LANDSAT_QA_PIXEL) for file in quality],
        sensor=sensor,
        quantity=SURFACE if level == 2 else TOP_OF_ATMOSPHERE,
    )


def _urls_of(delivery: Delivery, layer: str, level: int) -> list[str]:
    """Where a layer would lie beside the given files."""
    fields = IDENTIFIER.search(delivery.name)
    assert fields is not None
    prefix = "SR_" if level == 2 and layer.startswith("B") else ""
    stem = f"{delivery.name[: fields.end()]}_{prefix}{layer}{delivery.name[fields.end() :]}"
    return [storage.beside(delivery.any_url, stem + suffix) for suffix in (".TIF", ".tif")]


def _scale(
    label: str, reflective: bool, level: int, metadata: dict[str, dict[str, str]], url: str | None
) -> tuple[float, float]:
    if not reflective:
        return _SURFACE_TEMPERATURE if label.startswith("ST_B") else (1.0, 0.0)
    keys = (f"REFLECTANCE_MULT_BAND_{label[1:]}", f"REFLECTANCE_ADD_BAND_{label[1:]}")
    # A Level-2 file also lists the Level-1 gains, under the same keys in another group.
    group = metadata.get(_GAINS[level], {})
    if url is None or (level == 2 and not group):
        return SURFACE_REFLECTANCE if level == 2 else (1.0, 0.0)
    scale, offset = (number(group.get(key), key, url) for key in keys)
    if level == 2:
        return scale, offset
    # Level-1 gains leave out the sun's height, without which no two dates compare.
    elevation = number(metadata.get("IMAGE_ATTRIBUTES", {}).get("SUN_ELEVATION"), "SUN_ELEVATION", url)
    sine = math.sin(math.radians(elevation)) if elevation > 0 else 1.0
    return scale / sine, offset / sine


def _read_mtl(url: str) -> dict[str, dict[str, str]]:
    """The values of an MTL file by group and key, from any of its three forms."""
    name = storage.file_name(url)
    if name.endswith(".xml"):
        return {group.tag: {entry.tag: entry.text or "" for entry in group} for group in read_xml(url)}
    content = read_metadata(url)
    if name.endswith(".json"):
        try:
            return json.loads(content)["LANDSAT_METADATA_FILE"]
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(url, error) from None
    groups: dict[str, dict[str, str]] = {}
    group: dict[str, str] = {}
    for line in content.decode(json.detect_encoding(content), "replace").splitlines():
        key, _, value = line.partition("=")
        if key.strip() == "GROUP":
            group = groups.setdefault(value.strip(), {})
        else:
            group[key.strip()] = value.strip().strip('"')
    return groups
