"""The whole `ldtsa classify` beside the script that users write today: python -m benchmarks.command [--small]

Both run as new processes, from their start to their last file, on one zstd zarr cube with 30 labelled points
a class. The ten-band row needs LDTSA_TEST_DATA.
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import zarr

import ldtsa_dask as ld
from benchmarks import cubes, harness, layouts
from ldtsa_dask.app.demo import indian_pines
from ldtsa_dask.io.scenes import open_layer
from ldtsa_dask.scene.grid import Grid

PER_CLASS = 30
SCRIPT = Path(__file__).with_name("usual_script.py")


def small_hyperspectral(small):
    """A (band, y, x) cube, and its true classes from 1 with 0 for unknown."""
    inputs = indian_pines()
    return inputs["scene"].values, inputs["labels"].values + inputs["test"].values


def large_hyperspectral(small):
    shape = (256, 256) if small else layouts.SHAPE
    return layouts.generate(*shape, 200), cubes.truth(*np.indices(shape))


def ten_bands(small):
    """Sentinel-2 repeated 6 x 7 times, with the classes of its polygons in every copy."""
    folder = Path(os.environ["LDTSA_TEST_DATA"], "scenes/sentinel2_polygons")
    scene = ld.open_scene(str(folder / "B*.tif"))
    samples = ld.sample(scene, folder / "train_polys.shp", max_per_class=None)
    truth = np.zeros(scene.shape[1:], np.uint8)
    truth[samples.rows, samples.cols] = samples.y
    copies = (1, 1) if small else (6, 7)
    # The 20 m bands reach past the 10 m ones, and the script does not know of nodata.
    shared = (slice(0, 907), slice(1, 798))
    return np.tile(scene.values[(slice(None), *shared)], copies), np.tile(truth[shared], copies)


#: Each scene with the speed-up that is aimed at.
SCENES = {
    "Indian Pines": (small_hyperspectral, 1),
    "2 GB, 200 bands": (large_hyperspectral, 4),
    "0.6 GB, 10 bands": (ten_bands, 5),
}


def write_points(truth, path):
    """Random points of each class, at most half of its pixels."""
    rng = np.random.default_rng(0)
    chosen = []
    for code in np.unique(truth[truth > 0]):
        pixels = np.flatnonzero(truth == code)
        chosen.extend(rng.choice(pixels, min(PER_CLASS, len(pixels) // 2), replace=False))
    rows, cols = np.unravel_index(chosen, truth.shape)
    x, y = Grid(*truth.shape, layouts.ORIGIN).to_map(rows + 0.5, cols + 0.5)
    frame = gpd.GeoDataFrame({"class": truth[rows, cols]}, geometry=gpd.points_from_xy(x, y), crs=layouts.CRS)
    frame.to_file(path)


def ours(cube, points, output):
    harness.command("classify", cube, "--labels", points, "-o", output)


def usual(cube, points, output):
    subprocess.run([sys.executable, "-W", "ignore", "-P", SCRIPT, cube, points, output], check=True)


def share_right(classes, truth):
    return f"{(classes == truth)[truth > 0].mean():.1%}"


def compare(name, small):
    make, aim = SCENES[name]
    with harness.scratch() as folder:
        cube, truth = make(small)
        path = layouts.store(cube, folder).path
        del cube
        points = folder / "points.gpkg"
        write_points(truth, points)

        # These first runs compile our kernels and fill the page cache for both.
        ours(path, points, folder / "ours")
        right_ours = share_right(open_layer(folder / "ours/classes.tif").values, truth)
        our_time = harness.seconds_writing(partial(ours, path, points), folder, "", repeats=1 if small else 2)
        their_time = harness.seconds(partial(usual, path, points, folder / "usual.zarr"), repeats=1)
        right_usual = share_right(zarr.open_array(folder / "usual.zarr/classes")[0], truth)
        if their_time < 10 and not small:  # short enough to give it its best of two as well
            their_time = min(
                their_time, harness.seconds_writing(partial(usual, path, points), folder, repeats=1)
            )
    speed_up = f"{their_time / our_time:.1f}x"
    harness.row(name, our_time, their_time, speed_up, f"{aim}x", right_ours, right_usual)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="small scenes, to check that it runs")
    parser.add_argument("--only", choices=SCENES, help="one row")
    given = parser.parse_args()
    harness.header("Scene", "`ldtsa classify`, s", "The script, s", "Speed-up", "Aim", "Right, ours", "Its")
    for name in [given.only] if given.only else SCENES:
        if SCENES[name][0] is ten_bands and not os.environ.get("LDTSA_TEST_DATA"):
            print(f"Skipped {name}: LDTSA_TEST_DATA does not name the folder that holds scenes/.")
            continue
        compare(name, given.small)


if __name__ == "__main__":
    main()
