"""What the speed benchmarks share: one cluster, a scratch folder, a clock and a table."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

from distributed import Client, LocalCluster

import ldtsa_dask as ld

#: Starting a Dask cluster changes this process's environment, malloc's settings included.
_ENVIRONMENT = dict(os.environ)


@contextmanager
def workers(count=2, **options):
    """Dask's stock local cluster with one thread a worker. Ours and the peers' jobs all run on it."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, **local, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@contextmanager
def scratch():
    """A folder under TMPDIR, which needs about 15 GB."""
    with tempfile.TemporaryDirectory(prefix="ldtsa-bench-") as folder:
        yield Path(folder)


def seconds(job, repeats=3):
    """The best wall time, so that neither side pays for compiling, importing or a cold page cache."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def seconds_writing(job, folder, suffix=".zarr", repeats=3):
    """`seconds` of `job(path)`, each time to a new path."""
    outputs = folder / "outputs"
    outputs.mkdir()
    try:
        return seconds(lambda: job(outputs / f"{uuid.uuid4().hex}{suffix}"), repeats)
    finally:
        shutil.rmtree(outputs)


def classify(model, path, output):
    """The timed job: open, read, classify and write."""
    ld.write(model.apply(ld.open_scene(path), ["classes", "confidence"]), output)


def command(*words):
    """Run `ldtsa`, from starting Python to closing its cluster."""
    program = shutil.which("ldtsa", path=os.path.dirname(sys.executable))
    subprocess.run([program, *map(str, words)], check=True, stdout=subprocess.DEVNULL, env=_ENVIRONMENT)


def peak_bytes():
    """This process's highest resident memory, mapped files included (Linux)."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["VmHWM"].split()[0]) * 1024


def worker_peak(client):
    return f"{max(client.run(peak_bytes).values()) / 1e9:.2f} GB"


def header(*columns):
    print()
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )
