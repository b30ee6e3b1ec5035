"""Read the spectra of a scene's labelled pixels, up to a cap for each class."""

from __future__ import annotations

from collections import Counter
from functools import partial

import numpy as np
import xarray as xr

from ...errors import LdtsaError
from ...kernels.regions import members
from ...parallel.gather import gather, values_at
from ...scene.arrays import grid_of
from ...scene.bands import Bands
from ...scene.grid import Grid
from ..base import Labels, NotPlaced
from ..pixels import Pixels, Pool, Quota, tally
from ..placing.positions import describe_extent

#: Up to this many labelled pixels are all read, so that the count of those on nodata is complete.
_READ_ALL = 100_000
#: The most pixels that are checked for nodata at a time, when a class is short of its cap.
_PAGE = 2_000_000
#: A band that is nodata at this share of the labelled pixels with data would blank the map.
_DEAD = 0.9
#: No surface is this low and the same in every band.
_FAR_BELOW = -9999


class Draw:
    """The valid labelled pixels of a scene, at most `cap` a class, with their stored values.

    Attributes
    ----------
    pool : the counts of all labelled pixels.
    order : each pixel's place in the order of drawing.
    dropped : why each band is left out; None until a pixel with data has been seen.
    read, on_nodata : pixels of each class.
    """

    def __init__(self, scene: xr.DataArray, bands: Bands, labels: Labels, seed: int, cap: int | None) -> None:
        self.scene = scene
        self.bands = bands
        self.labels = labels
        self.cap = cap
        # A quarter more than the cap, so that a little nodata needs no second round.
        self.pool = labels.find(
            grid_of(scene), Quota(None if cap is None else cap + cap // 4, seed, _READ_ALL)
        )
        self.pixels = Pixels.stacked([])
        self.order = np.empty(0)
        self.stored = np.empty((0, len(bands)), scene.dtype)
        self.dropped: dict[int, str] | None = None
        self.read: Counter[int] = Counter()
        self.on_nodata: Counter[int] = Counter()
        self.on_fill = 0

    @property
    def usable(self) -> np.ndarray:
        return np.array([n for n in range(len(self.bands)) if n not in (self.dropped or ())], int)

    def run(self) -> None:
        pool = self.pool
        self._first(*pool.kept())
        # A class that lies mostly on nodata goes on through its pixels, in the same order, until it is full.
        while after := self._short_classes(pool):
            assert self.cap is not None and pool.quota.most is not None
            most = max(self.cap, min(16 * pool.quota.most, _PAGE // len(after)))
            pool = self.labels.find(grid_of(self.scene), Quota(most, pool.quota.seed, after=after))
            self._more(*pool.kept())

    def _short_classes(self, pool: Pool) -> dict[int, float]:
        """The classes that have room and unread pixels, with the place in the order that each was read to."""
        have = tally(self.pixels.codes)
        return {code: place for code, place in pool.cut.items() if have.get(code, 0) < (self.cap or 0)}

    def _first(self, page: Pixels, order: np.ndarray) -> None:
        """Read pixels whole, and learn from them which bands are usable."""
        if not page.size:
            return
        stored = values_at(self.scene, page.rows, page.cols)
        self.dropped = dropped_bands(self.bands, stored.T)
        at = self._accept(page, order, *_judged(self.bands, self.usable, stored.T))
        self.pixels = page.take(at)
        self.order = order[at]
        self.stored = stored[at]

    def _more(self, page: Pixels, order: np.ndarray) -> None:
        """Read further pixels, fetching the spectra of only those that are needed."""
        if not page.size:
            return
        if self.dropped is None:
            (has_data,) = gather(self.scene, page.rows, page.cols, partial(_has_data_at, self.bands))
            with_data = np.flatnonzero(has_data)
            if len(with_data):
                some = page.take(with_data[np.argsort(order[with_data])[:_READ_ALL]])
                self.dropped = dropped_bands(self.bands, values_at(self.scene, some.rows, some.cols).T)
        verdicts = gather(self.scene, page.rows, page.cols, partial(_judged_at, self.bands, self.usable))
        at = self._accept(page, order, *verdicts)
        if len(at):
            self.pixels = Pixels.stacked([self.pixels, page.take(at)])
            self.order = np.concatenate([self.order, order[at]])
            self.stored = np.concatenate([self.stored, values_at(self.scene, page.rows[at], page.cols[at])])

    def _accept(self, page: Pixels, order: np.ndarray, valid: np.ndarray, on_fill: np.ndarray) -> np.ndarray:
        """Count a page, and give the positions of its valid pixels for which there is room."""
        self.read.update(tally(page.codes))
        self.on_nodata.update(tally(page.codes[~valid]))
        self.on_fill += int(np.count_nonzero(on_fill))
        have = tally(self.pixels.codes)
        taken = []
        for code, at in members(page.codes).items():
            good = at[valid[at]]
            room = None if self.cap is None else self.cap - have.get(code, 0)
            taken.append(good[np.argsort(order[good])[:room]])
        return np.concatenate(taken)


def _on_fill(bands: Bands, stored: np.ndarray) -> np.ndarray:
    good = np.flatnonzero(bands.good)
    bands = bands.take(good)
    stored = stored[good]
    # A fill that is not one of the usual ones would wreck the fit all the same.
    far_below = (stored[0] <= np.float64(_FAR_BELOW)) & (stored == stored[0]).all(axis=0)
    odd_fill = far_below & ~bands.filled(stored).all(axis=0) & (len(good) > 1)
    return bands.undeclared_fill(stored) | odd_fill


def _has_data(bands: Bands, stored: np.ndarray) -> np.ndarray:
    return ~bands.filled(stored)[bands.good].all(axis=0) & ~_on_fill(bands, stored)


def _judged(bands: Bands, usable: np.ndarray, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of some (band, pixel) values are valid pixels, and which are an undeclared fill."""
    in_use = bands.take(usable)
    valid = ~in_use.missing(stored[usable]).any(axis=0) & _has_data(bands, stored)
    return valid, _on_fill(bands, stored) | in_use.undeclared_fill(stored[usable])


def valid_pixels(bands: Bands, usable: np.ndarray, stored: np.ndarray) -> np.ndarray:
    return _judged(bands, usable, stored)[0]


def _judged_at(
    bands: Bands, usable: np.ndarray, block: np.ndarray, rows: np.ndarray, cols: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return _judged(bands, usable, block[:, rows, cols])


def _has_data_at(bands: Bands, block: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray]:
    return (_has_data(bands, block[:, rows, cols]),)


def dropped_bands(bands: Bands, stored: np.ndarray) -> dict[int, str] | None:
    """The bands to leave out and why, judged from (band, pixel) values; None if none of these has data."""
    stored = stored[:, _has_data(bands, stored)]
    if not stored.size:
        return None
    good = np.flatnonzero(bands.good)
    everywhere = bands.filled(stored).all(axis=1)
    mostly = bands.take(good).missing(stored[good]).mean(axis=1) >= _DEAD
    reasons = dict.fromkeys(good[mostly & ~mostly.all()], "nodata at nearly all labels")
    reasons |= dict.fromkeys(np.flatnonzero(everywhere), "nodata at every label")
    reasons |= dict.fromkeys(np.flatnonzero(~bands.good), "flagged bad")
    return {int(band): reasons[band] for band in sorted(reasons)}


def no_overlap(labels: Labels, grid: Grid, what: str) -> LdtsaError:
    return NotPlaced(
        f"No label lies on the {what}. The labels span {labels.extent(grid)}; the {what} spans "
        f"{describe_extent(grid.bounds, grid.crs)}. {labels.misplacement(grid)}"
    )


def require_overlap(labels: Labels, grid: Grid) -> None:
    """Refuse labels of which none lies on a grid, without reading the scene."""
    if not labels.find(grid, Quota(1, 0)).found.total():
        raise no_overlap(labels, grid, "scene")
