"""Deletes records when their time is up. One record lists all that a turn has given the same time to."""

from collections.abc import Callable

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


def expire(world: World, expire_tasks: Callable[[World, list[bytes]], None]) -> bool:
    """Delete some records whose time is up; return whether there are more. A task may have to be kept for longer."""
    if world.next_expiry_ms is None or world.next_expiry_ms > world.now_ms:
        return False
    budget, start = 16 * world.tuning.page_records, keys.expiry(world.next_expiry_ms, 0)
    world.next_expiry_ms, tasks = None, []
    for key, expiry in world.store.scan(records.Expiry, keys.EXPIRY, start):
        if expiry.at_ms > world.now_ms or budget <= 0:
            world.next_expiry_ms = expiry.at_ms
            break
        for expired in key, *expiry.keys:
            if expired.startswith(keys.TASK):
                tasks.append(expired)
                budget -= 3
            else:
                world.store.delete(expired)
        budget -= len(expiry.keys)
    if tasks:
        expire_tasks(world, tasks)
    return world.next_expiry_ms is not None and world.next_expiry_ms <= world.now_ms
