"""What clients and hosts need in order to connect, and what they are told when it is wrong."""

import asyncio
import ipaddress
import socket
import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import aiohttp
import psutil
import pytest

from support import web
from support.cluster import ROOT
from support.commands import Commands
from support.embedded import collect, refused
from support.secured import WRONG, Authority, status_of
from tasuki import Client, SyncClient
from tasuki_controller import server
from tasuki_controller.access.settings import Access
from tasuki_host.host import Host
from tasuki_proto import targets


@pytest.fixture
def own_address():
    """Of one of this machine's interfaces, other than loopback."""
    for name, addresses in psutil.net_if_addrs().items():
        for each in addresses:
            is_beyond = each.family == socket.AF_INET and not ipaddress.ip_address(each.address).is_loopback
            if is_beyond and psutil.net_if_stats()[name].isup:
                return each.address
    pytest.skip("this machine has only loopback")


async def all_are_refused(secured, code, words, address=None, **changes):
    """A session, a unary request and a host."""

    async def expect(work):
        with refused(code, words):
            await work

    address, credentials = address or secured.address, secured.credentials | changes
    async with Client(address, connect_seconds=60, **credentials) as client:
        attempts = client.send("echo", "x" * 2**20), client.drain("echo"), Host(web.app, address, **credentials).run()
        await asyncio.gather(*map(expect, attempts))


async def test_a_client_token_and_a_host_token_are_enough_for_their_work(secured):
    secured.credentials["token"] = secured.tokens["host"]
    await secured.serve()
    async with secured.connect(token=secured.tokens["client"]) as client:
        await client.send_many("counter", [{"k": "a"}] * 2)
        assert await client.call("counter", {"k": "a"}) == [3]
        assert len(await collect(client.read("counter", reader="r"))) == 3
        assert await client.state("counter", "counter", "a") == {"total": 3}
        assert (await client.run("saga", 1)).status == "completed"
        assert (await client.execute("same", 7)).result == 7
        assert await client.redrive("echo") == 0
        with refused("access.denied", "role client", "GetStatus", "role admin"):
            await client.admin.status()

    def call():
        with SyncClient(secured.address, token=secured.tokens["client"], ca=secured.ca.path) as client:
            return client.call("echo", 1)

    assert await asyncio.to_thread(call) == [1]
    with refused("access.denied", "role host", "Session"):
        await secured.client.send("echo", 1)
    with refused("access.denied", "role client", "Attach"):
        await Host(web.app, secured.address, **secured.credentials | {"token": secured.tokens["client"]}).run()


async def test_each_mistake_is_named(secured):
    await secured.start()
    other = Authority(secured.files, "other")
    await asyncio.gather(
        all_are_refused(secured, "access.unauthenticated", "needs a token", token=""),
        all_are_refused(secured, "access.unauthenticated", "does not know", token=WRONG),
        all_are_refused(secured, "access.tls_failed", "speaks TLS", ca=""),
        all_are_refused(secured, "access.tls_failed", "not trusted", ca=other.path),
    )


@pytest.mark.parametrize("fault", ["name", "expired", "plain"])
async def test_a_fault_of_the_controllers_tls_is_named(secured, fault):
    words = {"name": "mismatch", "expired": "expired", "plain": "does not speak TLS"}[fault]
    if fault == "name":
        secured.ca.issue("server", "other.example")
    elif fault == "expired":
        secured.ca.issue("server", "127.0.0.1", not_after=datetime(2020, 1, 1, tzinfo=UTC))
    else:
        secured.without_tls()
    await secured.start()
    await all_are_refused(secured, "access.tls_failed", words, ca=secured.ca.path)


