import functools

import pytest

import ldtsa_dask as ld
from tests.scenes import fields, scattered


@pytest.fixture(scope="session")
def fitted():
    """Gives the model of `fields()` at a level of context."""
    scene, truth = fields()
    return functools.cache(lambda context: ld.SceneClassifier(context=context).fit(scene, scattered(truth)))
