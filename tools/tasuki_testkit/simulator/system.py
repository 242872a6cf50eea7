"""The processes of one run, wired together."""

from collections.abc import Callable
from copy import copy
from random import Random

from tasuki_testkit.simulator.client import Client
from tasuki_testkit.simulator.clock import Clock
from tasuki_testkit.simulator.controller import Controller
from tasuki_testkit.simulator.disk import FakeDisk
from tasuki_testkit.simulator.history import History
from tasuki_testkit.simulator.host import Host
from tasuki_testkit.simulator.moments import Moments
from tasuki_testkit.simulator.network import Network
from tasuki_testkit.simulator.scenario import Scenario
from tasuki_testkit.simulator.tasklets import Stage

# After the last fault. A run that needs more time is stuck.
HEALING_MS = 120_000


class System:
    def __init__(self, scenario: Scenario, stage: Callable[[Scenario, Clock, History], Stage] = Stage) -> None:
        self.scenario, self.shard = scenario, 0
        self.clock = clock = Clock()
        self.history = History(clock)
        self.network = Network(clock, self.random("network"), scenario.latency_ms)
        self.stage = stage(scenario, clock, self.history)
        # Inputs, faults and reads are still coming.
        self.stormy = True
        self._add_processes()

    def beside(self, shard: int) -> "System":
        """Another shard, with a controller and hosts of its own."""
        other = copy(self)
        other.shard = shard
        other._add_processes()
        return other

    def _add_processes(self) -> None:
        scenario, clock, disk = self.scenario, self.clock, FakeDisk()
        disk.observers.append(self.history.note_durable)
        self.controller = Controller(
            self.network,
            disk,
            self.random("controller"),
            scenario.tuning,
            scenario.sync_ms,
            self.shard,
            scenario.shards,
        )
        self.moments = Moments(self.controller)
        self.controller.observers.append(self.moments)
        self.hosts = [
            Host(name, clock, self.random(name), self.controller, self.stage, scenario)
            for name in (f"host {index}" for index in range(scenario.hosts))
        ]

    async def start(self, hosts_after_ms: float = 0) -> None:
        """Returns once a host has deployed the relay."""
        self.controller.start()
        if hosts_after_ms:
            await self.clock.sleep(hosts_after_ms)
        for host in self.hosts:
            host.start()
        while not any(host.attachment and host.attachment.store_id for host in self.hosts):
            await self.clock.sleep(10)

    async def quiet(self) -> None:
        """Requests on connections that were cut may still arrive, until the controller has noticed."""
        controller, links = self.controller, self.network.links
        while controller.core is None or any(end.link not in links for end in controller.peers.values()):
            await self.clock.sleep(100)

    def random(self, purpose: str) -> Random:
        return Random(f"{self.scenario.seed} {purpose}{f' on {self.shard}' if self.shard else ''}")

    def client(self, name: str) -> Client:
        return Client(name, self.clock, self.random(f"{name} link"), self.controller)
