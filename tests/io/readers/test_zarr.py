import pickle
import shutil

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, BytesCodec, GzipCodec, TransposeCodec

from ldtsa_dask.errors import LdtsaError, ReadError
from ldtsa_dask.io.readers.detect import open_source
from ldtsa_dask.io.readers.zarr_chunks import DirectArray
from ldtsa_dask.io.scenes import open_layer, open_scene
from ldtsa_dask.scene.arrays import bands_of, grid_of, legend_of
from ldtsa_dask.scene.grid import Window
from tests.files import cube, physical
from tests.scenes import fields

VALUES = cube(6, 40, 50)
DIRECT = [
    {},
    {"chunks": (1, 40, 50)},
    {"chunks": (4, 16, 32), "compressors": BloscCodec(cname="lz4", shuffle="shuffle")},
    {"compressors": None},
    {"serializer": BytesCodec(endian="big")},
    {"shards": (6, 32, 32)},
    {"chunks": (1, 8, 8), "shards": (3, 16, 32)},
    {"chunk_key_encoding": {"name": "v2", "separator": "."}},
    {"zarr_format": 2},
    {"zarr_format": 2, "dtype": ">i2", "compressors": numcodecs.Blosc()},
]
BY_ZARR = [
    {"compressors": GzipCodec()},
    {"filters": TransposeCodec(order=(1, 2, 0))},
    {"zarr_format": 2, "order": "F"},
]


def store(path, values=VALUES, **options):
    options = {"chunks": (6, 16, 16), "dtype": values.dtype, "fill_value": -1} | options
    zarr.create_array(path, shape=values.shape, **options)[...] = values
    return path


def first_chunk(path):
    return min(file for file in path.rglob("*0") if file.is_file())


@pytest.mark.parametrize("options", DIRECT + BY_ZARR, ids=str)
def test_every_layout_gives_the_stored_values(tmp_path, options):
    values = VALUES.copy()
    values[:, :16, 16:32] = values[:, 32:] = -1  # chunks and shards that are never written
    source = open_source(str(store(tmp_path / "a.zarr", values, **options)))
    assert isinstance(source.array, DirectArray) == (options in DIRECT)
    assert source.bands.nodata.tolist() == [-1] * 6
    for window in (source.grid.window, Window(16, 16, 32, 32), Window(5, 13, 37, 50), Window(39, 49, 40, 50)):
        for bands in (slice(None), slice(4, 8)):
            np.testing.assert_array_equal(
                source.read(window, bands), values[(bands, *window.slices)], strict=True
            )


def test_band_last_chunks_are_not_copied_to_reorder_them(tmp_path):
    path = store(tmp_path / "a.zarr", VALUES.transpose(1, 2, 0), chunks=(16, 16, 6))
    block = open_source(str(path)).read(Window(16, 16, 32, 32))
    assert block.transpose(1, 2, 0).flags.c_contiguous
    np.testing.assert_array_equal(block, VALUES[:, 16:32, 16:32])


@pytest.mark.parametrize("options", [*DIRECT[:4], DIRECT[5], BY_ZARR[0]], ids=str)
@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: b"junk" * 9]
)
def test_a_corrupt_chunk_is_an_error(tmp_path, options, damage, monkeypatch):
    monkeypatch.setattr("ldtsa_dask.io.storage.retries.RETRY_WAITS", ())
    chunk = first_chunk(store(tmp_path / "a.zarr", **options))
    chunk.write_bytes(damage(chunk.read_bytes()))
    with pytest.raises(ReadError, match=r"a\.zarr"):
        open_scene(tmp_path / "a.zarr").compute()


def test_a_chunk_of_another_size_is_an_error(tmp_path):
    shutil.copy(
        first_chunk(store(tmp_path / "b.zarr", chunks=(6, 8, 8))), first_chunk(store(tmp_path / "a.zarr"))
    )
    with pytest.raises(ReadError, match="c/0/0/0.*768 bytes, not 3072"):
        open_scene(tmp_path / "a.zarr").compute()


@pytest.mark.parametrize("options", [DIRECT[0], BY_ZARR[0]], ids=str)
def test_a_store_that_a_worker_cannot_see_is_not_fill(tmp_path, options):
    scene = open_scene(store(tmp_path / "a.zarr", **options))
    shutil.rmtree(tmp_path / "a.zarr")
    with pytest.raises(ReadError, match=r"a\.zarr.*cannot see it"):
        scene.compute()


def test_the_token_follows_the_chunks(tmp_path):
    path = str(store(tmp_path / "a.zarr"))
    before = open_source(path).token
    assert open_source(path).token == before
    zarr.open_array(path)[0, 20, 20] = 0
    assert open_source(path).token != before


