"""A STAC item as an acquisition: which assets are its bands, and what their values mean."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import LdtsaError, listing
from ...scene.concurrency import map_reads
from ...scene.sensors import COMMON_NAMES, SensorBand, plain_name
from ...scene.source import Source
from ...scene.spectral import storable
from ...scene.views.declared import described_as
from .. import storage
from . import enmap, hls, landsat, sentinel2
from .acquisition import SURFACE, TOP_OF_ATMOSPHERE, Acquisition, described, is_converted, utc
from .delivery import Delivery, chosen_layers
from .finding import without_helper_files
from .flags import HLS_FMASK, LANDSAT_QA_PIXEL, SENTINEL_2_SCL, Rule
from .sentinel2_offset import offset_by_pixels, offset_of_baseline
from .stac_assets import Asset
from .stac_items import Item

Bounds = tuple[float, float, float, float]
#: Quality layers that go by one name in every catalogue: their rule and type of values.
_QUALITY = {
    "scl": (SENTINEL_2_SCL, "uint8"),
    "qa_pixel": (LANDSAT_QA_PIXEL, "uint16"),
}
#: Other publishers' Fmask holds class codes, where that of HLS holds bits.
_HLS_QUALITY = {"fmask": (HLS_FMASK, "uint8")}
_OFFSET_REMOVED = ("earthsearch:boa_offset_applied", "sentinel:boa_offset_applied")


@dataclass(frozen=True)
class _Known:
    """How a known product stores its bands, which many catalogues do not say."""

    product: str
    sensor: dict[str, SensorBand]
    quantity: str | None
    dtype: str | None
    scale: float = 1.0
    offset: float = 0.0
    nodata: float = 0


def acquisitions_of(
    items: Sequence[Item], chosen: Sequence[str] | None, bounds: Bounds | None, offset_given: bool
) -> list[Acquisition]:
    """The items that may touch `bounds`, in their order. `chosen` names assets to take as the bands."""
    near = [item for item in items if bounds is None or _may_touch(item, bounds)]
    if items and not near:
        raise LdtsaError(f"None of the {len(items)} STAC items touches the area of interest. Check both.")

    def describe(item: Item) -> Acquisition:
        try:
            return _acquisition(item, chosen, offset_given)
        except (TypeError, KeyError, IndexError, AttributeError, ValueError) as error:
            if isinstance(error, LdtsaError):
                raise
            raise LdtsaError(
                f"The STAC item {item.name} has a field of the wrong form ({type(error).__name__}: {error}). "
                "Check it with a STAC validator."
            ) from error

    remote = any("://" in asset["href"] for item in near[:1] for asset in item.assets().values())
    return map_reads(describe, near, remote, most=8)


def _may_touch(item: Item, bounds: Bounds) -> bool:
    box = item.fields.get("bbox")
    if not isinstance(box, list | tuple) or len(box) not in (4, 6):
        return True
    west, south = box[:2]
    east, north = box[len(box) // 2 :][:2]
    if south > bounds[3] or north < bounds[1]:
        return False
    across_antimeridian = west > east or bounds[0] > bounds[2] or bounds[2] > 180 or bounds[0] < -180
    return across_antimeridian or (west <= bounds[2] and east >= bounds[0])


def _acquisition(item: Item, chosen: Sequence[str] | None, offset_given: bool) -> Acquisition:
    assets = _rasters(item)
    if delivery := _enmap_delivery(assets):
        return enmap.describe(delivery)
    time = utc(item.properties.get("datetime") or item.properties.get("start_datetime"))
    known = _known(item)
    bands = _sensor_bands(assets, known.sensor) if known else {}
    if known and bands:
        if chosen is not None:
            by_key = {asset.key: asset for asset in assets} | bands
            labels = {asset.key: label for label, asset in bands.items()}
            keys = chosen_layers(chosen, by_key, known.sensor, item.name)
            bands = {labels.get(key, key): by_key[key] for key in keys}
        layers = _known_layers(item, known, bands, time, offset_given)
        quality = _quality(assets, known.product)
        return Acquisition(item.name, known.product, time, layers, quality, known.sensor, known.quantity)
    taken = _data_assets(item, assets, chosen)
    files = map_reads(Asset.open, taken, _remote(taken))
    layers = [_as_stated(asset, file) for asset, file in zip(taken, files, strict=True)]
    quality = _quality([asset for asset in assets if asset not in taken], product="")
    if files[0].quality is not None:  # a product of one file, with its flags inside
        quality = [(files[0].quality, Rule(at_least=1))]
    return Acquisition(item.name, files[0].attrs.get("product", "STAC"), time, layers, quality)


def _remote(assets: Sequence[Asset]) -> bool:
    """Whether some headers have to be fetched."""
    return any(asset.grid is None and not storage.is_local(asset.url) for asset in assets)


def _rasters(item: Item) -> list[Asset]:
    """The item's rasters; only those beside it, if it was downloaded with some of them."""
    assets = [Asset(key, fields, item.properties) for key, fields in item.assets().items()]
    assets = [asset for asset in assets if asset.is_raster]
    if not storage.is_local(item.base):
        return assets
    copies = []
    for asset in assets:
        copy = storage.beside(item.base, storage.file_name(asset.url))
        # Many items call their assets B04.tif, so the copy's path must name this one.
        own = item.name.removesuffix("_SR") in "/".join(copy.split("/")[-2:])
        if own and not storage.is_local(asset.url) and storage.exists(copy):
            copies.append(replace(asset, fields={**asset.fields, "href": copy}, trusted=False))
    return copies or assets


