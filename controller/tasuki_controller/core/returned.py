"""Keeps the orders that have come back, until an operator sends them again or drops them."""

from collections.abc import Iterator
from functools import partial

from tasuki_controller.core import keys, pages
from tasuki_controller.core.letter_records import Order, Refusal, Returned, ReturnedCount
from tasuki_controller.core.model import Peer, World
from tasuki_controller.core.records import Blob
from tasuki_controller.core.tasks import forwarding, ledger, orders
from tasuki_proto import limits
from tasuki_proto.v1 import admin_pb2 as pb
from tasuki_proto.v1 import task_pb2
from tasuki_proto.wire import to_wire

MOST_IDS = 1000


def keep(world: World, refusal: Refusal) -> None:
    id, order = f"{world.token():014x}-{world.meta.shard}".encode(), refusal.order
    world.store.put(keys.RETURNED + id, Returned(order.sender, refusal.code, refusal.message, world.now_ms))
    world.store.put(keys.RETURNED_ACT + id, Blob(order.act))
    if _add_to_count(world, 1) == 1:
        world.notices.append(f"a letter from {order.sender!r} to another shard has come back: {refusal.code}.")


def count(world: World) -> int:
    return (world.store.get(ReturnedCount, keys.RETURNED_COUNT) or ReturnedCount()).count


def _add_to_count(world: World, change: int) -> int:
    world.store.put(keys.RETURNED_COUNT, ReturnedCount(total := count(world) + change))
    return total


def scan(world: World, after: str = "") -> Iterator[tuple[str, Returned]]:
    for key, record in world.store.scan(Returned, keys.RETURNED, keys.RETURNED + after.encode() + b"\0"):
        yield key[1:].decode(), record


def list_page(world: World, peer: Peer, request: pb.ListReturnedLettersRequest) -> None:
    letters = (_describe(world, id, record) for id, record in scan(world, request.after))
    page, more = pages.take(world, letters, pb.ReturnedLetter.ByteSize, request.limit)
    world.reply(peer, pb.ListReturnedLettersResponse(letters=page, next=page[-1].id if more else ""))


def _describe(world: World, id: str, record: Returned) -> pb.ReturnedLetter:
    act = task_pb2.Act.FromString(world.store.need(Blob, keys.RETURNED_ACT + id.encode()).data)
    is_send = act.kind == task_pb2.ACT_KIND_SEND
    return pb.ReturnedLetter(
        id=id,
        sender=record.sender,
        action=task_pb2.ActKind.Name(act.kind).removeprefix("ACT_KIND_").lower(),
        target=act.name if is_send else act.id,
        name="" if is_send else act.name,
        value=act.value,
        error=to_wire(record),
        returned_at_ms=record.at_ms,
    )


def resolve(world: World, peer: Peer, request: pb.ResolveReturnedLettersRequest) -> None:
    limits.check_count("ids of returned letters", len(request.ids), MOST_IDS)
    _resolve_page(world, peer, iter(request.ids), request.retry, 0)


def _resolve_page(world: World, peer: Peer, ids: Iterator[str], retry: bool, resolved: int) -> None:
    size = 0
    for id in map(str.encode, ids):
        if (record := world.store.get(Returned, keys.RETURNED + id)) is None:
            continue
        act = world.store.need(Blob, keys.RETURNED_ACT + id).data if retry else b""
        world.store.delete(keys.RETURNED + id)
        world.store.delete(keys.RETURNED_ACT + id)
        _add_to_count(world, -1)
        resolved += 1
        if retry:
            _send_again(world, Order(act, record.sender))
        if (size := size + len(act)) >= world.tuning.page_bytes:
            world.at(world.now_ms, partial(_resolve_page, world, peer, ids, retry, resolved))
            return
    world.reply(peer, pb.ResolveReturnedLettersResponse(resolved=resolved))


def _send_again(world: World, order: Order) -> None:
    """Its task may be on this shard by now."""
    act = task_pb2.Act.FromString(order.act)
    ledger.find(world, [act.id])
    if not forwarding.forward(world, act, order.sender) and (refusal := orders.carry_out(world, act, order)):
        keep(world, refusal)
