import pickle
import threading

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.warp import Resampling, reproject, transform

from ldtsa_dask.errors import LdtsaError, ReadError
from ldtsa_dask.io.mosaic.collection import Options, open_files
from ldtsa_dask.io.scenes import open_scene
from ldtsa_dask.scene.arrays import bands_of, grid_of
from ldtsa_dask.scene.grid import Grid, Window
from tests.files import cube, envi, geotiff, physical, shifted
from tests.scenes import ORIGIN, UTM

VALUES = cube(3, 40, 60)
WAVELENGTHS = [500, 600, 700]


def tiles(folder, values=VALUES, size=20, skip=(), **options):
    corners = [(r, c) for r in range(0, values.shape[1], size) for c in range(0, values.shape[2], size)]
    return [
        geotiff(folder / f"t_{r}_{c}.tif", values[:, r : r + size, c : c + size], shifted(r, c), **options)
        for r, c in corners
        if (r, c) not in skip
    ]


@pytest.mark.parametrize("chunks", [None, 20, (7, 33)])
def test_a_list_a_glob_and_a_folder_give_the_scene(tmp_path, chunks):
    paths = tiles(tmp_path, scale=0.01)
    (tmp_path / "t_0_0.tif.aux.xml").write_text("<PAMDataset/>")
    (tmp_path / "._t_0_0.tif").write_text("left by macOS")
    for source in (paths[::-1], tmp_path / "*", tmp_path):
        scene = open_scene(source, chunks=chunks)
        assert grid_of(scene) == Grid(40, 60, ORIGIN, UTM) and scene.attrs == {"scale_factor": 0.01}
        np.testing.assert_array_equal(scene.values, VALUES, strict=True)


@pytest.mark.parametrize(("nodata", "dtype"), [(-9999, "i2"), (0, "i2"), (None, "i4")])
def test_a_gap_is_nodata_and_costs_no_read(tmp_path, nodata, dtype):
    paths = tiles(tmp_path, skip=[(20, 20)], nodata=nodata)
    expected = VALUES.astype(float)
    expected[:, 20:, 20:40] = np.nan
    assert open_scene(paths).dtype == dtype
    np.testing.assert_array_equal(physical(open_scene(paths, chunks=16)), expected)
    source = open_files(paths)
    assert not source.covers(Window(20, 20, 40, 40)) and source.covers(Window(19, 20, 40, 40))
    for path in paths[1:]:
        path.unlink()
    np.testing.assert_array_equal(source.read(Window(0, 0, 20, 20)), VALUES[:, :20, :20])
    with pytest.raises(ReadError, match=r"t_0_20\.tif"):
        source.read(Window(0, 0, 20, 21))


@pytest.mark.parametrize("nodata", [-9999, 0, None])
def test_the_first_valid_pixel_wins(tmp_path, nodata):
    first, second = VALUES[:, :, :40].copy(), VALUES[:, :, 20:] + 1000
    expected = np.concatenate([first, second[:, :, 20:]], axis=2)
    if nodata is not None:
        first[0] = second[0] = expected[0] = nodata  # a dead band does not make every pixel invalid
        first[:, :5] = expected[:, :5, :20] = nodata
        expected[:, :5, 20:40] = second[:, :5, :20]
        first[1, 9, 30] = nodata
        expected[:, 9, 30] = first[:, 9, 30] if nodata == 0 else second[:, 9, 10]
    paths = [
        geotiff(tmp_path / "z.tif", first, nodata=nodata),
        geotiff(tmp_path / "a.tif", second, shifted(0, 20), nodata=nodata),
    ]
    for chunks in (None, 13):
        np.testing.assert_array_equal(open_scene(paths, chunks=chunks).values, expected, strict=True)


def test_each_file_keeps_its_nodata_scale_and_band_order(tmp_path):
    left, middle, right = np.split(VALUES.copy(), 3, axis=2)
    left[:, 0, 0], middle[:, 0, 0], middle[1, 1, 1] = -9999, 0, 0
    extra = np.concatenate([right, right[:1]]).astype("f4") / 100
    paths = [
        geotiff(tmp_path / "a.tif", left, nodata=-9999, scale=0.01, wavelengths=WAVELENGTHS),
        geotiff(
            tmp_path / "b.tif",
            10 * middle[::-1],
            shifted(0, 20),
            nodata=0,
            scale=0.001,
            wavelengths=[0.7, 0.6, 0.5],
        ),
        geotiff(tmp_path / "c.tif", extra, shifted(0, 40), wavelengths=[*WAVELENGTHS, 800]),
    ]
    scene, expected = open_scene(paths), VALUES / 100
    expected[:, 0, [0, 20]], expected[1, 1, 21] = np.nan, 0
    assert scene.dtype == "f4" and scene["wavelength"].values.tolist() == WAVELENGTHS
    np.testing.assert_allclose(physical(scene), expected, rtol=1e-6)


