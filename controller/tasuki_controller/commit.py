"""Group commit: holds each turn's effects until every batch that came before them is on disk."""

from collections.abc import Awaitable
from typing import Protocol

from tasuki_controller.core.machine import Effect, Turn
from tasuki_controller.core.store import Batch, Storage
from tasuki_proto.errors import TasukiError

QUIET_TURNS = 8


class DiskError(Exception):
    """Not a `TasukiError` itself, or the core would take it for one peer's mistake and carry on."""

    def __init__(self, reason: TasukiError, evidence: str = "") -> None:
        super().__init__(reason)
        # There is evidence if the data is damaged, and none if the disk only failed to read or write it.
        self.reason, self.evidence = reason, evidence


class LogError(Exception):
    """A shared log did not do what was asked, or may not have. Acknowledge nothing, stop serving, and claim again."""


class CommitLog(Storage, Protocol):
    """Where a shard's batches become durable: in its own RocksDB, or in a log that a cluster shares."""

    # Another controller may have taken the shard over, so even a read is safe to answer only after a sync.
    is_shared: bool
    # A sync is over as soon as it is asked for.
    is_quick: bool

    def write(self, batch: Batch, /) -> None:
        """Apply the batch atomically. After a crash, some prefix of the unsynced batches remains."""

    def sync(self) -> Awaitable[None] | None:
        """Make every batch written before this call durable, at once if it gives None. Only one runs at a time."""


class GroupCommit:
    """Turns go on while a sync is in flight, and share the next one."""

    def __init__(self, log: CommitLog) -> None:
        self._log = log
        # Effects that wait for the sync in flight, and for one that has not started. None if there is no such sync.
        self._syncing: list[Effect] | None = None
        self._unsynced: list[Effect] | None = None
        self.unsynced_turns = 0

    def add(self, turn: Turn) -> list[Effect]:
        """Write the turn's batch. Returns the effects that need not wait."""
        if turn.batch:
            self._log.write(turn.batch)
            self.unsynced_turns += 1
        if self._unsynced is None and (turn.batch or (turn.effects and self._log.is_shared)):
            self._unsynced = []
        waiting = self._unsynced if self._unsynced is not None else self._syncing
        if waiting is None:
            return turn.effects
        waiting += turn.effects
        return []

    @property
    def is_sync_due(self) -> bool:
        """Writes that nobody has been told of can share the sync of a later turn."""
        return bool(self._unsynced) or self.unsynced_turns >= QUIET_TURNS

    def start_sync(self) -> bool:
        """Whether the caller must now sync the log, and then call `finish_sync`."""
        if self._syncing is not None or self._unsynced is None:
            return False
        self._syncing, self._unsynced, self.unsynced_turns = self._unsynced, None, 0
        return True

    def finish_sync(self) -> list[Effect]:
        effects, self._syncing = self._syncing, None
        assert effects is not None
        return effects
