"""The phases of a simulation with tasks: storm, settle, check and leave."""

from itertools import count

import msgspec

from tasuki_controller.core import keys, machine
from tasuki_controller.core.model import World
from tasuki_controller.core.task_records import Status
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.simulator import aftermath, faults, upgrade
from tasuki_testkit.simulator.phases import Run
from tasuki_testkit.simulator.readers import Reader
from tasuki_testkit.simulator.sagas.ledger import Ledger as SagaLedger
from tasuki_testkit.simulator.system import HEALING_MS, System
from tasuki_testkit.simulator.tasks import audits, checks, life_checks
from tasuki_testkit.simulator.tasks.clients import User
from tasuki_testkit.simulator.tasks.evidence import Evidence
from tasuki_testkit.simulator.tasks.ledger import Ledger, Life
from tasuki_testkit.simulator.tasks.operator import TaskOperator
from tasuki_testkit.simulator.tasks.plan import CONVERSATIONS, SCHEDULE
from tasuki_testkit.simulator.tasks.stage import TaskStage

_AUDIT_TURNS = 12


class TaskRun(Run):
    def __init__(self, system: System) -> None:
        assert isinstance(system.stage, TaskStage)
        self._system, self._clock, self._stage, self._plan = system, system.clock, system.stage, system.stage.plan
        self._ledger, self._sagas = Ledger(system, self._stage.deeds), SagaLedger(system).sagas
        self._reader, self._operator = Reader(system), TaskOperator(system, self._stage, self._ledger)
        self._users = [User(system, self._stage, f"user {number}") for number in range(system.scenario.clients)]
        self._stage.provoke = self._operator.user.abort_soon
        self._limits, self._turns = audits.Limits(self._plan), count()
        system.controller.feed = self._before_turn
        system.controller.observers.append(self._after_turn)

    def _before_turn(self, world: World, events: list[machine.Event]) -> list[machine.Event]:
        if next(self._turns) % _AUDIT_TURNS == 0:
            audits.credits_balance(world)
            audits.tasks_are_whole(self._system.controller.disk.data, world)
        return events

    def _after_turn(self, events: list[machine.Event], turn: machine.Turn) -> None:
        assert self._system.controller.core is not None
        self._limits.hold(self._system.controller.core.world, turn)

    async def play(self) -> None:
        await self._go_through(self._set_up, self._storm, self._settle, self._check, self._leave)

    async def _set_up(self) -> None:
        await self._system.start()
        if self._plan.has_schedule:
            await self._operator.add_schedule()

    async def _storm(self) -> None:
        system, spawn = self._system, self._clock.spawn
        self._helping = spawn(self._operator.keep_helping())
        self._workers = [spawn(user.run()) for user in self._users]
        rolling_out = spawn(upgrade.roll_out(system)) if system.scenario.upgrades else None
        ambushing = spawn(self._keep_ambushing())
        await faults.inject(system)
        await ambushing
        self.deadline_ms = self._clock.ms + HEALING_MS
        if rolling_out:
            await rolling_out
            await self._clock.sleep(200)
            await upgrade.finish(system)

    async def _keep_ambushing(self) -> None:
        system, random = self._system, self._system.random("ambushes")
        moments = {"an abort": self._is_aborting, "a paged chore": _defers_a_chore}
        for _ in range(system.scenario.fault_count * ("controller crash" in system.scenario.faults)):
            await faults.ambush(system, *random.choice(list(moments.items())))
            await self._clock.sleep(random.uniform(0, 100))

    def _is_aborting(self, turn: machine.Turn) -> bool:
        """Whether a task with live children has been marked, and its handler has not stopped."""
        assert self._system.controller.core is not None
        hosts = self._system.controller.core.world.hosts.values()
        return any(each.cancelled and each.task.record.live_children for h in hosts for each in h.reservations.values())

    async def _settle(self) -> None:
        if self._plan.has_schedule:
            await self._operator.remove_schedule()
        for worker in self._workers:
            await worker
        await self._system.quiet()
        # Tasks feed relays, and Cells start tasks.
        commits = -1
        while commits < (commits := len(self._ledger.committed)) or not self._is_at_rest():
            while not self._is_at_rest():
                await self._clock.sleep(50)
            await self._reader.drain()
        self._operator.on_call = False
        await self._helping

    def _is_at_rest(self) -> bool:
        has_runs = not all(saga.record.ended_ms for saga in self._sagas.values())
        return not has_runs and all(life.ended for life in self._ledger.kept.values())

    async def _check(self) -> None:
        history = self._system.history
        await self._reader.read_to_the_end()
        evidence = Evidence(
            self._plan,
            history,
            self._stage.deeds,
            self._ledger,
            list(self._sagas.values()),
            self._operator.scheduled_ms,
            {name: (await self._read_entries(name), await self._read_state(name)) for name in CONVERSATIONS},
        )
        for check_life in life_checks.CHECKS:
            for life in self._ledger.lives.values():
                check_life(evidence, life)
        for check in checks.CHECKS:
            check(evidence)
        for life in self._ledger.lives.values():
            self._count(life)

    async def _read_entries(self, conversation: str) -> list[object]:
        entries: list[object] = []
        while True:
            request = pb.ReadEntriesRequest(conversation=conversation, start=len(entries))
            page = (await self._operator.user.client.ask(request)).page
            entries += map(msgspec.json.decode, page.values)
            if len(entries) >= page.end:
                return entries

    async def _read_state(self, conversation: str) -> dict[str, int]:
        request, state = pb.ReadConversationStateRequest(conversation=conversation), dict[str, int]()
        while True:
            page = await self._operator.user.client.ask(request)
            state |= {each.name: int(each.value) for each in page.values}
            if not page.more:
                return state
            request.after = page.values[-1].name

    def _count(self, life: Life) -> None:
        record, visits = life.record, self._stage.deeds.visits[life.uid]
        code = record.ending.error.code if record.ending and record.ending.error else ""
        paths = {
            f"{'call' if record.relay else 'task'} {record.status.name.lower()}": True,
            f"task faulted by {code}": record.status == Status.FAULTED,
            "task completing": life.decided != life.ended,
            "task migrated": record.version > life.first_version,
            "task expired": life.deleted,
            "task id used again": life.uid.startswith("c") and life.uid != record.id,
            "task started by a tick": life.uid.startswith(SCHEDULE),
            "task value stored apart": record.input is None or record.checkpoint is None,
            "task woken by a signal": any(visit.woke.signal for visit in visits),
            "task's wait timed out": any(visit.woke.timed_out for visit in visits),
            "abort handler over children": life.children and any(visit.is_abort for visit in visits),
        }
        self._system.history.counts.update(f"path: {path}" for path, reached in paths.items() if reached)

    async def _leave(self) -> None:
        await self._operator.delete_conversations()
        for number, user in enumerate([*self._users, self._operator.user]):
            user.client.leave(politely=bool(number % 2))
        await aftermath.audit(self._system, self)


def _defers_a_chore(turn: machine.Turn) -> bool:
    wakeups = (key for key, data in turn.batch.writes.items() if data and key.startswith(keys.WAKEUP))
    return any(keys.wakeup_in(key)[1].startswith(keys.CHORE) for key in wakeups)
