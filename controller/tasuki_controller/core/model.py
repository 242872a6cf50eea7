"""The core's state in memory. Fields whose types come from `records` are durable; all the rest is rebuilt.

A dict whose values are None is a set with a repeatable order.
"""

from __future__ import annotations

import heapq
from array import array
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec
from google.protobuf.message import Message

from tasuki_controller.core import keys, records
from tasuki_controller.core.settings import Settings
from tasuki_controller.core.store import Store
from tasuki_controller.core.tuning import Tuning
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2, common_pb2, host_pb2, topology_pb2

# One stream, or one unary request.
Peer = int
# A session and a ticket.
Caller = tuple[bytes, int]
Action = Callable[[], None]


class Cell(msgspec.Struct, eq=False, gc=False):
    """One key of one node. Its mailbox is its spilled inputs followed by `queue`."""

    key: str
    head_key: bytes
    head: records.Head
    stored: bool
    slot: int
    # The most inputs that its next run may have.
    quota: int
    queue: list[int]
    spill: records.Spill | None = None
    setback: records.Setback | None = None
    # Why no connected host can restore it, and the hosts that have tried.
    blocked: TasukiError | None = None
    refusals: dict[Seat, TasukiError] | None = None
    # Its next run is to take a snapshot. After one that failed, not before the log has grown to `snapshot_after`.
    compacting: bool = False
    snapshot_after: int = 0

    # It may run when it has something to do, no lease and no pauses. It is then `listed` in a line at some host.
    listed: object = None
    pauses: int = 0
    parked: bool = False
    lease: Lease | None = None
    # Inputs under the lease.
    flying: int = 0
    # Where its committed state is cached.
    holder: Seat | None = None

    # It has a timer that its node's clock has passed.
    due: bool = False
    # Its wall timers up to this time fire after its inputs before this seq.
    ringing: tuple[int, int] | None = None
    # The firings that go with `flying`.
    plan: Plan | None = None

    # Hosts that died while running its first `suspects` inputs.
    strikes: int = 0
    suspects: int = 0
    # Senders that wait for room, each with the number of inputs that must settle first, after the one before it.
    waiters: deque[tuple[int, Action]] | None = None
    awaited: int = 0

    @property
    def depth(self) -> int:
        return len(self.queue) + (self.spill.count if self.spill else 0)


class Plan(msgspec.Struct, gc=False):
    horizon_ms: int
    # With their names and payloads.
    firings: list[tuple[str, records.Timer, bytes]]


@dataclass(slots=True, eq=False)
class TimerIndex:
    """One of a node's clocks, and how far it has read the Cells' earliest timers."""

    table: bytes
    now_ms: int = records.ALWAYS
    # No entry that has not been read is earlier.
    next_ms: int = records.ALWAYS
    cursor: bytes = b""


@dataclass(slots=True, eq=False)
class Intake:
    """How much a node had accepted at some moment: at its router, and once those are through, in its own inbox."""

    at_ms: int
    router_seq: int
    seq: int | None = None


@dataclass(slots=True, eq=False)
class History:
    """The steps of a first event-time node's watermark, and the key and length of each record of them."""

    roots: array[int] = field(default_factory=lambda: array("q"))
    watermarks: array[int] = field(default_factory=lambda: array("q"))
    parts: deque[tuple[bytes, int]] = field(default_factory=deque)

    def extend(self, key: bytes, roots: list[int], watermarks: list[int]) -> None:
        self.roots.extend(roots)
        self.watermarks.extend(watermarks)
        self.parts.append((key, len(roots)))


class Sender(Protocol):
    """Whoever put inputs in an inbox, and must wait if their mailboxes turn out to be full."""

    def pause(self, offsets: list[int]) -> Action:
        """Those of its inputs found no room. The result is called when they have."""

    def placed(self) -> None:
        """No more pauses will come."""


