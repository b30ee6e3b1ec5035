"""Stores in a bucket: how many requests they take, and that an overwrite copies nothing."""

import warnings
from collections import Counter
from contextlib import contextmanager, suppress

import dask
import numpy as np
import pytest
import xarray as xr

import ldtsa_dask as ld
from ldtsa_dask.io.outputs import files, store
from ldtsa_dask.io.scenes import open_layer
from tests.s3 import bucket, s3_environment  # noqa: F401
from tests.scenes import counted, fields

pytestmark = pytest.mark.slow

SCENE, TRUTH = fields()
OLD = xr.Dataset({"classes": TRUTH, "dropped": TRUTH * 2}).chunk(y=25)


@pytest.fixture
def target(bucket):  # noqa: F811
    return f"{bucket}/out.zarr"


@pytest.fixture
def new(tmp_path):
    """Other variables on another grid, in 20 tiles of which the first is all nodata, and their reads."""
    cube = SCENE[:2, 1:].copy()
    cube[:, :16, :16] = -9999
    scene, reads = counted(cube, tmp_path)
    return xr.Dataset({"added": scene, "classes": TRUTH[1:].chunk(16) + 1}), reads


@pytest.fixture
def requests(monkeypatch):
    """Counts requests by their kind."""
    import s3fs

    counter = Counter()
    call = s3fs.S3FileSystem._call_s3

    async def counting(self, method, *args, **options):
        counter[method] += 1
        return await call(self, method, *args, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counting)
    return counter


def plain(url):
    found = xr.open_zarr(
        url, mask_and_scale=False, chunks=None, storage_options={"use_listings_cache": False}
    )
    return found.load()


def is_same(found, expected):
    return set(found) == set(expected) and all(
        np.array_equal(found[name], expected[name]) for name in expected
    )


def assert_holds_only(target, expected):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert is_same(plain(target), expected)
        np.testing.assert_array_equal(open_layer(target), expected.classes)
    written = store.Store.at(target)
    assert written.complete
    for key in files.tree(target.rpartition("/")[0]):
        name, _, rest = key.removeprefix("out.zarr/").partition("/")
        assert name in ("zarr.json", *written.members), key
        assert rest in ("", "zarr.json") or rest.startswith(f"c{written.separator}"), key


def test_overwrites_copy_nothing_and_leave_nothing(target, new, requests):
    for data in (OLD, new[0], OLD):
        ld.write(data, target, overwrite=True)
        assert_holds_only(target, data)
    assert not [method for method in requests if "copy" in method]


def test_tiles_cost_their_chunks_and_little_more(target, tmp_path, requests):
    scene = counted(SCENE, tmp_path, size=(5, 5), block=(5, 5))[0]
    with dask.config.set(num_workers=2):
        tiles = ld.write(scene, target).tiles
    assert tiles == 168
    assert tiles < requests.total() < 1.4 * tiles


def test_a_failed_overwrite_keeps_the_old_store_and_is_resumed(target, new, interrupted):
    data, reads = new
    ld.write(OLD, target)
    before = plain(target)
    interrupted(ld.write, data[["added"]], target, overwrite=True)
    xr.testing.assert_identical(plain(target), before)
    np.testing.assert_array_equal(open_layer(target), TRUTH)
    assert store.progress(target + store.STAGING) == (7, 20)
    earlier = len(reads())
    ld.write(data[["added"]], target, overwrite=True)
    assert len(reads()) - earlier == 20 - 7
    assert is_same(plain(target), data[["added"]])


def test_the_chunks_of_an_abandoned_overwrite_do_not_show_in_the_next(target, new, interrupted):
    ld.write(OLD, target)
    interrupted(
        ld.write, xr.Dataset({"added": SCENE[:2, 1:], "other": TRUTH[1:]}).chunk(16), target, overwrite=True
    )
    ld.write(new[0], target, overwrite=True)
    assert_holds_only(target, new[0])


def test_an_overwrite_starts_afresh_once_the_old_store_was_removed(target, new, interrupted):
    ld.write(OLD, target)
    interrupted(ld.write, new[0], target, overwrite=True)
    files.delete_tree(target)
    ld.write(new[0], target, overwrite=True)
    assert_holds_only(target, new[0])


@contextmanager
def cut_off_after(changes):
    """Lets so many puts and deletions through, and fails all later ones."""
    allowed = iter(range(changes))

    def limited(func):
        def call(url, *args):
            if next(allowed, None) is None:
                raise ConnectionError("cut off")
            func(url, *args)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "put", limited(files.put))
        patch.setattr(files, "delete", limited(files.delete))
        yield


def test_wherever_an_overwrite_is_cut_off_one_store_is_whole(tmp_path):
    target = f"memory:/{tmp_path}/out.zarr"  # staged as in a bucket
    old = xr.Dataset({"classes": TRUTH, "dropped": TRUTH})
    newer = xr.Dataset({"classes": TRUTH[1:] + 1, "added": TRUTH[1:]})
    shown = []
    for changes in range(100):
        ld.write(old, target, overwrite=True)
        with suppress(OSError), cut_off_after(changes):
            ld.write(newer, target, overwrite=True)
            break
        found = plain(target)
        shown.append(is_same(found, newer))
        assert shown[-1] or is_same(found, old)
        ld.write(newer, target, overwrite=True)
        assert_holds_only(target, newer)
    assert shown == sorted(shown)
    assert set(shown) == {False, True}
    assert changes < 40


def test_brackets_in_a_name_are_no_pattern(bucket):  # noqa: F811
    ld.write(OLD, f"{bucket}/map1.zarr")
    before = files.tree(f"{bucket}/map1.zarr")
    for _ in range(2):
        ld.write(OLD, f"{bucket}/map[1].zarr", overwrite=True)
    assert files.tree(f"{bucket}/map1.zarr") == before
    assert len(files.tree(f"{bucket}/map[1].zarr")) == len(before)
