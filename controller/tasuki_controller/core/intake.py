"""Accepts sends and calls from a session into a relay's first inboxes, each exactly once."""

from collections import Counter
from itertools import compress

from tasuki_controller.core import dedupe, feeding, sessions, traces, waits
from tasuki_controller.core.model import Action, Peer, Relay, Session, World, violation
from tasuki_controller.core.records import Tag
from tasuki_controller.core.runs import starts
from tasuki_controller.core.tasks import submits as task_submits
from tasuki_proto import limits, payloads, topology
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

_SENDS = pb.VERB_SEND, pb.VERB_START_RUN
_FOR_RUNS = pb.VERB_START_RUN, pb.VERB_RUN, pb.VERB_WAIT_RUN
_ACKNOWLEDGED = *_SENDS, pb.VERB_SEND_MANY
_VERBS = {*_ACKNOWLEDGED, *_FOR_RUNS, pb.VERB_CALL, *task_submits.VERBS}


class _Receipt:
    """Acknowledges sends once their mailboxes have room. Until then the client waits, which is the backpressure."""

    def __init__(self, world: World, session: Session, tickets: list[int], inboxes: int) -> None:
        self._world, self._session = world, session
        # One for each input, or one for all.
        self._tickets = tickets
        self._inboxes = inboxes
        self._waits: Counter[int] = Counter()
        session.unplaced += len(tickets)

    def pause(self, offsets: list[int]) -> Action:
        tickets = self._tickets if len(self._tickets) == 1 else [self._tickets[offset] for offset in offsets]
        self._waits.update(tickets)

        def resume() -> None:
            self._waits.subtract(tickets)
            self._accept(tickets)

        return resume

    def placed(self) -> None:
        self._inboxes -= 1
        self._accept(self._tickets)

    def _accept(self, tickets: list[int]) -> None:
        if not self._inboxes:
            free = [ticket for ticket in tickets if not self._waits[ticket]] if self._waits else tickets
            self._session.unplaced -= len(free)
            sessions.accept(self._world, self._session, free)


def receive(world: World, peer: Peer, request: pb.SessionRequest) -> None:
    session = world.session_of.get(peer) or sessions.open_session(world, peer, request.open, request.received)
    sessions.confirm(world, session, request.received)
    submits = request.submits[:]
    limits.check_count("inputs in a message", sum([len(each.bodies) for each in submits]), limits.REQUEST_INPUTS)
    for submit in submits:
        _submit(world, session, submit)
    if request.abandoned:
        waits.abandon(world, session, list(request.abandoned))
    if request.close:
        sessions.forget(world, session)
        world.reply(peer, TasukiError("session.closed", "the client closed the session."))


def _submit(world: World, session: Session, submit: pb.Submit) -> None:
    bodies, ids, verb = submit.bodies[:], submit.ids[:], submit.verb
    tickets = list(range(submit.first_ticket, submit.first_ticket + (1 if verb == pb.VERB_SEND_MANY else len(bodies))))
    if verb not in _VERBS or len(ids) not in (0, len(bodies)):
        raise violation("a submit needs a verb, and an id for every body or for none")
    if verb != pb.VERB_SEND_MANY and submit.HasField("source"):
        raise violation("only a submit with the verb SEND_MANY can have a source")
    if not bodies or not 0 < tickets[0] <= tickets[-1] < 2**63:
        raise violation("a submit needs a body, and tickets from 1 to 2**63")
    if tickets[-1] <= session.record.last_ticket:
        _repeat(world, session, submit, tickets)
        return
    if tickets[0] <= session.record.last_ticket:
        raise violation("a submit must be sent again as it was")
    sessions.check_confirms(session)
    session.record.last_ticket = tickets[-1]
    sessions.save(world, session)

    try:
        _check(session, ids)
        if verb in task_submits.VERBS:
            task_submits.receive(world, session, submit, bodies, ids, tickets)
            return
        parents = traces.of_submit(submit)
        relay = _admit(world, submit, bodies)
        if submit.HasField("source"):
            skip = dedupe.advance_source(world, relay, submit.source, len(bodies))
            bodies, ids, parents = bodies[skip:], ids[skip:], parents[skip:]
    except TasukiError as error:
        for ticket in tickets:
            sessions.refuse(world, session, ticket, error.code, error.message)
        return
    if verb == pb.VERB_WAIT_RUN:
        starts.join(world, relay, session, submit, tickets)
        return
    if relay.wirings or any(ids):
        by_input = tickets * len(bodies) if verb == pb.VERB_SEND_MANY else tickets
        ids = starts.named(session, ids, by_input) if relay.wirings else ids
        new = (starts if relay.wirings else dedupe).filter_new(world, relay, session, submit, bodies, ids, by_input)
        bodies, ids, parents = list(compress(bodies, new)), list(compress(ids, new)), list(compress(parents, new))
        if verb in _SENDS:
            sessions.accept(world, session, [ticket for ticket, is_new in zip(tickets, new, strict=True) if not is_new])
        if verb != pb.VERB_SEND_MANY:
            tickets = list(compress(tickets, new))
    if bodies:
        _enter(world, relay, session, submit, bodies, ids, tickets, parents)
    elif verb == pb.VERB_SEND_MANY:
        sessions.accept(world, session, tickets)


