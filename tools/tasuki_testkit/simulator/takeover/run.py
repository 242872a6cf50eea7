"""Clients append to one conversation and read it, while its shard changes hands."""

from tasuki.client.outbox import Route
from tasuki_controller.cluster.replica import PLACE
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.simulator.client import Client
from tasuki_testkit.simulator.clock import Future
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.network import End, Link
from tasuki_testkit.simulator.phases import Run
from tasuki_testkit.simulator.system import HEALING_MS, System
from tasuki_testkit.simulator.takeover.database import Database
from tasuki_testkit.simulator.takeover.machine import SNAPSHOT_AFTER_ENTRIES, Machine

_STORM_MS = 1500
_APPEND: Route = pb.VERB_APPEND, "", "", None, ("conversation", "log"), ("name", "note")
_FAULTS = "takeover", "partition", "controller crash", "disk lost", "controller freeze", "database failover"


class TakeoverRun(Run):
    def __init__(self, system: System) -> None:
        self._system, self._random = system, system.random("takeover")
        self._database = Database(system.clock, system.random("database"), system.history.counts)
        count = self._random.randint(1, 3)
        self._machines = [Machine(system, self._database, system.random(f"machine {each}")) for each in range(count)]
        # By offset, what an acknowledgement or a read has said is there.
        self._known: dict[int, bytes] = {}
        self._sent: list[bytes] = []
        self.phase, self.deadline_ms = "storm", float(_STORM_MS + HEALING_MS)

    def connect(self, name: str) -> End:
        """To any that takes itself for the owner. A write would undeceive it, so writers mostly find the real one."""
        owners = sorted(self._machines, key=lambda each: -each.tenure.epoch if each.tenure else 0)
        link, is_misled = Link(self._system.network, name), self._random.random() < (0.6 if "request" in name else 0.1)
        (self._random.choice(owners) if is_misled else owners[0]).accept(link.controller)
        return link.caller

    async def play(self) -> None:
        clock, database = self._system.clock, self._database
        for machine in self._machines:
            machine.restart()
        clock.spawn(self._elect())
        clients = [Client(f"client {each}", clock, self._system.random(f"link {each}"), self) for each in range(4)]
        work = [*map(clock.spawn, map(self._append, clients[1:])), clock.spawn(self._keep_reading(clients[0]))]
        database.fault_chance = self._random.choice([0.005, 0.03, 0.1])
        while clock.ms < _STORM_MS:
            await clock.sleep(self._random.uniform(10, 200))
            self._strike(self._random.choice(_FAULTS), self._random.choice(self._machines))
        self.phase, self._system.stormy, database.fault_chance = "healing", False, 0
        for each in work:
            await each
        await clock.sleep(1500)
        stored = await self._read(clients[0], 0)
        require(sorted(stored) == sorted(self._sent), "every input is applied once", set(stored) ^ set(self._sent))
        await clock.sleep(1500)
        self._check_stores()

    def _strike(self, fault: str, machine: Machine) -> None:
        self._system.history.counts[f"fault: {fault}"] += 1
        if fault == "takeover":
            machine.should_claim = True
        elif fault == "partition":
            machine.cut_off()
            self._random.choice(self._machines).should_claim = True
        elif fault == "controller freeze":
            machine.frozen_until_ms = self._system.clock.ms + self._random.uniform(10, 400)
        elif fault == "database failover":
            self._database.fail_over()
        else:
            machine.restart(loses_disk=fault == "disk lost")

    async def _elect(self) -> None:
        while True:
            clock, epoch = self._system.clock, self._database.primary.epoch
            owners = [each for each in self._machines if each.tenure and each.tenure.epoch == epoch]
            if not any(each.frozen_until_ms < clock.ms for each in owners):
                self._random.choice(self._machines).should_claim = True
            await clock.sleep(70)

    async def _append(self, client: Client) -> None:
        while self._system.stormy:
            self._sent.append(body := b"%d" % len(self._sent))
            client.outbox.add(_APPEND, body, "", answer := Future())
            client.flush()
            self._learn(int((await answer)[0]), body)
            await self._system.clock.sleep(self._random.uniform(0, 30))

    async def _keep_reading(self, client: Client) -> None:
        while self._system.stormy:
            await self._read(client, max(0, len(self._known) - 10))
            await self._system.clock.sleep(self._random.uniform(0, 10))

    async def _read(self, client: Client, start: int) -> list[bytes]:
        least, values = max(self._known, default=-1) + 1, list[bytes]()
        while True:
            try:
                page = (await client.ask(pb.ReadEntriesRequest(conversation="log", start=start + len(values)))).page
            except TasukiError as error:
                require(not least, "a read is never stale", error)
                return values
            require(page.end >= least, "a read is never stale", page.end, least)
            for value in page.values:
                self._learn(start + len(values), value)
                values.append(value)
            if start + len(values) >= page.end:
                return values

    def _learn(self, offset: int, body: bytes) -> None:
        require(self._known.setdefault(offset, body) == body, "what was acknowledged or read never changes", offset)

    def _check_stores(self) -> None:
        log, stores = self._database.primary, [machine.local.data for machine in self._machines]
        require(
            all(store == stores[0] for store in stores) and PLACE in stores[0], "every standby has the owner's store"
        )
        is_short = len(log.entries) <= SNAPSHOT_AFTER_ENTRIES and len(log.snapshots) == 1
        require(is_short, "the log is trimmed", len(log.entries), len(log.snapshots))
