import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
from html import escape
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
from affine import Affine
from PIL import Image
from rasterio.crs import CRS

import ldtsa_dask as ld
from ldtsa_dask.accuracy import Assessment, class_areas
from ldtsa_dask.app import report_maps
from ldtsa_dask.app.report import make_report
from ldtsa_dask.plot.digest import Digest
from ldtsa_dask.plot.pictures import channels_of
from ldtsa_dask.scene.arrays import legend_attrs, on_grid, scene_array
from ldtsa_dask.scene.grid import Grid
from ldtsa_dask.scene.legend import Legend
from tests.scenes import ORIGIN, UTM, counted, fields, scattered

NAMES = ["<b>", "=1+1", "$x$", "_x", "水稻", '"><img src=x>{{ 1 }}']
LEGEND = Legend.of(range(1, 7), dict(enumerate(NAMES, 1)))
ESTIMATES = {
    name: Assessment.from_predictions([1, 2, 3, 4], mapped, LEGEND, "some <folds>")
    for name, mapped in (("LDTSA", [1, 2, 3, 1]), ("random forest", [1, 2, 1, 1]))
}


class Page(HTMLParser):
    """A page's text, its images by name, and the cells of each table that has an id."""

    def __init__(self, html):
        super().__init__()
        self.html = html
        self.text = ""
        self.images = {}
        self.tables = {}
        self.rows = []
        self.cell = None
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        assert tag not in ("script", "link") and "href" not in attrs
        if tag == "img":
            data = base64.b64decode(re.fullmatch("data:image/webp;base64,(.*)", attrs["src"])[1])
            self.images[attrs["alt"]] = np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"))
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
    """A model, its scene with a dead band, a strip of nodata and a cloud, its results, and test labels."""
    scene, truth = fields(classes=6, noise=200)
    scene.values[3] = scene.values[:, :4] = -9999
    train = scattered(truth.where(truth.y > truth.y[54], 0)).assign_attrs(legend_attrs(LEGEND))
    model = ld.SceneClassifier(context=0).fit(scene, train)
    scene = scene.copy()
    scene.values[:, 54:] += 15_000
    results = model.apply(scene, ["classes", "confidence", "novelty"]).compute()
    test = scattered(truth, 30, seed=1).assign_attrs(legend_attrs(LEGEND))
    return SimpleNamespace(model=model, scene=scene, results=results, train=train, test=test)


def render(job, estimates=None, tested=None):
    return Page(make_report(job.model, job.scene, job.results, estimates or {}, tested).html)


def test_the_page_holds_the_maps(job):
    page = render(job, ESTIMATES)
    classes = job.results["classes"].values
    for name in ("Scene", "Classes", "Confidence", "Novelty"):
        assert np.array_equal(page.images[name][..., 3] > 0, classes > 0)
    legend = job.model.legend_.with_unknown()
    colours = channels_of(legend.colours)[np.searchsorted(legend.codes, classes[4:])]
    assert np.array_equal(page.images["Classes"][4:, :, :3], colours)
    assert len(re.findall(r'<i style="width:23\.8.%"></i>500 m', page.html)) == 5  # of 2,100 m

    dots = page.images["Labels"][..., :3].astype(int)
    samples = job.model.samples_
    under = dots[((samples.rows + 0.5) * 640 / 70).astype(int), ((samples.cols + 0.5) * 640 / 70).astype(int)]
    assert np.abs(under - channels_of(LEGEND.colours)[samples.y - 1]).mean() < 15


def test_the_page_and_the_json_hold_the_figures(job):
    classes = job.results["classes"]
    tested = ld.assess(classes, job.test)
    report = make_report(job.model, job.scene, job.results, ESTIMATES, tested, fills=1234)
    page = Page(report.html)
    values = json.loads(report.json)
    assert values["accuracy"] == tested.to_dict() and report.accuracy is tested
    assert values["areas"] == class_areas(classes)
    assert sum(values["band_importance"].values()) == pytest.approx(1)
    assert page.html.count("<rect") == 11 + job.model.n_components_

    assert page.column("classes", "Class") == [*NAMES, "unknown"]
    assert page.column("classes", "Mapped hectares") == [f"{row['hectares']:.1f}" for row in values["areas"]]
    for heading, name in (("Producer's accuracy", "producers"), ("User's accuracy", "users")):
        figures = 100 * tested.per_class[[f"{name}_accuracy{end}" for end in ("", "_low", "_high")]][:-1]
        expected = ["{:.1f}% ({:.1f} to {:.1f})".format(*row) for row in figures.values]
        assert page.column("classes", heading) == [*expected, "–"]
    assert page.column("comparison", "Overall accuracy") == ["75.0% (30.1 to 95.4)", "50.0% (15.0 to 85.0)"]
    assert page.column("comparison", "Points from LDTSA") == ["", "-25.0"]
    low, high = tested.overall_interval
    for said in (
        f"{tested.overall_accuracy:.1%}overall accuracy 95% interval {100 * low:.1f} to {100 * high:.1f}",
        "11 of 12 bands",
        "some <folds>",
        "1,234 pixels hold an undeclared fill",
        tested.method,
        *tested.notes,
        *job.model.summary_.notes,
    ):
        assert said in page.text


