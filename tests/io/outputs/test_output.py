import json
import os
import tracemalloc
import warnings
from xml.etree import ElementTree

import dask
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import xarray as xr
from affine import Affine

import ldtsa_dask as ld
from ldtsa_dask.io.outputs import store
from ldtsa_dask.io.scenes import open_layer
from ldtsa_dask.scene.arrays import bands_of, grid_of, legend_attrs, legend_of, on_grid, scene_array
from ldtsa_dask.scene.grid import Grid
from ldtsa_dask.scene.legend import Legend
from tests.scenes import ORIGIN, UTM, counted, fields, scattered

SCENE, TRUTH = fields()
NAMES = {1: "<b>", 2: "=1+1", 3: "水稻", 4: "open water"}
LABELS = scattered(TRUTH).assign_attrs(legend_attrs(Legend.of(NAMES, NAMES)))


@pytest.fixture(scope="module")
def model():
    return ld.SceneClassifier(context=0).fit(SCENE, LABELS)


def test_plain_xarray_reads_the_store_with_its_grid_and_legend(model, tmp_path):
    results = model.apply(SCENE.chunk(y=25), ["components", "classes", "confidence", "probabilities"])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ld.write(results, tmp_path / "out.zarr")
        found = xr.open_zarr(tmp_path / "out.zarr")
    for name in results:
        np.testing.assert_array_equal(found[name], results[name])
        assert (found[name].rio.crs, found[name].rio.transform()) == (UTM, ORIGIN)
    assert found.classes.dtype == "uint8"
    assert legend_of(found.classes).name_of == NAMES | {254: "unknown"}
    assert found.class_name.values.tolist() == list(NAMES.values())
    assert (found.attrs["ldtsa_model"], found.attrs["ldtsa_status"]) == (model.fingerprint_, "complete")
    assert json.loads(found.attrs["ldtsa_options"])["context"] == 0
    assert os.listdir(tmp_path) == ["out.zarr"]


