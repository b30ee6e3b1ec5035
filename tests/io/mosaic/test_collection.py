"""One file for each band, and telling that from a mosaic."""

import numpy as np
import pytest
from affine import Affine

from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.io.scenes import open_scene
from ldtsa_dask.scene.arrays import bands_of
from tests.files import cube, geotiff, physical, shifted
from tests.scenes import ORIGIN

VALUES = cube(3)


def band_files(folder, pattern="{}.tif", values=VALUES, names=("B1", "B2", "B10"), **options):
    return [
        geotiff(folder / pattern.format(name), plane[None], **options)
        for name, plane in zip(names, values, strict=True)
    ]


@pytest.mark.parametrize("pattern", ["LC08_20240601_{}_sr.tif", "LC09_20250314_{}_sr.tif", "{}.TIF"])
def test_band_names_do_not_depend_on_the_date(tmp_path, pattern):
    band_files(tmp_path, pattern)
    scene = open_scene(tmp_path / "*")
    assert bands_of(scene).labels == ("B1", "B2", "B10") and bands_of(scene).separate
    np.testing.assert_array_equal(scene.values, VALUES, strict=True)


def test_each_band_keeps_its_dtype_scale_and_fill(tmp_path):
    red, nir = VALUES[:1].astype("u1"), VALUES[1:2].astype("f4")
    red[0, 0, 0], nir[0, 1, 1] = 0, -3.4e38
    paths = [
        geotiff(tmp_path / "red.tif", red, nodata=0, scale=2),
        geotiff(tmp_path / "nir.tif", nir, nodata=-3.4e38),
    ]
    expected = VALUES[:2] * np.array([2.0, 1])[:, None, None]
    expected[0, 0, 0] = expected[1, 1, 1] = np.nan
    assert bands_of(open_scene(paths)).labels == ("red", "nir")
    np.testing.assert_array_equal(physical(open_scene(paths)), expected)


def test_coarser_bands_go_to_the_finest_grid(tmp_path):
    geotiff(tmp_path / "B02.tif", VALUES[:1])
    geotiff(tmp_path / "B05.tif", VALUES[1:2, :10, :15], ORIGIN @ Affine.scale(2))
    expected = [VALUES[0], VALUES[1, :10, :15].repeat(2, axis=0).repeat(2, axis=1)]
    np.testing.assert_array_equal(open_scene(tmp_path).values, np.array(expected), strict=True)


def test_tiles_of_band_files_are_stacked_and_then_joined(tmp_path):
    for n in (0, 1):
        band_files(tmp_path, f"tile{n}_{{}}.tif", VALUES + n, transform=shifted(0, 30 * n))
    scene = open_scene(tmp_path)
    assert bands_of(scene).labels == ("B1", "B2", "B10")
    np.testing.assert_array_equal(scene, np.concatenate([VALUES, VALUES + 1], axis=2))
    (tmp_path / "tile1_B2.tif").unlink()
    with pytest.raises(LdtsaError, match=r"tile1_B1\.tif covers"):
        open_scene(tmp_path)


def test_single_band_files_apart_are_a_mosaic(tmp_path):
    for n in range(3):
        geotiff(tmp_path / f"{n}.tif", VALUES[n, None], shifted(20 * n, 0))
    np.testing.assert_array_equal(open_scene(tmp_path), VALUES.reshape(1, 60, 30))


def test_single_band_files_that_nearly_coincide_are_refused(tmp_path):
    for n in range(2):
        geotiff(tmp_path / f"{n}.tif", VALUES[n, None], shifted(2 * n, 0))
    with pytest.raises(LdtsaError, match="bands if they share a footprint"):
        open_scene(tmp_path)


def test_labels_do_not_slip_in_as_a_band(tmp_path):
    paths = band_files(tmp_path, names=("red", "nir", "labels"))
    with pytest.raises(LdtsaError, match=r"labels\.tif"):
        open_scene(tmp_path)
    assert len(open_scene(paths)) == 3


def test_a_name_that_looks_like_a_glob_is_taken_as_it_is(tmp_path):
    folder = tmp_path / "scène [1] #2"
    folder.mkdir()
    path = geotiff(folder / "a[0].tif", VALUES)
    for source in (path, folder):
        np.testing.assert_array_equal(open_scene(source), VALUES)


