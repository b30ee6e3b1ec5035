"""Label rasters as people save them: fills, smear, and class tables beside them."""

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio.shutil
from scipy import ndimage

from ldtsa_dask import LdtsaError, open_labels, sample, split_labels
from ldtsa_dask.scene.arrays import legend_attrs
from ldtsa_dask.scene.legend import Legend
from tests.files import geotiff
from tests.labelling import drawn
from tests.scenes import fields
from tests.web import web  # noqa: F401

SCENE, TRUTH = fields()
SPARSE = np.where((np.indices(TRUTH.shape) % 14 < 5).all(axis=0), TRUTH.values, 0)
EXPECTED = drawn(sample(SCENE, SPARSE))


def saved(folder, codes, name="a.tif", **options):
    return geotiff(folder / name, codes[None], **options)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("uint8", 255),
        ("int8", -1),
        ("int16", -9999),
        ("uint16", 65535),
        ("float32", 255),
        ("float32", -3.4e38),
    ],
)
def test_an_undeclared_fill_is_unlabelled(tmp_path, dtype, fill):
    path = saved(tmp_path, np.where(SPARSE, SPARSE, np.array(fill, dtype)).astype(dtype))
    samples = sample(SCENE, path)
    assert drawn(samples) == EXPECTED
    assert "is taken as unlabelled" in str(samples.summary)
    train, test = (drawn(sample(SCENE, part)) for part in split_labels(path))
    assert train | test == EXPECTED and not train.keys() & test.keys()


def test_zero_beside_an_undeclared_fill_needs_a_word_from_the_user(tmp_path):
    path = saved(tmp_path, SPARSE - np.uint8(1))
    with pytest.raises(LdtsaError, match="both 0 and 255.*nodata="):
        sample(SCENE, path)
    assert sample(SCENE, open_labels(path, nodata=255)).legend.codes == (0, 1, 2, 3)
    assert sample(SCENE, open_labels(path, nodata=0)).legend.codes == (1, 2, 3, 255)
    assert sample(SCENE, open_labels(path, nodata=[0, 255])).legend.codes == (1, 2, 3)
    (tmp_path / "a.clr").write_text("0 0 0 255 water\n")
    assert sample(SCENE, path).legend.names == ("water", "1", "2", "3")


@pytest.mark.parametrize(
    ("codes", "nodata", "cause"),
    [
        (SPARSE, 255, "0 fills 8.% of the label raster"),
        (np.where(SPARSE, SPARSE, 99).astype("uint8"), None, "99 fills"),
        (np.where(SPARSE == 4, 255, SPARSE).astype("uint8"), 0, "declares 0 as nodata, but also holds 255"),
    ],
)
def test_a_background_that_is_not_the_nodata_value_is_refused(tmp_path, codes, nodata, cause):
    with pytest.raises(LdtsaError, match=cause):
        sample(SCENE, saved(tmp_path, codes, nodata=nodata))


@pytest.mark.parametrize("fill", [255, np.nan])
def test_a_large_class_0_among_unlabelled_pixels_is_no_background(tmp_path, fill):
    codes = np.full(TRUTH.shape, fill, "float32")
    codes[:20] = 0
    codes[30, :2] = 1, 2
    assert sample(SCENE, saved(tmp_path, codes, nodata=fill)).summary.found == {"0": 1400, "1": 1, "2": 1}


def test_a_maps_unknown_pixels_are_unlabelled():
    attrs = legend_attrs(Legend.of([1, 2, 3]).with_unknown()) | {"nodata": 0}
    assert sample(SCENE, TRUTH.where(TRUTH < 4, 254).assign_attrs(attrs)).legend.codes == (1, 2, 3)


def test_evenly_spread_greys_and_plus_or_minus_one_are_classes():
    assert sample(SCENE, np.array([0, 63, 127, 191, 255], "uint8")[SPARSE]).legend.codes == (
        63,
        127,
        191,
        255,
    )
    assert sample(SCENE, np.where(TRUTH.values > 2, 1, -1)).legend.codes == (-1, 1)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {"driver": "JPEG"}),
        ("a.tif", {"driver": "GTiff", "compress": "JPEG"}),
        ("a.jp2", {"driver": "JP2OpenJPEG", "quality": 10}),
    ],
)
def test_lossy_files_are_refused(tmp_path, name, options):
    rasterio.shutil.copy(saved(tmp_path, SPARSE, "whole.tif"), tmp_path / name, **options)
    rasterio.shutil.copy(tmp_path / name, tmp_path / "a.vrt", driver="VRT")
    for path in (tmp_path / name, tmp_path / "a.vrt"):
        with pytest.raises(LdtsaError, match="lossy compression"):
            open_labels(path)


