"""Labelled pixels of a scene as a table, and a bounded, seeded choice among them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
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

    def take(self, index: np.ndarray | slice) -> Pixels:
        return Pixels(*(column[index] for column in self))


@dataclass(frozen=True)
class Quota:
    """Which pixels to keep: of each class, the `most` that come first in the order that `seed` gives.

    Attributes
    ----------
    most : None keeps all.
    spare : all are kept if there are no more than this in total.
    after : if given, only these classes, and only their pixels of a higher rank than this.
    """

    most: int | None
    seed: int
    spare: int = 0
    after: dict[int, int] | None = None


@dataclass
class Pool:
    """The pixels that a quota keeps of all that are added, in whatever order and portions they come.

    Attributes
    ----------
    found : pixels on the scene for each class, kept or not.
    off_scene : points, polygons or label pixels that lie outside the scene.
    conflicts : pixels under two classes, which are not added.
    """

    quota: Quota
    found: Counter[int] = field(default_factory=Counter)
    off_scene: int = 0
    conflicts: int = 0
    _parts: list[Pixels] = field(default_factory=list)
    _held: int = 0

    def add(self, pixels: Pixels, weight: int = 1) -> None:
        """Offer pixels, each of which stands for `weight` pixels."""
        self.count({code: n * weight for code, n in tally(pixels.codes).items()})
        self._hold(pixels)

    def count(self, found: dict[int, int]) -> None:
        self.found.update(found)
        check_class_count(len(self.found))

    def merge(self, other: Pool) -> None:
        self.count(other.found)
        self.off_scene += other.off_scene
        self.conflicts += other.conflicts
        self._hold(other.pixels())

    def _hold(self, pixels: Pixels) -> None:
        self._parts.append(pixels)
        self._held += pixels.size
        most = self.quota.most
        if most is not None and self._held > max(1 << 20, 2 * most * len(self.quota.after or self.found)):
            self.pixels()

    def pixels(self) -> Pixels:
        """The pixels kept, in no set order. The rest are let go."""
        pixels, quota = Pixels.stacked(self._parts), self.quota
        if quota.most is not None and self.found.total() > quota.spare:
            ranks, kept = rank(pixels.rows, pixels.cols, quota.seed), [np.empty(0, np.int64)]
            for code, at in members(pixels.codes).items():
                if quota.after is not None:
                    at = at[ranks[at] > np.uint64(quota.after[code])] if code in quota.after else at[:0]
                if len(at) > quota.most:
                    at = at[np.argpartition(ranks[at], quota.most)[: quota.most]]
                kept.append(at)
            pixels = pixels.take(np.concatenate(kept))
        self._parts, self._held = [pixels], pixels.size
        return pixels


def settled(sure: Pixels, clashing: Pixels) -> tuple[Pixels, int]:
    """Each pixel once, without those that are `clashing` or have two classes; and how many those are."""
    pixels = Pixels.stacked([sure, clashing])
    if not pixels.size:
        return pixels, 0
    order = np.lexsort((pixels.groups, pixels.cols, pixels.rows))
    pixels = pixels.take(order)
    starts = np.flatnonzero(np.r_[True, (np.diff(pixels.rows) != 0) | (np.diff(pixels.cols) != 0)])
    clash = np.minimum.reduceat(pixels.codes, starts) != np.maximum.reduceat(pixels.codes, starts)
    clash |= np.logical_or.reduceat(order >= sure.size, starts)
    return pixels.take(starts[~clash]), int(clash.sum())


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
            fill = abs(odd[0]) >= 2**62
            advice = (
                "Declare it as nodata" if fill else "It looks like a continuous quantity; give class codes"
            )
            raise LdtsaError(f"{where} holds {odd[0]:g}, but classes are names or whole numbers. {advice}.")
    return values.astype(np.int64)
