import pytest


@pytest.fixture
def cluster(cluster):
    with cluster.holding_its_port():
        yield cluster
