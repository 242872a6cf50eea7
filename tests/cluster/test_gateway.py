"""Any controller answers for the whole cluster. These cases share one, in which no shard moves."""

import asyncio
import re

import grpc
import pytest
import pytest_asyncio
from google.protobuf import message_factory

from support import shop_app, web
from support.commands import Commands
from support.embedded import collect, eventually, refused, values_of
from support.fleet import Fleet
from support.postgres import needs_postgres
from tasuki import App, Client, Ctx, Relay, Tasklet
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.gateway import front, methods, routes, submits
from tasuki_proto import transport
from tasuki_proto.sharding import SHARD_HEADER, shard_of
from tasuki_proto.v1 import admin_pb2 as admin
from tasuki_proto.v1 import admin_pb2_grpc, client_pb2, client_pb2_grpc, peer_pb2

pytestmark = [needs_postgres, pytest.mark.asyncio(loop_scope="module")]

SHARDS = range(3)


class Starter(Tasklet, name="starter"):
    async def run(self, input: str, state: None, ctx: Ctx) -> None:
        ctx.emit(ctx.start_task("listener", 0, id=input))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def fleet(tmp_path_factory, postgres):
    system = Fleet(tmp_path_factory.mktemp("fleet"), postgres.url(postgres.new_database()), len(SHARDS))
    for _ in range(2):
        # A shard's own pages are short, so that those of different shards end at different places.
        system.address = (await system.join(http="127.0.0.1:0", tuning=Tuning(page_records=4))).address
    system.echoes = [system.name_on(shard, "echo") for shard in SHARDS]
    relays = *(Relay.flow(name, web.Echo()) for name in system.echoes), Relay.flow("signaller", web.Signaller())
    kinds = web.Same(), web.Listener(), shop_app.Review(), shop_app.Approval()
    await system.add_host(
        App(*relays, Relay.steps("saga", web.Echo()), Relay.flow("starter", Starter()), *kinds), name="worker"
    )
    system.client = await system.stack.enter_async_context(Client(system.address))
    http = await system.stack.enter_async_context(web.connect())
    system.apis = [web.Api(each, http) for each in system.controllers]
    yield system
    await system.close()


async def test_every_unary_rpc_has_one_route():
    served = [method for service in (*methods.SERVICES, methods.PEER_SERVICE) for method in service.methods]
    unary = [message_factory.GetMessageClass(method.input_type) for method in served if not method.server_streaming]
    assert sorted(map(str, [*routes.ROUTES, *submits.VERBS, *front.OWN])) == sorted(map(str, unary))


async def test_every_route_takes_an_empty_request_and_an_overlong_name(fleet):
    gateway = fleet.controllers[0].gateway
    for kind in routes.ROUTES:
        [outcome] = await asyncio.gather(gateway.answer(kind()), return_exceptions=True)
        assert getattr(outcome, "code", "") not in ("shard.wrong", "controller.unavailable"), kind
        assert hasattr(outcome, "code") or outcome.DESCRIPTOR.name == kind.__name__.replace("Request", "Response")
        if name := next((field.name for field in kind.DESCRIPTOR.fields if field.type == field.TYPE_STRING), None):
            with refused("limit.exceeded"):
                await gateway.answer(kind(**{name: ["x"] * 1001 if name == "ids" else "x" * 5000}))


