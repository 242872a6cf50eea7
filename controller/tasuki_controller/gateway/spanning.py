"""Changes that concern more than one shard.

A check on one shard is not atomic with a change on another. If a schedule and the deletion of its relay cross, its
ticks come back as returned letters.
"""

from collections import defaultdict
from typing import Any

from tasuki_controller.core import returned
from tasuki_controller.gateway import listings
from tasuki_controller.gateway.gathering import ask_all
from tasuki_controller.gateway.owners import Owners
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.sharding import shard_of
from tasuki_proto.v1 import admin_pb2, client_pb2, peer_pb2


async def _graph_of(owners: Owners, relay: str) -> str:
    described = await owners.ask(shard_of(relay, owners.count), admin_pb2.DescribeRelayRequest(relay=relay))
    return str(described.relay.name)


async def create_relay(owners: Owners, request: client_pb2.CreateRelayRequest) -> Any:
    """The new instance's shard knows every registered relay, but not their instances."""
    request.relay = await _graph_of(owners, request.relay)
    return await owners.ask(shard_of(request.instance, owners.count), request)


async def add_schedule(owners: Owners, request: admin_pb2.AddScheduleRequest) -> Any:
    if request.schedule.relay:
        await _graph_of(owners, request.schedule.relay)
    return await owners.ask(shard_of(request.schedule.name, owners.count), request)


async def await_starts(owners: Owners, request: peer_pb2.AwaitStartsRequest) -> Any:
    return (await ask_all(owners, request))[0]


async def resolve_letters(owners: Owners, request: admin_pb2.ResolveReturnedLettersRequest) -> Any:
    """An id ends with its shard."""
    limits.check_count("ids of returned letters", len(request.ids), returned.MOST_IDS)
    response, by_shard = admin_pb2.ResolveReturnedLettersResponse(), defaultdict[str, list[str]](list)
    for id in request.ids:
        by_shard[id.rpartition("-")[2]].append(id)
    for index in range(owners.count):
        if ids := by_shard.get(str(index)):
            part = admin_pb2.ResolveReturnedLettersRequest(ids=ids, retry=request.retry)
            response.resolved += (await owners.ask(index, part, once=True)).resolved
    return response


async def delete_relay(owners: Owners, request: admin_pb2.DeleteRelayRequest) -> Any:
    name = request.relay
    is_registered = await _graph_of(owners, name) == name
    if obstacle := (is_registered and await _instance(owners, name)) or await _schedule(owners, name):
        raise TasukiError("relay.busy", f"relay {name!r} cannot be deleted: {obstacle}.")
    return await owners.ask(shard_of(name, owners.count), request, once=True)


async def _instance(owners: Owners, relay: str) -> str:
    question = admin_pb2.ListRelaysRequest()
    while True:
        page = await listings.relays(owners, question)
        if other := next((each.name for each in page.relays if each.graph == relay != each.name), None):
            return f"it has other instances, such as {other!r}. Delete those first"
        if not page.next:
            return ""
        question.after = page.next


async def _schedule(owners: Owners, relay: str) -> str:
    question = admin_pb2.ListSchedulesRequest()
    while True:
        page = await listings.schedules(owners, question)
        if name := next((each.schedule.name for each in page.schedules if each.schedule.relay == relay), None):
            return f"schedule {name!r} sends to it. Remove that first"
        if not page.more:
            return ""
        question.after = page.schedules[-1].schedule.name
