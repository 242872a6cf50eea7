"""The steps of an import, in an order that never lets both the directory and the cluster be served.

1. Upload the snapshots, which nothing refers to yet.
2. **Seal** the directory, by making `replicas/ID` beside its store. No controller of either kind opens it then.
3. Make the cluster ID, in one statement.
4. Set the store aside, which leaves a member's directory.

A later run finds the id in the seal, and the database says whether step 3 was done.
"""

import shutil
from collections.abc import Iterator
from contextlib import aclosing, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tasuki_controller import recovery
from tasuki_controller.cluster import registry
from tasuki_controller.cluster.postgres import Link
from tasuki_controller.cluster.registry import Charter
from tasuki_controller.commit import LogError
from tasuki_controller.core import identity
from tasuki_controller.core.store import Store
from tasuki_controller.moving import offers, snapshots
from tasuki_controller.rocks import RocksReader
from tasuki_proto.durable_files import make_private_directory, sync_directory
from tasuki_proto.errors import TasukiError
from tasuki_proto.ids import new_store_id

KEPT = "imported"

_SCRATCH = "importing"
_TIMEOUT_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Imported:
    cluster_id: str
    shards: int
    # A data directory, with the store as it was.
    kept: Path


async def run(data: Path, url: str, shards: int | None) -> Imported:
    registry.check_shards(shards or 1)
    with recovery.explained(data):
        if not ((data / recovery.SHARD).is_dir() or (data / KEPT / recovery.SHARD).is_dir()):
            raise _invalid(data, "it holds no store of its own. Name what a controller had as --data, without --log")
        try:
            with recovery.owning(data), closing(Link(url, _TIMEOUT_SECONDS)) as link:
                charter = await _move(data, link, shards or 1)
        except LogError as error:
            message = f"{error}. Check --log, and that the server is up, then run the same command again."
            raise TasukiError("cluster.unavailable", message) from None
    registry.check_same_shards(charter, shards)
    return Imported(charter.id, charter.shards, data / KEPT)


async def _move(data: Path, link: Link, shards: int) -> Charter:
    store, kept, seals = data / recovery.SHARD, data / KEPT / recovery.SHARD, data / recovery.REPLICAS
    if store.exists() and kept.exists():
        raise _invalid(data, f"{kept.parent} is left from an earlier import. Move that away first")
    await registry.prepare(link)
    sealed = [path.name for path in seals.glob("*")]
    id = await offers.made_here(link, sealed)
    charter = await registry.read(link)
    if not store.exists() and not (charter and charter.id == id):
        raise _invalid(data, "it has been moved into another cluster already")
    if sealed and id is None:
        raise _invalid(data, "its import into another database was cut short. Run it again with that --log")
    id = id or new_store_id()
    charter = charter or await _found(data, link, id, shards)
    await offers.clear(link, id)
    if charter.id != id:
        if seals.exists():
            shutil.rmtree(seals)
            sync_directory(data)
        message = f"the database already holds cluster {charter.id}. Import into a new database; {data} is as it was."
        raise TasukiError("import.cluster_exists", message)
    if store.exists():
        make_private_directory(kept.parent)
        store.rename(kept)
        sync_directory(kept.parent)
        sync_directory(data)
    return charter


async def _found(data: Path, link: Link, id: str, shards: int) -> Charter:
    """Gives the database's cluster, which is another's if that came first."""
    recovery.check(data / recovery.SHARD)
    with closing(RocksReader(data / recovery.SHARD)) as source, _scratch(data) as scratch:
        if (meta := identity.read(Store(source))) is None:
            raise _invalid(data, "its store is empty. Start the cluster without importing")
        if meta.shards > 1:
            raise _invalid(data, f"its store is only one shard of {meta.shards}. Import a whole store")
        offer = offers.Offer(link, id)
        with closing(snapshots.divide(source, shards, scratch)) as divided:
            for records in divided:
                async with aclosing(snapshots.make(records, scratch)) as chunks:
                    await offer.add_shard(chunks)
    make_private_directory(data / recovery.REPLICAS / id)
    return await offer.publish(snapshots.FIRST_PLACE)


@contextmanager
def _scratch(data: Path) -> Iterator[Path]:
    scratch = data / _SCRATCH
    shutil.rmtree(scratch, ignore_errors=True)
    make_private_directory(scratch)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _invalid(data: Path, reason: str) -> TasukiError:
    return TasukiError("import.invalid", f"cannot import {data}: {reason}.")