def test_gdal_reads_the_cog_with_its_colours_and_names(model, tmp_path):
    ld.write(model.predict(SCENE.chunk(y=25)), tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (file.crs, file.transform, file.nodata) == (UTM, ORIGIN, 0)
        assert "#" + bytes(file.colormap(1)[3][:3]).hex() == model.legend_.colours[2]
        np.testing.assert_array_equal(file.read(1), model.predict(SCENE))
    rasterio.shutil.copy(tmp_path / "map.tif", tmp_path / "map.vrt", driver="VRT")
    categories = enumerate(ElementTree.parse(tmp_path / "map.vrt").iter("Category"))
    assert {code: name.text for code, name in categories if name.text} == NAMES | {254: "unknown"}
    (tmp_path / "map.tif.aux.xml").unlink()
    assert legend_of(open_layer(tmp_path / "map.tif")) == model.legend_.with_unknown()
    assert sorted(os.listdir(tmp_path)) == ["map.tif", "map.vrt"]


@pytest.mark.parametrize(("method", "first"), [("transform", "component 1"), ("predict_proba", "<b>")])
def test_layers_go_to_geotiff_too(model, tmp_path, method, first):
    layers = getattr(model, method)(SCENE)
    ld.write(layers, tmp_path / "layers.tif")
    with rasterio.open(tmp_path / "layers.tif") as file:
        np.testing.assert_array_equal(file.read(), layers)
        assert np.isnan(file.nodata)
        assert file.descriptions[0] == first


def test_overviews_invent_no_class(tmp_path):
    codes = np.random.default_rng(0).choice(np.array([1, 9], "uint8"), (1100, 1100))
    ld.write(on_grid(codes, Grid(1100, 1100, ORIGIN, UTM), attrs={"nodata": 0}), tmp_path / "map.tif")
    for level in (0, 1):
        with rasterio.open(tmp_path / "map.tif", overview_level=level) as file:
            assert set(np.unique(file.read())) == {1, 9}


@pytest.mark.parametrize("name", ["map.tif", "map.zarr"])
@pytest.mark.parametrize(
    "codes",
    [[0, 1, 2], [0, 255, 7], [-3, 70_000, 1], pytest.param(range(1, 281), marks=pytest.mark.slow)],
    ids=str,
)
def test_every_code_survives_and_nodata_is_none_of_them(tmp_path, codes, name):
    if len(codes) < 9:
        scene, truth = fields(15, 14 * len(codes), classes=len(codes), noise=5)
    else:
        scene, truth = many(len(codes))
    expected = np.array(codes)[truth.values.astype(int) - 1]
    model = ld.SceneClassifier(context=0).fit(scene, ld.open_labels(truth.copy(data=expected), nodata=-1))
    scene[:, 0, 0] = -9999
    ld.write(model.predict(scene), tmp_path / name)
    found = open_layer(tmp_path / name)
    assert found.attrs["nodata"] not in codes
    assert found[0, 0] == found.attrs["nodata"]
    np.testing.assert_array_equal(found[1:], expected[1:])


def many(classes):
    scene, truth = fields(4, classes, bands=30)
    rng = np.random.default_rng(0)
    cube = rng.integers(1000, 5000, (30, 1, classes)) + rng.integers(-9, 9, scene.shape)
    return scene.copy(data=cube.astype("int16")), truth.copy(data=np.tile(np.arange(1, classes + 1), (4, 1)))


@pytest.mark.parametrize("name", ["map.tif", "map.zarr"])
def test_a_cropped_rotated_grid_stays_in_place(model, tmp_path, name):
    grid = Grid(60, 70, ORIGIN @ Affine.rotation(25), UTM)
    cropped = scene_array(SCENE.values, grid, bands_of(SCENE))[:, 10:, 20:]
    ld.write(model.predict(cropped), tmp_path / name)
    assert grid_of(open_layer(tmp_path / name)).transform.almost_equals(
        grid.transform @ Affine.translation(20, 10)
    )


@pytest.mark.parametrize("name", ["cube.tif", "cube.zarr"])
def test_a_written_scene_opens_as_it_was(tmp_path, name):
    ld.write(SCENE.transpose("y", "x", "band"), tmp_path / name)
    found = ld.open_scene(tmp_path / name)
    np.testing.assert_array_equal(found, SCENE)
    np.testing.assert_equal(vars(bands_of(found)), vars(bands_of(SCENE)))


def test_results_that_a_user_changed_are_written_too(model, tmp_path):
    scene, reads = counted(SCENE, tmp_path)
    results = model.apply(scene)
    changed = xr.Dataset(
        {"sure": results.classes.where(results.confidence > 0.9), "first": results.components[0]}
    )
    ld.write(changed, tmp_path / "out.zarr")
    assert len(reads()) == 20
    for name in changed:
        np.testing.assert_array_equal(xr.open_zarr(tmp_path / "out.zarr")[name], changed[name])


@pytest.mark.parametrize("name", ["map.tif", "map.zarr"])
def test_an_output_is_replaced_only_on_request(model, tmp_path, name):
    ld.write(TRUTH * 0 + 9, tmp_path / name)
    with pytest.raises(FileExistsError, match="overwrite"):
        ld.write(model.predict(SCENE), tmp_path / name)
    ld.write(model.predict(SCENE), tmp_path / name, overwrite=True)
    np.testing.assert_array_equal(open_layer(tmp_path / name), model.predict(SCENE))
    assert not [entry for entry in os.listdir(tmp_path) if not entry.startswith(name) or "partial" in entry]


def test_inputs_and_strangers_are_never_replaced(model, tmp_path):
    for name in ("scene.tif", "scene.zarr"):
        ld.write(SCENE, tmp_path / name)
        (tmp_path / f"link-{name}").symlink_to(tmp_path / name)
        for target in (name, f"link-{name}"):
            with pytest.raises(ld.LdtsaError, match="would change the input"):
                ld.write(
                    model.predict(ld.open_scene(tmp_path / name)[:, 5:]), tmp_path / target, overwrite=True
                )
    for name, theirs in (
        ("scene.tif", rioxarray.open_rasterio(tmp_path / "scene.tif", chunks=True)),
        ("scene.zarr", xr.open_zarr(tmp_path / "scene.zarr").scene),
    ):
        with pytest.raises(ld.LdtsaError, match="would change the input"):
            ld.write(theirs * 1, tmp_path / name, overwrite=True)
    with pytest.raises(ld.LdtsaError, match="ingested scene"):
        ld.write(model.predict(SCENE), tmp_path / "scene.zarr", overwrite=True)
    SCENE.to_zarr(tmp_path / "theirs.zarr", consolidated=False)
    ld.write(TRUTH, tmp_path / "ours.zarr")
    (tmp_path / "ours.zarr" / "thesis.txt").write_text("years of work")
    for name in ("theirs.zarr", "ours.zarr"):
        with pytest.raises(FileExistsError, match="never replaced"):
            ld.write(TRUTH, tmp_path / name, overwrite=True)
    with pytest.raises(ld.LdtsaError, match="ending in .zarr or .tif"):
        ld.write(TRUTH, tmp_path, overwrite=True)


@pytest.mark.parametrize("name", ["map.tif", "map.zarr"])
def test_a_repeated_call_does_only_the_unfinished_tiles(model, tmp_path, interrupted, name):
    scene, reads = counted(SCENE, tmp_path)
    interrupted(ld.write, model.predict(scene), tmp_path / name)
    assert name == "map.zarr" or not (tmp_path / name).exists()
    with pytest.raises(FileExistsError, match="another model, source or options"):
        ld.write(model.predict(SCENE), tmp_path / name)
    before = len(reads())
    ld.write(model.predict(scene), tmp_path / name)
    assert len(reads()) - before == 20 - 7
    np.testing.assert_array_equal(open_layer(tmp_path / name), model.predict(SCENE))


@pytest.mark.slow
def test_resuming_with_context_leaves_no_seam(tmp_path, interrupted):
    results = ld.SceneClassifier(context=2).fit(SCENE, LABELS).apply(counted(SCENE, tmp_path)[0])
    interrupted(ld.write, results, tmp_path / "out.zarr")
    ld.write(results, tmp_path / "out.zarr")
    for name in results:
        np.testing.assert_array_equal(xr.open_zarr(tmp_path / "out.zarr")[name], results[name])


def test_an_unfinished_store_shows_nodata_and_a_mark(tmp_path, interrupted):
    from_zero = (TRUTH - 1).assign_attrs(nodata=255).chunk(y=16, x=16).rename("classes")
    interrupted(ld.write, from_zero, tmp_path / "map.zarr")
    found = xr.open_zarr(tmp_path / "map.zarr")
    assert found.attrs["ldtsa_status"] == "incomplete"
    assert ((found.classes == from_zero) | (found.classes == 255)).all()
    assert store.progress(str(tmp_path / "map.zarr")) == (7, 20)
    with pytest.raises(ld.LdtsaError, match="(?i)unfinished|incomplete"):
        ld.open_scene(tmp_path / "map.zarr")


@pytest.mark.parametrize("name", ["map.tif", "map.zarr"])
def test_a_failed_overwrite_keeps_the_old_result(model, tmp_path, interrupted, name):
    ld.write(TRUTH * 0 + 9, tmp_path / name)
    classes = model.predict(SCENE.chunk(y=16, x=16))
    interrupted(ld.write, classes, tmp_path / name, overwrite=True)
    assert (open_layer(tmp_path / name) == 9).all()
    ld.write(classes, tmp_path / name, overwrite=True)
    np.testing.assert_array_equal(open_layer(tmp_path / name), classes)


@pytest.mark.slow
@pytest.mark.parametrize("context", [0, 4])
def test_the_planned_memory_holds(tmp_path, context):
    scene, truth = fields(400, 400, bands=100)
    scene.to_zarr(tmp_path / "scene.zarr", encoding={"scene": {"chunks": scene.shape}}, consolidated=False)
    model = ld.SceneClassifier(context=context).fit(scene[:, :60, :70], scattered(truth[:60, :70]))
    scene = ld.open_scene(tmp_path / "scene.zarr")
    ld.write(model.apply(scene[:, :9]), tmp_path / "warm-up.zarr")
    with dask.config.set(scheduler="synchronous"):
        tracemalloc.start()
        plan = ld.write(model.apply(scene), tmp_path / "out.zarr")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak <= plan.task_bytes <= 3 * peak
    assert plan.task_bytes <= model.plan(scene, classes=4).task_bytes


@pytest.mark.slow
def test_a_job_too_large_for_the_workers_is_refused_before_it_starts(client, tmp_path):
    huge = on_grid(dask.array.zeros((5000, 2048, 2048), chunks=(5000, 2048, 2048)), Grid(2048, 2048), "band")
    scene = counted(SCENE, tmp_path)[0]
    assert ld.write(scene, tmp_path / "out.zarr", dry_run=True).tiles == 20
    wide = xr.Dataset({f"copy{n}": huge for n in range(200)})
    with pytest.raises(ld.LdtsaError, match="needs about .* but has"):
        ld.write(wide, tmp_path / "out.zarr")
    assert not (tmp_path / "out.zarr").exists()


@pytest.mark.slow
@pytest.mark.parametrize("chunks", [7, 16, 45])
def test_context_across_the_gaps_of_a_mosaic_equals_the_whole_scene(tmp_path, chunks):
    model = ld.SceneClassifier(context=2).fit(SCENE, LABELS)
    for name, tile in {"a": SCENE[:, :32, :16], "b": SCENE[:, 32:, 16:48], "c": SCENE[:, :20, 64:]}.items():
        ld.write(tile, tmp_path / f"tiles/{name}.tif")
    mosaic = ld.open_scene(tmp_path / "tiles", chunks=chunks)
    ld.write(model.apply(mosaic), tmp_path / "out.zarr")
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "out.zarr"), model.apply(mosaic.compute()))


