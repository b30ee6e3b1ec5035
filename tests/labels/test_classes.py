"""Which column holds the classes, and which spellings are one class."""

import pandas as pd
import pytest

from ldtsa_dask import LdtsaError, open_labels


def opened(column=None, **columns):
    table = pd.DataFrame(columns)
    return open_labels(table.assign(row=range(len(table)), col=0), column=column)


def names(column=None, **columns):
    return opened(column, **columns).legend.names


def test_stray_marks_make_no_new_class():
    corn = ["corn", "corn.", " Corn,", '"corn"', "corn\u200b", "ｃｏｒｎ", "corn?", "corn"]
    assert names(crop=[*corn, "bare soil", "bare_soil", "Bare-soil", "baresoil", "bare soil"]) == (
        "bare soil",
        "corn",
    )
    assert names(crop=["corn.", "corn", "rye"]) == ("corn", "rye")


def test_marks_that_mean_something_are_kept():
    distinct = ["C+", "C-", "<5", ">5", "zone 1.1", "zone 11", "1-2", "12", "a/b", "ab"]
    assert sorted(names("v", v=distinct)) == sorted(distinct)


def test_gaps_among_names_are_counted():
    labels = opened(crop=["corn", "NA", "rye", "#N/A", "?", "-", "", "NULL"])
    assert (labels.legend.names, labels.skipped) == (("corn", "rye"), 6)


@pytest.mark.parametrize("slip", ["forests", "forêst", "forrest", "forst", "froest", "forwst"])
def test_a_likely_slip_is_refused_unless_it_has_a_code(slip):
    crops = ["forest"] * 5 + ["water"] * 5 + [slip]
    with pytest.raises(LdtsaError, match=f"'forest' and '{slip}' are nearly the same"):
        names(crop=crops)
    assert len(names(crop=crops, class_id=[1] * 5 + [2] * 5 + [3])) == 3


@pytest.mark.parametrize(
    "crops",
    [
        ["Cerrado"] * 20 + ["Cerradao"] * 3,
        ["grape"] * 9 + ["rape"],
        ["beech"] * 9 + ["beach"] * 2,
        ["QURU"] * 9 + ["QURB"],
        ["type a"] * 9 + ["type b"],
    ],
)
def test_similar_names_of_real_classes_are_kept(crops):
    assert set(names(crop=crops)) == set(crops)


COVER = ["a", "b", "c"] * 4


def test_a_column_that_numbers_the_polygons_is_passed_over():
    rois = {"class_id": range(1, 13), "class_name": [f"roi {n}" for n in range(12)]}
    labels = opened(macroclass_id=[5, 6, 7] * 4, macroclass_name=COVER, **rois)
    assert labels.legend.name_of == {5: "a", 6: "b", 7: "c"}
    assert names(MC_ID=[5, 6, 7] * 4, C_ID=range(12)) == ("5", "6", "7")
    assert names(plot_id=[1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6], kind=COVER) == ("a", "b", "c")


@pytest.mark.parametrize(
    "columns",
    [
        {"label": [f"P{n}" for n in range(12)], "kind": COVER},
        {"name": [f"field {n}" for n in range(12)]},
        {"class_id": range(12)},
        {"type": range(6), "site": list("xxxyyy")},
        {"poly_id": [1, 2, 3] * 4},
    ],
)
def test_ids_are_never_taken_for_classes_unasked(columns):
    column = next(iter(columns))
    with pytest.raises(LdtsaError, match=f"Column {column} looks like IDs.*column="):
        names(**columns)
    assert len(names(column, **columns)) == len(set(columns[column]))


def test_one_polygon_for_each_class_is_no_column_of_ids():
    assert len(names(**{"class": range(1, 17)})) == 16
    assert len(names(crop=["rye", "oat", "pea", "hop", "yam", "fig"], farm=list("xxxyyy"))) == 6
