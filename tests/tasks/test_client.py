"""Starting, reading and waiting for tasks, with each kind of client."""

import asyncio
import json
from contextlib import closing

import grpc
import pytest

from support import payments_app
from support.embedded import collect, refused
from support.proxy import Proxy
from support.scripted_tasks import At, Latch, echo, ending, entries_of, gate, has_status, parked, scripted
from tasuki import App, Client, Next, SyncClient
from tasuki_controller import rocks
from tasuki_controller.core.tuning import Tuning
from tasuki_proto import transport
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.v1 import client_pb2_grpc


async def test_an_id_starts_one_task(embedded):
    runs = []
    client = await embedded.start(App(scripted(lambda task: runs.append(task.id) or Next.complete(1)), echo()))
    assert await asyncio.gather(*(client.start("job", {"a": 1, "b": 2}, id="x") for _ in range(20))) == ["x"] * 20
    assert (await client.execute("job", {"b": 2, "a": 1}, id="x")).result == 1
    for kind, input in ("job", 2), ("echo", {"a": 1, "b": 2}):
        with refused("input.id_conflict", "'x'"):
            await client.start(kind, input, id="x")
    assert runs == ["x"]
    assert await client.start("echo") != await client.start("echo")


async def test_unknown_ids_and_kinds(embedded):
    client = await embedded.start(App(echo()))
    assert await client.get("nobody") is None
    for request in client.wait, client.abort, client.admin.retry_task, lambda id: client.signal(id, "go"):
        with refused("task.not_found", "'nobody'"):
            await request("nobody")
    for request in client.start, client.execute:
        with refused("task.unknown_kind", "'eco'", "'echo'"):
            await request("eco", id="x")
    assert await client.get("x") is None


@pytest.mark.parametrize("bad", ["", 5, "\ud800"])
async def test_bad_names_are_refused_and_the_client_goes_on(embedded, bad):
    client = await embedded.start(App(gate()))
    id = await client.start("gate")
    for request in (
        lambda: client.start("gate", id=bad),
        lambda: client.start("gate", conversation=bad),
        lambda: client.wait(bad),
        lambda: client.signal(id, bad),
        lambda: client.signal(id, "go", dedupe_id=bad),
        lambda: client.append(bad, "note"),
        lambda: client.append("c", bad),
        lambda: client.wait_idle(bad),
    ):
        with refused("request.invalid"):
            await request()
    assert await client.signal(id, "go")


async def test_get_follows_a_task_and_runs_nothing(embedded):
    latch = Latch()

    async def first(task):
        await latch.hold(task)
        return Next.receive(At(1, "kept"), "go")

    app = App(scripted(first, lambda task: Next.complete(5), version=2))
    client = await embedded.start(app)
    await embedded.stop_hosts()
    id = await client.start("job", [1], conversation="c", background=True)
    state = await client.get(id)
    assert (state.status, state.waiting.on, state.checkpoint, state.outcome) == ("pending", "host", None, None)
    assert await client.get(id) == state

    await embedded.add_host(app)
    task = await latch.reached()
    assert (task.id, task.conversation_id, task.kind, task.version, task.input) == (id, "c", "job", 2, [1])
    assert (task.owner, task.background, task.abort_requested, task.checkpoint) == (None, True, False, At())
    assert (dict(task.memos), task.results, task.signal, task.timed_out) == ({}, [], None, False)
    assert (await client.get(id)).status == "running"

    latch.open()
    [state] = await parked(client, id)
    assert state.checkpoint == {"_tag": "At", "step": 1, "data": "kept"}
    assert (state.waiting.on, state.waiting.names) == ("signal", ["go"])
    assert (state.abort_requested, state.blocked) == (False, None)
    await client.signal(id, "go")
    outcome = await client.wait(id)
    assert (await client.get(id)).outcome == outcome


