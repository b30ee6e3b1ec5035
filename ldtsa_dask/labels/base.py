"""What every kind of labels can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import xarray as xr

from ..scene.grid import Grid, Window
from ..scene.legend import Legend
from .pixels import Pixels, Pool, Quota

Result = TypeVar("Result")
#: Takes a (depth, y, x) block, its window, the labels in it and the number of pixels under two classes.
Visitor = Callable[[np.ndarray, Window, Pixels, int], Result]


class Groups(NamedTuple):
    """The polygons, patches or clusters of points, in order of `ids`, with each one's class and size."""

    ids: np.ndarray
    codes: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Labels(ABC):
    """Places of known class, not yet tied to any scene. `open_labels` makes them.

    Attributes
    ----------
    legend : the classes' names and colours; None for a raster that has none.
    urls : the files that they come from.
    own_codes : False where the labels hold only names, so that their codes mean nothing elsewhere.
    skipped : rows or features left out for lack of a class or a position.
    single_group : after `split_labels`, the names of classes too small to split, which train only.
    """

    legend: Legend | None
    urls: tuple[str, ...] = ()
    own_codes: bool = True
    skipped: int = 0
    single_group: tuple[str, ...] = ()

    @property
    def has_polygons(self) -> bool:
        """Whether any label is a polygon or line."""
        return False

    def legend_for(self, codes: Iterable[int]) -> Legend:
        """The legend of some classes."""
        return self.legend.only(codes) if self.legend else Legend.of(codes)

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the places, classes and colours that were read, wherever their files keep them."""

    @abstractmethod
    def find(self, grid: Grid, quota: Quota) -> Pool:
        """The labelled pixels of a grid, each once. Its `found` also names the classes that have none."""

    @abstractmethod
    def overlay(self, label: str, array: xr.DataArray, visit: Visitor[Result]) -> Iterator[Result]:
        """Visit every part of an array that may hold data, once, with all the labels that lie there."""

    @abstractmethod
    def census(self, array: xr.DataArray) -> tuple[int, int]:
        """How many labels lie off an array's grid, and how many on tiles that `overlay` skips as empty."""

    @abstractmethod
    def extent(self, grid: Grid) -> str:
        """Where the labels lie, for a message that compares them with a grid."""

    @abstractmethod
    def divide(self, choose: Callable[[Groups], np.ndarray]) -> tuple[Labels, Labels]:
        """The groups that `choose` leaves False, and those that it marks True."""
