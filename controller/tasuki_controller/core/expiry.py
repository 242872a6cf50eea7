"""Deletes records when their time is up. One record lists all that a turn has given the same time to."""

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import World


def delete_later(world: World, after_ms: int) -> list[bytes]:
    """The list to add keys to. Nothing else may delete or reuse them."""
    return world.expiring.setdefault(after_ms, [])


def flush(world: World) -> None:
    for after_ms, expiring in world.expiring.items():
        at_ms = world.now_ms + after_ms
        world.store.put(keys.expiry(at_ms, world.token()), records.Expiry(at_ms, expiring))
        if world.next_expiry_ms is None or at_ms < world.next_expiry_ms:
            world.next_expiry_ms = at_ms
    world.expiring.clear()


def expire(world: World) -> bool:
    """Delete some records whose time is up; return whether there are more."""
    if world.next_expiry_ms is None or world.next_expiry_ms > world.now_ms:
        return False
    budget, start = 16 * world.tuning.page_records, keys.expiry(world.next_expiry_ms, 0)
    world.next_expiry_ms = None
    for key, expiry in world.store.scan(records.Expiry, keys.EXPIRY, start):
        if expiry.at_ms > world.now_ms or budget <= 0:
            world.next_expiry_ms = expiry.at_ms
            return expiry.at_ms <= world.now_ms
        for expired in key, *expiry.keys:
            world.store.delete(expired)
        budget -= len(expiry.keys)
    return False
