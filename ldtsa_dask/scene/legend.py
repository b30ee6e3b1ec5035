"""The classes of a map: their codes, names and colours."""

from __future__ import annotations

import colorsys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import LdtsaError

_PALETTE = (
    "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #7f7f7f #bcbd22 #17becf "
    "#aec7e8 #ffbb78 #98df8a #ff9896 #c5b0d5 #c49c94 #f7b6d2 #c7c7c7 #dbdb8d #9edae5"
)


@dataclass(frozen=True)
class Legend:
    """Classes in order of rising code, each with a name and a `#rrggbb` colour."""

    codes: tuple[int, ...]
    names: tuple[str, ...]
    colours: tuple[str, ...]

    @classmethod
    def of(
        cls,
        codes: Iterable[int],
        names: Mapping[int, str] | None = None,
        colours: Mapping[int, str] | None = None,
    ) -> Legend:
        """A legend in which unnamed classes go by their code, and uncoloured ones get a colour."""
        ordered = tuple(sorted({int(code) for code in codes}))
        return cls(
            ordered,
            tuple((names or {}).get(code, str(code)) for code in ordered),
            tuple((colours or {}).get(code) or _colour(n) for n, code in enumerate(ordered)),
        )

    def only(self, codes: Iterable[int]) -> Legend:
        """The entries of some classes, unchanged."""
        return Legend.of(codes, self.name_of, dict(zip(self.codes, self.colours, strict=True)))

    @property
    def name_of(self) -> dict[int, str]:
        return dict(zip(self.codes, self.names, strict=True))

    @property
    def named(self) -> bool:
        """Whether any class has a name other than its code."""
        return any(name != str(code) for code, name in self.name_of.items())

    @property
    def storage(self) -> tuple[np.dtype, int]:
        """The smallest dtype that holds every code, and a nodata value that is none of them."""
        for dtype in (np.uint8, np.uint16, np.int16, np.uint32, np.int32, np.int64):
            limits = np.iinfo(dtype)
            if limits.min <= self.codes[0] and self.codes[-1] <= limits.max:
                for nodata in (0, limits.max):
                    if nodata not in self.codes:
                        return np.dtype(dtype), int(nodata)
        raise LdtsaError(f"Class code {self.codes[-1]} does not fit 64 bits. Renumber the classes.")


def _colour(position: int) -> str:
    palette = _PALETTE.split()
    if position < len(palette):
        return palette[position]
    hue = position * 0.618034 % 1  # the golden ratio keeps successive hues far apart
    rgb = colorsys.hsv_to_rgb(hue, 0.45 + 0.2 * (position % 3), 0.95 - 0.25 * (position % 2))
    return "#" + "".join(f"{round(255 * part):02x}" for part in rgb)
