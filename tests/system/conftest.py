import socket
from contextlib import closing

import pytest

from support.jobs import Jobs
from support.proxy import Proxy


@pytest.fixture
def cluster(cluster):
    """Its port is held but not listened on, so no other test is given it while the controller is down."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        cluster.address = f"127.0.0.1:{holder.getsockname()[1]}"
        yield cluster


@pytest.fixture
def jobs(cluster):
    jobs = Jobs(cluster)
    with jobs.client:
        yield jobs


@pytest.fixture
def proxy(cluster):
    with closing(Proxy(cluster.address)) as proxy:
        yield proxy
