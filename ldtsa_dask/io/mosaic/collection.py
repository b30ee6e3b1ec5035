"""Files, products and dates as one scene."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from ...errors import LdtsaError
from ...scene.axes import Variables
from ...scene.geometry import aligned
from ...scene.grid import Grid
from ...scene.resampling import on_one_spectrum
from ...scene.selection import BandChoice, select_bands
from ...scene.source import Source
from ...scene.views.bands import with_bands
from ...scene.views.declared import PerBand, declared, described_as
from ...scene.views.mask import masked
from ..products import is_stac, open_products
from . import masks
from .arrays import can_feed
from .dates import days_of, require_one_date, series, split_dates
from .grid import Resolution, common_grid, distinct
from .listing import expand, headers, interned, none_found, rasters_among
from .masks import Mask
from .mosaic import band_orders, on, require_placed
from .stacks import acquisitions_of, without_file_names

if TYPE_CHECKING:
    from .area import Area


@dataclass(frozen=True)
class Options:
    """What to make of a scene's acquisitions. `open_scene` describes each."""

    crs: Any = None
    resolution: Resolution = None
    bands: BandChoice = None
    area: Area | None = None
    mask: Mask = field(default_factory=Mask)
    nodata: float | None = None
    scale: PerBand = None
    offset: PerBand = None
    time: str | None = None


def open_files(entries: Sequence[Any], variable: Variables = None, options: Options | None = None) -> Source:
    """One source from files, globs, folders and STAC objects."""
    if not entries:
        raise LdtsaError("The list of scene files is empty.")
    options = options or Options()
    paths = [entry for entry in entries if isinstance(entry, str | os.PathLike)]
    origins = expand(paths)
    for url in options.mask.urls:  # masks often lie beside their scenes
        if origins.get(url, "named") != "named":
            del origins[url]
    products, rest = open_products(
        [*origins, *filter(is_stac, entries)],
        named={url for url, origin in origins.items() if origin == "named"},
        variable=variable,
        bounds=options.area.search_bounds() if options.area else None,
        offset_given=options.offset is not None,
    )
    urls = rasters_among(rest, origins)
    if not products and not urls:
        raise none_found(paths)
    # First of all, since nodata decides overlaps, and what a stack of cubes is filled with.
    files = with_nodata(headers(urls, variable), options.nodata)
    chosen = all(origins.get(url) == "named" for url in urls)
    sources = acquisitions_of(files, options.time, chosen, options.mask.name)
    return assemble([*with_nodata(products, options.nodata), *without_file_names(sources)], options)


def with_nodata(sources: list[Source], nodata: float | None) -> list[Source]:
    """Sources with a user's nodata value, if one is given."""
    return [described_as(source, declared(source.bands, source.dtype, nodata)) for source in sources]


def assemble(sources: list[Source], options: Options) -> Source:
    """Acquisitions, each one tile of one date, as one scene."""
    mask = options.mask
    require_placed(sources, options.crs)
    if options.time is not None:
        sources = [date for source in sources for date in split_dates(source)]
    layers = mask.layers(sources[0].grid, cache(partial(_grid, sources, options)))
    masks.require_overlap(layers, distinct([source.grid for source in sources]))
    own, everywhere = masks.assign(sources, layers)
    if mask.name:
        sources, own = masks.by_name(sources, mask.name)
    area = options.area
    if area is not None:
        from .area import touching  # shapely is imported only where it is used

        masks_of = dict(zip(map(id, sources), own, strict=True))
        area, sources = touching(area, sources, options.crs)
        own = [masks_of[id(source)] for source in sources]
    if options.time is None:
        require_one_date(sources)
    attrs = _attrs(sources, mask)
    sources = interned(sources)
    if options.scale is None and options.offset is None:  # resampling needs physical values
        sources = on_one_spectrum(sources)
    sources = _described(sources, options)
    if mask.own:
        sources = [source if source.quality is None else masked(source, source.quality) for source in sources]
    sources = interned([masks.without(source, flags) for source, flags in zip(sources, own, strict=True)])

    grid = _grid(sources, options)
    if area is not None:
        from .area import on_pixels

        grid, shape = on_pixels(area, grid)
    scene = on(grid, sources) if options.time is None else series(sources, grid, options.time)
    scene = masks.without(scene, everywhere)
    if area is not None:
        from ...scene.views.area import within

        scene = within(scene, shape, area.urls)
    for feed in mask.feeds:
        if not (can_feed(feed, grid) and all(aligned(source.grid, grid) for source in sources)):
            feed.hold()
    return replace(scene, attrs=scene.attrs | attrs, quality=None)


def _described(sources: list[Source], options: Options) -> list[Source]:
    """Sources with the bands that are asked for, and with the user's scale and offset."""
    if options.bands is None and options.scale is None and options.offset is None:
        return sources
    wanted = select_bands(sources[0].bands, options.bands)
    described = []
    for source, order in zip(sources, band_orders(sources, wanted), strict=True):
        source = source if order is None else with_bands(source, order)
        bands = declared(source.bands, source.dtype, scale=options.scale, offset=options.offset)
        described.append(described_as(source, bands))
    return described


def _grid(sources: Sequence[Source], options: Options) -> Grid:
    grids = [source.grid for source in sources]
    if options.crs is None and options.resolution is None and len(distinct(grids)) == 1:
        return grids[0]
    return common_grid(grids, options.crs, options.resolution)


def _attrs(sources: Sequence[Source], mask: Mask) -> dict[str, Any]:
    """What `ldtsa info` and reports tell of where a scene came from."""
    products = dict.fromkeys(source.attrs["product"] for source in sources if "product" in source.attrs)
    flags = [mask.describe()] if mask.given else []
    if mask.own and any(source.quality is not None for source in sources):
        flags.insert(0, "the product's quality flags")
    attrs = {"product": ", ".join(products), "dates": days_of(sources), "masked_by": " and ".join(flags)}
    return {name: value for name, value in attrs.items() if value}
