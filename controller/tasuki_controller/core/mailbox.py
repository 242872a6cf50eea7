"""One Cell's inputs, in order: those spilled to chunks of its own, then those still in the node's inbox.

A mailbox spills when it would otherwise hold the inbox up: by filling its memory, or by pinning its oldest segment.
"""

from bisect import bisect_right
from itertools import accumulate

from tasuki_controller.core import inbox, keys, records
from tasuki_controller.core.model import Cell, Node, World
from tasuki_controller.core.records import Chunk


def peek(world: World, node: Node, cell: Cell, most: int, most_bytes: int) -> Chunk:
    """The first inputs, as many as fit, and at least one."""
    if cell.spill:
        front = _read_spill(world, node, cell, cell.spill, most, most_bytes)
        del front.seqs[most:], front.bodies[most:]
    elif not cell.queue:
        return Chunk()
    else:
        seqs = cell.queue[:most]
        front = Chunk(seqs, list(map(node.inbox.bodies.__getitem__, seqs)), node.inbox.tags)
    if sum(map(len, front.bodies)) > most_bytes:
        count = _fitting(front.bodies, most_bytes)
        del front.seqs[count:], front.bodies[count:]
    return front


def tags_of(node: Node, inputs: Chunk) -> list[records.Tag]:
    """For a node whose inputs all have one."""
    resident, spilled = node.inbox.tags, inputs.tags
    if spilled:
        return [spilled[seq] if seq in spilled else resident[seq] for seq in inputs.seqs]
    return list(map(resident.__getitem__, inputs.seqs))


def _fitting(bodies: list[bytes], most_bytes: int) -> int:
    return max(1, bisect_right(list(accumulate(map(len, bodies))), most_bytes))


def _read_chunk(world: World, node: Node, key: bytes) -> Chunk:
    chunk = world.store.need(Chunk, key)
    if chunk.stamps:
        node.inbox.stamps.lend(chunk.seqs, chunk.stamps)
    return chunk


def _read_spill(world: World, node: Node, cell: Cell, spill: records.Spill, most: int, most_bytes: int) -> Chunk:
    front, skip = Chunk(), spill.skip
    for number in range(spill.first_chunk, spill.next_chunk):
        chunk = _read_chunk(world, node, keys.of_cell(keys.SPILL_CHUNK, node.id, cell.key, number))
        front.seqs += chunk.seqs[skip:]
        front.bodies += chunk.bodies[skip:]
        front.tags |= chunk.tags
        most_bytes -= sum(map(len, chunk.bodies[skip:]))
        skip = 0
        if len(front.seqs) >= most or most_bytes <= 0:
            break
    return front


def take(world: World, node: Node, cell: Cell, count: int) -> list[int]:
    """Take the first inputs out of the mailbox. All are then in the inbox's memory, for `inbox.remove`."""
    seqs: list[int] = []
    while (spill := cell.spill) and len(seqs) < count:
        key = keys.of_cell(keys.SPILL_CHUNK, node.id, cell.key, spill.first_chunk)
        chunk = _read_chunk(world, node, key)
        part = slice(spill.skip, spill.skip + count - len(seqs))
        taken = chunk.seqs[part]
        node.inbox.bodies.update(zip(taken, chunk.bodies[part], strict=True))
        node.inbox.bytes += sum(map(len, chunk.bodies[part]))
        if chunk.tags:
            node.inbox.tags.update((seq, chunk.tags[seq]) for seq in taken if seq in chunk.tags)
        seqs += taken
        spill.skip += len(taken)
        spill.count -= len(taken)
        if spill.skip == len(chunk.seqs):
            world.store.delete(key)
            spill.first_chunk, spill.skip = spill.first_chunk + 1, 0
        if spill.count:
            world.store.put(keys.named(keys.SPILL, node.id, cell.key), spill)
        else:
            world.store.delete(keys.named(keys.SPILL, node.id, cell.key))
            cell.spill = None
    rest = count - len(seqs)
    seqs += cell.queue[:rest]
    del cell.queue[:rest]
    return seqs


def spill_out(world: World, node: Node, cell: Cell, most: int | None = None) -> None:
    """Move the Cell's first inputs, by default all, out of the inbox; those that are running too."""
    spill = cell.spill = cell.spill or records.Spill()
    bodies, queue, start = node.inbox.bodies, cell.queue[:most], 0
    while start < len(queue):
        seqs = queue[start : start + world.tuning.chunk_inputs]
        count = _fitting(list(map(bodies.__getitem__, seqs)), world.tuning.work_bytes)
        key = keys.of_cell(keys.SPILL_CHUNK, node.id, cell.key, spill.next_chunk)
        chunk = inbox.remove(node, seqs[:count])
        chunk.stamps = node.inbox.stamps.of(chunk.seqs)
        world.store.put(key, chunk)
        spill.next_chunk += 1
        start += count
    spill.count += len(queue)
    del cell.queue[:most]
    world.store.put(keys.named(keys.SPILL, node.id, cell.key), spill)


def make_room(world: World, node: Node) -> None:
    """Spill the longest mailboxes until the node's window is half empty."""
    for cell in sorted((cell for cell in node.cells.values() if cell.queue), key=lambda cell: -len(cell.queue)):
        if (
            len(node.inbox.bodies) <= world.tuning.window_inputs // 2
            and node.inbox.bytes <= world.tuning.window_bytes // 2
        ):
            return
        spill_out(world, node, cell)


def unpin(world: World, node: Node) -> None:
    """Spill the mailboxes that keep old segments alive, so that disk use and recovery follow live work."""
    box, tuning = node.inbox, world.tuning
    if (
        box.routed_seq - box.low_seq > 3 * tuning.window_inputs
        or box.segment_bytes - box.bytes > 3 * tuning.window_bytes
        or len(box.segments) > tuning.window_inputs
    ):
        halfway = (box.low_seq + box.routed_seq + 1) // 2
        for cell in node.cells.values():
            if cell.queue and cell.queue[0] < halfway:
                spill_out(world, node, cell)
