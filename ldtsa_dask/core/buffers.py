"""Large arrays without fresh pages.

The system zeroes each new page on first touch, which costs about as much as decoding into it. A tile's
buffer therefore returns to its thread's pool once the last view of it is gone. Pools last a few seconds, so
an idle process holds nothing.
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
_POOL_SECONDS = 5
_pools: dict[int, deque[np.ndarray]] = {}


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Like `numpy.empty`, but aligned to a cache line and made of recycled memory where some is free."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spares = _pool() if _SMALLEST <= size <= _LARGEST else deque()
    owner = _take(spares, size + _ALIGN)
    if owner is None:
        owner = np.empty(size + _ALIGN, np.uint8)
    start = -owner.ctypes.data % _ALIGN
    # NumPy ends a view's chain of bases at a foreign buffer, so every view keeps `lease` alive.
    lease = np.frombuffer(owner.data, np.uint8, size, start)
    weakref.finalize(lease, _give_back, weakref.ref(spares), owner)
    return lease.view(dtype).reshape(shape)


def _pool() -> deque[np.ndarray]:
    thread = threading.get_ident()
    if (spares := _pools.get(thread)) is None:
        spares = _pools[thread] = deque(maxlen=_SPARES)
        timer = threading.Timer(_POOL_SECONDS, _pools.pop, (thread, None))
        timer.daemon = True
        timer.start()
    return spares


def _give_back(pool: weakref.ref[deque[np.ndarray]], owner: np.ndarray) -> None:
    if (spares := pool()) is not None:
        spares.append(owner)


def _take(spares: deque[np.ndarray], size: int) -> np.ndarray | None:
    for _ in range(len(spares)):
        owner = spares.popleft()
        if size <= owner.size <= 2 * size:
            return owner
        spares.append(owner)
    return None
