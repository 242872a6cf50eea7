"""Who waits for an outcome. Waits are not stored: a client asks again when its stream has been broken."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tasuki_controller.core.model import Caller, Peer, Session, World


def add_ticket(world: World, key: bytes, session: Session, ticket: int, then: Callable[[Any], None]) -> None:
    if ticket in session.waits:
        _remove(world, session.waits[ticket], (session.id, ticket))
    world.waits.setdefault(key, {})[session.id, ticket] = then
    session.waits[ticket] = key


def add_peer(world: World, key: bytes, peer: Peer, then: Callable[[Any], None]) -> None:
    world.waits.setdefault(key, {})[peer] = then
    world.on_close[peer] = partial(_remove, world, key, peer)


def _remove(world: World, key: bytes, waiter: Caller | Peer) -> None:
    waiters = world.waits[key]
    del waiters[waiter]
    if not waiters:
        del world.waits[key]


def drop_session(world: World, session: Session) -> None:
    for ticket, key in session.waits.items():
        _remove(world, key, (session.id, ticket))
    session.waits.clear()


def abandon(world: World, session: Session, tickets: list[int]) -> None:
    for ticket in tickets:
        if key := session.waits.pop(ticket, None):
            _remove(world, key, (session.id, ticket))
    session.joined.difference_update(tickets)
    gone = {(session.id, ticket) for ticket in tickets}
    for relay in world.relays.values():
        for first, joined in list(relay.joiners.items()):
            for caller in joined.keys() & gone:
                del joined[caller]
            if not joined:
                del relay.joiners[first]


def wake(world: World, key: bytes, outcome: object) -> None:
    for waiter, then in world.waits.pop(key, {}).items():
        if isinstance(waiter, tuple):
            del world.sessions[waiter[0]].waits[waiter[1]]
        else:
            del world.on_close[waiter]
        then(outcome)
