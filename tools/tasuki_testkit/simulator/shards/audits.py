"""What must hold of all the shards together, at every turn and at rest."""

import math

from tasuki_controller.core.machine import Turn
from tasuki_controller.core.model import RUNNING, STARTING, World
from tasuki_proto.v1 import host_pb2
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.shards.plan import ShardPlan

# What a rate limit may make up after a late alarm, and the rounding of the clock.
_SLACK_MS = 6


class Limits:
    def __init__(self, plan: ShardPlan) -> None:
        self._plan, self._started, self._last_start_ms = plan, set[str](), -math.inf

    def hold(self, worlds: list[World], turn: Turn, now_ms: int) -> None:
        plan = self._plan
        running = [len(host.reservations) for world in worlds for host in world.hosts.values()]
        require(sum(running) <= (plan.max_running or math.inf), "max_running holds in total", running)
        responses = (effect for _, effect in turn.effects if isinstance(effect, host_pb2.AttachResponse))
        for id in (order.id for response in responses for order in response.reserves if not order.more):
            if plan.max_starts_per_second and id not in self._started:
                gap_ms, self._last_start_ms = now_ms - self._last_start_ms, now_ms
                self._started.add(id)
                is_spaced = gap_ms >= 1000 / plan.max_starts_per_second - _SLACK_MS
                require(is_spaced, "max_starts_per_second holds in total", id, gap_ms)


def permits_balance(worlds: list[World], name: str) -> None:
    """Once every letter has arrived."""
    kinds = [world.kinds[name] for world in worlds]
    books = kinds[worlds[0].home_of(name)].permits
    for pool in (RUNNING, STARTING) if books else ():
        assert books is not None
        held = {shard: own.held for shard, kind in enumerate(kinds) if kind.permits and (own := kind.permits.own(pool))}
        lent = dict.fromkeys(held, 0) | {shard: share.held for shard, share in books.record.pools[pool].shares.items()}
        require(held == lent, "no permit is lost or made", held, lent)
