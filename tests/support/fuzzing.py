"""Gives the core damaged and generated messages in the middle of real work, then has an honest host finish it.

The work is a simulator's run, recorded. The core is deterministic, so playing that back brings it to the same states.
For a long search: `PYTHONPATH=tests python -m support.fuzzing FIRST_SEED SEEDS`.
"""

import json
import sys
import traceback
from collections import Counter, deque
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from random import Random

from support.garbage import BLOBS, METHODS, Garbage
from support.plain_host import PlainHost
from tasuki_controller.core import keys, records
from tasuki_controller.core.handlers import HANDLERS
from tasuki_controller.core.machine import Core
from tasuki_controller.core.run_records import RunRecord
from tasuki_controller.core.task_records import Status, TaskRecord
from tasuki_controller.core.tuning import Tuning
from tasuki_proto import payloads
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2, client_pb2, host_pb2, task_pb2
from tasuki_testkit.simulator import audits, run, workloads
from tasuki_testkit.simulator.disk import FakeDisk
from tasuki_testkit.simulator.history import Violation

# The others reach the core as operations of a session.
CORE_METHODS = [each for each in METHODS if any(kind.DESCRIPTOR is each.input_type for kind in HANDLERS)]
YEAR_MS = 366 * 86_400_000


@dataclass
class Life:
    """One controller from its start to its crash."""

    data: dict
    started_ms: int
    store_id: str
    tuning: Tuning
    turns: list = field(default_factory=list)


def record(seed):
    system, phases, _ = workloads.set_up(seed)
    lives = {}

    def observe(events, _):
        core, world = system.controller.core, system.controller.core.world
        if core not in lives:
            lives[core] = Life(dict(system.controller.disk.data), world.started_ms, world.meta.store_id, world.tuning)
        lives[core].turns.append((events, world.now_ms))

    system.controller.observers.append(observe)
    run.play(system, phases)
    return list(lives.values())


