"""Read the spectra of labelled pixels."""

from __future__ import annotations

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from ...errors import LdtsaError, listing
from ...io.scenes import open_scene
from ...kernels.regions import members, rank
from ...model.health import require_no_fill
from ...parallel.gather import gather, values_at
from ...parallel.lazy import urls_of
from ...scene.arrays import bands_of, grid_of
from ...scene.bands import Bands
from ...scene.grid import Grid
from .. import Labels, open_labels
from ..pixels import Pixels, Pool, Quota, tally
from ..placement import describe_extent
from .samples import Origin, Samples, Summary

MAX_PER_CLASS = 2000
#: Up to this many labelled pixels are all read, so that the count of those on nodata is complete.
_READ_ALL = 100_000
#: The most pixels that are checked for nodata at a time, when a class is short of its cap.
_PAGE = 2_000_000
#: A band that is nodata at this share of the labelled pixels with data would blank the map.
_DEAD = 0.9


def sample(
    scene: Any,
    labels: Any,
    *,
    max_per_class: int | None = MAX_PER_CLASS,
    random_state: int | None = 0,
) -> Samples:
    """The spectra of a scene's labelled pixels, reading only the chunks that hold labels.

    Bad and dead bands are dropped first, then pixels that are nodata in any other band.

    Parameters
    ----------
    scene : DataArray of shape (band, y, x)
    labels : Labels, or anything that `open_labels` takes
    max_per_class : int or None
        A larger class is cut to this many random valid pixels, the same ones under any chunking.
    random_state : int or None

    Returns
    -------
    Samples
        With `X`, `y`, `groups`, and a `summary` of what was dropped.
    """
    cap = max_per_class
    if cap is not None and (not isinstance(cap, Integral) or cap < 1):
        raise LdtsaError(f"max_per_class must be a whole number from 1, or None for no cap, not {cap!r}.")
    scene, labels = open_scene(scene), open_labels(labels)
    grid, bands = grid_of(scene), bands_of(scene)
    if not bands.good.any():
        raise LdtsaError("Every band of the scene is flagged as bad. Check its bad band list.")
    quota = Quota(None if cap is None else cap + cap // 4, seed_of(random_state), _READ_ALL)
    pool = labels.find(grid, quota)
    _check_found(pool, labels, grid)
    draw = _Draw(scene, bands, quota.seed, cap)
    page = pool.pixels()
    draw.first(page)
    # A class that lies mostly on nodata goes on through its pixels, in the same order, until it is full.
    while quota.most and (after := draw.short_of(page, quota.most, pool)):
        quota = Quota(max(cap or 1, min(16 * quota.most, _PAGE // len(after))), quota.seed, after=after)
        page = labels.find(grid, quota).pixels()
        draw.more(page)
    return _table(draw, pool, labels)


def seed_of(random_state: int | None) -> int:
    if random_state is None:
        return int(np.random.default_rng().integers(2**32))
    if not isinstance(random_state, Integral) or random_state < 0:
        raise LdtsaError(f"random_state must be a whole number from 0, or None, not {random_state!r}.")
    return int(random_state)


def no_overlap(labels: Labels, grid: Grid, what: str) -> LdtsaError:
    return LdtsaError(
        f"No label lies on the {what}. The labels span {labels.extent(grid)}; the {what} spans "
        f"{describe_extent(grid.bounds, grid.crs)}. Check the labels' CRS (crs=) and the order of x and y."
    )


def require_overlap(labels: Labels, grid: Grid) -> None:
    """Refuse labels of which none lies on a grid, without reading the scene."""
    if not labels.find(grid, Quota(1, 0)).found.total():
        raise no_overlap(labels, grid, "scene")


def _check_found(pool: Pool, labels: Labels, grid: Grid) -> None:
    counts = [n for n in pool.found.values() if n]
    if not counts and pool.conflicts:
        raise LdtsaError(
            f"All {pool.conflicts:,} labelled pixels lie under two classes. Remove the overlaps."
        )
    if not counts and not pool.found and labels.extent(grid) == describe_extent(grid.bounds, grid.crs):
        raise LdtsaError("The label raster holds no labels: every pixel is 0 or nodata.")
    if not counts:
        raise no_overlap(labels, grid, "scene")
    if len(counts) > 20 and counts.count(1) > 0.8 * len(counts):
        raise LdtsaError(
            f"The labels have {len(counts):,} different values in {sum(counts):,} pixels, which look like "
            "IDs or measurements, not classes. Choose the column or layer that holds the classes."
        )


class _Draw:
    """The valid pixels drawn so far, at most `cap` a class, with their stored values."""

    def __init__(self, scene: xr.DataArray, bands: Bands, seed: int, cap: int | None) -> None:
        self.scene, self.bands, self.seed, self.cap = scene, bands, seed, cap
        self.pixels, self.stored = Pixels.stacked([]), np.empty((0, len(bands)), scene.dtype)
        self.dropped: dict[int, str] | None = None
        self.read: dict[int, int] = {}
        self.on_nodata: dict[int, int] = {}

    @property
    def usable(self) -> np.ndarray:
        return np.array([n for n in range(len(self.bands)) if n not in (self.dropped or ())], int)

    def first(self, page: Pixels) -> None:
        """Read pixels whole, and learn from them which bands are usable."""
        stored = values_at(self.scene, page.rows, page.cols)
        self.dropped = _dropped_bands(self.bands, stored.T)
        at = self._accept(page, _valid(self.bands, self.usable, stored.T))
        self.pixels, self.stored = page.take(at), stored[at]

    def more(self, page: Pixels) -> None:
        """Read further pixels, fetching the spectra of only those that are needed."""
        if not page.size:
            return
        if self.dropped is None:
            (has_data,) = gather(self.scene, page.rows, page.cols, partial(_has_data_at, self.bands))
            if has_data.any():
                some = page.take(np.flatnonzero(has_data))
                some = some.take(np.argsort(rank(some.rows, some.cols, self.seed))[:_READ_ALL])
                self.dropped = _dropped_bands(self.bands, values_at(self.scene, some.rows, some.cols).T)
        if self.dropped is None:
            valid = np.zeros(page.size, bool)
        else:
            (valid,) = gather(self.scene, page.rows, page.cols, partial(_valid_at, self.bands, self.usable))
        new = page.take(self._accept(page, valid))
        if new.size:
            self.pixels = Pixels.stacked([self.pixels, new])
            self.stored = np.concatenate([self.stored, values_at(self.scene, new.rows, new.cols)])

    def _accept(self, page: Pixels, valid: np.ndarray) -> np.ndarray:
        """Count a page, and give the positions of its valid pixels for which there is room."""
        ranks, have, taken = rank(page.rows, page.cols, self.seed), tally(self.pixels.codes), []
        for code, at in members(page.codes).items():
            good = at[valid[at]]
            self.read[code] = self.read.get(code, 0) + len(at)
            self.on_nodata[code] = self.on_nodata.get(code, 0) + len(at) - len(good)
            room = None if self.cap is None else self.cap - have.get(code, 0)
            taken.append(good[np.argsort(ranks[good])[:room]])
        return np.concatenate(taken)

    def short_of(self, page: Pixels, most: int, pool: Pool) -> dict[int, int]:
        """The classes that have room and unread pixels, with the last rank that was read of each."""
        have = tally(self.pixels.codes)
        return {
            code: int(rank(page.rows[at], page.cols[at], self.seed).max())
            for code, at in members(page.codes).items()
            if have.get(code, 0) < (self.cap or 0) and len(at) == most and self.read[code] < pool.found[code]
        }


def _valid(bands: Bands, usable: np.ndarray, stored: np.ndarray) -> np.ndarray:
    return ~bands.take(usable).missing(stored[usable]).any(axis=0) & _has_data(bands, stored)


def _has_data(bands: Bands, stored: np.ndarray) -> np.ndarray:
    return ~bands.filled(stored)[bands.good].all(axis=0)


def _valid_at(
    bands: Bands, usable: np.ndarray, block: np.ndarray, rows: np.ndarray, cols: np.ndarray
) -> tuple[np.ndarray]:
    return (_valid(bands, usable, block[:, rows, cols]),)


def _has_data_at(bands: Bands, block: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray]:
    return (_has_data(bands, block[:, rows, cols]),)


def _dropped_bands(bands: Bands, stored: np.ndarray) -> dict[int, str] | None:
    """The bands to leave out and why, judged from (band, pixel) values; None if none of these has data."""
    stored = stored[:, _has_data(bands, stored)]
    if not stored.size:
        return None
    everywhere = bands.filled(stored).all(axis=1)
    mostly = bands.take(bands.good.nonzero()[0]).missing(stored[bands.good]).mean(axis=1) >= _DEAD
    reasons = dict.fromkeys(np.flatnonzero(bands.good)[mostly & ~mostly.all()], "nodata at nearly all labels")
    reasons |= dict.fromkeys(np.flatnonzero(everywhere), "nodata at every label")
    reasons |= dict.fromkeys(np.flatnonzero(~bands.good), "flagged bad")
    return {int(band): reasons[band] for band in sorted(reasons)}


def _table(draw: _Draw, pool: Pool, labels: Labels) -> Samples:
    order = np.lexsort((draw.pixels.cols, draw.pixels.rows))
    pixels, used = draw.pixels.take(order), tally(draw.pixels.codes)
    legend = labels.legend_for(pool.found)
    name = _distinct(legend.name_of)
    lost = {
        name[code]: "lies wholly on nodata" if pool.found[code] else "has no pixel of its own on the scene"
        for code in legend.codes
        if code not in used
    }
    if not used:
        raise LdtsaError(
            f"All {pool.found.total():,} labelled pixels lie on nodata. Check the labels' position and the "
            "scene's nodata value."
        )
    if len(used) < 2:
        others = listing((f"{lost_name} {why}" for lost_name, why in lost.items()), 4)
        raise LdtsaError(
            f"Only class {name[int(pixels.codes[0])]} has usable pixels{f' ({others})' * bool(lost)}, and at "
            "least two classes are needed. Label another; in a raster, 0 is unlabelled unless another nodata "
            "value is declared."
        )
    # Numbered in order of appearance, so that the order of features in a file makes no difference.
    _, first, group = np.unique(pixels.groups, return_index=True, return_inverse=True)
    groups_of = tally(pixels.codes[first])
    summary = Summary(
        found={name[code]: pool.found[code] for code in legend.codes},
        used={name[code]: used.get(code, 0) for code in legend.codes},
        max_per_class=None if draw.cap is None else int(draw.cap),
        capped=tuple(
            name[c] for c, n in used.items() if n == draw.cap and pool.found[c] - draw.on_nodata[c] > n
        ),
        lost=lost,
        off_scene=pool.off_scene,
        on_nodata=sum(draw.on_nodata.values()),
        unread=pool.found.total() - sum(draw.read.values()),
        in_conflict=pool.conflicts,
        skipped=labels.skipped,
        dropped_bands={draw.bands.describe(band): why for band, why in (draw.dropped or {}).items()},
        single_group=tuple(name[code] for code, n in groups_of.items() if n == 1),
    )
    usable = draw.usable
    stored = draw.stored[np.ix_(order, usable)]
    require_no_fill(stored, "labelled pixels")
    return Samples(
        X=np.ascontiguousarray(draw.bands.take(usable).physical(stored.T).T),
        y=pixels.codes,
        rows=pixels.rows,
        cols=pixels.cols,
        groups=np.argsort(np.argsort(first))[group],
        legend=legend.only(used),
        band_index=usable,
        summary=summary,
        grid=grid_of(draw.scene),
        origins=(Origin(np.arange(pixels.size), draw.scene, usable),),
        on_scene=np.ones(pixels.size, bool),
        urls=tuple(dict.fromkeys((*urls_of(draw.scene), *labels.urls))),
    )


def _distinct(names: dict[int, str]) -> dict[int, str]:
    """Names that tell classes apart, even where a file gives two codes one name."""
    every = list(names.values())
    return {code: name if every.count(name) == 1 else f"{name} ({code})" for code, name in names.items()}
