"""Appends to the shards' logs in PostgreSQL. Those that are asked for together share one statement and one commit.

A shared statement passes over any shard that is fenced, or whose row is locked. That shard then tries on its own
connection, where it may wait. So whoever waits for a row holds no other, and controllers cannot deadlock.
"""

import asyncio
from typing import NamedTuple

from tasuki_controller.cluster.postgres import Link

# A larger entry gains nothing by sharing, and would hold the others up. This also bounds a shared statement.
SHARED_BYTES = 256 * 1024

# With no data it adds no entry, but still writes the row. So a primary which has been replaced, and has no standby
# left, cannot answer it. The 128 bytes are about what a row and its index entry cost.
_APPEND = """
WITH wanted (shard, epoch, tail, data) AS NOT MATERIALIZED ({wanted}),
fence AS (
    UPDATE tasuki.shards AS log SET
        tail = log.tail + (data <> '')::integer,
        tail_epoch = CASE data WHEN '' THEN tail_epoch ELSE log.epoch END,
        previous_epoch = tail_epoch,
        bytes = bytes + CASE data WHEN '' THEN 0 ELSE length(data) + 128 END
    FROM wanted WHERE (log.shard, log.epoch, log.tail) = (wanted.shard, wanted.epoch, wanted.tail)
    RETURNING log.shard, log.tail, log.epoch, previous_epoch, bytes
),
added AS (INSERT INTO tasuki.entries SELECT fence.*, data FROM fence JOIN wanted USING (shard) WHERE data <> '')
SELECT shard FROM fence
"""
_ALONE = _APPEND.format(wanted="SELECT $1::integer, $2::bigint, $3::bigint, $4::bytea")
_SHARED = _APPEND.format(
    wanted="""
    SELECT asked.* FROM unnest($1::integer[], $2::bigint[], $3::bigint[], $4::bytea[]) AS asked (shard, epoch)
    JOIN tasuki.shards USING (shard, epoch) FOR NO KEY UPDATE OF shards SKIP LOCKED
    """
)


class Append(NamedTuple):
    shard: int
    epoch: int
    tail: int
    data: bytes

    async def alone(self, link: Link) -> bool:
        """False if it is fenced."""
        return bool(await link.fetch(_ALONE, *self))


class SharedAppends:
    def __init__(self, url: str, timeout_seconds: float) -> None:
        # A statement that takes arrays would be planned again each time, which costs more than running it.
        self.link = Link(url, timeout_seconds, setting="plan_cache_mode = force_generic_plan")
        # By shard, since that is how the statement names what it has done.
        self._waiting: dict[int, tuple[Append, asyncio.Future[bool]]] = {}
        self._sending: asyncio.Task[None] | None = None

    async def offer(self, append: Append) -> bool:
        """False if nothing was written, and it must go alone. `LogError` leaves the outcome unknown."""
        if len(append.data) > SHARED_BYTES or append.shard in self._waiting:
            return False
        outcome = asyncio.Future[bool]()
        self._waiting[append.shard] = append, outcome
        if self._sending is None:
            self._sending = asyncio.create_task(self._send_all())
        return await outcome

    async def _send_all(self) -> None:
        while self._waiting:
            group, self._waiting = list(self._waiting.values()), {}
            appends = [append for append, outcome in group if not outcome.cancelled()]
            try:
                rows = await self.link.fetch(_SHARED, *zip(*appends, strict=True)) if len(appends) > 1 else []
            except Exception as error:
                for _, outcome in group:
                    if not outcome.cancelled():
                        outcome.set_exception(error)
            else:
                written = {shard for (shard,) in rows}
                for append, outcome in group:
                    if not outcome.cancelled():
                        outcome.set_result(append.shard in written)
        self._sending = None
