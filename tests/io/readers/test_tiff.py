"""TIFF blocks that are decoded without GDAL give what GDAL gives."""

import pickle

import numpy as np
import pytest
import rasterio

from ldtsa_dask.errors import ReadError
from ldtsa_dask.io.readers.detect import open_source
from ldtsa_dask.io.readers.tiff import TiffArray
from ldtsa_dask.scene.grid import Window
from tests.files import cube, geotiff
from tests.scenes import ORIGIN, UTM
from tests.web import waits, web  # noqa: F401

pytestmark = pytest.mark.usefixtures("waits")
VALUES = cube(3, 300, 330)
TILES = {"tiled": True, "blockxsize": 256, "blockysize": 256}
WINDOWS = (Window(0, 0, 300, 330), Window(250, 3, 299, 270), Window(299, 329, 300, 330))


def is_direct(source):
    return isinstance(getattr(source, "array", None), TiffArray)


def assert_reads(source, values):
    for window in WINDOWS:
        for bands in (slice(None), slice(1, 3)):
            np.testing.assert_array_equal(
                source.read(window, bands), values[(bands, *window.slices)], strict=True
            )


@pytest.mark.parametrize("layout", [TILES, {"blockysize": 208}], ids=["tiles", "strips"])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("i2", {"compress": "deflate", "predictor": 2}),
        ("u1", {"compress": "lzw", "predictor": 2}),
        ("i1", {"compress": "packbits"}),
        ("u2", {"compress": "lzw", "endianness": "big", "bigtiff": "yes"}),
        ("f4", {"compress": "zstd", "predictor": 3}),
        ("f8", {"compress": "deflate", "predictor": 2}),
    ],
    ids=str,
)
def test_every_coding(tmp_path, layout, interleave, dtype, options):
    values = (VALUES * 1.7).astype(dtype) if dtype[0] == "f" else VALUES.astype(dtype)
    source = open_source(str(geotiff(tmp_path / "a.tif", values, interleave=interleave, **layout, **options)))
    assert is_direct(source)
    assert_reads(source, values)


@pytest.mark.parametrize(
    "options",
    [
        {"compress": "lerc"},
        {"compress": "deflate", "nbits": 12},
        {"compress": "deflate", "predictor": 2, "endianness": "big"},
    ],
    ids=str,
)
def test_other_codings_are_left_to_gdal(tmp_path, options):
    source = open_source(str(geotiff(tmp_path / "a.tif", VALUES.astype("u2"), **TILES, **options)))
    assert not is_direct(source)
    assert_reads(source, VALUES.astype("u2"))


@pytest.mark.parametrize("options", [{}, TILES, {"interleave": "band", "compress": "lzw"}], ids=str)
def test_remote_strips_and_plain_blocks(web, options, monkeypatch):  # noqa: F811
    monkeypatch.setattr("ldtsa_dask.io.readers.tiff._MOST_SENT", 10)
    geotiff(web.folder / "a.tif", VALUES, **options)
    source = pickle.loads(pickle.dumps(open_source(f"{web.url}/a.tif")))
    assert is_direct(source) and (source.array.table is None) == (options != TILES)
    assert_reads(source, VALUES)


@pytest.mark.parametrize("compress", ["deflate", "lzw", "zstd"])
@pytest.mark.parametrize("damage", [lambda data: data[:-999], lambda data: data[:-9999] + b"\xff" * 9999])
def test_a_damaged_block_is_an_error(tmp_path, compress, damage):
    path = geotiff(tmp_path / "a.tif", VALUES, compress=compress, **TILES)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ReadError, match=r"a\.tif.*(truncated|corrupt)"):
        open_source(str(path)).read(WINDOWS[0])


def test_a_file_rewritten_after_it_was_opened(tmp_path):
    source = open_source(str(geotiff(tmp_path / "a.tif", VALUES, compress="lzw", **TILES)))
    geotiff(tmp_path / "a.tif", VALUES // 9, compress="lzw", **TILES)
    assert_reads(source, VALUES // 9)
    geotiff(tmp_path / "a.tif", VALUES[:2], compress="lzw", **TILES)
    with pytest.raises(ReadError, match="replaced"):
        source.read(WINDOWS[0])


@pytest.mark.parametrize("compress", ["deflate", "none"])
@pytest.mark.parametrize(("dtype", "nodata"), [("u1", 0), ("i2", -9999), ("f4", np.nan), ("u1", None)])
def test_a_sparse_file_knows_its_gaps(tmp_path, compress, dtype, nodata):
    options = {"nodata": nodata, "compress": compress, "sparse_ok": True, "bigtiff": "yes"}
    tiles = {"tiled": True, "blockxsize": 1024, "blockysize": 1024}
    size = 200_000
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", size, size, 1, UTM, ORIGIN, np.dtype(dtype), **options, **tiles
    ) as file:
        file.write(np.ones((1, 9, 9), dtype), window=((2048, 2057), (1024, 1033)))
    source = pickle.loads(pickle.dumps(open_source(str(tmp_path / "a.tif"))))
    assert len(pickle.dumps(source)) < 20_000
    assert source.covers(Window(2000, 1000, 2049, 1025)) and source.covers(source.grid.window)
    for gap in (Window(0, 0, 2048, size), Window(2048, 2048, size, size)):
        assert source.covers(gap) == (nodata is None)  # without nodata, a gap reads as zeros
    np.testing.assert_array_equal(source.read(Window(2047, 1024, 2049, 1025)).ravel(), [nodata or 0, 1])
