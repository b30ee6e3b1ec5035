"""Arrays that start on a cache line, so that no vector of a kernel straddles two."""

import math

import numpy as np
from numpy.typing import DTypeLike

_ALIGN = 64


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Like `numpy.empty`, but aligned."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _ALIGN, np.uint8)
    start = -memory.ctypes.data % _ALIGN
    return memory[start : start + size].view(dtype).reshape(shape)
