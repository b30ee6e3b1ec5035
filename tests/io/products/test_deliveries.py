"""Products of one file a band, and EnMAP, in each way that users give them."""

import re
import shutil

import numpy as np
import pytest
import rasterio

import ldtsa_dask as ld
from ldtsa_dask.io.products import open_products
from ldtsa_dask.scene.arrays import bands_of, grid_of
from tests import deliveries as made
from tests.deliveries import CLOUD, FILL, MSI, SHADOW, expected, raster, reflectance
from tests.files import physical
from tests.web import web  # noqa: F401

OLI = [1, 2, 3, 4, 5, 6, 7]
L2A = [n for n, band in enumerate(MSI) if band != "B10"]


def assert_holds(scene, values):
    np.testing.assert_allclose(physical(scene), values, atol=3e-5)


def time_of(folder):
    (source,), _ = open_products(sorted(map(str, folder.rglob("*.*"))))
    return str(source.time)


def packed(folder, kind, name):
    return shutil.make_archive(folder.parent / name, kind, folder.parent, folder.name)


@pytest.fixture(scope="module")
def landsat(tmp_path_factory):
    return made.landsat(tmp_path_factory.mktemp("landsat") / "delivery")


@pytest.fixture(scope="module")
def safe(tmp_path_factory):
    return made.sentinel_2(tmp_path_factory.mktemp("sentinel"))


LANDSAT_FORMS = {
    "folder": lambda folder: folder,
    "metadata": lambda folder: next(folder.glob("*MTL.txt")),
    "every tiff": lambda folder: f"{folder}/*.TIF",
    "every file by name": lambda folder: sorted(folder.iterdir()),
    "bands and thermal by name": lambda folder: sorted(folder.glob("*_B*.TIF"), reverse=True),
    "tar": lambda folder: packed(folder, "tar", "download"),
    "zip": lambda folder: packed(folder, "zip", "download"),
}


@pytest.mark.parametrize("form", LANDSAT_FORMS)
def test_landsat_opens_alike_however_it_is_given(landsat, form):
    scene = ld.open_scene(LANDSAT_FORMS[form](landsat), chunks=16)
    assert scene["band"].values.tolist() == [f"B{number}" for number in OLI]
    assert scene["wavelength"].values.tolist() == [443, 482, 561, 655, 865, 1609, 2201]
    assert_holds(scene, expected(OLI))


def test_some_bands_are_found_with_their_flags_and_fill(landsat):
    files = f"{landsat}/*SR_B[45].TIF"
    assert_holds(ld.open_scene(files), expected([4, 5]))
    assert_holds(ld.open_scene(files, mask=False), expected([4, 5], FILL))
    assert_holds(ld.open_scene(sorted(landsat.glob("*SR_B[45].TIF"), reverse=True)), expected([5, 4]))
    assert_holds(ld.open_scene(landsat, bands=["red", "nir"]), expected([4, 5]))
    assert time_of(landsat) == "2020-06-01T10:02:03"


def test_a_thermal_layer_is_a_band_only_on_request(landsat):
    scene = ld.open_scene(landsat, variable="red,ST_B10")
    assert scene["band"].values.tolist() == ["B4", "ST_B10"]
    assert physical(scene)[1, 0, 10] == pytest.approx(299.39, abs=0.01)
    assert ld.open_scene(next(landsat.glob("*QA_PIXEL.TIF"))).values[0, 0, 10] == 21824
    with pytest.raises(ld.LdtsaError, match="no layer B12; its layers are .*ST_B10"):
        ld.open_scene(landsat, variable="B12")


@pytest.mark.parametrize(
    ("satellite", "level", "mtl"), [(5, 2, False), (7, 2, True), (7, 1, True), (9, 1, True)]
)
def test_each_landsat_has_its_own_bands_and_gains(tmp_path, satellite, level, mtl):
    scene = ld.open_scene(made.landsat(tmp_path, satellite, level, mtl=mtl))
    assert_holds(scene, expected(OLI if satellite == 9 else [1, 2, 3, 4, 5, 7]))
    assert scene["wavelength"].sel(band="B4") == {5: 830, 7: 835, 9: 655}[satellite]


