"""The phases of a simulation with sagas: storm, settle, check and leave."""

from itertools import count

from tasuki_controller.core import machine
from tasuki_controller.core.run_records import RunStatus, StepKind
from tasuki_testkit.simulator import aftermath, faults
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.operator import Operator
from tasuki_testkit.simulator.phases import Run
from tasuki_testkit.simulator.readers import Reader
from tasuki_testkit.simulator.sagas import audits, checks, run_checks
from tasuki_testkit.simulator.sagas.clients import Requests, Starter
from tasuki_testkit.simulator.sagas.ledger import Ledger
from tasuki_testkit.simulator.sagas.model import RunModel
from tasuki_testkit.simulator.sagas.operator import RunOperator
from tasuki_testkit.simulator.sagas.plan import RUN
from tasuki_testkit.simulator.sagas.tasklets import Call, SagaStage
from tasuki_testkit.simulator.system import HEALING_MS, System

_AUDIT_TURNS = 32


class SagaRun(Run):
    def __init__(self, system: System) -> None:
        assert isinstance(system.stage, SagaStage)
        self._system, self._clock, self._stage, self._plan = system, system.clock, system.stage, system.stage.plan
        self.ledger, self._requests, self._turns = Ledger(system), Requests(), count()
        self._reader, self._operator = Reader(system), Operator(system)
        self._run_operator = RunOperator(system, self._stage, self._requests)
        self._starters = [Starter(system, self._plan, self._requests, n) for n in range(system.scenario.clients)]
        system.controller.observers.append(self._audit)

    def _audit(self, events: list[machine.Event], turn: machine.Turn) -> None:
        controller = self._system.controller
        assert controller.core is not None
        audits.cache_balances(controller.core.world)
        if next(self._turns) % _AUDIT_TURNS == 0:
            audits.runs_are_whole(controller.disk.data, controller.core.world)

    async def play(self) -> None:
        await self._go_through(self._set_up, self._storm, self._settle, self._check, self._leave)

    async def _set_up(self) -> None:
        await self._system.start()
        await self._reader.place_cursors()

    async def _storm(self) -> None:
        system, spawn = self._system, self._clock.spawn
        self._on_call = [spawn(self._run_operator.keep_resuming())]
        self._workers = [spawn(starter.run()) for starter in self._starters]
        self._onlookers = []
        if not self._plan.is_fixed:
            self._on_call.append(spawn(self._operator.keep_unparking()))
            self._workers.append(spawn(self._run_operator.roll_out()))
            self._onlookers = [spawn(self._reader.keep_reading(output)) for output in system.scenario.outputs]
            self._onlookers.append(spawn(self._reader.keep_draining()))
        await faults.inject(system)
        self.deadline_ms = self._clock.ms + HEALING_MS

    async def _settle(self) -> None:
        system = self._system
        for worker in self._workers:
            await worker
        self._stage.restores_may_fail = system.stormy = False
        await self._reader.drain()
        while not all(saga.record.ended_ms for saga in self.ledger.sagas.values()):
            await self._clock.sleep(50)
        self._operator.on_call = self._run_operator.on_call = False
        for helper in self._onlookers + self._on_call:
            await helper
        await system.quiet()

    async def _check(self) -> None:
        system, reader, scenario = self._system, self._reader, self._system.scenario
        await reader.read_to_the_end()
        while len((status := await self._operator.describe()).nodes) < len(scenario.nodes):
            await self._clock.sleep(100)
        for node in scenario.nodes.values():
            if node.stateful:
                await reader.read_final_states(node.name)
        runs = self._models()
        for check_run in run_checks.CHECKS:
            for run in runs.values():
                check_run(run)
        for check in checks.CHECKS:
            check(checks.Evidence(scenario, self._plan, system.history, self._requests, runs))
        require(not status.last_dead_letter, "a stage's failure is never a dead letter")
        for ending in RunStatus.COMPLETED, RunStatus.COMPENSATED:
            name, ids = ending.name.lower(), sorted(id for id, run in runs.items() if run.record.status == ending)
            require(getattr(status.runs, name) == len(ids), "a relay counts its runs", status.runs)
            if self._plan.retention_seconds is None:
                require(await self._run_operator.listed(name) == ids, "a listing has each run once", name)
        for run in runs.values():
            self._count(run)

    def _models(self) -> dict[str, RunModel]:
        calls: dict[str, list[Call]] = {id: [] for id in self.ledger.sagas}
        for call in self._stage.calls.values():
            require(call.run_id in calls, "every call is part of a run", call)
            calls[call.run_id].append(call)
        scenario = self._system.scenario
        return {id: RunModel(scenario, self._stage, saga, calls[id]) for id, saga in self.ledger.sagas.items()}

    def _count(self, run: RunModel) -> None:
        record, started = run.record, {call.visit for call in run.calls}
        code = record.failure.code if record.failure else ""
        paths = {
            f"saga undone by {code}" if code else "saga completed": True,
            "saga stuck": len(run.saga.rests) > 1,
            "saga in several records": record.parts,
            "saga on an earlier graph": record.graph < len(self._plan.graphs) - 1,
            "stage joined": any(call.action == RUN and "uid" not in call.argument for call in run.calls),
            "stage skipped": not code and not all(stage.inputs for stage in run.stages.values()),
            "input reconciled": any(step.kind == StepKind.RECONCILED for step in run.saga.steps),
            "input never run": any(visit not in started for stage in run.stages.values() for visit in stage.due),
        }
        self._system.history.counts.update(f"path: {path}" for path, reached in paths.items() if reached)

    async def _leave(self) -> None:
        for number, starter in enumerate(self._starters):
            starter.client.leave(politely=bool(number % 2))
        await aftermath.audit(self._system, self)
