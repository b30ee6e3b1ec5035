"""`ldtsa classify` on each kind of cluster that can run on one machine."""

import signal
import subprocess

import numpy as np
import pytest
import rasterio

from ldtsa_dask.app.cluster import connect
from ldtsa_dask.io.outputs import store
from ldtsa_dask.io.scenes import open_layer
from tests.app.cluster import servers
from tests.app.cluster.servers import LDTSA, PASSWORD, eventually, slurm_config, write_config
from tests.s3 import SECRET, bucket, s3_environment, upload  # noqa: F401
from tests.scenes import fields, scattered

pytestmark = pytest.mark.slow


def classify(*arguments):
    done = subprocess.run([*LDTSA, "classify", *map(str, arguments)], capture_output=True, text=True)
    said = done.stdout + done.stderr
    assert done.returncode == 0, said
    assert not any(word in said for word in ("Traceback", "distributed", "Warning", PASSWORD, SECRET)), said
    return said


def layer(folder, name="classes"):
    return open_layer(f"{folder}/result.zarr", variable=name).values


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """A folder of four tiles, labels for them, and the true classes."""
    folder = tmp_path_factory.mktemp("generated")
    scene, truth = fields(120, 140)
    (folder / "tiles").mkdir()
    for row, col in np.ndindex(2, 2):
        tile = scene[:, 60 * row : 60 * (row + 1), 70 * col : 70 * (col + 1)]
        tile.rio.to_raster(folder / f"tiles/{row}-{col}.tif")
    scattered(truth).rio.to_raster(folder / "labels.tif")
    return folder / "tiles", folder / "labels.tif", truth.values


def check_on(spec, generated, out):
    tiles, labels, truth = generated
    classify(tiles, "--labels", labels, "--context", 1, "--chunks", 64, "-o", out, "--cluster", spec)
    with rasterio.open(out / "classes.tif") as written:
        assert (written.read(1) == truth).mean() > 0.97
    assert (out / "report.html").exists()


def test_on_a_scheduler_with_tls_which_is_left_running(generated, tmp_path):
    options = {"scheduler_file": "scheduler.json", "tls": servers.certificate(tmp_path)}
    with servers.scheduler(tmp_path, *servers.TLS), servers.worker(tmp_path, *servers.TLS):
        spec = write_config(tmp_path, kind="scheduler", options=options)
        check_on(spec, generated, tmp_path / "out")
        with connect(spec) as client:
            assert client.scheduler.address.startswith("tls://")
            assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 0


def test_on_a_gateway(gateway, generated, tmp_path):
    options = {"address": gateway, "password": PASSWORD, "cluster_options": {"worker_memory": 2}}
    check_on(write_config(tmp_path, kind="gateway", workers=1, options=options), generated, tmp_path / "out")
    assert not any(
        PASSWORD.encode() in file.read_bytes() for file in (tmp_path / "out").glob("*.*") if file.is_file()
    )


def check_resumes(job, spec, out, reference, number):
    """Stop the job on Slurm once some tiles are written, repeat it, and compare with a whole local run."""
    classify(*job, "-o", reference)
    job = [*job, "-o", out, "--cluster", spec]
    with subprocess.Popen(
        [*LDTSA, "classify", *map(str, job)],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=servers.interruptible,
    ) as run:
        try:
            eventually(lambda: run.poll() is not None or (store.progress(f"{out}/result.zarr") or [0])[0])
            assert run.poll() is None, run.stderr.read()
        finally:
            run.send_signal(number)
        assert "Traceback" not in run.communicate()[1]
    eventually(lambda: not servers.queued())
    done, total = store.progress(f"{out}/result.zarr")
    assert 0 < done < total

    assert "Resuming" in classify(*job)
    assert not servers.queued()
    np.testing.assert_array_equal(layer(out), layer(reference))
    np.testing.assert_allclose(layer(out, "confidence"), layer(reference, "confidence"), atol=1e-4)
    np.testing.assert_array_equal(open_layer(f"{out}/classes.tif").values, layer(reference))


def test_tiles_from_s3_through_slurm_resume_after_ctrl_c(slurm, bucket, generated, tmp_path):  # noqa: F811
    tiles, labels, truth = generated
    job = [upload(tiles, bucket), "--labels", upload(labels, bucket), "--context", 1, "--chunks", 28]
    spec = slurm_config(tmp_path, {"cores": 2, "memory": "4GiB"}, workers=2)
    check_resumes(job, spec, f"{bucket}/out", tmp_path / "reference", signal.SIGINT)
    assert (layer(f"{bucket}/out") == truth).mean() > 0.97


def test_potsdam_from_s3_through_slurm_resumes_after_a_kill(data, slurm, bucket, tmp_path):  # noqa: F811
    potsdam = data / "scenes/potsdam_enmap"
    assert len(list(potsdam.glob("images/*.tif"))) == 18
    labels = upload(potsdam / "landcover_potsdam_point.gpkg", bucket)
    job = [upload(potsdam / "images", bucket), "--labels", labels, "--column", "level_1", "--chunks", 32]
    check_resumes(
        job, slurm_config(tmp_path, workers=1), f"{bucket}/out", tmp_path / "reference", signal.SIGKILL
    )
    with_data = 0
    for path in potsdam.glob("images/*.tif"):
        with rasterio.open(path) as tile:
            # Three pixels are 0 in every band, which is a fill.
            with_data += np.count_nonzero(tile.read(masked=True).filled(0).any(axis=0))
    assert np.count_nonzero(layer(f"{bucket}/out")) == with_data
