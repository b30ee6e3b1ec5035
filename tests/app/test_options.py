"""The options of scenes, labels and models reach the library, from a command line and from a recipe."""

import json
import os
import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from shapely import box

import ldtsa_dask as ld
from ldtsa_dask.app import recipe, settings
from ldtsa_dask.io.scenes import open_layer
from tests.commands import write_job, write_points
from tests.scenes import ORIGIN, UTM, fields

FIT = "scene.tif --labels train.tif --context 0"


@pytest.fixture(autouse=True)
def truth(tmp_path):
    return write_job(tmp_path)


def job_of(tmp_path, lines):
    (tmp_path / "job.yaml").write_text(f"job: fit\nscene: a.tif\nlabels: a.gpkg\noutput: a.npz\n{lines}")
    return recipe.validate(settings.read(tmp_path / "job.yaml"), "job.yaml")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("", {}),
        ("mask: no", {"mask": False}),
        ("mask: true", {}),
        ("mask: cloud\ntime: 1MS", {"mask": "cloud", "time": "1MS"}),
        ("bands: [B02, 8, [400, 900]]", {"bands": ["B02", "8", (400, 900)]}),
        ("aoi: [13, 52, 13.5, 52.5]", {"aoi": (13, 52, 13.5, 52.5)}),
        ("nodata: 0\nscale: 2.75e-5\noffset: -0.2", {"nodata": 0, "scale": 2.75e-5, "offset": -0.2}),
        ("nodata: .NaN\nscale: 1,2", {"nodata": np.nan, "scale": [1, 2]}),
    ],
)
def test_scene_keys_are_read_and_survive_saving(tmp_path, lines, expected):
    job = job_of(tmp_path, lines)
    (tmp_path / "saved.yaml").write_text(job.resolved())
    saved = recipe.validate(settings.read(tmp_path / "saved.yaml"), "saved.yaml")
    np.testing.assert_equal(job.for_open_scene(), expected)
    np.testing.assert_equal(saved.for_open_scene(), expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--mask a.tif --no-mask", "contradict"),
        ("--unknown --no-unknown", "--unknown/--no-unknown is given 2 times"),
        ("--scale much", "scale: expected a number"),
        ("--nodata none", "nodata: expected a number, or nan"),
        ("--colours water=blue,corn", "colours: expected a file, or a colour for each class"),
        ("--colours 1=blue,1=red", "colours: expected a file, or a colour for each class"),
    ],
)
def test_contradictions_and_wrong_values_are_refused(refused, options, cause):
    assert cause in refused(f"fit {FIT} -o model.npz {options}")


def write_mask_and_area(truth):
    """clouds.tif covers the first five rows, and area.gpkg the first 56 columns."""
    clouds = xr.zeros_like(truth)
    clouds[:5] = 1
    ld.write(clouds, "clouds.tif")
    gpd.GeoDataFrame(geometry=[box(*ORIGIN @ (0, 60), *ORIGIN @ (56, 0))], crs=UTM).to_file("area.gpkg")


@pytest.mark.slow
def test_options_shape_the_map_and_the_saved_recipe_repeats_it_from_elsewhere(ok, truth):
    write_mask_and_area(truth)
    options = (
        "--mask clouds.tif --aoi area.gpkg --bands 2-9 --n-components 2 --colours 1=#102030 --no-unknown"
    )
    ok(f"classify {FIT} {options} -o out")
    result = xr.open_zarr("out/result.zarr")
    assert result.components.shape == (2, 60, 56)
    assert not result.classes[:5].any()
    assert (result.classes[5:] == truth[5:, :56]).mean() > 0.9
    assert "unknown" not in result.classes.attrs
    model = ld.SceneClassifier.load("out/model.npz")
    assert len(model.bands_) == 8
    assert model.legend_.colours[0] == "#102030"

    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    ok("run ../out/recipe.yaml -o again")
    again = xr.open_zarr("again/result.zarr")
    assert again.attrs["ldtsa_model"] == result.attrs["ldtsa_model"]
    np.testing.assert_array_equal(again.classes, result.classes)