def test_nothing_found(tmp_path):
    for source in (tmp_path, tmp_path / "*.tif"):
        with pytest.raises(FileNotFoundError, match="No scene files"):
            open_scene(source)
    with pytest.raises(LdtsaError, match="empty"):
        open_scene([])


def test_the_same_numbers_in_two_zones_are_two_tiles(tmp_path):
    paths = [geotiff(tmp_path / f"{code}.tif", VALUES[:1], crs=f"EPSG:{code}") for code in (32632, 32633)]
    bands, _, width = open_scene(paths).shape
    assert bands == 1 and width > 10_000


def test_a_glob_works_in_a_folder_with_brackets_in_its_name(tmp_path):
    (folder := tmp_path / "flight [2024]" / "day 1").mkdir(parents=True)
    band_files(folder)
    for pattern, count in (("day 1/*.tif", 3), ("day 1/B[12].tif", 2), ("day [0-9]/B?.tif", 2), ("*/B*", 3)):
        np.testing.assert_array_equal(open_scene(folder.parent / pattern).values, VALUES[:count])


@pytest.mark.parametrize("described", ["wavelengths", "names", "neither"])
def test_cubes_of_other_bands_on_one_grid_are_stacked(tmp_path, described):
    values = cube(14)
    values[:8, 0, 0] = 0
    values[3, 1, 1] = 0
    about = {
        "wavelengths": [*np.linspace(420, 990, 8), *np.linspace(940, 2400, 6)],
        "names": list("abcdefghijklmn"),
    }
    paths = []
    for name, part in (("vnir", slice(8)), ("swir", slice(8, None))):
        options = {described: about[described][part]} if described in about else {}
        paths.append(geotiff(tmp_path / f"{name}.tif", values[part], nodata=0, **options))
    expected = values.astype(float)
    expected[:8, 0, 0] = np.nan
    scene = open_scene(tmp_path if described == "wavelengths" else paths)
    np.testing.assert_array_equal(physical(scene), expected)


def test_cubes_of_two_detectors_are_stacked_for_each_tile_and_date(tmp_path):
    values = cube(6)
    for tile, day in ((0, 1), (0, 2), (1, 2)):
        for name, part, wavelengths in (
            ("v", values[:3], [500, 600, 700]),
            ("s", values[3:], [1e3, 15e2, 2e3]),
        ):
            path = tmp_path / f"{name}{tile}_2024010{day}.tif"
            geotiff(path, part + 2 * day, shifted(0, 30 * tile), wavelengths=wavelengths)
    expected = np.concatenate([values + 3, values + 4], axis=2)
    np.testing.assert_array_equal(open_scene(tmp_path, time="median"), expected)


@pytest.mark.parametrize(
    ("endings", "labels"), [("123", (1, 2, 3)), (["B2", "B3", "B4"], ("B2", "B3", "B4"))]
)
def test_band_names_made_from_file_names_agree(tmp_path, endings, labels):
    for stem, left in (("west", 0), ("2024.east", 30)):
        geotiff(
            tmp_path / f"{stem}.tif", VALUES, shifted(0, left), names=[f"{stem}_{end}" for end in endings]
        )
    scene = open_scene(tmp_path)
    assert bands_of(scene).labels == labels
    np.testing.assert_array_equal(scene, np.tile(VALUES, 2))


@pytest.mark.filterwarnings("ignore:.*resampl")
def test_tiles_whose_wavelengths_have_drifted_are_one_mosaic(tmp_path):
    for tile, drift in enumerate((0, 2)):
        wavelengths = np.arange(400, 700, 10) + drift
        values = np.broadcast_to(wavelengths[:, None, None], (30, 4, 30)).astype("i2")
        geotiff(tmp_path / f"{tile}.tif", values, shifted(0, 30 * tile), wavelengths=wavelengths.tolist())
    spectra = physical(open_scene(tmp_path))[2:-2]
    np.testing.assert_allclose(spectra[:, :, 30:], spectra[:, :, :30], atol=0.5)
