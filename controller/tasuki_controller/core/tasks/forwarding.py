"""Sends an act to the shard that it is for.

A signal or an abort for a task that is not here tries the shard of the task's id, and then each other shard. Every try
starts from here, and all for one id take the same path through ordered outboxes, so none overtakes another, or a start.
"""

from tasuki_controller.core import homes, outbox
from tasuki_controller.core.letter_records import Order, Refusal
from tasuki_controller.core.model import World
from tasuki_proto.v1 import task_pb2 as pb

TO_RELAYS = pb.ACT_KIND_SEND, pb.ACT_KIND_CALL
TO_TASKS = pb.ACT_KIND_SIGNAL, pb.ACT_KIND_ABORT


def destination(world: World, act: pb.Act) -> int:
    """Not for a task's own spawns, which stay in its conversation. Its task is in the cache, if this shard has it."""
    if act.kind in TO_RELAYS:
        return world.home_of(act.name)
    if act.id in world.tasks:
        return world.meta.shard
    return _path(world, act.id)[0] if act.kind in TO_TASKS else homes.of_new_task(world, act.id, act.conversation)


def _path(world: World, id: str) -> list[int]:
    shards, home = world.meta.shards, world.home_of(id)
    return [shard for step in range(shards) if (shard := (home + step) % shards) != world.meta.shard]


def forward(world: World, act: pb.Act, sender: str) -> bool:
    """Returns False if it is for this shard."""
    if (to := destination(world, act)) == world.meta.shard:
        return False
    if act.kind == pb.ACT_KIND_START:
        outbox.declare(world, to, world.kinds[act.name])
        world.last_starts[to] = world.correspondence[to].next
    outbox.post(world, to, Order(act.SerializeToString(), sender))
    return True


def look_further(world: World, refusal: Refusal) -> bool:
    """Returns False if there is nowhere else to try."""
    order = refusal.order
    if refusal.code != "task.not_found" or order.misses + 2 >= world.meta.shards:
        return False
    order.misses += 1
    outbox.post(world, _path(world, pb.Act.FromString(order.act).id)[order.misses], order)
    return True
