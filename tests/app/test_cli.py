import json
import os
import shutil
import subprocess
import sys

import click
import numpy as np
import pytest
import xarray as xr

import ldtsa_dask as ld
from ldtsa_dask.app import folder, recipe
from ldtsa_dask.app.cli import ldtsa as ldtsa_command
from ldtsa_dask.app.jobs import classify
from ldtsa_dask.io.outputs import files
from ldtsa_dask.io.outputs.tiles import TileWriter
from ldtsa_dask.io.scenes import open_layer
from tests.commands import ldtsa, write_job
from tests.s3 import KEY, SECRET, bucket, s3_environment, upload  # noqa: F401

CLASSIFY = "classify scene.tif --labels train.tif --context 0 -o out"
WITH_CONTEXT = "classify scene.tif --labels train.tif --context 1 -o out"
REPEATABLE = {"labels", "test", "labels_nodata"}
GEOTIFFS = {"classes.tif", "confidence.tif", "novelty.tif"}
FILES = GEOTIFFS | {"model.npz", "result.zarr", "report.json", "report.html", "recipe.yaml"}


@pytest.fixture(autouse=True)
def truth(tmp_path):
    return write_job(tmp_path)


@pytest.mark.slow
def test_the_demo_runs_as_a_new_process(tmp_path):
    pytest.importorskip("tensorly")
    done = ldtsa("demo", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Baumgardner" in done.stdout
    assert set(os.listdir(tmp_path / "ldtsa-demo")) >= FILES
    report = json.loads((tmp_path / "ldtsa-demo/report.json").read_text())
    assert report["accuracy"]["overall_accuracy"] > 0.9
    assert list(report["comparison"]) == ["LDTSA", "random forest"]


def test_help_loads_no_heavy_library():
    code = "import sys, ldtsa_dask.app.cli; print({'numpy', 'dask', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert ld.__version__ in ldtsa("--version").stdout


@pytest.mark.slow
def test_classify_gives_every_file_and_the_accuracy_on_test_labels(ok, tmp_path, truth):
    assert "Overall accuracy" in ok(f"{CLASSIFY} --test test.tif")
    assert set(os.listdir("out")) == FILES
    result = xr.open_zarr("out/result.zarr")
    assert set(result.data_vars) == {"components", "classes", "confidence", "novelty"}
    for name in ("classes", "confidence", "novelty"):
        np.testing.assert_array_equal(open_layer(f"out/{name}.tif"), result[name])
    tested = open_layer("test.tif").values > 0
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert report["accuracy"]["overall_accuracy"] == pytest.approx(
        (result.classes == truth).values[tested].mean()
    )
    assert "complete result" in ok("info out")


@pytest.mark.slow
def test_the_single_steps_agree_with_the_library(ok, tmp_path):
    ok("ingest scene.tif -o cube.zarr")
    ok("fit cube.zarr --labels train.tif --context 1 -o model.npz")
    model, scene = ld.SceneClassifier.load("model.npz"), ld.open_scene("scene.tif")
    ok("predict model.npz scene.tif -o map.zarr --probabilities")
    ok("predict model.npz cube.zarr -o map.tif --chunks 32")
    ok("transform model.npz cube.zarr -o reduced.zarr")
    np.testing.assert_array_equal(xr.open_zarr("map.zarr").probabilities, model.predict_proba(scene))
    np.testing.assert_array_equal(open_layer("map.tif"), model.predict(scene))
    np.testing.assert_array_equal(xr.open_zarr("reduced.zarr").components, model.transform(scene))
    assert "job: predict" in xr.open_zarr("map.zarr").attrs["ldtsa_recipe"]
    assert "overlap training pixels" in ok("assess map.tif --labels train.tif -o fit.json")
    assert json.loads((tmp_path / "fit.json").read_text())["n"] == 60
    assert model.fingerprint_ in ok("info model.npz")
    assert model.fingerprint_ in ok("info reduced.zarr")
    assert "400 to 2400 nm" in ok("info cube.zarr")


@pytest.mark.parametrize(
    "line", [CLASSIFY, "fit scene.tif --labels train.tif -o m.npz", "ingest scene.tif -o c.zarr"]
)
def test_a_dry_run_computes_and_writes_nothing(ok, no_compute, line):
    before = os.listdir()
    with no_compute():
        output = ok(f"{line} --chunks 32 --dry-run")
    assert "6 of 32 x 32" in output
    assert "memory per task" in output
    assert os.listdir() == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("classify absent.tif --labels train.tif -o out", "absent.tif"),
        ("classify scene.tif --labels absent.gpkg -o out", "absent.gpkg"),
        ("classify scene.tif --labels scene.tif -o out", "12 bands"),
        ("classify scene.tif --labels train.tif -o test.tif", "is a file"),
        ("classify scene.tif --labels train.tif -o out --context wide", "expected auto"),
        ("classify scene.tif --labels train.tif -o out --context 99", "context is 99"),
        ("classify scene.tif -o out", "--labels"),
        ("fit scene.tif --labels train.tif -o train.tif --overwrite", "would change the input"),
        ("predict scene.tif scene.tif -o map.tif", "not a model file"),
        ("ingest scene.tif -o cube", ".zarr"),
        ("info absent", "absent"),
        ("run absent.yaml", "absent.yaml"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(refused, line, cause):
    before = os.listdir()
    assert cause in refused(line)
    assert os.listdir() == before


def test_test_labels_elsewhere_are_refused_before_the_work(refused, truth):
    ld.write(truth.assign_coords(x=truth.x + 90_000), "far.tif")
    assert "No label lies on the scene" in refused(f"{CLASSIFY} --test far.tif")
    assert not os.path.exists("out")


@pytest.mark.slow
def test_results_are_replaced_only_on_request_and_other_files_never(ok, refused, tmp_path):
    ok(CLASSIFY)
    (tmp_path / "out/notes.txt").write_text("mine")
    assert "--overwrite" in refused(CLASSIFY)
    assert "would change the input" in refused(
        "classify scene.tif --labels out/classes.tif -o out --overwrite"
    )
    ok(f"{WITH_CONTEXT} --overwrite")
    assert set(os.listdir("out")) == FILES | {"notes.txt"}
    assert ld.SceneClassifier.load("out/model.npz").settings_["context"] == 1


def full_disk(*args):
    raise OSError("No space left on device")


@pytest.mark.parametrize(
    "stage", [(TileWriter, "mark"), (folder.Folder, "export"), (classify, "estimate")], ids=lambda s: s[1]
)
@pytest.mark.slow
def test_repeating_classify_finishes_it_without_a_second_fit(ok, refused, stage):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*stage, full_disk)
        assert "No space" in refused(CLASSIFY)
    assert "unfinished" in ok("info out")
    assert "another model, source or options" in refused(f"{CLASSIFY} --random-state 1")
    assert "Resuming" in ok(CLASSIFY)
    assert set(os.listdir("out")) == FILES


@pytest.mark.slow
def test_changed_labels_are_not_resumed_over(refused):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TileWriter, "mark", full_disk)
        refused(CLASSIFY)
    shutil.copy("test.tif", "train.tif")
    assert "another model, source or options" in refused(CLASSIFY)