def test_formats_mix_and_a_bad_band_of_one_file_is_bad(tmp_path):
    envi(tmp_path / "b.img", VALUES[:, :, :30], "bil", extra="bbl = {1, 0, 1}\n")
    geotiff(tmp_path / "a.tif", VALUES[:, :, 30:], shifted(0, 30))
    scene = open_scene(tmp_path)
    assert bands_of(scene).good.tolist() == [True, False, True]
    np.testing.assert_array_equal(scene, VALUES)


@pytest.fixture
def zones(tmp_path):
    """Three overlapping files at the border of UTM zones 32 and 33, of which the first is in 32."""
    paths = []
    for n, (code, lon) in enumerate([(32632, 11.98), (32633, 12.0), (32633, 12.02)]):
        (x,), (y,) = transform(4326, code, [lon], [52])
        corner = Affine(30, 0, x // 30 * 30, 0, -30, y // 30 * 30)
        paths.append(geotiff(tmp_path / f"{n}.tif", VALUES + 200 * n, corner, f"EPSG:{code}", nodata=-1))
    return paths


@pytest.mark.parametrize(
    ("options", "code", "size"),
    [
        ({}, 32633, 30),
        ({"crs": "EPSG:3035"}, 3035, 30),
        ({"resolution": 70}, 32633, 70),
        ({"crs": 4326, "resolution": 0.0004}, 4326, 0.0004),
    ],
)
def test_zones_are_warped_as_gdal_does_whatever_the_tiles(zones, options, code, size):
    scene = open_scene(zones, **options)
    grid, values = grid_of(scene), scene.values
    assert (grid.crs.to_epsg(), grid.transform.a, scene.dtype) == (code, size, "i2")
    np.testing.assert_array_equal(open_scene(zones, chunks=(17, 29), **options), values)
    wider = grid.cropped(grid.window.padded(3))
    expected = np.full((3, *wider.shape), -1, "i2")
    for path in zones[::-1]:
        with rasterio.open(path) as file:
            place = {"dst_transform": wider.transform, "dst_crs": grid.crs, "resampling": Resampling.nearest}
            reproject(rasterio.band(file, [1, 2, 3]), expected, init_dest_nodata=False, **place)
    assert (expected > 0).sum() == (expected[:, 3:-3, 3:-3] > 0).sum()
    assert (values == expected[:, 3:-3, 3:-3]).mean() > 0.99  # GDAL interpolates positions


def test_the_finest_resolution_is_the_default(tmp_path):
    coarse = geotiff(tmp_path / "a.tif", VALUES[:, :20, :10], ORIGIN @ Affine.scale(2), nodata=-1)
    fine = geotiff(tmp_path / "b.tif", VALUES, shifted(0, 20), nodata=-1)
    doubled = VALUES[:, :20, :10].repeat(2, axis=1).repeat(2, axis=2)
    np.testing.assert_array_equal(open_scene([coarse, fine]), np.concatenate([doubled, VALUES], axis=2))


def test_tiles_of_one_rotated_grid_are_not_resampled(tmp_path):
    rotated = ORIGIN @ Affine.rotation(20)
    for left in (0, 30):
        geotiff(
            tmp_path / f"{left}.tif", VALUES[:, :, left : left + 30], rotated @ Affine.translation(left, 0)
        )
    assert grid_of(open_scene(tmp_path)).transform == rotated
    np.testing.assert_array_equal(open_scene(tmp_path), VALUES)


@pytest.mark.slow
def test_many_files_are_read_by_workers_and_pickle_small(tmp_path, client):
    values = cube(50, 24, 24)
    tiles(tmp_path, values, 2, wavelengths=list(range(400, 450)))
    source = open_files([tmp_path])
    assert len(pickle.dumps(source)) < 144 * (500 + len(str(tmp_path)))
    np.testing.assert_array_equal(open_scene(tmp_path, chunks=12), values)


def test_files_far_apart_make_a_huge_scene_for_nothing(tmp_path, no_compute):
    paths = [geotiff(tmp_path / f"{n}.tif", VALUES, shifted(n, n), nodata=0) for n in (0, 100_000)]
    with no_compute():
        scene = open_scene(paths, chunks=100)
    assert scene.data.npartitions > 10**6
    np.testing.assert_array_equal(scene[:, -40:, -60:], VALUES)


def test_a_failed_read_is_tried_again(tmp_path, monkeypatch):
    paths = tiles(tmp_path)
    scene, away = open_scene(paths), paths[3].rename(tmp_path / "away")
    monkeypatch.setattr("time.sleep", lambda seconds: away.exists() and away.rename(paths[3]))
    np.testing.assert_array_equal(scene, VALUES)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ({"values": VALUES[:1], "wavelengths": None}, {}, r"a\.tif has 3 bands and .*b\.tif has 1"),
        ({"wavelengths": [500, 600, 750]}, {}, r"b\.tif does not have the bands .* 700 nm"),
        ({"crs": None}, {}, r"b\.tif has no CRS"),
        ({"transform": ORIGIN}, {}, "the first would hide the rest"),
        ({}, {"crs": "Mars"}, "crs is 'Mars'"),
        ({}, {"resolution": -30}, "resolution is -30"),
        ({}, {"crs": 4326, "resolution": 30}, "units of EPSG:4326"),
    ],
)
def test_refusals_name_the_file_and_cause(tmp_path, second, options, message):
    geotiff(tmp_path / "a.tif", VALUES, wavelengths=WAVELENGTHS)
    geotiff(
        tmp_path / "b.tif",
        **{"values": VALUES, "transform": shifted(0, 60), "wavelengths": WAVELENGTHS} | second,
    )
    with pytest.raises(LdtsaError, match=message):
        open_scene(tmp_path, **options)


