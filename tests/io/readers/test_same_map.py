"""However a scene is stored, a model makes the same map of it."""

import numpy as np
import pytest

from ldtsa_dask.classifier import SceneClassifier
from ldtsa_dask.io.scenes import open_scene
from tests.files import envi, geotiff
from tests.scenes import fields, scattered

pytestmark = pytest.mark.slow
SCENE, TRUTH = fields()
WAVELENGTHS = SCENE["wavelength"].values.tolist()


def stored(fill, dtype="i2", scale=1):
    values = SCENE.values.copy()
    values[3, 30, 30] = 0  # a true zero
    values = (values * scale).astype(dtype)
    values[:, :4] = values[5] = fill  # an empty margin, and a dead band
    return values


def with_a_bad_band(path):
    values = stored(-9999)
    values[5] = np.random.default_rng(0).integers(-30_000, 30_000, values[5].shape)
    flags = ", ".join(str(int(n != 5)) for n in range(12))
    extra = f"bbl = {{{flags}}}\ndata ignore value = -9999\nreflectance scale factor = 10000\n"
    return envi(path.with_suffix(".img"), values, "bil", extra=extra)


WRITERS = {
    "fill -9999": lambda path: geotiff(
        path, stored(-9999), nodata=-9999, scale=1e-4, wavelengths=WAVELENGTHS
    ),
    "fill 0": lambda path: geotiff(path, stored(0), nodata=0, scale=1e-4),
    "float": lambda path: geotiff(path, stored(np.nan, "f4", 1e-4), nodata=np.nan),
    "flagged": with_a_bad_band,
    "reversed": lambda path: geotiff(
        path, stored(-1)[::-1], nodata=-1, scale=1e-4, wavelengths=WAVELENGTHS[::-1]
    ),
}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    scene = open_scene(WRITERS["fill -9999"](tmp_path_factory.mktemp("scene") / "a.tif"))
    model = SceneClassifier(context=0).fit(scene, scattered(TRUTH))
    return model, model.predict(scene).values


@pytest.mark.parametrize("form", WRITERS)
def test_the_map_is_the_same(tmp_path, fitted, form):
    model, expected = fitted
    classes = model.predict(open_scene(WRITERS[form](tmp_path / "a.tif"), chunks=32)).values
    np.testing.assert_array_equal(classes, expected)
    assert not classes[:4].any() and classes[4:].all() and (classes == TRUTH.values)[4:].mean() > 0.95
