"""A table of labelled spectra."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..scene.bands import Bands
from ..scene.grid import Grid
from ..scene.legend import Legend
from .summary import Summary


class Origin(NamedTuple):
    """Where some rows of a table of samples come from.

    Attributes
    ----------
    index : those rows' positions in the table, rising.
    scene : the lazy scene on which their `rows` and `cols` count; None if their neighbours cannot be read.
    band_index : the positions of X's columns among that scene's bands.
    """

    index: np.ndarray  # type: ignore[assignment]
    scene: xr.DataArray | None
    band_index: np.ndarray


@dataclass(frozen=True, eq=False)
class Samples:
    """Labelled pixels of a scene, in (row, column) order, and after them any spectra from elsewhere.

    Attributes
    ----------
    X : ndarray of shape (n, usable bands)
        Physical values as float64, without NaN.
    y, rows, cols : ndarray of shape (n,)
        Class codes and pixel positions, on each row's own scene; -1 for a library's spectra.
    groups : ndarray of shape (n,)
        The polygon, connected region or cluster of points of each. Hold these out whole, for example with
        scikit-learn's `StratifiedGroupKFold`.
    legend : the classes in `y`.
    band_index : ndarray of shape (usable bands,)
        The positions of X's columns among the scene's bands.
    summary : what became of the labels; `take` leaves it as it is.
    grid, bands : the scene's.
    origins : where the rows come from; each row is in exactly one.
    on_scene : ndarray of shape (n,)
        Which rows are pixels of the scene itself, and not from another scene or a spectral library.
    urls : all the files behind the table.
    own_codes, colours : as in the labels, for when the table is joined with others.
    """

    X: np.ndarray
    y: np.ndarray
    rows: np.ndarray
    cols: np.ndarray
    groups: np.ndarray
    legend: Legend
    band_index: np.ndarray
    summary: Summary
    grid: Grid
    bands: Bands
    origins: tuple[Origin, ...]
    on_scene: np.ndarray
    urls: tuple[str, ...]
    own_codes: bool = True
    colours: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        size = f"{len(self):,} pixels, {self.X.shape[1]} bands, {len(self.legend.codes)} classes"
        return f"<Samples: {size}>\n{self.summary}"

    def take(self, index: ArrayLike) -> Samples:
        """Some of the pixels, by position or by mask."""
        at = np.arange(len(self))[np.asarray(index) if np.size(index) else []]
        columns = {name: getattr(self, name)[at] for name in ("X", "y", "rows", "cols", "groups", "on_scene")}
        origins = [
            origin._replace(index=np.flatnonzero(np.isin(at, origin.index))) for origin in self.origins
        ]
        return replace(
            self,
            legend=self.legend.only(np.unique(columns["y"])),
            origins=tuple(origin for origin in origins if len(origin.index)),
            **columns,
        )

    def to_frame(self) -> pd.DataFrame:
        """Columns row, col, group, code and class, then `band_N` for the scene's Nth band, from 1."""
        names = pd.Series(self.y).map(self.legend.name_of)
        about = {"row": self.rows, "col": self.cols, "group": self.groups, "code": self.y, "class": names}
        spectra = pd.DataFrame(self.X, columns=[f"band_{n + 1}" for n in self.band_index])
        return pd.concat([pd.DataFrame(about), spectra], axis=1)
