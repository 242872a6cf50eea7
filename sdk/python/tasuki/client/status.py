"""What `client.admin` returns. `admin.proto` and `cluster.proto` explain the fields."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

import msgspec

from tasuki.client import messages
from tasuki.failure import Failure
from tasuki_proto.v1 import admin_pb2 as pb
from tasuki_proto.v1 import cluster_pb2, topology_pb2

Reason = Literal["retrying", "held", "blocked"]

_REASONS: dict[int, Reason] = {
    pb.PARK_REASON_RETRYING: "retrying",
    pb.PARK_REASON_HELD: "held",
    pb.PARK_REASON_BLOCKED: "blocked",
}


class ParkedCell(msgspec.Struct, frozen=True):
    """A Cell that has input and is not running it."""

    key: str | None
    reason: Reason
    code: str
    error: str
    attempts: int


class NodeStatus(msgspec.Struct, frozen=True):
    hosts: int
    cells: int
    backlog: int
    settled: int
    dead_letters: int
    unconsumed: int
    over_limit: int
    expired: int
    snapshots: int
    timers: int
    watermark_ms: int | None
    parked_cells: int
    parked: list[ParkedCell]
    alerts: dict[str, str]
    tasklet: str
    after: list[str]
    """The nodes that feed it, each as `node` or `node:port`."""


class OutputStatus(msgspec.Struct, frozen=True):
    start: int
    end: int
    cursors: dict[str, int]


class RelayStatus(msgspec.Struct, frozen=True):
    version: int
    nodes: dict[str, NodeStatus]
    runs: dict[str, int]
    """For a steps relay, how many have each status."""
    steps: bool
    paused: bool
    outputs: dict[str, OutputStatus]


class KindStatus(msgspec.Struct, frozen=True):
    version: int
    host_versions: list[int]
    """One entry per host that serves it."""
    tasks: dict[str, int]
    """How many have each status."""


class Schedule(msgspec.Struct, frozen=True):
    name: str
    cron: str
    timezone: str
    kind: str | None
    relay: str | None
    input: Any
    conversation: str | None
    missed: str
    last_tick: datetime | None
    next_tick: datetime | None


class RelaySummary(msgspec.Struct, frozen=True):
    name: str
    graph: str
    steps: bool
    version: int
    paused: bool
    nodes: int
    nodes_without_host: int
    cells: int
    backlog: int
    settled: int
    dead_letters: int
    parked_cells: int
    runs: dict[str, int] | None


class Finding(msgspec.Struct, frozen=True):
    """One reason why something is as it is."""

    cause: str
    subject: str
    message: str
    remedy: str
    error: Failure | None
    until_ms: int | None


class Outbox(msgspec.Struct, frozen=True):
    """The letters from one shard that another has not confirmed."""

    sender: int
    to: int
    letters: int
    bytes: int
    oldest_at_ms: int


class Status(msgspec.Struct, frozen=True):
    store_id: str
    started_at_ms: int
    now_ms: int
    hosts: int
    relays: list[RelaySummary]
    relay_count: int
    kinds: dict[str, KindStatus]
    problems: list[Finding]
    outboxes: list[Outbox]
    returned_letters: int


class ShardStatus(msgspec.Struct, frozen=True):
    index: int
    owner: str
    """An address. Empty while it has no owner."""
    epoch: int
    standbys: list[str]
    log_bytes: int
    snapshot_bytes: int


class ControllerStatus(msgspec.Struct, frozen=True):
    address: str
    leaving: bool
    shards: list[int]
    """Those that it owns."""


class ClusterStatus(msgspec.Struct, frozen=True):
    id: str
    """Empty for a controller with a store of its own."""
    address: str
    """That of the controller that answered."""
    cut_off: bool
    """That controller cannot reach PostgreSQL, so the rest may be old."""
    controllers: list[ControllerStatus]
    shards: list[ShardStatus]


class ReturnedLetter(msgspec.Struct, frozen=True):
    """Something that a commit did to another shard, and that could not be done there."""

    id: str
    sender: str
    action: str
    target: str
    name: str
    value: Any
    error: Failure
    returned_at_ms: int


class Holding(msgspec.Struct, frozen=True):
    name: str
    version: int
    leased: int
    slots: int


class HostStatus(msgspec.Struct, frozen=True):
    id: str
    name: str
    connected_at_ms: int
    draining: bool
    nodes: list[Holding]
    kinds: list[Holding]


class CellSummary(msgspec.Struct, frozen=True):
    key: str | None
    status: str
    change_seq: int
    bytes: int
    backlog: int
    timers: int
    schema_version: int
    active_at_ms: int


class PendingTimer(msgspec.Struct, frozen=True):
    name: str
    kind: str
    at_ms: int


class CellStatus(msgspec.Struct, frozen=True):
    cell: CellSummary
    error: Failure | None
    attempts: int
    host: str
    timers: list[PendingTimer]
    inputs: list[Any]


class CellHistory(msgspec.Struct, frozen=True):
    first_seq: int
    last_seq: int
    seq: int
    state: Any
    """After change `seq`."""
    changes: dict[int, Any]
    """By seq, oldest first."""


class TaskSummary(msgspec.Struct, frozen=True):
    id: str
    kind: str
    status: str
    conversation_id: str
    owner: str | None
    abort_requested: bool
    started_at_ms: int
    ended_at_ms: int | None
    phase: str
    children: int
    live_children: int
    error: Failure | None
    depth: int


class TaskTree(msgspec.Struct, frozen=True):
    tasks: list[TaskSummary]
    """Each comes before its children."""
    more: bool


def kind_statuses(kinds: Iterable[pb.KindStatus]) -> dict[str, KindStatus]:
    return {each.kind.name: messages.read(KindStatus, each, version=each.kind.version) for each in kinds}


def cluster_status(response: cluster_pb2.GetClusterResponse) -> ClusterStatus:
    shards = [messages.read(ShardStatus, shard, index=index) for index, shard in enumerate(response.shards)]
    controllers = [
        ControllerStatus(each.address, each.leaving, [shard.index for shard in shards if shard.owner == each.address])
        for each in sorted(response.controllers, key=lambda each: each.address)
    ]
    return ClusterStatus(response.id, response.address, response.cut_off, controllers, shards)


def relay_status(response: pb.DescribeRelayResponse) -> RelayStatus:
    graph, specs = response.relay, {node.name: node for node in response.relay.nodes}
    nodes = {node.name: _node_status(node, specs[node.name]) for node in response.nodes}
    outputs = {output.name: messages.read(OutputStatus, output) for output in response.outputs}
    runs = messages.plain(response.runs) if graph.steps else {}
    return RelayStatus(graph.version, nodes, runs, graph.steps, response.paused, outputs)


def _node_status(node: pb.NodeStatus, spec: topology_pb2.Node) -> NodeStatus:
    after = [edge.node if edge.port == "out" else f"{edge.node}:{edge.port}" for edge in spec.after]
    counters = {name: getattr(node, name) for name, kind in NodeStatus.__annotations__.items() if kind is int}
    parked = [
        ParkedCell(c.key if c.HasField("key") else None, _REASONS[c.reason], c.error.code, c.error.message, c.attempts)
        for c in node.parked
    ]
    alerts = {key: f"{error.code}: {error.message}" for key, error in node.alerts.items()}
    watermark_ms = node.watermark_ms if node.HasField("watermark_ms") else None
    return NodeStatus(
        **counters, watermark_ms=watermark_ms, parked=parked, alerts=alerts, tasklet=spec.tasklet, after=after
    )
