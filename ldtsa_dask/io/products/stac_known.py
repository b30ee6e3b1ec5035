"""Sentinel-2, Landsat and HLS in STAC, where each catalogue names and describes them in its own way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...scene.concurrency import map_reads
from ...scene.sensors import SensorBand, plain_name
from ...scene.source import Source
from . import hls, landsat, sentinel2
from .acquisition import SURFACE, TOP_OF_ATMOSPHERE, described, is_converted
from .sentinel2_offset import offset_by_pixels, offset_of_baseline
from .stac_assets import Asset
from .stac_items import Item

_OFFSET_REMOVED = ("earthsearch:boa_offset_applied", "sentinel:boa_offset_applied")


@dataclass(frozen=True)
class KnownProduct:
    """How a known product stores its bands, which many catalogues do not say."""

    product: str
    sensor: dict[str, SensorBand]
    quantity: str | None
    dtype: str | None
    scale: float = 1.0
    offset: float = 0.0
    nodata: float = 0


def known_product(item: Item) -> KnownProduct | None:
    """The product that an item's id, platform or collection names, if it is one of the three."""
    properties = item.properties
    platform = str(properties.get("platform") or properties.get("eo:platform") or "")
    words = f"{item.name} {platform} {properties.get('constellation')} {item.fields.get('collection')}"
    if harmonised := re.search(r"HLS[._-]?(?:\d[._-])?([LS]30)", words, re.I):
        kind = harmonised[1].upper()
        return KnownProduct(f"HLS {kind}", hls.SENSOR[kind], SURFACE, "int16", hls.SCALE, nodata=hls.FILL)
    if identifier := re.match(r"L([COTEM])0([4-9])_L([12])[A-Z]{2}_\d{6}_\d{8}_(\d{8}_)?02_", item.name):
        return _landsat(int(identifier[2]), int(identifier[3]), identifier[1])
    if satellite := re.search(r"landsat[-_ ]?([45789])\b", platform, re.I):
        level = re.search(r"c2[-_]?l([12])", words, re.I)
        return _landsat(int(satellite[1]), int(level[1]) if level else None, "")
    if re.search(r"sentinel[-_ ]?2|^S2[A-D]_", words, re.I):
        letter = re.search(r"(?:sentinel[-_ ]?2|^S2)([A-D])(?![a-z])", words, re.I)
        sensor = sentinel2.sensor_of(letter[1].upper() if letter else None)
        if "L1C" in words.upper():
            return KnownProduct("Sentinel-2 L1C", sensor, TOP_OF_ATMOSPHERE, "uint16", sentinel2.SCALE)
        if "L2A" in words.upper():
            return KnownProduct("Sentinel-2 L2A", sensor, SURFACE, "uint16", sentinel2.SCALE)
        return KnownProduct("Sentinel-2", sensor, None, None, sentinel2.SCALE)
    return None


def _landsat(satellite: int, level: int | None, instrument: str) -> KnownProduct:
    sensor = landsat.sensor_of(satellite, instrument)
    if level == 2:
        return KnownProduct(
            f"Landsat {satellite} Level-2", sensor, SURFACE, "uint16", *landsat.SURFACE_REFLECTANCE
        )
    if level == 1:
        return KnownProduct(f"Landsat {satellite} Level-1", sensor, TOP_OF_ATMOSPHERE, None)
    return KnownProduct(f"Landsat {satellite}", sensor, None, None)


def sensor_bands(assets: Sequence[Asset], sensor: dict[str, SensorBand]) -> dict[str, Asset]:
    """The asset of each of a sensor's bands that the item has, in the sensor's order."""
    by_code = {plain_name(label): label for label in sensor}
    by_colour = {band.common_name: label for label, band in sensor.items()}
    by_colour.setdefault("nir", by_colour.get("nir08", ""))
    by_colour.setdefault("nir08", by_colour["nir"])
    found: dict[str, Asset] = {}
    for asset in sorted(assets, key=lambda asset: asset.preference):
        if len(asset.bands) > 1 or asset.is_helper or asset.key.upper().startswith("ST_"):
            continue
        band = asset.bands[0]
        # A band's number says more than its colour: three of Sentinel-2's are called rededge.
        clues = [
            (by_code, asset.key),
            (by_code, band.get("name")),
            (by_colour, asset.key),
            (by_code, asset.file_name),
            (by_colour, band.get("common_name") or band.get("name")),
        ]
        labels = [table[plain_name(name)] for table, name in clues if table.get(plain_name(name))]
        if labels:
            found.setdefault(labels[0], asset)
    return {label: found[label] for label in sensor if label in found}


def known_layers(
    item: Item, known: KnownProduct, bands: dict[str, Asset], time: np.datetime64 | None, offset_given: bool
) -> list[Source]:
    """The files of a known product's bands, with what the item states of them and else the product's own."""

    def open_band(label: str) -> Source:
        return bands[label].open(known.dtype if label in known.sensor else None)

    remote = any(asset.needs_fetching for asset in bands.values())
    files = dict(zip(bands, map_reads(open_band, bands, remote), strict=True))
    offset = known.offset
    is_sentinel_2 = known.product.startswith("Sentinel-2")
    unstated = {label: file for label, file in files.items() if _is_as_from_esa(bands[label], file)}
    # Earth Search states ESA's offset even for the files from which it has removed it.
    removed = any(item.properties.get(name) is True for name in _OFFSET_REMOVED)
    if is_sentinel_2 and unstated and not (removed or offset_given):
        offset = _sentinel_2_offset(item, unstated, time)
    layers = []
    for label, file in files.items():
        asset = bands[label]
        if label not in known.sensor:
            layers.append(asset.as_stated(file))
            continue
        stated = {name: values[0] for name, values in asset.stated.items()}
        # The original JPEG 2000 files, to which such items also link, still have the offset.
        if removed and not asset.file_name.endswith(".jp2"):
            stated["offset"] = 0.0
        centre = known.sensor[label].centre
        layers.append(described(file, label, centre, known.scale, offset, known.nodata, stated))
    return layers


def _is_as_from_esa(asset: Asset, file: Source) -> bool:
    """Whether a band has ESA's type of values, and no scale that either its item or its file states."""
    stated = "scale" in asset.stated or "offset" in asset.stated
    return file.dtype == np.uint16 and not stated and not is_converted(file)


def _sentinel_2_offset(item: Item, files: dict[str, Source], time: np.datetime64 | None) -> float:
    for name in ("s2:processing_baseline", "sentinel:processing_baseline", "processing:version"):
        if re.fullmatch(r"\d\d?\.\d+", str(item.properties.get(name))):
            return offset_of_baseline(float(item.properties[name]))
    names = [item.name, item.properties.get("s2:product_uri"), item.properties.get("sentinel:product_id")]
    if identifier := sentinel2.IDENTIFIER.search(str(names)):
        return offset_of_baseline(int(identifier["baseline"]) / 100)
    return offset_by_pixels(files, time, f"The STAC item {item.name}")
