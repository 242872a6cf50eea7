"""What a client's session asks of tasks and conversations, each exactly once."""

from functools import partial

import msgspec

from tasuki_controller.core import homes, sessions, traces, waits
from tasuki_controller.core.model import Session, Task, World
from tasuki_controller.core.records import Answer
from tasuki_controller.core.tasks import conversations, creation, kinds, ledger, signals, views
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

_STARTS = pb.VERB_START_TASK, pb.VERB_EXECUTE
VERBS = {*_STARTS, pb.VERB_WAIT_TASK, pb.VERB_SIGNAL, pb.VERB_APPEND}


def receive(
    world: World, session: Session, submit: pb.Submit, bodies: list[bytes], ids: list[str], tickets: list[int]
) -> None:
    verb, ids = submit.verb, ids or [""] * len(bodies)
    if verb != pb.VERB_APPEND:
        ledger.find(world, ids)
    parents = dict(zip(tickets, traces.of_submit(submit), strict=False))
    for body, id, ticket in zip(bodies, ids, tickets, strict=True):
        try:
            if verb == pb.VERB_APPEND:
                sessions.answer(world, session.id, ticket, Answer([_append(world, submit, body)]))
                continue
            task = (
                _start(world, submit, id, body, parents.get(ticket, "")) if verb in _STARTS else ledger.need(world, id)
            )
            if verb == pb.VERB_START_TASK:
                sessions.accept(world, session, [ticket])
            elif verb == pb.VERB_SIGNAL:
                signals.check(world, task, submit.name, body, submit.dedupe_id, set())
                _check_readable("a signal's payload", body)
                delivered = signals.send(world, task, submit.name, body, submit.dedupe_id)
                sessions.answer(world, session.id, ticket, Answer([b"true" if delivered else b"false"]))
            else:
                _wait(world, session, ticket, task)
        except TasukiError as error:
            sessions.refuse(world, session, ticket, error.code, error.message)


def _start(world: World, submit: pb.Submit, id: str, body: bytes, traceparent: str) -> Task:
    kind = kinds.named(world, submit.kind)
    creation.check(id, body)
    if world.meta.shards > 1:
        homes.check_new_task(world, id, submit.conversation)
    if task := world.tasks.get(id):
        if not creation.is_repeat(world, task, kind, body):
            raise creation.conflict(id)
        return task
    conversation = None
    if submit.conversation:
        conversations.check(world, submit.conversation)
        conversation = conversations.named(world, submit.conversation)
    task = creation.start(world, kind, id, body, submit.version, conversation, background=submit.background)
    task.record.traceparent = traceparent
    return task


def _append(world: World, submit: pb.Submit, body: bytes) -> bytes:
    homes.check_conversation(world, submit.conversation)
    conversations.check(world, submit.conversation)
    conversations.check_entry(submit.name, body)
    _check_readable("an entry", body or b"null")
    conversation = conversations.named(world, submit.conversation)
    conversations.append(world, conversation, [(submit.name, body or b"null")], "")
    return b"%d" % (conversation.record.entries - 1)


def _check_readable(thing: str, body: bytes) -> None:
    """Others will read it, and have no way to refuse it. Skimming would let through a number out of range."""
    try:
        msgspec.json.decode(body)
    except (ValueError, RecursionError) as error:
        raise TasukiError("value.invalid", f"{thing} cannot be read as JSON ({error}). Send valid JSON.") from None


def _wait(world: World, session: Session, ticket: int, task: Task) -> None:
    if ledger.has_ended(task):
        _answer(world, session.id, ticket, task)
    else:
        waits.add_ticket(world, task.key, session, ticket, partial(_answer, world, session.id, ticket))


def _answer(world: World, session_id: bytes, ticket: int, task: Task) -> None:
    sessions.answer(world, session_id, ticket, Answer([views.outcome(world, task)]), task.kind.retention_ms)
    if world.meta.shards > 1:
        world.sessions[session_id].kinds[task.kind] = None


def repeat(world: World, session: Session, submit: pb.Submit, tickets: list[int]) -> None:
    """What the session kept has been replayed. Acknowledgements, waits and outcomes are made again."""
    if submit.verb == pb.VERB_START_TASK:
        sessions.accept(world, session, tickets)
    elif submit.verb in (pb.VERB_EXECUTE, pb.VERB_WAIT_TASK):
        ids = list(submit.ids)
        for id, ticket, task in zip(ids, tickets, ledger.find(world, ids), strict=False):
            if task is None:
                error = ledger.not_found(id)
                sessions.refuse(world, session, ticket, error.code, error.message)
            elif ticket not in session.waits:
                _wait(world, session, ticket, task)
