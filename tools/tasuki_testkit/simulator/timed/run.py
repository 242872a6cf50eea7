"""The phases of a run with timers: storm, settle, check, fire all that is left, and check again."""

from itertools import count

import msgspec

from tasuki_controller.core import keys, machine
from tasuki_controller.core.model import World
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.simulator import audits as common_audits
from tasuki_testkit.simulator import faults
from tasuki_testkit.simulator.clock import EPOCH_MS, Future
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.operator import Operator
from tasuki_testkit.simulator.phases import Run
from tasuki_testkit.simulator.scenario import RELAY
from tasuki_testkit.simulator.system import HEALING_MS, System
from tasuki_testkit.simulator.timed import audits, checks
from tasuki_testkit.simulator.timed.ledger import Ledger
from tasuki_testkit.simulator.timed.model import Model
from tasuki_testkit.simulator.timed.plan import LOG
from tasuki_testkit.simulator.timed.tasklets import Event, TimedStage, pick_key

_DAY_MS = 86_400_000
_AUDIT_TURNS = 16


class TimedRun(Run):
    def __init__(self, system: System) -> None:
        assert isinstance(system.stage, TimedStage)
        self._system, self._clock, self._stage, self._plan = system, system.clock, system.stage, system.stage.plan
        self._ledger, self._operator = Ledger(system, system.stage), Operator(system)
        self._senders = [system.client(f"sender {number}") for number in range(system.scenario.clients)]
        self._event_ms, self._turns, self._sent = EPOCH_MS - _DAY_MS, count(), 0
        self._answers: dict[str, list[bytes] | None] = {}
        system.controller.observers.append(self._audit)

    @property
    def _world(self) -> World:
        assert self._system.controller.core is not None
        return self._system.controller.core.world

    def _audit(self, events: list[machine.Event], turn: machine.Turn) -> None:
        if next(self._turns) % _AUDIT_TURNS == 0:
            audits.time_is_whole(self._system.controller.disk.data, self._world)

    async def play(self) -> None:
        await self._go_through(self._storm, self._settle, self._check, self._fire_the_rest, self._check, self._leave)

    async def _storm(self) -> None:
        system, spawn = self._system, self._clock.spawn
        await system.start()
        self._unparking = spawn(self._operator.keep_unparking())
        self._workers = [spawn(self._send(number)) for number in range(len(self._senders))]
        self._workers += [spawn(self._keep_advancing()), spawn(self._keep_draining())]
        if not self._plan.exact:
            self._workers.append(spawn(self._operator.keep_resolving()))
        await faults.inject(system)
        self.deadline_ms = self._clock.ms + HEALING_MS

    async def _send(self, number: int) -> None:
        scenario, random, client = self._system.scenario, self._system.random(f"sender {number}"), self._senders[number]
        inputs, pending = scenario.inputs // scenario.clients, []
        for serial in range(inputs):
            self._event_ms += random.choice((0, 0, 10, 10, 20, 100))
            behind_ms = random.choice((0, 0, 0, 10, 30, 200)) if random.random() < 0.97 else -3 * _DAY_MS
            event = Event(f"{number}-{serial}", pick_key(random, scenario), ms=self._event_ms - behind_ms)
            is_call, waiter = random.random() < 0.15, Future()
            route = (pb.VERB_CALL, RELAY, LOG, None) if is_call else (pb.VERB_SEND, RELAY, "", None)
            client.outbox.add(route, msgspec.json.encode(event), "", waiter)
            pending.append(self._clock.spawn(self._note_answer(event.uid, waiter)) if is_call else waiter)
            self._sent += 1
            if random.random() < 0.3:
                client.flush()
                await self._clock.sleep(random.random() * 6 * scenario.storm_ms / inputs)
        client.flush()
        for acknowledged in pending:
            await acknowledged

    async def _note_answer(self, uid: str, waiter: Future) -> None:
        try:
            self._answers[uid] = await waiter
        except TasukiError:
            self._answers[uid] = None

    async def _keep_advancing(self) -> None:
        random, client = self._system.random("advances"), self._system.client("advances")
        for _ in range(random.randint(0, 5) if self._plan.lateness_ms else 0):
            await self._clock.sleep(random.random() * self._system.scenario.storm_ms / 2)
            await client.ask(pb.AdvanceRequest(relay=RELAY, to_ms=self._event_ms + random.choice((-100, 0, 10, 90))))

    async def _keep_draining(self) -> None:
        random = self._system.random("drains")
        for _ in range(random.randint(0, 5)):
            await self._clock.sleep(random.random() * self._system.scenario.storm_ms / 2)
            await self._drain()

    async def _drain(self) -> None:
        accepted = len(self._ledger.accepted)
        await self._operator.client.ask(pb.DrainRequest(relay=RELAY))
        self._ledger.drains.append((accepted, len(self._ledger.settled)))

    async def _settle(self) -> None:
        for worker in self._workers:
            await worker
        self._stage.restores_may_fail = False
        await self._system.quiet()
        await self._rest()

    async def _rest(self) -> None:
        """Until no wall timer is left, and a drain finds nothing to wait for."""
        disk = self._system.controller.disk
        while True:
            settled = len(self._ledger.settled)
            is_waiting = any(key.startswith(keys.WALL_TIMERS) for key in disk.data)
            await self._drain()
            if not is_waiting and settled == len(self._ledger.settled):
                return
            await self._clock.sleep(200)

    async def _check(self) -> None:
        scenario, ledger, plan = self._system.scenario, self._ledger, self._plan
        nodes = self._world.relays[RELAY].nodes
        inputs = sum(isinstance(each.what, Event) for each in ledger.accepted)
        require(inputs == self._sent, "each input is accepted once", inputs, self._sent)
        left = {cell: checks.replay_cell(scenario, plan, ledger, items) for cell, items in ledger.by_cell().items()}
        if plan.exact:
            model = Model(scenario, self._stage, ledger, {name: node.id for name, node in nodes.items()})
            checks.cells_follow_the_model(plan, ledger, model)
            watermarks = {name: node.counters.watermark_ms for name, node in nodes.items()}
            require(watermarks == model.watermarks, "watermarks follow the accepted order", watermarks)
        checks.failures_are_deserved(scenario, ledger)
        checks.calls_get_what_they_caused(ledger, self._answers)
        if plan.follows_wall_clock and not any(isinstance(e.what, int) and e.what > EPOCH_MS for e in ledger.accepted):
            # Timers may be firing still.
            return
        checks.each_item_settles_once(scenario, ledger)
        for name, node in nodes.items():
            stored = audits.stored_timers(self._system.controller.disk.data, node)
            got = {(key, each): timer.at_ms for key, timers in stored.items() for each, timer in timers.items()}
            wanted = {(key, each): t.at_ms for (at, key), own in left.items() if at == name for each, t in own.items()}
            require(got == wanted, "a timer stays until it fires or is cancelled", name, got, wanted)
            overdue = [timer for timer, at_ms in got.items() if at_ms <= node.counters.watermark_ms]
            require(not overdue, "a drain waits for the inputs and the event timers that are due", name, overdue)

    async def _fire_the_rest(self) -> None:
        if self._plan.lateness_ms:
            await self._operator.client.ask(pb.AdvanceRequest(relay=RELAY, to_ms=EPOCH_MS + 9 * _DAY_MS))
            await self._rest()

    async def _leave(self) -> None:
        system = self._system
        self._operator.on_call = False
        await self._unparking
        for client in self._senders:
            client.leave(politely=True)
        await self._clock.sleep(5000)
        common_audits.nothing_is_left(system)
        audits.time_is_at_rest(system.controller.disk.data, self._world)
        counts, seen = system.history.counts, set[tuple[str, str]]()
        counts[f"shape: {self._plan.shape}"] += 1
        for item in self._ledger.settled:
            if checks.is_firing(item.uid):
                outcome = "redriven" if (item.node, item.uid) in seen else item.code or "committed"
                counts[f"path: firing {outcome}"] += 1
                seen.add((item.node, item.uid))
            counts["path: late input"] += bool(item.attempt and item.attempt.is_late)