async def test_cancelling_timing_out_or_closing_stops_only_the_wait(embedded):
    client = await embedded.start(App(gate()))
    id, other = await client.start("gate"), Client(embedded.address)
    cancelled, kept, closed = (asyncio.create_task(each.wait(id)) for each in (client, client, other))
    await parked(other, id)
    cancelled.cancel()
    with pytest.raises(Exception) as caught:
        await client.wait(id, timeout=0.02)
    assert caught.value.code.endswith(".timeout") and "task" in caught.value.message
    await other.close()
    with refused("client.closed"):
        await closed
    assert not (await client.get(id)).abort_requested
    await client.signal(id, "go", 1)
    assert (await kept).result == 1


async def test_a_write_that_fails_is_not_acknowledged_and_a_wait_outlasts_it(embedded, monkeypatch):
    failed = asyncio.Event()

    def full(*arguments):
        failed.set()
        raise OSError("no space left on device")

    client = await embedded.start(App(gate()))
    await parked(client, id := await client.start("gate"))
    with monkeypatch.context() as patch:
        patch.setattr(rocks.RocksDisk, "write", full)
        signalling, waiting = asyncio.create_task(client.signal(id, "go", 1)), asyncio.create_task(client.wait(id))
        await failed.wait()
        await embedded.stop_controller()
    assert not (signalling.done() or waiting.done())
    await embedded.start_controller()
    assert await signalling and (await waiting).result == 1


async def test_what_a_client_resends_after_a_lost_reply_applies_once(embedded):
    def note(task):
        return lambda tx: tx.append("signal", task.signal.payload) or Next.receive(At(1), "go")

    direct = await embedded.start(App(scripted(lambda task: Next.receive(At(1), "go"), note)))
    with closing(Proxy(embedded.address)) as proxy:
        async with Client(proxy.address) as client:
            await client.append("c", "first")
            proxy.lose_replies()
            start = client.start("job", id="x", conversation="c")
            sent = asyncio.gather(client.append("c", "entry"), start, client.signal("x", "go", 1))
            await anext(following := direct.entries("c", start=2, follow=True))
            proxy.reset()
            assert await sent == [1, "x", True]
    await direct.signal("x", "go", 2)
    assert (await anext(following)).data == 2
    await following.aclose()


async def test_entries_are_read_in_pages_from_an_offset_and_followed(embedded):
    async def read(task):
        return Next.complete([[e.data for e in await task.entries()], [e.data async for e in task.entries(5)]])

    client = await embedded.start(App(scripted(read)), tuning=Tuning(page_records=2))
    assert await entries_of(client, "c") == []
    following = client.entries("c", follow=True)
    first = asyncio.ensure_future(anext(following))
    assert [await client.append("c", "note", n) for n in range(7)] == list(range(7))
    assert [(await first).data, *[(await anext(following)).data for _ in range(6)]] == list(range(7))
    await following.aclose()
    assert [(e.offset, e.task_id) async for e in client.entries("c", start=4)] == [(4, None), (5, None), (6, None)]
    assert await collect(client.entries("c", start=99)) == []
    assert (await client.execute("job", conversation="c")).result == [list(range(7)), [5, 6]]


async def test_a_task_with_no_conversation_has_its_own(embedded):
    def write(task):
        return lambda tx: [tx.set(name, task.conversation_id) for name in "abcde"] and Next.complete()

    client = await embedded.start(App(scripted(write), echo()), tuning=Tuning(page_records=2))
    await client.execute("job", id="x")
    assert (await client.get("x")).conversation_id == "task:x"
    assert await client.conversation_state("task:x") == dict.fromkeys("abcde", "task:x")
    assert await client.conversation_state("task:x", "b") == "task:x"
    assert await client.conversation_state("task:x", "absent") is None
    assert await client.conversation_state("task:y") == {}
    with refused("conversation.not_found"):
        await client.start("echo", conversation="task:y")


