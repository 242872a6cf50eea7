"""The bookkeeping for inputs that have settled, however they ended."""

from tasuki_controller.core import cells, inbox, keys, latency, mailbox
from tasuki_controller.core.model import Cell, Node, World
from tasuki_controller.core.records import Chunk


def advance(world: World, node: Node, cell: Cell, count: int, items: int) -> list[int]:
    """Move a Cell past its first items, `count` of them inputs. Their seqs must go to `retire` in the same turn."""
    seqs = mailbox.take(world, node, cell, count)
    if cell.setback:
        cell.setback = None
        world.store.delete(keys.named(keys.SETBACK, node.id, cell.key))
    if cell.strikes:
        cell.suspects -= items
        if cell.suspects <= 0:
            cell.strikes = cell.suspects = 0
    if cell.waiters:
        cells.release_waiters(node, cell, count)
    return seqs


def retire(world: World, node: Node, seqs: list[int]) -> Chunk:
    timed = latency.may_settle(node, seqs)
    settled = inbox.remove(node, seqs)
    latency.settled(world, node, len(seqs), timed)
    _count(world, node, seqs, sum(map(len, settled.bodies)))
    return settled


def pass_over(world: World, node: Node, seqs: list[int], size: int) -> None:
    """Retire inputs that have not been routed."""
    node.inbox.skip.update(seqs)
    node.inbox.done += seqs
    latency.settled(world, node, len(seqs), list(node.timed_inputs.keys() & seqs))
    _count(world, node, seqs, size)


def _count(world: World, node: Node, seqs: list[int], size: int) -> None:
    node.counters.backlog -= len(seqs)
    node.counters.backlog_bytes -= size
    for drain in node.drains:
        if drain.mark is not None:
            drain.remaining -= sum(map(drain.mark.__gt__, seqs))
    world.stirred[node] = None
