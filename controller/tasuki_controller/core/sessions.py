"""A client's session, which makes a broken stream harmless.

The session stores the last ticket accepted, so a resend is recognised, and keeps each answer and refusal until the
client has confirmed it. An acknowledgement is not kept, nor an outcome that is stored anyway: the resend gets another.
"""

from itertools import chain

from tasuki_controller.core import keys, pages, records, waits
from tasuki_controller.core.model import Peer, Session, World, violation
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.v1 import common_pb2

SESSION_ID_BYTES = 16


def open_session(world: World, peer: Peer, session_id: bytes, received: int) -> Session:
    if len(session_id) != SESSION_ID_BYTES:
        raise violation(f"a session must be opened with {SESSION_ID_BYTES} bytes of id")
    if received >= 2**63:
        raise violation("a session cannot have received a serial past 2**63")
    session = _find(world, session_id)
    if session is None:
        # Serials go on from the client's, which is not zero if this id belonged to a session that expired.
        record = records.SessionRecord(world.now_ms, 0, received + 2, received + 2, welcome_serial=received + 1)
        session = world.sessions[session_id] = Session(session_id, record)
    elif session.peer is not None:
        del world.session_of[session.peer]
        world.reply(session.peer, TasukiError("session.replaced", "the session was opened on another stream."))
    session.peer = peer
    world.session_of[peer] = session
    save(world, session)
    # A client that missed the news of an expiry would resend inputs that the old session had accepted.
    resumed = received >= session.record.welcome_serial
    serial = 0 if resumed else session.record.welcome_serial
    world.effects.append((peer, pb.SessionResponse(welcome=world.shard(), resumed=resumed, serial=serial)))
    for serial in range(max(session.record.first_serial, received + 1), session.record.next_serial):
        kept = world.store.need(records.Reply, keys.of_session(keys.REPLY, session_id, serial))
        world.effects.append((peer, pb.SessionResponse.FromString(kept.response)))
    return session


def _find(world: World, session_id: bytes) -> Session | None:
    session = world.sessions.get(session_id)
    if session is None and (record := world.store.get(records.SessionRecord, keys.SESSION + session_id)):
        session = world.sessions[session_id] = Session(session_id, record)
    return session


def save(world: World, session: Session) -> None:
    session.changed = True
    world.touched_sessions[session] = None


def confirm(world: World, session: Session, received: int) -> None:
    """The client has every response up to this serial."""
    record = session.record
    while record.first_serial <= received and record.first_serial < record.next_serial:
        world.store.delete(keys.of_session(keys.REPLY, session.id, record.first_serial))
        record.first_serial += 1
        save(world, session)


def check_confirms(session: Session) -> None:
    kept = session.record.next_serial - session.record.first_serial
    limits.check_count("responses that this client has not said it `received`", kept, limits.SESSION_RESPONSES)


def disconnect(world: World, session: Session) -> None:
    if session.peer is not None:
        del world.session_of[session.peer]
        session.peer = None
        waits.drop_session(world, session)
        session.record.seen_ms = world.now_ms
        save(world, session)


def forget(world: World, session: Session) -> None:
    disconnect(world, session)
    confirm(world, session, session.record.next_serial)
    world.store.delete(keys.SESSION + session.id)
    world.sessions.pop(session.id, None)
    world.touched_sessions.pop(session, None)


def accept(world: World, session: Session, tickets: list[int]) -> None:
    if session.peer is not None:
        session.accepted += tickets
        world.touched_sessions[session] = None


def refuse(world: World, session: Session, ticket: int, code: str, message: str) -> None:
    session.refusals.append(pb.Refusal(ticket=ticket, error=common_pb2.Error(code=code, message=message)))
    world.touched_sessions[session] = None


def answer(world: World, session_id: bytes, ticket: int, answer: records.Answer, retention_ms: float = 0) -> None:
    """For `retention_ms`, a resend would be answered from what is stored already."""
    session = world.sessions.get(session_id) or _find(world, session_id)
    if session is None:
        return
    if answer.code:
        refuse(world, session, ticket, answer.code, answer.message)
    else:
        session.answered.append(ticket)
        session.answers.append(answer.values)
        if retention_ms < world.tuning.session_ms:
            session.keeps_answers = True
        world.touched_sessions[session] = None


def flush(world: World) -> None:
    """Store and send what this turn has for each session."""
    for session in world.touched_sessions:
        if session.refusals or session.accepted or session.answered:
            _respond(world, session)
        if session.changed:
            session.changed = False
            if session.peer is not None:
                session.record.seen_ms = world.now_ms
            world.store.put(keys.SESSION + session.id, session.record)
        if session.peer is None:
            del world.sessions[session.id]
    world.touched_sessions.clear()


def _respond(world: World, session: Session) -> None:
    refusals, accepted, answered, answers = session.refusals, session.accepted, session.answered, session.answers
    session.refusals, session.accepted, session.answered, session.answers = [], [], [], []
    if len(refusals) > 1:
        # Refusals must not come after any other word on their tickets.
        *earlier, last = pages.spans(world, [refusal.ByteSize() for refusal in refusals])
        for span in earlier:
            _send(world, session, pb.SessionResponse(refusals=refusals[span]))
        refusals = refusals[last]
    spans, values = [slice(None)], list(chain.from_iterable(answers))
    if sum(map(len, values)) + pages.ROW_BYTES * (len(values) + len(answers)) > world.tuning.page_bytes and answers:
        spans = pages.spans(world, [sum(map(len, each)) + pages.ROW_BYTES * len(each) for each in answers])
    for span in spans:
        response = pb.SessionResponse(
            refusals=refusals,
            accepted=accepted,
            answered=answered[span],
            value_counts=map(len, answers[span]),
            values=values if len(spans) == 1 else chain.from_iterable(answers[span]),
        )
        while session.kinds:
            kind, _ = session.kinds.popitem()
            response.task_room[kind.name] = min(kind.room, 2**32 - 1)
        _send(world, session, response)
        refusals, accepted = [], []
    session.keeps_answers = False


def _send(world: World, session: Session, response: pb.SessionResponse) -> None:
    if response.refusals or (session.keeps_answers and response.answered):
        response.serial = session.record.next_serial
        session.record.next_serial += 1
        session.changed = True
        key = keys.of_session(keys.REPLY, session.id, response.serial)
        world.store.put(key, records.Reply(response.SerializeToString()))
    if session.peer is not None:
        world.effects.append((session.peer, response))


def expire(world: World) -> None:
    """Forget the sessions of clients that went away without closing."""
    for key, record in list(world.store.scan(records.SessionRecord, keys.SESSION)):
        session_id = key[len(keys.SESSION) :]
        if session_id not in world.sessions and record.seen_ms + world.tuning.session_ms <= world.now_ms:
            forget(world, Session(session_id, record))
