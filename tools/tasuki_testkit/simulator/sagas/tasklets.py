"""User code for sagas. Each call of a stage or a hook follows a script drawn for it, and is written down."""

from dataclasses import dataclass
from functools import cache
from types import new_class
from typing import Any

from tasuki import App, Ctx, Node, Relay, Retry, Tasklet
from tasuki.definition import Definition, with_routers
from tasuki_proto.v1 import host_pb2
from tasuki_testkit.simulator.builds import Item, Trail
from tasuki_testkit.simulator.clock import Clock
from tasuki_testkit.simulator.history import Execution, History, Visit, copy_uid
from tasuki_testkit.simulator.sagas import values
from tasuki_testkit.simulator.sagas.plan import COMPENSATE, RECONCILE, RUN, SagaPlan
from tasuki_testkit.simulator.sagas.values import SIGNATURE, Value
from tasuki_testkit.simulator.scenario import RELAY, Edge, NodePlan, Scenario
from tasuki_testkit.simulator.tasklets import Script, Stage

ROUTE = "cells_for"


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    execution: Execution
    step: int
    run_id: str
    node: str
    action: str
    visit: Visit
    argument: Any
    inputs: list[Any]
    # Ports and values.
    emitted: list[tuple[str, dict[str, Any]]]
    skips: bool
    trouble: str

    def __repr__(self) -> str:
        return f"{self.visit} as execution {self.execution.id} at step {self.step} {self.trouble}".strip()


def visit_of(node: str, action: str, subject: str, key: str | None) -> Visit:
    """The subject is the run's id for `compensate`, and otherwise the input's uid."""
    return node, f"{action} {copy_uid(subject, key)}"