def test_a_much_coarser_grid_reads_its_source_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr("ldtsa_dask.parallel.plan.TILE_BYTES", 1600)
    path = geotiff(
        tmp_path / "a.tif", VALUES, Affine(1, 0, 0, 0, -1, 40), tiled=True, blockxsize=16, blockysize=16
    )
    source = open_files([path], None, Options(resolution=5))
    read, sizes = source.files[0].read, []
    monkeypatch.setattr(
        source.files[0], "read", lambda window: sizes.append(read(window).nbytes) or read(window)
    )
    np.testing.assert_array_equal(source.read(source.grid.window), VALUES[:, 2::5, 2::5], strict=True)
    assert max(sizes) <= 1600


def test_a_file_across_the_antimeridian_keeps_both_sides(tmp_path):
    (x,), (y,) = transform(4326, 32660, [179.9], [60])
    path = geotiff(tmp_path / "a.tif", VALUES, Affine(200, 0, x, 0, -200, y), "EPSG:32660", nodata=0)
    seen = open_scene(path, crs=4326, resolution=0.01).values.any(axis=(0, 1))
    assert len(seen) == 36_000 and seen[0] and seen[-1] and not seen[50:-50].any()


@pytest.mark.parametrize(("dtype", "fill"), [("u1", 255), ("u2", 0), ("i2", -9999), ("f4", -3.4e38)])
@pytest.mark.parametrize(("nodata", "scale"), [(None, None), (250, None), (None, 2)])
def test_an_undeclared_fill_hides_no_neighbour(tmp_path, dtype, fill, nodata, scale):
    first = VALUES[:, :, :40].astype(dtype)
    first[:, :, 30:] = first[:, :3] = fill
    geotiff(tmp_path / "a.tif", first, nodata=nodata, scale=scale)
    geotiff(tmp_path / "b.tif", VALUES[:, 1:, 20:].astype(dtype), shifted(1, 20), nodata=nodata)
    expected = VALUES.astype(float)
    expected[:, 3:, :30] *= scale or 1
    expected[:, 0] = expected[:, :3, :20] = np.nan
    for chunks in (None, 13):
        np.testing.assert_array_equal(physical(open_scene(tmp_path, chunks=chunks)), expected)


@pytest.mark.parametrize("time", [None, "median"])
def test_remote_files_are_read_side_by_side(tmp_path, monkeypatch, time):
    for day in range(1, 4):
        place = ORIGIN if time else shifted(0, 60 * day)
        geotiff(tmp_path / f"2024010{day}.tif", VALUES, place)
    source = open_files([tmp_path], None, Options(time=time))
    files = [date.values for date in source.steps[0]] if time else source.files
    together = threading.Barrier(3, timeout=20)
    for file in files:
        file.urls = ("memory://far",)
        monkeypatch.setattr(file, "read", lambda *_: (together.wait(), VALUES)[1])
    np.testing.assert_array_equal(source.read(source.grid.window), VALUES if time else np.tile(VALUES, 3))
