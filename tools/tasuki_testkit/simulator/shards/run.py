"""The phases of a simulation with several shards. Each is a `System` with hosts and faults of its own."""

from collections import defaultdict
from functools import partial
from itertools import permutations

import msgspec

from tasuki_controller.core import keys, records
from tasuki_controller.core.machine import Event, Turn
from tasuki_controller.core.model import World
from tasuki_controller.core.run_records import RunRecord
from tasuki_controller.core.task_records import Status
from tasuki_proto.sharding import shard_of
from tasuki_proto.v1 import admin_pb2
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.simulator import aftermath, faults
from tasuki_testkit.simulator.clock import Future
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.phases import Run
from tasuki_testkit.simulator.shards import audits
from tasuki_testkit.simulator.shards.courier import Courier
from tasuki_testkit.simulator.shards.plan import Job
from tasuki_testkit.simulator.shards.stage import CALL, CLEANED_UP, LAST, START, Note, ShardStage
from tasuki_testkit.simulator.system import HEALING_MS, System


class ShardRun(Run):
    def __init__(self, first: System) -> None:
        assert isinstance(first.stage, ShardStage)
        self._clock, self._plan, self._random = first.clock, first.stage.plan, first.random("jobs")
        self._systems = systems = [first, *map(first.beside, range(1, first.scenario.shards))]
        self._clients = [system.client("user") for system in systems]
        self._couriers = [Courier(origin, to, self._plan.mishaps) for origin, to in permutations(systems, 2)]
        self._limits, self._counts = audits.Limits(self._plan), first.history.counts
        first.stage.on_abort = self._check_undone
        for system in systems:
            system.controller.observers.append(self._after_turn)

    def _worlds(self) -> list[World]:
        return [core.world for system in self._systems if (core := system.controller.core)]

    def _home(self, name: str) -> int:
        return shard_of(name, len(self._systems))

    def _after_turn(self, events: list[Event], turn: Turn) -> None:
        self._limits.hold(self._worlds(), turn, self._clock.epoch_ms)

    def _check_undone(self, id: str) -> None:
        stored = self._systems[self._home(self._plan.trip)].controller.disk.durable.items()
        runs = [
            records.decode(RunRecord, data) for key, data in stored if key[:1] == keys.RUN and key[5:] == id.encode()
        ]
        # Raised within the handler, it would only fault the task.
        promise = "an abort handler waits for the saga that its task called"
        self._clock.after(0, partial(require, runs and runs[0].ended_ms, promise, id, runs))
        self._counts["path: saga undone from another shard"] += any(
            run.failure and run.caller_shard is not None for run in runs
        )

    async def play(self) -> None:
        await self._go_through(self._storm, self._check, self._leave)

    async def _storm(self) -> None:
        spawn = self._clock.spawn
        self._carrying = [spawn(courier.run()) for courier in self._couriers]
        storms = [spawn(self._start_and_strike(system)) for system in self._systems]
        while not any(self._plan.boss in world.relays and world.hosts for world in self._worlds()):
            await self._clock.sleep(10)
        for done in [*(spawn(self._send(job)) for job in self._plan.jobs), *storms]:
            await done
        self.deadline_ms = self._clock.ms + HEALING_MS
        while not self._is_at_rest():
            await self._clock.sleep(50)

    async def _start_and_strike(self, system: System) -> None:
        """Letters may reach a shard before any host does."""
        await system.start(self._random.choice((0, 0, 300)))
        await faults.inject(system)

    async def _send(self, job: Job) -> None:
        client, scenario = self._clients[self._home(self._plan.boss)], self._systems[0].scenario
        for number in START, *range(job.signals), LAST:
            if self._random.random() < 0.4:
                await self._clock.sleep(self._random.uniform(0, scenario.storm_ms / 3))
            route = pb.VERB_SEND, self._plan.boss, "", None
            client.outbox.add(route, msgspec.json.encode(Note(job.uid, number)), "", accepted := Future())
            client.flush()
        await accepted

    def _is_at_rest(self) -> bool:
        """A task that waits for a lost signal is at rest too, and the checks then say what is missing."""
        worlds = self._worlds()
        return len(worlds) == len(self._systems) and not any(
            any(counters.first < counters.next for counters in world.correspondence.values())
            or any(node.backlog for node in world.nodes())
            or any(kind.counters.tasks[Status.PENDING] for kind in world.kinds.values())
            for world in worlds
        )

    async def _check(self) -> None:
        plan, tally, trips = self._plan, await self._read(self._plan.tally), await self._read(self._plan.trip)
        for job in plan.jobs:
            found = [(await client.ask(pb.GetTaskRequest(id=job.uid))).json for client in self._clients]
            tasks = [msgspec.json.decode(text) for text in found if text]
            require(len(tasks) == 1, "a task is started once", job, tasks)
            [task] = tasks
            was_aborted = task["status"] == "aborted"
            expected = [START, *range(job.signals), LAST, CALL, *[CLEANED_UP] * was_aborted]
            require(tally[job.uid] == expected, "letters are applied once and in order", job, tally[job.uid])
            if not (was_aborted and job.is_aborted):
                answers = [[{"uid": job.uid, "number": CALL}]] * 2
                require(task["outcome"]["result"] == answers, "each call gets its own answer", job, task)
            require(trips[job.uid] in ([CALL], [CALL] * (not was_aborted)), "a called saga runs once", job, trips)
            self._counts["path: task looked for"] += not found[self._home(job.uid)]
        returned = await self._take_returned()
        strays = [f"no {job.uid}" for job in plan.jobs if job.strays]
        require(sorted(returned) == sorted(strays), "a letter comes back, once, if it cannot be done", returned, strays)
        self._counts["path: letter returned"] += len(returned)
        audits.permits_balance(self._worlds(), plan.kind)

    async def _read(self, relay: str) -> dict[str, list[int]]:
        numbers, request = defaultdict[str, list[int]](list), pb.ReadRequest(relay=relay, output="out", start=0)
        while values := (await self._clients[self._home(relay)].ask(request)).values:
            request.start += len(values)
            for note in map(msgspec.json.Decoder(Note).decode, values):
                numbers[note.uid].append(note.number)
        return numbers

    async def _take_returned(self) -> list[str]:
        targets: list[str] = []
        for client in self._clients:
            while letters := (await client.ask(admin_pb2.ListReturnedLettersRequest())).letters:
                targets += [letter.target for letter in letters]
                await client.ask(admin_pb2.ResolveReturnedLettersRequest(ids=[letter.id for letter in letters]))
        return targets

    async def _leave(self) -> None:
        for courier in self._couriers:
            courier.on_duty = False
        for carrying in self._carrying:
            await carrying
        for client in self._clients:
            client.leave(politely=True)
        await aftermath.audit(self._systems[0], self, *self._systems[1:])