def _check(session: Session, ids: list[str]) -> None:
    waiting = len(session.waits) + len(session.joined) + session.unplaced
    limits.check_count("this client's operations that are waiting", waiting, limits.SESSION_WAITS)
    # A character takes at most four bytes.
    if ids and max(map(len, ids)) > limits.KEY_BYTES // 4:
        limits.check_key("an id", max(ids, key=lambda id: len(id.encode())))


def _admit(world: World, submit: pb.Submit, bodies: list[bytes]) -> Relay:
    relay = starts.steps_relay(world, submit.relay) if submit.verb in _FOR_RUNS else world.relay(submit.relay)
    if submit.verb == pb.VERB_WAIT_RUN:
        return relay
    if submit.HasField("deadline_seconds") and not 0 < submit.deadline_seconds <= topology.LONGEST_SECONDS:
        raise TasukiError("request.invalid", "a deadline must be above zero, and at most 100 years.")
    if (size := relay.backlog_bytes) > relay.max_backlog_bytes + world.tuning.backlog_slack_bytes:
        # Calls, and sends that were given up, wait for no acknowledgement, so waiting alone bounds nothing.
        raise TasukiError(
            "relay.backlog_full",
            f"relay {relay.name!r} has {size:,} bytes of input waiting, far past its max_backlog_bytes. "
            "Start a host, or release its held and blocked Cells, and send again.",
        )
    if submit.verb == pb.VERB_CALL and submit.output:
        relay.output(submit.output)
    payloads.check_all_bounds("an input", bodies)
    return relay


def _enter(
    world: World,
    relay: Relay,
    session: Session,
    submit: pb.Submit,
    bodies: list[bytes],
    ids: list[str],
    tickets: list[int],
    traceparents: list[str],
) -> None:
    tags: dict[int, Tag] = {}
    receipt = None
    if relay.wirings:
        tags = {index: Tag(run=id) for index, id in enumerate(ids)}
    elif submit.verb == pb.VERB_CALL:
        output = submit.output
        for index, ticket in enumerate(tickets):
            tags[index] = Tag(session.id, ticket, output, ids[index] if ids else "")
    if submit.verb in _ACKNOWLEDGED:
        receipt = _Receipt(world, session, tickets, len(relay.roots))
    feeding.enter(world, relay, bodies, tags, receipt, traceparents)
    if receipt and relay.backlog_bytes > relay.max_backlog_bytes:
        relay.waiters.append(receipt.pause(list(range(len(tickets)))))


def release_backlog(relay: Relay) -> None:
    if relay.backlog_bytes <= relay.max_backlog_bytes:
        waiters, relay.waiters = relay.waiters, []
        for resume in waiters:
            resume()


def _repeat(world: World, session: Session, submit: pb.Submit, tickets: list[int]) -> None:
    """The submit was handled before. What the session kept for it has been replayed, and the first word stands."""
    relay = world.relays.get(submit.relay)
    if submit.verb in task_submits.VERBS:
        task_submits.repeat(world, session, submit, tickets)
    elif submit.verb in _ACKNOWLEDGED:
        sessions.accept(world, session, tickets)
    elif relay and relay.wirings:
        starts.join(world, relay, session, submit, tickets)
    elif submit.verb in _FOR_RUNS:
        message = f"steps relay {submit.relay[:200]!r} has been deleted, with its runs."
        for ticket in tickets:
            sessions.refuse(world, session, ticket, "relay.not_found", message)
    elif relay and submit.ids and submit.verb == pb.VERB_CALL:
        dedupe.rejoin(world, relay, session, submit, tickets)
