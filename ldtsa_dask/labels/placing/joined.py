"""Several sources of labels as one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import xarray as xr

from ...io.storage import token
from ...kernels.regions import joined, members
from ...scene.arrays import grid_of
from ...scene.grid import Grid, Window
from ...scene.legend import Legend
from ..base import Groups, Labels, Lookup, Result, Visitor
from ..joining import join, title_of
from ..pixels import Pixels, Pool, Quota, tally, unshared
from .blocks import stacked_groups
from .raster import RasterLabels

Recode = dict[int, int]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class JoinedLabels(Labels):
    """Sources whose classes are joined by name or code. Groups of two sources never share a number.

    A pixel that two sources give different classes is dropped; one on which they agree counts once.

    Attributes
    ----------
    recodes : for each source, the joint code of those of its codes that change.
    assumed : the sources whose bare codes are taken for the codes that the others' names got by alphabet.
    """

    sources: tuple[Labels, ...]
    recodes: tuple[Recode, ...]
    assumed: tuple[int, ...] = ()

    @classmethod
    def of(cls, given: Sequence[Labels]) -> JoinedLabels:
        sources = tuple(source for labels in given for source in sources_of(labels))
        found = join(sources)
        codes = set(found.names)
        for source, recode in zip(sources, found.recodes, strict=True):
            codes.update(recode.get(code, code) for code in (source.legend.codes if source.legend else ()))
        colours = found.colours
        for labels in given:
            if isinstance(labels, JoinedLabels):
                colours = colours | _colours_by_name(labels, found.names)
        return cls(
            sources=sources,
            recodes=tuple(found.recodes),
            assumed=found.assumed,
            legend=Legend.of(codes, found.names, colours) if codes else None,
            colours=colours,
            urls=tuple(dict.fromkeys(url for labels in given for url in labels.urls)),
            own_codes=found.own_codes,
            skipped=sum(labels.skipped for labels in given),
            notes=tuple(note for labels in given for note in labels.notes),
        )

    def __repr__(self) -> str:
        return f"<Labels from {len(self.sources)} sources: {', '.join(map(repr, self.sources))}>"

    @property
    def has_polygons(self) -> bool:
        return any(source.has_polygons for source in self.sources)

    @property
    def worker_urls(self) -> tuple[str, ...]:
        return tuple(url for source in self.sources for url in source.worker_urls)

    @cached_property
    def fingerprint(self) -> str:
        return token([source.fingerprint for source in self.sources], self.recodes, self.legend, self.colours)

    def named_by(self, legend: Legend) -> Labels:
        if not self.names or not legend.named:
            return self
        names = legend.without_unknown().name_of
        named = JoinedLabels.of([source.styled(names, {}) for source in self.sources])
        return replace(named, urls=self.urls, skipped=self.skipped)

    def class_counts(self) -> dict[int, int]:
        counts: dict[int, int] = {}
        for source, recode in zip(self.sources, self.recodes, strict=True):
            for code, count in source.class_counts().items():
                joint = recode.get(code, code)
                counts[joint] = counts.get(joint, 0) + count
        return counts

    def source_of(self, groups: np.ndarray) -> np.ndarray:
        """The position among `sources` that each of some groups comes from."""
        return groups % len(self.sources)

    def joint(self, n: int, pixels: Pixels) -> Pixels:
        """Pixels of one source, with joint codes and groups."""
        return _joint(self.recodes, n, pixels)

    def find(self, grid: Grid, quota: Quota) -> Pool:
        pools = [source.find(grid, self._quota_of(n, quota)) for n, source in enumerate(self.sources)]
        kept = [self.joint(n, pool.pixels()) for n, pool in enumerate(pools)]
        # A source that kept only some of its pixels may cover those of the others too.
        covered = list(kept)
        for n, part in enumerate(pools):
            others = Pixels.stacked(kept[:n] + kept[n + 1 :])
            if others.size and part.found.total() > kept[n].size:
                covered[n] = Pixels.stacked([kept[n], self.joint(n, self.sources[n].among(grid, others))])
        masks, conflicts = unshared(covered)

        notes = dict.fromkeys([*self.notes, *(note for part in pools for note in part.notes)])
        for n, part in enumerate(pools):
            if part.off_scene and not part.found.total():
                advice = self.sources[n].misplacement(grid)
                notes[f"No label of {title_of(self.sources, n)} lies on the scene. {advice}"] = None
        pool = Pool(quota, conflicts=conflicts, notes=tuple(notes))
        for part, recode, pixels, mask in zip(pools, self.recodes, kept, masks, strict=True):
            keep = mask[: pixels.size]
            for code, count in part.found.items():
                pool.count({recode.get(code, code): count})
            pool.found.subtract(tally(pixels.codes[~keep]))
            pool.off_scene += part.off_scene
            pool.conflicts += part.conflicts
            for code, place in part.cut.items():
                pool.cut_at(recode.get(code, code), place)
            pool.hold(pixels.take(keep), part.kept()[1][keep])
        return pool

    def _quota_of(self, n: int, quota: Quota) -> Quota:
        """A quota in the codes of one source."""
        if quota.after is None:
            return quota
        recode = self.recodes[n]
        after = {code: place for code, place in quota.after.items() if code not in recode}
        after |= {code: quota.after[joint] for code, joint in recode.items() if joint in quota.after}
        return replace(quota, after=after)

    def among(self, grid: Grid, pixels: Pixels) -> Pixels:
        parts = (self.joint(n, source.among(grid, pixels)) for n, source in enumerate(self.sources))
        return Pixels.stacked(parts)

    def lookup(self, grid: Grid) -> Lookup:
        return partial(_look_up, self.recodes, [source.lookup(grid) for source in self.sources])

    def overlay(self, label: str, array: xr.DataArray, visit: Visitor[Result]) -> Iterator[Result]:
        # The largest raster is read beside the array. All other labels travel to the workers.
        sizes = [source.layer.size if isinstance(source, RasterLabels) else 0 for source in self.sources]
        main = int(np.argmax(sizes))
        grid = grid_of(array)
        lookups = [None if n == main else source.lookup(grid) for n, source in enumerate(self.sources)]
        return self.sources[main].overlay(label, array, partial(_visit, self.recodes, lookups, visit))

    def census(self, array: xr.DataArray) -> tuple[int, int]:
        counts = [source.census(array) for source in self.sources]
        return sum(off for off, _ in counts), sum(empty for _, empty in counts)

    def extent(self, grid: Grid) -> str:
        return " and ".join(source.extent(grid) for source in self.sources)

    def misplacement(self, grid: Grid) -> str:
        return self.sources[0].misplacement(grid)

    def all_groups(self) -> Groups:
        groups, wholes = self._linked_groups
        ids, first, whole = np.unique(wholes, return_index=True, return_inverse=True)
        return Groups(ids, groups.codes[first], np.bincount(whole, groups.sizes))

    def keeping(self, ids: np.ndarray) -> Labels:
        groups, wholes = self._linked_groups
        own_ids, source = np.divmod(groups.ids[np.isin(wholes, ids)], len(self.sources))
        left = members(source)
        return replace(
            self,
            sources=tuple(self.sources[n].keeping(own_ids[at]) for n, at in left.items()),
            recodes=tuple(self.recodes[n] for n in left),
            assumed=tuple(place for place, n in enumerate(left) if n in self.assumed),
        )

    @cached_property
    def _linked_groups(self) -> tuple[Groups, np.ndarray]:
        """The groups of all sources, and for each the first of those that it overlaps in any source."""
        parts = []
        for n, source in enumerate(self.sources):
            ids, codes, sizes = source.all_groups()
            # Sizes are in square metres, pixels or points, so each source's usual group counts as 1.
            parts.append(
                Groups(ids * len(self.sources) + n, recoded(codes, self.recodes[n]), sizes / sizes.mean())
            )
        groups = stacked_groups(parts)
        groups = Groups(*(column[np.argsort(groups.ids)] for column in groups))
        one, other = (np.searchsorted(groups.ids, ids) for ids in self._overlapping_groups())
        return groups, groups.ids[joined(len(groups.ids), one, other)]

    def _overlapping_groups(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of groups whose shapes overlap, as those of a field that is in two files do."""
        from .outlines import reprojected
        from .shapes import ShapeLabels, overlapping

        vectors = {n: each for n, each in enumerate(self.sources) if isinstance(each, ShapeLabels)}
        if len(vectors) < 2:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        crs = next((each.crs for each in vectors.values() if each.crs), None)
        shapes = np.concatenate([reprojected(each.shapes, each.crs, crs) for each in vectors.values()])
        codes = np.concatenate([recoded(each.codes, self.recodes[n]) for n, each in vectors.items()])
        ids = np.concatenate([each.split_groups * len(self.sources) + n for n, each in vectors.items()])
        one, other = overlapping(shapes, codes, points_too=True)
        return ids[one], ids[other]


