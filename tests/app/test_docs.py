"""The tutorial runs as it is written, the reference names every option, and the API pages build."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest

import ldtsa_dask as ld
from ldtsa_dask.app import cli, recipe, settings
from ldtsa_dask.app.demo import LEGEND
from ldtsa_dask.io.scenes import open_layer
from ldtsa_dask.scene.arrays import legend_of
from tests.commands import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def surveyed_codes(path):
    """A map in the survey's codes. Labels that have only names get codes in alphabetical order."""
    classes = open_layer(path)
    code_of = {name: code for code, name in LEGEND.name_of.items()}
    table = np.zeros(256, np.uint8)
    for code, name in legend_of(classes).name_of.items():
        table[code] = code_of.get(name, 0)
    return table[classes.values]


@pytest.mark.slow
def test_the_tutorial_ends_in_areas_whose_intervals_hold_the_truth(command):
    pytest.importorskip("tensorly")
    for line in "".join(re.findall(r"```sh\n(.*?)```", page("tutorial.md"), re.S)).splitlines():
        status, _, errors = command(line.removeprefix("ldtsa "))
        assert (line, status, errors) == (line, 0, "")

    survey = open_layer("survey.tif").values
    right = {run: (surveyed_codes(f"{run}/classes.tif") == survey)[survey > 0] for run in ("first", "second")}
    assert right["second"].mean() > right["first"].mean() + 0.05
    result = json.loads(Path("areas.json").read_text())
    assert result["adjusted_overall_accuracy"] == pytest.approx(right["second"].mean(), abs=0.05)
    true_areas = {name: (survey == code).sum() for code, name in LEGEND.name_of.items()}
    held = [
        abs(found["adjusted_pixels"] - true_areas[found["name"]]) <= found["adjusted_pixels_margin"]
        for found in result["classes"]
        if found["name"] in true_areas
    ]
    assert len(held) == 16
    assert sum(held) >= 13


def test_the_reference_names_every_command_and_option():
    text = page("reference.md")
    for name, command in cli.ldtsa.commands.items():
        assert f"`ldtsa {name}" in text
        for option in command.params:
            if isinstance(option, click.Option):
                assert any(word in text for word in (*option.opts, *option.secondary_opts)), option.name


@pytest.mark.parametrize("name", recipe.KINDS)
def test_a_recipe_has_the_keys_of_its_command(name):
    words = {option.name for option in cli.ldtsa.commands[name].params} - {"no_mask"}
    assert words == set(recipe.KINDS[name].model_fields) - {"job", "reducer"}


def test_the_references_recipe_is_valid(tmp_path):
    (tmp_path / "job.yaml").write_text(re.search(r"```yaml\n(.*?)```", page("reference.md"), re.S)[1])
    job = recipe.validate(settings.read(tmp_path / "job.yaml"), "job.yaml")
    assert job.colours == {"wheat": "gold", "maize": "#e6c200"}


def test_each_listed_message_is_one_that_the_package_gives():
    texts = []
    for path in (ROOT / "ldtsa_dask").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        texts += [str(node.value) for node in nodes if isinstance(node, ast.Constant)]
    everything = "\n".join(texts)
    listed = re.findall(r"(?m)^\| `(.*?)` \|", page("messages.md"))
    assert listed
    assert [words for words in listed if words not in everything] == []


@pytest.mark.slow
def test_the_api_pages_build_and_have_every_public_name(tmp_path):
    pytest.importorskip("pdoc")
    done = subprocess.run(
        [sys.executable, ROOT / "docs/build_api.py", tmp_path], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    names = (tmp_path / "ldtsa_dask.html").read_text(encoding="utf-8")
    for name in set(ld.__all__) - {"plot"}:
        assert f'id="{name}"' in names
    assert 'id="classes"' in (tmp_path / "ldtsa_dask/plot.html").read_text(encoding="utf-8")
