"""Files lie where their format's own definition puts them."""

import math

import numpy as np
import pyproj
import pytest
import xarray as xr
import zarr
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.io.readers.detect import open_source
from ldtsa_dask.io.scenes import open_scene
from ldtsa_dask.scene.arrays import grid_of
from ldtsa_dask.scene.georeference import unplaced_hint
from ldtsa_dask.scene.grid import Grid
from tests.files import cube, envi, geotiff
from tests.scenes import ORIGIN, UTM

VALUES = cube(3)
GRID = Grid(20, 30, ORIGIN, UTM)
PROJ = pyproj.CRS("EPSG:32633")
DIMS = ("band", "y", "x")


def map_info(tmp_path, reference="1, 1", size="30, 30", ending=""):
    info = f"map info = {{UTM, {reference}, 400000, 5800000, {size}, 33, North, WGS-84{ending}}}\n"
    return open_source(str(envi(tmp_path / "a.img", VALUES, extra=info))).grid


@pytest.mark.parametrize("degrees", [0, 30, -66, 90, 180, -180, 270])
@pytest.mark.parametrize("reference", [(1, 1), (25, 20), (1.5, 1.5)])
@pytest.mark.parametrize("size", [(30, 30), (10, 25)])
def test_an_envi_grid_turns_about_its_reference_pixel(tmp_path, degrees, reference, size):
    grid = map_info(tmp_path, "{}, {}".format(*reference), "{}, {}".format(*size), f", rotation={degrees}")
    corner = np.subtract(reference, 1)
    east = np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))])
    south = np.array([east[1], -east[0]])
    for across, down in ((0, 0), (7, 0), (0, 5)):
        expected = [400_000, 5_800_000] + across * size[0] * east + down * size[1] * south
        np.testing.assert_allclose(
            grid.transform @ np.add(corner, (across, down)), expected, atol=1e-6, rtol=0
        )
    assert grid.crs == UTM


@pytest.mark.parametrize(
    "ending",
    [
        ", Rotation=30",
        ", rotation = 30",
        ", ROTATION =3.0e+001",
        ", rotation=30, Units = Meters",
        ",\nrotation=+30.",
    ],
)
def test_any_spelling_of_the_rotation(tmp_path, ending):
    assert map_info(tmp_path, ending=ending) == map_info(tmp_path, ending=", rotation=30")
    assert map_info(tmp_path, ending=ending).rotated


@pytest.mark.parametrize("ending", [", rotation=30,5", ", rotation=north", ", rotation="])
def test_a_rotation_that_is_no_number(tmp_path, ending):
    with pytest.raises(LdtsaError, match="rotation in 'map info'"):
        map_info(tmp_path, ending=ending)


def test_a_south_up_file_that_gdal_wrote_is_not_half_a_turn(tmp_path):
    south_up = ORIGIN @ Affine.scale(1, -1)
    path = geotiff(tmp_path / "a.img", VALUES, south_up, driver="ENVI")
    assert "rotation=180" in (tmp_path / "a.hdr").read_text()
    assert open_source(str(path)).grid.transform == south_up


@pytest.mark.parametrize("header", ["a.hdr", "a.tif.hdr"])
@pytest.mark.parametrize("kind", ["file type = ENVI Standard\n", "file type = TIFF\n", ""])
@pytest.mark.parametrize("placed", [True, False])
@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_tiff_beside_a_header_is_never_raw_bytes(tmp_path, header, kind, placed):
    envi(tmp_path / "a.img", VALUES, extra=kind + "wavelength = {450, 550, 650}\n").rename(tmp_path / header)
    (tmp_path / "a.img").unlink()
    geotiff(tmp_path / "a.tif", VALUES, **{} if placed else {"transform": None, "crs": None})
    for path in (tmp_path / "a.tif", tmp_path / header, tmp_path):
        scene = open_scene(path)
        np.testing.assert_array_equal(scene, VALUES)
        assert grid_of(scene) == GRID and scene["wavelength"].values.tolist() == [450, 550, 650]


def test_a_header_of_another_file_is_not_a_tiffs(tmp_path):
    header = envi(tmp_path / "a.img", VALUES, extra="reflectance scale factor = 100\n")
    tiff = str(geotiff(tmp_path / "a.tif", VALUES / 100))
    assert open_source(tiff).bands.scale.tolist() == [1, 1, 1]
    assert open_source(str(header)).urls[0].endswith("a.img")
    (tmp_path / "a.img").unlink()
    geotiff(tiff, VALUES[:, :9])
    assert open_source(tiff).bands.scale.tolist() == [1, 1, 1]
    with pytest.raises(LdtsaError, match=r"'lines' is 20, but a\.tif has 9"):
        open_source(str(header))


CORNER = {"spatial:transform": [30, 0, 400_000, 0, -30, 5_800_000]}
NODE = {"spatial:registration": "node"}


