from contextlib import closing

import pytest

from support.jobs import Jobs
from support.proxy import Proxy


@pytest.fixture
def jobs(cluster):
    jobs = Jobs(cluster)
    with jobs.client:
        yield jobs


@pytest.fixture
def proxy(cluster):
    with closing(Proxy(cluster.address)) as proxy:
        yield proxy
