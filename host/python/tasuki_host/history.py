"""Cuts a Cell's log short, to show an operator its past."""

from collections import deque

import msgspec
from msgspec.structs import replace

from tasuki.definition import Definition
from tasuki.state.changes import NAME_KEY
from tasuki_host.journals import Entry
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb


def up_to(definition: Definition, log: list[Entry], change_seq: int, most: int) -> tuple[list[Entry], list[bytes]]:
    """The log as it was after that change, and its last changes as JSON."""
    kept = [entry for entry in log if entry.kind != pb.RECORD_KIND_CHANGES]
    seq, last = kept[0].change_seq if kept else 0, deque[bytes](maxlen=most)
    if not seq <= change_seq <= (log[-1].change_seq if log else 0):
        raise TasukiError("cell.history_trimmed", f"change {change_seq} has just left the Cell's log. Ask again.")
    for entry in log[len(kept) :]:
        if lines := entry.data.splitlines(keepends=True)[: change_seq - seq]:
            seq += len(lines)
            last += lines
            kept.append(replace(entry, change_seq=seq, data=b"".join(lines)))
    size = sum(map(len, last))
    while len(last) > 1 and size > limits.VALUE_BYTES:
        size -= len(last.popleft())
    return kept, [line.strip() if definition.form else _named(line) for line in last]


def _named(line: bytes) -> bytes:
    """In the form that `migrate_change` gets."""
    arguments = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    return msgspec.json.encode({"name": arguments.pop(NAME_KEY), "args": arguments})
