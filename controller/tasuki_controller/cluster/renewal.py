"""Gives a cluster a new identity after its database was restored to an earlier moment.

It will use again the seqs, epochs and positions that it used after that moment. Under new store ids those give other
idempotency keys, and under a new cluster id no controller takes its old stores for copies of the log.
"""

from contextlib import closing

from tasuki_controller.cluster import registry
from tasuki_controller.cluster.postgres import Link
from tasuki_controller.commit import CommitLog, LogError
from tasuki_controller.core import identity
from tasuki_controller.core.store import Store
from tasuki_proto.errors import TasukiError
from tasuki_proto.ids import new_store_id

_TIMEOUT_SECONDS = 30
# The new epochs fence any controller that still runs, until it sees the new id and exits.
_RENEW = """
WITH fenced AS (UPDATE tasuki.shards SET epoch = epoch + 1, renewal_epoch = epoch + 1, owner = ''),
    gone AS (DELETE FROM tasuki.members)
UPDATE tasuki.cluster SET id = $1 RETURNING id
"""


async def renew_cluster(url: str) -> str:
    """Gives its new id. Each shard's store is renewed by its next owner."""
    try:
        with closing(Link(url, _TIMEOUT_SECONDS)) as link:
            if (await link.fetch("SELECT to_regclass('tasuki.cluster')"))[0][0]:
                await registry.prepare(link)
                for (id,) in await link.fetch(_RENEW, new_store_id()):
                    return str(id)
    except LogError as error:
        raise registry.unavailable(error) from None
    raise TasukiError("cluster.misconfigured", "the database holds no cluster. Give the restored one as --log.")


def renew_store(log: CommitLog) -> None:
    """Call before the core recovers, so that this is in the first batch of the claim."""
    if identity.read(store := Store(log)):
        identity.renew(store, new_store_id())
        log.write(store.take_batch())
