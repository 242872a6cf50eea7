"""Each limit at each door: a thing at the limit works, and one past it is refused by name, with its size.

The limit on a value is lowered to keep this quick. tests/tasks/test_limits.py and tests/limits use the real ones.
"""

import asyncio
import inspect
import json
from itertools import count
from typing import Any, NamedTuple

import grpc
import pytest

from support import web
from support.commands import Commands
from support.embedded import refused
from support.scripted_tasks import At, scripted
from tasuki import App, Ctx, Next, Relay, State, SyncClient, Tasklet, TasukiError, change
from tasuki_proto import limits, transport
from tasuki_proto.v1 import admin_pb2, admin_pb2_grpc, client_pb2_grpc, host_pb2, task_pb2
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.wire import from_wire

VALUE_BYTES, ATTEMPT_BYTES = 50_000, 3_000_000
CRON = "0 0 29 2 *"


class Sample(NamedTuple):
    """A value, a name or an attempt of some size."""

    limit: str
    size: int

    @property
    def value(self):
        return self.inside(0)

    def inside(self, wrapper_bytes):
        """A value that comes to the size once a wrapper, of one level, is around it."""
        if self.limit == "nesting":
            depth = self.size - bool(wrapper_bytes)
            return json.loads("[" * depth + "]" * depth)
        return "x" * (self.size - 2 - wrapper_bytes)

    @property
    def text(self):
        return json.dumps(self.value)

    @property
    def data(self):
        return self.text.encode()

    @property
    def name(self):
        """Fewer characters than bytes."""
        return "é" * (self.size // 2) + "x" * (self.size % 2)

    @property
    def parts(self):
        """Values that weigh the size together."""
        whole, rest = divmod(self.size, 40_000)
        return ["x" * (size - 2 - limits.ITEM_BYTES) for size in [40_000] * (whole - 1) + [40_000 + rest]]


LIMITS = {"value": VALUE_BYTES, "nesting": limits.NESTING, "name": limits.KEY_BYTES, "attempt": ATTEMPT_BYTES}
VALUE, SIZE, NAME, ATTEMPT = ("value", "nesting"), ("value",), ("name",), ("attempt",)
CHANGE_BYTES, POINT_BYTES = len('{"@":"kept","value":}\n'), len('{"_tag":"At","step":1,"data":}')


class Kept(State):
    count: int = 0
    note: str = ""

    @change
    def kept(self, value: Any) -> None:
        self.count += 1


class Doer(Tasklet, name="doer"):
    """Calls what the test has left for it."""

    async def run(self, input: Any, state: Kept, ctx: Ctx) -> None:
        self.job(ctx, state)

    async def on_timer(self, firing, state, ctx) -> None: ...


class Routed(Tasklet, name="routed"):
    def cells_for(self, input: str) -> str:
        return input

    async def run(self, input: str, state: None, ctx: Ctx) -> None: ...


class Doors:
    """Each method raises `TasukiError` for a refusal, in whatever form that came."""

    def __init__(self, embedded, http, sync, bench, directory):
        self.client, self.sync, self.bench, self._directory = embedded.client, sync, bench, directory
        self._api, self._commands, self._numbers = web.Api(embedded, http), Commands(embedded), count()
        self.channel = transport.open_channel(embedded.address)
        self._stubs = client_pb2_grpc.ClientServiceStub(self.channel), admin_pb2_grpc.AdminServiceStub(self.channel)

    def fresh(self):
        return f"n{next(self._numbers)}"

    async def rpc(self, request):
        name = request.DESCRIPTOR.name.removesuffix("Request")
        try:
            await next(getattr(stub, name) for stub in self._stubs if hasattr(stub, name))(request)
        except grpc.aio.AioRpcError as error:
            raise transport.rpc_error(error) from None

    def submit(self, verb, body=b"0", **fields):
        session = self.bench.session()
        session.send("x", verb=verb, bodies=[body], **fields)
        for response in session.hear():
            for refusal in response.refusals:
                raise from_wire(refusal.error)

    async def post(self, path, value=0, **options):
        status, body = await self._api.post(f"/v1/{path}", value, **options)
        if status >= 400:
            raise TasukiError(**body)

    async def command(self, *arguments):
        result = await self._commands(*arguments, exits=self.expected)
        if result.exception:
            raise result.exception

    def file(self, suffix, text):
        (path := self._directory / f"{self.fresh()}.{suffix}").write_text(text)
        return path

    async def handler(self, job):
        self.doer.job = job
        await self.client.call("doer", 0)

    async def phase(self, job):
        self.job = job
        if error := (await self.client.execute("job")).error:
            raise TasukiError(error.code, error.message)

    async def commit(self, job):
        await self.phase(lambda task: lambda tx: (job(tx), Next.complete())[1])

    def result(self, **fields):
        """From a host that does no checks of its own."""
        bench = type(self.bench)()
        host = bench.host(**fields.pop("settings", {"on_timer": True}))
        bench.host(host_pb2.Hello(kinds=[task_pb2.Kind(name="kind", version=1)]))
        bench.session().send("x")
        host.finish(*host.work(), **fields)
        self._raise_from(host)
        for letter in bench.ask(pb.ListDeadLettersRequest(relay="relay")).dead_letters:
            raise from_wire(letter.error)

    def op(self, kind=task_pb2.TASK_OP_KIND_COMMIT, adopted_checkpoint=b"{}", **fields):
        bench = type(self.bench)()
        host = bench.host(host_pb2.Hello(kinds=[task_pb2.Kind(name="kind", version=1)]))
        bench.host()
        bench.session().send("x", verb=pb.VERB_START_TASK, kind="kind", ids=["task"])
        [lease] = [order.lease for response in host.hear() for order in response.reserves]
        op = task_pb2.TaskOp(lease=lease, serial=1, kind=kind, adopted_checkpoint=adopted_checkpoint, **fields)
        host.say(host_pb2.AttachRequest(task_ops=[op]))
        [reply] = [reply for response in self._raise_from(host) for reply in response.task_replies]
        if reply.HasField("error"):
            raise from_wire(reply.error)

    def effects(self, **fields):
        self.op(effects=task_pb2.Effects(**fields))

    def _raise_from(self, host):
        for each in (heard := host.hear()):
            if isinstance(each, TasukiError):
                raise each
        return heard


def schedule(**fields):
    return admin_pb2.AddScheduleRequest(schedule={"name": "s", "cron": CRON, "kind": "same"} | fields)


def seeds(d, key="k", state=b"{}"):
    """The relay is one whose host takes any state."""
    reader, request = d.bench.peer(), pb.CreateRelayRequest(relay="relay", instance=d.fresh())
    request.seeds.add(node="a", keys=[key], states=[state])
    reader.say(request)
    d._raise_from(reader)


def timer(**fields):
    return [host_pb2.Timer(**{"kind": host_pb2.TIMER_KIND_AFTER, "time_ms": 10**9, "payload": b"0"} | fields)]


def act(kind=task_pb2.ACT_KIND_START, **fields):
    return [task_pb2.Act(**{"kind": kind, "id": "new", "name": "kind", "value": b"0"} | fields)]


def signal(**fields):
    return act(task_pb2.ACT_KIND_SIGNAL, id="task", **fields)


def named(name="n", value=b"0"):
    return [task_pb2.NamedValue(name=name, value=value)]


def encoded(s):
    return [json.dumps(part).encode() for part in s.parts]


def in_thread(*call, **options):
    return asyncio.to_thread(*call, **options)


LATER = {"at": 4e12}
LINES = {"Content-Type": "application/jsonl"}
ROUTER = {"settings": {"key_by": [], "cells_for": True}, "changes": [], "change_ends": [0]}
SEND, START, SIGNAL, APPEND = pb.VERB_SEND, pb.VERB_START_TASK, pb.VERB_SIGNAL, pb.VERB_APPEND
# By door: which limits, what the refusal calls the thing, and how to offer it.
DOORS = {
    "Client": [
        (VALUE, "the value", lambda d, s: d.client.call("echo", s.value)),
        (VALUE, "the value", lambda d, s: d.client.send_many("echo", [0, s.value])),
        (VALUE, "the value", lambda d, s: d.client.run("saga", s.value)),
        (VALUE, "input", lambda d, s: d.client.execute("same", s.value)),
        (VALUE, "payload", lambda d, s: d.client.signal("gate", "n", s.value)),
        (VALUE, "entry", lambda d, s: d.client.append("c", "n", s.value)),
        (VALUE, "the input", lambda d, s: d.client.admin.add_schedule("s", CRON, relay="echo", input=s.value)),
        (
            SIZE,
            "first state",
            lambda d, s: d.client.create_relay("doer", d.fresh(), {"doer": {None: {"note": s.inside(9)}}}),
        ),
        (NAME, "id", lambda d, s: d.client.send("echo", 0, id=s.name)),
        (NAME, "id", lambda d, s: d.client.send_many("echo", [0], ids=[s.name])),
        (NAME, "id", lambda d, s: d.client.run("saga", 0, id=s.name)),
        (NAME, "id", lambda d, s: d.client.start("same", id=s.name)),
        (NAME, "conversation", lambda d, s: d.client.start("same", conversation=s.name)),
        (NAME, "name", lambda d, s: d.client.signal("gate", s.name)),
        (NAME, "dedupe_id", lambda d, s: d.client.signal("gate", "n", dedupe_id=s.name)),
        (NAME, "kind", lambda d, s: d.client.append("c", s.name, 0)),
        (NAME, "key", lambda d, s: d.client.call("counter", {"k": s.name})),
        (NAME, "key", lambda d, s: d.client.state("counter", "counter", s.name)),
        (NAME, "reader", lambda d, s: anext(d.client.read("echo", "out", reader=s.name), None)),
    ],
    "SyncClient": [
        (VALUE, "the value", lambda d, s: in_thread(d.sync.call, "echo", s.value)),
        (VALUE, "the value", lambda d, s: in_thread(d.sync.send_many, "echo", [s.value])),
        (VALUE, "input", lambda d, s: in_thread(d.sync.execute, "same", s.value)),
        (NAME, "id", lambda d, s: in_thread(d.sync.send, "echo", 0, id=s.name)),
    ],
    "session": [
        (VALUE, "an input", lambda d, s: d.submit(SEND, s.data)),
        (VALUE, "an input", lambda d, s: d.submit(pb.VERB_SEND_MANY, s.data)),
        (VALUE, "a task's input", lambda d, s: d.submit(START, s.data, kind="kind", ids=[d.fresh()])),
        (VALUE, "payload", lambda d, s: d.submit(SIGNAL, s.data, ids=["gate"])),
        (VALUE, "an entry", lambda d, s: d.submit(APPEND, s.data, conversation="c")),
        (NAME, "an id", lambda d, s: d.submit(SEND, ids=[s.name])),
        (NAME, "an id", lambda d, s: d.submit(START, kind="kind", ids=[s.name])),
        (NAME, "an id", lambda d, s: d.submit(pb.VERB_WAIT_TASK, ids=[s.name])),
        (NAME, "conversation", lambda d, s: d.submit(START, kind="kind", ids=[d.fresh()], conversation=s.name)),
        (NAME, "name", lambda d, s: d.submit(SIGNAL, ids=["gate"], name=s.name)),
        (NAME, "dedupe_id", lambda d, s: d.submit(SIGNAL, ids=["gate"], dedupe_id=s.name)),
        (NAME, "kind", lambda d, s: d.submit(APPEND, conversation="c", name=s.name)),
        (NAME, "source", lambda d, s: d.submit(pb.VERB_SEND_MANY, source=pb.Source(name=s.name, position=1))),
    ],
    "unary gRPC": [
        (VALUE, "an input", lambda d, s: d.rpc(pb.SendRequest(relay="echo", json=s.text))),
        (VALUE, "an input", lambda d, s: d.rpc(pb.CallRequest(relay="echo", json=s.text))),
        (VALUE, "an input", lambda d, s: d.rpc(pb.StartRunRequest(relay="saga", json=s.text))),
        (VALUE, "a task's input", lambda d, s: d.rpc(pb.StartTaskRequest(kind="same", json=s.text))),
        (VALUE, "payload", lambda d, s: d.rpc(pb.SignalTaskRequest(id="gate", name="n", json=s.text))),
        (VALUE, "an entry", lambda d, s: d.rpc(pb.AppendEntryRequest(conversation="c", json=s.text))),
        (VALUE, "first state", lambda d, s: seeds(d, state=s.data)),
        (NAME, "a key", lambda d, s: seeds(d, key=s.name)),
        (NAME, "an id", lambda d, s: d.rpc(pb.SendRequest(relay="echo", json="0", id=s.name))),
        (NAME, "the id", lambda d, s: d.rpc(pb.GetTaskRequest(id=s.name))),
        (NAME, "the conversation", lambda d, s: d.rpc(pb.WaitIdleRequest(conversation=f"task:{s.name}"))),
        (NAME, "the reader", lambda d, s: d.rpc(pb.MoveCursorRequest(relay="echo", output="out", reader=s.name))),
    ],
    "admin RPC": [
        (VALUE, "the input", lambda d, s: d.rpc(schedule(json=s.text))),
        (NAME, "conversation", lambda d, s: d.rpc(schedule(conversation=s.name))),
        (NAME, "the key", lambda d, s: d.rpc(admin_pb2.DeleteCellRequest(relay="doer", node="doer", key=s.name))),
        (NAME, "the prefix", lambda d, s: d.rpc(admin_pb2.ListCellsRequest(relay="doer", node="doer", prefix=s.name))),
    ],
    "HTTP": [
        (VALUE, "the body", lambda d, s: d.post("relays/echo/send", s.value)),
        (VALUE, "line", lambda d, s: d.post("relays/echo/send", s.value, headers=LINES)),
        (VALUE, "the body", lambda d, s: d.post("relays/echo/call", s.value)),
        (VALUE, "the body", lambda d, s: d.post("relays/saga/run", s.value)),
        (VALUE, "the body", lambda d, s: d.post("kinds/same/execute", s.value)),
        (VALUE, "the body", lambda d, s: d.post("tasks/gate/signals/n", s.value)),
        (NAME, "id", lambda d, s: d.post("relays/echo/send", key="x" * s.size)),
        (NAME, "id", lambda d, s: d.post(f"kinds/same/start?conversation={'x' * s.size}")),
        (NAME, "name", lambda d, s: d.post(f"tasks/gate/signals/{'x' * s.size}")),
        (NAME, "the id", lambda d, s: d.post("rpc/GetTask", {"id": s.name})),
    ],
    "command": [
        (VALUE, "line 2: the record", lambda d, s: d.command("send", "echo", d.file("jsonl", f'"a"\n{s.text}\n'))),
        (VALUE, "line 2: the record", lambda d, s: d.command("send", "echo", d.file("json", f"[0,\n{s.text}]"))),
        (SIZE, "line 2: the record", lambda d, s: d.command("send", "echo", d.file("csv", f"a\n{s.inside(6)}\n"))),
        (VALUE, "the input", lambda d, s: d.command("call", "echo", s.text)),
        (VALUE, "the input", lambda d, s: d.command("task", "start", "same", s.text)),
        (VALUE, "the input", lambda d, s: d.command("task", "signal", "gate", "n", s.text)),
        (VALUE, "the input", lambda d, s: d.command("schedule", "add", "s", CRON, "--kind=same", "--input", s.text)),
        (NAME, "id", lambda d, s: d.command("call", "echo", 0, "--id", s.name)),
    ],
    "tasklet": [
        (VALUE, "the value", lambda d, s: d.handler(lambda ctx, _: ctx.emit(s.value))),
        (SIZE, "The change", lambda d, s: d.handler(lambda _, state: state.kept(s.inside(CHANGE_BYTES)))),
        (VALUE, "payload", lambda d, s: d.handler(lambda ctx, _: ctx.set_timer("t", **LATER, payload=s.value))),
        (VALUE, "input", lambda d, s: d.handler(lambda ctx, _: ctx.start_task("same", s.value))),
        (VALUE, "payload", lambda d, s: d.handler(lambda ctx, _: ctx.signal("gate", "n", s.value))),
        (NAME, "timer's name", lambda d, s: d.handler(lambda ctx, _: ctx.set_timer(s.name, **LATER))),
        (NAME, "port's name", lambda d, s: d.handler(lambda ctx, _: ctx.emit(0, s.name))),
        (NAME, "task's id", lambda d, s: d.handler(lambda ctx, _: ctx.start_task("same", id=s.name))),
        (NAME, "cells_for", lambda d, s: d.client.call("routed", s.name)),
        (ATTEMPT, "this attempt", lambda d, s: d.handler(lambda ctx, _: list(map(ctx.emit, s.parts)))),
        (ATTEMPT, "this attempt", lambda d, s: d.handler(lambda _, k: [k.kept(x[CHANGE_BYTES:]) for x in s.parts])),
    ],
    "phase": [
        (VALUE, "checkpoint", lambda d, s: d.phase(lambda _: Next.goto(At(1, s.inside(POINT_BYTES))))),
        (VALUE, "the result", lambda d, s: d.phase(lambda _: Next.complete(s.value))),
        (VALUE, "a memo", lambda d, s: d.phase(lambda task: memo(task, "n", s.value))),
        (VALUE, "an entry", lambda d, s: d.commit(lambda tx: tx.append("n", s.value))),
        (VALUE, "the value of", lambda d, s: d.commit(lambda tx: tx.set("n", s.value))),
        (VALUE, "input", lambda d, s: d.commit(lambda tx: tx.spawn("same", s.value, owned=False))),
        (VALUE, "payload", lambda d, s: d.commit(lambda tx: tx.signal("gate", "n", s.value))),
        (VALUE, "the value", lambda d, s: d.commit(lambda tx: tx.send("echo", s.value))),
        (NAME, "name", lambda d, s: d.phase(lambda task: memo(task, s.name, 0))),
        (NAME, "name", lambda d, s: d.phase(lambda _: Next.receive(At(1), s.name, timeout=0.001))),
        (NAME, "kind", lambda d, s: d.commit(lambda tx: tx.append(s.name))),
        (NAME, "name", lambda d, s: d.commit(lambda tx: tx.set(s.name, 0))),
    ],
    "raw result": [
        (VALUE, "an emitted value", lambda d, s: d.result(values=[s.data])),
        (SIZE, "a change", lambda d, s: d.result(changes=[s.data])),
        (VALUE, "a timer's payload", lambda d, s: d.result(timers=timer(payload=s.data))),
        (VALUE, "a task's input", lambda d, s: d.result(acts=act(value=s.data))),
        (NAME, "a timer's name", lambda d, s: d.result(timers=timer(name=s.name))),
        (NAME, "a port's name", lambda d, s: d.result(ports=[s.name])),
        (NAME, "a task's id", lambda d, s: d.result(acts=act(id=s.name))),
        (NAME, "conversation", lambda d, s: d.result(acts=act(conversation=s.name))),
        (NAME, "a key", lambda d, s: d.result(values=[s.name.encode()], **ROUTER)),
        (ATTEMPT, "attempt", lambda d, s: d.result(changes=encoded(s)[1:], values=encoded(s)[:1], change_ends=[74])),
    ],
    "raw task op": [
        (VALUE, "the checkpoint", lambda d, s: d.op(adopted_checkpoint=s.data)),
        (VALUE, "a task's input", lambda d, s: d.op(adopted_input=s.data)),
        (VALUE, "the checkpoint", lambda d, s: d.op(next=task_pb2.NEXT_KIND_GOTO, value=s.data)),
        (VALUE, "the result", lambda d, s: d.op(next=task_pb2.NEXT_KIND_COMPLETE, value=s.data)),
        (VALUE, "a memo", lambda d, s: d.op(task_pb2.TASK_OP_KIND_MEMO, value=s.data)),
        (VALUE, "an entry", lambda d, s: d.effects(entries=named(value=s.data))),
        (VALUE, "the value of", lambda d, s: d.effects(writes=named(value=s.data))),
        (VALUE, "a task's input", lambda d, s: d.effects(acts=act(task_pb2.ACT_KIND_SPAWN, value=s.data))),
        (VALUE, "payload", lambda d, s: d.effects(acts=signal(value=s.data))),
        (VALUE, "an input", lambda d, s: d.effects(acts=act(task_pb2.ACT_KIND_SEND, name="relay", value=s.data))),
        (NAME, "a memo's name", lambda d, s: d.op(task_pb2.TASK_OP_KIND_MEMO, name=s.name)),
        (NAME, "a name", lambda d, s: d.op(task_pb2.TASK_OP_KIND_READ_STATE, name=s.name)),
        (NAME, "a name", lambda d, s: d.effects(writes=named(s.name))),
        (NAME, "kind", lambda d, s: d.effects(entries=named(s.name))),
        (NAME, "a signal's name", lambda d, s: d.effects(acts=signal(name=s.name))),
        (NAME, "name", lambda d, s: d.op(next=task_pb2.NEXT_KIND_RECEIVE, value=b"{}", park={"on": [s.name]})),
    ],
}


async def memo(task, name, value):
    await task.memo(name, value)
    return Next.complete()


@pytest.fixture
async def doors(embedded, bench, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "VALUE_BYTES", VALUE_BYTES)
    monkeypatch.setattr(limits, "ATTEMPT_BYTES", ATTEMPT_BYTES)
    embedded.http_address, doer = "127.0.0.1:0", Doer()
    job = scripted(lambda task: doors.job(task), lambda task: Next.complete())
    client = await embedded.start(web.app, App(Relay.flow("doer", doer), Relay.flow("routed", Routed()), job))
    await client.start("listener", id="gate")
    hello = bench.hello()
    hello.kinds.add(name="kind", version=1)
    bench.host(hello)
    bench.session().send("x", verb=START, kind="kind", ids=["gate"])
    async with web.connect() as http:
        with SyncClient(embedded.address) as sync:
            doors = Doors(embedded, http, sync, bench, tmp_path)
            doors.doer = doer
            yield doors
            await doors.channel.close()
            await in_thread(sync.close)


async def offer(doors, attempt, sample, expected):
    doors.expected = expected
    if inspect.isawaitable(answer := attempt(doors, sample)):
        await answer


@pytest.mark.parametrize("door", DOORS)
async def test_a_thing_at_its_limit_works_and_one_past_it_is_refused_by_name(doors, door):
    for row, (kinds, thing, attempt) in enumerate(DOORS[door]):
        for kind in kinds:
            print("Row", row, kind)
            limit = LIMITS[kind]
            await offer(doors, attempt, Sample(kind, limit), 0)
            sizes = [f"{limit:,}"] + ([] if kind == "nesting" else [f"{limit + 1:,}"])
            with refused("limit.exceeded", thing, *sizes):
                await offer(doors, attempt, Sample(kind, limit + 1), "limit.exceeded")
    assert await doors.client.call("echo", 1) == [1]
