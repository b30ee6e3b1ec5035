"""Every writer under a file size limit, from far too small to enough."""

import os
import resource
from contextlib import contextmanager

import dask
import numpy as np
import pytest
import xarray as xr

import ldtsa_dask as ld
from ldtsa_dask.io.outputs import store
from ldtsa_dask.io.outputs.targets import write_text
from ldtsa_dask.io.scenes import open_layer
from ldtsa_dask.scene.arrays import legend_attrs, on_grid
from ldtsa_dask.scene.grid import Grid
from ldtsa_dask.scene.legend import Legend
from tests.scenes import ORIGIN, UTM, counted, fields, scattered

pytestmark = pytest.mark.slow


@contextmanager
def limited(size):
    """As `ulimit -f` does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with dask.config.set(scheduler="synchronous"):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    """All files but those of a staged store."""
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {path: path.read_bytes() for path in paths if store.STAGING + "/" not in str(path)}


def failures_until_enough(write, folder, sizes):
    """How many of the sizes were too small. Each of those must be an error that changes nothing."""
    before = contents(folder)
    for failures, size in enumerate(sizes):
        try:
            with limited(size):
                write()
        except OSError as error:
            assert "File too large" in str(error)
            assert str(folder) in str(error)
            assert contents(folder) == before
        else:
            return failures
    raise AssertionError("no size was enough")


def class_map(seed, highest):
    codes = np.random.default_rng(seed).integers(1, 200, (200, 300)).astype("uint8")
    names = {code: f"class {code} of map {seed}" * 12 for code in range(1, highest)}
    attrs = {"nodata": 0, **legend_attrs(Legend.of(names, names))}
    return on_grid(codes, Grid(200, 300, ORIGIN, UTM), attrs=attrs, name="classes").chunk(100)


@pytest.mark.parametrize("name", ["map.tif", "map.zarr"])
def test_a_map_is_replaced_whole_or_not_at_all(tmp_path, name):
    ld.write(class_map(0, 5), tmp_path / name)
    new = class_map(1, 5)
    sizes = [0, 100, *range(2000, 100_000, 2999)]
    failures = failures_until_enough(lambda: ld.write(new, tmp_path / name, overwrite=True), tmp_path, sizes)
    assert failures >= 4
    np.testing.assert_array_equal(open_layer(tmp_path / name), new)
    assert all(entry in (name, f"{name}.aux.xml") for entry in os.listdir(tmp_path))


def test_the_last_byte_of_a_geotiff_counts(tmp_path):
    new = class_map(1, 5)
    ld.write(new, tmp_path / "map.tif")
    size = (tmp_path / "map.tif").stat().st_size
    ld.write(class_map(0, 5), tmp_path / "map.tif", overwrite=True)
    sizes = [size - 5, size - 1, size]
    assert (
        failures_until_enough(lambda: ld.write(new, tmp_path / "map.tif", overwrite=True), tmp_path, sizes)
        == 2
    )


def test_a_sidecar_that_does_not_fit_keeps_the_old_map_and_its_sidecar(tmp_path):
    ld.write(class_map(0, 5), tmp_path / "map.tif")
    attrs = legend_attrs(Legend.of([1, 60_000], {1: "water"}))
    new = on_grid(np.ones((4, 4), "uint16"), Grid(4, 4, ORIGIN, UTM), attrs=attrs)
    sizes = [600_000, 2_000_000]  # the colour table takes 400 kB, and the names 700 kB
    assert (
        failures_until_enough(lambda: ld.write(new, tmp_path / "map.tif", overwrite=True), tmp_path, sizes)
        == 1
    )


def test_tiles_outlast_a_geotiff_that_does_not_fit(tmp_path):
    scene, reads = counted(fields()[0], tmp_path)
    with limited(30_000), pytest.raises(OSError, match="File too large"):
        ld.write(scene, tmp_path / "cube.tif")
    assert store.progress(f"{tmp_path}/cube.tif.partial") == (20, 20)
    ld.write(scene, tmp_path / "cube.tif")
    assert len(reads()) == 20
    xr.testing.assert_equal(ld.open_scene(tmp_path / "cube.tif"), scene)


def test_text_and_models_too(tmp_path):
    scene, truth = fields()
    model = ld.SceneClassifier(context=0).fit(scene, scattered(truth))
    for name in ("model.npz", "report.json"):
        (tmp_path / name).write_text("old")
    sizes = [0, 700, 1999, *range(2000, 200_000, 2999)]
    assert (
        failures_until_enough(lambda: model.save(tmp_path / "model.npz", overwrite=True), tmp_path, sizes) > 3
    )
    assert ld.SceneClassifier.load(tmp_path / "model.npz").fingerprint_ == model.fingerprint_
    assert (
        failures_until_enough(lambda: write_text(f"{tmp_path}/report.json", "x" * 2000), tmp_path, sizes) == 3
    )