class Trial:
    def __init__(self, lives, random, counts):
        self.random, self.counts, self.garbage = random, counts, Garbage(random)
        moments = [(life, at) for life in lives for at, (events, _) in enumerate(life.turns) if events]
        # The last of a run is checks and waiting.
        self.life, self.onset = moments[int(len(moments) * random.random() ** 2)]
        self.disk, self.now_ms = FakeDisk(), self.life.started_ms
        self.disk.data, self.disk.durable = dict(self.life.data), dict(self.life.data)
        self.peers, self.misreads = count(10**9), False
        self.start()

    def start(self):
        self.core = Core(self.disk, self.now_ms, self.life.store_id, self.life.tuning)
        self.world, self.hosts, self.heard, self.due = self.core.world, {}, {}, deque()

    def play(self):
        self.play_back()
        self.improvise()
        self.look_around()
        self.start()
        self.finish()
        self.look_around()
        check_store(self.disk.data)

    def turn(self, events=(), *, audit=True):
        turn = self.core.turn(events, self.now_ms)
        self.disk.write(turn.batch)
        self.disk.sync()
        self.is_busy = turn.wake_at_ms <= self.now_ms + 1
        for peer, effect in turn.effects:
            self.heard[peer] = effect
            if isinstance(effect, TasukiError):
                self.counts[f"error: {effect.code}"] += 1
            elif peer in self.hosts and (request := self.answer(self.hosts[peer], effect)):
                self.due.append((peer, request))
        if audit:
            self.audit(audits.books_balance)

    def audit(self, check):
        try:
            check(self.world)
        except Violation as broken:
            # A registration may lower these below what is there already.
            if not str(broken).startswith(("concurrency is a limit", "max_cells holds")):
                raise

    def play_back(self):
        for events, now_ms in self.life.turns[: self.onset]:
            self.now_ms = now_ms
            self.turn(events, audit=False)
        for events, _ in self.life.turns[max(0, self.onset - 10) : self.onset + 10]:
            for _, message in events:
                if message is not None:
                    self.garbage.learn(message)
        rate, turns = self.random.choice((0.1, 0.5)), self.life.turns[self.onset :]
        for number, (events, now_ms) in enumerate(turns[: self.random.randint(1, 40)]):
            self.now_ms = now_ms
            self.turn([each for event in events for each in self.disturb(*event, rate if number else 1)])

    def disturb(self, peer, message, rate):
        """What comes in place of an event."""
        move = self.random.random()
        if message is None or self.random.random() > rate:
            return [(peer, message)]
        if move < 0.3:
            return [*self.intrude(), (peer, message)]
        damaged, is_stream = self.garbage.damaged(message), hasattr(message, "hello") or hasattr(message, "submits")
        self.counts["messages damaged"] += 1
        if move > 0.5 and getattr(message, "task_ops", ()):
            damaged = host_pb2.AttachRequest(task_ops=self.rewritten(self.random.choice(message.task_ops)))
        if move < 0.4 and is_stream:
            return [(peer, message), (peer, self.random.choice((message, damaged)))]
        return [(peer, damaged)]

    def rewritten(self, op):
        """Other ops under the same lease."""
        for serial in range(op.serial, op.serial + self.random.randint(1, 4)):
            self.garbage.teach("name", *self.world.kinds, *self.world.relays)
            other = self.garbage.filled(task_pb2.TaskOp())
            other.lease, other.serial, other.kind = op.lease, serial, self.random.choice((op.kind, other.kind))
            other.adopted_checkpoint = op.adopted_checkpoint if serial == op.serial else b""
            for act in other.effects.acts if self.random.random() < 0.5 else ():
                act.id, act.output, act.background = f"new {self.random.randrange(9)}", "", False
            yield other

    def intrude(self):
        """A new peer with a generated request, a session, or a registration that is a little off."""
        garbage, world, peer, move = self.garbage, self.world, next(self.peers), self.random.random()
        for relay in world.relays.values():
            garbage.teach("relay", relay.name)
            garbage.teach("node", *relay.nodes)
            garbage.teach("output", *relay.outputs)
        garbage.teach("kind", *world.kinds)
        garbage.teach("id", *list(world.tasks)[-8:], *(each.record.id for each in list(world.runs.values())[:8]))
        garbage.teach("conversation", *list(world.conversations)[-8:])
        message = garbage.request(self.random.choice(CORE_METHODS))
        if move < 0.12:
            self.hosts[peer] = host = PlainHost(world)
            for relay in host.hello.relays:
                relay.version = min(relay.version + (move < 0.06), 2**32 - 1)
            host.hello = garbage.damaged(host.hello)
            message = host_pb2.AttachRequest(hello=host.hello)
        elif move < 0.3:
            message = garbage.request(next(each for each in METHODS if each.name == "Session"))
            message.open, message.received = bytes([self.random.randrange(3)] * 16), message.received % 2**63
            for submit in message.submits:
                submit.first_ticket, submit.bodies[:] = (
                    self.random.choice((1, peer, next(self.peers))),
                    submit.bodies[:1] or [b"{}"],
                )
                del submit.ids[1:]
                submit.ClearField("source" if submit.verb != client_pb2.VERB_SEND_MANY else "name")
        self.counts["messages generated"] += 1
        return [(peer, message), (peer, None)][: self.random.randint(1, 2)]

    def attach(self):
        peer, host = next(self.peers), PlainHost(self.world)
        self.hosts[peer] = host
        self.turn([(peer, host_pb2.AttachRequest(hello=host.hello))])
        return peer

    def improvise(self):
        """The recording has gone stale, so go on with a host that answers what it is really sent."""
        said = (message for events, _ in self.life.turns for _, message in events)
        submits = [each for message in said for each in getattr(message, "submits", ())]
        self.misreads = True
        for _ in range(self.random.randint(0, 120)):
            if not self.hosts.keys() & self.world.hosts.keys():
                self.attach()
            self.now_ms += self.random.choice((0, 1, 20, 20, 20, 300, 5000))
            while self.due and self.due[0][0] not in self.world.hosts:
                self.due.popleft()
            events = self.disturb(*self.due.popleft(), 0.7) if self.due else self.more_work(submits)
            self.turn(events + self.intrude() if self.random.random() < 0.2 else events)
        self.misreads = False

    def more_work(self, submits):
        if not submits:
            return []
        peer = next(self.peers)
        request = client_pb2.SessionRequest(open=peer.to_bytes(16), submits=[self.random.choice(submits)])
        if (submit := request.submits[0]).verb not in (client_pb2.VERB_SIGNAL, client_pb2.VERB_WAIT_TASK):
            submit.ids[:] = [f"{peer}-{index}" for index in range(len(submit.bodies))]
        submit.ClearField("source")
        return [(peer, request)]

    def answer(self, host, response):
        """The answer to work that was not sent has columns that fit each other, which random damage seldom gives."""
        random = self.random
        if not self.misreads or random.random() > 0.3:
            return host.answer(response)
        if random.random() < 0.4:
            self.counts["messages damaged"] += bool(response.work or response.reserves)
            return host.answer(response, random.choice(BLOBS))
        for work in response.work:
            self.counts["messages damaged"] += 1
            run, move = random.randrange(len(work.keys)), random.randrange(3)
            if move == 0:
                work.counts[run] = max(0, work.counts[run] + random.choice((-1, 1, 2)))
            elif move == 1:
                for column in work.keys, work.counts, work.change_seqs:
                    column.append(column[run])
            else:
                work.snapshot = not work.snapshot
        return host.answer(response)

    def ask(self, request):
        peer = next(self.peers)
        self.turn([(peer, request), (peer, None)], audit=False)
        return self.heard[peer]

    def look_around(self):
        """Whatever has been stored can be shown."""
        targets = []
        for node in self.world.nodes():
            names = {"relay": node.relay.name, "node": node.name}
            targets += [f"{node.relay.name}/{node.name}/{key}" for key in list(node.cells)[:3]]
            self.ask(admin_pb2.ListCellsRequest(**names))
        for name, relay in list(self.world.relays.items()):
            targets.append(name)
            self.ask(admin_pb2.ListRunsRequest(relay=name))
            self.ask(admin_pb2.DescribeRelayRequest(relay=name))
            for each in self.runs_of(relay):
                targets.append(f"{name}/{each.id}")
                json.loads(self.ask(client_pb2.GetRunRequest(relay=name, id=each.id)).json or "0", parse_int=len)
        for task in stored(self.disk.data, keys.TASK, TaskRecord):
            targets.append(task.id)
            json.loads(self.ask(client_pb2.GetTaskRequest(id=task.id)).json or "0", parse_int=len)
        for request in admin_pb2.GetStatusRequest(), admin_pb2.ListTasksRequest(), admin_pb2.ListHostsRequest():
            self.ask(request)
        for target in targets:
            self.ask(admin_pb2.ExplainRequest(target=target))

    def finish(self):
        """Do what `tasuki why` would advise, until nothing is left."""
        while schedules := self.ask(admin_pb2.ListSchedulesRequest()).schedules:
            self.ask(admin_pb2.RemoveScheduleRequest(name=schedules[0].schedule.name))
        peer = self.attach()
        for round in range(12):
            for relay in [relay for relay in self.world.relays.values() if relay.record.paused]:
                self.ask(admin_pb2.PauseRelayRequest(relay=relay.name, paused=False))
            for steps in count():
                assert steps < 20_000, "the core is spinning"
                self.now_ms += 20
                self.turn([self.due.popleft() for _ in range(len(self.due))], audit=False)
                if not (self.due or self.is_busy):
                    break
            assert peer in self.world.hosts, f"the honest host was cut off: {self.heard[peer]}"
            if not (left := list(self.remedies())):
                self.audit(audits.books_balance)
                self.audit(partial(audits.logs_are_whole, self.disk.data))
                return
            for request in left:
                self.ask(request)
            # Waiting would count as the host's silence.
            self.now_ms += 0 if self.due else 1000 if round < 3 else YEAR_MS
        raise AssertionError(f"work is stuck: {left[:3]}")

    def runs_of(self, relay):
        return stored(self.disk.data, keys.owned(keys.RUN, relay.id), RunRecord)

    def remedies(self):
        for node in self.world.nodes():
            names = {"relay": node.relay.name, "node": node.name}
            for cell in node.parked:
                yield admin_pb2.ReleaseCellRequest(**names, key=cell.key)
            if node.backlog:
                yield admin_pb2.ExplainRequest(target="/".join(names.values()))
        for relay in self.world.relays.values():
            for each in self.runs_of(relay):
                if each.ended_ms is None:
                    yield admin_pb2.ResumeRunRequest(relay=relay.name, id=each.id)
        for task in stored(self.disk.data, keys.TASK, TaskRecord):
            if task.status <= Status.COMPLETING:
                yield admin_pb2.RetryTaskRequest(id=task.id)
                yield client_pb2.AbortTaskRequest(id=task.id)


