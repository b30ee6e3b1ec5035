"""Put a window together from chunks that are decoded one by one."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from ...kernels import buffers
from .arrays import Key

Index = tuple[int, ...]


class Assembly:
    """Room for the window `key` of a chunked array. Fill each of `indexes`, then take `values`."""

    def __init__(self, key: Key, chunks: Index, dtype: np.dtype) -> None:
        spans = [range(k.start // c, (k.stop - 1) // c + 1) for k, c in zip(key, chunks, strict=True)]
        whole = tuple(slice(s.start * c, s.stop * c) for s, c in zip(spans, chunks, strict=True))
        self.chunks = chunks
        self.indexes = list(product(*spans))
        # Room for whole chunks lets those at the scene's edge be decoded in place too.
        roomy = len(self.indexes) == 1 or math.prod(shape_of(whole)) <= 1.5 * math.prod(shape_of(key))
        self._held = whole if roomy else key
        self._out = buffers.empty(shape_of(self._held), dtype)
        self.values = self._out[_within(key, self._held)]

    def put(self, index: Index, values: Any) -> None:
        """Copy a whole chunk's values, or one value for all of it."""
        target, part = self._place(index)
        target[...] = values[part] if np.ndim(values) else values

    def decode(self, index: Index, into: Callable[[np.ndarray], object]) -> None:
        """Have `into` fill a contiguous chunk: in place, where the window's layout allows."""
        target, part = self._place(index)
        if target.shape == self.chunks and target.flags.c_contiguous:
            into(target)
        else:
            scratch = buffers.empty(self.chunks, target.dtype)
            into(scratch)
            target[...] = scratch[part]

    def _place(self, index: Index) -> tuple[np.ndarray, Key]:
        """Where a chunk goes, and which part of it."""
        chunk = tuple(slice(n * c, (n + 1) * c) for n, c in zip(index, self.chunks, strict=True))
        overlap = tuple(
            slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(chunk, self._held, strict=True)
        )
        return self._out[_within(overlap, self._held)], _within(overlap, chunk)


def shape_of(key: Key) -> Index:
    return tuple(part.stop - part.start for part in key)


def _within(inner: Key, outer: Key) -> Key:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))
