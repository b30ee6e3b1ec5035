import numpy as np
import pytest
import rasterio
from affine import Affine

from ldtsa_dask.errors import LdtsaError, ReadError
from ldtsa_dask.io.readers.detect import open_source
from ldtsa_dask.io.scenes import open_layer, open_scene
from ldtsa_dask.scene.arrays import bands_of, grid_of, legend_of
from ldtsa_dask.scene.grid import Grid
from tests.files import cube, geotiff, physical
from tests.scenes import ORIGIN, UTM

VALUES = cube(5, 40, 50)
TILES = {"tiled": True, "blockxsize": 16, "blockysize": 16}
LAYOUTS = [
    layout | {"interleave": interleave} | compression
    for layout in ({}, TILES)
    for interleave in ("pixel", "band")
    for compression in ({}, {"compress": "deflate"})
]


@pytest.mark.parametrize("options", [*LAYOUTS, {"endianness": "big"}])
def test_every_layout_gives_the_stored_values(tmp_path, options, no_compute):
    path = geotiff(
        tmp_path / "a.tif", VALUES, nodata=-1, scale=0.5, wavelengths=[0.5, 0.6, 0.7, 0.8, 0.9], **options
    )
    with no_compute():
        scene = open_scene(path, chunks=(17, 23))
    assert scene.data.chunksize == (5, 17, 23) and grid_of(scene) == Grid(40, 50, ORIGIN, UTM)
    assert scene.attrs == {"scale_factor": 0.5, "_FillValue": -1}
    assert scene["wavelength"].values.tolist() == [500, 600, 700, 800, 900]
    np.testing.assert_array_equal(scene.values, VALUES, strict=True)


@pytest.mark.parametrize("options", LAYOUTS)
def test_a_truncated_file_is_an_error(tmp_path, options, monkeypatch):
    monkeypatch.setattr("ldtsa_dask.io.storage.retries.RETRY_WAITS", ())
    path = geotiff(tmp_path / "a.tif", VALUES, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    for chunks in (None, 7):
        with pytest.raises(ReadError, match=r"a\.tif"):
            open_scene(path, chunks=chunks).compute()


@pytest.mark.parametrize("options", LAYOUTS)
@pytest.mark.parametrize(("dtype", "fill"), [("i2", -1), ("u1", 255), ("f4", np.nan)])
def test_blocks_never_written_are_nodata(tmp_path, options, dtype, fill):
    values = VALUES.astype(dtype)
    values[:, :32] = fill
    path = geotiff(tmp_path / "a.tif", values, nodata=fill, sparse_ok=True, **{"blockysize": 16} | options)
    np.testing.assert_array_equal(open_scene(path), values)


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("layout", [{}, TILES, {"blockysize": 2100}], ids=["strips", "tiles", "one strip"])
@pytest.mark.parametrize(("dtype", "order"), [("u1", "little"), ("i2", "big"), ("f8", "big")])
def test_any_window_of_an_uncompressed_file(tmp_path, interleave, layout, dtype, order):
    values = np.random.default_rng(0).integers(1, 250, (5, 2100, 40)).astype(dtype)
    path = geotiff(tmp_path / "a.tif", values, interleave=interleave, endianness=order, **layout)
    scene = open_scene(path, chunks=(700, 33))
    np.testing.assert_array_equal(scene, values)
    np.testing.assert_array_equal(scene[1:4, 2001:, 3:], values[1:4, 2001:, 3:])


@pytest.mark.parametrize("internal", [True, False])
@pytest.mark.parametrize(
    ("dtype", "nodata", "read"), [("u1", None, "i2"), ("f4", None, "f4"), ("u1", 255, "u1")]
)
def test_a_mask_becomes_fill(tmp_path, internal, dtype, nodata, read):
    values, valid = VALUES[:3].astype(dtype), VALUES[4] > 50
    path = geotiff(tmp_path / "a.tif", values, nodata=nodata)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), rasterio.open(path, "r+") as file:
        file.write_mask(valid)
    scene = open_scene(path, chunks=32)
    assert scene.dtype == read
    np.testing.assert_array_equal(physical(scene), np.where(valid, values, np.nan))


