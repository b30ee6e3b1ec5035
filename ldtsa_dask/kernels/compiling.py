"""Compile kernels once, into a cache that many workers can fill at the same time."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile


class _Entries:
    """Keeps each compiled variant under a name of its own.

    numba numbers a function's variants in one unlocked index, so two workers that compile for different
    dtypes or processors at once can each be handed the other's machine code.
    """

    def __init__(self, shared: Any) -> None:
        self.folder, self.name, self.stamp = shared._cache_path, shared._index_name, shared._source_stamp

    def _file(self, key: Any) -> IndexDataCacheFile:
        digest = hashlib.sha256(repr((key, self.stamp, numba.__version__)).encode()).hexdigest()[:16]
        return IndexDataCacheFile(self.folder, f"{self.name.removesuffix('.nbi')}.{digest}", self.stamp)

    def load(self, key: Any) -> Any:
        return self._file(key).load(key)

    def save(self, key: Any, data: Any) -> None:
        self._file(key).save(key, data)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit` that releases the GIL and caches beside the source, or else in the user's cache."""
    kernel = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # nowhere is writable, so each process compiles for itself
        kernel.enable_caching()
        kernel._cache._cache_file = _Entries(kernel._cache._cache_file)
    return kernel
