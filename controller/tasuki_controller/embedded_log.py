"""The `CommitLog` of a controller with a store of its own, which is RocksDB's write-ahead log."""

import asyncio
import time
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor

from tasuki_controller.core.store import Batch
from tasuki_controller.rocks import RocksDisk

# With a sync this quick, the trip to a thread and back costs more than taking turns meanwhile would gain.
INLINE_SYNC_SECONDS = 0.001


class EmbeddedLog:
    is_shared = False

    def __init__(self, disk: RocksDisk) -> None:
        self._disk = disk
        self.get_many, self.scan = disk.get_many, disk.scan
        self._syncer = ThreadPoolExecutor(1, "tasuki-sync")
        self._seconds = 1.0
        self.is_quick = False

    def write(self, batch: Batch) -> None:
        self._disk.write(batch)

    def sync(self) -> Awaitable[None] | None:
        if self.is_quick:
            self._timed_sync()
            return None
        return asyncio.get_running_loop().run_in_executor(self._syncer, self._timed_sync)

    def _timed_sync(self) -> None:
        start = time.perf_counter()
        self._disk.sync()
        # One slow sync moves the work off the loop at once; it takes a few quick ones to bring it back.
        self._seconds = (min(self._seconds, 4 * INLINE_SYNC_SECONDS) * 3 + time.perf_counter() - start) / 4
        self.is_quick = self._seconds < INLINE_SYNC_SECONDS

    def close(self) -> None:
        """The disk may be closed when this returns."""
        self._syncer.shutdown()
