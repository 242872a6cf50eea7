"""The phases of a run with a flow: set up, storm, heal, check and leave."""

import msgspec

from tasuki_proto.v1 import client_pb2
from tasuki_testkit.simulator import aftermath, checks, faults, scenario, upgrade
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.model import Model
from tasuki_testkit.simulator.operator import Operator
from tasuki_testkit.simulator.phases import Run
from tasuki_testkit.simulator.readers import Reader
from tasuki_testkit.simulator.system import HEALING_MS, System
from tasuki_testkit.simulator.workload import Sender


class FlowRun(Run):
    def __init__(self, system: System) -> None:
        self._system, self._clock = system, system.clock
        self._reader, self._operator = Reader(system), Operator(system)
        self._senders = [Sender(system, number) for number in range(system.scenario.clients)]

    async def play(self) -> None:
        await self._go_through(self._set_up, self._storm, self._settle, self._check, self._leave)

    async def _set_up(self) -> None:
        system = self._system
        await system.start()
        if system.scenario.relay != scenario.RELAY:
            request = client_pb2.CreateRelayRequest(relay=scenario.RELAY, instance=system.scenario.relay)
            for (node, key), executions in system.scenario.seeds.items():
                request.seeds.add(node=node, keys=[key], states=[msgspec.json.encode({"executions": executions})])
            await self._operator.client.ask(request)
        await self._reader.place_cursors()

    async def _storm(self) -> None:
        system, reader, spawn = self._system, self._reader, self._clock.spawn
        self._unparking = spawn(self._operator.keep_unparking())
        self._onlookers = [spawn(reader.keep_reading(output)) for output in system.scenario.outputs]
        self._onlookers += [spawn(reader.keep_inspecting()), spawn(reader.keep_draining())]
        self._workers = [spawn(sender.run()) for sender in self._senders]
        self._workers.append(spawn(self._operator.keep_resolving()))
        if system.scenario.upgrades:
            self._workers.append(spawn(upgrade.roll_out(system)))
        await faults.inject(system)
        self.deadline_ms = self._clock.ms + HEALING_MS

    async def _settle(self) -> None:
        system = self._system
        for worker in self._workers:
            await worker
        system.stage.restores_may_fail = False
        if system.scenario.upgrades:
            await upgrade.finish(system)
        await self._reader.drain()
        system.stormy = False
        for onlooker in self._onlookers:
            await onlooker
        await system.quiet()
        await self._reader.drain()
        self._operator.on_call = False
        await self._unparking
        plans = system.scenario.nodes
        while any(node.cells and plans[node.name].idle_seconds for node in (await self._operator.describe()).nodes):
            await self._clock.sleep(500)

    async def _check(self) -> None:
        system, reader = self._system, self._reader
        await reader.read_to_the_end()
        for node in system.scenario.nodes:
            await reader.read_final_states(node)
        model = Model(system.scenario, system.history)
        for check in checks.CHECKS:
            check(model)
        checks.reports_match(model, await self._operator.describe(), await self._operator.dead_letters())
        request = client_pb2.ListSourcesRequest(relay=system.scenario.relay)
        listed = page = await self._operator.client.ask(request)
        while page.more:
            request.after = page.sources[-1].name
            page = await self._operator.client.ask(request)
            listed.sources.extend(page.sources)
        positions = {sender.client.name: len(sender.source) for sender in self._senders if sender.source}
        require({each.name: each.position for each in listed.sources} == positions, "sources keep their place", listed)

    async def _leave(self) -> None:
        for number, sender in enumerate(self._senders):
            sender.client.leave(politely=bool((self._system.scenario.seed + number) % 2))
        await aftermath.audit(self._system, self)
