"""Large arrays without fresh pages.

The system zeroes each new page on first touch, which costs about as much as decoding into it. A tile's
buffer therefore returns to a small pool once the last view of it is gone.
"""

import math
import threading
import weakref
from collections import deque

import numpy as np
from numpy.typing import DTypeLike

_SMALLEST = 1 << 17
_LARGEST = 1 << 28
_SPARES = 4
_ALIGN = 64
_local = threading.local()


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Like `numpy.empty`, but aligned to a cache line and made of recycled memory where some is free."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    pooled = _SMALLEST <= size <= _LARGEST
    spares: deque[np.ndarray] = _local.__dict__.setdefault("spares", deque(maxlen=_SPARES))
    owner = _take(spares, size + _ALIGN) if pooled else None
    if owner is None:
        owner = np.empty(size + _ALIGN, np.uint8)
    start = -owner.ctypes.data % _ALIGN
    # NumPy ends a view's chain of bases at a foreign buffer, so every view keeps `lease` alive.
    lease = np.frombuffer(owner.data, np.uint8, size, start)
    if pooled:
        weakref.finalize(lease, spares.append, owner)
    return lease.view(dtype).reshape(shape)


def _take(spares: deque[np.ndarray], size: int) -> np.ndarray | None:
    for _ in range(len(spares)):
        owner = spares.popleft()
        if size <= owner.size <= 2 * size:
            return owner
        spares.append(owner)
    return None
