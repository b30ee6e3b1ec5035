import json

import dask
import numpy as np
import pytest
import xarray as xr
from affine import Affine
from pyproj import Geod, Transformer
from pytest import approx
from rasterio.crs import CRS
from sklearn import metrics

from ldtsa_dask import LdtsaError, assess, open_scene, sample, split_labels
from ldtsa_dask.accuracy import Assessment, class_areas
from ldtsa_dask.labels.sampling import encode_training
from ldtsa_dask.scene.arrays import grid_of, legend_attrs, on_grid
from ldtsa_dask.scene.grid import Grid
from ldtsa_dask.scene.legend import Legend
from tests.labelling import box, features, point
from tests.scenes import ORIGIN, UTM, fields, scattered

SCENE, TRUTH = fields()
RNG = np.random.default_rng(0)
MAP = TRUTH.where(RNG.random((60, 70)) < 0.7, RNG.integers(1, 5, (60, 70), "uint8")).assign_attrs(nodata=0)


def named(*names):
    return TRUTH.assign_attrs(nodata=0, **legend_attrs(Legend.of(range(1, 5), dict(enumerate(names, 1)))))


@pytest.mark.slow
def test_the_measures_are_those_of_scikit_learn(tmp_path, client):
    MAP.rio.to_raster(tmp_path / "map.tif")
    truth = TRUTH.values.ravel()
    mapped = MAP.values.ravel()
    for report in (
        assess(MAP.chunk(y=25, x=31), TRUTH.chunk(y=40, x=22)),
        assess(xr.Dataset({"confidence": MAP / 4, "classes": MAP}), TRUTH.values),
        assess(tmp_path / "map.tif", TRUTH),
        Assessment.from_predictions(truth, mapped, Legend.of([1, 2, 3, 4]), "all"),
    ):
        assert np.array_equal(report.confusion, metrics.confusion_matrix(truth, mapped))
        assert report.overall_accuracy == approx(metrics.accuracy_score(truth, mapped))
        assert report.average_accuracy == approx(metrics.balanced_accuracy_score(truth, mapped))
        assert report.kappa == approx(metrics.cohen_kappa_score(truth, mapped))
        users, producers, *_ = metrics.precision_recall_fscore_support(truth, mapped)
        assert np.allclose(report.per_class[["users_accuracy", "producers_accuracy"]].T, [users, producers])


@pytest.mark.parametrize("labels", [TRUTH.chunk(25), features((1, box(0, 0, 60, 70)))])
def test_a_lazy_map_is_computed_once(labels):
    blocks = []
    lazy = MAP.chunk(y=30, x=35)
    lazy.data = lazy.data.map_blocks(lambda block: blocks.append(1) or block, meta=lazy.data._meta)
    with dask.config.set(scheduler="synchronous"):
        assert assess(lazy, labels).n == 4200
    assert len(blocks) == 4


def test_reference_rasters_on_other_grids():
    fine = on_grid(TRUTH.values.repeat(3, 0).repeat(3, 1), Grid(180, 210, ORIGIN @ Affine.scale(1 / 3), UTM))
    assert np.array_equal(assess(MAP.chunk(25), fine.chunk(64)).matrix, assess(MAP, TRUTH).matrix)
    report = assess(MAP[10:, :50].chunk(25), TRUTH)
    assert (report.n, report.counts["off_map"]) == (2500, 1700)


def test_classes_match_by_name_and_not_by_code():
    classes = named("wheat", "Rye", "oats", "barley")
    labels = features(("wheat", point(0, 0)), ("rye ", point(0, 14)), ("apple", point(0, 28)))
    report = assess(classes, labels)
    assert report.overall_accuracy == approx(2 / 3) and report.confusion.loc["apple", "oats"] == 1
    assert any("Not on the map" in note and "apple" in note for note in report.notes)
    assert assess(classes, named("Rye", "wheat", "barley", "oats")).overall_accuracy == 0
    with pytest.raises(LdtsaError, match="map has only codes"):
        assess(TRUTH, labels)
    with pytest.raises(LdtsaError, match="none of the map's"):
        assess(classes, labels[2:])


