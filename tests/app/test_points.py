"""`ldtsa suggest` and `ldtsa reference`, whose files the user fills in."""

import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import pytest

import ldtsa_dask as ld
from tests.commands import write_job, write_points

REFERENCE = "reference test.tif -n 40 -o points.gpkg"


@pytest.fixture(autouse=True)
def truth(tmp_path):
    return write_job(tmp_path)


def fill_in(path, truth, rows=slice(None)):
    points = gpd.read_file(path)
    codes = truth.values[points["row"], points["col"]]
    points.loc[points.index[rows], "class"] = codes[rows].astype(str)
    points.to_file(path)


@pytest.mark.slow
def test_suggestions_that_are_partly_filled_in_join_the_labels(ok, refused, truth):
    ok("fit scene.tif --labels train.tif --context 0 -o model.npz")
    assert "12 places" in ok("suggest model.npz scene.tif -n 12 -o next.gpkg")
    expected = ld.suggest(ld.SceneClassifier.load("model.npz"), "scene.tif", 12)
    assert gpd.read_file("next.gpkg").geometry.geom_equals(expected.geometry.reset_index(drop=True)).all()

    fill_in("next.gpkg", truth, slice(9))
    assert "9 of its classes filled in" in refused("suggest model.npz scene.tif -o next.gpkg --overwrite")
    ok("fit scene.tif --labels train.tif --labels next.gpkg --context 0 -o better.npz")
    assert sum(ld.SceneClassifier.load("better.npz").summary_.used.values()) == 60 + 9


def test_a_reference_sample_gives_areas(ok, truth):
    assert "40 points" in ok(REFERENCE)
    assert gpd.read_file("points.gpkg").crs == truth.rio.crs
    fill_in("points.gpkg", truth)
    assert "100.0%" in ok("assess test.tif --labels points.gpkg --probability-sample")


def test_untouched_points_are_replaced_only_on_request(ok, refused):
    ok(REFERENCE)
    assert "already exists" in refused(REFERENCE)
    ok("reference test.tif -n 60 -o points.gpkg --overwrite")
    assert len(gpd.read_file("points.gpkg")) == 60


def add_notes(path, truth):
    gpd.read_file(path).assign(note="ask the farmer").to_file(path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda path, truth: fill_in(path, truth, slice(1)), "has 1 of its classes filled in"),
        (add_notes, "has other columns"),
        (lambda path, truth: gpd.read_file(path).to_file(path, layer="more"), "holds other data"),
        (lambda path, truth: write_points(path, truth, [1], 3, column="crop"), "holds other data"),
        (lambda path, truth: Path(path).write_text("notes"), "is not a file of points"),
    ],
)
def test_a_file_that_was_worked_on_is_never_replaced(ok, refused, truth, edit, cause):
    ok(REFERENCE)
    edit("points.gpkg", truth)
    before = Path("points.gpkg").read_bytes()
    assert cause in refused(f"{REFERENCE} --overwrite")
    assert Path("points.gpkg").read_bytes() == before


def test_a_file_that_a_gis_has_open_is_never_replaced(ok, refused):
    ok(REFERENCE)
    with closing(sqlite3.connect("points.gpkg")) as gis:
        gis.execute("PRAGMA journal_mode=WAL")
        gis.execute("SELECT * FROM points").fetchall()
        assert "open in another program" in refused(f"{REFERENCE} --overwrite")


def test_points_go_to_a_geopackage(refused):
    assert "End it in .gpkg" in refused("reference test.tif -o points.shp")
