"""A node's durable log of accepted inputs.

Inputs are written once, a turn's worth to a record, and not by Cell: that is what keeps the cost per batch.
They settle out of order, so each turn also stores which have left. Both kinds of record are deleted oldest first.
"""

from collections.abc import Sequence

from tasuki_controller.core import keys, latency, pages, records
from tasuki_controller.core.model import Inbox, Node, Sender, World
from tasuki_controller.core.records import Chunk, Stamps, Tag
from tasuki_controller.core.stamps import joined


def append(
    world: World,
    node: Node,
    bodies: list[bytes],
    tags: dict[int, Tag],
    sender: Sender | None,
    routed: Sequence[str] = (),
    stamps: Stamps | None = None,
) -> None:
    """Accept inputs. `tags` are by index in `bodies`. A node behind a router needs their `routed` keys."""
    counters, incoming = node.counters, node.inbox.incoming
    first = counters.next_seq
    counters.next_seq += len(bodies)
    counters.backlog += len(bodies)
    counters.backlog_bytes += (size := sum(map(len, bodies)))
    node.inbox.incoming_bytes += size
    if stamps:
        incoming.stamps = joined(incoming.stamps, len(incoming.bodies), stamps)
    incoming.bodies += bodies
    incoming.keys += routed
    if tags:
        incoming.tags.update(zip(map(first.__add__, tags), tags.values(), strict=True))
    if sender:
        node.inbox.senders.append((first, counters.next_seq, sender))
    world.stirred[node] = None


def seal(world: World, node: Node) -> tuple[int, records.Segment]:
    """Store what this turn has accepted. Returns its first seq, and its first segment."""
    box, segment = node.inbox, node.inbox.incoming
    first = node.counters.next_seq - len(segment.bodies)
    if segment.bodies:
        if not node.routes_to:
            latency.accepted(world, node, first, len(segment.bodies))
        if box.incoming_bytes > world.tuning.window_bytes:
            # A segment is routed whole, so a large one would overfill the window.
            head, *rest = pages.spans(world, map(len, segment.bodies))
            for span in rest:
                key = keys.numbered(keys.INBOX_SEGMENT, node.id, first + span.start)
                world.store.put(key, _slice(segment, first, span))
            segment = _slice(segment, first, head)
        world.store.put(keys.numbered(keys.INBOX_SEGMENT, node.id, first), segment)
        box.incoming, box.incoming_bytes = records.Segment(), 0
    return first, segment


def _slice(segment: records.Segment, first_seq: int, span: slice) -> records.Segment:
    seqs = range(first_seq + span.start, first_seq + span.stop)
    tags = {seq: segment.tags[seq] for seq in seqs if seq in segment.tags}
    stamps = segment.stamps and Stamps(*(column[span] for column in segment.stamps))
    return records.Segment(segment.bodies[span], tags, segment.keys[span], stamps)


def remove(node: Node, seqs: list[int]) -> Chunk:
    """Take routed inputs out of the inbox for good."""
    inbox = node.inbox
    bodies = list(map(inbox.bodies.pop, seqs))
    inbox.bytes -= sum(map(len, bodies))
    inbox.done += seqs
    if not inbox.tags:
        return Chunk(seqs, bodies)
    tags = inbox.tags
    return Chunk(seqs, bodies, {seq: tags.pop(seq) for seq in seqs if seq in tags})


def trim(world: World, node: Node) -> None:
    """Delete the records that no input needs any longer, and store the node's counters."""
    inbox, counters, store = node.inbox, node.counters, world.store
    inbox.low_seq = next(filter(inbox.bodies.__contains__, range(inbox.low_seq, inbox.routed_seq)), inbox.routed_seq)
    if inbox.stamps.is_used:
        inbox.stamps.trim(inbox.low_seq)
    held_largest = False
    while inbox.segments and inbox.segments[0][0] <= inbox.low_seq:
        store.delete(keys.numbered(keys.INBOX_SEGMENT, node.id, counters.first_seq))
        counters.first_seq, size, largest = inbox.segments.popleft()
        inbox.segment_bytes -= size
        held_largest |= largest == inbox.largest
    if held_largest and (not inbox.segments or inbox.largest > world.tuning.work_bytes // world.tuning.work_inputs):
        inbox.largest = max((largest for _, _, largest in inbox.segments), default=0)

    while inbox.done_highs and inbox.done_highs[0] < counters.first_seq:
        store.delete(keys.numbered(keys.INBOX_DONE, node.id, counters.first_done))
        counters.first_done += 1
        inbox.done_highs.popleft()
    if inbox.done:
        if (high := max(inbox.done)) >= counters.first_seq:
            store.put(keys.numbered(keys.INBOX_DONE, node.id, counters.next_done), records.Done(inbox.done))
            counters.next_done += 1
            inbox.done_highs.append(high)
        inbox.done = []
    store.put(keys.owned(keys.NODE_COUNTERS, node.id), counters)


def recover(world: World, node_id: int, counters: records.NodeCounters) -> Inbox:
    """Routing starts again at the oldest segment, and passes over what was done."""
    inbox = Inbox(routed_seq=counters.first_seq, low_seq=counters.first_seq)
    for number in range(counters.first_done, counters.next_done):
        seqs = world.store.need(records.Done, keys.numbered(keys.INBOX_DONE, node_id, number)).seqs
        inbox.skip.update(filter(counters.first_seq.__le__, seqs))
        inbox.done_highs.append(max(seqs))
    return inbox
