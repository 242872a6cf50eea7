"""The app whose data is in format 1. Its names, types and changes must stay as they are."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, make_dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from formats.v1.values import TYPED, UNTYPED
from tasuki import App, Ctx, Next, NonRetryable, Relay, Retry, RunningTask, State, Task, Tasklet, change, phase
from tasuki.windows import Session, Tumbling

START = datetime(2027, 1, 1, tzinfo=UTC)
HOURLY = Retry(attempts=5, initial_seconds=3600, max_seconds=3600)
# Too large to be kept inside another record.
LARGE = "large " * 100


class Outside:
    """A service that is down while the directory is made, so that work is left unfinished."""

    def __init__(self):
        self.is_up, self.keys = False, defaultdict(set)

    def call(self, purpose, key, *, needed=True):
        self.keys[purpose].add(key)
        if needed and not self.is_up:
            raise OSError("the service is down")


class Calling:
    def __init__(self, outside):
        self.outside = outside


Sample = make_dataclass("Sample", [(name, kind) for name, (kind, _) in TYPED.items()])
SAMPLE = Sample(**{name: value for name, (_, value) in TYPED.items()})


def verdicts(held, sample):
    """`repr` tells 1 from 1.0 and a zone from its offset, and finds NaN equal to itself."""
    return [repr(each) == repr(sample) or repr(each) for each in copy.deepcopy(held)]


class Shelf(State):
    samples: list[Sample] = []

    @change
    def put(self, samples: Sequence[Sample]) -> None:
        self.samples += samples


class Guarded(Tasklet, name="guarded", key_by="key"):
    def run(self, input: dict, state: Shelf, ctx: Ctx) -> None:
        if input.get("put"):
            state.put([SAMPLE])
        ctx.emit({"guarded": verdicts(state.samples, SAMPLE)})


class Untyped:
    name, key_by, sample = "untyped", "key", UNTYPED

    def init_state(self, key):
        return []

    def apply_change(self, state, change):
        return [*state, change]

    def held(self, state):
        return state

    def run(self, input, state, ctx):
        if input.get("put"):
            state = ctx.apply(self.sample)
        ctx.emit({self.name: verdicts(self.held(state), self.sample)})


class Typed(Untyped):
    name, sample = "typed", SAMPLE

    def apply_change(self, state: list[Sample], change: Sample) -> list[Sample]:
        return [*state, change]


class Drawer:
    def __init__(self, things):
        self.things = things


class Ordinary(Untyped):
    name = "ordinary"

    def init_state(self, key):
        return Drawer([])

    def apply_change(self, state, change):
        return Drawer([*state.things, change])

    def held(self, state):
        return state.things


class Total(State):
    total: int = 0

    @change
    def added(self, n: int) -> None:
        self.total += n


class Add(Calling, Tasklet, name="add", key_by="key", retry=HOURLY, schema_version=3):
    def run(self, input: dict, state: Total, ctx: Ctx) -> None:
        self.outside.call(f"add {input['n']}", ctx.idempotency_key, needed=input.get("calls", False))
        if input.get("refuse") and not self.outside.is_up:
            raise NonRetryable("refused")
        state.added(input["n"])
        ctx.emit(state.total)


class Echo(Tasklet, name="echo", concurrency=2):
    def run(self, input: dict, state: None, ctx: Ctx) -> None:
        ctx.emit("echo")


class Strict(Calling, Tasklet, name="strict", on_failure="hold", retry=Retry(attempts=1)):
    def cells_for(self, input: dict) -> list[str]:
        return input["keys"]

    def run(self, input: dict, state: Total, ctx: Ctx) -> None:
        self.outside.call(f"strict {ctx.key} {input['n']}", ctx.idempotency_key, needed=ctx.key == "held")
        state.added(input["n"])
        ctx.emit(state.total)


class Remind(Calling, Tasklet, name="remind", key_by="key", retry=HOURLY):
    def run(self, input: dict, state: None, ctx: Ctx) -> None:
        for name, (seconds, payload) in input["timers"].items():
            ctx.set_timer(name, at=START + timedelta(seconds=seconds), payload=payload)

    def on_timer(self, firing, state: None, ctx: Ctx) -> None:
        self.outside.call(f"timer {firing.name}", ctx.idempotency_key)
        ctx.emit([firing.name, firing.scheduled_at, firing.payload])


class Stamp(Calling, Tasklet, name="stamp", key_by="key", retry=HOURLY):
    def event_time(self, input: dict) -> int:
        return input["at"]

    def run(self, input: dict, state: None, ctx: Ctx) -> None:
        self.outside.call(f"stamp {input['at']}", ctx.idempotency_key, needed=input["key"] == "slow")
        ctx.emit(input)


class Count(Tumbling, name="count", key_by="key", size=timedelta(seconds=10), lateness=timedelta(0)):
    def event_time(self, input: dict) -> int:
        return input["at"]


class Visits(Session, name="visits", key_by="key", gap=timedelta(seconds=10), lateness=timedelta(0)):
    def event_time(self, input: dict) -> int:
        return input["at"]


class Reserve(Calling, Tasklet, name="reserve", key_by="item"):
    def run(self, input: dict, state: Total, ctx: Ctx) -> None:
        state.added(1)
        ctx.emit(input)

    def compensate(self, outputs: list, state: Total, ctx: Ctx) -> None:
        self.outside.call(f"release {ctx.run_id}", ctx.idempotency_key, needed=False)
        state.added(-1)


class Charge(Calling, Tasklet, name="charge", compensate_retry=HOURLY):
    def run(self, input: dict, state: None, ctx: Ctx) -> None:
        ctx.emit(input | {"charge": f"charge of {ctx.run_id}"})

    def compensate(self, outputs: list, state: None, ctx: Ctx) -> None:
        fate = outputs[0]["fate"]
        self.outside.call(f"refund {ctx.run_id}", ctx.idempotency_key, needed=fate == "slow refund")
        if fate == "stuck" and not self.outside.is_up:
            raise NonRetryable("no refunds")
        ctx.emit(outputs[0]["charge"])


class Pack(Calling, Tasklet, name="pack", retry=HOURLY):
    def run(self, input: dict, state: None, ctx: Ctx) -> None:
        self.outside.call(f"pack {ctx.run_id}", ctx.idempotency_key, needed=input["fate"] == "slow")
        ctx.emit(input)

    def compensate(self, outputs: list, state: None, ctx: Ctx) -> None:
        ctx.emit("unpacked")


class Ship(Calling, Tasklet, name="ship", retry=Retry(attempts=1), compensate_retry=HOURLY):
    def run(self, input: dict, state: None, ctx: Ctx) -> None:
        if input["fate"] == "in doubt":
            self.outside.call(f"ship {ctx.run_id}", ctx.idempotency_key)
        if input["fate"] not in ("shipped", "slow"):
            raise NonRetryable("no courier")
        ctx.emit(input["charge"])

    def reconcile(self, input: dict, state: None, ctx: Ctx) -> None:
        self.outside.call(f"ship {ctx.run_id}", ctx.idempotency_key)


@dataclass
class Begin: ...


@dataclass
class Resume:
    note: str = ""


class Job(Calling, Task[dict, Begin | Resume], name="job", version=2):
    """Its input says how it parks. It completes with all that it finds on waking."""

    def initial(self, input):
        return Begin()

    @phase
    def begin(self, task: RunningTask[dict, Begin]):
        input, resume = task.input, Resume(task.input.get("note", ""))

        def park(tx):
            tx.append("begun", task.id)
            tx.set(task.id, len(task.id))
            on = [tx.spawn("job", child, id=id) for id, child in input.get("spawn", {}).items()] + input.get("on", [])
            on += [tx.call(*input["call"])] if "call" in input else []
            if "fail" in input:
                return Next.fail(input["fail"])
            if "sleep" in input:
                return Next.sleep(resume, after=timedelta(seconds=input["sleep"]))
            if "signal" in input:
                return Next.receive(resume, input["signal"], timeout=input.get("timeout"))
            return Next.wait(resume, on, input.get("policy", "all_settled")) if on else Next.goto(resume)

        return park

    @phase(retry=HOURLY)
    async def resume(self, task: RunningTask[dict, Resume]):
        memo = await task.memo("was up", self.outside.is_up)
        self.outside.call(f"task {task.id}", task.idempotency_key, needed=task.input.get("calls", False))
        found: dict[str, Any] = {"memo": memo, "note": task.checkpoint.note, "timed_out": task.timed_out}
        found["signal"] = task.signal and task.signal.payload
        found["results"] = [each.result if "call" in task.input else each.status for each in task.results]
        return Next.complete({name: value for name, value in found.items() if value})

    @phase(retry=HOURLY)
    def abort(self, task):
        self.outside.call(f"abort {task.id}", task.idempotency_key, needed=task.input.get("calls", False))
        if task.interrupted_key:
            self.outside.call(f"task {task.id}", task.interrupted_key, needed=False)
        return lambda tx: tx.append("aborted", task.id) or Next.aborted()


class Double(Task[int, Begin, int], name="double"):
    def initial(self, input):
        return Begin()

    @phase
    def begin(self, task: RunningTask[int, Begin]):
        return Next.complete(2 * task.input)


def build(outside, *, doubles=True):
    """Without `doubles`, no host serves that kind."""
    values = Relay.flow("values")
    values.output("out", [values.add(each) for each in (Guarded(), Untyped(), Typed(), Ordinary())])
    forked = Relay.flow("forked")
    forked.output("out", [forked.add(Echo()), forked.add(Add(outside))])
    return App(
        values,
        forked,
        Relay.flow("sums", Add(outside)),
        Relay.flow("strict", Strict(outside)),
        Relay.flow("reminders", Remind(outside)),
        Relay.flow("windows", Stamp(outside), Count()),
        Relay.flow("sessions", Visits()),
        Relay.steps("orders", Reserve(outside), Charge(outside), Pack(outside), Ship(outside)),
        Job(outside),
        *[Double()] * doubles,
    )
