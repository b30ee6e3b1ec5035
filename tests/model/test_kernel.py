import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ldtsa_dask.kernels.scoring import Rule
from ldtsa_dask.learning.calibration import calibrated
from ldtsa_dask.model.ensemble import Ensemble, Forest, LandmarkClassifier, Member
from ldtsa_dask.model.kernel import Kernel, conclude
from ldtsa_dask.model.novelty import Novelty
from ldtsa_dask.model.projection import Projection
from ldtsa_dask.scene.bands import Bands

LAYOUTS = {
    "band-first": lambda cube: cube,
    "band-last": lambda cube: np.ascontiguousarray(cube.transpose(1, 2, 0)).transpose(2, 0, 1),
    "by line": lambda cube: np.ascontiguousarray(cube.transpose(1, 0, 2)).transpose(1, 0, 2),
    "column-major": np.asfortranarray,
    "window": lambda cube: np.pad(cube, 3)[3:-3, 3:-3, 3:-3],
    "flipped": lambda cube: cube[:, ::-1].copy()[:, ::-1],
    "big-endian": lambda cube: cube.astype(cube.dtype.newbyteorder(">")),
}
ALL = ["best", "confidence", "probabilities", "novelty"]


def parts(rng, bands, depth, landmarks=9, classes=5):
    projection = Projection(rng.uniform(0, 1, bands), rng.normal(size=(depth, bands)) / np.sqrt(bands))
    weights = rng.normal(size=(landmarks + depth + 1, classes))
    machine = LandmarkClassifier(rng.normal(size=(landmarks, depth)), 0.3, weights)
    shares = rng.dirichlet(np.ones(classes), (3, 16)).transpose(0, 2, 1)
    leaves = rng.integers(0, np.arange(1, 16), (3, 15))
    leaves[0, 9:] = -1  # a tree that needs fewer splits
    forest = Forest(rng.integers(0, depth, (3, 15)), rng.normal(0, 0.5, (3, 15)), leaves, shares)
    ensemble = Ensemble((Member(projection, machine, 0.7), Member(projection, forest, 0.3)))
    prototypes = rng.normal(size=(7, depth + 1))
    return (
        projection,
        ensemble,
        Novelty(projection, rng.uniform(1, 2, bands), 1, prototypes, rng.uniform(1, 3, 7)),
    )


@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 20), st.integers(1, 150)),
    depth=st.integers(1, 9),
    landmarks=st.integers(0, 10),
    layout=st.sampled_from(list(LAYOUTS)),
    dtype=st.sampled_from(["int16", "float32"]),
)
def test_the_kernel_agrees_with_plain_numpy(shape, depth, landmarks, layout, dtype):
    rng = np.random.default_rng(shape)
    cube = rng.integers(0, 200, shape).astype(dtype)
    bands = Bands.of(shape[0], scale=rng.uniform(0.005, 0.01, shape[0]), offset=-0.1, nodata=7)
    positions = rng.permutation(shape[0])[: max(1, shape[0] - 2)]
    projection, ensemble, novelty = parts(rng, len(positions), depth, landmarks)
    other = parts(rng, len(positions), 3)[0]

    found = Kernel(bands, positions, projection.centre, (other,), ensemble, novelty)(
        LAYOUTS[layout](cube), ALL
    )

    X = bands.take(positions).physical(cube[positions]).reshape(len(positions), -1).T
    found = {name: layers.reshape(len(layers), -1).T for name, layers in found.items() if name != "fills"}
    expected = ensemble.predict_proba(X)
    np.testing.assert_allclose(found["novelty"][:, 0], novelty.measure(X), atol=2e-3)
    np.testing.assert_allclose(found["projected"], other.transform(X), atol=1e-5)
    np.testing.assert_allclose(found["probabilities"], expected, atol=1e-4)
    np.testing.assert_array_equal(found["confidence"][:, 0], found["probabilities"].max(axis=1))
    best = np.where(np.isnan(X).any(axis=1), 5, found["probabilities"].argmax(axis=1))
    np.testing.assert_array_equal(found["best"][:, 0], best)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_pixel_gets_the_very_same_result_in_any_layout_and_window(layout):
    rng = np.random.default_rng(0)
    cube = rng.integers(0, 200, (37, 3, 2500)).astype("int16")
    projection, ensemble, novelty = parts(rng, 37, 6)
    rule = Rule(5, 2.0, 1.0, 2.5)
    kernel = Kernel(Bands.of(37, scale=0.01), np.arange(37), projection.centre, (), ensemble, novelty, rule)
    part = kernel(LAYOUTS[layout](cube[:, 1:, 11:].copy()), ALL)["probabilities"]
    np.testing.assert_array_equal(part, kernel(cube, ALL)["probabilities"][:, 1:, 11:])


@pytest.mark.parametrize(
    ("dtype", "fill", "separate", "valid"),
    [
        ("uint16", 0, False, [True, True, False]),
        ("uint16", 0, True, [True, False, False]),
        ("uint16", 65535, False, [True, False, False]),
        ("float32", np.inf, False, [True, False, False]),
        ("float32", -3.4e38, False, [True, False, False]),
        ("float64", np.finfo("float64").min, False, [True, False, False]),
    ],
)
def test_fill_in_one_band_or_in_all(dtype, fill, separate, valid):
    cube = np.array([[[40_000, 5, fill]], [[2, fill, fill]]], dtype)
    bands = Bands.of(2, nodata=fill if np.isfinite(fill) else None, separate=separate)
    first_band = Projection(np.zeros(2), np.array([[1.0, 0.0]]))
    projected = Kernel(bands, np.arange(2), np.zeros(2), (first_band,))(cube)["projected"][0, 0]
    np.testing.assert_array_equal(projected, np.where(valid, cube[0, 0], np.nan))
    assert (~bands.missing(cube).any(axis=0))[0].tolist() == valid


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.slow
def test_undeclared_fills_are_nodata_and_counted(dtype):
    cube = np.random.default_rng(0).integers(1, 100, (20, 3, 70)).astype(dtype)
    cube[:, 0, :9] = 0
    cube[:, 1, 66:] = 255 if dtype == "uint8" else -9999
    cube[:, 2, :5] = 7  # flat, but like no fill
    cube[1:, 2, 5] = 0
    for nodata, fills in ((None, 13), (0, 4)):
        bands = Bands.of(20, nodata=nodata)
        found = Kernel(bands, np.arange(20), np.zeros(20), [Projection.identity(20)])(cube)
        assert found["fills"] == fills
        np.testing.assert_array_equal(np.isnan(found["projected"]), bands.missing(cube))


def test_calibration_follows_novelty_and_stops_at_unknown():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.full(4, 0.3), 300)
    novelty = rng.uniform(0, 3, 300)
    found = conclude(probabilities.T[:, None], novelty[None], Rule(4, 1.7, 0.5, 2.5), ALL)
    expected = calibrated(probabilities, 1.7 * novelty.clip(0.1) ** -0.5) * (novelty <= 2.5)[:, None]
    np.testing.assert_allclose(found["probabilities"][:, 0].T, expected, atol=1e-4)
    np.testing.assert_array_equal(
        found["best"][0, 0], np.where(novelty > 2.5, 5, probabilities.argmax(axis=1))
    )
