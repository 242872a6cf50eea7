"""Hosts, each of which is attached to every shard."""

from collections import Counter
from collections.abc import MutableSequence

from tasuki_controller.core.admin.hosts import chosen
from tasuki_controller.gateway.gathering import ask_all
from tasuki_controller.gateway.owners import Owners
from tasuki_proto.v1 import admin_pb2 as pb


async def list_all(owners: Owners, request: pb.ListHostsRequest) -> pb.ListHostsResponse:
    """Its id is the first shard that has it, and its id there. Namesakes are matched in the order that they came."""
    merged: dict[tuple[str, int], pb.HostStatus] = {}
    for index, answer in enumerate(await ask_all(owners, request)):
        namesakes = Counter[str]()
        for host in answer.hosts:
            namesakes[host.name] += 1
            first = pb.HostStatus(id=f"{index}.{host.id}", name=host.name, connected_at_ms=host.connected_at_ms)
            whole = merged.setdefault((host.name, namesakes[host.name]), first)
            whole.connected_at_ms = min(whole.connected_at_ms, host.connected_at_ms)
            whole.draining |= host.draining
            whole.nodes.extend(host.nodes)
            _add_kinds(whole.kinds, host.kinds)
    # A shard's ids rise as hosts connect.
    return pb.ListHostsResponse(hosts=sorted(merged.values(), key=lambda host: (len(host.id), host.id)))


def _add_kinds(whole: MutableSequence[pb.Holding], part: list[pb.Holding]) -> None:
    known = {(each.name, each.version): each for each in whole}
    for holding in part:
        if same := known.get((holding.name, holding.version)):
            same.leased += holding.leased
        else:
            whole.append(holding)


async def drain(owners: Owners, request: pb.DrainHostRequest) -> pb.DrainHostResponse:
    """A host that one shard tells to drain leaves them all."""
    hosts = (await list_all(owners, pb.ListHostsRequest())).hosts
    index, _, id = chosen(request.host, [(host.id, host.name) for host in hosts]).partition(".")
    await owners.ask(int(index), pb.DrainHostRequest(host=id), once=True)
    return pb.DrainHostResponse()
