"""Decides which hosts serve a node, and shares its slots of keys out among them.

Moving a slot takes no handshake. A run in flight finishes under its lease, and the Cell's next run goes elsewhere.
"""

from tasuki_controller.core import cells
from tasuki_controller.core.cells import SLOTS
from tasuki_controller.core.model import Host, Node, Seat, World
from tasuki_controller.core.settings import Settings

_HOOKS = "on_timer", "compensate", "reconcile"


def handler_for(host: Host, relay_name: str, node_name: str, tasklet_name: str, *, remote: bool) -> int | None:
    """The index of the tasklet that the host offers for a node."""
    handler = host.placed.get((relay_name, node_name), host.named.get(tasklet_name) if remote else None)
    return handler if handler is not None and host.hello.tasklets[handler].name == tasklet_name else None


def _fit_handler(world: World, host: Host, node: Node) -> int | None:
    handler = handler_for(host, node.relay.graph.name, node.name, node.tasklet_name, remote=node.remote)
    if handler is None or host.draining or not node.defined:
        return None
    offered, needed = Settings.of(host.hello.tasklets[handler], world.tuning), (node.routes_to or node).settings
    same_codec = offered.tasklet.state_codec == needed.tasklet.state_codec
    has_hooks = all(getattr(offered.tasklet, hook) >= getattr(needed.tasklet, hook) for hook in _HOOKS)
    return handler if same_codec and has_hooks and offered.key_rule == needed.key_rule else None


def _seat(world: World, host: Host, node: Node, handler: int) -> Seat:
    host.seats[node] = Seat(host, node, handler, Settings.of(host.hello.tasklets[handler], world.tuning).versions)
    world.to_host(host).assigns.add(
        node=node.id, handler=handler, relay_name=node.relay.name, node_name=node.name, router=bool(node.routes_to)
    )
    return host.seats[node]


def reseat(world: World, node: Node) -> None:
    """Bring the node's seats in line with the hosts that are connected."""
    offers = {host: _fit_handler(world, host, node) for host in world.hosts.values()}
    staying = [seat for seat in node.seats if offers.get(seat.host) == seat.handler]
    leaving = [seat for seat in node.seats if seat not in staying]
    for seat in leaving:
        del seat.host.seats[node]
    joining = [
        _seat(world, host, node, handler)
        for host, handler in offers.items()
        if handler is not None and node not in host.seats
    ]
    if not (leaving or joining):
        return

    waiting = [cell for seat in node.seats for cell in seat.ready if cell.listed is seat.ready]
    for seat in node.seats:
        seat.ready.clear()
    for cell in waiting:
        cell.listed = None
    was_hostless = not node.seats
    node.seats = staying + joining
    node.owners = _share_slots(node.owners, node.seats)
    for cell in node.cells.values() if was_hostless else waiting:
        cells.wake(world, node, cell)
    if node.seats:
        cells.unblock_all(world, node)
    else:
        for cell in list(node.full):
            cells.release_waiters(node, cell)
    world.stirred[node] = None


def _share_slots(owners: list[Seat], seats: list[Seat]) -> list[Seat]:
    """Even shares, moving as few slots as possible."""
    if not seats:
        return []
    room = {seat: (SLOTS + index) // len(seats) for index, seat in enumerate(reversed(seats))}
    kept: dict[int, Seat] = {}
    for slot, seat in enumerate(owners):
        if room.get(seat):
            room[seat] -= 1
            kept[slot] = seat
    spare = (seat for seat, count in room.items() for _ in range(count))
    return [kept.get(slot) or next(spare) for slot in range(SLOTS)]
