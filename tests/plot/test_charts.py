import copy
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.colors import to_hex
from sklearn.decomposition import PCA, KernelPCA

import ldtsa_dask as ld
from ldtsa_dask.accuracy import Assessment
from ldtsa_dask.plot.band_axis import BandAxis
from ldtsa_dask.scene.arrays import legend_attrs
from ldtsa_dask.scene.bands import Bands
from ldtsa_dask.scene.legend import Legend
from tests.plot.test_maps import NAMES
from tests.scenes import fields, scattered

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")
LEGEND = Legend.of(range(1, 7), dict(enumerate(NAMES, 1)))


def fitted(reducer=None):
    """A model of a scene whose bands run from long to short, the third of them dead."""
    scene, truth = fields(classes=6)
    scene = scene.isel(band=slice(None, None, -1)).copy()
    scene.values[2] = -9999
    labels = scattered(truth).assign_attrs(legend_attrs(LEGEND))
    return ld.SceneClassifier(reducer, context=0).fit(scene, labels)


@pytest.fixture(scope="module")
def model():
    return fitted()


def legend_text(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_spectra_rise_in_wavelength_with_a_gap_at_a_dropped_band(model):
    ax = ld.plot.spectra(model)
    table = model.samples_
    x, y = ax.lines[0].get_data()
    assert legend_text(ax) == NAMES and np.allclose(x, np.linspace(400, 2400, 12))
    assert np.isnan(y[-3]) and np.allclose(np.delete(y, -3)[::-1], np.median(table.X[table.y == 1], axis=0))


def test_samples_are_the_reduced_training_pixels_in_their_colours(model):
    ax = ld.plot.samples(model, (3, 1))
    table = model.samples_
    points = ax.collections[0]
    first = [to_hex(colour) == LEGEND.colours[0] for colour in points.get_facecolors()]
    expected = model.reducer_.transform(table.X[table.y == 1])[:, [2, 0]]
    assert np.allclose(np.sort(points.get_offsets()[first], axis=0), np.sort(expected, axis=0))
    assert legend_text(ax) == NAMES
    assert ld.plot.samples(fitted(PCA(1))).get_ylabel().startswith("Class")


def test_loadings_are_a_linear_reducers_weights_for_a_standard_deviation():
    model = fitted(PCA(2))
    weights = model.reducer_.components_[1] * model.band_spread_
    drawn = ld.plot.loadings(model).lines[-1].get_ydata()
    assert np.allclose(np.delete(drawn, -3)[::-1], weights / np.abs(weights).max())
    with pytest.raises(ld.LdtsaError, match="from 1 to 2"):
        ld.plot.loadings(model, [3])
    with pytest.raises(ld.LdtsaError, match="KernelPCA is not linear"):
        ld.plot.loadings(fitted(KernelPCA(2, kernel="rbf")))


@pytest.mark.slow
def test_loadings_and_importance_peak_at_the_bands_that_matter_and_not_at_the_quietest():
    scene, truth = fields(classes=3)
    rng = np.random.default_rng(0)
    values = rng.normal(3000, 100, scene.shape)
    values[3] += 600 * (truth.values == 2)
    values[8] += 600 * (truth.values == 3)
    values[[0, 5]] = rng.normal(3000, 1, (2, *truth.shape))
    model = ld.SceneClassifier(context=0).fit(scene.copy(data=values), scattered(truth, 60))
    matter = set(scene["wavelength"].values[[3, 8]])

    for line in ld.plot.loadings(model, [1, 2]).lines[1:]:
        x, y = line.get_data()
        assert x[np.abs(y).argmax()] in matter
    bars = sorted(ld.plot.band_importance(model).patches, key=lambda bar: -bar.get_height())
    assert sorted(bar.get_center()[0] for bar in bars[:2]) == pytest.approx(sorted(matter))
    ax = ld.plot.component_importance(model)
    assert len(ax.patches) == model.n_components_
    assert ax.lines[0].get_ydata()[[1, -1]] == pytest.approx([100, 100], abs=10)


def test_time_steps_lie_side_by_side_and_not_on_one_wavelength():
    labels = [f"{name}@2020-0{month}-01" for month in (5, 6) for name in ("red", "nir")]
    axis = BandAxis.of(Bands.of(4, labels, [660, 840] * 2), np.arange(4))
    assert axis.ticks == {1: "2020-05-01", 3: "2020-06-01"}
    assert np.array_equal(axis.arranged(np.arange(4)), [0, 1, np.nan, 2, 3], equal_nan=True)


def test_a_loaded_model_has_loadings_but_no_pixels(model, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded = ld.SceneClassifier.load(tmp_path / "model.npz")
    assert legend_text(ld.plot.loadings(loaded)) == ["Component 1", "Component 2", "Component 3"]
    with pytest.raises(ld.LdtsaError, match="no training pixels"):
        ld.plot.spectra(loaded)
    with pytest.raises(ld.LdtsaError, match="not a fitted"):
        ld.plot.samples(ld.SceneClassifier())


def test_a_model_of_format_1_has_loadings_but_no_importance(model):
    old = copy.copy(model)
    old.model_ = replace(model.model_, importance=None)
    expected = ld.plot.loadings(model).lines[1].get_ydata()
    assert np.allclose(ld.plot.loadings(old).lines[1].get_ydata(), expected, atol=0.02, equal_nan=True)
    old.samples_ = None
    assert "raw unit" in ld.plot.loadings(old).get_ylabel()
    with pytest.raises(ld.LdtsaError, match="Fit it again"):
        ld.plot.band_importance(old)


def test_confusion_has_true_classes_in_rows():
    truth = [1, 1, 1, 1, 2, 3, 4, 5, 6]
    mapped = [1, 2, 2, 2, 2, 3, 4, 5, 254]
    ax = ld.plot.confusion(Assessment.from_predictions(truth, mapped, LEGEND.with_unknown(), "a test"))
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_yticklabels()] == NAMES
    assert ax.get_xticklabels()[-1].get_text() == "unknown"
    assert ax.get_title() == "Overall accuracy 55.6% (26.7 to 81.1)"
    assert ax.images[0].get_array()[0, :2].tolist() == [0.25, 0.75]
    assert {text.get_position(): text.get_text() for text in ax.texts}[1, 0] == "3"


def test_confusion_of_300_classes_stays_legible():
    codes = np.arange(1, 301)
    ax = ld.plot.confusion(Assessment.from_predictions(codes, codes, Legend.of(codes), "a test"))
    assert ax.images[0].get_array().shape == (300, 300) and len(ax.get_yticks()) <= 40 and not ax.texts
