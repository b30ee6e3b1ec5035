import numpy as np
import pytest
import rioxarray
import scipy.io
import xarray as xr
from affine import Affine
from rasterio.crs import CRS
from rasterio.warp import reproject

from ldtsa_dask import LdtsaError, assess, open_labels, sample
from ldtsa_dask.scene.arrays import bands_of, on_grid, scene_array
from ldtsa_dask.scene.grid import Grid
from tests.files import geotiff
from tests.labelling import drawn, features, point
from tests.scenes import ORIGIN, UTM, fields, scattered

SCENE, TRUTH = fields()
LABELS = scattered(TRUTH)


def image(labels, scene=SCENE, fill=0):
    samples = sample(scene, labels, max_per_class=None)
    codes = np.full(scene.shape[1:], fill)
    codes[samples.rows, samples.cols] = samples.y
    return codes


def test_arrays_of_the_scenes_shape_need_no_georeferencing(tmp_path):
    values = LABELS.values
    scipy.io.savemat(tmp_path / "gt.mat", {"gt": values})
    for labels in (
        values,
        values.astype("float32"),
        np.where(values, values, np.nan),
        np.ma.masked_equal(values, 0),
        xr.DataArray(values),
        xr.DataArray(values.T, dims=("x", "y")),
        LABELS.expand_dims("band"),
        LABELS.to_dataset(name="cover"),
        tmp_path / "gt.mat",
    ):
        assert np.array_equal(image(labels), values)
    with pytest.raises(LdtsaError, match="70 x 60.*60 x 70.*transposed"):
        sample(SCENE, values.T)


def test_zero_is_a_class_where_another_nodata_is_declared(tmp_path):
    codes = LABELS - np.uint8(1)
    codes.rio.write_nodata(255).rio.to_raster(tmp_path / "a.tif")
    for labels in (
        tmp_path / "a.tif",
        *(rioxarray.open_rasterio(tmp_path / "a.tif", masked=m) for m in (0, 1)),
    ):
        assert np.array_equal(image(labels, fill=255), codes)


@pytest.mark.parametrize("driver", ["GTiff", "ENVI"])
@pytest.mark.parametrize("declared", [True, False])
def test_zero_is_a_class_where_a_file_declares_nan(tmp_path, driver, declared):
    codes = np.where(LABELS > 0, LABELS - 1.0, np.nan).astype("float32")
    path = geotiff(tmp_path / "a.img", codes[None], driver=driver, nodata=np.nan if declared else None)
    expected = np.where(codes >= (0 if declared else 1), codes, -1)
    for labels in (path, *(rioxarray.open_rasterio(path, masked=m) for m in (False, True))):
        assert np.array_equal(image(labels, fill=-1), expected)


def test_the_column_of_the_training_polygons_does_not_stop_a_test_raster():
    assert np.array_equal(image(open_labels(LABELS, column="crop")), LABELS)
    with pytest.raises(LdtsaError, match="already open"):
        open_labels(open_labels(LABELS), column="crop")