def test_level_1_without_its_gains_says_so(tmp_path):
    with pytest.warns(UserWarning, match="no MTL file"):
        scene = ld.open_scene(made.landsat(tmp_path, 7, 1, mtl=False))
    assert "scale_factor" not in scene.attrs


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_mtl_file_saved_by_an_editor(tmp_path, encoding):
    mtl = next(made.landsat(tmp_path, 8, 1).glob("*MTL.txt"))
    mtl.write_text(mtl.read_text(), encoding, newline="\r\n")
    assert_holds(ld.open_scene(tmp_path), expected(OLI))


def test_a_truncated_mtl_file_is_named(tmp_path):
    mtl = next(made.landsat(tmp_path, level=1).glob("*MTL.txt"))
    mtl.write_text(mtl.read_text()[:200])
    with pytest.raises(ld.LdtsaError, match=r"MTL\.txt is damaged or incomplete"):
        ld.open_scene(tmp_path)


def test_bands_that_a_gis_clipped_or_scaled_are_scaled_once(landsat, tmp_path):
    for number in (4, 5):
        original = next(landsat.glob(f"*SR_B{number}.TIF"))
        shutil.copy(original, tmp_path / f"clip_{original.name}")
        raster(tmp_path / f"{original.stem}_scaled.tif", reflectance(number).astype("float32"))
        numbers = made.stored(reflectance(number), 2.75e-5, -0.2, dtype="float32")
        raster(tmp_path / f"{original.stem}_floats.tif", numbers)
    assert_holds(ld.open_scene(f"{tmp_path}/*floats.tif"), expected([4, 5], FILL))
    assert_holds(ld.open_scene(f"{tmp_path}/clip_*"), expected([4, 5], FILL))
    assert_holds(ld.open_scene(f"{tmp_path}/*scaled.tif"), expected([4, 5], False))


def test_other_files_in_and_beside_a_delivery(tmp_path):
    folder = made.landsat(tmp_path / "delivery")
    packed(folder, "tar", next(folder.glob("*MTL.txt")).name.removesuffix("_MTL.txt"))
    for path in (folder / "ndvi.tif", tmp_path / "labels.tif"):
        raster(path, reflectance(1))
    with pytest.warns(UserWarning, match=r"leaves out ndvi\.tif,"):
        assert_holds(ld.open_scene(tmp_path), expected(OLI))
    raster(tmp_path / "tile.tif", reflectance(1))
    with pytest.raises(ld.LdtsaError, match=r"other rasters: .*tile\.tif"):
        ld.open_scene(tmp_path)


def test_landsat_7_and_8_together_share_colours_and_not_numbers(tmp_path):
    made.landsat(tmp_path, 7, date="20200609")
    made.landsat(tmp_path, 8, date="20200601")
    scene = ld.open_scene(tmp_path, time="stack")
    names = [label.partition("@")[0] for label in scene["band"].values]
    assert names == ["blue", "green", "red", "nir", "swir16", "swir22"] * 2
    assert_holds(scene, expected([2, 3, 4, 5, 6, 7, 1, 2, 3, 4, 5, 7]))


def test_two_processing_levels_are_not_mixed(tmp_path):
    made.landsat(tmp_path, level=1, date="20200617")
    made.landsat(tmp_path, level=2)
    with pytest.raises(ld.LdtsaError, match="products of one level"):
        ld.open_scene(tmp_path, time="median")


def test_hls_l30_and_s30_alone_and_together(tmp_path):
    assert_holds(ld.open_scene(made.hls(tmp_path / "l", "L30")), expected([*OLI, 9]))
    sentinel = ld.open_scene(made.hls(tmp_path / "s", "S30", "2021195"))
    assert sentinel["band"].values.tolist() == list(MSI)
    assert time_of(tmp_path / "s") == "2021-07-14T10:10:31"
    assert_holds(ld.open_scene(tmp_path, time="stack"), expected([*OLI, 9] * 2))


