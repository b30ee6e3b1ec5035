import os
import shlex
import sys
from pathlib import Path

import dask
import pytest
from distributed import Client, LocalCluster
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real scenes and format samples."""
    if not os.environ.get("LDTSA_TEST_DATA"):
        pytest.skip("LDTSA_TEST_DATA does not name a folder of real data")
    return Path(os.environ["LDTSA_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """Two worker processes as the active scheduler."""
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def no_compute():
    """A context in which any Dask computation fails."""

    def refuse(*args, **kwargs):
        raise AssertionError("something was computed")

    return lambda: dask.config.set(scheduler=refuse)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `ldtsa` in this process, in `tmp_path` and on the active scheduler: (status, output, errors)."""
    from ldtsa_dask.app import cli

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # as the command would, but only for this test
    monkeypatch.setattr(cli.gc, "freeze", lambda: None)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    monkeypatch.delenv("LDTSA_DEBUG", raising=False)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["ldtsa", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def ok(command):
    """Runs a command that must succeed quietly, and returns its output."""

    def run(line):
        status, output, errors = command(line)
        assert (status, errors) == (0, ""), errors
        return output

    return run


@pytest.fixture
def refused(command):
    """Runs a command that must fail with one line meant for users, and returns that line."""

    def run(line):
        status, _, errors = command(line)
        assert status != 0
        assert errors.startswith("error: ")
        assert len(errors.splitlines()) == 1
        assert "LDTSA_DEBUG" not in errors, errors
        return errors

    return run
