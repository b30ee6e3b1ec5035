"""Vector labels as GIS programs and people save them."""

import json
import sqlite3
import zipfile
from contextlib import closing

import fsspec
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
import xarray as xr

from ldtsa_dask import LdtsaError, open_labels, sample
from tests.labelling import box, drawn, features, point
from tests.scenes import fields

SCENE = fields()[0]
FOUR = features(*((name, box(9 * n, 2, 9 * n + 2, 4)) for n, name in enumerate(["wheat", "lupin"] * 2)))
EXPECTED = drawn(sample(SCENE, FOUR))


def test_edits_that_are_still_in_a_geopackages_log_are_read(tmp_path):
    path = tmp_path / "a.gpkg"
    FOUR.to_file(path, SPATIAL_INDEX="NO")
    with closing(sqlite3.connect(path)) as editor:
        editor.execute("PRAGMA journal_mode=WAL")
        before = open_labels(path).fingerprint
        assert open_labels(FOUR[::-1]).fingerprint == open_labels(FOUR).fingerprint
        saved = path.read_bytes()
        editor.execute("UPDATE a SET class = 'lupin' WHERE fid = 1")
        editor.commit()
        assert path.read_bytes() == saved
        fsspec.filesystem("memory").put(f"{tmp_path}/", f"/{tmp_path.name}", recursive=True)
        for source in (f"memory://{tmp_path.name}/a.gpkg", path):
            assert open_labels(source).fingerprint != before
            assert sample(SCENE, source).summary.used == {"lupin": 12, "wheat": 4}


def test_each_part_of_a_shapefile_shows_in_the_fingerprint(tmp_path):
    FOUR.to_file(tmp_path / "a.shp")
    FOUR.assign(**{"class": list("abba")}).set_crs(32632, allow_override=True).to_file(tmp_path / "b.shp")
    seen = {open_labels(tmp_path / "a.shp").fingerprint}
    for ending in ("dbf", "prj"):
        (tmp_path / f"b.{ending}").replace(tmp_path / f"a.{ending}")
        seen.add(open_labels(tmp_path / "a.shp").fingerprint)
    assert len(seen) == 3


def geojson(folder, change):
    content = json.loads(FOUR.to_crs(4326).to_json(drop_id=True))
    change(content["features"])
    (folder / "a.geojson").write_text(json.dumps(content))
    return sample(SCENE, folder / "a.geojson")


@pytest.mark.parametrize(
    "change", [lambda rows: rows[0].pop("type"), lambda rows: rows[1].update(type="Featur")]
)
def test_geojson_features_with_a_faulty_type_are_kept(tmp_path, change):
    assert drawn(geojson(tmp_path, change)) == EXPECTED


def ring(rows):
    return rows[0]["geometry"]["coordinates"][0]


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows[0]["geometry"].update(type="Polygn"),
        lambda rows: rows[0].update(geometry=None),
        lambda rows: rows.__setitem__(0, 7),
        lambda rows: ring(rows)[2].__setitem__(0, float("inf")),
        lambda rows: ring(rows)[2].__setitem__(1, float("nan")),
        lambda rows: ring(rows)[2].__setitem__(1, -1.79e308),
        lambda rows: ring(rows).__setitem__(2, None),
        lambda rows: rows[0]["geometry"]["coordinates"].append([[13, 52], ["x", 52], [13, 53], [13, 52]]),
    ],
)
def test_faulty_geojson_shapes_are_counted(tmp_path, change):
    summary = geojson(tmp_path, change).summary
    assert (summary.used, summary.skipped) == ({"lupin": 8, "wheat": 4}, 1)


def test_geojson_with_a_feature_on_each_line(tmp_path):
    FOUR.to_crs(4326).to_file(tmp_path / "a.geojsonl", driver="GeoJSONSeq")
    assert drawn(sample(SCENE, tmp_path / "a.geojsonl")) == EXPECTED


