"""A controller refuses to start where it would do harm."""

import socket

import pytest


def assert_refused(result, code):
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: {code}: ")
    assert len(result.stderr.splitlines()) == 1


def test_a_second_controller_is_refused_the_directory_and_the_port(jobs, cluster):
    jobs.start()
    data, other = cluster.directory / "data", cluster.directory / "other"
    assert_refused(cluster.run("controller", "--data", data, "--listen", "127.0.0.1:0"), "storage.locked")
    for address in cluster.address, cluster.address.replace("127.0.0.1", "localhost"):
        assert_refused(cluster.run("controller", "--data", other, "--listen", address), "listen.failed")
    assert jobs.call("def", "a").total == 1


@pytest.mark.parametrize(("host", "code"), [("0.0.0.0", "listen.insecure"), ("", "listen.failed")])
def test_an_address_that_is_not_loopback_is_refused_before_anything_is_opened(cluster, host, code):
    data = cluster.directory / "data"
    # The port is taken, so even a controller that tried could not listen on it.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(cluster.run("controller", "--data", data, "--listen", f"{host}:{taken.getsockname()[1]}"), code)
    assert not data.exists()
