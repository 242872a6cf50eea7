"""Waits until all that a relay has accepted so far has settled, with the event timers that it has made due.

A drain takes the nodes in order, and each node's backlog as it stands on arrival, so it ends even under steady load.
In a steps relay, it waits instead until each run has ended or is stuck.
"""

from functools import partial

from tasuki_controller.core import clocks
from tasuki_controller.core.model import Drain, Node, Peer, RunDrain, World
from tasuki_controller.core.runs import ledger
from tasuki_proto.v1 import client_pb2 as pb


def start(world: World, peer: Peer, request: pb.DrainRequest) -> None:
    relay = world.relay(request.relay)
    reply = partial(world.reply, peer, pb.DrainResponse())
    if count := ledger.moving(relay):
        relay.drains.append(runs := RunDrain(relay.counters.next_run, count, reply))
        world.on_close[peer] = partial(relay.drains.remove, runs)
        return
    drain = Drain(relay, relay.counters.next_root, reply)
    world.on_close[peer] = partial(_cancel, drain)
    move_on(world, drain)


def _cancel(drain: Drain) -> None:
    for node in drain.visited:
        if drain in node.drains:
            node.drains.remove(drain)


def move_on(world: World, drain: Drain) -> None:
    for node in drain.before.upstream if drain.before else drain.relay.stages:
        if node in drain.visited or node.gone:
            continue
        drain.visited.add(node)
        if node.counters.backlog or node.settings.tasklet.event_time:
            drain.mark, drain.remaining = None, 0
            node.drains.append(drain)
            if node.reorders:
                node.arrived_root = max(node.arrived_root, drain.root)
            world.stirred[node] = None
            return
    drain.done()


def step(world: World, node: Node) -> None:
    """Call once this turn's values have been passed on, and the node's clocks have moved."""
    for drain in list(node.drains):
        if node.gone or _has_passed(node, drain):
            node.drains.remove(drain)
            move_on(world, drain)


def _has_passed(node: Node, drain: Drain) -> bool:
    if drain.mark is None:
        if node.reorders and node.released_root < drain.root:
            return False
        counters = node.counters
        drain.mark, drain.remaining, drain.watermark_ms = counters.next_seq, counters.backlog, counters.watermark_ms
    return not drain.remaining and clocks.has_fired_through(node, drain.watermark_ms)
