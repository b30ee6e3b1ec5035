"""Several sources of labels in one fit."""

import numpy as np
import pandas as pd
import pytest

from ldtsa_dask import LdtsaError, assess, open_labels, sample, split_labels
from ldtsa_dask.scene.arrays import legend_attrs
from ldtsa_dask.scene.legend import Legend
from tests.labelling import box, drawn, features, point
from tests.scenes import fields

SCENE, TRUTH = fields()
NAMES = {1: "crop", 2: "forest", 3: "town", 4: "water"}
MAP = TRUTH.assign_attrs(legend_attrs(Legend.of(NAMES, NAMES)))


def squares(row, codes=(1, 2, 3, 4), names=NAMES):
    """A square of 3 x 3 pixels in each field of a row of fields that has one of some classes."""
    corners = [(15 * row + 2, 14 * col + 2) for col in range(4)]
    pairs = [(int(TRUTH[at]), box(*at, at[0] + 3, at[1] + 3)) for at in corners if TRUTH[at] in codes]
    return features(*((names[code] if names else code, shape) for code, shape in pairs))


def raster(row, codes=(1, 2, 3, 4)):
    image = np.zeros(TRUTH.shape, "uint8")
    image[15 * row + 8 : 15 * row + 10] = np.array([0, *codes])[TRUTH.values[15 * row + 8 : 15 * row + 10]]
    return image


def true_names(samples):
    return {place: NAMES[int(TRUTH[place])] for place in drawn(samples)}


def test_files_are_joined_by_name_as_if_they_were_one(tmp_path):
    one = squares(0, (1, 3))
    two = squares(1, (2, 3, 4))
    one.rename(columns={"class": "kind"}).assign(site=["x", "y"]).to_file(tmp_path / "a.gpkg")
    two.replace("town", "Town.").to_crs(4326).to_file(tmp_path / "b.geojson")
    labels = open_labels([tmp_path / "a.gpkg", tmp_path / "b.geojson"], column="kind", layer="a")
    joined = sample(SCENE, labels)
    whole = sample(SCENE, pd.concat([one, two]))
    assert joined.legend == whole.legend and joined.summary == whole.summary
    for name in ("X", "y", "rows", "cols", "groups"):
        assert np.array_equal(getattr(joined, name), getattr(whole, name))
    assert joined.urls == (str(tmp_path / "a.gpkg"), str(tmp_path / "b.geojson"))
    with pytest.raises(LdtsaError, match="no column crop"):
        open_labels([tmp_path / "a.gpkg", tmp_path / "b.geojson", raster(0)], column="crop")


def test_a_crs_is_for_the_files_that_lack_one():
    bare = squares(1).to_crs(3035).set_crs(None, allow_override=True)
    samples = sample(SCENE, open_labels([squares(0), bare], crs=3035))
    assert len(samples) == 72 and drawn(samples) == true_names(samples)
    assert "No label of source 2 lies on the scene" in str(sample(SCENE, [squares(0), bare]).summary)


def with_ids(frame, ids):
    return frame.assign(class_id=frame["class"].map(ids))


IDS = {"crop": 10, "forest": 20, "town": 30, "water": 40}


def test_a_files_own_codes_tie_names_to_bare_codes():
    samples = sample(SCENE, [raster(0, (10, 20, 30, 40)), squares(1, (1, 2)), with_ids(squares(2), IDS)])
    assert samples.legend.name_of == {code: name for name, code in IDS.items()}
    assert drawn(samples) == true_names(samples)


def test_files_that_number_their_classes_differently():
    first = with_ids(pd.concat([squares(0), squares(3)]), IDS)
    swapped = with_ids(squares(1), IDS | {"crop": 20, "forest": 10})
    samples = sample(SCENE, [first, swapped])
    assert samples.legend.codes == (10, 20, 30, 40) and drawn(samples) == true_names(samples)
    with pytest.raises(LdtsaError, match="not clear what the bare codes of source 3 mean"):
        open_labels([first, swapped, raster(2, (10, 20, 30, 40))])
    with pytest.raises(LdtsaError, match="Code 40 is 'lake' in source 2, but 'water'"):
        open_labels([first, with_ids(squares(1), IDS).replace("water", "lake")])
    with pytest.raises(LdtsaError, match="'forest' and 'forests' are nearly the same"):
        open_labels([first, squares(1).replace("forest", "forests")])


def test_bare_codes_join_names_only_if_their_spectra_agree():
    samples = sample(SCENE, [squares(0), raster(1)])
    assert drawn(samples) == true_names(samples) and "its spectra agree" in str(samples.summary)
    for codes in ((2, 1, 3, 4), (10, 20, 30, 40), (3, 0, 0, 0)):
        with pytest.raises(LdtsaError, match="source 2 has only class codes"):
            sample(SCENE, [squares(0), raster(1, codes)])


