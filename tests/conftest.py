import gc
from contextlib import closing

import pytest

from support.cluster import Cluster
from support.embedded import Embedded

pytest.register_assert_rewrite("formats")

# test_conformance.py runs it, in a process for each host.
collect_ignore = ["conformance"]


def pytest_collection_finish():
    """Otherwise each full collection scans all the tests and their imports, and stalls the test that it falls in."""
    gc.freeze()


@pytest.fixture
def caplog(caplog):
    """A task that an earlier test left behind logs its error when it is collected, which must not be in this one."""
    gc.collect()
    return caplog


@pytest.fixture
async def embedded(tmp_path):
    system = Embedded(tmp_path / "data")
    yield system
    await system.close()


@pytest.fixture
def cluster(tmp_path):
    processes = Cluster(tmp_path)
    with processes.holding_its_port(), closing(processes):
        yield processes
