"""Writing to a bucket, and making GeoTIFFs: python -m benchmarks.writing [--small]

The bucket is moto on loopback, answering each request 50 ms late. It shares the cores with the workers.
"""

import argparse
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial

import numpy as np
import s3fs
from affine import Affine

import ldtsa_dask as ld
from benchmarks import cubes, harness
from benchmarks.layouts import CRS, ORIGIN
from ldtsa_dask.scene.arrays import on_grid, scene_array
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.grid import Grid

BANDS = 10
SERVER = """
import sys, time
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple

app = DomainDispatcherApplication(create_backend_app)

def late(environment, respond):
    kind = "COPY" if "HTTP_X_AMZ_COPY_SOURCE" in environment else environment["REQUEST_METHOD"]
    with open(sys.argv[2], "a") as log:
        log.write(kind + "\\n")
    time.sleep(0.05)
    return app(environment, respond)

run_simple("127.0.0.1", int(sys.argv[1]), late, threaded=True)
"""


@contextmanager
def late_bucket(log):
    """The URL of a bucket, for this process and those that it starts. Requests are noted in `log`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
        AWS_ACCESS_KEY_ID="benchmark",
        AWS_SECRET_ACCESS_KEY="benchmark",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        CPL_AWS_AUTODETECT_EC2="NO",
        NO_PROXY="127.0.0.1",
    )
    command = [sys.executable, "-c", SERVER, str(port), log]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_listening(port):
                assert server.poll() is None, "moto stopped"
                time.sleep(0.1)
            s3fs.S3FileSystem().mkdir("benchmark")
            yield "s3://benchmark"
        finally:
            server.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def stored_scene(folder, side):
    """A ten-band store in chunks of 512 pixels, and a model of it."""
    grid = Grid(side, side, ORIGIN, CRS)
    repeats = side // 512
    cube = np.tile(cubes.block(0, 0, 512, 512, BANDS), (1, repeats, repeats))
    scene = scene_array(cube, grid, Bands.of(BANDS, scale=1e-4, nodata=-9999))
    ld.write(scene.chunk(y=512, x=512), folder / "scene.zarr")
    labels = np.zeros(grid.shape, "uint8")
    rows, cols, codes = cubes.labelled(512, 512)
    labels[rows, cols] = codes
    scene = ld.open_scene(folder / "scene.zarr")
    return scene, ld.SceneClassifier(context=0).fit(scene, on_grid(labels, grid))


def in_a_bucket(results, folder, bucket, log):
    harness.header("Output", "On disk, s", "In the bucket, s", "Ratio", "Requests", "Of those, copies")
    cases = [
        ("A new store", results, "new-{n}.zarr"),
        ("A store, overwritten", results, "new-0.zarr"),
        ("A GeoTIFF of classes", results.classes, "classes-{n}.tif"),
    ]
    for title, data, name in cases:
        seconds = {}
        for place in (folder, bucket):
            times = []
            for n in range(2):
                log.write_text("")
                write = partial(ld.write, data, f"{place}/{name.format(n=n)}", overwrite=True)
                times.append(harness.seconds(write, repeats=1))
            seconds[place] = min(times)
        requests = Counter(log.read_text().split())
        ratio = seconds[bucket] / seconds[folder]
        harness.row(title, seconds[folder], seconds[bucket], ratio, requests.total(), requests["COPY"])


def geotiffs(folder):
    harness.header("GeoTIFF of stored results", "Ours, s", "rioxarray with GDAL's COG driver, s", "Speed-up")
    options = {"driver": "COG", "compress": "deflate", "level": 1, "num_threads": "all_cpus"}
    for name, resampling in {"classes": "nearest", "confidence": "average"}.items():
        layer = ld.open_scene(folder / "new-0.zarr", variable=name)
        ours = harness.seconds_writing(partial(ld.write, layer), folder, ".tif")
        peer = partial(layer.rio.to_raster, overview_resampling=resampling, **options)
        theirs = harness.seconds_writing(peer, folder, ".tif")
        harness.row(name, ours, theirs, theirs / ours)


def sparse(folder, sides):
    harness.header("Side of a mosaic of two tiles", "Seconds to its GeoTIFF")
    values = cubes.truth(*np.indices((1024, 1024)))
    for side in sides:
        for corner in (0, side - 1024):
            grid = Grid(1024, 1024, ORIGIN @ Affine.translation(corner, corner), CRS)
            ld.write(on_grid(values, grid, attrs={"nodata": 0}), folder / f"mosaic-{side}/{corner}.tif")
        mosaic = ld.open_scene(folder / f"mosaic-{side}")
        harness.row(f"{side:,}", harness.seconds_writing(partial(ld.write, mosaic), folder, ".tif"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    small = parser.parse_args().small
    with harness.scratch() as folder, late_bucket(folder / "requests.log") as bucket, harness.workers():
        scene, model = stored_scene(folder, 512 if small else 5632)
        in_a_bucket(model.apply(scene, ["classes", "confidence"]), folder, bucket, folder / "requests.log")
        geotiffs(folder)
        sparse(folder, [4000] if small else [2048, 20_000, 200_000])


if __name__ == "__main__":
    main()
