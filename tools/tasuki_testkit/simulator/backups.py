"""Takes backups at random turns, and starts a second core on each, which must be a whole store of its own."""

from tasuki_controller.core import identity, keys
from tasuki_controller.core.machine import Core, Event, Turn
from tasuki_controller.core.store import Store
from tasuki_proto.v1 import client_pb2
from tasuki_testkit.simulator.disk import FakeDisk
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.system import System

_CHANCE = 0.004


class Backups:
    def __init__(self, system: System) -> None:
        self._system, self._random = system, system.random("backups")

    def __call__(self, events: list[Event], turn: Turn) -> None:
        original = self._system.controller
        if self._random.random() >= _CHANCE or original.core is None:
            return
        world, disk = original.core.world, FakeDisk()
        disk.data = dict(original.disk.data)
        disk.write(turn.batch)
        before, store = _work(disk), Store(disk)
        identity.renew(store, "restored")
        disk.write(store.take_batch())
        require(_work(disk) == before, "a restore keeps all but the sessions")

        copy = Core(disk, world.now_ms, "unused", world.tuning, shard=world.meta.shard, shards=world.meta.shards)
        require(copy.world.meta.store_id == "restored", "a restored store has a new identity")
        for peer, session in enumerate(world.sessions.values()):
            opening = client_pb2.SessionRequest(open=session.id, received=session.record.next_serial + 5)
            answers = copy.turn([(peer, opening)], world.now_ms)
            disk.write(answers.batch)
            welcome = next(message for to, message in answers.effects if to == peer)
            is_told = isinstance(welcome, client_pb2.SessionResponse) and not welcome.resumed
            require(is_told, "a client learns that a restored store may lack its inputs")
        self._system.history.counts["path: backup restored"] += 1


def _work(disk: FakeDisk) -> dict[bytes, bytes]:
    return {key: value for key, value in disk.data.items() if key[:1] not in (keys.META, keys.SESSION, keys.REPLY)}
