"""The `SharedLog` that PostgreSQL provides. Each operation is one statement, and a shard's row is its fence."""

from collections.abc import AsyncIterator

from tasuki_controller.cluster.appends import Append, SharedAppends
from tasuki_controller.cluster.log import Entry, Fenced, Page, Place
from tasuki_controller.cluster.postgres import Link
from tasuki_controller.commit import LogError
from tasuki_proto.limits import MIB

PAGE_BYTES = 2 * MIB

_CLAIM = (
    "UPDATE tasuki.shards SET epoch = epoch + 1, owner = $3 WHERE shard = $1 AND epoch = $2 RETURNING tail, tail_epoch"
)
_READ = """
SELECT tail, tail_epoch, entry.position, entry.epoch, entry.previous_epoch, entry.data
FROM tasuki.shards LEFT JOIN tasuki.entries AS entry
    ON entry.shard = $1 AND entry.position BETWEEN $2::bigint + 1 AND $2 + 1000
    AND entry.bytes <= $3::bigint + (SELECT bytes FROM tasuki.entries WHERE shard = $1 AND position = $2 + 1)
WHERE shards.shard = $1 ORDER BY entry.position
"""
_BEGIN_SNAPSHOT = "SELECT nextval('tasuki.snapshot_ids'), bytes FROM tasuki.shards WHERE shard = $1"
_END_SNAPSHOT = """
UPDATE tasuki.shards SET snapshot = $3, snapshot_position = $4, snapshot_at_bytes = $5, snapshot_chunks = $6,
    snapshot_bytes = $7
WHERE shard = $1 AND epoch = $2 AND snapshot < $3 RETURNING 1
"""
_TRIM_ENTRIES = """
DELETE FROM tasuki.entries
WHERE shard = $1 AND position <= (SELECT snapshot_position FROM tasuki.shards WHERE shard = $1)
"""
_TRIM_CHUNKS = """
DELETE FROM tasuki.chunks WHERE shard = $1 AND snapshot < (SELECT snapshot FROM tasuki.shards WHERE shard = $1)
"""


async def upload(link: Link, shard: int, snapshot: int, chunks: AsyncIterator[bytes]) -> tuple[int, int]:
    """Gives how many chunks there were, and how many bytes."""
    count = size = 0
    async for chunk in chunks:
        await link.fetch("INSERT INTO tasuki.chunks VALUES ($1, $2, $3, $4)", shard, snapshot, count, chunk)
        count, size = count + 1, size + len(chunk)
    return count, size


class PostgresLog:
    def __init__(
        self, shard: int, member: str, own: Link, reading: Link, bulk: Link, shared: SharedAppends | None = None
    ) -> None:
        """Nothing else may use `own`, or commits would queue behind it. Shards may share the others."""
        self._shard, self._member = shard, member
        self._own, self._reading, self._bulk, self._shared = own, reading, bulk, shared

    async def claim(self, epoch: int) -> Place:
        for row in await self._own.fetch(_CLAIM, self._shard, epoch, self._member):
            return Place(*row)
        raise Fenced("another controller has claimed it first")

    async def append(self, epoch: int, tail: int, data: bytes) -> None:
        append = Append(self._shard, epoch, tail, data)
        if not ((self._shared and await self._shared.offer(append)) or await append.alone(self._own)):
            raise Fenced("another controller has claimed it")

    async def read(self, after: int) -> Page:
        rows = await self._reading.fetch(_READ, self._shard, after, PAGE_BYTES)
        entries = [
            Entry(Place(position - 1, previous_epoch), Place(position, epoch), data)
            for _, _, position, epoch, previous_epoch, data in rows
            if position is not None
        ]
        return Page(entries, Place(*rows[0][:2]))

    async def save_snapshot(self, epoch: int, position: int, chunks: AsyncIterator[bytes]) -> None:
        """Not in one transaction, which would keep every version of the shard's row alive meanwhile."""
        [(id, at_bytes)] = await self._bulk.fetch(_BEGIN_SNAPSHOT, self._shard)
        count, size = await upload(self._bulk, self._shard, id, chunks)
        if not await self._bulk.fetch(_END_SNAPSHOT, self._shard, epoch, id, position, at_bytes, count, size):
            raise Fenced("another controller has claimed it")

    async def load_snapshot(self) -> AsyncIterator[bytes]:
        query = "SELECT snapshot, snapshot_chunks FROM tasuki.shards WHERE shard = $1"
        [(id, count)] = await self._reading.fetch(query, self._shard)
        for number in range(count):
            query = "SELECT data FROM tasuki.chunks WHERE shard = $1 AND snapshot = $2 AND number = $3"
            if not (rows := await self._reading.fetch(query, self._shard, id, number)):
                raise LogError("the snapshot was replaced while it was being read")
            yield rows[0][0]

    async def trim(self) -> None:
        await self._bulk.fetch(_TRIM_ENTRIES, self._shard)
        await self._bulk.fetch(_TRIM_CHUNKS, self._shard)
        # Autovacuum comes once a minute at best, and by then a busy log has grown by gigabytes.
        await self._bulk.fetch("VACUUM (TRUNCATE false) tasuki.entries, tasuki.chunks")
