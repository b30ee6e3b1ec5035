"""Scenes on a web server: how few requests they take, and servers that are busy or want a login."""

# ruff: noqa: F811  (imported fixtures are named again as arguments)

import os
import pickle
import shutil
import socket
import ssl
import subprocess
import sys
import traceback
import zipfile

import numpy as np
import pytest
import xarray as xr
import zarr

from ldtsa_dask.errors import LdtsaError, ReadError
from ldtsa_dask.io import storage
from ldtsa_dask.io.readers.detect import open_dates, open_source
from ldtsa_dask.io.scenes import open_scene
from ldtsa_dask.io.storage import blocks, http
from ldtsa_dask.scene.concurrency import map_reads
from ldtsa_dask.scene.grid import Window
from tests.files import WRITERS, cube, envi, geotiff, neon
from tests.web import basic, serving, waits, web  # noqa: F401

VALUES = cube(2, 512, 512)
COG = {"driver": "COG", "blocksize": 128, "compress": "deflate"}


def whole(source):
    return source.read(source.grid.window)


@pytest.fixture
def cog(web):
    geotiff(web.folder / "a.tif", VALUES, **COG)
    return f"{web.url}/a.tif"


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("name", WRITERS)
def test_every_reader(web, name, ranges):
    WRITERS[name](web.folder / name)
    web.ranges = ranges
    url = f"{web.url}/{name}" + ("/a" if name == "v3.zarr" else "")
    if name == "v3.zarr":
        with pytest.raises(LdtsaError, match="consolidate"):
            open_source(f"{web.url}/{name}")
        zarr.consolidate_metadata(web.folder / name)
    scene = open_scene(url, chunks=(16, 12))
    xr.testing.assert_identical(scene.compute(), open_scene(web.folder / name).compute())


def test_a_cog_takes_one_round_trip_to_open_and_one_to_read(web, cog):
    with web.expecting(5):  # its header, and four sidecars that it may have
        source = open_source(cog)
    blocks.forget()
    on_a_worker = pickle.loads(pickle.dumps(source))
    with web.expecting(3):  # three rows of two neighbouring blocks
        np.testing.assert_array_equal(on_a_worker.read(Window(100, 0, 300, 200)), VALUES[:, 100:300, :200])


def test_band_files_are_opened_and_read_side_by_side(web):
    for n in range(6):
        geotiff(web.folder / f"B{n}.tif", VALUES[:1] + n, **COG)
    with web.expecting(6 * 5):
        scene = open_scene([f"{web.url}/B{n}.tif" for n in range(6)])
    with web.expecting(6):
        np.testing.assert_array_equal(scene, [VALUES[0] + n for n in range(6)])


def test_no_block_is_fetched_twice(web, cog):
    source = open_source(cog)
    web.reset()
    windows = [Window(n, n, n + 9, n + 9) for n in range(0, 500, 7)] + [source.grid.window] * 3
    for window, values in zip(windows, map_reads(source.read, windows, remote=True), strict=True):
        np.testing.assert_array_equal(values, VALUES[(..., *window.slices)])
    assert web.sent <= (web.folder / "a.tif").stat().st_size


def test_the_cache_is_bounded(web, cog, monkeypatch):
    monkeypatch.setattr(blocks, "_cache", type(blocks._cache)(100_000, len))
    np.testing.assert_array_equal(whole(open_source(cog)), VALUES)
    assert 0 < sum(map(len, blocks._cache.values())) <= 100_000


@pytest.mark.parametrize(("shards", "opening", "reading"), [(None, 10, [16]), ((2, 256, 256), 8, [2, 2])])
def test_a_store_takes_few_round_trips(web, shards, opening, reading):
    coords = {"band": [1, 2], "y": -np.arange(512.0), "x": np.arange(512.0)}
    array = xr.DataArray(VALUES, coords, name="scene")
    array.to_zarr(web.folder / "a.zarr", encoding={"scene": {"chunks": (1, 128, 128), "shards": shards}})
    with web.expecting(5, opening):  # its metadata, then its coordinates and what tells its version
        source = open_source(f"{web.url}/a.zarr")
    with web.expecting(*reading):
        for _ in range(2):
            np.testing.assert_array_equal(source.read(Window(0, 0, 256, 512)), VALUES[:, :256])