SAFE_FORMS = {
    "folder": lambda safe: safe,
    "metadata": lambda safe: safe / "MTD_MSIL2A.xml",
    "glob": lambda safe: f"{safe}/**/*.jp2",
    "every image by name": lambda safe: sorted(safe.rglob("*.jp2")),
    "images": lambda safe: next(safe.glob("GRANULE/*/IMG_DATA")),
    "zip": lambda safe: packed(safe, "zip", "download"),
}


@pytest.mark.parametrize("form", SAFE_FORMS)
def test_sentinel_2_opens_alike_however_it_is_given(safe, form):
    scene = ld.open_scene(SAFE_FORMS[form](safe), chunks=25)
    assert scene["band"].values.tolist() == [band for band in MSI if band != "B10"]
    assert grid_of(scene).transform.a == 10
    assert scene["wavelength"].sel(band="B12") == 2185.7
    assert_holds(scene, expected(L2A))


def test_one_resolution_of_sentinel_2_finds_the_offset_and_clouds(safe):
    assert_holds(ld.open_scene(next(safe.glob("GRANULE/*/IMG_DATA/R10m"))), expected([1, 2, 3, 7]))


@pytest.mark.parametrize(("baseline", "hidden"), [("0510", CLOUD | SHADOW | FILL), ("0209", CLOUD | FILL)])
def test_level_1c_with_either_kind_of_cloud_mask(tmp_path, baseline, hidden):
    scene = ld.open_scene(made.sentinel_2(tmp_path, "L1C", baseline, "20200601", ".tif"), chunks=16)
    assert_holds(scene, expected(range(13), hidden))


def test_dates_before_and_after_the_offset_agree(tmp_path):
    made.sentinel_2(tmp_path, baseline="0214", date="20200601", suffix=".tif")
    made.sentinel_2(tmp_path, suffix=".tif")
    assert_holds(ld.open_scene(f"{tmp_path}/*.SAFE", time="stack"), expected(L2A * 2))
    with pytest.raises(ld.LdtsaError, match="time="):
        ld.open_scene(tmp_path)


def loose(folder, stem, offset, suffix=".tif"):
    for number, band in ((1, "B02"), (3, "B04")):
        raster(folder / f"{stem}{band}{suffix}", made.stored(reflectance(number), 1e-4, offset), 10)
    raster(folder / f"{stem}SCL{suffix}", made.scene_classes()[::2, ::2], 20)
    raster(folder / f"{stem}WVP{suffix}", made.stored(reflectance(0), 1e-4), 10)
    return folder


@pytest.mark.parametrize(
    ("stem", "offset", "suffix"),
    [
        ("T33UUU_20230821T101031_", -0.1, ".jp2"),
        ("T33UUU_20230821T101031_", -0.1, ".tif"),
        ("T33UUU_20230821T101031_", 0, ".tif"),
        ("T33UUU_20200601T101031_", 0, ".jp2"),
        ("S2B_33UUU_20230821_0_L2A/", 0, ".tif"),
        ("", 0, ".tif"),
    ],
)
def test_band_files_without_metadata_show_their_offset(tmp_path, stem, offset, suffix):
    assert_holds(ld.open_scene(loose(tmp_path, stem, offset, suffix)), expected([1, 3]))


def test_an_offset_that_cannot_be_known_is_asked_for(tmp_path):
    loose(tmp_path, "T33UUU_20200601T101031_", -0.1)
    with pytest.raises(ld.LdtsaError, match=r"give offset=-0\.1"):
        ld.open_scene(tmp_path)
    assert_holds(ld.open_scene(tmp_path, offset=-0.1), expected([1, 3]))


def test_metadata_without_pixels_says_what_is_missing(safe, tmp_path):
    shutil.copy(safe / "MTD_MSIL2A.xml", tmp_path)
    with pytest.raises(ld.LdtsaError, match="none of its band files is there"):
        ld.open_scene(tmp_path)


