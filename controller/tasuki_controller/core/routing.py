"""Gives a node's accepted inputs to their Cells, in the order accepted, and pauses senders at full mailboxes.

Routing is not stored. It depends only on the inputs, so a restart does it again.
"""

from bisect import bisect_left
from collections import deque
from itertools import compress

from tasuki_controller.core import cells, dead_letters, inbox, keys, mailbox, records, retirement
from tasuki_controller.core.model import Cell, Node, World


def route(world: World, node: Node) -> None:
    newest_seq, newest = inbox.seal(world, node)
    box, tuning = node.inbox, world.tuning
    if not node.owners:
        _place_senders(node, node.counters.next_seq)
        return
    was_congested, budget = box.routed_seq < newest_seq, tuning.window_inputs
    while node.unrouted and has_room(world, node):
        if budget <= 0:
            world.at(world.now_ms, lambda: world.stirred.setdefault(node))
            break
        key = keys.numbered(keys.INBOX_SEGMENT, node.id, box.routed_seq)
        segment = newest if box.routed_seq == newest_seq else world.store.need(records.Segment, key)
        _route_segment(world, node, segment)
        budget -= len(segment.bodies)
    mailbox.unpin(world, node)
    if was_congested and not node.unrouted:
        world.stirred.update(dict.fromkeys(node.feeders))


def has_room(world: World, node: Node) -> bool:
    return len(node.inbox.bodies) < world.tuning.window_inputs and node.inbox.bytes < world.tuning.window_bytes


def _route_segment(world: World, node: Node, segment: records.Segment) -> None:
    box, bodies, tags = node.inbox, segment.bodies, segment.tags
    seqs = list(range(box.routed_seq, box.routed_seq + len(bodies)))
    box.routed_seq += len(bodies)
    size, largest = sum(map(len, bodies)), max(map(len, bodies))
    box.segments.append((box.routed_seq, size, largest))
    box.segment_bytes += size
    box.largest = max(box.largest, largest)
    if box.skip:
        live = [seq not in box.skip for seq in seqs]
        tags = {seq: tag for seq, tag in tags.items() if seq not in box.skip}
        box.skip.difference_update(seqs)
        seqs, bodies = list(compress(seqs, live)), list(compress(bodies, live))
        size = sum(map(len, bodies))
    box.bodies.update(zip(seqs, bodies, strict=True))
    box.tags.update(tags)
    box.bytes += size

    if reader := node.settings.keys:
        cell_keys, failures = reader.read_all(bodies)
    else:
        cell_keys, failures = [""] * len(bodies), {}
    if failures:
        for index, error in failures.items():
            dead_letters.bury(world, node, None, retirement.retire(world, node, [seqs[index]]), 0, error, 0)
        good = [index not in failures for index in range(len(seqs))]
        seqs, cell_keys = list(compress(seqs, good)), list(compress(cell_keys, good))
    if seqs:
        _enqueue(world, node, seqs, cells.load(world, node, cell_keys))
    _place_senders(node, box.routed_seq)


def _enqueue(world: World, node: Node, seqs: list[int], targets: list[Cell]) -> None:
    # These loops run for every input and every Cell, so the common case of `cells.wake` is spelt out.
    for seq, cell in zip(seqs, targets, strict=True):
        cell.queue.append(seq)
    capacity, owners = node.settings.tasklet.mailbox_capacity, node.owners
    for cell in dict.fromkeys(targets):
        if not (cell.listed or cell.lease):
            if cell.pauses or cell.strikes:
                cells.wake(world, node, cell)
            else:
                cell.listed = True
                owners[cell.slot].ready.append(cell)
        if (cell.spill or len(cell.queue) > capacity) and not cell.parked:
            _pause_senders(node, cell, seqs[0], cell.depth - capacity)


def _pause_senders(node: Node, cell: Cell, first_seq: int, excess: int) -> None:
    """Pause whoever sent the inputs, from `first_seq` on, that are among the last `excess` in the mailbox."""
    queue = cell.queue
    start = max(len(queue) - excess, bisect_left(queue, first_seq))
    for first, end, sender in node.inbox.senders:
        if start >= len(queue):
            return
        low, high = bisect_left(queue, first, start), bisect_left(queue, end, start)
        if low < high:
            needed = max(0, excess - (len(queue) - high) - cell.awaited)
            cell.awaited += needed
            cell.waiters = cell.waiters or deque()
            cell.waiters.append((needed, sender.pause([seq - first for seq in queue[low:high]])))
        start = high


def _place_senders(node: Node, through_seq: int) -> None:
    senders = node.inbox.senders
    while senders and senders[0][1] <= through_seq:
        senders.popleft()[2].placed()
