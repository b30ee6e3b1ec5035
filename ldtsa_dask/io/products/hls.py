"""Harmonized Landsat and Sentinel-2 (HLS), version 2: L30 and S30."""

from __future__ import annotations

import re
from datetime import datetime

from ...scene.sensors import SENSORS
from .. import storage
from .acquisition import SURFACE, Acquisition, described, utc
from .delivery import METADATA, Delivery, Part, first_existing
from .flags import HLS_FMASK

IDENTIFIER = re.compile(r"HLS\.(?P<kind>[LS]30)\.T\d\d[A-Z]{3}\.(?P<time>\d{7}T\d{6})\.v2\.\d")
_FILE = re.compile(
    rf"(?P<before>.*?)(?P<identifier>{IDENTIFIER.pattern})"
    r"(?:\.(?P<layer>B\d[\dA]|Fmask|[SV][AZ]A)(?P<after>(?:[_ .-].*)?)\.(?i:tiff?)"
    r"|(?P<sidecar>\.cmr\.xml|\.jpg|_stac\.json))"
)
#: L30 has Landsat 8's band numbers with two digits, so its B10 and B11 are thermal. S30 has Sentinel-2's.
SENSOR = {
    "L30": {f"B0{label[1]}": band for label, band in SENSORS["OLI"].items()},
    "S30": SENSORS["MSI 2A"],
}
SCALE = 1e-4
FILL = -9999
_CELSIUS_SCALE = 0.01


def part_of(url: str) -> Part | None:
    """What a file is to an HLS granule, by its name.

    >>> part_of("HLS.S30.T10TEK.2021192T184921.v2.0.B8A.tif").layer
    'B8A'
    """
    file = _FILE.fullmatch(storage.file_name(url))
    if file is None:
        return None
    if file["sidecar"]:
        return Part(file["identifier"], METADATA if file["sidecar"] == ".cmr.xml" else "")
    return Part(file["before"] + file["identifier"] + file["after"], file["layer"])


def holds_bands(delivery: Delivery) -> bool:
    """Whether any given file is a reflective band."""
    fields = IDENTIFIER.search(delivery.name)
    assert fields is not None
    return any(layer in SENSOR[fields["kind"]] for layer in delivery.files)


def describe(delivery: Delivery) -> Acquisition:
    """The reflective bands and `Fmask` of a granule. Its name says all that is needed."""
    fields = IDENTIFIER.search(delivery.name)
    assert fields is not None
    sensor = SENSOR[fields["kind"]]
    start = delivery.name[: fields.end()]
    end = delivery.name[fields.end() :]
    beside = {
        layer: [storage.beside(delivery.any_url, f"{start}.{layer}{end}.tif")]
        for layer in (*sensor, "B10", "B11", "Fmask")
    }
    band_files = delivery.band_files(sensor, beside)
    layers = []
    for label, file in zip(band_files, delivery.open(band_files.values()), strict=True):
        if label in sensor:
            layers.append(described(file, label, sensor[label].centre, SCALE, 0, FILL))
        else:
            layers.append(described(file, label, None, _CELSIUS_SCALE if label[0] == "B" else 1, 0, FILL))
    quality_url = delivery.files.get("Fmask") or first_existing(beside["Fmask"])
    quality = delivery.open([quality_url] if quality_url else [])
    return Acquisition(
        name=delivery.name,
        product=f"HLS {fields['kind']}",
        time=utc(datetime.strptime(fields["time"], "%Y%jT%H%M%S")),
        layers=layers,
        quality=[(file, HLS_FMASK) for file in quality],
        sensor=sensor,
        quantity=SURFACE,
    )
