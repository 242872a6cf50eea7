"""Makes each shard's first snapshot. At most two stores are written at a time, however many shards there are."""

import shutil
from collections.abc import AsyncGenerator, Generator, Iterable, Iterator
from contextlib import aclosing, closing
from pathlib import Path

from tasuki_controller.cluster.local import RocksLocal
from tasuki_controller.cluster.log import Place
from tasuki_controller.cluster.replica import PLACE, stamp
from tasuki_controller.core import keys
from tasuki_controller.core.store import Batch, Storage
from tasuki_controller.moving.splitting import Split
from tasuki_controller.rocks import RocksDisk
from tasuki_proto.limits import MIB

Records = Iterable[tuple[bytes, bytes]]

# A replica loads the snapshot when the log does not go on from its own place, which for an empty one is (0, 0).
FIRST_PLACE = Place(1, 0)

_BATCH_BYTES = 4 * MIB
# About what a record costs in memory besides its bytes.
_RECORD_BYTES = 200


def divide(source: Storage, shards: int, scratch: Path) -> Generator[Records]:
    """The records of each shard in turn. Whatever is refused, is refused before the first."""
    everything = source.scan(b"", PLACE)
    if shards == 1:
        yield everything
        return
    split = Split(source, shards)
    placed = (each for record in everything for each in split.place(*record))
    with closing(RocksDisk(scratch / "sorting")) as sorting:
        for batch in _batches((shard.to_bytes(2) + key, value) for shard, key, value in placed):
            sorting.write(batch)
        for shard in range(shards):
            prefix = shard.to_bytes(2)
            yield ((key[2:], value) for key, value in sorting.scan(prefix, keys.end_of(prefix)))


async def make(records: Records, scratch: Path) -> AsyncGenerator[bytes]:
    with closing(RocksLocal(scratch / "shard")) as local:
        for batch in _batches(records):
            local.write(batch)
        local.write(stamp(Batch(), FIRST_PLACE))
        async with aclosing(local.archives.make()) as chunks:
            async for chunk in chunks:
                yield chunk
    shutil.rmtree(scratch / "shard")


def _batches(records: Records) -> Iterator[Batch]:
    batch, size = Batch(), 0
    for key, value in records:
        batch.writes[key] = value
        size += len(key) + len(value) + _RECORD_BYTES
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = Batch(), 0
    yield batch
