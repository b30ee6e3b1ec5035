"""One run owns an output."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from ldtsa_dask.io.outputs import claims, files
from ldtsa_dask.io.outputs.claims import claim
from ldtsa_dask.io.outputs.targets import write_text
from tests.s3 import bucket, s3_environment  # noqa: F401

OWNER = """
import sys
from ldtsa_dask.io.outputs.claims import claim
with claim(sys.argv[1]) as held, held.scratch() as scratch, held.local_scratch() as local:
    from ldtsa_dask.io.outputs import files
    files.put(scratch + "/part", b"x")
    print(local, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(params=["disk", pytest.param("bucket", marks=pytest.mark.slow)])
def place(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue("bucket")


@pytest.fixture
def elsewhere(monkeypatch):
    """Makes every owner look like one on another machine, with a quick heartbeat."""
    monkeypatch.setattr(claims.Owner, "nearby", False)
    monkeypatch.setattr(claims, "HEARTBEAT", 0.05)


def as_another_run(func, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(func, *args).result()


def test_a_second_run_is_refused_until_the_first_ends(place):
    with claim(f"{place}/a.json"):
        with pytest.raises(FileExistsError, match="Another run is writing .*a.json"):
            as_another_run(write_text, f"{place}/a.json", "second")
        as_another_run(write_text, f"{place}/b.json", "neighbour")
        write_text(f"{place}/a.json", "first")
    assert files.read(f"{place}/a.json") == b"first"
    as_another_run(write_text, f"{place}/a.json", "later")
    assert sorted(files.tree(place)) == ["a.json", "b.json"]


def test_a_link_leads_to_the_same_claim(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with claim(tmp_path / "real/a.json"), pytest.raises(FileExistsError):
        as_another_run(write_text, str(tmp_path / "link/a.json"), "")


def test_of_runs_that_start_together_exactly_one_goes_on(tmp_path):
    start = threading.Barrier(6)
    decided = threading.Barrier(6)

    def run(_):
        start.wait()
        try:
            with claim(tmp_path / "map.tif"):
                decided.wait()
        except FileExistsError:
            decided.wait()
            return "refused"
        return "owner"

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, range(6))).count("owner") == 1


@pytest.mark.slow
def test_a_killed_owner_blocks_nobody_and_its_scratch_is_cleared(place):
    command = [sys.executable, "-c", OWNER, f"{place}/map.tif"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        scratch = Path(owner.stdout.readline().strip())
        with pytest.raises(FileExistsError, match=f"process {owner.pid} on this machine"):
            write_text(f"{place}/map.tif", "")
        owner.kill()
    assert scratch.is_dir()
    write_text(f"{place}/map.tif", "")
    assert files.entries(place) == {"map.tif"}
    assert not scratch.exists()


def test_an_owner_elsewhere_is_known_by_its_heartbeat(place, elsewhere):
    with claim(f"{place}/a.json"), pytest.raises(FileExistsError, match="another machine"):
        as_another_run(write_text, f"{place}/a.json", "")


def test_a_silent_owner_elsewhere_is_replaced_and_can_put_nothing_in_place(place, elsewhere, monkeypatch):
    monkeypatch.setattr(claims, "SILENCE", 0.1)
    monkeypatch.setattr(claims, "HEARTBEAT", 1000)
    with claim(f"{place}/a.json"):
        as_another_run(write_text, f"{place}/a.json", "successor")
        with pytest.raises(FileExistsError, match="took over"):
            write_text(f"{place}/a.json", "too late")
    assert files.read(f"{place}/a.json") == b"successor"


def test_a_reused_process_number_is_no_owner():
    def parent_since(nanoseconds):
        return claims.Owner(nanoseconds, claims._machine(), os.getppid(), ("0",))

    assert parent_since(0).has_ended()
    assert not parent_since(time.time_ns()).has_ended()


def test_a_failed_run_leaves_no_folders(tmp_path):
    with pytest.raises(KeyError), claim(tmp_path / "new/deeper/map.tif"):
        raise KeyError
    assert not os.listdir(tmp_path)


@contextmanager
def unprivileged():
    """Permissions do not bind the superuser."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_read_only_output_is_refused_at_once():
    with unprivileged(), tempfile.TemporaryDirectory() as folder:
        Path(folder, "closed").mkdir(mode=0o555)
        Path(folder, "kept.json").touch(mode=0o444)
        for name in ("closed/map.tif", "closed/new/map.tif"):
            with (
                pytest.raises(PermissionError, match="map.tif: Permission denied"),
                claim(f"{folder}/{name}"),
            ):
                pass
        with pytest.raises(PermissionError, match="kept.json is read-only"), claim(f"{folder}/kept.json"):
            pass


@pytest.mark.slow
def test_a_missing_bucket_is_refused_at_once(bucket):  # noqa: F811
    with pytest.raises(OSError, match="Cannot write .* bucket does not exist"), claim(f"{bucket}-not/a.tif"):
        pass
