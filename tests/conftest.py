import pytest

from support.cluster import Cluster
from support.embedded import Embedded

pytest.register_assert_rewrite("formats")

# test_conformance.py runs it, in a process for each host.
collect_ignore = ["conformance"]


@pytest.fixture
async def embedded(tmp_path):
    system = Embedded(tmp_path / "data")
    yield system
    await system.close()


@pytest.fixture
def cluster(tmp_path):
    processes = Cluster(tmp_path)
    yield processes
    processes.close()
