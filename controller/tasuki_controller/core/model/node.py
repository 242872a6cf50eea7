"""A node and its Cells."""

from __future__ import annotations

from array import array
from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import msgspec

from tasuki_controller.core import keys, records
from tasuki_controller.core.settings import Settings
from tasuki_controller.core.stamps import StampLog
from tasuki_proto.errors import TasukiError

if TYPE_CHECKING:
    from tasuki_controller.core.model.peers import Action, Lease, Seat
    from tasuki_controller.core.model.relay import Drain, Output, Relay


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

    @property
    def status(self) -> str:
        if self.parked:
            return "blocked" if self.blocked else "held" if self.setback and self.setback.held else "retrying"
        return "running" if self.lease else "queued" if self.depth or self.due else "idle"

    @property
    def items_out(self) -> int:
        """The inputs and firings that were sent for its run."""
        return self.flying + (len(self.plan.firings) if self.plan else 0)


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
    stamps: StampLog = field(default_factory=StampLog)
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
    incoming_bytes: int = 0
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
    # Those with `waiters`; and suspects that came up for their run while the relay was paused.
    full: dict[Cell, None] = field(default_factory=dict)
    benched: dict[Cell, None] = field(default_factory=dict)
    # Slow runs with their deadlines, oldest first.
    stalled: dict[Cell, int] = field(default_factory=dict)
    timeout_alarm_ms: int | None = None
    seats: list[Seat] = field(default_factory=list)
    # A seat for each slot; empty when there is no host.
    owners: list[Seat] = field(default_factory=list)
    drains: list[Drain] = field(default_factory=list)
    # An input before this seq may have begun under a lease that was lost.
    unsure_seq: int = 0
    # With `concurrency`: where to start dealing, and whether a lane may have more than one input.
    next_lane: int = 0
    crowded: bool = False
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
    # By seq: when the inputs whose latency is measured were accepted.
    timed_inputs: dict[int, int] = field(default_factory=dict)

    @property
    def labels(self) -> tuple[str, str]:
        """For metrics, in which a relay's instances count as one."""
        return self.relay.graph.name, self.name

    @property
    def entry(self) -> Node:
        return self.router or self

    @property
    def backlog(self) -> int:
        """With its router's."""
        return self.counters.backlog + self.counters.held + (self.router.counters.backlog if self.router else 0)

    @property
    def is_source(self) -> bool:
        """It has event time, and no node upstream has."""
        return self.sources == [self]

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
