import re
from pathlib import Path

import numpy as np
import pytest

import ldtsa_dask as ld
from ldtsa_dask.io.scenes import open_layer
from tests.commands import ROOT, write_mosaic_job
from tests.scenes import fields

README = (ROOT / "README.md").read_text(encoding="utf-8")


def examples(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", README, re.S))


@pytest.mark.slow
def test_the_commands_run(command):
    write_mosaic_job()
    ld.write(fields()[0], "scene.tif")
    for line in examples("sh").splitlines():
        assert command(line.removeprefix("ldtsa "))[::2] == (0, "")
    assert set(np.unique(open_layer("mosaic.tif"))) >= {1, 2, 3, 4}


@pytest.mark.slow
def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_mosaic_job()
    exec(examples("python"), {})
    assert re.search(r"Overall accuracy (99|100)\.\d%", capsys.readouterr().out)
    assert Path("model.npz").exists()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
