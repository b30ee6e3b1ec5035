"""Crops and band choices made in xarray."""

import os
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr

import ldtsa_dask as ld
from ldtsa_dask.parallel.gather import each_tile
from ldtsa_dask.parallel.lazy import lazy_scene, raster_of, source_of
from ldtsa_dask.parallel.windows import each_pair
from ldtsa_dask.scene.arrays import grid_of
from ldtsa_dask.scene.grid import Window
from tests.parallel.sources import served, work_of
from tests.scenes import fields, scattered

SCENE, TRUTH = fields()
ISLANDS = [Window(at, at, at + 40, at + 40) for at in range(100, 200_000, 40_960)]
VIEWS = {
    "crop": lambda scene: scene[:, 1:, 1:],
    "list": lambda scene: scene.isel(band=[5, 0, 0, 11]),
    "stride": lambda scene: scene.isel(band=slice(None, None, -3)),
    "mask": lambda scene: scene.isel(band=(scene.wavelength > 900).values),
    "one band": lambda scene: scene.isel(band=-2),
    "both": lambda scene: scene.isel(band=[3, 1], y=slice(7, -3), x=slice(-50, None)),
    "twice": lambda scene: scene[2:, 5:].copy(deep=True)[[0, 4], 3:, :-9][1],
    "labels": lambda scene: scene.sel(x=slice(400_100, None)),
}


@pytest.mark.parametrize("band_block", [None, 1, 5])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_has_the_same_values_and_a_source(tmp_path, view, band_block):
    lazy = view(lazy_scene(served(SCENE, tmp_path, band_block=band_block), (16, 16)))
    expected = view(SCENE)
    xr.testing.assert_identical(lazy.compute(), expected)
    source = source_of(lazy)
    assert source.grid == grid_of(expected)
    np.testing.assert_array_equal(source.read(source.grid.window).squeeze(), expected)


@pytest.mark.parametrize(
    "index",
    [np.s_[:, ::2], np.s_[:, 3], np.s_[:, [1, 5]], np.s_[:, 4:4], np.s_[:0], np.s_[None], np.s_[..., ::-1]],
)
def test_other_indexing_is_left_to_dask(tmp_path, index):
    data = lazy_scene(served(SCENE, tmp_path), (16, 16)).data
    np.testing.assert_array_equal(data[index], SCENE.values[index])


def test_a_scene_mixes_with_plain_dask_arrays(tmp_path):
    data = lazy_scene(served(SCENE, tmp_path), (16, 16)).data
    ones = da.ones(data.shape, chunks=20)
    np.testing.assert_array_equal(np.maximum(ones + data, data - ones), SCENE + 1)
    np.testing.assert_array_equal(np.where(ones > data, ones, data), SCENE)


def test_a_changed_scene_has_no_source_and_a_corrected_one_has_its_corrections(tmp_path):
    source = served(SCENE, tmp_path)
    scene = lazy_scene(source)
    assert source_of(scene) is source
    assert source_of(scene + 1) is source_of(SCENE) is source_of(scene.transpose()) is None
    corrected = source_of(scene.assign_attrs(scale_factor=0.5))
    assert (corrected.bands.scale == 0.5).all()
    assert corrected.token != source.token
    scene[0, 0, 0] = 7
    assert source_of(scene) is None
    assert scene[:, :2, :2][0, 0, 0] == 7


@pytest.mark.parametrize("name", ["crop", "list", "one band"])
def test_a_view_of_a_sparse_mosaic_keeps_its_gaps_and_is_planned_from_its_data(tmp_path, name):
    source = served(SCENE, tmp_path, (1, 1), (200_000, 200_000), islands=ISLANDS)
    view = VIEWS[name](lazy_scene(source, (256, 256)))
    plan = ld.write(view, tmp_path / "out.zarr", dry_run=True)
    assert (plan.tiles, plan.empty_tiles) == (5, 782**2 - 5)
    assert len(source.questions) < 500


@pytest.mark.slow
def test_visiting_a_sparse_result_and_its_crop_follows_the_tiles_with_data(fitted, tmp_path):
    source = served(SCENE, tmp_path, (1, 1), (200_000, 200_000), islands=ISLANDS)
    classes = fitted(1).predict(lazy_scene(source, (256, 256)))
    for layer in (classes, classes[1:, 1:]):
        assert sum(each_tile("count", layer, lambda block, _: np.count_nonzero(block))) == 5 * 40 * 40
    pairs = each_pair(
        "count", classes, classes, lambda window: window, 512, lambda a, _, b, __: (a == b).all()
    )
    assert list(pairs) == [True] * 5
    assert len(source.questions) < 3000


@pytest.mark.parametrize("how", ["compute", "write"])
@pytest.mark.parametrize("context", [0, 2])
def test_a_crop_within_blocks_decodes_each_block_once(fitted, tmp_path, context, how):
    source = served(SCENE, tmp_path)
    results = fitted(context).apply(lazy_scene(source, (16, 16))[:, 3:, 5:])
    if how == "write":
        ld.write(results, tmp_path / "out.zarr")
        results = xr.open_zarr(tmp_path / "out.zarr")
    xr.testing.assert_equal(results.compute(), fitted(context).apply(SCENE[:, 3:, 5:]).compute())
    assert list(source.decoded().values()) == [1] * 20


