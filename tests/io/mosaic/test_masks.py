"""Masks, areas of interest, choices of bands, and what a user declares."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
import xarray as xr
from affine import Affine
from rasterio.warp import transform_bounds

from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.io.mosaic.collection import Options, assemble
from ldtsa_dask.io.mosaic.masks import Mask
from ldtsa_dask.io.readers.detect import open_source
from ldtsa_dask.io.scenes import open_scene
from ldtsa_dask.parallel.lazy import source_of, urls_of
from ldtsa_dask.scene.arrays import bands_of, grid_of, on_grid
from ldtsa_dask.scene.grid import Grid, Window
from tests.files import cube, geotiff, physical, shifted
from tests.scenes import ORIGIN, UTM, counted

VALUES = cube(4, 40, 60)
GRID = Grid(40, 60, ORIGIN, UTM)
NAMES = ["B02", "B03", "B04", "B08"]
FLAGS = (np.random.default_rng(0).random((20, 30)) < 0.3).repeat(2, axis=0).repeat(2, axis=1)
CLEAR = np.where(FLAGS, np.nan, VALUES)


@pytest.fixture
def path(tmp_path):
    return geotiff(tmp_path / "scene.tif", VALUES, names=NAMES, wavelengths=[490, 560, 665, 842])


MASKS = {
    "file": lambda folder: geotiff(folder / "m.tif", 9 * FLAGS[None].astype("u1")),
    "coarser file": lambda folder: geotiff(
        folder / "m.tif", FLAGS[None, ::2, ::2].astype("f4"), ORIGIN @ Affine.scale(2)
    ),
    "tiles": lambda folder: [
        geotiff(folder / f"m{left}.tif", FLAGS[None, :, left : left + 30].astype("u1"), shifted(0, left))
        for left in (0, 30)
    ],
    "NumPy": lambda folder: FLAGS,
    "DataArray": lambda folder: on_grid(FLAGS, GRID),
    "larger Dask array": lambda folder: on_grid(np.pad(FLAGS, 3), GRID.cropped(GRID.window.padded(3))).chunk(
        9
    ),
    "flipped Dask array": lambda folder: on_grid(FLAGS, GRID)[::-1].chunk(9),
    "NaN for clear": lambda folder: on_grid(np.where(FLAGS, -1, np.nan), GRID),
}


@pytest.mark.parametrize("kind", MASKS)
def test_every_kind_of_mask_on_every_kind_of_scene(tmp_path, path, kind):
    mask = MASKS[kind](tmp_path)
    for source in (path, open_scene(path), open_scene(path).load(), open_scene(path).chunk(y=7)):
        scene = open_scene(source, mask=mask, chunks=(16, 25))
        assert grid_of(scene) == GRID and bands_of(scene).labels == tuple(NAMES)
        np.testing.assert_array_equal(physical(scene), CLEAR)


def test_a_mask_is_a_band_or_computed_from_the_scene(tmp_path, path):
    both = geotiff(tmp_path / "b.tif", np.concatenate([VALUES, FLAGS[None]]), names=[*NAMES, "cloud"])
    np.testing.assert_array_equal(physical(open_scene(both, mask="cloud")), CLEAR)
    scene = open_scene(path, scale=0.5, nodata=1)
    dark = physical(open_scene(scene, mask=scene[0] > 100))
    np.testing.assert_array_equal(dark, np.where(VALUES[0] > 100, np.nan, physical(scene)))


def test_masks_beside_their_tiles_let_clear_pixels_win(tmp_path):
    for name, left, flags in (("a", 0, FLAGS[:, :40]), ("b", 20, np.zeros((40, 40)))):
        geotiff(tmp_path / f"{name}.tif", VALUES[:, :, left : left + 40], shifted(0, left))
        geotiff(tmp_path / f"{name}_mask.tif", flags[None].astype("u1"), shifted(0, left))
    scene = open_scene(tmp_path, mask=str(tmp_path / "*_mask.tif"))
    np.testing.assert_array_equal(
        physical(scene), np.concatenate([CLEAR[..., :20], VALUES[..., 20:]], axis=2)
    )
    assert str(tmp_path / "a_mask.tif") in urls_of(scene)


def test_a_mask_without_coordinates_lies_on_the_whole_mosaic(tmp_path):
    for left in (0, 30):
        geotiff(tmp_path / f"{left}.tif", VALUES[:, :, left : left + 30], shifted(0, left))
    np.testing.assert_array_equal(physical(open_scene(tmp_path, mask=FLAGS)), CLEAR)


def test_a_products_flags_apply_unless_turned_off(tmp_path, path):
    def opened(mask):
        source = open_source(str(path))
        source.quality = open_source(str(MASKS["file"](tmp_path)))
        scene = assemble([source], Options(mask=Mask.of(mask)))
        return scene.bands.physical(scene.read(GRID.window))

    np.testing.assert_array_equal(opened("auto"), CLEAR)
    np.testing.assert_array_equal(opened(False), VALUES)
    assert np.isnan(opened(geotiff(tmp_path / "rest.tif", (~FLAGS[None]).astype("u1")))).all()


def test_a_white_border_stays_a_fill_when_a_mask_widens_the_dtype(tmp_path):
    values = VALUES.astype("u1")
    values[:, :3] = 255
    scene = open_scene(geotiff(tmp_path / "a.tif", values, interleave="band"), mask=FLAGS)
    np.testing.assert_array_equal(np.isnan(physical(scene)[0]), FLAGS | (values[0] == 255))


def test_masks_that_do_not_fit_are_refused(tmp_path, path):
    elsewhere = geotiff(tmp_path / "m.tif", FLAGS[None].astype("u1"), shifted(500, 0))
    for mask, message in (
        (elsewhere, "does not overlap"),
        (FLAGS[1:], "39 x 60 pixels and the scene 40 x 60"),
        ("cloud", "no file, nor a variable or band"),
        (path, "4 dates or bands"),
        (3, 'expected "auto"'),
    ):
        with pytest.raises(LdtsaError, match=message):
            open_scene(path, mask=mask)
    with pytest.raises(FileNotFoundError, match=r"clouds\.tif"):
        open_scene(path, mask="clouds.tif")


TRIANGLE = shapely.Polygon([ORIGIN @ corner for corner in ((5, 4), (50.3, 4), (5, 35.4))])
INSIDE = shapely.contains_xy(TRIANGLE, *GRID.to_map(*(np.indices(GRID.shape) + 0.5)))


@pytest.mark.parametrize("crs", [UTM, 4326, 3035])
def test_an_area_crops_the_scene_and_leaves_out_the_rest(tmp_path, path, crs):
    frame = gpd.GeoDataFrame(geometry=[TRIANGLE.segmentize(30)], crs=UTM).to_crs(crs)
    frame.to_file(tmp_path / "area.gpkg")
    whole = open_scene(path)
    for source, aoi in ((path, tmp_path / "area.gpkg"), (whole, frame), (whole.compute(), frame.geometry)):
        scene = open_scene(source, aoi=aoi, chunks=(13, 17))
        assert grid_of(scene) == GRID.cropped(Window(4, 5, 36, 51))
        np.testing.assert_array_equal(physical(scene), np.where(INSIDE, VALUES, np.nan)[:, 4:36, 5:51])
        assert np.array_equal(scene["x"], whole["x"][5:51])


def test_bounds_count_in_the_scenes_crs_or_in_degrees(path):
    bounds = GRID.cropped(Window(10, 20, 30, 50)).bounds
    for aoi in (bounds, ",".join(map(str, bounds)), shapely.box(*bounds)):
        np.testing.assert_array_equal(open_scene(path, aoi=aoi).values, VALUES[:, 10:30, 20:50], strict=True)
    in_degrees = open_scene(path, aoi=transform_bounds(UTM, 4326, *bounds))
    assert 600 <= np.isfinite(physical(in_degrees)[0]).sum() < 680


@pytest.mark.parametrize("foreign", [False, True])
def test_tiles_outside_the_area_are_not_read(tmp_path, path, foreign):
    scene, reads = counted(open_scene(path).load(), tmp_path, size=(10, 10), block=(10, 10))
    corners = shapely.union_all([shapely.box(*GRID.cropped(Window(r, c, r + 10, c + 10)).bounds)
                                 for r, c in ((0, 0), (30, 50))])  # fmt: skip
    scene = scene.copy(data=scene.data.map_blocks(np.copy)) if foreign else scene
    assert np.isfinite(physical(open_scene(scene, aoi=corners, chunks=10))[0]).sum() == 200
    assert len(reads()) == 2


def test_files_outside_the_area_have_no_say(tmp_path):
    geotiff(tmp_path / "a.tif", VALUES)
    for day in (1, 2):
        geotiff(tmp_path / f"b_2024010{day}.tif", VALUES, shifted(0, 600))
    scene = open_scene(tmp_path, aoi=TRIANGLE)
    assert urls_of(scene) == (str(tmp_path / "a.tif"),)
    assert not source_of(scene).covers(Window(25, 35, 32, 46))


@pytest.mark.parametrize(
    ("aoi", "message"),
    [
        ((10, 10, 11, 11), "does not touch the scene. It spans x 10 to 11"),
        ((3, 2, 1, 4), "encloses nothing"),
        ((1, 2, 3), "west, south, east, north"),
        (shapely.Point(1, 2), "no polygons"),
    ],
)
def test_areas_that_do_not_fit_are_refused(path, aoi, message):
    with pytest.raises(LdtsaError, match=message):
        open_scene(path, aoi=aoi)


@pytest.mark.parametrize(
    ("bands", "positions"),
    [
        ("B08,B2", [3, 0]),
        (["red", "nir", "red"], [2, 3]),
        ([4, 1], [3, 0]),
        ("2-3", [1, 2]),
        ((500, 700), [1, 2]),
        ([(400.0, 500.0), "800-900nm"], [0, 3]),
        ("660nm", [2]),
        (2, [1]),
    ],
)
def test_bands_by_name_number_and_wavelength(path, bands, positions):
    for source in (path, open_scene(path).load()):
        scene = open_scene(source, bands=bands)
        assert bands_of(scene).labels == tuple(NAMES[position] for position in positions)
        np.testing.assert_array_equal(scene, VALUES[positions])


def test_tiles_need_only_the_chosen_bands(tmp_path):
    geotiff(tmp_path / "a.tif", VALUES, names=NAMES)
    geotiff(tmp_path / "b.tif", VALUES[:0:-1], shifted(0, 60), names=NAMES[:0:-1])
    with pytest.raises(LdtsaError, match="with bands="):
        open_scene(tmp_path)
    np.testing.assert_array_equal(open_scene(tmp_path, bands=[2, 4]), np.tile(VALUES[[1, 3]], 2))


def test_what_a_user_declares_replaces_what_files_do(tmp_path):
    values = VALUES[:, :, :40].copy()
    values[:, :, 30:] = -5
    geotiff(tmp_path / "a.tif", values, nodata=7, scale=3)
    geotiff(tmp_path / "b.tif", VALUES[:, :, 30:], shifted(0, 30))
    options = {"nodata": -5, "scale": "0.5,2", "offset": -1, "bands": [1, 3]}
    expected = VALUES[[0, 2]] * np.array([0.5, 2])[:, None, None] - 1
    np.testing.assert_array_equal(physical(open_scene(tmp_path, **options)), expected)
    expected[:, :, 30:] = np.nan
    array = xr.DataArray(values, dims=("band", "y", "x"), attrs={"_FillValue": 7, "scale_factor": 3})
    np.testing.assert_array_equal(physical(open_scene(array, **options)), expected[:, :, :40])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": "B99"}, "no band 'B99'; the bands are B02"),
        ({"bands": [0]}, "count from 1 to 4"),
        ({"bands": "1000-2000nm"}, "span 490 to 842 nm"),
        ({"bands": []}, "empty"),
        ({"nodata": 1e6}, "int16 values cannot be"),
        ({"scale": 0}, "scale is 0"),
        ({"offset": [1, 2]}, "one for each of the 4 bands"),
    ],
)
def test_wrong_options_name_the_cause(path, options, message):
    with pytest.raises(LdtsaError, match=message):
        open_scene(path, **options)
