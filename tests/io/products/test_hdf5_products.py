"""Products of one HDF5 file."""

import shutil

import h5py
import numpy as np
import pytest
from affine import Affine

import ldtsa_dask as ld
from ldtsa_dask.io.readers.detect import open_source
from ldtsa_dask.scene.arrays import bands_of, grid_of
from ldtsa_dask.scene.grid import Grid
from tests.files import cube, emit, neon, physical
from tests.scenes import ORIGIN, UTM

GRID = Grid(20, 30, ORIGIN, UTM)
VALUES = cube(6, dtype="float32")


def prisma(path, inset):
    with h5py.File(path, "w") as file:
        fields = file.create_group("HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields")
        values = VALUES.astype("uint16")
        values[:, 0, 0] = 0
        values[1, 1, 1] = 0
        unused = np.zeros_like(values[:1])
        fields["VNIR_Cube"] = np.concatenate([unused, values[[3, 1, 0]]]).transpose(1, 0, 2)
        fields["SWIR_Cube"] = np.concatenate([values[[5, 4, 2]], unused]).transpose(1, 0, 2)
        fields["VNIR_PIXEL_L2_ERR_MATRIX"] = np.zeros((20, 4, 30), "uint8")
        west, south, east, north = GRID.bounds
        file.attrs.update(
            List_Cw_Vnir=np.float32([0, 970, 600, 400]),
            List_Cw_Swir=np.float32([2400, 1600, 950, 0]),
            L2ScaleVnirMin=0.0,
            L2ScaleVnirMax=1.0,
            L2ScaleSwirMin=0.1,
            L2ScaleSwirMax=0.6,
            Epsg_Code=32633,
            Product_ULcorner_easting=west + inset,
            Product_ULcorner_northing=north - inset,
            Product_LRcorner_easting=east - inset,
            Product_LRcorner_northing=south + inset,
            Product_StartTime=np.bytes_("2020-11-07T10:14:04.123456"),
        )
    return values


@pytest.mark.parametrize(("inset", "zipped"), [(15, False), (0, False), (15, True)])
def test_prisma_joins_its_detectors_in_rising_order(tmp_path, inset, zipped):
    path = tmp_path / "PRS_L2D_STD_20201107101404_20201107101408_0001.he5"
    expected = prisma(path, inset) / 65535
    expected[[2, 4, 5]] = 0.1 + 0.5 * expected[[2, 4, 5]]
    expected[:, 0, 0] = np.nan
    given = shutil.make_archive(tmp_path / "order", "zip", tmp_path, path.name) if zipped else path
    scene = ld.open_scene(given, chunks=16)
    assert grid_of(scene) == GRID
    assert scene["wavelength"].values.tolist() == [400, 600, 950, 970, 1600, 2400]
    np.testing.assert_allclose(physical(scene), expected)
    assert str(open_source(str(path)).time) == "2020-11-07T10:14:04"


@pytest.mark.parametrize("with_code", [True, False])
def test_tanager_with_its_flags_and_without_its_other_downloads(tmp_path, with_code):
    path = tmp_path / "20250601_104901_58_4001_ortho_sr_hdf5.h5"
    cloud = np.zeros((20, 30), "uint8")
    cloud[3:6] = 1
    with h5py.File(path, "w") as file:
        fields = file.create_group("HDFEOS/GRIDS/HYP/Data Fields")
        fields["surface_reflectance"] = fields["surface_reflectance_uncertainty"] = VALUES
        fields["surface_reflectance"].attrs.update(
            wavelengths=400.0 + 5 * np.arange(6), good_wavelengths=[1, 1, 0, 1, 1, 1], _FillValue=-9999.0
        )
        fields["beta_cloud_mask"] = cloud
        if with_code:
            file["HDFEOS/GRIDS/HYP"].attrs["epsg_code"] = 32633
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.bytes_(
            "\t\tUpperLeftPointMtrs=(400000.00,5800000.00)\n\t\tLowerRightMtrs=(400900.00,5799400.00)\n"
            "\t\tProjection=HE5_GCTP_UTM\n\t\tZoneCode=33\n"
        )
    (tmp_path / "20250601_104901_58_4001_ortho_visual.tif").write_text("not opened")
    scene = ld.open_scene(tmp_path)
    assert grid_of(scene) == GRID
    assert bands_of(scene).good.tolist() == [1, 1, 0, 1, 1, 1]
    np.testing.assert_array_equal(physical(scene), np.where(cloud, np.nan, VALUES))
    assert str(open_source(str(path)).time) == "2025-06-01T10:49:01"