@dataclass(slots=True, eq=False)
class Inbox:
    """A node's accepted inputs. Those before `routed_seq` have been given to their Cells."""

    routed_seq: int
    # No input before this is still in `bodies`.
    low_seq: int
    # Routed inputs that have not settled or spilled, by seq.
    bodies: dict[int, bytes] = field(default_factory=dict)
    tags: dict[int, records.Tag] = field(default_factory=dict)
    bytes: int = 0
    # For each routed segment that is still stored: its end, its bytes, and the size of its largest body.
    segments: deque[tuple[int, int, int]] = field(default_factory=deque)
    segment_bytes: int = 0
    largest: int = 0
    routed_watermark_ms: int = records.ALWAYS
    # The highest seq in each stored done list.
    done_highs: deque[int] = field(default_factory=deque)
    # Inputs that were done before a restart, which routing must pass over.
    skip: set[int] = field(default_factory=set)
    # With the first and the end of their seqs.
    senders: deque[tuple[int, int, Sender]] = field(default_factory=deque)

    # Of this turn.
    incoming: records.Segment = field(default_factory=records.Segment)
    done: list[int] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Node:
    """A node of a relay. With `cells_for` or `event_time` it is two of these: a one-Cell router feeds the other."""

    id: int
    name: str
    relay: Relay
    counters: records.NodeCounters
    inbox: Inbox
    settings: Settings
    # False until a host has supplied the tasklet. Till then the settings are placeholders.
    defined: bool = False
    remote: bool = False
    tasklet_name: str = ""
    # It has been removed from its relay, with all its data.
    gone: bool = False
    router: Node | None = None
    routes_to: Node | None = None
    feeders: list[Node] = field(default_factory=list)
    # What consumes its values, and from which ports.
    targets: list[tuple[Node, frozenset[str]]] = field(default_factory=list)
    outputs: list[tuple[Output, frozenset[str]]] = field(default_factory=list)
    ports: frozenset[str] = frozenset()

    cells: dict[str, Cell] = field(default_factory=dict)
    # Keys that count against `max_cells` though nothing is stored for them yet. Some may have no input left.
    unborn: set[str] = field(default_factory=set)
    parked: dict[Cell, None] = field(default_factory=dict)
    # Slow runs with their deadlines.
    stalled: dict[Cell, int] = field(default_factory=dict)
    timeout_alarm_ms: int | None = None
    seats: list[Seat] = field(default_factory=list)
    # A seat for each slot; empty when there is no host.
    owners: list[Seat] = field(default_factory=list)
    drains: list[Drain] = field(default_factory=list)
    # Its feeders must not be dispatched.
    congested: bool = False
    # Why snapshots failed, by key.
    alerts: dict[str, TasukiError] = field(default_factory=dict)
    idle_sweep: IdleSweep | None = None
    idle_sweep_at_ms: int = 0

    wall: TimerIndex = field(default_factory=lambda: TimerIndex(keys.WALL_TIMERS))
    event: TimerIndex = field(default_factory=lambda: TimerIndex(keys.EVENT_TIMERS))
    due: dict[Cell, None] = field(default_factory=dict)
    wall_alarm_ms: int = records.NEVER
    # What must reach the mailboxes before the wall clock can move.
    awaited_intake: Intake | None = None

    # With event time: the first event-time nodes upstream, or itself if there are none; and every stage upstream.
    sources: list[Node] = field(default_factory=list)
    upstream: list[Node] = field(default_factory=list)
    # It puts its inputs back in the accepted order; a node after it does; a node after it follows its watermark.
    reorders: bool = False
    feeds_order: bool = False
    keeps_history: bool = False
    history: History = field(default_factory=History)
    # All values from roots before the first have arrived, and those before the second are in its inbox.
    arrived_root: int = 0
    released_root: int = 0
    held_from: bytes = b""
    # A drain of its own is on its way.
    wave: bool = False
    # When it last had input.
    active_ms: int = 0

    @property
    def entry(self) -> Node:
        return self.router or self

    @property
    def unrouted(self) -> bool:
        return self.inbox.routed_seq < self.counters.next_seq


@dataclass(slots=True, eq=False)
class IdleSweep:
    """One pass over a node's heads, which starts once all that was accepted before it has reached a mailbox."""

    intake: Intake
    root: int
    # The earliest activity among the Cells that it has kept.
    earliest_ms: int
    next_key: bytes = b""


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

    @property
    def id(self) -> int:
        return self.record.id

    @property
    def backlog_bytes(self) -> int:
        return sum(stage.counters.backlog_bytes + stage.counters.held_bytes for stage in self.stages)

    def node(self, name: str) -> Node:
        if name not in self.nodes:
            raise _not_found("node", name, f"relay {self.name!r}", self.nodes)
        return self.nodes[name]

    def output(self, name: str) -> Output:
        if name not in self.outputs:
            raise _not_found("output", name, f"relay {self.name!r}", self.outputs)
        return self.outputs[name]


@dataclass(slots=True, eq=False)
class Host:
    peer: Peer
    hello: host_pb2.Hello
    # Its handlers, by relay and node name, and by tasklet name.
    placed: dict[tuple[str, str], int]
    named: dict[str, int]
    seats: dict[Node, Seat] = field(default_factory=dict)
    leases: dict[int, Lease] = field(default_factory=dict)
    draining: bool = False
    # Sweeps since its last message. Unlike the clock, these stand still when the controller does.
    silent_sweeps: int = 0
    # Cells that were running when hosts died, to be tried a few at a time, or alone.
    suspects: deque[tuple[Seat, Cell]] = field(default_factory=deque)
    culprits: deque[tuple[Seat, Cell]] = field(default_factory=deque)
    probe: Lease | None = None
    isolated: bool = False


@dataclass(slots=True, eq=False)
class Seat:
    """One host serving one node."""

    host: Host
    node: Node
    handler: int
    # The schema versions that it reads. It writes the last.
    versions: range
    ready: deque[Cell] = field(default_factory=deque)
    # Cells in `ready` that a call waits for.
    hurried: deque[Cell] = field(default_factory=deque)
    # What it holds, against its credit.
    inputs: int = 0
    bytes: int = 0


