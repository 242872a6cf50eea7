"""What handles each kind of message."""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from tasuki_controller.core import (
    dead_letters,
    dedupe,
    delivery,
    drains,
    failures,
    hosts,
    inspection,
    instances,
    intake,
    outbox,
    outputs,
    returned,
    schedules,
    status,
    watermarks,
)
from tasuki_controller.core.admin import cells as admin_cells
from tasuki_controller.core.admin import hosts as admin_hosts
from tasuki_controller.core.admin import overview
from tasuki_controller.core.admin import relays as admin_relays
from tasuki_controller.core.admin import tasks as admin_tasks
from tasuki_controller.core.model import Peer, World
from tasuki_controller.core.runs import requests as run_requests
from tasuki_controller.core.tasks import requests as task_requests
from tasuki_proto.v1 import admin_pb2, client_pb2, host_pb2, peer_pb2

# A handler that raises `TasukiError` must do so before it changes anything for that part of the message.
HANDLERS: dict[type[Message], Callable[[World, Peer, Any], None]] = {
    host_pb2.AttachRequest: hosts.receive,
    client_pb2.SessionRequest: intake.receive,
    client_pb2.DrainRequest: drains.start,
    client_pb2.AdvanceRequest: watermarks.request_advance,
    client_pb2.ReadRequest: outputs.read,
    client_pb2.MoveCursorRequest: outputs.move_cursor,
    client_pb2.ReadCellsRequest: inspection.start,
    client_pb2.ListDeadLettersRequest: dead_letters.list_page,
    client_pb2.ResolveDeadLettersRequest: dead_letters.resolve,
    client_pb2.ListSourcesRequest: dedupe.list_sources,
    client_pb2.CreateRelayRequest: instances.create,
    client_pb2.GetRunRequest: run_requests.get,
    client_pb2.CancelRunRequest: run_requests.cancel,
    admin_pb2.ListRunsRequest: run_requests.list_page,
    admin_pb2.ResumeRunRequest: run_requests.resume,
    client_pb2.GetTaskRequest: task_requests.get,
    client_pb2.AbortTaskRequest: task_requests.abort,
    client_pb2.ReadEntriesRequest: task_requests.read_entries,
    client_pb2.ReadConversationStateRequest: task_requests.read_state,
    client_pb2.AbortConversationRequest: task_requests.abort_conversation,
    client_pb2.WaitIdleRequest: task_requests.wait_idle,
    admin_pb2.ListKindsRequest: task_requests.list_kinds,
    admin_pb2.RetryTaskRequest: task_requests.retry,
    admin_pb2.DeleteConversationRequest: task_requests.delete_conversation,
    admin_pb2.AddScheduleRequest: schedules.add,
    admin_pb2.ListSchedulesRequest: schedules.list_page,
    admin_pb2.NextTicksRequest: schedules.next_ticks,
    admin_pb2.RemoveScheduleRequest: schedules.remove,
    peer_pb2.AwaitStartsRequest: outbox.await_starts,
    peer_pb2.CollectRequest: outbox.collect,
    peer_pb2.DeliverRequest: delivery.deliver,
    admin_pb2.ListReturnedLettersRequest: returned.list_page,
    admin_pb2.ResolveReturnedLettersRequest: returned.resolve,
    admin_pb2.GetStatusRequest: overview.get_status,
    admin_pb2.ExplainRequest: overview.explain,
    admin_pb2.ListHostsRequest: admin_hosts.list_all,
    admin_pb2.DrainHostRequest: admin_hosts.drain,
    admin_pb2.ListRelaysRequest: status.list_relays,
    admin_pb2.PauseRelayRequest: admin_relays.pause,
    admin_pb2.CompactNodeRequest: admin_relays.compact,
    admin_pb2.DropReaderRequest: admin_relays.drop_reader,
    admin_pb2.DeleteRelayRequest: admin_relays.delete,
    admin_pb2.ListCellsRequest: admin_cells.list_page,
    admin_pb2.DescribeCellRequest: admin_cells.describe,
    admin_pb2.ReadCellHistoryRequest: admin_cells.read_history,
    admin_pb2.DeleteCellRequest: admin_cells.delete,
    admin_pb2.ListTasksRequest: admin_tasks.list_page,
    admin_pb2.ReadTaskTreeRequest: admin_tasks.read_tree,
    admin_pb2.DropNodeRequest: instances.drop_node,
    admin_pb2.DescribeRelayRequest: status.describe_relay,
    admin_pb2.ReleaseCellRequest: failures.release_hold,
}
