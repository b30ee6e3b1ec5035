"""Labelled pixels of a scene as a table, and a bounded, seeded choice among them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import NamedTuple

import numpy as np

from ..errors import LdtsaError
from ..kernels.regions import members, rank

#: More distinct values than this are measurements or IDs.
MOST_CLASSES = 2000


class Pixels(NamedTuple):
    """One int64 entry a pixel. Pixels that share a `group` must be held out together."""

    rows: np.ndarray
    cols: np.ndarray
    codes: np.ndarray
    groups: np.ndarray

    @classmethod
    def stacked(cls, parts: Iterable[Pixels]) -> Pixels:
        nothing = (np.empty(0, np.int64),) * 4
        return cls(*(np.concatenate(column) for column in zip(nothing, *parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def places(self) -> np.ndarray:
        """One number for each position."""
        return self.rows << 32 | self.cols

    def take(self, index: np.ndarray | slice) -> Pixels:
        return Pixels(*(column[index] for column in self))


class ClassSizes(NamedTuple):
    """How many pixels and how many groups each class has, in order of code."""

    codes: np.ndarray
    pixels: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, sizes: np.ndarray, counts: np.ndarray | None = None) -> ClassSizes:
        """From each group's code and size. An entry may stand for `counts` groups of that size in all."""
        distinct, index = np.unique(codes, return_inverse=True)
        return cls(distinct, np.bincount(index, sizes), np.bincount(index, counts))

    def chances(self, codes: np.ndarray, sizes: np.ndarray | float) -> np.ndarray:
        """The chance of a pixel in a group of some size, relative to others of its class, to be drawn.

        Half of a class's draw goes by area and half equally to its groups. So one large polygon cannot
        crowd out points, and many specks cannot crowd out the fields.
        """
        at = np.searchsorted(self.codes, codes).clip(max=len(self.codes) - 1)
        return 1 / self.pixels[at] + 1 / (sizes * self.groups[at])


def seed_of(random_state: int | None) -> int:
    if random_state is None:
        return int(np.random.default_rng().integers(2**32))
    if not isinstance(random_state, Integral) or random_state < 0:
        raise LdtsaError(f"random_state must be a whole number from 0, or None, not {random_state!r}.")
    return int(random_state)


def draw_order(rows: np.ndarray, cols: np.ndarray, chances: np.ndarray | float, seed: int) -> np.ndarray:
    """A seeded number for each pixel; the lowest are drawn first. No chunking can change it."""
    return rank(rows, cols, seed) / chances


@dataclass(frozen=True)
class Quota:
    """Which pixels to keep: of each class, the `most` that come first in the order that `seed` gives.

    Attributes
    ----------
    most : None keeps all.
    spare : all are kept if there are no more than this in total.
    after : if given, only these classes, and only their pixels that come later in the order than this.
    """

    most: int | None
    seed: int
    spare: int = 0
    after: dict[int, float] | None = None