@pytest.mark.parametrize("on_group", [False, True])
@pytest.mark.parametrize(
    "attrs",
    [
        CORNER | {"proj:wkt2": PROJ.to_wkt()},
        CORNER | {"proj:projjson": PROJ.to_json_dict(), "proj:code": None},
        NODE | {"spatial:transform": [30, 0, 400_015, 0, -30, 5_799_985], "proj:code": "EPSG:32633"},
        {"spatial:bbox": [400_000, 5_799_400, 400_900, 5_800_000], "proj:code": "EPSG:32633"},
        NODE | {"spatial:bbox": [400_015, 5_799_415, 400_885, 5_799_985], "proj:code": "EPSG:32633"},
        {"proj:transform": [30, 0, 400_000, 0, -30, 5_800_000, 0, 0, 1], "proj:epsg": 32633},
    ],
)
def test_geozarr(tmp_path, attrs, on_group):
    path = tmp_path / "a.zarr"
    root = zarr.create_group(path, attributes={"proj:code": "EPSG:4326"})
    group = root.create_group("10m", attributes=attrs if on_group else {})
    group.create_array("cube", data=VALUES, dimension_names=DIMS, attributes={} if on_group else attrs)
    assert open_source(str(path)).grid == GRID
    assert grid_of(open_scene(xr.open_zarr(path, group="10m", consolidated=False))) == GRID


def test_a_pyramids_level_has_its_own_place(tmp_path):
    coarse = {"asset": "1", "spatial:transform": [60, 0, 400_000, 0, -60, 5_800_000]}
    attrs = CORNER | {"proj:code": "EPSG:32633", "multiscales": {"layout": [{"asset": "0"} | CORNER, coarse]}}
    root = zarr.create_group(tmp_path / "a.zarr", attributes=attrs)
    root.create_array("0/cube", data=VALUES, dimension_names=DIMS)
    root.create_array("1/cube", data=VALUES[:, ::2, ::2].copy(), dimension_names=DIMS)
    assert open_source(str(tmp_path / "a.zarr"), "0/cube").grid == GRID
    assert open_source(str(tmp_path / "a.zarr"), "1/cube").grid == Grid(10, 15, ORIGIN @ Affine.scale(2), UTM)


@pytest.mark.parametrize(
    ("name", "mapping"),
    [
        ("utm: x y", {"crs_wkt": PROJ.to_wkt()}),
        ("wgs: lat lon utm: x y", {"crs_wkt": PROJ.to_wkt()}),
        ("/utm", {"crs_wkt": PROJ.to_wkt()}),
        ("utm", {"epsg_code": "EPSG:32633"}),
        ("utm", {"proj4": "+proj=utm +zone=33 +datum=WGS84"}),
        ("utm", {name: value for name, value in PROJ.to_cf().items() if name != "crs_wkt"}),
    ],
)
def test_cf_grid_mappings(tmp_path, name, mapping):
    coords = {"y": 5_799_985.0 - 30 * np.arange(20), "x": 400_015.0 + 30 * np.arange(30)}
    mappings = {"utm": ((), 0, mapping), "wgs": ((), 0, pyproj.CRS(4326).to_cf())}
    dataset = xr.Dataset({"cube": (DIMS, VALUES, {"grid_mapping": name})} | mappings, coords)
    dataset.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    for grid in (open_source(str(tmp_path / "a.nc")).grid, grid_of(open_scene(dataset))):
        assert grid.transform == ORIGIN and grid.crs.to_epsg() == 32633


def control_points(transform, bend=0):
    points = [GroundControlPoint(row, col, *(transform @ (col, row))) for row in (0, 20) for col in (0, 30)]
    points[0].x += bend
    return points


@pytest.mark.parametrize("transform", [ORIGIN, ORIGIN @ Affine.rotation(20)])
def test_control_points_on_a_grid_give_that_grid(tmp_path, transform):
    source = open_source(str(geotiff(tmp_path / "a.tif", VALUES, None, gcps=control_points(transform))))
    assert source.grid.transform.almost_equals(transform, 1e-6) and source.grid.crs == UTM
    assert source.grid.rotated == (transform != ORIGIN) and not unplaced_hint(source.attrs)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_other_placements_are_named(tmp_path):
    terms = [1.0] + [0.0] * 19
    rpcs = RPC(0, 1, 52, 1, terms, terms, 10, 10, 13, 1, terms, terms, 15, 15)
    files = {
        "GCPs": geotiff(tmp_path / "a.tif", VALUES, None, gcps=control_points(ORIGIN, bend=300)),
        "RPCs": geotiff(tmp_path / "b.tif", VALUES, None, None, rpcs=rpcs),
    }
    for cause, path in files.items():
        scene = open_scene(path)
        assert grid_of(scene) == Grid(20, 30) and cause in unplaced_hint(scene.attrs)


def test_envi_tie_points(tmp_path):
    header = envi(tmp_path / "a.img", VALUES)
    points = "geo points = {1, 1, 50, 10, 31, 1, 50, 13, 1, 21, 48, 10}\n"
    header.write_text(header.read_text().replace("map info", "old info") + points)
    grid = open_source(str(header)).grid
    assert grid.transform == Affine(0.1, 0, 10, 0, -0.1, 50) and grid.crs.to_epsg() == 4326
