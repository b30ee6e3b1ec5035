"""Bands of one scene found in another, and spectra moved to other wavelengths."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.matching import match_bands
from ldtsa_dask.scene.resampling import resampling_matrix
from ldtsa_dask.scene.sensors import SENSORS


def sensor(name, labels=None, named=True):
    table = SENSORS[name]
    labels = labels or list(table)
    return Bands.of(len(labels), labels if named else None, [table[label].centre for label in labels])


def called(*labels):
    return Bands.of(len(labels), labels)


def spectrum(wavelengths, good=True):
    return Bands.of(len(wavelengths), wavelengths=wavelengths, good=good)


def steps(dates, wavelengths=(665, 833)):
    labels = [f"{band}@{date:%Y-%m-%d}" for date in pd.DatetimeIndex(dates) for band in ("B04", "B08")]
    return Bands.of(len(labels), labels, list(wavelengths) * len(dates))


def months(first, count):
    return pd.date_range(first, periods=count, freq="MS")


@pytest.mark.parametrize("named", [True, False])
def test_sister_satellites_have_the_same_bands(named):
    backwards = list(SENSORS["MSI 2B"])[::-1]
    found = match_bands(sensor("MSI 2A", named=named), sensor("MSI 2B", backwards, named))
    assert found.tolist() == list(range(12, -1, -1))


def test_catalogues_round_wavelengths_in_their_own_ways():
    nominal = Bands.of(4, ["blue", "nir", "nir08", "swir22"], [490, 842, 865, 2190])
    assert match_bands(nominal, sensor("MSI 2A")).tolist() == [1, 7, 8, 12]


def test_one_number_on_two_landsats_is_not_one_band():
    with pytest.raises(LdtsaError, match="no band at 835"):
        match_bands(sensor("ETM+", ["B3", "B4"]), sensor("OLI", ["B3", "B4"]), [1])
    assert match_bands(sensor("ETM+", ["B3"]), sensor("OLI")).tolist() == [3]
    assert match_bands(sensor("TM"), sensor("ETM+")).tolist() == list(range(6))


def test_a_missing_band_is_not_replaced_by_its_neighbour():
    others = [label for label in SENSORS["MSI 2B"] if label != "B08"]
    with pytest.raises(LdtsaError, match=r"no band at 832\.8"):
        match_bands(sensor("MSI 2A"), sensor("MSI 2B", others))


def test_other_spellings_of_a_name():
    assert match_bands(called("SR_B4", "SR_B5"), called("B05", "B04")).tolist() == [1, 0]
    assert match_bands(called("nir", "red"), sensor("OLI")).tolist() == [4, 3]
    assert match_bands(sensor("OLI", ["B4", "B5"]), called("nir", "red")).tolist() == [1, 0]
    assert match_bands(called("west_1", "west_2"), called("east_1", "east_2")).tolist() == [0, 1]
    with pytest.raises(LdtsaError, match="no band named may_B4, june_B4"):
        match_bands(called("may_B4", "june_B4"), called("B4", "B5"))


def test_steps_match_the_same_season_of_another_year():
    fitted = steps(months("2020-11", 3))
    whole_year = steps(months("2022-07", 12), wavelengths=(664.6, 832.8))
    assert match_bands(fitted, whole_year).tolist() == [8, 9, 10, 11, 12, 13]
    assert match_bands(fitted, whole_year, [5, 0]).tolist() == [13, 8]
    stacked = steps(["2020-05-03", "2020-05-18", "2020-08-01"])
    assert match_bands(stacked, steps(["2021-05-01", "2021-05-21", "2021-07-30"])).tolist() == list(range(6))


def test_one_missing_step_at_an_end_takes_its_neighbour():
    assert match_bands(steps(months("2020-04", 4)), steps(months("2021-05", 3)))[::2].tolist() == [0, 0, 2, 4]


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (steps(months("2021-07", 4)), "same season"),
        (steps(pd.date_range("2021-03-20", periods=9, freq="16D")), "same time="),
        (steps(months("2021-01", 24)), "2 times, from 2021-04-01, 2022-04-01"),
        (sensor("MSI 2A"), "no time steps"),
    ],
)
def test_other_steps_are_refused(found, message):
    with pytest.raises(LdtsaError, match=message):
        match_bands(steps(months("2020-04", 4)), found)


def test_a_model_of_one_date_does_not_pick_a_step():
    with pytest.raises(LdtsaError, match="the fit had no time steps"):
        match_bands(sensor("MSI 2A", ["B04", "B08"]), steps(months("2020-04", 2)))


@given(st.floats(-4.9, 4.9), st.randoms())
def test_a_straight_spectrum_is_resampled_exactly(shift, random):
    wavelengths = list(range(400, 900, 10))
    random.shuffle(wavelengths)
    target = np.arange(410, 890, 10) + shift
    weights = resampling_matrix(spectrum(wavelengths), spectrum(target))
    np.testing.assert_allclose(weights @ wavelengths, target)


def test_nothing_is_drawn_across_a_bad_band_a_gap_or_an_end():
    wavelengths = np.r_[400:600:10, 700:900:10]
    source = spectrum(wavelengths, good=wavelengths != 500)
    target = np.arange(393, 913, 10)
    weights = resampling_matrix(source, spectrum(target))
    assert target[~weights.any(axis=1)].tolist() == [393, 503, *range(603, 700, 10), 903]
    assert not weights[:, wavelengths == 500].any()
    assert (weights @ wavelengths)[np.isin(target, [493, 593])].tolist() == [490, 590]


def test_overlapping_detectors_are_resampled_apart():
    wavelengths = np.r_[800:1000:7, 905:1200:10].astype(float)
    in_second = np.arange(len(wavelengths)) >= len(range(800, 1000, 7))
    weights = resampling_matrix(spectrum(wavelengths), spectrum(wavelengths + 2))
    np.testing.assert_allclose(weights @ in_second, in_second)


def test_a_broad_band_is_the_mean_over_its_width():
    wavelengths = np.arange(460, 2400, 5.0)
    weights = resampling_matrix(spectrum(wavelengths), sensor("MSI 2A"))
    assert not weights[0].any()
    np.testing.assert_allclose(weights[1:].sum(axis=1), 1)
    assert wavelengths[weights[7] > 0.01][[0, -1]].tolist() == [780, 885]
    assert wavelengths[weights[8] > 0.1][[0, -1]].tolist() == [855, 875]


def test_broad_bands_are_not_interpolated():
    weights = resampling_matrix(sensor("MSI 2A"), spectrum([560, 610]))
    assert np.argwhere(weights).tolist() == [[0, 2]]


def test_a_few_bands_of_a_hyperspectral_cube_stay_narrow():
    wavelengths = np.arange(400, 2400, 5.0)
    weights = resampling_matrix(spectrum(wavelengths + 1), spectrum(wavelengths).take([30, 61, 250]))
    assert np.count_nonzero(weights, axis=1).tolist() == [2, 2, 2]
