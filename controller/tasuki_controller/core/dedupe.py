"""Recognises inputs that were sent before: by their id, or by their position in a source."""

from hashlib import blake2b

import msgspec

from tasuki_controller.core import expiry, keys, pages, records, sessions
from tasuki_controller.core.model import Peer, Relay, Session, World
from tasuki_controller.core.records import InputId
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

_parse = msgspec.json.Decoder().decode
_canonical = msgspec.json.Encoder(order="sorted").encode


def filter_new(
    world: World,
    relay: Relay,
    session: Session,
    submit: pb.Submit,
    bodies: list[bytes],
    ids: list[str],
    tickets: list[int],
) -> list[bool]:
    """Whether each input is new. Repeated calls are answered or joined here, and conflicts are refused."""
    output = submit.output if submit.verb == pb.VERB_CALL else None
    id_keys = [keys.named(keys.INPUT_ID, relay.id, id) for id in ids]
    known = dict(zip(ids, world.store.get_many(InputId, id_keys), strict=True))
    new = []
    for body, id, key, ticket in zip(bodies, ids, id_keys, tickets, strict=True):
        first = known[id]
        new.append(first is None)
        if first is not None:
            _meet(world, relay, session, ticket, id, first, InputId(digest(body), output))
        elif id:
            first = InputId(digest(body)) if output is None else InputId(digest(body), output, session.id, ticket)
            known[id] = first
            world.store.put(key, first)
            expiry.delete_later(world, world.tuning.dedupe_ms).append(key)
    return new


def rejoin(world: World, relay: Relay, session: Session, submit: pb.Submit, tickets: list[int]) -> None:
    """Calls that joined another are not stored, so a resend joins them again."""
    for body, id, ticket in zip(submit.bodies, submit.ids, tickets, strict=True):
        if first := world.store.get(InputId, keys.named(keys.INPUT_ID, relay.id, id)):
            _meet(world, relay, session, ticket, id, first, InputId(digest(body), submit.output))


def _meet(world: World, relay: Relay, session: Session, ticket: int, id: str, first: InputId, repeat: InputId) -> None:
    if (first.digest, first.output) != (repeat.digest, repeat.output):
        difference = "payload" if first.digest != repeat.digest else "verb or output"
        message = f"id {id!r} was already used on relay {relay.name!r} with another {difference}. Use a new id."
        sessions.refuse(world, session, ticket, "input.id_conflict", message)
    elif first.answer is not None:
        sessions.answer(world, session.id, ticket, first.answer)
    elif first.output is not None:
        relay.joiners.setdefault((first.session, first.ticket), {})[session.id, ticket] = None
        session.joined.add(ticket)


def canonical(body: bytes) -> bytes:
    """Equal for equal JSON, whatever its spacing and the order of its fields."""
    try:
        return _canonical(_parse(body))
    except (ValueError, RecursionError):
        return b"\0" + body


def digest(body: bytes) -> bytes:
    return blake2b(canonical(body), digest_size=16).digest()


def advance_source(world: World, relay: Relay, source: pb.Source, count: int) -> int:
    """Move the source on to the end of `count` inputs; return how many of them it had passed already."""
    if (size := max(len(source.name.encode()), len(source.mark))) > limits.KEY_BYTES:
        raise limits.exceeded("a source's name or mark", size, limits.KEY_BYTES)
    key = keys.named(keys.SOURCE, relay.id, source.name)
    known = world.store.get(records.Source, key)
    passed = known.position - (source.position - count) if known else 0
    if passed < 0:
        raise TasukiError("source.gap", f"{-passed:,} inputs before these were not accepted. Send the source again.")
    if passed < count:
        world.store.put(key, records.Source(source.position, source.mark))
    return passed


def list_sources(world: World, peer: Peer, request: pb.ListSourcesRequest) -> None:
    relay = world.relay(request.relay)
    last = keys.named(keys.SOURCE, relay.id, request.after) if request.HasField("after") else b""
    found = world.store.scan_past(records.Source, keys.named(keys.SOURCE, relay.id, request.prefix), last, False)
    sources = (pb.Source(name=keys.name_in(key), position=each.position, mark=each.mark) for key, each in found)
    page, more = pages.take(world, sources, pb.Source.ByteSize)
    world.reply(peer, pb.ListSourcesResponse(sources=page, more=more))
