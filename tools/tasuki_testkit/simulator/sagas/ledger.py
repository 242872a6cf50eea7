"""Each run as it became durable. Its records may be gone by the end, so they are watched on the disk."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from tasuki_controller.core import keys, records
from tasuki_controller.core.run_records import RunPart, RunRecord, RunStatus, Step
from tasuki_controller.core.store import Batch
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.system import System


@dataclass(slots=True, eq=False)
class Saga:
    record: RunRecord
    steps: list[Step] = field(default_factory=list)
    # The step of the clock at which each of those became durable.
    durable: list[int] = field(default_factory=list)
    # When it became stuck or ended.
    rests: list[int] = field(default_factory=list)

    @property
    def input(self) -> Any:
        return msgspec.json.decode(self.steps[0].values[0])

    def __repr__(self) -> str:
        steps = [f"{step.kind.name} {step.node}/{step.key}" for step in self.steps]
        return f"run {self.record.id} {self.record.status.name} {self.record.failure} {steps}"


class Ledger:
    def __init__(self, system: System) -> None:
        self._clock = system.clock
        self.sagas: dict[str, Saga] = {}
        self._parts: dict[bytes, list[Step]] = {}
        self._graph = 0
        system.controller.disk.observers.append(self._note_durable)

    def _note_durable(self, batch: Batch) -> None:
        earlier_graph = self._graph
        for key, data in batch.writes.items():
            if data and key.startswith(keys.RUN_PART):
                self._parts[key] = records.decode(RunPart, data).steps
            elif data and key.startswith(keys.RELAY):
                self._graph = len(records.decode(records.RelayRecord, data).earlier_graphs)
        for key, data in batch.writes.items():
            if data and key.startswith(keys.RUN):
                self._note_run(keys.owner_in(key), records.decode(RunRecord, data), earlier_graph)
            elif key.startswith(keys.RUN):
                saga = self.sagas[keys.name_in(key)]
                require(saga.record.ended_ms is not None, "only a run that has ended is deleted", saga)

    def _note_run(self, relay_id: int, record: RunRecord, earlier_graph: int) -> None:
        saga = self.sagas.get(record.id)
        if saga is None:
            require(record.graph in (earlier_graph, self._graph), "a run starts on the current graph", record)
            saga = self.sagas[record.id] = Saga(record)
        else:
            require(saga.record.ended_ms is None, "a run has one outcome", saga, record)
            require(saga.record.graph == record.graph, "a run keeps to the graph it started with", saga)
            require(saga.record.failure in (None, record.failure), "the first reason to unwind stands", saga, record)
        parts = (self._parts[keys.of_cell(keys.RUN_PART, relay_id, record.id, n)] for n in range(record.parts))
        steps = [step for part in parts for step in part] + record.tail
        require(steps[: len(saga.steps)] == saga.steps, "a run's history only grows", saga, steps)
        saga.durable += [self._clock.step] * (len(steps) - len(saga.steps))
        saga.record, saga.steps = record, steps
        if record.status >= RunStatus.STUCK:
            saga.rests.append(self._clock.step)
