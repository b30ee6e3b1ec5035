"""Scene files as other programs write them."""

import gzip

import h5py
import numpy as np
import rasterio
import scipy.io
import xarray as xr
from affine import Affine

from ldtsa_dask.scene.arrays import bands_of

from .scenes import ORIGIN, UTM


def cube(bands=5, height=20, width=30, dtype="int16", seed=0):
    """Random (band, y, x) values from 1 to 199."""
    return np.random.default_rng(seed).integers(1, 200, (bands, height, width)).astype(dtype)


def physical(scene):
    return bands_of(scene).physical(scene.values)


def shifted(rows, cols):
    return ORIGIN @ Affine.translation(cols, rows)


def geotiff(path, values, transform=ORIGIN, crs=UTM, scale=None, wavelengths=None, names=None, **options):
    count, height, width = values.shape
    options = {"driver": "GTiff", "dtype": values.dtype, "transform": transform, "crs": crs} | options
    with rasterio.open(path, "w", count=count, height=height, width=width, **options) as file:
        file.write(values)
        if scale is not None:
            file.scales = np.broadcast_to(scale, count).tolist()
        if names:
            file.descriptions = names
        for index, wavelength in enumerate(wavelengths or (), 1):
            file.update_tags(index, wavelength=wavelength)
    return path


def envi(path, values, interleave="bsq", order="<", extra="", offset=0, compress=False):
    """Write a data file at `path` and a header beside it, and give the header's path."""
    axes = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}[interleave]
    data = bytes(offset) + values.transpose(axes).astype(values.dtype.newbyteorder(order)).tobytes()
    path.write_bytes(gzip.compress(data) if compress else data)
    code = {"uint8": 1, "int16": 2, "float32": 4}[values.dtype.name]
    header = path.with_suffix(".hdr")
    header.write_text(
        f"ENVI\nsamples = {values.shape[2]}\nlines   = {values.shape[1]}\nbands   = {len(values)}\n"
        f"header offset = {offset}\ndata type = {code}\ninterleave = {interleave}\n"
        f"byte order = {int(order == '>')}\nfile compression = {int(compress)}\n"
        "map info = {UTM, 1, 1, 400000.0, 5800000.0, 30.0, 30.0, 33, North, WGS-84}\n" + extra,
        encoding="utf-8",
    )
    return header


def neon(path, values, **options):
    with h5py.File(path, "w") as file:
        site = file.create_group("SITE/Reflectance")
        data = site.create_dataset("Reflectance_Data", data=values.transpose(1, 2, 0), **options)
        data.attrs.update(Scale_Factor=[10000.0], Data_Ignore_Value=[-9999.0])
        site["Metadata/Spectral_Data/Wavelength"] = 400.0 + 10 * np.arange(len(values))
        site["Metadata/Coordinate_System/EPSG Code"] = "32633"
        site["Metadata/Coordinate_System/Map_Info"] = (
            "UTM,  1.000,  1.000, 400000.00, 5800000.0, 30.0, 30.0, 33, North, WGS-84, units=Meters, 0"
        )
        site["Metadata/Ancillary_Imagery/Weather_Quality_Indicator"] = np.zeros((*values.shape[1:], 3), "u1")
    return path


def emit(path, values, fill=0):
    """A swath whose lookup table transposes it, inside a border of one empty pixel."""
    count, height, width = values.shape
    cols, rows = (np.pad(n + 1, 1, constant_values=fill).astype("i4") for n in np.indices((width, height)))
    swath = xr.Variable(
        ("downtrack", "crosstrack", "bands"), values.transpose(1, 2, 0), {"_FillValue": -9999.0}
    )
    attrs = {"geotransform": [10, 0.5, 0, 50, 0, -0.5], "spatial_ref": rasterio.CRS.from_epsg(4326).wkt}
    ortho = ("ortho_y", "ortho_x")
    groups = {
        "/": xr.Dataset({"reflectance": swath}, attrs=attrs),
        "location": xr.Dataset({"glt_x": (ortho, cols), "glt_y": (ortho, rows)}),
        "sensor_band_parameters": xr.Dataset(
            {
                "wavelengths": ("bands", 400.0 + 10 * np.arange(count)),
                "good_wavelengths": ("bands", (np.arange(count) != 1).astype("u1")),
            }
        ),
    }
    xr.DataTree.from_dict(groups).to_netcdf(path, engine="h5netcdf")
    return path


_VALUES = cube()
_NAMED = xr.DataArray(_VALUES, dims=("band", "y", "x"), name="a")
#: How to write `cube()` under each name, for every reader.
WRITERS = {
    "a.tif": lambda path: geotiff(path, _VALUES, nodata=0, scale=0.5),
    "bsq.hdr": lambda path: envi(path.with_suffix(""), _VALUES),
    "bil.img": lambda path: envi(path, _VALUES, "bil", ">"),
    "bip.img": lambda path: envi(path, _VALUES, "bip"),
    "gzip.img": lambda path: envi(path, _VALUES, compress=True),
    "v2.zarr": lambda path: _NAMED.to_zarr(path, zarr_format=2),
    "v3.zarr": lambda path: _NAMED.to_zarr(
        path, consolidated=False, encoding={"a": {"chunks": (5, 8, 8), "shards": (5, 16, 16)}}
    ),
    "classic.nc": lambda path: _NAMED.to_netcdf(path, engine="scipy"),
    "timed.nc": lambda path: _NAMED.expand_dims("time").to_netcdf(path, engine="h5netcdf"),
    "neon.h5": lambda path: neon(path, _VALUES, compression="gzip"),
    "emit.nc": lambda path: emit(path, _VALUES.astype("f4")),
    "a.mat": lambda path: scipy.io.savemat(path, {"cube": _VALUES.transpose(1, 2, 0)}),
    "a.npy": lambda path: np.save(path, _VALUES),
    "a.npz": lambda path: np.savez(path, _VALUES),
}
