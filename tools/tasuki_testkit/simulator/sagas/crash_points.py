"""Runs a few small sagas again and again, with one crash at each point where there can be one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from tasuki_controller.core.machine import Event, Turn
from tasuki_controller.core.tuning import Tuning
from tasuki_testkit.simulator import scenario
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.run import play
from tasuki_testkit.simulator.sagas.plan import COMPENSATE, RECONCILE, RUN, Graph, SagaPlan, stage
from tasuki_testkit.simulator.sagas.run import SagaRun
from tasuki_testkit.simulator.sagas.tasklets import SagaStage
from tasuki_testkit.simulator.scenario import NodePlan
from tasuki_testkit.simulator.system import System

LOSING, KEEPING, HOST = "controller, losing its unsynced batches", "controller, keeping them", "host"


@dataclass(frozen=True, slots=True)
class Case:
    nodes: list[NodePlan]
    # For each node, a letter for each that feeds it.
    feeders: list[str]
    troubles: dict[tuple[str, str], str]
    # Its status, and the kind of each step after its start with that step's node, in any order.
    outcome: str


_CHAIN = [stage("a", keyed=True), stage("b", keyed=True), stage("c", stateful=False), stage("d")]
_RAN_ABC = "ran a, ran b, ran b, ran c, ran c"
_UNDID_ABC = "compensated a, compensated b, compensated b, compensated c"
CASES = {
    "completes": Case(_CHAIN, ["", "a", "b", "c"], {}, f"completed: {_RAN_ABC}, ran d, ran d"),
    "unwinds": Case(_CHAIN, ["", "a", "b", "c"], {("d", RUN): "refused"}, f"compensated: {_UNDID_ABC}, {_RAN_ABC}"),
    "branches, with a stage in doubt": Case(
        [stage("s"), stage("b", keyed=True, routed=True), stage("c", stateful=False), stage("j"), stage("x")],
        ["", "", "s", "bc", "j"],
        {("x", RUN): "hanging"},
        "compensated: compensated b, compensated b, compensated c, compensated j, compensated s, doubted x, "
        "ran b, ran b, ran c, ran j, ran s, reconciled x",
    ),
    "gets stuck": Case(
        [stage("s"), stage("b", keyed=True), stage("c")],
        ["", "s", "b"],
        {("c", RUN): "failing", ("b", COMPENSATE): "failing"},
        "compensated: compensated b, compensated s, doubted c, ran b, ran s, reconciled c",
    ),
}


def sweep(name: str) -> Counter[str]:
    """Returns how many points of each kind it crashed at. Raises what `simulate` does."""
    counts: Counter[str] = Counter()
    for kind, point in _points(_Trial(CASES[name], "", 0)):
        try:
            require(_Trial(CASES[name], kind, point).has_crashed, "each crash point is reached")
        except Exception as error:
            error.add_note(f"In the saga that {name}, after a crash of the {kind} at point {point}.")
            raise
        counts[kind] += 1
    return counts


def _points(calm: "_Trial") -> Iterator[tuple[str, int]]:
    for turn in range(1, calm.turns + 1):
        yield from ((LOSING, turn), (KEEPING, turn))
    for call in range(1, calm.calls + 1):
        yield HOST, call


class _Trial:
    """Until its crash, each goes exactly as the one with none."""

    def __init__(self, case: Case, kind: str, point: int) -> None:
        self._kind, self._point, self.turns, self.has_crashed = kind, point, 0, False
        self._system = system = _system(case)
        assert isinstance(system.stage, SagaStage)
        system.stage.fatal_call = point if kind == HOST else 0
        self._run = SagaRun(system)
        system.controller.observers.append(self._observe)
        play(system, self._run)
        self.calls = sum(map(len, system.history.executions.values()))
        self.has_crashed |= kind == HOST and self.calls > point
        [saga] = self._run.ledger.sagas.values()
        steps = ", ".join(sorted(f"{step.kind.name.lower()} {step.node}" for step in saga.steps[1:]))
        outcome = f"{saga.record.status.name.lower()}: {steps}"
        require(outcome == case.outcome, "a crash does not change the outcome", outcome)

    def _observe(self, events: list[Event], turn: Turn) -> None:
        if self._run.phase in ("storm", "settle"):
            self.turns += 1
            if self._kind in (LOSING, KEEPING) and self.turns == self._point:
                self._system.clock.after(0, self._crash)

    def _crash(self) -> None:
        controller = self._system.controller
        unsynced = controller.disk.written - controller.disk.synced
        controller.crash(lambda: 1, unsynced if self._kind == KEEPING else 0)
        self._system.clock.after(10, controller.start)
        self.has_crashed = True


def _system(case: Case) -> System:
    names = [node.name for node in case.nodes]
    stages = {name: [(each, "out") for each in feeders] for name, feeders in zip(names, case.feeders, strict=True)}
    graph = Graph(stages, {"out": [(names[-1], "out")]})
    hooks = {name: [COMPENSATE, RECONCILE] for name in names}
    plan = SagaPlan([graph], hooks, deadline_seconds=60, neglect_ms=200, troubles=case.troubles, fan_out={"a": 2})
    chosen = replace(
        scenario.choose(0),
        tuning=Tuning(tail_bytes=40, stage_concurrency=2),
        nodes=dict(zip(names, case.nodes, strict=True)),
        outputs=graph.outputs,
        retention_seconds=None,
        max_backlog_bytes=None,
        relay=scenario.RELAY,
        hosts=1,
        host_cache=1000,
        clients=1,
        inputs=1,
        latency_ms=1,
        sync_ms=3,
        storm_ms=0,
        troubles={},
        faults=[],
    )
    return System(chosen, partial(SagaStage, plan))
