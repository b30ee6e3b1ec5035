import base64
import io
import os
import re
import shutil
import subprocess
from html import escape
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import ldtsa_dask as ld
from ldtsa_dask.accuracy import Assessment, class_areas
from ldtsa_dask.app import report as page_module
from ldtsa_dask.app.info import scene_facts
from ldtsa_dask.app.report import render_report
from ldtsa_dask.plot import overview
from ldtsa_dask.plot.pictures import channels_of
from ldtsa_dask.scene.arrays import legend_attrs
from ldtsa_dask.scene.legend import Legend
from tests.scenes import fields, scattered

NAMES = ["<b>", "=1+1", "$x$", "_x", "水稻", '"><img src=x>{{ 1 }}']


class Page(HTMLParser):
    """A page's text, images, and the cells of each table that has an id."""

    def __init__(self, html):
        super().__init__()
        self.html, self.text, self.images, self.tables, self.rows, self.cell = html, "", [], {}, [], None
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        assert tag not in ("script", "link") and "href" not in attrs
        if tag == "img":
            data = base64.b64decode(re.fullmatch("data:image/webp;base64,(.*)", attrs["src"])[1])
            self.images.append(np.asarray(Image.open(io.BytesIO(data)).convert("RGBA")))
        elif tag == "table":
            self.rows = self.tables[attrs.get("id")] = []
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("th", "td"):
            self.cell = ""

    def handle_endtag(self, tag):
        if tag in ("th", "td"):
            self.rows[-1].append(self.cell.strip())
            self.cell = None

    def handle_data(self, data):
        self.text += data
        if self.cell is not None:
            self.cell += data

    def column(self, table, heading):
        head, *rows = self.tables[table]
        return [row[head.index(heading)] for row in rows]


@pytest.fixture(scope="module")
def job():
    """A model, its scene with a dead band and a strip of nodata, its results, and test labels."""
    scene, truth = fields(classes=6, noise=500)
    scene.values[3] = scene.values[:, :4] = -9999
    named = legend_attrs(Legend.of(range(1, 7), dict(enumerate(NAMES, 1))))
    model = ld.SceneClassifier(context=0).fit(scene, scattered(truth).assign_attrs(named))
    return model, scene, model.apply(scene).compute(), scattered(truth, 30, seed=1).assign_attrs(named)


def render(job, accuracy, comparison=None, scene=None):
    model, whole, results, _ = job
    report = {
        "accuracy": accuracy and accuracy.to_dict(),
        "comparison": {name: each.to_dict() for name, each in (comparison or {}).items()},
        "areas": class_areas(results["classes"]),
        "labels": model.summary_.to_dict(),
        "settings": model.settings_,
        "scene": scene_facts(whole),
        "model": model.facts(),
    }
    scene = whole if scene is None else scene
    return Page(render_report(report, model, scene, results["classes"], results["confidence"]))


def test_the_page_holds_the_map_and_the_figures(job):
    model, _, results, test = job
    accuracy, classes = ld.assess(results["classes"], test), results["classes"].values
    rivals = {
        name: Assessment.from_predictions([1, 2, 3, 4], mapped, model.legend_, "some <folds>")
        for name, mapped in (("LDTSA", [1, 2, 3, 1]), ("PCA", [1, 2, 1, 1]), ("LDA", [1, 2, 3, 4]))
    }
    page = render(job, accuracy, rivals)
    scene, drawn, confidence = page.images
    for image in (scene, drawn, confidence):
        assert np.array_equal(image[..., 3] > 0, classes > 0)
    assert np.array_equal(drawn[4:, :, :3], channels_of(model.legend_.colours)[classes[4:] - 1])

    assert page.column("classes", "Class") == NAMES
    assert page.column("classes", "Mapped hectares") == [
        f"{0.09 * n:.1f}" for n in np.bincount(classes.flat)[1:]
    ]
    for heading, name in (
        ("Producer's accuracy", "producers_accuracy"),
        ("User's accuracy", "users_accuracy"),
    ):
        assert page.column("classes", heading) == [f"{share:.1%}" for share in accuracy.per_class[name]]
    assert page.column("comparison", "Points from LDTSA") == ["", "-25.0", "+25.0"]
    assert "Dropped bands" in page.text and "11 of 12 bands" in page.text and "some <folds>" in page.text
    for said in (
        f"{accuracy.overall_accuracy:.1%}overall",
        accuracy.method,
        *accuracy.notes,
        *model.summary_.notes,
    ):
        assert said in page.text


def test_a_probability_sample_adds_intervals(job):
    accuracy = ld.assess(job[2]["classes"], job[3], probability_sample=True)
    first = accuracy.per_class.iloc[0]
    expected = f"{first.adjusted_hectares:.1f} ± {first.adjusted_hectares_margin:.1f}"
    assert render(job, accuracy).column("classes", "Error-adjusted hectares")[0] == expected


def test_without_an_estimate_it_says_so(job):
    page = render(job, None)
    assert "The accuracy is unknown" in page.text and page.column("classes", "Class") == NAMES


def test_300_classes_list_their_commonest_errors(job):
    truth, mapped = np.r_[1:301, 250, 250], np.r_[1:301, 2, 2]
    page = render(job, Assessment.from_predictions(truth, mapped, job[0].legend_, "a test"))
    assert len(page.column("classes", "Class")) == 300 and len(page.html) < 300_000
    assert "250=1+1266.7%" in page.text


def test_a_scene_too_large_to_read_is_shown_by_a_window(job, monkeypatch):
    monkeypatch.setattr(overview, "MOST_READS", 4)
    monkeypatch.setattr(page_module, "_DETAIL", 20)
    page = render(job, None, scene=job[1].chunk({"y": 10, "x": 10}))
    whole, scene, classes, _ = page.images
    assert "rows 21 to 40 and columns 24 to 43" in page.text
    assert scene.shape[:2] == (20, 20) and np.array_equal(classes, whole[21:41, 24:44])


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_in_a_browser_images_load_and_nothing_overflows(job, tmp_path):
    html = render(job, accuracy := ld.assess(job[2]["classes"], job[3]), {"LDTSA": accuracy}).html
    # Chromium's window is at least 500 pixels wide, so frames stand for a phone and a desktop.
    frames = "".join(f'<iframe width="{width}" srcdoc="{escape(html)}"></iframe>' for width in (360, 1300))
    measure = """onload = () => document.title = [...document.querySelectorAll("iframe")].map(frame => {
        const page = frame.contentDocument, root = page.documentElement;
        return [root.scrollWidth - root.clientWidth, ...[...page.images].map(image => image.naturalWidth)];
    }).join(" ")"""
    (tmp_path / "frames.html").write_text(
        f'<meta charset="utf-8">{frames}<script>{measure}</script>', "utf-8"
    )
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync dump-dom"
    )
    flags += " disable-component-update" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/profile"]
    dom = subprocess.run(
        [*command, (tmp_path / "frames.html").as_uri()], capture_output=True, check=True
    ).stdout
    assert b"<title>0,70,70,70 0,70,70,70</title>" in dom
