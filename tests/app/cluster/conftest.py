import pytest

from tests.app.cluster import servers


@pytest.fixture(scope="session")
def slurm():
    with servers.slurm():
        yield


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    with servers.gateway(tmp_path_factory.mktemp("gateway")) as address:
        yield address