async def test_http_reaches_every_relay_from_every_controller(fleet):
    for relay in fleet.echoes:
        # A worker that takes cases over from another runs them out of order.
        start = len(await values_of(fleet.client, relay))
        for n, api in enumerate(fleet.apis):
            path, lines = f"/v1/relays/{relay}", {"data": "2\n3", "headers": {"Content-Type": "application/jsonl"}}
            assert await api.post(f"{path}/send", 1) == (202, {"accepted": 1})
            assert await api.post(f"{path}/send", **lines) == (202, {"accepted": 2})
            assert await api.post(f"{path}/call", 4) == (200, [4])
            assert await api.post("/v1/rpc/Drain", {"relay": relay}) == (200, {})
            async with api.open("GET", f"{path}/outputs/out?follow=false&start={start}") as events:
                assert sorted(re.findall(r'"value":(\d)', await events.text())) == sorted("1234" * (n + 1))
    for n, api in enumerate(fleet.apis):
        assert (await api.post("/v1/relays/saga/run", n, key=f"run{n}"))[1]["outputs"] == [n]
        assert (await api.get("/v1/relays/saga/runs/run0"))[1]["status"] == "completed"
        assert web.failure(await api.post("/v1/relays/absent/call", 1)) == (404, "relay.not_found")


async def test_forwarded_inputs_are_batched(fleet, monkeypatch):
    shell, posted = fleet.owner_of(0).shards.owned[0].shell, []
    post, sending = shell.post, fleet.stranger_to(0).gateway.submits
    monkeypatch.setattr(shell, "post", lambda peer, message: (posted.append(message), post(peer, message)))
    fields = {"relay": fleet.echoes[0], "output": "out"}
    answers = await asyncio.gather(*(sending.submit(client_pb2.VERB_CALL, b"%d" % n, "", **fields) for n in range(50)))
    assert answers == [[b"%d" % n] for n in range(50)]
    assert [len(submit.bodies) for message in posted for submit in getattr(message, "submits", ())] == [50]


async def test_a_task_is_found_on_a_shard_that_is_not_that_of_its_id(fleet):
    for n, api in enumerate(fleet.apis):
        for shard in SHARDS:
            id, conversation = fleet.name_on(1, f"lost{n}-{shard}-"), fleet.name_on(shard, "talk")
            assert (await api.post(f"/v1/kinds/listener/start?conversation={conversation}", 0, key=id))[0] == 202
            assert await api.post("/v1/rpc/LocateTask", {"id": id}) == (200, {"shard": shard})
            assert (await api.get(f"/v1/tasks/{id}"))[1]["conversation_id"] == conversation
            assert (await fleet.client.admin.why(id))[0].subject == f"task:{id}"
            assert await api.post(f"/v1/tasks/{id}/signals/go", shard) == (200, {"delivered": True})
            assert (await api.get(f"/v1/tasks/{id}?wait=true"))[1]["outcome"]["result"] == shard
            assert await api.post(f"/v1/tasks/{id}/abort") == (202, {})
        assert (await api.post("/v1/kinds/same/execute", 7))[1]["result"] == 7
        for answer in api.get("/v1/tasks/no"), api.post("/v1/tasks/no/signals/go"), api.post("/v1/tasks/no/abort"):
            assert web.failure(await answer) == (404, "task.not_found")
    with refused("target.not_found"):
        await fleet.client.admin.why("no")


async def test_a_task_whose_start_is_on_its_way_is_waited_for(fleet, monkeypatch):
    id = fleet.name_on(shard := (shard_of("starter", len(SHARDS)) + 1) % len(SHARDS), "posted")
    shell, held, asked = fleet.owner_of(shard).shards.owned[shard].shell, [], []
    post = shell.post

    def hold_letters(peer, message):
        asked.append(type(message))
        held.append((peer, message)) if isinstance(message, peer_pb2.DeliverRequest) else post(peer, message)

    async def all_have_missed():
        return held and asked.count(peer_pb2.AwaitStartsRequest) == 3

    monkeypatch.setattr(shell, "post", hold_letters)
    api = fleet.apis[0]
    assert await api.post("/v1/relays/starter/call", id) == (200, [id])
    looks = (
        api.get(f"/v1/tasks/{id}"),
        api.post(f"/v1/tasks/{id}/signals/go"),
        api.post("/v1/rpc/LocateTask", {"id": id}),
    )
    answers = asyncio.gather(*looks)
    await eventually(all_have_missed)
    monkeypatch.undo()
    for letters in held:
        post(*letters)
    assert [status for status, _ in await answers] == [200, 200, 200]


