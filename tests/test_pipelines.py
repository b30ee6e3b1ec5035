import json
import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import ldtsa_dask as ld
from tests.catalogues import write_labels_and_region, write_season
from tests.commands import ROOT, write_job

PIPELINES = ROOT / "pipelines"


def test_every_recipe_and_notebook_is_run_here():
    assert {path.name for path in PIPELINES.glob("*.yaml")} == {"demo.yaml", "continental.yaml", "apply.yaml"}
    assert len(list(PIPELINES.glob("*.ipynb"))) == 2


@pytest.mark.slow
def test_the_demo_recipe_runs_and_runs_again(command):
    pytest.importorskip("tensorly")
    for _ in range(2):
        assert command(f"run {PIPELINES}/demo.yaml")[::2] == (0, "")
    assert json.loads(Path("ldtsa-demo/report.json").read_text())["accuracy"]["overall_accuracy"] > 0.9


@pytest.mark.slow
def test_the_stac_recipe_and_then_its_model_on_the_next_year(command, tmp_path):
    write_season(tmp_path)
    write_season(tmp_path, 2024, "next-year.json")
    write_labels_and_region(tmp_path)

    assert command(f"run {PIPELINES}/continental.yaml")[::2] == (0, "")
    assert command(f"run {PIPELINES}/apply.yaml")[::2] == (0, "")
    classes = xr.open_zarr("out/continental/result.zarr").classes
    assert classes.rio.crs.to_epsg() == 3035
    assert ld.assess(classes, "fields.gpkg").overall_accuracy > 0.99
    np.testing.assert_array_equal(xr.open_zarr("out/applied.zarr").classes, classes)

    os.chdir("out")  # the saved recipe runs from anywhere
    assert command("run continental/recipe.yaml -o ../again")[::2] == (0, "")
    np.testing.assert_array_equal(xr.open_zarr("../again/result.zarr").classes, classes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("job: fit\ncontxt: 0", "Did you mean 'context'?"),
        ("job: clasify", "Did you mean 'classify'?"),
        ("job: fit\nreducer: {n_component: 3}", "Did you mean 'n_components'?"),
        ("job: fit\nreducer: {n_components: -3}", "n_components"),
        ("context: 0", "'job' is required"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(command, tmp_path, text, message):
    write_job(tmp_path)
    Path("job.yaml").write_text(f"{text}\nscene: scene.tif\nlabels: train.tif\noutput: model.npz\n")
    status, _, errors = command("run job.yaml")
    assert status == 1
    assert message in errors
    assert "LDTSA_DEBUG" not in errors


@pytest.mark.slow
@pytest.mark.parametrize("name", ["scene_to_map", "stac_mosaic"])
def test_notebooks_run_to_an_assessed_map(name, tmp_path, monkeypatch):
    nbclient = pytest.importorskip("nbclient")
    nbformat = pytest.importorskip("nbformat")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(PIPELINES / f"{name}.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    pages = "".join(data.get("text/html", "") for data in shown)
    assert "SceneClassifier" in pages
    assert "Overall accuracy" in pages
    assert any("image/png" in data for data in shown)
