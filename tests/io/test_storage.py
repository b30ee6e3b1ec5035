"""Every reader on S3 and on other fsspec file systems."""

# ruff: noqa: F811  (imported fixtures are named again as arguments)

import pickle
import tarfile
import traceback
import zipfile

import fsspec
import fsspec.asyn
import numpy as np
import pytest
import xarray as xr

from ldtsa_dask.errors import LdtsaError, ReadError
from ldtsa_dask.io import storage
from ldtsa_dask.io.readers.detect import open_source
from ldtsa_dask.io.scenes import open_scene
from tests.files import WRITERS, cube, geotiff, shifted
from tests.s3 import KEY, SECRET, bucket, s3_environment, upload  # noqa: F401
from tests.web import waits  # noqa: F401

VALUES = cube()


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.slow
def test_every_reader_on_s3(tmp_path, name, bucket, client):
    WRITERS[name](tmp_path / name)
    url = f"{upload(tmp_path, bucket)}/{name}"
    scene = open_scene(url, chunks=(16, 12))
    xr.testing.assert_identical(scene.compute(), open_scene(tmp_path / name).compute(scheduler="sync"))
    sent = pickle.dumps(open_source(url))
    assert SECRET.encode() not in sent and KEY.encode() not in sent


@pytest.mark.parametrize("name", ["a.tif", "bil.img", "v3.zarr", "neon.h5"])
def test_other_file_systems(tmp_path, name):
    WRITERS[name](tmp_path / name)
    fsspec.filesystem("memory").put(str(tmp_path), f"/{tmp_path.name}", recursive=True)
    xr.testing.assert_identical(open_scene(f"memory://{tmp_path.name}/{name}"), open_scene(tmp_path / name))


@pytest.mark.slow
def test_a_mosaic_on_s3(tmp_path, bucket):
    for n in range(3):
        geotiff(tmp_path / f"{n}.tif", VALUES + n, shifted(0, 30 * n))
    url = upload(tmp_path, bucket)
    for source in (url, f"{url}/", f"{url}/*.tif"):
        np.testing.assert_array_equal(
            open_scene(source), np.concatenate([VALUES + n for n in range(3)], axis=2)
        )


@pytest.mark.slow
def test_a_rewritten_object_is_read_anew(tmp_path, bucket):
    names = set()
    for n in range(2):
        scene = open_scene(upload(geotiff(tmp_path / "a.tif", VALUES + n), bucket))
        np.testing.assert_array_equal(scene, VALUES + n)
        names.add(scene.data.name)
    assert len(names) == 2


@pytest.mark.parametrize("name", ["a.tif", "bip.img", "v3.zarr"])
@pytest.mark.slow
def test_a_deleted_object_is_an_error(tmp_path, name, bucket):
    WRITERS[name](tmp_path / name)
    folder = upload(tmp_path, bucket)
    scene = open_scene(f"{folder}/{name}")
    fsspec.filesystem("s3").rm(folder, recursive=True)
    storage.blocks.forget()
    with pytest.raises(ReadError, match=name):
        scene.compute()
    with pytest.raises(FileNotFoundError, match=name):
        open_scene(f"{folder}/{name}")


@pytest.mark.parametrize("name", ["a.tif", "neon.h5"])
@pytest.mark.slow
def test_a_signed_url_is_read_and_never_shown(tmp_path, name, bucket, waits):
    WRITERS[name](tmp_path / name)
    fs, url = fsspec.filesystem("s3"), upload(tmp_path / name, bucket)
    scene = open_scene(fs.sign(url, 1000))
    np.testing.assert_array_equal(scene, VALUES)
    assert open_scene(fs.sign(url, 2000)).data.name == scene.data.name
    fs.rm(url)
    storage.blocks.forget()
    for fail in (scene.compute, lambda: open_scene(fs.sign(url, 1000))):
        with pytest.raises(OSError, match=name) as caught:
            fail()
        assert KEY not in "".join(traceback.format_exception(caught.value)) + repr(scene)


def test_tokens_ignore_secrets_and_nothing_else():
    def token(url, signature="1"):
        return storage.token([(url, signature)])

    assert token("https://me:old@host/a?id=1&sig=old") == token("https://me:new@host/a?id=1&sig=new")
    assert token("https://host/a?id=1&sig=x") != token("https://host/a?id=2&sig=x")
    assert token("https://host/a?sig=x", "1") != token("https://host/a?sig=x", "2")


@pytest.mark.slow
def test_relative_paths_reach_workers_as_absolute(tmp_path, client, monkeypatch):
    geotiff(tmp_path / "a.tif", VALUES)
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(open_scene("a.tif"), VALUES)


def test_a_file_in_an_archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write(geotiff(tmp_path / "a.tif", VALUES), "a.tif")
    scene = open_scene("zip://a.tif::all.zip")
    monkeypatch.undo()
    np.testing.assert_array_equal(scene, VALUES)
    with pytest.raises(LdtsaError, match="zip://"):
        open_scene(f"/vsizip/{tmp_path}/all.zip/a.tif")


@pytest.mark.parametrize(("name", "mode"), [("all.tar", "w"), ("all.tar.gz", "w:gz")])
@pytest.mark.parametrize("member", ["in/a.tif", "./a.tif"])
def test_a_file_in_a_tar_archive(tmp_path, name, mode, member):
    with tarfile.open(tmp_path / name, mode) as archive:
        archive.add(geotiff(tmp_path / "a.tif", VALUES), member)
    source = open_source(f"tar://{member}::{tmp_path / name}")
    np.testing.assert_array_equal(source.read(source.grid.window), VALUES)
    assert not source.remote


class OtherStore(fsspec.asyn.AsyncFileSystem):
    """Files on disk, behind the interface that gcsfs and adlfs have."""

    protocol = "other"
    disk = fsspec.filesystem("file")

    async def _cat_file(self, path, start=None, end=None, **options):
        if self.disk.isdir(path):
            raise FileNotFoundError(path)
        return self.disk.cat_file(path, start, end)

    async def _info(self, path, **options):
        return self.disk.info(path)

    async def _ls(self, path, detail=True, **options):
        return self.disk.ls(path, detail)


@pytest.mark.parametrize("name", ["a.tif", "bil.img", "v3.zarr", "neon.h5", "a.png"])
def test_other_object_stores(tmp_path, name):
    fsspec.register_implementation("other", OtherStore, clobber=True)
    WRITERS.get(name, lambda path: geotiff(path, VALUES[:3].astype("u1"), driver="PNG"))(tmp_path / name)
    xr.testing.assert_identical(open_scene(f"other://{tmp_path}/{name}"), open_scene(tmp_path / name))
