"""A relay instance, its outputs, and the calls and drains that pass through it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tasuki_controller.core import records
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import topology_pb2

if TYPE_CHECKING:
    from tasuki_controller.core.model.node import Node
    from tasuki_controller.core.model.peers import Action, Caller, Peer
    from tasuki_controller.core.model.run import RunDrain, Wiring


@dataclass(slots=True, eq=False)
class Output:
    id: int
    name: str
    counters: records.OutputCounters
    retention_ms: float = 0
    # When its oldest segment was written, if that is known.
    oldest_ms: int | None = None
    # Reads that wait for a record.
    followers: dict[Peer, Action] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Relay:
    """One instance of the relay that `graph` names."""

    name: str
    record: records.RelayRecord
    counters: records.RelayCounters
    graph: topology_pb2.Relay
    # Each node comes after those that feed it.
    nodes: dict[str, Node] = field(default_factory=dict)
    # The same with their routers.
    stages: list[Node] = field(default_factory=list)
    roots: list[Node] = field(default_factory=list)
    reordering: list[Node] = field(default_factory=list)
    outputs: dict[str, Output] = field(default_factory=dict)
    max_backlog_bytes: int = 0
    # Sends that wait for the backlog to fall below that.
    waiters: list[Action] = field(default_factory=list)
    # Repeats of calls in flight, by the call that they joined.
    joiners: dict[Caller, dict[Caller, None]] = field(default_factory=dict)
    # Of a steps relay: each graph that it has had, how long it keeps runs, and the drains that wait for them.
    wirings: list[Wiring] = field(default_factory=list)
    retention_ms: int = 0
    drains: list[RunDrain] = field(default_factory=list)

    @property
    def id(self) -> int:
        return self.record.id

    @property
    def backlog_bytes(self) -> int:
        return sum(stage.counters.backlog_bytes + stage.counters.held_bytes for stage in self.stages)

    def node(self, name: str) -> Node:
        if name not in self.nodes:
            raise not_found("node", name, f"relay {self.name!r}", self.nodes)
        return self.nodes[name]

    def output(self, name: str) -> Output:
        if name not in self.outputs:
            raise not_found("output", name, f"relay {self.name!r}", self.outputs)
        return self.outputs[name]


@dataclass(slots=True, eq=False)
class Call:
    """A call that has fanned out or collected values. Any other has one unsettled input and no entry."""

    unsettled: int = 1
    parts: int = 0
    bytes: int = 0
    answer: records.Answer = field(default_factory=records.Answer)


@dataclass(slots=True, eq=False)
class Drain:
    """Waits at one node for the inputs before `mark`, then moves to the next. The graph may change meanwhile."""

    relay: Relay
    # The relay's next root when it began.
    root: int
    done: Action
    # It goes only through what is upstream of this node.
    before: Node | None = None
    visited: set[Node] = field(default_factory=set)
    mark: int | None = None
    remaining: int = 0
    watermark_ms: int = records.ALWAYS


def not_found(kind: str, name: str, owner: str, known: dict[str, Any], advice: str = "") -> TasukiError:
    names = ", ".join(map(repr, sorted(known)[:20])) or "none"
    return TasukiError(f"{kind}.not_found", f"{owner} has no {kind} {name[:200]!r}; it has {names}.{advice}")
