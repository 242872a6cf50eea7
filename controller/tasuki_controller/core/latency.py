"""Times one input of each turn's worth, from its node's inbox to its settling."""

from itertools import filterfalse

from tasuki_controller.core.model import Node, World

_MOST_TIMED = 1024


def accepted(world: World, node: Node, first_seq: int, count: int) -> None:
    world.meters.count("inputs.accepted", node.labels, count)
    if len(node.timed_inputs) >= _MOST_TIMED:
        # Those that have waited longest must stay, and those of a held Cell must not end the sampling.
        node.timed_inputs.popitem()
    node.timed_inputs[first_seq + world.now_ms % count] = world.now_ms


def may_settle(node: Node, seqs: list[int]) -> list[int]:
    """Call before `seqs` leave the inbox's memory. Gives the timed ones among them, and perhaps others that will stay.

    It looks through whichever are fewer, so that a large batch costs nothing per input.
    """
    if len(seqs) > len(node.timed_inputs):
        return list(filter(node.inbox.bodies.__contains__, node.timed_inputs))
    return list(filter(node.timed_inputs.__contains__, seqs))


def settled(world: World, node: Node, count: int, candidates: list[int]) -> None:
    """`candidates` are timed inputs, of which those that are not in the inbox's memory have settled."""
    if node.routes_to:
        return
    world.meters.count("inputs.settled", node.labels, count)
    for seq in filterfalse(node.inbox.bodies.__contains__, candidates):
        world.meters.time("inputs.latency", node.labels, world.now_ms - node.timed_inputs.pop(seq))