def test_bare_codes_are_not_matched_with_codes_that_names_got_by_alphabet():
    classes = named("barley", "oats", "rye", "wheat")
    assert assess(classes, TRUTH).overall_accuracy == 1
    with pytest.raises(LdtsaError, match="do not fit the map's"):
        assess(classes, 5 - TRUTH)


def test_labels_in_the_gaps_of_a_mosaic_are_on_nodata(tmp_path):
    for n, part in enumerate((TRUTH[:20, :20], TRUTH[40:, 40:])):
        part.rio.write_nodata(0).rio.to_raster(tmp_path / f"{n}.tif")
    classes = open_scene(tmp_path, chunks=20)
    for labels in (TRUTH, features((1, box(0, 0, 60, 70)))):
        report = assess(classes, labels)
        assert (report.n, report.counts["on_nodata"]) == (1000, 3200)


def test_labels_that_cannot_be_compared_are_counted():
    classes = TRUTH.where(TRUTH != 2, 0)
    labels = features(
        *((1, point(*at)) for at in ((0, 0), (0, 0), (0, 14), (-5, 0))),
        (1, box(5, 5, 7, 7)),
        (3, box(6, 6, 7, 7)),
    )
    report = assess(classes, labels)
    assert report.n == 5
    assert report.counts == {"off_map": 1, "on_nodata": 1, "in_conflict": 1, "on_training": 0}
    with pytest.raises(LdtsaError, match="1 on nodata"):
        assess(classes, labels[2:3])
    with pytest.raises(LdtsaError, match="No label lies on the map"):
        assess(classes, labels[3:4])


def test_class_zero_counts():
    classes = (TRUTH - 1).assign_attrs(nodata=255)
    assert assess(classes, classes).n == assess(TRUTH - 1, classes).n == 4200


def test_a_class_that_the_map_lacks_keeps_its_own_code():
    names = {1: "oak", 2: "rye", 3: "sand", 4: "water"}
    classes = TRUTH.where(TRUTH != 2, 1).assign_attrs(legend_attrs(Legend.of([1, 3, 4], names)))
    report = assess(classes, TRUTH.assign_attrs(legend_attrs(Legend.of(names, names))))
    assert report.legend.name_of == names
    assert report.overall_accuracy == approx((TRUTH != 2).mean().item())


