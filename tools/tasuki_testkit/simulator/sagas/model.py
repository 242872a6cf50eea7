"""What one run should have done, worked out from its graph and from what its committed calls emitted."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from tasuki_controller.core.run_records import Step, StepKind
from tasuki_testkit.simulator.history import Visit, require
from tasuki_testkit.simulator.sagas import values
from tasuki_testkit.simulator.sagas.ledger import Saga
from tasuki_testkit.simulator.sagas.plan import COMPENSATE, RECONCILE, RUN
from tasuki_testkit.simulator.sagas.tasklets import Call, SagaStage, visit_of
from tasuki_testkit.simulator.scenario import Edge, NodePlan, Scenario

ACTIONS = {StepKind.RAN: RUN, StepKind.COMPENSATED: COMPENSATE, StepKind.RECONCILED: RECONCILE}


@dataclass(frozen=True, slots=True)
class Commit:
    call: Call
    step: Step
    # When it became durable.
    durable: int


@dataclass(frozen=True, slots=True)
class Due:
    """A call that may be made, once the clock has reached a step."""

    key: str | None
    argument: Any
    inputs: list[Any]
    after: int


@dataclass(slots=True)
class StageModel:
    inputs: list[Any]
    due: dict[Visit, Due] = field(default_factory=dict)
    # In the order of the inputs.
    commits: list[Commit] = field(default_factory=list)
    # An input has no key that fits, or cannot be decoded; `cells_for` named no Cell for one.
    has_bad_input: bool = False
    has_unrouted: bool = False

    @property
    def is_complete(self) -> bool:
        return not self.has_bad_input and len(self.commits) == len(self.due)


class RunModel:
    def __init__(self, scenario: Scenario, stage: SagaStage, saga: Saga, calls: list[Call]) -> None:
        self.saga, self.record, self.calls, self.plan = saga, saga.record, calls, stage.plan
        self.graph = stage.plan.graphs[saga.record.graph]
        self.commits = [
            Commit(stage.calls[msgspec.json.decode(step.values[0])["cause"]], step, durable)
            for step, durable in zip(saga.steps, saga.durable, strict=True)
            if step.kind in ACTIONS
        ]
        # Those whose feeders all completed.
        self.stages: dict[str, StageModel] = {}
        for name, edges in self.graph.stages.items():
            if all(feeder in self.stages and self.stages[feeder].is_complete for feeder, _ in edges):
                self.stages[name] = self._stage(scenario.nodes[name], edges)
        self.doubts = [(self._doubted(step), step) for step in saga.steps if step.kind == StepKind.DOUBTED]

    def released(self, edges: list[Edge]) -> list[tuple[str | None, Any]]:
        """Values, each with the key of its Cell."""
        return [
            (commit.step.key, value)
            for name in dict.fromkeys(feeder for feeder, _ in edges)
            for commit in self.stages[name].commits
            for port, value in commit.call.emitted
            if (name, port) in edges
        ]

    def output(self, name: str) -> list[Any]:
        return [value for _, value in self.released(self.graph.outputs.get(name, []))]

    def _inputs(self, edges: list[Edge]) -> list[Any]:
        joined = {
            name: [value for _, value in self.released([edge for edge in edges if edge[0] == name])]
            for name, _ in edges
        }
        if len(joined) > 1:
            return [joined] if any(joined.values()) else []
        return next(iter(joined.values()), [self.saga.input])

    def _stage(self, node: NodePlan, edges: list[Edge]) -> StageModel:
        stage = StageModel(self._inputs(edges))
        after = max((each.durable for name, _ in edges for each in self.stages[name].commits), default=0)
        for value in stage.inputs:
            keys: list[str | None] = [None]
            if node.keyed:
                keys = [*dict.fromkeys(values.keys_of(value)[: None if node.routed else 1])]
            stage.has_unrouted |= node.routed and not keys
            strays = node.cell_keys and not set(keys) <= set(node.cell_keys)
            if strays or not (keys or node.routed) or not values.is_decodable(value):
                stage.has_bad_input = True
                continue
            own = {visit_of(node.name, RUN, values.uid_of(value), key): Due(key, value, [value], after) for key in keys}
            stage.due |= own
            stage.commits += [commit for commit in self.commits if commit.call.visit in own]
        return stage

    def _doubted(self, step: Step) -> Any:
        stage = self.stages.get(step.node)
        require(stage and step.item < len(stage.inputs), "only an input that was due is in doubt", self.saga)
        return self.stages[step.node].inputs[step.item]

    def is_silent(self, name: str) -> bool:
        """Whether the stage completed with nothing for those after it, and gave no reason."""
        stage, graph = self.stages[name], self.graph
        if not (stage.inputs and any(feeder == name for edges in graph.stages.values() for feeder, _ in edges)):
            return False
        consumed = [edge for edges in (*graph.stages.values(), *graph.outputs.values()) for edge in edges]
        emitted = self.released([edge for edge in consumed if edge[0] == name])
        excused = stage.has_unrouted or any(commit.call.skips for commit in stage.commits)
        return stage.is_complete and not (emitted or excused)

    def hooks(self) -> list[tuple[Visit, Due]]:
        """The hooks that undo the run, in order."""
        found = []
        for value, step in reversed(self.doubts):
            if RECONCILE in self.plan.hooks[step.node]:
                visit = visit_of(step.node, RECONCILE, values.uid_of(value), step.key)
                found.append((visit, Due(step.key, value, [value], 0)))
        latest_first = [commit.step for commit in reversed(self.commits) if commit.call.action == RUN]
        for name in dict.fromkeys(step.node for step in latest_first if COMPENSATE in self.plan.hooks[step.node]):
            for key in dict.fromkeys(step.key for step in latest_first if step.node == name):
                own = [commit.call for commit in self.stages[name].commits if commit.step.key == key]
                due = Due(key, [value for call in own for _, value in call.emitted], [call.argument for call in own], 0)
                found.append((visit_of(name, COMPENSATE, self.record.id, key), due))
        return found
