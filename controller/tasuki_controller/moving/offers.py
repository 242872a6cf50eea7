"""An import's rows in PostgreSQL. Each attempt uploads under a snapshot id of its own, so none can spoil another's."""

from collections.abc import AsyncIterator

from tasuki_controller.cluster import postgres_log, registry
from tasuki_controller.cluster.log import Place
from tasuki_controller.cluster.postgres import Link
from tasuki_controller.cluster.registry import Charter

_OFFER = "INSERT INTO tasuki.imports VALUES (nextval('tasuki.snapshot_ids'), $1) RETURNING snapshot"
_PUBLISH = f"""
WITH made AS ({registry.MAKE})
INSERT INTO tasuki.shards (shard, snapshot, tail, tail_epoch, snapshot_position, snapshot_chunks, snapshot_bytes)
SELECT number - 1, $5, $6, $7, $6, chunks, bytes
FROM made, unnest($8::integer[], $9::bigint[]) WITH ORDINALITY AS uploaded (chunks, bytes, number)
"""
_CLEAR = """
DELETE FROM tasuki.chunks WHERE snapshot IN (
    SELECT snapshot FROM tasuki.imports WHERE cluster = $1 EXCEPT SELECT snapshot FROM tasuki.shards
)
"""


class Offer:
    def __init__(self, link: Link, cluster_id: str) -> None:
        self._link, self._id, self._snapshot = link, cluster_id, 0
        # By shard, how many chunks and how many bytes.
        self._uploaded: list[tuple[int, int]] = []

    async def add_shard(self, chunks: AsyncIterator[bytes]) -> None:
        if not self._uploaded:
            [(self._snapshot,)] = await self._link.fetch(_OFFER, self._id)
        self._uploaded.append(await postgres_log.upload(self._link, len(self._uploaded), self._snapshot, chunks))

    async def publish(self, place: Place) -> Charter:
        """Make the cluster, unless the database has one by now. Gives the one that it has."""
        row = registry.new_row(self._id, len(self._uploaded))
        await self._link.fetch(_PUBLISH, *row, self._snapshot, *place, *zip(*self._uploaded, strict=True))
        charter = await registry.read(self._link)
        assert charter is not None
        return charter


async def made_here(link: Link, cluster_ids: list[str]) -> str | None:
    """Which of those an import has offered to this database."""
    rows = await link.fetch("SELECT cluster FROM tasuki.imports WHERE cluster = any($1)", cluster_ids)
    return rows[0][0] if rows else None


async def clear(link: Link, cluster_id: str) -> None:
    """Delete the uploads that were not used. Only once there is a cluster, for until then a late one may be."""
    await link.fetch(_CLEAR, cluster_id)