@pytest.mark.slow
def test_a_failed_overwrite_keeps_the_whole_old_folder(ok, refused, tmp_path):
    def contents():
        return {
            path: path.read_bytes()
            for name in FILES
            for path in (tmp_path / "out").glob(f"{name}*")
            if path.is_file()
        }

    ok(CLASSIFY)
    before = contents()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(classify, "estimate", full_disk)
        assert "No space" in refused(f"{WITH_CONTEXT} --overwrite")
    assert contents() == before
    assert json.loads(xr.open_zarr("out/result.zarr").attrs["ldtsa_options"])["context"] == 0


@pytest.mark.slow
def test_everything_can_live_in_object_storage(client, bucket, ok, tmp_path):  # noqa: F811
    import s3fs

    scene, labels = (upload(tmp_path / name, bucket) for name in ("scene.tif", "train.tif"))
    line = f"classify {scene} --labels {labels} --chunks 40 -o {bucket}/out --context"
    output = ok(f"{line} 0") + ok(f"{line} 1 --overwrite")
    for name in ("map.zarr", "map.zarr --overwrite", "map.tif"):
        output += ok(f"predict {bucket}/out/model.npz {scene} -o {bucket}/{name}")
    for name in ("out/classes.tif", "map.zarr", "map.tif"):
        np.testing.assert_array_equal(open_layer(f"{bucket}/{name}"), open_layer(f"{bucket}/out/result.zarr"))
    fs = s3fs.S3FileSystem(use_listings_cache=False)
    assert {name.rpartition("/")[2] for name in fs.ls(f"{bucket}/out")} == FILES
    stored = fs.cat(fs.find(bucket))
    assert not [name for name in stored if "partial" in name or "progress" in name]
    everything = output.encode() + b"".join(stored.values())
    assert SECRET.encode() not in everything
    assert KEY.encode() not in everything


