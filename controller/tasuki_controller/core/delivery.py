"""Applies the letters from another shard, each once and in order. None can fail, so none holds up the next."""

import msgspec

from tasuki_controller.core import graphs, keys, letter_records, outbox, records, returned, templates
from tasuki_controller.core.letter_records import (
    CallAbandoned,
    CallAnswer,
    Claim,
    Grant,
    KindDeclared,
    Letter,
    Order,
    Piece,
    Refusal,
    RelayDeclared,
    RelayDeleted,
)
from tasuki_controller.core.model import Peer, World, violation
from tasuki_controller.core.tasks import allotting, bridges, forwarding, kinds, orders, permits
from tasuki_proto.v1 import peer_pb2 as pb
from tasuki_proto.v1 import task_pb2, topology_pb2


def deliver(world: World, peer: Peer, request: pb.DeliverRequest) -> None:
    origin = request.sender
    world.check_home("delivery from shard", str(origin), request.to)
    received = outbox.counters_for(world, origin).received
    if request.first > received + 1:
        raise outbox.out_of_step(origin, request.to, f"{request.first - 1:,} were confirmed, and {received:,} received")
    letters = list(map(_decode, request.letters[received + 1 - request.first :]))
    for letter in letters:
        _apply(world, origin, letter)
        outbox.touch(world, origin).received += 1
    world.reply(peer, pb.DeliverResponse(received=received + len(letters)))


def _decode(data: bytes) -> Letter:
    try:
        return letter_records.decode(data)
    except msgspec.DecodeError as error:
        raise violation(f"a letter cannot be read ({error}), perhaps as it is from a newer release") from None


def _add_piece(world: World, origin: int, piece: Piece) -> None:
    """Each is confirmed as any letter is, so it is stored until the last has come."""
    if not piece.last:
        key = keys.numbered(keys.LETTER_PIECE, origin, world.correspondence[origin].received + 1)
        world.store.put(key, records.Blob(piece.data))
        return
    earlier = dict(world.store.scan(records.Blob, keys.owned(keys.LETTER_PIECE, origin)))
    letter = _decode(b"".join([*(blob.data for blob in earlier.values()), piece.data]))
    while earlier:
        world.store.delete(earlier.popitem()[0])
    _apply(world, origin, letter)


def _apply(world: World, origin: int, letter: Letter) -> None:
    match letter:
        case Order():
            orders.receive(world, origin, letter)
        case Refusal():
            if not forwarding.look_further(world, letter):
                returned.keep(world, letter)
        case CallAnswer():
            bridges.answer_call(world, letter.id, letter.answer)
        case CallAbandoned():
            orders.abandon_call(world, origin, letter)
        case KindDeclared():
            kinds.learn(world, task_pb2.Kind.FromString(letter.spec))
        case RelayDeclared():
            graph = topology_pb2.Relay.FromString(letter.graph)
            if graph.name not in world.relays:
                graphs.deploy(world, graph)
        case RelayDeleted():
            templates.retire(world, letter.name)
        case Claim():
            allotting.receive(world, origin, letter)
        case Grant():
            permits.receive(world, letter)
        case Piece():
            _add_piece(world, origin, letter)
