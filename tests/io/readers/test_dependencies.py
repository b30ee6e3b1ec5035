"""Whatever changes a raster's pixels changes its token, and counts among its files."""

import zipfile

import h5py
import pytest
import rasterio
import xarray as xr

from ldtsa_dask.errors import LdtsaError
from ldtsa_dask.io.readers.detect import open_source
from tests.files import cube, geotiff
from tests.web import web  # noqa: F401

VALUES = cube(1)


def vrt(path, source, relative=1):
    path.write_text(
        '<VRTDataset rasterXSize="30" rasterYSize="20"><VRTRasterBand dataType="Int16" band="1">'
        "<ComplexSource>"
        f'<SourceFilename relativeToVRT="{relative}">{source}</SourceFilename><SourceBand>1</SourceBand>'
        "<UseMaskBand>true</UseMaskBand></ComplexSource></VRTRasterBand></VRTDataset>"
    )
    return str(path)


def add_mask(path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(path, "r+") as file:
        file.write_mask(VALUES[0] > 50)


def add_pam(path, text):
    path.with_name(f"{path.name}.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1">{text}</PAMRasterBand></PAMDataset>'
    )


@pytest.mark.parametrize("depth", [0, 1, 3])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("a.tif", lambda path: geotiff(path, VALUES + 1)),
        ("a.tif.msk", add_mask),
        ("a.tif.aux.xml", lambda path: add_pam(path, "<NoDataValue>7</NoDataValue>")),
    ],
)
def test_a_change_behind_any_depth_of_vrts(tmp_path, depth, name, change):
    (tmp_path / "data").mkdir()
    url = str(geotiff(tmp_path / "data/a.tif", VALUES))
    for level in range(depth):
        url = vrt(tmp_path / f"{level}.vrt", f"{level - 1}.vrt" if level else "data/a.tif")
    before = open_source(url).token
    add_pam(tmp_path / "data/a.tif", '<Metadata><MDI key="STATISTICS_MEAN">1</MDI></Metadata>')
    assert open_source(url).token == before  # a GIS has looked at it
    change(tmp_path / "data/a.tif")
    source = open_source(url)
    assert source.token != before and source.urls[0] == url
    assert {str(tmp_path / "data" / name), *map(str, tmp_path.glob("*.vrt"))} <= set(source.urls)


def netcdf(folder, values):
    xr.DataArray(values[0], dims=("y", "x"), name="v").to_netcdf(folder / "a.nc", engine="scipy")
    return f'NETCDF:"{folder}/a.nc":v'


def zipped(folder, values):
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.write(geotiff(folder / "a.tif", values), "b.tif")
    return f"/vsizip/{folder}/a.zip/b.tif"


def store(folder, values):
    array = xr.DataArray(values[0], dims=("y", "x"), name="v")
    array.to_zarr(folder / "a.zarr", mode="w", zarr_format=2, encoding={"v": {"compressors": None}})
    return f'ZARR:"{folder}/a.zarr":/v'


@pytest.mark.parametrize(("write", "name"), [(netcdf, "a.nc"), (zipped, "a.zip"), (store, "a.zarr")])
def test_sources_under_gdals_own_names(tmp_path, write, name):
    url = vrt(tmp_path / "a.vrt", write(tmp_path, VALUES), relative=0)
    before = open_source(url)
    write(tmp_path, VALUES + 1)
    assert open_source(url).token != before.token and str(tmp_path / name) in before.urls


def test_vrts_in_a_circle_end(tmp_path):
    vrt(tmp_path / "b.vrt", "a.vrt")
    assert len(open_source(vrt(tmp_path / "a.vrt", "b.vrt")).urls) == 2


def test_a_remote_source_of_a_vrt(web):  # noqa: F811
    url = vrt(web.folder / "a.vrt", f"/vsicurl/{web.url}/a.tif", relative=0)
    text = (web.folder / "a.vrt").read_text()
    (web.folder / "a.vrt").write_text(text.replace("<UseMaskBand>true</UseMaskBand>", ""))
    tokens = set()
    for n in range(2):
        geotiff(web.folder / "a.tif", VALUES + n)
        source = open_source(url)
        tokens.add(source.token)
    assert len(tokens) == 2 and source.remote


def test_the_files_behind_a_virtual_hdf5_dataset(tmp_path):
    layout = h5py.VirtualLayout((3, 20, 30), "i2")
    layout[:] = h5py.VirtualSource("part.h5", "values", (3, 20, 30))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("cube", layout)
    with pytest.raises(LdtsaError, match=r"part\.h5, which is missing"):
        open_source(str(tmp_path / "a.h5"))
    tokens = set()
    for n in range(2):
        with h5py.File(tmp_path / "part.h5", "w") as file:
            file["values"] = cube(3) + n
        source = open_source(str(tmp_path / "a.h5"))
        tokens.add(source.token)
        assert (source.read(source.grid.window) == cube(3) + n).all()
    assert len(tokens) == 2 and source.urls[1] == str(tmp_path / "part.h5")
