"""User code with timers. An input or a firing follows a script drawn for it, and logs its execution's id."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from random import Random
from types import new_class

import msgspec

from tasuki import App, Ctx, Node, Relay, Retry, Tasklet, TimerFiring
from tasuki.definition import Definition, with_routers
from tasuki_proto.v1 import host_pb2
from tasuki_testkit.simulator.builds import Item, Trail
from tasuki_testkit.simulator.clock import Clock
from tasuki_testkit.simulator.history import Execution, History, Visit, copy_uid
from tasuki_testkit.simulator.scenario import RELAY, NodePlan, Scenario
from tasuki_testkit.simulator.tasklets import Stage
from tasuki_testkit.simulator.timed.plan import LOG, TimePlan

# How many firings may follow from one another.
_GENERATIONS = 3


class Event(Item):
    """An input, or a timer's payload."""

    ms: int = 0


@dataclass(frozen=True, slots=True)
class Op:
    name: str
    # "event", "at", "after" or "cancel".
    kind: str
    # From the item's time, from the clock and from the commit respectively.
    offset_ms: int
    payload: Event


@dataclass(frozen=True, slots=True)
class Moves:
    ops: list[Op]
    emits: list[Event]
    deletes: bool


@dataclass(frozen=True, slots=True)
class Attempt:
    node: str
    execution: Execution
    item: Event
    firing: TimerFiring[Event] | None
    now: int
    is_late: bool
    moves: Moves


def pick_key(random: Random, scenario: Scenario) -> str:
    return f"k{int(random.random() ** 2 * scenario.keys)}"


class TimedStage(Stage):
    def __init__(self, plan: TimePlan, scenario: Scenario, clock: Clock, history: History) -> None:
        super().__init__(scenario, clock, history)
        self.plan = plan
        self.attempts: dict[int, Attempt] = {}
        self._moves: dict[Visit, Moves] = {}
        self.build = cache(self._build)

    def moves(self, node: str, item: Event) -> Moves:
        """The same whenever it is asked, by a host or by the model."""
        if (node, item.uid) not in self._moves:
            self._moves[node, item.uid] = self._draw(Random(f"{self._scenario.seed} {node} {item.uid}"), node, item)
        return self._moves[node, item.uid]

    def _draw(self, random: Random, node: str, item: Event) -> Moves:
        kinds = ["event"] * 5 if node in self.plan.lateness_ms else []
        kinds += [] if self.plan.exact else ["after", "after", "at"]
        generation, ops = item.uid.rpartition(".")[2].count("~"), []
        counts = (0, 0, 1, 1, 2) if generation else (0, 1, 1, 2, 3)
        for index in range(random.choice(counts) if kinds and generation < _GENERATIONS else 0):
            kind = random.choice([*kinds, "cancel"])
            # Round times make ties.
            offset_ms = random.choice((0, 0, 10, 10, 30, 80, 300) + (() if kind == "after" else (-20,)))
            padding = "x" * random.choice((0, 0, 0, 150, 600))
            payload = Event(f"{item.uid}~{node}{index}", item.key, padding=padding, ms=item.ms + offset_ms)
            ops.append(Op(f"t{random.randrange(self.plan.timer_names)}", kind, offset_ms, payload))
        emits = []
        for index in range(random.choice((0, 0, 1, 1, 2))):
            key = item.key if node in self.plan.keep_keys else pick_key(random, self._scenario)
            emits.append(Event(f"{item.uid}.{node}{index}", key, ms=item.ms + random.choice((0, 0, -1, -10, 20))))
        return Moves(ops, emits, random.random() < self._scenario.troubles.get("deleting", 0))

    def event_time(self, node: NodePlan, item: Event) -> int:
        self._misbehave(node, *self._begin((node.name, f"{item.uid}#"), item, []))
        return item.ms

    def handle(self, node: NodePlan, item: Event, firing: TimerFiring[Event] | None, state: Trail, ctx: Ctx) -> None:
        visit = node.name, copy_uid(item.uid, ctx.key if node.routed else None)
        script, execution = self._begin(visit, item, list(state.executions))
        moves = self.moves(node.name, item)
        self.attempts[execution.id] = Attempt(node.name, execution, item, firing, ctx.now(), ctx.is_late, moves)
        state.passed(execution.id)
        ctx.emit(execution.id, LOG)
        for value in moves.emits:
            ctx.emit(value)
        for op in moves.ops:
            payload = msgspec.structs.replace(op.payload, cause=execution.id)
            if op.kind == "event":
                ctx.set_event_timer(op.name, at=payload.ms, payload=payload)
            elif op.kind == "at":
                ctx.set_timer(op.name, at=execution.ms + op.offset_ms, payload=payload)
            elif op.kind == "after":
                ctx.set_timer(op.name, after=timedelta(milliseconds=op.offset_ms), payload=payload)
            else:
                ctx.cancel_timer(op.name)
        if moves.deletes:
            ctx.delete_cell()
        self._misbehave(node, script, execution)

    def _build(self, release: str) -> tuple[host_pb2.Hello, list[Definition]]:
        scenario = self._scenario
        relay = Relay.flow(RELAY, max_backlog_bytes=scenario.max_backlog_bytes)
        nodes: dict[str, Node] = {}
        for node in scenario.nodes.values():
            nodes[node.name] = relay.add(self._tasklet(node), after=[nodes[name] for name, _ in node.after] or None)
        relay.output(LOG, [node.port(LOG) for node in nodes.values()])
        hello, definitions = App(relay).describe("host")
        return hello, with_routers(definitions)

    def _tasklet(self, node: NodePlan) -> object:
        is_event = node.name in self.plan.lateness_ms
        options: dict[str, object] = {
            "name": node.name,
            "key_by": "key" if node.keyed and not node.routed else None,
            "retry": Retry(node.attempts, initial_seconds=0.02, max_seconds=0.06),
            "timeout_seconds": node.timeout_ms / 1000,
            "on_failure": "hold" if node.holds else "dead_letter",
            "compact_after_bytes": node.compact_after_bytes,
            "max_timers_per_cell": self.plan.max_timers,
            "max_lateness_seconds": self.plan.lateness_ms.get(node.name, 0) / 1000,
            "watermark_idle_seconds": int(is_event and self.plan.follows_wall_clock),
        }
        bases = (*([_EventTime] if is_event else []), *([_Routed] if node.routed else []), _Timed, Tasklet)
        return new_class(node.name, bases, {name: value for name, value in options.items() if value})(self, node)


class _Timed:
    def __init__(self, stage: TimedStage, node: NodePlan) -> None:
        self._stage, self._node = stage, node

    def init_state(self, key: str | None) -> Trail:
        self._stage.restore()
        return Trail()

    def run(self, input: Event, state: Trail, ctx: Ctx) -> None:
        self._stage.handle(self._node, input, None, state, ctx)

    def on_timer(self, firing: TimerFiring[Event], state: Trail, ctx: Ctx) -> None:
        self._stage.handle(self._node, firing.payload, firing, state, ctx)


class _EventTime(_Timed):
    def event_time(self, input: Event) -> int:
        return self._stage.event_time(self._node, input)


class _Routed(_Timed):
    def cells_for(self, input: Event) -> str:
        return input.key
