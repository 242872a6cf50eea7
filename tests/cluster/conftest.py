from contextlib import closing

import pytest

from support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    """For tests that leave it running."""
    with closing(Postgres()) as server:
        yield server


@pytest.fixture
def url(postgres):
    return postgres.url(postgres.new_database())
