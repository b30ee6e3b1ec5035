"""Count how reference labels meet a class map, one tile at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..labels.layers import has_class
from ..labels.pixels import Pixels, check_class_count, tally
from ..labels.placing.positions import centres_in
from ..labels.sampling.positions import Positions
from ..scene.grid import Grid, Window
from .extents import ExtentCounter, Extents
from .intervals import distinct_rows


class Pairs(NamedTuple):
    """For each field, true code and mapped code: the `labels`, and those of them that were `trained` on."""

    groups: np.ndarray
    true: np.ndarray
    mapped: np.ndarray
    labels: np.ndarray
    trained: np.ndarray

    @classmethod
    def stacked(cls, parts: Iterable[Pairs]) -> Pairs:
        nothing = cls(*np.empty((5, 0), np.int64))
        return cls(*(np.concatenate(column) for column in zip(nothing, *parts, strict=True)))

    def take(self, index: np.ndarray) -> Pairs:
        return Pairs(*(column[index] for column in self))


@dataclass
class Counts:
    """Totals that add up over tiles.

    Attributes
    ----------
    on_nodata : labels for each true code.
    conflicts : pixels under two classes.
    """

    extents: Extents = field(default_factory=Extents)
    pairs: Pairs = field(default_factory=lambda: Pairs.stacked([]))
    on_nodata: Counter[int] = field(default_factory=Counter)
    conflicts: int = 0

    @classmethod
    def total(cls, parts: Iterable[Counts]) -> Counts:
        total = cls()
        pairs = []
        for part in parts:
            total.extents.add(part.extents)
            total.on_nodata.update(part.on_nodata)
            total.conflicts += part.conflicts
            if len(part.pairs.labels):
                pairs.append(part.pairs)
        total.pairs = Pairs.stacked(pairs)
        check_class_count(len(total.true_codes))
        return total

    @property
    def true_codes(self) -> set[int]:
        """The classes that have a label within the map's tiles."""
        return {*np.unique(self.pairs.true).tolist(), *self.on_nodata}

    def as_nodata(self, code: int) -> None:
        """Take a mapped code for nodata after all."""
        del self.extents.pixels[code]
        del self.extents.units[code]
        lost = self.pairs.take(self.pairs.mapped == code)
        for true, labels in zip(lost.true.tolist(), lost.labels.tolist(), strict=True):
            self.on_nodata[true] += labels
        self.pairs = self.pairs.take(self.pairs.mapped != code)


@dataclass(frozen=True)
class TileCounter:
    """Counts a (1, y, x) block of a map on `grid`, and the labels in it."""

    grid: Grid
    extents: ExtentCounter
    training: Positions | None

    def __call__(self, block: np.ndarray, window: Window, labels: Pixels, conflicts: int) -> Counts:
        counts = Counts(self.extents(block, window), conflicts=conflicts)
        if not labels.size:
            return counts
        mapped = block[0][labels.rows - window.top, labels.cols - window.left]
        valid = has_class(mapped, self.extents.nodata)
        counts.on_nodata.update(tally(labels.codes[~valid]))
        labels = labels.take(valid)
        mapped = mapped[valid].astype(np.int64)
        first, row = distinct_rows(labels.groups, labels.codes, mapped)
        counts.pairs = Pairs(
            groups=labels.groups[first],
            true=labels.codes[first],
            mapped=mapped[first],
            labels=np.bincount(row, minlength=len(first)),
            trained=np.bincount(row[self._trained(labels)], minlength=len(first)),
        )
        check_class_count(len(counts.true_codes))
        return counts

    def _trained(self, labels: Pixels) -> np.ndarray:
        """The positions of the labels that lie on training pixels."""
        known = self.training
        if known is None:
            return np.empty(0, int)
        inside, rows, cols = centres_in(labels.rows, labels.cols, self.grid, known.grid, known.grid.window)
        if not inside.any():
            return np.empty(0, int)
        near = (known.rows >= rows.min()) & (known.rows <= rows.max())
        width = known.grid.width
        trained = np.isin(rows * width + cols, known.rows[near] * width + known.cols[near])
        return np.flatnonzero(inside)[trained]
