"""Everything that is stored, as MessagePack arrays.

Fields are known by position. Add new ones last, with a default; any other change needs a new format version.
"""

from functools import cache
from typing import TypeVar

import msgspec

encode = msgspec.msgpack.Encoder().encode


class Record(msgspec.Struct, array_like=True, gc=False):
    pass


R = TypeVar("R", bound=Record)


@cache
def _decoder(kind: type[R]) -> msgspec.msgpack.Decoder[R]:
    return msgspec.msgpack.Decoder(kind)


def decode(kind: type[R], data: bytes) -> R:
    record: R = _decoder(kind).decode(data)
    return record


class Meta(Record):
    format_version: int
    store_id: str
    shard: int = 0
    epoch: int = 0
    last_id: int = 0


class NodeRecord(Record):
    id: int
    # Some host has placed it as `Remote`, so any host with a tasklet of that name may serve it.
    remote: bool = False
    # A serialized `Tasklet` message, once a host has supplied one.
    tasklet: bytes = b""


class RelayRecord(Record):
    id: int
    # A serialized `Relay` message.
    graph: bytes
    nodes: dict[str, NodeRecord] = {}
    outputs: dict[str, int] = {}


class RelayCounters(Record):
    last_dead_letter: int = 0
    dead_letters: dict[str, int] = {}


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


class Tag(Record):
    """What few inputs carry besides their body."""

    # The call that waits for it, if `session` is not empty.
    session: bytes = b""
    ticket: int = 0
    output: str = ""
    id: str = ""
    # Its identity from before a redrive.
    origin: str = ""


class Segment(Record):
    """Inputs with consecutive seqs, in the order that a node accepted them."""

    bodies: list[bytes] = []
    tags: dict[int, Tag] = {}


class Done(Record):
    """Inputs that have left the inbox while their segment is still stored."""

    seqs: list[int]


class Chunk(Record):
    """Some inputs of one Cell, oldest first."""

    seqs: list[int] = []
    bodies: list[bytes] = []
    tags: dict[int, Tag] = {}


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


class Head(Record):
    """A Cell. Its log is the sealed records from `first_record` to `next_record`, then `tail`."""

    change_seq: int = 0
    log_bytes: int = 0
    first_record: int = 0
    next_record: int = 0
    # Of the tail. The codec is the node's.
    schema_version: int = 0
    tail: bytes = b""
    active_ms: int = 0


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
