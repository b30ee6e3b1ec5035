import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from affine import Affine
from matplotlib.colors import to_hex

import ldtsa_dask as ld
from ldtsa_dask.model.novelty import UNKNOWN_ABOVE
from ldtsa_dask.scene.arrays import grid_of, legend_attrs, on_grid, scene_array
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.grid import Grid
from ldtsa_dask.scene.legend import Legend
from ldtsa_dask.scene.sensors import SENSORS
from tests.scenes import ORIGIN, UTM, fields

NAMES = ["<b>", "=1+1", "$x$", "_x", "水稻", r"$\nonsense$"]


def pixels(ax):
    return np.asarray(ax.images[0].get_array())


def colour_at(ax, x, y):
    """The colour that the rendered figure has at a map position."""
    ax.figure.canvas.draw()
    across, up = ax.transData.transform((x, y))
    return to_hex(np.asarray(ax.figure.canvas.buffer_rgba())[-1 - int(up), int(across)] / 255)


def with_bands(**described):
    scene, _ = fields(bands=described.pop("count"))
    return scene_array(scene.values, grid_of(scene), Bands.of(len(scene), **described))


def steps(*names):
    return [f"{name}@2020-0{month}-01" for month in (5, 6, 7) for name in names]


@pytest.mark.parametrize(
    ("sensor", "title"),
    [("MSI 2A", "665, 560, 493 nm"), ("OLI", "655, 561, 482 nm"), ("TM", "660, 560, 485 nm")],
)
def test_sentinel_2_and_landsat_are_in_true_colour(sensor, title):
    wavelengths = [band.centre for band in SENSORS[sensor].values()]
    assert ld.plot.rgb(with_bands(count=len(wavelengths), wavelengths=wavelengths)).get_title() == title
    series = with_bands(
        count=3 * len(wavelengths), labels=steps(*SENSORS[sensor]), wavelengths=wavelengths * 3
    )
    assert ld.plot.rgb(series).get_title() == f"{title}, 2020-06-01"


def test_colour_by_wavelength_in_any_band_order():
    scene = with_bands(count=5, wavelengths=[860, 470, 640, 1600, 550])
    _, given = plt.subplots()
    assert ld.plot.rgb(scene, ax=given) is given and given.get_title() == "640, 550, 470 nm"
    assert np.corrcoef(pixels(given)[..., 0].ravel(), scene.values[2].ravel())[0, 1] > 0.99
    assert ld.plot.rgb(scene, (1610, 850, 640)).get_title() == "1600, 860, 640 nm"
    with pytest.raises(ld.LdtsaError, match="within 60 nm of 2.2 nm; this scene spans 470 to 1600"):
        ld.plot.rgb(scene, (2.2, 0.86, 0.64))


@pytest.mark.parametrize(
    ("described", "title"),
    [
        ({"count": 1}, "Bands 1, 1, 1"),
        ({"count": 3}, "Bands 1, 2, 3"),
        ({"count": 11}, "Bands 9, 6, 3"),
        ({"count": 4, "labels": ["Blue", "Green", "Red", "$nir"]}, "Bands Red, Green, Blue"),
        ({"count": 6, "labels": ["B02", "B03", "B04", "B8A", "B11", "B12"]}, "Bands B04, B03, B02"),
        (
            {"count": 4, "labels": [f"T33UUU_B0{n}_10m" for n in "2348"]},
            "Bands T33UUU_B04_10m, .*B03.*B02_10m",
        ),
        ({"count": 7, "labels": [f"SR_B{n}" for n in "1234567"]}, "Bands SR_B4, SR_B3, SR_B2"),
        ({"count": 6, "labels": [f"SR_B{n}" for n in "123457"]}, "Bands SR_B3, SR_B2, SR_B1"),
        ({"count": 7, "labels": [*(f"SR_B{n}" for n in "123457"), "ST_B6"]}, "Bands SR_B3, SR_B2, SR_B1"),
        ({"count": 4, "labels": [f"sur_refl_b0{n}" for n in "1234"]}, "Bands sur_refl_b01, .*b04, .*b03"),
        ({"count": 19, "labels": [f"b{n}" for n in range(1, 20)]}, "Bands b15, b10, b5"),
        (
            {"count": 9, "labels": steps("B02", "B03", "B04")},
            "Bands B04@2020-06-01, B03@2020-06-01, B02@2020-06-01",
        ),
        ({"count": 3, "labels": steps("ndvi")}, "Bands ndvi@2020-05-01, ndvi@2020-06-01, ndvi@2020-07-01"),
    ],
)
def test_colour_without_wavelengths(described, title):
    scene = with_bands(**described)
    assert re.fullmatch(title, ld.plot.rgb(scene).get_title())
    with pytest.raises(ld.LdtsaError, match="no wavelengths"):
        ld.plot.rgb(scene, (860, 650, 550))
    with pytest.raises(ld.LdtsaError, match="no band 99"):
        ld.plot.rgb(scene, bands=(99, 99, 99))


def test_a_cloud_does_not_leave_the_land_black():
    scene = with_bands(count=3)
    scene.values[:, :10] += 9000
    assert np.median(pixels(ld.plot.rgb(scene))[10:, :, :3]) > 60


