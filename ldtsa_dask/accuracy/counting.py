"""Count a class map's pixels, and how they meet reference labels, one tile at a time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ..labels.pixels import Pixels, check_class_count, whole_numbers
from ..labels.placement import centres_in
from ..labels.raster import has_class
from ..labels.sampling.positions import Positions
from ..scene.grid import Grid, Window
from .areas import PixelArea


@dataclass
class Counts:
    """Totals that add up over tiles.

    Attributes
    ----------
    pixels, square_metres : for each mapped code.
    pairs : labels for each (true code, mapped code).
    trained : those of the pairs that lie on training pixels.
    on_nodata : labels for each true code.
    """

    pixels: Counter[int] = field(default_factory=Counter)
    square_metres: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    pairs: Counter[tuple[int, int]] = field(default_factory=Counter)
    trained: Counter[tuple[int, int]] = field(default_factory=Counter)
    on_nodata: Counter[int] = field(default_factory=Counter)
    conflicts: int = 0

    @classmethod
    def total(cls, parts: Iterable[Counts]) -> Counts:
        total = cls()
        for part in parts:
            for name in ("pixels", "pairs", "trained", "on_nodata"):
                getattr(total, name).update(getattr(part, name))
            for code, area in part.square_metres.items():
                total.square_metres[code] += area
            total.conflicts += part.conflicts
            check_class_count(len(total.pixels))
        return total

    def as_nodata(self, code: int) -> None:
        """Take a mapped code for nodata after all."""
        del self.pixels[code]
        for pair in [pair for pair in self.pairs if pair[1] == code]:
            self.on_nodata[pair[0]] += self.pairs.pop(pair)
            del self.trained[pair]


@dataclass(frozen=True)
class TileCounter:
    """Counts a (1, y, x) block of a map on `grid`, and the labels in it."""

    grid: Grid
    nodata: float | None
    area: PixelArea | None
    training: Positions | None = None

    def __call__(
        self, block: np.ndarray, window: Window, labels: Pixels | None = None, conflicts: int = 0
    ) -> Counts:
        valid, counts = has_class(block[0], self.nodata), Counts(conflicts=conflicts)
        codes, index = _indexed(whole_numbers(block[0][valid], "The map"))
        pixels = np.bincount(index)
        present = np.flatnonzero(pixels)
        check_class_count(len(present))
        counts.pixels.update(dict(zip(codes[present].tolist(), pixels[present].tolist(), strict=True)))
        if self.area and len(present):
            nominal = self.area.nominal
            areas = pixels * nominal if nominal else np.bincount(index, self.area.within(window)[valid])
            counts.square_metres.update(zip(codes[present].tolist(), areas[present].tolist(), strict=True))
        if labels is not None and labels.size:
            at = labels.rows - window.top, labels.cols - window.left
            mapped, hit = block[0][at], valid[at]
            codes, lost = np.unique(labels.codes[~hit], return_counts=True)
            counts.on_nodata.update(dict(zip(codes.tolist(), lost.tolist(), strict=True)))
            counts.pairs = _pairs(labels.codes[hit], mapped[hit])
            hit &= self._trained(labels)
            counts.trained = _pairs(labels.codes[hit], mapped[hit])
        return counts

    def _trained(self, labels: Pixels) -> np.ndarray:
        if self.training is None:
            return np.zeros(labels.size, bool)
        known, grid = self.training, self.training.grid
        hit, rows, cols = centres_in(labels.rows, labels.cols, self.grid, grid, grid.window)
        if hit.any():
            near = (known.rows >= rows.min()) & (known.rows <= rows.max())
            hit[hit.copy()] = np.isin(
                rows * grid.width + cols, known.rows[near] * grid.width + known.cols[near]
            )
        return hit


def _indexed(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A short list that holds every code, and each one's place in it. Small codes need no sort."""
    if len(codes) and codes.min() >= 0 and codes.max() < 1 << 16:
        return np.arange(codes.max() + 1), codes
    return np.unique(codes, return_inverse=True)


def _pairs(truth: np.ndarray, mapped: np.ndarray) -> Counter[tuple[int, int]]:
    (true_codes, rows), (map_codes, cols) = _indexed(truth), _indexed(mapped.astype(np.int64))
    cells, counts = np.unique(rows * len(map_codes) + cols, return_counts=True)
    rows, cols = np.divmod(cells, max(len(map_codes), 1))
    check_class_count(len(np.unique(rows)))
    pairs = zip(true_codes[rows].tolist(), map_codes[cols].tolist(), strict=True)
    return Counter(dict(zip(pairs, counts.tolist(), strict=True)))
