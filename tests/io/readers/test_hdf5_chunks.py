"""Deflated HDF5 chunks give what the HDF5 library gives."""

import h5py
import numpy as np
import pytest

from ldtsa_dask.errors import ReadError
from ldtsa_dask.io.readers.hdf5_chunks import is_deflated
from ldtsa_dask.io.scenes import open_scene

SHAPE, CHUNKS = (150, 170, 12), (64, 64, 8)
VALUES = np.random.default_rng(0).integers(1, 250, SHAPE)


def saved(path, change=None, dtype="i2", direct=True, **options):
    with h5py.File(path, "w", userblock_size=512) as file:
        dataset = file.create_dataset("cube", SHAPE, dtype, chunks=CHUNKS, compression="gzip", **options)
        for dim, name in zip(dataset.dims, ("y", "x", "band"), strict=True):
            dim.label = name
        (change or fill)(dataset)
        assert is_deflated(dataset) == direct
    return path


def fill(dataset):
    dataset[...] = VALUES


def assert_reads(path, expected):
    scene, expected = open_scene(path, chunks=128), expected.transpose(2, 0, 1)
    np.testing.assert_array_equal(scene.values, expected)
    np.testing.assert_array_equal(scene[3:9, 60:70, 120:135].values, expected[3:9, 60:70, 120:135])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "<i2", ">i2", "<f4", ">f8"])
def test_every_type_with_and_without_shuffle(tmp_path, dtype, shuffle):
    assert_reads(saved(tmp_path / "a.h5", dtype=dtype, shuffle=shuffle), VALUES)


@pytest.mark.parametrize("written", [0, 10])
def test_chunks_never_written_hold_the_fill_value(tmp_path, written):
    def corner(dataset):
        dataset[:written, :written] = VALUES[:written, :written]

    expected = np.full(SHAPE, 7)
    corner(expected)
    assert_reads(saved(tmp_path / "a.h5", corner, fillvalue=7), expected)


def test_a_chunk_that_skipped_its_filters(tmp_path):
    def skip(dataset):
        fill(dataset)
        dataset.id.write_direct_chunk((0, 0, 0), VALUES[:64, :64, :8].astype("i2").tobytes(), filter_mask=3)

    assert_reads(saved(tmp_path / "a.h5", skip, shuffle=True), VALUES)


def test_other_filters_and_packed_types_are_left_to_the_library(tmp_path):
    assert_reads(saved(tmp_path / "a.h5", direct=False, fletcher32=True), VALUES)
    packed = h5py.h5t.STD_I16LE.copy()
    packed.set_precision(12)
    packed.set_offset(2)
    assert_reads(saved(tmp_path / "b.h5", dtype=h5py.Datatype(packed), direct=False), VALUES)


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:-1] + b"x"])
def test_a_corrupt_chunk_is_an_error(tmp_path, damage, monkeypatch):
    def spoil(dataset):
        fill(dataset)
        dataset.flush()
        dataset.id.write_direct_chunk((64, 64, 0), damage(dataset.id.read_direct_chunk((64, 64, 0))[1]))

    monkeypatch.setattr("ldtsa_dask.io.storage.retries.RETRY_WAITS", ())
    with pytest.raises(ReadError, match=r"a\.h5.*filter"):
        open_scene(saved(tmp_path / "a.h5", spoil)).compute()
