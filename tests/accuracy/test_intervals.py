import numpy as np
import pytest
from pytest import approx
from scipy.stats import binomtest

from ldtsa_dask import LdtsaError, assess
from ldtsa_dask.accuracy import Assessment
from ldtsa_dask.scene.legend import Legend
from tests.labelling import box, features
from tests.scenes import fields

LEGEND = Legend.of([1, 2, 3])
TRUTH = fields()[1]


def test_single_labels_get_wilsons_interval():
    report = Assessment.from_predictions([1] * 3 + [2] * 9, [1] * 5 + [2] * 7, LEGEND, "points")
    assert report.overall_interval == approx(binomtest(10, 12).proportion_ci(method="wilson"))
    first = report.per_class.iloc[0]
    assert (first.producers_accuracy_low, first.producers_accuracy_high) == approx((0.4385, 1), abs=1e-4)
    assert (first.users_accuracy_low, first.users_accuracy_high) == approx(
        binomtest(3, 5).proportion_ci(method="wilson")
    )


def test_no_form_shows_a_bare_100_percent():
    report = Assessment.from_predictions([1, 1, 1], [1, 1, 1], LEGEND, "points")
    for text in (str(report), report._repr_html_()):
        assert text.count("100.0%") == text.count("100.0% (43.9 to 100.0)") == 4
    values = report.to_dict()
    for name in ("overall_interval", "average_interval"):
        assert values[name] == approx([0.4385, 1], abs=1e-4)
    assert values["classes"][1]["producers_accuracy_low"] is None


def test_more_pixels_of_the_same_fields_do_not_narrow_an_interval():
    truth = np.array([1, 1, 2, 2, 3, 3])
    mapped = np.array([1, 2, 2, 2, 3, 3])
    points = Assessment.from_predictions(truth, mapped, LEGEND, "")
    groups = np.arange(6).repeat(500)
    pixels = Assessment.from_predictions(truth[groups], mapped[groups], LEGEND, "", groups)
    assert pixels.fields == 6
    assert pixels.overall_interval == approx(points.overall_interval)
    assert pixels.average_interval == approx(points.average_interval)
    assert np.allclose(pixels.users_interval, points.users_interval)


def test_weights_change_the_overall_accuracy_alone():
    report = Assessment.from_predictions([1, 1, 2], [1, 2, 2], LEGEND, "", weights=[1, 8, 1])
    assert report.overall_accuracy == approx(0.2)
    assert report.overall_interval[0] < 0.2 < report.overall_interval[1]
    assert report.average_accuracy == approx(0.75)
    assert "weighted in the overall accuracy" in str(report)
    with pytest.raises(LdtsaError, match="3 true classes and 2 weights"):
        Assessment.from_predictions([1, 1, 2], [1, 2, 2], LEGEND, "", weights=[1, 1])
    with pytest.raises(LdtsaError, match="not negative"):
        Assessment.from_predictions([1, 1, 2], [1, 2, 2], LEGEND, "", weights=[1, 1, -1])


@pytest.mark.parametrize("chunks", [100, 16])
def test_assess_counts_polygons_and_patches_however_tiles_cut_them(chunks):
    polygons = features((1, box(0, 0, 15, 14)), (2, box(0, 14, 15, 28)), (2, box(30, 0, 45, 14)))
    raster = TRUTH * 0
    raster[:15, :14] = 1
    raster[:15, 14:28] = 2
    raster[30:45, :14] = 2
    for labels in (polygons, raster.chunk(20)):
        report = assess(TRUTH.chunk(chunks), labels)
        assert (report.n, report.fields) == (630, 3)
        assert report.overall_interval == approx(binomtest(2, 3).proportion_ci(method="wilson"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "accuracy", "likeness", "widest"),
    [(9, 0.9, 0.2, 0.36), (30, 0.7, 0.2, 0.22), (30, 0.95, 1, 0.16), (150, 0.8, 10, 0.06)],
)
def test_intervals_cover_the_truth(count, accuracy, likeness, widest):
    """Fields of uneven size, whose own accuracies scatter around the truth; widely if `likeness` is low."""
    rng = np.random.default_rng(0)
    covered = []
    widths = []
    for _ in range(300):
        sizes = np.ceil(rng.lognormal(2.5, 0.8, count)).astype(int)
        groups = np.arange(count).repeat(sizes)
        own = rng.beta(likeness * accuracy, likeness * (1 - accuracy), count)
        truth = groups % 3
        mapped = np.where(rng.random(len(groups)) < own[groups], truth, (truth + 1) % 3)
        report = Assessment.from_predictions(truth + 1, mapped + 1, LEGEND, "", groups)
        low, high = np.column_stack(
            [
                report.overall_interval,
                report.average_interval,
                report.producers_interval,
                report.users_interval,
            ]
        )
        covered.append((low <= accuracy) & (accuracy <= high))
        widths.append((high[0] - low[0]) / 2)
    overall, average, *per_class = np.mean(covered, axis=0)
    assert min(overall, average, np.mean(per_class)) > 0.92
    assert min(per_class) > 0.88  # a class of three fields has too few outcomes to come nearer to 95%
    assert np.median(widths) < widest
