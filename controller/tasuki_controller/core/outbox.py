"""Keeps the letters for each other shard, numbered and in order, until that shard has confirmed them.

A letter is stored in the batch of its cause, and none stays in memory. `delivery` is the receiving end.
"""

from functools import partial

from tasuki_controller.core import keys, pages, records, waits
from tasuki_controller.core.letter_records import Correspondence, Envelope, KindDeclared, Letter, Piece
from tasuki_controller.core.model import Kind, Peer, World
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2
from tasuki_proto.v1 import peer_pb2 as pb


def post(world: World, to: int, letter: Letter) -> None:
    data, most = records.encode(letter), 16 * world.tuning.page_bytes
    if len(data) <= most:
        _store(world, to, data)
        return
    for start in range(0, len(data), most):
        _store(world, to, records.encode(Piece(data[start : start + most], start + most >= len(data))))


def _store(world: World, to: int, data: bytes) -> None:
    counters = touch(world, to)
    world.store.put(keys.numbered(keys.LETTER, to, counters.next), Envelope(world.now_ms, counters.sent_bytes, data))
    counters.next += 1
    counters.sent_bytes += len(data)


def declare(world: World, to: int, kind: Kind) -> None:
    if (to, kind.name) not in world.declared:
        world.declared.add((to, kind.name))
        post(world, to, KindDeclared(kind.spec.SerializeToString(deterministic=True)))


def touch(world: World, shard: int) -> Correspondence:
    """To be changed."""
    world.touched_shards[shard] = None
    return world.correspondence[shard]


def counters_for(world: World, shard: int) -> Correspondence:
    if shard not in world.correspondence:
        message = f"shard {world.meta.shard} of {world.meta.shards} exchanges no letters with a shard {shard}."
        raise TasukiError("shard.wrong", f"{message} Check that all controllers are of one cluster.")
    return world.correspondence[shard]


def out_of_step(sender: int, to: int, detail: str) -> TasukiError:
    message = f"shards {sender} and {to} disagree about the letters from the first to the second: {detail}."
    return TasukiError("shard.out_of_step", f"{message} One has lost commits. Restore all shards to the same moment.")


def collect(world: World, peer: Peer, request: pb.CollectRequest) -> None:
    to, confirmed = request.to, request.confirmed
    counters = counters_for(world, to)
    if confirmed >= counters.next:
        raise out_of_step(world.meta.shard, to, f"{confirmed:,} were received, and {counters.next - 1:,} sent")
    for number in range(counters.first, confirmed + 1):
        world.store.delete(keys.numbered(keys.LETTER, to, number))
    touch(world, to).first = max(counters.first, confirmed + 1)
    waits.add_peer(world, keys.owned(keys.LETTER, to), peer, partial(world.reply, peer))
    waits.wake(world, keys.owned(keys.CORRESPONDENCE, to), None)


def await_starts(world: World, peer: Peer, request: pb.AwaitStartsRequest) -> None:
    _await_confirmed(world, peer, dict(world.last_starts))


def _await_confirmed(world: World, peer: Peer, numbers: dict[int, int], _: None = None) -> None:
    to = next((to for to, number in numbers.items() if number >= world.correspondence[to].first), None)
    if to is None:
        world.reply(peer, pb.AwaitStartsResponse())
    else:
        waits.add_peer(
            world, keys.owned(keys.CORRESPONDENCE, to), peer, partial(_await_confirmed, world, peer, numbers)
        )


def flush(world: World) -> None:
    """Last in the turn, so that a courier takes all that the turn has posted."""
    for shard in world.touched_shards:
        counters, table = world.correspondence[shard], keys.owned(keys.LETTER, shard)
        world.store.put(keys.owned(keys.CORRESPONDENCE, shard), counters)
        if counters.first < counters.next and table in world.waits:
            letters = (_envelope(world, shard, number).letter for number in range(counters.first, counters.next))
            page, _ = pages.take(world, letters, len)
            delivery = pb.DeliverRequest(sender=world.meta.shard, to=shard, first=counters.first, letters=page)
            waits.wake(world, table, pb.CollectResponse(delivery=delivery))
    world.touched_shards.clear()


def _envelope(world: World, to: int, number: int) -> Envelope:
    return world.store.need(Envelope, keys.numbered(keys.LETTER, to, number))


def statuses(world: World) -> list[admin_pb2.OutboxStatus]:
    return [
        admin_pb2.OutboxStatus(
            sender=world.meta.shard,
            to=to,
            letters=counters.next - counters.first,
            oldest_at_ms=(oldest := _envelope(world, to, counters.first)).at_ms,
            bytes=counters.sent_bytes - oldest.offset,
        )
        for to, counters in world.correspondence.items()
        if counters.first < counters.next
    ]


def recover(world: World) -> None:
    for shard in range(world.meta.shards):
        if shard != world.meta.shard:
            stored = world.store.get(Correspondence, keys.owned(keys.CORRESPONDENCE, shard))
            world.correspondence[shard] = stored or Correspondence()
            world.last_starts[shard] = world.correspondence[shard].next - 1