async def test_mutual_tls_wants_a_certificate_as_well_as_a_token(secured):
    clients = Authority(secured.files, "clients")
    good, bad = clients.issue("good"), secured.ca.issue("bad")
    secured.access = replace(secured.access, client_ca=clients.path)
    secured.credentials |= {"client_cert": good[0], "client_key": good[1]}
    client = await secured.serve()
    assert await client.call("echo", 1) == [1]
    await asyncio.gather(
        all_are_refused(secured, "access.tls_failed", "client certificate", client_cert="", client_key=""),
        all_are_refused(secured, "access.tls_failed", "client certificate", client_cert=bad[0], client_key=bad[1]),
        all_are_refused(secured, "access.unauthenticated", "needs a token", token=""),
    )
    async with secured.web(cert=good) as http:
        assert await status_of(http.get("/healthz")) == 200
    for cert in None, bad:
        async with secured.web(cert=cert) as http:
            with pytest.raises(aiohttp.ClientConnectionError):
                await http.get("/healthz")


async def test_beyond_loopback_both_tls_and_tokens_are_needed(secured, own_address):
    at, whole = f"{own_address}:0", secured.access
    for access, remedy in [
        (Access(), ["--tls-cert", "--tokens"]),
        (Access(whole.tokens), ["--tls-cert"]),
        (replace(whole, tokens=None), ["--tokens"]),
        (replace(whole, tokens=None, client_ca=secured.ca.path), ["--tokens"]),
    ]:
        for listen, http in (at, None), ("127.0.0.1:0", at):
            with refused("listen.insecure", *remedy):
                async with server.serve(secured.directory, listen, http=http, access=access):
                    pass
    assert not secured.directory.exists()
    secured.ca.issue("server", own_address)
    secured.address = secured.http_address = at
    client = await secured.serve()
    assert await client.call("echo", 1) == [1]
    async with secured.web(secured.tokens["client"]) as http, http.post("/v1/relays/echo/call", json=2) as response:
        assert await response.json() == [2]


async def test_beyond_loopback_a_client_speaks_only_tls(own_address):
    heard = []

    async def listen(reader, writer):
        heard.append(await reader.read(2**16))
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(listen, own_address) as plain:
        address = f"{own_address}:{plain.sockets[0].getsockname()[1]}"
        async with Client(address, token=WRONG, connect_seconds=60) as client:
            with refused("access.tls_failed", "does not speak TLS"):
                await client.send("echo", 1)
    assert {data[:2] for data in heard if data} == {b"\x16\x03"}


def test_only_an_address_spelt_as_loopback_is_reached_without_tls():
    plain = ["127.0.0.1:1", "LocalHost:1", "[::1]:1", "127.0.0.1:1,localhost:2"]
    secure = [
        "a:1",
        "127.0.0.1.example:1",
        "127.0.0.1:1,a:1",
        "a:1,127.0.0.1:1",
        "localhost:1@a:1",
        "dns:///a:1",
        "[::]:1",
    ]
    assert [address for address in plain + secure if targets.resolve(address).uses_tls] == secure


def test_an_address_from_a_map_can_switch_tls_on_but_not_off():
    near, far = targets.resolve("127.0.0.1:1, localhost:2,"), targets.resolve("127.0.0.1:1,a:1")
    learnt = near.at("127.0.0.1:3"), near.at("b:1"), far.at("127.0.0.1:1"), far.at("127.0.0.1:3")
    assert [target.uses_tls for target in learnt] == [False, True, True, True]
    with refused("request.invalid", "no address"):
        targets.resolve(",")


def test_arguments_come_before_variables(secured, monkeypatch):
    (file := secured.files / "token").write_text("\ufefffrom-file\r\n")
    cert, key = secured.ca.issue("client")
    variables = {
        "CONTROLLER": "a:1",
        "TOKEN": "from-variable",
        "CA": secured.ca.path,
        "CLIENT_CERT": cert,
        "CLIENT_KEY": key,
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"TASUKI_{name}", str(value))
    assert targets.resolve(token=None) == targets.Target(*variables.values())
    assert targets.resolve(token="given").token == "given"
    assert targets.resolve(token_file=file).token == "from-file"
    assert targets.resolve("b:2", **targets.NO_CREDENTIALS) == targets.Target("b:2")
    with pytest.raises(TypeError, match="tokn"):
        Client(tokn="x")


