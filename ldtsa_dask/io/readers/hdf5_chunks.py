"""Deflated HDF5 chunks, decoded outside the library.

libdeflate is two to three times as fast as the library's zlib, and h5py lets only one thread in at a time.
"""

from __future__ import annotations

import math
from functools import partial
from itertools import product

import deflate
import h5py
import numcodecs
import numpy as np

from ...kernels import buffers
from .arrays import Key
from .assembly import Assembly

#: Smaller chunks cost more in Python than their decoding saves.
_SMALLEST = 32 << 10


def is_deflated(dataset: h5py.Dataset) -> bool:
    """Whether it holds NumPy's own number types in sizeable chunks, under deflate and at most a shuffle."""
    creation = dataset.id.get_create_plist()
    filters = [creation.get_filter(n)[0] for n in range(creation.get_nfilters())]
    return (
        filters in ([h5py.h5z.FILTER_DEFLATE], [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE])
        and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
        and math.prod(dataset.chunks) * dataset.dtype.itemsize >= _SMALLEST
    )


def read_deflated(dataset: h5py.Dataset, key: Key) -> np.ndarray:
    """A window of a dataset that `is_deflated`."""
    chunks = dataset.chunks
    dtype = dataset.dtype
    window = Assembly(key, chunks, dtype)
    size = math.prod(chunks) * dtype.itemsize
    # Noise grows a little under deflate.
    room = buffers.empty((size + size // 64,), np.uint8)
    shuffle = numcodecs.Shuffle(dtype.itemsize) if dataset.shuffle else None
    for index in window.indexes:
        corner = tuple(n * side for n, side in zip(index, chunks, strict=True))
        data = _inflated(dataset, corner, size, room)
        if data is None:
            window.decode(index, partial(_by_library, dataset, corner))
        elif shuffle:
            window.decode(index, partial(shuffle.decode, data))
        else:
            window.put(index, np.frombuffer(data, dtype).reshape(chunks))
    return window.values


def stored_spans(dataset: h5py.Dataset, key: Key) -> list[tuple[int, int]]:
    """Where in the file the chunks of a window lie."""
    corners = [
        range(k.start - k.start % side, k.stop, side) for k, side in zip(key, dataset.chunks, strict=True)
    ]
    places = (dataset.id.get_chunk_info_by_coord(corner) for corner in product(*corners))
    return [(place.byte_offset, place.byte_offset + place.size) for place in places if place.size]


def _by_library(dataset: h5py.Dataset, corner: tuple[int, ...], out: np.ndarray) -> None:
    values = dataset[tuple(slice(start, start + side) for start, side in zip(corner, out.shape, strict=True))]
    out[tuple(map(slice, values.shape))] = values


def _inflated(
    dataset: h5py.Dataset, corner: tuple[int, ...], size: int, room: np.ndarray
) -> bytearray | None:
    """None for a chunk that is absent, unfiltered or corrupt: only the library can tell those apart."""
    try:
        skipped, stored = dataset.id.read_direct_chunk(corner, out=room)
        data = bytearray() if skipped else deflate.zlib_decompress(stored, size)
    except (OSError, RuntimeError, ValueError, deflate.DeflateError):
        return None
    return data if len(data) == size else None
