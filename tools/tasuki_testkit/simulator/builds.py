"""The app's releases. Versions 1 and 2 keep the same facts in states and changes of different shapes."""

from types import new_class
from typing import Any, Protocol

import msgspec

from tasuki import App, Ctx, Node, Relay, Retry, State, Tasklet, change
from tasuki.definition import Definition, with_routers
from tasuki_proto.v1 import host_pb2
from tasuki_testkit.simulator.scenario import RELAY, NodePlan, Scenario

OLD, NEW, HIGH_FLOOR, REFUSING = "v1", "v2", "v2 that cannot read v1", "v2 whose migrations refuse"


class Item(msgspec.Struct):
    # The root input's number, then a node and an index for each hop.
    uid: str
    key: str = ""
    # More keys, for `cells_for`.
    also: list[str] = []
    # The execution that emitted it.
    cause: int = 0
    padding: str = ""


class Director(Protocol):
    def restore(self) -> None: ...

    def route(self, plan: NodePlan, item: Item) -> list[str]: ...

    def perform(self, plan: NodePlan, item: Item, saw: list[int], record: Any, ctx: Ctx) -> None: ...


class Trail(State):
    """The executions that changed the Cell, one entry per change."""

    executions: list[int] = []

    @change
    def passed(self, execution: int) -> None:
        self.executions.append(execution)


class Marks(State):
    marks: list[str] = []

    @change
    def marked(self, mark: str) -> None:
        self.marks.append(mark)


def executions_in(state: Any) -> list[int]:
    """From the JSON form of any release's state."""
    if state is None:
        return []
    return list(state["executions"]) if "executions" in state else [int(mark[1:]) for mark in state["marks"]]


class _Scripted:
    def __init__(self, director: Director, plan: NodePlan, release: str) -> None:
        self._director, self._plan, self._release = director, plan, release


class _Routed(_Scripted):
    def cells_for(self, input: Item) -> list[str] | str:
        keys = self._director.route(self._plan, input)
        return keys[0] if len(keys) == 1 else keys


class _Stateless(_Scripted):
    def run(self, input: Item, state: None, ctx: Ctx) -> None:
        self._director.perform(self._plan, input, [], None, ctx)


class _Old(_Scripted):
    def init_state(self, key: str | None) -> Trail:
        self._director.restore()
        return Trail()

    def run(self, input: Item, state: Trail, ctx: Ctx) -> None:
        self._director.perform(self._plan, input, list(state.executions), state.passed, ctx)


class _Migrating(_Scripted):
    def _mark(self, execution: int) -> str:
        if self._release == REFUSING:
            raise ValueError("this release cannot migrate")
        return f"#{execution:d}"

    def migrate_state(self, version: int, data: Any) -> Any:
        return {"marks": list(map(self._mark, data["executions"]))}


class _New(_Migrating):
    def init_state(self, key: str | None) -> Marks:
        self._director.restore()
        return Marks()

    def run(self, input: Item, state: Marks, ctx: Ctx) -> None:
        saw = executions_in({"marks": state.marks})
        self._director.perform(self._plan, input, saw, lambda execution: state.marked(f"#{execution}"), ctx)

    def migrate_change(self, version: int, change: Any) -> Any:
        return {"name": "marked", "args": {"mark": self._mark(change["args"]["execution"])}}


class _OldReference(_Scripted):
    def init_state(self, key: str | None) -> Any:
        self._director.restore()
        return {"executions": []}

    def apply_change(self, state: Any, change: Any) -> Any:
        state["executions"].append(change + 0)
        return state

    def run(self, input: Item, state: Any, ctx: Ctx) -> None:
        self._director.perform(self._plan, input, executions_in(state), ctx.apply, ctx)


class _NewReference(_Migrating):
    def init_state(self, key: str | None) -> Any:
        self._director.restore()
        return {"marks": []}

    def apply_change(self, state: Any, change: Any) -> Any:
        return {"marks": [*state["marks"], change["mark"]]}

    def run(self, input: Item, state: Any, ctx: Ctx) -> None:
        self._director.perform(self._plan, input, executions_in(state), lambda id: ctx.apply({"mark": f"#{id}"}), ctx)

    def migrate_change(self, version: int, change: Any) -> Any:
        return {"mark": self._mark(change)}


def build(director: Director, scenario: Scenario, release: str) -> tuple[host_pb2.Hello, list[Definition]]:
    relay = Relay.flow(RELAY, max_backlog_bytes=scenario.max_backlog_bytes)
    nodes: dict[str, Node] = {}
    for plan in scenario.nodes.values():
        after = [nodes[name].port(port) for name, port in plan.after]
        nodes[plan.name] = relay.add(_tasklet(director, plan, release), after=after or None)
    for output, edges in scenario.outputs.items():
        ports = [nodes[name].port(port) for name, port in edges]
        relay.output(output, ports, retention_seconds=scenario.retention_seconds)
    hello, definitions = App(relay).describe("host")
    return hello, with_routers(definitions)


def _tasklet(director: Director, plan: NodePlan, release: str) -> object:
    options: dict[str, object] = {
        "name": plan.name,
        "key_by": "key" if plan.keyed and not plan.routed else None,
        "retry": Retry(plan.attempts, initial_seconds=0.02, max_seconds=0.06),
        "timeout_seconds": plan.timeout_ms / 1000,
        "on_failure": "hold" if plan.holds else "dead_letter",
        "cell_keys": list(plan.cell_keys),
        "concurrency": plan.concurrency,
        "max_cells": plan.max_cells,
        "idle_ttl_seconds": plan.idle_seconds,
        "compact_after_bytes": plan.compact_after_bytes,
    }
    if release != OLD:
        options |= {"schema_version": 2, "min_readable_schema_version": 2 if release == HIGH_FLOOR else 1}
    options = {name: value for name, value in options.items() if value}
    routing = (_Routed,) if plan.routed else ()
    cls: type
    if plan.reference:
        cls = type(plan.name, (_OldReference if release == OLD else _NewReference, *routing), options)
    else:
        handler = _Stateless if not plan.stateful else _Old if release == OLD else _New
        cls = new_class(plan.name, (handler, *routing, Tasklet), options)
    return cls(director, plan, release)
