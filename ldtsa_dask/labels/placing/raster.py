"""Labels as a raster of class codes on any grid. A scene's pixel takes the label under its centre.

A region that holds no centre labels the pixel that it lies in, unless that has a label.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...errors import LdtsaError
from ...io.storage import is_local, token
from ...parallel.gather import each_tile, values_at
from ...parallel.lazy import raster_of, urls_of
from ...parallel.windows import each_pair, rewritten
from ...scene.arrays import grid_of
from ...scene.geometry import footprint
from ...scene.grid import Grid, Tile, Window
from ..base import Groups, Labels, Lookup, NotPlaced, Result, Visitor
from ..pixels import Pixels, Pool, Quota, whole_numbers, without_conflicts
from . import tasks
from .blocks import BlockRegions, Reader, Regions, stacked_groups
from .positions import centres_in, describe_extent, positions_in
from .screening import GAP, Histogram, screened

#: Up to this many pixels, a raster is read whole, to count the labels that lie off the scene.
_READ_WHOLE = 1 << 26
#: The most label pixels along the side of a window of a map that is assessed.
_SIDE = 2048


class _Survey(NamedTuple):
    """What a first pass over some tiles of the raster found."""

    tiles: list[Tile] | None
    unlabelled: tuple[float, ...]
    counts: dict[int, int]
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RasterLabels(Labels):
    """A (y, x) `layer` of codes on `grid`.

    Attributes
    ----------
    nodata : the values declared to mean unlabelled, as NaN always does.
    checked : `nodata` is known to be complete, so that all other values are classes.
    """

    layer: xr.DataArray
    grid: Grid
    nodata: tuple[float, ...]
    checked: bool = False
    _surveys: dict[Window | None, _Survey] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return f"<Labels: a raster of {self.grid.height} x {self.grid.width} pixels>"

    @property
    def worker_urls(self) -> tuple[str, ...]:
        return urls_of(self.layer)

    @property
    def lacks_crs(self) -> bool:
        return self.grid.crs is None and not self.grid.transform.is_identity

    def overlaps(self, grid: Grid) -> bool:
        return not footprint(grid.window, grid, self._placed(grid)).empty

    @cached_property
    def fingerprint(self) -> str:
        content: object
        if self.layer.size <= _READ_WHOLE:
            content = sorted(each_tile("Reading labels", self._values, tasks.digest))
        else:  # too large to read for this alone, so it goes by the versions of all the files behind it
            content = raster_of(self.layer).name
        crs = self.grid.crs and self.grid.crs.to_wkt()
        return token(content, self.grid.transform[:6], crs, self.nodata, self.legend, self.colours)

    def _legend_codes(self, names: dict[int, str]) -> Iterable[int]:
        return {*super()._legend_codes(names), *names}

    def class_counts(self) -> dict[int, int]:
        return self._survey(None).counts

    def find(self, grid: Grid, quota: Quota) -> Pool:
        reader, survey = self._reader(grid)
        regions = self._regions(reader, survey, grid)
        pool = Pool(quota, notes=self.notes + survey.notes)
        for part in self._each(survey, partial(tasks.search, reader, regions, grid, quota)):
            pool.merge(part)
        specks, pool.conflicts = self._specks(reader, survey, regions, grid)
        if specks.size:
            pool.add(specks, chances=regions.classes.chances(specks.codes, 1))
        return pool

    def among(self, grid: Grid, pixels: Pixels) -> Pixels:
        reader = self._reader(grid)[0]
        hit, rows, cols = centres_in(pixels.rows, pixels.cols, grid, reader.grid, reader.grid.window)
        if not hit.any():
            return pixels.take(hit)
        values = values_at(self._values, rows, cols)[:, 0]
        known = reader.has_class(values)
        return pixels.take(hit).take(known)._replace(codes=values[known].astype(np.int64))

    def lookup(self, grid: Grid) -> Lookup:
        pixels = self.find(grid, Quota(None, 0)).pixels()
        return partial(_in_window, pixels.take(np.argsort(pixels.places)))

    def overlay(self, label: str, array: xr.DataArray, visit: Visitor[Result]) -> Iterator[Result]:
        grid = grid_of(array)
        reader, survey = self._reader(grid)
        regions = self._regions(reader, survey, grid)
        specks = self._specks(reader, survey, regions, grid)[0]
        # A map's windows cut the labels elsewhere than their tiles do, so each pixel brings its region along.
        numbered = rewritten(self._values, partial(tasks.numbered, reader, regions), np.dtype(np.int64))
        beneath = partial(footprint, source=grid, target=reader.grid)
        pair = partial(tasks.visit_window, reader, regions.classes.codes, grid, specks, visit)
        side = max(1, int(_SIDE / max(_fineness(reader.grid, grid), 1)))
        return each_pair(label, array, numbered, beneath, side, pair)

    def census(self, array: xr.DataArray) -> tuple[int, int]:
        grid = grid_of(array)
        raster = raster_of(array)
        covered = np.zeros(raster.tiling.counts, bool)
        for tile in raster.tiles():
            covered[tile] = True
        if self._placed(grid) == grid and covered.all():
            return 0, 0
        reader, survey = self._reader(grid)
        counts = list(self._each(survey, partial(tasks.census, reader, grid, raster.tiling, covered)))
        return sum(off for off, _ in counts), sum(empty for _, empty in counts)

    def extent(self, grid: Grid) -> str:
        own = self._placed(grid)
        return describe_extent(own.bounds, own.crs)

    def all_groups(self) -> Groups:
        reader, regions = self._all_regions
        pieces = stacked_groups(self._each(self._survey(None), partial(tasks.all_groups, reader)))
        if not len(pieces.ids):
            raise LdtsaError("The label raster holds no labels: every pixel is nodata.")
        ids, first, region = np.unique(regions.whole(pieces.ids), return_index=True, return_inverse=True)
        return Groups(ids, pieces.codes[first], np.bincount(region, pieces.sizes))

    def keeping(self, ids: np.ndarray) -> Labels:
        reader, regions = self._all_regions
        dtype = self.layer.dtype
        blank = next((value for value in reader.unlabelled if can_hold(dtype, value)), np.nan)
        if not can_hold(dtype, blank):
            dtype = np.result_type(dtype, np.float32)
        layer = rewritten(
            self._values, partial(tasks.erased, reader, regions, np.sort(ids), blank, dtype), dtype
        )
        notes = self.notes + self._survey(None).notes
        return replace(self, layer=layer, nodata=reader.unlabelled, checked=True, notes=notes)

    @cached_property
    def _values(self) -> xr.DataArray:
        """The layer. It is gone through several times, so a small one is fetched only once."""
        remote = not all(is_local(url) for url in urls_of(self.layer))
        return self.layer.compute() if remote and self.layer.nbytes <= _READ_WHOLE else self.layer

    @cached_property
    def _all_regions(self) -> tuple[Reader, Regions]:
        survey = self._survey(None)
        reader = Reader(self.grid, survey.unlabelled)
        return reader, self._regions(reader, survey, self.grid)

    def _each(self, survey: _Survey, func: Callable[[np.ndarray, Window], Result]) -> Iterator[Result]:
        return each_tile("Finding labels", self._values, func, survey.tiles)

    def _reader(self, grid: Grid) -> tuple[Reader, _Survey]:
        own = self._placed(grid)
        survey = self._survey(None if self.layer.size <= _READ_WHOLE else footprint(grid.window, grid, own))
        return Reader(own, survey.unlabelled), survey

    def _survey(self, window: Window | None) -> _Survey:
        if window not in self._surveys:
            tiles = None if window is None else raster_of(self._values).tiling.touching(window)
            histogram = Histogram.total(each_tile("Checking labels", self._values, Histogram.of, tiles))
            unlabelled = self.nodata or (0,)
            notes: tuple[str, ...] = ()
            if not self.checked:
                unlabelled, notes = screened(histogram, self.nodata, self.names)
            counts = {value: n for value, n in histogram.pixels.items() if value not in (*unlabelled, GAP)}
            codes = whole_numbers(np.array(list(counts)), "The label raster").tolist()
            counted = dict(zip(codes, counts.values(), strict=True))
            self._surveys[window] = _Survey(tiles, unlabelled, counted, notes)
        return self._surveys[window]

    def _regions(self, reader: Reader, survey: _Survey, grid: Grid) -> Regions:
        return Regions.of(list(self._each(survey, partial(BlockRegions.of, reader, grid))))

    def _placed(self, grid: Grid) -> Grid:
        """The labels' grid, which is the scene's where only their shapes can tie the two together."""
        own = self.grid
        bare = [each.crs is None and each.transform.is_identity for each in (own, grid)]
        counted = [each.crs is None and _unit_pixels(each) for each in (own, grid)]
        if own.shape == grid.shape and (any(bare) or counted[0] != counted[1]):
            return grid
        if all(bare) or (any(bare) and not all(counted)):
            lacking = "the labels have no" if bare[0] else "the scene has no"
            if all(bare):
                lacking = "neither has"
            turned = " They look transposed." if own.shape == grid.shape[::-1] else ""
            raise NotPlaced(
                f"The labels are {own.height} x {own.width} pixels and the scene is {grid.height} x "
                f"{grid.width}, and {lacking} georeferencing to align them by.{turned} "
                "Give labels of the scene's shape."
            )
        return own if own.crs and grid.crs else replace(own, crs=grid.crs)

    def _specks(self, reader: Reader, survey: _Survey, regions: Regions, grid: Grid) -> tuple[Pixels, int]:
        """The otherwise unlabelled pixels in which regions lie that hold no pixel's centre, and conflicts."""
        own = reader.grid
        same_pixels = own.transform.column_vectors[:2] == grid.transform.column_vectors[:2]
        if (own.crs == grid.crs and same_pixels) or _fineness(own, grid) < 0.5:
            return Pixels.stacked([]), 0
        parts = list(self._each(survey, partial(tasks.missed, reader, regions, grid)))
        specks = Pixels.stacked(firsts for firsts, _ in parts)
        with_centre = np.concatenate([np.empty(0, np.int64), *(hits for _, hits in parts)])
        specks = specks.take(~np.isin(specks.groups, with_centre))
        hit, rows, cols = centres_in(specks.rows, specks.cols, own, grid, grid.window)
        specks = specks.take(hit)._replace(rows=rows, cols=cols)
        return without_conflicts(specks.take(~np.isin(specks.places, self.among(grid, specks).places)))


def _unit_pixels(grid: Grid) -> bool:
    return abs(grid.transform.a) == abs(grid.transform.e) == 1


def can_hold(dtype: np.dtype, value: float) -> bool:
    if dtype.kind in "bf":
        return dtype.kind == "f" or value == 0
    return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)


def _fineness(own: Grid, grid: Grid) -> float:
    """About how many label pixels go along the side of one of the scene's; 0 if the two do not meet."""
    under = footprint(grid.window, grid, own)
    over = footprint(own.window, own, grid)
    if under.empty or over.empty:
        return 0
    # Across the antimeridian one of the two may be as wide as the world, but not as high.
    ratios = np.divide(under.shape, over.shape)
    return float(ratios[0] if not 0.1 < ratios[0] / ratios[1] < 10 else np.sqrt(ratios.prod()))


def _in_window(pixels: Pixels, window: Window) -> tuple[Pixels, int]:
    return pixels.take(positions_in(pixels, window)), 0
