"""What `mask=` stands for, and which of its masks belong to which acquisition."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from ...errors import LdtsaError, listing
from ...parallel.lazy import source_of
from ...scene.conform import as_dates
from ...scene.geometry import footprints
from ...scene.grid import Grid
from ...scene.source import Source
from ...scene.spectral import DESCRIBING
from ...scene.views.bands import with_bands
from ...scene.views.declared import placed_on
from ...scene.views.joined import share_storage
from ...scene.views.mask import flags_of, masked
from .. import storage
from ..readers.common import is_store
from .arrays import Feed, sources_of
from .dates import day_of, days_of
from .extents import footprint_numbers
from .listing import CONTAINERS, RASTERS, expand, headers, none_found, rasters_among
from .mosaic import name_of, on

_OFF = ("none", "false", "off", "no")


@dataclass
class Mask:
    """A user's `mask=`.

    Attributes
    ----------
    own : whether a product's own flags apply.
    name : the band or variable of the scene's files that holds flags.
    urls : files of flags.
    array : flags in xarray.
    feeds : the values behind `array`, once its layers are opened.
    """

    own: bool = True
    name: str | None = None
    urls: list[str] = field(default_factory=list)
    array: xr.DataArray | None = None
    feeds: list[Feed] = field(default_factory=list)

    @classmethod
    def of(cls, mask: Any) -> Mask:
        if mask is None or mask is True or (isinstance(mask, str) and mask == "auto"):
            return cls()
        if mask is False or (isinstance(mask, str) and mask.lower() in _OFF):
            return cls(own=False)
        if isinstance(mask, np.ndarray) and mask.ndim in (2, 3):
            mask = xr.DataArray(mask, dims=("time", "y", "x")[-mask.ndim :])
        if isinstance(mask, xr.DataArray):
            return cls(array=mask)
        if isinstance(mask, str) and not _is_path(mask):
            return cls(name=mask)
        paths = mask if isinstance(mask, list | tuple) else [mask]
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise LdtsaError(
                f'mask is a {type(mask).__name__}; expected "auto", False, raster files, a DataArray, or the '
                "name of a band or variable."
            )
        files = expand(paths)
        urls = rasters_among(files, files)
        if not urls:
            raise none_found(paths)
        return cls(urls=urls)

    @property
    def given(self) -> bool:
        return bool(self.name or self.urls) or self.array is not None

    def describe(self) -> str:
        if self.urls:
            return listing(map(storage.file_name, self.urls), 2)
        return self.name or str(getattr(self.array, "name", None) or "an array")

    def layers(self, first: Grid, whole: Callable[[], Grid]) -> list[Source]:
        """The files or the array, as flags for each date, given the grids of the first file and the scene."""
        if self.array is None:
            found = headers(self.urls, None, layer=True) if self.urls else []
        elif (own := source_of(self.array)) is not None:
            found = [own]
        else:
            dates = as_dates(_as_flags(self.array))
            found, feed = sources_of(dates._replace(grid=_placed(dates.grid, first, whole)), self.array)
            self.feeds.append(feed)
        layers = []
        for source in found:
            source = placed_on(source, _placed(source.grid, first, whole))
            if len(source.bands) > 1:
                source.time = None  # a band a date, in the order of the scene's
            layers += [flags_of(with_bands(source, [band])) for band in range(len(source.bands))]
        return layers


def _is_path(text: str) -> bool:
    has_suffix = text.lower().endswith((*RASTERS, ".png", ".vrt", ".npy", ".gpkg", ".shp", ".geojson"))
    return has_suffix or glob.has_magic(text) or "://" in text or os.path.exists(text)


def _as_flags(array: xr.DataArray) -> xr.DataArray:
    """A mask without the scale and fill that it keeps from the scene that it was computed from."""
    if array.dtype.kind not in "biuf":
        raise LdtsaError(f"The mask's values are {array.dtype}; expected numbers or booleans.")
    kept = {name: value for name, value in array.attrs.items() if name not in DESCRIBING}
    return array.drop_attrs(deep=False).assign_attrs(kept)


def _placed(grid: Grid, first: Grid, whole: Callable[[], Grid]) -> Grid:
    """A mask's grid, or the scene's if one of them has no place and they have one shape."""
    if all(found.crs or not found.transform.is_identity for found in (grid, first)):
        return grid
    scene = whole()
    if grid.shape != scene.shape:
        raise LdtsaError(
            f"The mask has {grid.height} x {grid.width} pixels and the scene {scene.height} x {scene.width}, "
            "and they have no map grids to be matched by. Give a mask of the scene's shape."
        )
    return scene


def by_name(sources: Sequence[Source], name: str) -> tuple[list[Source], list[list[Source]]]:
    """Sources without their band of a name, and for each, that band or its file's variable as flags."""
    if all(name in source.bands.labels and len(source.bands) > 1 for source in sources):
        rest = []
        flags = []
        for source in sources:
            position = source.bands.labels.index(name)  # type: ignore[arg-type]
            rest.append(with_bands(source, np.delete(np.arange(len(source.bands)), position)))
            flags.append([flags_of(with_bands(source, [position]))])
        return rest, flags
    files: dict[str, list[Source]] = {}
    for source in sources:
        url = source.urls[0] if source.urls else ""
        if url not in files and not (
            url.lower().endswith((*CONTAINERS, ".mat", ".npz")) or (url and is_store(url))
        ):
            raise LdtsaError(
                f"mask is {name!r}, which is no file, nor a variable or band of {name_of(source)}; its bands "
                f"are {listing(source.bands.labels)}."
            )
        files.setdefault(url, []).append(source)
    layers: dict[str, list[Source]] = {url: [] for url in files}
    for layer in headers(list(files), name, layer=True):
        layers[layer.urls[0]].append(flags_of(layer))
    found: dict[int, list[Source]] = {}
    for url, dates in files.items():
        own, everywhere = assign(dates, layers[url])
        found |= {id(date): masks + everywhere for date, masks in zip(dates, own, strict=True)}
    return list(sources), [found[id(source)] for source in sources]