@dataclass
class Pool:
    """The pixels that a quota keeps of all that are added, in whatever order and portions they come.

    Attributes
    ----------
    found : pixels on the scene for each class, kept or not.
    off_scene : points, polygons or label pixels that lie outside the scene.
    conflicts : pixels under two classes, which are not added.
    cut : for each class of which some were let go, the place in the order up to which all are kept.
    notes : what the user should know of how the labels were understood.
    """

    quota: Quota
    found: Counter[int] = field(default_factory=Counter)
    off_scene: int = 0
    conflicts: int = 0
    cut: dict[int, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    _parts: list[tuple[Pixels, np.ndarray]] = field(default_factory=list)
    _held: int = 0

    def add(self, pixels: Pixels, weight: int = 1, chances: np.ndarray | float = 1.0) -> None:
        """Offer pixels, each of which counts as `weight` pixels, with their `ClassSizes.chances`."""
        self.count({code: n * weight for code, n in tally(pixels.codes).items()})
        self.hold(pixels, draw_order(pixels.rows, pixels.cols, chances, self.quota.seed))

    def count(self, found: dict[int, int]) -> None:
        self.found.update(found)
        check_class_count(len(self.found))

    def cut_at(self, code: int, place: float) -> None:
        self.cut[code] = min(place, self.cut.get(code, np.inf))

    def merge(self, other: Pool) -> None:
        self.count(other.found)
        self.off_scene += other.off_scene
        self.conflicts += other.conflicts
        kept = other.kept()
        for code, place in other.cut.items():
            self.cut_at(code, place)
        self.hold(*kept)

    def hold(self, pixels: Pixels, order: np.ndarray) -> None:
        """Offer pixels that are counted already, with their places in the order."""
        self._parts.append((pixels, order))
        self._held += pixels.size
        most = self.quota.most
        if most is not None and self._held > max(1 << 20, 2 * most * len(self.quota.after or self.found)):
            self.kept()

    def kept(self) -> tuple[Pixels, np.ndarray]:
        """The pixels kept, unsorted, and their places in the order. The rest are let go."""
        pixels = Pixels.stacked(part for part, _ in self._parts)
        order = np.concatenate([np.empty(0), *(part for _, part in self._parts)])
        if self.quota.most is not None and (self.cut or self.found.total() > self.quota.spare):
            chosen = [self._first(code, at, order) for code, at in members(pixels.codes).items()]
            at = np.concatenate([np.empty(0, np.int64), *chosen])
            pixels = pixels.take(at)
            order = order[at]
        self._parts = [(pixels, order)]
        self._held = pixels.size
        return pixels, order

    def pixels(self) -> Pixels:
        return self.kept()[0]

    def _first(self, code: int, at: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Those of one class's positions that the quota keeps."""
        quota = self.quota
        assert quota.most is not None
        if quota.after is not None:
            at = at[order[at] > quota.after.get(code, np.inf)]
        if len(at) > quota.most:
            self.cut_at(code, float(np.partition(order[at], quota.most - 1)[quota.most - 1]))
        return at[order[at] <= self.cut.get(code, np.inf)]


def without_conflicts(sure: Pixels, clashing: Pixels | None = None) -> tuple[Pixels, int]:
    """Each pixel once, without those that are `clashing` or have two classes; and how many those are."""
    pixels = sure if clashing is None else Pixels.stacked([sure, clashing])
    if not pixels.size:
        return pixels, 0
    order = np.lexsort((pixels.groups, pixels.places))
    pixels = pixels.take(order)
    starts = np.flatnonzero(np.diff(pixels.places, prepend=-1))
    clash = np.minimum.reduceat(pixels.codes, starts) != np.maximum.reduceat(pixels.codes, starts)
    clash |= np.logical_or.reduceat(order >= sure.size, starts)
    return pixels.take(starts[~clash]), int(clash.sum())


def unshared(sources: Sequence[Pixels]) -> tuple[list[np.ndarray], int]:
    """Which pixels of each source to keep, and how many pixels two sources give different classes.

    A pixel on which sources agree stays with the first of them.
    """
    pixels = Pixels.stacked(sources)
    sizes = [source.size for source in sources]
    source = np.repeat(np.arange(len(sources)), sizes)
    _, first, place = np.unique(pixels.places, return_index=True, return_inverse=True)
    later = source != source[first][place]
    differs = pixels.codes != pixels.codes[first][place]
    shared = np.bincount(place[later], minlength=len(first)) > 0
    clash = shared & (np.bincount(place[differs], minlength=len(first)) > 0)
    keep = ~later & ~clash[place]
    return np.split(keep, np.cumsum(sizes)[:-1]), int(clash.sum())


def tally(codes: np.ndarray) -> dict[int, int]:
    """How often each code occurs."""
    values, counts = np.unique(codes, return_counts=True)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))


def check_class_count(count: int) -> None:
    if count > MOST_CLASSES:
        raise LdtsaError(
            f"Found over {MOST_CLASSES:,} different values, which look like measurements or IDs. "
            "Give a layer or column of class codes."
        )


def whole_numbers(values: np.ndarray, where: str) -> np.ndarray:
    """Class codes as int64, from numbers of any type."""
    if values.dtype.kind == "f":
        odd = values[(values != np.rint(values)) | (np.abs(values) >= 2**62)]
        if len(odd):
            advice = "It looks like a continuous quantity, or codes not resampled by nearest neighbour"
            if abs(odd[0]) >= 2**62:
                advice = "Declare it as nodata"
            raise LdtsaError(f"{where} holds {odd[0]:g}, but classes are names or whole numbers. {advice}.")
    return values.astype(np.int64)
