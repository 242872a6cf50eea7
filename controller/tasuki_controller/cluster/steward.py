"""Does this controller's duty by one shard: follows its log, claims it, serves it, and keeps the log short."""

import asyncio
import logging
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from tasuki_controller.cluster import renewal
from tasuki_controller.cluster.local import RocksLocal
from tasuki_controller.cluster.log import Fenced
from tasuki_controller.cluster.replica import Replica, Tenure
from tasuki_controller.commit import DiskError, LogError
from tasuki_controller.shards import Owned
from tasuki_controller.shell import Shell
from tasuki_proto import transport
from tasuki_proto.limits import MIB

if TYPE_CHECKING:
    from tasuki_controller.cluster.membership import Cluster

# A snapshot is taken once the log is this long, and twice the size of the last one.
SNAPSHOT_AFTER_BYTES = 64 * MIB
# So that a standby which is a moment behind need not load the snapshot.
TRIM_AFTER_SECONDS = 3.0

log = logging.getLogger("tasuki.controller")


class Steward:
    def __init__(self, cluster: "Cluster", index: int, home: Path) -> None:
        self._cluster, self._index, self._home = cluster, index, home
        self._trouble = ""

    async def run(self) -> None:
        """Raises only what must end the controller."""
        while True:
            if not self._has_duty():
                await asyncio.to_thread(shutil.rmtree, self._home, ignore_errors=True)
                await self._until(self._has_duty)
            try:
                with closing(await asyncio.to_thread(RocksLocal, self._home)) as local:
                    await self._keep(local)
            except DiskError as error:
                if not error.evidence:
                    raise error.reason from None
                self._say(f"its store is damaged, and will be rebuilt: {error.evidence}")
                await asyncio.to_thread(shutil.rmtree, self._home)
                await self._cluster.next_look()

    def _has_duty(self) -> bool:
        duty, me = self._cluster.duties[self._index], self._cluster.me
        # One that is leaving keeps its store, to be warm if it comes back.
        return me.leaving or me.id == duty.owner or me.id in duty.standbys

    def _should_own(self) -> bool:
        return self._cluster.duties[self._index].owner == self._cluster.me.id and not self._cluster.me.leaving

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._cluster.next_look()

    async def _keep(self, local: RocksLocal) -> None:
        while self._has_duty():
            try:
                # Each claim has a new connection, since the last one's may lead to a primary that has vanished.
                with self._cluster.log_of(self._index) as shared:
                    replica = Replica(shared, local, lambda reason: self._say(f"rebuilding, because {reason}"))
                    await self._follow_then_serve(replica, local)
            except Fenced as error:
                log.info("shard %d: %s", self._index, error)
            except LogError as error:
                self._say(str(error))
            await self._cluster.next_look()

    async def _follow_then_serve(self, replica: Replica, local: RocksLocal) -> None:
        while self._has_duty():
            await replica.catch_up()
            if self._should_own():
                row = self._cluster.rows[self._index]
                tenure = await replica.claim(row.epoch)
                if replica.applied.epoch < row.renewal_epoch:
                    renewal.renew_store(tenure)
                await self._serve(tenure, local)
                return
            await self._cluster.next_look()

    async def _serve(self, tenure: Tenure, local: RocksLocal) -> None:
        cluster, index = self._cluster, self._index
        shell = Shell(tenure, cluster.tuning, index, cluster.count, cluster.rounds)
        cluster.serve(index, Owned(shell, local.archives))
        self._trouble = ""
        log.info("serving shard %d, in epoch %d", index, tenure.epoch)
        try:
            jobs = shell.wait(), self._watch(tenure), self._shorten_log(tenure)
            await transport.first_to_end(*map(asyncio.create_task, jobs))
        finally:
            shell.stop()
            cluster.serve(index, None)
            log.info("no longer serving shard %d", index)

    async def _watch(self, tenure: Tenure) -> None:
        """An idle owner would not find out by appending."""
        cluster = self._cluster
        await self._until(lambda: cluster.rows[self._index].epoch > tenure.epoch or not cluster.is_connected)
        raise Fenced("another controller has claimed it") if cluster.is_connected else LogError("PostgreSQL is away")

    async def _shorten_log(self, tenure: Tenure) -> None:
        def is_long() -> bool:
            row = self._cluster.rows[self._index]
            return row.log_bytes > max(SNAPSHOT_AFTER_BYTES, 2 * row.snapshot_bytes)

        while True:
            try:
                # Also at first, in case the last owner died between a snapshot and its trim.
                await asyncio.sleep(TRIM_AFTER_SECONDS)
                await tenure.trim()
                await self._until(is_long)
                await tenure.snapshot()
            except LogError as error:
                self._say(f"its log could not be shortened: {error}")

    def _say(self, trouble: str) -> None:
        if trouble != self._trouble:
            self._trouble = trouble
            log.warning("shard %d: %s", self._index, trouble)
