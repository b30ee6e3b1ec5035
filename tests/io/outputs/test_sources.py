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


def test_so_it_is_in_a_store_that_xarray_opened(small, tmp_path, interrupted):
    def opened():
        return xr.open_zarr(small, mask_and_scale=False).scene.chunk(y=16, x=16)

    interrupted(ld.write, opened(), tmp_path / "out.zarr")
    shutil.copy(small / "scene/c/0/1/1", small / "scene/c/0/0/0")
    with pytest.raises(FileExistsError, match="another model, source or options"):
        ld.write(opened(), tmp_path / "out.zarr")


@pytest.mark.parametrize("change", ["rewritten", "removed", "restored with its old time"])
def test_every_kind_of_change_on_a_disk(small, size, change):
    urls = [str(small)]
    state = sources.state_of(urls)
    assert not sources.have_changed(urls, state)
    tick()
    if change == "removed":
        (small / CHUNK).unlink()
    else:
        copy = shutil.copy if change == "rewritten" else shutil.copy2
        copy(small / "scene/c/0/1/1", small / CHUNK)
    assert sources.have_changed(urls, state)


@pytest.mark.slow
def test_in_a_bucket(small, size, bucket):  # noqa: F811
    urls = [upload(small, bucket)]
    time.sleep(1)  # buckets and web servers tell whole seconds
    state = sources.state_of(urls)
    assert not sources.have_changed(urls, state)
    files.put(f"{urls[0]}/{CHUNK}", (small / "scene/c/0/1/1").read_bytes())
    assert sources.have_changed(urls, state)


@pytest.mark.slow
def test_on_a_web_server(small):
    command = [sys.executable, "-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "-d", small.parent]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            port = server.stdout.readline().split()[5]
            urls = [f"http://127.0.0.1:{port}/scene.zarr"]
            state = sources.state_of(urls)
            assert not sources.have_changed(urls, state)
            shutil.copy(small / "scene/c/0/1/1", small / CHUNK)
            assert sources.have_changed(urls, state)
        finally:
            server.terminate()


def test_single_files_cost_no_request():
    assert sources.state_of([f"unknown://bucket/{n}.tif?signature=1" for n in range(3)]) == "{}"
