from dataclasses import dataclass

import numpy as np
import pytest
from affine import Affine
from matplotlib.colors import to_hex
from pytest import approx
from rasterio.crs import CRS

import ldtsa_dask as ld
from ldtsa_dask.accuracy import class_areas
from ldtsa_dask.parallel.lazy import lazy_scene
from ldtsa_dask.plot import overview
from ldtsa_dask.plot.digest import Digest
from ldtsa_dask.plot.frame import Frame
from ldtsa_dask.plot.layout import Layout
from ldtsa_dask.scene.arrays import on_grid
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.grid import Grid, Tiling, Window
from ldtsa_dask.scene.source import Source
from tests.plot.test_maps import colour_at, pixels
from tests.scenes import ORIGIN, UTM

READS = []


@dataclass(kw_only=True, eq=False)
class Ramps(Source):
    """Even bands rise with the row and odd bands with the column. Data lie only within `footprints`."""

    footprints: tuple = (Window(0, 0, 1 << 40, 1 << 40),)

    def read(self, window, bands=slice(None)):
        READS.append(window)
        ramps = np.mgrid[window.slices].astype(self.dtype)
        return ramps[np.arange(len(self.bands)) % 2]

    def covers(self, window):
        return any(not window.clipped(footprint).empty for footprint in self.footprints)


def ramps(shape, block, **options):
    READS.clear()
    described = {"grid": Grid(*shape, ORIGIN, UTM), "bands": Bands.of(3), "dtype": np.dtype("int32")}
    return lazy_scene(
        Ramps(**described, block=block, urls=(), token=repr((shape, block, options)), **options)
    )


@pytest.mark.slow
@pytest.mark.parametrize("block", [(1, 1), (1, 300_000), (256, 256)])
def test_a_huge_scene_takes_few_reads_from_all_over_it(monkeypatch, block):
    monkeypatch.setattr(overview, "MOST_BYTES", 64 << 20)
    ax = ld.plot.rgb(ramps((200_000, 300_000), block))
    assert len(READS) <= overview.MOST_READS and sum(12 * np.prod(w.shape) for w in READS) <= 64 << 20
    assert f"{len(READS):,} samples" in ax.get_xlabel() and pixels(ax).shape[:2] == (667, 1000)
    assert pixels(ax)[5, 5, :2].max() < 20 and pixels(ax)[-5, -5, :2].min() > 235


def test_a_scene_within_the_budget_is_thinned_exactly():
    scene = ramps((2000, 3000), (256, 256))
    lazy = overview.overview(scene, [0, 1])
    loaded = overview.overview(scene.compute(), [0, 1])
    assert not lazy.note and np.array_equal(lazy.values, loaded.values)
    assert lazy.values[1, 0, :3].tolist() == [1, 4, 7]


def test_a_sparse_mosaic_is_drawn_large_from_its_tiles_with_data_alone():
    corners = [(100, 100), (100_000, 199_000), (199_000, 50_300)]
    footprints = tuple(Window(top, left, top + 200, left + 200) for top, left in corners)
    ax = ld.plot.rgb(ramps((200_000, 200_000), (256, 256), footprints=footprints))
    assert len(READS) == 3
    assert pixels(ax).shape[:2] == (610, 610)
    assert "Empty stretches are left out" in ax.get_xlabel()
    # Map coordinates still land on their pixels.
    for (top, left), (row, col) in zip(corners, [(100, 100), (305, 510), (510, 305)], strict=True):
        assert pixels(ax)[row, col, 3] == 255
        assert colour_at(ax, *(ORIGIN @ (left + 100, top + 100))) == to_hex(pixels(ax)[row, col] / 255)


def test_samples_of_a_large_sparse_mosaic_miss_none_of_its_parts(monkeypatch):
    monkeypatch.setattr(overview, "MOST_BYTES", 50 << 20)
    footprints = (Window(0, 0, 3000, 3000), Window(47_000, 30_000, 50_000, 33_000))
    view = overview.overview(ramps((50_000, 50_000), (256, 256), footprints=footprints))
    assert "samples" in view.note
    assert view.shown[:60, :60].mean() > 0.5 and view.shown[940:, 600:660].mean() > 0.5


@pytest.mark.parametrize(
    ("grid", "label", "share"),
    [
        (Grid(50, 100, ORIGIN, UTM), "1 km", 1 / 3),
        (Grid(50, 90, ORIGIN, UTM), "500 m", 500 / 2700),
        (Grid(100, 100, ORIGIN @ Affine.rotation(45), UTM), "1 km", 1 / 3 / 2**0.5),
        # At 60 degrees north, a degree of longitude is 55.8 km, and Web Mercator doubles lengths.
        (Grid(100, 100, Affine(0.01, 0, 179.5, 0, -0.01, 60.5), CRS.from_epsg(4326)), "10 km", 10 / 55.8),
        (Grid(100, 100, Affine(100, 0, 0, 0, -100, 8_404_738), CRS.from_epsg(3857)), "1 km", 0.2),
        (Grid(100, 100, Affine(10, 0, 2e6, 0, -10, 7e5), CRS.from_epsg(2264)), "100 m", 100 / 304.8),
        (Grid(145, 145), "20 pixels", 20 / 145),
    ],
)
def test_a_scale_bar_is_true_on_the_ground(grid, label, share):
    bar = Frame(Layout.whole(grid)).scale_bar
    assert bar.share == approx(share, rel=0.005) and bar.label == label


def test_a_digest_is_the_same_from_any_windows_in_any_order():
    rng = np.random.default_rng(0)
    grid = Grid(1300, 300, Affine(0.001, 0, 179.9, 0, -0.001, 60), CRS.from_epsg(4326))
    classes = on_grid(rng.integers(0, 4, grid.shape, "uint8"), grid, attrs={"nodata": 0})
    results = {"classes": classes, "confidence": on_grid(rng.random(grid.shape, "float32"), grid)}
    digest = Digest(classes, classes)
    tiling = Tiling(grid.shape, (211, 97))
    for tile in rng.permutation(list(tiling)).tolist():
        window = tiling.window(tile)
        digest.add(
            digest.of_tile({name: array.values[window.slices] for name, array in results.items()}, window)
        )
    assert digest.areas == Digest(classes, classes).read(results).areas == class_areas(classes)
    for name, array in results.items():
        assert np.array_equal(digest.views[name].values, overview.overview(array).values)