def test_gaps_in_a_mosaic_cost_no_task_and_no_storage(model, tmp_path):
    ld.write(SCENE[:, :16, :16], tmp_path / "tiles/a.tif")
    ld.write(SCENE[:, 48:, 64:], tmp_path / "tiles/b.tif")
    plan = ld.write(model.apply(ld.open_scene(tmp_path / "tiles", chunks=16)), tmp_path / "out.zarr")
    assert (plan.tiles, plan.empty_tiles) == (2, 18)
    assert len([path for path in (tmp_path / "out.zarr/components/c").rglob("*") if path.is_file()]) == 2
    assert np.count_nonzero(xr.open_zarr(tmp_path / "out.zarr").classes) == 16 * 16 + 12 * 6


def test_results_align_exactly_with_a_scene_in_degrees(model, tmp_path):
    step = 0.000269494585236
    scene = scene_array(SCENE.values, Grid(60, 70, Affine(step, 0, 13.1, 0, -step, 52.3)), bands_of(SCENE))[
        :, 3:, 5:
    ]
    ld.write(model.predict(scene), tmp_path / "map.zarr")
    for classes in (model.predict(scene), xr.open_zarr(tmp_path / "map.zarr").classes):
        assert classes.where(scene[0] > 0).shape == (57, 65)


def test_a_mask_of_one_class_has_no_nodata(model, tmp_path):
    ld.write(model.predict(SCENE) == 2, tmp_path / "mask.tif")
    with rasterio.open(tmp_path / "mask.tif") as file:
        assert file.nodata is None
        np.testing.assert_array_equal(file.read(1), model.predict(SCENE) == 2)


@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
@pytest.mark.parametrize("band", [slice(None), 3], ids=["cube", "one band"])
def test_a_scale_that_arithmetic_applied_is_not_declared_again(tmp_path, name, band):
    stored = SCENE.copy()
    stored[:, 0, 0] = -9999
    ld.write(stored, tmp_path / "scene.tif")
    ld.write(ld.open_scene(tmp_path / "scene.tif")[band] * 1e-4, tmp_path / name)
    found = ld.open_scene(tmp_path / name)
    expected = bands_of(stored).physical(stored.values, np.float32)[band]
    np.testing.assert_allclose(
        bands_of(found).physical(found.values, np.float32).squeeze(), expected, rtol=1e-6
    )
