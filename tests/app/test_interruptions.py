"""Real signals to real processes, in the middle of a run."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr

import ldtsa_dask as ld
from ldtsa_dask.io.outputs import store
from tests.commands import LDTSA, ldtsa
from tests.scenes import fields, scattered

TILES = 400


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    scene, truth = fields(640, 640, noise=600)
    ld.write(scene.chunk(y=32, x=32), folder / "scene.zarr")
    model = ld.SceneClassifier(context=1).fit(scene, scattered(truth))
    model.save(folder / "model.npz")
    return ["predict", folder / "model.npz", folder / "scene.zarr", "--chunks", "32"], model.apply(
        scene
    ).compute()


def under_way(words, output):
    process = subprocess.Popen(
        [*LDTSA, *words, "-o", output],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    while (store.progress(str(output)) or (0,))[0] < 10:
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    return process


def assert_same(output, expected):
    found = xr.open_zarr(output)
    assert found.attrs["ldtsa_status"] == "complete"
    for name in ("classes", "confidence"):
        np.testing.assert_array_equal(found[name], expected[name])
    assert not list(Path(output).rglob("*.partial"))


def test_a_killed_worker_costs_nothing(job, tmp_path):
    process = under_way(job[0], tmp_path / "map.zarr")
    parent = psutil.Process(process.pid)
    workers = [child for child in parent.children(recursive=True) if child.num_threads() > 3]
    workers[0].kill()
    assert process.wait(300) == 0, process.communicate()
    assert_same(tmp_path / "map.zarr", job[1])


@pytest.mark.parametrize("how", ["kill -9", "Ctrl-C"])
def test_repeating_a_stopped_command_does_only_what_is_left(job, tmp_path, how):
    output = tmp_path / "map.zarr"
    process = under_way(job[0], output)
    if how == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
    else:
        process.kill()
    _, errors = process.communicate(timeout=120)  # ends once the workers have gone too
    if how == "Ctrl-C":
        assert (process.returncode, errors.strip()) == (130, "Interrupted. Repeat the command to finish.")

    done = store.progress(str(output))[0]
    assert f"{done} of {TILES} tiles" in ldtsa("info", output).stdout
    partial = xr.open_zarr(output).classes.values
    assert ((partial == job[1].classes.values) | (partial == 0)).all()
    written = {
        path: path.stat().st_mtime_ns for path in (output / "classes/c").glob("*/*") if path.name.isdigit()
    }

    assert ldtsa(*job[0], "-o", output).returncode == 0
    assert_same(output, job[1])
    assert sum(path.stat().st_mtime_ns == stamp for path, stamp in written.items()) == done
