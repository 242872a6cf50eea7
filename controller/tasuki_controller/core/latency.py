"""Times one input of each turn's worth, from its node's inbox to its settling."""

from tasuki_controller.core.model import Node, World

_MOST_TIMED = 1024


def accepted(world: World, node: Node, first_seq: int, count: int) -> None:
    world.meters.count("inputs.accepted", node.labels, count)
    if len(node.timed_inputs) >= _MOST_TIMED:
        # Those that have waited longest must stay, and those of a held Cell must not end the sampling.
        node.timed_inputs.popitem()
    node.timed_inputs[first_seq + world.now_ms % count] = world.now_ms


def settled(world: World, node: Node, seqs: list[int]) -> None:
    world.meters.count("inputs.settled", node.labels, len(seqs))
    for seq in node.timed_inputs.keys() & seqs:
        world.meters.time("inputs.latency", node.labels, world.now_ms - node.timed_inputs.pop(seq))
