"""The classes of a map: their codes, names and colours."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import LdtsaError
from .colours import completed, first_apart

_DTYPES = (np.uint8, np.uint16, np.int16, np.uint32, np.int32, np.int64)
_UNKNOWN_COLOURS = ("#262626", "#ff00ff", "#00ffff")


@dataclass(frozen=True)
class Legend:
    """Classes in order of rising code, each with a name and a `#rrggbb` colour.

    Attributes
    ----------
    unknown : in a map's legend, the code of the entry for pixels unlike every class; otherwise None.

    Examples
    --------
    >>> legend = Legend.of([1, 2], {1: "forest", 2: "water"}).with_unknown()
    >>> legend.name_of, legend.unknown
    ({1: 'forest', 2: 'water', 254: 'unknown'}, 254)
    """

    codes: tuple[int, ...]
    names: tuple[str, ...]
    colours: tuple[str, ...]
    unknown: int | None = None

    @classmethod
    def of(
        cls,
        codes: Iterable[int],
        names: Mapping[int, str] | None = None,
        colours: Mapping[int, str] | None = None,
        unknown: int | None = None,
    ) -> Legend:
        """A legend in which unnamed classes go by their code, and uncoloured ones get a colour.

        `unknown` counts only if it is among the codes.
        """
        ordered = tuple(sorted({int(code) for code in codes}))
        all_names = tuple((names or {}).get(code, str(code)) for code in ordered)
        given = [(colours or {}).get(code) for code in ordered]
        unknown = int(unknown) if unknown is not None and unknown in ordered else None
        return cls(ordered, all_names, completed(all_names, given), unknown)

    def only(self, codes: Iterable[int]) -> Legend:
        """The entries of some classes, unchanged."""
        return Legend.of(codes, self.name_of, self.colour_of, self.unknown)

    def with_unknown(self) -> Legend:
        """A map's legend: these classes, and an entry for pixels that are unlike all of them."""
        if self.unknown is not None:
            return self
        code = self._free_code()
        # Classes are matched by name, so a class of the user's that is called "unknown" needs another.
        taken = {name.casefold() for name in self.names}
        name = "unknown"
        while name in taken:
            name += " (novel)"
        colour = first_apart(_UNKNOWN_COLOURS, self.colours) or ""
        names = self.name_of | {code: name}
        return Legend.of(names, names, self.colour_of | {code: colour}, code)

    def without_unknown(self) -> Legend:
        """The real classes of a map's legend."""
        return self.only(code for code in self.codes if code != self.unknown)

    def _free_code(self) -> int:
        """The highest free code under the maximum of the smallest dtype that also has room for nodata."""
        taken = set(self.codes)
        for dtype in _DTYPES:
            if self._nodata_in(dtype) is not None:
                for code in range(np.iinfo(dtype).max - 1, 0, -1):
                    if code not in taken:
                        return code
        raise self._too_large()

    @property
    def name_of(self) -> dict[int, str]:
        return dict(zip(self.codes, self.names, strict=True))

    @property
    def colour_of(self) -> dict[int, str]:
        return dict(zip(self.codes, self.colours, strict=True))

    @property
    def named(self) -> bool:
        """Whether any real class has a name other than its code."""
        return any(name != str(code) for code, name in self.name_of.items() if code != self.unknown)

    @property
    def storage(self) -> tuple[np.dtype, int]:
        """The smallest dtype that holds every code, and a nodata value that is none of them."""
        for dtype in _DTYPES:
            nodata = self._nodata_in(dtype)
            if nodata is not None:
                return np.dtype(dtype), nodata
        raise self._too_large()

    def _nodata_in(self, dtype: type) -> int | None:
        """0 or else the dtype's maximum; None if it has no room for the codes and one of those."""
        limits: np.iinfo = np.iinfo(dtype)
        if self.codes[0] < limits.min or self.codes[-1] > limits.max:
            return None
        return next((value for value in (0, int(limits.max)) if value not in self.codes), None)

    def _too_large(self) -> LdtsaError:
        return LdtsaError(f"Class code {self.codes[-1]} does not fit 64 bits. Renumber the classes.")
