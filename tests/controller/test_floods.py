"""What a peer can pile up is bounded, and what it is sent fits gRPC's default limit."""

import asyncio
import json

import pytest

from support import web
from support.embedded import values_of
from tasuki import App, Ctx, NonRetryable, Relay, State, Tasklet, change
from tasuki_proto import limits, transport
from tasuki_proto.v1 import admin_pb2, client_pb2_grpc, host_pb2, task_pb2, topology_pb2
from tasuki_proto.v1 import client_pb2 as pb

DEFAULT_MESSAGE_BYTES = 4 * limits.MIB


def refusals(client):
    return [each.error.code for response in client.hear() for each in response.refusals]


def test_a_client_that_never_confirms_is_cut_off_and_loses_no_answer(bench, monkeypatch):
    monkeypatch.setattr(limits, "SESSION_RESPONSES", 3)
    host, client = bench.host(), bench.session()
    for key in "abcde":
        client.call(key, "")
        host.finish_all()
    assert (client.error, bench.output()) == ("limit.exceeded", list("abcd"))
    again = bench.peer()
    again.say(pb.SessionRequest(open=client.number.to_bytes(16)))
    assert [ticket for response in again.hear() for ticket in response.answered] == [1, 2, 3, 4]


@pytest.mark.parametrize("flood", ["sends to a full mailbox", "repeats of a call", "waits for a run"])
def test_operations_that_wait_in_memory_are_bounded(bench, monkeypatch, flood):
    monkeypatch.setattr(limits, "SESSION_WAITS", 3)
    hello = bench.hello(mailbox_capacity=1)
    hello.relays[0].steps = flood == "waits for a run"
    host, client = bench.host(hello), bench.session()
    bench.session().call("x", "id")
    send = (lambda: client.send("x")) if flood.startswith("sends") else (lambda: client.call("x", "id"))
    for _ in range(5):
        send()
    assert refusals(client) == ["limit.exceeded"]
    host.finish_all()
    send()
    assert refusals(client) == []


def test_named_readers_are_bounded(bench, monkeypatch):
    monkeypatch.setattr(limits, "READERS", 2)
    bench.host()
    assert [getattr(bench.read(reader=name), "code", "") for name in "abca"] == ["", "", "limit.exceeded", ""]


def test_a_call_stops_collecting_once_its_answer_is_too_large(bench, monkeypatch):
    monkeypatch.setattr(limits, "ANSWER_BYTES", 100)
    host, client = bench.host(nodes="ab"), bench.session()
    client.call("x", "")
    host.finish(*host.work(), values=[b'{"key":"%d"}' % key for key in range(3)], value_ends=[3])
    host.finish_all()
    assert (refusals(client), bench.output()) == (["limit.exceeded"], list("012"))


def test_endless_chunks_of_a_state_fail_the_read(bench, monkeypatch):
    monkeypatch.setattr(limits, "ANSWER_BYTES", 1000)
    host, reader = bench.host(), bench.peer()
    bench.session().send("x")
    host.finish_all()
    reader.say(pb.ReadCellsRequest(relay="relay", node="a"))
    [asked] = [each for response in host.hear() for each in response.inspects]
    host.say(host_pb2.AttachRequest(states=[host_pb2.StateChunk(id=asked.id, data=bytes(600))] * 3))
    assert (reader.error, bench.core.world.inspections) == ("limit.exceeded", {})


async def test_a_client_that_does_not_read_is_not_read_either(embedded):
    await embedded.start(web.app)
    await embedded.client.execute("same", "x" * 200_000, id="large")
    async with transport.open_channel(embedded.address) as channel:
        session = client_pb2_grpc.ClientServiceStub(channel).Session()
        await session.write(pb.SessionRequest(open=bytes(16)))
        tickets = range(1, 301)

        async def write():
            for ticket in tickets:
                submit = pb.Submit(first_ticket=ticket, verb=pb.VERB_WAIT_TASK, bodies=[b""], ids=["large"])
                await session.write(pb.SessionRequest(submits=[submit]))
                # One answer to a response.
                await embedded.client.get("none")

        await asyncio.wait([writing := asyncio.create_task(write())], timeout=5)
        assert embedded.controller.shell.world.sessions[bytes(16)].record.last_ticket < tickets[-1] - 50
        answered = []
        while len(answered) < len(tickets):
            answered += (await session.read()).answered
        await writing
        assert answered == list(tickets)


def rows_of(bench, request, field, go_on):
    """Every page fits, and there is more than one."""
    rows, pages = [], 0
    while request is not None:
        page = bench.ask(request)
        assert page.ByteSize() <= DEFAULT_MESSAGE_BYTES
        rows, pages = rows + list(field(page)), pages + 1
        request = go_on(page)
    assert pages > 1
    return rows


def text(size):
    return b'"%b"' % (b"x" * size)


SIZES = [1_900_000, 3_000_000, 10]


