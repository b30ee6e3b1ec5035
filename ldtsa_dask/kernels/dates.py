"""Compiled passes along time: the median of each pixel's clear values, and the filling of gaps.

Both work on strips of pixels without a branch, so that the compiler turns their loops into vector code.
"""

from functools import lru_cache

import numpy as np

from .compiling import compiled

#: Pixels of which all dates stay in cache.
_STRIP = 256


@lru_cache(64)
def sorting_network(count: int) -> np.ndarray:
    """Batcher's merge exchange: (n, 2) positions which, each put in order in turn, sort `count` values.

    >>> sorting_network(3).tolist()
    [[0, 2], [0, 1], [1, 2]]
    """
    pairs = []
    top = 1 << max((count - 1).bit_length() - 1, 0)
    bit = top
    while bit:
        span = top
        wanted = 0
        distance = bit
        while True:
            pairs += [(low, low + distance) for low in range(count - distance) if low & bit == wanted]
            if span == bit:
                break
            distance = span - bit
            span //= 2
            wanted = bit
        bit //= 2
    return np.array(pairs, np.int32).reshape(-1, 2)


@compiled
def median(
    cube: np.ndarray,
    clear: np.ndarray,
    fills: np.ndarray,
    scales: np.ndarray,
    offsets: np.ndarray,
    network: np.ndarray,
    out: np.ndarray,
) -> None:
    """Put in (band, pixel) `out` the median physical value over the dates, or NaN where none is valid.

    `cube` is (date, band, pixel) stored values, `clear` is (date, pixel) and 0 for a pixel to leave out, and
    `fills`, `scales` and `offsets` are (date, band) float32.
    """
    dates, bands, pixels = cube.shape
    ordered = np.empty((dates, _STRIP), np.float32)
    counts = np.empty(_STRIP, np.int32)
    # A value that is left out counts as infinite, so it sorts to the end.
    infinity = np.float32(np.inf)
    for start in range(0, pixels, _STRIP):
        size = min(_STRIP, pixels - start)
        for band in range(bands):
            counts[:] = 0
            for date in range(dates):
                stored = cube[date, band, start : start + size]
                seen = clear[date, start : start + size]
                row = ordered[date]
                fill = fills[date, band]
                scale = scales[date, band]
                offset = offsets[date, band]
                for n in range(size):
                    value = np.float32(stored[n])
                    valid = (seen[n] != 0) & (value != fill) & (abs(value) < infinity)
                    row[n] = value * scale + offset if valid else infinity
                    counts[n] += 1 if valid else 0
            _sort(ordered, size, network)
            result = out[band, start : start + size]
            for n in range(size):
                count = counts[n]
                middle = (ordered[max(count - 1, 0) >> 1, n] + ordered[count >> 1, n]) * np.float32(0.5)
                result[n] = middle if count else np.float32(np.nan)


@compiled
def _sort(rows: np.ndarray, size: int, network: np.ndarray) -> None:
    """Sort each of the first `size` columns."""
    for pair in range(len(network)):
        low = rows[network[pair, 0]]
        high = rows[network[pair, 1]]
        for n in range(size):
            first = low[n]
            second = high[n]
            low[n] = first if first < second else second
            high[n] = second if first < second else first


@compiled
def fill_gaps(values: np.ndarray, days: np.ndarray) -> None:
    """Replace NaN in (step, feature) float32 values along the steps, which lie at `days`.

    A gap between two values is filled linearly, and one at either end with the nearest value.
    """
    steps, features = values.shape
    before = np.empty((steps + 1, _STRIP), np.float32)
    before_days = np.zeros((steps + 1, _STRIP), np.float32)
    after = np.empty(_STRIP, np.float32)
    after_days = np.zeros(_STRIP, np.float32)
    before[0] = np.nan
    for start in range(0, features, _STRIP):
        size = min(_STRIP, features - start)
        for step in range(steps):
            row = values[step, start : start + size]
            _carry(row, days[step], before[step], before_days[step], before[step + 1], before_days[step + 1])
        after[:] = np.nan
        for step in range(steps - 1, -1, -1):
            row = values[step, start : start + size]
            day = days[step]
            earlier = before[step]
            earlier_days = before_days[step]
            for n in range(size):
                own = row[n]
                last = earlier[n]
                following = after[n]
                share = (day - earlier_days[n]) / (after_days[n] - earlier_days[n])
                filled = last + share * (following - last)
                filled = following if np.isnan(last) else filled
                filled = last if np.isnan(following) else filled
                gap = np.isnan(own)
                row[n] = filled if gap else own
                after[n] = following if gap else own
                after_days[n] = after_days[n] if gap else day


@compiled
def _carry(
    row: np.ndarray,
    day: float,
    last: np.ndarray,
    last_days: np.ndarray,
    latest: np.ndarray,
    latest_days: np.ndarray,
) -> None:
    """Note the latest value of each feature up to this step, and its day."""
    for n in range(len(row)):
        own = row[n]
        earlier = last[n]
        earlier_day = last_days[n]
        gap = np.isnan(own)
        latest[n] = earlier if gap else own
        latest_days[n] = earlier_day if gap else day