def aviris(path, group, transform):
    file = h5py.File(path, "w")
    file[f"{group}/{group}"] = VALUES
    file[f"{group}/{group}"].attrs["_FillValue"] = np.float32(-9999)
    file[f"{group}/wavelength"] = [400, 900, 1300, 1400, 1900, 2200.0]
    file["transverse_mercator"] = np.bytes_("")
    file["transverse_mercator"].attrs.update(
        spatial_ref=UTM.to_wkt(), GeoTransform=" ".join(map(str, transform.to_gdal()))
    )
    return file


def test_aviris_3_radiance_is_placed_through_its_lookup_table(tmp_path):
    samples, lines = (np.pad(places + 1, 1).astype("float32") for places in np.indices((30, 20)))
    lines[5] *= -1
    samples[5] *= -1
    with aviris(tmp_path / "AV320231006t181013_005_L1B_RDN_cbeae6f8_RDN.nc", "radiance", ORIGIN) as file:
        file["geolocation_lookup_table/line"] = lines
        file["geolocation_lookup_table/sample"] = samples
    (tmp_path / "AV320231006t181013_005_L1B_ORT_3b50f254_OBS.nc").write_text("not opened")
    scene = ld.open_scene(tmp_path, chunks=16)
    assert grid_of(scene) == Grid(32, 22, ORIGIN, UTM)
    expected = np.pad(VALUES.transpose(0, 2, 1), [(0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    np.testing.assert_array_equal(physical(scene), expected)


def test_aviris_3_reflectance_loses_its_water_vapour_bands(tmp_path):
    rotated = ORIGIN @ Affine.rotation(20)
    aviris(tmp_path / "flight.nc", "reflectance", rotated).close()
    scene = ld.open_scene(tmp_path / "flight.nc")
    assert grid_of(scene).transform.almost_equals(rotated)
    assert scene["wavelength"].values[~bands_of(scene).good].tolist() == [1400, 1900]


def test_neon_names_its_own_water_vapour_windows(tmp_path):
    with h5py.File(neon(tmp_path / "a.h5", cube()), "a") as file:
        file["SITE/Reflectance"].attrs["Band_Window_1_Nanometers"] = [405, 420]
    assert bands_of(ld.open_scene(tmp_path / "a.h5")).good.tolist() == [1, 0, 0, 1, 1]


def test_a_real_neon_file_without_those_windows_gets_the_usual_ones(data):
    assert np.count_nonzero(~bands_of(ld.open_scene(data / "formats/neon_h5/ex.h5")).good) == 54


def test_emit_takes_its_clouds_from_the_mask_product_beside_it(tmp_path):
    granule = "001_20220827T060753_2223904_001.nc"
    reflectance = emit(tmp_path / f"EMIT_L2A_RFL_{granule}", VALUES)
    clear = physical(ld.open_scene(reflectance))
    flags = np.zeros((3, 20, 30), "float32")
    flags[0, 4] = 1
    flags[1] = 1
    with h5py.File(emit(tmp_path / f"EMIT_L2A_MASK_{granule}", flags), "a") as file:
        file.move("reflectance", "mask")
        file["sensor_band_parameters/mask_bands"] = [b"Cloud flag", b"Water flag", b"Cirrus flag"]
    clear[:, :, 5] = np.nan
    for given in (reflectance, tmp_path):
        np.testing.assert_array_equal(physical(ld.open_scene(given, chunks=16)), clear)


def test_a_real_emit_mask_product(data, tmp_path):
    name = "EMIT_L2A_MASK_001_20220827T060753_9999999_999.nc"
    mask = shutil.copyfile(data / "formats/emit_georeader" / name, tmp_path / name)
    with h5py.File(shutil.copyfile(mask, tmp_path / name.replace("MASK", "RFL")), "a") as file:
        file.move("mask", "reflectance")
    flags = physical(ld.open_scene(mask))
    hidden = np.isnan(flags[0]) | (flags[[0, 1, 3, 4]] == 1).any(axis=0)
    np.testing.assert_array_equal(np.isnan(physical(ld.open_scene(tmp_path))[0]), hidden)