def _enmap_delivery(assets: Sequence[Asset]) -> Delivery | None:
    parts = [(part, asset.url) for asset in assets if (part := enmap.part_of(asset.url))]
    delivery = Delivery(parts[0][0].delivery, {part.layer: url for part, url in parts}) if parts else None
    return delivery if delivery and enmap.holds_bands(delivery) else None


def _known(item: Item) -> _Known | None:
    properties = item.properties
    platform = str(properties.get("platform") or properties.get("eo:platform") or "")
    words = f"{item.name} {platform} {properties.get('constellation')} {item.fields.get('collection')}"
    if harmonised := re.search(r"HLS[._-]?(?:\d[._-])?([LS]30)", words, re.I):
        kind = harmonised[1].upper()
        return _Known(f"HLS {kind}", hls.SENSOR[kind], SURFACE, "int16", hls.SCALE, nodata=hls.FILL)
    if identifier := re.match(r"L([COTEM])0([4-9])_L([12])[A-Z]{2}_\d{6}_\d{8}_(\d{8}_)?02_", item.name):
        return _landsat(int(identifier[2]), int(identifier[3]), identifier[1])
    if satellite := re.search(r"landsat[-_ ]?([45789])\b", platform, re.I):
        level = re.search(r"c2[-_]?l([12])", words, re.I)
        return _landsat(int(satellite[1]), int(level[1]) if level else None, "")
    if re.search(r"sentinel[-_ ]?2|^S2[A-D]_", words, re.I):
        letter = re.search(r"(?:sentinel[-_ ]?2|^S2)([A-D])(?![a-z])", words, re.I)
        sensor = sentinel2.sensor_of(letter[1].upper() if letter else None)
        if "L1C" in words.upper():
            return _Known("Sentinel-2 L1C", sensor, TOP_OF_ATMOSPHERE, "uint16", sentinel2.SCALE)
        if "L2A" in words.upper():
            return _Known("Sentinel-2 L2A", sensor, SURFACE, "uint16", sentinel2.SCALE)
        return _Known("Sentinel-2", sensor, None, None, sentinel2.SCALE)
    return None


def _landsat(satellite: int, level: int | None, instrument: str) -> _Known:
    sensor = landsat.sensor_of(satellite, instrument)
    if level == 2:
        return _Known(f"Landsat {satellite} Level-2", sensor, SURFACE, "uint16", *landsat.SURFACE_REFLECTANCE)
    if level == 1:
        return _Known(f"Landsat {satellite} Level-1", sensor, TOP_OF_ATMOSPHERE, None)
    return _Known(f"Landsat {satellite}", sensor, None, None)


def _sensor_bands(assets: Sequence[Asset], sensor: dict[str, SensorBand]) -> dict[str, Asset]:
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
            (by_code, storage.file_name(asset.url)),
            (by_colour, band.get("common_name") or band.get("name")),
        ]
        labels = [table[plain_name(name)] for table, name in clues if table.get(plain_name(name))]
        if labels:
            found.setdefault(labels[0], asset)
    return {label: found[label] for label in sensor if label in found}


def _known_layers(
    item: Item, known: _Known, bands: dict[str, Asset], time: np.datetime64 | None, offset_given: bool
) -> list[Source]:
    def open_band(label: str) -> Source:
        return bands[label].open(known.dtype if label in known.sensor else None)

    files = dict(zip(bands, map_reads(open_band, bands, _remote(list(bands.values()))), strict=True))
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
            layers.append(_as_stated(asset, file))
            continue
        layer = described(file, label, known.sensor[label].centre, known.scale, offset, known.nodata)
        layer = _with_stated_values(asset, layer)
        # That does not hold for the original JPEG 2000 files, to which its items also link.
        if removed and not storage.file_name(asset.url).endswith(".jp2"):
            layer = described_as(layer, replace(layer.bands, offset=np.zeros(1)))
        layers.append(layer)
    return layers


