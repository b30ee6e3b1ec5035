import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from ldtsa_dask import LDTSA, LdtsaError
from tests import literal

SOLVERS = ["ratio", "orthogonal"]
both_solvers = pytest.mark.parametrize("solver", SOLVERS)


@estimator_checks.parametrize_with_checks([LDTSA(solver=solver) for solver in SOLVERS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "name",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
def test_checks_that_scikit_learn_keeps_for_its_own(name):
    getattr(estimator_checks, name)("LDTSA", LDTSA())


@both_solvers
@pytest.mark.parametrize("with_ring", [False, True])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("n", "bands"), [(90, 12), (20, 60), (50, 4), (50, 2)])
def test_fit_follows_the_definition(n, bands, standardize, with_ring, solver):
    X, y = literal.table(n, bands, 3)
    X[:, 1], y[0] = 0.3, 9
    steps = np.random.default_rng(1).normal(size=(30, bands))
    ring = steps.T @ steps if with_ring else None
    settings = {"solver": solver, "standardize": standardize, "compactness": 0.3, "margin": 0.7}
    model = LDTSA(3, **settings).fit(X, y, ring)
    components, values = literal.fit(X, y, 3, ring=ring, **settings)
    np.testing.assert_allclose(model.eigenvalues_, values, rtol=1e-8)
    np.testing.assert_allclose(model.components_, components, atol=1e-8 * np.abs(components).max())
    np.testing.assert_allclose(model.transform(X), (X - X.mean(axis=0)) @ model.components_.T, atol=1e-7)


@pytest.mark.parametrize("name", LDTSA().get_params())
@pytest.mark.parametrize("value", [-1, "many", None, float("nan"), [1]], ids=str)
def test_every_parameter_is_checked(name, value):
    with pytest.raises(ValueError, match=f"The '{name}' parameter of LDTSA must be"):
        LDTSA(**{name: value}).fit(*literal.table(20, 4, 2))


def test_the_global_matrix_gives_the_summed_blocks():
    X, y = literal.table(120, 6, 4)
    y[:3] = 7, 8, 8
    model = LDTSA(compactness=0.4, margin=0.25)
    L = model.alignment_matrix(X, y)
    Z, (T, C, M) = literal.standardised(X)[0], literal.blocks(X, y)
    np.testing.assert_allclose(Z.T @ L @ Z, len(X) * (T + 0.4 * C - 0.25 * M), atol=1e-10)
    assert isinstance(L, sparse.csr_array) and L.nnz < len(X) ** 2 / 2
    assert (L != L.T).nnz == 0
    np.testing.assert_allclose(L.sum(axis=1), 0, atol=1e-12)
    assert not hasattr(model, "n_features_in_")


def test_the_tangent_term_keeps_a_curved_manifold():
    """Two arcs, in noise that is wider than the arcs but narrower than a patch is long."""
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    angle = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    circles = np.column_stack([np.cos(angle), np.sin(angle)]) * (1 + y[:, None])
    axes = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    X = np.hstack([circles, 0.08 * rng.normal(size=(120, 6))]) @ axes

    def share_kept(**settings):
        model = LDTSA(2, solver="orthogonal", margin=0, standardize=False, **settings).fit(X, y)
        return np.sum((model.components_ @ axes[:2].T) ** 2) / 2

    # With no tangent plane, the term is plain local scatter, and the fit prefers the noise.
    assert share_kept(tangent_dim=1, compactness=0, n_same=4) > 0.9
    assert share_kept(tangent_dim=0, compactness=0, n_same=4) < 0.1


@both_solvers
def test_a_ring_suppresses_its_direction(solver):
    rng = np.random.default_rng(0)
    y = np.arange(100) % 2
    X = rng.normal(size=(100, 2)) + 4 * y[:, None]
    ring = np.diag([1.0, 0.0])

    def tilt(ring, **settings):
        first, second = LDTSA(1, solver=solver, **settings).fit(X, y, ring).components_[0]
        return abs(first / second)

    assert tilt(ring, ring_weight=100) < tilt(ring) < tilt(None)
    assert tilt(ring, ring_weight=100) < 0.5
    assert tilt(1000 * ring) == pytest.approx(tilt(ring))
    assert tilt(0 * ring) == tilt(ring, ring_weight=0) == tilt(None)


@both_solvers
@pytest.mark.parametrize("repeats", [1, 12])
def test_classes_without_spread_are_kept_apart(solver, repeats):
    spectra = literal.table(4, 30, 4)[0]
    y = np.arange(4).repeat(repeats)
    model = LDTSA(solver=solver).fit(spectra[y], y)
    reduced = model.transform(spectra)
    assert np.linalg.matrix_rank(reduced, tol=1e-6) == 3
    if solver == "ratio":
        assert not model.components_[3:].any()


@both_solvers
def test_units_and_order_of_samples_do_not_matter(solver):
    X, y = literal.table(150, 10, 3)
    expected = LDTSA(4, solver=solver).fit_transform(X, y)
    other = X * np.logspace(-6, 6, 10) + 5
    found = LDTSA(4, solver=solver).fit(other[::-1], y[::-1]).transform(other)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_band_that_is_constant_but_for_rounding_is_dropped():
    X, y = literal.table(50, 4, 2)
    X[:, 2] = np.where(y, 0.1 + 0.2, 0.3)
    components = LDTSA().fit(X, y).components_
    assert components.shape == (3, 4) and not components[:, 2].any()


def test_names_in_and_out():
    X, y = literal.table(60, 3, 3)
    frame, names = pd.DataFrame(X, columns=["red", "green", "blue"]), np.array(["oak", "ash", "007"])
    model = LDTSA(2).set_output(transform="pandas").fit(frame, pd.Series(names[y], dtype="category"))
    assert model.classes_.tolist() == ["007", "ash", "oak"]
    result = model.transform(frame)
    assert result.columns.tolist() == ["ldtsa0", "ldtsa1"]
    np.testing.assert_allclose(result, LDTSA(2).fit_transform(X, y), atol=1e-9)


def test_a_grid_search_finds_classes_hidden_in_shared_noise():
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = 50 * rng.normal(size=(120, 6)) @ rng.normal(size=(6, 20)) + rng.normal(size=(120, 20))
    X[:, :5] += 8 * y[:, None]
    pipeline = make_pipeline(LDTSA(1), KNeighborsClassifier(1))
    search = GridSearchCV(pipeline, {"ldtsa__shrinkage": [100, 0.001]}, cv=3).fit(X, y)
    assert search.best_score_ > 0.95 and search.best_params_ == {"ldtsa__shrinkage": 0.001}


def test_dask_arrays_are_transformed_lazily(no_compute):
    X, y = literal.table(3000, 6, 3)
    model = LDTSA(2).fit(X[:100], y[:100])
    lazy = da.from_array(X, chunks=((1500, 0, 1500), (4, 2)))
    with no_compute():
        results = [model.transform(table) for table in (lazy, xr.DataArray(lazy), lazy[lazy[:, 0] > 0])]
        with pytest.raises(ValueError, match="5 features.*expecting 6"):
            model.transform(lazy[:, :5])
    assert results[0].shape == (3000, 2)
    for result in results:
        np.testing.assert_allclose(result.compute(), (X - model.mean_) @ model.components_.T, atol=1e-9)


@pytest.mark.parametrize("wrap", [np.asanyarray, lambda X: da.from_array(X, chunks=7, asarray=False)])
def test_bad_input_names_its_cause(wrap):
    X, y = literal.table(20, 30, 2)
    holed, masked = np.where(np.eye(20, 30, 29), np.nan, X), np.ma.masked_equal(X, X[3, 3])
    for message, table, labels, ring in [
        ("one class", X, 0 * y, None),
        ("requires y", X, None, None),
        ("20.*19", X, y[1:], None),
        ("continuous", X, y + 0.5, None),
        ("NaN", holed, y, None),
        ("too large", X * 1e200, y, None),
        ("1 masked", masked, y, None),
        ("same spectrum", 0 * X, y, None),
        ("dim 3|samples, bands", X[:, :, None], y, None),
        (r"expected \(30, 30\)", X, y, X),
        ("outer products", X, y, np.tri(30)),
    ]:
        with pytest.raises(ValueError, match=message):
            LDTSA().fit(wrap(table), labels, ring)
    with pytest.raises(LdtsaError, match="larger shrinkage"):
        LDTSA(shrinkage=0).fit(wrap(X), y)
    for message, table in ("NaN", holed), ("masked", masked):
        with pytest.raises(ValueError, match=message):
            np.asarray(LDTSA().fit(X, y).transform(wrap(table)))
