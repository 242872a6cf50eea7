import re
import socket

import pytest

from support.embedded import refused, values_of
from support.web import failure
from tasuki_controller import server
from tasuki_controller.web.app import ROUTES

FOREIGN = [
    {"Host": "rebound.example"},
    {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
    {"Host": "localhost.example"},
    {"Host": "127.0.0.1.example:7412"},
    {"Host": "localhost:1@other.example"},
    {"Host": "0.0.0.0:7412"},
    {"Origin": "http://other.example"},
    {"Origin": "null"},
    {"Origin": ""},
    {"Origin": "http://127.0.0.1:1"},
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
]


async def test_another_origin_is_refused_on_every_route(api):
    targets = [(route.method, re.sub(r"\{\w+\}", "echo", route.path)) for route in ROUTES]
    for method, path in [*targets, ("GET", "/"), ("GET", "/nothing"), ("OPTIONS", "/v1/relays/echo/send")]:
        for headers in FOREIGN:
            answer = await api.ask(method, path, headers=headers, data="1")
            assert failure(answer) == (403, "request.forbidden"), (path, headers)
    assert await values_of(api.embedded.client, "echo") == []


async def test_its_own_pages_and_plain_tools_are_served(api):
    for headers in (
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Origin": api.origin, "Sec-Fetch-Site": "same-origin"},
        {"Sec-Fetch-Site": "none"},
        {"Host": "LocalHost"},
        {"Host": "[::1]:9000", "Origin": "http://[::1]:9000"},
    ):
        assert await api.post("/v1/relays/echo/call", 1, headers=headers) == (200, [1])


@pytest.mark.parametrize(("host", "code"), [("0.0.0.0", "listen.insecure"), ("127.0.0.1", "listen.failed")])
async def test_only_a_free_loopback_address_is_bound(tmp_path, host, code):
    # The port is taken, so even a controller that tried could not listen on it.
    with socket.create_server(("127.0.0.1", 0)) as taken, refused(code):
        async with server.serve(tmp_path, "127.0.0.1:0", http=f"{host}:{taken.getsockname()[1]}"):
            pass
    async with server.serve(tmp_path, "127.0.0.1:0") as controller:
        assert controller.http_address is None


def test_the_flag_turns_it_off(cluster):
    assert "HTTP" not in cluster.start_controller("--http", "off").log
