"""The core's one entry point: a turn takes events and the time, and says what to store and what to send.

The shell's duties, in order: write `Turn.batch` atomically before the next turn; make it and all earlier batches
durable; only then carry out `Turn.effects`, in order. If a write fails or is in doubt, throw the core away.
"""

import heapq
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from google.protobuf.message import Message

from tasuki_controller.core import (
    calls,
    cells,
    expiry,
    graphs,
    homes,
    hosts,
    identity,
    idle,
    keys,
    outbox,
    outputs,
    pump,
    records,
    schedules,
    screening,
    sessions,
    wakeups,
    watermarks,
)
from tasuki_controller.core.handlers import HANDLERS
from tasuki_controller.core.model import Peer, World
from tasuki_controller.core.runs import starts
from tasuki_controller.core.store import Batch, Storage, Store
from tasuki_controller.core.tasks import kinds, lifecycle, parking, retention, verdicts
from tasuki_controller.core.tuning import Tuning
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1.client_pb2 import SessionRequest
from tasuki_proto.v1.host_pb2 import AttachRequest

# A message from a peer, or None when the peer has gone. Every peer's last event is None.
Event = tuple[Peer, Message | None]
# An error ends the peer's stream or request.
Effect = tuple[Peer, Message | TasukiError]

_SLEEPERS: wakeups.Sleepers = {
    keys.RUN: starts.pass_deadlines,
    keys.TASK: parking.ring,
    keys.CHORE: lifecycle.resume_chores,
    keys.SCHEDULE: schedules.tick,
}

_STREAMED = AttachRequest, SessionRequest
# Leaves each epoch a million million tokens.
_TOKEN_BITS = 40


class Turn(NamedTuple):
    batch: Batch
    effects: list[Effect]
    # When to take another turn even if nothing happens.
    wake_at_ms: int
    notices: list[str]


class Core:
    def __init__(
        self,
        storage: Storage,
        now_ms: int,
        new_store_id: str,
        tuning: Tuning,
        *,
        ticks: bool = True,
        shard: int = 0,
        shards: int = 1,
    ) -> None:
        """Recover from `storage`. If it is empty, it becomes the store `new_store_id`.

        Without `ticks` it sets no periodic alarms. That is for a clock that jumps, whose owner calls `sweep`.
        """
        store = Store(storage)
        meta = identity.read(store) or records.Meta(keys.FORMAT_VERSION, new_store_id, shard, shards=shards)
        identity.check_shard(meta, shard, shards)
        meta.epoch += 1
        store.put(keys.META, meta)
        self.world = world = World(store, tuning, meta, now_ms, meta.epoch << _TOKEN_BITS, now_ms)
        # Peers that were sent an error, whose remaining messages are ignored.
        self._ended: set[Peer] = set()
        outbox.recover(world)
        graphs.recover(world)
        kinds.recover(world)
        if world.relays or world.templates or world.kinds:
            world.hosts_due_ms = now_ms + tuning.reconnect_ms
        calls.recover(world)
        if not ticks:
            world.at(records.NEVER, lambda: None)
            return
        world.at(now_ms, partial(_watch_hosts, world))
        world.at(now_ms, partial(_sweep, world))
        world.at(now_ms + tuning.session_ms // 24, partial(_expire_sessions, world))

    def turn(self, events: Iterable[Event], now_ms: int) -> Turn:
        world = self.world
        world.now_ms = max(world.now_ms, now_ms)
        for peer, message in events:
            if message is None:
                self._ended.discard(peer)
                _part(world, peer)
            elif peer not in self._ended:
                self._handle(peer, message)
        due = []
        while world.alarms and world.alarms[0][0] <= world.now_ms:
            due.append(heapq.heappop(world.alarms)[2])
        for action in due:
            action()
        if world.next_wakeup_ms <= world.now_ms:
            wakeups.ring(world, _SLEEPERS)
        if world.next_deadline_ms <= world.now_ms:
            verdicts.time_out(world)
        pump.move_work(world)
        sessions.flush(world)
        expiry.flush(world)
        if world.touched_shards:
            outbox.flush(world)
        cells.evict(world)

        effects, world.effects = world.effects, []
        notices, world.notices = world.notices, []
        world.to_hosts.clear()
        world.flights.clear()
        wake_at_ms = min(world.alarms[0][0], world.next_wakeup_ms, world.next_deadline_ms)
        return Turn(world.store.take_batch(), effects, wake_at_ms, notices)

    def _handle(self, peer: Peer, message: Message) -> None:
        try:
            if not isinstance(message, _STREAMED):
                screening.check(message)
                homes.check_request(self.world, message)
            HANDLERS[type(message)](self.world, peer, message)
        except TasukiError as error:
            self._ended.add(peer)
            _part(self.world, peer)
            self.world.reply(peer, error)


def _part(world: World, peer: Peer) -> None:
    if host := world.hosts.get(peer):
        hosts.detach(world, host)
    elif session := world.session_of.get(peer):
        sessions.disconnect(world, session)
    elif undo := world.on_close.pop(peer, None):
        undo()


def _watch_hosts(world: World) -> None:
    """Silence is counted in these calls, so they must not speed up as `_sweep` does when it has much to do."""
    hosts.cut_off_silent(world)
    world.at(world.now_ms + world.tuning.sweep_ms, partial(_watch_hosts, world))


def sweep(world: World) -> bool:
    """Expire what is old, and move idle watermarks. Call within a turn. Returns whether there is more to do at once."""
    more = expiry.expire(world, retention.expire)
    for relay in world.relays.values():
        for output in relay.outputs.values():
            more |= outputs.trim(world, output)
        for node in relay.nodes.values():
            more |= idle.sweep(world, node)
            watermarks.advance_if_idle(world, node)
    return more


def _sweep(world: World) -> None:
    more = sweep(world)
    world.at(world.now_ms + (1 if more else world.tuning.sweep_ms), partial(_sweep, world))


def _expire_sessions(world: World) -> None:
    sessions.expire(world)
    world.at(world.now_ms + world.tuning.session_ms // 24, partial(_expire_sessions, world))
