"""Lists hosts, and drains one."""

from collections import Counter

from tasuki_controller.core import hosts
from tasuki_controller.core.model import Host, Node, Peer, World
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2 as pb


def _id(host: Host) -> str:
    return f"{host.token:x}"


def list_all(world: World, peer: Peer, request: pb.ListHostsRequest) -> None:
    world.reply(peer, pb.ListHostsResponse(hosts=[_status(world, host) for host in world.hosts.values()]))


def _status(world: World, host: Host) -> pb.HostStatus:
    status = pb.HostStatus(
        id=_id(host), name=host.hello.name, connected_at_ms=host.connected_ms, draining=host.draining
    )
    seats, leased = dict(host.seats), Counter[Node]()
    for lease in host.leases.values():
        # A host that is draining has lost its seats, and not its leases.
        seats.setdefault(lease.seat.node, lease.seat)
        leased[lease.seat.node.routes_to or lease.seat.node] += lease.open
    for node, seat in seats.items():
        if not node.routes_to and node.relay.name not in world.templates:
            name, slots = f"{node.relay.name}/{node.name}", node.owners.count(seat)
            status.nodes.add(name=name, version=seat.versions[-1], leased=leased[node], slots=slots)
    reserved = Counter(reservation.post.index for reservation in host.reservations.values())
    for index, spec in enumerate(host.hello.kinds):
        status.kinds.add(name=spec.name, version=spec.version, leased=reserved[index])
    return status


def drain(world: World, peer: Peer, request: pb.DrainHostRequest) -> None:
    connected = {_id(host): host for host in world.hosts.values()}
    found = connected[chosen(request.host, [(id, host.hello.name) for id, host in connected.items()])]
    hosts.drain(world, found)
    world.to_host(found).drain = True
    world.reply(peer, pb.DrainHostResponse())


def chosen(wanted: str, connected: list[tuple[str, str]]) -> str:
    """The id of the host with this id or name, among those with these."""
    found = [id for id, _ in connected if id == wanted] or [id for id, name in connected if name == wanted]
    if not found:
        raise TasukiError("host.not_found", f"no host {wanted[:200]!r} is connected. See `tasuki hosts list`.")
    if len(found) > 1:
        ids = ", ".join(found[:20])
        raise TasukiError("request.invalid", f"{len(found)} hosts are named {wanted!r}. Give an id: {ids}.")
    return found[0]
