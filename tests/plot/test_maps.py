from dataclasses import dataclass, field

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from affine import Affine
from matplotlib.colors import to_hex

import ldtsa_dask as ld
from ldtsa_dask.parallel.lazy import lazy_scene
from ldtsa_dask.plot import overview
from ldtsa_dask.scene.arrays import grid_of, legend_attrs, on_grid, scene_array
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.grid import Grid, Window
from ldtsa_dask.scene.legend import Legend
from ldtsa_dask.scene.source import Source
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
    ],
)
def test_colour_without_wavelengths(described, title):
    scene = with_bands(**described)
    assert ld.plot.rgb(scene).get_title() == title
    with pytest.raises(ld.LdtsaError, match="no wavelengths"):
        ld.plot.rgb(scene, (860, 650, 550))
    with pytest.raises(ld.LdtsaError, match="no band 99"):
        ld.plot.rgb(scene, bands=(99, 99, 99))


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
    grid, legend = Grid(*truth.shape, transform, crs), Legend.of(range(1, 5))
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


def test_results_from_a_dataset_or_a_store(tmp_path):
    scene, truth = fields()
    results = ld.SceneClassifier(context=0).fit(scene, truth).apply(scene)
    ld.write(results, tmp_path / "result.zarr")
    for draw in (ld.plot.components, ld.plot.classes, ld.plot.confidence):
        lazy, stored = pixels(draw(results)), pixels(draw(tmp_path / "result.zarr"))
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


READS = []


@dataclass(kw_only=True, eq=False)
class Ramps(Source):
    """Even bands rise with the row and odd bands with the column. Data lie only within `footprint`."""

    footprint: Window = field(default=Window(0, 0, 1 << 40, 1 << 40))

    def read(self, window, bands=slice(None)):
        READS.append(window)
        ramps = np.mgrid[window.slices].astype(self.dtype)
        return ramps[np.arange(len(self.bands)) % 2]

    def covers(self, window):
        return not window.clipped(self.footprint).empty


def ramps(shape, block, **options):
    READS.clear()
    described = {"grid": Grid(*shape, ORIGIN, UTM), "bands": Bands.of(3), "dtype": np.dtype("int32")}
    return lazy_scene(
        Ramps(**described, block=block, urls=(), token=repr((shape, block, options)), **options)
    )


@pytest.mark.parametrize("block", [(1, 1), (1, 300_000), (256, 256)])
def test_a_huge_scene_takes_few_reads_from_all_over_it(monkeypatch, block):
    monkeypatch.setattr(overview, "MOST_BYTES", 64 << 20)
    ax = ld.plot.rgb(ramps((200_000, 300_000), block))
    assert len(READS) <= overview.MOST_READS and sum(12 * np.prod(w.shape) for w in READS) <= 64 << 20
    assert f"{len(READS):,} samples" in ax.get_xlabel() and pixels(ax).shape[:2] == (667, 1000)
    assert pixels(ax)[5, 5, :2].max() < 20 and pixels(ax)[-5, -5, :2].min() > 235


def test_a_scene_within_the_budget_is_thinned_exactly():
    scene = ramps((2000, 3000), (256, 256))
    lazy, loaded = overview.overview(scene, [0, 1]), overview.overview(scene.compute(), [0, 1])
    assert not lazy.note and np.array_equal(lazy.values, loaded.values)
    assert lazy.values[1, 0, :3].tolist() == [1, 4, 7]


def test_the_empty_part_of_a_mosaic_costs_nothing():
    view = overview.overview(ramps((50_000, 50_000), (256, 256), footprint=Window(0, 0, 1000, 1000)))
    assert len(READS) == 1 and not view.note and view.shown[:20, :20].all() and view.shown.mean() < 0.001


def test_a_class_map_is_taken_in_the_forms_that_labels_are():
    codes = np.array([[0, 1], [2, 255]], "uint8")
    decoded = xr.DataArray(np.where(codes < 255, codes, np.nan), dims=("lat", "lon"))
    decoded.encoding["_FillValue"] = 255
    assert pixels(ld.plot.classes(decoded))[..., 3].tolist() == [[255, 255], [255, 0]]
    assert pixels(ld.plot.classes(codes))[..., 3].tolist() == [[0, 255], [255, 255]]
