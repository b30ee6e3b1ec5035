"""Compile kernels once, into a cache that many workers can fill at the same time.

This is the only file that touches the private parts of numba's cache.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

#: Files whose code is compiled into kernels elsewhere. numba notices only edits to a kernel's own file.
_INCLUDED = ("simd.py", "matrices.py", "scoring.py")


@cache
def _included_source() -> bytes:
    return b"".join(Path(__file__).with_name(name).read_bytes() for name in _INCLUDED)


class _Entries:
    """Keeps each compiled variant under a name of its own.

    numba numbers a function's variants in one unlocked index, so two workers that compile for different
    dtypes or processors at once can each be handed the other's machine code.
    """

    def __init__(self, shared: Any) -> None:
        self.file_type = type(shared)
        self.folder = shared._cache_path
        self.name = shared._index_name.removesuffix(".nbi")
        self.stamp = shared._source_stamp
        self._file(None)  # fails here, and not at a kernel's first call, if numba's class has changed

    def _file(self, key: Any) -> Any:
        identity = repr((key, self.stamp, numba.__version__)).encode()
        digest = hashlib.sha256(identity + _included_source()).hexdigest()[:16]
        return self.file_type(self.folder, f"{self.name}.{digest}", self.stamp)

    def load(self, key: Any) -> Any:
        return self._file(key).load(key)

    def save(self, key: Any, data: Any) -> None:
        self._file(key).save(key, data)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit` that releases the GIL and caches beside the source, or else in the user's cache."""
    jit = numba.njit(nogil=True, error_model="numpy", **options)
    kernel = jit(function)
    try:
        kernel.enable_caching()
        kernel._cache._cache_file = _Entries(kernel._cache._cache_file)
    except (RuntimeError, AttributeError, TypeError):
        # Nowhere is writable, or numba's cache is laid out anew. Each process then compiles for itself.
        return jit(function)
    return kernel
