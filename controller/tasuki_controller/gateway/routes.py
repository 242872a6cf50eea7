"""Where each unary RPC goes when there are several shards."""

from collections.abc import Awaitable, Callable
from typing import Any

from google.protobuf.message import Message

from tasuki_controller.gateway import hosts, listings, lookup, overview, spanning
from tasuki_controller.gateway.owners import Owners
from tasuki_proto.sharding import shard_of, shard_of_conversation
from tasuki_proto.v1 import admin_pb2 as admin
from tasuki_proto.v1 import client_pb2 as client
from tasuki_proto.v1 import peer_pb2

Route = Callable[[Owners, Any], Awaitable[Any]]

# A repeat of these could act on what came after the first, or be refused because the first succeeded.
ONCE: set[type[Message]] = {
    client.ResolveDeadLettersRequest,
    admin.DeleteCellRequest,
    admin.DeleteConversationRequest,
    admin.DeleteRelayRequest,
    admin.DrainHostRequest,
    admin.DropNodeRequest,
    admin.ReleaseCellRequest,
    admin.ResolveReturnedLettersRequest,
    admin.ResumeRunRequest,
}


def _by(field: str, place: Callable[[str, int], int] = shard_of) -> Route:
    def route(owners: Owners, request: Message) -> Awaitable[Any]:
        return owners.ask(place(getattr(request, field), owners.count), request, once=type(request) in ONCE)

    return route


_BY_RELAY = (
    client.DrainRequest,
    client.AdvanceRequest,
    client.ReadRequest,
    client.MoveCursorRequest,
    client.ReadCellsRequest,
    client.ListDeadLettersRequest,
    client.ResolveDeadLettersRequest,
    client.ListSourcesRequest,
    client.GetRunRequest,
    client.CancelRunRequest,
    admin.PauseRelayRequest,
    admin.CompactNodeRequest,
    admin.DropReaderRequest,
    admin.ListCellsRequest,
    admin.DescribeCellRequest,
    admin.ReadCellHistoryRequest,
    admin.DeleteCellRequest,
    admin.DescribeRelayRequest,
    admin.ReleaseCellRequest,
    admin.DropNodeRequest,
    admin.ListRunsRequest,
    admin.ResumeRunRequest,
)
_BY_CONVERSATION = (
    client.ReadEntriesRequest,
    client.ReadConversationStateRequest,
    client.AbortConversationRequest,
    client.WaitIdleRequest,
    admin.DeleteConversationRequest,
)
_BY_TASK = client.GetTaskRequest, client.AbortTaskRequest, admin.ReadTaskTreeRequest, admin.RetryTaskRequest

ROUTES: dict[type[Message], Route] = {
    **dict.fromkeys(_BY_RELAY, _by("relay")),
    **dict.fromkeys(_BY_CONVERSATION, _by("conversation", shard_of_conversation)),
    **dict.fromkeys(_BY_TASK, lookup.ask),
    admin.NextTicksRequest: _by("name"),
    admin.RemoveScheduleRequest: _by("name"),
    admin.AddScheduleRequest: spanning.add_schedule,
    client.CreateRelayRequest: spanning.create_relay,
    admin.DeleteRelayRequest: spanning.delete_relay,
    admin.GetStatusRequest: overview.status,
    admin.ExplainRequest: overview.explain,
    admin.ListKindsRequest: overview.kinds,
    admin.ListHostsRequest: hosts.list_all,
    admin.DrainHostRequest: hosts.drain,
    admin.ListRelaysRequest: listings.relays,
    admin.ListSchedulesRequest: listings.schedules,
    admin.ListTasksRequest: listings.tasks,
    peer_pb2.AwaitStartsRequest: spanning.await_starts,
    admin.ListReturnedLettersRequest: listings.returned_letters,
    admin.ResolveReturnedLettersRequest: spanning.resolve_letters,
}
# These say so when a shard is not served, so a cluster of one shard needs them too.
REPORTS: set[type[Message]] = {admin.GetStatusRequest, admin.ExplainRequest}
