"""Opens a run for each input that a steps relay accepts, and has callers wait for outcomes."""

from functools import partial

from tasuki_controller.core import dedupe, keys, sessions, waits, wakeups
from tasuki_controller.core.model import Relay, Run, Session, World
from tasuki_controller.core.records import Answer
from tasuki_controller.core.run_records import RunRecord, RunStatus, Stage
from tasuki_controller.core.runs import ledger, notes, views
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

_WAITING_VERBS = pb.VERB_CALL, pb.VERB_RUN, pb.VERB_WAIT_RUN


def steps_relay(world: World, name: str) -> Relay:
    relay = world.relay(name)
    if not relay.graph.steps:
        raise TasukiError("relay.not_steps", f"relay {name!r} is a flow, which has no runs. Use send or call.")
    return relay


def not_found(relay: Relay, id: str) -> TasukiError:
    message = f"relay {relay.name!r} has no run {id[:200]!r}. It never started, or has passed its retention_seconds."
    return TasukiError("run.not_found", message)


def named(session: Session, ids: list[str], tickets: list[int]) -> list[str]:
    """An id for every input. One that is made here comes out the same for a resend."""
    if ids and all(ids):
        return ids
    prefix, given = session.id[:8].hex(), ids or [""] * len(tickets)
    return [id or f"{prefix}-{tickets[0]}-{index}" for index, id in enumerate(given)]


def filter_new(
    world: World,
    relay: Relay,
    session: Session,
    submit: pb.Submit,
    bodies: list[bytes],
    ids: list[str],
    tickets: list[int],
) -> list[bool]:
    """Open the runs that are new, and say which. The caller adds those to the first inboxes, in order."""
    seconds = submit.deadline_seconds or relay.graph.deadline_seconds
    opener, waits_for_it = Opener(world, relay, seconds), submit.verb in _WAITING_VERBS
    output = submit.output if submit.verb == pb.VERB_CALL else None
    new = []
    for body, id, ticket, stored in zip(bodies, ids, tickets, ledger.find(world, relay, ids), strict=True):
        run = stored or opener.opened.get(id)
        new.append(run is None)
        if run is None:
            run = opener.open(id, body)
        elif _conflicts(world, session, ticket, run, body):
            continue
        if waits_for_it:
            _wait(world, session, ticket, run, output)
    return new


class Opener:
    """Opens runs whose inputs are about to be added to the relay's first inboxes."""

    def __init__(self, world: World, relay: Relay, deadline_seconds: float) -> None:
        self._world, self._relay = world, relay
        from_ms = world.now_ms + world.tuning.clock_lag_ms
        self._deadline_ms = from_ms + round(deadline_seconds * 1000) if deadline_seconds else None
        self.opened: dict[str, Run] = {}

    def open(self, id: str, body: bytes) -> Run:
        world, relay, offset = self._world, self._relay, len(self.opened)
        stages = {root.name: Stage(1, root.counters.next_seq + offset, root.id) for root in relay.roots}
        number, relay.counters.next_run = relay.counters.next_run, relay.counters.next_run + 1
        record = RunRecord(id, number, len(relay.wirings) - 1, world.now_ms, self._deadline_ms, [], stages)
        run = self.opened[id] = ledger.create(world, relay, record, body)
        if self._deadline_ms is not None:
            wakeups.add(world, self._deadline_ms, run.key)
        return run


def _conflicts(world: World, session: Session, ticket: int, run: Run, body: bytes) -> bool:
    [first] = run.steps[0].values
    if first == body or dedupe.digest(first) == dedupe.digest(body):
        return False
    message = f"run {run.record.id!r} of relay {run.relay.name!r} was started with another payload. Use a new id."
    sessions.refuse(world, session, ticket, "input.id_conflict", message)
    return True


def join(world: World, relay: Relay, session: Session, submit: pb.Submit, tickets: list[int]) -> None:
    """Wait for runs that exist: those that `submit` names, or that it opened when it was first sent."""
    ids = named(session, list(submit.ids), tickets)
    output = submit.output if submit.verb == pb.VERB_CALL else None
    for body, id, ticket, run in zip(submit.bodies, ids, tickets, ledger.find(world, relay, ids), strict=True):
        if run is None:
            error = not_found(relay, id)
            sessions.refuse(world, session, ticket, error.code, error.message)
        elif submit.verb == pb.VERB_WAIT_RUN or not _conflicts(world, session, ticket, run, body):
            _wait(world, session, ticket, run, output)


def _wait(world: World, session: Session, ticket: int, run: Run, output: str | None) -> None:
    if run.record.status >= RunStatus.STUCK:
        _answer(world, session.id, ticket, output, run)
    else:
        waits.add_ticket(world, run.key, session, ticket, partial(_answer, world, session.id, ticket, output))


def _answer(world: World, session_id: bytes, ticket: int, output: str | None, run: Run) -> None:
    answer = Answer([views.outcome(run)]) if output is None else views.as_call(run, output)
    if output is None and (error := views.too_large(answer.values[0])):
        answer = Answer([], error.code, error.message)
    sessions.answer(world, session_id, ticket, answer, run.relay.retention_ms if output is None else 0)


def pass_deadlines(world: World, run_keys: list[bytes]) -> None:
    relays = {relay.id: relay for relay in world.relays.values()}
    for key in run_keys:
        [run] = ledger.need(world, relays[keys.owner_in(key)], [keys.name_in(key)])
        notes.miss_deadline(world, run)