async def test_a_stream_or_a_request_for_one_shard_is_only_for_its_owner(fleet):
    async def session(channel, shard):
        stream = client_pb2_grpc.ClientServiceStub(channel).Session(metadata=((SHARD_HEADER, shard),))
        await transport.admitted(stream)
        await stream.write(client_pb2.SessionRequest(open=bytes(16)))
        return (await stream.read()).welcome.index

    async def status(channel, shard):
        stub = admin_pb2_grpc.AdminServiceStub(channel)
        return (await stub.GetStatus(admin.GetStatusRequest(), metadata=((SHARD_HEADER, shard),))).shard.index

    for ask in session, status:
        async with transport.open_channel(fleet.owner_of(2).address) as channel:
            assert await ask(channel, "2") == 2
            with pytest.raises(grpc.aio.AioRpcError) as caught:
                await ask(channel, "3")
            assert transport.rpc_error(caught.value).code == "request.invalid"
        async with transport.open_channel(fleet.stranger_to(2).address) as channel:
            with pytest.raises(grpc.aio.AioRpcError) as caught:
                await ask(channel, "2")
            assert (caught.value.code().name, transport.rpc_error(caught.value)) == ("UNAVAILABLE", None)


async def test_tasks_are_listed_in_order_across_shards_and_counted(fleet):
    client, ids = fleet.client, [f"listed{n:02}" for n in range(14)]
    await asyncio.gather(*(client.execute("same", "fail", id=id) for id in ids))
    for options in {"status": "failed"}, {"kind": "same"}:
        for descending in False, True:
            found = await collect(client.admin.tasks(**options, descending=descending, page_size=3))
            assert [task.id for task in found if task.id in ids] == sorted(ids, reverse=descending)
    assert [task.id async for task in client.admin.tasks(status="failed", after=ids[8])] == ids[9:]
    assert (await client.admin.kinds())["same"].tasks["failed"] == 14
    status = await client.admin.status()
    assert (status.hosts, status.kinds["same"].tasks["failed"], status.kinds["same"].host_versions) == (1, 14, [1])


async def test_tasks_in_line_are_listed_shard_by_shard(fleet):
    class Unserved(web.Same, name="unserved"): ...

    client, ids = fleet.client, [f"queued{n}" for n in range(10)]
    await fleet.stop_host(await fleet.add_host(App(Unserved())))
    for id in ids:
        await client.start("unserved", 0, id=id)
    ids.sort(key=lambda id: shard_of(id, len(SHARDS)))

    async def listed(**options):
        return [task.id async for task in client.admin.tasks(status="pending", kind="unserved", **options)]

    assert await listed(page_size=3) == await listed() == ids
    assert await listed(page_size=2, descending=True) == ids[::-1]
    assert await listed(after=ids[4]) == ids[5:]
    messages = [finding.message for finding in await client.admin.why("unserved")]
    assert [int(re.match(r"on shard (\d)", message)[1]) for message in messages] == list(SHARDS)
    assert sum(int(re.search(r"(\d+) tasks? waiting", message)[1]) for message in messages) == 10


async def test_relays_and_schedules_are_listed_once_and_their_rules_span_shards(fleet):
    client, names = fleet.client, [f"made{n:02}" for n in range(15)]
    host = await fleet.add_host(App(Relay.flow("made", web.Echo())))
    for source, name in zip(["made", *names], names, strict=False):
        await client.create_relay(source, name)
        await client.admin.add_schedule(f"for-{name}", "0 0 1 1 *", relay=name)
    await fleet.stop_host(host)
    expected = sorted([*fleet.echoes, "saga", "signaller", "starter", "made", *names])
    assert [relay.name async for relay in client.admin.relays(page_size=3)] == expected
    assert [relay.name for relay in (await client.admin.status()).relays] == expected
    assert [schedule.relay for schedule in await client.admin.schedules()] == names
    for shard in SHARDS:
        with refused("relay.not_found"):
            await client.admin.add_schedule(fleet.name_on(shard), "0 0 1 1 *", relay="absent")
    for name in names:
        with refused("relay.busy", "other instances"):
            await client.admin.delete_relay("made")
        with refused("relay.busy", f"schedule 'for-{name}'"):
            await client.admin.delete_relay(name)
        await client.admin.remove_schedule(f"for-{name}")
        await client.admin.delete_relay(name)
    await client.admin.delete_relay("made")


