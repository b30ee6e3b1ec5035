"""One generated scene in each layout, and how that layout's usual library reads it."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dask.array as da
import geopandas as gpd
import h5py
import numpy as np
import rasterio
import xarray as xr
import zarr
from affine import Affine
from zarr.codecs import BloscCodec

from benchmarks import cubes
from ldtsa_dask.scene.arrays import on_grid
from ldtsa_dask.scene.grid import Grid, Tiling

SIDE = 512
#: With 200 bands of int16, this is the 2 GB cube.
SHAPE = (2048, 2560)
ORIGIN = Affine(30, 0, 400_000, 0, -30, 5_800_000)
CRS = rasterio.CRS.from_epsg(32633)


@dataclass
class Stored:
    """A scene on disk. `read(rows, cols)` gives (band, y, x), for windows of `size`: whole stored blocks."""

    path: Path
    shape: tuple
    dtype: str
    read: object
    size: tuple = (SIDE, SIDE)

    def array(self):
        """The scene as the usual library and Dask give it to a peer."""
        chunks = ((self.shape[0],), *Tiling(self.shape[1:], self.size).chunks)
        meta = np.empty((0, 0, 0), self.dtype)
        return da.map_blocks(
            partial(_read_block, self.read, Tiling(self.shape[1:], self.size)), chunks=chunks, meta=meta
        )

    def bare_read(self):
        """Read and decode every byte on the workers, and keep nothing."""
        self.array().map_blocks(
            lambda block: block[:1, :1, :1].copy(), chunks=(1, 1, 1), dtype=self.dtype
        ).compute()

    def remove(self):
        shutil.rmtree(self.path.parent)


def _read_block(read, tiling, block_id=None):
    return read(*tiling.window(block_id[1:]).slices)


def generate(height, width, bands, dtype="int16"):
    cube, tiling = np.empty((bands, height, width), dtype), Tiling((height, width), (SIDE, SIDE))
    for window in map(tiling.window, tiling):
        cube[(slice(None), *window.slices)] = cubes.block(
            window.top, window.left, *window.shape, bands, dtype
        )
    return cube


def training_points(height, width, path, seed=0):
    """30 scattered points for each class, as a GeoPackage."""
    rows, cols, codes = cubes.labelled(height, width, seed=seed)
    points = gpd.points_from_xy(*Grid(height, width, ORIGIN).to_map(rows + 0.5, cols + 0.5))
    gpd.GeoDataFrame({"class": codes}, geometry=points, crs=CRS).to_file(path)
    return path


def _zarr(cube, folder, band_last=False, chunks=None, **encoding):
    scene = on_grid(cube, Grid(*cube.shape[1:], ORIGIN, CRS), "band", attrs={"grid_mapping": "spatial_ref"})
    scene.encoding = {}
    # With few bands a 512-pixel chunk would be needlessly small.
    side = SIDE if len(cube) > 50 else 2 * SIDE
    chunks = chunks or (len(cube), side, side)
    if band_last:
        scene, chunks = scene.transpose("y", "x", "band"), (*chunks[1:], chunks[0])
    path = folder / "cube.zarr"
    xr.Dataset({"cube": scene}).to_zarr(
        path, encoding={"cube": {"chunks": chunks, **encoding}}, consolidated=False
    )
    return Stored(path, cube.shape, cube.dtype, partial(_read_zarr, path, band_last), (side, side))


def _read_zarr(path, band_last, rows, cols):
    array = zarr.open_array(path / "cube", mode="r")
    return array[rows, cols].transpose(2, 0, 1) if band_last else array[:, rows, cols]


def write_gdal(cube, path, transform=ORIGIN, **options):
    count, height, width = cube.shape
    profile = {"count": count, "height": height, "width": width, "dtype": cube.dtype, "crs": CRS}
    with rasterio.open(path, "w", transform=transform, **profile, **options) as file:
        for top in range(0, height, SIDE):
            file.write(cube[:, top : top + SIDE], window=((top, min(top + SIDE, height)), (0, width)))


def _strip(cube):
    return SIDE * SIDE // cube.shape[2], cube.shape[2]


def _geotiff(cube, folder, **options):
    path = folder / "cube.tif"
    write_gdal(cube, path, driver="GTiff", bigtiff="yes", num_threads="all_cpus", **options)
    size = (SIDE, SIDE) if options.get("tiled") else _strip(cube)
    return Stored(path, cube.shape, cube.dtype, partial(_read_gdal, path), size)


def _read_gdal(path, rows, cols):
    with rasterio.open(path) as file:
        return file.read(window=((rows.start, rows.stop), (cols.start, cols.stop)))


def _mosaic(cube, folder):
    tiling = Tiling(cube.shape[1:], (SIDE, SIDE))
    (folder / "tiles").mkdir()
    for window in map(tiling.window, tiling):
        path, corner = (
            folder / f"tiles/{window.top}_{window.left}.tif",
            Affine.translation(window.left, window.top),
        )
        write_gdal(
            cube[(slice(None), *window.slices)],
            path,
            ORIGIN @ corner,
            driver="GTiff",
            interleave="band",
            **_DEFLATED,
        )
    return Stored(folder / "tiles", cube.shape, cube.dtype, partial(_read_tile, folder / "tiles"))


def _read_tile(folder, rows, cols):
    with rasterio.open(folder / f"{rows.start}_{cols.start}.tif") as file:
        return file.read()


def _envi(cube, folder, interleave):
    path, axes = folder / "cube.img", {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}[interleave]
    with open(path, "wb") as file:
        for plane in cube.transpose(axes):
            file.write(np.ascontiguousarray(plane))
    bands, lines, samples = cube.shape
    path.with_suffix(".hdr").write_text(
        f"ENVI\nsamples = {samples}\nlines = {lines}\nbands = {bands}\nheader offset = 0\nbyte order = 0\n"
        f"data type = {4 if cube.dtype.kind == 'f' else 2}\ninterleave = {interleave}\n"
        f"map info = {{UTM, 1, 1, {ORIGIN.c}, {ORIGIN.f}, 30, 30, 33, North, WGS-84}}\n"
    )
    return Stored(
        path, cube.shape, cube.dtype, partial(_read_raw, path, cube.dtype, cube.shape, axes), _strip(cube)
    )


def _read_raw(path, dtype, shape, axes, rows, cols):
    """A copy out of a NumPy memory map, as Spectral Python reads. GDAL is slower."""
    mapped = np.memmap(path, dtype, "r", shape=tuple(shape[axis] for axis in axes))
    return np.array(mapped.transpose(np.argsort(axes))[:, rows, cols])


def _hdf5(cube, folder):
    """As NEON delivers: band-last, in small gzip chunks."""
    path = folder / "cube.h5"
    with h5py.File(path, "w") as file:
        data = file.create_dataset(
            "SITE/Reflectance/Reflectance_Data",
            (*cube.shape[1:], len(cube)),
            cube.dtype,
            chunks=(64, 64, min(25, len(cube))),
            compression="gzip",
            compression_opts=1,
            shuffle=True,
        )
        for top in range(0, cube.shape[1], SIDE):
            data[top : top + SIDE] = cube[:, top : top + SIDE].transpose(1, 2, 0)
        data.attrs.update(Scale_Factor=[1.0], Data_Ignore_Value=[-9999.0])
        about = file.create_group("SITE/Reflectance/Metadata")
        about["Spectral_Data/Wavelength"] = np.linspace(400, 2450, len(cube))
        about["Coordinate_System/EPSG Code"] = "32633"
        about["Coordinate_System/Map_Info"] = f"UTM, 1, 1, {ORIGIN.c}, {ORIGIN.f}, 30, 30, 33, North, WGS-84"
    return Stored(path, cube.shape, cube.dtype, partial(_read_hdf5, path))


def _read_hdf5(path, rows, cols):
    with h5py.File(path) as file:
        return file["SITE/Reflectance/Reflectance_Data"][rows, cols].transpose(2, 0, 1)


_DEFLATED = {"tiled": True, "compress": "deflate", "zlevel": 1}
LAYOUTS = {
    "zarr, zstd": _zarr,
    "zarr, lz4": partial(_zarr, compressors=BloscCodec(cname="lz4", shuffle="shuffle")),
    "zarr, sharded": lambda cube, folder: _zarr(
        cube, folder, chunks=(len(cube), 64, 64), shards=(len(cube), SIDE, SIDE)
    ),
    "zarr, band-last": partial(_zarr, band_last=True),
    "zarr, one band a chunk": partial(_zarr, chunks=(1, SIDE, SIDE)),
    "GeoTIFF, striped, by pixel": partial(_geotiff, interleave="pixel"),
    "GeoTIFF, striped, by band": partial(_geotiff, interleave="band"),
    "GeoTIFF, tiled, by pixel": partial(_geotiff, interleave="pixel", tiled=True),
    "GeoTIFF, tiled, by band": partial(_geotiff, interleave="band", tiled=True),
    "GeoTIFF, tiled, by pixel, deflate": partial(_geotiff, interleave="pixel", **_DEFLATED),
    "ENVI, BSQ": partial(_envi, interleave="bsq"),
    "ENVI, BIL": partial(_envi, interleave="bil"),
    "ENVI, BIP": partial(_envi, interleave="bip"),
    "HDF5, gzip": _hdf5,
    "mosaic of GeoTIFFs, deflate": _mosaic,
}


def store(cube, folder, layout="zarr, zstd"):
    place = folder / f"scene-{len(list(folder.iterdir()))}"
    place.mkdir()
    return LAYOUTS[layout](cube, place)