def test_more_than_255_classes_keep_their_codes():
    codes = (np.arange(4200).reshape(60, 70) // 14 + 1) * 100
    assert np.array_equal(image(codes), codes)


def test_an_envi_class_file_gives_names_and_colours(tmp_path):
    (LABELS.values % 3).tofile(tmp_path / "a.img")
    (tmp_path / "a.hdr").write_text(
        "ENVI\nsamples = 70\nlines = 60\nbands = 1\ndata type = 1\ninterleave = bsq\nbyte order = 0\n"
        "file type = ENVI Classification\nclasses = 3\nclass names = {Unclassified, Water, Bare soil}\n"
        "class lookup = {0,0,0, 0,0,255, 255,0,0}\n"
    )
    legend = sample(SCENE, tmp_path / "a.hdr").legend
    assert (legend.names, legend.colours) == (("Water", "Bare soil"), ("#0000ff", "#ff0000"))


@pytest.mark.parametrize(
    "grid",
    [
        Grid(30, 30, ORIGIN @ Affine.translation(-7, 41), UTM),
        Grid(25, 20, ORIGIN @ Affine.translation(0.1, 0.1) @ Affine.scale(3), UTM),
        Grid(150, 150, ORIGIN @ Affine.scale(1 / 3), UTM),
        Grid(50, 50, Affine(0.0007, 0, 13.53, 0, -0.0005, 52.345), CRS.from_epsg(4326)),
    ],
)
def test_any_grid_gives_what_gdal_warps(grid):
    codes = np.random.default_rng(0).integers(1, 4, grid.shape).astype("uint8")
    expected = np.zeros((60, 70), "uint8")
    place = {"src_transform": grid.transform, "src_crs": grid.crs, "dst_transform": ORIGIN, "dst_crs": UTM}
    reproject(codes, expected, **place)
    whole, cut = image(on_grid(codes, grid)), image(on_grid(codes, grid).chunk(y=13, x=17))
    assert np.array_equal(whole, cut)
    # GDAL approximates the transformation between two CRSs, and loses small regions.
    assert (whole == expected).mean() >= (1 if grid.crs == UTM else 0.98)


def test_a_region_smaller_than_a_pixel_labels_the_pixel_that_it_lies_in():
    codes = np.zeros((180, 210), "uint8")
    codes[0, 0], codes[30:33, 30:34], codes[59:61, 2], codes[91, 91], codes[90, 90] = 1, 2, 1, 2, 1
    labels = on_grid(codes, Grid(180, 210, ORIGIN @ Affine.scale(1 / 3), UTM))
    for chunks in (-1, 20, 91):
        assert drawn(sample(SCENE, labels.chunk(chunks))) == {
            (0, 0): "1",
            (10, 10): "2",
            (19, 0): "1",
            (30, 30): "2",
        }
        assert assess(TRUTH, labels.chunk(chunks)).n == 4


def test_labels_stay_in_place_on_a_cropped_rotated_grid():
    grid = Grid(60, 70, ORIGIN @ Affine.rotation(25), UTM)
    crop = scene_array(SCENE.values, grid, bands_of(SCENE)).isel(y=slice(10, 50), x=slice(20, 65))
    labels = on_grid(LABELS.values, grid)
    assert np.array_equal(image(labels, crop), LABELS.values[10:50, 20:65])
    off = np.count_nonzero(LABELS) - np.count_nonzero(LABELS[10:50, 20:65])
    assert sample(crop, labels).summary.off_scene == off
    points = features(("a", point(12, 25)), ("b", point(40, 60)))
    points.geometry = points.affine_transform((grid.transform @ ~ORIGIN).to_shapely())
    assert drawn(sample(crop, points)) == {(2, 5): "a", (30, 40): "b"}


def test_opening_computes_and_loads_nothing(no_compute, tmp_path):
    LABELS.rio.to_raster(tmp_path / "a.tif")
    labels = open_labels(rioxarray.open_rasterio(tmp_path / "a.tif"))
    assert not labels.layer.variable._in_memory and labels.urls == (str(tmp_path / "a.tif"),)
    with no_compute():
        assert open_labels(LABELS.chunk(20)).grid.shape == (60, 70)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (TRUTH / 3, "continuous"),
        (np.arange(4200).reshape(60, 70), "measurements or IDs"),
        (TRUTH * 0, "holds no labels"),
        (TRUTH == 2, "at least two classes"),
        (SCENE, "12 bands"),
        (on_grid(TRUTH.values, Grid(60, 70, ORIGIN, CRS.from_epsg(32632))), "EPSG:32632.*EPSG:32633"),
    ],
)
def test_rasters_that_are_no_labels(labels, cause):
    with pytest.raises(LdtsaError, match=cause):
        sample(SCENE, labels)
