"""The tasks' part of the end of every turn."""

from tasuki_controller.core import keys
from tasuki_controller.core.model import World
from tasuki_controller.core.tasks import allotting, bridges, ledger, lifecycle, permits, reserving


def spread(world: World, budget: int) -> int:
    """Pass marks down and ends up. Returns what is left of the budget."""
    if world.call_answers:
        bridges.answer_calls(world)
    while world.stirred_tasks and budget > 0:
        budget -= lifecycle.advance(world, world.stirred_tasks.popitem()[0], budget)
    return budget


def close_turn(world: World) -> None:
    # A task that is orphaned as its kind is dispatched may wake its owner, of any kind.
    while world.stirred_kinds:
        kind = next(iter(world.stirred_kinds))
        if kind.permits:
            permits.hold_back(world, kind, kind.permits)
        reserving.dispatch(world, kind)
        del world.stirred_kinds[kind]
        if kind.permits:
            allotting.settle(world, kind, kind.permits)
        world.store.put(keys.owned(keys.KIND_COUNTERS, kind.id), kind.counters)
    for task in world.stirred_tasks:
        lifecycle.defer(world, task, world.now_ms)
    world.stirred_tasks.clear()
    ledger.flush(world)