@pytest.mark.parametrize("pattern", ["", "*METADATA.XML", "*SPECTRAL_IMAGE.TIF", "*.TIF"])
def test_enmap(tmp_path, pattern):
    scene = ld.open_scene(made.enmap(tmp_path) / pattern)
    assert scene["wavelength"].values.tolist() == [420 + 6.5 * n for n in range(20)]
    assert np.flatnonzero(~bands_of(scene).good).tolist() == [5]
    values = expected(range(20))
    values[5] = np.nan
    assert_holds(scene, values)
    assert time_of(tmp_path) == "2022-07-24T10:45:26"


def test_an_enmap_cube_that_lost_bands_is_refused(tmp_path):
    cube = next(made.enmap(tmp_path).glob("*SPECTRAL*"))
    raster(cube, np.ones((4, 36, 36), "int16"))
    with pytest.raises(ld.LdtsaError, match="describes 20 bands, but .* has 4"):
        ld.open_scene(tmp_path)


REAL_LANDSAT = "downloads/landsat_c2/LC08_L2SP_008059_20191201_20200825_02_T1"


@pytest.mark.parametrize("metadata", ["MTL.txt", "MTL.xml", "MTL.json", "SR_stac.json"])
def test_a_real_landsat_delivery_by_each_metadata_file(data, tmp_path, metadata):
    for layer in ("QA_PIXEL", *(f"SR_B{number}" for number in OLI)):
        original = data / f"{REAL_LANDSAT}_{layer}.TIF"
        (tmp_path / original.name).symlink_to(original)
    original = data / f"{REAL_LANDSAT}_{metadata}"
    # The item's links lead nowhere, so only the files beside it can be read.
    (tmp_path / original.name).write_text(
        re.sub(r"https://[^/]+", "http://127.0.0.1:1", original.read_text())
    )
    scene = ld.open_scene(tmp_path / original.name)
    with rasterio.open(data / f"{REAL_LANDSAT}_SR_B4.TIF") as red:
        values = red.read(1) * 2.75e-5 - 0.2
    with rasterio.open(data / f"{REAL_LANDSAT}_QA_PIXEL.TIF") as quality:
        values[(quality.read(1) & 0b11111) != 0] = np.nan
    assert scene.sizes["band"] == 7
    np.testing.assert_allclose(physical(scene)[3], values)


@pytest.mark.parametrize(
    ("name", "offset", "last_band"),
    [
        ("S2A_MSIL2A_20230821T221941_N0509_R029_T01KAB_20230822T021825.SAFE", -0.1, 2202.4),
        ("S2B_MSIL2A_20191228T210519_N0212_R071_T01CCV_20201003T104658.SAFE", 0, 2185.7),
    ],
)
def test_real_sentinel_2_metadata_over_made_pixels(data, tmp_path, name, offset, last_band):
    text = (data / "downloads/sentinel2_safe" / name / "MTD_MSIL2A.xml").read_text()
    for image, layer, metres in re.findall(r"<IMAGE_FILE>(.*_(\w{3})_(\d0)m)<", text):
        number = list(MSI).index(layer) if layer in MSI else 99
        values = made.scene_classes() if layer == "SCL" else made.stored(reflectance(number), 1e-4, offset)
        step = int(metres) // 10
        raster(tmp_path / f"{image}.tif", values[::step, ::step], int(metres))
    (tmp_path / "MTD_MSIL2A.xml").write_text(text)
    for given in (tmp_path, tmp_path / "MTD_MSIL2A.xml"):
        scene = ld.open_scene(given)
        assert scene["wavelength"].values[-1] == last_band
        assert_holds(scene, expected(L2A))


def test_a_served_delivery_is_found_from_its_metadata_file(web):  # noqa: F811
    metadata = next(made.landsat(web.folder).glob("*MTL.txt"))
    assert_holds(ld.open_scene(f"{web.url}/{metadata.name}"), expected(OLI))
    assert not any("_ST_" in request.path for request in web.requests)