def test_overlap_with_training_pixels_is_reported():
    train = scattered(TRUTH)
    samples = sample(SCENE, train)
    carrying = MAP.assign_attrs(training_pixels=encode_training(samples.rows, samples.cols, grid_of(SCENE)))
    for report in (
        assess(carrying, TRUTH),
        assess(MAP, TRUTH, training=samples),
        assess(MAP, TRUTH, training=train),
    ):
        assert "60 of the 4,200 test labels overlap training pixels" in str(report)
    # As `xr.open_zarr(path).classes` is after a plain `to_zarr`.
    assert assess(carrying.drop_vars("spatial_ref"), TRUTH).counts["on_training"] == 60
    assert assess(carrying[20:], TRUTH).counts["on_training"] == np.count_nonzero(train[20:])
    assert "overlap" not in str(assess(carrying, TRUTH, probability_sample=True))
    assert "overlap" in str(assess(carrying, train, probability_sample=True))
    train, test = split_labels(TRUTH)
    assert "overlap" not in str(assess(MAP, test, training=train))


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (4326, Affine(0.5, 0, 160, 0, -0.5, 90)),
        (4326, Affine(0.001, 0, 10, 0, -0.001, 60)),
        (3857, Affine(5000, 0, 1e6, 0, -5000, 9e6)),
        (3413, Affine(3000, 0, -1e5, 0, -3000, 1e5)),
        (2264, Affine(100, 0, 2e6, 0, -100, 7e5)),
        # Across the antimeridian: in degrees, equal-area, Web Mercator, UTM and Mercator on the Pacific.
        (4326, Affine(0.01, 0, 179.7, 0, -0.01, -16)),
        (4326, Affine(0.01, 0, -180.3, 0, -0.01, 66)),
        (6933, Affine(1000, 0, 17_340_000, 0, -1000, -2e6)),
        (3857, Affine(1000, 0, 20_000_000, 0, -1000, 9e6)),
        (32601, Affine(10, 0, 332_500, 0, -10, 6_655_000)),
        (3832, Affine(1000, 0, 3_300_000, 0, -1000, -2e6)),
    ],
)
def test_areas_are_those_on_the_ground(crs, transform):
    grid = Grid(60, 70, transform, CRS.from_epsg(crs))
    codes = np.where(np.arange(60)[:, None] < 20, 1, 2) * np.ones(70, int)
    rows = np.r_[np.zeros(700), np.linspace(0, 20, 700), np.full(700, 20), np.linspace(20, 0, 700)]
    cols = np.r_[np.linspace(0, 70, 700), np.full(700, 70), np.linspace(70, 0, 700), np.zeros(700)]
    outline = Transformer.from_crs(crs, 4326, always_xy=True).transform(*grid.to_map(rows, cols))
    expected = abs(Geod(ellps="WGS84").polygon_area_perimeter(*outline)[0]) / 1e4
    areas = class_areas(on_grid(codes, grid).chunk(33))
    assert areas[0]["hectares"] == approx(expected, rel=5e-4)
    assert class_areas(on_grid(codes, grid).chunk(y=7, x=50)) == areas


def test_utm_pixels_have_their_nominal_area_and_bare_ones_none():
    assert class_areas(TRUTH)[0] == {"code": 1, "name": "1", "pixels": 1050, "hectares": approx(94.5)}
    assert class_areas(TRUTH.values)[0] == {"code": 1, "name": "1", "pixels": 1050, "hectares": None}


def test_a_probability_sample_adjusts_areas():
    classes = on_grid(
        np.where(np.arange(100) < 10, 1, 2) * np.ones((100, 1), int), Grid(100, 100, ORIGIN, UTM)
    )
    points = [(1 + (n >= 8), point(n, 0)) for n in range(10)] + [
        (2 - (n >= 9), point(n, 50)) for n in range(10)
    ]
    report = assess(classes, features(*points), probability_sample=True)
    row = report.per_class.loc["1"]
    assert (row.hectares, row.adjusted_hectares) == approx((90, 0.8 * 90 + 0.1 * 810))
    assert row.adjusted_hectares_margin == approx(
        1.96 * np.sqrt((90**2 * 0.16 + 810**2 * 0.09) / 9), rel=1e-4
    )
    assert report.to_dict()["adjusted_overall_accuracy"] == approx(0.89)
    assert "153.00 +/- 160.49 (0 to 313.49)" in str(report)
    assert "Area-weighted overall accuracy 89.0% (71.2 to 100.0)" in str(report)
    sparse = assess(classes, features(points[0]), probability_sample=True)
    assert "90.00% of the map" in str(sparse) and json.dumps(sparse.to_dict(), allow_nan=False)
    with pytest.raises(LdtsaError, match="polygons"):
        assess(classes, features((1, box(0, 0, 5, 5))), probability_sample=True)


def test_names_stay_text():
    names = ("<b>", "=1+1", "$x$", "水稻")
    report = assess(named(*names), TRUTH)
    assert all(name in str(report) for name in names)
    assert tuple(row["name"] for row in report.to_dict()["classes"]) == names
    page = report._repr_html_()
    assert "<b>" not in page and "$x$" not in page and "&lt;b&gt;" in page and "水稻" in page
