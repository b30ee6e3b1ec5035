"""A model on scenes whose bands or scale differ from those of its fit."""

import numpy as np
import pytest
import rasterio

import ldtsa_dask as ld
from ldtsa_dask.io.model_input import for_model
from ldtsa_dask.parallel.lazy import source_of
from ldtsa_dask.scene.arrays import bands_of, grid_of, scene_array
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.sensors import WATER_VAPOUR, outside
from tests import deliveries
from tests.files import physical
from tests.scenes import counted, fields, scattered

TRUTH = fields(30, 42)[1]
WAVELENGTHS = np.arange(1200.0, 1600, 10)


def measured(wavelengths, dead=(), good=True):
    """Smooth spectra that differ in their phase alone, so that a shift in wavelength matters."""
    values = 3000 + 1000 * np.sin(wavelengths[:, None, None] / 30 + 0.15 * TRUTH.values)
    values += np.random.default_rng(0).normal(0, 20, values.shape)
    values[list(dead)] = -9999
    values[:, 0, 0] = -9999
    bands = Bands.of(len(wavelengths), None, wavelengths, 1e-4, nodata=-9999, good=good)
    return scene_array(values.astype("int16"), grid_of(TRUTH), bands)


def fitted(scene, labels=None):
    return ld.SceneClassifier(context=0).fit(scene, scattered(TRUTH) if labels is None else labels)


@pytest.fixture(scope="module")
def model():
    return fitted(measured(WAVELENGTHS, dead=[20, 21]))


@pytest.mark.parametrize("shift", [-4, 4])
def test_a_shifted_scene_is_resampled_lazily_and_says_so(model, tmp_path, no_compute, shift):
    shifted = measured(WAVELENGTHS + shift, dead=[20, 21])
    from_file, reads = counted(shifted, tmp_path)
    scenes = (from_file, shifted, ld.open_scene(shifted.chunk(x=9)))
    with no_compute(), pytest.warns(UserWarning, match="up to 4 nm from the model's, so it is resampled"):
        results = [for_model(scene, model.model_)[0] for scene in scenes]
    assert not reads()
    assert source_of(results[0]) is not None
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0])
    assert np.isnan(results[0].values[:, 0, 0]).all()
    with pytest.warns(UserWarning, match="resampled"):
        classes = model.predict(from_file)
    assert (classes == TRUTH).mean() > 0.97
    assert "resampled" in classes.attrs["ldtsa_band_note"]


def test_a_band_is_not_resampled_from_across_a_bad_one(model):
    with pytest.raises(ld.LdtsaError, match="no band at 1250 nm, nor good bands on both sides"):
        model.predict(measured(WAVELENGTHS + 2, good=WAVELENGTHS != 1250))


def test_a_model_that_used_water_vapour_bands_still_maps():
    model = fitted(measured(WAVELENGTHS))
    flagged = measured(WAVELENGTHS, good=outside(WAVELENGTHS, WATER_VAPOUR))
    np.testing.assert_array_equal(model.predict(flagged), model.predict(measured(WAVELENGTHS)))


def test_a_model_of_digital_numbers_is_told_its_upgrade_step(tmp_path):
    folder = deliveries.landsat(tmp_path / "delivery")
    for path in folder.glob("*SR_B?.TIF"):
        with rasterio.open(path) as file:
            deliveries.raster(tmp_path / path.name[-6:], file.read(), nodata=0)
    unscaled = ld.open_scene(f"{tmp_path}/B?.TIF")
    assert (bands_of(unscaled).scale == 1).all()
    labels = unscaled[0].copy(data=np.where(deliveries.reflectance(1) > 0.25, 1, 2).astype("uint8"))
    model = fitted(unscaled, scattered(labels.drop_attrs()))
    with pytest.raises(ld.LdtsaError, match="fitted on unscaled values .* scale=1, offset=0 and mask=False"):
        model.predict(folder)
    as_before = ld.open_scene(folder, scale=1, offset=0, mask=False)
    np.testing.assert_array_equal(model.predict(as_before), model.predict(unscaled))


def test_another_sensors_bands_are_used_with_a_warning_and_a_sisters_without(recwarn):
    def broad(*wavelengths):
        return measured(np.array([480.0, 660, 1600])).assign_coords(
            band=["B02", "B04", "B12"], wavelength=("band", list(wavelengths))
        )

    model = fitted(broad(492.7, 664.6, 2202.4))
    assert (model.predict(broad(492.3, 665, 2185.7)) == TRUTH).mean() > 0.97
    assert not recwarn.list
    with pytest.warns(UserWarning, match=r"B02 \(482 nm\) stands in for the model's B02 \(492.7 nm\)"):
        model.predict(broad(482, 655, 2201))


def test_tiles_of_two_calibrations_come_to_one_spectrum(tmp_path):
    ld.write(measured(WAVELENGTHS)[:, :, :20], tmp_path / "a.tif")
    ld.write(measured(WAVELENGTHS + 3)[:, :, 20:], tmp_path / "b.tif")
    with pytest.warns(UserWarning, match="resampled to the first's"):
        mosaic = ld.open_scene(tmp_path)
    np.testing.assert_allclose(physical(mosaic)[1:], physical(measured(WAVELENGTHS))[1:], atol=0.012)
    ld.write(measured(WAVELENGTHS + 300)[:, :, 20:], tmp_path / "b.tif", overwrite=True)
    with pytest.raises(ld.LdtsaError, match="no band at 1200"):
        ld.open_scene(tmp_path)
