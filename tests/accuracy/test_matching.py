import numpy as np
import pytest
from pytest import approx

from ldtsa_dask import LdtsaError, assess
from ldtsa_dask.accuracy import Assessment, class_areas
from ldtsa_dask.accuracy.matching import require_match
from ldtsa_dask.accuracy.unknown import describe_unknown
from ldtsa_dask.scene.arrays import grid_of, legend_attrs
from ldtsa_dask.scene.legend import Legend
from tests.labelling import features, point
from tests.scenes import fields

SIX = fields(classes=6)[1]
SIX_NAMES = ["roof", "pavement", "meadow", "tree", "soil", "water"]
FIVE = SIX.where(SIX == 1, SIX - 1)
FIVE_NAMES = ["sealed", "meadow", "tree", "soil", "water"]


def legend(names, codes=None):
    codes = codes or range(1, len(names) + 1)
    return Legend.of(codes, dict(zip(codes, names, strict=True)))


def with_legend(codes, entries):
    return codes.assign_attrs(nodata=0, **legend_attrs(entries))


def test_six_codes_against_five_names_are_refused_with_both_legends():
    both = (
        "labels have: 1, 2, 3, 4, 5, 6. The map has: 1 = sealed, 2 = meadow, 3 = tree, 4 = soil, 5 = water\\."
    )
    mapped = legend(FIVE_NAMES).with_unknown()
    with pytest.raises(LdtsaError, match=both):
        assess(with_legend(FIVE, mapped), SIX)
    with pytest.raises(LdtsaError, match=both):
        require_match(SIX, mapped, grid_of(SIX))


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (with_legend(SIX, legend(SIX_NAMES)), FIVE),
        (FIVE, SIX),
        (FIVE, with_legend(SIX, legend(SIX_NAMES))),
        (with_legend(FIVE, legend(FIVE_NAMES)), with_legend(SIX, legend(SIX_NAMES))),
        (with_legend(FIVE, legend(FIVE_NAMES)), (FIVE - 1).assign_attrs(nodata=255)),
        (with_legend(FIVE, legend(FIVE_NAMES)), 6 - FIVE),
        (SIX, SIX * 10),
    ],
    ids=["fewer codes", "codes only", "named labels", "finer names", "from zero", "reversed", "none shared"],
)
def test_other_legends_that_do_not_fit_are_refused(classes, labels):
    with pytest.raises(LdtsaError, match="not fit the map's.*The labels have: .*The map has: "):
        assess(classes, labels)


def test_a_poor_map_and_labels_of_some_classes_are_still_scored():
    named = with_legend(SIX, legend(SIX_NAMES))
    assert assess(named, SIX.where(SIX < 3, 0)).overall_accuracy == 1
    noise = SIX.copy(data=np.random.default_rng(0).integers(1, 7, SIX.shape))
    assert assess(noise, SIX).overall_accuracy == approx(1 / 6, abs=0.03)
    assert assess(SIX.where(SIX != 2, 3), SIX.where(SIX == 2, 0)).overall_accuracy == 0
    assert assess(SIX, features((2, point(0, 0)), (1, point(0, 14)))).overall_accuracy == 0


def test_a_code_in_a_gap_of_the_maps_own_codes_is_a_class_that_it_lacks():
    classes = with_legend(SIX.where(SIX != 2, 1), legend(FIVE_NAMES, [1, 3, 4, 5, 6]))
    assert assess(classes, SIX).overall_accuracy == approx((SIX != 2).mean().item())


def with_unknown(entries):
    """The five classes, with unknown in place of the last."""
    entries = entries.with_unknown()
    return with_legend(FIVE.where(FIVE != 5, entries.unknown), entries)


def test_unknown_is_an_error_whose_share_is_reported():
    classes = with_unknown(legend(FIVE_NAMES))
    share = (FIVE == 5).mean().item()
    report = assess(classes, FIVE)
    assert report.overall_accuracy == approx(1 - share)
    assert report.average_accuracy == approx(0.8)
    assert (report.unknown_share, report.to_dict()["unknown_map_share"]) == approx((share, share))
    assert f"counted as errors: {share:.1%} of the labels" in str(report)
    assert "not tested" not in str(report)
    assert class_areas(classes)[-1] == {
        "code": 254,
        "name": "unknown",
        "pixels": 420,
        "hectares": approx(37.8),
    }


def test_a_map_without_unknown_pixels_has_only_its_classes_in_the_matrix():
    entries = legend(FIVE_NAMES).with_unknown()
    for report in (
        assess(with_legend(FIVE, entries), FIVE),
        Assessment.from_predictions([1, 2], [1, 2], entries, ""),
    ):
        assert list(report.confusion) == FIVE_NAMES
        assert report.unknown_share == 0
    assert Assessment.from_predictions([1, 2], [1, 254], entries, "").unknown_share == 0.5


def test_a_reference_class_with_unknowns_code_or_name_does_not_match_it():
    expected = approx((FIVE != 5).mean().item())
    by_code = assess(with_unknown(Legend.of(range(1, 6))), FIVE.where(FIVE != 5, 254))
    assert by_code.overall_accuracy == expected
    labels = with_legend(FIVE, legend([*FIVE_NAMES[:4], "Unknown"]))
    by_name = assess(with_unknown(legend(FIVE_NAMES)), labels)
    assert by_name.overall_accuracy == expected
    assert by_name.confusion.loc["Unknown (in the labels)", "unknown"] == 420


def test_a_real_class_called_unknown_matches_itself():
    entries = legend(["unknown", *FIVE_NAMES[1:]])
    report = assess(with_unknown(entries), with_legend(FIVE, entries))
    assert report.per_class.loc["unknown", "producers_accuracy"] == 1


def test_a_large_unknown_share_comes_with_its_likely_causes():
    for cause in ("cloud", "offset", "season", "missing class"):
        assert cause in describe_unknown(30, 100)
        assert cause not in describe_unknown(1, 100)
    assert describe_unknown(1, 10**6).startswith("<0.1%")
    assert describe_unknown(0, 0) == "No pixel is unknown."


def test_several_sources_with_names_and_codes_are_pooled():
    classes = with_legend(FIVE, legend(FIVE_NAMES))
    named = features(("Sealed", point(0, 0)), ("water", point(0, 28)))
    mixed = features(("sealed", point(5, 5)), ("3", point(0, 42)))
    report = assess(classes, [named, mixed])
    assert (report.n, report.overall_accuracy) == (4, 0.75)
