"""A host's messages in parts, over real gRPC. The parts are shrunk, so that little has to move."""

import asyncio
import random
from dataclasses import dataclass

import pytest

from support.embedded import collect, dead_letters_of, eventually, values_of
from tasuki import App, Ctx, Next, Relay, RunningTask, State, Task, Tasklet, change, phase
from tasuki_controller.core.tuning import Tuning
from tasuki_proto import limits, parts, transport
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_proto.v1 import host_pb2_grpc, topology_pb2
from tasuki_testkit import Harness


def texts(count):
    return [f"{number:語>300}" for number in range(count)]


class Kept(State):
    texts: list[str] = []

    @change
    def added(self, text: str) -> None:
        self.texts.append(text)


class Many(Tasklet, name="many"):
    def run(self, input: int, state: Kept, ctx: Ctx) -> None:
        for text in texts(input):
            state.added(text)
            ctx.emit(text)


@dataclass
class Begin: ...


class Writer(Task[int, Begin, None], name="writer", version=1):
    def initial(self, input: int) -> Begin:
        return Begin()

    @phase
    def begin(self, task: RunningTask[int, Begin]):
        def write(tx):
            for text in texts(task.input):
                tx.append("text", text)
            return Next.complete(None)

        return write


APP = App(Relay.flow("many", Many()), Writer())


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(limits, "PART_BYTES", 1000)


@pytest.fixture
async def attach(embedded):
    """Gives a stream that holds the work for one input of the relay "raw", and a message that finishes it."""
    client = await embedded.start(tuning=Tuning(sweep_ms=20, silence_ms=0))
    async with transport.open_channel(embedded.address) as channel:

        async def attach(**settings):
            relay = topology_pb2.Relay(name="raw", nodes=[{"name": "a", "tasklet": "a", "handler": 0}])
            relay.outputs.add(name="out", after=[{"node": "a", "port": "out"}])
            stream = host_pb2_grpc.HostServiceStub(channel).Attach()
            await stream.write(pb.AttachRequest(hello={"tasklets": [{"name": "a", **settings}], "relays": [relay]}))
            response = await stream.read()
            await client.send("raw", 1, id="only")
            while not response.work:
                response = await stream.read()
            [work] = response.work
            result = pb.Result(lease=work.lease, keys=work.keys, change_seqs=[0], counts=[1], change_ends=[0])
            result.MergeFrom(pb.Result(values=[b'"%b"' % (b"x" * 998)] * 30, value_ends=[30]))
            request = pb.AttachRequest(results=[result], asks_heard=True)
            return stream, list(map(pb.AttachRequest.FromString, parts.encoded(request)))

        yield attach


def test_any_message_is_joined_as_it_was_cut():
    joiner, seeded = parts.Joiner(), random.Random(0)
    for size in [*range(985, 1005), *range(1985, 2005), 10_000]:
        request = pb.AttachRequest(snapshots=[{"data": seeded.randbytes(size)}])
        sent = list(map(pb.AttachRequest.FromString, parts.encoded(request)))
        if sent != [request]:
            joined = [joiner.add(each.part) for each in sent]
            assert request.ByteSize() > 1000 and joined == [None] * (len(sent) - 1) + [request.SerializeToString()]


async def test_attempts_and_commits_in_parts_commit_whole_among_small_ones(embedded):
    client = await embedded.start(APP)
    counts = [0, 20, 1, 5]
    assert await asyncio.gather(*(client.call("many", count) for count in counts)) == list(map(texts, counts))
    assert (await client.execute("writer", 20, conversation="talk")).status == "completed"
    await embedded.restart(APP)
    assert await client.state("many", "many", None) == {"texts": [text for n in counts for text in texts(n)]}
    assert [entry.data for entry in await collect(client.entries("talk"))] == texts(20)


async def test_the_test_kit_joins_parts_too():
    async with Harness(APP) as harness:
        assert await harness.call("many", 20) == texts(20)


async def test_too_many_items_fail_the_attempt_or_the_commit(embedded, monkeypatch):
    monkeypatch.setattr(limits, "ATTEMPT_ITEMS", 5000)
    client = await embedded.start(APP)
    await client.send_many("many", [2501, 1])
    [letter] = await dead_letters_of(client, "many")
    assert letter.code == "limit.exceeded" and "5,002 items; the limit is 5,000" in letter.error
    assert await values_of(client, "many") == texts(1)
    monkeypatch.setattr(limits, "ATTEMPT_ITEMS", 5)
    assert (await client.execute("writer", 5)).status == "completed"
    assert "6 items; the limit is 5" in (await client.execute("writer", 6)).error.message


async def test_a_host_that_is_sending_parts_is_not_silent_and_is_heard_once(embedded, attach):
    stream, sent = await attach(timeout_seconds=0.7)
    for request in sent:
        await asyncio.sleep(0.03)
        await stream.write(request)
    response = await stream.read()
    assert (response.error.code, response.heard) == ("", 2)
    assert len(await values_of(embedded.client, "raw")) == 30


async def test_a_stream_that_breaks_between_parts_leaves_the_input_to_the_next_host(embedded, attach):
    stream, sent = await attach()
    for request in sent[:-1]:
        await stream.write(request)
    stream.cancel()

    async def has_no_host():
        return not await embedded.client.admin.hosts()

    await eventually(has_no_host)
    assert await collect(embedded.client.read("raw")) == []
    stream, sent = await attach()
    for request in sent:
        await stream.write(request)
    assert len(await values_of(embedded.client, "raw")) == 30


def whole(data):
    return pb.AttachRequest(part={"data": data, "last": True})


FAULTS = {
    "something between": (lambda sent: [sent[0], pb.AttachRequest()], "protocol.violation"),
    "something beside": (lambda sent: [pb.AttachRequest(part=sent[0].part, drain=True)], "protocol.violation"),
    "a part is missing": (lambda sent: [sent[0], sent[-1]], "protocol.violation"),
    "a part in a part": (lambda sent: [whole(sent[0].SerializeToString())], "protocol.violation"),
    "too many bytes": (lambda sent: sent[:6], "limit.exceeded"),
    "too many fields": (lambda sent: [whole(b"\x1a\x00" * 1000)], "limit.exceeded"),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_bad_parts_end_the_stream_and_commit_nothing(embedded, attach, monkeypatch, fault):
    damage, code = FAULTS[fault]
    stream, sent = await attach()
    monkeypatch.setattr(limits, "JOINED_BYTES", 5000)
    monkeypatch.setattr(limits, "REQUEST_FIELDS", 900)
    for request in damage(sent):
        await stream.write(request)
    assert (await stream.read()).error.code == code
    assert await collect(embedded.client.read("raw")) == []
