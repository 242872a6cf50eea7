"""Gives a node's accepted inputs to their Cells, in the order accepted, and pauses senders at full mailboxes.

Routing is not stored. A restart does it again, for the inputs that are not done.
"""

from bisect import bisect_left
from collections import deque
from itertools import compress
from operator import attrgetter

from tasuki_controller.core import cells, dead_letters, inbox, keys, lanes, mailbox, population, records, retirement
from tasuki_controller.core.model import Cell, Node, World
from tasuki_proto.errors import TasukiError

HURRIED_CELLS = 256

_origin, _session = attrgetter("origin"), attrgetter("session")


def route(world: World, node: Node) -> None:
    newest_seq, newest = inbox.seal(world, node)
    box, counters, budget = node.inbox, node.counters, world.tuning.window_inputs
    # To its senders, a paused node is like one with no host.
    is_open = bool(node.owners) and not node.relay.record.paused
    while is_open and node.unrouted and has_room(world, node):
        if budget <= 0:
            world.stir_soon(node)
            break
        key = keys.numbered(keys.INBOX_SEGMENT, node.id, box.routed_seq)
        segment = newest if box.routed_seq == newest_seq else world.store.need(records.Segment, key)
        _route_segment(world, node, segment)
        budget -= len(segment.bodies)
    mailbox.unpin(world, node)

    if not is_open:
        _place_senders(node, counters.next_seq)
    elif node.routes_to:
        # While a router is moving, it passes its senders on with their inputs.
        _place_senders(node, box.routed_seq if node.parked else counters.settled)
    congested = (is_open and node.unrouted) or counters.backlog_bytes > node.relay.max_backlog_bytes
    if node.congested and not congested:
        world.stirred.update(dict.fromkeys(node.feeders))
    node.congested = congested


def has_room(world: World, node: Node) -> bool:
    inputs, tuning = len(node.inbox.bodies), world.tuning
    if inputs >= tuning.window_cells and sum(len(seat.ready) for seat in node.seats) >= tuning.window_cells:
        return False
    return inputs < tuning.window_inputs and node.inbox.bytes < tuning.window_bytes


def _route_segment(world: World, node: Node, segment: records.Segment) -> None:
    seqs, segment = _load(node, segment)
    failures: dict[int, TasukiError] = {}
    if reader := node.settings.keys:
        cell_keys, failures = reader.read_all(segment.bodies)
    else:
        cell_keys = segment.keys or [""] * len(seqs)
    if reader and any(map(_origin, segment.tags.values())):
        for index, tag in enumerate(map(segment.tags.get, seqs)):
            if tag and (tag.firing_key is not None or tag.hook):
                cell_keys[index] = tag.firing_key or tag.hook_key
                failures.pop(index, None)
    if failures:
        for index, error in failures.items():
            _refuse(world, node, None, seqs[index], error)
        good = [index not in failures for index in range(len(seqs))]
        seqs, cell_keys = list(compress(seqs, good)), list(compress(cell_keys, good))

    concurrent = node.settings.tasklet.concurrency > 1
    targets = lanes.deal(world, node, len(seqs)) if concurrent else cells.load(world, node, cell_keys)
    touched = dict.fromkeys(targets)
    if node.settings.dynamic and (excess := population.admit(node, touched)):
        # The cap must not keep a saga from being undone.
        hooks = {seq for seq, tag in segment.tags.items() if tag.hook}
        error = population.over_limit(node)
        good = [cell not in excess or seq in hooks for seq, cell in zip(seqs, targets, strict=True)]
        for seq, cell, is_good in zip(seqs, targets, good, strict=True):
            if not is_good:
                node.counters.over_limit += 1
                _refuse(world, node, cell, seq, error)
        seqs, targets = list(compress(seqs, good)), list(compress(targets, good))
        touched = dict.fromkeys(targets)
    if seqs:
        _enqueue(world, node, seqs, targets, touched)
    if len(node.inbox.bodies) > world.tuning.credit_inputs and any(map(_session, segment.tags.values())):
        _hurry_calls(node, seqs, targets, segment.tags)
    if not node.routes_to:
        _place_senders(node, node.inbox.routed_seq)


def _load(node: Node, segment: records.Segment) -> tuple[list[int], records.Segment]:
    """Bring the next segment into memory. Returns those of its inputs that are not done, with their seqs."""
    box, bodies = node.inbox, segment.bodies
    seqs = list(range(box.routed_seq, box.routed_seq + len(bodies)))
    box.routed_seq += len(bodies)
    size, largest = sum(map(len, bodies)), max(map(len, bodies))
    box.segments.append((box.routed_seq, size, largest))
    box.segment_bytes += size
    box.largest = max(box.largest, largest)
    if segment.stamps:
        box.stamps.add(seqs[0], segment.stamps)
        box.routed_watermark_ms = box.stamps.watermarks[seqs[-1]]
    if box.skip:
        live = [seq not in box.skip for seq in seqs]
        tags = {seq: tag for seq, tag in segment.tags.items() if seq not in box.skip}
        box.skip.difference_update(seqs)
        segment = records.Segment(list(compress(bodies, live)), tags, list(compress(segment.keys, live)))
        seqs, size = list(compress(seqs, live)), sum(map(len, segment.bodies))
    box.bodies.update(zip(seqs, segment.bodies, strict=True))
    box.tags.update(segment.tags)
    box.bytes += size
    return seqs, segment


def _refuse(world: World, node: Node, cell: Cell | None, seq: int, error: TasukiError) -> None:
    dead_letters.bury(world, node, cell, retirement.retire(world, node, [seq]), 0, error, 0)


def _enqueue(world: World, node: Node, seqs: list[int], targets: list[Cell], touched: dict[Cell, None]) -> None:
    # These loops run for every input and every Cell, so the common case of `cells.wake` is spelt out.
    for seq, cell in zip(seqs, targets, strict=True):
        cell.queue.append(seq)
    capacity, owners = node.settings.tasklet.mailbox_capacity, node.owners
    for cell in touched:
        if cell.listed is None and not cell.lease:
            seat = owners[cell.slot]
            if cell.pauses or cell.strikes or (cell.holder is not seat and (cell.stored or cell.refusals)):
                cells.wake(world, node, cell)
            else:
                cell.listed = seat.ready
                seat.ready.append(cell)
        if (cell.spill or len(cell.queue) > capacity) and not cell.parked:
            _pause_senders(node, cell, seqs[0], cell.depth - capacity)


def _hurry_calls(node: Node, seqs: list[int], targets: list[Cell], tags: dict[int, records.Tag]) -> None:
    """Someone waits for a call, so a few may go ahead of a long line. The Cell's place further back lapses."""
    for seq, cell in zip(seqs, targets, strict=True):
        seat = node.owners[cell.slot]
        if seq in tags and tags[seq].session and cell.listed is seat.ready and len(seat.hurried) < HURRIED_CELLS:
            seat.hurried.append(cell)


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
            cell.waiters, node.full[cell] = cell.waiters or deque(), None
            cell.waiters.append((needed, sender.pause([seq - first for seq in queue[low:high]])))
        start = high


def _place_senders(node: Node, through_seq: int) -> None:
    senders = node.inbox.senders
    while senders and senders[0][1] <= through_seq:
        senders.popleft()[2].placed()