async def test_a_conversation_can_be_deleted_once_it_is_idle(embedded):
    client = await embedded.start(App(gate()))
    id = await client.start("gate", conversation="c")
    with refused("conversation.busy"):
        await client.admin.delete_conversation("c")
    await client.abort(id)
    await client.wait_idle("c")
    await client.admin.delete_conversation("c")
    assert await entries_of(client, "c") == []
    assert await client.append("c", "note") == 0


async def test_the_blocking_client_does_all_the_same(embedded):
    await embedded.start(payments_app.app, App(gate()))

    def use():
        with SyncClient(embedded.address) as client:
            assert client.execute(payments_app.Email, "four").unwrap() == 4
            first, second, third = (client.start("gate", conversation="c") for _ in range(3))
            assert client.signal(first, "go", 1, dedupe_id="once")
            assert client.wait(first).result == client.get(first).outcome.result == 1
            client.abort(second)
            assert ending(client.wait(second)) == ("aborted", "task.aborted")
            client.abort_conversation("c")
            client.wait_idle("c")
            assert client.append("c", "note", 1) == 2
            assert [entry.data for entry in client.entries("c")] == [second, third, 1]
            assert (client.conversation_state("c"), client.get("nobody")) == ({}, None)
            assert client.admin.kinds()["gate"].tasks["aborted"] == 2
            with refused("task.not_found"):
                client.wait("nobody")

    await asyncio.to_thread(use)


@pytest.fixture
async def stub(embedded):
    await embedded.start(App(gate()))
    async with transport.open_channel(embedded.address) as channel:
        yield client_pb2_grpc.ClientServiceStub(channel)


async def refusal(request):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await request
    return transport.rpc_error(caught.value).code


async def test_the_unary_rpcs_need_nothing_but_grpc(stub):
    for _ in range(2):
        assert (await stub.StartTask(pb.StartTaskRequest(kind="gate", json="1", id="x", conversation="c"))).id == "x"
    other = (await stub.StartTask(pb.StartTaskRequest(kind="gate", json="1", conversation="c"))).id
    assert (await stub.SignalTask(pb.SignalTaskRequest(id="x", name="go", json="[2]"))).delivered
    ended = json.loads((await stub.GetTask(pb.GetTaskRequest(id="x", wait=True))).json)
    assert ended["outcome"] == {"id": "x", "status": "completed", "result": [2]}
    assert not (await stub.SignalTask(pb.SignalTaskRequest(id="x", name="go", json="3"))).delivered
    await stub.AbortTask(pb.AbortTaskRequest(id=other))
    await stub.WaitIdle(pb.WaitIdleRequest(conversation="c"))
    assert (await stub.AppendEntry(pb.AppendEntryRequest(conversation="c", kind="note", json="4"))).offset == 1
    assert (await stub.ReadEntries(pb.ReadEntriesRequest(conversation="c"))).page.kinds == ["aborted", "note"]
    assert await refusal(stub.StartTask(pb.StartTaskRequest(kind="no", json="1"))) == "task.unknown_kind"
    assert await refusal(stub.StartTask(pb.StartTaskRequest(kind="gate", json="2", id="x"))) == "input.id_conflict"
    assert await refusal(stub.GetTask(pb.GetTaskRequest(id="nobody", wait=True))) == "task.not_found"


@pytest.mark.parametrize("text", ["{", "1 2", "1e999"], ids=["open", "two", "huge"])
async def test_text_that_is_not_json_harms_no_task_and_no_conversation(embedded, stub, text):
    client = embedded.client
    id = await client.start("gate", conversation="c")
    entry = pb.AppendEntryRequest(conversation="c", kind="note", json=text)
    assert await refusal(stub.AppendEntry(entry)) == "value.invalid"
    assert await refusal(stub.SignalTask(pb.SignalTaskRequest(id=id, name="go", json=text))) == "value.invalid"
    assert await entries_of(client, "c") == []
    await parked(client, id)
    await stub.StartTask(pb.StartTaskRequest(kind="gate", json=text, id="bad"))
    assert (await has_status(client, "bad", "faulted")).outcome.error.code == "input.invalid"
