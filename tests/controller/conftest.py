"""Drives the core by hand, one turn per message, on a disk that syncs at once."""

import json
from collections import defaultdict
from itertools import count, permutations

import pytest

from tasuki_controller.core.machine import Core
from tasuki_controller.core.tuning import Tuning
from tasuki_proto.errors import TasukiError
from tasuki_proto.sharding import shard_of
from tasuki_proto.v1 import admin_pb2, client_pb2, host_pb2, peer_pb2, topology_pb2
from tasuki_testkit.simulator.clock import EPOCH_MS
from tasuki_testkit.simulator.disk import FakeDisk


class Peer:
    def __init__(self, bench):
        self.bench, self.number = bench, next(bench.numbers)

    def say(self, message):
        self.bench.turn([(self.number, message)])

    def leave(self):
        self.say(None)

    def hear(self):
        """All that has come since the last time."""
        return self.bench.heard.pop(self.number, [])

    @property
    def error(self):
        errors = [each for each in self.bench.heard[self.number] if isinstance(each, TasukiError)]
        return errors[0].code if errors else None


class Host(Peer):
    def work(self):
        return [work for response in self.hear() for work in response.work]

    def result(self, work, **fields):
        """Every input succeeds, records one change and emits itself."""
        ends = range(1, len(work.bodies) + 1)
        columns = {"keys": work.keys, "change_seqs": work.change_seqs, "counts": work.counts}
        effects = {"change_ends": ends, "value_ends": ends, "changes": work.bodies, "values": work.bodies}
        return host_pb2.Result(**{"lease": work.lease} | columns | effects | fields)

    def finish(self, work, **fields):
        self.say(host_pb2.AttachRequest(results=[self.result(work, **fields)]))

    def finish_all(self):
        while works := self.work():
            for work in works:
                self.finish(work)

    def route(self, work, *keys, **fields):
        """Every input goes to these keys."""
        ends = [len(keys) * (index + 1) for index in range(len(work.bodies))]
        values = [key.encode() for key in keys] * len(ends)
        self.finish(
            work, **{"changes": [], "change_ends": [0] * len(ends), "values": values, "value_ends": ends} | fields
        )

    def stop(self, work, kind):
        """End every run before its first input."""
        stops = [host_pb2.Stop(run=run, kind=kind) for run in range(len(work.keys))]
        self.finish(work, counts=[0] * len(stops), stops=stops, change_ends=[], value_ends=[], changes=[], values=[])


class Session(Peer):
    def __init__(self, bench):
        super().__init__(bench)
        self._next_ticket = 1
        self.say(client_pb2.SessionRequest(open=self.number.to_bytes(16)))
        self.hear()

    def send(self, *keys, verb=client_pb2.VERB_SEND, **fields):
        bodies = [json.dumps({"key": key}).encode() for key in keys]
        defaults = {"first_ticket": self._next_ticket, "verb": verb, "relay": "relay", "bodies": bodies}
        self._next_ticket += len(keys)
        self.say(client_pb2.SessionRequest(submits=[client_pb2.Submit(**defaults | fields)]))

    def call(self, key, id):
        self.send(key, verb=client_pb2.VERB_CALL, output="out", ids=[id])

    def accepted(self):
        return [ticket for response in self.hear() for ticket in response.accepted]

    def answers(self):
        return [json.loads(value)["key"] for response in self.hear() for value in response.values]


class Bench:
    def __init__(self, shard=0, shards=1):
        self.shard, self.shards = shard, shards
        self.disk, self.now_ms, self.numbers = FakeDisk(), EPOCH_MS, count()
        self.heard = defaultdict(list)
        self.restart()

    def restart(self, **tuning):
        self.disk.crash()
        self.core = Core(self.disk, self.now_ms, "store", Tuning(**tuning), shard=self.shard, shards=self.shards)

    def turn(self, events=()):
        while True:
            turn = self.core.turn(events, self.now_ms)
            self.disk.write(turn.batch)
            self.disk.sync()
            for peer, effect in turn.effects:
                self.heard[peer].append(effect)
            if turn.wake_at_ms > self.now_ms:
                return
            events = ()

    def wait(self, *, hours=0, seconds=0):
        self.now_ms += (hours * 3600 + seconds) * 1000
        self.turn()

    def hello(self, nodes="a", version=0, **settings):
        """A chain with a node for each letter, all keyed by `key`. A capital is a node that another host serves."""
        relay, tasklets, after = topology_pb2.Relay(name="relay", version=version), [], []
        for letter in nodes:
            name = letter.lower()
            relay.nodes.add(name=name, tasklet=name, after=after, handler=len(tasklets) if letter == name else None)
            if letter == name:
                tasklets.append(
                    topology_pb2.Tasklet(**{"name": name, "key_by": ["key"], "state_codec": "test"} | settings)
                )
            after = [topology_pb2.Edge(node=name, port="out")]
        relay.outputs.add(name="out", after=after)
        return host_pb2.Hello(name="host", tasklets=tasklets, relays=[relay])

    def host(self, hello=None, **options):
        host = Host(self)
        host.say(host_pb2.AttachRequest(hello=hello or self.hello(**options)))
        return host

    def peer(self):
        return Peer(self)

    def session(self):
        return Session(self)

    def ask(self, request):
        peer = Peer(self)
        peer.say(request)
        peer.leave()
        [answer] = peer.hear()
        return answer

    def nodes(self, relay="relay"):
        return {node.name: node for node in self.ask(admin_pb2.DescribeRelayRequest(relay=relay)).nodes}

    def stored(self, *tables):
        return [key for key in self.disk.data if key[:1] in tables]

    def read(self, **fields):
        return self.ask(client_pb2.ReadRequest(relay="relay", output="out", **fields))

    def output(self):
        return [json.loads(value)["key"] for value in self.read().values]


class Shards(list):
    """A bench for each. Letters move only when the test carries them."""

    def name(self, shard, stem="name"):
        """One that lives there."""
        return next(name for n in count() if shard_of(name := f"{stem}{n}", len(self)) == shard)

    def collect(self, origin, to, confirmed=0):
        courier = self[origin].peer()
        courier.say(peer_pb2.CollectRequest(to=to, confirmed=confirmed))
        courier.leave()
        return next((answer.delivery for answer in courier.hear()), None)

    def carry(self):
        """Until none is left."""
        while waiting := [(pair, page) for pair in permutations(range(len(self)), 2) if (page := self.collect(*pair))]:
            for (origin, to), page in waiting:
                self.collect(origin, to, self[to].ask(page).received)

    def wait(self, **span):
        for bench in self:
            bench.wait(**span)
        self.carry()


@pytest.fixture
def shards():
    return Shards(Bench(shard, 3) for shard in range(3))


@pytest.fixture
def bench():
    return Bench()
