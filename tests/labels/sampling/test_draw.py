import json
import tracemalloc
from dataclasses import dataclass, replace

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from ldtsa_dask import LdtsaError, sample
from ldtsa_dask.labels.sampling import Summary
from ldtsa_dask.parallel.lazy import lazy_scene
from ldtsa_dask.scene.arrays import bands_of, grid_of, scene_array
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.grid import Grid
from ldtsa_dask.scene.source import Source
from tests.labelling import box, drawn, features, point
from tests.scenes import ORIGIN, UTM, fields, scattered

SCENE, TRUTH = fields()


@dataclass(kw_only=True, eq=False)
class Endless(Source):
    """A scene of any size whose two bands are each pixel's row and column. It notes what is read."""

    def read(self, window, bands=slice(None)):
        READS.append(window)
        return np.mgrid[window.slices].astype("int32")


READS = []


def endless(side):
    READS.clear()
    grid, dtype = Grid(side, side, ORIGIN, UTM), np.dtype("int32")
    return lazy_scene(
        Endless(grid=grid, bands=Bands.of(2), dtype=dtype, block=(64, 64), urls=(), token=str(side))
    )


def altered(values, **bands):
    return scene_array(values, grid_of(SCENE), replace(bands_of(SCENE), **bands))


def test_the_table_holds_physical_values_in_pixel_order():
    labels = scattered(TRUTH)
    samples, (rows, cols) = sample(SCENE, labels), np.nonzero(labels.values)
    assert np.array_equal([samples.rows, samples.cols, samples.y], [rows, cols, labels.values[rows, cols]])
    assert np.allclose(samples.X, SCENE.values[:, rows, cols].T * 1e-4)
    assert samples.take(samples.y == 2).legend.codes == (2,)
    assert np.array_equal(samples.to_frame()["band_12"], samples.X[:, -1])
    assert Summary.from_dict(json.loads(json.dumps(samples.summary.to_dict()))) == samples.summary


@pytest.mark.slow
def test_the_cap_and_the_groups_do_not_depend_on_chunks_or_workers(client):
    scene, truth = fields(330, 340, bands=3)
    one = sample(scene, truth, max_per_class=50)
    two = sample(scene.chunk(band=2, y=170, x=123), truth.chunk(y=100, x=77), max_per_class=50)
    for name in ("X", "y", "rows", "cols", "groups"):
        assert np.array_equal(getattr(one, name), getattr(two, name))
    assert one.summary == two.summary
    assert set(one.summary.used.values()) == {50} and "Capped at 50" in str(one.summary)
    assert not np.array_equal(one.rows, sample(scene, truth, max_per_class=50, random_state=1).rows)


def test_a_million_tiles_are_read_only_under_the_labels():
    far = 1_000_000
    labels = features(("a", box(3, 3, 9, 9)), ("b", box(far, far, far + 5, far + 5)), ("b", point(5, far)))
    samples = sample(endless(1_024_000), labels)
    assert np.array_equal(samples.X, np.c_[samples.rows, samples.cols]) and len(samples) == 62
    assert len(READS) == 3


@pytest.mark.slow
def test_huge_polygons_take_bounded_memory():
    labels = features(("a", box(0, 0, 500_000, 900_000)), ("b", box(500_000, 0, 900_000, 900_000)))
    scene = endless(1_024_000)
    tracemalloc.start()
    with dask.config.set(scheduler="synchronous"):
        samples = sample(scene, labels, max_per_class=40)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6 and len(READS) <= 100
    assert np.array_equal(samples.y, 1 + (samples.rows >= 500_000)) and len(samples) == 80
    assert samples.summary.found["a"] == pytest.approx(4.5e11, rel=0.01)


@pytest.mark.parametrize("fill", [-9999, 0, np.nan])
def test_dead_and_bad_bands_go_before_pixels_are_masked(fill):
    values = SCENE.values.astype("float32")
    values[3], values[:, :2], values[7, 30:], values[5, 10, 10] = fill, fill, fill, 0
    samples = sample(altered(values, nodata=np.full(12, fill), good=np.arange(12) != 7), TRUTH)
    assert samples.band_index.tolist() == [0, 1, 2, 4, 5, 6, 8, 9, 10, 11]
    assert list(samples.summary.dropped_bands.values()) == ["nodata at every label", "flagged bad"]
    assert (len(samples), samples.summary.on_nodata) == (58 * 70, 140)
    assert np.isfinite(samples.X).all()


def test_a_class_wholly_on_nodata_is_named_and_the_rest_kept():
    values = SCENE.values.copy()
    values[2, TRUTH.values == 3] = -9999
    samples = sample(altered(values), TRUTH)
    assert samples.legend.codes == (1, 2, 4) and samples.X.shape[1] == 12
    assert "Class 3 is left out: it lies wholly on nodata" in str(samples.summary)
    with pytest.raises(LdtsaError, match="All 4,200 labelled pixels lie on nodata"):
        sample(altered(values * 0 - 9999), TRUTH)


