import pandas as pd
import pytest

from ldtsa_dask import LdtsaError, open_labels, sample
from tests.labelling import drawn, features, point
from tests.scenes import fields

SCENE = fields()[0]
EXPECTED = {(1, 2): "forêt", (30, 40): "water"}
DEGREES = features(*((name, point(*at)) for at, name in EXPECTED.items())).to_crs(4326).geometry
LON, LAT = DEGREES.x, DEGREES.y


def read(tmp_path, text, **options):
    (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return drawn(sample(SCENE, open_labels(tmp_path / "a.csv", **options)))


@pytest.mark.parametrize(
    "text",
    [
        "x,y,class\n400075,5799955,forêt\n401215,5799085,water\n",
        "\ufeffX;Y;Class\r\n400075,0;5799955,0;forêt\r\n401215,5;5799085,5;water\r\n",
        "sep=;\nEasting (m);Northing (m);Label\n400.075,0;5.799.955,0;forêt\n401 215,5;5 799 085,5;water",
        'x,y,class\n"400,075.00","5,799,955",forêt\n"401,215.00","5,799,085",water\n',
        "Survey, x and y in metres,\n\n,,\n x , y , CLASS \n\n"
        " 400075 , 5799955 , forêt \n,,\n401215,5799085,water\n\n",
        "class\trow\tcol\t\nforêt\t1\t2\t\nwater\t30\t40\t\nsoil\t\t\t\n",
        ",sample,row,column,kind\n0,1,1,2,forêt\n,sample,row,column,kind\n1,2,30,40,water\n",
        f"Latitude,Longitude,crop\n{LAT[0]},{LON[0]},forêt\n{LAT[1]},{LON[1]},water\n",
        f"gps_lon;gps_lat;crop\n{LON[0]};{LAT[0]};forêt\n{LON[1]};{LAT[1]};water\n".replace(".", ","),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


def test_a_data_frame_and_a_stated_crs():
    table = pd.DataFrame({"x": LON, "y": LAT, "class": list(EXPECTED.values())})
    assert drawn(sample(SCENE, open_labels(table, crs=4326))) == EXPECTED


def test_rounded_degrees_do_not_silently_win_over_map_coordinates(tmp_path):
    text = "lon,lat,x,y,class\n13.5,52.3,400075,5799955,forêt\n13.6,52.3,401215,5799085,water\n"
    with pytest.raises(LdtsaError, match="rounded"):
        read(tmp_path, text)
    assert read(tmp_path, text, crs=32633) == read(tmp_path, text, crs="32633") == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,class\n400075,5799955,forêt\n".encode("cp1252"), "not UTF-8"),
        ("", "empty"),
        ("x,y,class\n", "no rows"),
        ("a,b,class\n1,2,c\n", "no columns of positions"),
        ("x,y,class\n1,2,a\n4OO,5,b\n", "Line 3 has '4OO' in column x"),
        ("x,y,class\n400075,5,5799955,5,a\n", "Line 2 .* 5 values under 3 headings"),
        ("x;y;class\n400,075;5799955;a\n", "decimals or thousands"),
        ('x,y,class\n1,2,"a\n3,4,b\n5,6,c\n', "quote"),
        ("row;col;class\n1.234;5;a\n", "decimals or thousands"),
        ("lon,lat,class\n45.1,120.3,a\n", "Swap them"),
        ("x,y,class,class\n1,2,a,b\n", "Two columns are called class"),
        ("row,col,class\n600,2,a\n", "rows 600 to 600, columns 2 to 2 of 60 x 70"),
    ],
)
def test_what_cannot_be_read_names_its_cause(tmp_path, text, cause):
    with pytest.raises(LdtsaError, match=cause):
        read(tmp_path, text)


def sexagesimal(form, value, letter):
    minutes = value % 1 * 60
    return form.format(h=letter, v=value, d=int(value), m=minutes, i=int(minutes), s=minutes % 1 * 60)


@pytest.mark.parametrize(
    "form",
    [
        "{h}{d}:{m:07.4f}",
        "{d}°{i}'{s:.2f}\"{h}",
        "{d}° {i}′ {s:.2f}″ {h}",
        "{d}°{m:07.4f}'",
        "{d} {i} {s:.2f}",
        "{d} {m:.4f}",
        "{d}d{i}m{s:.2f}s",
        "{h} {v:.6f}°",
    ],
)
def test_degrees_and_minutes(tmp_path, form):
    columns = {
        "lon": [sexagesimal(form, v, "E") for v in LON],
        "lat": [sexagesimal(form, v, "N") for v in LAT],
    }
    table = pd.DataFrame(columns | {"class": list(EXPECTED.values())})
    assert read(tmp_path, table.to_csv(index=False)) == EXPECTED
    assert read(tmp_path, table.to_csv(index=False, sep=";").replace(".", ",")) == EXPECTED


def test_west_and_south_are_negative():
    table = pd.DataFrame({"x": ["0°30'W", "-0° 15'"], "y": ["S 1 30", "2°0'36\"s"], "class": [1, 2]})
    assert [(p.x, p.y) for p in open_labels(table).shapes] == [(-0.25, -2.01), (-0.5, -1.5)]


@pytest.mark.parametrize(
    ("longitude", "cause"),
    [
        ("13°75'", "no angle"),
        ("13.5 30", "no angle"),
        ("13°30'N", "may be swapped"),
        ("-13.5 E", "disagree"),
        ("13°30'O", "neither decimal degrees nor"),
        ("1330.25", "degrees and minutes run together"),
    ],
)
def test_angles_that_cannot_be_trusted(longitude, cause):
    with pytest.raises(LdtsaError, match=cause):
        open_labels(pd.DataFrame({"lon": [longitude], "lat": ["52"], "class": ["a"]}))


def test_shapes_as_text(tmp_path):
    text = f'WKT,class\n"{point(1, 2).buffer(5).wkt}",forêt\n{point(30, 40).wkt},water\nPOINT (1 ?),soil\n'
    assert read(tmp_path, text) == EXPECTED
