"""HDF5, netCDF, MATLAB and NumPy files."""

import h5py
import numpy as np
import pytest
import scipy.io
import xarray as xr
from affine import Affine

from ldtsa_dask.errors import LdtsaError, ReadError
from ldtsa_dask.io.scenes import open_layer, open_scene
from ldtsa_dask.scene.arrays import bands_of, grid_of
from ldtsa_dask.scene.grid import Grid
from tests.files import cube, emit, neon, physical
from tests.scenes import ORIGIN, UTM, fields

VALUES = cube()
LAST = VALUES.transpose(1, 2, 0)
WAVELENGTHS = [400, 410, 420, 430, 440]


@pytest.mark.parametrize(
    "options",
    [
        {"engine": "scipy"},
        {"engine": "h5netcdf"},
        {"engine": "h5netcdf", "encoding": {"scene": {"zlib": True, "chunksizes": (1, 16, 16, 5)}}},
    ],
)
def test_cf_cubes(tmp_path, options):
    scene = fields()[0]
    scene[:, 0, 0] = -9999
    stored = scene.swap_dims(band="wavelength").drop_vars("band").rename(y="northing", x="easting")
    stored = stored.transpose("northing", "easting", ...).expand_dims(
        time=[np.datetime64("2024-06-01", "ns")]
    )
    stored.to_netcdf(tmp_path / "a.nc", **options)
    opened = open_scene(tmp_path / "a.nc", chunks=32)
    assert opened.dtype == "i2" and grid_of(opened) == grid_of(scene)
    np.testing.assert_array_equal(opened["wavelength"], scene["wavelength"])
    np.testing.assert_array_equal(physical(opened), physical(scene))


def test_unsigned_values_in_netcdf_3(tmp_path):
    values = VALUES.astype("u1")
    values[:, 0, 0] = 255
    attrs = {"_Unsigned": "true", "_FillValue": np.int8(-1)}
    array = xr.DataArray(values.view("i1"), dims=("band", "y", "x"), attrs=attrs, name="a")
    array.to_netcdf(tmp_path / "a.nc", engine="scipy")
    for scene in (open_scene(tmp_path / "a.nc"), open_scene(array)):
        np.testing.assert_array_equal(physical(scene), np.where(values == 255, np.nan, values))


@pytest.mark.parametrize("options", [{}, {"chunks": (7, 7, 2), "compression": "gzip"}])
def test_neon(tmp_path, options):
    scene = open_scene(neon(tmp_path / "a.h5", VALUES, **options), chunks=16)
    assert grid_of(scene) == Grid(20, 30, ORIGIN, UTM) and scene["wavelength"].values.tolist() == WAVELENGTHS
    assert scene.attrs == {"scale_factor": 1e-4, "_FillValue": -9999}
    np.testing.assert_array_equal(scene.values, VALUES, strict=True)


@pytest.mark.parametrize("fill", [0, -9999])
def test_emit_is_placed_through_its_lookup_table(tmp_path, fill):
    scene = open_scene(emit(tmp_path / "a.nc", VALUES.astype("f4"), fill), chunks=(31, 8))
    assert (
        grid_of(scene).transform == Affine(0.5, 0, 10, 0, -0.5, 50) and grid_of(scene).crs.to_epsg() == 4326
    )
    assert (scene["x"][0], scene["y"][0]) == (10.25, 49.75)
    assert scene["wavelength"].values.tolist() == WAVELENGTHS and bands_of(scene).good.tolist() == [
        1,
        0,
        1,
        1,
        1,
    ]
    expected = np.pad(
        VALUES.transpose(0, 2, 1).astype(float), [(0, 0), (1, 1), (1, 1)], constant_values=np.nan
    )
    np.testing.assert_array_equal(physical(scene), expected)


def matlab_73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file[name] = np.atleast_2d(values).T
            file[name].attrs["MATLAB_class"] = np.bytes_(file[name].dtype.name)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


@pytest.mark.parametrize("save", [scipy.io.savemat, matlab_73])
def test_matlab(tmp_path, save):
    path = tmp_path / "a.mat"
    save(path, {"cube": LAST, "truth": VALUES[0], "wavelengths": WAVELENGTHS})
    scene = open_scene(path, chunks=16)
    assert grid_of(scene) == Grid(20, 30) and scene["wavelength"].values.tolist() == WAVELENGTHS
    np.testing.assert_array_equal(scene.values, VALUES, strict=True)
    np.testing.assert_array_equal(open_layer(path), VALUES[0])
    save(path, {"cube": LAST, "noisy": LAST + 1})
    with pytest.raises(LdtsaError, match=r"cube \(.*noisy \(.*variable="):
        open_scene(path)
    np.testing.assert_array_equal(open_scene(path, variable="noisy"), VALUES + 1)
    save(path, {"table": VALUES[0]})
    with pytest.raises(LdtsaError, match="no cube.*table"):
        open_scene(path)


@pytest.mark.parametrize("values", [VALUES, LAST, np.asfortranarray(LAST), LAST.astype(">i2")])
def test_npy_with_bands_first_or_last(tmp_path, values):
    np.save(tmp_path / "a.npy", values)
    np.testing.assert_array_equal(open_scene(tmp_path / "a.npy", chunks=16).values, VALUES, strict=True)


def test_npz_wavelengths_tell_the_band_axis(tmp_path):
    values = cube(60, 40, 50)
    np.savez(
        tmp_path / "a.npz", cube=values.transpose(1, 2, 0), wavelength=np.arange(400, 460), truth=values[0]
    )
    np.testing.assert_array_equal(open_scene(tmp_path / "a.npz"), values)
    np.testing.assert_array_equal(open_layer(tmp_path / "a.npz"), values[0])


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", np.save),
        ("a.npz", np.savez),
        ("a.mat", lambda path, values: scipy.io.savemat(path, {"cube": values})),
        ("a.h5", neon),
        ("a.nc", lambda path, values: xr.DataArray(values, name="a").to_netcdf(path, engine="scipy")),
    ],
)
def test_a_truncated_file_is_an_error(tmp_path, name, save, monkeypatch):
    monkeypatch.setattr("ldtsa_dask.io.storage.retries.RETRY_WAITS", ())
    path = tmp_path / name
    save(path, VALUES)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises((LdtsaError, ReadError), match=name):
        open_scene(path).compute()
