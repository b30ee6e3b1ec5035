"""The compiled count of each pixel's valid bands, by which overlaps and dates are chosen."""

import numpy as np

from .compiling import compiled

#: Pixels whose running values stay in cache.
_STRIP = 2048


@compiled
def count_valid(
    stored: np.ndarray, bands: np.ndarray, fills: np.ndarray, fill_like: np.ndarray, counts: np.ndarray
) -> None:
    """Count in `counts` the `bands` of (band, pixel) values that are finite and not their entry of `fills`.

    A pixel whose valid bands all hold one of `fill_like` gets 0. Values are compared as float32.
    """
    lowest = np.empty(_STRIP, np.float32)
    highest = np.empty(_STRIP, np.float32)
    infinity = np.float32(np.inf)
    for start in range(0, stored.shape[1], _STRIP):
        count = counts[start : start + _STRIP]
        count[:] = 0
        lowest[:] = infinity
        highest[:] = -infinity
        for band in bands:
            values = stored[band, start : start + _STRIP]
            fill = fills[band]
            for n in range(len(values)):
                value = np.float32(values[n])
                valid = (value != fill) & (abs(value) < infinity)
                count[n] += 1 if valid else 0
                lowest[n] = min(lowest[n], value if valid else infinity)
                highest[n] = max(highest[n], value if valid else -infinity)
        for candidate in fill_like:
            for n in range(len(count)):
                uniform = (lowest[n] == candidate) & (highest[n] == candidate)
                count[n] = 0 if uniform else count[n]