def _is_as_from_esa(asset: Asset, file: Source) -> bool:
    """Whether a band has ESA's type of values, and no scale that either its item or its file states."""
    stated = asset.stated("scale") is not None or asset.stated("offset") is not None
    return file.dtype == np.uint16 and not stated and not is_converted(file)


def _sentinel_2_offset(item: Item, files: dict[str, Source], time: np.datetime64 | None) -> float:
    for name in ("s2:processing_baseline", "sentinel:processing_baseline", "processing:version"):
        if re.fullmatch(r"\d\d?\.\d+", str(item.properties.get(name))):
            return offset_of_baseline(float(item.properties[name]))
    names = [item.name, item.properties.get("s2:product_uri"), item.properties.get("sentinel:product_id")]
    if identifier := sentinel2.IDENTIFIER.search(str(names)):
        return offset_of_baseline(int(identifier["baseline"]) / 100)
    return offset_by_pixels(files, time, f"The STAC item {item.name}")


def _with_stated_values(asset: Asset, file: Source) -> Source:
    """A file with the scale, offset and nodata that its asset states."""
    changes = {}
    for name in ("scale", "offset", "nodata"):
        stated = asset.stated(name)
        if stated is not None and len(stated) in (1, len(file.bands)):
            values = np.broadcast_to(stated, len(file.bands)).copy()
            changes[name] = storable(values, file.dtype) if name == "nodata" else values
    return described_as(file, replace(file.bands, **changes))  # type: ignore[arg-type]


def _as_stated(asset: Asset, file: Source) -> Source:
    """The file of an asset of no known product, with all that the asset states of its bands."""
    if asset.is_container and file.bands.wavelengths is not None:
        return file
    file = _with_stated_values(asset, file)
    bands = file.bands
    if len(asset.bands) != len(bands):
        return file
    names = [band.get("name") or band.get("common_name") for band in asset.bands]
    if len(bands) == 1:
        names = [asset.key]
    if all(names) and len(set(names)) == len(names):
        bands = replace(bands, labels=tuple(map(str, names)))
    colours = [
        plain_name(band.get("common_name", name)) for band, name in zip(asset.bands, names, strict=True)
    ]
    if asset.wavelengths is not None:
        bands = replace(bands, wavelengths=np.array(asset.wavelengths, float))
    elif (
        len(bands) > 1
        and all(colour in COMMON_NAMES for colour in colours)
        and len(set(colours)) == len(bands)
    ):
        bands = replace(bands, labels=tuple(colours))
    return described_as(file, bands)


def _data_assets(item: Item, assets: Sequence[Asset], chosen: Sequence[str] | None) -> list[Asset]:
    by_key = {asset.key: asset for asset in assets}
    if chosen is not None:
        return [by_key[key] for key in chosen_layers(chosen, by_key, None, f"The STAC item {item.name}")]
    cubes = without_helper_files([asset.url for asset in assets])
    data = [asset for asset in assets if asset.url in cubes and not asset.is_helper]
    data = [asset for asset in data if asset.is_spectral] or [a for a in data if "data" in a.roles] or data
    if not data:
        raise LdtsaError(
            f"The STAC item {item.name} has no asset of spectral bands among "
            f"{listing(item.assets(), 20) or 'its empty list'}. Choose its rasters with variable=."
        )
    # One band may be offered at several resolutions or in several formats.
    distinct: dict[object, Asset] = {}
    for asset in sorted(data, key=lambda asset: asset.preference):
        names = tuple(band.get("name") for band in asset.bands)
        distinct.setdefault((names, *asset.wavelengths) if asset.wavelengths else asset.key, asset)
    data = [asset for asset in data if asset in distinct.values()]
    if all(asset.wavelengths for asset in data):
        data.sort(key=lambda asset: min(asset.wavelengths or [0]))
    return data


def _quality(assets: Sequence[Asset], product: str) -> list[tuple[Source, Rule]]:
    """The layers that flag fill, cloud and shadow. A known one makes all others unnecessary."""
    named = _HLS_QUALITY if product.startswith("HLS") else _QUALITY
    for asset in sorted(assets, key=lambda asset: asset.preference):
        for name, (rule, dtype) in named.items():
            if re.search(rf"(?<![a-z]){name}(?![a-z])", f"{asset.key} {storage.file_name(asset.url)}", re.I):
                return [(asset.open(dtype), rule)]
    layers = []
    for asset in assets:
        rule = asset.rule
        # Sentinel-2's asset "cloud" is a probability, though its role is that of a mask.
        if rule is not None and not (product.startswith("Sentinel-2") and asset.key == "cloud"):
            layers.append((asset.open(), rule))
    return layers