def test_envi_fetches_a_window_at_once(web):
    envi(web.folder / "a.img", VALUES)
    source = open_source(f"{web.url}/a.img")
    with web.expecting(2):  # one range of each band
        np.testing.assert_array_equal(source.read(Window(128, 0, 320, 512)), VALUES[:, 128:320])


def test_one_date_of_a_plain_series_costs_its_own_rows(web):
    series = np.stack([VALUES, VALUES + 1, VALUES + 2])
    xr.DataArray(series, dims=("time", "band", "y", "x"), name="a").to_netcdf(
        web.folder / "a.nc", engine="h5netcdf"
    )
    date = open_dates(f"{web.url}/a.nc")[1]
    with web.expecting(2):
        values = date.read(Window(100, 0, 120, 512))
    np.testing.assert_array_equal(values, series[1, :, 100:120])
    assert web.sent == values.nbytes


def test_hdf5_fetches_a_window_at_once(web):
    values = cube(8, 512, 512)
    neon(web.folder / "a.h5", values, chunks=(64, 64, 8), compression="gzip")
    source = open_source(f"{web.url}/a.h5")
    with web.expecting(3):  # three rows of two neighbouring chunks
        np.testing.assert_array_equal(source.read(Window(128, 0, 320, 128)), values[:, 128:320, :128])


def test_a_header_at_the_end_and_sidecars(web):
    import rasterio

    path = geotiff(web.folder / "a b.tif", VALUES, tiled=True, compress="lzw")
    with rasterio.open(path, "r+") as file:
        file.update_tags(1, note="x" * 100_000, wavelength=500)
        file.update_tags(2, wavelength=600)
    (web.folder / "a b.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><Scale>0.5</Scale></PAMRasterBand></PAMDataset>'
    )
    (web.folder / "a b.hdr").write_text("ENVI\nfile type = TIFF\nbbl = {1, 0}\n")
    scene = open_scene(f"{web.url}/a b.tif")
    xr.testing.assert_identical(scene.compute(), open_scene(path).compute())
    assert scene["band_scale"].values.tolist() == [0.5, 1] and scene["good_band"].values.tolist() == [1, 0]


@pytest.mark.parametrize("compress", ["deflate", "none"])
def test_a_file_replaced_after_it_was_opened(web, compress):
    geotiff(web.folder / "a.tif", VALUES, tiled=True, compress=compress)
    source = open_source(f"{web.url}/a.tif")
    geotiff(web.folder / "a.tif", VALUES[::-1], tiled=True, compress=compress)
    with pytest.raises(ReadError, match=r"a\.tif: it was replaced"):
        whole(source)
    np.testing.assert_array_equal(whole(open_source(f"{web.url}/a.tif")), VALUES[::-1])


def test_a_store_rewritten_between_two_openings(web):
    for n in range(2):
        xr.DataArray(VALUES + n, dims=("band", "y", "x"), name="a").to_zarr(web.folder / "a.zarr", mode="w")
        np.testing.assert_array_equal(whole(open_source(f"{web.url}/a.zarr")), VALUES + n)


@pytest.mark.parametrize("name", ["a.tif", "v2.zarr", "neon.h5", "bil.img"])
@pytest.mark.parametrize("failure", [(503, {}), (500, {}), (429, {"Retry-After": 2}), "drop"], ids=str)
def test_passing_failures(web, waits, name, failure):
    WRITERS[name](web.folder / name)
    web.fail(*[failure] * 5)
    source = open_source(f"{web.url}/{name}")
    blocks.forget()
    web.fail(*[failure] * 5)
    np.testing.assert_array_equal(whole(source), cube())
    assert len(waits) >= 5 and min(waits) >= (2 if failure[0] == 429 else 0.25)


@pytest.mark.parametrize("opened", [False, True])
def test_a_busy_server_gets_a_minute_and_is_named(web, cog, waits, opened):
    source = open_source(cog) if opened else None
    web.intercept = lambda handler: (503, {}) if handler.path == "/a.tif" else None
    with pytest.raises(
        ReadError, match=r"a\.tif: 127.0.0.1 answered 503 Service Unavailable \(tried \d+ times"
    ):
        source.read(Window(0, 0, 1, 1)) if opened else open_source(cog)
    assert 60 <= sum(waits) < 90


