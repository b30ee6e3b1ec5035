"""Products as they are delivered: which files are bands, what their values mean, and what is cloud."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

from ...scene.axes import Variables
from ...scene.concurrency import map_reads
from ...scene.source import Source
from .. import storage
from .acquisition import Acquisition, as_sources
from .delivery import Delivery
from .finding import deliveries_among, is_metadata, with_archives_listed, without_helper_files, without_strays
from .stac import Bounds, acquisitions_of
from .stac_items import is_stac, items_in_folder, named_items

__all__ = ["is_stac", "open_products"]


def open_products(
    entries: Sequence[Any],
    named: Collection[str] = (),
    variable: Variables = None,
    bounds: Bounds | None = None,
    offset_given: bool = False,
) -> tuple[list[Source], list[str]]:
    """The products among some files, as one source an acquisition, and the files that remain.

    Ordinary rasters are told by their names and cost no read. So are products of one HDF5 file, which
    remain, without their helper files: their reader knows them by their contents.

    Parameters
    ----------
    entries : absolute URLs of all files given, with globs and folders expanded, and STAC objects.
    named : the URLs that the user gave one by one.
    variable : the layers or assets to take, in place of the spectral bands.
    bounds : (west, south, east, north) in degrees. STAC items that lie outside are left out.
    offset_given : whether the user declares the offset, so that it need not be found out.

    Examples
    --------
    >>> open_products(["/data/a.tif", "/data/b.tif"])
    ([], ['/data/a.tif', '/data/b.tif'])
    """
    chosen = _names(variable)
    named = set(named)
    objects = [entry for entry in entries if not isinstance(entry, str)]
    urls = [entry for entry in entries if isinstance(entry, str)]
    if chosen and "EPSG_" in chosen[0]:  # a subdataset of GDAL's own Sentinel-2 driver
        return [], urls
    urls = with_archives_listed(urls, named)
    deliveries, others = deliveries_among(urls, named, chosen is not None)
    # A product's own metadata says at least as much as an item beside it.
    has_metadata = bool(deliveries) and any(map(is_metadata, urls))
    found = [] if has_metadata else items_in_folder([url for url in urls if url not in named])
    if found:
        deliveries, others = deliveries_among(
            [url for url in urls if url in named], named, chosen is not None
        )
    items, others = named_items(objects, others, named)
    items += found
    if deliveries:
        others = without_strays(others, [delivery.any_url for _, delivery in deliveries], named)

    def describe(entry: tuple[ModuleType, Delivery]) -> Acquisition:
        product, delivery = entry
        with storage.remembering():  # so that finding a remote file and opening it share one request
            return product.describe(replace(delivery, chosen=chosen, offset_given=offset_given))

    acquisitions = map_reads(describe, deliveries, any(delivery.remote for _, delivery in deliveries))
    acquisitions += acquisitions_of(items, chosen, bounds, offset_given)
    return as_sources(acquisitions), others if chosen else without_helper_files(others)


def _names(variable: Variables) -> list[str] | None:
    if variable is None:
        return None
    names = variable.split(",") if isinstance(variable, str) else variable
    return [str(name).strip() for name in names]