def assign(sources: Sequence[Source], masks: list[Source]) -> tuple[list[list[Source]], list[Source]]:
    """The masks of each source, by date or else by footprint, and those that hold for the whole scene."""
    days = days_of(sources)
    if not masks or (len(masks) == 1 and day_of(masks[0]) not in days):
        return [[] for _ in sources], masks
    numbers = footprint_numbers([*sources, *masks])
    footprint = {id(source): number for source, number in zip([*sources, *masks], numbers, strict=True)}
    if all(source.time is not None for source in [*sources, *masks]):
        return _by_date(sources, masks, footprint), []
    paired = _in_order(sources, masks, footprint)
    if paired is not None:
        return paired, []
    if share_storage(masks) or len(days_of(masks)) > 1:
        raise LdtsaError(
            f"The mask has {len(masks)} dates or bands and the scene has {len(sources)}, with no dates on "
            "both sides to match them by. Give one mask, or one for each date together with time=."
        )
    return [[] for _ in sources], masks


def _by_date(sources: Sequence[Source], masks: list[Source], footprint: dict[int, int]) -> list[list[Source]]:
    of_day: dict[str | None, list[Source]] = {}
    for mask in masks:
        of_day.setdefault(day_of(mask), []).append(mask)
    if lacking := [day for day in days_of(sources) if day not in of_day]:
        raise LdtsaError(
            f"The mask has the dates {listing(days_of(masks), 4)}, but not the scene's "
            f"{listing(lacking, 4)}. Give a mask for every date, or one without a date for all."
        )
    found = []
    for source in sources:
        own = of_day[day_of(source)]
        own = [mask for mask in own if footprint[id(mask)] == footprint[id(source)]] or own
        found.append([mask for mask in own if mask.time == source.time] or own)
    return found


def _in_order(
    sources: Sequence[Source], masks: list[Source], footprint: dict[int, int]
) -> list[list[Source]] | None:
    """A mask for each source, if every footprint has as many of each."""
    waiting: dict[int, list[Source]] = {}
    for mask in masks:
        waiting.setdefault(footprint[id(mask)], []).append(mask)
    # Undated files over dated scenes are kinds of mask, such as water and shadow, and not dates.
    if len(waiting) < len(masks) and days_of(sources) and not share_storage(masks):
        return None
    if sorted(footprint[id(mask)] for mask in masks) != sorted(footprint[id(source)] for source in sources):
        return None
    return [[waiting[footprint[id(source)]].pop(0)] for source in sources]


def without(source: Source, masks: Sequence[Source]) -> Source:
    """A source without the pixels that any of some masks flags."""
    return masked(source, on(source.grid, masks)) if masks else source


def require_overlap(masks: Sequence[Source], grids: Sequence[Grid]) -> None:
    """Refuse masks that lie somewhere else, which would silently leave every cloud in."""
    if masks and not any(footprints(mask.grid, grid) for mask in masks for grid in grids):
        raise LdtsaError(
            f"The mask ({name_of(masks[0])}) does not overlap the scene. Check its CRS and extent."
        )
