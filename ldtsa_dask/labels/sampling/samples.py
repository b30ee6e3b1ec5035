"""A table of labelled spectra, and the account of how it came about."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...errors import listing
from ...scene.grid import Grid
from ...scene.legend import Legend


@dataclass(frozen=True)
class Summary:
    """What became of the labels. Classes go by name, in order of code.

    Attributes
    ----------
    found, used : labelled pixels on the scene, and those in the table, for each class.
    capped : classes that had more than `max_per_class` pixels to offer.
    lost : classes with no usable pixel, and why.
    off_scene : points, polygons or label pixels outside the scene.
    on_nodata : labelled pixels on nodata, among those that were read.
    unread : labelled pixels that the cap made it needless to read.
    in_conflict : pixels under two classes.
    skipped : rows or features without a class or a position.
    dropped_bands : bands left out, and why.
    single_group : classes that lie in one polygon, patch or cluster, so that none can be held out.
    """

    found: dict[str, int]
    used: dict[str, int]
    max_per_class: int | None
    capped: tuple[str, ...]
    lost: dict[str, str]
    off_scene: int
    on_nodata: int
    unread: int
    in_conflict: int
    skipped: int
    dropped_bands: dict[str, str]
    single_group: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Summary:
        fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}
        return cls(**fields)

    @property
    def notes(self) -> list[str]:
        """A sentence for each thing that the user should know."""
        bands = self.dropped_bands
        notes = [
            f"Dropped bands ({reason}): {listing(band for band in bands if bands[band] == reason)}."
            for reason in dict.fromkeys(bands.values())
        ]
        counts = {
            "off the scene": self.off_scene,
            "on nodata" + " (of those read)" * bool(self.unread): self.on_nodata,
            "under two classes": self.in_conflict,
            "without a class or position": self.skipped,
        }
        if any(counts.values()):
            notes.append(f"Labels dropped: {', '.join(f'{n:,} {why}' for why, n in counts.items() if n)}.")
        notes += [f"Class {name} is left out: it {why}." for name, why in self.lost.items()]
        if self.capped:
            notes.append(f"Capped at {self.max_per_class:,} random pixels: {listing(self.capped)}.")
        if self.single_group:
            notes.append(
                f"One polygon, patch or cluster only, so not testable: {listing(self.single_group)}."
            )
        return notes

    def __str__(self) -> str:
        table = pd.DataFrame({"labelled": self.found, "used": self.used})
        return "\n".join([table.to_string(), *self.notes])


class Origin(NamedTuple):
    """Where some rows of a table of samples come from.

    Attributes
    ----------
    index : those rows' positions in the table, rising.
    scene : the lazy scene on which their `rows` and `cols` count; None if their neighbours cannot be read.
    band_index : the positions of X's columns among that scene's bands.
    """

    index: np.ndarray
    scene: xr.DataArray | None
    band_index: np.ndarray


@dataclass(frozen=True, eq=False)
class Samples:
    """Labelled pixels of a scene, in (row, column) order.

    Attributes
    ----------
    X : ndarray of shape (n, usable bands)
        Physical values as float64, without NaN.
    y, rows, cols : ndarray of shape (n,)
        Class codes and pixel positions.
    groups : ndarray of shape (n,)
        The polygon, connected patch or cluster of points of each. Hold these out whole, for example with
        scikit-learn's `StratifiedGroupKFold`.
    legend : the classes in `y`.
    band_index : ndarray of shape (usable bands,)
        The positions of X's columns among the scene's bands.
    summary : what became of the labels; `take` leaves it as it is.
    grid : the scene's, on which `rows` and `cols` count.
    origins : where the rows come from; each row is in exactly one.
    on_scene : ndarray of shape (n,)
        Which rows are pixels of the scene itself, and not from another scene or a spectral library.
    urls : all the files behind the table.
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
    origins: tuple[Origin, ...]
    on_scene: np.ndarray
    urls: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        size = f"{len(self):,} pixels, {self.X.shape[1]} bands, {len(self.legend.codes)} classes"
        return f"<Samples: {size}>\n{self.summary}"

    def take(self, index: ArrayLike) -> Samples:
        """Some of the pixels, by position or by mask."""
        at = np.arange(len(self))[np.asarray(index)]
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
