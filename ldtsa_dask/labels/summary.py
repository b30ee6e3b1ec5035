"""The account of what became of the labels."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from ..errors import listing


@dataclass(frozen=True)
class Summary:
    """What became of the labels. Classes go by name, in order of code.

    Attributes
    ----------
    found, used : labelled pixels on the scene or spectra brought along, and those in the table, by class.
    capped : classes that had more than `max_per_class` pixels to offer.
    lost : classes with no usable pixel, and why.
    off_scene : points, polygons or label pixels outside the scene.
    on_nodata : labelled pixels on nodata, among those that were read.
    on_fill : those of `on_nodata` that lie on a fill that the scene does not declare.
    unread : labelled pixels that the cap made it needless to read.
    in_conflict : pixels under two classes.
    skipped : rows or features without a class or a position.
    dropped_bands : bands left out, and why.
    single_group : classes that lie in one polygon, region or cluster, so that none can be held out.
    remarks : how labels were understood, and spectra from elsewhere converted.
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
    # Model files of format 1 lack the fields from here on.
    on_fill: int = 0
    remarks: tuple[str, ...] = ()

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
        notes = list(self.remarks)
        for reason in dict.fromkeys(self.dropped_bands.values()):
            bands = [band for band, why in self.dropped_bands.items() if why == reason]
            notes.append(f"Dropped bands ({reason}): {listing(bands)}.")
        partly = " (of those read)" if self.unread else ""
        counts = {
            "off the scene": self.off_scene,
            f"on nodata{partly}": self.on_nodata - self.on_fill,
            f"on an undeclared fill{partly}": self.on_fill,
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
                f"One polygon, region or cluster only, so not testable: {listing(self.single_group)}."
            )
        return notes

    def __str__(self) -> str:
        table = pd.DataFrame({"labelled": self.found, "used": self.used})
        return "\n".join([table.to_string(), *self.notes])
