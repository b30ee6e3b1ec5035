"""Labels that bring their own spectra: libraries, and samples of other scenes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ldtsa_dask import LdtsaError, SceneClassifier, assess, open_labels, open_scene, sample, split_labels
from ldtsa_dask.learning import training
from ldtsa_dask.scene.arrays import bands_of, grid_of, scene_array
from ldtsa_dask.scene.bands import Bands
from tests.files import geotiff
from tests.labelling import box, features
from tests.scenes import fields, scattered

TRUTH = fields()[1]
NAMES = ["grass", "roof", "soil", "water"]
CENTRES = np.arange(450, 2400, 50.0)
FINE = np.arange(400, 2450, 10.0)


def reflectance(wavelengths):
    """A smooth spectrum for each class."""
    x = wavelengths / 1000
    return np.array([0.25 + 0.2 * np.sin(3 * x), 0.3 - 0.05 * x, 0.1 + 0.12 * x, 0.05 / x])


def scene_of(factor=1.0, wavelengths=CENTRES, seed=0, **bands):
    noise = np.random.default_rng(seed).normal(0, 0.002, (len(wavelengths), *TRUTH.shape))
    values = (reflectance(wavelengths)[TRUTH.values - 1].transpose(2, 0, 1) + noise) * factor
    return scene_array(values, grid_of(TRUTH), Bands.of(len(wavelengths), wavelengths=wavelengths, **bands))


SCENE = scene_of()
CLASSES = np.repeat(np.arange(4), 3)
GAINS = np.tile([0.95, 1, 1.05], 4)[:, None]
SPECTRA = reflectance(FINE)[CLASSES] * GAINS
SPECTRA_NAMES = [f"{NAMES[code]} {n % 3 + 1}" for n, code in enumerate(CLASSES)]
EXPECTED = reflectance(CENTRES)[CLASSES] * GAINS


def table(spectra=SPECTRA, headings=FINE):
    return pd.DataFrame(spectra, columns=headings).assign(name=SPECTRA_NAMES, cover=np.array(NAMES)[CLASSES])


def envi(folder, spectra, entries=""):
    spectra.astype(">f4").tofile(folder / "a.sli")
    (folder / "a.hdr").write_text(
        f"ENVI\nsamples = {len(FINE)}\nlines = 12\nbands = 1\nfile type = ENVI Spectral Library\n"
        f"data type = 4\ninterleave = bsq\nbyte order = 1\nwavelength units = Micrometers\n{entries}\n"
        f"spectra names = {{{', '.join(SPECTRA_NAMES)}}}\n"
        f"wavelength = {{{', '.join(map(str, FINE / 1000))}}}\n"
    )
    return folder / "a.sli"


def require_library(samples, factor=1):
    assert samples.legend.names == tuple(NAMES) and np.array_equal(samples.y, CLASSES + 1)
    assert np.allclose(samples.X, EXPECTED[:, samples.band_index] * factor, rtol=0.02)


@pytest.mark.parametrize("library_factor", [1, 100, 10_000])
@pytest.mark.parametrize("scene_factor", [1, 10_000])
def test_a_library_is_brought_to_the_scenes_bands_and_scale(tmp_path, library_factor, scene_factor):
    samples = sample(scene_of(scene_factor), envi(tmp_path, SPECTRA * library_factor))
    require_library(samples, scene_factor)
    assert len(samples.band_index) == len(CENTRES) and len(set(samples.groups)) == 12
    assert not samples.on_scene.any() and [origin.scene for origin in samples.origins] == [None]
    assert ("multiplied" in str(samples.summary)) == (library_factor != scene_factor)


def test_an_envi_librarys_class_table_bad_bands_and_fills(tmp_path):
    spectra = SPECTRA * 1000
    spectra[:, (FINE > 1780) & (FINE < 1970)] = -1.23e34
    flags = ", ".join(str(int(not 1330 < wavelength < 1470)) for wavelength in FINE)
    path = envi(tmp_path, spectra, f"reflectance scale factor = 1000\nbbl = {{{flags}}}")
    classes = pd.DataFrame(
        {"spectra names": SPECTRA_NAMES, "coarse": ["x", "y"] * 6, "fine": table()["cover"]}
    )
    classes[::-1].to_csv(tmp_path / "a.csv", index=False, sep=";")
    for source in (path, tmp_path / "a.hdr"):
        samples = sample(SCENE, open_labels(source, column="fine"))
        require_library(samples)
        assert np.delete(CENTRES, samples.band_index).tolist() == [1350, 1400, 1450, 1800, 1850, 1900, 1950]
    assert set(samples.summary.dropped_bands.values()) == {"not in the library a.hdr"}
    classes[:10].to_csv(tmp_path / "a.csv", index=False)
    assert open_labels(path, column="fine").skipped == 2
    classes.assign(**{"spectra names": list("abcdefghijkl")}).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(LdtsaError, match="do not match the library's 12 spectra"):
        open_labels(path, column="fine")


@pytest.mark.parametrize(
    "save",
    [
        lambda path: table().to_csv(path),
        lambda path: table(headings=[f"X{nm:g}" for nm in FINE]).to_csv(path, index=False, sep="\t"),
        lambda path: table(headings=[f"{nm:g} nm" for nm in FINE]).to_csv(path, sep=";", decimal=","),
        lambda path: table(headings=[f"{nm / 1000:g}" for nm in FINE]).to_csv(path, index=False),
        lambda path: table(headings=[f"{nm:,.0f}" for nm in FINE]).to_csv(path, index=False),
        lambda path: table(SPECTRA[:, ::-1], FINE[::-1]).to_csv(path, index=False),
        lambda path: pd.DataFrame(SPECTRA.T, pd.Index(FINE, name="Wavelength (nm)"), SPECTRA_NAMES).to_csv(
            path
        ),
    ],
)
def test_libraries_in_csv_files(tmp_path, save):
    save(tmp_path / "a.csv")
    require_library(sample(SCENE, tmp_path / "a.csv"))


def test_a_table_of_named_bands():
    scene = scene_of(wavelengths=CENTRES[:3], labels=["B02", "B03", "B04"])
    require_library(sample(scene, table(EXPECTED[:, 2::-1], ["B4", "B3", "B2"])))
    require_library(
        sample(scene_of(wavelengths=CENTRES[:3]), table(EXPECTED[:, :3], ["band_1", "band_2", "band_3"]))
    )


@pytest.mark.parametrize(
    ("scene", "library", "cause"),
    [
        (scene_of(1000), table(), "about 1e.03 times those of the library"),
        (SCENE * np.exp(-CENTRES / 300)[:, None, None] * 1000, table(), "radiance"),
        (SCENE, table(SPECTRA[:, :50], FINE[:50]), r"Only 9 of the scene's 39 bands.*400 to 890 nm.*bands="),
        (SCENE.drop_vars("wavelength"), table(), "no wavelengths to resample"),
    ],
)
def test_a_library_that_cannot_fit_names_the_cause(scene, library, cause):
    with pytest.raises(LdtsaError, match=cause):
        sample(scene, library)


def test_a_library_of_one_dark_class_beside_the_scenes_own_labels():
    own = features(("grass", box(0, 0, 3, 3)), ("roof", box(0, 15, 3, 18)))
    samples = sample(SCENE, [table(SPECTRA * 100)[9:], own])
    assert samples.summary.used == {"grass": 9, "roof": 9, "water": 3}
    assert samples.on_scene.tolist() == [True] * 18 + [False] * 3
    assert np.allclose(samples.X[18:], EXPECTED[9:], rtol=0.02)


def test_a_library_can_be_split_but_cannot_test_a_map():
    train, test = split_labels(table())
    assert (len(sample(SCENE, train)), len(sample(SCENE, test))) == (8, 4)
    with pytest.raises(LdtsaError, match="spectra have no place"):
        assess(TRUTH, table().assign(cover=CLASSES + 1))


def test_samples_of_another_year_keep_their_scene_for_their_neighbours():
    last_year = scene_of(seed=1, good=np.arange(len(CENTRES)) != 5).isel(band=slice(None, None, -1))
    old = sample(last_year, scattered(TRUTH, 5))
    samples = sample(SCENE, [scattered(TRUTH, 5), old])
    assert samples.band_index.tolist() == [n for n in range(len(CENTRES)) if n != 5]
    assert samples.on_scene.tolist() == [True] * 20 + [False] * 20
    assert not set(samples.groups[:20]) & set(samples.groups[20:])
    for part in (samples, samples.take(np.arange(35, 10, -2))):
        assert sorted(np.concatenate([origin.index for origin in part.origins])) == list(range(len(part)))
        for index, scene, band_index in part.origins:
            assert np.array_equal(
                scene.values[band_index][:, part.rows[index], part.cols[index]].T, part.X[index]
            )
    assert sample(last_year, old).on_scene.all()
    assert set(sample(SCENE, [old, old, TRUTH], max_per_class=7).summary.used.values()) == {7}


def test_samples_on_another_scale_or_of_a_scene_that_is_gone(tmp_path):
    old = sample(scene_of(10_000), scattered(TRUTH, 5))
    samples = sample(SCENE, old)
    assert np.allclose(samples.X, old.X / 10_000) and samples.origins[0].scene is None
    old = sample(open_scene(geotiff(tmp_path / "a.tif", SCENE.values)), scattered(TRUTH, 5))
    assert sample(SCENE, old).origins[0].scene is not None
    (tmp_path / "a.tif").unlink()
    assert sample(SCENE, old).origins[0].scene is None
    fewer = scene_array(
        SCENE.values[:7], grid_of(SCENE), replace(bands_of(SCENE).take(range(7)), wavelengths=None)
    )
    with pytest.raises(LdtsaError, match="bands of the samples of a.tif do not match"):
        sample(fewer, old)


@pytest.mark.slow
@pytest.mark.parametrize("others", [[], [sample(scene_of(seed=1), scattered(TRUTH, 5))]])
def test_a_model_from_spectra_alone_maps_the_scene(others):
    library = table().assign(cover=CLASSES + 1)
    classes = SceneClassifier().fit(SCENE, [library, *others]).predict(SCENE)
    assert (classes.values == TRUTH.values).mean() > 0.97


def test_a_library_of_pure_spectra_maps_mixed_pixels_in_other_light(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    spectra = reflectance(CENTRES)
    cover = rng.uniform(0.6, 1, (*TRUTH.shape, 1))
    mixed = cover * spectra[TRUTH.values - 1] + (1 - cover) * spectra[rng.integers(0, 4, TRUTH.shape)]
    scene = SCENE.copy(data=(mixed * rng.uniform(0.6, 1.3, cover.shape)).transpose(2, 0, 1))
    library = envi(tmp_path, SPECTRA)

    def error():
        classes = SceneClassifier(unknown=False).fit(scene, library).predict(scene)
        return (classes.values != TRUTH.values).mean()

    with_mixtures = error()
    monkeypatch.setattr(training, "with_mixtures", lambda table, *_: table)
    assert with_mixtures < error() / 2