def test_a_crop_of_a_result_keeps_the_context_beyond_its_edge(fitted, tmp_path):
    probabilities = fitted(2).predict_proba(lazy_scene(served(SCENE, tmp_path), (16, 16)))
    ld.write(probabilities[:, 9:50, 20:], tmp_path / "out.zarr")
    expected = fitted(2).predict_proba(SCENE).values[:, 9:50, 20:]
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "out.zarr").probabilities, expected)


def test_workers_need_not_see_the_training_files_of_a_cropped_result(tmp_path):
    for name in ("old.tif", "new.tif"):
        ld.write(SCENE, tmp_path / name)
    model = ld.SceneClassifier(context=0).fit(tmp_path / "old.tif", scattered(TRUTH))
    crop = model.apply(tmp_path / "new.tif").isel(y=slice(5, None))
    assert work_of(crop).sources == [str(tmp_path / "new.tif")]
    with pytest.raises(ld.LdtsaError, match="would change the input"):
        ld.write(crop.classes, tmp_path / "old.tif", overwrite=True)


def test_bands_that_are_combined_share_one_read(tmp_path):
    source = served(SCENE, tmp_path)
    scene = lazy_scene(source, (16, 16))
    np.testing.assert_array_equal(scene[3] - scene[2], SCENE[3] - SCENE[2])
    assert len(source.reads()) == 20


def test_a_band_choice_reads_only_its_own_planes(tmp_path, monkeypatch):
    source = served(SCENE, tmp_path, band_block=1)
    read = source.read
    asked = []
    monkeypatch.setattr(source, "read", lambda window, bands: asked.append(bands) or read(window, bands))
    lazy_scene(source).isel(band=[9, 2, 3]).compute()
    assert asked == [slice(2, 4), slice(9, 10)]


def test_a_source_s_working_memory_makes_tiles_smaller_and_is_planned(tmp_path):
    plain = served(SCENE, tmp_path, (1, 1), (9000, 9000))
    dates = served(SCENE, tmp_path, (1, 1), (9000, 9000), working_bytes=2000)
    height, width = raster_of(lazy_scene(dates)).tiling.size
    assert 100 << 20 < height * width * 2000 <= 256 << 20
    plans = [ld.write(lazy_scene(s, (64, 64)), tmp_path / "a.zarr", dry_run=True) for s in (plain, dates)]
    assert plans[1].task_bytes - plans[0].task_bytes == 64 * 64 * 2000


PARTS = {
    "crop": lambda classes: classes[20:40, 20:40].compute(),
    "stride": lambda classes: classes[21::9, 30::9].compute(),
    "pixel": lambda classes: classes[55, 66].compute(),
    "changed": lambda classes: (classes + 0)[45:].compute(),
    "unoptimised": lambda classes: dask.compute(classes[45::2], optimize_graph=False),
    "tiles": lambda classes: list(each_tile("sum", classes, lambda block, _: block.sum(), [(2, 2)])),
}


def in_form(scene, form, folder):
    return lazy_scene(served(scene, folder), (16, 16)) if form == "stored" else scene.chunk(y=16, x=16)


@pytest.mark.parametrize("form", ["stored", "chunked"])
@pytest.mark.parametrize("context", [0, 1])
@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_any_part_of_a_result_on_the_wrong_scale_is_refused(fitted, tmp_path, part, context, form):
    scene = in_form(SCENE.assign_attrs(scale_factor=1e-8), form, tmp_path)
    with pytest.raises(ld.LdtsaError, match="another scale"):
        part(fitted(context).predict(scene))


@pytest.mark.parametrize("form", ["stored", "chunked"])
def test_an_odd_part_of_a_healthy_scene_is_as_in_the_whole_map(fitted, tmp_path, form):
    scene = SCENE.copy()
    scene[:, 16:48, 16:48] = np.arange(12)[:, None, None] % 3
    classes = fitted(0).predict(in_form(scene, form, tmp_path))
    np.testing.assert_array_equal(classes[20:40, 20:40], fitted(0).predict(scene).values[20:40, 20:40])


def test_a_healthy_slice_reads_only_its_own_tiles(fitted, tmp_path):
    source = served(SCENE, tmp_path)
    fitted(0).predict(lazy_scene(source, (16, 16)))[20:30, 20:30].compute()
    assert len(source.reads()) == 1


@pytest.mark.slow
def test_query_planning_gets_a_message_with_the_remedy(tmp_path):
    np.save(tmp_path / "scene.npy", SCENE.values)
    code = f"import ldtsa_dask as ld; ld.open_scene({str(tmp_path / 'scene.npy')!r})"
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert "Set DASK_ARRAY__QUERY_PLANNING=False" in run.stderr.splitlines()[-1]
