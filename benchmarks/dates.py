"""Compositing and classifying a cloudy series, beside xarray: python -m benchmarks.dates [SIDE]

The series has 24 dates of ten bands, with 40% cloud. Memory is measured on SIDE x SIDE pixels (2048 by
default, and a multiple of 128). Each job is timed on a part of that, which xarray finishes within a minute.
"""

import sys
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from sklearn_raster import FeatureArrayEstimator

import ldtsa_dask as ld
from benchmarks import cubes, harness, peers

DATES = pd.date_range("2024-01-05", periods=24, freq="15D")
BANDS = 10
CLOUD = 0.4
#: The side of a cloud, in pixels.
PATCH = 32


def cloud_block(block_info=None):
    (date, _), (top, bottom), (left, right) = block_info[None]["array-location"]
    patches = np.random.default_rng([date, top, left]).random((bottom - top, right - left))[::PATCH, ::PATCH]
    return (patches < CLOUD).repeat(PATCH, axis=0).repeat(PATCH, axis=1)[None].astype("uint8")


def ground_block(block_info=None):
    _, (top, bottom), (left, right) = block_info[None]["array-location"]
    return cubes.block(top, left, bottom - top, right - left, BANDS)


def store(path, side):
    """A zarr store of `reflectance` (time, band, y, x) and `cloud`, with a date in each chunk."""
    rows = (side // 4,) * 4
    cloud = da.map_blocks(cloud_block, chunks=((1,) * len(DATES), rows, rows), dtype="uint8")
    ground = da.map_blocks(ground_block, chunks=((BANDS,), rows, rows), dtype="int16")
    season = 1 + 0.2 * np.sin(np.arange(len(DATES), dtype="float32") / 4)
    values = da.stack(
        [da.where(cloud[n], 7000 + ground // 8, ground * gain) for n, gain in enumerate(season)]
    )
    variables = {
        "reflectance": (("time", "band", "y", "x"), values.astype("int16")),
        "cloud": (("time", "y", "x"), cloud),
    }
    xr.Dataset(variables, {"time": DATES}).to_zarr(path, consolidated=False)
    return path


def ours(model, source, time, side, output):
    scene = ld.open_scene(source, mask="cloud", time=time, aoi=(0, 0, side, side))
    ld.write(model.apply(scene, ["classes"]), output)


def theirs(estimator, path, time, side, output):
    series = xr.open_zarr(path, consolidated=False).isel(y=slice(side), x=slice(side))
    tile = min(256, side // 2)
    clear = series["reflectance"].where(series["cloud"] == 0).chunk(time=-1, y=tile, x=tile)
    if time == "median":
        features = clear.median("time")
    else:
        steps = clear.resample(time=time).median().chunk(time=-1)
        steps = steps.interpolate_na("time", fill_value="extrapolate")
        features = xr.DataArray(steps.data.reshape(-1, side, side), dims=("band", "y", "x"))
    features = features.assign_coords(band=np.arange(len(features)))
    peers.to_zarr(estimator.predict(features, nodata_output=0), output)


def main(side=2048):
    with harness.scratch() as folder:
        with harness.workers():
            path = store(folder / "series.zarr", side)
        rows, cols, codes = cubes.labelled(side, side)
        labels = np.zeros((side, side), "uint8")
        labels[rows, cols] = codes
        timed = partial(harness.seconds_writing, folder=folder)
        harness.header("time=", "Pixels", "xarray (s)", "ldtsa (s)", "From xarray (s)", "Speed-up", "Worker")
        for time, part in (("median", side // 2), ("1MS", side // 8)):
            # New workers, so that their peak is that of our job alone.
            with harness.workers() as client:
                model = ld.SceneClassifier(context=0).fit(
                    ld.open_scene(path, mask="cloud", time=time), labels
                )
                ours(model, path, time, side, folder / f"whole-{time}.zarr")
                peak = harness.worker_peak(client)
                own = timed(partial(ours, model, path, time, part))
                wrapped = timed(partial(ours, model, xr.open_zarr(path, consolidated=False), time, part))
                # Plain LDA is the cheapest classifier, so the difference is the compositing's.
                estimator = FeatureArrayEstimator(peers.lda()).fit(model.samples_.X, model.samples_.y)
                usual = timed(partial(theirs, estimator, path, time, part), repeats=2)
            harness.row(time, f"{part} x {part}", usual, own, wrapped, f"{usual / own:.1f}x", peak)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