@dataclass(slots=True, eq=False)
class Lease:
    """The right of one host to commit one run for each of some Cells."""

    token: int
    seat: Seat
    cells: list[Cell]
    # Runs that are not over, and how many of those the host has not yet called slow.
    open: int
    unheard: int
    bytes: int
    snapshot: bool = False


@dataclass(slots=True, eq=False)
class Session:
    id: bytes
    record: records.SessionRecord
    peer: Peer | None = None
    # Of this turn.
    changed: bool = False
    refusals: list[client_pb2.Refusal] = field(default_factory=list)
    accepted: list[int] = field(default_factory=list)
    answered: list[int] = field(default_factory=list)
    answers: list[list[bytes]] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Call:
    """A call that has fanned out or collected values. Any other has one unsettled input and no entry."""

    unsettled: int = 1
    parts: int = 0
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


@dataclass(slots=True, eq=False)
class Inspection:
    """A read of Cell states."""

    peer: Peer
    node: Node
    keys: list[str]
    more: bool
    unasked: list[str]
    # Called with the state of every Cell that still exists, unless the read has failed.
    then: Callable[[Inspection], None]
    # Try these first states instead of the Cells' own logs.
    seeds: dict[str, bytes] | None = None
    states: dict[str, bytes] = field(default_factory=dict)
    # Cells to fold from their logs, as no host is known to have them cached.
    uncached: set[str] = field(default_factory=set)
    asked: dict[int, tuple[Host, list[str]]] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class World:
    store: Store
    tuning: Tuning
    meta: records.Meta
    now_ms: int
    last_token: int

    relays: dict[str, Relay] = field(default_factory=dict)
    hosts: dict[Peer, Host] = field(default_factory=dict)
    sessions: dict[bytes, Session] = field(default_factory=dict)
    session_of: dict[Peer, Session] = field(default_factory=dict)
    calls: dict[Caller, Call] = field(default_factory=dict)
    inspections: dict[Peer, Inspection] = field(default_factory=dict)
    # What to undo if a peer that waits for an answer goes away.
    on_close: dict[Peer, Action] = field(default_factory=dict)
    alarms: list[tuple[int, int, Action]] = field(default_factory=list)
    cached_cells: int = 0
    evict_at_cells: int = 0
    next_expiry_ms: int | None = 0
    # Until then, a node with no host may only be waiting for its hosts to notice a restart.
    hosts_due_ms: int = 0

    # Of this turn. An error ends the peer's stream or request.
    effects: list[tuple[Peer, Message | TasukiError]] = field(default_factory=list)
    to_hosts: dict[Peer, host_pb2.AttachResponse] = field(default_factory=dict)
    stirred: dict[Node, None] = field(default_factory=dict)
    touched_sessions: dict[Session, None] = field(default_factory=dict)
    expiring: list[bytes] = field(default_factory=list)
    # For the operator's log.
    notices: list[str] = field(default_factory=list)

    def token(self) -> int:
        """A number that only rises, also across restarts."""
        self.last_token += 1
        return self.last_token

    def at(self, time_ms: int, action: Action) -> None:
        """Run `action` in the first later turn at or after `time_ms`. A restart forgets it."""
        heapq.heappush(self.alarms, (time_ms, self.token(), action))

    def stir_soon(self, node: Node) -> None:
        """Go on with a long job in the next turn, so that others get theirs."""
        self.at(self.now_ms, lambda: self.stirred.setdefault(node))

    def reply(self, peer: Peer, answer: Message | TasukiError) -> None:
        self.on_close.pop(peer, None)
        self.effects.append((peer, answer))

    def to_host(self, host: Host) -> host_pb2.AttachResponse:
        """The message that is being built for `host`."""
        message = self.to_hosts.get(host.peer)
        if message is None:
            message = self.to_hosts[host.peer] = host_pb2.AttachResponse()
            self.effects.append((host.peer, message))
        return message

    def end_message(self, host: Host) -> None:
        self.to_hosts.pop(host.peer, None)

    def relay(self, name: str) -> Relay:
        if name not in self.relays:
            raise _not_found(
                "relay", name, "this controller", self.relays, " A host registers its relays as it starts."
            )
        return self.relays[name]

    def nodes(self) -> list[Node]:
        return [node for relay in self.relays.values() for node in relay.stages]

    def shard(self) -> common_pb2.Shard:
        return common_pb2.Shard(store_id=self.meta.store_id, index=self.meta.shard, epoch=self.meta.epoch)


def _not_found(kind: str, name: str, owner: str, known: dict[str, Any], advice: str = "") -> TasukiError:
    names = ", ".join(map(repr, sorted(known)[:20])) or "none"
    return TasukiError(f"{kind}.not_found", f"{owner} has no {kind} {name[:200]!r}; it has {names}.{advice}")


def violation(complaint: str) -> TasukiError:
    """A message that no correct host or client sends."""
    return TasukiError("protocol.violation", f"{complaint}. This is a bug in the sender.")
