import mmap

import numpy as np
import pytest
import rasterio

from ldtsa_dask.errors import LdtsaError, ReadError
from ldtsa_dask.io.readers.detect import open_source
from ldtsa_dask.io.scenes import open_layer, open_scene
from ldtsa_dask.scene.arrays import bands_of, grid_of, legend_of
from ldtsa_dask.scene.grid import Grid, Window
from tests.files import cube, envi, geotiff
from tests.scenes import ORIGIN, UTM

VALUES = cube(3)
SPECTRAL = (
    "wavelength units = Micrometers\nwavelength = {\n0.45, 0.55,\n1.65}\nbbl = {1, 0, 1}\n"
    "reflectance scale factor = 10000.0\ndata ignore value = -9999\nband names = {blue, green, swir}\n"
)


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("options", [{}, {"order": ">"}, {"offset": 7}, {"compress": True, "offset": 4}])
def test_every_layout_by_header_or_data(tmp_path, interleave, options):
    header = envi(tmp_path / "a.img", VALUES, interleave, **options)
    for path, chunks in ((header, None), (tmp_path / "a.img", (7, 11))):
        scene = open_scene(path, chunks=chunks)
        assert grid_of(scene) == Grid(20, 30, ORIGIN, UTM)
        np.testing.assert_array_equal(scene.values, VALUES, strict=True)


@pytest.mark.parametrize(
    "respell",
    [
        str,
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", "  \r\n\r\n"),
        lambda t: t.replace(" = ", "\t="),
    ],
)
def test_the_header_gives_the_bands_their_meaning(tmp_path, respell):
    header = envi(tmp_path / "a.img", VALUES, extra=SPECTRAL + "; bbl = {0, 0, 0}\n")
    header.write_bytes(respell(header.read_text()).encode())
    scene = open_scene(header)
    bands = bands_of(scene)
    assert [name.lower() for name in bands.labels] == ["blue", "green", "swir"]
    assert bands.wavelengths.tolist() == [450, 550, 1650] and bands.good.tolist() == [True, False, True]
    assert scene.attrs == {"scale_factor": 1e-4, "_FillValue": -9999}
    assert grid_of(scene) == Grid(20, 30, ORIGIN, UTM)


def test_what_gdal_writes_is_read_as_gdal_reads_it(tmp_path):
    rotated = ORIGIN @ rasterio.Affine.rotation(30)
    path = geotiff(tmp_path / "a.bil", VALUES, rotated, "EPSG:3035", [1, 2, 3], driver="ENVI", nodata=-1)
    scene = open_scene(path)
    with rasterio.open(path) as file:
        assert grid_of(scene) == Grid(20, 30, file.transform, file.crs)
    assert bands_of(scene).scale.tolist() == [1, 2, 3] and scene.attrs["_FillValue"] == -1
    np.testing.assert_array_equal(scene, VALUES)


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_a_large_window_is_a_view_of_the_file(tmp_path, interleave):
    values = cube(40, 300, 400)
    source = open_source(str(envi(tmp_path / "a.img", values, interleave)))
    owner = block = source.read(Window(100, 0, 300, 400))
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner, mmap.mmap)
    np.testing.assert_array_equal(block, values[:, 100:])


def test_a_truncated_file_is_never_zeros(tmp_path):
    data = tmp_path / "a.img"
    scene = open_scene(envi(data, VALUES))
    data.write_bytes(data.read_bytes()[:-10])
    with pytest.raises(LdtsaError, match=r"truncated: a\.img has 3590 bytes .* needs 3600"):
        open_scene(data)
    with pytest.raises(ReadError, match=r"a\.img.*truncated"):
        scene.compute()
    envi(data, VALUES, compress=True)
    data.write_bytes(data.read_bytes()[:-200])
    with pytest.raises(ReadError, match=r"a\.img.*ended before"):
        open_scene(data).compute()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.45, 0.55", "0,45, 0,55", "'wavelength' has 5 values"),
        ("{1, 0, 1}", "{1, no, 1}", "'bbl' is 1, no, 1"),
        ("interleave = bsq", "", "'interleave' is missing"),
        ("samples = 30", "samples = 0", "'samples' is 0"),
        ("data type = 2", "data type = 7", "'data type' is 7"),
        ("400000.0", "400000,0", "'map info'"),
        ("swir}", "swir", "'band names' has no closing brace"),
        ("ENVI", "", "no ENVI header"),
    ],
)
def test_a_broken_header_is_named(tmp_path, old, new, message):
    header = envi(tmp_path / "a.img", VALUES, extra=SPECTRAL)
    header.write_text(header.read_text().replace(old, new))
    with pytest.raises(LdtsaError, match=message):
        open_scene(header)


def test_a_header_needs_one_data_file(tmp_path):
    header = envi(tmp_path / "a.img", VALUES)
    envi(tmp_path / "a.dat", VALUES)
    with pytest.raises(LdtsaError, match=r"fits a\.dat, a\.img"):
        open_scene(header)
    (tmp_path / "a.img").unlink()
    (tmp_path / "a.dat").unlink()
    with pytest.raises(LdtsaError, match="no data file"):
        open_scene(header)


def test_a_class_file_has_its_legend(tmp_path):
    extra = "class names = {Unclassified, Forêt,\n open water}\nclass lookup = {0,0,0, 0,128,0, 0,0,255}\n"
    legend = legend_of(open_layer(envi(tmp_path / "a", (VALUES[:1] % 3).astype("u1"), extra=extra)))
    assert legend.names == ("Unclassified", "Forêt", "open water")
    assert legend.colours == ("#000000", "#008000", "#0000ff")


def test_a_header_that_accounts_for_half_the_file_is_refused(tmp_path):
    header = envi(tmp_path / "a.img", VALUES.astype("f4"))
    header.write_text(header.read_text().replace("data type = 4", "data type = 2"))
    with pytest.raises(LdtsaError, match="7200 bytes .* 3600"):
        open_scene(header)


def test_a_tiff_takes_the_header_that_envi_wrote_for_it(tmp_path):
    path = geotiff(tmp_path / "a.tif", VALUES)
    (tmp_path / "a.hdr").write_text("ENVI\nfile type = TIFF\n" + SPECTRAL)
    for source in (path, tmp_path / "a.hdr", tmp_path):
        scene = open_scene(source)
        assert scene["wavelength"].values.tolist() == [450, 550, 1650] and scene.attrs["scale_factor"] == 1e-4
        np.testing.assert_array_equal(scene, VALUES)
