"""A run is resumed only over the very chunks that it began with."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr

import ldtsa_dask as ld
from ldtsa_dask.io.outputs import files, sources
from ldtsa_dask.io.outputs.sources import Sources
from tests.s3 import bucket, s3_environment, upload  # noqa: F401
from tests.scenes import fields

SCENE = fields(bands=2)[0]
#: Of 1,050 chunks, one that no even spread of a few hundred includes.
CHUNK = "scene/c/0/0/2"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "scene.zarr"
    ld.write(SCENE.chunk(y=2, x=2), path)
    return path


@pytest.fixture
def source(original, tmp_path):
    return shutil.copytree(original, tmp_path / "scene.zarr")


@pytest.fixture
def small(tmp_path):
    """A store of six chunks that were written a minute ago."""
    path = tmp_path / "served/scene.zarr"
    ld.write(SCENE.chunk(y=30, x=30), path)
    for file in path.rglob("*"):
        os.utime(file, (time.time() - 60,) * 2)
    return path


@pytest.fixture(params=["listed", "too large to list"])
def size(request, monkeypatch):
    if request.param != "listed":
        monkeypatch.setattr(sources, "LISTED", 3)
        monkeypatch.setattr(sources, "LISTED_A_TILE", 0)


def tick():
    """File times advance in steps of some milliseconds."""
    time.sleep(0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.zarr", "out.tif"])
def test_one_rewritten_chunk_among_many_is_noticed(source, tmp_path, interrupted, name):
    interrupted(ld.write, ld.open_scene(source, chunks=16), tmp_path / name)
    shutil.copy(source / "scene/c/0/9/9", source / CHUNK)
    with pytest.raises(FileExistsError, match="another model, source or options"):
        ld.write(ld.open_scene(source, chunks=16), tmp_path / name)
    ld.write(ld.open_scene(source, chunks=16), tmp_path / name, overwrite=True)
    np.testing.assert_array_equal(ld.open_scene(tmp_path / name)[:, :2, 4:6], SCENE[:, 18:20, 18:20])


@pytest.mark.parametrize("place", ["disk", pytest.param("bucket", marks=pytest.mark.slow)])
def test_so_it_is_in_a_store_that_xarray_opened(small, tmp_path, interrupted, request, place):
    url = str(small)
    if place == "bucket":
        url = upload(small, request.getfixturevalue("bucket"))
        time.sleep(1)  # buckets tell whole seconds

    def opened():
        return xr.open_zarr(url, mask_and_scale=False).scene.chunk(y=15, x=15)

    for name in ("resumed.zarr", "refused.zarr"):
        interrupted(ld.write, opened(), tmp_path / name)
    ld.write(opened(), tmp_path / "resumed.zarr")
    files.put(f"{url}/{CHUNK}", files.read(f"{url}/scene/c/0/1/1"))
    with pytest.raises(FileExistsError, match="another model, source or options"):
        ld.write(opened(), tmp_path / "refused.zarr")


@pytest.mark.parametrize("change", ["rewritten", "removed", "restored with its old time"])
def test_every_kind_of_change_on_a_disk(small, size, change):
    urls = [str(small)]
    state = Sources(urls).state()
    assert not Sources(urls).have_changed(state)
    tick()
    if change == "removed":
        (small / CHUNK).unlink()
    else:
        copy = shutil.copy if change == "rewritten" else shutil.copy2
        copy(small / "scene/c/0/1/1", small / CHUNK)
    assert Sources(urls).have_changed(state)


@pytest.mark.slow
def test_in_a_bucket(small, size, bucket):  # noqa: F811
    urls = [upload(small, bucket)]
    time.sleep(1)  # buckets and web servers tell whole seconds
    state = Sources(urls).state()
    assert not Sources(urls).have_changed(state)
    files.put(f"{urls[0]}/{CHUNK}", (small / "scene/c/0/1/1").read_bytes())
    assert Sources(urls).have_changed(state)


@pytest.mark.slow
def test_on_a_web_server(small):
    command = [sys.executable, "-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "-d", small.parent]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            port = server.stdout.readline().split()[5]
            urls = [f"http://127.0.0.1:{port}/scene.zarr"]
            state = Sources(urls).state()
            assert not Sources(urls).have_changed(state)
            shutil.copy(small / "scene/c/0/1/1", small / CHUNK)
            assert Sources(urls).have_changed(state)
        finally:
            server.terminate()


def test_single_files_cost_no_request():
    assert Sources([f"unknown://bucket/{n}.tif?signature=1" for n in range(3)]).state() == "{}"