@pytest.mark.parametrize("heavy", ["values", "keys"])
def test_a_page_of_an_output_fits(bench, heavy):
    host = bench.host()
    bench.session().send("x" if heavy == "values" else "é" * 512)
    values = list(map(text, SIZES)) if heavy == "values" else [b"0"] * 5000
    host.finish(*host.work(), values=values, value_ends=[len(values)])

    def after(page):
        start = page.start + len(page.values)
        return pb.ReadRequest(relay="relay", output="out", start=start) if start < page.end else None

    assert rows_of(bench, pb.ReadRequest(relay="relay", output="out"), lambda page: page.values, after) == values


def test_a_page_of_dead_letters_or_entries_fits(bench):
    bench.host()
    bodies, client = list(map(text, SIZES)), bench.session()
    client.send(*SIZES, bodies=bodies)
    client.send(*SIZES, bodies=bodies, verb=pb.VERB_APPEND, conversation="c")

    def more_letters(page):
        return pb.ListDeadLettersRequest(relay="relay", after=page.dead_letters[-1].id) if page.more else None

    def more_entries(response):
        start = response.page.start + len(response.page.values)
        return pb.ReadEntriesRequest(conversation="c", start=start) if start < response.page.end else None

    letters = rows_of(bench, pb.ListDeadLettersRequest(relay="relay"), lambda page: page.dead_letters, more_letters)
    entries = rows_of(bench, pb.ReadEntriesRequest(conversation="c"), lambda each: each.page.values, more_entries)
    assert [letter.input for letter in letters] == entries == bodies


def test_long_errors_fit_the_pages_of_runs_and_a_session(bench):
    hello = bench.hello()
    hello.relays[0].steps = True
    host, client = bench.host(hello), bench.session()
    client.send(*range(400), verb=pb.VERB_CALL)
    [work] = host.work()
    rejections = [{"input": index, "error": {"message": "x" * 20_000}} for index in range(400)]
    host.finish(work, rejections=rejections, values=[], changes=[], value_ends=[0] * 400, change_ends=[0] * 400)
    responses = client.hear()
    assert max(each.ByteSize() for each in responses) <= DEFAULT_MESSAGE_BYTES
    assert sorted(refusal.ticket for each in responses for refusal in each.refusals) == list(range(1, 401))

    def after(page):
        return admin_pb2.ListRunsRequest(relay="relay", after=page.next) if page.next else None

    assert len(rows_of(bench, admin_pb2.ListRunsRequest(relay="relay"), lambda page: page.runs, after)) == 400


class Pile(State):
    texts: list[str] = []

    @change
    def added(self, text: str) -> None:
        self.texts.append(text)


class Piler(Tasklet, name="piler"):
    async def run(self, input: int, state: Pile, ctx: Ctx) -> None:
        if input < 0:
            raise NonRetryable("x" * 8000)
        state.added("x" * input)
        ctx.emit(len(state.texts))


async def test_small_inputs_with_large_effects_never_add_up_to_a_message_that_is_refused(embedded, monkeypatch):
    options = transport.stream_options
    monkeypatch.setattr(transport, "stream_options", lambda seconds, most=DEFAULT_MESSAGE_BYTES: options(seconds, most))
    # No run is cut short for being slow.
    monkeypatch.setattr("tasuki_host.attachment.SLOW_SECONDS", 1000)
    client = await embedded.start(App(Relay.flow("pile", Piler())))
    epoch = next(iter(embedded.controller.shell.world.hosts))
    await client.send_many("pile", [500_000] * 16 + [-1] * 2000)
    assert await values_of(client, "pile") == list(range(1, 17))
    assert await client.state("pile", "piler", None) == {"texts": ["x" * 500_000] * 16}
    assert list(embedded.controller.shell.world.hosts) == [epoch]


def doubling_schema():
    levels = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(100)}
    return json.dumps({"$ref": "#/$defs/0", "$defs": levels | {"100": {"type": "string"}}})


ABSURD = {
    "a key that JSON escapes": lambda hello: hello.tasklets[0].key_by.append('a"b'),
    "a key very deep": lambda hello: hello.tasklets[0].key_by.extend(["a"] * 100_000),
    "a schema that doubles": lambda hello: setattr(hello.tasklets[0], "input_schema", doubling_schema()),
    "a schema that is not JSON": lambda hello: hello.kinds.add(name="k", version=1, input_schema="{"),
    "a long codec": lambda hello: setattr(hello.tasklets[0], "state_codec", "x" * 1025),
    "a long name": lambda hello: setattr(hello, "name", "x" * 1025),
    "a long port": lambda hello: setattr(hello.relays[0].outputs[0].after[0], "port", "x" * 1025),
    "nodes": lambda hello: hello.relays[0].nodes.extend([topology_pb2.Node()] * limits.NODES),
    "edges": lambda hello: hello.relays[0].nodes[0].after.extend([topology_pb2.Edge()] * limits.EDGES),
    "kinds": lambda hello: hello.kinds.extend([task_pb2.Kind()] * 100_000),
}


@pytest.mark.parametrize("flaw", ABSURD)
def test_an_absurd_registration_is_refused_and_stores_nothing(bench, flaw):
    ABSURD[flaw](hello := bench.hello())
    assert bench.host(hello).error == "topology.invalid_setting"
    assert bench.read().code == "relay.not_found"