def test_a_failing_sidecar_is_not_taken_for_absent(web, cog, waits):
    web.intercept = lambda handler: (503, {}) if handler.path.endswith(".aux.xml") else None
    with pytest.raises(ReadError, match=r"aux\.xml.*503"):
        open_source(cog)


def test_lasting_failures_end_quickly(web, cog, waits):
    with pytest.raises(FileNotFoundError, match=r"No such file: http.*/b\.tif"):
        open_source(f"{web.url}/b.tif")
    web.intercept = lambda handler: (403, {})
    with pytest.raises(ReadError, match="403 Forbidden"):
        open_source(cog)
    assert not waits
    web.fail()
    path = web.folder / "a.tif"
    path.write_bytes(path.read_bytes()[:-2000] + bytes(2000))
    with pytest.raises(ReadError, match=r"a\.tif: the block at byte \d+ is corrupt"):
        whole(open_source(cog))
    assert sum(waits) < 1


def test_a_server_is_waited_for_only_once_it_has_answered(web, cog, waits):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/a.tif"
        with pytest.raises(ReadError, match="Cannot connect"):
            open_source(url)
        assert max(waits) <= 0.5
        with pytest.raises(ReadError, match="Cannot connect.*tried"):
            storage.request_spans(storage.Pinned(url), [(0, 9)])[0].result()


