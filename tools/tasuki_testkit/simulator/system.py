"""The processes of one run, wired together."""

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


class System:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.clock = clock = Clock()
        self.history = History(clock)
        self.network = Network(clock, self.random("network"), scenario.latency_ms)
        disk = FakeDisk(self.history.note_durable)
        self.controller = Controller(self.network, disk, self.random("controller"), scenario.tuning, scenario.sync_ms)
        self.moments = Moments(self.controller)
        self.controller.observers.append(self.moments)
        self.stage = Stage(scenario, clock, self.history)
        self.hosts = [
            Host(name, clock, self.random(name), self.controller, self.stage, scenario)
            for name in (f"host {index}" for index in range(scenario.hosts))
        ]
        # Inputs, faults and reads are still coming.
        self.stormy = True

    def random(self, purpose: str) -> Random:
        return Random(f"{self.scenario.seed} {purpose}")

    def client(self, name: str) -> Client:
        return Client(name, self.clock, self.random(f"{name} link"), self.controller)
