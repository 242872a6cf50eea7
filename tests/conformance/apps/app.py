"""The conformance app, as docs/conformance.md specifies it."""

import asyncio
import json
import os
import time
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any

from tasuki import (
    App,
    Next,
    NonRetryable,
    Relay,
    Remote,
    Retry,
    RunningTask,
    State,
    Task,
    Tasklet,
    TasukiError,
    change,
    phase,
)

VERSION = int(os.environ["CONFORMANCE_VERSION"])
RETRY = Retry(attempts=3, initial_seconds=0.01, max_seconds=0.02)
PATIENT = Retry(attempts=100, initial_seconds=0.01, max_seconds=0.02)
POLL_SECONDS = 0.005


def walk(script, attempt, facts):
    """Does the ops that every script has, and yields the others. Yields None to be resumed a little later."""
    for op in script:
        match op:
            case ["note", path]:
                with open(path, "a") as file:
                    file.write(json.dumps(facts()) + "\n")
            case ["until", path]:
                while not os.path.exists(path):
                    yield None
            case ["unless", path, ops]:
                yield from walk([] if os.path.exists(path) else ops, attempt, facts)
            case ["on", number, ops]:
                yield from walk(ops if attempt == number else [], attempt, facts)
            case ["fail", message]:
                raise RuntimeError(message)
            case ["reject", message]:
                raise NonRetryable(message)
            case _:
                yield op


def migrated(text):
    if text == "poison":
        raise ValueError("poison")
    return text.upper()


def ms(count):
    return None if count is None else timedelta(milliseconds=count)


@dataclass
class Input:
    key: str
    do: list[Any]
    undo: list[Any] = field(default_factory=list)
    keys: list[str] | None = None
    time: int = 0


class Items(State):
    items: list[str] = []

    @change
    def add(self, item: str) -> None:
        self.items.append(item)

    @change
    def pad(self, copies: int, length: int) -> None:
        self.items.extend(["x" * length] * copies)


def perform(script, state, ctx, firing=None):
    """Yields whenever it has to wait."""

    def facts():
        return {
            "key": ctx.key,
            "items": list(state.items) if state else None,
            "now": ctx.now(),
            "late": ctx.is_late,
            "attempt": ctx.attempt,
            "idempotency_key": ctx.idempotency_key,
            "run_id": ctx.run_id,
            "side": ctx.is_consumed("side"),
            "firing": firing and [firing.name, firing.kind, firing.scheduled_at],
        }

    ops = {
        "add": lambda item: state.add(item),
        "pad": lambda copies, length: state.pad(copies, length),
        "emit": ctx.emit,
        "tell": lambda: ctx.emit(facts()),
        "delete": ctx.delete_cell,
        "skip": ctx.skip,
        "after": lambda name, count, then: ctx.set_timer(name, after=ms(count), payload=then),
        "wall": lambda name, at, then: ctx.set_timer(name, at=at, payload=then),
        "event": ctx.set_event_timer,
        "cancel": ctx.cancel_timer,
        "start": lambda id, input, *where: ctx.start_task(Job, input, id, *where),
        "signal": ctx.signal,
        "abort": ctx.abort_task,
    }
    for op in walk(script, ctx.attempt, facts):
        if op is None:
            yield
        else:
            ops[op[0]](*op[1:])


def on_a_thread(*arguments):
    for _ in perform(*arguments):
        time.sleep(POLL_SECONDS)


async def on_the_loop(*arguments):
    for _ in perform(*arguments):
        await asyncio.sleep(POLL_SECONDS)


class Stateful(Tasklet, retry=RETRY):
    def run(self, input: Input, state: Items, ctx):
        on_a_thread(input.do, state, ctx)

    def on_timer(self, firing, state, ctx):
        on_a_thread(firing.payload, state, ctx, firing)


class Script(
    Stateful,
    name="script",
    key_by="key",
    schema_version=VERSION,
    min_readable_schema_version=1,
    compensate_retry=Retry(attempts=2, initial_seconds=0.01, max_seconds=0.02),
    max_timers_per_cell=4,
):
    def compensate(self, outputs, state, ctx):
        ctx.emit(outputs)
        on_a_thread([op for input in ctx.inputs for op in input.undo], state, ctx)

    def reconcile(self, input, state, ctx):
        on_a_thread(input.undo, state, ctx)

    def migrate_state(self, version, data):
        return {"items": list(map(migrated, data["items"]))}

    def migrate_change(self, version, change):
        return change | {"args": {"item": migrated(change["args"]["item"])}} if change["name"] == "add" else change


class Hasty(Stateful, name="hasty", key_by="key", timeout_seconds=0.2, retry=PATIENT): ...


class Held(Stateful, name="held", key_by="key", on_failure="hold"):
    async def run(self, input: Input, state: Items, ctx):
        await on_the_loop(input.do, state, ctx)


class Counted(Stateful, name="counted", logical_clock=True, compact_after_bytes=4096, mailbox_capacity=2000): ...


class Routing(Stateful):
    def cells_for(self, input):
        if input.keys is None:
            raise RuntimeError("no keys")
        return input.keys


class Routed(Routing, name="routed", max_cells=1000, idle_ttl_seconds=3600): ...


class Fixed(Routing, name="fixed", cell_keys=["a", "b"]): ...


