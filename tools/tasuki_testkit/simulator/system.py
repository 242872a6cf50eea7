"""The processes of one run, wired together."""

from collections.abc import Callable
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
        self.scenario = scenario
        self.clock = clock = Clock()
        self.history = History(clock)
        self.network = Network(clock, self.random("network"), scenario.latency_ms)
        disk = FakeDisk()
        disk.observers.append(self.history.note_durable)
        self.controller = Controller(self.network, disk, self.random("controller"), scenario.tuning, scenario.sync_ms)
        self.moments = Moments(self.controller)
        self.controller.observers.append(self.moments)
        self.stage = stage(scenario, clock, self.history)
        self.hosts = [
            Host(name, clock, self.random(name), self.controller, self.stage, scenario)
            for name in (f"host {index}" for index in range(scenario.hosts))
        ]
        # Inputs, faults and reads are still coming.
        self.stormy = True

    async def start(self) -> None:
        """Returns once a host has deployed the relay."""
        self.controller.start()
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
        return Random(f"{self.scenario.seed} {purpose}")

    def client(self, name: str) -> Client:
        return Client(name, self.clock, self.random(f"{name} link"), self.controller)