def kml(folders, names):
    body = ""
    rows = FOUR.to_crs(4326).assign(folder=folders, name=names)
    for folder, part in rows.groupby("folder"):
        body += f"<Folder><name>{folder}</name>"
        for name, shape in zip(part["name"], part.geometry, strict=True):
            corners = " ".join(f"{x},{y},0" for x, y in shape.exterior.coords)
            body += f"<Placemark><name>{name}</name><Polygon><outerBoundaryIs><LinearRing><coordinates>"
            body += f"{corners}</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark>"
        body += "</Folder>"
    return f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>'


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        (FOUR["class"], FOUR["class"]),
        (FOUR["class"], "Untitled Polygon"),
        (FOUR["class"], ["wheat 1", "lupin 1", "wheat 2", "lupin 2"]),
        ("My Places", FOUR["class"]),
    ],
)
def test_kml_classes_are_folders_or_names(tmp_path, folders, names):
    (tmp_path / "a.kml").write_text(kml(folders, names))
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.write(tmp_path / "a.kml", "doc.kml")
    assert drawn(sample(SCENE, tmp_path / "a.kml")) == drawn(sample(SCENE, tmp_path / "a.kmz")) == EXPECTED


def test_kml_in_which_both_could_be_the_classes(tmp_path):
    (tmp_path / "a.kml").write_text(kml(["north", "north", "south", "south"], FOUR["class"]))
    with pytest.raises(LdtsaError, match=r"Name \(2 values\), folder \(2 values\)"):
        open_labels(tmp_path / "a.kml")
    assert drawn(sample(SCENE, open_labels(tmp_path / "a.kml", column="name"))) == EXPECTED
    assert len(open_labels(tmp_path / "a.kml", column="name", layer="north").codes) == 2


@pytest.mark.parametrize(("encoding", "names"), [("cp1252", ["Blé", "Étang"]), ("cp1251", ["вода", "лес"])])
def test_shapefile_encodings(tmp_path, encoding, names):
    path = tmp_path / "a.shp"
    frame = FOUR.assign(**{"class": names * 2}, plain=FOUR["class"])
    frame.to_file(path, encoding="utf-8")
    (tmp_path / "a.cpg").unlink()
    assert open_labels(path).legend.names == tuple(names)
    frame.to_file(path, encoding=encoding)
    (tmp_path / "a.cpg").write_text(encoding.removeprefix("cp"))
    assert open_labels(path).legend.names == tuple(names)
    (tmp_path / "a.cpg").write_text("UTF-8")
    with pytest.raises(LdtsaError, match="encoding.*cpg"):
        open_labels(path)
    (tmp_path / "a.cpg").unlink()
    with pytest.raises(LdtsaError, match="encoding.*cpg"):
        open_labels(path)
    assert open_labels(path, column="plain").legend.names == ("lupin", "wheat")


def qml(column, entries, old=False):
    categories = symbols = ""
    for n, (value, label, colour) in enumerate(entries):
        categories += f'<category value="{value}" label="{label}" symbol="{n}"/>'
        option = f'<Option type="Map"><Option name="color" value="{colour}"/></Option>'
        if old:
            option = f'<prop k="color" v="{colour}"/>'
        symbols += f'<symbol name="{n}"><layer>{option}</layer></symbol>'
    renderer = f"<categories>{categories}</categories><symbols>{symbols}</symbols>"
    return f'<qgis><renderer-v2 type="categorizedSymbol" attr="{column}">{renderer}</renderer-v2></qgis>'


def colours(labels):
    return dict(zip(labels.legend.names, labels.legend.colours, strict=True))


COLOURS = {"lupin": "#0000ff", "wheat": "#ffff00"}


