import numpy as np
import pytest

from ldtsa_dask.ldtsa import alignment as patches
from ldtsa_dask.ldtsa.solve import Scaling
from tests import literal


def awkward(name):
    X, y = literal.table(60, {"wide": 90, "three bands": 3, "one band": 1}.get(name, 8), 3)
    if name == "small classes":
        y[:10] = [3, 4, 4, 5, 5, 5, 6, 6, 6, 6]
    elif name == "only single samples":
        y = np.arange(60)
    elif name == "duplicates":
        X = X[np.arange(60) % 7]
    elif name == "constant bands":
        X[:, [0, 5]] = 0.1, 0
    elif name == "integers":
        X = X.astype("uint16")
    return X, y


CASES = ["plain", "wide", "three bands", "one band", "small classes", "only single samples", "duplicates"]


@pytest.mark.parametrize("settings", [(8, 16, 2), (1, 1, 0), (3, 100, 5)])
@pytest.mark.parametrize("name", [*CASES, "constant bands", "integers"])
def test_blocks_follow_the_definition(name, settings):
    X, y = awkward(name)
    found = patches.blocks_of(X, y, Scaling.of(X), *settings)
    np.testing.assert_allclose(
        [found.tangent, found.compactness, found.margin], literal.blocks(X, y, *settings), atol=1e-11
    )


def test_parts_and_batches_add_up(monkeypatch):
    monkeypatch.setattr(patches, "_LARGEST_PART", 17)
    monkeypatch.setattr(patches, "_BATCH", 200)
    X, y = awkward("small classes")
    found = patches.blocks_of(X, y, Scaling.of(X), 8, 16, 2)
    assert len(patches.parts_of(len(X))) == 4
    np.testing.assert_allclose(
        [found.tangent, found.compactness, found.margin], literal.blocks(X, y), atol=1e-11
    )


def test_flat_patches_leave_no_rounding_noise():
    """The ratio solver scales to unit trace, which would turn noise into a signal."""
    X, y = literal.table(80, 2, 2)
    X = X @ np.random.default_rng(0).normal(size=(2, 6))
    assert not patches.blocks_of(X, y, Scaling.of(X), 8, 16, 2).tangent.any()
    repeated = patches.blocks_of(X[y], y, Scaling.of(X[y]), 8, 16, 2)
    assert not repeated.tangent.any() and not repeated.compactness.any()