def test_a_large_unknown_share_is_shown_with_its_likely_causes(job):
    report = make_report(job.model, job.scene, job.results, {})
    assert json.loads(report.json)["unknown"]["share"] == pytest.approx(6 / 56, abs=0.005)
    assert "cloud" in report.unknown and report.unknown in Page(report.html).text


def test_a_probability_sample_adds_adjusted_areas(job):
    tested = ld.assess(job.results["classes"], job.test, probability_sample=True)
    first = tested.per_class.iloc[0]
    expected = f"{first.adjusted_hectares:.1f} ± {first.adjusted_hectares_margin:.1f}"
    page = render(job, tested=tested)
    assert page.column("classes", "Error-adjusted hectares")[0] == expected
    assert "± 0.0" not in page.text


def test_without_an_estimate_it_says_so(job):
    page = render(job)
    assert "The accuracy is unknown" in page.text and page.column("classes", "Class")[:6] == NAMES


@pytest.mark.slow
def test_1000_classes_show_the_largest_and_their_commonest_errors(job):
    legend = Legend.of(range(1, 1001)).with_unknown()
    codes = np.minimum(np.arange(4200) + 1, 1000).reshape(60, 70).astype("uint16")
    results = {"classes": job.results["classes"].copy(data=codes).assign_attrs(legend_attrs(legend))}
    estimate = Assessment.from_predictions(np.r_[1:1001, 250, 250], np.r_[1:1001, 2, 2], legend, "a test")
    report = make_report(job.model, job.scene, results, {"LDTSA": estimate, "random forest": estimate})
    page = Page(report.html)
    assert page.column("classes", "Class")[-2:] == ["1000", "unknown"]
    assert (len(page.tables["classes"]), len(page.tables["smaller"])) == (41, 962)
    assert page.tables["errors"][1:] == [["250", "2", "2", "66.7%"]]
    assert len(page.html) < 800_000 and report.json.count("\n") == 1
    assert len(str(estimate).splitlines()) < 80


def test_a_large_scene_is_read_only_in_a_window(job, monkeypatch, tmp_path):
    monkeypatch.setattr(report_maps, "MOST_BYTES", 1000)
    monkeypatch.setattr(report_maps, "DETAIL", 16)
    scene, reads = counted(job.scene, tmp_path)
    page = Page(make_report(job.model, scene, job.results, {}).html)
    assert len(reads()) == 1
    assert "Rows 16 to 31 and columns 16 to 31" in page.text
    assert page.images["Scene in the marked window"].shape[:2] == (16, 16)
    assert np.array_equal(page.images["Classes in the marked window"], page.images["Classes"][16:32, 16:32])


def test_with_a_digest_the_results_are_not_read_again(job, tmp_path):
    digest = Digest(job.results["classes"], job.scene).read(job.results)
    unread, reads = counted(job.scene, tmp_path)
    results = {name: unread.isel(band=0) for name in job.results}
    assert make_report(job.model, job.scene, results, {}, digest=digest).html == render(job).html
    assert not reads()


@pytest.mark.slow
def test_the_report_does_not_import_matplotlib():
    check = "import sys, ldtsa_dask.app.report; assert not {'matplotlib', 'geopandas'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_in_a_browser_images_load_and_nothing_overflows(job, tmp_path):
    html = render(job, ESTIMATES, ld.assess(job.results["classes"], job.test)).html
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
    flags += " disable-component-update"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/profile"]
    dom = subprocess.run(
        [*command, (tmp_path / "frames.html").as_uri()], capture_output=True, check=True
    ).stdout
    assert b"<title>0,70,70,640,70,70 0,70,70,640,70,70</title>" in dom


@pytest.mark.parametrize(
    "grid",
    [
        Grid(1, 3000, ORIGIN, UTM),
        Grid(40, 30, ORIGIN @ Affine.rotation(30), UTM),
        Grid(40, 30, Affine(0.1, 0, 179, 0, 0.1, -60), CRS.from_epsg(4326)),
        Grid(40, 30),
    ],
    ids=["one row", "rotated", "south up on the antimeridian", "no CRS"],
)
@pytest.mark.parametrize("code", [0, 1], ids=["empty", "mapped"])
def test_any_grid_gets_a_page(job, grid, code):
    scene = scene_array(np.full((12, *grid.shape), 3000, "int16"), grid, job.model.bands_)
    classes = on_grid(np.full(grid.shape, code, "uint8"), grid, attrs=job.results["classes"].attrs)
    page = Page(make_report(job.model, scene, {"classes": classes}, {}).html)
    assert page.images["Classes"][..., 3].any() == bool(code)
    assert page.images["Classes"].shape == page.images["Scene"].shape