class SagaStage(Stage):
    def __init__(self, plan: SagaPlan, scenario: Scenario, clock: Clock, history: History) -> None:
        super().__init__(scenario, clock, history)
        self.plan = plan
        # By execution id.
        self.calls: dict[int, Call] = {}
        # The host dies in the call with this execution id.
        self.fatal_call = 0
        self.releases = ["0"]
        self.build = cache(self._build)

    def cure_hooks(self, run_id: str) -> None:
        for call in self.calls.values():
            if call.run_id == run_id and call.action != RUN:
                self.cure(*call.visit)

    def handle(self, node: NodePlan, action: str, argument: Any, state: Trail | None, ctx: Ctx) -> None:
        subject = ctx.run_id if action == COMPENSATE else values.uid_of(argument)
        visit = visit_of(node.name, action, subject, ctx.key if node.keyed else None)
        script, execution = self._begin(visit, Item(subject), list(state.executions) if state else [])
        if state:
            state.passed(execution.id)
        emitted = [(port, value | {"cause": execution.id}) for port, value in [(SIGNATURE, {}), *script.emits]]
        for port, value in emitted:
            ctx.emit(value, port)
        if script.skips:
            ctx.skip()
        self.calls[execution.id] = Call(
            execution=execution,
            step=self._clock.step,
            run_id=ctx.run_id,
            node=node.name,
            action=action,
            visit=visit,
            argument=argument,
            inputs=ctx.inputs,
            emitted=emitted,
            skips=script.skips,
            trouble=script.trouble,
        )
        self._misbehave(node, script, execution)

    def cells_for(self, node: NodePlan, value: Any) -> list[str]:
        uid = values.uid_of(value)
        self._misbehave(node, *self._begin(visit_of(node.name, ROUTE, uid, None), Item(uid), []))
        return values.keys_of(value)

    def _misbehave(self, plan: NodePlan, script: Script, execution: Execution) -> None:
        try:
            super()._misbehave(plan, script, execution)
        finally:
            self.kills |= execution.id == self.fatal_call
            if self.plan.is_fixed and execution.hung:
                # So late that chance has no say in whether it times out.
                self.takes_ms = 2 * plan.timeout_ms

    def _write_script(self, node: str, uid: str) -> Script:
        random, plan, (action, _, subject) = self._random, self.plan, uid.partition(" ")
        if plan.troubles is not None:
            emits = [
                ("out", {"uid": f"{subject}.{node}{i}", "key": f"k{i % 2}"}) for i in range(plan.fan_out.get(node, 1))
            ]
            return Script(plan.troubles.get((node, action), ""), 99, 1, emits, deletes=False)
        script = super()._write_script(node, uid)
        if action in (COMPENSATE, RECONCILE) and random.random() < plan.bad_hooks:
            script.trouble = random.choice(("flaky", "failing", "refused", "hanging"))
        count = 0 if random.random() < plan.silence else random.choice((1, 1, 1, 1, 2, 3))
        ports = random.choices(("out", "side", "unwired"), (30, 6, 1), k=count)
        script.emits = [
            (port, values.make(random, self._scenario, f"{subject}.{node}{i}")) for i, port in enumerate(ports)
        ]
        script.skips = random.random() < (0.1 if "out" in ports else 0.6)
        return script

    def _build(self, release: str) -> tuple[host_pb2.Hello, list[Definition]]:
        scenario, graph = self._scenario, self.plan.graphs[int(release)]
        relay = Relay.steps(
            RELAY,
            version=int(release),
            max_backlog_bytes=scenario.max_backlog_bytes,
            deadline_seconds=self.plan.deadline_seconds,
            retention_seconds=self.plan.retention_seconds,
        )
        nodes: dict[str, Node] = {}

        def ports(edges: list[Edge]) -> Any:
            return [nodes[name].port(port) for name, port in edges] or None

        for name, edges in graph.stages.items():
            nodes[name] = relay.add(self._tasklet(scenario.nodes[name]), after=ports(edges))
        for name, edges in graph.outputs.items():
            relay.output(name, ports(edges), retention_seconds=scenario.retention_seconds)
        hello, definitions = App(relay).describe("host")
        return hello, with_routers(definitions)

    def _tasklet(self, node: NodePlan) -> object:
        options: dict[str, object] = {
            "name": node.name,
            "key_by": "key" if node.keyed and not node.routed else None,
            "cell_keys": node.cell_keys,
            "retry": Retry(node.attempts, initial_seconds=0.02, max_seconds=0.06),
            "compensate_retry": Retry(self.plan.hook_attempts, initial_seconds=0.02, max_seconds=0.06),
            "timeout_seconds": node.timeout_ms / 1000,
            "idle_ttl_seconds": node.idle_seconds,
            "compact_after_bytes": node.compact_after_bytes,
        }
        hooks = [_HOOKS[name] for name in self.plan.hooks[node.name] + [ROUTE] * node.routed]
        bases = (*hooks, _Stateful if node.stateful else _Stateless, Tasklet)
        return new_class(node.name, bases, {name: value for name, value in options.items() if value})(self, node)


class _Scripted:
    def __init__(self, stage: SagaStage, node: NodePlan) -> None:
        self._stage, self._node = stage, node


class _Stateless(_Scripted):
    def run(self, input: Value, state: None, ctx: Ctx) -> None:
        self._stage.handle(self._node, RUN, input, state, ctx)


class _Stateful(_Scripted):
    def init_state(self, key: str | None) -> Trail:
        self._stage.restore()
        return Trail()

    def run(self, input: Value, state: Trail, ctx: Ctx) -> None:
        self._stage.handle(self._node, RUN, input, state, ctx)


class _Compensating(_Scripted):
    def compensate(self, outputs: list[Any], state: Any, ctx: Ctx) -> None:
        self._stage.handle(self._node, COMPENSATE, outputs, state, ctx)


class _Reconciling(_Scripted):
    def reconcile(self, input: dict[str, Any], state: Any, ctx: Ctx) -> None:
        self._stage.handle(self._node, RECONCILE, input, state, ctx)


class _Routed(_Scripted):
    def cells_for(self, input: Value) -> list[str]:
        return self._stage.cells_for(self._node, input)


_HOOKS = {COMPENSATE: _Compensating, RECONCILE: _Reconciling, ROUTE: _Routed}
