"""Everything that is stored, as MessagePack arrays.

Fields are known by position, so add new ones last, with a default. Any change needs a new format: see docs/formats.md.
"""

from functools import cache
from typing import NamedTuple, TypeVar

import msgspec

# Before and after every time.
ALWAYS = -(2**62)
NEVER = 2**62

encode = msgspec.msgpack.Encoder().encode


class Record(msgspec.Struct, array_like=True, gc=False):
    pass


R = TypeVar("R", bound=Record)


@cache
def decoder(kind: type[R]) -> msgspec.msgpack.Decoder[R]:
    return msgspec.msgpack.Decoder(kind)


def decode(kind: type[R], data: bytes) -> R:
    record: R = decoder(kind).decode(data)
    return record


class Format(Record):
    """The start of `Meta`, which is the same in every format."""

    version: int


class Meta(Record):
    format_version: int
    store_id: str
    shard: int = 0
    epoch: int = 0
    last_id: int = 0
    shards: int = 1


class NodeRecord(Record):
    # Of the stage that takes the node's input. That is its router if `routed_id` is set.
    id: int
    # Some host has placed it as `Remote`, so any host with a tasklet of that name may serve it.
    remote: bool = False
    # A serialized `Tasklet` message, once a host has supplied one.
    tasklet: bytes = b""
    routed_id: int = 0
    # When `idle_ttl_seconds` was turned on. Before that, inputs which changed nothing left no trace in a head.
    idle_since_ms: int = 0


class RelayRecord(Record):
    """One instance. The first has the name of its graph."""

    id: int
    name: str
    # A serialized `Relay` message.
    graph: bytes
    nodes: dict[str, NodeRecord] = {}
    outputs: dict[str, int] = {}
    # A digest of the request that made it, to recognise a repeat.
    creation: bytes = b""
    # The graphs that a steps relay had before, oldest first. A run keeps to the one that it started with.
    earlier_graphs: list[bytes] = []
    paused: bool = False
    # It is the template of a relay that has been deleted, and goes with the last instance on this shard.
    retired: bool = False


class RelayCounters(Record):
    last_dead_letter: int = 0
    dead_letters: dict[str, int] = {}
    # Inputs are numbered as they are accepted only if some node has to put them back in that order.
    next_root: int = 1
    next_run: int = 0
    # By `RunStatus`.
    runs: list[int] = msgspec.field(default_factory=lambda: [0] * 5)


class Advance(Record):
    """A request to raise the watermark, which waits for the inputs before `place`: a router's seq, or a root."""

    place: int
    root: int
    to_ms: int


class NodeCounters(Record):
    # The inbox keeps segments from `first_seq` to `next_seq`, and done lists from `first_done` to `next_done`.
    first_seq: int = 0
    next_seq: int = 0
    first_done: int = 0
    next_done: int = 0
    backlog: int = 0
    backlog_bytes: int = 0
    cells: int = 0
    unconsumed: int = 0
    over_limit: int = 0
    expired: int = 0
    snapshots: int = 0
    timers: int = 0
    event_timer_cells: int = 0
    latest_event_timer_ms: int = ALWAYS
    # After the last input that has been stamped.
    watermark_ms: int = ALWAYS
    advances: list[Advance] = []
    # Inputs that wait to be put in order.
    held: int = 0
    held_bytes: int = 0
    next_held: int = 0

    @property
    def settled(self) -> int:
        """A router settles in order, so for one this is also its first unsettled seq."""
        return self.next_seq - self.backlog


class Tag(Record, omit_defaults=True):
    """What some inputs carry besides their body."""

    # The call that waits for it, if `session` is not empty. With no ticket, it is from `calls.of_task`.
    session: bytes = b""
    ticket: int = 0
    output: str = ""
    id: str = ""
    # Its idempotency key, where that does not follow from its seq: after a redrive, and for a hook.
    origin: str = ""
    # It is a redriven firing, for this Cell.
    firing_key: str | None = None
    # The saga run that it is part of, and its index among the inputs of its stage.
    run: str = ""
    item: int = 0
    # It is for this `Hook` of the Cell with this key.
    hook: int = 0
    hook_key: str = ""
    # Of the span that caused it, if that is sampled. Other records use the name in the same way.
    traceparent: str = ""


class Stamps(NamedTuple):
    """What inputs on a path with event time carry, as columns. Past its end, a column has its default."""

    # Their places in the accepted order.
    roots: list[int]
    # At an event-time node, the watermark that each runs under; after one, that under which it was emitted.
    watermarks: list[int]
    # Among values of the same place, a number for the Cell that emitted each.
    emitters: list[int]
    # Their event times.
    times: list[int]


# An input's place, which is its root, watermark, emitter and number; then its body, event time, tag and routed key.
HeldInput = tuple[int, int, int, int, bytes, int, Tag | None, str | None]


class Held(Record):
    """Some inputs that wait to be put in order, sorted by place."""

    inputs: list[HeldInput]