def test_alpha_masks_and_is_no_band(tmp_path):
    values, valid = VALUES[:4].astype("u1"), VALUES[4] > 50
    values[3] = 255 * valid
    scene = open_scene(geotiff(tmp_path / "a.tif", values))
    np.testing.assert_array_equal(physical(scene), np.where(valid, values[:3], np.nan))


def test_infrared_that_gdal_took_for_alpha_is_kept(tmp_path):
    path = geotiff(tmp_path / "a.tif", VALUES[:4].astype("u1"))
    with rasterio.open(path) as file:
        assert file.colorinterp[3].name == "alpha"
    np.testing.assert_array_equal(open_scene(path), VALUES[:4])


def test_each_band_of_a_vrt_has_its_own_dtype_and_nodata(tmp_path):
    source = geotiff(tmp_path / "a.tif", VALUES)
    bands = "".join(
        f'<VRTRasterBand dataType="{kind}" band="{n}"><NoDataValue>{n}</NoDataValue><SimpleSource>'
        f"<SourceFilename>{source}</SourceFilename><SourceBand>{n}</SourceBand></SimpleSource></VRTRasterBand>"
        for n, kind in ((1, "Int16"), (2, "Float32"))
    )
    (tmp_path / "a.vrt").write_text(f'<VRTDataset rasterXSize="50" rasterYSize="40">{bands}</VRTDataset>')
    scene = open_scene(tmp_path / "a.vrt")
    expected = np.where(VALUES[:2] == [[[1]], [[2]]], np.nan, VALUES[:2])
    np.testing.assert_array_equal(physical(scene), expected)
    geotiff(source, VALUES + 1)
    assert open_scene(tmp_path / "a.vrt").data.name != scene.data.name
    source.unlink()
    with pytest.raises(ReadError, match=r"a\.tif"):
        scene.compute()


def test_a_zero_in_one_band_is_a_measurement(tmp_path):
    values = VALUES.copy()
    values[:, 0, 0] = values[2, 1, 1] = 0
    missing = np.isnan(physical(open_scene(geotiff(tmp_path / "a.tif", values, nodata=0))))
    assert missing[:, 0, 0].all() and missing.sum() == 5


@pytest.mark.parametrize(
    ("names", "labels", "wavelengths"),
    [
        (["red", "nir"], ("red", "nir"), None),
        (["Band 1", "Band 2"], (1, 2), None),
        (["band 1 (418.2 Nanometers)", "band 2 (424 Nanometers)"], (1, 2), [418.2, 424]),
    ],
)
def test_band_descriptions(tmp_path, names, labels, wavelengths):
    bands = bands_of(open_scene(geotiff(tmp_path / "a.tif", VALUES[:2], names=names)))
    assert bands.labels == labels
    np.testing.assert_equal(bands.wavelengths, wavelengths)


def test_a_rotated_grid_is_kept(tmp_path):
    rotated = ORIGIN @ Affine.rotation(-40)
    assert grid_of(open_scene(geotiff(tmp_path / "a.tif", VALUES, rotated))).transform == rotated


def test_a_container_lists_its_rasters(tmp_path):
    path = tmp_path / "a.gpkg"
    for n, name in enumerate(("spring", "autumn")):
        geotiff(path, VALUES[n, None], driver="GPKG", raster_table=name, append_subdataset=bool(n))
    with pytest.raises(LdtsaError, match="spring.*autumn.*variable=|autumn.*spring.*variable="):
        open_scene(path)
    np.testing.assert_array_equal(open_scene(path, variable="autumn"), VALUES[1:2])


