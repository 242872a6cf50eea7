"""Inputs that failed for good: kept, listed, and redriven or dropped."""

from collections.abc import Iterable, Iterator

from tasuki_controller.core import calls, inbox, keys, pages, records, watermarks
from tasuki_controller.core.model import Cell, Node, Peer, Relay, World
from tasuki_controller.core.run_records import Failure
from tasuki_controller.core.runs import notes
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.wire import to_wire

Found = tuple[bytes, records.DeadLetter]


def bury(
    world: World,
    node: Node,
    cell: Cell | None,
    settled: records.Chunk,
    index: int,
    error: TasukiError,
    attempts: int,
    *,
    in_doubt: bool = False,
) -> None:
    """Keep one of the inputs that have just been retired, and fail the call that waits for it.

    One that is part of a saga run fails that run instead.
    """
    relay, seq = node.relay, settled.seqs[index]
    tag = settled.tags.pop(seq, None)
    letter = records.DeadLetter(
        node=node.name,
        key=cell.key if cell and node.settings.keyed else None,
        body=settled.bodies[index],
        origin=tag.origin if tag and tag.origin else world.idempotency_key(f"{node.id}-{seq}"),
        code=error.code,
        message=error.message[: limits.ERROR_CHARACTERS],
        attempts=attempts,
        failed_at_ms=world.now_ms,
        routed=node.router is not None and node.settings.tasklet.cells_for,
        event_ms=node.inbox.stamps.times[seq],
        is_firing=tag is not None and tag.firing_key is not None,
        traceparent=tag.traceparent if tag else "",
    )
    if tag and tag.run:
        failure = Failure(letter.code, letter.message, node.name, letter.key)
        notes.failed(world, node, tag, failure, letter.origin if in_doubt and not node.routes_to else "")
        return
    relay.counters.last_dead_letter += 1
    world.store.put(keys.numbered(keys.DEAD_LETTER, relay.id, relay.counters.last_dead_letter), letter)
    _count(world, relay, node.name, 1)
    world.meters.count("dead_letters", node.labels)
    if tag and tag.session:
        where = f"the input is dead letter {relay.counters.last_dead_letter} at node {node.name!r}"
        calls.step(world, relay, tag, 0, records.Answer([], error.code, f"{where}: {letter.message}"))


def _count(world: World, relay: Relay, node_name: str, change: int) -> None:
    counts = relay.counters.dead_letters
    counts[node_name] = counts.get(node_name, 0) + change
    world.store.put(keys.owned(keys.RELAY_COUNTERS, relay.id), relay.counters)


def list_page(world: World, peer: Peer, request: pb.ListDeadLettersRequest) -> None:
    relay = world.relay(request.relay)
    last = keys.numbered(keys.DEAD_LETTER, relay.id, request.after) if request.after else b""
    found = world.store.scan_past(records.DeadLetter, keys.owned(keys.DEAD_LETTER, relay.id), last, request.descending)
    page, more = _page(world, found, request.limit)
    response = pb.ListDeadLettersResponse(more=more)
    for key, letter in page:
        response.dead_letters.add(
            id=keys.last_number(key),
            node=letter.node,
            key=letter.key,
            input=letter.body,
            error=to_wire(letter),
            attempts=letter.attempts,
            failed_at_ms=letter.failed_at_ms,
        )
    world.reply(peer, response)


def resolve(world: World, peer: Peer, request: pb.ResolveDeadLettersRequest) -> None:
    relay = world.relay(request.relay)
    through = request.through or relay.counters.last_dead_letter
    if request.all:
        found = _scan(world, relay, request.after, through)
    else:
        wanted = (keys.numbered(keys.DEAD_LETTER, relay.id, id) for id in sorted(set(request.ids)))
        found = ((key, letter) for key in wanted if (letter := world.store.get(records.DeadLetter, key)))
    page, more = _page(world, found)
    for key, letter in page:
        if letter.is_firing and not (request.drop or relay.nodes[letter.node].settings.tasklet.on_timer):
            message = f"dead letter {keys.last_number(key)} is a timer's, and node {letter.node!r} has no on_timer now."
            raise TasukiError("request.invalid", f"{message} Drop it, or redrive the others by id.")
    for key, letter in page:
        world.store.delete(key)
        _count(world, relay, letter.node, -1)
        if not request.drop:
            _redrive(world, relay.nodes[letter.node], letter)
    last = keys.last_number(page[-1][0]) if page else 0
    world.reply(peer, pb.ResolveDeadLettersResponse(count=len(page), more=more, last=last, through=through))


def _redrive(world: World, node: Node, letter: records.DeadLetter) -> None:
    """It comes as if it had been accepted just now. A copy, or a firing, goes straight to the Cell where it failed."""
    tag, cells_for = records.Tag(origin=letter.origin, traceparent=letter.traceparent), node.settings.tasklet.cells_for
    roots = list(watermarks.new_roots(world, node.relay, 1)) if node.relay.reordering else []
    if letter.is_firing or (cells_for and letter.routed):
        key, stamps = letter.key or "", records.Stamps(roots, [node.counters.watermark_ms], [], [letter.event_ms])
        tag.firing_key = key if letter.is_firing else None
        inbox.append(world, node, [letter.body], {0: tag}, None, [key] if cells_for else [], stamps)
    else:
        inbox.append(
            world, node.entry, [letter.body], {0: tag}, None, (), records.Stamps(roots, [], [], []) if roots else None
        )


def drop_all(world: World, relay: Relay, node_name: str) -> None:
    for key in [key for key, letter in _scan(world, relay, 0) if letter.node == node_name]:
        world.store.delete(key)
    _count(world, relay, node_name, -relay.counters.dead_letters.get(node_name, 0))


def _scan(world: World, relay: Relay, after: int, through: int = 2**64) -> Iterator[Found]:
    start = keys.numbered(keys.DEAD_LETTER, relay.id, after) + b"\0"
    for key, letter in world.store.scan(records.DeadLetter, keys.owned(keys.DEAD_LETTER, relay.id), start):
        if keys.last_number(key) > through:
            return
        yield key, letter


def _page(world: World, found: Iterable[Found], limit: int = 0) -> tuple[list[Found], bool]:
    return pages.take(world, found, _size, limit)


def _size(found: Found) -> int:
    _, letter = found
    return len(letter.body) + len(f"{letter.node}{letter.key}{letter.code}{letter.message}".encode())
