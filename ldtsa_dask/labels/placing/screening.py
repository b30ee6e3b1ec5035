"""Which values of a label raster are classes, and which are fills or the traces of lossy compression."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ...errors import LdtsaError, listing
from ...scene.grid import Window
from ..names import NO_CLASS, name_key
from ..pixels import MOST_CLASSES, check_class_count, tally, whole_numbers

#: Stands for NaN, which no dictionary can look up.
GAP = np.inf
#: Fills that could also be a class's code.
_USUAL_FILLS = (255, -1, -9, -99, -128, -999, 999, 9999)
#: Fills that nobody takes as a code; so is anything from -9999 down.
_LIMITS = (32767, 65535, 2**31 - 1, 2**32 - 1)
#: A value with more than this share of the pixels, beside two or more classes, may be the background.
_BACKGROUND = 0.8
#: A value is a blend if this share of its pixels lie between their neighbours, or are close to one.
_BLENDED = 0.4
_CLOSE = 3
_FEWEST_BLENDS = 5
#: Real classes with close codes also meet, so closeness shows smear only in this many values.
_FEWEST_CLOSE = 20
_SURELY_SMEAR = 50
_OPTION = "nodata= (--labels-nodata)"


class Histogram(NamedTuple):
    """The pixels of each value.

    Attributes
    ----------
    between : those that lie between a lower and a higher neighbour, as resampling leaves them.
    close : those that do so or differ just a little from a neighbour, as lossy compression leaves them.
    """

    pixels: Counter[float]
    between: Counter[float]
    close: Counter[float]

    @classmethod
    def of(cls, block: np.ndarray, window: Window) -> Histogram:
        """Of one (1, y, x) block. What is no number counts as `GAP`."""
        image = block[0].view(np.uint8) if block.dtype.kind == "b" else block[0]
        # Most of a label raster is 0, which needs no closer look.
        rows, cols = np.divmod(np.flatnonzero(image != 0), window.shape[1])
        values = image[rows, cols]
        padded = np.pad(image, 1, mode="edge")
        between = np.zeros(len(values), bool)
        close = np.zeros(len(values), bool)
        for down, across in ((1, 0), (0, 1)):
            with np.errstate(invalid="ignore", over="ignore"):
                before = values - padded[rows + 1 - down, cols + 1 - across].astype(float)
                after = padded[rows + 1 + down, cols + 1 + across].astype(float) - values
                between |= before * after > 0
            for step in (before, after):
                close |= (step != 0) & (np.abs(step) <= _CLOSE)
        pixels = _counted(values) + Counter({0: image.size - len(values)})
        return cls(pixels, _counted(values[between]), _counted(values[between | close]))

    @classmethod
    def total(cls, parts: Iterable[Histogram]) -> Histogram:
        total = cls(Counter(), Counter(), Counter())
        for part in parts:
            for sums, counts in zip(total, part, strict=True):
                sums.update(counts)
            _require_codes(total.pixels)
        return total


def _require_codes(pixels: Counter[float]) -> None:
    """Refuse a raster of measurements before its values fill the memory."""
    if len(pixels) > MOST_CLASSES + 2:  # 0 and a fill are no classes
        whole_numbers(np.array([value for value in pixels if not _is_limit(value)]), "The label raster")
        check_class_count(len(pixels))


def _counted(values: np.ndarray) -> Counter[float]:
    return Counter(tally(np.where(np.isfinite(values), values, GAP) if values.dtype.kind == "f" else values))  # type: ignore[arg-type]


def screened(
    histogram: Histogram, declared: tuple[float, ...], names: Mapping[int, str]
) -> tuple[tuple[float, ...], tuple[str, ...]]:
    """The values that mean unlabelled, given those that a file declares, and notes for the user."""
    named = {code for code, name in names.items() if name_key(name) not in NO_CLASS}
    counts = {value: n for value, n in histogram.pixels.items() if value not in (*declared, GAP)}
    whole_numbers(np.array([value for value in counts if not _is_limit(value)]), "The label raster")
    _require_no_blends(histogram, [value for value in counts if value and value not in named])
    fills = [value for value in counts if value not in named and _is_fill(value, counts, names)]
    zero_is_unlabelled = not declared
    if fills and declared:
        _require_limits(fills, declared, names)
    elif fills and 0 in counts:
        zero_is_unlabelled = _zero_beside(fills, named, names)
    unlabelled = (*declared, *fills, 0) if zero_is_unlabelled else (*declared, *fills)
    classes = {value: n for value, n in counts.items() if value not in unlabelled}
    _require_no_background(classes, named, blank=histogram.pixels.total() - sum(classes.values()))
    notes = [
        f"{value:.10g} in the label raster ({counts[value]:,} pixels) is taken as unlabelled."
        for value in fills
    ]
    if zero_is_unlabelled and 0 in named and 0 in counts:
        notes.append(f"0 ({names[0]}) is unlabelled. If it is a class, give another value with {_OPTION}.")
    return unlabelled, tuple(notes)


def _is_limit(value: float) -> bool:
    return value <= -9999 or value in _LIMITS or value >= 2**62


def _is_fill(value: float, counts: Mapping[float, int], names: Mapping[int, str]) -> bool:
    if _is_limit(value):
        return True
    if value and value in names and name_key(names[int(value)]) != "background":
        return True  # it is called "no data" or the like
    codes = [other for other in counts if other != value and not _is_limit(other)]
    # With one other value, as in -1 and 1, it is the second class.
    return value in _USUAL_FILLS and len(codes) > 1 and _stands_apart(value, codes)


def _stands_apart(value: float, others: Iterable[float]) -> bool:
    """Whether a value lies well outside the other codes, as 255 does beside 1, 2, 3 but not 85, 170."""
    codes = np.unique([0, *others])
    if value < 0:
        return bool(codes[0] >= 0)
    return bool(value - codes[-1] > 2 * np.diff(codes, prepend=0).max())


def _require_limits(fills: list[float], declared: tuple[float, ...], names: Mapping[int, str]) -> None:
    for value in fills:
        if not _is_limit(value) and value not in names:
            raise LdtsaError(
                f"The label raster declares {declared[0]:.10g} as nodata, but also holds {value:g}, which "
                f"looks like a fill. List the values that are unlabelled with {_OPTION}: both, or only "
                f"{declared[0]:.10g} if {value:g} is a class."
            )


def _zero_beside(fills: list[float], named: set[int], names: Mapping[int, str]) -> bool:
    """Whether 0 is unlabelled in a raster that also holds a fill. Only a name for 0 can tell."""
    if 0 in names:
        return 0 not in named
    fill = f"{fills[0]:.10g}"
    raise LdtsaError(
        f"The label raster declares no nodata value, and holds both 0 and {fill}, which looks like a fill. "
        f"Say which are unlabelled with {_OPTION}: {fill} if 0 is a class, 0 if {fill} is one, or both."
    )


def _require_no_background(classes: Mapping[float, int], named: set[int], blank: int) -> None:
    """Refuse a class that is most likely what the raster was filled with before labels were drawn on it."""
    if len(classes) < 3:
        return
    value = max(classes, key=classes.__getitem__)
    share = classes[value] / sum(classes.values())
    # Where most pixels are unlabelled already, a large class is just that.
    suspect = (
        blank < classes[0] if value == 0 else not blank and _stands_apart(value, classes.keys() - {value})
    )
    if suspect and share > _BACKGROUND and value not in named:
        raise LdtsaError(
            f"{value:g} fills {share:.0%} of the label raster, but is not its nodata value, so it would be a "
            f"class. Give the unlabelled value with {_OPTION}: {value:g}, or another if that is a class."
        )


def _require_no_blends(histogram: Histogram, values: list[float]) -> None:
    pixels, between, close = histogram
    blends = [value for value in values if close[value] >= _BLENDED * pixels[value]]
    if len(blends) < np.clip(0.7 * len(values), _FEWEST_CLOSE, _SURELY_SMEAR):
        blends = [value for value in values if between[value] >= _BLENDED * pixels[value]]
    if len(blends) < max(_FEWEST_BLENDS, len(values) / 2):
        return
    # The true classes still stand out from their smear, as none does in a map of mixed pixels.
    counts = [pixels[value] for value in values]
    if max(counts) > 3 * np.median(counts) and between.total() < 0.35 * pixels.total():
        raise LdtsaError(
            f"{len(blends)} of the label raster's {len(values)} values ({listing(sorted(blends), 4)}) are "
            "blends of their neighbours, as lossy (JPEG) compression or resampling leaves them. Export the "
            "labels again, losslessly and by nearest neighbour. If they are all classes, give the unlabelled "
            f"value with {_OPTION}."
        )