@pytest.mark.parametrize("others_valid", [True, False])
def test_a_class_mostly_on_nodata_is_not_starved(others_valid):
    scene, truth = fields(330, 340, bands=3)
    hidden = (truth.values == 1) | (not others_valid)
    hidden[:3, :28] = False
    scene.values[:, hidden] = -9999
    used = sample(scene, truth, max_per_class=30).summary.used
    assert used == {"1": 30, "2": 30, "3": 30 * others_valid, "4": 30 * others_valid}


def test_groups_are_polygons_regions_or_lone_pixels():
    polygons = features(
        ("a", box(0, 0, 2, 2)), ("a", box(1, 1, 3, 3)), ("a", box(3, 0, 4, 3)), ("b", box(9, 9, 10, 11))
    )
    samples = sample(SCENE, polygons)
    assert samples.groups.tolist() == [0] * 7 + [1] * 3 + [2] * 2
    assert samples.summary.single_group == ("b",)
    labels = np.zeros((60, 70), int)
    labels[range(10), range(10)], labels[20::8, 20] = 1, 2
    assert sample(SCENE, labels).groups.tolist() == [0] * 10 + [1, 2, 3, 4, 5]
    points = features(*((labels[at], point(*at)) for at in zip(*np.nonzero(labels), strict=True)))
    assert sample(SCENE, points).groups.tolist() == [0] * 10 + [1, 2, 3, 4, 5]


@pytest.mark.parametrize("option", [{"max_per_class": 0}, {"max_per_class": 0.5}, {"random_state": -1}])
def test_bad_options(option):
    with pytest.raises(LdtsaError, match=next(iter(option))):
        sample(SCENE, TRUTH, **option)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("int16", -9999), ("int16", -32768), ("uint16", 0), ("float32", -3.4e38), ("float32", -1e30)],
)
def test_labels_on_an_undeclared_fill_are_counted_and_not_trained_on(dtype, fill):
    values = np.random.default_rng(0).integers(1, 200, SCENE.shape).astype(dtype)
    values[:, :2] = fill
    scene = scene_array(values, grid_of(SCENE), Bands.of(len(values)))
    samples = sample(scene, TRUTH, max_per_class=None)
    assert samples.X.shape == (58 * 70, 12) and samples.X.min() == 1
    assert (samples.summary.on_nodata, samples.summary.on_fill) == (140, 140)
    assert "Labels dropped: 140 on an undeclared fill." in samples.summary.notes
    declared = sample(scene.assign_attrs(_FillValue=fill), TRUTH).summary
    assert (declared.on_nodata, declared.on_fill) == (140, 0)


@pytest.mark.parametrize("side", [300, 30_000])
@pytest.mark.parametrize("sources", [1, 2])
def test_a_large_polygon_does_not_crowd_out_the_points_of_its_class(side, sources):
    places = [(side + 10 + 7 * n, 3 + 50 * (n % 5)) for n in range(12)]
    small = features(*(("a", point(*at)) for at in places), ("a", box(0, side + 5, 2, side + 7)))
    large = features(("a", box(0, 0, side, side)), ("b", box(5, side + 5, 9, side + 9)))
    labels = [large, small] if sources == 2 else pd.concat([large, small])
    samples = sample(endless(40_000), labels, max_per_class=150)
    assert samples.summary.used == {"a": 150, "b": 16}
    assert set(places) | {(0, side + 5), (1, side + 6)} <= drawn(samples).keys()


def test_a_large_region_does_not_crowd_out_single_pixels_nor_specks_the_fields():
    scene = fields(400, 400, bands=2)[0]
    image = np.zeros((400, 400), "uint8")
    image[:300, :200] = 1
    image[320, 0:200:10] = 1
    image[:200, 210:] = 2
    image[210::2, 210::2] = 2
    labels = xr.DataArray(image, dims=("y", "x"))
    one, two = (sample(scene, labels.chunk(size), max_per_class=100) for size in (400, 130))
    assert drawn(one) == drawn(two) and np.array_equal(one.groups, two.groups)
    assert np.count_nonzero(one.rows[one.y == 1] == 320) == 20
    assert np.count_nonzero(one.rows[one.y == 2] < 200) > 60


def test_points_kilometres_apart_are_independent_however_far_the_others_lie():
    places = [(far + 50 * n, far) for far in (1, 20_000, 39_000) for n in range(4)]
    labels = features(*(("b" if col > 1 else "a", point(row, col)) for row, col in places))
    for crs in (32633, 4326):
        assert len(set(sample(endless(40_000), labels.to_crs(crs)).groups)) == 12


def test_a_summary_from_a_model_of_format_1_is_read():
    values = sample(SCENE, TRUTH).summary.to_dict()
    del values["on_fill"], values["remarks"]
    assert Summary.from_dict(values) == sample(SCENE, TRUTH).summary
