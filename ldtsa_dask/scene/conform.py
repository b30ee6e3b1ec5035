"""Turn any xarray object that holds a scene into the one form that the rest of the package takes."""

import xarray as xr


def as_scene(scene: xr.DataArray | xr.Dataset) -> xr.DataArray:
    """The scene as (band, y, x), computing nothing. One already in that form keeps its Dask array."""
    if isinstance(scene, xr.Dataset):
        scene = scene.to_dataarray("band")
    if "band" not in scene.dims:
        scene = scene.expand_dims("band")
    return scene if scene.dims == ("band", "y", "x") else scene.transpose("band", "y", "x")