@pytest.mark.slow
def test_formats_that_gdal_fetches(web):
    for name in ("busy.jp2", "gone.jp2"):
        geotiff(web.folder / name, cube(), driver="JP2OpenJPEG", reversible=True, quality=100)
    answers = [None, (503, {}), (429, {})]

    def intercept(handler):
        if handler.path == "/busy.jp2" and answers:
            return answers.pop(0)
        asked = sum(request.path == "/gone.jp2" for request in web.requests)
        return (403, {}) if handler.path == "/gone.jp2" and asked > 2 else None

    web.intercept = intercept
    # In a process of its own, since GDAL may hold the GIL while it waits for this server.
    script = (
        "import sys; from ldtsa_dask.io.readers.detect import open_source\n"
        "for url in sys.argv[1:]: source = open_source(url); print(source.read(source.grid.window).sum())"
    )
    urls = [f"{web.url}/busy.jp2", f"{web.url}/gone.jp2"]
    done = subprocess.run([sys.executable, "-c", script, *urls], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == [str(cube().sum())] and not answers
    assert "gone.jp2: 127.0.0.1 answered 403 Forbidden" in done.stderr


@pytest.fixture
def earthdata(web):
    """Data on one host that sends strangers to a login on another, which sends them back for a cookie."""
    with serving(web.folder, "localhost") as login:

        def at_data(handler):
            path, _, query = handler.path.partition("?")
            if query == "code=1":
                return 302, {"Set-Cookie": f"session{web.server_port}=ok; Path=/", "Location": path}
            if f"session{web.server_port}=ok" not in handler.headers.get("Cookie", ""):
                return 302, {"Location": login.url + path}
            return None

        def at_login(handler):
            if handler.headers["Authorization"] != basic("me", "right"):
                return 401, {}
            return 302, {"Location": f"{web.url}{handler.path}?code=1"}

        web.intercept = at_data
        login.intercept = at_login
        yield web


@pytest.mark.parametrize("name", ["a.tif", "a.jp2", "v2.zarr", "neon.h5", "bsq.hdr", "a.zip"])
def test_a_login_goes_to_its_own_host_alone(earthdata, name):
    url = f"{earthdata.url}/{name}"
    if name == "a.jp2":
        geotiff(earthdata.folder / name, cube(), driver="JP2OpenJPEG", reversible=True, quality=100)
    elif name == "a.zip":
        with zipfile.ZipFile(earthdata.folder / name, "w") as archive:
            archive.write(geotiff(earthdata.folder / "a.tif", cube()), "in/a.tif")
        url = f"zip://in/a.tif::{url}"
    else:
        WRITERS[name](earthdata.folder / name)
    (earthdata.folder / "netrc").write_text(
        "machine localhost login me password right\ndefault login me password private\n"
    )
    source = open_source(url)
    np.testing.assert_array_equal(whole(source), cube())
    assert not any("Authorization" in request.headers for request in earthdata.requests)
    assert b"right" not in pickle.dumps(source)


def test_a_login_does_not_follow_a_redirect(web, cog):
    (web.folder / "netrc").write_text("machine localhost login me password right\n")
    with serving(web.folder, "localhost") as front:
        front.intercept = lambda handler: (307, {"Location": f"{web.url}{handler.path}?Signature=a%2Fb%7E"})
        np.testing.assert_array_equal(whole(open_source(f"{front.url}/a.tif")), VALUES)
    assert all(request.headers["Authorization"] == basic("me", "right") for request in front.requests)
    assert all("Authorization" not in r.headers and r.path.endswith("a%2Fb%7E") for r in web.requests)


@pytest.mark.parametrize(
    ("netrc", "cause"),
    [
        ("", "localhost answered 401 Unauthorized. Add a login for machine localhost"),
        ("machine localhost login me password hunter2", "refused the login"),
        ("machine localhost login me hunter2", "netrc cannot be parsed"),
    ],
)
def test_a_missing_or_wrong_login_is_named(earthdata, cog, netrc, cause):
    (earthdata.folder / "netrc").write_text(netrc)
    with pytest.raises((ReadError, LdtsaError), match=cause) as caught:
        open_source(cog)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_login_page_is_named(web):
    (web.folder / "a.tif").write_text("<!DOCTYPE html><html>Sign in</html>")
    with pytest.raises(LdtsaError, match="web page.*netrc"):
        open_source(f"{web.url}/a.tif")


def test_a_broken_netrc_does_not_stop_public_files(web, cog):
    (web.folder / "netrc").write_text("nonsense")
    np.testing.assert_array_equal(whole(open_source(cog)), VALUES)


def test_a_proxy(web, monkeypatch):
    geotiff(web.folder / "a.tif", VALUES, **COG)
    with serving(web.folder) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        http._proxy.cache_clear()
        try:
            np.testing.assert_array_equal(whole(open_source(f"{web.url}/a.tif")), VALUES)
        finally:
            http._proxy.cache_clear()
    assert proxy.requests and not web.requests


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_needs_no_extra_and_checks_the_certificate(web, waits):
    geotiff(web.folder / "a.tif", VALUES, **COG)
    certificate = web.folder / "certificate.pem"
    key = web.folder / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['requests', 's3fs', 'botocore', 'boto3', 'h5netcdf']))\n"
        "from ldtsa_dask.io.readers.detect import open_source\n"
        "source = open_source(sys.argv[1]); print(source.read(source.grid.window).sum())"
    )
    with serving(web.folder, tls=tls) as server:
        url = f"{server.url}/a.tif"
        with pytest.raises(ReadError, match="certificate"):
            open_source(url)
        assert max(waits) <= 0.5
        environment = os.environ | {"CURL_CA_BUNDLE": str(certificate)}
        done = subprocess.run(
            [sys.executable, "-c", script, url], capture_output=True, text=True, env=environment
        )
    assert done.stdout.split() == [str(VALUES.sum())], done.stderr


@pytest.mark.slow
def test_collecting_hdf5_garbage_on_the_event_loop_does_not_hang_a_read(web):
    neon(web.folder / "a.h5", cube(), chunks=True)
    # In a process of its own, which can be ended if it hangs.
    script = """
import gc, sys, h5py
from ldtsa_dask.io.readers.detect import open_source
from ldtsa_dask.io.storage import blocks, remote

source = open_source(sys.argv[1])
blocks.forget()
spare = [h5py.h5p.create(h5py.h5p.FILE_ACCESS) for _ in range(50)]
get = remote._get

def get_after_making_garbage(*arguments):
    cycle = [spare.pop()]
    cycle.append(cycle)
    del cycle
    enough_to_start_a_collection = [[] for _ in range(100_000)]
    return get(*arguments)

remote._get = get_after_making_garbage
print(source.read(source.grid.window).sum(), len(spare) < 50, gc.isenabled())
"""
    command = [sys.executable, "-c", script, f"{web.url}/a.h5"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == [str(cube().sum()), "True", "True"], done.stderr
