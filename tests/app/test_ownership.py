"""Every job owns its output from its start, and resumes only the run that it would have begun."""

import os
import subprocess
import sys
from contextlib import contextmanager
from contextvars import Context

import pytest
import zarr

import ldtsa_dask as ld
from ldtsa_dask.app import folder
from ldtsa_dask.io.outputs.claims import claim
from tests.commands import write_job, write_points

#: Their inputs do not exist, so a refusal of the output shows that nothing came before it.
JOBS = {
    "classify a.tif --labels b.gpkg": "out",
    "demo": "out",
    "fit a.tif --labels b.gpkg": "out.npz",
    "predict m.npz a.tif": "out.tif",
    "transform m.npz a.tif": "out.zarr",
    "ingest a.tif": "out.zarr",
    "assess a.tif --labels b.gpkg": "out.json",
    "suggest m.npz a.tif": "out.gpkg",
    "reference a.tif": "out.gpkg",
}


@contextmanager
def another_run(output):
    """A claim that the code in the block is not inside."""
    held = folder.claimed(output, False) if output == "out" else claim(output)
    elsewhere = Context()
    elsewhere.run(held.__enter__)
    try:
        yield
    finally:
        elsewhere.run(held.__exit__, None, None, None)


@pytest.mark.parametrize("job", JOBS)
def test_a_second_run_on_an_output_is_refused_at_its_start(refused, job):
    with another_run(JOBS[job]):
        assert "Another run is writing" in refused(f"{job} -o {JOBS[job]} --overwrite")


@pytest.mark.parametrize("job", JOBS)
def test_an_output_that_cannot_be_written_is_refused_at_the_start(refused, tmp_path, job):
    (tmp_path / "file").touch()  # permissions would not stop root
    assert "Cannot write" in refused(f"{job} -o file/{JOBS[job]}")
    assert os.listdir() == ["file"]


@pytest.fixture
def interrupted(refused):
    """Runs a classify that fails once its tiles are written."""

    def full_disk(*args):
        raise OSError("No space left on device")

    def run(line):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(folder.Folder, "export", full_disk)
            assert "No space" in refused(line)

    return run


SQL_SHELL = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
for statement in sys.stdin:
    database.execute(statement).fetchall()
    print("done", flush=True)
database.close()
"""


@contextmanager
def open_in_a_gis(path):
    """Gives a function that runs SQL. It is another process, since file locks do not work within one."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SQL_SHELL, path], **pipes) as gis:

        def execute(statement):
            print(statement, file=gis.stdin, flush=True)
            assert gis.stdout.readline() == "done\n"

        yield execute


@pytest.mark.slow
def test_labels_corrected_in_a_geopackage_that_is_still_open_refuse_a_resume(
    ok, refused, interrupted, tmp_path
):
    write_points("labels.gpkg", write_job(tmp_path), [1, 2, 3, 4], 10, SPATIAL_INDEX="NO")
    line = "classify scene.tif --labels labels.gpkg --context 0 -o out"
    with open_in_a_gis("labels.gpkg") as execute:
        execute("PRAGMA journal_mode=WAL")
        execute("SELECT * FROM labels")
        interrupted(line)
        before = (tmp_path / "labels.gpkg").read_bytes()
        execute("UPDATE labels SET class = 'crop 2' WHERE fid = 1")
        assert (tmp_path / "labels.gpkg").read_bytes() == before
        assert "another model, source or options" in refused(line)
        execute("UPDATE labels SET class = 'crop 1' WHERE fid = 1")
    assert "Resuming" in ok(line)  # the file has changed now, and the labels have not


@pytest.mark.slow
def test_a_rewritten_chunk_of_the_scene_refuses_a_resume(refused, interrupted, tmp_path):
    write_job(tmp_path)
    ld.write(ld.open_scene("scene.tif", chunks=16).rename("scene"), "scene.zarr")
    line = "classify scene.zarr --labels train.tif --context 0 -o out"
    interrupted(line)
    zarr.open_array("scene.zarr/scene")[:, 20:30, 40:45] = 1234
    assert "another model, source or options" in refused(line)
