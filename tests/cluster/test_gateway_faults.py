"""What a controller's servers do when shards move or have no owner, and how controllers admit each other."""

import asyncio
import logging
import socket
import sys
from contextlib import closing
from dataclasses import replace
from itertools import count

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from support import web
from support.embedded import eventually, refused, values_of
from support.fleet import Fleet
from support.postgres import needs_postgres
from support.proxy import Proxy
from support.secured import Authority, Secured
from tasuki import Client
from tasuki_controller import joining, restoring, server
from tasuki_controller.cluster import membership
from tasuki_controller.gateway import gathering, owners
from tasuki_controller.gateway.methods import PEER_SERVICE
from tasuki_proto import targets, transport
from tasuki_proto.v1 import admin_pb2 as admin
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.v1 import client_pb2_grpc

pytestmark = needs_postgres

HTTP = {"http": "127.0.0.1:0"}


@pytest.fixture
async def make_fleet(tmp_path, url):
    made = []
    yield lambda shards: made.append(Fleet(tmp_path, url, shards)) or made[0]
    await made[0].close()


async def is_serving(controller):
    async with transport.open_channel(controller.address) as channel:
        answer = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return answer.status == answer.SERVING


async def test_entries_are_appended_once_while_shards_move(make_fleet):
    """An entry has no id, so only the session can tell a repeat."""
    fleet = make_fleet(2)
    first, gateway = await fleet.join(), (await fleet.join()).gateway
    talks, is_over = [fleet.name_on(shard) for shard in range(2)], False

    async def keep_appending(talk):
        for n in count():
            entries = (pb.AppendEntryRequest(conversation=talk, kind="k", json="1") for _ in range(4))
            offsets = [answer.offset for answer in await asyncio.gather(*map(gateway.answer, entries))]
            assert offsets == list(range(4 * n, 4 * n + 4))
            if is_over:
                return

    appending = asyncio.gather(*map(keep_appending, talks))
    waits = asyncio.gather(
        *(gateway.answer(pb.ReadEntriesRequest(conversation=f"task:{it}", wait=True)) for it in talks)
    )
    await fleet.leave(first)
    await fleet.lose(await fleet.join())
    is_over = True
    await appending
    assert not waits.done()
    waits.cancel()
    await asyncio.wait([waits])
    waits.exception()


async def test_only_what_is_safe_is_repeated_at_the_next_owner(make_fleet, monkeypatch):
    fleet = make_fleet(1)
    await fleet.join()
    await fleet.join()
    owner, gateway, swallowed = fleet.owner_of(0), fleet.stranger_to(0).gateway, []
    monkeypatch.setattr(owner.shell, "post", lambda peer, message: swallowed.append(message))
    requests = admin.ListKindsRequest(), admin.DeleteConversationRequest(conversation="c")
    listing, deleting = (asyncio.create_task(gateway.answer(request)) for request in requests)

    async def have_arrived():
        return len(swallowed) == 2

    await eventually(have_arrived)
    await fleet.lose(owner)
    assert await listing == admin.ListKindsResponse()
    with refused("controller.unavailable", "may have been carried out"):
        await deleting


async def test_a_standby_is_ready_and_gives_a_backup_that_a_lone_controller_restores(make_fleet, embedded, tmp_path):
    fleet = make_fleet(1)
    fleet.address = (await fleet.join(**HTTP)).address
    await fleet.join(**HTTP)
    standby = fleet.stranger_to(0)
    await eventually(lambda: is_serving(standby))
    await fleet.add_host(web.app)
    async with web.connect() as http, Client(standby.address) as client:
        assert await web.Api(standby, http).post("/v1/relays/echo/call", "kept") == (200, ["kept"])
        assert await web.Api(standby, http).get("/readyz") == (200, {"status": "ok"})
        saved = await client.admin.backup(tmp_path)
    restoring.restore(saved.path, embedded.directory)
    assert await values_of(await embedded.start(), "echo") == ["kept"]


async def test_an_owner_that_has_been_replaced_unawares_gives_no_backup(make_fleet, postgres, url, monkeypatch):
    controller = await make_fleet(1).join()
    monkeypatch.setattr(membership, "BEAT_SECONDS", 3600)
    await controller.shards.next_look()
    database, written = url.rpartition("/")[2].partition("?")[0], []
    await asyncio.to_thread(postgres.sql, "UPDATE tasuki.shards SET epoch = epoch + 1", database)

    async def write(response):
        written.append(response)

    with refused("controller.unavailable", "shard 0"):
        await controller.gateway.back_up(write, None)
    assert not written


