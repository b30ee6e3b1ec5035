"""The folder of `classify`: one run's files, whatever happens."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import ldtsa_dask as ld
from ldtsa_dask.app import folder
from ldtsa_dask.io.outputs import files
from ldtsa_dask.io.outputs.chunks import StoredLayers
from ldtsa_dask.io.outputs.targets import write_text
from ldtsa_dask.io.scenes import open_layer
from tests.s3 import bucket, s3_environment  # noqa: F401
from tests.scenes import fields

SCENE, TRUTH = fields()
FILES = {"recipe.yaml", "model.npz", "result.zarr", "report.html", "report.json", *folder.GEOTIFFS.values()}


@pytest.fixture(params=["disk", pytest.param("bucket", marks=pytest.mark.slow)])
def target(request, tmp_path):
    place = tmp_path if request.param == "disk" else request.getfixturevalue("bucket")
    return f"{place}/out"


def results(number):
    classes = (TRUTH + number).assign_attrs(nodata=0)
    layers = {"classes": classes, "confidence": TRUTH / (number + 4), "novelty": TRUTH / (number + 5)}
    return xr.Dataset(layers).chunk(y=32)


def run(target, number, overwrite=False, read=(), stop=False, visit=None):
    """The steps of `classify`. Returns whether it resumed, and what the export's visitor gave."""
    with folder.claimed(target, overwrite) as out:
        out.check(f"number: {number}\n", str(number), read, read)
        out.begin(afresh=not out.resuming)
        write_text(out[folder.MODEL], str(number))
        out.write_results(results(number))
        visits = out.export(visit)
        np.testing.assert_array_equal(out.layer("novelty"), results(number).novelty)
        if not stop:
            write_text(out[folder.PAGE], str(number))
            write_text(out[folder.REPORT], str(number))
            out.finish()
    return out.resuming, visits


def assert_holds(target, number):
    for name in (folder.MODEL, folder.PAGE, folder.REPORT):
        assert files.read(f"{target}/{name}") == str(number).encode()
    for name, file in folder.GEOTIFFS.items():
        np.testing.assert_array_equal(open_layer(f"{target}/{file}"), results(number)[name])
        np.testing.assert_array_equal(
            open_layer(f"{target}/result.zarr", variable=name), results(number)[name]
        )


def test_an_overwrite_shows_only_once_it_is_finished(target):
    run(target, 1)
    run(target, 2, overwrite=True, stop=True)
    assert_holds(target, 1)
    assert folder.progress(target) == (2, 2)
    assert run(target, 2, overwrite=True)[0]
    assert_holds(target, 2)
    assert files.entries(target) == FILES
    assert folder.progress(target) is None


def test_a_second_run_is_refused_at_its_start(target):
    with folder.claimed(target, overwrite=False), ThreadPoolExecutor(1) as pool:
        with pytest.raises(FileExistsError, match="Another run"):
            pool.submit(run, target, 2, overwrite=True).result()
        with pytest.raises(FileExistsError, match="Another run"):
            pool.submit(ld.write, TRUTH, f"{target}/classes.tif").result()
        pool.submit(ld.write, TRUTH, f"{target}/other.tif").result()
    assert files.entries(target) == {"other.tif"}


def test_the_export_reads_each_chunk_once_and_shows_it_to_the_visitor(tmp_path, monkeypatch):
    stored = []
    read = StoredLayers.read

    def counting(self, window, tiles):
        stored.extend(self.url(tile) for tile in tiles)
        return read(self, window, tiles)

    monkeypatch.setattr(StoredLayers, "read", counting)
    ((blocks, window),) = run(f"{tmp_path}/out", 1, visit=lambda *given: given)[1]
    assert len(stored) == len(set(stored)) == 3 * 2
    assert window.shape == TRUTH.shape
    for name, block in blocks.items():
        np.testing.assert_array_equal(block[0], results(1)[name])


@pytest.mark.parametrize("moves", [0, 1, 3, 6])
def test_a_run_stopped_while_it_moves_in_is_finished_by_the_next(tmp_path, moves):
    target = f"{tmp_path}/out"
    run(target, 1)
    allowed = iter(range(moves))
    rename = files.rename

    def stopping(source, destination):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        rename(source, destination)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "rename", stopping)
        run(target, 2, overwrite=True)
    assert not os.path.exists(f"{target}/report.json")
    with pytest.raises(FileExistsError, match="already holds"):
        run(target, 2)
    assert_holds(target, 2)
    assert set(os.listdir(target)) == FILES


def test_a_rewritten_chunk_of_the_scene_ends_the_saved_model(tmp_path):
    scene = f"{tmp_path}/scene.zarr"
    ld.write(SCENE.chunk(y=16, x=16), scene)
    target = f"{tmp_path}/out"
    run(target, 1, read=[scene], stop=True)
    assert run(target, 1, read=[scene], stop=True)[0]
    shutil.copy(f"{scene}/scene/c/0/0/0", f"{scene}/scene/c/0/2/1")
    with pytest.raises(FileExistsError, match="another model, source or options"):
        run(target, 1, read=[scene])
    assert not run(target, 1, read=[scene], overwrite=True)[0]


@pytest.mark.parametrize("finished", [False, True])
def test_a_folder_of_format_1_is_replaced_only_on_request(target, finished):
    old = Path(__file__).parents[1] / "fixtures/format-1/pixel.zarr"
    contents = {f"result.zarr/{name}": (old / name).read_bytes() for name in files.tree(str(old))}
    contents |= {"recipe.yaml": b"job: classify\n# run 1\n", "model.npz": b"", "notes.txt": b"mine"}
    if finished:
        contents |= dict.fromkeys(["classes.tif", "classes.tif.aux.xml", "report.html", "report.json"], b"")
    else:
        contents["result.zarr/zarr.json"] = contents["result.zarr/zarr.json"].replace(
            b'"complete', b'"incomplete'
        )
        contents["result.zarr/.ldtsa-progress/job/0/0.sound"] = b""
    files.put_all(target, contents)
    assert folder.progress(target) == (None if finished else (0, 1))
    with pytest.raises(FileExistsError, match="--overwrite"):
        run(target, 1)
    run(target, 1, overwrite=True)
    assert_holds(target, 1)
    assert files.entries(target) == {*FILES, "notes.txt"}
    assert "components" not in files.entries(f"{target}/result.zarr")
