"""What `client.admin` returns about relays, kinds of task and schedules."""

from datetime import datetime
from typing import Any, Literal

import msgspec

from tasuki_proto.v1 import admin_pb2 as pb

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


class RelayStatus(msgspec.Struct, frozen=True):
    version: int
    nodes: dict[str, NodeStatus]
    runs: dict[str, int]
    """For a steps relay, how many have each status."""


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


def relay_status(response: pb.DescribeRelayResponse) -> RelayStatus:
    statuses = pb.RunCounts.DESCRIPTOR.fields_by_name if response.relay.steps else ()
    runs = {status: getattr(response.runs, status) for status in statuses}
    return RelayStatus(response.relay.version, {node.name: _node_status(node) for node in response.nodes}, runs)


def _node_status(node: pb.NodeStatus) -> NodeStatus:
    counters = {name: getattr(node, name) for name, kind in NodeStatus.__annotations__.items() if kind is int}
    parked = [
        ParkedCell(c.key if c.HasField("key") else None, _REASONS[c.reason], c.error.code, c.error.message, c.attempts)
        for c in node.parked
    ]
    alerts = {key: f"{error.code}: {error.message}" for key, error in node.alerts.items()}
    watermark_ms = node.watermark_ms if node.HasField("watermark_ms") else None
    return NodeStatus(**counters, watermark_ms=watermark_ms, parked=parked, alerts=alerts)
