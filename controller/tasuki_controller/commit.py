"""Group commit: holds each turn's effects until every batch that came before them is on disk."""

from typing import Protocol

from tasuki_controller.core.machine import Effect, Turn
from tasuki_controller.core.store import Batch, Storage
from tasuki_proto.errors import TasukiError


class DiskError(Exception):
    """Not a `TasukiError` itself, or the core would take it for one peer's mistake and carry on."""

    def __init__(self, reason: TasukiError, evidence: str = "") -> None:
        super().__init__(reason)
        # There is evidence if the data is damaged, and none if the disk only failed to read or write it.
        self.reason, self.evidence = reason, evidence


class Disk(Storage, Protocol):
    def write(self, batch: Batch) -> None:
        """Apply the batch atomically. After a crash, some prefix of the unsynced batches remains."""

    def sync(self) -> None:
        """Make every batch written before this call durable. May run on another thread, beside `write`."""


class GroupCommit:
    """Turns go on while a sync is in flight, and share the next one."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        # Effects that wait for the sync in flight, and for one that has not started. None if there is no such sync.
        self._syncing: list[Effect] | None = None
        self._unsynced: list[Effect] | None = None
        self.unsynced_turns = 0

    def add(self, turn: Turn) -> list[Effect]:
        """Write the turn's batch. Returns the effects that need not wait."""
        if turn.batch:
            self._disk.write(turn.batch)
            self.unsynced_turns += 1
            if self._unsynced is None:
                self._unsynced = []
        waiting = self._unsynced if self._unsynced is not None else self._syncing
        if waiting is None:
            return turn.effects
        waiting += turn.effects
        return []

    @property
    def is_awaited(self) -> bool:
        """Whether any effect waits for a sync that has not started."""
        return bool(self._unsynced)

    def start_sync(self) -> bool:
        """Whether the caller must now sync the disk, and then call `finish_sync`."""
        if self._syncing is not None or self._unsynced is None:
            return False
        self._syncing, self._unsynced, self.unsynced_turns = self._unsynced, None, 0
        return True

    def finish_sync(self) -> list[Effect]:
        effects, self._syncing = self._syncing, None
        assert effects is not None
        return effects
