import numpy as np
import pytest

from ldtsa_dask import LdtsaError, sample, split_labels
from ldtsa_dask.labels.sampling.positions import decode_training, encode_training
from ldtsa_dask.scene.grid import Grid
from tests.labelling import box, drawn, features, point
from tests.scenes import ORIGIN, UTM, fields

SCENE, TRUTH = fields()
CORNERS = [(row, col) for row in range(0, 60, 12) for col in range(0, 64, 16)]
RASTER = np.zeros((60, 70), "uint8")
for n, (row, col) in enumerate(CORNERS):
    RASTER[row : row + 4, col : col + 4] = n % 2 + 1
POLYGONS = features(*((n % 2 + 1, box(r, c, r + 4, c + 4)) for n, (r, c) in enumerate(CORNERS)))
POINTS = features(*((RASTER[at], point(*at)) for at in zip(*np.nonzero(RASTER), strict=True)))


@pytest.mark.parametrize("labels", [RASTER, TRUTH.copy(data=RASTER).chunk(14), POLYGONS, POINTS])
def test_whole_fields_are_held_out_class_by_class(labels):
    train, test = (sample(SCENE, part) for part in split_labels(labels))
    assert (train.summary.used, test.summary.used) == ({"1": 112, "2": 112}, {"1": 48, "2": 48})
    assert drawn(train) | drawn(test) == drawn(sample(SCENE, labels))
    sides = [{(row // 12, col // 16) for row, col in drawn(part)} for part in (train, test)]
    assert not sides[0] & sides[1]


@pytest.mark.slow
def test_the_split_follows_the_seed_and_not_chunks_or_row_order(client):
    def held(labels, seed=0):
        return drawn(sample(SCENE, split_labels(labels, random_state=seed)[1]))

    assert held(RASTER) == held(TRUTH.copy(data=RASTER).chunk(y=26, x=18)) != held(RASTER, 1)
    assert held(POLYGONS) == held(POLYGONS[::-1])


def test_a_class_with_one_polygon_is_flagged_and_trains():
    labels = features(("a", box(0, 0, 3, 3)), ("a", box(9, 9, 12, 12)), ("lake", box(20, 20, 30, 30)))
    with pytest.warns(UserWarning, match="lake"):
        train, test = split_labels(labels)
    assert train.single_group == test.single_group == ("lake",)
    assert sample(SCENE, train).summary.used == {"a": 9, "lake": 100}
    with pytest.raises(LdtsaError, match="nothing can be held out"):
        split_labels(labels[1:])
    with pytest.raises(LdtsaError, match="between 0 and 1"):
        split_labels(labels, test_size=30)


@pytest.mark.parametrize(("count", "complete"), [(1, True), (30_000, True), (300_000, False)])
def test_training_pixels_fit_a_short_text(count, complete):
    grid = Grid(20_000, 30_000, ORIGIN, UTM)
    places = np.random.default_rng(0).choice(20_000 * 30_000, count, replace=False)
    text = encode_training(*np.divmod(places, 30_000), grid)
    back = decode_training(text)
    assert len(text) < 102_000 and (back.grid, back.complete) == (grid, complete)
    assert np.isin(back.rows * 30_000 + back.cols, places).sum() == len(back.rows) >= min(count, 30_000)
