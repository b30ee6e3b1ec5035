"""Scenes behind 50 ms of latency, against the same on disk: python -m benchmarks.remote

Ten one-band COGs and a zarr store, over HTTP and, with --s3, on moto. Every run starts with empty caches.
"""

import argparse
import os
import time
import uuid
from contextlib import ExitStack

import geopandas as gpd
import numpy as np
import rasterio
import shapely
import xarray as xr
from affine import Affine

import ldtsa_dask as ld
from benchmarks import cubes, harness, latency
from ldtsa_dask.io.storage import blocks

BANDS = 10
BLOCK = 512
LABELS = 150
CRS = "EPSG:32633"
TRANSFORM = Affine(10, 0, 400_000, 0, -10, 5_800_000)
BAND_FILES = [f"B{n}.tif" for n in range(1, BANDS + 1)]
#: Generating every pixel would take longer than the benchmark, so a patch of whole fields is repeated.
PATCH = 20 * cubes.FIELD


def generate(folder, height, width):
    """Write the scene in both forms, and give its labels."""
    patch = cubes.block(0, 0, PATCH, PATCH, BANDS)
    values = np.tile(patch, (1, -(-height // PATCH), -(-width // PATCH)))[:, :height, :width]
    options = {"compress": "deflate", "level": 1, "blocksize": BLOCK, "overviews": "none"}
    for name, plane in zip(BAND_FILES, values, strict=True):
        with rasterio.open(
            folder / name, "w", "COG", width, height, 1, CRS, TRANSFORM, "int16", **options
        ) as file:
            file.write(plane, 1)
    scene = ld.open_scene([folder / name for name in BAND_FILES]).copy(data=values)
    scene.to_zarr(folder / "scene.zarr", zarr_format=2, encoding={"scene": {"chunks": (BANDS, BLOCK, BLOCK)}})
    rng = np.random.default_rng(0)
    rows = rng.integers(height, size=LABELS)
    cols = rng.integers(width, size=LABELS)
    points = shapely.points(*(TRANSFORM @ (cols + 0.5, rows + 0.5)))
    return gpd.GeoDataFrame({"class": cubes.truth(rows % PATCH, cols % PATCH)}, geometry=points, crs=CRS)


def scene_at(root, form):
    return f"{root}/scene.zarr" if form == "zarr" else [f"{root}/{name}" for name in BAND_FILES]


def measure(job, client, server, repeats):
    """The best time of a job, and what its last run asked of the server, in requests and processor time."""
    times = []
    for _ in range(repeats):
        blocks.forget()
        client.run(blocks.forget)
        if server:
            latency.counts(server)
        busy_before = latency.busy_seconds()
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
        busy = latency.busy_seconds() - busy_before
    return min(times), latency.counts(server) | {"busy": busy} if server else None


def peer(model, urls, output):
    """The usual way: rioxarray for each band, and plain LDA through sklearn-raster."""
    import rioxarray
    from sklearn_raster import FeatureArrayEstimator

    from benchmarks import peers

    bands = [
        rioxarray.open_rasterio(url, chunks={"y": 2 * BLOCK, "x": 2 * BLOCK}, lock=False) for url in urls
    ]
    scene = xr.concat(bands, "band").assign_coords(band=np.arange(BANDS)).chunk(band=-1)
    fitted = FeatureArrayEstimator(peers.lda()).fit(model.samples_.X, model.samples_.y)
    peers.to_zarr(fitted.predict(scene, nodata_output=0), output)


def start_s3(stack, folder):
    """Copy the scene to moto, and point this process and its later workers at a late relay to it."""
    import s3fs

    direct = stack.enter_context(latency.moto_server())
    late = stack.enter_context(latency.late_server(direct))
    os.environ.update(
        AWS_ENDPOINT_URL=late,
        AWS_ACCESS_KEY_ID="benchmark",
        AWS_SECRET_ACCESS_KEY="benchmark",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        CPL_AWS_AUTODETECT_EC2="NO",
    )
    fs = s3fs.S3FileSystem(endpoint_url=direct)
    fs.mkdir("scenes")
    for path in folder.rglob("*"):
        if path.is_file():
            fs.pipe_file(f"scenes/{path.relative_to(folder).as_posix()}", path.read_bytes())
    return late


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a scene of a twelfth of the pixels, run once")
    parser.add_argument("--s3", action="store_true", help="also read from and write to moto")
    parser.add_argument("--peer", action="store_true", help="also time rioxarray with sklearn-raster")
    arguments = parser.parse_args()
    shape = (1536, 1536) if arguments.small else (5442, 5579)
    repeats = 1 if arguments.small else 2
    with ExitStack() as stack:
        folder = stack.enter_context(harness.scratch())
        outputs = stack.enter_context(harness.scratch())
        labels = generate(folder, *shape)
        web = stack.enter_context(latency.late_server(folder))
        # Where the scene is, where the map goes, and the server that counts.
        places = {"disk": (folder, outputs, None), "HTTP": (web, outputs, web)}
        if arguments.s3:
            places["S3, written to S3"] = ("s3://scenes", "s3://scenes", start_s3(stack, folder))
        client = stack.enter_context(harness.workers())
        model = ld.SceneClassifier(context=0).fit(ld.open_scene(scene_at(folder, "COGs")), labels)
        harness.classify(model, scene_at(folder, "COGs"), outputs / "compiled.zarr")

        def map_scene(scene, target):
            return lambda: harness.classify(model, scene, f"{target}/{uuid.uuid4().hex}.zarr")

        def fit_scene(scene, target):
            return lambda: ld.SceneClassifier().fit(ld.open_scene(scene), labels)

        served = ("Requests", "MB", "Round trips", "Servers' core-seconds")
        harness.header("Scene", "Job", "From", "Seconds", "Times the disk", *served)
        times = {}
        for form in ("COGs", "zarr"):
            for name, job in (("open, map and write", map_scene), ("open and fit", fit_scene)):
                for place, (root, target, server) in places.items():
                    seconds, asked = measure(job(scene_at(root, form), target), client, server, repeats)
                    times[form, job, place] = seconds
                    ratio = f"{seconds / times[form, job, 'disk']:.2f}x"
                    traffic = [""] * len(served)
                    if asked:
                        traffic = [asked["requests"], asked["bytes"] >> 20, asked["trips"], asked["busy"]]
                    harness.row(form, name, place, seconds, ratio, *traffic)
        stored = sum((folder / name).stat().st_size for name in BAND_FILES)
        print(f"\nThe COGs hold {stored >> 20} MB. A worker's peak: {harness.worker_peak(client)}")
        if arguments.peer:
            seconds, asked = measure(
                lambda: peer(model, scene_at(web, "COGs"), outputs / "peer.zarr"), client, web, 1
            )
            lead = seconds / times["COGs", map_scene, "HTTP"]
            print(f"rioxarray with sklearn-raster over HTTP: {seconds:.1f} s, {lead:.1f}x ours, {asked}")


if __name__ == "__main__":
    main()
