"""The user code under test. Each call follows a script drawn for its node and input, and is written down."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from random import Random
from typing import Any

import msgspec

from tasuki import Ctx, NonRetryable
from tasuki.definition import Definition
from tasuki_host.tasks.served import ServedKind
from tasuki_proto.v1.host_pb2 import Hello
from tasuki_testkit.simulator import builds
from tasuki_testkit.simulator.builds import Item
from tasuki_testkit.simulator.clock import Clock
from tasuki_testkit.simulator.history import Execution, History, Visit, copy_uid
from tasuki_testkit.simulator.scenario import NodePlan, Scenario

_HANDLER_TROUBLES = ("flaky", "failing", "refused", "slow", "hanging", "killing")


@dataclass(slots=True)
class Script:
    trouble: str
    # How many attempts are flaky or hang.
    bad_attempts: int
    changes: int
    emits: list[tuple[str, dict[str, Any]]]
    deletes: bool
    skips: bool = False


def make_item(random: Random, scenario: Scenario, uid: str) -> dict[str, Any]:
    # Squaring makes some keys hot.
    item: dict[str, Any] = {"uid": uid, "key": f"k{int(random.random() ** 2 * scenario.keys)}"}
    if random.random() < 0.15:
        item["also"] = [f"k{random.randrange(scenario.keys)}" for _ in range(random.randint(1, 3))]
    if random.random() < 0.1:
        item["padding"] = "x" * random.randint(1, 400)
    if random.random() < scenario.troubles.get("keyless", 0):
        del item["key"]
    if random.random() < scenario.troubles.get("undecodable", 0):
        item["padding"] = []
    return item


def keys_of(key: str, also: list[str]) -> list[str]:
    """What `cells_for` returns, which may name a key twice."""
    return [key, *also] if key else []


class Stage:
    """What user code does. A host calls `prepare` before each call, and obeys `takes_ms` and `kills` after it."""

    def __init__(self, scenario: Scenario, clock: Clock, history: History) -> None:
        self._scenario, self._clock, self._history = scenario, clock, history
        self._random = Random(f"{scenario.seed} tasklets")
        self._scripts: dict[Visit, Script] = {}
        self._ids = count(1)
        self.takes_ms, self.kills = 0.0, False
        self.restores_may_fail = False
        # A host that starts runs one of these.
        self.releases = [builds.OLD]
        self.build: Callable[[str], tuple[Hello, list[Definition]]] = cache(partial(builds.build, self, scenario))

    def kinds(self, release: str) -> list[ServedKind]:
        return []

    def prepare(self, lease: int, run_key: str, ctx: Ctx) -> None:
        self._lease, self._run_key, self._ctx = lease, run_key, ctx
        self.takes_ms, self.kills = 0.0, False

    def cure(self, node: str, uid: str) -> None:
        """Someone has fixed what made this input fail."""
        if script := self._scripts.get((node, uid)):
            script.trouble = ""

    def restore(self) -> None:
        if self.restores_may_fail and self._random.random() < self._scenario.troubles.get("unrestorable", 0):
            raise ValueError("this host cannot read the state")

    def fails_a_snapshot(self) -> bool:
        return self._random.random() < self._scenario.troubles.get("unsnapshottable", 0)

    def route(self, plan: NodePlan, item: Item) -> list[str]:
        self._misbehave(plan, *self._begin((plan.name, item.uid), item, []))
        return keys_of(item.key, item.also)

    def _begin(self, visit: Visit, item: Item, saw: list[int]) -> tuple[Script, Execution]:
        script, ctx = self._scripts.get(visit) or self._scripts.setdefault(visit, self._write_script(*visit)), self._ctx
        execution = Execution(
            next(self._ids),
            self._clock.epoch_ms,
            self._lease,
            ctx.key,
            ctx.attempt,
            ctx.idempotency_key,
            item.cause,
            saw,
        )
        self._history.executions[visit].append(execution)
        self._history.unreported[self._lease, self._run_key].append(execution)
        return script, execution

    def perform(
        self, plan: NodePlan, item: Item, saw: list[int], record: Callable[[int], object] | None, ctx: Ctx
    ) -> None:
        script, execution = self._begin((plan.name, copy_uid(item.uid, ctx.key if plan.routed else None)), item, saw)
        if script.deletes:
            ctx.delete_cell()
            execution.deletes = True
        if record:
            for _ in range(script.changes):
                record(execution.id)
                execution.changes.append(execution.id)
        for port, template in script.emits:
            value = template | {"cause": execution.id}
            ctx.emit(value, port)
            execution.emitted.append((port, msgspec.json.encode(value)))
        self._misbehave(plan, script, execution)

    def _misbehave(self, plan: NodePlan, script: Script, execution: Execution) -> None:
        trouble, random = script.trouble, self._random
        if trouble in ("flaky", "hanging") and execution.attempt > script.bad_attempts:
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
        deletes = random.random() < troubles.get("deleting", 0)
        return Script(trouble, random.choice((1, 1, 2, 3)), random.choice((0, 1, 1, 1, 2)), emits, deletes)
