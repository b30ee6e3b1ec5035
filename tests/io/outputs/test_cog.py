"""Our GeoTIFFs, as GDAL and libtiff read them."""

import json
import os
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

import ldtsa_dask as ld
from ldtsa_dask.io.outputs import cog, pyramid, tiff
from ldtsa_dask.io.scenes import open_layer
from ldtsa_dask.scene.arrays import legend_attrs, legend_of, on_grid
from ldtsa_dask.scene.grid import Grid
from ldtsa_dask.scene.legend import Legend
from tests.s3 import bucket, s3_environment  # noqa: F401
from tests.scenes import ORIGIN, UTM


@pytest.fixture
def small_blocks(monkeypatch):
    """Many squares and overviews in a small image."""
    monkeypatch.setattr(cog, "_BLOCK", 16)


def layer(values, crs=UTM, **attrs):
    grid = Grid(*values.shape[-2:], ORIGIN, crs)
    return on_grid(values, grid, "band" if values.ndim == 3 else None, attrs=attrs)


def noise(shape, dtype):
    return np.random.default_rng(0).integers(0, 100, shape).astype(dtype)


def category_names(path):
    rasterio.shutil.copy(path, path.with_suffix(".vrt"), driver="VRT")
    return [name.text for name in ElementTree.parse(path.with_suffix(".vrt")).iter("Category")]


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", ">u2", "u4", "i8", "f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 37, 150)], ids=str)
def test_every_type_reads_back(tmp_path, small_blocks, shape, dtype):
    values = noise(shape, dtype)
    ld.write(layer(values), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        np.testing.assert_array_equal(file.read().reshape(shape), values)


def test_every_chunking_gives_the_same_file(tmp_path, small_blocks):
    values = noise((131, 203), "f4")
    values[:70, 40:150] = np.nan
    contents = set()
    for size in [(131, 203), (32, 32), (45, 19), (3, 203)]:
        ld.write(layer(values).chunk(y=size[0], x=size[1]), tmp_path / "a.tif", overwrite=True)
        contents.add((tmp_path / "a.tif").read_bytes())
    assert len(contents) == 1


def test_overviews_of_codes_take_a_pixel_at_every_level(tmp_path, small_blocks):
    codes = noise((131, 203), "u1")
    ld.write(layer(codes, nodata=0).chunk(40), tmp_path / "a.tif")
    for level in range(4):
        with rasterio.open(tmp_path / "a.tif", overview_level=level) as file:
            np.testing.assert_array_equal(file.read(1), codes[:: 2 << level, :: 2 << level])


@pytest.mark.parametrize("nodata", [np.nan, -9999])
def test_overviews_of_floats_average_the_pixels_with_data(tmp_path, small_blocks, nodata):
    values = noise((67, 99), "f4")
    values[values < 30] = np.nan
    values[:40, :40] = np.nan
    ld.write(layer(np.nan_to_num(values, nan=nodata), nodata=nodata), tmp_path / "a.tif")
    expected = xr.DataArray(values, dims=("y", "x"))
    for level in range(3):
        expected = expected.coarsen(y=2, x=2, boundary="pad").mean()
        with rasterio.open(tmp_path / "a.tif", overview_level=level) as file:
            np.testing.assert_allclose(file.read(1), expected.fillna(nodata), rtol=1e-6)


@pytest.mark.parametrize("big", [False, True])
def test_the_layout_is_that_of_a_cog(tmp_path, small_blocks, monkeypatch, big):
    if big:
        monkeypatch.setattr(tiff, "CLASSIC_BYTES", 1000)
    values = noise((40, 70), "u2")
    ld.write(layer(values), tmp_path / "a.tif")
    content = (tmp_path / "a.tif").read_bytes()
    assert content[2] == (43 if big else 42)
    directories = []
    position = None
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert file.overviews(1) == [2, 4, 8]
        np.testing.assert_array_equal(file.read(1), values)
    for level in (2, 1, 0, None):
        with rasterio.open(tmp_path / "a.tif", overview_level=level) as file:
            directories.insert(0, int(file.get_tag_item("IFD_OFFSET", "TIFF", 1)))
            for (row, col), _ in file.block_windows(1):
                start = int(file.get_tag_item(f"BLOCK_OFFSET_{col}_{row}", "TIFF", 1))
                end = start + file.block_size(1, row, col)
                assert start == position + 4 if position else start > directories[0]
                assert int.from_bytes(content[start - 4 : start], "little") == end - start
                assert content[end - 4 : end] == content[end : end + 4]
                position = end + 4
    assert directories == sorted(directories)
    assert position == len(content)


def test_zeros_are_written_where_there_is_no_nodata(tmp_path, small_blocks):
    ld.write(layer(np.zeros((40, 70), "u1")).chunk(16), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.nodata is None
        assert all(file.block_size(1, *block) for block, _ in file.block_windows(1))


def test_a_deep_cube_gets_smaller_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(cog, "_SQUARE_BYTES", 40 * 2 * 32 * 32)
    values = noise((40, 70, 90), "i2")
    ld.write(layer(values), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.block_shapes[0] == (32, 32)
        np.testing.assert_array_equal(file.read(), values)


@pytest.mark.slow
def test_a_sparse_mosaic_costs_what_its_data_does(tmp_path, monkeypatch):
    side = 200_000
    for name, corner in {"a": 0, "b": side - 64}.items():
        grid = Grid(64, 64, ORIGIN @ Affine.translation(corner, corner), UTM)
        ld.write(on_grid(np.full((64, 64), 7, "u1"), grid, attrs={"nodata": 0}), tmp_path / f"in/{name}.tif")
    encoded = []
    compress = pyramid.isal_zlib.compress
    monkeypatch.setattr(pyramid.isal_zlib, "compress", lambda *args: encoded.append(1) or compress(*args))
    tracemalloc.start()
    ld.write(ld.open_scene(tmp_path / "in"), tmp_path / "map.tif")
    ld.write(open_layer(tmp_path / "map.tif"), tmp_path / "again.zarr")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    with rasterio.open(tmp_path / "map.tif") as file:
        assert file.shape == (side, side)
        assert len(encoded) <= 2 * (1 + len(file.overviews(1)))
        assert np.count_nonzero(file.read(1, window=((side - 100, side), (side - 100, side)))) == 64 * 64
        assert file.read(1, out_shape=(391, 391))[0, 0] == 7


def test_unknown_has_its_colour_name_and_tag(tmp_path):
    legend = Legend.of([1, 2], {1: "water", 2: "forest"}).with_unknown()
    ld.write(layer(np.array([[1, 2, 254, 0]], "u1"), nodata=0, **legend_attrs(legend)), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert (file.tags()["unknown"], file.nodata) == ("254", 0)
        assert file.colormap(1)[254] == (*bytes.fromhex(legend.colours[-1][1:]), 255)
    assert category_names(tmp_path / "a.tif")[254] == "unknown"
    assert legend_of(open_layer(tmp_path / "a.tif")) == legend


def test_control_characters_in_names_leave_the_sidecar_well_formed(tmp_path):
    names = {1: "a\x01b", 2: "nul\x00", 3: "<&>\x0b\uffff", 4: "tab\tstays"}
    attrs = legend_attrs(Legend.of(names, names))
    ld.write(layer(np.array([[1, 2, 3, 4]], "u1"), nodata=0, **attrs), tmp_path / "a.tif")
    written = [name.text for name in ElementTree.parse(tmp_path / "a.tif.aux.xml").iter("Category")]
    assert written[1:] == ["a b", "nul ", "<&>  ", "tab\tstays"]
    assert category_names(tmp_path / "a.tif")[1] == "a b"
    assert legend_of(open_layer(tmp_path / "a.tif")).name_of == names


@pytest.mark.parametrize(
    "crs", ["+proj=eqearth +datum=WGS84", "+proj=ob_tran +o_proj=longlat +o_lat_p=40 +lon_0=10 +R=6371229"]
)
def test_a_crs_that_geotiff_cannot_express_goes_to_the_sidecar(tmp_path, crs):
    ld.write(layer(noise((4, 5), "u1"), CRS.from_string(crs)), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.crs == CRS.from_string(crs)
    ld.write(layer(noise((4, 5), "u1")), tmp_path / "a.tif", overwrite=True)
    assert os.listdir(tmp_path) == ["a.tif"]


def test_a_long_tag_stays_in_the_file(tmp_path):
    long = json.dumps(list(range(50_000)))
    ld.write(layer(noise((4, 5), "u1"), training_pixels=long), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.tags()["training_pixels"] == long
    assert os.listdir(tmp_path) == ["a.tif"]


@pytest.mark.slow
def test_it_is_written_to_a_bucket_and_read_from_there(bucket, small_blocks):  # noqa: F811
    from ldtsa_dask.io.outputs import files

    values = noise((70, 90), "u1") % 3
    attrs = legend_attrs(Legend.of([1, 2], {1: "water"}))
    ld.write(layer(values, nodata=0, **attrs).chunk(40), f"{bucket}/a.tif")
    np.testing.assert_array_equal(open_layer(f"{bucket}/a.tif"), values)
    assert sorted(files.tree(bucket)) == ["a.tif", "a.tif.aux.xml"]