@pytest.mark.parametrize(
    "sidecar",
    [
        "<CategoryNames><Category/><Category>Forêt</Category><Category>open water</Category></CategoryNames>",
        '<GDALRasterAttributeTable><FieldDefn index="0"><Name>Value</Name><Type>0</Type><Usage>0</Usage>'
        '</FieldDefn><FieldDefn index="1"><Name>Cover</Name><Type>2</Type><Usage>0</Usage></FieldDefn>'
        '<Row index="0"><F>2</F><F>open water</F></Row><Row index="1"><F>1</F><F>Forêt</F></Row>'
        "</GDALRasterAttributeTable>",
    ],
)
def test_a_layer_has_its_names_colours_and_nodata(tmp_path, sidecar):
    codes = (VALUES[:1] % 3).astype("u1")
    path = geotiff(tmp_path / "a.tif", codes, nodata=255)
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {1: (0, 128, 0), 2: (0, 0, 255)})
    text = f'<PAMDataset><PAMRasterBand band="1">{sidecar}</PAMRasterBand></PAMDataset>'
    (tmp_path / "a.tif.aux.xml").write_text(text, encoding="utf-8")
    layer = open_layer(path)
    assert legend_of(layer).name_of == {1: "Forêt", 2: "open water"} and layer.attrs["nodata"] == 255
    assert legend_of(layer).colours == ("#008000", "#0000ff")
    np.testing.assert_array_equal(layer.values, codes[0], strict=True)


def test_refusals(tmp_path):
    with pytest.raises(LdtsaError, match="5 bands; expected one"):
        open_layer(geotiff(tmp_path / "a.tif", VALUES))
    with pytest.raises(LdtsaError, match="complex64"):
        open_scene(geotiff(tmp_path / "c.tif", VALUES.astype("complex64")))
    (tmp_path / "b.dat").write_bytes(b"no header describes this")
    with pytest.raises(LdtsaError, match=r"b\.dat.*\.hdr beside it"):
        open_scene(tmp_path / "b.dat")
    with pytest.raises(FileNotFoundError, match=r"absent\.tif"):
        open_scene(tmp_path / "absent.tif")
    with pytest.raises(LdtsaError, match="chunks is 0"):
        open_scene(tmp_path / "a.tif", chunks=0)


@pytest.mark.parametrize(
    ("name", "start", "cause"),
    [
        ("MOD09A1.hdf", b"\x0e\x03\x13\x01", "HDF4.*Convert"),
        ("a.nc", b"CDF\x05\x01\x02", "CDF-5"),
        ("a.sid", b"msid", "MrSID"),
        ("a.tif", b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        ("a.tif", b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', "error message"),
        ("a.tif", bytes(600), "unfinished download"),
        ("a.tif.gz", b"\x1f\x8b\x08", "compressed"),
        ("a.7z", b"7z\xbc\xaf", "archive"),
        ("a.las", b"LASF", "point cloud"),
    ],
)
def test_a_refusal_names_the_format(tmp_path, name, start, cause, monkeypatch):
    monkeypatch.setattr("ldtsa_dask.io.storage.retries.RETRY_WAITS", ())
    (tmp_path / name).write_bytes(start + bytes(200))
    with pytest.raises(LdtsaError, match=f"{name}.*{cause}"):
        open_source(str(tmp_path / name))


def test_a_layer_has_its_unknown_code_and_its_tables_colours(tmp_path):
    path = geotiff(tmp_path / "a.tif", (VALUES[:1] % 3).astype("u1"))
    columns = [("Value", 0), ("Note", 2), ("ClassName", 2), ("Red", 1), ("Green", 1), ("Blue", 1)]
    table = "".join(
        f'<FieldDefn index="{n}"><Name>{name}</Name><Type>{kind}</Type><Usage>0</Usage></FieldDefn>'
        for n, (name, kind) in enumerate(columns)
    )
    table += '<Row index="0"><F>2</F><F>wet</F><F>lake</F><F>0</F><F>0.2</F><F>1</F></Row>'
    (tmp_path / "a.tif.aux.xml").write_text(
        '<PAMDataset><Metadata><MDI key="unknown">254</MDI></Metadata><PAMRasterBand band="1">'
        f"<GDALRasterAttributeTable>{table}</GDALRasterAttributeTable></PAMRasterBand></PAMDataset>"
    )
    attrs = open_source(str(path), layer=True).attrs
    assert (attrs["unknown"], attrs["flag_meanings"], attrs["flag_colors"]) == (254, "lake", "#0033ff")
