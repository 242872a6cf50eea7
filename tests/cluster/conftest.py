from contextlib import ExitStack, closing

import pytest

from support.cluster import Cluster
from support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    """For tests that leave it running."""
    with closing(Postgres()) as server:
        yield server


@pytest.fixture
def url(postgres):
    return postgres.url(postgres.new_database())


@pytest.fixture
def machines(tmp_path):
    with ExitStack() as stack:
        pair = [stack.enter_context(closing(Cluster(tmp_path / name))) for name in "ab"]
        for machine in pair:
            machine.directory.mkdir()
            stack.enter_context(machine.holding_its_port())
        yield pair
