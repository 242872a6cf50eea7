"""Generated messages and files crash nothing. The modules that make them say how to search for longer."""

import asyncio
import logging
import os
from collections import Counter
from random import Random
from unittest.mock import ANY

import grpc
import pytest

from support import fuzzing, web, wild_files
from support.commands import Commands
from support.garbage import METHODS, Garbage, messages_in
from support.plain_host import PlainHost
from tasuki_controller import parsing
from tasuki_proto import limits, transport
from tasuki_proto.v1 import host_pb2
from tasuki_testkit.simulator import workloads

pytestmark = pytest.mark.slow

PADDING = b"\xfa\x07\x80\x80\x02" + bytes(2**15)
ROUNDS = int(os.environ.get("GENERATED_ROUNDS", 6))
ANSWERS = {grpc.StatusCode.OK, grpc.StatusCode.NOT_FOUND, grpc.StatusCode.FAILED_PRECONDITION}


@pytest.mark.parametrize("workload", [name for name in workloads.WORKLOADS if name not in ("shards", "takeover")])
def test_the_core_survives_damaged_traffic_and_an_honest_host_then_finishes(workload):
    counts = Counter()
    for trial in fuzzing.trials(workloads.ROTATION.index(workload), 12, counts):
        trial.play()
    assert counts["error: protocol.violation"] and counts["messages generated"] > 100


async def call(channel, method, data):
    """What it answers at once. A request that waits is given up."""
    path = f"/{method.containing_service.full_name}/{method.name}"
    stream = channel.stream_stream(path)(iter([data]))
    ended = asyncio.create_task(drain(stream))
    await asyncio.wait([ended], timeout=0.05)
    stream.cancel()
    return await ended


async def drain(stream):
    try:
        async for _ in stream:
            pass
    except (grpc.aio.AioRpcError, asyncio.CancelledError):
        pass
    return await stream.code()


async def test_every_rpc_survives_generated_and_undecodable_requests(embedded, caplog):
    client, random = await embedded.start(web.app), Random(0)
    garbage, world = Garbage(random), embedded.controller.shell.world
    garbage.teach("id", await client.start("listener", conversation="a"), await client.start_run("saga", 0))
    garbage.teach("kind", *world.kinds)
    for name in "relay", "node":
        garbage.teach(name, "counter", "echo", "saga")
    garbage.learn(host_pb2.AttachRequest(hello=PlainHost(world).hello))
    codes = Counter()
    async with transport.open_channel(embedded.address) as channel:
        for _ in range(ROUNDS):
            for method in METHODS:
                data = garbage.request(method).SerializeToString()
                cut = random.randint(0, len(data))
                for each in data, data[:cut] + random.randbytes(random.randrange(4)):
                    codes[await call(channel, method, each)] += 1
    print(codes)
    assert codes.keys() - {grpc.StatusCode.CANCELLED} == ANSWERS
    errors = [each.getMessage() for each in caplog.records if each.levelno >= logging.ERROR]
    # gRPC logs this when a caller cancels just as it is answered.
    assert [error for error in errors if "ExecuteBatchError" not in error] == []
    await embedded.restart(web.app)
    assert (await client.execute("same", 7)).result == 7


async def test_bytes_that_are_no_message_are_refused_by_name(embedded):
    await embedded.start()
    async with transport.open_channel(embedded.address) as channel:
        with pytest.raises(grpc.aio.AioRpcError) as caught:
            await channel.unary_unary("/tasuki.v1.ClientService/Send")(b"\xff")
        stream = channel.stream_stream("/tasuki.v1.HostService/Attach", None, host_pb2.AttachResponse.FromString)()
        await stream.write(b"\xff")
        assert transport.rpc_error(caught.value).code == (await stream.read()).error.code == "protocol.violation"


def test_counting_fields_lets_through_what_protobuf_reads_unless_it_has_too_many(monkeypatch):
    garbage = Garbage(Random(0))
    for method in METHODS * 10:
        message = garbage.request(method)
        data, parts = message.SerializeToString(), list(messages_in(message))
        # An unknown field makes it large enough to be counted.
        monkeypatch.setattr(limits, "REQUEST_FIELDS", 10_000)
        assert isinstance(parsing.parse(type(message), data + PADDING), type(message))
        if len(parts) > 1:
            monkeypatch.setattr(limits, "REQUEST_FIELDS", (len(parts) - 2) // 2)
            assert parsing.parse(type(message), data).code == "limit.exceeded"


def test_a_generated_file_gives_legal_values_or_an_error():
    outcomes = Counter(map(wild_files.outcome, range(2000)))
    assert {"read", "file.malformed", "file.header", "file.encoding", "limit.exceeded"} <= outcomes.keys()


async def test_the_commands_say_what_is_wrong_with_a_generated_file(embedded, tmp_path):
    await embedded.start(web.app)
    commands, endings = Commands(embedded), Counter()
    for seed in range(5 * ROUNDS):
        suffix, data, flags = wild_files.generate(Random(seed))
        (path := tmp_path / f"{seed}.{suffix}").write_bytes(data)
        options = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        for arguments in ["send", "echo", path, *options], ["relay", "create", "echo", seed, "--init-values", path]:
            ending = (await commands(*arguments, exits=ANY)).exception
            endings[ending and ending.code] += 1
    print(endings)
    assert endings[None] and endings["file.malformed"]