def test_a_pixel_counts_once_and_not_at_all_under_two_classes():
    again = features(("crop", box(2, 2, 3, 5)), ("town", point(4, 4)), ("crop", point(9, 9)))
    summary = sample(SCENE, [squares(0), again]).summary
    assert summary.found == summary.used == {"crop": 9, "forest": 9, "town": 9, "water": 9}
    assert summary.in_conflict == 1


def test_conflicts_are_found_where_only_some_pixels_are_drawn():
    scene = fields(400, 400, bands=3)[0]
    image = np.zeros((400, 400), "uint8")
    image[:300] = 2
    image[390:] = 1
    everywhere = features((1, box(0, 0, 400, 390)))
    samples = sample(scene, [everywhere, image, features((3, point(5, 5)))], max_per_class=50)
    assert samples.summary.used == {"1": 50, "2": 50, "3": 0}
    assert (samples.rows[samples.y == 1] >= 300).all() and (samples.cols[samples.y == 2] >= 390).all()
    assert len(drawn(samples)) == 100


def suggestions(typed):
    places = [(40, 14 * col + 9) for col in range(len(typed))]
    frame = features(*((text, point(*at)) for text, at in zip(typed, places, strict=True)))
    rows, cols = zip(*places, strict=True)
    return frame.astype({"class": object}).assign(mapped="crop", mapped_code=1, row=rows, col=cols)


@pytest.mark.parametrize(
    "typed",
    [["town", "Water", None, "forest"], ["3", "4", "", "2"], ["3", "water", " ", "2.0"], [3, 4, None, 2]],
)
def test_a_partly_filled_file_of_suggestions_is_one_more_source(tmp_path, typed):
    squares(0).rename(columns={"class": "kind"}).to_file(tmp_path / "a.gpkg")
    suggestions(typed).to_file(tmp_path / "next.gpkg")
    for paths in (
        [tmp_path / "a.gpkg", tmp_path / "next.gpkg"],
        [tmp_path / "next.gpkg", tmp_path / "a.gpkg"],
    ):
        samples = sample(SCENE, open_labels(paths, column="kind", layer="a", crs=32633))
        assert samples.legend.name_of == NAMES and drawn(samples) == true_names(samples)
        assert (len(samples), samples.summary.skipped) == (39, 1)
    alone = open_labels(tmp_path / "next.gpkg", column="kind", layer="a", crs=3035)
    assert assess(MAP, alone.named_by(Legend.of(NAMES, NAMES))).overall_accuracy == 1


def test_a_class_that_is_new_in_suggestions_leaves_the_maps_codes_alone():
    assert open_labels([squares(0), suggestions(["bog", "4"])]).legend.name_of == NAMES | {5: "bog"}
    # The map's code 1 was crop; a further file has since put bog before it in the alphabet.
    labels = [squares(0), features(("bog", point(0, 0))), suggestions(["1"])]
    assert drawn(sample(SCENE, labels))[40, 9] == "crop"


def test_suggestions_that_nobody_filled_in():
    assert sample(SCENE, [squares(0), suggestions([None] * 3)]).summary.skipped == 3
    with pytest.raises(LdtsaError, match="empty in all 3 rows"):
        open_labels(suggestions([None] * 3))


def test_a_list_is_assessed_as_its_sources_are():
    wrong = features(("town", point(0, 0)), ("town", point(2, 2)))
    sources = [
        squares(0),
        with_ids(squares(1), {name: code for code, name in NAMES.items()}),
        raster(2),
        raster(3),
    ]
    report = assess(MAP.chunk(25), [*sources, wrong, squares(0)])
    assert report.n == 72 + 280 and report.counts["in_conflict"] == 1
    assert report.overall_accuracy == pytest.approx(351 / 352)


def test_a_split_keeps_a_field_whole_that_is_in_two_files():
    sources = [
        pd.concat([squares(0), squares(1)]),
        pd.concat([squares(1), squares(2)]).to_crs(4326),
        raster(3),
    ]
    for seed in range(3):
        train, test = (drawn(sample(SCENE, part)) for part in split_labels(sources, 0.5, seed))
        assert not train.keys() & test.keys()
        assert train | test == drawn(sample(SCENE, sources))
        assert set(train.values()) == set(test.values()) == set(NAMES.values())


def test_the_colours_of_all_sources_are_kept_apart():
    one = squares(0, (1, 2)).assign(colour=["red", "blue"])
    two = squares(1, (3, 4)).assign(colour=["red", "black"])
    legend = open_labels([one, two]).legend
    assert legend.colours[:3] == ("#ff0000", "#0000ff", "#000000") and len(set(legend.colours)) == 4


def test_a_region_has_one_number_in_every_part_of_a_map():
    def pairs(block, window, pixels, conflicts):
        return set(
            zip(pixels.groups.tolist(), (pixels.rows // 15 * 5 + pixels.cols // 14).tolist(), strict=True)
        )

    image = TRUTH.where((np.indices(TRUTH.shape)[0] % 15 > 0), 0).chunk(y=23, x=19)
    found = set().union(*open_labels(image).overlay("test", TRUTH.chunk(y=11, x=31), pairs))
    assert len(found) == len({group for group, _ in found}) == 20
