"""Follows a call through the graph, and answers it when nothing that it caused is left.

The call travels as a tag on each input. Along a chain that is all there is; a call that fans out or collects
values on the way also stores each such step.
"""

from tasuki_controller.core import keys, records, sessions
from tasuki_controller.core.model import Call, Relay, World
from tasuki_controller.core.records import Answer, Tag
from tasuki_proto import limits

# No id starts with it, as it is not UTF-8.
_ELSEWHERE = b"\xff"


def of_task(id: str, shard: int | None) -> bytes:
    """What takes the place of a session in the tag of a task's call. `shard` is None for this one."""
    return id.encode() if shard is None else _ELSEWHERE + bytes([shard]) + id.encode()


def step(world: World, relay: Relay, tag: Tag, caused: int, part: Answer) -> None:
    """One of the call's inputs has settled, causing that many more."""
    caller = tag.session, tag.ticket
    call = world.calls.get(caller)
    if call is None and not caused:
        _finish(world, relay, tag, part)
        return
    if caused == 1 and not (part.values or part.code):
        return
    if call is None:
        call = world.calls[caller] = Call()
    stored = records.CallPart(tag.session, tag.ticket, call.unsettled + caused - 1, part)
    _absorb(call, stored)
    if call.unsettled:
        world.store.put(keys.of_session(keys.CALL_PART, *caller, call.parts - 1), stored)
        return
    for number in range(call.parts - 1):
        world.store.delete(keys.of_session(keys.CALL_PART, *caller, number))
    del world.calls[caller]
    _finish(world, relay, tag, call.answer)


def _absorb(call: Call, part: records.CallPart) -> None:
    call.unsettled = part.unsettled
    call.parts += 1
    if part.answer.code and not call.answer.code:
        call.answer = part.answer
    elif not call.answer.code:
        call.answer.values += part.answer.values
        call.bytes += sum(map(len, part.answer.values)) + limits.ITEM_BYTES * len(part.answer.values)
        if call.bytes > limits.ANSWER_BYTES:
            error = limits.exceeded("the answer to the call, so far,", call.bytes, limits.ANSWER_BYTES)
            call.answer = Answer([], error.code, error.message)


def _finish(world: World, relay: Relay, tag: Tag, answer: Answer) -> None:
    if not tag.ticket:
        is_remote = tag.session.startswith(_ELSEWHERE)
        world.call_answers.append(
            (tag.session[2 * is_remote :].decode(), answer, tag.session[1] if is_remote else None)
        )
        return
    sessions.answer(world, tag.session, tag.ticket, answer)
    if not tag.id:
        return
    key = keys.named(keys.INPUT_ID, relay.id, tag.id)
    known = world.store.get(records.InputId, key)
    # The id may have expired while the call ran, and may even be in use again.
    if known and (known.session, known.ticket) == (tag.session, tag.ticket):
        known.answer = answer
        world.store.put(key, known)
    for session, ticket in relay.joiners.pop((tag.session, tag.ticket), ()):
        sessions.answer(world, session, ticket, answer)
        if joiner := world.sessions.get(session):
            joiner.joined.discard(ticket)


def recover(world: World) -> None:
    for _, part in world.store.scan(records.CallPart, keys.CALL_PART):
        _absorb(world.calls.setdefault((part.session, part.ticket), Call()), part)
