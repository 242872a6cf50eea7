"""Deletes all that a node has, and lets go of everything that waits on it."""

from collections.abc import Iterator

from tasuki_controller.core import calls, cells, drains, inbox, keys, leases, mailbox, records
from tasuki_controller.core.model import Node, World
from tasuki_controller.core.run_records import Failure
from tasuki_controller.core.runs import notes


def wipe(world: World, node: Node) -> None:
    """The node's ids must not be used again."""
    for stage in filter(None, [node.router, node]):
        _fail_calls(world, stage)
        _release(world, stage)
        for table in keys.NODE_TABLES:
            world.store.wipe(keys.owned(table, stage.id))


def _fail_calls(world: World, node: Node) -> None:
    answer = records.Answer([], "input.dropped", f"an operator dropped the data of node {node.name!r}. Send it again.")
    begun = dict(_begun(world, node)) if node.relay.wirings and not node.routes_to else {}
    for seq, tag in list(_waiting_tags(world, node)) if node.counters.backlog or node.counters.held else ():
        if tag.run:
            failure = Failure(answer.code, answer.message, node.name, begun.get(seq))
            notes.failed(world, node, tag, failure, f"{node.id}-{seq}" if seq in begun else "")
        elif tag.session:
            calls.step(world, node.relay, tag, 0, answer)


def _begun(world: World, node: Node) -> Iterator[tuple[int, str | None]]:
    """The inputs that are running or being retried, and so are in doubt, with their Cells' keys."""
    for cell in node.cells.values():
        if cell.depth and (count := cell.flying if cell.lease else int(cell.setback is not None)):
            for seq in mailbox.peek(world, node, cell, count, records.NEVER).seqs:
                yield seq, cell.key if node.settings.keyed else None


def _waiting_tags(world: World, node: Node) -> Iterator[tuple[int, records.Tag]]:
    box, store = node.inbox, world.store
    inbox.seal(world, node)
    yield from box.tags.items()
    unrouted = keys.numbered(keys.INBOX_SEGMENT, node.id, box.routed_seq)
    for _, segment in store.scan(records.Segment, keys.owned(keys.INBOX_SEGMENT, node.id), unrouted):
        yield from ((seq, tag) for seq, tag in segment.tags.items() if seq not in box.skip)
    for _, held in store.scan(records.Held, keys.owned(keys.HELD, node.id)):
        yield from ((-1, tag) for *_, tag, _ in held.inputs if tag)
    for cell in node.cells.values():
        if spill := cell.spill:
            for number in range(spill.first_chunk, spill.next_chunk):
                chunk = store.need(records.Chunk, keys.of_cell(keys.SPILL_CHUNK, node.id, cell.key, number))
                live = chunk.seqs[spill.skip if number == spill.first_chunk else 0 :]
                yield from ((seq, chunk.tags[seq]) for seq in live if seq in chunk.tags)


def _release(world: World, node: Node) -> None:
    for seat in node.seats:
        del seat.host.seats[node]
    node.seats, node.owners, node.gone = [], [], True
    for cell in node.cells.values():
        if cell.lease:
            leases.revoke(world, cell, cell.lease)
    cells.release_senders(node)
    node.counters = records.NodeCounters()
    drains.step(world, node)
