"""Looks inside the controller and hosts: their books must balance after any turn, and be empty at the end."""

from tasuki_controller.core import keys, leases
from tasuki_controller.core.model import Node, World
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.system import System

# What stays for good, and what stays until it expires.
_LASTING = {
    keys.META,
    keys.RELAY,
    keys.RELAY_COUNTERS,
    keys.DEAD_LETTER,
    keys.SOURCE,
    keys.OUTPUT_COUNTERS,
    keys.NODE_COUNTERS,
    keys.HEAD,
    keys.LOG_RECORD,
}
_EXPIRING = {keys.INPUT_ID, keys.EXPIRY, keys.SESSION, keys.REPLY, keys.OUTPUT_SEGMENT}


def books_balance(world: World) -> None:
    for host in world.hosts.values():
        for lease in host.leases.values():
            require(lease.open == len(leases.held_by(lease)) > 0, "a lease counts its open runs", lease.token)
        for seat in host.seats.values():
            own = [lease for lease in host.leases.values() if lease.seat is seat]
            inputs = sum(cell.flying for lease in own for cell in leases.held_by(lease))
            held = inputs, sum(lease.bytes for lease in own)
            require((seat.inputs, seat.bytes) == held, "credit matches the leases", seat.inputs, seat.bytes, held)
    for node in world.nodes():
        _node_balances(node)


def _node_balances(node: Node) -> None:
    box = node.inbox
    queued = sorted(seq for cell in node.cells.values() for seq in cell.queue)
    require(queued == sorted(box.bodies), "each routed input is in one mailbox", node.name, queued)
    require(box.bytes == sum(map(len, box.bodies.values())), "an inbox knows its size", node.name)
    waiting = sum(cell.depth for cell in node.cells.values()) + node.counters.next_seq - box.routed_seq - len(box.skip)
    require(node.counters.backlog == waiting, "the backlog is what waits", node.name, node.counters, waiting)
    for cell in node.cells.values():
        attended = cell.listed or cell.lease or cell.pauses or not node.owners
        require(attended or not cell.depth, "a Cell that can run is listed", node.name, cell.key)


def nothing_is_left(system: System) -> None:
    """Once all work is done and every client has gone."""
    assert system.controller.core is not None
    world = system.controller.core.world
    books_balance(world)
    _tables_are(system, _LASTING | _EXPIRING)
    _empty("the core", world, "sessions", "session_of", "calls", "inspections", "on_close")
    for relay in world.relays.values():
        _empty("a relay", relay, "joiners")
        for output in relay.outputs.values():
            _empty("an output", output, "followers")
    for host in world.hosts.values():
        _empty("a host's entry", host, "leases", "suspects", "culprits", "isolated")
        for seat in host.seats.values():
            _empty("a seat", seat, "ready")
    for node in world.nodes():
        _empty("a node", node, "parked", "stalled", "drains")
        _empty("a node", node.counters, "backlog", "backlog_bytes")
        _empty("an inbox", node.inbox, "tags", "segments", "segment_bytes", "done_highs", "skip", "senders")
        for cell in node.cells.values():
            _empty("a Cell", cell, "spill", "setback", "blocked", "listed", "pauses", "lease", "strikes", "waiters")
    for process in system.hosts:
        if process.attachment:
            _empty("a host", process.attachment, "batches", "_slow", "_logs")


def all_has_expired(system: System) -> None:
    _tables_are(system, _LASTING)


def _tables_are(system: System, allowed: set[bytes]) -> None:
    residue = [key for key in system.controller.disk.data if key[:1] not in allowed]
    require(not residue, "the store keeps nothing that is no longer needed", residue)


def _empty(owner: str, holder: object, *names: str) -> None:
    for name in names:
        require(not getattr(holder, name), f"{owner} is left with no {name}")