def test_secrets_in_urls_stay_out_of_the_saved_recipe():
    job = recipe.Fit(scene="https://me:hunter2@127.0.0.1/a.tif?sig=hunter2", labels="l.gpkg", output="m.npz")
    assert "hunter2" not in job.resolved()
    assert "https://127.0.0.1/a.tif" in job.resolved()


@pytest.mark.parametrize("hidden", ["scene.tif", "cube.zarr"])
@pytest.mark.slow
def test_a_path_that_workers_cannot_see_is_found_first(client, refused, hidden):
    def blind(dask_worker):
        from fsspec.implementations.local import LocalFileSystem

        exists = LocalFileSystem.exists
        read = files.read
        dask_worker.patch = patch = pytest.MonkeyPatch()
        patch.setattr(LocalFileSystem, "exists", lambda self, path: hidden not in path and exists(self, path))
        patch.setattr(files, "read", lambda url: read(url.replace(hidden, "absent")))

    def restore(dask_worker):
        dask_worker.patch.undo()

    client.run(blind)
    try:
        errors = refused("ingest scene.tif -o cube.zarr")
    finally:
        client.run(restore)
    assert "A worker cannot see" in errors
    assert hidden in errors
    assert not os.path.exists("cube.zarr/scene/c")


@pytest.mark.slow
def test_a_small_classify_loads_no_library_that_it_does_not_use(tmp_path):
    unused = {"distributed", "matplotlib", "geopandas", "pyogrio", "h5py", "pystac", "skops"}
    code = f"""
import atexit, sys
atexit.register(lambda: print({unused} & set(sys.modules)))
from ldtsa_dask.app.cli import main
main()
"""
    said = subprocess.check_output([sys.executable, "-c", code, *CLASSIFY.split()], text=True, cwd=tmp_path)
    assert said.splitlines()[-1] == "set()"


INTERRUPTED_WHILE_ESTIMATING = """
import os, signal, time
from ldtsa_dask.app.cli import main
from ldtsa_dask.app.jobs import classify
signal.signal(signal.SIGINT, signal.default_int_handler)
classify.estimate = lambda *args: (os.kill(os.getpid(), signal.SIGINT), time.sleep(3600))
main()
"""


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_the_estimate(ok, tmp_path):
    words = [sys.executable, "-c", INTERRUPTED_WHILE_ESTIMATING, *CLASSIFY.split()]
    done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path, timeout=300)
    assert (done.returncode, done.stderr.strip()) == (130, "Interrupted. Repeat the command to finish.")
    assert "Resuming" in ok(CLASSIFY)
    assert set(os.listdir("out")) == FILES


@pytest.mark.parametrize("name", ldtsa_command.commands)
def test_no_option_given_twice_loses_a_value(refused, name):
    for option in ldtsa_command.commands[name].params:
        if isinstance(option, click.Option) and not option.is_flag and option.name not in REPEATABLE:
            word = option.opts[-1]
            assert f"{word} is given 2 times" in refused(f"{name} {word} 1 {word} 2")