def test_colours_from_a_style_in_the_geopackage_or_beside_it(tmp_path):
    path = tmp_path / "a.gpkg"
    FOUR.assign(code=[7, 3] * 2, site=list("aabb")).to_file(path)
    styles = [
        qml("site", [("a", "a", "1,1,1,255"), ("b", "b", "2,2,2,255")]),
        qml(
            "class",
            [("wheat", "", "255,255,0,255,rgb:1,1,0,1"), ("lupin", "", "0,0,255,255"), ("", "", "9,9,9")],
        ),
    ]
    table = pd.DataFrame({"f_table_name": "a", "styleQML": styles, "useAsDefault": [True, False]})
    pyogrio.write_dataframe(table, path, layer="layer_styles")
    assert colours(open_labels(path)) == COLOURS
    (tmp_path / "a.qml").write_text(
        qml("code", [(7, "corn", "255,0,0,255"), (3, "3", "0,255,0,255")], old=True)
    )
    assert colours(open_labels(path, column="code")) == {"3": "#00ff00", "corn": "#ff0000"}


@pytest.mark.parametrize(
    "columns", [{"Colour": ["yellow", "#00F"] * 2}, {"R": [255, 0] * 2, "G": [255, 0] * 2, "B": [0, 255] * 2}]
)
def test_colours_from_columns(columns):
    assert colours(open_labels(FOUR.assign(**columns))) == COLOURS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "class,colour\nWheat,yellow\nlupin,#0000FF\nrye,red\n"),
        ("a.txt", "wheat: yellow\nlupin = #0000ff\n"),
        ("a.json", '{"wheat": [255, 255, 0], "1": "blue"}'),
        ("a.clr", "1 255 255 0 wheat\n2 0 0 255 lupin\n"),
    ],
)
def test_colours_from_a_file(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert colours(open_labels(FOUR.assign(color="black"), colours=tmp_path / name)) == COLOURS


def test_colours_from_a_mapping_reach_the_samples():
    labels = open_labels(open_labels(FOUR), colours={"wheat": "yellow", 1: (0, 0, 255)})
    assert colours(sample(SCENE, labels)) == COLOURS
    raster = open_labels(np.arange(4200).reshape(60, 70) // 1400 + 1, colours={2: "red"})
    assert sample(SCENE, raster).legend.colours[1] == "#ff0000"
    with pytest.raises(LdtsaError, match="for rye, which are no classes"):
        open_labels(FOUR, colours={"rye": "red"})
    with pytest.raises(LdtsaError, match="colour of wheat is 'yelow'"):
        open_labels(FOUR, colours={"wheat": "yelow"})


def test_labels_that_miss_the_scene_are_told_the_cause():
    points = features(("a", point(3, 3)), ("b", point(30, 30))).to_crs(4326)
    with pytest.raises(LdtsaError, match="if x and y were swapped"):
        sample(SCENE, points.set_geometry(shapely.points(points.geometry.y, points.geometry.x), crs=4326))
    with pytest.raises(LdtsaError, match="no CRS and are in longitude and latitude"):
        sample(SCENE, points.set_crs(None, allow_override=True))
    unplaced = xr.DataArray(SCENE.values, dims=SCENE.dims, attrs={"placed_by": "control points"})
    with pytest.raises(LdtsaError, match="no georeferencing.*placed by control points"):
        sample(unplaced, points)


def test_the_empty_layers_of_a_gps_file_are_passed_over(tmp_path):
    points = features(("a", point(3, 3)), ("b", point(30, 30))).to_crs(4326)
    points.rename(columns={"class": "name"}).to_file(tmp_path / "a.gpx", driver="GPX")
    assert drawn(sample(SCENE, tmp_path / "a.gpx")) == {(3, 3): "a", (30, 30): "b"}


def test_a_folder_or_other_json_is_refused_as_what_it_is(tmp_path):
    FOUR.to_file(tmp_path / "a.shp")
    with pytest.raises(LdtsaError, match="is a folder.*a.shp"):
        open_labels(tmp_path)
    (tmp_path / "a.json").write_text('{"a": 1}')
    with pytest.raises(LdtsaError, match="holds no GeoJSON features"):
        open_labels(tmp_path / "a.json")