def test_a_million_tiles_open_without_being_listed(tmp_path, no_compute):
    path = tmp_path / "a.zarr"
    zarr.create_array(path, shape=(200, 512_000, 512_000), chunks=(200, 512, 512), dtype="i2")[0, 0, 0] = 7
    with no_compute():
        scene = open_scene(path)
    assert scene.data.npartitions == 10**6 and len(pickle.dumps(open_source(str(path)))) < 20_000
    assert open_source(str(path)).read(Window(0, 0, 1, 2))[0].tolist() == [[7, 0]]


@pytest.mark.parametrize("version", [2, 3])
def test_xarrays_packing_and_float_fill(tmp_path, version):
    scene = fields()[0].astype("f4")
    scene[:, 0, 0] = -9999
    scene.to_zarr(tmp_path / "a.zarr", zarr_format=version, consolidated=version == 2)
    for path in (tmp_path / "a.zarr", tmp_path / "a.zarr" / "scene"):
        opened = open_scene(path)
        assert grid_of(opened) == grid_of(scene) and np.isnan(physical(opened)).sum() == 12
        np.testing.assert_array_equal(physical(opened), physical(scene))


def test_one_variable_a_band(tmp_path):
    dims = ("y", "x")
    bands = {
        "B10": (dims, VALUES[0], {"nodata": 0}),
        "B2": (dims, VALUES[1].astype("f4"), {"scale_factor": 2}),
    }
    flags = {"quality": (dims, VALUES[2], {"flag_masks": [1, 2]})}
    xr.Dataset(bands | flags).to_zarr(tmp_path / "a.zarr", consolidated=False)
    scene = open_scene(tmp_path / "a.zarr")
    assert bands_of(scene).labels == ("B2", "B10") and bands_of(scene).separate
    np.testing.assert_array_equal(physical(scene), [2 * VALUES[1], VALUES[0]])
    assert bands_of(open_scene(tmp_path / "a.zarr", variable="B10, quality")).labels == ("B10", "quality")


def test_a_layer_is_the_classes_of_a_result(tmp_path):
    truth = fields()[1].assign_attrs(flag_values=[1, 2], flag_meanings="a b", nodata=0, training_pixels="xyz")
    xr.Dataset({"classes": truth, "confidence": truth * 0.1}).to_zarr(tmp_path / "a.zarr", consolidated=False)
    layer = open_layer(tmp_path / "a.zarr")
    assert legend_of(layer).names == ("a", "b") and layer.attrs["training_pixels"] == "xyz"
    assert layer.attrs["nodata"] == 0 and grid_of(layer) == grid_of(truth)
    np.testing.assert_array_equal(layer.values, truth.values, strict=True)


def test_an_unfinished_output_is_refused(tmp_path):
    fields()[0].to_dataset().assign_attrs(ldtsa_status="incomplete").to_zarr(
        tmp_path / "a.zarr", consolidated=False
    )
    for path in (tmp_path / "a.zarr", tmp_path / "a.zarr" / "scene"):
        with pytest.raises(LdtsaError, match="unfinished"):
            open_scene(path)


@pytest.mark.parametrize(
    "options", [{}, {"zarr_format": 2}, {"chunks": (2, 8, 8), "shards": (2, 16, 16)}], ids=str
)
@pytest.mark.parametrize(("fill", "nodata"), [(-1, -1), (np.nan, None), (0, -1)])
def test_a_sparse_store_knows_its_gaps(tmp_path, options, fill, nodata):
    options = {"chunks": (2, 16, 16), "attributes": {"nodata": nodata}} | options
    array = zarr.create_array(tmp_path / "a.zarr", shape=(6, 40, 50), dtype="f4", fill_value=fill, **options)
    array[5, 20, 49] = 7
    source = pickle.loads(pickle.dumps(open_source(str(tmp_path / "a.zarr"))))
    assert source.covers(Window(31, 48, 40, 50))
    for gap in (Window(0, 0, 16, 50), Window(0, 0, 40, 48), Window(32, 0, 40, 50)):
        assert source.covers(gap) == (fill == 0)  # there, a gap reads as a value


@pytest.mark.parametrize("listed", [10_000, 5])
def test_the_token_follows_any_chunk_of_many(tmp_path, monkeypatch, listed):
    monkeypatch.setattr("ldtsa_dask.io.readers.zarr._MOST_LISTED_ON_DISK", listed)
    monkeypatch.setattr("ldtsa_dask.io.readers.zarr._LOCAL_PROBES", 2)
    path = store(tmp_path / "a.zarr")
    before = open_source(str(path))
    # In place, which leaves the folder's time alone. Past the limit, only the probed chunks count.
    (path / ("c/0/1/2" if listed > 5 else "c/0/2/3")).write_bytes(first_chunk(path).read_bytes())
    assert open_source(str(path)).token != before.token and before.covers(Window(0, 0, 1, 1))