class Watermarks(Record):
    """The roots at which a watermark rose, and what to."""

    roots: list[int]
    watermarks: list[int]


class Timer(Record):
    is_event: bool
    at_ms: int
    # None if it has a record of its own.
    payload: bytes | None
    cause: int
    # The place of what set it.
    root: int
    watermark_ms: int
    traceparent: str = ""


class TimerSet(Record):
    timers: dict[str, Timer]


class TimerSummary(Record):
    count: int = 0
    # The earliest of each kind.
    wall_ms: int = NEVER
    event_ms: int = NEVER
    # The encoded `TimerSet`, unless it is in pages. Then, the earliest of each kind in each page.
    inline: bytes = b""
    pages: tuple[tuple[int, int], ...] = ()


class Mark(Record):
    """The value of a key that says it all."""


class Segment(Record):
    """Inputs with consecutive seqs, in the order that a node accepted them."""

    bodies: list[bytes] = []
    tags: dict[int, Tag] = {}
    # One per body, if a router has worked them out.
    keys: list[str] = []
    stamps: Stamps | None = None


class Done(Record):
    """Inputs that have left the inbox while their segment is still stored."""

    seqs: list[int]


class Chunk(Record):
    """Some inputs of one Cell, oldest first."""

    seqs: list[int] = []
    bodies: list[bytes] = []
    tags: dict[int, Tag] = {}
    # Only where it is stored.
    stamps: Stamps | None = None


class Spill(Record):
    """The part of a mailbox that has moved from the inbox to chunks of its own."""

    first_chunk: int = 0
    next_chunk: int = 0
    # Inputs of the first chunk that have settled.
    skip: int = 0
    count: int = 0


class Setback(Record):
    """The failures of the first input in a mailbox."""

    attempts: int
    code: str
    message: str
    retry_at_ms: int = 0
    held: bool = False
    # What failed was this timer's firing instead.
    timer: str | None = None
    # One of the attempts timed out.
    timed_out: bool = False


class Snapshot(Record):
    """The start of a Cell's log: the chunks from `first_chunk` to `next_chunk`, if there are any."""

    first_chunk: int = 0
    next_chunk: int = 0
    size: int = 0
    schema_version: int = 0
    codec: str = ""
    change_seq: int = 0
    # It came from `init_values`.
    seed: bool = False
    # Chunks after those, of a snapshot that has not yet arrived whole.
    staged_chunks: int = 0
    staged_size: int = 0


class Head(Record):
    """A Cell. Its log is the snapshot, then the sealed records from `first_record` to `next_record`, then `tail`."""

    change_seq: int = 0
    # Of the changes since the snapshot.
    log_bytes: int = 0
    first_record: int = 0
    next_record: int = 0
    # Of the first and the last thing in the log, or zero if it is empty. Versions only rise along a log.
    oldest_version: int = 0
    schema_version: int = 0
    # Its codec is the node's.
    tail: bytes = b""
    active_ms: int = 0
    snapshot: Snapshot | None = None
    timers: TimerSummary | None = None


class Blob(Record):
    """A chunk of a snapshot, or a timer's payload."""

    data: bytes


class LogRecord(Record):
    schema_version: int
    codec: str
    # The Cell's change seq after these changes.
    change_seq: int
    data: bytes


class DeadLetter(Record):
    node: str
    key: str | None
    body: bytes
    origin: str
    code: str
    message: str
    attempts: int
    failed_at_ms: int
    # `key` came from a router.
    routed: bool = False
    event_ms: int = 0
    is_firing: bool = False
    traceparent: str = ""


class OutputCounters(Record):
    start: int = 0
    end: int = 0
    cursors: dict[str, int] = {}


class OutputSegment(Record):
    at_ms: int
    values: list[bytes]
    # One per value, or none if the node is unkeyed.
    keys: list[str]


class SessionRecord(Record):
    seen_ms: int
    last_ticket: int = 0
    # Replies from `first_serial` to `next_serial` are kept until the client says that it has them.
    first_serial: int = 1
    next_serial: int = 1
    # Of the welcome that says the session is new. It is said again until the client has received it.
    welcome_serial: int = 0


class Reply(Record):
    # A serialized `SessionResponse` message.
    response: bytes


class Answer(Record):
    values: list[bytes] = []
    # An error, if `code` is not empty.
    code: str = ""
    message: str = ""


class CallPart(Record):
    """One step of a call that has fanned out or collected values. Other calls store nothing but their tag."""

    session: bytes
    ticket: int
    unsettled: int
    answer: Answer


class InputId(Record):
    """An input that was given an id."""

    digest: bytes
    # None for a send.
    output: str | None = None
    session: bytes = b""
    ticket: int = 0
    answer: Answer | None = None


class Expiry(Record):
    at_ms: int
    keys: list[bytes]


class Source(Record):
    position: int
    mark: bytes
