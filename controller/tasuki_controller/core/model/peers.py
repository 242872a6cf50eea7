"""Hosts and clients, and what they hold or wait for."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tasuki_controller.core import records
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2, host_pb2

if TYPE_CHECKING:
    from tasuki_controller.core.model.node import Cell, Node
    from tasuki_controller.core.model.task import Kind, Reservation

# One stream, or one unary request.
Peer = int
# A session and a ticket.
Caller = tuple[bytes, int]
Action = Callable[[], None]


@dataclass(slots=True, eq=False)
class Host:
    peer: Peer
    hello: host_pb2.Hello
    # Its handlers, by relay and node name, and by tasklet name.
    placed: dict[tuple[str, str], int]
    named: dict[str, int]
    token: int = 0
    connected_ms: int = 0
    seats: dict[Node, Seat] = field(default_factory=dict)
    leases: dict[int, Lease] = field(default_factory=dict)
    reservations: dict[int, Reservation] = field(default_factory=dict)
    # Those of tasks that several hosts have died under.
    probation: dict[Reservation, int] = field(default_factory=dict)
    # Of task data, in the message that is being built.
    task_bytes: int = 0
    draining: bool = False
    # Sweeps since its last message. Unlike the clock, these stand still when the controller does.
    silent_sweeps: int = 0
    # Cells that were running when hosts died, to be tried a few at a time, or alone.
    suspects: deque[tuple[Seat, Cell]] = field(default_factory=deque)
    culprits: deque[tuple[Seat, Cell]] = field(default_factory=deque)
    probe: Lease | None = None
    isolated: bool = False
    # The last turns' work, and the nodes whose work waits for that to be answered.
    flights: list[Flight] = field(default_factory=list)
    gathering: dict[Node, None] = field(default_factory=dict)
    has_gather_alarm: bool = False


@dataclass(slots=True, eq=False)
class Flight:
    """What one turn has sent to one host."""

    sent_ms: int
    leases: list[Lease]
    # In the message that is being built.
    bytes: int = 0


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
    granted_ms: int = 0


@dataclass(slots=True, eq=False)
class Session:
    id: bytes
    record: records.SessionRecord
    peer: Peer | None = None
    # By ticket, the key of what it waits for.
    waits: dict[int, bytes] = field(default_factory=dict)
    # Other tickets that take memory while they wait: calls that joined another, and how many sends have no room yet.
    joined: set[int] = field(default_factory=set)
    unplaced: int = 0
    # Of this turn.
    changed: bool = False
    refusals: list[client_pb2.Refusal] = field(default_factory=list)
    accepted: list[int] = field(default_factory=list)
    answered: list[int] = field(default_factory=list)
    answers: list[list[bytes]] = field(default_factory=list)
    # Some of those could not be given again.
    keeps_answers: bool = False
    # With several shards: those whose outcomes are among them.
    kinds: dict[Kind, None] = field(default_factory=dict)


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
    # Read one Cell as it was at this change seq, with up to that many changes before it.
    history: tuple[int, int] | None = None
    changes: list[bytes] = field(default_factory=list)
    states: dict[str, bytes] = field(default_factory=dict)
    # Cells to fold from their logs, as no host is known to have them cached.
    uncached: set[str] = field(default_factory=set)
    asked: dict[int, tuple[Host, list[str]]] = field(default_factory=dict)
    # By the id of the `Inspect` and the index of the key: the start of a state. With the size of all that have come.
    chunks: dict[tuple[int, int], list[bytes]] = field(default_factory=dict)
    chunk_bytes: int = 0


def violation(complaint: str) -> TasukiError:
    """A message that no correct host or client sends."""
    return TasukiError("protocol.violation", f"{complaint}. This is a bug in the sender.")