class Timed(Stateful, name="timed", key_by="key", max_lateness_seconds=0.01, watermark_idle_seconds=3600):
    def event_time(self, input):
        return input.time


class Pool(Tasklet, name="pool", concurrency=4):
    async def run(self, input: Input, state: None, ctx):
        await on_the_loop(input.do, state, ctx)


@dataclass
class Order:
    first: dict[str, Any]
    abort: list[Any]
    label: str


@dataclass
class Plain:
    do: list[Any]


class Retried(Plain): ...


class Timeout(Plain): ...


def checkpoint(data):
    return {"Plain": Plain, "Retried": Retried, "Timeout": Timeout}[data["_tag"]](data["do"])


async def work(script, task):
    seen = []

    def facts():
        plain = "id", "conversation_id", "owner", "background", "version", "attempt", "timed_out"
        return {name: getattr(task, name) for name in (*plain, "idempotency_key", "interrupted_key")} | {
            "label": task.input.label,
            "signal": task.signal and [task.signal.name, task.signal.payload],
            "results": [[each.id, each.status, each.result] for each in task.results],
            "memos": dict(task.memos),
            "seen": seen,
        }

    async def each_op(ops):
        for op in walk(ops, task.attempt, facts):
            if op is None:
                await asyncio.sleep(POLL_SECONDS)
            else:
                yield op

    def next_of(next, made=()):
        if next is None:
            return None
        return {
            "goto": lambda to: Next.goto(checkpoint(to)),
            "wait": lambda to, on, policy, limit: Next.wait(checkpoint(to), [*on, *made], policy, ms(limit)),
            "sleep": lambda to, count: Next.sleep(checkpoint(to), after=ms(count)),
            "sleep_until": lambda to, at: Next.sleep(checkpoint(to), until=at),
            "receive": lambda to, names, limit: Next.receive(checkpoint(to), names, ms(limit)),
            "complete": Next.complete,
            "report": lambda: Next.complete(facts()),
            "failed": Next.fail,
            "aborted": Next.aborted,
        }[next[0]](*next[1:])

    async def transact(effects, next, tx):
        made = []
        ops = {
            "set": tx.set,
            "unset": tx.delete,
            "append": tx.append,
            "pad": lambda copies, length: [tx.append("pad", "x" * length) for _ in range(copies)],
            "spawn": lambda input: made.append(tx.spawn(Job, input)),
            "start": lambda id, input, background: tx.spawn(Job, input, id=id, owned=False, background=background),
            "signal": tx.signal,
            "abort": tx.abort,
            "send": tx.send,
            "call": lambda relay, value, output: made.append(tx.call(relay, value, output)),
        }
        async for name, *arguments in each_op(effects):
            if name == "get":
                seen.append(await tx.get(*arguments))
            else:
                ops[name](*arguments)
        return next_of(next, made)

    def commit_of(effects, next):
        return partial(transact, effects, next) if effects or not next else next_of(next)

    async for op in each_op(script):
        match op:
            case ["memo", name, value]:
                seen.append(await task.memo(name, value, Any))
            case ["entries", start]:
                seen.append([[each.offset, each.kind, each.data, each.task_id] async for each in task.entries(start)])
            case ["commit", effects, next]:
                try:
                    await task.commit(commit_of(effects, next))
                except TasukiError as error:
                    seen.append(error.code)
            case ["return", effects, next]:
                return commit_of(effects, next)
    return None


class Job(
    Task[Order, Plain | Retried | Timeout, Any],
    name="job",
    version=VERSION,
    max_running=1000,
    max_starts_per_second=100_000,
    retention_seconds=3600,
):
    def initial(self, input):
        return checkpoint(input.first)

    @phase
    async def plain(self, task: RunningTask[Order, Plain]):
        return await work(task.checkpoint.do, task)

    @phase(retry=RETRY)
    async def retried(self, task: RunningTask[Order, Retried]):
        return await work(task.checkpoint.do, task)

    @phase(retry=PATIENT, timeout_seconds=0.2)
    async def timeout(self, task: RunningTask[Order, Timeout]):
        return await work(task.checkpoint.do, task)

    @phase(retry=RETRY)
    async def abort(self, task):
        return await work(task.input.abort, task)

    def migrate(self, input, stored, from_version):
        stored = stored and stored | {"do": [["memo", "from", from_version], *stored["do"]]}
        return input | {"label": migrated(input["label"])}, stored


@dataclass
class Waiting: ...


class Idle(Task[Any, Waiting, Any], name="idle"):
    def initial(self, input):
        return Waiting()

    @phase
    def waiting(self, task: RunningTask[Any, Waiting]):
        return Next.receive(Waiting(), ["never"])


script = Script()

graph = Relay.flow("graph", version=1, max_backlog_bytes=2**30)
first = graph.add(script, name="first")
second = graph.add(Remote("script"), name="second", after=first.port("next"))
graph.output("out", [first, second])
graph.output("side", first.port("side"), retention_seconds=3600)

saga = Relay.steps("saga", deadline_seconds=3600, retention_seconds=3600)
saga.output("out", saga.add(script, name="second", after=saga.add(script, name="first")))

tasklets = script, Hasty(), Held(), Counted(), Routed(), Fixed(), Timed(), Pool()
app = App(*(Relay.flow(each.name, each) for each in tasklets), graph, saga, Job(), Idle())
