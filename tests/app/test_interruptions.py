"""Real signals, limits and rivals for real processes, in the middle of a run."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import rasterio
import xarray as xr
from affine import Affine

import ldtsa_dask as ld
from ldtsa_dask.io.outputs import store
from ldtsa_dask.io.scenes import open_layer
from ldtsa_dask.scene.arrays import bands_of, on_grid, scene_array
from ldtsa_dask.scene.grid import Grid
from tests.commands import LDTSA, ldtsa
from tests.scenes import ORIGIN, UTM, fields, scattered

pytestmark = pytest.mark.slow

TILES = 400


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    scene, truth = fields(640, 640, noise=600)
    ld.write(scene.chunk(y=32, x=32), folder / "scene.zarr")
    model = ld.SceneClassifier(context=1).fit(scene, scattered(truth))
    model.save(folder / "model.npz")
    words = ["predict", folder / "model.npz", folder / "scene.zarr", "--chunks", "32"]
    return words, model.apply(scene).compute()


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
    process = under_way([*job[0], "--cluster", "local"], tmp_path / "map.zarr")
    parent = psutil.Process(process.pid)
    workers = [child for child in parent.children(recursive=True) if child.num_threads() > 3]
    workers[0].kill()
    assert process.wait(300) == 0, process.communicate()
    assert_same(tmp_path / "map.zarr", job[1])


@pytest.mark.parametrize(
    ("how", "options"),
    [("kill -9", ["--cluster", "local"]), ("Ctrl-C", ["--cluster", "local"]), ("Ctrl-C", [])],
    ids=["kill -9", "Ctrl-C", "Ctrl-C on threads"],
)
def test_repeating_a_stopped_command_does_only_what_is_left(job, tmp_path, how, options):
    output = tmp_path / "map.zarr"
    process = under_way([*job[0], *options], output)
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
    assert os.listdir(tmp_path) == ["map.zarr"]


def test_a_second_command_is_refused_and_the_first_goes_on(job, tmp_path):
    output = tmp_path / "map.zarr"
    first = under_way(job[0], output)
    first.send_signal(signal.SIGSTOP)
    try:
        second = ldtsa(*job[0], "-o", output, "--overwrite")
    finally:
        first.send_signal(signal.SIGCONT)
    assert first.wait(300) == 0, first.communicate()
    assert second.returncode == 1
    assert f"Another run is writing {output} (process {first.pid} on this machine)" in second.stderr
    assert_same(output, job[1])


KILLED_IN_EXPORT = """
import os, signal
from ldtsa_dask.app import cli
from ldtsa_dask.io.outputs import tiff
tiff.write = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
cli.main()
"""


def test_the_scratch_folder_of_a_killed_export_is_cleared_on_resume(job, tmp_path):
    words = [*job[0], "-o", tmp_path / "map.tif"]
    assert subprocess.run([sys.executable, "-c", KILLED_IN_EXPORT, *words]).returncode == -signal.SIGKILL
    assert list(tmp_path.glob(".ldtsa-*/*"))
    assert store.progress(f"{tmp_path}/map.tif.partial") == (TILES, TILES)
    assert ldtsa(*words).returncode == 0
    assert set(os.listdir(tmp_path)) - {"map.tif.aux.xml"} == {"map.tif"}
    np.testing.assert_array_equal(open_layer(tmp_path / "map.tif"), job[1].classes)


def test_classify_maps_a_sparse_continent_in_little_memory(tmp_path):
    side = 200_000
    scene, truth = fields()
    height, width = truth.shape
    corners = [(0, 0), (90_000, 120_000), (side - height, side - width)]
    for n, (row, col) in enumerate(corners):
        grid = Grid(height, width, ORIGIN @ Affine.scale(0.1) @ Affine.translation(col, row), UTM)
        ld.write(scene_array(scene.values, grid, bands_of(scene)), tmp_path / f"tiles/{n}.tif")
    ld.write(on_grid(scattered(truth).values, grid), tmp_path / "labels.tif")

    limited = ["sh", "-c", 'ulimit -v 7000000; exec "$@"', "sh", *LDTSA]
    words = ["classify", "tiles", "--labels", "labels.tif", "-o", "out"]
    process = psutil.Popen([*limited, *words], cwd=tmp_path)
    peak = 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
        time.sleep(0.05)
    assert process.returncode == 0
    assert peak < 1e9

    areas = json.loads((tmp_path / "out/report.json").read_text())["areas"]
    assert sum(area["pixels"] for area in areas) == 3 * truth.size
    assert (tmp_path / "out/report.html").stat().st_size > 10_000
    for name in ("confidence", "novelty"):
        with rasterio.open(tmp_path / f"out/{name}.tif") as file:
            assert np.isfinite(file.read(1, window=((0, 100), (0, 100)))).sum() == truth.size
    with rasterio.open(tmp_path / "out/classes.tif") as file:
        assert file.shape == (side, side)
        for row, col in corners:
            classes = file.read(1, window=((row, row + height), (col, col + width)))
            assert (classes == truth.values).mean() > 0.95