async def test_files_that_cannot_be_used_are_named_at_once(secured):
    (cert, key), (_, other_key) = secured.ca.issue("a"), secured.ca.issue("b")
    missing, empty = secured.files / "missing", secured.files / "empty"
    empty.touch()
    for credentials, words in [
        ({"ca": missing}, "No such file"),
        ({"ca": key}, str(key)),
        ({"client_cert": cert}, "TASUKI_CLIENT_KEY"),
        ({"client_cert": cert, "client_key": other_key}, str(other_key)),
        ({"token_file": missing}, "TASUKI_TOKEN_FILE"),
        ({"token_file": empty}, "one word"),
        ({"token": "a", "token_file": empty}, "both"),
    ]:
        with refused("access.misconfigured", words):
            Client(secured.address, **credentials)
    for access, words in [
        (Access(missing), "tasuki token create"),
        (Access(empty), "no tokens"),
        (Access(tls_cert=cert), "--tls-key"),
        (Access(client_ca=cert), "--tls-cert"),
        (Access(None, key, cert), str(key)),
        (Access(None, cert, other_key), str(other_key)),
        (Access(None, cert, key, empty), str(empty)),
    ]:
        with refused("access.misconfigured", words):
            async with server.serve(secured.directory, secured.address, access=access):
                pass
    assert not secured.directory.exists()


async def test_the_commands_that_the_manual_gives_to_a_client_token(secured):
    await secured.serve()
    await secured.client.run("saga", 1, id="r")
    await secured.client.send("echo", "fail")
    await secured.client.drain("echo")
    tasuki = partial(Commands(secured), TASUKI_TOKEN=secured.tokens["client"], TASUKI_CA=str(secured.ca.path))
    for line in (
        *("task start listener 0 --id t", "task signal t go", "task wait t", "task start listener 0 --id u"),
        *("task abort u", "saga show saga r", "dead list echo", "dead show echo 1", "dead drop echo --yes"),
        *("dead redrive echo", "relay create echo other", "relay show echo"),
    ):
        await tasuki(*line.split())
    await tasuki("saga", "cancel", "saga", "r", exits=3)
    await tasuki("backup", secured.files, exits="access.denied")
    await tasuki("backup", secured.files, "--token", secured.tokens["admin"])


async def test_a_flag_for_a_token_or_its_file_overrides_the_variable_of_the_other(secured):
    await secured.serve()
    (file := secured.files / "admin.token").write_text(admin := secured.tokens["admin"])
    tasuki = partial(Commands(secured), "status", TASUKI_CA=str(secured.ca.path))
    await tasuki("--token-file", file, TASUKI_TOKEN=WRONG)
    await tasuki("--token", admin, TASUKI_TOKEN_FILE=str(secured.files / "missing"))
    await tasuki(TASUKI_TOKEN=admin, TASUKI_TOKEN_FILE=str(file), exits="access.misconfigured")


def test_an_embedded_controller_is_reached_without_the_variables(cluster, tmp_path):
    variables = {"TASUKI_CA": str(tmp_path / "missing"), "TASUKI_TOKEN_FILE": str(tmp_path / "missing")}
    app = ROOT / "examples/flights.py"
    assert cluster.spawn("run", app, "--input", app.with_suffix(".csv"), **variables).wait() == 0
    dev = cluster.spawn("dev", app, "--listen", "127.0.0.1:0", **variables)
    dev.wait_for_log("is attached|error")
    dev.terminate()
    assert (dev.wait(), "error" in dev.log) == (0, False)


@pytest.mark.parametrize("kind", ["rsa:2048", "ec -pkeyopt ec_paramgen_curve:P-384", "ed25519"])
async def test_a_type_of_key_works_or_is_refused_at_the_start(secured, kind):
    cert, key = secured.access.tls_cert, secured.access.tls_key
    command = f"openssl req -x509 -newkey {kind} -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", cert], capture_output=True, check=True)
    secured.credentials["ca"] = cert
    if kind == "ed25519":
        with refused("access.misconfigured", "P-256"):
            await secured.start()
    else:
        assert await (await secured.start()).admin.hosts() == []