async def test_a_claim_does_not_wait_on_a_connection_that_fell_silent_while_idle(make_fleet, postgres, monkeypatch):
    monkeypatch.setattr(membership, "_BEAT_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(membership, "_STATEMENT_TIMEOUT_SECONDS", 3600)
    fleet = make_fleet(1)
    proxy = fleet.stack.enter_context(closing(Proxy(server_address := f"127.0.0.1:{postgres.port}")))
    fleet.url = fleet.url.replace(server_address, proxy.address)
    controller = await fleet.join()
    await controller.gateway.answer(admin.ListRelaysRequest())
    before = controller.shards.owned[0]
    proxy.swallow()

    async def is_served_again():
        return controller.shards.owned.get(0, before) is not before

    await eventually(is_served_again)


async def test_a_stream_whose_shard_is_lost_as_it_opens_ends_as_unavailable(make_fleet, monkeypatch, caplog):
    controller = await make_fleet(1).join()
    visiting = owners.Owners.visiting

    def lose_at_once(self, index, place):
        asyncio.get_running_loop().call_soon(self._visits[index, place].end_all)
        return visiting(self, index, place)

    monkeypatch.setattr(owners.Owners, "visiting", lose_at_once)
    async with transport.open_channel(controller.address) as channel, asyncio.timeout(20):
        assert await client_pb2_grpc.ClientServiceStub(channel).Session().code() == grpc.StatusCode.UNAVAILABLE
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


async def test_without_postgres_it_is_alive_but_not_ready_and_says_why(make_fleet, postgres, url, monkeypatch):
    monkeypatch.setattr(owners, "PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(gathering, "_OWNER_SECONDS", 0)
    fleet, database = make_fleet(2), url.rpartition("/")[2].partition("?")[0]
    controller = await fleet.join(**HTTP)
    await asyncio.to_thread(postgres.sql, f"ALTER DATABASE {database} ALLOW_CONNECTIONS false")
    end_all = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{database}'"
    await asyncio.to_thread(postgres.sql, end_all)

    async def has_given_up():
        return not controller.shards.owned and not await is_serving(controller)

    await eventually(has_given_up)
    async with web.connect() as http, Client(controller.address) as client:
        api = web.Api(controller, http)
        assert (await api.get("/healthz"))[0] == 200
        for answer in api.get("/readyz"), api.post("/v1/relays/echo/send", 1), api.post("/v1/rpc/ListRelays"):
            assert web.failure(await answer) == (503, "controller.unavailable")
        async with api.open("GET", "/metrics") as response:
            assert response.status == 200
        assert (await client.admin.cluster()).cut_off
        problems = [(each.cause, each.subject) for each in (await client.admin.status()).problems]
        assert problems == [("no_owner", "shard:0"), ("no_owner", "shard:1")]
        assert [each.subject for each in await client.admin.why("shard:1")] == ["shard:1"]
        assert {each.cause for each in await client.admin.why("echo")} == {"no_owner"}
        monkeypatch.undo()
        await asyncio.to_thread(postgres.sql, f"ALTER DATABASE {database} ALLOW_CONNECTIONS true")
        assert web.failure(await api.post("/v1/relays/echo/send", 1)) == (404, "relay.not_found")
        await eventually(lambda: is_serving(controller))


async def verdict(address, path, **credentials):
    async with transport.open_channel(targets.resolve(address, **credentials)) as channel:
        call = channel.unary_unary(f"/tasuki.v1.{path}")(b"")
        return (await call.trailing_metadata()).get(transport.CODE_TRAILER, "in")


@pytest.mark.parametrize("way", ["open", "given", "default"])
async def test_controllers_reach_each_other_and_only_they_may_deliver(make_fleet, tmp_path, way):
    fleet, secured = make_fleet(1), Secured(tmp_path)
    access, credentials, tokens = None, {}, [""]
    if way != "open":
        # By default they show their own certificate, so that must be from the CA of clients.
        clients = Authority(tmp_path, "clients") if way == "given" else secured.ca
        cert, key = clients.issue("member")
        access, tokens = replace(secured.access, client_ca=clients.path), secured.tokens.values()
        credentials = {"ca": secured.ca.path, "client_cert": cert, "client_key": key}
    if way == "given":
        access = replace(access, **credentials)
    await fleet.join(access=access, **HTTP)
    await fleet.join(access=access, **HTTP)
    owner, standby = fleet.owner_of(0), fleet.stranger_to(0)
    assert (await standby.gateway.answer(pb.AppendEntryRequest(conversation="c", kind="k", json="1"))).offset == 0
    assert await standby.gateway.answer(admin.ListKindsRequest()) == admin.ListKindsResponse()

    secret = owner.shards.secret
    for path in (f"PeerService/{method.name}" for method in PEER_SERVICE.methods):
        for token in tokens:
            assert await verdict(owner.address, path, token=token, **credentials) == "access.denied"
        assert not (await verdict(owner.address, path, token=secret, **credentials)).startswith("access.")
    assert await verdict(owner.address, "HostService/Attach", token=secret, **credentials) == "access.denied"
    if way == "given":
        secured.http_address = owner.http_address
        async with secured.web(secret, cert=(cert, key)) as http, http.post("/v1/rpc/GetStatus") as response:
            assert response.status == 401
        async with secured.web(secured.tokens["admin"], cert=(cert, key)) as http:
            assert (await (await http.post("/v1/rpc/Deliver")).json())["code"] == "route.not_found"


async def test_bad_flags_are_refused_and_no_password_is_shown(postgres, tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    at, wrong, away = f"127.0.0.1:{postgres.port}", "cluster.misconfigured", "cluster.unavailable"
    for code, options in [
        (wrong, {"shards": 2}),
        (wrong, {"log": f"mysql://u:hunter2@{at}/d"}),
        (wrong, {"log": f"postgresql://u:hunter2@{at}/d", "advertise": "0.0.0.0:7411"}),
        (wrong, {"log": f"postgresql://u:hunter2@{at}/d", "advertise": "no port"}),
        (wrong, {"log": f"postgresql://u:hunter2@{at}x/d"}),
        (wrong, {"log": f"postgresql://u:hun@ter2@{at}/d"}),
        (wrong, {"log": f"postgresql://u:hun/ter2@{at}/d"}),
        (away, {"log": f"postgresql://tasuki:hunter2@{at}/absent"}),
    ]:
        with refused(code) as caught:
            async with server.serve(tmp_path, "127.0.0.1:0", **options):
                pass
        assert "ter2" not in caught.value.message + caplog.text
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    with refused(wrong, "tasuki[postgres]"):
        joining.check(postgres.url(), None, None)
    assert [joining.advertised(host, 1) for host in ("[::]", "[::1]")] == [f"{socket.gethostname()}:1", "[::1]:1"]