def test_lossless_jpeg_2000_is_read(tmp_path):
    options = {"driver": "JP2OpenJPEG", "quality": 100, "reversible": "YES"}
    rasterio.shutil.copy(saved(tmp_path, SPARSE), tmp_path / "a.jp2", **options)
    assert drawn(sample(SCENE, tmp_path / "a.jp2")) == EXPECTED


@pytest.mark.parametrize("codes", [SPARSE, TRUTH.values])
@pytest.mark.parametrize("step", [10, 60])
def test_smear_is_known_after_the_file_was_saved_again(tmp_path, codes, step):
    codes = codes * np.uint8(step)
    rasterio.shutil.copy(saved(tmp_path, codes), tmp_path / "a.jpg", driver="JPEG")
    with rasterio.open(tmp_path / "a.jpg") as file:
        compressed = file.read(1)
    for smeared in (compressed, ndimage.shift(codes, 0.3, order=1, mode="nearest")):
        with pytest.raises(LdtsaError, match="blends of their neighbours"):
            sample(SCENE, smeared)


def test_a_speckled_map_of_many_classes_is_no_smear():
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(TRUTH.shape) < 0.15, rng.integers(5, 40, TRUTH.shape), TRUTH.values)
    assert len(sample(SCENE, codes).legend.codes) == 39
    assert len(sample(SCENE, rng.integers(1, 31, TRUTH.shape)).legend.codes) == 30


NAMES = ("blé", "open water", "c", "d")
COLOURS = ("#0a0000", "#140000", "#1e0000", "#280000")
ENTRIES = list(zip(range(1, 5), NAMES, COLOURS, strict=True))
PALETTE = "".join(
    f'<paletteEntry value="{n}" label="{name}" color="{colour}"/>' for n, name, colour in ENTRIES
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.clr", "# colours\n" + "".join(f"{n} {10 * n} 0 0 {name}\n" for n, name, _ in ENTRIES)),
        ("a.tif.clr", "".join(f"{n} {10 * n} 0 0 255 {name}\r\n" for n, name, _ in ENTRIES)),
        (
            "a.qml",
            f"<qgis><pipe><rasterrenderer><colorPalette>{PALETTE}</colorPalette></rasterrenderer></pipe></qgis>",
        ),
        (
            "a.csv",
            "Value;Class name;Colour\n" + "".join(f"{n};{name};{colour}\n" for n, name, colour in ENTRIES),
        ),
        ("a.tif.vat.dbf", None),
    ],
)
def test_names_and_colours_beside_the_raster(tmp_path, name, text):
    path = saved(tmp_path, SPARSE)
    before = open_labels(path).fingerprint
    if text is None:
        table = {"Value": [1, 2, 3, 4], "Count": [9, 8, 7, 6], "Source": list("xyzw"), "Class_Name": NAMES}
        table |= {"Red": [10, 20, 30, 40], "Green": 0, "Blue": 0}
        pyogrio.write_dataframe(pd.DataFrame(table), tmp_path / name, driver="ESRI Shapefile")
    else:
        (tmp_path / name).write_text(text, encoding="utf-8")
    labels = open_labels(path)
    legend = sample(SCENE, labels).legend
    assert (legend.names, legend.colours) == (NAMES, COLOURS)
    assert str(tmp_path / name) in labels.urls and labels.fingerprint != before


def test_a_raster_is_known_by_its_values_even_behind_two_vrts(tmp_path):
    path = saved(tmp_path, SPARSE)
    rasterio.shutil.copy(path, tmp_path / "inner.vrt", driver="VRT")
    outer = (tmp_path / "inner.vrt").read_text().replace("a.tif", "inner.vrt")
    (tmp_path / "outer.vrt").write_text(outer)
    first = open_labels(tmp_path / "outer.vrt").fingerprint
    saved(tmp_path, SPARSE)
    assert open_labels(tmp_path / "outer.vrt").fingerprint == first
    saved(tmp_path, SPARSE[::-1])
    assert open_labels(tmp_path / "outer.vrt").fingerprint != first


@pytest.mark.slow
def test_a_raster_and_its_class_names_on_a_server(tmp_path, web):  # noqa: F811
    saved(tmp_path, SPARSE)
    (tmp_path / "a.clr").write_text("1 0 0 255 water\n")
    labels = open_labels(f"{web.url}/a.tif")
    assert sample(SCENE, labels).legend.names == ("water", "2", "3", "4")
    web.reset()
    assert len(sample(SCENE, labels)) == len(EXPECTED) and not web.requests
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "b.tif", compress="JPEG")
    with pytest.raises(LdtsaError, match="lossy compression"):
        open_labels(f"{web.url}/b.tif")
