"""Large arrays without fresh pages.

The system zeroes each new page on first touch, which costs about as much as decoding into it. A tile's
buffer therefore returns to a pool once the last view of it is gone. An idle process empties the pool.
"""

import math
import threading
import time
import weakref
from collections import deque

import numpy as np
from numpy.typing import DTypeLike

_SMALLEST = 1 << 17
#: Spare bytes that are kept for each thread that uses the pool.
_SPARE_BYTES = 320 << 20
_IDLE_SECONDS = 3
_ALIGN = 64


class _Pool:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        # A finaliser can run in the middle of any code, so it only appends here and takes no lock.
        self.returned: deque[np.ndarray] = deque()
        self.spares: list[np.ndarray] = []
        self.last_use: dict[int, float] = {}

    def take(self, size: int) -> np.ndarray:
        with self.lock:
            if not self.last_use:
                threading.Thread(target=self._empty_when_idle, daemon=True).start()
            self.last_use[threading.get_ident()] = time.monotonic()
            self.spares += (self.returned.popleft() for _ in range(len(self.returned)))
            fitting = [
                (owner.size, -n) for n, owner in enumerate(self.spares) if size <= owner.size <= 2 * size
            ]
            found = self.spares.pop(-min(fitting)[1]) if fitting else None
            while sum(owner.size for owner in self.spares) > _SPARE_BYTES * len(self.last_use):
                del self.spares[0]
        return np.empty(size, np.uint8) if found is None else found

    def give_back(self, owner: np.ndarray) -> None:
        if self.last_use:
            self.returned.append(owner)

    def _empty_when_idle(self) -> None:
        while True:
            time.sleep(_IDLE_SECONDS)
            with self.lock:
                recent = time.monotonic() - _IDLE_SECONDS
                self.last_use = {thread: when for thread, when in self.last_use.items() if when > recent}
                if not self.last_use:
                    self.returned.clear()
                    self.spares.clear()
                    return


_pool = _Pool()


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Like `numpy.empty`, but aligned to a cache line and made of recycled memory where some is free."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    owner = _pool.take(size + _ALIGN) if size >= _SMALLEST else np.empty(size + _ALIGN, np.uint8)
    # NumPy ends a view's chain of bases at a foreign buffer, so every view keeps `lease` alive.
    lease = np.frombuffer(owner.data, np.uint8, size, -owner.ctypes.data % _ALIGN)
    if size >= _SMALLEST:
        weakref.finalize(lease, _pool.give_back, owner)
    return lease.view(dtype).reshape(shape)
