"""The user code under test. Each call follows a script drawn for its node and input, and is written down."""

from dataclasses import dataclass
from itertools import count
from random import Random
from types import new_class
from typing import Any

import msgspec

from tasuki import App, Ctx, Node, NonRetryable, Relay, Retry, State, Tasklet, change
from tasuki_testkit.simulator.clock import Clock
from tasuki_testkit.simulator.history import Execution, History, Visit
from tasuki_testkit.simulator.scenario import RELAY, NodePlan, Scenario

_HANDLER_TROUBLES = ("flaky", "failing", "refused", "slow", "hanging", "killing")


class Item(msgspec.Struct):
    # The root input's number, then a node and an index for each hop.
    uid: str
    key: str = ""
    # The execution that emitted it.
    cause: int = 0
    padding: str = ""


class Trail(State):
    """The executions that changed the Cell, one entry per change."""

    executions: list[int] = []

    @change
    def passed(self, execution: int) -> None:
        self.executions.append(execution)


@dataclass(slots=True)
class Script:
    trouble: str
    # How many attempts are flaky or hang.
    bad_attempts: int
    changes: int
    emits: list[tuple[str, dict[str, Any]]]


def make_item(random: Random, scenario: Scenario, uid: str) -> dict[str, Any]:
    # Squaring makes some keys hot.
    item: dict[str, Any] = {"uid": uid, "key": f"k{int(random.random() ** 2 * scenario.keys)}"}
    if random.random() < 0.1:
        item["padding"] = "x" * random.randint(1, 400)
    if random.random() < scenario.troubles.get("keyless", 0):
        del item["key"]
    if random.random() < scenario.troubles.get("undecodable", 0):
        item["padding"] = []
    return item


class Stage:
    """The app that every host runs. A host sets `lease` before a call, and obeys `takes_ms` and `kills` after it."""

    def __init__(self, scenario: Scenario, clock: Clock, history: History) -> None:
        self._scenario, self._clock, self._history = scenario, clock, history
        self._random = Random(f"{scenario.seed} tasklets")
        self._scripts: dict[Visit, Script] = {}
        self._ids = count(1)
        self.lease, self.takes_ms, self.kills = 0, 0.0, False
        self.restores_may_fail = False
        self.hello, self.definitions = App(self._relay()).describe("host")

    def _relay(self) -> Relay:
        scenario, relay = self._scenario, Relay.flow(RELAY)
        nodes: dict[str, Node] = {}
        for plan in scenario.nodes.values():
            after = [nodes[name].port(port) for name, port in plan.after]
            nodes[plan.name] = relay.add(_tasklet(self, plan), after=after or None)
        for output, edges in scenario.outputs.items():
            ports = [nodes[name].port(port) for name, port in edges]
            relay.output(output, ports, retention_seconds=scenario.retention_seconds)
        return relay

    def cure(self, node: str, uid: str) -> None:
        """Someone has fixed what made this input fail."""
        if script := self._scripts.get((node, uid)):
            script.trouble = ""

    def restore(self) -> None:
        if self.restores_may_fail and self._random.random() < self._scenario.troubles.get("unrestorable", 0):
            raise ValueError("this host cannot read the state")

    def perform(self, plan: NodePlan, item: Item, state: Trail | None, ctx: Ctx) -> None:
        visit, random = (plan.name, item.uid), self._random
        script = self._scripts.get(visit) or self._scripts.setdefault(visit, self._write_script(*visit))
        saw = [] if state is None else list(state.executions)
        execution = Execution(
            next(self._ids), self._clock.step, self.lease, ctx.key, ctx.attempt, ctx.idempotency_key, item.cause, saw
        )
        self._history.executions[visit].append(execution)
        self._history.unreported[self.lease, ctx.key].append(execution)
        if state is not None:
            for _ in range(script.changes):
                state.passed(execution.id)
                execution.changes.append(execution.id)
        for port, template in script.emits:
            value = template | {"cause": execution.id}
            ctx.emit(value, port)
            execution.emitted.append((port, msgspec.json.encode(value)))

        trouble = script.trouble
        if trouble in ("flaky", "hanging") and ctx.attempt > script.bad_attempts:
            trouble = ""
        self.kills = execution.killed = trouble == "killing"
        slow = trouble == "slow" or (self.kills and random.random() < 0.3)
        self.takes_ms = random.uniform(20, 90) if slow else 2 * random.random() ** 3
        if trouble == "hanging":
            # Half return just as the timeout strikes, so that the result and the revocation cross.
            execution.hung = True
            self.takes_ms = plan.timeout_ms + random.choice((random.uniform(20, 45), random.uniform(50, 900)))
        if trouble in ("flaky", "failing", "refused"):
            execution.raised = True
            raise NonRetryable("refused") if trouble == "refused" else ConnectionError("failed")

    def _write_script(self, node: str, uid: str) -> Script:
        random, troubles = self._random, self._scenario.troubles
        trouble = next((name for name in _HANDLER_TROUBLES if random.random() < troubles.get(name, 0)), "")
        ports = random.choices(("out", "side", "unwired"), (14, 5, 1), k=random.choice((0, 1, 1, 1, 1, 2, 3)))
        emits = [(port, make_item(random, self._scenario, f"{uid}.{node}{i}")) for i, port in enumerate(ports)]
        return Script(trouble, random.choice((1, 1, 2, 3)), random.choice((0, 1, 1, 1, 2)), emits)


class _Scripted(Tasklet):
    def __init__(self, stage: Stage, plan: NodePlan) -> None:
        self._stage, self._plan = stage, plan


class _Stateful(_Scripted):
    def init_state(self, key: str | None) -> Trail:
        self._stage.restore()
        return Trail()

    def run(self, input: Item, state: Trail, ctx: Ctx) -> None:
        self._stage.perform(self._plan, input, state, ctx)


class _Stateless(_Scripted):
    def run(self, input: Item, state: None, ctx: Ctx) -> None:
        self._stage.perform(self._plan, input, None, ctx)


def _tasklet(stage: Stage, plan: NodePlan) -> object:
    options = {
        "name": plan.name,
        "key_by": "key" if plan.keyed else None,
        "retry": Retry(plan.attempts, initial_seconds=0.02, max_seconds=0.06),
        "timeout_seconds": plan.timeout_ms / 1000,
        "on_failure": "hold" if plan.holds else "dead_letter",
    }
    return new_class(plan.name, (_Stateful if plan.stateful else _Stateless,), options)(stage, plan)
