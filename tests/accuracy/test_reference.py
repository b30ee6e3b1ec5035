import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from ldtsa_dask import LdtsaError, assess, sample
from ldtsa_dask.accuracy import reference_sample
from ldtsa_dask.accuracy.reference import _allocation
from ldtsa_dask.scene.arrays import legend_attrs, on_grid
from ldtsa_dask.scene.grid import Grid
from ldtsa_dask.scene.legend import Legend
from tests.scenes import ORIGIN, UTM, fields

LEGEND = Legend.of([1, 2, 3], {1: "forest", 2: "crop", 3: "water"}).with_unknown()
#: By columns: 10 of nodata, 2 of water, 4 of unknown, 24 of crop and 70 of forest.
CODES = np.repeat(np.array([0, 3, 254, 2, 1], "uint8"), [10, 2, 4, 24, 70]) * np.ones((100, 1), "uint8")
MAP = on_grid(CODES, Grid(100, 110, ORIGIN, UTM), attrs=legend_attrs(LEGEND) | {"nodata": 0})


def test_points_follow_the_classes_areas_with_a_minimum_for_rare_ones():
    points = reference_sample(MAP, 238)
    assert points["mapped"].value_counts().to_dict() == {
        "forest": 134,
        "crop": 46,
        "water": 29,
        "unknown": 29,
    }
    assert points["class"].isna().all()
    assert points.crs == UTM
    assert not points.duplicated(["row", "col"]).any()
    under = MAP.sel(x=points.geometry.x.to_xarray(), y=points.geometry.y.to_xarray())
    assert [LEGEND.name_of[code] for code in under.values] == points["mapped"].tolist()
    assert points["mapped"][:40].nunique() == 4


def test_the_points_depend_on_the_seed_and_not_on_the_chunks():
    points = reference_sample(MAP, 40)
    for chunks in ({"y": 17, "x": 33}, {"y": 100, "x": 9}):
        assert reference_sample(MAP.chunk(chunks), 40).equals(points)
    assert not reference_sample(MAP, 40, random_state=1).equals(points)


def test_the_points_are_independent_of_training_pixels_drawn_with_the_same_seed():
    scene, truth = fields()
    training = sample(scene, truth, max_per_class=20, random_state=0)
    points = reference_sample(truth, 80, random_state=0).assign(**{"class": lambda frame: frame["mapped"]})
    assert assess(truth, points, training=training).counts["on_training"] < 8  # 1.5 by chance


def test_every_part_of_a_stratum_is_as_likely():
    points = reference_sample(np.ones((400, 400), "uint8"), 4000)
    counts = np.histogram2d(points["row"], points["col"], 4, [[0, 400], [0, 400]])[0]
    assert counts == approx(250, abs=55)


@given(st.lists(st.integers(1, 10**12), min_size=1, max_size=30), st.integers(60, 5000))
def test_an_allocation_adds_up_and_stays_within_each_class(pixels, n):
    pixels = np.array(pixels)
    n = min(n, pixels.sum())
    sizes = _allocation(pixels, n, None)
    assert sizes.sum() == n
    assert (np.minimum(pixels, 2) <= sizes).all() and (sizes <= pixels).all()


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("grid", [Grid(100, 110, ORIGIN, UTM), Grid(100, 110), Grid(100, 110, ORIGIN)])
def test_the_filled_file_gives_adjusted_areas(grid, tmp_path):
    import geopandas as gpd

    classes = on_grid(CODES, grid, attrs=MAP.attrs)
    truth = np.where(CODES == 254, 3, CODES)
    truth[:20, 40:] = 2
    reference_sample(classes, 400).to_file(tmp_path / "empty.gpkg")
    points = gpd.read_file(tmp_path / "empty.gpkg")
    points["class"] = [LEGEND.name_of[code] for code in truth[points["row"], points["col"]]]
    points.loc[:4, "class"] = None
    points.to_file(tmp_path / "filled.gpkg")

    report = assess(classes, tmp_path / "filled.gpkg", probability_sample=True)
    assert report.n == report.fields == 395
    unit, per_pixel = ("adjusted_hectares", 0.09) if grid.crs else ("adjusted_pixels", 1)
    table = report.per_class.drop("unknown")
    errors = table[unit] - per_pixel * np.array([5600, 3800, 600])
    assert (errors.abs() < table[f"{unit}_margin"]).all()
    assert table[unit].sum() == approx(per_pixel * 10_000)
    assert "5 rows or features have no class" in str(report)


@pytest.mark.parametrize(
    ("classes", "options", "message"),
    [
        (MAP, {"n": 0}, "whole number from 1"),
        (MAP, {"n": 10.5}, "whole number from 1"),
        (MAP, {"n": 10**9}, "to 100,000"),
        (MAP, {"n": 100, "minimum": 30}, "4 classes need 120 points"),
        (MAP, {"n": 20_000}, "10,000 pixels with a class"),
        (MAP * 0, {}, "0 pixels with a class"),
        (MAP / 7, {}, "continuous quantity"),
    ],
)
def test_what_cannot_be_drawn_is_refused(classes, options, message):
    with pytest.raises(LdtsaError, match=message):
        reference_sample(classes, **options)


@pytest.mark.parametrize("legend", [LEGEND, Legend.of([1, 2, 3]).with_unknown()])
def test_the_class_column_may_be_filled_with_codes(legend):
    classes = MAP.assign_attrs(legend_attrs(legend))
    points = reference_sample(classes, 40)
    points["class"] = points["mapped_code"].replace(254, 3).astype(str)
    report = assess(classes, points, probability_sample=True)
    assert report.adjusted.overall.value == approx(0.96)
    assert report.legend == legend
