"""A STAC item as an acquisition: which assets are its bands, and what their values mean."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from ...errors import LdtsaError, listing
from ...scene.concurrency import map_reads
from ...scene.source import Source
from .. import storage
from . import enmap
from .acquisition import Acquisition, utc
from .delivery import Delivery, chosen_layers
from .finding import without_helper_files
from .flags import HLS_FMASK, LANDSAT_QA_PIXEL, NON_ZERO, SENTINEL_2_SCL, Rule
from .stac_assets import Asset
from .stac_items import Item
from .stac_known import known_layers, known_product, sensor_bands

Bounds = tuple[float, float, float, float]
#: Quality layers that go by one name in every catalogue: their rule and type of values.
_QUALITY = {
    "scl": (SENTINEL_2_SCL, "uint8"),
    "qa_pixel": (LANDSAT_QA_PIXEL, "uint16"),
}
#: Other publishers' Fmask holds class codes, where that of HLS holds bits.
_HLS_QUALITY = {"fmask": (HLS_FMASK, "uint8")}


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
    known = known_product(item)
    bands = sensor_bands(assets, known.sensor) if known else {}
    if known and bands:
        if chosen is not None:
            by_key = {asset.key: asset for asset in assets} | bands
            labels = {asset.key: label for label, asset in bands.items()}
            keys = chosen_layers(chosen, by_key, known.sensor, item.name)
            bands = {labels.get(key, key): by_key[key] for key in keys}
        layers = known_layers(item, known, bands, time, offset_given)
        quality = _quality(assets, known.product)
        return Acquisition(item.name, known.product, time, layers, quality, known.sensor, known.quantity)
    taken = _data_assets(item, assets, chosen)
    files = map_reads(Asset.open, taken, any(asset.needs_fetching for asset in taken))
    layers = [asset.as_stated(file) for asset, file in zip(taken, files, strict=True)]
    quality = _quality([asset for asset in assets if asset not in taken], product="")
    if files[0].quality is not None:  # a product of one file, with its flags inside
        quality = [(files[0].quality, NON_ZERO)]
    return Acquisition(item.name, files[0].attrs.get("product", "STAC"), time, layers, quality)


def _rasters(item: Item) -> list[Asset]:
    """The item's rasters; only those beside it, if it was downloaded with some of them."""
    assets = [Asset(key, fields, item.properties) for key, fields in item.assets().items()]
    assets = [asset for asset in assets if asset.is_raster]
    copies = []
    for asset in assets:
        copy = item.copy_of(asset.url)
        if copy and storage.exists(copy):
            copies.append(replace(asset, fields={**asset.fields, "href": copy}, trusted=False))
    return copies or assets


def _enmap_delivery(assets: Sequence[Asset]) -> Delivery | None:
    parts = [(part, asset.url) for asset in assets if (part := enmap.part_of(asset.url))]
    delivery = Delivery(parts[0][0].delivery, {part.layer: url for part, url in parts}) if parts else None
    return delivery if delivery and enmap.holds_bands(delivery) else None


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
            if re.search(rf"(?<![a-z]){name}(?![a-z])", f"{asset.key} {asset.file_name}", re.I):
                return [(asset.open(dtype), rule)]
    layers = []
    for asset in assets:
        own_rule = asset.rule
        # Sentinel-2's asset "cloud" is a probability, though its role is that of a mask.
        if own_rule is not None and not (product.startswith("Sentinel-2") and asset.key == "cloud"):
            layers.append((asset.open(), own_rule))
    return layers
