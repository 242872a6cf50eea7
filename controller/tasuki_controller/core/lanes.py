"""`concurrency`: an unkeyed node runs that many Cells, called lanes, and any input may go to any of them."""

import heapq
from collections.abc import Sequence
from itertools import cycle, islice

from tasuki_controller.core import cells
from tasuki_controller.core.model import Cell, Node, World
from tasuki_proto import limits

# Odd and near the golden section of the slots, so that neighbouring lanes fall to different hosts.
_SLOT_STRIDE = 157
_KEYS = ["", *map(str, range(1, limits.CONCURRENCY))]


def of(world: World, node: Node) -> list[Cell]:
    return _load(world, node, range(node.settings.tasklet.concurrency))


def _load(world: World, node: Node, indexes: Sequence[int]) -> list[Cell]:
    lanes = cells.load(world, node, list(map(_KEYS.__getitem__, indexes)))
    for index, lane in zip(indexes, lanes, strict=True):
        lane.slot = index * _SLOT_STRIDE % cells.SLOTS
    return lanes


def deal(world: World, node: Node, count: int) -> list[Cell]:
    """A lane for each of that many inputs, the emptiest first."""
    width, first = node.settings.tasklet.concurrency, node.next_lane
    if count <= width:
        # Under a light load, the next few in turn are empty, and the others need no look.
        node.next_lane = (first + count) % width
        lanes = _load(world, node, [index % width for index in range(first, first + count)])
        if not any(lane.queue or lane.spill or lane.pauses for lane in lanes):
            return lanes
    node.crowded, lanes = True, of(world, node)
    moving = sorted([lane for lane in lanes if not lane.parked] or lanes, key=lambda lane: lane.depth)
    return list(islice(cycle(moving), count))


def rebalance(world: World, node: Node) -> None:
    """Each empty lane takes waiting inputs from the fullest, so that none waits behind a slow or failing one."""
    lanes = of(world, node)
    node.crowded = any(lane.depth > 1 for lane in lanes)
    donors = [(-spare, index) for index, lane in enumerate(lanes) if (spare := _spare(lane)) > 0]
    heapq.heapify(donors)
    for lane in lanes:
        if not donors:
            return
        if lane.depth or lane.pauses:
            continue
        spare, index = heapq.heappop(donors)
        donor, count = lanes[index], (1 - spare) // 2
        lane.queue += donor.queue[-count:]
        del donor.queue[-count:]
        cells.release_waiters(node, donor, count)
        cells.wake(world, node, lane)
        if spare + count:
            heapq.heappush(donors, (spare + count, index))


def _spare(lane: Cell) -> int:
    """Inputs at the back that it is not running, about to run, or keeping under suspicion."""
    kept = max(1, lane.suspects, lane.flying if lane.lease else 0)
    return min(len(lane.queue), lane.depth - kept)
