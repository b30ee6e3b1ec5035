"""What every kind of labels can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np
import xarray as xr

from ..errors import LdtsaError
from ..scene.grid import Grid, Window
from ..scene.legend import Legend
from .pixels import Pixels, Pool, Quota

Result = TypeVar("Result")
#: Takes a (depth, y, x) block, its window, the labels in it and the number of pixels under two classes.
Visitor = Callable[[np.ndarray, Window, Pixels, int], Result]
#: Gives the labels in a window and the number of pixels under two classes there, on any worker.
Lookup = Callable[[Window], tuple[Pixels, int]]


class NotPlaced(LdtsaError):
    """No label can be placed on a grid."""


class Groups(NamedTuple):
    """The polygons, regions or clusters of points, in order of `ids`, with each one's class and size."""

    ids: np.ndarray
    codes: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Labels(ABC):
    """Places or spectra of known class, not yet tied to any scene. `open_labels` makes them.

    Attributes
    ----------
    legend : the classes' names and colours; None for a raster that has none.
    colours : those colours, by code, that the labels or the user chose.
    urls : the files that they come from.
    own_codes : False where the labels hold only names, so that their codes mean nothing elsewhere.
    from_map : they were filled into a file from `suggest` or `reference_sample`, so codes are a map's.
    skipped : rows or features left out for lack of a class or a position.
    notes : what the user should know of how they were read.
    single_group : after `split_labels`, the names of classes too small to split, which train only.
    """

    legend: Legend | None
    colours: dict[int, str] = field(default_factory=dict)
    urls: tuple[str, ...] = ()
    own_codes: bool = True
    from_map: bool = False
    skipped: int = 0
    notes: tuple[str, ...] = ()
    single_group: tuple[str, ...] = ()

    @property
    def has_polygons(self) -> bool:
        """Whether any label is a polygon or line."""
        return False

    @property
    def lacks_crs(self) -> bool:
        """Whether they have map coordinates, but do not say in which CRS."""
        return False

    @property
    def worker_urls(self) -> tuple[str, ...]:
        """The files that workers read. Vector files and tables are read once, in this process."""
        return ()

    @property
    def names(self) -> dict[int, str]:
        """The names of those classes that have one, by code."""
        entries = self.legend.name_of if self.legend else {}
        return {code: name for code, name in entries.items() if name != str(code)}

    def legend_for(self, codes: Iterable[int]) -> Legend:
        """The legend of some classes."""
        return self.legend.only(codes) if self.legend else Legend.of(codes, colours=self.colours)

    def styled(self, names: dict[int, str], colours: dict[int, str]) -> Labels:
        """The same labels with these colours, and these names for the classes that have none."""
        names = names | self.names
        colours = self.colours | colours
        codes = self._legend_codes(names)
        return replace(self, colours=colours, legend=Legend.of(codes, names, colours) if codes else None)

    def _legend_codes(self, names: dict[int, str]) -> Iterable[int]:
        return self.legend.codes if self.legend else ()

    def named_by(self, legend: Legend) -> Labels:
        """Labels that mix names and bare codes, with a map's names for those codes."""
        return self.styled(legend.without_unknown().name_of, {}) if self.names else self

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the places, classes and colours that were read, wherever their files keep them."""

    @abstractmethod
    def class_counts(self) -> dict[int, int]:
        """The number of shapes, spectra or label pixels of each class that occurs."""

    @abstractmethod
    def find(self, grid: Grid, quota: Quota) -> Pool:
        """The labelled pixels of a grid, each once. Its `found` also names the classes that have none."""

    @abstractmethod
    def among(self, grid: Grid, pixels: Pixels) -> Pixels:
        """Those of some pixels of a grid that these labels cover, with their class here."""

    @abstractmethod
    def lookup(self, grid: Grid) -> Lookup:
        """What gives the labels in any window of a grid."""

    @abstractmethod
    def overlay(self, label: str, array: xr.DataArray, visit: Visitor[Result]) -> Iterator[Result]:
        """Visit every part of an array that may hold data, once, with all the labels that lie there.

        A group has the same number in every part.
        """

    @abstractmethod
    def census(self, array: xr.DataArray) -> tuple[int, int]:
        """How many labels lie off an array's grid, and how many on tiles that `overlay` skips as empty."""

    @abstractmethod
    def extent(self, grid: Grid) -> str:
        """Where the labels lie, for a message that compares them with a grid."""

    def misplacement(self, grid: Grid) -> str:
        """Advice for labels of which none lies on a grid."""
        return "Check the labels' CRS (crs=) and the order of x and y."

    @abstractmethod
    def all_groups(self) -> Groups:
        """What a split must keep whole."""

    @abstractmethod
    def keeping(self, ids: np.ndarray) -> Labels:
        """Only some of `all_groups`, at least one."""
