"""A moto S3 server on loopback. Import the fixtures into a test module, or into conftest.py."""

import os
import socket
import subprocess
import sys
import time
import uuid

import pytest

KEY, SECRET = "AKIATESTINGONLY", "a-secret-for-testing-only"


@pytest.fixture(scope="session")
def s3_environment():
    """The environment variables that lead to a running server, and nowhere else."""
    pytest.importorskip("moto")
    pytest.importorskip("s3fs")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # A process of its own, since GDAL may hold the GIL while it waits for an answer.
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            _wait_for(server, port)
            yield {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "CPL_AWS_AUTODETECT_EC2": "NO",
                # If GDAL were ever left without the endpoint, its requests would still end here.
                "GDAL_HTTP_PROXY": f"127.0.0.1:{port}",
                "NO_PROXY": "127.0.0.1",
                "no_proxy": "127.0.0.1",
            }
        finally:
            server.terminate()


def _wait_for(server, port):
    for _ in range(1200):
        assert server.poll() is None, "moto stopped"
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    pytest.fail("moto did not start")


def _use(environment):
    import s3fs

    os.environ.update(environment)
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def bucket(s3_environment, monkeypatch, request):
    """The `s3://` URL of a new bucket. The workers of `client`, and processes started later, reach it too."""
    import s3fs

    workers = request.getfixturevalue("client") if "client" in request.fixturenames else None
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)
    _use(s3_environment)
    if workers:
        workers.run(_use, s3_environment)
    url = f"s3://test-{uuid.uuid4().hex[:12]}"
    s3fs.S3FileSystem().mkdir(url)
    return url


def upload(path, bucket):
    """Copy a file or folder into a bucket, and give its URL."""
    import s3fs

    url = f"{bucket}/{path.name}"
    files = [file for file in (path, *path.rglob("*")) if file.is_file()]
    s3fs.S3FileSystem().pipe(
        {f"{bucket}/{f.relative_to(path.parent).as_posix()}": f.read_bytes() for f in files}
    )
    return url
