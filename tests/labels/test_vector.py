import json
import zipfile

import fsspec
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from rasterio.features import rasterize

from ldtsa_dask import LdtsaError, open_labels, sample
from ldtsa_dask.errors import ReadError
from tests.labelling import box, drawn, features, point
from tests.scenes import ORIGIN, fields

SCENE = fields()[0]
TWO = features(("wheat", box(1, 1, 3, 2)), ("forêt", box(20, 30, 21, 32)))
EXPECTED = {(1, 1): "wheat", (2, 1): "wheat", (20, 30): "forêt", (20, 31): "forêt"}


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson", "a.shp.zip"])
@pytest.mark.parametrize("crs", [32633, 4326, 3035])
def test_every_format_in_any_crs_on_disk_or_at_a_url(tmp_path, name, crs):
    TWO.to_crs(crs).to_file(tmp_path / name)
    fsspec.filesystem("memory").put(f"{tmp_path}/", f"/{tmp_path.name}", recursive=True)
    for source in (tmp_path / name, f"memory://{tmp_path.name}/{name}"):
        assert drawn(sample(SCENE, source)) == EXPECTED
    assert str(tmp_path / name) in open_labels(tmp_path / name).urls


def test_a_shapefile_in_a_folder_of_an_archive_and_one_that_lacks_a_part(tmp_path):
    TWO.to_file(tmp_path / "a.shp")
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        for part in tmp_path.glob("a.*"):
            archive.write(part, f"survey/{part.name}")
        archive.writestr("__MACOSX/survey/._a.shp", "fork")
    assert drawn(sample(SCENE, tmp_path / "z.zip")) == EXPECTED
    (tmp_path / "a.dbf").unlink()
    with pytest.raises(LdtsaError, match="needs a.dbf"):
        open_labels(tmp_path / "a.shp")


def test_layers_are_chosen_and_styles_are_ignored(tmp_path):
    path = tmp_path / "a.gpkg"
    pyogrio.write_dataframe(pd.DataFrame({"styleName": ["x"]}), path, layer="layer_styles")
    TWO.to_file(path, layer="train")
    assert drawn(sample(SCENE, path)) == EXPECTED
    TWO[:1].to_file(path, layer="test")
    with pytest.raises(LdtsaError, match="several layers: train, test"):
        open_labels(path)
    assert open_labels(path, layer="test").legend.names == ("wheat",)


def test_missing_and_damaged_files(tmp_path):
    with pytest.raises(FileNotFoundError):
        open_labels(tmp_path / "a.gpkg")
    for name in ("a.gpkg", "a.geojson", "a.zip"):
        (tmp_path / name).write_text("{ not this")
        with pytest.raises(ReadError, match=name):
            open_labels(tmp_path / name)


def test_geojson_in_metres_without_its_crs(tmp_path):
    content = json.loads(TWO.to_json(drop_id=True))
    del content["crs"]
    (tmp_path / "a.geojson").write_text(json.dumps(content))
    with pytest.raises(LdtsaError, match="longitude and latitude.*crs="):
        open_labels(tmp_path / "a.geojson")
    assert drawn(sample(SCENE, open_labels(tmp_path / "a.geojson", crs="EPSG:32633"))) == EXPECTED


def test_no_overlap_shows_both_extents():
    with pytest.raises(LdtsaError, match=r"x 400030 to 400960.*EPSG:32632.*x 400000 to 402100.*EPSG:32633"):
        sample(SCENE, TWO.set_crs(32632, allow_override=True))


def test_polygons_label_what_gdal_burns():
    ring = box(5, 5, 50, 60).centroid.buffer(600) - box(20, 20, 30, 40)
    shapes = [(ring, 1), (shapely.LineString([point(0, 0), point(3, 68)]), 2), (box(55, -5, 70, 9.3), 3)]
    samples = sample(SCENE, features(*(pair[::-1] for pair in shapes)))
    burnt = np.zeros((60, 70), int)
    burnt[samples.rows, samples.cols] = samples.y
    assert np.array_equal(burnt, rasterize(shapes, (60, 70), transform=ORIGIN))


def test_a_polygon_smaller_than_a_pixel_labels_the_pixel_that_it_lies_in():
    labels = features(("a", box(4.05, 7.05, 4.2, 7.2)), ("b", box(9.9, 2.6, 10.3, 2.9)))
    assert drawn(sample(SCENE, labels)) == {(4, 7): "a", (10, 2): "b"}
    strip = features(("a", box(0, 0, 1, 1)), ("b", box(10.6, 0, 11.2, 61)))
    assert drawn(sample(SCENE, strip)) == {(0, 0): "a", (10, 30): "b"}


def test_what_is_dropped_is_counted():
    labels = features(
        ("a", box(0, 0, 4, 4)),
        ("a", box(0, 0, 2, 2)),
        ("b", box(3, 3, 5, 5)),
        ("b", shapely.MultiPoint([point(0, 0), point(9, 9), point(9, 9), point(-1, 0), point(20, 20)])),
        ("a", point(20, 20)),
        ("c", box(100, 100, 110, 110)),
        (None, point(30, 30)),
        ("a", None),
    )
    summary = sample(SCENE, labels).summary
    assert summary.used == {"a": 14, "b": 4, "c": 0}
    assert (summary.in_conflict, summary.off_scene, summary.skipped) == (3, 2, 2)
    assert list(summary.lost) == ["c"]


def test_a_self_crossing_polygon_labels_both_its_halves():
    corners = [ORIGIN @ corner for corner in ((0, 0), (20, 10), (20, 0), (0, 10))]
    found = drawn(sample(SCENE, features(("a", shapely.Polygon(corners)), ("b", point(40, 40)))))
    assert found[5, 1] == found[5, 18] == "a"


def classes(column=None, **columns):
    count = len(next(iter(columns.values())))
    frame = features(*((0, point(n, n)) for n in range(count))).drop(columns="class").assign(**columns)
    return open_labels(frame, column=column).legend.name_of


def test_codes_and_names():
    assert classes(v=[0, 700, -3]) == {-3: "-3", 0: "0", 700: "700"}
    assert classes(v=[2.0, np.nan, 5.0]) == classes(v=["2", "NA", " 5,0"]) == {2: "2", 5: "5"}
    names = ["water ", "Water", "water", "fore\u0302t", "forêt", "None"]
    assert classes(v=names) == {1: "forêt", 2: "None", 3: "water"}
    assert classes(v=["20", "3", "3a"]) == {3: "3", 20: "20", 21: "3a"}
    assert classes(label=["b", "a", "b"], id=[10, 20, 10]) == {10: "b", 20: "a"}


def test_the_column_is_chosen_only_where_one_can_be_meant():
    assert classes(fid=[1, 2, 3], area=[0.5, 1.5, 2.0], kind=["x", "y", "x"]) == {1: "x", 2: "y"}
    assert classes(Class=["x", "y", "x"], observer=["p", "p", "q"]) == {1: "x", 2: "y"}
    assert classes("LEVEL 2", level_1=["x", "x", "y"], level_2=["p", "q", "q"]) == {1: "p", 2: "q"}
    with pytest.raises(LdtsaError, match=r"level_1 \(2 values\), level_2 \(2 values\)"):
        classes(level_1=["x", "x", "y"], level_2=["p", "q", "q"])
    with pytest.raises(LdtsaError, match="No column holds class names"):
        classes(survey_date=["2024-05-01", "2024-05-02"])
    with pytest.raises(LdtsaError, match="no column crop. They have: kind"):
        classes("crop", kind=["x", "y"])


def test_measurements_and_ids_are_no_classes():
    with pytest.raises(LdtsaError, match="0.25.*continuous"):
        classes("ndvi", ndvi=[0.25, 0.5])
    with pytest.raises(LdtsaError, match="IDs"):
        classes("OBJECTID", OBJECTID=range(30))
    with pytest.raises(LdtsaError, match="IDs"):
        sample(SCENE, features(*((f"tree {n}", point(n, n)) for n in range(30))))
