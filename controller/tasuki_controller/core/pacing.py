"""Keeps a busy host's work in a few large messages instead of many small ones.

A turn answers each message that it gets, so work that has once been split up stays split, and fixed costs take over.
While a host has two recent messages to answer, small work therefore gathers. It leaves with any other work, or when
either is answered or no longer recent, so a slow handler holds nothing up for longer than that.
"""

from functools import partial

from tasuki_controller.core.model import Flight, Host, Lease, Node, World

FLIGHTS = 2


def must_gather(world: World, host: Host, node: Node) -> bool:
    if host.peer in world.flights or node.counters.backlog >= world.tuning.work_inputs or not _is_busy(world, host):
        return False
    if not host.has_gather_alarm:
        host.has_gather_alarm = True
        world.at(host.flights[0].sent_ms + world.tuning.gather_ms, partial(_ring, world, host))
    host.gathering[node] = None
    return True


def _ring(world: World, host: Host) -> None:
    """One alarm serves many gatherings. What is let go too early gathers again, and sets the next."""
    host.has_gather_alarm = False
    let_go(world, host, at_once=True)


def _is_busy(world: World, host: Host) -> bool:
    since_ms = world.now_ms - world.tuning.gather_ms
    host.flights = [f for f in host.flights if f.sent_ms > since_ms and any(lease.unheard for lease in f.leases)]
    return len(host.flights) >= FLIGHTS


def note(world: World, lease: Lease) -> None:
    host = lease.seat.host
    flight = world.flights.get(host.peer)
    if flight is None:
        flight = world.flights[host.peer] = Flight(world.now_ms, [])
        host.flights = [*host.flights[1 - FLIGHTS :], flight]
        let_go(world, host, at_once=True)
    flight.leases.append(lease)
    flight.bytes += lease.bytes + 64 * len(lease.cells)
    if flight.bytes >= world.tuning.work_bytes // 32:
        world.end_message(host)
        flight.bytes = 0


def let_go(world: World, host: Host, *, at_once: bool = False) -> None:
    """Have what has gathered dispatched, by default only if the host is no longer busy."""
    if host.gathering and (at_once or not _is_busy(world, host)):
        world.stirred.update(host.gathering)
        host.gathering = {}