def sources_of(labels: Labels) -> tuple[Labels, ...]:
    return labels.sources if isinstance(labels, JoinedLabels) else (labels,)


def recoded(codes: np.ndarray, recode: Recode) -> np.ndarray:
    distinct, index = np.unique(codes, return_inverse=True)
    return np.array([recode.get(code, code) for code in distinct.tolist()], np.int64)[index]


def _colours_by_name(labels: JoinedLabels, names: dict[int, str]) -> dict[int, str]:
    """The colours of labels that were joined before, under their codes in a larger join."""
    code_of = {name: code for code, name in names.items()}
    old_names = labels.names
    return {code_of.get(old_names.get(code, ""), code): colour for code, colour in labels.colours.items()}


def _joint(recodes: Sequence[Recode], n: int, pixels: Pixels) -> Pixels:
    return pixels._replace(codes=recoded(pixels.codes, recodes[n]), groups=pixels.groups * len(recodes) + n)


def _combined(recodes: Sequence[Recode], found: list[tuple[Pixels, int]]) -> tuple[Pixels, int]:
    parts = [_joint(recodes, n, pixels) for n, (pixels, _) in enumerate(found)]
    masks, conflicts = unshared(parts)
    pixels = Pixels.stacked(part.take(mask) for part, mask in zip(parts, masks, strict=True))
    return pixels, conflicts + sum(count for _, count in found)


def _look_up(recodes: Sequence[Recode], lookups: list[Lookup], window: Window) -> tuple[Pixels, int]:
    return _combined(recodes, [lookup(window) for lookup in lookups])


def _visit(
    recodes: Sequence[Recode],
    lookups: list[Lookup | None],
    visit: Visitor[Result],
    block: np.ndarray,
    window: Window,
    pixels: Pixels,
    conflicts: int,
) -> Result:
    found = [(pixels, conflicts) if lookup is None else lookup(window) for lookup in lookups]
    return visit(block, window, *_combined(recodes, found))
