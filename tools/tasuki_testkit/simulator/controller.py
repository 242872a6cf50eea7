"""The controller's shell on virtual time: batches events into turns, syncs slowly, and crashes."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from random import Random

from google.protobuf.message import Message

from tasuki_controller.commit import GroupCommit
from tasuki_controller.core.machine import Core, Effect, Event, Turn
from tasuki_controller.core.model import Peer, World
from tasuki_controller.core.tuning import Tuning
from tasuki_proto.errors import TasukiError
from tasuki_testkit.simulator.clock import EPOCH_MS
from tasuki_testkit.simulator.disk import FakeDisk
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.network import End, Link, Network


class Controller:
    def __init__(
        self,
        network: Network,
        disk: FakeDisk,
        random: Random,
        tuning: Tuning,
        sync_ms: float,
        shard: int = 0,
        shards: int = 1,
    ) -> None:
        self._network, self._clock, self._random, self._tuning = network, network.clock, random, tuning
        self.disk, self.sync_ms = disk, sync_ms
        self._shard, self._shards = shard, shards
        self.core: Core | None = None
        # Called after each turn.
        self.observers: list[Callable[[list[Event], Turn], None]] = []
        # Hands a turn its events, and may look at the core between them.
        self.feed: Callable[[World, list[Event]], Iterable[Event]] = lambda world, events: events
        self.peers: dict[Peer, End] = {}
        self._peer_numbers = count()

    def start(self) -> None:
        store_id = f"{self._random.getrandbits(64):016x}"
        self.core = Core(
            self.disk, self._clock.epoch_ms, store_id, self._tuning, shard=self._shard, shards=self._shards
        )
        self._commit = GroupCommit(self.disk)
        self._events: list[Event] = []
        # For each effect that is held: how many batches must be durable before it may go.
        self._causes: deque[int] = deque()
        self._turn_is_due = False
        self._alarm_ms: int | None = None
        self._turn_soon()

    def crash(self, notice_ms: Callable[[], float], kept: int | None = None) -> int:
        """Keeps that many unsynced batches, by default any number. Returns how many were lost."""
        self.core = None
        unsynced = self.disk.written - self.disk.synced
        kept = self._random.randint(0, unsynced) if kept is None else kept
        self.disk.crash(kept)
        for end in self.peers.values():
            end.open = False
            end.link.cut(notice_ms(), 0)
        self.peers.clear()
        return unsynced - kept

    def connect(self, name: str) -> End:
        """The caller's end of a new stream or request."""
        link = Link(self._network, name)
        if self.core is None:
            link.controller.close()
        else:
            peer = next(self._peer_numbers)
            self.peers[peer] = link.controller
            link.controller.receiver = partial(self._post, peer)
        return link.caller

    def _post(self, peer: Peer, message: Message | None) -> None:
        if message is None:
            del self.peers[peer]
        self._events.append((peer, message))
        self._turn_soon()

    def _after(self, delay_ms: float, action: Callable[[], None]) -> None:
        """Unless there is a crash first."""
        core = self.core
        self._clock.after(delay_ms, lambda: action() if self.core is core else None)

    def _turn_soon(self) -> None:
        if not self._turn_is_due:
            self._turn_is_due = True
            self._after(0.05 + 2 * self._random.random() ** 3, self._turn)

    def _turn(self) -> None:
        assert self.core is not None
        self._turn_is_due = False
        events, self._events = self._events, []
        turn = self.core.turn(self.feed(self.core.world, events), self._clock.epoch_ms)
        for observer in self.observers:
            observer(events, turn)
        self._causes += [self.disk.written + bool(turn.batch)] * len(turn.effects)
        self._deliver(self._commit.add(turn))
        self._sync()
        if self._alarm_ms is None or turn.wake_at_ms < self._alarm_ms:
            self._alarm_ms = turn.wake_at_ms
            self._after(turn.wake_at_ms - EPOCH_MS - self._clock.ms + 0.01, partial(self._ring, turn.wake_at_ms))

    def _ring(self, alarm_ms: int) -> None:
        if self._alarm_ms == alarm_ms:
            self._alarm_ms = None
            self._turn_soon()

    def _sync(self) -> None:
        if self._commit.start_sync():
            self._after(self.sync_ms * self._random.uniform(0.2, 1), partial(self._synced, self.disk.written))

    def _synced(self, written: int) -> None:
        self.disk.sync_through(written)
        self._deliver(self._commit.finish_sync())
        self._sync()

    def _deliver(self, effects: list[Effect]) -> None:
        for peer, message in effects:
            require(self._causes.popleft() <= self.disk.synced, "nothing is visible before its cause is on disk")
            if end := self.peers.get(peer):
                end.send(message)
                if isinstance(message, TasukiError):
                    require(message.code != "protocol.violation", "correct peers are never cut off", message)
                    end.close()
                    self._post(peer, None)
