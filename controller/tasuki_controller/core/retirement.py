"""The bookkeeping for inputs that have settled, however they ended, and the drains that wait for that."""

from tasuki_controller.core import cells, inbox, keys, mailbox
from tasuki_controller.core.model import Cell, Drain, Node, Peer, World
from tasuki_controller.core.records import Chunk
from tasuki_proto.v1 import client_pb2 as pb


def advance(world: World, node: Node, cell: Cell, count: int) -> list[int]:
    """Move a Cell past its first inputs. Their seqs must go to `retire` in the same turn."""
    seqs = mailbox.take(world, node, cell, count)
    if cell.setback:
        cell.setback = None
        world.store.delete(keys.named(keys.SETBACK, node.id, cell.key))
    if cell.strikes:
        cell.suspects -= count
        if cell.suspects <= 0:
            cell.strikes = cell.suspects = 0
    if cell.waiters:
        cells.release_waiters(cell, count)
    return seqs


def retire(world: World, node: Node, seqs: list[int]) -> Chunk:
    settled = inbox.remove(node, seqs)
    node.counters.backlog -= len(seqs)
    node.counters.backlog_bytes -= sum(map(len, settled.bodies))
    for drain in node.drains:
        drain.remaining -= sum(map(drain.mark.__gt__, seqs))
    world.stirred[node] = None
    return settled


def start_drain(world: World, peer: Peer, request: pb.DrainRequest) -> None:
    _move_on(world, Drain(peer, world.relay(request.relay)))


def move_drains(world: World, node: Node) -> None:
    """Call once the values of this turn's settled inputs have been passed on."""
    for drain in [drain for drain in node.drains if not drain.remaining]:
        node.drains.remove(drain)
        _move_on(world, drain)


def _move_on(world: World, drain: Drain) -> None:
    # Taking nodes in order, and each node's backlog as it stands on arrival, ends even under steady load.
    for node in [stage for stage in drain.relay.stages if stage not in drain.visited]:
        drain.visited.add(node)
        if node.counters.backlog:
            drain.mark, drain.remaining = node.counters.next_seq, node.counters.backlog
            node.drains.append(drain)
            world.on_close[drain.peer] = lambda node=node: node.drains.remove(drain)  # type: ignore[misc]
            return
    world.reply(drain.peer, pb.DrainResponse())
