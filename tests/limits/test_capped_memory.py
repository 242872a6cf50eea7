"""Input far past a limit, given to real processes that have too little memory to hold it."""

import asyncio
import re
import resource
import subprocess
import sys
import zlib
from itertools import chain, repeat
from pathlib import Path

import grpc
import pytest

from support.cluster import ROOT, TASUKI, Cluster, clean_environment
from support.embedded import refused
from tasuki import Client
from tasuki_proto import limits, transport
from tasuki_proto.limits import MIB
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.v1 import client_pb2_grpc

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps another process's memory"),
]

ROOM_BYTES = 320 * MIB
# A refusal is quick if no more than this was taken first, with what pipes and sockets hold.
TAKEN_BYTES = 4 * limits.VALUE_BYTES


def cap(process):
    held = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024
    resource.prlimit(
        process.pid, resource.RLIMIT_DATA, (held + ROOM_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1])
    )


def cap_command():
    resource.setrlimit(resource.RLIMIT_DATA, (2 * ROOM_BYTES,) * 2)


def endless(start, filler):
    return chain([start], repeat(filler * (MIB // len(filler)), TAKEN_BYTES // MIB))


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("capped"))
    try:
        controller = cluster.start_controller("--http", "127.0.0.1:0")
        cluster.http_port = int(controller.wait_for_log(r"http://127.0.0.1:(\d+)")[1])
        cluster.start_host(ROOT / "tests/support/ledger_app.py")
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
async def capped(processes):
    cap(processes.controller)
    yield processes
    async with Client(processes.address, connect_seconds=5) as client:
        assert await client.call("ledger", {"payer": "a", "payee": "b", "amount": 1})
    assert "MemoryError" not in processes.controller.log


@pytest.fixture
async def channel(capped):
    async with transport.open_channel(capped.address) as channel:
        yield channel


@pytest.mark.parametrize(
    ("method", "compression"),
    [("HostService/Attach", None), ("ClientService/Send", None), ("ClientService/Session", grpc.Compression.Gzip)],
)
async def test_a_grpc_message_larger_than_the_memory_is_refused(channel, method, compression):
    call = channel.stream_stream(f"/tasuki.v1.{method}")(iter([bytes(ROOM_BYTES + MIB)]), compression=compression)
    assert await call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "larger than max" in await call.details()


@pytest.mark.parametrize(("byte", "size", "count"), [(b"[", 16 * MIB, 1), (b"0", 32 * MIB, 1), (b"0", 1, 2_000_000)])
async def test_a_message_that_fits_is_refused_for_what_it_holds(channel, byte, size, count):
    submit = pb.Submit(first_ticket=1, verb=pb.VERB_SEND_MANY, relay="ledger", bodies=[byte * size] * count)
    session = client_pb2_grpc.ClientServiceStub(channel).Session()
    await session.write(pb.SessionRequest(open=size.to_bytes(16), submits=[submit]))
    _, response = await session.read(), await session.read()
    assert (response.refusals[0] if response.refusals else response).error.code == "limit.exceeded"


async def test_a_message_of_millions_of_empty_fields_is_refused_before_it_is_parsed(channel):
    empty_submit = pb.SessionRequest(submits=[{}]).SerializeToString()
    session = channel.stream_stream("/tasuki.v1.ClientService/Session", None, pb.SessionResponse.FromString)()
    await session.write(empty_submit * 8_000_000)
    error = (await session.read()).error
    assert error.code == "limit.exceeded" and "fields in the message" in error.message


async def test_a_client_refuses_what_would_not_fit_a_message(capped, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_BYTES", 100)
    async with Client(capped.address) as client:
        with refused("limit.exceeded", "init_values"):
            await client.create_relay("ledger", "other", {"payers": {key: {} for key in range(50)}})


def gzipped_zeros():
    """Four GiB in about four MiB."""
    packer = zlib.compressobj(wbits=31)
    first, block = (packer.compress(b"0" * MIB) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return [first + block * 4096]


@pytest.mark.parametrize("kind", ["application/json", "application/jsonl"])
@pytest.mark.parametrize("form", ["endless", "inflating", "deep"])
async def test_an_http_body_is_refused_before_it_ends(capped, kind, form):
    pieces = {"endless": lambda: endless(b'"', b"x"), "inflating": gzipped_zeros, "deep": lambda: endless(b"[", b"[")}
    reader, writer = await asyncio.open_connection("127.0.0.1", capped.http_port)
    head = f"POST /v1/relays/ledger/send HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\n"
    writer.write(f"{head}{'Content-Encoding: gzip' if form == 'inflating' else 'Accept: */*'}\r\n".encode())
    writer.write(b"Transfer-Encoding: chunked\r\n\r\n")
    writer.writelines(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces[form]())
    text = await asyncio.wait_for(reader.readuntil(b"}"), 60)
    writer.transport.abort()
    assert b" 413 " in text and b"limit.exceeded" in text


FILES = {
    "a line": ("jsonl", b'{"payer": "', b"x", "limit.exceeded"),
    "an item": ("json", b'[{"payer": [', b'"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",\n', "limit.exceeded"),
    "a cell": ("csv", b'payer,payee,amount\n"', b"x" * 1000 + b"\n", "limit.exceeded"),
    "nesting": ("json", b"[", b"[", "limit.exceeded"),
    "columns": ("csv", b"a," * 4 * MIB, b"\n", "limit.exceeded"),
    "empty lines": ("csv", b"", b"\n", "file.header"),
}


@pytest.mark.parametrize("what", FILES)
def test_a_file_is_refused_before_it_ends(capped, what):
    form, start, filler, code = FILES[what]
    arguments = [*TASUKI, "send", "ledger", "-", "--format", form, "--controller", capped.address]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(arguments, env=clean_environment(), preexec_fn=cap_command, **pipes) as command:
        with pytest.raises(BrokenPipeError):
            for piece in endless(start, filler):
                command.stdin.write(piece)
        said = command.stderr.read().decode()
    assert command.returncode == 1 and f"error: {code}: stdin: line" in said and "Traceback" not in said


def test_seeds_from_an_endless_file_are_refused(capped):
    ended = capped.run("relay", "create", "ledger", "other", "--init-values", "/dev/zero", preexec_fn=cap_command)
    assert ended.returncode == 1 and "error: limit.exceeded" in ended.stderr