def test_nodata_is_transparent_and_a_dead_band_is_passed_over():
    scene = with_bands(count=4, wavelengths=[470, 550, 640, 650], nodata=-9999)
    scene.values[2] = scene.values[:, :10] = -9999
    ax = ld.plot.rgb(scene)
    assert ax.get_title() == "650, 550, 470 nm"
    assert not pixels(ax)[:10, :, 3].any() and pixels(ax)[10:, :, 3].all()
    assert pixels(ax)[10:, :, :3].min() == 0  # the fill did not enter the stretch
    scene.values[:] = -9999
    assert not pixels(ld.plot.rgb(scene)).any()


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        (ORIGIN, UTM),
        (ORIGIN @ Affine.rotation(30), UTM),
        (ORIGIN @ Affine.scale(-1, -2), UTM),
        (Affine.identity(), None),
    ],
)
def test_classes_lie_where_the_grid_puts_them(transform, crs):
    _, truth = fields()
    grid = Grid(*truth.shape, transform, crs)
    legend = Legend.of(range(1, 5))
    ax = ld.plot.classes(on_grid(truth.values, grid, attrs=legend_attrs(legend)))
    assert ax.yaxis_inverted() == (crs is None)
    for row, col in ((7, 7), (7, 21), (22, 63), (52, 35)):
        assert colour_at(ax, *grid.to_map(row, col)) == legend.colours[truth.values[row, col] - 1]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_class_names_stay_text_and_class_zero_is_drawn():
    legend = Legend.of(range(6), dict(enumerate(NAMES)))
    codes = np.array([[0, 1, 2, 3, 4, 5, 255]], "uint8")
    ax = ld.plot.classes(on_grid(codes, Grid(1, 7), attrs=legend_attrs(legend) | {"nodata": 255}))
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == NAMES
    assert pixels(ax)[0, :, 3].tolist() == [255] * 6 + [0]


def test_the_legend_of_300_classes_lists_the_commonest():
    codes = np.minimum(np.arange(1, 401), 300).reshape(20, 20)
    listed = [
        text.get_text() for text in ld.plot.classes(on_grid(codes, Grid(20, 20))).get_legend().get_texts()
    ]
    assert listed[-2:] == ["300", "and 261 more"]


@pytest.mark.slow
def test_results_from_a_dataset_or_a_store(tmp_path):
    scene, truth = fields()
    results = (
        ld.SceneClassifier(context=0)
        .fit(scene, truth)
        .apply(scene, ["components", "classes", "confidence", "novelty"])
    )
    ld.write(results, tmp_path / "result.zarr")
    for draw in (ld.plot.components, ld.plot.classes, ld.plot.confidence, ld.plot.novelty):
        lazy = pixels(draw(results))
        stored = pixels(draw(tmp_path / "result.zarr"))
        assert lazy[..., 3].all() and np.array_equal(lazy, stored)
    with pytest.raises(ld.LdtsaError, match="from 1 to 12"):
        ld.plot.components(results, (0, 1, 2))
    with pytest.raises(ld.LdtsaError, match="not a class map"):
        ld.plot.classes(results["confidence"])
    with pytest.raises(ld.LdtsaError, match="Expected one layer of classes"):
        ld.plot.classes(scene)


def test_confidence_has_a_fixed_scale():
    ax = ld.plot.confidence(xr.DataArray([[0.5, 1, np.nan]], dims=("y", "x")))
    assert [to_hex(pixel / 255) for pixel in pixels(ax)[0, :2]] == ["#de4968", "#fcf3cf"]
    assert pixels(ax)[0, 2, 3] == 0


def test_novelty_has_a_fixed_scale_that_ends_at_unknown():
    values = [[0, UNKNOWN_ABOVE / 2, UNKNOWN_ABOVE, np.inf, np.nan]]
    ax = ld.plot.novelty(xr.DataArray(values, dims=("y", "x")))
    assert [to_hex(pixel / 255) for pixel in pixels(ax)[0, :4]] == [
        "#f7fbe8",
        "#4aa8c4",
        "#0b1a45",
        "#0b1a45",
    ]
    assert pixels(ax)[0, 4, 3] == 0


def test_unknown_is_drawn_and_always_listed():
    legend = Legend.of(range(1, 101)).with_unknown()
    codes = np.r_[np.arange(1, 101).repeat(2), legend.unknown, 0][None]
    ax = ld.plot.classes(on_grid(codes, Grid(1, 202), attrs=legend_attrs(legend) | {"nodata": 0}))
    assert [text.get_text() for text in ax.get_legend().get_texts()][-2:] == ["unknown", "and 62 more"]
    assert to_hex(pixels(ax)[0, 200] / 255) == legend.colours[-1]
    assert pixels(ax)[0, 200:, 3].tolist() == [255, 0]


def test_a_class_map_is_taken_in_the_forms_that_labels_are():
    codes = np.array([[0, 1], [2, 255]], "uint8")
    decoded = xr.DataArray(np.where(codes < 255, codes, np.nan), dims=("lat", "lon"))
    decoded.encoding["_FillValue"] = 255
    assert pixels(ld.plot.classes(decoded))[..., 3].tolist() == [[255, 255], [255, 0]]
    assert pixels(ld.plot.classes(codes))[..., 3].tolist() == [[0, 255], [255, 255]]