def test_declared_values_reach_the_scene(ok):
    ok("ingest scene.tif --nodata 7 --scale 0.5 --offset -2 -o cube.zarr")
    facts = ok("info cube.zarr")
    assert "0.5; -2" in facts
    assert facts.split("nodata")[1].split()[0] == "7"


@pytest.mark.parametrize(
    "line",
    [
        f"fit {FIT} --mask clouds.tif -o clouds.tif",
        f"fit {FIT} --aoi area.gpkg -o area.gpkg",
        "predict model.npz scene.tif --mask clouds.tif -o clouds.tif",
        "suggest model.npz scene.tif --within area.gpkg -o area.gpkg",
    ],
)
def test_masks_and_areas_are_inputs_and_never_replaced(refused, truth, line):
    write_mask_and_area(truth)
    assert "would change the input" in refused(f"{line} --overwrite")


@pytest.mark.slow
def test_repeated_labels_and_test_labels_are_all_used(ok, truth):
    write_points("a.gpkg", truth, [1, 2], 10, column="crop")
    write_points("b.gpkg", truth, [3, 4], 12)
    write_points("c.gpkg", truth, [1, 3], 20, seed=1)
    write_points("d.gpkg", truth, [2, 4], 30, seed=1)
    labels = "--labels a.gpkg --labels b.gpkg --test c.gpkg --test d.gpkg --column crop"
    ok(f"classify scene.tif {labels} --context 0 -o out")
    used = ld.SceneClassifier.load("out/model.npz").summary_.used
    assert used == {"crop 1": 10, "crop 2": 10, "crop 3": 12, "crop 4": 12}
    assert json.loads(Path("out/report.json").read_text())["accuracy"]["n"] == 100
    ok("assess out/classes.tif --labels c.gpkg --labels d.gpkg -o both.json")
    assert json.loads(Path("both.json").read_text())["n"] == 100


@pytest.mark.slow
def test_fills_and_unknown_pixels_are_counted_and_novelty_is_written(ok):
    scene = fields()[0]
    scene[:, :3] = 0
    scene[:, 30:] += 6000
    ld.write(scene, "cloudy.tif")
    ok(f"fit {FIT} -o model.npz")

    said = ok("predict model.npz cloudy.tif --novelty -o map.zarr")
    assert "210 pixels hold an undeclared fill" in said
    assert f"{30 / 57:.1%} of the map is unknown" in said
    assert "cloud" in said
    result = xr.open_zarr("map.zarr")
    assert (result.classes[30:] == result.classes.attrs["unknown"]).all()
    assert result.novelty[30:].min() > result.novelty[3:30].max()
    ok("predict model.npz cloudy.tif --novelty -o novelty.tif")
    np.testing.assert_array_equal(open_layer("novelty.tif"), result.novelty)
    assert "unknown" not in ok("predict model.npz cloudy.tif --no-unknown -o known.tif")
    assert set(np.unique(open_layer("known.tif")[3:])) <= {1, 2, 3, 4}


def test_the_unlabelled_values_of_a_label_raster_can_be_given(ok):
    labels = open_layer("train.tif").compute()
    labels[:5] = 255
    labels.attrs = {}
    ld.write(labels, "filled.tif")
    ok("fit scene.tif --labels filled.tif --labels-nodata 0 --labels-nodata 255 --context 0 -o model.npz")
    assert list(ld.SceneClassifier.load("model.npz").classes_) == [1, 2, 3, 4]


def test_info_shows_dates_and_masks(ok, truth):
    write_mask_and_area(truth)
    days = pd.to_datetime(["2024-05-01", "2024-06-11"])
    for day in days:
        shutil.copy("scene.tif", f"s2_{day:%Y%m%d}.tif")
    facts = ok("info 's2_*.tif' --mask clouds.tif")
    assert "2: 2024-05-01, 2024-06-11" in facts
    assert "--time" in facts
    assert "clouds.tif" in facts
