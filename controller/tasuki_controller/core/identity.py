"""Which store this is, and which format it is in."""

from tasuki_controller.core import keys, records
from tasuki_controller.core.store import Store
from tasuki_proto.errors import TasukiError


def check_format(version: int) -> None:
    if version > keys.FORMAT_VERSION:
        raise TasukiError(
            "storage.newer_format",
            f"the data is in format {version}, and this release reads up to format {keys.FORMAT_VERSION}. "
            "Upgrade Tasuki, or restore a backup from before the upgrade.",
        )


def check_shard(meta: records.Meta, shard: int, shards: int) -> None:
    """As any other, it would not look for its data where that is."""
    if (meta.shard, meta.shards) != (shard, shards):
        message = f"the data is that of shard {meta.shard} of {meta.shards}, and cannot be shard {shard} of {shards}."
        raise TasukiError("shard.wrong", f"{message} Serve it in its own cluster.")


def read(store: Store) -> records.Meta | None:
    """None for an empty store."""
    if stated := store.get(records.Format, keys.META):
        check_format(stated.version)
    return store.get(records.Meta, keys.META)


def renew(store: Store, store_id: str) -> None:
    """Make a copy a store in its own right. It will use seqs, leases and serials that the original has used since.

    Under a new id they give other idempotency keys. Without its session, a client learns that its tickets are in doubt.
    """
    meta = store.need(records.Meta, keys.META)
    meta.store_id = store_id
    store.put(keys.META, meta)
    store.wipe(keys.SESSION)
    store.wipe(keys.REPLY)