async def test_a_host_is_listed_once_and_can_be_drained(fleet):
    client = fleet.client
    await fleet.add_host(App(web.Same()), name="twin")
    await fleet.add_host(App(web.Same()), name="twin")

    async def has(*names):
        return [host.name for host in await client.admin.hosts()] == list(names)

    await eventually(lambda: has("worker", "twin", "twin"))
    worker, first, _ = await client.admin.hosts()
    assert sorted(node.name.split("/")[0] for node in worker.nodes) == sorted(
        [*fleet.echoes, "saga", "signaller", "starter"]
    )
    assert sorted(kind.name for kind in worker.kinds) == ["approval", "listener", "review", "same"]
    with refused("request.invalid", "2 hosts", first.id):
        await client.admin.drain_host("twin")
    await client.admin.drain_host(first.id)
    await eventually(lambda: has("worker", "twin"))
    await client.admin.drain_host("twin")
    await eventually(lambda: has("worker"))


async def test_letters_are_carried_and_those_that_come_back_can_be_retried_or_dropped(fleet):
    client, tasuki, ids = fleet.client, Commands(fleet), [fleet.name_on(shard, "absent") for shard in SHARDS]
    await client.send_many("signaller", ids)

    async def have_come_back():
        return (await client.admin.status()).returned_letters == 3

    await eventually(have_come_back)
    letters = {
        letter["target"]: letter for page in await tasuki.pages("letters", "list", "--limit=2") for letter in page
    }
    assert {id: letter["value"] for id, letter in letters.items()} == {id: [id] for id in ids}
    assert "task.not_found" in (await tasuki("letters", "show", letters[ids[0]]["id"])).stdout
    assert "returned_letters" in (await tasuki("why", f"shard:{shard_of('signaller', len(SHARDS))}")).stdout
    await tasuki("letters", "drop", letters[ids[0]]["id"], exits=2)
    assert await tasuki.json("letters", "drop", letters[ids[0]]["id"], "--yes") == [{"count": 1}]
    await tasuki("letters", "show", letters[ids[0]]["id"], exits="letter.not_found")
    for id in ids[1:]:
        await client.start("listener", 0, id=id)
    assert await tasuki.json("letters", "retry") == [{"count": 2}]
    assert [(await client.wait(id)).result for id in ids[1:]] == [[id] for id in ids[1:]]
    assert await tasuki.json("letters", "list") == []


async def test_the_map_the_metrics_and_no_backup(fleet, tmp_path):
    tasuki, owners = Commands(fleet), [fleet.owner_of(shard).address for shard in SHARDS]
    [found] = await tasuki.json("cluster", "status", "--check")
    assert [shard["owner"] for shard in found["shards"]] == owners
    assert [shard["standbys"] for shard in found["shards"]] == [[fleet.stranger_to(it).address] for it in SHARDS]
    assert re.search(rf"2 +active +{owners[2]} ", (await tasuki("cluster", "status")).stdout)
    for api in fleet.apis:
        async with api.open("GET", "/metrics") as response:
            shown = re.findall(r'^tasuki_hosts\{shard="(\d)"\}', await response.text(), re.MULTILINE)
        assert sorted(map(int, shown)) == sorted(api.embedded.shards.owned)
    await tasuki("backup", tmp_path, exits="backup.sharded")
    assert not list(tmp_path.iterdir())