def stored(data, table, kind):
    return [records.decode(kind, value) for key, value in data.items() if key.startswith(table)]


def check_store(data):
    """What readers will be given is JSON."""
    for segment in stored(data, keys.OUTPUT_SEGMENT, records.OutputSegment):
        for value in segment.values:
            payloads.check("an output", value)
    for task in stored(data, keys.TASK, TaskRecord):
        for value in filter(None, [task.checkpoint, task.ending and task.ending.value]):
            payloads.check_json("a task's value", value)


def trials(seed, number, counts):
    lives = record(seed)
    for index in range(number):
        counts["trials"] += 1
        yield Trial(lives, Random(f"{seed} {index}"), counts)


def search(first, seeds, number=40):
    counts, failures = Counter(), Counter()
    for seed in range(first, first + seeds):
        for index, trial in enumerate(trials(seed, number, counts)):
            try:
                trial.play()
            except Exception as error:
                place = type(error), traceback.extract_tb(error.__traceback__)[-1][:2], str(error)[:15]
                failures[place] += 1
                if failures[place] == 1:
                    print(f"Seed {seed}, trial {index}:\n{traceback.format_exc(-4)[-1500:]}", flush=True)
    print(*sorted(counts.items()), f"{failures.total()} trials failed", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(search(*map(int, sys.argv[1:])))
